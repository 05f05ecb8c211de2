"""Whether a linear model discriminates on any values within the columns' ranges.

A column's *pieces* are its levels and the open steps between them, each with the interval that its
term can take. If no pieces add up to the window, that is a proof. If only steps do, they are
divided, until levels do or nothing does.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from fairbench.individual.certify.prover import PAUSE, Work
from fairbench.individual.certify.sums.reach import Intervals, reach
from fairbench.individual.certify.windows import Windows
from fairbench.models.structure import Unreadable
from fairbench.models.structure.forms import Margin, Positions
from fairbench.models.structure.levels import divided, open_steps
from fairbench.tables.columns import Column, decode
from fairbench.tables.space import Space

_ROUNDS = 100


def find_pair(
    margins: Callable[[Sequence[Column]], Iterable[Margin]],
    columns: list[Column],
    space: Space,
    tolerance: float,
    flips: Callable[[pd.DataFrame], bool],
) -> Work[pd.DataFrame | None]:
    """An input and a twin that `flips` confirms, or None if there is provably no such pair.

    Args:
        margins: `Reader.margins` for the model.
        columns: the space's, with enough levels that no input turns on a step.

    Raises:
        Unreadable: if neither can be shown.
    """
    names = [part for column in columns for part in column.parts]
    for _ in range(_ROUNDS):
        steps, tied = [np.flatnonzero(open_steps(column)) for column in columns], False
        to_divide: dict[int, list[int]] = {}
        for margin in margins(columns):
            yield PAUSE
            if (pieces := (yield from _meeting(margin, steps, space, tolerance))) is None:
                continue
            beyond = [piece - len(each.levels) for piece, each in zip(pieces, columns, strict=True)]
            for position in np.flatnonzero(np.array(beyond) >= 0).tolist():
                to_divide.setdefault(position, []).append(steps[position][beyond[position]])
            if max(beyond) < 0:
                codes = np.array([pieces, pieces])
                for position in space.protected:
                    codes[:, position] = np.argsort(margin.total.terms[position])[[0, -1]]
                if flips(pair := decode(columns, codes, names)):
                    return pair
                tied = True
        if not to_divide and not tied:
            return None
        if not to_divide:
            break
        for position, chosen in to_divide.items():
            columns[position] = divided(columns[position], np.array(chosen))
    raise Unreadable("its weights neither rule out a pair there nor lead to one")


def _meeting(
    margin: Margin, steps: list[Positions], space: Space, tolerance: float
) -> Work[list[int] | None]:
    """For each column a piece, such that two twins may differ; 0 for a protected one.

    Pieces on which they surely do are preferred, since the model settles a tie in its own way.
    """
    total, pieces = margin.total, list(_pieces(margin, steps))
    slack = 4 * total.slack  # inputs on a step, and the sums of intervals, may each double it
    worst, best = (
        total.offset + sum(extreme(total.terms[p]) for p in space.protected)
        for extreme in (np.min, np.max)
    )
    least = total.offset + sum(pieces[p].low.min() for p in space.protected)
    most = total.offset + sum(pieces[p].high.max() for p in space.protected)
    for position in space.protected:
        pieces[position] = Intervals(np.zeros(1), np.zeros(1))
    size = sum(abs(np.array(each)).max() for each in pieces)
    windows = Windows(total.link, tolerance, 2 * size + 1)
    sure = yield from reach(pieces, *windows.sure(worst + slack, best - slack))
    return sure or (yield from reach(pieces, *windows.possible(least - slack, most + slack)))


def _pieces(margin: Margin, steps: list[Positions]) -> Iterator[Intervals]:
    """For each column, its levels' intervals, and then those of its open `steps`."""
    for position, (terms, at) in enumerate(zip(margin.total.terms, steps, strict=True)):
        radii = 2 * margin.total.radii.get(position, np.zeros(len(terms)))
        low, high = np.minimum(terms[at], terms[at + 1]), np.maximum(terms[at], terms[at + 1])
        # Going past an end, the term must also come back.
        past = (margin.swings[position][at] - (high - low)).clip(0) / 2 + radii[at] + radii[at + 1]
        yield Intervals(np.append(terms - radii, low - past), np.append(terms + radii, high + past))
