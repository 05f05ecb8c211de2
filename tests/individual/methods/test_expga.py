"""ExpGA: its operators against their closed forms, and whole runs against brute force."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import Counting, biased, biased_scores, blind, loan_data, true_set, unprotected
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import fairbench as fb
from fairbench.individual.methods.expga import cross, fitness_of, mutate, select
from fairbench.individual.oracle import Outcome


def table(width=6, protected_at=2):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(30, size=(1500, width)), columns=list("abcdefgh")[:width])
    frame.insert(min(protected_at, width), "sex", rng.integers(2, size=1500))
    return fb.Dataset(frame, protected="sex", categorical=["sex"])


def corner(frame):
    """Sex matters only where a is high."""
    merit = (frame[list("bcdef")] - 14.5) @ np.array([5, 4, 3, 2, 1]) / 100
    yes = expit(merit + (frame["sex"] - 0.5) * (frame["a"] - 18).clip(lower=0) / 4)
    return np.column_stack([1 - yes, yes])


def test_selection_is_proportional_to_fitness():
    rng = np.random.default_rng(0)
    drawn = select(np.tile([0.0, 1, 3, 0], 10_000), rng) % 4
    np.testing.assert_allclose(np.bincount(drawn) / 40_000, [0, 0.25, 0.75], atol=0.01)
    drawn = select(np.zeros(40_000), rng) // 10_000
    np.testing.assert_allclose(np.bincount(drawn) / 40_000, 0.25, atol=0.01)


@pytest.mark.slow
@settings(max_examples=30, derandomize=True, deadline=None)
@given(width=st.integers(1, 8), protected_at=st.integers(0, 8), count=st.integers(1, 21))
def test_crossover_swaps_one_run_both_ways(width, protected_at, count):
    space = table(width, protected_at).space
    parents = np.repeat(np.arange(count)[:, None], width + 1, axis=1)
    children = cross(parents, space, 1, np.random.default_rng(count))
    swapped = children != parents
    assert (children[swapped] == parents[swapped] ^ 1).all()
    assert (np.sort(children, axis=0) == parents).all()
    assert not swapped[:, space.protected].any()
    for row in swapped[: count // 2 * 2, space.unprotected]:
        assert np.ptp(np.flatnonzero(row)) + 1 == row.sum()


def test_crossover_keeps_its_rate_and_favors_no_run():
    parents = np.repeat(np.arange(60_000)[:, None], 4, axis=1)
    swapped = cross(parents, table(3).space, 0.6, np.random.default_rng(0)) != parents
    _, counts = np.unique(swapped, axis=0, return_counts=True)
    np.testing.assert_allclose(counts / 60_000, [0.4] + [0.1] * 6, atol=0.01)


def test_mutation_reaches_every_level_and_spares_protected_columns():
    space = loan_data().space
    mutants = mutate(np.zeros((50_000, 4), np.int32), space, 0.3, np.random.default_rng(0))
    assert mutants.max(axis=0).tolist() == [11, 0, 9, 2]
    expected = 0.3 * np.array([11 / 12, 0, 9 / 10, 2 / 3])
    np.testing.assert_allclose((mutants > 0).mean(axis=0), expected, atol=0.01)


def test_the_label_only_fitnesses():
    hit, new = np.array([[1, 1, 0], [1, 0, 1]], dtype=bool)
    outcome = Outcome(hit, new, np.zeros(3), np.zeros(3))
    assert fitness_of(outcome, "hit").tolist() == [3, 3, 1]
    assert fitness_of(outcome, "new").tolist() == [3, 0, 0]
    assert fitness_of(outcome, "flat").tolist() == [1, 1, 1]


def test_the_papers_fitness_is_the_gap_between_twins():
    details = fb.search(corner, table(), fb.ExpGA(generations=0)).details
    women, men = (corner(details["seeds"].assign(sex=sex))[:, 1] for sex in (0, 1))
    assert details["fitness"] == "gap"
    assert details["generations"].fitness.item() == pytest.approx(np.abs(men - women).mean(), 1e-5)


@pytest.mark.parametrize("model", [corner, lambda frame: corner(frame).argmax(axis=1)])
def test_seeds_lie_where_the_protected_column_matters(model):
    details = fb.search(model, table(), fb.ExpGA(generations=0)).details
    candidates, seeds = details["candidates"], details["seeds"]
    assert len(seeds) == 100
    assert seeds["a"].mean() > 20  # against 14.5 in the table
    assert (candidates.loc[seeds.index, "rank"] <= details["rank"]).all()
    ranked = details["weights"].abs().rank(axis=1, ascending=False)
    assert (ranked["sex"] == candidates["rank"]).all()
    pilot = candidates["rank"][:100]
    misses = {rank: abs((pilot <= rank).mean() - 0.2) for rank in pilot}
    assert misses[details["rank"]] == min(misses.values())


def test_the_lime_package_gives_the_batched_weights_at_a_sample_for_each_candidate():
    def run(seeding, **budget):
        method = fb.ExpGA(seeding=seeding, candidates=12, samples=3000, generations=0)
        return fb.search(corner, table(), method, **budget)

    ours, theirs = run("lime"), run("lime-package")
    assert ours.details["weights"].abs().max(axis=None) > 0.1
    np.testing.assert_allclose(theirs.details["weights"], ours.details["weights"], atol=0.03)
    assert theirs.queries > 12 * 3000 > 10 * ours.queries
    assert len(run("lime-package", max_queries=20_000).details["candidates"]) == 2


def test_the_lime_package_leaves_out_invalid_draws():
    data = fb.Dataset(table().frame, protected="sex", valid=lambda rows: rows["b"] > 9)

    def model(rows):
        assert (rows["b"] > 9).all()
        yes = 0.6 + rows["a"] / 100
        return np.column_stack([1 - yes, yes])

    method = fb.ExpGA(seeding="lime-package", candidates=5, samples=1000, generations=0)
    weights = fb.search(model, data, method).details["weights"]
    assert weights["a"].min() > 0.06
    assert weights.drop(columns="a").abs().max(axis=None) < 0.005


@pytest.mark.slow
def test_seeds_and_selection_each_add_finds():
    def ratio(**changes):
        runs = (fb.search(corner, table(), fb.ExpGA(**changes), seed=seed) for seed in range(4))
        return np.mean([run.ratio for run in runs])

    assert ratio(generations=0) > 1.5 * ratio(generations=0, seeding="random")
    unseeded = {"generations": 20, "seeding": "random"}
    assert ratio(**unseeded) > 2 * ratio(**unseeded, fitness="flat")


def test_without_seeds_the_best_ranked_candidates_serve():
    result = fb.search(blind, loan_data(), fb.ExpGA(rank=1, population=10, generations=3))
    candidates = result.details["candidates"]
    assert (len(candidates), candidates.passed.sum(), result.found) == (400, 0, 0)
    chosen = candidates.loc[result.details["seeds"].index, "rank"]
    assert chosen.tolist() == sorted(candidates["rank"])[:10]
    assert result.details["generations"].proposals.tolist() == [10 * result.details["islands"]] * 4


@pytest.mark.parametrize("queries", [3, 40, 1000, 5000])
def test_seed_selection_keeps_to_its_share_and_the_records_add_up(queries):
    model = Counting(corner)
    result = fb.search(model, table(), "expga", max_queries=queries)
    generations = result.details["generations"]
    assert result.queries == model.rows <= queries
    assert result.queries - generations.queries.sum() <= max(queries / 4, 1)
    assert result.tests >= 0.37 * queries - 1
    for count in ("tests", "found", "regions", "proposals", "refound"):
        assert generations[count].sum() == getattr(result, count)
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("budget", [{"max_tests": 50}, {"max_queries": 10**6}, {"max_seconds": 99}])
def test_seed_selection_takes_few_model_calls(budget):
    model = Counting(corner)
    result = fb.search(model, table(), fb.ExpGA(generations=0), **budget)
    assert result.details["samples"] == 5000
    assert len(model.frames) < 30


@pytest.mark.slow
@pytest.mark.parametrize("function", [biased, biased_scores])
@pytest.mark.parametrize("source", ["rows", "uniform"])
def test_the_model_sees_only_valid_levels(function, source):
    def valid(frame):
        return (frame["years"] <= frame["income"]) & ((frame["job"] != "cook") | (frame.sex == "M"))

    model = Counting(function)
    data = loan_data(valid=valid, levels={"income": range(0, 12, 2)})
    result = fb.search(model, data, fb.ExpGA(source=source))
    assert valid(model.seen).all()
    assert set(model.seen["income"]) <= set(range(0, 12, 2))
    assert set() < set(unprotected(result.inputs)) <= true_set(biased, valid)


def test_nothing_valid_ends_without_a_query():
    data = loan_data(valid=lambda frame: frame["income"] < 0)
    result = fb.search(biased, data, "expga")
    assert (result.queries, result.stopped_by in ("stall", "done")) == (0, True)


def test_one_unprotected_column():
    result = fb.search(lambda frame: frame["a"] + 3 * frame["sex"] > 20, table(1), "expga")
    assert (sorted(result.inputs["a"]), result.exhaustive) == ([18, 19, 20], True)


def test_a_label_that_the_sample_lacks():
    def model(frame):
        return np.where(frame["a"] == 29, "rare", np.where(frame["b"] > 14, "yes", "no"))

    details = fb.search(model, table(), fb.ExpGA(samples=2, rank=1, generations=0)).details
    assert details["weights"].shape == (1000, 7)
    assert np.isfinite(details["weights"]).all(axis=None)


def test_the_gap_needs_scores():
    with pytest.raises(fb.InputError, match="only labels"):
        fb.search(biased, loan_data(), fb.ExpGA(fitness="gap"))


@pytest.mark.parametrize(
    "wrong",
    [
        {"seeding": "shap"},
        {"source": None},
        {"fitness": "best"},
        {"rank": 0.5},
        {"population": 0},
        {"samples": 10**9},
        {"generations": -1},
        {"seed_share": 1},
        {"crossover": 1.5},
        {"mutation": "high"},
    ],
)
def test_bad_settings_are_refused_by_name(wrong):
    with pytest.raises(fb.InputError, match=next(iter(wrong))):
        fb.ExpGA(**wrong)
