import dataclasses
import functools
import json
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from helpers import Counting, biased, biased_scores, loan_data, loans, merit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import fairbench as fb
from fairbench.core.run import watching
from fairbench.models.structure import read_structure

GAP = "statistical_parity_difference"
TRAIN, TEST = loan_data().split()
RETRAIN = fb.Retrain(search="themis", max_tests=300, share=0.3)
GRID = fb.Reductions(algorithm="grid", steps=3)
REFITS = ["reweighing", "unaware", "optimized", RETRAIN, GRID]
AFTER = ["group_thresholds", "mask", "offset"]


@functools.cache
def trained(kind):
    return fb.train(TRAIN, kind)


def encoded(final):
    encoder = make_column_transformer((OneHotEncoder(), ["sex", "job"]), remainder="passthrough")
    return make_pipeline(encoder, final)


def agrees_with_the_other_calls(result, holdout):
    model, frame = pickle.loads(pickle.dumps(result.model)), holdout.features
    labels, groups = model.predict(frame), fb.verify(model, holdout)
    expected = [(labels == holdout.labels).mean(), fb.flips(model, holdout).ratio]
    expected += [getattr(groups, name) for name in result.comparison.columns[2:5]]
    expected.append(np.isin(labels, holdout.favorable).mean())
    assert result.comparison.loc["after"].tolist()[:6] == pytest.approx(expected, nan_ok=True)
    assert (model.predict(frame.iloc[::-1]) == labels[::-1]).all()
    assert [model.predict(frame.iloc[[i]])[0] for i in range(3)] == labels[:3].tolist()
    assert json.loads(json.dumps(result.to_dict()))["headline"] in " ".join(repr(result).split())


@pytest.mark.parametrize("method", [*REFITS, *AFTER], ids=lambda m: getattr(m, "name", m))
def test_each_repair_leaves_the_inputs_alone_and_reports_true_figures(method):
    model, frame, state = trained("lr"), TRAIN.frame.copy(), np.random.get_state()[1]  # noqa: NPY002
    stored = pickle.dumps(model)
    result = fb.repair(model, TRAIN, method, holdout=TEST)
    assert pickle.dumps(model) == stored
    assert TRAIN.frame.equals(frame)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    agrees_with_the_other_calls(result, TEST)
    assert result.model.predict_proba(TEST.features).sum(axis=1) == pytest.approx(1)
    assert fb.search(result.model, TEST, max_tests=50).tests == 50
    if method in REFITS:
        read_structure(fb.Model(result.model, TEST), TEST.space.columns)


def test_an_unaware_tree_is_readable_and_needs_no_protected_column():
    result = fb.repair(trained("dt"), TRAIN, ["unaware", "reweighing"], holdout=TEST)
    read_structure(fb.Model(result.model, TEST), TEST.space.columns)
    assert len(result.model.predict(TEST.features.drop(columns="sex"))) == len(TEST)
    assert fb.flips(result.model, TEST).headline.startswith("The model is not given sex")


@pytest.mark.parametrize(("kind", "favorable"), [("lr", "no"), ("dt", "yes")])
@pytest.mark.slow
def test_group_thresholds_leave_a_tree_or_a_regression_readable(kind, favorable):
    frame = loans()
    frame["approved"] = frame["approved"].mask(
        frame.index % 5 == 0, frame["approved"].iloc[::-1].values
    )
    data = fb.Dataset(frame, target="approved", favorable=favorable, protected="sex")
    model = fb.train(data, kind, **({"min_samples_leaf": 25} if kind == "dt" else {}))
    result = fb.repair(model, data, fb.GroupThresholds(tolerance=1), holdout=data)
    read_structure(fb.Model(result.model, data), data.space.columns)
    inputs = data.space.decode(data.space.sample(500, np.random.default_rng(0)))
    scores = model.predict_proba(inputs)[:, int(favorable == "yes")]
    expected = scores > inputs["sex"].map(result.details["thresholds"]["threshold"])
    repaired = pickle.loads(pickle.dumps(result.model))
    assert ((repaired.predict(inputs) == favorable) == expected).all()
    assert fb.repair(repaired, data, "unaware", holdout=data).comparison.iloc[1, 1] == 0


