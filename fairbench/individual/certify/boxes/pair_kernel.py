"""Steps 2 to 4 of `pairing`, compiled. Sums are whole numbers of a small unit, and so are exact."""

from typing import Any, NamedTuple

import numpy as np

from fairbench.individual.certify.boxes.compiling import compiled, entry_point, window

LANES = 32  # first-side boxes that are bounded side by side, by vector instructions
_FAR = 2**30  # beyond any sum, and safe to add one to
_BITS = 63  # inner terms that are followed in a box. The others keep their range


class _Cells(NamedTuple):
    """Room for the cells of one box, and for finding them.

    Attributes:
        cells: a column for each cell: its open terms as bits, the least I and the greatest.
        chances: each cell's share of the box.
        fits, cutting: as bits, the terms that each kind allows, and those open in each column.
        stakes, weights: the weight of each column's open terms, and of each bit's term.
    """

    cells: Any
    chances: Any
    fits: Any
    cutting: Any
    stakes: Any
    weights: Any


class _Lanes(NamedTuple):
    """Room for `LANES` boxes. An axis of lanes has their least values, and then their greatest.

    Attributes:
        adds: for each variant, and last for all alike, what each entry adds.
        sums, stack: of those, each variant's P, and O after each entry of a second-side box.
        origins, grids, above: see `_tabulate` and `_pair_up`.
        binned, places: what those two work in.
        shares: what `_pair_up` has found.
    """

    adds: Any
    sums: Any
    stack: Any
    origins: Any
    grids: Any
    above: Any
    binned: Any
    places: Any
    shares: Any


@compiled
def _inner_sums(terms: Any, box: Any, sure: Any, may: Any, scratch: Any) -> int:
    """Cut a box by its open inner terms, one column after another, as far as `cells` has room.

    Returns the number of cells. The terms come heaviest first.
    """
    starts, columns = terms.starts, len(terms.starts) - 1
    cells, chances, fits, cutting, stakes, weights = scratch
    fits[:], cutting[:], stakes[:] = -1, 0, 0
    low = high = bits = 0
    for term in range(len(sure)):
        weight: Any = np.int64(terms.weights[term])
        if sure[term]:
            low, high = low + weight, high + weight
        elif may[term]:
            low, high = low + min(weight, 0), high + max(weight, 0)
            for entry in range(terms.ends[term], terms.ends[term + 1] if bits < _BITS else 0):
                literal = terms.literals[entry]
                column, at = terms.columns[literal], terms.offsets[literal]
                for kind in range(starts[column], starts[column + 1]):
                    if box[kind] and not terms.masks[at + kind]:
                        fits[kind] &= ~(1 << bits)
                        cutting[column] |= 1 << bits
                stakes[column] += abs(weight) * (cutting[column] >> bits & 1)
            if bits < _BITS:
                weights[bits], bits = weight, bits + 1
    cells[0, 0], cells[1, 0], cells[2, 0], chances[0] = ~(-1 << bits), low, high, 1.0
    count, room = 1, len(chances) - len(box)
    for _ in range(columns):
        column, later, whole = 0, 0, 0.0
        for other in range(columns):
            column = other if stakes[other] > stakes[column] else column
        stakes[column] = -1
        for other in range(columns):
            later |= cutting[other] if stakes[other] >= 0 else 0
        for kind in range(starts[column], starts[column + 1]):
            whole += box[kind] * terms.shares[kind]
        for cell in range(count):
            live, low, high, chance = cells[0, cell], cells[1, cell], cells[2, cell], chances[cell]
            if not live & cutting[column] or chance * room < 4 or count > room:
                continue
            first = count  # its parts are appended, and the last one then takes its place
            for kind in range(starts[column], starts[column + 1]):
                if box[kind]:
                    part = count - 1
                    while part >= first and cells[0, part] != live & fits[kind]:
                        part -= 1
                    if part < first:
                        part, count = count, count + 1
                        cells[0, part], chances[part] = live & fits[kind], 0.0
                    chances[part] += chance * terms.shares[kind] / whole
            for part in range(first, count):
                holding, least, most = cells[0, part], low, high
                settled = live & ~(holding & later)
                for bit in range(bits):
                    gained = weights[bit] * (holding >> bit & 1)
                    least += (gained - min(weights[bit], 0)) * (settled >> bit & 1)
                    most += (gained - max(weights[bit], 0)) * (settled >> bit & 1)
                place = cell if part == count - 1 else part
                cells[0, place], cells[1, place], cells[2, place] = holding & later, least, most
                chances[place] = chances[part]
            count -= 1
    return count


