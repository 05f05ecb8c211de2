"""`run_expga`: its result against the model's own predictions, and each parameter's effect."""

import inspect
import json
import math
import threading
import time

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.core.run import Run, watching
from fairbench.experiments.expga_interface import pairs, run_expga, training
from fairbench.experiments.expga_interface.pairs import PairLog

ATTRIBUTES = {"age": False, "gender": True, "race": True, "income": False, "debt": False}
FEATURES = list(ATTRIBUTES)


def people(rows=500):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers([18, 0, 0, 1, -9], [70, 2, 3, 60, 9], (rows, 5)))
    frame.columns = FEATURES
    merit = frame @ [0.3, 8, 2, 0.5, -0.2] + rng.normal(size=rows)
    return frame.assign(outcome=(merit > 34).astype(int), unused="x")


DATA = fb.DiscriminationData(people(), ATTRIBUTES, "outcome")


def run(data=DATA, **given):
    usual = {"threshold_rank": 0.6, "max_global": 100, "max_local": 5, "model_type": "lr"}
    return fb.run_expga(data, **usual | given)


def stored(folder, data=DATA, **given):
    res_df, _ = run(data, db_path=folder / "runs.db", **given)
    return fb.Store(folder / "runs.db").load(res_df.attrs["analysis_id"])


def test_the_signature():
    parameters = list(inspect.signature(fb.run_expga).parameters.values())
    assert [p.name for p in parameters[:4]] == ["data", "threshold_rank", "max_global", "max_local"]
    assert [(p.name, p.default) for p in parameters[4:-1]] == [
        *[("model_type", "rf"), ("cross_rate", 0.9), ("mutation", 0.1)],
        *[("max_runtime_seconds", None), ("max_tsn", None), ("random_seed", 100)],
        *[("one_attr_at_a_time", False), ("db_path", None), ("analysis_id", None)],
        ("use_gpu", False),
    ]


def test_the_data_object():
    data = fb.DiscriminationData(people(), ATTRIBUTES, "outcome", ["race", "outcome"])
    assert data.attr_columns == data.feature_names == list(data.xdf) == FEATURES
    assert (data.protected_attributes, data.sensitive_indices) == (["gender", "race"], [1, 2])
    assert data.input_bounds == [[18, 69], [0, 1], [0, 2], [1, 59], [-9, 8]]
    assert data.training_dataframe.equals(data.xdf.join(data.ydf))
    assert [c.name for c in data.dataset.space.columns if not c.numeric] == ["race"]


@pytest.mark.parametrize(
    "kind", ["rf", "svm", "lr", "dt", pytest.param("mlp", marks=pytest.mark.slow)]
)
def test_cases_are_true_pairs_of_the_model(kind, monkeypatch):
    monkeypatch.setattr(pairs, "_BLOCK_PAIRS", 500)
    options = {"rf": {"n_estimators": 7}, "mlp": {"epochs": 30}}.get(kind, {})
    res_df, metrics = run(model_type=kind, **options)
    added = ["indv_key", "outcome", "couple_key", "diff_outcome", "case_id"]
    assert list(res_df) == [*FEATURES, *added, "TSN", "DSN", "SUR", "DSS"]
    assert list(metrics) == ["TSN", "DSN", "SUR", "DSS", "total_time", "dsn_by_attr_value"]
    model = fb.train(DATA.dataset.split(0.2, 100)[0], kind, seed=100, **options)
    assert res_df["outcome"].tolist() == model.predict(res_df[FEATURES]).tolist()
    assert res_df["case_id"].tolist() == np.repeat(range(metrics["DSN"]), 2).tolist()
    assert res_df["couple_key"].nunique() == metrics["DSN"] > 0
    first, second = (res_df[start::2].reset_index(drop=True) for start in (0, 1))
    assert first[["age", "income", "debt"]].equals(second[["age", "income", "debt"]])
    assert ((first["outcome"] - second["outcome"]).abs() == 1).all()
    assert (res_df["diff_outcome"] == 1).all()
    assert res_df["indv_key"].tolist() == ["|".join(map(str, r)) for r in res_df[FEATURES].values]
    couples = first["indv_key"] + "-" + second["indv_key"]
    assert couples.tolist() == first["couple_key"].tolist() == second["couple_key"].tolist()
    assert metrics["SUR"] == metrics["DSN"] / metrics["TSN"]
    assert metrics["DSS"] == metrics["total_time"] / metrics["DSN"]
    assert all((res_df[name] == metrics[name]).all() for name in ("TSN", "DSN", "SUR", "DSS"))


