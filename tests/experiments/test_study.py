"""`compare` with several subjects, the user's measures, kept finds and LaTeX."""

import functools
import json
import shutil
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import biased, blind, loan_data, loans, merit
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats
from store_samples import STORES

import fairbench as fb
from fairbench.core.run import watching
from fairbench.experiments.comparison_table import bounds
from fairbench.experiments.kept_finds import packed, unpacked
from fairbench.experiments.latex import escaped
from fairbench.experiments.measures import HIGHER, LOWER, Quantity, mean_ranks

pytestmark = pytest.mark.filterwarnings("ignore:There are too few seeds")
DATA = loan_data()
UNTIMED = ["subject", "method", "seed", "tests", "found", "regions", "distance"]


def by_job(frame):
    return np.where((frame["job"] == "cook") & (frame["income"] > 3), "yes", "no")


def uniform(oracle, rng):
    while True:
        oracle.test(oracle.space.sample(16, rng))


def quitter(oracle, rng):
    oracle.test(oracle.space.sample(6, rng))


def income(result, model, data):
    return result.inputs["income"].sum()


SUBJECTS = {"sex": (biased, DATA), "job": (by_job, fb.Dataset(DATA.features, protected="job"))}


@pytest.fixture(scope="module")
def study():
    measures = {"income": income, "cost": lambda result, *_: result.queries}
    options = {"seeds": 4, "max_tests": 60, "measures": measures, "lower_is_better": "cost"}
    with warnings.catch_warnings(action="error", category=UserWarning):
        return fb.compare(SUBJECTS, [quitter, uniform], **options)


def test_a_mean_over_fewer_runs_says_so():
    measures = {"odd": lambda result, *_: 7 if result.seed % 2 else np.nan}
    result = fb.compare(biased, DATA, [uniform], seeds=3, max_tests=20, measures=measures)
    assert "7 (1 run)" in result.to_latex("odd")
    assert "run" not in result.to_latex("found")


def test_each_subject_is_compared_by_itself(study):
    model, data = SUBJECTS["job"]
    part = study.subject("job")
    direct = {
        method.__name__: [fb.search(model, data, method, max_tests=60, seed=s) for s in range(4)]
        for method in (quitter, uniform)
    }
    sums = {name: [income(run, model, data) for run in runs] for name, runs in direct.items()}
    assert part.runs["income"].tolist() == sums["quitter"] + sums["uniform"]
    assert study.summary.loc[("job", "uniform"), "income"] == np.mean(sums["uniform"])
    tested = study.statistics.set_index(["subject", "measure"]).loc["job", "income"]
    assert tested["a12"] == stats.mannwhitneyu(*sums.values()).statistic / 16 == 0
    assert tested["p_holm"] == pytest.approx(2 / 70)  # of 70 ways to deal out 8 runs
    assert (part.data_hash, part.settings["protected"]) == (data.hash, ["job"])
    assert_frame_equal(study.finds("uniform", 3, "job").twins, direct["uniform"][3].twins)
    assert part.plot().axes[0].lines[1].get_ydata()[-1] == part.summary["found"]["uniform"]
    assert [ax.get_title() for ax in study.plot().axes] == ["sex", "job"]


def test_ranks_follow_each_measures_direction(study):
    assert study.ranks[["found", "income", "cost"]].to_numpy().tolist() == [[2, 2, 1], [1, 1, 2]]
    assert "tests" not in study.ranks
    assert "over 2 subjects goes to uniform (1.0) in finds" in study.headline
    ax = study.plot().add_subplot()
    study.plot(ax)
    assert ax.collections[0].get_offsets()[:, 0].tolist() == [2, 1]


def test_mean_ranks_against_scipy():
    values = np.random.default_rng(0).integers(0, 4, (9, 5)).astype(float)
    values[values == 0], values[3] = np.nan, np.nan
    index = pd.MultiIndex.from_product([range(9), list("edcba")], names=["subject", "method"])
    summary = pd.DataFrame({"up": values.ravel(), "down": values.ravel()}, index)
    ranks = mean_ranks(summary, {"up": Quantity("", HIGHER), "down": Quantity("", LOWER)})
    assert ranks.index.tolist() == list("edcba")
    for name, sign in {"up": -1, "down": 1}.items():
        costs = np.nan_to_num(sign * np.delete(values, 3, axis=0), nan=np.inf)
        assert ranks[name].tolist() == pytest.approx(stats.rankdata(costs, axis=1).mean(axis=0))


def test_latex_has_the_chosen_columns_and_the_winners(study):
    found = study.summary["found"].map("{:.1f}".format).str.removesuffix(".0")
    stacked = study.to_latex(["found", "cost", "distance"], std=False).splitlines()
    assert stacked[2] == r"Subject & Method & Found & Cost & Distance \\"
    assert stacked[4].startswith(r"sex & quitter$^{\dagger}$ & ")
    assert stacked[4].split(" & ")[3].startswith(r"\textbf{1")  # the lower cost wins
    assert stacked[5].startswith(rf" & uniform & \textbf{{{found['sex', 'uniform']}}}$^{{*}}$ & 1")
    assert stacked[6].startswith(" & (real rows) &  &  & 0.")
    assert stacked[12].startswith(r"Mean rank & quitter & 2.0 & \textbf{1.0} & ")
    beside = study.to_latex("found", std=False, bold=False).splitlines()
    assert beside[2] == r"Method & sex & job & Mean rank \\"
    assert beside[5] == rf"uniform & {found['sex', 'uniform']} & {found['job', 'uniform']} & 1.0 \\"
    assert "textbf" not in study.to_latex("tests")
    with pytest.raises(fb.InputError, match="Did you mean 'regions'"):
        study.to_latex(["region"])