@pytest.mark.slow
def test_a_foreign_torch_module_is_repaired_without_a_refit():
    import torch

    frame = loans().assign(sex=lambda f: (f["sex"] == "M") * 1).drop(columns="job")
    train, test = fb.Dataset(frame, target="approved", favorable="yes", protected="sex").split()
    module = torch.nn.Linear(3, 1).requires_grad_(False)
    module.weight[:], module.bias[:] = torch.tensor([1, 2, 0.5]), -8.9
    with pytest.raises(fb.InputError, match="cannot be refitted"):
        fb.repair(module, train, "retrain", holdout=test)
    result = fb.repair(module, train, ["mask", "group_thresholds"], holdout=test)
    agrees_with_the_other_calls(result, test)
    assert fb.audit(result.model, test, max_seconds=0.5).groups is not None


def by_hand(frame):
    return np.column_stack([frame["income"], frame["years"], frame["sex"] == "M"])


@pytest.mark.slow
def test_unaware_works_on_steps_that_name_the_protected_column():
    model = make_pipeline(FunctionTransformer(by_hand), LogisticRegression())
    result = fb.repair(model.fit(TRAIN.features, TRAIN.labels), TRAIN, "unaware", holdout=TEST)
    assert result.comparison["flip_ratio"].tolist() == [fb.flips(model, TEST).ratio, 0]
    agrees_with_the_other_calls(result, TEST)
    again = fb.repair(result.model, TRAIN, "unaware", holdout=TEST)
    assert again.headline.startswith("Nothing changed")


def test_weights_reach_the_final_step_of_nested_pipelines_and_match_the_closed_form():
    search = GridSearchCV(LogisticRegression(), {"C": [0.5]}, cv=2)
    model = encoded(make_pipeline(search)).fit(TRAIN.features, TRAIN.labels)
    result = fb.repair(model, TRAIN, "reweighing", holdout=TEST)
    frame = TRAIN.frame
    sex, label, both = (
        frame.groupby(by)["job"].transform("size")
        for by in ("sex", "approved", ["sex", "approved"])
    )
    weights = sex * label / both / len(frame)
    table = weights.groupby([frame["sex"], frame["approved"]]).first().unstack()
    assert result.details["weights"].to_numpy() == pytest.approx(table.to_numpy())
    direct = encoded(LogisticRegression(C=0.5))
    direct.fit(TRAIN.features, TRAIN.labels, logisticregression__sample_weight=weights)
    assert result.model[-1][-1].coef_ == pytest.approx(direct[-1].coef_)
    assert "resampled" not in repr(result)


@pytest.mark.slow
def test_a_learner_without_weights_is_resampled_by_the_seed():
    model = encoded(KNeighborsClassifier()).fit(TRAIN.features, TRAIN.labels)
    one, two = (fb.repair(model, TRAIN, "reweighing", holdout=TEST) for _ in range(2))
    assert "resampled" in repr(one)
    inputs, labels = one.model[-1]._fit_X, one.model[-1]._y  # noqa: SLF001
    assert (inputs == two.model[-1]._fit_X).all()  # noqa: SLF001
    assert np.ptp(pd.Series(labels).groupby(inputs[:, 0]).mean()) < 0.02


