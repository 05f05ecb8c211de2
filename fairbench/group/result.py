"""The result of `verify`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block
from fairbench.core.errors import InputError, unknown
from fairbench.core.messages import Parameter
from fairbench.core.ranges import Choice
from fairbench.core.result import Result, by_group, plain
from fairbench.core.settings import checked
from fairbench.core.wording import words
from fairbench.group.alike_blocks import (
    controlled_blocks,
    controlled_text,
    score_blocks,
    well_matched,
)
from fairbench.group.gap_result import GapExplanation
from fairbench.group.headline import ABOUT, headline
from fairbench.group.metrics import MEANINGS, Verdict, compared_groups, why_undefined
from fairbench.group.rate_blocks import GUARANTEES, rate_blocks
from fairbench.group.wording import decision_words
from fairbench.ssat import Formula
from fairbench.tables.groups import group_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHOWN_GROUPS = 24


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GroupResult(Result):
    """Each group's probability of the favorable label, and the metrics over the groups.

    The metrics cover the groups in `compared`. One that is NaN has its reason in `undefined`.
    "Positive" means a favorable label. A group's undefined error rate is left out of that gap, and
    so is a precision whose bounds run from 0 to 1. Between proven bounds, `rate` is their middle,
    and the metrics are taken there.

    Attributes:
        rates: one row per group. `rate` lies between `lower` and `upper`: for counted rows, exact
            intervals that hold together with 95% confidence.
            `counted` is `favored` / `rows`, with its own exact 95% interval. Where there are
            labels, `true_positive_rate`, `false_positive_rate` and `precision` follow; for a
            population, each with `_lower` and `_upper` after its name and `counted_` before it.
            Their counts are `positives`, `true_positives`, `negatives` and `false_positives`.
            `no_decision` counts rows whose recorded decision is empty, or that got no answer.
        disparate_impact: the lowest rate over the highest.
        disparate_impact_bounds: for counted rows its 95% interval; for a population, its range over
            all rates between `lower` and `upper`.
        statistical_parity_difference: the highest rate minus the lowest.
        equal_opportunity_difference: that gap in true-positive rates.
        equalized_odds_difference: the larger of that, and the gap in false-positive rates.
        predictive_parity_difference: the gap in precision.
        most_favored, least_favored: keys of `rates`; None if no group has a rate, or if the
            favorable label was only assumed.
        verdict: passes or fails where that whole range lies on one side of `min_ratio`, unless
            `reason` says otherwise.
        reason: what bears on the verdict besides the ratio, in sentences; mostly empty.
        subgroups: small groups, and values inside a band, that stand out from all other rows. A
            row has the `group` in words, the columns that it is `by`, its `rows`, `favored` and
            `rate`, the `others_rate`, a bound `ratio_at_most`, and a `verdict`.
        rejection_subgroups: with `min_rejection_ratio`, the same for the other decisions.
        class_rates: with three or more labels, the share of each group's rows that gets each.
        accuracy, baseline_accuracy: the share of right decisions in the table's rows, and that of
            always giving the commonest true label.
        reference: the group with which `controlled` and `scores` compare the others.
        controlled: with `controls`, a row for each group: its `matched` rows, which are alike to
            somebody of the reference group; their `rate`; the `reference_rate` of those alike; and
            the `difference`, between `lower` and `upper`.
        matching: its `population` and `guarantee`, and the `ranges` that numbers were cut into.
        explanation: with `explain`, each column's part in the gap between the counted rates.
        scores: for a model with scores other than 0 and 1, and a table with labels: each group's
            `auc`, and its mean `predicted` and `observed` share of favorable true labels. Its
            `calibration_gap` is that observed share minus the one of the reference group's people
            with the same scores. Both figures come with `_lower` and `_upper` after their names.
        calibration: for each group and `bin` of scores, the `rows`, the `predicted` share, and the
            `observed` one with its 95% interval. `predicted` is NaN for scores that are no
            probabilities.
        auc, auc_difference, calibration_difference: everybody's AUC, the highest group's minus the
            lowest, and the size of the widest calibration gap.
        guarantee: "exact" rates are counted, or computed to within 1e-9. "bounded" ones are proven.
            "estimated" ones are sampled, or are a count that ended early, or one of a model that
            answers at random or by its batch. "none" is for Justicia's coarse copy of the model.
        confidence: for sampled rates, the probability that all of their bounds hold.
        agreement: with Justicia's coarse bins, the share of rows that its copy decides alike.
        formulas: Justicia's formulas, by position in `rates`; see `formula`.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("ricci")
        >>> result = fb.verify(fb.train(data, "dt"), data)
        >>> result.rates["rate"].round(2).to_dict()
        {'B': 0.33, 'H': 0.26, 'W': 0.6}
    """

    rates: pd.DataFrame
    disparate_impact: float
    disparate_impact_bounds: tuple[float, float]
    statistical_parity_difference: float
    equalized_odds_difference: float
    equal_opportunity_difference: float
    predictive_parity_difference: float
    most_favored: Any
    least_favored: Any
    verdict: Verdict
    reason: str = ""
    subgroups: pd.DataFrame = field(default_factory=pd.DataFrame)
    rejection_subgroups: pd.DataFrame = field(default_factory=pd.DataFrame)
    class_rates: pd.DataFrame | None = None
    accuracy: float = np.nan
    baseline_accuracy: float = np.nan
    reference: Any = None
    controlled: pd.DataFrame | None = None
    matching: dict[str, Any] | None = None
    explanation: GapExplanation | None = None
    scores: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    auc: float = np.nan
    auc_difference: float = np.nan
    calibration_difference: float = np.nan
    confidence: float | None = None
    agreement: float | None = None
    formulas: Mapping[int, tuple[Formula, ...]] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        return headline(self)

    @property
    def controlled_difference(self) -> float:
        """The size of the widest gap among people alike; NaN without `controls`, or matches."""
        if self.controlled is None:
            return np.nan
        return float(well_matched(self)["difference"].abs().max())

    @property
    def controlled_text(self) -> str:
        """The clearest gap among people alike, in a sentence; empty without `controls`."""
        return "" if self.controlled is None else controlled_text(self)

    def to_dict(self) -> dict[str, Any]:
        values = self._as_dict(rates=by_group(self.rates), formulas=None, undefined=self.undefined)
        if self.class_rates is not None:  # nested, since a label may be "group"
            nested = pd.DataFrame({"rates": self.class_rates.to_dict("records")}, self.rates.index)
            values["class_rates"] = plain(by_group(nested))
        for name in ("controlled", "scores", "calibration"):
            if (table := getattr(self, name)) is not None:
                values[name] = plain(by_group(table))
        values["controlled_difference"] = plain(self.controlled_difference)
        del values["formulas"]
        return values

    @checked
    def formula(
        self, group: Any, bound: Annotated[str, Choice("lower", "upper")] = "lower"
    ) -> Formula:
        """The SSAT formula whose value is a group's rate, in the table's column names.

        Args:
            group: a key of `rates`. After learning, the most favored group has the ∃ formula and
                the least favored the ∀ one.
            bound: a linear model has one formula for the "lower" bound and one for the "upper".

        Example:
            >>> import fairbench as fb
            >>> data, rule = fb.load("ricci"), fb.Rules([[("Written", ">=", 70)]])
            >>> fb.verify(rule, data, population="pooled", method="enumeration").formula("W")
            R^0.5593 [Written ≥ 70],
            ([Written ≥ 70])
        """
        position = position_of(group, self.rates.index)
        if position not in self.formulas:
            raise InputError(
                f"No formula was kept for the group {words(group)}. ",
                Parameter("method", "'enumeration'"),
                " keeps one for each group, up to a million clauses in all, and ",
                Parameter("method", "'learning'"),
                " for the two extreme groups. A population with labels has none.",
            )
        return self.formulas[position][0 if bound == "lower" else -1]

    @property
    def compared(self) -> pd.DataFrame:
        """The rows of `rates` that count in the metrics; see `min_rows` in `verify`."""
        return self.rates[self._is_compared]

    @property
    def _is_compared(self) -> Any:
        return compared_groups(self.rates["rows"], self.settings["min_rows"])

    @property
    def assumes_favorable(self) -> bool:
        """Whether 1 or True was taken to be favorable, since the Dataset states no label."""
        return bool(self.settings.get("assumes_favorable"))

    @property
    def decision(self) -> str:
        """What the rates are of, in words: "favorable decision (yes)", or "decision 1"."""
        return decision_words(self.settings)

    @property
    def undefined(self) -> dict[str, str]:
        """For each metric that is NaN, why."""
        names = [name for name in MEANINGS if np.isnan(getattr(self, name))]
        has_labels = self.settings["target"] is not None
        return {name: why_undefined(name, self.compared, has_labels=has_labels) for name in names}

    @property
    def is_counted(self) -> bool:
        """Whether the rates are the table's own, and no verifier ran."""
        return (self.settings["population"], self.settings["method"]) == ("rows", "auto")

    @property
    def is_computed(self) -> bool:
        """Whether each rate is the middle of computed bounds, and no count or sample's share."""
        return not self.is_counted and self.guarantee != "estimated"

    @property
    def has_wide_bounds(self) -> bool:
        """Whether some computed bounds are too far apart for their middle to stand for the rate."""
        rates = self.compared
        return self.is_computed and bool((rates["upper"] - rates["lower"] > ABOUT).any())

    def shown_groups(self) -> Any:
        """The positions of all groups; or of very many, the headline's two and the largest."""
        rates = self.rates
        weight = rates["rows"].to_numpy(dtype=float, copy=True)
        compared = rates["rate"].where(self._is_compared).to_numpy()
        if not np.isnan(compared).all():
            weight[[np.nanargmin(compared), np.nanargmax(compared)]] = np.inf
        return np.sort(np.argsort(-weight, kind="stable")[:_SHOWN_GROUPS])

    def detail_blocks(self) -> list[Block]:
        return [*self.rate_blocks(), *self.cause_blocks(), *self.score_blocks()]

    def rate_blocks(self) -> list[Block]:
        """The rates and the metrics as they are shown."""
        return rate_blocks(self)

    def cause_blocks(self) -> list[Block]:
        """The `explanation` and the gaps among people alike, as far as they were asked for."""
        gap = self.explanation
        parts = [] if gap is None else [gap.headline, *gap.detail_blocks()]
        if parts and not self.is_counted:
            parts[0] = f"This is about the table's own rows. {parts[0]}"
        return [*parts, *controlled_blocks(self, self.shown_groups())]

    def score_blocks(self) -> list[Block]:
        """`scores` as it is shown; nothing if there are none."""
        return score_blocks(self, self.shown_groups())

    def plot_calibration(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the largest groups' `calibration` on `ax`, or on a new figure, and return that."""
        from fairbench.core.style import drawn
        from fairbench.group.plot import draw_calibration

        if (calibration := self.calibration) is None:
            raise InputError("Calibration takes scores other than 0 and 1, and a table's target.")
        return drawn(lambda axes: draw_calibration(axes, calibration), ax)

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style
        from fairbench.group.plot import draw_rates

        label = f"{self.settings['population']} population ({GUARANTEES[self.guarantee]})"
        rates = self.rates.iloc[self.shown_groups()]
        fails_by_ratio = self.verdict == "fails" and not self.reason
        subgroups = self.subgroups.head(0 if fails_by_ratio else 1)
        draw_rates(ax, rates, subgroups, self.decision, None if self.is_counted else label)
        if not np.isnan(self.disparate_impact):
            needed = self.settings["min_ratio"]
            line = 100 * needed * self.compared["rate"].max()
            label = f"{needed:g} × the highest rate"
            ax.axvline(line, color=style.RED, linestyle="--", linewidth=1.2, label=label)
        if len(rates) < len(self.rates):
            some = f"{len(rates)} of {len(self.rates):,} groups: the two extremes, and the largest"
            ax.set_xlabel(f"{ax.get_xlabel()}\n{some}")
        ax.set_xlim(left=0)
        style.legend_above(ax)


def position_of(group: Any, keys: pd.Index) -> int:
    """Where the group that a user names stands among `keys`."""
    wanted = tuple(group) if isinstance(group, list) else group

    def parts(key: Any) -> list[str]:
        return [words(part) for part in (key if isinstance(key, tuple) else [key])]

    spelled = [parts(key) for key in keys]
    if parts(wanted) not in spelled:
        if isinstance(group, str) and group in (names := group_names(keys)):
            return names.index(group)
        raise unknown("group", wanted, keys)
    return spelled.index(parts(wanted))
