"""Optimized pre-processing: change the training rows a little, so that the groups' labels agree.

Calmon, Wei, Vinzamuri, Natesan Ramamurthy and Varshney, "Optimized Pre-Processing for
Discrimination Prevention", NeurIPS 2017. With d the group, x the columns and y the label, it finds
the chances P(x', y' | d, x, y) that

    minimize    the total variation distance between P(x', y') and P(x, y)
    subject to  P(y' | d1) <= (1 + epsilon) P(y' | d2), for both labels and any two groups
                E[distortion | d, x, y] <= max_distortion, for every d, x and y.

Deviations:
- x is a few columns cut into bins. The other columns stay as they are, and the model is refitted
  on real values: a row that moves takes the value of a random row in its new bin.
- At most one column moves, a number by one bin only. That costs 1, and another label `label_cost`.
- Many solutions tie, so a second program takes the one with the least distortion among them.
- The chances are met by systematic sampling, and only training rows are changed. The paper also
  transforms new rows at random, which takes their group and would give varying answers.

By default x is the three unprotected columns with the most mutual information with the label.
Numbers are cut at quantiles; the commonest categories get a bin each, and the rest share one. A
program of over 300,000 variables, or an infeasible one, is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from fairbench.core.errors import InputError, show, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Count, Number
from fairbench.core.run import Run, Stopped
from fairbench.core.settings import setting
from fairbench.core.wording import plural, series
from fairbench.mitigation.draft import Draft, Job, RepairMethod, check_group_count
from fairbench.mitigation.rows import (
    Floats,
    Positions,
    is_favorable,
    labels_of,
    last_of_their_kind,
    with_rows,
)
from fairbench.tables.bins import binned
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

_MOST_VARIABLES = 300_000
_SLACK = 1e-8


@dataclass(frozen=True, kw_only=True)
class Optimized(RepairMethod):
    """Refit on rows whose labels and binned columns a linear program has changed.

    Example:
        >>> import fairbench as fb
        >>> train, test = fb.load("german", protected="sex").split()
        >>> method = fb.Optimized(columns=["month"], bins=3)
        >>> fb.repair(fb.train(train, "lr"), train, method, holdout=test).details["columns"]
        ['month']
    """

    name = "optimized"
    two_labels = True

    epsilon: float = setting(0.05, "How far the ratio of label rates may exceed 1", Number(0))
    max_distortion: float = setting(0.5, "The most expected distortion of a row", Number(0))
    label_cost: float = setting(
        1.0, "A new label's distortion; a bin's is 1", Number(0, strict=True)
    )
    columns: Any = setting(3, "The columns to bin, or how many of the most informative")
    bins: int = setting(4, "The most bins for a column", Count(2, 64))
    min_rows: int = setting(20, "Smaller groups are left as they are", Count())

    def __post_init__(self) -> None:
        super().__post_init__()
        named = isinstance(self.columns, Sequence) and not isinstance(self.columns, str)
        if not named and self.columns not in Count(0):
            problem = f" must be a list of names, or {Count(0)!r}, not {show(self.columns)}."
            raise InputError(bare("columns"), problem)

    def check(self, data: Dataset) -> None:
        names = [data.space.names[place] for place in data.space.unprotected]
        for name in self.columns if isinstance(self.columns, Sequence) else ():
            if name not in names:
                raise unknown("unprotected column", name, names)
        count = (Grouping.of(data).count() >= self.min_rows).sum()
        check_group_count(self, count, self.min_rows, None)

    def __call__(self, draft: Draft, job: Job) -> Draft:
        data, rng = draft.data, job.rng()
        grouping, labels = Grouping.of(data), labels_of(data)
        y = is_favorable(labels, data).astype(np.intp)
        columns, bins = self._binned(data, y)
        rows = np.flatnonzero((grouping.count() >= self.min_rows)[grouping.member])
        people = np.column_stack([grouping.member, bins, y])[rows]
        kinds, kind, counts = np.unique(people, axis=0, return_inverse=True, return_counts=True)
        moves = self._moves(kinds, [column.numeric for column in columns])
        chances, distance = job.compute(lambda: self._solve(kinds, counts, moves, job.run))

        drawn = np.column_stack([bins, y])
        drawn[rows] = moves.target[_sampled(kind.ravel(), moves.source, chances, rng)]
        new_bins, new_y = drawn[:, :-1], drawn[:, -1]
        features, moved = _moved(data, columns, bins, new_bins, rng)
        new_labels = labels[[y.argmin(), y.argmax()]].take(new_y)

        transitions = {
            "group": kinds[moves.source, 0],
            "rows": counts[moves.source],
            "from": list(map(tuple, kinds[moves.source, 1:].tolist())),
            "to": list(map(tuple, moves.target.tolist())),
            "distortion": moves.cost,
            "chance": chances,
        }
        favored = {"before": grouping.count(y == 1), "after": grouping.count(new_y == 1)}
        names = [column.name for column in columns]
        note = f"The linear program changed {plural(int((new_y != y).sum()), 'label')}"
        if names:
            note += f", and moved {plural(moved, 'row')} in {series(names, 'or')}"
        return draft.noting(
            f"{note}, of {len(data):,} training rows.",
            columns=names,
            distance=distance,
            transitions=pd.DataFrame(transitions)[chances > 0].reset_index(drop=True),
            label_rates=pd.DataFrame(favored, grouping.keys).div(grouping.count(), axis=0),
        ).refitted(job, data=with_rows(data, features, new_labels))

    def _binned(self, data: Dataset, favorable: Positions) -> tuple[list[Column], Positions]:
        """The columns of x, by default the most informative ones, and each row's bins."""
        from sklearn.metrics import mutual_info_score

        features = data.features
        columns = [data.space.columns[place] for place in data.space.unprotected]
        bins = {column: binned(column, features, self.bins) for column in columns}
        if isinstance(self.columns, Sequence):
            columns = [column for column in columns if column.name in self.columns]
        else:
            columns.sort(key=lambda column: -round(mutual_info_score(favorable, bins[column]), 12))
            columns = columns[: self.columns]
        table = np.array([bins[column] for column in columns], dtype=np.intp)
        return columns, table.reshape(len(columns), len(data)).T

    def _moves(self, kinds: Positions, numeric: list[bool]) -> "_MoveTable":
        """What each kind of row, (d, x, y), may become, and at what distortion."""
        cells = kinds[:, 1:-1]
        most_targets = 2 * (1 + sum(2 if ordered else self.bins for ordered in numeric))
        if len(kinds) * most_targets > _MOST_VARIABLES:
            raise InputError(
                f"The linear program would have over {_MOST_VARIABLES:,} variables. Give "
                "fb.Optimized fewer columns or bins."
            )
        sources, targets = [np.arange(len(kinds))], [cells]
        for place, (current, ordered) in enumerate(zip(cells.T, numeric, strict=True)):
            for other in np.unique(current):
                near = (abs(current - other) == 1) & (np.maximum(current, other) < self.bins)
                sources.append(np.flatnonzero(near if ordered else current != other))
                targets.append(cells[sources[-1]])
                targets[-1][:, place] = other
        source, target = np.tile(np.concatenate(sources), 2), np.tile(np.vstack(targets), (2, 1))
        label = np.repeat([0, 1], len(source) // 2)
        relabeled = label != kinds[source, -1]
        cost = (target != cells[source]).any(axis=1) + self.label_cost * relabeled
        order = np.argsort(source, kind="stable")
        return _MoveTable(source[order], np.column_stack([target, label])[order], cost[order])

    def _solve(
        self, kinds: Positions, counts: Positions, moves: "_MoveTable", run: Run
    ) -> tuple[Floats, float]:
        """Each move's chance, and the total variation distance that they come to."""
        from scipy import sparse
        from scipy.optimize import linprog

        def sums(row: Positions, values: Any, height: int) -> Any:
            return sparse.csr_array((values, (row, np.arange(len(row)))), shape=(height, len(row)))

        n, people = len(moves.source), counts[moves.source] * 1.0
        cells, cell = np.unique(moves.target, axis=0, return_inverse=True)
        arrived = sums(cell.ravel(), people, len(cells))
        original = arrived @ (moves.cost == 0)
        group = np.unique(kinds[:, 0], return_inverse=True)[1]
        sizes, mover = np.bincount(group, counts), group[moves.source]
        rate = sums(mover, people * moves.target[:, -1] / sizes[mover], len(sizes))
        ones, factor = np.ones((len(sizes), 1)), 1 + self.epsilon

        # The variables: each move's chance, each cell's excess of people, and two bounds that
        # enclose all groups' favorable rates.
        constraints = sparse.block_array(
            [
                [arrived, -sparse.eye_array(len(cells)), None],
                [sums(moves.source, moves.cost, len(kinds)), None, None],
                [-rate, None, sparse.csr_array(ones * [1, 0])],
                [rate, None, sparse.csr_array(ones * [0, -1])],
                [None, None, sparse.csr_array([[-factor, 1], [-1, factor]])],
            ]
        )
        allowed = np.full(len(kinds), self.max_distortion)
        limits = np.concatenate([original, allowed, np.zeros(2 * len(sizes) + 1), [self.epsilon]])
        totals = sums(moves.source, np.ones(n), len(kinds))
        totals.resize((len(kinds), constraints.shape[1]))
        excess = np.concatenate([np.zeros(n), np.ones(len(cells)), [0, 0]])
        distortion = np.concatenate([people * moves.cost, np.zeros(len(cells) + 2)])

        for objective in (excess, distortion):
            limit = {} if run.max_seconds is None else {"time_limit": max(run.remaining, 0.01)}
            found = linprog(
                objective, constraints, limits, totals, np.ones(len(kinds)), options=limit
            )
            if found.status == 1:
                raise Stopped("time")
            if not found.success:
                raise InputError(
                    "No change within ",
                    Parameter("max_distortion", show(self.max_distortion)),
                    " brings the groups' label rates within ",
                    Parameter("epsilon", show(self.epsilon)),
                    ". Raise one of them.",
                )
            constraints = sparse.vstack([constraints, sparse.csr_array(objective[None])])
            limits = np.append(limits, found.fun + _SLACK * counts.sum())
        chances = np.where(found.x[:n] > 1e-12, found.x[:n], 0.0)
        return chances, float(np.abs(arrived @ chances - original).sum() / counts.sum() / 2)


@dataclass(frozen=True)
class _MoveTable:
    """The program's variables, in order of their `source` kind. A `target` is bins and a label."""

    source: Positions
    target: Positions
    cost: Floats


def _moved(
    data: Dataset, columns: list[Column], bins: Positions, new_bins: Positions, rng: Generator
) -> tuple[pd.DataFrame, int]:
    """The features with the rows moved to their new bins, and how many rows did move.

    A row stays where it is if it is the last of a category, or if the move would make it invalid.
    """
    stays = last_of_their_kind(data, (new_bins == bins).all(axis=1))
    new_bins = np.where(stays[:, None], bins, new_bins)
    features, changed = data.features, data.features.copy()
    for column, old, new in zip(columns, bins.T, new_bins.T, strict=True):
        donors = np.arange(len(data))
        for place in np.unique(new[new != old]):
            takers = (new == place) & (new != old)
            donors[takers] = rng.choice(np.flatnonzero(old == place), takers.sum())
        for part in column.parts:
            changed[part] = features[part].take(donors).set_axis(features.index)
    moved = (new_bins != bins).any(axis=1) & data.space.allows(changed)
    both = pd.concat([features, changed])
    return both.take(np.arange(len(data)) + len(data) * moved), int(moved.sum())


def _sampled(kind: Positions, source: Positions, chances: Floats, rng: Generator) -> Positions:
    """Each row's move. The rows of a kind, in random order, are spread evenly over its chances."""
    order = rng.permutation(len(kind))
    order = order[np.argsort(kind[order], kind="stable")]
    counts, rank = np.bincount(kind), np.empty(len(kind))
    rank[order] = np.arange(len(kind)) - (np.cumsum(counts) - counts)[kind[order]]
    share = ((rank + rng.random(len(counts))[kind]) / counts[kind]).clip(1e-7, 1 - 1e-7)
    reached = np.cumsum(chances / np.bincount(source, chances)[source])
    return np.asarray(np.searchsorted(reached, kind + share))
