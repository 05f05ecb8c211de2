"""The result of `audit`, and its page."""

import os
import re
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from fairbench.core.display import Block, Heading, Lead, Table, as_html, plural, series
from fairbench.core.errors import InputError
from fairbench.core.result import Result
from fairbench.group.result import GroupResult
from fairbench.individual.flips import FlipResult
from fairbench.individual.search_result import SearchResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PARTS = {
    "groups": "How do groups fare?",
    "flips": "Who would be decided otherwise?",
    "search": "Where else, near the table's rows?",
    "certificate": "How much of the input space is affected?",
}
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>Fairness audit</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<style>body {{ font: 15px system-ui, sans-serif; max-width: 62em; margin: 2em auto;
padding: 0 1em; }} figure {{ margin: 1.2em 0; }}
footer {{ margin-top: 3em; font-size: 0.85em; opacity: 0.7; }}</style>
</head><body><h1>Fairness audit</h1>{body}<footer>{record}</footer></body></html>
"""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AuditResult(Result):
    """The parts of an audit, each with its own guarantee.

    Attributes:
        reasons: for each part that is None, why it did not run.
    """

    groups: GroupResult | None = None
    flips: FlipResult | None = None
    search: SearchResult | None = None
    certificate: Result | None = None
    reasons: dict[str, str]

    @property
    def headline(self) -> str:
        return " ".join(part.headline for part in list(self._parts().values())[:2])

    def to_html(self, path: str | os.PathLike[str], examples: bool = True) -> None:
        """Write the audit as one page that works offline. `examples` adds people's rows."""
        from fairbench.core.style import as_svg

        body = as_html(self._opening())
        for name, part in self._parts().items():
            body += as_html(map(_without_code, self._section(name, examples)))
            body += f"<figure>{as_svg(part.plot(), PARTS[name])}</figure>"
        versions = ", ".join(f"{name} {number}" for name, number in self.versions.items())
        record = f"Seed {self.seed}. Data fingerprint {self.data_hash}. Made with {versions}."
        page = _PAGE.format(body=body + as_html(self._unchecked()), record=escape(record))
        try:
            Path(path).write_text(page, encoding="utf-8")
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another path."
            ) from None

    def _parts(self) -> dict[str, Result]:
        return {name: part for name in PARTS if (part := getattr(self, name)) is not None}

    def _details(self) -> list[Block]:
        settings = self.settings
        subject = settings.get("model") or f"the decisions recorded in {settings['decisions']}"
        text = f"Audited: {subject}, on {plural(settings['rows'], 'row')}, "
        text += f"by {series(settings['protected'])}."
        if "threshold" in settings:
            text += f" It decides {settings['pos_label']} from a score of {settings['threshold']}."
        return [text]

    def _blocks(self, *, examples: bool = True) -> list[Block]:
        sections = [block for name in self._parts() for block in self._section(name, examples)]
        return [*self._opening(), *sections, *self._unchecked()]

    def _opening(self) -> list[Block]:
        return [Lead(self.headline), *self._details(), *self.notes]

    def _section(self, name: str, examples: bool) -> list[Block]:
        own = self._parts()[name]._blocks(examples=examples)
        new = [block for block in own if not (isinstance(block, str) and block in self.notes)]
        return [Heading(PARTS[name]), *new]

    def _unchecked(self) -> list[Block]:
        reasons = [f"{PARTS[name]} {reason}" for name, reason in self.reasons.items()]
        return [Heading("Not checked"), *reasons] if reasons else []

    def _draw(self, ax: "Axes") -> None:
        next(iter(self._parts().values()))._draw(ax)


def _without_code(block: Block) -> Block:
    """A table's title may point to a result's attributes, which a page's reader does not have."""
    if not isinstance(block, Table):
        return block
    return replace(
        block, title=re.sub(r" \(all are in [^)]*\)|; all are in [^)]*", "", block.title)
    )
