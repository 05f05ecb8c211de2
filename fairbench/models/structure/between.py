"""What a model does between the levels of numeric columns.

The steps are run on the values themselves, so their rounding and the trees' float32 are as in a
prediction. Only where an input turns is taken from its lineage.
"""

from collections.abc import Callable

import numpy as np

from fairbench.core.errors import show
from fairbench.models.lineage import Features, Unreadable
from fairbench.models.structure.forms import Positions, kinds_of
from fairbench.models.structure.levels import around, divided, filled, open_steps, with_levels
from fairbench.models.structure.reader import Columns, Ranks
from fairbench.tables.columns import Column


def without_turns(columns: Columns, features: Features) -> list[Column]:
    """The columns with enough levels that no feature turns on a step. Raises `Unreadable`."""
    turns: dict[int, set[tuple[float, ...] | None]] = {}
    for feature in features:
        turns.setdefault(feature.column, set()).add(feature.turns)
    finer = list(columns)
    for position, known in turns.items():
        if not open_steps(column := columns[position]).any():
            continue
        if None not in known:
            finer[position] = around(column, (turn for each in known for turn in each or ()))
        elif open_steps(every := filled(column)).any():
            raise Unreadable(f"its steps bend {show(column.name)} in a way that is not followed")
        else:
            finer[position] = every
    return finer


def with_every_cell(
    columns: Columns, features: Features, ranks_of: Callable[[Columns], Ranks]
) -> list[Column]:
    """The columns with one more level in each *cell* that has none. Raises `Unreadable`.

    A cell holds the values that pass the same thresholds. A step that passes at most one threshold
    hides no cell, and the others are divided until they are not open any more.

    Args:
        features: the inputs that the model uses.
        ranks_of: `Reader.ranks` for the model.
    """
    finer = without_turns(columns, features)
    while True:
        ranks: list[list[Positions]] = [[] for _ in columns]
        for position, of_input in ranks_of(finer):
            ranks[position].append(of_input)
        hiding = [
            np.flatnonzero((sum(abs(np.diff(each)) for each in passed) > 1) & open_steps(column))
            for column, passed in zip(finer, ranks, strict=True)
        ]
        if not any(map(len, hiding)):
            return list(map(_one_for_each_cell, columns, finer, ranks))
        pairs = zip(finer, hiding, strict=True)
        finer = [divided(column, steps) if len(steps) else column for column, steps in pairs]


def _one_for_each_cell(column: Column, finer: Column, ranks: list[Positions]) -> Column:
    """`column`, and the middle one of `finer`'s levels in each cell where it has none."""
    if finer is column:
        return column
    cells = kinds_of(ranks, len(finer.levels))
    counts = np.bincount(cells)
    middles = np.argsort(cells, kind="stable")[counts.cumsum() - (counts + 1) // 2]
    zero = np.flatnonzero(finer.levels.isin([0]))  # which reads better than 1e-40
    middles[cells[zero]] = zero
    given = cells[finer.find(column.levels.to_frame(column.name))]
    return with_levels(column, finer.levels.take(np.delete(middles, given)))
