"""The parts of an audit, and what follows from them. The report is written from these."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from fairbench.core.result import Result
from fairbench.group.gap_result import GapExplanation
from fairbench.group.result import GroupResult
from fairbench.group.score_result import ScoreResult
from fairbench.individual.certify import Certificate
from fairbench.individual.flips import FlipResult
from fairbench.individual.search_result import SearchResult
from fairbench.reporting.breakdowns import Breakdown, breakdowns_of
from fairbench.reporting.explain import Explanation

PARTS = {
    "groups": "the groups' rates",
    "network": "verified rates",
    "causes": "the columns' parts in the gap",
    "flips": "flips",
    "implausible": "implausible twins",
    "search": "the search",
    "rules": "rules",
    "explanation": "the explanation of a pair",
    "proxies": "proxies",
    "certificate": "the whole space",
}
WITH_PAIRS = ("flips", "decision_flips", "search", "certificate")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class AuditParts(Result):
    """An audit's figures, without the report on them. `AuditResult` describes the fields."""

    groups: GroupResult | None = None
    scores: ScoreResult | None = None
    network: GroupResult | None = None
    causes: dict[Any, GapExplanation] | None = None
    flips: FlipResult | None = None
    decision_flips: FlipResult | None = None
    implausible: pd.DataFrame | None = None
    flip_shares: pd.DataFrame | None = None
    plausible: dict[str, pd.Series] = field(default_factory=dict)
    search: SearchResult | None = None
    rules: pd.DataFrame | None = None
    explanation: Explanation | None = None
    proxies: pd.DataFrame | None = None
    certificate: Certificate | None = None
    pooled: Certificate | None = None
    certificate_person: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, str]
    redacted: dict[str, str] = field(default_factory=dict)

    @cached_property
    def breakdowns(self) -> list[Breakdown]:
        """The groups' rates by each protected attribute, and then by all together."""
        return [] if self.groups is None else breakdowns_of(self.groups, self.network)

    @property
    def of_scores(self) -> bool:
        """Whether groups are compared by scores, since nothing makes decisions of them."""
        return bool(self.settings.get("of_scores"))

    @property
    def blind(self) -> bool:
        """Whether the model is known not to use any protected column."""
        twins = [
            part for part in (self.flips, self.decision_flips, self.search) if part is not None
        ]
        unused = self.certificate is not None and self.certificate.method == "unused"
        found = any(part.found for part in twins)
        return not found and (unused or any(part.caveat for part in twins))
