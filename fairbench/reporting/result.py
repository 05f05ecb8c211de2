"""The result of `audit`, and the files that it writes."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self

import pandas as pd

from fairbench.core.blocks import Block, Heading, Section
from fairbench.core.messages import Message, Spelling, worded
from fairbench.core.page import write_page
from fairbench.core.paths import write_text
from fairbench.core.ranges import Count
from fairbench.core.render import as_html, as_text
from fairbench.core.result import Result
from fairbench.core.settings import checked
from fairbench.core.wording import plural, series, words
from fairbench.group.metrics import Verdict
from fairbench.reporting.breakdowns import verdict_table
from fairbench.reporting.checks import Check, checks_of, worst
from fairbench.reporting.findings import TONES
from fairbench.reporting.opening import opening, verdict_text
from fairbench.reporting.parts import PARTS, AuditParts
from fairbench.reporting.public_json import without_people
from fairbench.reporting.redaction import Redaction
from fairbench.reporting.sections import sections
from fairbench.reporting.spreadsheet import pairs_csv
from fairbench.tables.people import FEW_PEOPLE

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AuditResult(AuditParts):
    """The parts of an audit, each with its own guarantee. One that did not run is None.

    What it shows and saves of itself holds no person's row, unless `examples=True` asks for that.
    Its attributes hold everything.

    Attributes:
        groups, flips, search, certificate: the results of the four calls.
        scores: in place of `groups`, what `verify` gives for scores without a threshold.
        pooled: `certify` on the pooled population, unless the whole space has no flip.
        decision_flips: for a classifier under a tolerance, `flips` without that tolerance.
        network: `verify` on the network population, for a model that can be read.
        causes: `explain_gap` for each protected attribute, by its name.
        implausible: the combinations of a `group` and a `condition` that the table all but lacks,
            with the rows `seen` and `expected`.
        flip_shares: the rows that flip with every twin, with plausible twins only, and with each
            attribute changed alone.
        plausible: for each part that has pairs, whether each of its twins is plausible.
        rules: a row for each `rule`, with its `population` (rows, near or space). On the held-out
            half: the `tests` that it covers, those `found`, their `ratio` with its 95% interval
            `lower` to `upper`, the `overall` ratio, and its `share` of all flips. It `favors` and
            `disfavors` groups; `gain` and `lose` count who would as some twin.
        explanation: `explain` for one pair, a real and plausible one if there is any.
        proxies: a row for each `attribute` and `column`: how much it `reveals`, and a `clue`.
        certificate_person: `real` and `ids` for the certificate's pair, as the others have them.
        reasons: for each part that is None, why it did not run.
        redacted: for each note and reason, its wording in a report without examples.
        settings: with the arguments, each input file's name and SHA-256 (`table_file`,
            `model_file`), if it came from `read_table`, `load` or `load_model` and is unchanged,
            and the installed versions of the model's `libraries`.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german", protected="sex")
        >>> result = fb.audit(fb.train(data, "dt"), data, only="groups")
        >>> result.verdicts["groups"].tolist(), result.flips, result.reasons["flips"]
        (['sex'], None, 'That was not asked for.')
    """

    @cached_property
    def _checks(self) -> list[Check]:
        return checks_of(self, self._redaction(False))

    @property
    def checks(self) -> pd.DataFrame:
        """A row for each `check` and way of forming `groups`.

        It has the `figure` with its 95% interval from `lower` to `upper`, the `limit`, the
        `verdict`, and a `detail` in words. A check that applies and did not run is undecided.
        """
        return pd.DataFrame(self._checks)

    @property
    def verdict(self) -> Verdict:
        """The worst among `checks`: passes, undecided or fails."""
        return worst(self._checks).verdict

    @property
    def verdicts(self) -> pd.DataFrame:
        """The selection ratio and its two groups: for each attribute, then for all together."""
        return self._verdicts(least_rows=0)

    def _verdicts(self, least_rows: int) -> pd.DataFrame:
        is_assumed = self.groups is not None and self.groups.assumes_favorable
        return verdict_table(self.breakdowns, math.inf if is_assumed else least_rows)

    @property
    def headline(self) -> str:
        return Message(verdict_text(self, self._checks), " ", worst(self._checks).detail)

    @checked
    def to_dict(
        self, max_pairs: Annotated[int | None, Count(0)] = 100, *, examples: bool = False
    ) -> dict[str, Any]:
        """The result as values that `json.dumps` takes.

        Args:
            max_pairs: with examples, how many pairs of each part to keep; None keeps all.
            examples: True adds the pairs, and all else that could point to one person.
        """
        most = max_pairs if examples else 0
        values = self._as_dict(
            flips=self.flips and self.flips.to_dict(most),
            decision_flips=self.decision_flips and self.decision_flips.to_dict(most),
            search=self.search and self.search.to_dict(most),
            plausible={part: flags.iloc[:most] for part, flags in self.plausible.items()},
            verdict=self.verdict,
            checks=self.checks,
            verdicts=self._verdicts(self._redaction(examples).least_rows),
        )
        del values["redacted"], values["certificate_person"]
        return values if examples else without_people(values, self, self._redaction(False))

    @checked
    def to_html(self, path: str | os.PathLike[str], examples: bool = False) -> None:
        """Write the report as one page that works offline and prints.

        Args:
            path: the file to write.
            examples: True adds some people's rows, and all else that could point to one.
        """
        settings = self.settings
        recorded = "Scores" if self.of_scores else "Decisions"
        subject = settings.get("model") or f"{recorded} recorded in {words(settings['decisions'])}"
        subject += f", on {plural(settings['rows'], 'row')}"
        if "table_file" in settings:
            subject += f" of {settings['table_file']['name']}"
        subject += f", by {series(settings['protected'])}"
        verdict = self.verdict
        write_page(
            path,
            self,
            title="Fairness audit",
            subject=subject,
            badge=(verdict.capitalize(), "the worst of the checks", TONES[verdict]),
            opening=self.opening(examples),
            sections=self.sections(examples),
            remark="This page holds real people's rows." * examples,
        )

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write every pair that any part found, with people's rows and ids.

        The columns are `source` (the part), `origin` (real or generated), the Dataset's `id`, `row`
        (the table's index), `decision` and `twin decision`, `twin is plausible`, the features, and
        `twin NAME` for each protected column that changes. Under a tolerance, pairs have a `score`,
        `twin score` and `difference`, and only those of `decision_flips` have decisions. The file
        is UTF-8. Text that a spreadsheet would run as a formula gets a leading apostrophe.

        Args:
            path: the file to write.
        """
        write_text(path, pairs_csv(self), "utf-8-sig")

    @checked
    def report(self, *, examples: bool = False) -> "Report":
        """The report, to `print` or to end a cell with.

        Args:
            examples: True adds some people's rows, and all else that could point to one.
        """
        return Report(self.blocks(examples=examples))

    def worded(self, spell: Spelling) -> Self:
        """A copy whose notes and reasons name parameters as `spell` does, such as by flags."""
        return replace(
            self,
            notes=tuple(worded(note, spell) for note in self.notes),
            reasons={part: worded(reason, spell) for part, reason in self.reasons.items()},
            redacted=self.redacted
            | {worded(text, spell): worded(rest, spell) for text, rest in self.redacted.items()},
        )

    def opening(self, examples: bool = False) -> list[Block]:
        """The verdict, what was audited, and the findings. `examples`: see `to_html`."""
        redaction = self._redaction(examples)
        checks = checks_of(self, redaction) if examples else self._checks
        return opening(self, checks, redaction)

    def sections(self, examples: bool = False) -> list[Section]:
        """The evidence for the findings. `examples`: see `to_html`."""
        return sections(self, self._redaction(examples))

    def _redaction(self, examples: bool) -> Redaction:
        return Redaction(
            self.redacted, self.settings.get("least_rows", FEW_PEOPLE), examples=examples
        )

    def detail_blocks(self) -> list[Block]:
        return self.blocks()

    def blocks(self, *, examples: bool = False) -> list[Block]:
        blocks = self.opening(examples)
        for section in self.sections(examples):
            blocks += [Heading(section.title), *section.blocks]
        return blocks

    def draw(self, ax: "Axes") -> None:
        parts = (getattr(self, name) for name in ("scores", *PARTS))
        if first := next((part for part in parts if isinstance(part, Result)), None):
            first.draw(ax)


@dataclass(frozen=True, repr=False)
class Report:
    """An audit's report, which shows itself as text or as HTML."""

    blocks: list[Block]

    def __repr__(self) -> str:
        return as_text(self.blocks)

    def _repr_html_(self) -> str:
        return as_html(self.blocks)