@compiled
def _tabulate(cells: Any, chances: Any, count: int, above: Any, shares: Any) -> tuple[int, int]:
    """Step 4. Bin k holds the I for which (I - origin) >> shift is k. Returns those two.

    `above` gets for each bin the share whose range of I begins above it, and then for each the
    share whose range ends in it or above. No range touches the first bin or the last, so those
    also stand for any threshold beyond the grid.
    """
    bins, least, most, shift = len(above) // 2, _FAR, -_FAR, 0
    for cell in range(count):
        least, most = min(least, cells[1, cell]), max(most, cells[2, cell])
    while (most - least) >> shift > bins - 3:
        shift += 1
    origin, shares[:] = least - (1 << shift), 0
    for cell in range(count):
        shares[((cells[1, cell] - origin) >> shift) - 1] += chances[cell]
        shares[((cells[2, cell] - origin) >> shift) + bins] += chances[cell]
    surely = maybe = 0.0
    for place in range(bins - 1, -1, -1):
        surely, maybe = surely + shares[place], maybe + shares[place + bins]
        above[place], above[place + bins] = surely, maybe
    return origin, shift


@compiled
def _windows(lanes: Any, entries: Any, rule: Any) -> None:
    """Step 3: the sure window and the possible one of each lane, from its grid's origin."""
    adds, sums, origins, grids = lanes.adds, lanes.sums, lanes.origins, lanes.grids
    for variant in range(len(sums)):
        for lane in range(adds.shape[2]):
            sums[variant, lane] = 0
        for entry in entries:
            for lane in range(adds.shape[2]):
                sums[variant, lane] += adds[variant, np.uint64(entry), lane]
    for lane in range(LANES):
        worst_low = worst_high = _FAR
        best_low = best_high = -_FAR
        for variant in range(len(adds) - 1):
            low, high = sums[variant, lane], sums[variant, LANES + lane]
            worst_low, worst_high = min(worst_low, low), min(worst_high, high)
            best_low, best_high = max(best_low, low), max(best_high, high)
        for row, sign in enumerate((1, -1)):  # inward for the sure window, and then outward
            worst = (worst_low if row else worst_high) * rule.unit + sign * rule.slack
            best = (best_high if row else best_low) * rule.unit - sign * rule.slack
            start, end = window(rule.kind, rule.tolerance + sign * rule.error, worst, best)
            start = min(max(start / rule.unit, -_FAR), _FAR)
            end = min(max(end / rule.unit, -_FAR), _FAR)
            grids[row, row * LANES + lane] = start - origins[lane] + 2 * sign
            grids[row, (1 - row) * LANES + lane] = end - origins[lane] - 2 * sign