def test_a_threshold_and_class_names_outlive_the_refit():
    inner = encoded(LogisticRegression()).fit(TRAIN.features, (TRAIN.labels == "no") * 1)
    model = fb.Model(inner, TRAIN, classes=["yes", "no"], threshold=0.9)
    result = fb.repair(model, TRAIN, "reweighing", holdout=TEST)
    scores = result.model.model.predict_proba(TEST.features)[:, 0]
    assert ((scores > 0.5) & (scores < 0.9)).any()
    assert (result.model.predict(TEST.features) == np.where(scores >= 0.9, "yes", "no")).all()
    assert result.comparison.loc["after", "accuracy"] > 0.7


@pytest.mark.slow
def test_our_network_and_an_estimator_fitted_on_an_array():
    frame = loans().assign(sex=lambda f: (f["sex"] == "M") * 1).drop(columns="job")
    train, test = fb.Dataset(frame, target="approved", favorable="yes", protected="sex").split()
    array = LogisticRegression().fit(train.features.to_numpy(), train.labels)
    for model in (array, fb.train(train, "mlp", hidden=(4,), epochs=5)):
        result = fb.repair(model, train, ["reweighing", "unaware"], holdout=test)
        agrees_with_the_other_calls(result, test)
        assert fb.search(result.model, test, "adf", max_tests=20).found == 0


def points(frame):
    return 600 + 20 * merit(frame)


@pytest.mark.parametrize(
    "model",
    [biased, biased_scores, fb.Model(points, TRAIN, threshold=600)],
    ids=["labels", "scores", "points"],
)
@pytest.mark.slow
def test_a_function_gets_the_repairs_that_need_no_refit(model):
    with pytest.raises(fb.InputError, match=r"cannot be refitted.*'group_thresholds'"):
        fb.repair(model, TRAIN, "reweighing", holdout=TEST)
    result = fb.repair(model, TRAIN, "group_thresholds", holdout=TRAIN)
    assert result.comparison.loc["after", GAP] < 0.06 < result.comparison.loc["before", GAP]
    assert "also occur in data" in " ".join(result.notes)
    agrees_with_the_other_calls(result, TRAIN)
    assert fb.repair(result.model, TRAIN, "mask", holdout=TEST).comparison.iloc[1, 1] == 0


@pytest.mark.parametrize("method", ["offset", "auto"])
@pytest.mark.slow
def test_a_repair_that_asks_the_original_keeps_to_its_limits(method):
    paid = Counting(biased_scores)
    model = fb.Model(paid, TRAIN, max_queries=6000, batch_size=500)
    result = fb.repair(model, TRAIN, method, holdout=TEST)
    result = result.pick("mask") if method == "auto" else result
    assert result.changed
    paid.frames.clear()
    many = fb.Dataset(loans(7000), target="approved", favorable="yes", protected="sex")
    assert fb.verify(result.model, many).stopped_by == "queries"
    assert (paid.rows, max(map(len, paid.frames))) == (6000, 500)


@pytest.mark.slow
def test_a_regressor_is_never_refitted_on_its_cut_target():
    frame = loans().assign(approved=points, sex=lambda f: (f["sex"] == "M") * 1).drop(columns="job")
    data = fb.Dataset(frame, target="approved", protected="sex", threshold=600, favorable=1)
    model = LinearRegression().fit(data.features, frame["approved"])
    with pytest.raises(fb.InputError, match="not the amounts"):
        fb.repair(model, data, "unaware", holdout=data, refit=LinearRegression().fit)
    with pytest.raises(fb.InputError, match=r"can\. Use 'group_thresholds'"):
        fb.repair(model, data, "unaware", holdout=data)
    result = fb.repair(model, data, holdout=data).pick("mask")
    assert "refit=" not in repr(result)
    assert np.ptp(result.comparison["favorable_rate"]) < 0.03


