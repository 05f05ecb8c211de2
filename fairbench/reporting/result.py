"""The result of `audit`, and the files that it writes."""

import datetime
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from fairbench.core.blocks import Block, Heading, Section
from fairbench.core.errors import InputError, show
from fairbench.core.messages import bare
from fairbench.core.paths import user_path
from fairbench.core.ranges import Count
from fairbench.core.render import fragment
from fairbench.core.result import Result
from fairbench.core.settings import checked
from fairbench.core.wording import plural, series, words
from fairbench.reporting import findings
from fairbench.reporting.parts import PARTS, AuditParts
from fairbench.reporting.redaction import Redaction
from fairbench.reporting.sections import sections
from fairbench.reporting.spreadsheet import pairs_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AuditResult(AuditParts):
    """The parts of an audit, each with its own guarantee. One that did not run is None.

    Attributes:
        groups, flips, search, certificate: the results of the four calls.
        network: `verify` on the network population, for a model that can be read.
        implausible: the combinations of a `group` and a `condition` that the table all but lacks,
            with the rows `seen` and `expected`.
        flip_shares: the rows that flip with every twin, with plausible twins only, and with each
            attribute changed alone.
        plausible: for "flips", "search" and "certificate", whether each of its twins is.
        rules: a row for each `rule`, with its `population` (rows, near or space). On the held-out
            half: the `tests` that it covers, those `found`, their `ratio` with its 95% interval
            `lower` to `upper`, the `overall` ratio, and its `share` of all flips. It `favors` and
            `disfavors` groups; `gain` and `lose` count who would as some twin.
        explanation: `explain` for one pair, a real and plausible one if there is any.
        proxies: a row for each `attribute` and `column`: how much it `reveals`, a `clue`, and how
            much the model `leans` on it. The greatest product of the two comes first.
        reasons: for each part that is None, why it did not run.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german", protected="sex")
        >>> result = fb.audit(fb.train(data, "dt"), data, only="groups")
        >>> result.verdicts["groups"].tolist(), result.flips, result.reasons["flips"]
        (['sex'], None, 'That was not asked for.')
    """

    @property
    def headline(self) -> str:
        texts = [part.headline for part in (self.flips, self.search, self.certificate) if part][:1]
        if worst := [groups for groups in self.breakdowns if groups.verdict == self.verdict]:
            card = findings.group_card(self, worst[0], Redaction(self.settings, examples=True))
            texts.insert(0, f"{card.title} {card.body}")
        if texts:
            return " ".join(texts)
        if self.stopped_by != "done" and all(getattr(self, part) is None for part in PARTS):
            return "The audit ended before any part was done."
        return "The audit judged neither groups nor twins."

    @checked
    def to_dict(self, max_pairs: Annotated[int | None, Count(0)] = 100) -> dict[str, Any]:
        """The result as values that `json.dumps` takes.

        Args:
            max_pairs: how many pairs of each part to keep; None keeps all.
        """
        return self._as_dict(
            flips=self.flips and self.flips.to_dict(max_pairs),
            search=self.search and self.search.to_dict(max_pairs),
            plausible={part: flags.iloc[:max_pairs] for part, flags in self.plausible.items()},
            verdict=self.verdict,
            verdicts=self.verdicts,
        )

    @checked
    def to_html(self, path: str | os.PathLike[str], examples: bool = True) -> None:
        """Write the report as one page that works offline and prints.

        Args:
            path: the file to write.
            examples: False leaves out every person's row, and whatever could point to one.
        """
        settings = self.settings
        subject = settings.get("model") or f"Decisions recorded in {words(settings['decisions'])}"
        subject += f", on {plural(settings['rows'], 'row')}, by {series(settings['protected'])}"
        tone, today = findings.TONES.get(self.verdict or ""), datetime.date.today()
        page = fragment(
            "fairbench.reporting/page.jinja", "page", self, subject, tone, examples, today
        )
        _write(path, page, "utf-8")

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write every pair, one a row. Text that a spreadsheet would run gets an apostrophe.

        Args:
            path: the file to write.
        """
        parts = {"flips": self.flips, "search": self.search, "certificate": self.certificate}
        if not (sources := {name: part for name, part in parts.items() if part is not None}):
            raise InputError("The audit has no pairs to write. ", self.reasons["flips"])
        _write(path, pairs_csv(sources, self.plausible), "utf-8-sig")

    def opening(self, examples: bool = True) -> list[Block]:
        """What was audited, what to keep in mind, and the findings. `examples`: see `to_html`."""
        return findings.opening(self, Redaction(self.settings, examples=examples))

    def sections(self, examples: bool = True) -> list[Section]:
        """The evidence for the findings. `examples`: see `to_html`."""
        return sections(self, Redaction(self.settings, examples=examples))

    def detail_blocks(self) -> list[Block]:
        return self.blocks()

    def blocks(self, *, examples: bool = True) -> list[Block]:
        blocks = self.opening(examples)
        for section in self.sections(examples):
            blocks += [Heading(section.title), *section.blocks]
        return blocks

    def draw(self, ax: "Axes") -> None:
        parts = (getattr(self, name) for name in PARTS)
        if first := next((part for part in parts if isinstance(part, Result)), None):
            first.draw(ax)


def _write(path: str | os.PathLike[str], text: str, encoding: str) -> None:
    if not isinstance(path, str | os.PathLike):
        wanted = f" must be a file's path, such as 'report.html', not {show(path)}."
        raise InputError(bare("path"), wanted)
    try:
        user_path(path).write_bytes(text.encode(encoding, "backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
