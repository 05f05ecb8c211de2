"""Implausible twins, such as a female Husband, and the share of flips with and without them.

A group and a value of another column are an implausible *combination* if the table has at most a
fiftieth of the rows that it would have were the two unrelated, and chance cannot explain that. A
twin is implausible if it has such a combination and its own person does not. The risk is 1% over
all combinations, and numbers count in ten ranges.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.wording import words
from fairbench.individual.table_domain import TableDomain
from fairbench.reporting.binning import (
    Binning,
    Mask,
    Positions,
    binnings_of,
    groups_in,
    places_among,
)
from fairbench.reporting.twins import JudgedSample
from fairbench.tables.dataset import Dataset
from fairbench.tables.people import least_rows

_MOST_SEEN = 0.02  # of the expected rows
_RISK = 0.01  # that any combination is named by chance
_RANGES = 10
_MOST_ROWS = 200_000
_CELLS = 2**22  # twins times columns at once


class _Crosstab(NamedTuple):
    """One attribute's groups, in the order of `places_among`, against another column's bins."""

    position: int
    groups: pd.Index
    binning: Binning
    rare: Mask


class Plausibility:
    """The combinations that a table all but lacks.

    Attributes:
        combinations: a row for each, the most telling first: the protected `attribute`, its
            `group`, a `condition` on another column, the `rows` that meet the condition, how
            many of them were `seen` in the group, and how many were `expected`.
    """

    def __init__(self, data: Dataset) -> None:
        self._data, space = data, data.space
        self._crosstabs: list[_Crosstab] = []
        frame = data.features.take(np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS])
        binnings = binnings_of(data, frame, _RANGES)
        bins, least = [binning.bins(frame) for binning in binnings], least_rows(data)
        all_bins, found = sum(binning.size for binning in binnings), []
        for position in space.protected.tolist():
            values = groups_in(data, frame, position)
            groups = pd.Index(values.dropna().unique(), dtype=object)
            member, names = places_among(values, groups), [*groups, None, None]
            risk = _RISK / (len(space.protected) * (len(groups) + 1) * all_bins)  # Bonferroni
            for other, binning in enumerate(binnings):
                if other == position:
                    continue
                cells = member * binning.size + bins[other]
                seen = np.bincount(cells, minlength=len(names) * binning.size)
                seen = seen.reshape(len(names), binning.size)
                rare, expected = _rare_cells(seen, risk, least)
                rare[:, -2] &= binning.ordered  # the rare categories have no name in common
                if rare.any():
                    self._crosstabs.append(_Crosstab(position, groups, binning, rare))
                for group, bin in np.argwhere(rare).tolist():
                    condition = binning.describe(np.arange(binning.size) == bin)
                    counts = seen[:, bin].sum(), seen[group, bin], expected[group, bin]
                    found.append((space.names[position], words(names[group]), condition, *counts))
        columns = ["attribute", "group", "condition", "rows", "seen", "expected"]
        self.combinations = pd.DataFrame(found, columns=columns).sort_values(
            "expected", ascending=False, kind="stable", ignore_index=True
        )

    def allows(self, people: pd.DataFrame, twins: pd.DataFrame) -> Mask:
        """Whether each twin is plausible. Every person has equally many, one after the other."""
        plausible = np.ones(len(twins), dtype=bool)
        person = np.repeat(np.arange(len(people)), len(twins) // max(len(people), 1))
        for crosstab in self._crosstabs:
            cells, twin_cells = (self._cells(crosstab, frame) for frame in (people, twins))
            plausible &= ~crosstab.rare.take(twin_cells) | (twin_cells == cells[person])
        return plausible

    def _cells(self, crosstab: _Crosstab, frame: pd.DataFrame) -> Positions:
        member = places_among(groups_in(self._data, frame, crosstab.position), crosstab.groups)
        return member * crosstab.binning.size + crosstab.binning.bins(frame)

    def flip_shares(self, domain: TableDomain, rows: JudgedSample) -> pd.DataFrame:
        """How many rows flip: with every twin, with plausible ones, and by each attribute alone."""
        space, hits = domain.space, rows.inputs[rows.hit]
        plausible = np.ones_like(rows.differs)
        step = max(_CELLS // (len(space.variants) * hits.shape[1]), 1)
        for start in range(0, len(hits) if self._crosstabs else 0, step):
            batch = hits.iloc[part := slice(start, start + step)]
            plausible[part] = self.allows(batch, domain.all_variants(batch)).reshape(len(batch), -1)
        counted = {"every twin": rows.valid, "plausible twins only": plausible}
        codes = np.column_stack([space.columns[p].find(rows.inputs) for p in space.protected])
        for place, position in enumerate(space.protected if len(space.protected) > 1 else []):
            others, twin_others = (np.delete(c, place, axis=1) for c in (codes, space.variants))
            if (others >= 0).all():  # no twin keeps a value that is not among the levels
                name = f"changing {words(space.names[position])} alone"
                counted[name] = (others[rows.hit, None] == twin_others).all(axis=2)
        found = np.array([(rows.differs & twins).any(axis=1).sum() for twins in counted.values()])
        tests = len(rows.inputs)
        return pd.DataFrame(
            {"twins": list(counted), "tests": tests, "found": found, "ratio": found / tests}
        )


def _rare_cells(
    seen: NDArray[np.intp], risk: float, least: int
) -> tuple[Mask, NDArray[np.float64]]:
    """Which counts lie far under their expectation, by Fisher's exact test; and the latter."""
    from scipy.stats import hypergeom

    in_group, in_bin, total = seen.sum(axis=1), seen.sum(axis=0), seen.sum()
    expected = np.outer(in_group, in_bin) / total
    rare = (seen <= _MOST_SEEN * expected) & (expected >= 1) & (in_group[:, None] >= least)
    groups, bins = np.nonzero(rare)
    rare[rare] = hypergeom.cdf(seen[rare], total, in_group[groups], in_bin[bins]) < risk
    return rare, expected
