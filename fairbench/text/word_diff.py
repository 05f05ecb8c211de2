"""Two texts as one, with the words that differ marked."""

import re
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from fairbench.text.tokens import WORD

_PIECE = re.compile(WORD.pattern.strip("()") + r"|[^\w\u0300-\u036f]+")
_CONTEXT = 90  # characters shown on either side of a change
_LOOKAHEAD = 16  # words and gaps within which two texts fall into step again

STYLE = """<style>
.fairbench-pairs { max-width: 68em; line-height: 1.6; }
div.fairbench-pairs .pair { padding: 0.5em 0; border-bottom: 1px solid #8883; }
div.fairbench-pairs .pair p { margin: 0; overflow-wrap: anywhere; }
div.fairbench-pairs .pair p.about { font-size: 0.92em; opacity: 0.75; }
div.fairbench-pairs mark { color: inherit; background: #e69f0040; font-weight: 600;
  padding: 0 0.25em; border-radius: 0.2em; }
div.fairbench-pairs u { text-decoration: underline dotted; text-underline-offset: 0.2em; }
</style>"""


class Run(NamedTuple):
    """A stretch of one text, and what the other has there."""

    mine: str
    theirs: str


def runs(text: str, other: str) -> list[Run]:
    """Two texts cut into stretches that are the same and stretches that differ.

    >>> runs("He met an uncle.", "She met a niece.")[:3]
    [Run(mine='He', theirs='She'), Run(mine=' met ', theirs=' met '), Run(mine='an', theirs='a')]
    """
    mine, theirs = _PIECE.findall(text), _PIECE.findall(other)
    result, start, i, j = [], 0, 0, 0
    while i < len(mine) or j < len(theirs):
        if mine[i : i + 1] == theirs[j : j + 1]:
            i, j = i + 1, j + 1
            continue
        same, (a, b) = "".join(mine[start:i]), _in_step(mine, theirs, i, j)
        result += [Run(same, same), Run("".join(mine[i:a]), "".join(theirs[j:b]))]
        start, i, j = a, a, b
    rest = "".join(mine[start:])
    return [run for run in [*result, Run(rest, rest)] if any(run)]


def _in_step(mine: list[str], theirs: list[str], i: int, j: int) -> tuple[int, int]:
    """Where two texts go on alike after a difference.

    The texts are long and nearly equal, on which difflib takes quadratic time.
    """
    surplus = len(mine) - i - len(theirs) + j
    for total in range(1, _LOOKAHEAD) if surplus else ():
        for skipped in sorted(range(total + 1), key=lambda own: abs(2 * own - total)):
            a, b = i + skipped, j + total - skipped
            if mine[a : a + 2] == theirs[b : b + 2] and a <= len(mine) and b <= len(theirs):
                return (i + 1, j + 1) if a - i == b - j else (a, b)
    return min(i + 1, len(mine)), min(j + 1, len(theirs))


def changes(text: str, twin: str) -> str:
    """The distinct changes: "he → she, his → her"."""
    differing = (run for run in runs(text, twin) if run.mine != run.theirs)
    return ", ".join(dict.fromkeys(f"{mine} → {theirs}" for mine, theirs in differing))


def marked_text(text: str, twin: str) -> str:
    """One line with each change as [he → she]. Long stretches between changes are cut."""
    return "".join(
        part if change is None else f"[{part} → {change}]"
        for part, change, _ in _parts(text, twin, text)
    )


def marked_html(text: str, twin: str, source: str) -> str:
    """The same as HTML. Words that the search put in place of the source's are underlined."""
    html = []
    for part, change, was in _parts(text, twin, source):
        if change is not None:
            html.append(f"<mark>{escape(part)} → {escape(change)}</mark>")
        elif was is not None:
            html.append(f'<u title="The source has: {escape(was)}">{escape(part)}</u>')
        else:
            html.append(escape(part))
    return "".join(html)


def _parts(text: str, twin: str, source: str) -> Iterator[tuple[str, str | None, str | None]]:
    """Each stretch of a text, with the twin's or the source's version where that differs."""
    marks: dict[int, tuple[int, str | None, str | None]] = {}
    for other in (source, twin):
        start = 0
        for mine, theirs in runs(text, other):
            if mine != theirs and mine:
                versions = (theirs, None) if other is twin else (None, theirs)
                marks[start] = start + len(mine), versions[0], versions[1]
            start += len(mine)
    done = 0
    for start, (stop, change, was) in sorted(marks.items()):
        if start >= done:
            yield _cut(text[done:start], done > 0, True), None, None
            yield text[start:stop], change, was
            done = stop
    yield _cut(text[done:], True, False), None, None


def _cut(stretch: str, head: bool, tail: bool) -> str:
    if len(stretch) <= 3 * _CONTEXT:
        return stretch
    start = stretch[:_CONTEXT].rsplit(" ", 1)[0] + " " if head else ""
    return start + "…" + (" " + stretch[-_CONTEXT:].split(" ", 1)[-1] if tail else "")
