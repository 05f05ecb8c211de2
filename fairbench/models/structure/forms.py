"""The forms in which a model is read, over finite levels of the user's columns.

Every form lists one entry per column, in the order of the columns that it was read over, and
takes inputs as level codes, shape (n, columns). Levels of one column that the model cannot tell
apart are of one *kind*, and kinds are numbered in the order of their first levels.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.models.structure.links import Link
from fairbench.tables.columns import Column

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]

MOST_BOXES = 10_000  # for a model that has to be split into boxes, as a tree need not


class Form(ABC):
    """What a reader makes of a model. It is believed only if the model bears it out."""

    @abstractmethod
    def contradicts(self, codes: NDArray[np.integer], labels: NDArray[Any]) -> Mask:
        """For each input, whether this form rules out the label or score that the model gave it."""

    def rare_inputs(self) -> list[Positions]:
        """Arrays of inputs to check the form on, which random ones might miss."""
        return []

    def inputs_to_label(self) -> list[Positions]:
        """Arrays of inputs whose labels `labeled` needs. The model gets them with the check's."""
        return []

    def labeled(self, labels: NDArray[Any]) -> Self:
        """The finished form, given the model's labels for `inputs_to_label`."""
        return self


@dataclass(frozen=True, eq=False)
class Cells(Column):
    """A continuous column cut into cells. Level i is the middle of edges[i] to edges[i + 1]."""

    edges: Floats

    @classmethod
    def between(cls, name: Any, edges: Floats) -> Self:
        return cls(name, pd.Series(edges[:-1] / 2 + edges[1:] / 2), True, edges)