def awkward():
    """Missing values, bands, one-hot columns, tiny groups, three labels, and 0 as favorable."""
    rng = np.random.default_rng(0)
    frame = loans(600).assign(age=rng.choice([20.0, 30.0, 50.0], 600))
    frame["approved"] = np.digitize(-merit(frame), [-2, 1])
    frame = pd.get_dummies(frame, columns=["sex"]).astype({"years": float})
    frame.loc[::9, "years"], frame.loc[:5, "age"], frame.loc[::11, "job"] = np.nan, np.nan, None
    roles = {"protected": ["sex", "age"], "one_hot": {"sex": ["sex_F", "sex_M"]}}
    frame.index = frame.index // 2
    return fb.Dataset(frame, target="approved", favorable=[0, 1], bands={"age": [25]}, **roles)


@pytest.mark.parametrize(
    "method", [["reweighing", RETRAIN], ["unaware", "offset"], AFTER[0]], ids=repr
)
@pytest.mark.slow
def test_an_awkward_table(method):
    train, test = awkward().split()
    model = fb.train(train, "lr")
    agrees_with_the_other_calls(fb.repair(model, train, method, holdout=test), test)
    for two in ("optimized", "reductions"):
        with pytest.raises(fb.InputError, match="takes two labels"):
            fb.repair(model, train, two, holdout=test)


@pytest.mark.slow
def test_a_group_that_only_the_holdout_has():
    frame = TEST.frame.copy()
    frame.iloc[:5, frame.columns.get_loc("sex")] = "X"
    holdout = fb.Dataset(frame, target="approved", favorable="yes", protected="sex")
    result = fb.repair(biased_scores, TRAIN, "group_thresholds", holdout=holdout)
    assert result.rates["rows"]["X"] == 5
    agrees_with_the_other_calls(result, holdout)


def proxied(rows=3000):
    rng = np.random.default_rng(0)
    man, skill = rng.random(rows) < 0.5, rng.normal(size=rows).round(1)
    club = np.where(man ^ (rng.random(rows) < 0.1), "golf", "choir")
    hired = skill + 1.2 * man + rng.normal(0, 0.4, rows) > 0.6
    frame = pd.DataFrame({"man": man, "skill": skill, "club": club, "hired": hired})
    return fb.Dataset(frame, target="hired", favorable=True, protected="man").split()


@pytest.mark.slow
def test_auto_mends_both_kinds_and_never_looks_at_the_holdout():
    train, test = proxied()
    model = fb.train(train, "lr")
    candidates = ["unaware", "group_thresholds", ["unaware", "offset"]]
    settings = fb.AutoRepair(candidates=candidates, max_gap=0.08, validation=0.5)
    result = fb.repair(model, train, settings, holdout=test)
    assert result.method == "unaware + offset"
    assert result.comparison.loc["after", "flip_ratio"] == 0
    assert result.comparison.loc["after", GAP] < 0.08 < 0.3 < result.comparison.loc["before", GAP]
    assert "accuracy" in result.worse
    assert "Got worse: accuracy" in result.headline
    assert result.proxies["column"].tolist() == ["club"]
    assert len(result.plot().axes) == 1
    wrong = fb.Dataset(
        test.frame.assign(hired=~test.labels), target="hired", favorable=True, protected="man"
    )
    other = fb.repair(model, train, settings, holdout=wrong)
    assert other.candidates.equals(result.candidates)
    assert (other.model.predict(test.features) == result.model.predict(test.features)).all()


@pytest.mark.slow
def test_auto_keeps_a_category_that_a_strict_encoder_needs():
    frame = loans().assign(job=lambda f: f["job"].mask(f.index < 12, f.index.astype(str)))
    data = fb.Dataset(frame, target="approved", favorable="yes", protected="sex")
    model = encoded(LogisticRegression()).fit(data.features, data.labels)
    method = fb.AutoRepair(candidates=["unaware"], validation=0.5)
    result = fb.repair(model, data, method, holdout=data.split()[1])
    assert result.candidates.index.tolist() == ["unchanged", "unaware"]


