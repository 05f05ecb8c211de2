import functools
import importlib
import itertools
import json
import threading

import joblib
import numpy as np
import pytest
from helpers import biased, biased_scores, blind, loan_data
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import stats

import fairbench as fb
from fairbench.core.run import watching
from fairbench.experiments import statistics

pytestmark = pytest.mark.filterwarnings("ignore:There are too few seeds")
DATA = loan_data()
QUICK = settings(derandomize=True, deadline=None, max_examples=40, database=None)
SAMPLES = st.lists(st.integers(0, 4), min_size=1, max_size=6)


def uniform(oracle, rng, batch=16):
    while True:
        oracle.test(oracle.space.sample(batch, rng))


def quitter(oracle, rng):
    oracle.test(oracle.space.sample(10, rng))


@QUICK
@given(SAMPLES, SAMPLES)
def test_the_statistics_against_every_relabeling(first, second):
    def wins(a, b):
        return sum((x > y) + (x == y) / 2 for x in a for y in b)

    both, seen = first + second, wins(first, second)
    splits = itertools.combinations(range(len(both)), len(first))
    null = np.array([wins([both[i] for i in s], np.delete(both, s).tolist()) for s in splits])
    p = min(1, 2 * min((null <= seen).mean(), (null >= seen).mean()))
    assert statistics.mann_whitney(first, second) == pytest.approx(p)
    assert statistics.a12(first, second) == pytest.approx(seen / len(first) / len(second))


@pytest.mark.parametrize(("n", "method"), [(5, "exact"), (29, "exact"), (50, "asymptotic")])
def test_mann_whitney_against_scipy(n, method):
    rng = np.random.default_rng(n)
    first, second = rng.normal(size=n), rng.normal(0.6, size=n + 2)
    theirs = stats.mannwhitneyu(first, second, method=method)
    assert statistics.mann_whitney(first, second) == pytest.approx(theirs.pvalue)
    assert statistics.a12(first, second) == pytest.approx(theirs.statistic / n / (n + 2))


@QUICK
@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_the_closure_of_bonferroni(p):
    places = range(len(p))
    subsets = [s for k in places for s in itertools.combinations(places, k + 1)]
    closed = [max(len(s) * min(p[j] for j in s) for s in subsets if i in s) for i in places]
    assert statistics.holm(p) == pytest.approx(np.minimum(closed, 1))


def test_runs_are_the_searches_and_the_summary_their_means():
    methods = {"mine": uniform, "ours": "frontier"}
    result = fb.compare(biased_scores, DATA, methods, max_tests=100)
    counts = ["tests", "found", "ratio", "regions", "queries"]
    regions = {}
    for name, method in methods.items():
        direct = [fb.search(biased_scores, DATA, method, max_tests=100, seed=s) for s in range(5)]
        wanted = np.array([[getattr(run, count) for count in counts] for run in direct])
        assert (result.runs[result.runs["method"] == name][counts] == wanted).all(axis=None)
        row = result.summary.loc[name]
        assert row[counts].tolist() == pytest.approx(wanted.mean(axis=0))
        assert row[[f"{c}_std" for c in counts]].tolist() == pytest.approx(wanted.std(0, ddof=1))
        per_query = (1000 * wanted[:, 3] / wanted[:, 4]).mean()
        assert row["regions_per_1000_queries"] == pytest.approx(per_query)
        regions[name] = wanted[:, 3]
    tested = result.statistics.set_index("measure").loc["regions"]
    assert (tested["method"], tested["other"]) == ("mine", "ours")
    assert tested["a12"] == pytest.approx(stats.mannwhitneyu(*regions.values()).statistic / 25)
    assert tested["p"] == tested["p_holm"] == statistics.mann_whitney(*regions.values())
    assert "ours found the most" in result.headline
    assert "too few seeds" not in repr(result)
    for name, value in vars(direct[-1].naturalness).items():
        assert name == "columns" or result.runs[name].iloc[-1] == value
    assert json.loads(json.dumps(result.to_dict()))["summary"][0]["method"] == "mine"

    left, right = result.plot().axes
    assert left.lines[0].get_xydata()[-1] == pytest.approx([100, result.summary["found"]["mine"]])
    assert right.lines[1].get_ydata()[-1] == pytest.approx(regions["ours"].mean())


