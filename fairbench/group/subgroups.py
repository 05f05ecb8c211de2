"""People whom the compared groups could hide: small groups, and values inside a band.

Each such subgroup is held against all other rows. Those are a mixture of groups, so if the two
rates are further apart than the limit, then so are the rates of some two groups.

The evidence is conclusive if the ratio of the two rates is under the limit throughout its interval,
with the 5% risk divided among all comparisons. It is doubtful with at least 10 rows, a counted
ratio under the limit, and a difference that is significant at 0.5%, divided likewise.

Inside a band, the subgroups are runs of 1, 2, 4, ... neighboring values, of at least 10 rows. They
are counted in the table, so for "pooled" a finding only rules out a pass, and a stated population
has none. `python -m benchmarks coverage` simulates the false alarms and the misses.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.intervals import ratio_interval
from fairbench.core.wording import series, words
from fairbench.group.metrics import RISK, SMALL_GROUP, reaches, share
from fairbench.models.structure.forms import Mask, Positions
from fairbench.tables.groups import Grouping, group_names

_FALSE_ALARMS = 0.005  # the chance that doubt falls on a model with one rate for all
_MOST_CELLS = 2**14  # more values are taken a few at a time
_COLUMNS = ["group", "by", "rows", "favored", "rate", "others_rate", "ratio_at_most", "verdict"]


class Subgroups(NamedTuple):
    """Some subgroups of one kind: the columns that define them, their counts, and their names."""

    by: Sequence[Hashable]
    favored: Positions
    rows: Positions
    name: Callable[[int], str]


def small_groups(favored: pd.Series, rows: pd.Series) -> Iterator[Subgroups]:
    """Each small group; all of them together; and those that share a value of one attribute."""
    small = rows.between(1, SMALL_GROUP - 1).to_numpy()
    keys, k, n = rows.index[small], favored.to_numpy()[small], rows.to_numpy()[small]
    if len(keys):
        yield Subgroups(keys.names, k, n, lambda i: f"the group {group_names(keys[[i]])[0]}")
    if len(keys) < 2:
        return
    everyone = f"the groups of fewer than {SMALL_GROUP} rows"
    yield Subgroups(keys.names, k.sum(keepdims=True), n.sum(keepdims=True), lambda _: everyone)

    def sharing(values: pd.Index) -> Subgroups:
        which, distinct = pd.factorize(values, use_na_sentinel=False)
        hits, sizes = (np.bincount(which, count).astype(np.intp) for count in (k, n))
        start = f"{everyone} with {values.name}="
        return Subgroups(keys.names, hits, sizes, lambda i: start + words(distinct[i]))

    if keys.nlevels > 1:
        yield from (sharing(keys.get_level_values(level)) for level in range(keys.nlevels))


def inside_bands(
    values: pd.Series, grouping: Grouping, favored: Mask, among: Mask, least_rows: int
) -> Iterator[Subgroups]:
    """Runs of a banded column's values: within each band, and within each compound group."""
    keys, column = grouping.keys, values.name
    level = list(keys.names).index(column)
    ranks, distinct = pd.factorize(values, sort=True)
    among, step = among & (ranks >= 0), len(distinct) // _MOST_CELLS + 1
    ranks = ranks // step

    def runs(by: Sequence[Hashable], parts: Positions) -> Subgroups:
        cells, which = np.unique((parts * len(distinct) + ranks)[among], return_inverse=True)
        part, rank = np.divmod(cells, len(distinct))
        start, stop = _windows(part)
        totals = (np.bincount(which, weights).cumsum() for weights in (favored[among], None))
        k, n = (np.append(0, total).astype(np.intp) for total in totals)
        large = n[stop] - n[start] >= least_rows
        start, stop = start[large], stop[large]

        def name(i: int) -> str:
            run = distinct[rank[start[i]] * step : (rank[stop[i] - 1] + 1) * step]
            low, high = words(run[0]), words(run[-1])
            span = f"{column}={low}" if low == high else f"{column}={low} to {high}"
            key = dict(zip(by, keys[part[start[i]]], strict=True)) if len(by) > 1 else {}
            alike = [f"{other}={words(value)}" for other, value in key.items() if other != column]
            return f"those with {', '.join([*alike, span])}"

        return Subgroups(by, k[stop] - k[start], n[stop] - n[start], name)

    if among.any():
        bands = pd.factorize(keys.get_level_values(level))[0]
        yield runs([column], bands[grouping.member])
        if keys.nlevels > 1:
            yield runs(keys.names, grouping.member)


def _windows(part: Positions) -> tuple[Positions, Positions]:
    """Slices of 1, 2, 4, ... cells, which overlap by half and each stay within one sorted part."""
    first, end = part.searchsorted(part), part.searchsorted(part, "right")
    cells = np.arange(len(part))
    starts, stops, step = [cells], [cells + 1], 1
    while len(cells := cells[((cells - first[cells]) % step == 0) & (cells + step < end[cells])]):
        starts.append(cells)
        stops.append(np.minimum(cells + 2 * step, end[cells]))
        step *= 2
    return np.concatenate(starts), np.concatenate(stops)


def standing_out(
    kinds: Sequence[Subgroups], favored: int, rows: int, min_ratio: float, *, either_way: bool
) -> pd.DataFrame:
    """`GroupResult.subgroups`: the clearest case of each kind, the clearest of all first.

    `favored` and `rows` count everyone. The kinds share the risk, and so do a kind's subgroups.
    """
    found = []
    for kind in kinds:
        # Subgroups with the same counts fare alike, and most have the same as another.
        places = np.unique(kind.favored * (rows + 1) + kind.rows, return_index=True)[1]
        places = places[kind.rows[places] < rows]
        k, n = kind.favored[places], kind.rows[places]
        tests = len(kinds) * max(len(kind.rows), 1)
        at_most = _ratio_at_most(k, n, favored - k, rows - n, min_ratio, tests)
        can_fail = np.isfinite(at_most).any()
        if either_way and not can_fail:
            others = rows - n - (favored - k), rows - n
            at_most = _ratio_at_most(n - k, n, *others, min_ratio, tests)
        if np.isfinite(at_most).any():
            i = at_most.argmin()
            verdict = "fails" if can_fail and not reaches(at_most[i], min_ratio) else "undecided"
            rates = k[i] / n[i], (favored - k[i]) / (rows - n[i])
            name = kind.name(places[i])
            found.append((name, series(kind.by), n[i], k[i], *rates, at_most[i], verdict))
    table = pd.DataFrame(found, columns=_COLUMNS)
    return table.sort_values(["verdict", "ratio_at_most"], ignore_index=True)  # failures first


def _ratio_at_most(
    k1: Positions, n1: Positions, k2: Positions, n2: Positions, min_ratio: float, tests: int
) -> Any:
    """An upper bound on the lower rate over the higher where a subgroup stands out; else inf.

    It stands out if that bound is under the limit. One that is not small also does if its counted
    ratio is under the limit, and chance does not explain the difference.
    """

    def bound(risk: float) -> Any:
        lower, upper = ratio_interval(k1, n1, k2, n2, 1 - risk / tests)
        return np.fmin(upper, share(np.ones(len(lower)), lower))

    at_most = bound(RISK)
    low, high = np.sort([k1 / n1, k2 / n2], axis=0)
    doubtful = (n1 >= SMALL_GROUP) & (low < min_ratio * high) & (at_most < 1)
    if doubtful.any():
        doubtful &= bound(_FALSE_ALARMS) < 1
    return np.where(doubtful | (at_most < min_ratio), at_most, np.inf)