@pytest.mark.slow
def test_retraining_counts_the_old_finds_and_searches_afresh():
    model = trained("lr")
    result = fb.repair(model, TRAIN, fb.Retrain(search="themis", share=1, rounds=2), holdout=TEST)
    old, new = (fb.search(each, TRAIN, "themis") for each in (model, result.model))
    still = result.model.predict(old.inputs) != result.model.predict(old.twins)
    last = result.rounds.iloc[-1]
    assert result.method == "retrain(search='themis', rounds=2, share=1)"
    assert result.rounds["added"].tolist()[:2] == [0, old.found]
    assert (last["gone"], last["found"]) == (pytest.approx(1 - still.mean()), new.found)
    assert new.found < old.found / 2
    assert last["accuracy"] == result.comparison.loc["after", "accuracy"]


def test_stop_returns_the_last_finished_model():
    model, stop, stages = trained("lr"), threading.Event(), set()

    def listen(progress):
        stages.add(progress.stage)
        if progress.stage == "search":
            stop.set()

    with watching(listen, stop):
        result = fb.repair(model, TRAIN, ["reweighing", RETRAIN], holdout=TEST)
    assert (result.stopped_by, result.rows) == ("user", len(TEST))
    assert {"checking", "repairing"} <= stages
    assert result.comparison.equals(fb.repair(model, TRAIN, "reweighing", holdout=TEST).comparison)
    late = fb.repair(model, TRAIN, holdout=TEST, max_seconds=1e-9)
    assert (late.stopped_by, late.changed, late.model) == ("time", 0, model)
    assert late.headline.startswith("The time ran out")


def stopped_at(wanted, *arguments, **options):
    """The result of `repair`, with Stop pressed at the first report that is `wanted`."""
    stop = threading.Event()
    with watching(lambda progress: wanted(progress) and stop.set(), stop):
        result = fb.repair(*arguments, **options)
    assert result.stopped_by == "user"
    return result


def in_the_second_of_two_rounds(progress):
    return (progress.stage, progress.fraction) == ("repairing", 0.5)


@pytest.mark.slow
def test_stop_keeps_the_finished_rounds_of_retraining():
    model, twice = trained("lr"), dataclasses.replace(RETRAIN, share=0.02, rounds=2)
    result = stopped_at(in_the_second_of_two_rounds, model, TRAIN, twice, holdout=TEST)
    once = fb.repair(model, TRAIN, dataclasses.replace(twice, rounds=1), holdout=TEST)
    assert result.rounds.equals(once.rounds)
    assert (result.model[-1].coef_ == once.model[-1].coef_).all()


@pytest.mark.parametrize("fits", [0, 2])
@pytest.mark.slow
def test_stop_keeps_the_best_finished_fit_of_a_reduction(fits):
    model = trained("lr")
    result = stopped_at(lambda p: p.counts.get("fits") == fits, model, TRAIN, GRID, holdout=TEST)
    assert (result.model is model) == (fits == 0)
    assert ("Of 2 finished fits" in " ".join(result.notes)) == (fits == 2)


@pytest.mark.slow
def test_stop_lets_auto_choose_among_the_candidates_so_far():
    train, test = proxied(600)
    method = fb.AutoRepair(candidates=["unaware", ["unaware", "offset"], "mask"], max_gap=1)
    model, second = fb.train(train, "lr"), lambda p: p.counts.get("candidates") == 1
    result = stopped_at(second, model, train, method, holdout=test)
    assert (result.method, result.candidates.index.tolist()) == (
        "unaware",
        ["unchanged", "unaware"],
    )
    assert "ended before it had tried all" in result.notes[0]
    assert result.notes[1] == "The chosen repair was fitted without the rows of one fold."


def test_a_refit_of_a_trained_forest_answers_as_fast_as_the_original():
    model = fb.train(TRAIN, "rf", n_estimators=3)
    repaired = fb.repair(model, TRAIN, "reweighing", holdout=TEST).model
    assert type(fb.Model(repaired, TEST).backend) is type(fb.Model(model, TEST).backend)


