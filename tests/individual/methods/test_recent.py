"""EIDIG, MAFT, AFT, LIMI and FairSIFT against closed forms and brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from method_helpers import WEIGHTS, grid, inside, linear
from scipy.special import expit, ndtr
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb
from fairbench.individual.methods import aft, limi

RECENT = [
    fb.EIDIG(steps=10),
    fb.MAFT(steps=10),
    fb.AFT(draws=5),
    fb.LIMI(),
    fb.FairSIFT(population=20),
]
GRID = grid()


def by_function(chance):
    """A model from the probability of class 1, which is a function of the codes."""
    return lambda rows: np.column_stack([1 - (p := chance(rows.to_numpy())), p])


def logistic(codes):
    return expit(codes @ WEIGHTS - 40)


@pytest.mark.parametrize("method", RECENT)
@pytest.mark.parametrize("tolerance", [None, 0.3])
def test_every_find_is_a_pair_by_brute_force(method, tolerance):
    data, weights = grid((12, 3, 12, 12)), np.array([1, 0.8, 0.3, -0.5])
    every = np.indices((12, 3, 12, 12)).transpose(1, 3, 4, 2, 0)
    chances = expit(every @ weights - 6.05)
    truth = np.ptp(chances if tolerance else chances.round(), axis=3) > (tolerance or 0)
    result = fb.search(linear(weights, -6.05), data, method, max_tests=300, tolerance=tolerance)
    assert result.tests == 300
    assert truth[tuple(result.inputs[["a", "b", "c"]].to_numpy().T)].all()
    unguided = tolerance and isinstance(method, fb.LIMI)  # no plane sets a band apart
    assert result.ratio > (0.5 if unguided else 1.5) * truth.mean()


def test_a_sweep_takes_them_by_name():
    def cell(method):
        return fb.search(linear(), GRID, method, max_tests=20)

    table = fb.sweep(cell, {"method": ["eidig", "maft", "aft", "limi", "fairsift"]})
    assert table["tests"].tolist() == [20] * 5


@pytest.mark.parametrize("threshold", [None, 0.9])
def test_eidigs_gradient_is_that_of_the_decided_classs_probability(threshold):
    inputs = np.array([[37, 0, 10, 50], [38, 0, 10, 50], [36, 1, 10, 50]])
    model = fb.Model(linear(), GRID, threshold=threshold, pos_label=threshold and 1)
    both = inside(lambda oracle, _: fb.EIDIG().at_input_and_twin(inputs, oracle), model, GRID)
    for gradients, codes in zip(both, (inputs, inputs ^ [0, 1, 0, 0]), strict=True):
        p = logistic(codes)[:, None]
        wanted = np.where(p > (threshold or 0.5), 1, -1) * p * (1 - p) * WEIGHTS * [1, 0, 1, 1]
        np.testing.assert_allclose(gradients, wanted)


def test_mafts_estimate_is_the_forward_difference_or_else_the_backward_one():
    data = fb.Dataset(
        GRID.frame,
        protected="sex",
        levels={"b": range(60), "c": range(200)},
        valid=lambda x: x["b"] != 12,
    )
    inputs = np.array([[30, 0, 20, 199], [38, 0, 10, 50]])
    steps = [[2, 0, 2, -2], [2, 0, -2, 2]]  # c is at its top, and then b below an invalid level
    method, model = fb.MAFT(probe=2), by_function(logistic)
    ours = inside(lambda oracle, _: method.at_input_and_twin(inputs, oracle)[0], model, data)
    for row, column in itertools.product(range(2), (0, 2, 3)):
        probe, step = inputs[row].copy(), steps[row][column]
        probe[column] += step
        slope = (logistic(probe) - logistic(inputs[row])) / step
        assert ours[row, column] == pytest.approx(slope if row else -slope)


def test_maft_refuses_a_model_without_scores_and_eidig_one_without_gradients():
    with pytest.raises(fb.InputError, match="needs scores"):
        fb.search(lambda rows: rows["a"] > 3, GRID, "maft")
    with pytest.raises(fb.InputError, match="needs gradients"):
        fb.search(by_function(logistic), GRID, "eidig")


@pytest.mark.parametrize("decay", [0, 0.9])
def test_the_global_phase_is_the_papers_one_seed_at_a_time(decay):
    sizes, column = np.array([60, 3, 60, 200]), np.eye(4, dtype=int)

    def chance(x):
        return expit(np.sin(x[..., 0] / 2 + x[..., 1]) + x[..., 1] / 9 + x[..., 2] / 9 - 4)

    def gradient(x):
        steps = np.where(x + 1 < sizes, 1, -1)
        slopes = (chance(x + column * steps) - chance(x)) / steps * [1, 0, 1, 1]
        return slopes if chance(x) > 0.5 else -slopes

    data, hits = grid(sizes), set()
    seeds = data.space.sample(60, np.random.default_rng(0))
    for x in seeds:
        momentum = np.zeros((2, 4))
        for _ in range(10):
            twins = x + (np.arange(3)[:, None] - x[1]) * column[1]
            if len(set(chance(twins) > 0.5)) > 1:
                hits.add(tuple(x))
                break
            twin = twins[np.abs(chance(twins) - chance(x)).argmax()]
            momentum = decay * momentum + [gradient(x), gradient(twin)]
            mine, theirs = np.sign(momentum).astype(int)
            x = np.clip(x - mine * (mine == theirs), 0, sizes - 1)
    method = fb.MAFT(decay=decay)
    ours = inside(lambda o, rng: method.search_globally(seeds, o, rng), by_function(chance), data)
    assert set(map(tuple, ours)) == hits
    assert 20 < len(hits) < 60


def test_a_walk_picks_columns_by_inverse_gradient_and_restarts_after_a_miss(batches):
    starts, model = np.tile([36, 0, 12, 100], (3000, 1)), linear([1, 2, 0.5, -0.25], -17.6)
    inside(lambda oracle, rng: fb.EIDIG(steps=6).search_locally(starts, oracle, rng), model, GRID)
    shares = (batches[0][0] != starts).mean(axis=0)
    np.testing.assert_allclose(shares, [1 / 7, 0, 2 / 7, 4 / 7], atol=0.025)
    for (before, hit), (after, _) in itertools.pairwise(batches):
        assert 0 < hit.mean() < 1
        assert (np.abs(after - np.where(hit[:, None], before, starts)).sum(axis=1) == 1).all()


@pytest.mark.parametrize(("interval", "times"), [(5, 4), (1, 20), (None, 1)])
def test_gradients_are_taken_again_after_so_many_hits(interval, times):
    def queries(oracle, rng):
        fb.EIDIG(interval=interval, steps=20).search_locally(oracle.rows[:1], oracle, rng)
        return oracle.counts.queries - 2 * oracle.counts.tests

    # Every input is a hit. Each time takes the scores and the gradients of an input and its twin.
    assert inside(queries, linear([0.001, 4, 0.001, 0.001], -2), GRID) == 4 * times


@pytest.mark.parametrize("patience", [None, 10])
def test_a_walk_that_is_hemmed_in_ends(patience):
    def script(oracle, rng):
        method = fb.EIDIG(steps=60, patience=patience)
        method.search_locally(np.array([[30, 0, 30, 40]]), oracle, rng)
        return oracle.counts

    counts = inside(script, linear([1, 0.5, 1, 1], -100.25), GRID)  # each step from it is a miss
    assert counts.tests <= 6
    assert counts.proposals == 60 if patience is None else 10 < counts.proposals < 60


@pytest.mark.parametrize("protected", [["sex"], ["b", "sex"]])
def test_afts_pairs_of_leaves_are_the_trees_discriminatory_inputs(protected):
    small, rng = grid((6, 3, 4, 5)), np.random.default_rng(0)
    space = fb.Dataset(small.frame, protected=protected).space
    rows = space.sample(80, rng)
    tree = DecisionTreeClassifier(max_leaf_nodes=90).fit(rows, rng.integers(3, size=80))
    leaves = aft.Leaves.of(tree.tree_, tree.classes_, space)
    every = np.indices(space.sizes).reshape(4, -1).T
    within = ((leaves.low <= every[:, None]) & (every[:, None] <= leaves.high)).all(axis=2)
    assert (within.sum(axis=1) == 1).all()
    leaf, label, key = within.argmax(axis=1), tree.predict(every), space.keys(every)
    assert (leaves.label[leaf] == label).all()

    one, other = ((key[:, None] == key) & (label[:, None] != label)).nonzero()
    wanted = {(a, b) for a, b in zip(leaf[one], leaf[other], strict=True) if a < b}
    pairs = leaves.pairs(10**6, space, rng)
    assert sorted(map(tuple, pairs)) == sorted(wanted)
    some = leaves.pairs(10, space, rng)
    assert set(map(tuple, some)) == {pair for pair in wanted if pair[0] in some[:, 0]}
    assert np.count_nonzero(some[:, 0] != some[-1, 0]) < 10 <= len(some)

    couples = leaves.draw(pairs.repeat(200, axis=0), space, rng)
    assert (space.keys(couples[:, 0]) == space.keys(couples[:, 1])).all()
    assert (tree.predict(couples[:, 0]) != tree.predict(couples[:, 1])).all()
    assert set(space.keys(couples[:, 0])) == set(key[one])


@pytest.mark.parametrize(("sexes", "classes"), [(2, 2), (3, 2), (2, 3)])
def test_aft_reads_the_labels_that_its_tests_tell(sexes, classes):
    table = np.random.default_rng(0).integers(classes, size=(5, sexes, 5, 5))

    def script(oracle, rng):
        couples = oracle.space.sample(200, rng)[:, None].repeat(2, axis=1)
        couples[:, :, 1] = [0, 1]
        outcome = oracle.test(couples[:, 0])
        before = oracle.counts.queries
        labels = aft.labels_of(couples, outcome, np.arange(classes), oracle)
        assert (labels == table[tuple(couples.T)].T).all()
        return oracle.counts.queries - before, outcome.hit.sum()

    queries, hits = inside(script, lambda rows: table[tuple(rows.to_numpy().T)], grid(table.shape))
    assert queries == (400 if classes > 2 else 2 + hits * (sexes - 1))


def test_aft_leaves_a_pair_after_its_draws_or_its_errors():
    low, high = (
        np.array([[0, 0, 0, 0], [0, 1, 0, 0]]),
        np.array([[59, 0, 59, 199], [59, 1, 59, 199]]),
    )
    leaves = aft.Leaves(low, high, np.array([0, 1], dtype=object))

    def script(oracle, rng):
        any_hit, rows, labels = fb.AFT().test_pairs(leaves, np.array([[0, 1]]), oracle, rng)
        return oracle.counts.proposals, any_hit, set(zip(rows[:, 1], labels, strict=True))

    assert inside(script, lambda rows: rows["sex"], GRID) == (100, True, set())
    assert inside(script, lambda rows: 1 - rows["sex"], GRID) == (5, True, {(0, 1), (1, 0)})


def test_aft_ends_when_its_boxes_are_used_up_and_spends_its_budget_on_a_blind_model():
    method, data = fb.AFT(samples=100, draws=10), grid((4, 2, 1, 1))
    result = fb.search(lambda rows: rows["a"] + rows["sex"] > 2, data, method)
    assert (result.inputs["a"].tolist(), result.stopped_by) == ([2], "stall")
    assert result.proposals < 500
    assert fb.search(lambda rows: rows["a"] > 9, GRID, method, max_tests=500).tests == 500


def test_the_copula_has_the_tables_shares_and_correlation():
    rng = np.random.default_rng(0)
    normal = rng.multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], 20_000)
    skewed = rng.choice([0, 1, 4], 20_000, p=[0.7, 0.2, 0.1])
    rows = np.column_stack([(ndtr(normal) * 50).astype(int), skewed, np.full(20_000, 2)])
    drawn = limi.Copula(rows)(rng.standard_normal((20_000, 4)))
    np.testing.assert_allclose(np.bincount(drawn[:, 2]) / 20_000, [0.7, 0.2, 0, 0, 0.1], atol=0.012)
    assert set(drawn[:, 3]) == {2}
    spearman = 6 / np.pi * np.arcsin(-0.7 / 2)
    assert np.corrcoef(drawn[:, :2].T)[0, 1] == pytest.approx(spearman, abs=0.02)


def test_limi_probes_on_the_boundary_and_then_either_side_of_it(batches):
    class Stretched(fb.LIMI):
        def generator(self, oracle, rng):
            return (
                4,
                lambda z: (z * [0, 0, 20, 40] + [0, 0, 100, 200]).round().astype(int).clip(0, 399),
            )

    data = grid((2, 2, 400, 400))
    fb.search(
        linear([0, 1, 0.3, 0.2], -70.5), data, Stretched(samples=2000, step=0.5), max_tests=4000
    )
    # The logit's gradient in the latent space is (0, 0, 6, 8), whose length is 10.
    for (codes, _), logit in zip(batches, (0, 5, 5), strict=False):
        logits = codes @ [0, 0, 0.3, 0.2] - 70.5
        assert abs(logits.mean()) == pytest.approx(logit, abs=0.3)
        assert logits.std() < 0.4
    assert len(batches[0][0]) > len(batches[1][0]) > 0


def test_fairsifts_children_follow_the_published_rules():
    space, rng = grid((60, 60, 60, 60)).space, np.random.default_rng(0)
    parents, memory = np.full((5000, 4), 10), np.full((3, 4), 40)
    first = fb.FairSIFT().breed(parents, memory[:0], space, rng)
    assert (np.sort(np.abs(first - 10), axis=1) == [0, 1, 1, 1]).all()
    children = fb.FairSIFT().breed(parents, memory, space, rng)
    recalled = children[(children == 40).any(axis=1)]
    assert len(recalled) / 5000 == pytest.approx(0.7, abs=0.02)
    shares = pd.Series(recalled.ravel()).value_counts(normalize=True).to_dict()
    assert shares == pytest.approx(dict.fromkeys([9, 10, 11, 40], 0.25), abs=0.015)


def test_fairsifts_memory_fills_and_then_forgets_at_random():
    method, rng, hits = fb.FairSIFT(memory=1000), np.random.default_rng(0), np.arange(2000)[:, None]
    memory = method.remember(hits[:10], hits[10:1000], rng)
    assert (memory == hits[:1000]).all()
    memory = method.remember(memory, hits[1000:], rng)
    assert len(set(memory.ravel())) == 1000
    assert (memory < 1000).mean() == pytest.approx(np.exp(-1), abs=0.04)