@dataclass(frozen=True, eq=False)
class Boxes(Form):
    """A decision tree's leaves: disjoint boxes, none of them empty, that cover every input.

    Attributes:
        kinds: for each column, each level's kind.
        allowed: for each column, shape (boxes, kinds): which kinds each box takes in.
        labels: each box's label. A reader leaves that to the model, which is asked about an input
            in each box, and so settles ties, thresholds and the classes' names in its own way.
    """

    kinds: Sequence[Positions]
    allowed: Sequence[Mask]
    labels: NDArray[Any] = field(default_factory=lambda: np.empty(0))

    def inputs_to_label(self) -> list[Positions]:
        pairs = zip(self.kinds, self.allowed, strict=True)
        levels = [first_levels(kinds)[allowed.argmax(axis=1)] for kinds, allowed in pairs]
        return [np.column_stack(levels)]

    def labeled(self, labels: NDArray[Any]) -> Self:
        return replace(self, labels=labels)

    def favoring(self, favorable: Collection[Any]) -> Self:
        """The same boxes, labeled True where they are favorable."""
        return replace(self, labels=_among(self.labels, favorable))

    def decide(self, codes: NDArray[np.integer]) -> NDArray[Any]:
        """The label of each input."""
        # For each input, a bit for each box. Every column clears some, and one is left.
        inside = np.full((len(codes), (len(self.labels) + 7) // 8), 255, dtype=np.uint8)
        for kinds, allowed, levels in zip(self.kinds, self.allowed, codes.T, strict=True):
            inside &= np.packbits(allowed, axis=0).T[kinds[levels]]
        byte = (inside > 0).argmax(axis=1)
        bit = np.unpackbits(inside[np.arange(len(codes)), byte, None], axis=1).argmax(axis=1)
        return np.asarray(self.labels[8 * byte + bit])

    def contradicts(self, codes: NDArray[np.integer], labels: NDArray[Any]) -> Mask:
        return np.asarray(self.decide(codes) != labels)


@dataclass(frozen=True, eq=False)
class Clauses(Form):
    """A rule in conjunctive normal form.

    Attributes:
        kinds: for each column, each level's kind.
        satisfying: for each column, shape (clauses, kinds): the kinds that satisfy each clause.
        labels: the label where some clause fails, and the label where all hold.
    """

    kinds: Sequence[Positions]
    satisfying: Sequence[Mask]
    labels: NDArray[Any]

    def favoring(self, favorable: Collection[Any]) -> Self:
        """The same rule, each of its two labels replaced by whether it is favorable."""
        return replace(self, labels=_among(self.labels, favorable))

    def decide(self, codes: NDArray[np.integer]) -> NDArray[Any]:
        """The label of each input."""
        holds = np.zeros((len(self.satisfying[0]), len(codes)), dtype=bool)
        for kinds, satisfying, levels in zip(self.kinds, self.satisfying, codes.T, strict=True):
            holds |= satisfying[:, kinds[levels]]
        return np.asarray(self.labels[holds.all(axis=0).astype(np.intp)])

    def contradicts(self, codes: NDArray[np.integer], labels: NDArray[Any]) -> Mask:
        return np.asarray(self.decide(codes) != labels)

    def as_boxes(self) -> Boxes | None:
        """The rule as disjoint boxes, or None if that takes more than `MOST_BOXES`.

        Each split is on a column of the clause that has the fewest columns left to satisfy it.
        """
        widths = [satisfying.shape[1] for satisfying in self.satisfying]
        ends = np.cumsum(widths)
        starts = ends - widths
        boxes: list[Mask] = []
        holds: list[int] = []
        pending = [(np.ones(ends[-1], dtype=bool), np.hstack(self.satisfying))]
        while pending:
            if len(boxes) > MOST_BOXES:
                return None
            box, clauses = pending.pop()
            # Drop the clauses that some column satisfies throughout the box.
            clauses = clauses[np.logical_or.reduceat(box & ~clauses, starts, axis=1).all(axis=1)]
            open_columns = np.logical_or.reduceat(box & clauses, starts, axis=1)
            if not len(clauses) or not open_columns.any(axis=1).all():
                boxes.append(box)
                holds.append(0 if len(clauses) else 1)
                continue
            clause = open_columns.sum(axis=1).argmin()
            column = (open_columns[clause] * open_columns.sum(axis=0)).argmax()
            side = slice(starts[column], ends[column])
            for kept in (clauses[clause, side], ~clauses[clause, side]):
                half = box.copy()
                half[side] &= kept
                pending.append((half, clauses))
        return Boxes(self.kinds, np.split(np.array(boxes), ends[:-1], axis=1), self.labels[holds])


@dataclass(frozen=True, eq=False)
class WeightedSum(Form):
    """A linear model of two classes. An input's *total* is `offset` plus its levels' terms.

    The label is labels[1] where total > slack, and labels[0] where total < -slack. Between
    those, the order in which the model adds its floats decides. Where that arithmetic is exact,
    as with whole weights, `offset` has been moved so that no total lies between.

    Attributes:
        terms: for each column, what each level adds.
        radii: for some columns, by position: how far each level's term may be off, within a cell
            of a `Cells` column or by the float error of an outlier.
        slopes: for `Cells` columns whose term is a straight line, by position: its slope.
        link: for a model `as_scores`, what makes its score of the total. It has no `labels` then.
    """

    terms: Sequence[Floats]
    offset: float
    slack: float
    labels: NDArray[Any]
    radii: Mapping[int, Floats] = field(default_factory=dict)
    slopes: Mapping[int, float] = field(default_factory=dict)
    link: Link | None = None

    def favoring(self, favorable: Collection[Any]) -> "WeightedSum":
        """The sum whose labels are False and True, so that a positive total is favorable."""
        below, above = _among(self.labels, favorable).tolist()
        labels = np.array([False, True])
        if below == above:
            zeros = [np.zeros_like(terms) for terms in self.terms]
            return WeightedSum(zeros, 1.0 if above else -1.0, 0.0, labels)
        sign = 1 if above else -1
        terms = [sign * terms for terms in self.terms]
        slopes = {position: sign * slope for position, slope in self.slopes.items()}
        return WeightedSum(terms, sign * self.offset, self.slack, labels, self.radii, slopes)

    def totals(self, codes: NDArray[np.integer]) -> Floats:
        """The total of each input."""
        parts = (terms[levels] for terms, levels in zip(self.terms, codes.T, strict=True))
        return np.asarray(sum(parts, np.full(len(codes), self.offset)))

    def decide(self, codes: NDArray[np.integer]) -> NDArray[Any]:
        """The label of each input; either label where its total is within `slack` of 0."""
        return np.asarray(self.labels[(self.totals(codes) > 0).astype(np.intp)])

    def contradicts(self, codes: NDArray[np.integer], labels: NDArray[Any]) -> Mask:
        if self.link:
            slack = self.slack + sum(radii[codes[:, p]] for p, radii in self.radii.items())
            totals = self.totals(codes)[None]
            return self.link.misses(totals - slack, totals + slack, labels)
        return np.asarray((self.decide(codes) != labels) & (abs(self.totals(codes)) > self.slack))


class Margin(NamedTuple):
    """By how much a linear model prefers one class to another, at its levels and between them.

    Attributes:
        total: the margin at the levels.
        swings: for each column, the most that its term can rise and fall in all, on the way from
            each level to the next. That holds where no input turns on the way.
    """

    total: WeightedSum
    swings: Sequence[Floats]


Structure = Boxes | Clauses | WeightedSum


def first_levels(kinds: Positions) -> Positions:
    """For each kind, the first level that is of it."""
    return np.asarray(np.unique(kinds, return_index=True)[1])


def kinds_of(signatures: Sequence[NDArray[Any]], levels: int) -> Positions:
    """Each level's kind, where levels of one kind agree in all of the signatures."""
    kinds = np.zeros(levels, dtype=np.intp)
    for signature in signatures:
        codes, distinct = pd.factorize(signature)
        kinds = pd.factorize(kinds * len(distinct) + codes)[0]
    return kinds


def _among(labels: NDArray[Any], favorable: Collection[Any]) -> Mask:
    return np.asarray(pd.Series(labels).isin(favorable))
