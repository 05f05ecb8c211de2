"""DQN: the network against autograd, the replay against its closed form, and whole runs."""

import copy
import dataclasses
import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Counting, biased, blind, loan_data, true_set, unprotected
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.individual.methods.dqn_environment import Environment
from fairbench.individual.methods.dqn_network import QNetworks
from fairbench.individual.methods.dqn_replay import Replay, SumTree, Transitions

COUNTS = ["tests", "found", "regions", "proposals", "refound", "queries"]


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(40, size=(500, 6)), columns=list("abcdef"))
    return fb.Dataset(frame.assign(sex=rng.integers(2, size=500)), protected="sex")


def band(frame):
    """Discriminates where a + b + c is from 58 to 60."""
    return (frame["a"] + frame["b"] + frame["c"] + 3 * frame["sex"]).to_numpy() > 60


def transitions(rng, agents, count, width=3):
    states, next_states = rng.normal(size=(2, agents, count, width)).astype(np.float32)
    rewards = rng.choice(np.float32([100, -3, -4]), (agents, count))
    return Transitions(states, rng.integers(2 * width, size=(agents, count)), rewards, next_states)


@pytest.mark.parametrize("hidden", [(), (20,), (8, 5)])
def test_learning_matches_autograd_and_torchs_rmsprop(hidden):
    rng, widths, gammas, rates = np.random.default_rng(0), [3, *hidden, 6], [1, 0.5], [0.005, 0.02]
    ours = QNetworks(widths, gammas, rates, rng.spawn(2))
    theirs = []
    for i in range(2):
        parts = []
        for (before, after), (weights, biases) in zip(pairwise(widths), ours.layers, strict=True):
            parts += [torch.nn.Linear(before, after), torch.nn.ReLU()]
            parts[-2].load_state_dict({"weight": weights[i].T, "bias": biases[i, 0]})
        theirs.append(torch.nn.Sequential(*parts[:-1]))
    targets = copy.deepcopy(theirs)
    optimizers = [torch.optim.RMSprop(theirs[i].parameters(), rates[i], 0.9) for i in range(2)]

    for step in range(8):
        if step == 4:
            ours.update_targets(np.array([False, True]))
            targets[1] = copy.deepcopy(theirs[1])
        batch, importance = transitions(rng, 2, 32), rng.random((2, 32), np.float32)
        best, errors = ours.best_actions(batch.states), ours.learn(batch, importance)
        for i, network in enumerate(theirs):
            states, actions, rewards, next_states = (torch.tensor(part[i]) for part in batch)
            assert best[i].tolist() == network(states).argmax(dim=1).tolist()
            wanted = rewards + gammas[i] * targets[i](next_states).max(dim=1).values.detach()
            error = network(states)[range(32), actions] - wanted
            optimizers[i].zero_grad()
            (torch.tensor(importance[i]) * error**2).mean().backward()
            optimizers[i].step()
            np.testing.assert_allclose(errors[i], error.detach(), atol=1e-3)
            for layer, learned, slope in zip(
                network[::2], ours.layers, ours.gradients, strict=True
            ):
                np.testing.assert_allclose(slope[0][i].T, layer.weight.grad, atol=1e-3)
                np.testing.assert_allclose(slope[1][i, 0], layer.bias.grad, atol=1e-3)
                np.testing.assert_allclose(learned[0][i].T, layer.weight.detach(), atol=1e-4)
                np.testing.assert_allclose(learned[1][i, 0], layer.bias.detach(), atol=1e-4)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(agents=st.integers(1, 4), capacity=st.integers(1, 1500), seed=st.integers(0, 99))
def test_the_sum_tree_agrees_with_a_running_sum(agents, capacity, seed):
    rng = np.random.default_rng(seed)
    tree, plain = SumTree(agents, capacity), np.zeros((agents, capacity), dtype=np.int64)
    for _ in range(5):
        slots = rng.integers(capacity, size=(agents, 20))
        priorities = rng.integers(1, 9, size=slots.shape)
        tree.set(slots, priorities)
        np.put_along_axis(plain, slots, priorities, axis=1)
        shares = np.tile([0, *rng.random(30), 1], (agents, 1))
        found, their_priorities = tree.find(shares)
        for i, counts in enumerate(plain):
            tickets = np.repeat(np.arange(capacity), counts)
            expected = tickets.take((shares[i] * counts.sum()).astype(int), mode="clip")
            assert found[i].tolist() == expected.tolist()
            assert their_priorities[i].tolist() == counts[expected].tolist()
        assert tree.largest()[:, 0].tolist() == plain.max(axis=1).tolist()


