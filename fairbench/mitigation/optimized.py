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
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, check_count, check_number, show, unknown
from fairbench.core.settings import setting
from fairbench.core.wording import plural, series
from fairbench.mitigation.bins import binned
from fairbench.mitigation.draft import Draft, Ended, Job, Repair
from fairbench.mitigation.rows import (
    Floats,
    Positions,
    is_favorable,
    labels_of,
    last_of_their_kind,
    with_rows,
)
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

_MOST_VARIABLES = 300_000
_SLACK = 1e-8


@dataclass(frozen=True, kw_only=True)
class Optimized(Repair):
    """Refit on rows whose labels and binned columns a linear program has changed."""

    name = "optimized"
    two_labels = True

    epsilon: float = setting(0.05, "How far the ratio of two groups' label rates may exceed 1")
    max_distortion: float = setting(0.5, "The most distortion that any kind of row may expect")
    label_cost: float = setting(1.0, "The distortion of another label; another bin's is 1")
    columns: Any = setting(3, "The columns to bin, or how many of those that tell most")  # noqa: RUF009
    bins: int = setting(4, "The most bins for a column")
    min_rows: int = setting(20, "Smaller groups are left as they are")

    def __post_init__(self) -> None:
        check_number("epsilon", self.epsilon, 0)
        check_number("max_distortion", self.max_distortion, 0)
        check_number("label_cost", self.label_cost, 0, strict=True)
        check_count("bins", self.bins, 2, 64)
        check_count("min_rows", self.min_rows)
        if isinstance(self.columns, str) or not isinstance(self.columns, Sequence):
            check_count("columns, unless it is a list of names,", self.columns, 0)

    def check(self, data: Dataset) -> None:
        names = [data.space.names[place] for place in data.space.unprotected]
        for name in self.columns if isinstance(self.columns, Sequence) else ():
            if name not in names:
                raise unknown("unprotected column", name, names)
        if (Grouping.of(data).count() >= self.min_rows).sum() < 2:
            raise InputError(
                f"'optimized' needs two groups of at least {plural(self.min_rows, 'row')}. "
                "Protect fewer columns, or lower fb.Optimized(min_rows=...)."
            )

    def __call__(self, draft: Draft, job: Job) -> Draft:
        data, rng = draft.data, job.rng()
        grouping, labels, features = Grouping.of(data), labels_of(data), data.features
        favorable = is_favorable(labels, data).astype(np.intp)
        columns, bins = self._binned(data, favorable)
        rows = np.flatnonzero((grouping.count() >= self.min_rows)[grouping.member])
        people = np.column_stack([grouping.member, bins, favorable])[rows]
        kinds, kind, counts = np.unique(people, axis=0, return_inverse=True, return_counts=True)
        moves = self._moves(kinds, [column.numeric for column in columns])
        chances, distance = job.run(lambda: self._solve(kinds, counts, moves, job))

        now = np.column_stack([bins, favorable])
        now[rows] = moves.target[_sampled(kind.ravel(), moves.source, chances, rng)]
        stays = last_of_their_kind(data, (now[:, :-1] == bins).all(axis=1))
        now[stays, :-1] = bins[stays]
        changed = features.copy()
        for column, old, new in zip(columns, bins.T, now.T, strict=False):
            donors = np.arange(len(data))
            for place in np.unique(new[new != old]):
                takers = (new == place) & (new != old)
                donors[takers] = rng.choice(np.flatnonzero(old == place), takers.sum())
            for part in column.parts:
                changed[part] = features[part].take(donors).set_axis(features.index)
        moved = (now[:, :-1] != bins).any(axis=1) & data.space.allows(changed)
        both = pd.concat([features, changed])
        changed = both.take(np.arange(len(data)) + len(data) * moved)
        two = labels[[favorable.argmin(), favorable.argmax()]]

        names = [column.name for column in columns]
        table = pd.DataFrame(
            {
                "group": kinds[moves.source, 0],
                "rows": counts[moves.source],
                "from": list(map(tuple, kinds[moves.source, 1:].tolist())),
                "to": list(map(tuple, moves.target.tolist())),
                "distortion": moves.cost,
                "chance": chances,
            }
        )[chances > 0].reset_index(drop=True)
        shares = {"before": favorable, "after": now[:, -1]}
        rates = {when: grouping.count(y == 1) / grouping.count() for when, y in shares.items()}
        note = (
            f"The linear program changed {plural(int((now[:, -1] != favorable).sum()), 'label')}"
            + (
                f", and moved {plural(int(moved.sum()), 'row')} in {series(names, 'or')}"
                if names
                else ""
            )
            + f", of {len(data):,} training rows."
        )
        details = {"columns": names, "distance": distance, "transitions": table}
        draft = draft.noting(note, **details, label_rates=pd.DataFrame(rates, index=grouping.keys))
        return draft.refitted(job, data=with_rows(data, changed, two.take(now[:, -1])))

    def _binned(self, data: Dataset, favorable: Positions) -> tuple[list[Column], Positions]:
        """The columns of x, and each row's bins. By default, those that say most of the label."""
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

    def _moves(self, kinds: Positions, numeric: list[bool]) -> "Moves":
        """What each kind of row, (d, x, y), may become, and at what distortion."""
        cells = kinds[:, 1:-1]
        if 2 * len(kinds) * (1 + sum(2 if own else self.bins for own in numeric)) > _MOST_VARIABLES:
            raise InputError(
                f"The linear program would have over {_MOST_VARIABLES:,} variables. Give "
                "fb.Optimized fewer columns or bins."
            )
        sources, targets = [np.arange(len(kinds))], [cells]
        for place, (own, ordered) in enumerate(zip(cells.T, numeric, strict=True)):
            for other in np.unique(own):
                near = (abs(own - other) == 1) & (np.maximum(own, other) < self.bins)
                sources.append(np.flatnonzero(near if ordered else own != other))
                targets.append(
                    np.where(np.arange(len(numeric)) == place, other, cells[sources[-1]])
                )
        source, target = np.tile(np.concatenate(sources), 2), np.tile(np.vstack(targets), (2, 1))
        label = np.repeat([0, 1], len(source) // 2)
        cost = (target != cells[source]).any(axis=1) + self.label_cost * (
            label != kinds[source, -1]
        )
        order = np.argsort(source, kind="stable")
        return Moves(source[order], np.column_stack([target, label])[order], cost[order])

    def _solve(
        self, kinds: Positions, counts: Positions, moves: "Moves", job: Job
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
        sizes, own = np.bincount(group, counts), group[moves.source]
        rate = sums(own, people * moves.target[:, -1] / sizes[own], len(sizes))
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
            limit = (
                {}
                if job.clock.max_seconds is None
                else {"time_limit": max(job.clock.remaining, 0.01)}
            )
            found = linprog(
                objective, constraints, limits, totals, np.ones(len(kinds)), options=limit
            )
            if found.status == 1:
                raise Ended
            if not found.success:
                raise InputError(
                    f"No change within max_distortion={show(self.max_distortion)} brings the "
                    f"groups' label rates within epsilon={show(self.epsilon)}. Raise one of them."
                )
            constraints = sparse.vstack([constraints, sparse.csr_array(objective[None])])
            limits = np.append(limits, found.fun + _SLACK * counts.sum())
        chances = np.where(found.x[:n] > 1e-12, found.x[:n], 0.0)
        return chances, float(np.abs(arrived @ chances - original).sum() / counts.sum() / 2)


@dataclass(frozen=True)
class Moves:
    """The program's variables, in order of their `source` kind. A `target` is bins and a label."""

    source: Positions
    target: Positions
    cost: Floats


def _sampled(
    kind: Positions, source: Positions, chances: Floats, rng: np.random.Generator
) -> Positions:
    """Each row's move. The rows of a kind, in random order, are spread evenly over its chances."""
    order = rng.permutation(len(kind))
    order = order[np.argsort(kind[order], kind="stable")]
    counts, rank = np.bincount(kind), np.empty(len(kind))
    rank[order] = np.arange(len(kind)) - (np.cumsum(counts) - counts)[kind[order]]
    share = ((rank + rng.random(len(counts))[kind]) / counts[kind]).clip(1e-7, 1 - 1e-7)
    reached = np.cumsum(chances / np.bincount(source, chances)[source])
    return np.asarray(np.searchsorted(reached, kind + share))