def test_ctrl_c_in_the_last_check_keeps_the_repaired_model():
    model, stages = trained("lr"), []

    def listen(progress):
        stages.append(progress.stage)
        if "repairing" in stages and stages[-2:] == ["repairing", "checking"]:
            stages.append("interrupted")
            raise KeyboardInterrupt

    with watching(listen):
        result = fb.repair(model, TRAIN, "unaware", holdout=TEST)
    assert "interrupted" in stages
    assert result.comparison.loc["after", "flip_ratio"] == 0 < result.changed


def test_a_stored_result_has_everything_but_the_model(tmp_path):
    result = fb.repair(biased_scores, TRAIN, "group_thresholds", holdout=TEST)
    store = fb.Store(tmp_path / "runs.db")
    loaded = store.load(store.save(result))
    assert loaded.to_dict() == result.to_dict()
    assert len(loaded.plot().axes) == 1
    with pytest.raises(fb.InputError, match="never models"):
        _ = loaded.model
    assert hasattr(pickle.loads(pickle.dumps(result)).model, "predict")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "reweighting"}, "Did you mean 'reweighing'"),
        ({"method": []}, "empty"),
        ({"method": fb.ExpGA()}, "Retrain"),
        ({"method": ["offset", "unaware"]}, "would undo"),
        ({"method": ["auto", "mask"]}, "stands alone"),
        ({"method": fb.Optimized(columns=["sex"])}, "no unprotected column"),
        ({"method": fb.Optimized(max_distortion=0)}, "Raise one of them"),
        ({"holdout": TEST.frame}, "holdout must be a Dataset"),
        ({"holdout": loan_data(ignore="job")}, "differ in their features"),
        ({"holdout": fb.Dataset(loans(), target="approved", protected="sex")}, "favorable="),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(fb.InputError, match=message):
        fb.repair(trained("dt"), TRAIN, **{"holdout": TEST} | arguments)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (fb.Retrain, {"rounds": 0}),
        (fb.Retrain, {"label": "mean"}),
        (fb.Optimized, {"columns": "job"}),
        (fb.Reductions, {"steps": 1}),
        (fb.GroupThresholds, {"constraint": "parity"}),
        (fb.Offset, {"min_rows": 9}),
        (fb.AutoRepair, {"validation": 0.9}),
        (fb.AutoRepair, {"candidates": []}),
    ],
)
def test_a_bad_setting_is_refused_by_its_name(method, settings):
    with pytest.raises(fb.InputError) as refusal:
        method(**settings)
    assert [refusal.value.parameter] == list(settings)


