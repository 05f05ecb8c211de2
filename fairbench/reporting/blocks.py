"""Blocks that the page draws. Anywhere else they are the plain blocks from which they derive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from fairbench.core.blocks import Block, Lead, Table


class Mark(NamedTuple):
    """A bar from 0 to `value`; or, with a `span`, a dot within its interval.

    Attributes:
        other: a second value, drawn as a diamond.
        tone: warm, faint, or none.
    """

    value: float
    span: tuple[float, float] | None = None
    other: float | None = None
    tone: str = ""


@dataclass(frozen=True)
class Chart(Table):
    """A table with a mark beside each row, on an axis from `low` to `high`.

    Attributes:
        line: where a dashed line crosses the axis.
        ticks: the format of the axis' labels; none leaves them out.
        legend: what the marks mean.
    """

    marks: Sequence[Mark]
    low: float = 0.0
    high: float = 1.0
    line: float | None = None
    ticks: str = ""
    legend: str = ""


@dataclass(frozen=True)
class Facts(Table):
    """Names in the first column, and their values in the second. The header is the first fact."""


@dataclass(frozen=True)
class Pairs(Table):
    """Pairs, one a row. The page turns the table on its side, so that it fits on paper."""


@dataclass(frozen=True)
class Card(Lead):
    """A finding: a figure with its unit, the population that it is about, and its meaning in words.

    Attributes:
        tone: bad, good, open, or none.
    """

    figure: str = ""
    unit: str = ""
    population: str = ""
    title: str = ""
    body: str = ""
    tone: str = ""

    @classmethod
    def of(
        cls, figure: str, unit: str, population: str, title: str, body: str, tone: str = ""
    ) -> Self:
        text = f"[{population}] {title}{'' if title.endswith('.') else ':'} {body}".strip()
        return cls(text, figure, unit, population, title, body, tone)


class Caution(str):
    """A remark that changes how the findings are to be read."""


class Section(NamedTuple):
    """A part of the report, under a short name and the question that it answers."""

    name: str
    title: str
    blocks: list[Block]
