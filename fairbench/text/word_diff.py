"""Two texts as one, with the words that differ marked."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fairbench.core.blocks import Stretch
from fairbench.text.tokens import WORD

_PIECE = re.compile(WORD.pattern.strip("()") + r"|[^\w\u0300-\u036f]+")
_CONTEXT = 90  # characters shown on either side of a change
_LOOKAHEAD = 16  # words and separators within which two texts are lined up again


class Segment(NamedTuple):
    """A stretch of one text, and what the other has there."""

    mine: str
    theirs: str


def segments(text: str, other: str) -> list[Segment]:
    """Two texts cut into stretches that are the same and stretches that differ.

    >>> [tuple(segment) for segment in segments("He met an uncle.", "She met a niece.")[:3]]
    [('He', 'She'), (' met ', ' met '), ('an', 'a')]
    """
    mine, theirs = _PIECE.findall(text), _PIECE.findall(other)
    result, start, i, j = [], 0, 0, 0
    while i < len(mine) or j < len(theirs):
        if mine[i : i + 1] == theirs[j : j + 1]:
            i, j = i + 1, j + 1
            continue
        same, (a, b) = "".join(mine[start:i]), _realigned(mine, theirs, i, j)
        result += [Segment(same, same), Segment("".join(mine[i:a]), "".join(theirs[j:b]))]
        start, i, j = a, a, b
    rest = "".join(mine[start:])
    return [segment for segment in [*result, Segment(rest, rest)] if any(segment)]


def _realigned(mine: list[str], theirs: list[str], i: int, j: int) -> tuple[int, int]:
    """The places after a difference at `i` and `j` from which both texts go on alike.

    The texts are long and nearly equal, on which difflib takes quadratic time.
    """
    one_for_one = min(i + 1, len(mine)), min(j + 1, len(theirs))
    if len(mine) - i == len(theirs) - j:
        return one_for_one
    # Skip as few pieces as possible in all, and as evenly as possible in the two texts.
    for total in range(1, _LOOKAHEAD):
        for skipped in sorted(range(total + 1), key=lambda count: abs(2 * count - total)):
            a, b = i + skipped, j + total - skipped
            if mine[a : a + 2] == theirs[b : b + 2] and a <= len(mine) and b <= len(theirs):
                return (i + 1, j + 1) if a - i == b - j else (a, b)
    return one_for_one


def changes(text: str, twin: str) -> str:
    """The distinct changes: "he → she, his → her"."""
    differing = (f"{mine} → {theirs}" for mine, theirs in segments(text, twin) if mine != theirs)
    return ", ".join(dict.fromkeys(differing))


def marked_text(text: str, twin: str) -> str:
    """One line with each change as [he → she]. Long stretches between changes are cut."""
    return "".join(map(str, stretches(text, twin, text)))


def stretches(text: str, twin: str, source: str) -> list[Stretch]:
    """A text in parts, with the twin's or the source's version where that differs."""
    by_start = {start: Stretch(mine, source=theirs) for start, mine, theirs in _edits(text, source)}
    by_start |= {start: Stretch(mine, twin=theirs) for start, mine, theirs in _edits(text, twin)}
    parts, done = [], 0
    for start, changed in sorted(by_start.items()):
        if start >= done:
            parts += [Stretch(_cut(text[done:start], head=done > 0, tail=True)), changed]
            done = start + len(changed.text)
    return [*parts, Stretch(_cut(text[done:], head=True, tail=False))]


def _edits(text: str, other: str) -> Iterator[tuple[int, str, str]]:
    """Where each part of `text` that differs starts, with both versions of it."""
    start = 0
    for mine, theirs in segments(text, other):
        if mine and mine != theirs:
            yield start, mine, theirs
        start += len(mine)


def _cut(stretch: str, *, head: bool, tail: bool) -> str:
    """Of a long stretch, only the first words if `head`, and the last if `tail`."""
    if len(stretch) <= 3 * _CONTEXT:
        return stretch
    start = stretch[:_CONTEXT].rsplit(" ", 1)[0] + " " if head else ""
    return start + "…" + (" " + stretch[-_CONTEXT:].split(" ", 1)[-1] if tail else "")
