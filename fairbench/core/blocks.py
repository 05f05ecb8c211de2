"""The pieces in which a result says what it found. `core.render` turns them into HTML or text.

A plain string is a paragraph. Each other kind is drawn by the macro of its name in
templates/blocks.jinja.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from fairbench.core.messages import Message


@dataclass(frozen=True)
class Heading:
    """The name of a part."""

    text: str


@dataclass(frozen=True)
class Lead:
    """The sentence that states a finding."""

    text: str


class Caution(Message):
    """A paragraph that changes how the findings are to be read."""


class Footnote(Message):
    """A paragraph in small print."""


@dataclass(frozen=True)
class Card:
    """A finding: a figure with its unit, the population that it is about, and its meaning in words.

    Attributes:
        tone: "bad", "good", "open", or empty.
    """

    figure: str
    unit: str
    population: str
    title: str
    body: str
    tone: str = ""

    @property
    def text(self) -> str:
        """The card as a paragraph."""
        colon = "" if self.title.endswith(".") else ":"
        return f"[{self.population}] {self.title}{colon} {self.body}".strip()


@dataclass(frozen=True)
class Facts:
    """Names, each with its value."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """A table of a few rows, each on one line. Its index is not shown."""

    title: str
    frame: pd.DataFrame


@dataclass(frozen=True)
class PageTable(Table):
    """A table that has to fit on a page: its cells wrap, and very long ones are cut."""


@dataclass(frozen=True)
class PairTable(PageTable):
    """Pairs, one a row, with what changes in the first two columns. HTML turns it on its side."""


class Mark(NamedTuple):
    """A bar from 0 to `value`; or, with a `span`, a dot within its interval.

    Attributes:
        value: NaN draws the span alone, as a band.
        other: a second value, drawn as a diamond.
        tone: "warm", "faint", or empty.
    """

    value: float
    span: tuple[float, float] | None = None
    other: float | None = None
    tone: str = ""


@dataclass(frozen=True)
class Chart(PageTable):
    """A table with a mark beside each row, on an axis from `low` to `high`. Text has no marks.

    Attributes:
        line: where a dashed line crosses the axis.
        in_percent: whether the axis is one of shares from 0, labeled in percent.
        legend: what the marks mean.
    """

    marks: Sequence[Mark]
    low: float = 0.0
    high: float = 1.0
    line: float | None = None
    in_percent: bool = False
    legend: str = ""

    def place(self, value: float) -> float:
        """Where a value lies, in percent of the axis' length."""
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)


class Stretch(NamedTuple):
    """A part of a text, with what its twin or else its source has there, if that differs."""

    text: str
    twin: str | None = None
    source: str | None = None

    def __str__(self) -> str:
        return self.text if self.twin is None else f"[{self.text} → {self.twin}]"


class TextPair(NamedTuple):
    """A text and its twin as one: both labels, a remark on the text's source, and its parts."""

    decision: str
    remark: str
    stretches: Sequence[Stretch]


@dataclass(frozen=True)
class TextPairs:
    """Pairs of texts, with the words that differ marked."""

    title: str
    pairs: Sequence[TextPair]


Block = str | Heading | Lead | Card | Facts | Table | TextPairs


class Section(NamedTuple):
    """A part of a report, under a short name and the question that it answers."""

    name: str
    title: str
    blocks: list[Block]
