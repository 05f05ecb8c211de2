"""Counting on one tree, by walking it with all twins at once.

Twins part at a split on a protected column. A box of inputs therefore has a list of nodes that
some twin has reached, and is settled once it has met two labels, or has no node left that could
give a second one.
"""

from collections.abc import Iterator

import numpy as np

from fairbench.individual.certify.counts import Bounds
from fairbench.models.structure.ensembles import Ensemble
from fairbench.models.structure.forms import Mask, first_levels
from fairbench.tables.space import Space

_STEPS = 20_000  # between two yields

# Sets of labels, and of a column's kinds, are the bits of an integer.
Box = tuple[int, ...]


def count_tree(tree: Ensemble, space: Space) -> Iterator[Bounds]:
    """Ever closer bounds, of which the last are exact."""
    test, left, right = (own.tolist() for own in tree.nodes[:3])
    column = [*tree.columns.tolist(), -1]
    sends_left = [_bits(side) for own in tree.lefts for side in own]
    protected = set(space.protected.tolist())
    labels, parts = _below(tree, protected)
    levels = [_Levels(np.bincount(kinds).tolist()) for kinds in tree.kinds]
    whole = tuple((1 << len(own.counts)) - 1 for own in levels)
    found = clean = steps = 0
    example = None
    pending: list[tuple[Box, int, tuple[int, ...], int]] = [(whole, space.size, (0,), 0)]
    while pending:
        box, mass, reached, met = pending.pop()
        waiting, open_nodes = list(reached), []
        while waiting and met & (met - 1) == 0:
            node = waiting.pop()
            if labels[node] & (labels[node] - 1) == 0:
                met |= labels[node]
            elif (place := column[test[node]]) in protected:
                waiting += left[node], right[node]
            elif (inside := box[place] & sends_left[test[node]]) in (0, box[place]):
                waiting.append(left[node] if inside else right[node])
            else:
                open_nodes.append(node)
        if met & (met - 1):
            found += mass
            if example is None:
                pairs = zip(tree.kinds, box, strict=True)
                example = np.array([first_levels(k)[own.bit_length() - 1] for k, own in pairs])
        elif not open_nodes or (not met and len(open_nodes) == 1 and not parts[open_nodes[0]]):
            clean += mass
        else:
            node = max(open_nodes, key=lambda each: (not parts[each], -each))
            place = column[test[node]]
            inside, own = box[place] & sends_left[test[node]], levels[place]
            for side in sorted((inside, box[place] ^ inside), key=own.__getitem__):
                half = (*box[:place], side, *box[place + 1 :])
                pending.append((half, mass // own[box[place]] * own[side], (*open_nodes,), met))
        if (steps := steps + 1 + len(reached)) > _STEPS:
            steps = 0
            yield Bounds(found, clean, example)
    yield Bounds(found, clean, example)


def _below(tree: Ensemble, protected: set[int]) -> tuple[list[int], list[bool]]:
    """For each node, the labels of the leaves under it, and whether twins can part under it."""
    test, left, right, value = (own.tolist() for own in tree.nodes)
    columns = tree.columns.tolist()
    labels, parts = [0] * len(test), [False] * len(test)
    for layer in reversed(tree.layers):
        for node in layer.nodes.tolist():
            if test[node] < 0:
                labels[node] = 0 if np.isnan(value[node]) else 1 << int(value[node])
            else:
                first, second = left[node], right[node]
                labels[node] = labels[first] | labels[second]
                parts[node] = columns[test[node]] in protected or parts[first] or parts[second]
    return labels, parts


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


class _Levels(dict[int, int]):
    """The number of levels in a set of one column's kinds."""

    def __init__(self, counts: list[int]) -> None:
        self.counts = counts

    def __missing__(self, kinds: int) -> int:
        self[kinds] = sum(count for kind, count in enumerate(self.counts) if kinds >> kind & 1)
        return self[kinds]
