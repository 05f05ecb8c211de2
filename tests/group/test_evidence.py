"""What a verdict weighs besides the ratio: the label, small groups, and the inside of bands."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairbench as fb
from fairbench.core.messages import public
from fairbench.group.derivation import derivation
from fairbench.group.evidence import judge_counts

FAIR = {"a": (1000, 2000), "b": (990, 2000)}
RULE = fb.Rules([[("x", ">=", 1)]])


def table(groups, protected="g", **roles):
    """For each group, (rows with x = 1, rows)."""
    rows = [(key, int(i < k)) for key, (k, n) in groups.items() for i in range(n)]
    keys, x = zip(*rows, strict=True)
    frame = pd.DataFrame(list(keys), columns=np.ravel(protected).tolist()).assign(x=x)
    return fb.Dataset(frame, protected=protected, **({"favorable": 1} | roles))


def verdict(groups, **options):
    return fb.verify(RULE, table(groups), **options).verdict


@pytest.mark.parametrize("population", ["rows", "independent", "network"])
def test_an_assumed_label_passes_only_either_way_round(population):
    rejected = {"women": (1920, 2000), "men": (1680, 2000)}
    result = fb.verify(RULE, table(rejected, favorable=None), population=population)
    assert (result.disparate_impact, result.verdict) == (pytest.approx(0.875), "undecided")
    assert "For the other label the ratio is 0.25" in result.headline
    assert (result.most_favored, result.least_favored) == (None, None)
    axes = result.plot().axes[0]
    shown = repr(result) + axes.get_xlabel() + str(derivation(result, 0))
    assert "favored" not in shown.lower()
    assert "favorable decision" not in shown.lower()
    for groups, label, wanted in (
        (rejected, 1, "passes"),
        (rejected, 0, "fails"),
        (FAIR, None, "passes"),
    ):
        assert (
            fb.verify(RULE, table(groups, favorable=label), population=population).verdict == wanted
        )


def test_sampling_goes_on_until_the_other_label_is_decided_too():
    data = table({"a": (1800, 2000), "b": (1800, 2000)}, favorable=None)
    assert fb.verify(RULE, data, population="independent", method="verifair").verdict == "passes"


def test_the_verdict_rests_on_the_interval_of_the_ratio():
    result = fb.verify(RULE, table({"a": (579, 1052), "b": (1047, 1648)}))
    assert result.verdict == "passes"
    assert "interval of disparate impact is 0.81 to 0.93" in repr(result)


@pytest.mark.parametrize("population", ["rows", "independent", "network"])
def test_tiny_groups_are_named_and_set_no_figure(population):
    data = table(FAIR | {"c": (0, 3), "d": (2, 2), None: (0, 1)})
    result = fb.verify(RULE, data, population=population)
    assert (result.disparate_impact, result.verdict) == (pytest.approx(0.99), "passes")
    assert list(result.compared.index) == ["a", "b"]
    (note,) = (note for note in result.notes if "3 groups (c; d; g=(missing))" in note)
    assert "missing" not in public(note)


def test_a_small_group_fails_on_conclusive_evidence():
    result = fb.verify(RULE, table({"a": (1800, 2000), "b": (1800, 2000), "c": (0, 8)}))
    assert (result.disparate_impact, result.verdict) == (1, "fails")
    assert "the group c (8 rows) it goes to 0%, against 90.0%" in result.headline
    assert verdict({"a": (100, 2000), "b": (100, 2000), "c": (8, 8)}) == "fails"


def test_one_group_and_a_few_people_are_no_comparison():
    assert verdict({"a": (1000, 2000), "b": (1, 3)}) == "undecided"


def test_a_stated_min_rows_sets_smaller_groups_aside():
    assert verdict(FAIR | {"c": (0, 400)}, min_rows=500) == "passes"


def test_splitting_a_group_does_not_hide_it():
    assert verdict(FAIR | {f"c{i}": (0, 2) for i in range(20)}) == "fails"
    # The refused and the accepted cancel out, and are too many to pass over.
    assert verdict(FAIR | {f"c{i}": (i % 2 * 2, 2) for i in range(200)}) == "undecided"
    large = {(sex, "city"): (1000, 2000) for sex in "FM"}
    small = {(sex, f"village {i}"): (2 * (sex == "M"), 2) for sex in "FM" for i in range(20)}
    result = fb.verify(RULE, table(large | small, ["sex", "place"]))
    assert result.verdict == "fails"
    assert "fewer than 10 rows with sex=F" in result.headline


def test_many_small_groups_seldom_count_against_a_fair_model():
    rng, rows = np.random.default_rng(0), pd.Series([5000, 5000, *[1, 2, 3, 9] * 20])
    draws = (pd.Series(rng.binomial(rows, 0.7)) for _ in range(60))
    assert sum(judge_counts(k, rows, min_ratio=0.8).verdict != "passes" for k in draws) <= 3


def people(seed=0, rows=8000, whole=True):
    rng = np.random.default_rng(seed)
    age = rng.uniform(18, 81, rows)
    sex, x = rng.choice(["F", "M"], rows), rng.random(rows)
    return pd.DataFrame({"age": age.astype(int) if whole else age, "sex": sex, "x": x})


@pytest.mark.parametrize(
    ("protected", "whole", "refused", "named"),
    [
        ("age", True, "age == 65", "age=65 "),
        ("age", False, "65 <= age < 66", "age=6[45]"),
        (["sex", "age"], True, "age == 65", "age=65 "),
        (["sex", "age"], True, "age == 65 and sex == 'F'", "F, age=65 "),
    ],
)
def test_an_age_inside_a_quartile_is_not_hidden(protected, whole, refused, named):
    data = fb.Dataset(people(whole=whole), protected=protected, favorable=True)
    assert fb.verify(lambda rows: rows["x"] < 0.7, data).verdict == "passes"
    result = fb.verify(lambda rows: (rows["x"] < 0.7) & ~rows.eval(refused), data)
    assert result.disparate_impact_bounds[0] > 0.8
    assert result.verdict == "fails"
    assert pd.Series([result.headline]).str.contains(named).all()
    json.dumps(result.to_dict(), allow_nan=False)


def test_a_subgroups_counts_are_the_tables():
    frame = people().assign(d=lambda f: (f["x"] < 0.7) & (f["age"] != 65))
    result = fb.verify(None, fb.Dataset(frame, protected="age", decisions="d", favorable=True))
    aged = frame["age"] == 65
    counts = result.subgroups[["rows", "favored", "others_rate"]].to_numpy().tolist()
    assert result.plot().axes[0].get_yticklabels()[-1].get_text().startswith("those with age=65")
    assert counts == [[aged.sum(), 0, frame["d"][~aged].mean()]]


@pytest.mark.parametrize("population", ["pooled", "independent", "network"])
def test_nor_does_a_population_hide_it(population):
    data = fb.Dataset(people(), protected="age", favorable=1)
    model = fb.Rules([[("x", "<", 0.7)], [("age", "!=", 65)]])
    wanted = "undecided" if population == "pooled" else "fails"
    assert fb.verify(model, data, population=population).verdict == wanted


def test_a_column_of_very_many_values_is_searched_too():
    data = fb.Dataset(people(rows=40_000, whole=False), protected="age", favorable=True)
    found = fb.verify(lambda rows: ~rows["age"].between(65, 65.1), data).subgroups.iloc[0]
    ends = map(float, found["group"].partition("=")[2].split(" to "))
    low, high = (end + rounding for end, rounding in zip(ends, (-1e-8, 1e-8), strict=True))
    assert 65 <= low < high <= 65.1
    assert (found["rows"], found["verdict"]) == (
        data.frame["age"].between(low, high).sum(),
        "fails",
    )


def test_stated_bands_are_the_groups():
    data = fb.Dataset(people(), protected="age", favorable=1, bands={"age": [40]})
    assert fb.verify(fb.Rules([[("age", "!=", 65)]]), data).verdict == "passes"


def test_an_age_that_only_the_other_label_shows():
    frame = people(rows=30_000).assign(rejected=lambda f: (f["x"] < 0.85) | (f["age"] == 65))
    result = fb.verify(None, fb.Dataset(frame, protected="age", decisions="rejected"))
    assert result.verdict == "undecided"
    assert "age=65" in result.reason


@pytest.mark.slow
def test_looking_inside_bands_seldom_counts_against_a_fair_model():
    tables = (fb.Dataset(people(seed), protected="age", favorable=1) for seed in range(20))
    verdicts = [fb.verify(fb.Rules([[("x", "<", 0.5)]]), data).verdict for data in tables]
    assert verdicts.count("passes") >= 19


def test_compound_groups_keep_their_columns_and_the_empty_ones_are_counted():
    groups = {("yes", "yes"): (10, 40), ("yes", "no"): (20, 40), ("no", "no"): (30, 40)}
    result = fb.verify(RULE, table(groups, ["married", "veteran"]))
    assert "of the group married=yes, veteran=yes and" in result.headline
    assert result.plot().axes[0].get_yticklabels()[0].get_text().startswith("married=no, vet")
    assert any("Of the 4 combinations of married and veteran, 1 has no" in n for n in result.notes)


@pytest.mark.parametrize(
    ("y", "d", "metric", "why"),
    [
        ([0, 0, 0, 0], [1, 0, 0, 0], "equal_opportunity_difference", "no true label is a positive"),
        ([0, 0, 1, 0], [1, 0, 1, 0], "equalized_odds_difference", "a positive true label"),
        ([1, 1, 1, 0], [1, 0, 1, 0], "equalized_odds_difference", "a negative true label"),
        ([1, 0, 1, 0], [1, 0, 0, 0], "predictive_parity_difference", "a positive decision"),
        ([1, 0, 1, 0], [0, 0, 0, 0], "disparate_impact", "above 0"),
    ],
)
def test_an_undefined_metric_says_why(y, d, metric, why):
    frame = pd.DataFrame({"g": list("aabb"), "y": y, "d": d})
    result = fb.verify(None, fb.Dataset(frame, protected="g", target="y", decisions="d"))
    assert why in result.undefined[metric]
    assert why in " ".join(repr(result).split())


def test_each_of_several_classes_has_its_rates():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"g": rng.choice(["a", "b"], 90), "d": rng.choice(["group", "y", "z"], 90)}
    )
    result = fb.verify(None, fb.Dataset(frame, protected="g", decisions="d", favorable="y"))
    wanted = pd.crosstab(frame["g"], frame["d"], normalize="index")
    assert result.class_rates.to_dict() == wanted.to_dict()
    assert f"{wanted.loc['b', 'z']:.1%}" in repr(result)
    assert result.to_dict()["class_rates"][0] == {
        "group": {"g": "a"},
        "rates": dict(wanted.loc["a"]),
    }
    assert fb.verify(RULE, table(FAIR)).class_rates is None


def test_a_table_of_the_accepted_alone_does_not_pass():
    everyone = {"a": (500, 500), "b": (500, 500)}
    result = fb.verify(None, table(everyone, decisions="x"))
    assert result.verdict == "undecided"
    assert "no unfavorable decision is recorded" in result.headline
    assert verdict(everyone) == "passes"


@pytest.mark.parametrize("population", ["rows", "independent"])
def test_a_model_that_ranks_its_batch_is_not_exact_and_does_not_pass(population):
    data = fb.Dataset(people(), protected="sex", favorable=True)
    result = fb.verify(lambda rows: rows["x"] > rows["x"].median(), data, population=population)
    assert (result.guarantee, result.verdict) == ("estimated", "undecided")


def test_a_count_that_never_began_shows_itself():
    data = fb.Dataset(people(rows=50), protected=["sex", "age"])
    result = fb.verify(RULE, data, max_seconds=1e-9)
    assert (result.verdict, result.most_favored) == ("undecided", None)
    assert "ended early" in repr(result)


def test_a_result_without_the_newer_fields_shows_itself():
    result = fb.verify(RULE, table(FAIR | {"c": (0, 3)}), min_rows=1)
    settings = {name: v for name, v in result.settings.items() if name != "assumes_favorable"}
    older = replace(result, settings=settings, subgroups=pd.DataFrame())
    assert older.to_dict()["headline"] == result.headline
