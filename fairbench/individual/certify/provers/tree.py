"""Counting on one tree, by walking it with all twins at once.

Twins part at a split on a protected column. A box of inputs therefore has a list of nodes that
some twin has reached, and is settled once it has met two labels that differ, or has no node left
that could give them. Labels stand in a row, and of a set of them only the first and the last
matter. A set of a column's kinds is the bits of an integer.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from fairbench.individual.certify.prover import Proven, Prover
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.criterion import AnotherLabel, FurtherApart
from fairbench.models.structure import SingleTree
from fairbench.models.structure.forms import Mask, Positions, first_levels

_STEPS = 20_000  # between two yields

Box = tuple[int, ...]  # a set of kinds for each column


def count_tree(tree: SingleTree, task: CountingTask) -> Iterator[Proven]:
    """Ever closer counts, of which the last are exact."""
    test, left, right = (array.tolist() for array in tree.nodes[:3])
    column_of_test = tree.columns.tolist()
    sends_left = [_bits(side) for tests in tree.lefts for side in tests]
    protected = set(task.space.protected.tolist())
    first, last, can_part = _below(tree, protected)
    labels, differs = tree.labels, task.domain.criterion.differs

    @cache
    def differ(low: int, high: int) -> bool:
        return low < high and bool(differs(labels[[low]], labels[[high]])[0])

    counts = [weights.tolist() for weights in task.of_kinds(tree.kinds)]
    whole = tuple((1 << len(kinds)) - 1 for kinds in counts)

    @cache
    def levels(column: int, kinds: int) -> int:
        return sum(count for kind, count in enumerate(counts[column]) if kinds >> kind & 1)

    found = clean = steps = 0
    example = None
    # A box, the number of its inputs, the nodes that its twins have reached, and the labels met.
    pending: list[tuple[Box, int, tuple[int, ...], int, int]] = [
        (whole, task.size, (0,), len(labels), -1)
    ]
    while pending:
        box, inputs, reached, low, high = pending.pop()
        waiting, cutting = list(reached), []
        while waiting and not differ(low, high):
            node = waiting.pop()
            if first[node] >= last[node]:
                low, high = min(low, first[node]), max(high, last[node])
            elif (column := column_of_test[test[node]]) in protected:
                waiting += left[node], right[node]
            elif (inside := box[column] & sends_left[test[node]]) in (0, box[column]):
                waiting.append(left[node] if inside else right[node])
            else:
                cutting.append(node)
        lone = high < 0 and len(cutting) == 1 and not can_part[cutting[0]]
        reach = min([low, *(first[n] for n in cutting)]), max([high, *(last[n] for n in cutting)])
        if differ(low, high):
            found += inputs
            example = _input_in(box, tree) if example is None else example
        elif lone or not differ(*reach):
            clean += inputs
        else:
            node = max(cutting, key=lambda each: (not can_part[each], -each))
            column = column_of_test[test[node]]
            inside = box[column] & sends_left[test[node]]
            per_level = inputs // levels(column, box[column])
            for side in sorted((inside, box[column] ^ inside), key=partial(levels, column)):
                half = (*box[:column], side, *box[column + 1 :])
                pending.append((half, per_level * levels(column, side), (*cutting,), low, high))
        if (steps := steps + 1 + len(reached)) > _STEPS:
            steps = 0
            yield Proven(found, clean, example)
    yield Proven(found, clean, example)


def _below(tree: SingleTree, protected: set[int]) -> tuple[list[int], list[int], list[bool]]:
    """For each node, the first and last label under it, and whether twins can part under it."""
    test, left, right, value = (array.tolist() for array in tree.nodes)
    on_protected = [column in protected for column in tree.columns.tolist()]
    first, last, can_part = [len(tree.labels)] * len(test), [-1] * len(test), [False] * len(test)
    for layer in reversed(tree.layers):
        for node in layer.nodes.tolist():
            if test[node] >= 0:
                one, other = left[node], right[node]
                first[node], last[node] = min(first[one], first[other]), max(last[one], last[other])
                can_part[node] = on_protected[test[node]] or can_part[one] or can_part[other]
            elif not np.isnan(value[node]):
                first[node] = last[node] = int(value[node])
    return first, last, can_part


def _input_in(box: Box, tree: SingleTree) -> Positions:
    pairs = zip(tree.kinds, box, strict=True)
    return np.array([first_levels(kinds)[side.bit_length() - 1] for kinds, side in pairs])


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


PROVER = Prover(
    method="tree",
    explanation="Counted by walking the tree with all twins at once.",
    form=SingleTree,
    criterion=(AnotherLabel, FurtherApart),
    count=count_tree,
)
