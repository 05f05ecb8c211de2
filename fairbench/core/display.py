"""A result's blocks as terminal text or as HTML. Users' values stay text in both."""

import math
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from fairbench.core.progress import Progress

_WIDTH = 100
# Colors are the page's own or translucent, so that they suit light and dark themes alike.
_STYLE = """<style>
.fairbench { max-width: 68em; min-width: 0; line-height: 1.45; }
div.fairbench p { margin: 0.45em 0; }
div.fairbench h3 { margin: 1.5em 0 0.4em; padding-bottom: 0.2em; font-size: 1.2em;
  font-weight: 600; border-bottom: 1px solid #8885; }
div.fairbench .lead { font-size: 1.08em; }
div.fairbench .title { margin: 0.9em 0 0.2em; opacity: 0.75; }
div.fairbench .scroll { overflow-x: auto; }
div.fairbench table { border-collapse: collapse; table-layout: auto; margin: 0; font-size: 0.92em;
  font-variant-numeric: tabular-nums; }
div.fairbench .scroll table :is(th, td) { padding: 0.3em 0.7em; text-align: left; max-width: none; }
div.fairbench thead tr { border-bottom: 1px solid #8888; }
div.fairbench .scroll tbody tr:nth-child(n) { background: none; border-bottom: 1px solid #8883; }
div.fairbench .scroll table .number { text-align: right; }
div.fairbench td.change { background: #e69f0026; font-weight: 600; }
</style>"""
_STAGES = {
    "loading": "Loading the model",
    "reading": "Reading the table",
    "training": "Training the model",
    "groups": "Counting the groups",
    "verifying": "Verifying the groups",
    "flips": "Asking about each row's twins",
    "search": "Searching",
    "certify": "Counting the space",
    "proxies": "Looking for proxies",
    "twins": "Looking into the flips",
    "rules": "Looking for rules",
    "explaining": "Explaining a pair",
}
_NUMBER = re.compile(r"-?[\d,.]+%?( \([\d.]+%\))?|undefined|\(missing\)")


@dataclass(frozen=True)
class Heading:
    """The name of a part."""

    text: str


@dataclass(frozen=True)
class Lead:
    """The sentence that states a finding."""

    text: str


@dataclass(frozen=True)
class Table:
    """A table of a few rows. Its index is not shown."""

    title: str
    frame: pd.DataFrame


Block = Heading | Lead | Table | str


def percent(share: float) -> str:
    """A share for reading. One that is not 0 or 1 never rounds to 0% or 100%."""
    if math.isnan(share):
        return "undefined"
    if share in (0, 1):
        return f"{share:.0%}"
    nearest_end = min(abs(share), abs(1 - share))
    decimals = max(1, -math.floor(math.log10(nearest_end * 100)))
    return f"{share:.{decimals}%}"


def plural(count: int, noun: str) -> str:
    """A count with its noun: "1 test", "2,000 tests"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def words(value: Any) -> str:
    """A cell or a group's key for reading, with a gap spelled the same everywhere."""
    if isinstance(value, tuple):
        # A part with a comma is quoted, so that ("a, b", "c") and ("a", "b, c") read apart.
        parts = [words(part) for part in value]
        return ", ".join(f"“{part}”" if ", " in part and len(parts) > 1 else part for part in parts)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "(missing)"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def series(values: Iterable[Any], conjunction: str = "and") -> str:
    """Values in a sentence: "a, b and c"."""
    *first, last = (words(value) for value in values)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def progress_text(progress: Progress) -> str:
    """A report for reading.

    >>> progress_text(Progress("search", 0.25, {"tests": 5000, "found": 1200}))
    'Searching, 25%: 1,200 found in 5,000 tests'
    """
    text, counts = _STAGES.get(progress.stage, progress.stage.capitalize()), progress.counts
    if progress.fraction:
        text += f", {math.floor(100 * progress.fraction)}%"
    if {"found", "tests"} <= counts.keys():
        text += f": {counts['found']:,} found in {plural(int(counts['tests']), 'test')}"
    if {"lower", "upper"} <= counts.keys() and progress.stage == "certify":
        text += f": between {percent(counts['lower'])} and {percent(counts['upper'])}"
    return text


def as_text(blocks: Iterable[Block]) -> str:
    """Blocks for a terminal."""
    return "\n\n".join(_text(block) for block in blocks)


def as_html(blocks: Iterable[Block]) -> str:
    """Blocks as an HTML fragment that takes its colors from the page."""
    body = "".join(_html(block) for block in blocks)
    # The two further classes keep MathJax from reading dollar signs in values as formulas.
    return f'{_STYLE}<div class="fairbench tex2jax_ignore mathjax_ignore">{body}</div>'


def _cells(frame: pd.DataFrame) -> list[list[str]]:
    return [[words(cell) for cell in row] for row in [frame.columns, *frame.itertuples(False)]]


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _text(block: Block) -> str:
    if isinstance(block, Heading):
        return f"{_printable(block.text)}\n{'=' * len(block.text)}"
    if not isinstance(block, Table):
        text = block if isinstance(block, str) else block.text
        return textwrap.fill(_printable(text), _WIDTH, break_on_hyphens=False)
    rows = [[_printable(cell) for cell in row] for row in _cells(block.frame)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    shown = len(widths)
    while shown > 3 and sum(widths[:shown]) + 2 * shown > _WIDTH + 16:
        shown -= 1
    lines = ["  " + "  ".join(map(str.ljust, row[:shown], widths)).rstrip() for row in rows]
    if shown < len(widths):
        lines.append(f"  (and {plural(len(widths) - shown, 'more column')})")
    return "\n".join([_text(block.title), *lines])


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    if isinstance(block, Heading):
        return f"<h3>{escape(block.text)}</h3>"
    if isinstance(block, Lead):
        return f'<p class="lead"><strong>{escape(block.text)}</strong></p>'
    header, *rows = _cells(block.frame)
    # Jupyter drops the style sheet from a notebook that is not trusted yet, but keeps this style.
    unbroken = ' style="white-space: nowrap"'
    kinds = [unbroken + _kind([row[place] for row in rows]) for place in range(len(header))]

    def line(tag: str, cells: list[str]) -> str:
        pairs = zip(kinds, map(escape, cells), strict=True)
        return f"<tr>{''.join(f'<{tag}{kind}>{cell}</{tag}>' for kind, cell in pairs)}</tr>"

    body = "".join(line("td", row) for row in rows)
    title = f'<p class="title">{escape(block.title)}</p>' if block.title else ""
    return (
        f'{title}<div class="scroll">'
        f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table></div>"
    )


def _kind(column: list[str]) -> str:
    """The class attribute of a column's cells: changes stand out, and numbers align right."""
    if all(" → " in cell for cell in column):
        return ' class="change"'
    return ' class="number"' if all(map(_NUMBER.fullmatch, column)) else ""
