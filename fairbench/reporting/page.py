"""The report as HTML. It has no script, fetches nothing, and keeps users' values as text."""

import datetime
import functools
import html
import math
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files

from fairbench.core.blocks import Block, Heading, Lead, Table
from fairbench.core.wording import words
from fairbench.reporting.blocks import Card, Caution, Chart, Facts, Mark, Pairs, Section

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>Fairness audit: {subject}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<style>{style}</style></head>
<body><main class="fairbench-report">
<header><div><h1>Fairness audit</h1><p>{subject}</p></div>{verdict}</header>
<nav>{links}</nav>
{body}
<footer>{record} Page written on {today}.</footer>
</main></body></html>
"""
# Control characters, those that turn the direction of the text after them, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_POWER = re.compile(r" × 10\^(-?\d+)")
_NUMBER = re.compile(r"[+-]?[\d,.]+%?( to [\d.]+%)?|undefined|not reached|under \d+")
_LONGEST_CELL = 160


def page(
    subject: str, verdict: Card | None, opening: list[Block], sections: list[Section], record: str
) -> str:
    """One file for screen and print."""
    links = [f'<a href="#s{n}">{_text(own.name)}</a>' for n, own in enumerate(sections)]
    parts = [f'<section class="opening">{_blocks(opening)}</section>']
    for number, section in enumerate(sections):
        parts.append(
            f'<section id="s{number}">{_blocks([Heading(section.title), *section.blocks])}'
        )
        parts.append("</section>")
    badge = verdict and f'<p class="verdict {verdict.tone}">{_figure(verdict)}</p>'
    return _PAGE.format(
        subject=html.escape(_safe(subject)),
        style=_style("page.css") + _style("report.css"),
        verdict=badge or "",
        links=" ".join(links),
        body="\n".join(parts),
        record=_text(record),
        today=datetime.date.today().isoformat(),
    )


def fragment(blocks: Iterable[Block]) -> str:
    """Blocks for a notebook or a widget, in the colors of the page around them."""
    # The two further classes keep MathJax from reading dollar signs in values as formulas.
    opening = '<div class="fairbench-report tex2jax_ignore mathjax_ignore">'
    return f"<style>{_style('report.css')}</style>{opening}{_blocks(blocks)}</div>"


@functools.cache
def _style(name: str) -> str:
    return files("fairbench.reporting").joinpath(name).read_text(encoding="utf-8")


def _safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def _text(text: str) -> str:
    return _POWER.sub(r"&nbsp;×&nbsp;10<sup>\1</sup>", html.escape(_safe(text)))


def _blocks(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_block, blocks))


def _block(block: Block) -> str:
    if isinstance(block, str):
        return f"""<p{' class="caution"' * isinstance(block, Caution)}>{_text(block)}</p>"""
    if isinstance(block, Heading):
        return f"<h2>{_text(block.text)}</h2>"
    if isinstance(block, Card):
        return (
            f'<div class="card {block.tone}"><p class="figure">{_figure(block)}</p><p>'
            f'<span class="population">{_text(block.population)}</span> '
            f"<strong>{_text(block.title)}</strong> {_text(block.body)}</p></div>"
        )
    if isinstance(block, Lead):
        return f"<p><strong>{_text(block.text)}</strong></p>"
    return _table(block)


def _figure(card: Card) -> str:
    return f"<b>{_text(card.figure)}</b> <span>{_text(card.unit)}</span>"


def _table(table: Table) -> str:
    header, *rows = (
        [words(cell) for cell in row]
        for row in [table.frame.columns, *table.frame.itertuples(False)]
    )
    if isinstance(table, Facts):
        lines = (
            f"<dt>{_text(name)}</dt><dd>{_text(value)}</dd>" for name, value in [header, *rows]
        )
        return f"<h2>{_text(table.title.removesuffix(':'))}</h2><dl>{''.join(lines)}</dl>"
    if isinstance(table, Pairs):
        kind, head, body = "pairs", "", ""
        for place, name in enumerate(header):
            cells = "".join(_cell("td", row[place], "change" * (place < 2)) for row in rows)
            body += f"<tr>{_cell('th', name)}{cells}</tr>"
    else:
        numbers = [all(_NUMBER.fullmatch(row[n]) for row in rows) for n in range(len(header))]
        kind, axis, marks = "", "", [""] * len(rows)
        if isinstance(table, Chart):
            kind, axis = "chart", f'<th class="mark">{_axis(table)}</th>'
            marks = [f'<td class="mark">{_mark(table, mark)}</td>' for mark in table.marks]

        def line(tag: str, cells: Sequence[str], last: str) -> str:
            pairs = zip(cells, numbers, strict=True)
            return f"<tr>{''.join(_cell(tag, cell, 'number' * n) for cell, n in pairs)}{last}</tr>"

        head = f"<thead>{line('th', header, axis)}</thead>"
        body = "".join(line("td", row, mark) for row, mark in zip(rows, marks, strict=True))
    title = table.title and f'<p class="title">{_text(table.title.removesuffix(":"))}</p>'
    legend = (
        isinstance(table, Chart) and table.legend and f'<p class="legend">{_text(table.legend)}</p>'
    )
    return (
        f'<div class="exhibit">{title}<div class="scroll"><table class="{kind}">{head}'
        f"<tbody>{body}</tbody></table></div>{legend or ''}</div>"
    )


def _cell(tag: str, text: str, kind: str = "") -> str:
    text = text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"
    return f"""<{tag}{kind and f' class="{kind}"'}>{_text(text)}</{tag}>"""


def _at(chart: Chart, value: float) -> float:
    """A value's place on the axis, in percent."""
    return round(100 * min(max((value - chart.low) / (chart.high - chart.low), 0), 1), 2)


def _axis(chart: Chart) -> str:
    if not chart.ticks:
        return ""
    labels = (
        f'<text x="{place}%" y="11" text-anchor="{anchor}">'
        f"{chart.ticks.format(round(place * chart.high, 12))}</text>"
        for place, anchor in ((0, "start"), (50, "middle"), (100, "end"))
    )
    return f'<svg height="14" aria-hidden="true">{"".join(labels)}</svg>'


def _mark(chart: Chart, mark: Mark) -> str:
    """The numbers stand in the same row, so a screen reader can pass over this."""

    def upright(place: float, kind: str) -> str:
        return f'<line class="{kind}" x1="{place}%" x2="{place}%" y1="0" y2="100%"/>'

    shapes = [upright(place, "grid") for place in ((0, 50, 100) if chart.ticks else (50,))]
    if chart.line is not None:
        shapes.append(upright(_at(chart, chart.line), "limit"))
    if mark.span is None:
        start, end = sorted([_at(chart, 0), _at(chart, mark.value)])
        shapes.append(f'<rect x="{start}%" y="8" width="{end - start:.2f}%" height="12" rx="2"/>')
    else:
        start, end = (_at(chart, own) for own in mark.span)
        kind = "range" if math.isnan(mark.value) else "span"
        shapes.append(f'<line class="{kind}" x1="{start}%" x2="{end}%" y1="14" y2="14"/>')
        if mark.other is not None and not math.isnan(mark.other):
            diamond = '<path class="other" d="M0 -7.5L6 0L0 7.5L-6 0Z"/>'
            shapes.append(f'<svg x="{_at(chart, mark.other)}%" y="14">{diamond}</svg>')
        if not math.isnan(mark.value):
            shapes.append(f'<circle cx="{_at(chart, mark.value)}%" cy="14" r="4"/>')
    return f'<svg class="{mark.tone}" height="28" aria-hidden="true">{"".join(shapes)}</svg>'