@pytest.mark.slow
def test_retraining_a_text_model():
    from sklearn.feature_extraction.text import CountVectorizer

    rng = np.random.default_rng(0)
    good = rng.random(300) < 0.5
    who = np.where(good ^ (rng.random(300) < 0.1), "he", "she")
    words = np.where(good ^ (rng.random(300) < 0.2), "fine", "dull")
    things = rng.choice(["film", "play", "book", "song", "show", "tale"], (300, 2))
    texts = [
        f"I think that {w} made a {x} {a} from the {b}"
        for w, x, (a, b) in zip(who, words, things, strict=True)
    ]
    train, test = fb.text.Corpus(texts, np.where(good, "pos", "neg")).split()
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(list(train), train.labels)
    settings = fb.Retrain(share=1, rounds=2, max_tests=300)
    result = fb.repair(model, train, settings, holdout=test)
    swapped = [fb.text.twins(text)[0] for text in test]
    for when, each in (("before", model), ("after", result.model)):
        labels = each.predict(list(test))
        expected = [(labels == test.labels).mean(), (labels != each.predict(swapped)).mean()]
        assert result.comparison.loc[when].tolist()[:2] == pytest.approx(expected)
    old, new = (np.ptp(each.decision_function(["he", "she"])) for each in (model, result.model))
    assert new < old / 2
    assert result.rounds["added"][1] == -(-result.rounds["found"][0] // 2)
    assert "parity" not in repr(result)
    stopped = stopped_at(in_the_second_of_two_rounds, model, train, settings, holdout=test)
    assert stopped.rounds.equals(result.rounds.iloc[:2])
    assert stopped.comparison.loc["after", "accuracy"] == result.rounds["accuracy"][1]
    with pytest.raises(fb.InputError, match="cannot be refitted"):
        fb.repair(model.predict, train, "retrain", holdout=test)
    with pytest.raises(fb.InputError, match="one repair is 'retrain'"):
        fb.repair(clone(model), train, "reweighing", holdout=test)


def test_headlines_give_the_gap_without_a_few_rows_that_widen_it():
    sex = ["F"] * 100 + ["M"] * 100 + [None] * 4
    good = [*(np.arange(100) < 40), *(np.arange(100) < 50), *[True] * 4]
    frame = pd.DataFrame({"sex": sex, "good": good, "y": good}).astype({"good": int, "y": int})
    data = fb.Dataset(frame, target="y", favorable=1, protected="sex")

    def model(rows):
        return ((rows["good"] == 1) | (rows["sex"] == "M")).to_numpy(dtype=int)

    repaired = fb.repair(model, data, "mask", holdout=data, min_rows=1)
    assert repaired.comparison.loc["after", GAP] == pytest.approx(0.6)
    assert "among the others it goes from 0.600 to 0.100" in repaired.headline


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")
@pytest.mark.parametrize("kind", ["categories", "lightgbm stopped", "xgboost stopped"])
def test_a_refit_that_changes_nothing_gives_the_boosters_own_scores(kind):
    import lightgbm
    import xgboost

    rng = np.random.default_rng(0)
    half = pd.DataFrame({"code": rng.integers(20, size=400), "x": rng.normal(size=400)})
    half["y"] = (half["code"] % 2 + half["x"] + rng.normal(size=400) > 0.5) * 1
    frame = pd.concat([half.assign(g=0), half.assign(g=1)], ignore_index=True)  # all weights are 1
    data = fb.Dataset(frame, protected="g", target="y", favorable=1)
    watched = [(data.features, np.where(rng.random(800) < 0.3, 1 - frame["y"], frame["y"]))]
    model = lightgbm.LGBMClassifier(n_estimators=40, n_jobs=1, verbose=-1, min_data_per_group=5)
    if kind == "categories":
        model.fit(data.features, data.labels, categorical_feature=["code"])
    elif kind == "lightgbm stopped":
        stop = lightgbm.early_stopping(2, verbose=False)
        model.fit(data.features, data.labels, eval_set=watched, callbacks=[stop])
    else:
        model = xgboost.XGBClassifier(n_estimators=40, n_jobs=1, early_stopping_rounds=2)
        model.fit(data.features, data.labels, eval_set=watched, verbose=False)
    repaired = fb.repair(model, data, "reweighing", holdout=data).model
    assert repaired is not model
    scores = fb.Model(repaired, data).scores(data.features)
    assert scores == pytest.approx(model.predict_proba(data.features), abs=1e-5)


def test_a_repair_asks_for_the_favorable_label_and_refuses_thousands_of_twins():
    frame = pd.DataFrame({"zip": np.arange(4000) // 2, "sex": np.arange(4000) % 2})
    frame = frame.assign(zip=frame["zip"].map(str), rejected=np.arange(4000) // 3 % 2)
    for roles, parameter in [({"protected": "sex"}, "favorable"), ({"favorable": 0}, "levels")]:
        data = fb.Dataset(frame, target="rejected", **{"protected": "zip"} | roles)
        with pytest.raises(fb.InputError) as refusal:
            fb.repair(lambda rows: rows["sex"], data, "mask", holdout=data)
        assert refusal.value.parameter == parameter