@pytest.mark.slow
def test_a_clear_difference_is_significant_after_the_correction():
    batched = functools.partial(uniform, batch=300)
    methods = {"a": quitter, "b": batched, "c": batched}
    result = fb.compare(biased, DATA, methods, max_tests=300)
    found = result.statistics.query("measure == 'found'")
    assert found["a12"].tolist() == [0, 0, 0.5]
    assert found["effect"].tolist() == ["large", "large", "negligible"]
    assert found["p_holm"].tolist() == pytest.approx([3 * 2 / 252, 3 * 2 / 252, 1])
    assert found["significant"].tolist() == [True, True, False]
    assert "b and c found the most" in result.headline


@pytest.mark.slow
def test_equal_queries_and_equal_seconds():
    result = fb.compare(biased, DATA, [uniform, "themis"], seeds=[7, 9], max_queries=200)
    assert result.runs[["seed", "queries"]].to_numpy().tolist() == [[7, 200], [9, 200]] * 2
    assert result.plot().axes[0].get_xlabel() == "Model queries"
    data = fb.load("german")
    result = fb.compare(lambda f: np.ones(len(f), int), data, uniform, seeds=1, max_seconds=0.05)
    assert result.runs["stopped_by"].tolist() == ["time"]
    assert result.summary["ended_early"].tolist() == [0]


@pytest.mark.slow
def test_two_of_a_kind_get_their_own_names():
    methods = ["themis", fb.THEMIS(margin=0.01), uniform, uniform]
    methods += [functools.partial(uniform, batch=4)]
    names = fb.compare(biased, DATA, methods, seeds=1, max_tests=20).summary.index.tolist()
    assert names[:2] == ["themis(margin=0.0001)", "themis(margin=0.01)"]
    assert names[2:] == ["uniform", "uniform 2", "uniform(batch=4)"]


@pytest.mark.slow
def test_too_few_seeds_are_named_and_a_baseline_needs_fewer():
    methods = {"a": uniform, "b": "themis", "c": "frontier"}
    few = fb.compare(biased, DATA, methods, seeds=4, max_tests=50)
    assert "For 3 pairs of methods, use seeds=5 or more" in " ".join(repr(few).split())
    assert not few.statistics["significant"].any()
    against = fb.compare(biased, DATA, methods, seeds=2, max_tests=50, baseline="b").statistics
    assert set(zip(against["method"], against["other"], strict=True)) == {("a", "b"), ("c", "b")}
    assert [statistics.seeds_needed(pairs) for pairs in (1, 6, 7, 21)] == [4, 5, 6, 6]


@pytest.mark.slow
def test_a_refusal_and_an_early_end_are_reported():
    forest = fb.train(DATA, "rf", n_estimators=3)
    result = fb.compare(forest, DATA, ["adf", quitter, uniform], seeds=2, max_tests=100)
    counts = result.summary[["runs", "ended_early", "failed"]].to_numpy().tolist()
    assert counts == [[0, 0, 2], [2, 2, 0], [2, 0, 0]]
    assert "gradient" in result.failures["error"][0]
    for text in (repr(result), result._repr_html_(), result.to_latex()):
        assert "adf gave no result in 2 of 2 runs" in text
        assert "quitter ended before the budget in 2 of 2 runs" in text
    assert "the model has none.}" in result.to_latex()
    labels = [text.get_text() for text in result.plot().legends[0].texts]
    assert labels == ["adf (no result)", "quitter", "uniform", "ended early"]


@pytest.mark.slow
def test_statistics_that_are_missing_or_not_shown_are_named():
    result = fb.compare(biased, DATA, ["adf", uniform], seeds=1, max_tests=20, baseline="adf")
    assert "no statistics, as adf has no run" in repr(result)
    assert "first 21 of 28" in repr(fb.compare(biased, DATA, [uniform] * 8, seeds=1, max_tests=5))