def test_replay_draws_and_weights_follow_the_closed_form():
    rng, replay = np.random.default_rng(0), Replay(2, 300, 3)
    stored = transitions(rng, 2, 5)
    replay.append(Transitions(*(part[:, :4] for part in stored)))
    errors = np.float32([[0, -0.2, 0.7, 50], [0.3, 0.1, 0, -0.05]])
    replay.reprioritize(np.tile(np.arange(4), (2, 1)), errors)
    replay.append(Transitions(*(part[:, 4:] for part in stored)))
    priorities = np.minimum(np.abs(errors) + 0.01, 1) ** 0.6
    priorities = np.column_stack([priorities, priorities.max(axis=1)])
    chances = priorities / priorities.sum(axis=1, keepdims=True)

    counts, each = np.zeros((2, 5)), np.arange(2)[:, None]
    for number in range(1, 801):
        slots, batch, importance = replay.sample(rng.random((2, 32)))
        np.add.at(counts, (each, slots), 1)
        weights = (5 * chances[each, slots]) ** -min(0.4 + number / 1000, 1)
        np.testing.assert_allclose(importance, weights / weights.max(axis=1)[:, None], rtol=1e-4)
        assert all((a == b[each, slots]).all() for a, b in zip(batch, stored, strict=True))
    np.testing.assert_allclose(counts / (800 * 32), chances, atol=0.003)


def test_replay_forgets_the_oldest():
    rng, replay = np.random.default_rng(0), Replay(1, 7, 3)
    for first in range(0, 12, 3):
        replay.append(transitions(rng, 1, 3)._replace(rewards=np.arange(first, first + 3)[None]))
    assert sorted(replay.sample(np.full((1, 7), 0.5))[1].rewards[0]) == list(range(5, 12))


def test_the_transition_and_reward_functions():
    frame = pd.DataFrame({"x": [1, 1], "fixed": 7, "y": 0, "sex": [0, 1]})
    levels = {"x": range(4), "y": range(9)}
    data = fb.Dataset(frame, protected="sex", levels=levels, valid=lambda frame: frame["y"] < 2)
    seen = []

    def walk(oracle, rng):
        environment = Environment([fb.DQN(rewards=(5, -1, -2))], [oracle], [rng])
        seen.append(environment.reset().ravel().tolist())
        for action in (1, 1, 1, 0, 3, 3, 2, 2):
            states, rewards = environment.step(np.array([[action]]))
            seen.append([*states.ravel(), rewards.item()])
        seen.append(environment.reset().ravel().tolist())

    fb.search(lambda frame: (frame["x"] == 2) & (frame["sex"] == 1), data, walk)
    assert seen == [
        [1, 0],
        [2, 0, 5],
        [3, 0, -2],
        [3, 0, -2],  # at the bound
        [2, 0, -1],
        [2, 1, 5],
        [2, 1, -2],  # invalid
        [2, 0, -1],
        [2, 0, -1],
        [1, 0],
    ]


@pytest.mark.parametrize("restart", ["same", "fresh", "found"])
def test_where_episodes_start(restart):
    data, starts = table(), []

    def walk(oracle, rng):
        environment = Environment([fb.DQN(walkers=200, restart=restart)], [oracle], [rng])
        for _ in range(2):
            environment.reset()
            starts.append(unprotected(oracle.space.decode(environment.inputs[0])))
            environment.step(np.ones((1, 200), dtype=int))

    result = fb.search(band, data, walk)
    pool = result.inputs if restart == "found" else data.features
    assert set(starts[0]) <= set(unprotected(data.features))
    assert set(starts[1]) <= set(unprotected(pool))
    assert (starts[0] == starts[1]) == (restart == "same")


def test_the_exploration_schedules():
    moves = np.array([0, 1278, 2556, 10**6])
    np.testing.assert_allclose(fb.DQN().epsilon_after(moves), [1, 0.55, 0.1, 0.1])
    curved = fb.DQN(exploration="exponential").epsilon_after(moves)
    np.testing.assert_allclose(curved, [1, 0.1**0.5, 0.1, 0.1])


def test_learning_beats_walking_at_random():
    agents = [fb.DQN.tuned(), fb.DQN.tuned(epsilon=(1, 1))]
    learner, wanderer = fb.search_lockstep(band, table(), agents, seeds=[0, 0], max_tests=15_000)
    assert learner.ratio > 1.5 * wanderer.ratio


