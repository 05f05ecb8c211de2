"""DQN: the network against autograd, the replay against its closed form, and whole runs."""

import copy
import dataclasses
import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Counting, biased, blind, loan_data, true_set, unprotected
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.individual.methods.dqn_environment import Environment
from fairbench.individual.methods.dqn_network import QNetworks, first_layers
from fairbench.individual.methods.dqn_replay import Replay, Transitions
from fairbench.individual.methods.dqn_torch import TorchQNetworks

pytestmark = pytest.mark.slow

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


@pytest.mark.parametrize("make", [QNetworks, partial(TorchQNetworks, device="cpu")])
@pytest.mark.parametrize("hidden", [(), (20,), (8, 5), (1, 7, 2)])
def test_learning_matches_autograd_and_torchs_rmsprop(make, hidden):
    rng, widths, gammas, rates = np.random.default_rng(0), [3, *hidden, 6], [1, 0.5], [0.005, 0.02]
    ours = make(widths, gammas, rates, [np.random.default_rng(seed) for seed in (1, 2)])
    theirs = []
    for seed in (1, 2):
        parts = []
        for layer in map(torch.tensor, first_layers(widths, np.random.default_rng(seed))):
            parts += [torch.nn.Linear(*layer[:-1].shape), torch.nn.ReLU()]
            parts[-2].load_state_dict({"weight": layer[:-1].T, "bias": layer[-1]})
        theirs.append(torch.nn.Sequential(*parts[:-1]))
    targets = copy.deepcopy(theirs)
    optimizers = [torch.optim.RMSprop(theirs[i].parameters(), rates[i], 0.9) for i in range(2)]

    for step, size in enumerate([32, 32, 1, 7, 32, 33, 32, 32]):
        if step == 4:
            ours.update_targets(np.array([False, True]))
            targets[1] = copy.deepcopy(theirs[1])
        batch, importance = transitions(rng, 2, size), rng.random((2, size), np.float32)
        errors, values = ours.learn(batch, importance), ours.values(batch.next_states)
        for i, network in enumerate(theirs):
            states, actions, rewards, next_states = (torch.tensor(part[i]) for part in batch)
            wanted = rewards + gammas[i] * targets[i](next_states).max(dim=1).values.detach()
            error = network(states)[range(size), actions] - wanted
            optimizers[i].zero_grad()
            (torch.tensor(importance[i]) * error**2).mean().backward()
            optimizers[i].step()
            np.testing.assert_allclose(errors[i], error.detach(), atol=2e-4)
            np.testing.assert_allclose(values[i], network(next_states).detach(), atol=2e-4)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(agents=st.integers(1, 4), capacity=st.integers(1, 300), seed=st.integers(0, 99))
def test_the_sum_tree_agrees_with_a_running_sum(agents, capacity, seed):
    rng = np.random.default_rng(seed)
    replay, plain = Replay(agents, capacity, 3), np.zeros((agents, capacity), dtype=np.int64)
    for count in rng.integers(1, 100, size=5):
        slots = (replay.written + np.arange(count)) % capacity
        plain[:, slots] = plain.max(axis=1, keepdims=True) if replay.written else 2**24
        replay.append(transitions(rng, agents, count))
        slots = rng.integers(min(replay.written, capacity), size=(agents, 20))
        errors = rng.normal(0, 0.5, slots.shape).astype(np.float32)
        replay.reprioritize(slots, errors)
        priorities = np.minimum(np.abs(errors, dtype=float) + 0.01, 1) ** 0.6 * 2**24
        np.put_along_axis(plain, slots, priorities, axis=1)
        draws = np.array([0, *rng.random(30), 1])
        found = replay.sample(np.tile(draws, (agents, 1)))[0]
        for i, ends in enumerate(plain.cumsum(axis=1)):
            marks = np.minimum((np.arange(32) + draws) / 32 * ends[-1], ends[-1] - 1)
            assert found[i].tolist() == ends.searchsorted(marks, side="right").tolist()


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
        seen.append(environment.states(environment.inputs).ravel().tolist())
        for action in (1, 1, 1, 0, 3, 3, 2, 2):
            environment.move(np.array([[action]]))
            _, _, rewards, states = environment.judge()
            seen.append([*states.ravel(), rewards.item()])
        environment.reset()
        seen.append(environment.states(environment.inputs).ravel().tolist())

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
            environment.move(np.ones((1, 200), dtype=int))
            environment.judge()

    result = fb.search(band, data, walk)
    pool = result.inputs if restart == "found" else data.features
    assert set(starts[0]) <= set(unprotected(data.features))
    assert set(starts[1]) <= set(unprotected(pool))
    assert (starts[0] == starts[1]) == (restart == "same")