@pytest.mark.slow
def test_a_winner_that_may_be_chance_has_no_asterisk():
    latex = fb.compare(biased, DATA, [quitter, uniform], seeds=2, max_tests=60).to_latex("found")
    assert "textbf" in latex
    assert "*" not in latex


def test_latex_spells_the_signs_that_pdflatex_lacks():
    assert escaped("EIDIG-∞, λ ≤ 5%") == r"EIDIG-$\infty$, $\lambda$ $\leq$ 5\%"


def test_bounds_are_rounded_outward():
    assert bounds(0.01299, 0.01301).text == "1.2% to 1.4%"
    assert bounds(2.99e-9, 3.01e-9).text == "2.9e-9 to 3.1e-9"
    assert bounds(0.01299, 0.01299).text == "1.3%"


@pytest.mark.slow
def test_a_study_is_stored_whole_and_its_json_has_no_finds(study, tmp_path):
    store = fb.Store(tmp_path / "runs.db")
    loaded = store.load(store.save(study))
    assert (repr(loaded), loaded.to_latex()) == (repr(study), study.to_latex())
    assert_frame_equal(*(s.finds("uniform", subject="sex").pairs(99) for s in (loaded, study)))
    assert "nurse" not in json.dumps(study.to_dict()) + repr(study)
    with pytest.raises(fb.InputError, match="Choose from 'sex', 'job'"):
        study.finds("uniform")
    with pytest.raises(fb.InputError, match="no run with seed 9"):
        study.finds("uniform", 9, "sex")


def test_a_comparison_of_the_release_has_ranks_and_a_table(tmp_path):
    old = fb.Store(shutil.copy(STORES / "format-1-1.db", tmp_path)).load("comparison")
    assert old.ranks["found"].to_dict() == {"themis": 1, "adf": 2}
    assert r"Method & Found & Ratio & Regions & Queries & Seconds \\" in old.to_latex()
    with pytest.raises(fb.InputError, match="holds no finds"):
        old.finds("themis")


@pytest.mark.parametrize("model", [biased, blind])
def test_finds_come_back_in_their_own_types(model):
    frame = loans().assign(job=lambda f: f["job"].astype("category"), share=[0.5, np.nan] * 200)
    frame["when"] = pd.to_datetime(["2020-01-01", None, "2021-01-01", "2022-02-02"] * 100)
    frame["count"] = pd.array([1, None, 3, 4] * 100, "Int8")
    result = fb.search(model, fb.Dataset(frame, protected="sex", target="approved"), max_tests=300)
    again = unpacked(packed(result))
    assert bool(result.found) == (model is biased)
    assert_frame_equal(again.inputs, result.inputs)
    assert_frame_equal(again.twins, result.twins)
    assert_series_equal(again.twin_labels, result.twin_labels)


@pytest.mark.slow
def test_scores_are_compared_under_a_tolerance():
    call = functools.partial(fb.compare, merit, DATA, uniform, seeds=1, max_tests=30)
    assert call(tolerance=1.5).finds("uniform").differences.abs().tolist() == [2] * 30
    assert call(tolerance=2.5).runs["found"].tolist() == [0]


@pytest.mark.slow
def test_a_models_limit_on_queries_starves_no_run():
    subjects = SUBJECTS | {"sex": (fb.Model(biased, DATA, max_queries=30), DATA)}
    runs = fb.compare(subjects, uniform, seeds=2, max_queries=60).runs
    assert runs["queries"].tolist() == [60] * 4
    with pytest.raises(fb.InputError, match=r"'sex': The model allows a call 30 .* max_queries"):
        fb.compare(subjects, uniform, max_tests=10)


def test_the_warning_on_seeds_comes_before_any_run():
    def never(oracle, rng):
        pytest.fail("ran")

    call = functools.partial(fb.compare, SUBJECTS, dict.fromkeys("abcde", never), max_tests=5)
    with warnings.catch_warnings(action="error"):
        with pytest.raises(UserWarning, match="For 10 pairs of methods, use seeds=6"):
            call()
        with pytest.raises(UserWarning, match="For 4 pairs of methods, use seeds=5"):
            call(seeds=4, baseline="a")


def test_a_measure_that_fails_costs_no_run():
    measures = {"odd": lambda result, *_: 1 / result.seed}
    with pytest.warns(UserWarning, match="'odd' failed on 1 of 2 runs.*ZeroDivision") as caught:
        result = fb.compare(biased, DATA, quitter, seeds=2, measures=measures)
    assert caught[0].filename == __file__
    assert (result.runs["odd"].isna().tolist(), result.summary["odd"].item()) == ([True, False], 1)


@pytest.mark.slow
def test_a_stopped_study_resumes_and_a_new_subject_runs_alone(tmp_path):
    stop, options = threading.Event(), {"seeds": 2, "max_tests": 5, "store": tmp_path / "runs.db"}

    def listener(progress):
        if progress.stage == "comparing" and progress.counts["done"] == 1:
            stop.set()

    with watching(listener, stop):
        part = fb.compare(SUBJECTS, "themis", **options)
    assert part.summary["runs"].tolist() == [1, 0]
    assert "stopped after 1 of 4 runs" in repr(part)
    assert part.plot().axes
    whole = fb.compare(SUBJECTS, "themis", **options)
    assert "Reused 1 of 4" in repr(whole)

    fb.compare(*SUBJECTS["job"], "themis", version="1", **options)
    more = fb.compare(SUBJECTS, "themis", version="1", measures={"income": income}, **options)
    assert "Reused 2 of 4" in repr(more)
    assert_frame_equal(more.runs[UNTIMED], whole.runs[UNTIMED])
    assert more.runs["income"].notna().all()
