"""The kernels behind the widgets' views, each against a plain computation."""

import threading

import numpy as np
import pandas as pd
import pytest
from helpers import biased, biased_scores, loan_data, loans
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.core.detached import stoppable
from fairbench.core.run import report, watching
from fairbench.experiments import surfaces
from fairbench.group.derivation import derivation
from fairbench.individual import search_plots
from fairbench.individual.pair_filters import Browser, Filter
from fairbench.individual.person import choices, edited, twins_of
from fairbench.ssat.notation import from_text, to_text
from fairbench.text.single_text import twins_of_text
from fairbench_widgets import source

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)


@pytest.fixture(scope="module")
def found():
    """Every row is a pair, in a table with missing cells, many values and many kinds of column."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], 300),
            "race": rng.choice(["a", "b", "c"], 300),
            "age": rng.integers(18, 90, 300),
            "pay": np.where(rng.random(300) < 0.1, np.nan, rng.random(300).round(3)),
            "town": pd.Categorical([f"Town {n}" if n else None for n in rng.integers(0, 30, 300)]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, 300), "D"),
        }
    )
    model = lambda f: np.where((f["sex"] == "M") | (f["race"] == "a"), "yes", "no")  # noqa: E731
    return fb.flips(model, fb.Dataset(frame, protected=["sex", "race"]))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("column", ["sex", "age", "pay", "town", "day"])
def test_sorting_is_pandas_stable_sort(found, column, descending):
    plain = found.inputs.reset_index(drop=True)[column]
    expected = plain.sort_values(ascending=not descending, kind="stable").index
    assert Browser(found).select(sort_by=column, descending=descending).tolist() == list(expected)


@pytest.mark.parametrize(
    ("where", "mask"),
    [
        ([("age", "at least", "40"), ("sex", "is", "f")], lambda f: (f.age >= 40) & (f.sex == "F")),
        ([("pay", "at most", ".5")], lambda f: f.pay <= 0.5),
        ([("pay", "is", "(missing)")], lambda f: f.pay.isna()),
        ([("age", "is not", "30.0")], lambda f: f.age != 30),
        ([("town", "contains", "N 1")], lambda f: f.town.str.contains("n 1", na=False)),
        ([("day", "at least", "2020-03-01")], lambda f: f.day >= "2020-03-01"),
    ],
)
def test_filters_are_pandas_masks(found, where, mask):
    expected = np.flatnonzero(mask(found.inputs))
    assert 0 < len(expected) < found.found
    assert Browser(found).select([Filter(*test) for test in where]).tolist() == list(expected)


@pytest.mark.parametrize("where", [("age", "is", "old"), ("sex", "at least", "3"), ("x", "is", "")])
def test_a_filter_without_meaning_is_refused(found, where):
    with pytest.raises(fb.InputError):
        Browser(found).select([Filter(*where)])


def test_changes_and_decisions_are_those_of_the_shown_pairs(found):
    browser, shown = Browser(found), found.pairs(found.found)
    assert browser.changes.tolist() == shown["change"].tolist()
    assert browser.decisions.tolist() == shown["decision"].tolist()
    expected = (shown["change"] == "sex: M → F") & (shown["decision"] == "yes → no")
    selected = browser.select(change="sex: M → F", decision="yes → no")
    assert selected.tolist() == list(np.flatnonzero(expected))


def test_a_map_counts_every_find_once(found):
    browser, inputs = Browser(found), found.inputs
    assert (browser.map("sex", "race") == pd.crosstab(inputs.race, inputs.sex)).all(axis=None)
    for column in ("pay", "town", "day"):
        counts = browser.map("age", column)
        assert counts.to_numpy().sum() == found.found
        assert max(counts.shape) <= 17
    for name, count in browser.map("age", "sex").sum().items():
        ends = name.split(" to ")
        assert count == inputs.age.between(int(ends[0]), int(ends[-1])).sum()


def test_an_edited_person_is_asked_about_as_they_are():
    data = loan_data()
    person = data.features.iloc[:1].assign(income=8, years=1.0, sex="F", job="cook")
    twins = twins_of(biased_scores, data, person)
    assert (twins.names, twins.labels, twins.scored) == (["F", "M"], ["no", "yes"], "yes")
    assert twins.scores == pytest.approx(1 / (1 + np.exp([0.75, -1.25])))
    assert twins.headline == "This person gets no, but the twin gets yes (favorable)."
    column, code = choices(data.space.columns[0], person.assign(income=50))
    assert (len(column.levels), code) == (13, 12)  # the value that is no level stays on offer
    assert twins_of(biased, data, edited(person, column, code)).labels == ["yes", "yes"]


def test_invalid_twins_are_not_asked_about():
    data = loan_data(valid=lambda f: (f["sex"] == "F") | (f["job"] != "nurse"))
    twins = twins_of(biased, data, data.features.iloc[:1].assign(sex="F", job="nurse"))
    assert twins.names == ["F"]
    assert "no twin" in twins.headline


def test_a_one_hot_attribute_is_edited_as_one():
    frame = pd.get_dummies(loans(), columns=["job"])
    jobs = [name for name in frame if name.startswith("job_")]
    data = fb.Dataset(frame, target="approved", protected="sex", one_hot={"job": jobs})
    column, _ = choices(data.space.columns[-1], data.features.iloc[:1])
    assert edited(data.features.iloc[:1], column, 2)[jobs].iloc[0].tolist() == [False, False, True]


def test_a_typed_text_and_its_twin():
    twins = twins_of_text(lambda texts: [int("She" in t) for t in texts], "She sang.")
    assert (twins.frame["text"].tolist(), twins.labels) == (["She sang.", "He sang."], [1, 0])
    assert "no sensitive word" in twins_of_text(lambda t: [1] * len(t), "It rained.").headline


def test_live_rounds_are_the_start_of_the_recorded_ones():
    seen = []
    with watching(lambda progress: progress.table and seen.append(progress.table())):
        result = fb.search(biased, loan_data(), fb.ExpGA(seeding="random", generations=4))
    recorded = result.details["generations"]
    assert len(seen[-1]) == 4
    pd.testing.assert_frame_equal(seen[-1], recorded.iloc[:4])


def test_the_learning_curve_is_the_mean_reward():
    episodes = pd.DataFrame({"episode": range(1, 241), "found": 2, "refound": 3, "proposals": 10})
    episodes.loc[0, "found"] = 6
    curve = search_plots.mean_rewards(episodes, (100, -3, -4))
    assert curve.index[[0, -1]].tolist() == [2, 240]  # pooled in twos
    assert curve.iloc[:2].tolist() == pytest.approx([(800 - 18 - 24) / 20, (400 - 18 - 40) / 20])


def test_a_derivation_gives_the_counted_numbers():
    data = loan_data()
    women = data.frame[data.frame["sex"] == "F"]
    steps = derivation(fb.verify(biased, data), 0)
    assert f"{(women['approved'] == 'yes').sum()} favored / {len(women)} rows" in steps["Counted"]
    sampled = fb.verify(biased, data, population="independent", max_width=0.2)
    assert "estimated" in derivation(sampled, 0)["Rate"]
    assert "≈" in derivation(sampled, 0)["Disparate impact"]


def test_protecting_other_columns_is_building_the_dataset_with_them():
    built = fb.Dataset(loans(), target="approved", favorable="yes", protected=["income", "job"])
    data = loan_data()
    other = data.with_protected(["income", "job"])
    assert (other.bands, other.space.size, data.protected) == (
        built.bands,
        built.space.size,
        ["sex"],
    )
    pd.testing.assert_frame_equal(fb.verify(biased, other).rates, fb.verify(biased, built).rates)
    with pytest.raises(fb.InputError, match="no protected column 'approved'"):
        data.with_protected("approved")


def test_a_sweeps_summary_keeps_the_grids_order_and_averages_seeds():
    table = fb.sweep(
        lambda a, seed: {"y": len(str(a)) + seed}, {"a": [None, 1, 1.0], "seed": [0, 2]}
    )
    means = surfaces.summary(table, ["a"], "y")
    assert means["mean"].to_dict() == {"None": 5, "1": 2, "1.0": 4}
    assert surfaces.measures(table, ["a", "seed"]) == ["y"]


@st.composite
def formulas(draw):
    odd = st.sampled_from(["R", "or", "a ≥ 1", "x]", "1", "é", "e", "exists x", "[", "$a$"])
    names = draw(st.lists(odd | st.text("xyz_", min_size=1), min_size=1, max_size=4, unique=True))
    how = st.sampled_from(["exists", "forall", 1e-7]) | st.floats(0, 1)
    literals = st.sampled_from([sign + name for name in names for sign in ("", "~")])
    clauses = draw(st.lists(st.lists(literals, max_size=3), max_size=4))
    return fb.ssat.Formula([(draw(how), name) for name in names], clauses)


@quick
@given(formulas())
def test_a_formula_reads_back_from_its_text(formula):
    assert from_text(to_text(formula)) == formula
    assert from_text(formula.to_sdimacs()) == formula


def test_a_printed_formula_can_be_typed():
    formula = fb.ssat.Formula([("forall", "S"), (0.41, "a ≥ 1")], [["~S", "a ≥ 1"], ["S"]])
    assert from_text(str(formula)) == formula


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Type a formula"),
        ("exists x, (x or y)", "'y' has no quantifier"),
        ("exists x y,\nx or y", "Line 2 has 'or' where it needs “and”"),
        ("random x, (x)", "needs a probability"),
        ("random 1.5 x, (x)", "at most 1"),
        ("exists x, (x", "ends where it needs"),
        ("exists x x, (x)", "quantified twice"),
    ],
)
def test_a_mistyped_formula_is_explained(text, message):
    with pytest.raises(fb.InputError, match=message):
        from_text(text)


plain = st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=8)


@quick
@given(st.lists(plain | st.tuples(plain) | st.tuples(plain, plain), max_size=4))
def test_values_come_back_from_code_and_from_a_field(values):
    assert eval(source.literal(values)) == values
    assert source.typed("x", source.as_typed(values)) == values


@pytest.mark.parametrize("text", ["print(1)", "1] + [2", "a.b", "1 2", "(" * 500])
def test_a_field_runs_nothing(text):
    with pytest.raises(fb.InputError, match="Type numbers or words"):
        source.typed("x", text)


def test_stop_leaves_a_call_that_never_asks():
    stop, released, stages = threading.Event(), threading.Event(), []

    def fit():
        report("training")
        return released.wait(60)

    def listen(progress):
        stages.append(progress.stage)
        stop.set()

    with watching(listen, stop), pytest.raises(KeyboardInterrupt):
        stoppable(fit)
    assert (stages, released.is_set()) == (["training"], False)
    released.set()
    with watching(None, threading.Event()):
        assert stoppable(fit) is True
        with pytest.raises(ZeroDivisionError):
            stoppable(lambda: 1 / 0)
