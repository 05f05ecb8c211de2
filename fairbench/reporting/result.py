"""The result of `audit`."""

import datetime
import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairbench.core.blocks import Block, Heading, Section
from fairbench.core.errors import InputError, check_count, check_flag, show
from fairbench.core.paths import user_path
from fairbench.core.render import fragment
from fairbench.core.result import Result
from fairbench.core.wording import plural, series, words
from fairbench.group.metrics import Verdict
from fairbench.group.result import GroupResult
from fairbench.individual.certify import Certificate
from fairbench.individual.flips import FlipResult
from fairbench.individual.search_result import SearchResult
from fairbench.reporting import findings
from fairbench.reporting.explain import Explanation
from fairbench.reporting.parts import PARTS
from fairbench.reporting.redaction import Discretion
from fairbench.reporting.sections import sections
from fairbench.reporting.spreadsheet import pairs_csv
from fairbench.reporting.verdicts import View, overall, verdict_table, views_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AuditResult(Result):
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
    """

    groups: GroupResult | None = None
    network: GroupResult | None = None
    flips: FlipResult | None = None
    implausible: pd.DataFrame | None = None
    flip_shares: pd.DataFrame | None = None
    plausible: dict[str, pd.Series] = field(default_factory=dict)
    search: SearchResult | None = None
    rules: pd.DataFrame | None = None
    explanation: Explanation | None = None
    proxies: pd.DataFrame | None = None
    certificate: Certificate | None = None
    reasons: dict[str, str]

    @property
    def verdict(self) -> Verdict | None:
        """The worst of `verdicts`; None if the groups were not counted."""
        return overall(self.views) if self.groups else None

    @property
    def verdicts(self) -> pd.DataFrame:
        """The counted rows' ratio and verdict: for each attribute, then for all together."""
        return verdict_table(self.views)

    @property
    def headline(self) -> str:
        texts = [own.headline for own in (self.flips, self.search, self.certificate) if own][:1]
        if worst := [view for view in self.views if view.verdict == self.verdict]:
            card = findings.group_card(self, worst[0], Discretion(True, self.settings))
            texts.insert(0, f"{card.title} {card.body}")
        ended = self.stopped_by != "done" and all(getattr(self, own) is None for own in PARTS)
        other = "ended before any part was done" if ended else "judged neither groups nor twins"
        return " ".join(texts) or f"The audit {other}."

    def to_dict(self, max_pairs: int | None = 100) -> dict[str, Any]:
        """The result as values that `json.dumps` takes, with each part's first pairs."""
        if max_pairs is not None:
            check_count("max_pairs", max_pairs, 0)
        pairs = {"flips": self.flips, "search": self.search}
        return self._as_dict(
            **{name: own and own.to_dict(max_pairs) for name, own in pairs.items()},
            plausible={name: own.iloc[:max_pairs] for name, own in self.plausible.items()},
            verdict=self.verdict,
            verdicts=self.verdicts,
        )

    def to_html(self, path: str | os.PathLike[str], examples: bool = True) -> None:
        """Write the report as one page that works offline and prints.

        Args:
            examples: False leaves out every person's row, and whatever could point to one.
        """
        check_flag("examples", examples)
        settings = self.settings
        subject = settings.get("model") or f"Decisions recorded in {words(settings['decisions'])}"
        subject += f", on {plural(settings['rows'], 'row')}, by {series(settings['protected'])}"
        versions = ", ".join(f"{name} {number}" for name, number in self.versions.items())
        record = "" if examples else "Examples, and groups of very few people, are left out. "
        record += (
            f"The audit took {self.seconds:.1f} s of the {settings['max_seconds']:g} allowed, "
        )
        record += f"with seed {self.seed}. Data fingerprint {self.data_hash}. Made with {versions}."
        record += f" Page written on {datetime.date.today()}."
        tone = findings.TONES.get(self.verdict or "")
        text = fragment(
            "fairbench.reporting/page.jinja",
            "page",
            subject,
            self.verdict,
            tone,
            self.opening(examples),
            self.sections(examples),
            record,
        )
        _write(path, text, "utf-8")

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write every pair, one a row. Text that a spreadsheet would run gets an apostrophe."""
        parts = {"flips": self.flips, "search": self.search, "certificate": self.certificate}
        if not (sources := {name: own for name, own in parts.items() if own is not None}):
            raise InputError(f"The audit has no pairs to write. {self.reasons['flips']}")
        _write(path, pairs_csv(sources, self.plausible), "utf-8-sig")

    @property
    def views(self) -> list[View]:
        return [] if self.groups is None else views_of(self.groups, self.network)

    @property
    def blind(self) -> bool:
        """Whether the model is known not to use any protected column."""
        if self.certificate is not None and self.certificate.method == "unused":
            return True
        return any(own is not None and own.caveat for own in (self.flips, self.search))

    def opening(self, examples: bool = True) -> list[Block]:
        return findings.opening(self, Discretion(examples, self.settings))

    def sections(self, examples: bool = True) -> list[Section]:
        return sections(self, Discretion(examples, self.settings))

    _opening, _sections = opening, sections

    def detail_blocks(self) -> list[Block]:
        return self.blocks()

    def blocks(self, *, examples: bool = True) -> list[Block]:
        blocks = self.opening(examples)
        for section in self.sections(examples):
            blocks += [Heading(section.title), *section.blocks]
        return blocks

    def draw(self, ax: "Axes") -> None:
        parts = (getattr(self, name) for name in PARTS)
        if first := next((own for own in parts if isinstance(own, Result)), None):
            first.draw(ax)


def _write(path: str | os.PathLike[str], text: str, encoding: str) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's path, such as 'report.html', not {show(path)}.")
    try:
        user_path(path).write_bytes(text.encode(encoding, "backslashreplace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
