"""Implausible twins, such as a female Husband, and the share of flips with and without them.

A group and a value of another column are an implausible *combination* if the table has at most a
fiftieth of the rows that it would have were the two unrelated, and chance cannot explain that. A
twin is implausible if it has such a combination and its own person does not.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.wording import words
from fairbench.reporting.scales import Mask, Positions, Scale
from fairbench.reporting.twins import Twinned, all_twins, groups_in, places_among
from fairbench.tables.dataset import Dataset

_MOST_SEEN = 0.02  # of the expected rows
_RISK = 0.01  # that any combination is named by chance
_RANGES = 10
_MOST_ROWS = 200_000
_CELLS = 2**22  # twins times columns at once


class _Crossing(NamedTuple):
    """One attribute's groups against one column's bins. The last row is for unknown groups."""

    position: int
    groups: pd.Index
    scale: Scale
    rare: Mask


class Plausibility:
    """The combinations that a table all but lacks.

    Attributes:
        combinations: a row for each, the most telling first: the protected `attribute`, its
            `group`, a `condition` on another column, the `rows` that meet the condition, how
            many of them were `seen` in the group, and how many were `expected`.
    """

    def __init__(self, data: Dataset) -> None:
        from scipy.stats import hypergeom

        self._data, space = data, data.space
        frame = data.features.take(np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS])
        scales = [Scale(column, frame, _RANGES) for column in space.columns]
        bins = [scale.bins(frame) for scale in scales]
        self._crossings: list[_Crossing] = []
        named = []
        for position in space.protected.tolist():
            values = groups_in(data, frame, position)
            groups = pd.Index(values.dropna().unique(), dtype=object)
            member, names = places_among(values, groups), [*groups, None]
            sizes = np.bincount(member, minlength=len(names))
            risk = _RISK / (len(space.protected) * len(names) * sum(own.size for own in scales))
            for other, (scale, own) in enumerate(zip(scales, bins, strict=True)):
                if other == position:
                    continue
                seen = np.bincount(member * scale.size + own, minlength=len(names) * scale.size)
                seen = seen.reshape(len(names), scale.size)
                rows = seen.sum(axis=0)
                expected = np.outer(sizes, rows) / len(frame)
                rare = (seen <= _MOST_SEEN * expected) & (expected >= 1)
                rare[:, -2] &= scale.ordered  # the rare categories have no name in common
                group, place = np.nonzero(rare)
                rare[rare] = hypergeom.cdf(seen[rare], len(frame), sizes[group], rows[place]) < risk
                if rare.any():
                    table = np.vstack([rare, np.zeros_like(rare[0])])
                    self._crossings.append(_Crossing(position, groups, scale, table))
                for g, b in np.argwhere(rare).tolist():
                    condition = scale.describe(np.arange(scale.size) == b)
                    counts = rows[b], seen[g, b], expected[g, b]
                    named.append((space.names[position], words(names[g]), condition, *counts))
        columns = ["attribute", "group", "condition", "rows", "seen", "expected"]
        self.combinations = pd.DataFrame(named, columns=columns).sort_values(
            "expected", ascending=False, kind="stable", ignore_index=True
        )

    def __call__(self, people: pd.DataFrame, twins: pd.DataFrame) -> Mask:
        """Whether each twin is plausible. Every person has as many of them, in a run."""
        plausible = np.ones(len(twins), dtype=bool)
        owner = np.repeat(np.arange(len(people)), len(twins) // max(len(people), 1))
        for crossing in self._crossings:
            mine, theirs = (self._cells(crossing, frame) for frame in (people, twins))
            plausible &= ~crossing.rare.take(theirs) | (theirs == mine[owner])
        return plausible

    def _cells(self, crossing: _Crossing, frame: pd.DataFrame) -> Positions:
        member = places_among(groups_in(self._data, frame, crossing.position), crossing.groups)
        return member % len(crossing.rare) * crossing.scale.size + crossing.scale.bins(frame)

    def flip_shares(self, rows: Twinned) -> pd.DataFrame:
        """How many rows flip: with every twin, with plausible ones, and by each attribute alone."""
        space, people = self._data.space, rows.inputs[rows.hit]
        kept = np.ones_like(rows.flipped)
        step = max(_CELLS // (kept.shape[1] * people.shape[1]), 1)
        for start in range(0, len(people) if self._crossings else 0, step):
            some = people.iloc[part := slice(start, start + step)]
            kept[part] = self(some, all_twins(self._data, some)).reshape(len(some), -1)
        allowed = {"every twin": rows.valid, "plausible twins only": kept}
        own = np.column_stack([space.columns[p].find(rows.inputs) for p in space.protected])
        for place, position in enumerate(space.protected if own.shape[1] > 1 else []):
            others, variants = (np.delete(codes, place, axis=1) for codes in (own, space.variants))
            if (others >= 0).all():  # a value that is no level is kept by no twin
                name = f"changing {words(space.names[position])} alone"
                allowed[name] = (others[rows.hit, None] == variants).all(axis=2)
        found = np.array([(rows.flipped & each).any(axis=1).sum() for each in allowed.values()])
        tests = len(rows.inputs)
        return pd.DataFrame(
            {"twins": list(allowed), "tests": tests, "found": found, "ratio": found / tests}
        )