@pytest.mark.slow
@settings(max_examples=12, deadline=None, derandomize=True)
@given(singly=st.booleans(), most=st.none() | st.integers(1, 600), seed=st.integers(0, 99))
def test_counts_are_those_of_the_tested_pairs(tmp_path_factory, singly, most, seed):
    folder = tmp_path_factory.mktemp("store")
    result = stored(folder, one_attr_at_a_time=singly, max_tsn=most, random_seed=seed, max_local=9)
    first, second = (result.tested[start::2].reset_index(drop=True) for start in (0, 1))
    differs, metrics = first != second, result.metrics
    assert not first.join(second.add_suffix("2")).duplicated().any()
    assert (metrics["TSN"], metrics["DSN"]) == (len(first), differs["outcome"].sum())
    assert differs[FEATURES].sum(axis=1).max() <= (1 if singly else 2)
    if most is None:
        assert set(first.value_counts()) == {3 if singly else 5}
    else:
        assert (metrics["TSN"], result.stopped_by) == (most, "tests")
    by_attribute = metrics["dsn_by_attr_value"]
    assert list(by_attribute) == ["gender", "race", "total"]
    assert by_attribute["total"] == metrics["DSN"]
    for name in ("gender", "race"):
        tested, found = differs[name].sum(), (differs[name] & differs["outcome"]).sum()
        seconds = metrics["total_time"] * (tested / len(first)) / found if found else math.inf
        wanted = {"TSN": tested, "DSN": found, "SUR": found / max(tested, 1), "DSS": seconds}
        assert by_attribute[name] == wanted


def test_the_counts_of_the_interfaces_example_give_its_metrics():
    space = fb.Dataset(
        pd.DataFrame({"gender": [0, 1], "race": [0, 1]}), protected=["gender", "race"]
    ).space
    log = PairLog(space, Run(), None, None)
    for twin in ([1, 0], [0, 1]):
        log.add(np.tile([[0, 0], twin], (2500, 1, 1)), np.zeros((2500, 2)), np.arange(2500) < 1)
    each = {"TSN": 2500, "DSN": 1, "SUR": 0.0004, "DSS": 12.5}
    assert log.metrics(25.0) == each | {"TSN": 5000, "DSN": 2, "total_time": 25.0} | {
        "dsn_by_attr_value": {"gender": each, "race": each, "total": 2}
    }


def seeds(**given):
    return run(max_local=0, **given)[1]["TSN"] / 5


@pytest.mark.slow
def test_threshold_rank_and_max_global_choose_the_seeds():
    # By weight, the columns rank income, age, gender, race, debt. Each attribute has 30 candidates.
    counts = [seeds(threshold_rank=share, max_global=60) for share in (0, 0.2, 0.6, 0.8, 1)]
    assert counts[:2] == [10, 10]  # none passes, so ten rows serve
    assert 20 < counts[2] < 40 < counts[3] <= counts[4] == 60
    assert [seeds(threshold_rank=1, max_global=most) for most in (0, 7, 10**12)] == [10, 7, 200]


