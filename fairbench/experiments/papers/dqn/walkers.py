"""Long walks, of DQN's agents and of the controls, at a fraction of a search's cost for a step.

A walker needs one verdict before it can take the next step, and a model call on two rows is nearly
all overhead. So walkers steer by a copy of the model's weights, and the engine judges and counts
each episode afterwards, in one call to the model itself. The counts are those of `fb.search`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import fairbench as fb
from fairbench.core.budget import Budget
from fairbench.core.run import Run
from fairbench.experiments.papers.dqn.subjects import Recipe, model_of
from fairbench.individual.base_oracle import judge_together
from fairbench.individual.methods.dqn import run_agents
from fairbench.individual.methods.dqn_environment import Environment
from fairbench.individual.oracle import Oracle
from fairbench.individual.table_domain import TableDomain
from fairbench.tables.columns import Codes

COUNTS = ["proposals", "tests", "found", "refound", "regions", "queries"]


class Weights:
    """A two-class `lr` or `mlp` of `fb.train` as bare matrices, for a table of integer ranges."""

    def __init__(self, pipeline: Any, data: fb.Dataset) -> None:
        space, fitted = data.space, pipeline[-1]
        if hasattr(fitted, "coef_"):
            center, spread = pipeline["scale"].mean_, pipeline["scale"].scale_
            layers = [(fitted.coef_.T, fitted.intercept_)]
        else:
            center, spread = fitted.center_, fitted.spread_
            linear = [layer for layer in fitted.network_ if hasattr(layer, "weight")]
            layers = [(n.weight.double().numpy().T, n.bias.double().numpy()) for n in linear]
            layers[-1] = np.diff(layers[-1][0]), np.diff(layers[-1][1])
        (weights, biases), *self._later = layers
        weights = weights / spread[:, None]
        # The first layer takes codes, and has a bias for each value of the protected column.
        corners = np.zeros((len(space.variants), len(space.sizes)), dtype=np.int32)
        corners[:, space.protected] = space.variants
        self._biases = (space.decode(corners).to_numpy() - center) @ weights + biases
        weights[space.protected] = 0
        self._weights = weights

    def hits(self, codes: Codes) -> NDArray[np.bool_]:
        """Which inputs are discriminatory."""
        signals = ((codes @ self._weights)[:, None] + self._biases).reshape(
            -1, self._weights.shape[1]
        )
        for weights, biases in self._later:
            signals = np.maximum(signals, 0) @ weights + biases
        # An input is discriminatory if some of its variants are favored, but not all.
        favored = np.add.reduce(signals.reshape(len(codes), -1) > 0, axis=1)
        return np.asarray(favored % len(self._biases) > 0)


class _Counter:
    """An oracle for each walker, and the counts that it had after each episode."""

    def __init__(self, data: fb.Dataset, recipes: Sequence[Recipe], steps: int) -> None:
        self._run = Run(Budget(max_tests=steps))  # the budget holds for each walker
        self._groups: list[tuple[Weights, NDArray[np.intp]]] = []
        oracles: dict[int, Oracle] = {}
        for first, recipe in enumerate(recipes):
            if first not in oracles:
                model = model_of(data, recipe)
                domain = TableDomain(fb.Model(model, data), data.space)
                walkers = [i for i, other in enumerate(recipes) if other == recipe]
                self._groups.append((Weights(model, data), np.array(walkers)))
                oracles |= {i: Oracle(domain, data, self._run) for i in walkers}
        self.oracles = [oracles[i] for i in range(len(recipes))]
        self._rows: list[list[int]] = []
        self._episode = 0

    def hits(self, codes: Codes) -> NDArray[np.bool_]:
        """Whether each walker's input is discriminatory for its own model."""
        hits = np.empty(len(codes), dtype=bool)
        for weights, walkers in self._groups:
            hits[walkers] = weights.hits(codes.take(walkers, axis=0))
        return hits

    def count(self, trail: Sequence[Codes]) -> None:
        """Have the engine judge an episode: for each step, the input of each walker."""
        self._run.check()
        inputs = np.stack(trail, axis=1)
        for _, walkers in self._groups:
            # `midway`, since the paper ends no walk for having stalled.
            judge_together([self.oracles[i] for i in walkers], list(inputs[walkers]), midway=True)
        self._episode += 1
        for walker, oracle in enumerate(self.oracles):
            counts = oracle.counts._asdict()
            self._rows.append([walker, self._episode, *(counts[name] for name in COUNTS)])

    def frame(self) -> pd.DataFrame:
        """The counts so far, for each walker and episode."""
        return pd.DataFrame(self._rows, columns=["walker", "episode", *COUNTS])


class _Steered(Environment):
    """The environment of agents with one walker each and no `patience`, counted by episode."""

    def __init__(self, counter: _Counter, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._counter = counter
        self._trail: list[Codes] = []
        self._finds: list[set[int]] = [set() for _ in self.agents]  # D_set

    def judge(self, moved: Codes) -> tuple[NDArray[np.bool_], ...]:
        codes = moved[:, 0]
        hit = self._counter.hits(codes)
        new, invalid = np.zeros((2, len(codes), 1), dtype=bool)
        keys = self.space.keys(codes).tolist()
        for i in hit.nonzero()[0].tolist():
            if keys[i] not in self._finds[i]:
                self._finds[i].add(keys[i])
                new[i] = True
        self._trail.append(codes)
        if len(self._trail) == self.agents[0].steps:
            self._counter.count(self._trail)
            self._trail = []
        return hit[:, None], new, invalid


def walk_agents(data: fb.Dataset, walkers: Sequence[tuple[Recipe, fb.DQN, int]]) -> pd.DataFrame:
    """Run each (model, agent, seed), all in lock-step and for the same number of episodes."""
    recipes, agents, seeds = zip(*walkers, strict=True)
    counter = _Counter(data, recipes, (agents[0].episodes or 1) * agents[0].steps)
    rngs = [np.random.default_rng(seed) for seed in seeds]
    run_agents(agents, counter.oracles, rngs, partial(_Steered, counter))
    return counter.frame()


def walk_blindly(
    data: fb.Dataset, walkers: Sequence[tuple[Recipe, bool, int]], episodes: int, steps: int
) -> pd.DataFrame:
    """Run each (model, stays, seed): walkers with DQN's start and moves, which learn nothing.

    One that `stays` takes back every step off a discriminatory input, and never starts over.
    The others keep every step, and return to the start for each episode, as an agent does.
    """
    recipes, staying, seeds = zip(*walkers, strict=True)
    counter, stays, space = _Counter(data, recipes, episodes * steps), np.array(staying), data.space
    rngs = [np.random.default_rng(seed) for seed in seeds]
    rows = counter.oracles[0].rows
    starts = places = np.concatenate([rows[rng.integers(len(rows), size=1)] for rng in rngs])
    ups = np.eye(len(space.sizes), dtype=np.int32)[space.unprotected]
    moves, highest = np.concatenate([-ups, ups]), space.sizes - 1
    held = np.zeros(len(stays), dtype=bool)
    for _ in range(episodes):
        places, trail = np.where(stays[:, None], places, starts), []
        for move in moves[np.column_stack([rng.integers(len(moves), size=steps) for rng in rngs])]:
            trail.append(np.minimum(np.maximum(places + move, 0), highest))
            hit = counter.hits(trail[-1])
            places = np.where((held & ~hit)[:, None], places, trail[-1])
            held |= hit & stays
        counter.count(trail)
    return counter.frame()
