"""The result of `audit`, and its page."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fairbench.core.display import Block, Heading, Lead, as_html, plural, series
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
<style>body {{ font-family: system-ui, sans-serif; max-width: 62em; margin: 2em auto;
padding: 0 1em; }}</style></head><body><h1>Fairness audit</h1>{}</body></html>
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
        page = _PAGE.format(as_html(self._blocks(examples=examples)))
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
        blocks: list[Block] = [Lead(self.headline), *self._details(), *self.notes]
        for name, part in self._parts().items():
            own = part._blocks(examples=examples)
            blocks.append(Heading(PARTS[name]))
            blocks += [b for b in own if not (isinstance(b, str) and b in self.notes)]
        if self.reasons:
            blocks.append(Heading("Not checked"))
            blocks += [f"{PARTS[name]} {reason}" for name, reason in self.reasons.items()]
        return blocks

    def _draw(self, ax: "Axes") -> None:
        next(iter(self._parts().values()))._draw(ax)