@pytest.mark.parametrize(("budget", "lengths"), [(None, [50] * 4), (60, [50])])
def test_episodes_add_up_to_the_result(budget, lengths):
    result = fb.search(biased, loan_data(), fb.DQN(episodes=4, steps=50), max_tests=budget, seed=1)
    episodes = result.details["episodes"]
    assert episodes.proposals.tolist()[: len(lengths)] == lengths
    assert episodes.episode.tolist() == list(range(1, len(episodes) + 1))
    asked_again = {"queries": 2 * result.found}  # a function's pairs, after the last episode
    expected = [getattr(result, count) - asked_again.get(count, 0) for count in COUNTS]
    assert episodes[COUNTS].sum().tolist() == expected
    misses = result.proposals - result.found - result.refound
    assert result.refound > 0
    assert episodes.reward.sum() == 100 * result.found - 3 * result.refound - 4 * misses
    assert result.stopped_by == ("tests" if budget else "done")
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.parametrize("walkers", [1, 8])
def test_an_agent_is_not_affected_by_the_others(walkers):
    base = fb.DQN(episodes=4, steps=60, exploration_moves=40, walkers=walkers, memory=150)
    changes = [
        {},
        {"rewards": (1, 0, -1), "gamma": 0.5, "scaling": "standard", "target_moves": 1},
        {"episodes": 2, "learning_rate": 0.02, "exploration": "exponential", "start": "uniform"},
        {"restart": "found", "stride": 0.1, "scaling": "range", "target_moves": 30},
    ]
    agents = [dataclasses.replace(base, **change) for change in changes]
    model, budget = Counting(band), {"max_tests": 150 * walkers}
    together = fb.search_lockstep(model, table(), agents, seeds=range(4), **budget)
    assert len(model.frames) <= 4 * 60
    assert model.rows == sum(result.queries for result in together)
    assert {result.stopped_by for result in together} == {"tests", "done"}
    for seed, (agent, result) in enumerate(zip(agents, together, strict=True)):
        alone = fb.search(Counting(band), table(), agent, seed=seed, **budget)
        pd.testing.assert_frame_equal(result.inputs, alone.inputs)
        together, single = (
            run.details["episodes"].drop(columns="seconds") for run in (result, alone)
        )
        pd.testing.assert_frame_equal(together, single)
        assert (result.seed, result.settings) == (seed, alone.settings)


def test_a_small_space_ends_the_search():
    result = fb.search(biased, loan_data(), fb.DQN(patience=100))
    assert (result.stopped_by, result.proposals < 10_000) == ("stall", True)
    assert set() < set(unprotected(result.inputs)) <= true_set(biased)
    result = fb.search(blind, loan_data(), fb.DQN.tuned())
    assert (result.found, result.tests > 350, len(result.details["episodes"]) < 200) == (0, 1, 1)


def test_an_agent_that_finds_nothing_ends_after_its_trial():
    agent = fb.DQN(episodes=3, steps=20, trial_steps=40, walkers=16)
    empty = fb.search(lambda frame: frame["a"] > 20, table(), agent)
    assert (empty.found, empty.proposals, empty.stopped_by) == (0, 40 * 16, "done")
    assert fb.search(band, table(), agent).proposals == 60 * 16


@pytest.mark.parametrize("start", ["rows", "uniform"])
def test_walkers_keep_to_valid_inputs(start):
    def valid(frame):
        return frame["years"] <= frame["income"] - 4

    model = Counting(biased)
    result = fb.search(model, loan_data(valid=valid), fb.DQN(start=start, walkers=8, patience=50))
    assert valid(model.seen).all()
    assert set() < set(unprotected(result.inputs)) <= true_set(biased, valid)


def test_nothing_valid_ends_without_a_query():
    data = loan_data(valid=lambda frame: frame["income"] < 0)
    result = fb.search(biased, data, fb.DQN(patience=30))
    assert (result.queries, result.proposals, result.stopped_by) == (0, 30, "stall")


def test_torchs_global_state_is_left_alone():
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(2)
    try:
        with pytest.raises(fb.InputError, match="ZeroDivisionError"):
            fb.search(lambda frame: 1 / 0, loan_data(), "dqn")
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"rewards": (1, 2)}, "rewards must be a list of 3"),
        ({"rewards": (1, 2, np.nan)}, "reward"),
        ({"epsilon": 0.1}, "epsilon must be a list of 2"),
        ({"epsilon": (1, 0), "exploration": "exponential"}, "cannot reach 0"),
        ({"epsilon": {1, 0.1}}, "epsilon must be a list of 2"),
        ({"hidden": 20}, "hidden"),
        ({"gamma": 1.1}, "gamma"),
        ({"walkers": 64, "memory": 32}, "memory"),
        ({"restart": "never"}, "restart"),
        ({"episodes": 0}, "episodes"),
        ({"device": "abacus"}, "device"),
    ],
)
def test_bad_settings_are_refused_by_name(wrong, named):
    with pytest.raises(fb.InputError, match=named):
        fb.DQN(**wrong)


@pytest.mark.parametrize(
    ("agents", "seeds", "named"),
    [
        (lambda: fb.DQN(), 5, "seeds must be a list"),
        (lambda: fb.DQN(), [], "at least one"),
        (lambda: [fb.DQN()], [0, 1], "one seed for each"),
        (lambda: "dqn", [0], "fb.DQN"),
        (lambda: [fb.DQN(), fb.DQN(hidden=(8,))], [0, 1], "same hidden"),
        (lambda: fb.DQN(memory=10**7), [0, 1], "smaller memory"),
        (lambda: fb.DQN(walkers=10_000), range(101), "fewer walkers"),
    ],
)
def test_bad_lockstep_calls_are_refused(agents, seeds, named):
    with pytest.raises(fb.InputError, match=named):
        fb.search_lockstep(biased, loan_data(), agents(), seeds=seeds)
