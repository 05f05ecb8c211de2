"""The result of `verify`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.errors import InputError, unknown
from fairbench.core.messages import Message, Parameter
from fairbench.core.ranges import Choice
from fairbench.core.result import Result, by_group
from fairbench.core.settings import checked
from fairbench.core.wording import percent, plural, series, words
from fairbench.group.metrics import Verdict, metrics_of, reaches
from fairbench.group.populations import POPULATIONS
from fairbench.group.task import EXACT
from fairbench.ssat import Formula

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_GROUPS = 24
_ABOUT = 0.02  # the widest bounds whose middle is called "about" the rate
_GUARANTEES = {"exact": "exact", "bounded": "proven", "estimated": "sampled", "none": "unproven"}
_METRICS = {
    "disparate_impact": "lowest rate / highest rate",
    "statistical_parity_difference": "highest rate - lowest rate",
    "equalized_odds_difference": "the larger gap in true-positive or false-positive rates",
    "equal_opportunity_difference": "the gap in true-positive rates",
    "predictive_parity_difference": "the gap in how often a favorable decision is right",
}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GroupResult(Result):
    """Each group's probability of the favorable label, and the metrics over the groups.

    A metric is NaN where it is undefined, and leaves out groups of fewer than `min_rows` rows.

    Attributes:
        rates: one row per group. `rate` lies between `lower` and `upper`, on which the verdict
            rests: for counted rows, exact intervals that hold together with 95% confidence.
            `counted` is `favored` / `rows`, with its own exact 95% interval. Where there are
            labels, `true_positive_rate`, `false_positive_rate` and `precision` follow; for a
            population, each with `_lower` and `_upper` after its name and `counted_` before it.
        disparate_impact: the lowest rate over the highest.
        disparate_impact_bounds: its range over all rates between `lower` and `upper`.
        statistical_parity_difference: the highest rate minus the lowest.
        equal_opportunity_difference: that gap in true-positive rates.
        equalized_odds_difference: the larger of that, and the gap in false-positive rates.
        predictive_parity_difference: the gap in precision.
        most_favored, least_favored: keys of `rates`; None if no group has a rate.
        verdict: passes or fails where that whole range lies on one side of `min_ratio`.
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
    confidence: float | None = None
    agreement: float | None = None
    formulas: Mapping[int, tuple[Formula, ...]] = field(default_factory=dict)

    @property
    def headline(self) -> str:
        known = self.compared.dropna(subset="rate")
        people = POPULATIONS[self.settings["population"]].people
        cut_short = not self.is_counted and self.stopped_by != "done"
        if len(known) < 2 and cut_short:
            return "Undecided: the verification ended before two groups had a rate."
        if len(known) < 2:
            return "Undecided: there are fewer than two groups to compare."
        decision = f"favorable decision ({self._favorable})"
        if np.isnan(self.disparate_impact):
            nobody = "nobody" if self.is_counted else f"nobody among {people}"
            gets = "gets" if self.is_counted or self.guarantee == "exact" else "is known to get"
            return f"Undecided: {nobody} {gets} the {decision}."
        the = "The" if self.is_counted else f"Among {people}, the"
        copy = " of the model's coarse copy" if self.guarantee == "none" else ""
        text = f"{the} {decision}{copy} goes to {self._recipients(known, cut_short)}. "
        if cut_short and len(known) < self.compared["lower"].count():
            text += "Some groups were not reached. "
        return text + self._judgment()

    def _recipients(self, known: pd.DataFrame, cut_short: bool) -> str:
        """The lowest and the highest rate, each with its group."""
        rates = known["rate"]
        equal = rates.min() == rates.max()
        ends = [rates.argmin(), -1 if equal else rates.argmax()]  # two groups, even then
        low, high = (self._rate_text(known.iloc[end]) for end in ends)
        if equal and not cut_short and not self.has_wide_bounds:
            every = "every" if len(self.compared) == len(self.rates) else "every compared"
            return f"{low} of {every} group"
        least, most = map(words, known.index[ends])
        return f"{low} of the group {least} and to {high} of the group {most}"

    def _rate_text(self, row: pd.Series) -> str:
        """A group's rate, or its bounds where their middle would say too much."""
        if self.is_counted or (self._computed and row["upper"] - row["lower"] <= EXACT):
            return percent(row["rate"])
        if self._computed and row["upper"] - row["lower"] > _ABOUT:
            return f"between {percent(row['lower'])} and {percent(row['upper'])}"
        return f"about {percent(row['rate'])}"

    def _judgment(self) -> str:
        """The ratio against the required one."""
        min_ratio, impact = self.settings["min_ratio"], self.disparate_impact
        least, greatest = self.disparate_impact_bounds
        needed = f"the required {min_ratio:g}"
        span = f"from {ratio_text(least, min_ratio)} to {ratio_text(greatest, min_ratio)}"
        wide = self.has_wide_bounds
        ratio = f"The ratio, {f'somewhere {span}' if wide else ratio_text(impact, min_ratio)},"
        if self.verdict != "undecided":
            return f"{ratio} {self.verdict} {needed}."
        if reaches(least, min_ratio) == reaches(greatest, min_ratio):
            side = "reaches" if reaches(least, min_ratio) else "falls short of"
            why = "nothing is proven about the model"
            why = why if self.stopped_by == "done" else "the work ended early"
            return f"{ratio} {side} {needed}, but {why}, so the verdict is undecided."
        return (
            f"{'The ratio' if wide else ratio} could be anywhere {span} on this evidence, "
            f"so whether it reaches {needed} is undecided."
        )

    def to_dict(self) -> dict[str, Any]:
        values = self._as_dict(rates=by_group(self.rates), formulas=None)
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
        """The rows of `rates` that count in the metrics: groups of at least `min_rows` rows."""
        return self.rates[self.rates["rows"] >= self.settings["min_rows"]]

    @property
    def _favorable(self) -> str:
        return series(np.ravel(self.settings["favorable"]), "or")

    @property
    def is_counted(self) -> bool:
        """Whether the rates are the table's own, and no verifier ran."""
        return (self.settings["population"], self.settings["method"]) == ("rows", "auto")

    @property
    def _computed(self) -> bool:
        """Whether each rate is the middle of computed bounds, and no count or sample's share."""
        return not self.is_counted and self.guarantee != "estimated"

    @property
    def has_wide_bounds(self) -> bool:
        """Whether some computed bounds are too far apart for their middle to stand for the rate."""
        rates = self.compared
        return self._computed and bool((rates["upper"] - rates["lower"] > _ABOUT).any())

    @property
    def _heading(self) -> str:
        """What a table calls the population's numbers."""
        return "verified" if self.guarantee in ("exact", "bounded") else _GUARANTEES[self.guarantee]

    def _assurance(self) -> str:
        """What the verified rates can be relied on for."""
        population, method = self.settings["population"], self.settings["method"]
        text = f"Population: {population}. Method: {method}. "
        if self.rates["lower"].isna().any():
            text += "It finds only the most and the least favored group. "
        if self.guarantee == "estimated":
            risk = 1 - (self.confidence or 0)
            odds = f"a chance of {risk:.2g}" if risk < 1e-3 else f"a {percent(risk)} chance"
            text += f"The rates are estimated from samples, with at most {odds} that any lies "
            return text + "outside its bounds."
        if self.guarantee == "none":
            return text + "Nothing is proven about the model itself."
        text += "The rates are exact" if self.guarantee == "exact" else "The bounds are proven"
        return text + " for this population, which is not the table: compare the counted rates."

    def _shown(self) -> pd.DataFrame:
        """All groups; or of very many, the two that the headline names and the largest."""
        rates = self.rates
        weight = rates["rows"].to_numpy(dtype=float, copy=True)
        compared = rates["rate"].where(rates["rows"] >= self.settings["min_rows"]).to_numpy()
        if not np.isnan(compared).all():
            weight[[np.nanargmin(compared), np.nanargmax(compared)]] = np.inf
        return rates.iloc[np.sort(np.argsort(-weight, kind="stable")[:_SHOWN_GROUPS])]

    def detail_blocks(self) -> list[Block]:
        rates = self._shown()
        table = {
            "group": [words(key) for key in rates.index],
            "rows": rates["rows"].map("{:,}".format).tolist(),
        }
        if not self.is_counted:
            heading = "middle" if self.has_wide_bounds else self._heading
            table[heading] = ["-" if np.isnan(r) else percent(r) for r in rates["rate"]]
            if self.guarantee != "exact":
                table["bounds"] = _ranges(rates["lower"], rates["upper"])
        table["favored" if self.is_counted else "counted"] = rates["counted"].map(percent).tolist()
        table["95% interval"] = _ranges(rates["counted_lower"], rates["counted_upper"])
        if "ratio_to_reference" in rates:
            name = f"ratio to {words(self.settings['reference'])}"
            table[name] = rates["ratio_to_reference"].map(_decimal).tolist()
        title = "Counted" if self.is_counted else "Favored in this population, and counted"
        title += f" in the table's rows, by {series(self.settings['protected'])}"
        if len(rates) < len(self.rates):
            shown = f" ({len(rates)} of {plural(len(self.rates), 'group')}; "
            title = Message(title, shown, Parameter("rates", python="all are in .rates"), ")")
        assurance = [] if self.is_counted else [self._assurance()]
        return [*assurance, Table(Message(title, ":"), pd.DataFrame(table)), self.metrics_table()]

    def metrics_table(self) -> Table:
        """The metrics as they are shown, with those of the counted rates beside a population's."""
        names = list(_METRICS)[: None if "true_positive_rate" in self.rates else 2]
        table = {"metric": [name.replace("_", " ") for name in names]}
        heading = (
            "value"
            if self.is_counted
            else "at the middles"
            if self.has_wide_bounds
            else self._heading
        )
        table[heading] = [_decimal(getattr(self, name)) for name in names]
        if not self.is_counted:
            counted = self.compared.filter(regex="^counted")
            counted.columns = [name.removeprefix("counted_") for name in counted.columns]
            by_count = metrics_of(counted.rename(columns={"counted": "rate"}))
            table["counted"] = [_decimal(by_count[name]) for name in names]
        return Table("Metrics:", pd.DataFrame(table | {"meaning": [_METRICS[n] for n in names]}))

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        rates = self._shown()

        def dots(names: list[str], shift: float, label: str, **look: Any) -> None:
            middle, low, high = 100 * rates[names].to_numpy().T
            spans = np.maximum([middle - low, high - middle], 0)
            places = np.arange(len(rates)) + shift
            ax.errorbar(middle, places, xerr=spans, capsize=3, label=label, **look)

        shift = 0.0 if self.is_counted else 0.17
        if not self.is_counted:
            label = f"{self.settings['population']} population ({_GUARANTEES[self.guarantee]})"
            dots(["rate", "lower", "upper"], -shift, label, fmt="D", color=style.ORANGE, ms=5)
        counted = ["counted", "counted_lower", "counted_upper"]
        dots(counted, shift, "counted, with 95% interval", fmt="o", color=style.BLUE)
        if not np.isnan(self.disparate_impact):
            needed = self.settings["min_ratio"]
            line = 100 * needed * self.compared["rate"].max()
            label = f"{needed:g} × the highest rate"
            ax.axvline(line, color=style.RED, linestyle="--", linewidth=1.2, label=label)
        style.label_groups(ax, rates["rows"])
        ax.set_xlabel(f"Favorable decision: {style.literal(self._favorable)} (% of the group)")
        ax.set_xlim(left=0)
        style.legend_above(ax)


def _ranges(lower: pd.Series, upper: pd.Series) -> list[str]:
    def text(low: float, high: float) -> str:
        return "exact" if high - low <= EXACT else f"{percent(low)} to {percent(high)}"

    return ["-" if np.isnan(ends[0]) else text(*ends) for ends in zip(lower, upper, strict=True)]


def ratio_text(ratio: float, min_ratio: float) -> str:
    """A ratio with enough decimals to stay on its side of `min_ratio`."""
    texts = (f"{ratio:.{decimals}f}" for decimals in range(2, 17))
    side = reaches(ratio, min_ratio)
    return next((text for text in texts if reaches(float(text), min_ratio) == side), repr(ratio))


def _decimal(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:.3f}"


def position_of(group: Any, keys: pd.Index) -> int:
    """Where the group that a user names stands among `keys`."""
    wanted = tuple(group) if isinstance(group, list) else group

    def parts(key: Any) -> list[str]:
        return [words(part) for part in (key if isinstance(key, tuple) else [key])]

    spelled = [parts(key) for key in keys]
    if parts(wanted) not in spelled:
        raise unknown("group", wanted, keys)
    return spelled.index(parts(wanted))