@pytest.mark.slow
def test_nothing_found_and_nothing_run():
    result = fb.compare(blind, DATA, [uniform, "themis"], seeds=2, max_tests=30)
    assert "does not show that there are none" in result.headline
    result = fb.compare(biased, DATA, [lambda oracle, rng: 1 / 0], seeds=1)
    assert "ZeroDivisionError" in repr(result)
    assert "Nothing was compared" in result.to_dict()["headline"]
    assert not result.plot().axes[0].lines


@pytest.mark.slow
def test_names_stay_text():
    name = "[a_b] & $\\x{1}$ 5% <i>\n#~^"
    result = fb.compare(biased, DATA, {name: uniform, "_b": uniform}, seeds=2, max_tests=20)
    escaped = r"{[}a\_b] \& \$\textbackslash{}x\{1\}\$ 5\% \textless{}i\textgreater{} "
    escaped += r"\#\textasciitilde{}\textasciicircum{} & 2 & 20 \\"
    assert escaped in result.to_latex(["runs", "tests"])
    assert "Ratio & Regions" in result.to_latex()
    assert "<i>" not in result._repr_html_()
    figure = result.plot()
    assert figure._repr_png_()
    assert len(figure.legends[0].texts) == 2


@pytest.mark.slow
def test_stop_keeps_whole_runs_and_a_store_resumes(tmp_path):
    stop = threading.Event()
    call = functools.partial(fb.compare, biased, DATA, ["themis", "frontier"], max_tests=90)

    def listener(progress):
        if progress.stage == "comparing" and progress.counts["done"] == 4:
            stop.set()

    with watching(listener, stop):
        part = call(store=tmp_path / "runs.db")
    assert (part.stopped_by, part.summary["runs"].tolist()) == ("user", [2, 2])
    with joblib.parallel_config("threading"):  # test_workers.py compares on processes
        whole = call(store=tmp_path / "runs.db", n_jobs=2)
    assert_frame_equal(whole.runs.query("seed < 2").reset_index(drop=True), part.runs)
    untimed = whole.runs.columns.drop(["seconds", "cpu_seconds", "found_per_second"])
    assert_frame_equal(whole.runs[untimed], call().runs[untimed])
    assert "Reused 4 of 10 runs" in repr(whole)
    assert "Reused" not in repr(call(store=tmp_path / "runs.db"))


@pytest.mark.slow
def test_a_version_keeps_runs_for_the_same_model_table_and_budget(tmp_path):
    def reused(model=biased, data=DATA, methods=("themis",), max_tests=20):
        options = {"seeds": 2, "max_tests": max_tests, "store": tmp_path / "runs.db"}
        notes = fb.compare(model, data, methods, version="a", **options).notes
        return [note.partition(" runs")[0] for note in notes if "Reused" in note]

    assert reused() == []
    assert reused(methods=[uniform, "themis"]) == ["Reused 2 of 4"]
    assert reused(model=blind) == reused(data=DATA.split()[0]) == reused(max_tests=21) == []


EDITED = """
import fairbench as fb
LIMIT, BATCH, fitted, calls = 3, 16, {"bonus": 2}, 0
PARAMS = {"skip": [1]}
def model(rows):
    global calls
    calls += 1
    return (rows["income"] + fitted["bonus"] * (rows["sex"] == SEX)) > LIMIT
def drawn(oracle, rng):
    return [oracle.space.sample(BATCH, rng) for _ in "1"][0][PARAMS["skip"][0]:]
class Method(fb.THEMIS):
    def __call__(self, oracle, rng):
        self.step(oracle, rng)
    def step(self, oracle, rng):
        oracle.test(drawn(oracle, rng)[:10])
"""