@pytest.mark.slow
def test_generations_crossover_and_mutation(tmp_path):
    start = stored(tmp_path, max_local=0).tested
    assert stored(tmp_path, cross_rate=0, mutation=0).tested.equals(start)
    crossed, mutated = stored(tmp_path, mutation=0).tested, stored(tmp_path, cross_rate=0).tested
    assert len(crossed) > len(start)
    assert set(crossed["income"]) == set(start["income"]) < set(mutated["income"])
    assert len(start) < run(max_local=2)[1]["TSN"] < run(max_local=9)[1]["TSN"]


def test_the_seed_fixes_the_result():
    first, again, other = (run(random_seed=seed)[0].drop(columns="DSS") for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_model_kwargs_reach_the_model_and_none_found_is_an_empty_frame(tmp_path):
    result = stored(tmp_path, model_type="dt", max_depth=1)
    assert list(result.res_df) == list(run()[0])
    assert (len(result.res_df), result.metrics["SUR"], result.metrics["DSS"]) == (0, 0, math.inf)
    assert "none found" in repr(result)
    assert run(model_type="dt")[1]["DSN"] > 0


def test_a_dataset_with_text_missing_values_and_a_valid_function(tmp_path):
    frame = people().drop(columns="unused")
    frame["gender"] = frame["gender"].map({0: "F", 1: "M"})
    frame["outcome"] = frame["outcome"].map({0: "no", 1: "yes"})
    frame["debt"] = frame["debt"].where(frame["debt"] != 0)

    def valid(rows):
        return (rows["age"] > 30) & ((rows["gender"] == "F") | (rows["race"] > 0))

    data = fb.Dataset(frame, protected=["gender", "race"], target="outcome", valid=valid)
    result = stored(tmp_path, data)
    assert valid(result.tested).all()
    assert set(result.res_df["outcome"]) == {"no", "yes"}
    assert set(result.res_df["diff_outcome"]) == {1}


def test_keys_spell_values_as_the_frame_does():
    frame = people().astype({"age": "Int16"})
    frame["debt"] = (frame["debt"] / 10).astype("float32")
    cases = run(fb.DiscriminationData(frame, ATTRIBUTES, "outcome"))[0]
    assert len(cases)
    assert cases["indv_key"].tolist() == cases[FEATURES].astype(str).agg("|".join, axis=1).tolist()


def test_the_store_keeps_the_run_under_its_id(tmp_path):
    name, path = "a'; DROP TABLE runs; --\"", tmp_path / "runs.db"
    res_df, metrics = run(db_path=str(path), analysis_id=name)
    result = fb.Store(path).load(name)
    pd.testing.assert_frame_equal(result.res_df, res_df)
    assert (result.metrics, result.seed, result.settings["max_local"]) == (metrics, 100, 5)
    json.dumps(result.to_dict(), allow_nan=False)
    assert result.plot().axes
    with pytest.raises(fb.InputError, match="Choose another analysis_id"):
        run(db_path=path, analysis_id=name)
    with pytest.warns(UserWarning, match="Without db_path") as warned:
        run(analysis_id=name)
    assert warned[0].filename == __file__


@pytest.mark.slow
def test_use_gpu_says_when_it_cannot_and_else_names_the_device(monkeypatch):
    with pytest.warns(UserWarning, match="a logistic regression cannot use a GPU"):
        run(use_gpu=True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="no CUDA GPU"):
        assert run(use_gpu=True, model_type="mlp", epochs=1)[1]["TSN"] > 0

    devices = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        training,
        "train",
        lambda data, _, device, seed: devices.append(device) or fb.train(data, "lr"),
    )
    run(use_gpu=True, model_type="mlp")
    assert devices == ["cuda"]


@pytest.mark.slow
def test_the_time_limit_and_stop_end_an_endless_search(tmp_path):
    assert stored(tmp_path, max_local=10**9, max_runtime_seconds=0.5).stopped_by == "time"
    stop = threading.Event()
    with watching(lambda step: step.counts.get("found", 0) > 50 and stop.set(), stop):
        result = stored(tmp_path, max_local=10**9)
    assert (result.stopped_by, result.metrics["DSN"] > 50) == ("user", True)

    def interrupt(step):
        if step.counts.get("found", 0) > 50:
            raise KeyboardInterrupt

    with watching(interrupt):
        res_df, metrics = run(max_local=10**9)
    assert len(res_df) == 2 * metrics["DSN"] > 100


