"""A result's blocks as terminal text or as HTML. Users' values stay text in both."""

import re
import textwrap
from collections.abc import Iterable
from html import escape

import pandas as pd

from fairbench.core.blocks import Block, Heading, Lead, Table
from fairbench.core.wording import plural, words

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
_NUMBER = re.compile(r"-?[\d,.]+%?( \([\d.]+%\))?|undefined|\(missing\)")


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