@pytest.mark.parametrize(
    ("old", "new", "reused"),
    [
        ("}, 0", "}, 7", "2 of 2"),
        ("= 3,", "= 3.001,", None),  # a global, which changes no answer of the sample
        ('"bonus": 2', '"bonus": 0', None),  # as a retrained estimator that the function names
        (" 16,", " 8,", "1 of 2"),
        ("[:10]", "[:5]", "1 of 2"),
        ("[1]}", "[9]}", "1 of 2"),
    ],
)
@pytest.mark.slow
def test_a_run_is_not_reused_once_what_it_calls_has_changed(old, new, reused, tmp_path):
    def compared(source):
        exec(source, names)
        options = {"seeds": 1, "max_tests": 20, "store": tmp_path / "runs.db", "version": "a"}
        return fb.compare(names["model"], DATA, [names["Method"](), "themis"], **options)

    names = {"__name__": "a_notebook", "SEX": DATA.frame["sex"].iloc[0]}
    assert "Reused" not in repr(compared(EDITED))
    notes = compared(EDITED.replace(old, new)).notes
    assert [note[7:13] for note in notes if "Reused" in note] == [reused] * bool(reused)


HELD = """
import dataclasses, functools
def batch():
    return SIZE
def draws(oracle, rng, size=None):
    oracle.test(oracle.space.sample(size(), rng))
@dataclasses.dataclass
class Method:
    size: object
    def __call__(self, oracle, rng):
        draws(oracle, rng, self.size)
def closed(size):
    return lambda oracle, rng: draws(oracle, rng, size)
methods = [Method(batch), closed(batch), functools.partial(draws, size=batch)]
"""


def test_a_helper_counts_wherever_a_method_holds_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "held.py").write_text(HELD)
    module = importlib.import_module("held")
    options = {"seeds": 1, "max_tests": 20, "store": tmp_path / "runs.db", "version": "a"}
    for module.SIZE in (3, 5):
        result = fb.compare(biased, DATA, module.methods, **options)
        assert result.runs["proposals"].tolist() == [module.SIZE] * 3
    (note,) = fb.compare(biased, DATA, module.methods, **options).notes
    assert "Reused 3 of 3 runs" in note
    assert "globals" not in note


def test_a_model_that_is_not_asked_is_told_apart_by_its_code(tmp_path):
    exec(EDITED, names := {"__name__": "a_notebook", "SEX": "F"})
    options = {"seeds": 1, "max_queries": 20, "store": tmp_path / "runs.db", "version": "a"}
    for names["LIMIT"], reused in ((3, False), (3, True), (4, False)):
        model = fb.Model(names["model"], DATA, max_queries=20)
        assert ("Reused" in "".join(fb.compare(model, DATA, uniform, **options).notes)) == reused


def test_infinite_measures_tie():
    assert statistics.a12([np.inf, 1], [np.inf, np.inf]) == 0.25
    assert statistics.mann_whitney([np.inf] * 40, [np.inf] * 40) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": []}, "no methods"),
        ({"methods": ["themsi"]}, "Did you mean 'themis'"),
        ({"methods": {1: "themis"}}, "must be text"),
        ({"seeds": 0}, "seeds must"),
        ({"seeds": [1, 1]}, "each of them once"),
        ({"baseline": "dqn"}, "no method 'dqn'"),
        ({"max_queries": 1}, "Raise max_queries"),
        ({"model": "rf"}, "model"),
        ({"methods": None}, "no methods"),
        ({"model": {"a": (biased, DATA)}}, "each subject with its own table"),
        ({"model": {}, "data": None}, "each subject with its own table"),
        ({"model": {"a": (DATA, biased)}, "data": None}, "'a' must be a model and then"),
        ({"model": {1: (biased, DATA)}, "data": None}, "name must be text"),
        ({"model": {"a": (biased, DATA), "b": ("rf", DATA)}, "data": None}, "Subject 'b': "),
        ({"measures": [len]}, "must be a dict"),
        ({"measures": {"mine": len}}, "'mine' is not"),
        ({"measures": {"found": print}}, "cannot be named 'found'"),
        ({"measures": {"mine": lambda *_: 1}, "keep_finds": False}, "keep_finds=True"),
        ({"lower_is_better": "mine"}, "no measure of your own 'mine'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(fb.InputError, match=message):
        fb.compare(**{"model": biased, "data": DATA, "methods": ["themis"]} | options)
