"""Aequitas, SG and ADF against their papers' rules, written out one input at a time."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from method_helpers import WEIGHTS, grid, inside, linear
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb
from fairbench.individual.methods import adf, sg
from fairbench.individual.methods.aequitas import STRATEGIES, Odds
from fairbench.individual.methods.clusters import rows_in_turn
from fairbench.individual.methods.walks import Walks, draw

pytestmark = pytest.mark.slow


def test_the_papers_aequitas_walks_a_level_at_a_time_from_each_hit(batches):
    result = fb.search(linear(), grid(), fb.Aequitas(runs=1, steps=30, stray=1))
    (drawn, hit), *steps = batches
    assert (len(drawn), len(steps), result.stopped_by) == (1000, 30, "done")
    moves = np.diff([drawn[hit], *(codes for codes, _ in steps)], axis=0)
    assert np.abs(moves).sum(axis=2).max() == 1
    assert moves.any(axis=2).mean() > 0.95
    assert moves.any(axis=(0, 1)).tolist() == [True, False, True, True]


@pytest.mark.parametrize("stray", [0, math.exp(-1), 1])
def test_a_step_from_a_hit_to_a_miss_is_kept_by_chance(stray):
    def step(oracle, rng):
        walks = Walks(oracle, np.tile([40, 0, 0, 1], (4000, 1)), stray)
        up = np.zeros(4000, dtype=int), np.zeros(4000, dtype=bool)
        assert not walks.step(*up, rng)[0].any()
        strayed = walks.places[:, 0] == 41
        walks.step(*up, rng)
        assert (walks.places[strayed, 0] == 42).all()  # from a miss, every step is kept
        return strayed.mean()

    assert inside(step, linear(), grid()) == pytest.approx(stray, abs=0.025)


def test_draws_follow_their_weights():
    drawn = draw(np.tile([1.0, 0, 3, 0], (20_000, 1)), np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(drawn) / 20_000, [0.25, 0, 0.75], atol=0.01)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.booleans()), min_size=1))
def test_aequitas_updates_are_the_papers(steps):
    single, together = Odds(2, 3, 0.001), Odds(2, 3, 0.001)
    weights, downs = np.full(3, 1 / 3), np.full(3, 0.5)
    for column, down, hit in steps:
        downs[column] += 0.001 if (down and hit) or (not down and not hit) else -0.001
        weights[column] += 0.001 * hit
        weights /= weights.sum()
    columns, down, hit = map(np.array, zip(*steps, strict=True))
    run = np.ones(len(steps), dtype=int)
    for odds, parts in ((single, np.arange(len(run))[:, None]), (together, [slice(None)])):
        for part in parts:
            odds.learn_directions(run[part], columns[part], down[part], hit[part])
            odds.learn_columns(run[part][hit[part]], columns[part][hit[part]])
        np.testing.assert_allclose(odds.down, [np.full(3, 0.5), downs])
    np.testing.assert_allclose(single.weights, [np.full(3, 1 / 3), weights])
    np.testing.assert_allclose(together.weights, single.weights, atol=(0.001 * len(run)) ** 2)


def test_each_strategy_learns_what_its_name_says():
    model = linear([1, 2, 0, 0], -30.5)  # b and c never matter
    random, semi, full = (
        fb.search(model, grid(), fb.Aequitas(strategy=strategy, runs=1, steps=200, stray=0))
        for strategy in STRATEGIES
    )
    assert (random.details["probabilities"] == [1 / 3, 0.5]).all(axis=None)
    assert (semi.details["probabilities"]["weight"] == 1 / 3).all()
    assert (semi.details["probabilities"]["down"] != 0.5).any()
    assert full.details["probabilities"].loc["a", "weight"] < 0.1


@pytest.mark.parametrize("method", ["aequitas", "sg", "adf"])
def test_they_go_on_to_the_budget_in_batches_and_beat_uniform_draws(method, batches):
    result = fb.search(linear(), grid(), method, max_tests=10_000)
    assert (result.tests, result.stopped_by) == (10_000, "tests")
    assert result.proposals / len(batches) > 30
    assert result.ratio > 3 * fb.search(linear(), grid(), "themis", max_tests=5000).ratio


def test_seeds_come_from_each_cluster_in_turn():
    sizes = {0: 30, 60: 10, 120: 5, 180: 5}
    rows = [(n % 6, 0, n // 6, c) for c, size in sizes.items() for n in range(size)]
    frame = pd.DataFrame(rows * 2, columns=["a", "sex", "b", "c"])
    data = fb.Dataset(frame, protected="sex", levels={"sex": [0, 1]})
    seeds = inside(lambda oracle, rng: rows_in_turn(oracle, 4, rng), linear(), data)
    assert sorted(map(tuple, seeds.tolist())) == sorted(rows)
    assert all(set(turn) == set(sizes) for turn in seeds[:20, 3].reshape(5, 4))
    assert all(set(turn) == {0, 60} for turn in seeds[20:30, 3].reshape(5, 2))


def solved(conditions, row, column, size):
    """By enumeration: the nearest level of one column that meets all conditions on it."""
    bounds = [(cut, at_most) for name, cut, at_most, _ in conditions if name == column]
    levels = [v for v in range(size) if all((v <= cut) == at_most for cut, at_most in bounds)]
    if not levels:
        return []
    moved = row.tolist()
    moved[column] = min(levels, key=lambda level: abs(level - row[column]))
    return [(*moved, np.mean([confidence for *_, confidence in conditions]))]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), samples=st.sampled_from([1, 20, 150]))
def test_sg_solves_paths_as_enumeration_does(seed, samples):
    space, rng = grid((7, 2, 5, 9)).space, np.random.default_rng(seed)
    sample, inputs, hit = space.sample(samples, rng), space.sample(12, rng), rng.random(12) < 0.6
    labels = sample[:, 0] + 3 * sample[:, 1] + rng.integers(4, size=samples) > 6
    fitted = DecisionTreeClassifier(random_state=0).fit(sample, labels)
    tree, near, far, visited = fitted.tree_, [], [], set()
    for row, is_hit in zip(inputs, hit, strict=True):
        nodes, counts = fitted.decision_path([row]).indices, tree.n_node_samples
        path = [
            (tree.feature[a], tree.threshold[a], b == tree.children_left[a], counts[b] / counts[a])
            for a, b in zip(nodes, nodes[1:], strict=False)  # noqa: RUF007
        ]
        sure = True
        for i, (column, cut, at_most, confidence) in enumerate(path):
            if column == 1:
                continue
            negated, size = (column, cut, not at_most, 1 - confidence), space.sizes[column]
            if is_hit:
                near += solved([*path[:i], negated, *path[i + 1 :]], row, column, size)
            if (sure := sure and confidence >= 0.3) and nodes[i + 1] not in visited:
                visited.add(nodes[i + 1])
                far += solved([*(c for c in path[:i] if c[0] != 1), negated], row, column, size)

    paths = sg.Paths.of(tree, inputs)
    moves = sg.local_moves(paths, inputs, hit, space), sg.global_moves(paths, inputs, 0.3, space)
    for ours, wanted in zip(moves, (near, far), strict=True):
        np.testing.assert_allclose(sorted(map(tuple, np.column_stack(ours))), sorted(wanted))


def test_sgs_queue_gives_the_lowest_key_first_and_each_input_once():
    queue, inputs = sg.Queue(grid().space), np.array([[n, 0, 0, 0] for n in range(5)])
    queue.push(inputs[:3], np.array([5.0, 5.0, 9.5]))
    assert queue.pop(1)[:, 0].tolist() == [0]
    queue.push(inputs[[0, 3, 4, 4]], np.array([1.0, 5.0, 9.9, 1.5]))
    assert queue.pop(9)[:, 0].tolist() == [4, 1, 3, 2]


def test_sg_can_fit_a_tree_for_each_input():
    result = fb.search(linear(), grid(), fb.SG(batch=1, samples=50), max_tests=20)
    assert (result.details["trees"], result.queries) == (19, 20 * 2 + 19 * 50)


def test_adfs_global_phase_moves_straight_to_the_boundary(batches):
    seeds = np.array([[30, 0, 10, 50], [45, 1, 10, 50], [0, 0, 0, 199]])
    hits = inside(
        lambda oracle, rng: fb.ADF().search_globally(seeds, oracle, rng), linear(), grid()
    )
    assert hits.tolist() == [[35, 0, 15, 45], [39, 1, 4, 56]]
    assert len(batches) == 11
    assert batches[-1][0].tolist() == [[10, 0, 10, 189]]


def test_adf_moves_where_the_twins_gradients_agree_or_else_one_column():
    at_input = np.array([[2.0, 1, -1, 3]] + [[2.0, 1, -1, 0]] * 50)
    at_twin = np.array([[1.0, 1, -5, -3]] + [[-1.0, 1, 1, 0]] * 50)
    first, *rest = adf.shared_direction(
        at_input, at_twin, grid().space, np.random.default_rng(0)
    ).tolist()
    assert first == [1, 0, -1, 0]
    assert set(map(tuple, rest)) == {(1, 0, 0, 0), (0, 0, -1, 0), (0, 0, 0, 1), (0, 0, 0, -1)}


def test_adfs_local_phase_picks_columns_by_inverse_gradient(batches):
    starts, twins = np.tile([36, 0, 12, 100], (5000, 1)), np.ones((5000, 1), dtype=int)
    model = linear([1, 2, 0.5, -0.25], -17.5)
    inside(
        lambda oracle, rng: fb.ADF(steps=1).search_locally(starts, twins, oracle, rng),
        model,
        grid(),
    )
    shares = (batches[0][0] != starts).mean(axis=0)
    np.testing.assert_allclose(shares, [1 / 7, 0, 2 / 7, 4 / 7], atol=0.02)
    sizes = np.array([[0, 0, 0], [0, 2, 4.0]])
    assert adf.inverse_sizes(sizes).tolist() == [[1, 1, 1], [1, 1, 0.5]]


def test_adf_picks_the_twin_that_differs_most_or_gets_another_label():
    def twins(oracle, rng):
        inputs = np.array([[35, 0, 0, 0], [35, 3, 0, 0]])
        return [
            adf.contrasting_twins(inputs, oracle, by) for by in (adf.score_gap, adf.other_label)
        ]

    by_score, by_label = inside(twins, linear(), grid((60, 5, 60, 200)))
    assert (by_score.tolist(), by_label.tolist()) == ([[4], [0]], [[3], [0]])


def test_adf_counts_every_row_that_a_module_is_given():
    module, rows = torch.nn.Linear(4, 1, device="meta").to_empty(device="cpu"), []
    module.weight.data, module.bias.data = (
        torch.tensor(WEIGHTS[None]),
        torch.tensor([-40.0]).double(),
    )
    module.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    data = grid((60, 3, 60, 200))
    model = fb.Model(module, data)  # which looks once at what its outputs are
    rows.clear()
    result = fb.search(model, data, fb.ADF(seeds=50, steps=20))
    assert (result.details["seeds"], result.stopped_by) == (50, "done")
    assert result.found > 100
    assert result.queries == sum(rows)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (fb.Aequitas, {"strategy": "full"}),
        (fb.Aequitas, {"stray": 2}),
        (fb.Aequitas, {"runs": 0}),
        (fb.SG, {"batch": 0}),
        (fb.SG, {"min_confidence": -1}),
        (fb.ADF, {"seeds": 1.5}),
        (fb.ADF, {"clusters": 0}),
    ],
)
def test_bad_settings(method, settings):
    with pytest.raises(fb.InputError, match=next(iter(settings))):
        method(**settings)


def test_a_method_is_named_by_its_class_and_its_fields_are_kept():
    @dataclass(frozen=True)
    class Hopper:
        batch: int = 50

        def __call__(self, oracle, rng):
            oracle.test(oracle.space.sample(self.batch, rng))

    result = fb.search(lambda rows: rows["sex"] == "male", fb.load("german"), Hopper())
    assert (result.method, result.tests) == ("hopper", 50)
    assert result.settings["method"] == {"batch": 50}
