"""The ExpGA paper's experiments: the published data, the trace, the cells and the records."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairbench as fb
from fairbench.experiments.papers import Setup, expga
from fairbench.experiments.papers.expga import figures, published, summaries
from fairbench.experiments.papers.expga.searches import published_tests

pytestmark = pytest.mark.slow
SETUP = Setup("tiny")


def lender(people):
    worth = np.where(people["sex"] == "male", 1.0, 0.5)
    approve = 1 / (1 + np.exp(-(people["income"] + worth * people["years"] - 24.25) / 3))
    return np.column_stack([1 - approve, approve])


def toy():
    rng = np.random.default_rng(0)
    columns = {"income": range(30), "sex": ["female", "male"], "years": range(20)}
    people = pd.DataFrame({name: rng.choice(levels, 300) for name, levels in columns.items()})
    return fb.Dataset(people, protected="sex")


def test_the_published_cells_give_the_papers_own_averages():
    ours = published.TABULAR.query("method == 'expga'")
    assert len(published.TABULAR) == 60
    assert ours["ratio"].mean() == pytest.approx(0.49, abs=0.005)
    assert (1 / ours["found_per_second"]).mean() == pytest.approx(0.2, abs=0.005)
    left = pd.concat([published.RETRAINING, published.TEXT_RETRAINING])["left"]
    assert 1 - left.mean() == pytest.approx(0.969, abs=0.001)
    assert published_tests("mlp", "census sex", "expga") == round(141_049 / 0.287)
    assert published_tests("svm", "census race", "sg") == round(624 / 0.2081)


@pytest.mark.parametrize(("seed", "fitness"), [(0, "gap"), (1, "hit"), (2, "new")])
def test_a_trace_is_the_search_itself(seed, fitness):
    settings = fb.ExpGA(population=7, rank=2, samples=200, mutation=0.3, fitness=fitness, islands=1)
    trace = expga.trace(lender, toy(), settings, generations=5, seed=seed)
    result = fb.search(lender, toy(), replace(settings, generations=5), seed=seed)
    assert result.found
    pd.testing.assert_frame_equal(trace.result.inputs, result.inputs)
    tested = pd.concat(trace.populations).drop_duplicates(["income", "years"])
    assert (len(tested), tested["hit"].sum()) == (result.tests, result.found)
    means = [population["fitness"].mean() for population in trace.populations]
    np.testing.assert_allclose(means, result.details["generations"]["fitness"])


def test_a_traced_generation_can_be_checked_by_hand():
    axes = ["income", "years"]
    trace = expga.trace(lender, toy(), fb.ExpGA(population=6, rank=2, samples=500, mutation=0.3))
    plane, (seeds, children), steps = trace.space, trace.populations, trace.breeding
    his, hers = plane["income"] + plane["years"], plane["income"] + plane["years"] / 2
    assert (plane["hit"] == ((his > 24.25) & (hers < 24.25))).all()

    weights = trace.candidates.filter(like="weight").abs()
    ranks = weights.rank(axis=1, ascending=False)["weight of sex"]
    assert (trace.candidates["passed"] == (ranks <= 2)).all()
    assert (trace.candidates.loc[ranks <= 2, axes][:6].to_numpy() == seeds[axes]).all(axis=None)
    gaps = seeds["score if male"] - seeds["score if female"]
    np.testing.assert_allclose(seeds["chance"], gaps / gaps.sum(), atol=1e-6)

    parents = seeds.loc[steps["selected", "parent"], axes].to_numpy()
    assert (parents == steps["selected"][axes]).all(axis=None)
    couples = [np.sort(rows.reshape(3, 2, 2), 1) for rows in (parents, steps["crossed"].to_numpy())]
    np.testing.assert_array_equal(*couples)
    assert (steps["mutated"] == children[axes]).all(axis=None)


def test_a_cell_is_the_search_that_it_names():
    where = {"models": "svm", "subjects": "census age"}
    runs = expga.tabular(SETUP, **where, tests=None, max_tests=8000, methods=["sg", "expga"]).runs
    runs = runs[runs["source"] == "this run"].set_index("method")
    assert runs["budget"].to_dict() == {"expga": 8000, "sg": round(624 / 0.2081)}
    census = expga.subject(SETUP, "census age", rows=300)
    assert len(census.train) == 300
    assert census.model("svm") is census.model("svm")
    method = fb.ExpGA(islands=1, rank=7, samples=100)
    result = fb.search(census.model("svm"), census.train, method, max_tests=8000)
    assert result.found
    assert (result.found, result.regions) == tuple(runs.loc["expga", ["found", "regions"]])


def test_a_table_shows_only_what_was_asked_for_and_keeps_its_sources_apart():
    def runs(subjects, found):
        rows = [(s, n, n / 100) for s in subjects for n in found]
        frame = pd.DataFrame(rows, columns=["subject", "found", "ratio"])
        return frame.assign(model="rf", method="sg", tests=100, regions=5, cpu_seconds=2.0)

    both = {"this run": runs(["bank age"], [10, 30]), "recorded": runs(published.SUBJECTS, [70])}
    (row,) = summaries.searches(both).to_dict("records")
    names = ["ratio", "ratio_std", "found_per_second", "recorded ratio", "published ratio"]
    assert [row[name] for name in names] == pytest.approx([0.2, 0.02**0.5, 10, 0.7, 0.6536])


def test_a_run_that_found_nothing_is_drawn_beside_a_record_that_did():
    recorded = expga.retraining.recorded().runs
    nothing = recorded.head(1).assign(ratio_before=0.0, left=np.nan, left_by_chance=np.nan)
    figure = figures.repairs({"this run": nothing, "recorded": recorded})
    assert "no repair, another seed" in [text.get_text() for text in figure.legends[0].texts]
    assert len(figure.axes[0].get_yticks()) == 1


@pytest.mark.parametrize("experiment", expga.EXHIBITS, ids=lambda experiment: experiment.name)
def test_each_exhibit_has_a_record_at_paper_scale(experiment):
    exhibit = experiment.recorded()
    assert "Recorded: paper scale" in repr(exhibit)
    assert "bundled" not in repr(exhibit)
    names = set(exhibit.runs["subject"])
    assert names in (set(published.SUBJECTS), set(published.TEXT_SUBJECTS))
    assert any("regions" in name for name in exhibit.table) == any(
        "ratio" in name for name in exhibit.table
    )


@pytest.mark.parametrize(
    ("experiment", "arguments", "message"),
    [
        (expga.tabular, {"subjects": "census"}, "census sex"),
        (expga.tabular, {"models": []}, "at least one model"),
        (expga.tabular, {"models": "rf", "methods": "adf"}, "needs gradients"),
        (expga.tabular, {"settings": {"mutatoin": 0.1}}, "Did you mean 'mutation'"),
        (expga.tabular, {"settings": {"mutation": 2}}, "mutation"),
        (expga.tabular, {"tests": 0}, "tests"),
        (expga.ablation, {"repeats": 0}, "repeats"),
        (expga.retraining, {"label": "vote"}, "label rule"),
        (expga.reviews, {"max_tests": -1}, "max_tests"),
    ],
)
def test_bad_parameters(experiment, arguments, message):
    with pytest.raises(fb.InputError, match=message):
        experiment(SETUP, **arguments)


def test_a_trace_refuses_what_it_cannot_draw():
    with pytest.raises(fb.InputError, match="drawn on a plane"):
        expga.trace(lender, fb.load("ricci"), fb.ExpGA())
    with pytest.raises(fb.InputError, match="use LIME"):
        expga.trace(lender, toy(), fb.ExpGA(seeding="random"))