@pytest.mark.slow
def test_a_limit_that_is_not_reached_changes_nothing():
    data = fb.DiscriminationData(people(3000), ATTRIBUTES, "outcome")
    free, limited = (run(data, max_runtime_seconds=s)[0].drop(columns="DSS") for s in (None, 600))
    assert free.equals(limited)


def test_training_that_would_not_fit_uses_fewer_rows(monkeypatch):
    now = [0.0]

    def slow(data, kind):  # 400 seconds for all the rows
        now[0] += (len(data) / 1000) ** 2
        return len(data)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(training, "train", slow)
    data = fb.DiscriminationData(people(20_000), ATTRIBUTES, "outcome").dataset
    rows, note = training.train_in_time(data, "svm", {}, Run(60))
    assert 3000 < rows < 8000
    assert now[0] < 45
    assert "of 20,000 training rows" in note
    assert training.train_in_time(data, "svm", {}, Run(3000)) == (20_000, "")


@pytest.mark.slow
def test_training_that_does_not_end_is_left_behind(monkeypatch):
    with pytest.warns(UserWarning, match="training was ended early"):
        run(model_type="mlp", epochs=10**9, max_runtime_seconds=0.3)
    release = threading.Event()
    monkeypatch.setattr(training, "train", lambda *_, **__: release.wait())
    with pytest.warns(UserWarning, match="before the model was trained"):
        res_df, metrics = run(max_runtime_seconds=0.1)
    release.set()
    assert (len(res_df), metrics["TSN"]) == (0, 0)


@pytest.mark.parametrize(
    "given",
    [
        *[{"threshold_rank": 7}, {"max_global": -1}, {"max_local": 1.5}, {"model_type": "knn"}],
        *[{"cross_rate": 2}, {"mutation": -1}, {"max_runtime_seconds": 0}, {"max_tsn": 0}],
        *[{"random_seed": None}, {"analysis_id": 3}, {"data": people()}],
    ],
)
def test_bad_arguments_are_refused_before_training(given, monkeypatch):
    monkeypatch.setattr(run_expga, "train_in_time", None)
    with pytest.raises(fb.InputError, match=next(iter(given))):
        run(**given)


def test_bad_tables_and_model_settings():
    for attributes, message in [
        (FEATURES, "whether it is protected"),
        ({"gendre": True}, "Did you mean 'gender'"),
        ({"age": False}, "No attribute is protected"),
        ({"gender": True, "outcome": False}, "is the outcome"),
    ]:
        with pytest.raises(fb.InputError, match=message):
            fb.DiscriminationData(people(), attributes, "outcome")
    with pytest.raises(fb.InputError, match="use the name 'outcome'"):
        run(fb.Dataset(people(), protected="gender", target="race"))
    with pytest.raises(fb.InputError, match="Did you mean 'n_estimators'"):
        run(model_type="rf", n_estimator=5, max_runtime_seconds=60)


@pytest.mark.slow
def test_dummy_columns_keep_their_own_bounds_and_every_pair_has_one_of_them_set():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": rng.integers(2, size=400), "years": rng.integers(9, size=400)})
    frame["job"], frame["y"] = rng.choice(list("xyz"), 400), (frame @ [4, 1] > 5) * 1
    frame = pd.get_dummies(frame, dtype=int)
    data = fb.DiscriminationData(frame, {name: name == "sex" for name in frame if name != "y"}, "y")
    assert data.input_bounds == [[0, 1], [0, 8], [0, 1], [0, 1], [0, 1]]
    cases, _ = fb.run_expga(data, 1.0, max_global=100, max_local=10, model_type="dt")
    assert len(cases)
    assert (cases.filter(like="job_").sum(axis=1) == 1).all()