@compiled
def _pair_up(lanes: Any, across: Any, start: int, end: int) -> None:
    """Steps 2 to 5 for a chunk of second-side boxes: each lane's sure share, then its possible one.

    A box takes over the sum of the entries that it shares with the one before. A sum has the lanes'
    least O, then their greatest, and `grids` has for each: the end of the sure window that goes
    with it, that of the possible one, the grid's shift, and where its table starts in `above`.
    """
    masses, entries, ends, parting, repeated, _ = across
    adds, _, stack, _, grids, above, _, places, shares = lanes
    adds = adds[-1]
    width = stack.shape[1]  # not a constant, and indices unsigned, or the loops are not vectorized
    zero, last, one = np.int32(0), np.int32(len(above) // width - 1), np.uint64(1)
    for lane in range(width // 2):
        shares[0, lane] = shares[1, lane] = 0
    for box in range(start, end):
        first = ends[box] + parting[box]
        depth, mass = np.uint64(ends[box + 1] - first), masses[box]
        for step in range(max(repeated[box], 0), ends[box + 1] - first):
            entry, at = np.uint64(entries[first + step]), np.uint64(step)
            for lane in range(width):
                stack[at + one, lane] = stack[at, lane] + adds[entry, lane]
        for row in range(2):
            for lane in range(width):
                distance = np.int32(grids[row, lane] - stack[depth, lane])
                place = np.int32(distance >> np.int32(grids[2, lane] & 31))
                places[row, lane] = grids[3, lane] + min(max(place, zero), last)
        for lane in range(width // 2):
            high = np.uint64(lane + width // 2)
            sure = above[places[0, lane]] - above[places[0, high]]
            possible = above[places[1, high]] - above[places[1, lane]]
            shares[0, lane] += mass * max(sure, np.float32(0))
            shares[1, lane] += mass * max(possible, np.float32(0))


def bound_rows(
    inner: Any, outer: Any, rows: Any, across: Any, rule: Any, bins: int, room: int
) -> Any:
    """The least and the most discriminatory share of each first-side box, shape (2, boxes).

    The arguments are `pairing`'s `TermTable`, `Outer`, `Rows`, `Across` and `TwinRule`. The boxes
    are a multiple of `LANES`.
    """
    (count, kinds), lines, variants = rows.boxes.shape, outer.lines, outer.twins.shape[1] - 1
    columns, width, shares = len(inner.starts) - 1, 2 * LANES, np.zeros((2, count))
    cells = _Cells(
        np.empty((3, room + kinds), np.int64),
        np.empty(room + kinds),
        *(np.empty(size, np.int64) for size in (kinds, columns, columns, _BITS)),
    )
    lanes = _Lanes(
        adds=np.empty((variants + 1, 2 * lines, width), np.int32),
        sums=np.empty((variants, width), np.int32),
        stack=np.zeros((lines + 1, width), np.int32),
        origins=np.empty(LANES, np.int32),
        grids=np.empty((4, width), np.int32),
        above=np.empty(width * bins, np.float32),
        binned=np.empty(2 * bins),
        places=np.empty((2, width), np.uint32),
        shares=np.empty((2, LANES), np.float32),
    )
    for first in range(0, count, LANES):
        lanes.adds.fill(0)
        _bound_lanes(inner, outer, rows, across, rule, cells, lanes, first, shares)
    return shares


@entry_point
def _bound_lanes(
    inner: Any,
    outer: Any,
    rows: Any,
    across: Any,
    rule: Any,
    cells: Any,
    lanes: Any,
    first: int,
    shares: Any,
) -> None:
    """Add to `shares` those of the `LANES` boxes from `first` on."""
    weights, firsts, seconds, twins, _ = outer
    boxes, sure, may, inner_sure, inner_may = rows
    adds, origins, grids, bins = lanes.adds, lanes.origins, lanes.grids, len(lanes.binned) // 2
    for lane in range(LANES):
        row, high, at = first + lane, LANES + lane, 2 * lane * bins
        count = _inner_sums(inner, boxes[row], inner_sure[row], inner_may[row], cells)
        above = lanes.above[at : at + 2 * bins]
        origins[lane], shift = _tabulate(cells.cells, cells.chances, count, above, lanes.binned)
        grids[2, lane] = grids[2, high] = shift
        grids[3, lane], grids[3, high] = at, at + bins
        for term in range(len(weights)):
            weight, entry, holds = weights[term], 2 * seconds[term], sure[row, firsts[term]]
            for variant in range(twins.shape[1] if may[row, firsts[term]] else 0):
                if twins[term, variant]:
                    adds[variant, entry, lane] += weight if holds else min(weight, 0)
                    adds[variant, entry, high] += weight if holds else max(weight, 0)
                    adds[variant, entry + 1, lane] += min(weight, 0)
                    adds[variant, entry + 1, high] += max(weight, 0)
    for chunk in range(len(across.chunks) - 1):
        start, end = across.chunks[chunk], across.chunks[chunk + 1]
        if across.repeated[start] < 0:
            parting = across.entries[across.ends[start] :][: across.parting[start]]
            _windows(lanes, parting, rule)
        _pair_up(lanes, across, start, end)
        for lane in range(LANES):
            shares[0, first + lane] += lanes.shares[0, lane]
            shares[1, first + lane] += lanes.shares[1, lane]
