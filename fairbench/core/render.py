"""The one renderer: blocks as terminal text or as HTML, and any other HTML from a template.

All HTML comes from Jinja templates, in one environment that escapes every value, so that users'
text stays text. Jinja is loaded on first use.
"""

import functools
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairbench.core.blocks import Block, Caution, Facts, Footnote, Heading, Table, TextPairs
from fairbench.core.messages import Message, Spelling, worded
from fairbench.core.wording import plural, words

if TYPE_CHECKING:
    from jinja2 import Environment

BLOCKS = "fairbench.core/templates/blocks.jinja"

_WIDTH, _TABLE_WIDTH = 100, 116  # characters in a terminal
_LEAST_COLUMNS = 3
# Control characters, those that turn the direction of the text after them, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_POWER = re.compile(r" × 10\^(-?\d+)")
_NUMBER = re.compile(
    r"[+-]?[\d,.]+%?( to [+-]?[\d.]+%?| \([\d.]+%\)| ± [\d,.]+%?)?\*?"
    r"|(under|over) \d+|undefined|not (reached|given|run)|\(missing\)|-?|[\d.]+e-\d+( to \S+)?"
)


class Html(str):
    """What a template made. Another template takes it as it is, and escapes any other string."""

    def __html__(self) -> str:
        return self


def as_text(blocks: Iterable[Block], spell: Spelling | None = None) -> str:
    """Blocks for a terminal.

    Args:
        spell: how to write the parameters that notes and titles name; by default as in Python.

    Example:
        >>> from fairbench.core.messages import Parameter
        >>> note = Message("Small groups count. Set ", Parameter("min_rows"), ".")
        >>> print(as_text([note], lambda parameter: "--min-rows"))
        Small groups count. Set --min-rows.
    """
    return "\n\n".join(_text(spelled(block, spell)) for block in blocks)


def as_html(blocks: Iterable[Block], spell: Spelling | None = None) -> Html:
    """Blocks as an HTML fragment in the colors of the page around it. `spell`: see `as_text`."""
    return fragment(BLOCKS, "styled", [spelled(block, spell) for block in blocks])


def fragment(template: str, macro: str, /, *args: Any, **kwargs: Any) -> Html:
    """The HTML that one macro of a template makes of the arguments.

    Args:
        template: a package's name and the path within it, as in "fairbench_widgets/markup.jinja".
            Templates import and include each other, and style sheets, by such names too. They
            can use the filter `words`, and `PLAIN`: the classes that keep MathJax from reading
            dollar signs as formulas.

    Example:
        >>> print(fragment(BLOCKS, "Heading", Heading("Income <50K")).strip())
        <h2>Income &lt;50K</h2>
    """
    macros = _environment().get_template(template).module
    return Html(getattr(macros, macro)(*args, **kwargs))


def spelled(block: Block, spell: Spelling | None) -> Block:
    """A block with the parameters that it names as `spell` writes them."""
    if spell is None:
        return block
    if isinstance(block, str):
        return type(block)(worded(block, spell)) if isinstance(block, Message) else block
    messages = {name: text for name, text in vars(block).items() if isinstance(text, Message)}
    changes: dict[str, Any] = {name: worded(text, spell) for name, text in messages.items()}
    return replace(block, **changes)


def _cells(frame: pd.DataFrame) -> list[list[str]]:
    """The header and then the rows, in words."""
    return [[words(cell) for cell in row] for row in [frame.columns, *frame.itertuples(False)]]


# Terminal text


def _text(block: Block) -> str:
    match block:
        case Heading(text):
            return f"{_printable(text)}\n{'=' * len(text)}"
        case Facts(items):
            return _aligned(items)
        case Table(title, frame):
            return f"{_text(title)}\n{_aligned(_cells(frame))}"
        case TextPairs(title, pairs):
            lines = (f"({pair.decision}) {''.join(map(str, pair.stretches))}" for pair in pairs)
            return as_text([title, *lines])
        case str():
            return textwrap.fill(_printable(block), _WIDTH, break_on_hyphens=False)
    return _text(block.text)


def _aligned(cells: Sequence[Sequence[str]]) -> str:
    """Rows as lines, without the last columns if there is no room for them."""
    rows = [[_printable(cell) for cell in row] for row in cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    shown = len(widths)
    while shown > _LEAST_COLUMNS and sum(widths[:shown]) + 2 * shown > _TABLE_WIDTH:
        shown -= 1
    lines = ["  " + "  ".join(map(str.ljust, row[:shown], widths)).rstrip() for row in rows]
    if shown < len(widths):
        lines.append(f"  (and {plural(len(widths) - shown, 'more column')})")
    return "\n".join(lines)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


# HTML


@functools.cache
def _environment() -> "Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        finalize=_harmless,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["PLAIN"] = "tex2jax_ignore mathjax_ignore"
    environment.filters.update(
        words=words, cells=_cells, column_kinds=_column_kinds, kind=_kind, at_powers=_POWER.split
    )
    environment.tests["nan"] = pd.isna
    return environment


def _source(name: str) -> str:
    package, _, path = name.partition("/")
    return files(package).joinpath(path).read_text(encoding="utf-8")


def _harmless(value: Any) -> Any:
    """A value on its way into a page, with the characters that escaping misses spelled out."""
    if hasattr(value, "__html__"):
        return value
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def _kind(block: Block) -> str:
    """The name of the macro that draws a block."""
    plain = isinstance(block, str) and not isinstance(block, Caution | Footnote)
    return "Paragraph" if plain else type(block).__name__


def _column_kinds(cells: list[list[str]]) -> list[str]:
    """Each column's class: changes and verdicts stand out, and numbers align right."""

    def kind(column: list[str]) -> str:
        if all(" → " in cell for cell in column):
            return "change"
        if set(column) <= {"passes", "undecided", "fails"}:
            return "ruling"
        return "number" if all(map(_NUMBER.fullmatch, column)) else ""

    return [kind(column) for _, *column in zip(*cells, strict=True)]