def algorithm_1(agent, data, seed):
    """The paper's lines in order, on the tested network and memory. Returns `d_set`."""
    rng = np.random.default_rng(seed)
    start = data.features.to_numpy()[rng.integers(len(data), size=1)][0, :6]
    network = QNetworks([6, *agent.hidden, 12], [agent.gamma], [agent.learning_rate], [rng])
    memory, d_set = Replay(1, agent.memory, 6), {}
    for move in range(agent.episodes * agent.steps):
        if move % 64 == 0:
            chances = zip(rng.random(64), rng.integers(12, size=64), rng.random((64, 1, 32)))  # noqa: B905
        if move % agent.steps == 0:
            state = np.float32([[start]])
        chance, action, draws = next(chances)
        if chance >= agent.epsilon_after(move):
            action = network.values(state).argmax()
        landed = state.copy()
        landed[0, 0, action // 2] += 1 if action % 2 else -1
        landed = landed.clip(0, 39)
        hit, key = 58 <= landed[0, 0, :3].sum() <= 60, tuple(landed.ravel())
        reward = agent.rewards[(key in d_set) if hit else 2]
        if hit:
            d_set[key] = None
        memory.append(Transitions(state, np.array([[action]]), np.array([[reward]]), landed))
        state = landed
        slots, batch, importance = memory.sample(draws)
        memory.reprioritize(slots, network.learn(batch, importance))
        network.update_targets(np.array([(move + 1) % agent.target_moves == 0]))
    return list(d_set)


def test_a_delay_of_one_is_the_papers_algorithm():
    agent = fb.DQN(episodes=4, steps=150, exploration_moves=300, target_moves=50, delay=1)
    expected = algorithm_1(agent, table(), 0)
    assert len(expected) > 20
    assert unprotected(fb.search(band, table(), agent).inputs) == expected


def test_a_delay_saves_calls_and_changes_no_count_of_a_walk():
    results, calls = [], []
    for delay in (1, 7, 100):
        model, agent = Counting(band), fb.DQN(episodes=2, steps=150, epsilon=(1, 1), delay=delay)
        results.append(fb.search(model, table(), agent).details["episodes"][COUNTS])
        calls.append(len(model.frames))
    assert results[0].refound.any()
    assert all(results[0].equals(other) for other in results)
    assert calls[0] > 200
    assert calls[2] < 12


def test_a_slow_models_smaller_calls_change_no_result(monkeypatch):
    agent = fb.DQN(episodes=4, steps=150, exploration_moves=300)
    whole = fb.search_lockstep(band, table(), agent, seeds=[0, 1], max_tests=333)
    monkeypatch.setattr("fairbench.core.pacing.Pacer.rows", 28)
    model = Counting(band)
    cut = fb.search_lockstep(model, table(), agent, seeds=[0, 1], max_tests=333)
    assert np.median([len(frame) for frame in model.frames]) <= 28
    for one, other in zip(whole, cut, strict=True):
        pd.testing.assert_frame_equal(one.inputs, other.inputs)
        assert one.proposals == other.proposals


def test_an_agent_learns_on_a_torch_device():
    on_torch, compiled = (
        fb.search(band, table(), fb.DQN.tuned(device=device), max_tests=1000)
        for device in ("cpu:0", "cpu")
    )
    assert on_torch.found == pytest.approx(compiled.found, rel=0.2)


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
        ({"delay": 0}, "delay"),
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
