"""The result of `verify` for scores without a threshold."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Chart, Footnote, Mark, PageTable
from fairbench.core.result import Result, by_group
from fairbench.core.wording import amount, percent
from fairbench.group.metrics import Verdict
from fairbench.group.score_gaps import WidestGap
from fairbench.tables.groups import group_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

THRESHOLD = "across thresholds"
GAP_COLUMNS = ["by", "measure", *WidestGap._fields, "rows", "verdict", "reason"]
_SHOWN_GROUPS = 24
_MEASURES = {"mean": "mean score", "error": "mean error", "absolute error": "mean absolute error"}
_WORST_FIRST: tuple[Verdict, ...] = ("fails", "undecided", "passes")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ScoreResult(Result):
    """Each group's scores on the table's rows, and how far apart the groups lie.

    Attributes:
        means: for each group its `rows` and `mean` score. Where the target is on the scores' scale,
            also its `labeled` rows, their `true_mean`, the mean `error` (score minus truth), the
            mean `absolute_error` and the `rmse`. Names that end in `_lower` and `_upper` give 95%
            intervals.
        gaps: a row for each `measure` and way of grouping (`by`): the widest gap as `figure`, its
            95% interval from `lower` to `upper`, and the groups that are `highest` and `lowest`,
            with their `high` and `low` figures and the smaller one's `rows`. The measure "across
            thresholds" compares the shares that reach a score. It has the `threshold` at which
            that gap is widest, a `verdict`, and any further `reason` for it.
        curves: for up to six groups, the share at or above the threshold that names each column.
        target_spread: the standard deviation of the true values.

    Example:
        >>> import fairbench as fb
        >>> data = fb.Dataset(fb.load("ricci").frame, protected="Race", decisions="Combine")
        >>> result = fb.verify(None, data)
        >>> result.means["mean"].round(1).to_dict(), round(result.threshold_gap, 2)
        ({'B': 63.7, 'H': 65.3, 'W': 72.7}, 0.43)
    """

    means: pd.DataFrame
    gaps: pd.DataFrame
    curves: pd.DataFrame
    target_spread: float

    def gap(self, measure: str) -> pd.Series:
        """A measure's row of `gaps` for all attributes together; NaN if there is none."""
        rows = self.gaps[self.gaps["measure"] == measure]
        if len(self.settings["protected"]) > 1:
            rows = rows[rows["by"].str.endswith(" together")]
        return rows.iloc[-1] if len(rows) else pd.Series(np.nan, GAP_COLUMNS)

    @property
    def mean_gap(self) -> float:
        """The highest group's mean score minus the lowest."""
        return float(self.gap("mean")["figure"])

    @property
    def threshold_gap(self) -> float:
        """The widest gap between two groups' shares at or above any one threshold."""
        return float(self.gap(THRESHOLD)["figure"])

    @property
    def verdict(self) -> Verdict:
        """On the gap across thresholds: the worst by each attribute, and by all together."""
        return next((v for v in _WORST_FIRST if v in set(self.gaps["verdict"])), "undecided")

    @property
    def headline(self) -> str:
        judged = self.gaps[self.gaps["verdict"] == self.verdict]
        if judged.empty and self.stopped_by != "done":
            return "Undecided: the count ended before two groups had a score."
        if judged.empty:
            return "Undecided: there are fewer than two groups to compare."
        rows = self.gaps[self.gaps["by"] == judged["by"].iloc[-1]].set_index("measure", drop=False)
        sentences = (self.sentence(rows.loc[measure]) for measure in ("mean", THRESHOLD))
        return " ".join([*sentences, f"Verdict: {self.verdict}."])

    def sentence(self, gap: pd.Series, least_rows: int = 0) -> str:
        """A row of `gaps` in words; without names and scores if a group has under `least_rows`."""
        if gap["rows"] < least_rows:
            return f"The gap is widest for a group of fewer than {least_rows} rows."
        highest, lowest = (f"the group “{name}”" for name in gap[["highest", "lowest"]])
        said = percent if gap["measure"] == THRESHOLD else amount
        high, low, figure, lower, upper = map(said, gap[["high", "low", *WidestGap._fields[:3]]])
        figure += f" (allowing for chance, {lower} to {upper})"
        if gap["measure"] != THRESHOLD:
            what = self.settings["score"] if gap["measure"] == "mean" else gap["measure"]
            means = f"{high} in {highest} and {low} in {lowest}"
            return f"The mean {what} is {means}: a gap of {figure}."
        return (
            f"Across all thresholds the gap is widest at {amount(gap['threshold'])}, which {high} "
            f"of {highest} reach and {low} of {lowest}. That gap is {figure}, and must be at most "
            f"{100 * self.settings['max_threshold_gap']:g}%. {gap['reason']}"
        ).rstrip()

    def to_dict(self) -> dict[str, Any]:
        shares = pd.DataFrame({"shares": list(self.curves.to_numpy())}, self.curves.index)
        curves = {"thresholds": self.curves.columns, "groups": by_group(shares)}
        figures = {name: getattr(self, name) for name in ("mean_gap", "threshold_gap", "verdict")}
        return self._as_dict(means=by_group(self.means), curves=curves, **figures)

    def detail_blocks(self) -> list[Block]:
        largest = np.argsort(-self.means["rows"].to_numpy(), kind="stable")[:_SHOWN_GROUPS]
        remark = " (the largest)" * (len(largest) < len(self.means))
        return self.tables(self.means.iloc[np.sort(largest)], remark)

    def tables(self, means: pd.DataFrame, remark: str, least_rows: int = 0) -> list[Block]:
        """Some rows of `means`, and the gaps between groups of at least `least_rows` rows."""
        blocks: list[Block] = []
        if len(means := means[means["rows"] > 0]):
            title = f"Mean {self.settings['score']}, by group{remark}:"
            blocks.append(_chart(title, means, "mean", {"rows": means["rows"].map("{:,}".format)}))
        if "error" in means and len(means := means[means["labeled"] >= max(least_rows, 1)]):
            names = {"true mean": "true_mean", "absolute error": "absolute_error", "RMSE": "rmse"}
            further = {title: means[name].map(amount) for title, name in names.items()}
            blocks.append(_chart(f"Score minus true value{remark}:", means, "error", further))
        if len(gaps := self.gaps[self.gaps["rows"] >= least_rows]):
            rows = []
            for gap in gaps.itertuples():
                said = percent if gap.measure == THRESHOLD else amount
                span = f"{said(gap.lower)} to {said(gap.upper)}"
                what = _MEASURES.get(gap.measure, gap.measure)
                rows.append((what, gap.by, gap.highest, gap.lowest, said(gap.figure), span))
            columns = ["gap in", "by", "highest", "lowest", "gap", "95% interval"]
            meaning = "Wherever a threshold is set on these rows, no two groups' shares above it "
            meaning += "differ by more than the gap across thresholds."
            blocks += [PageTable("Gaps:", pd.DataFrame(rows, columns=columns)), Footnote(meaning)]
        return blocks

    def draw(self, ax: "Axes") -> None:
        """Each group's share at or above every threshold, with the widest gap marked."""
        from fairbench.core import style

        thresholds = self.curves.columns.to_numpy(dtype=float)
        curves = zip(group_names(self.curves.index), self.curves.to_numpy(), strict=True)
        for (name, shares), color in zip(curves, style.COLORS, strict=False):
            ax.step(thresholds, 100 * shares, color=color, linewidth=2, label=style.literal(name))
        if not np.isnan(self.threshold_gap):
            gap = self.gap(THRESHOLD)
            label = f"widest gap: {percent(gap['figure'])} at {amount(gap['threshold'])}"
            ends = 100 * gap["low"], 100 * gap["high"]
            ax.plot([gap["threshold"]] * 2, ends, "_-", color=style.BLACK, label=label)
        ax.set(ylim=(0, 102), ylabel="Share of the group at or above it, in %")
        ax.set_xlabel(style.literal(f"Threshold on the {self.settings['score']}"))
        ax.xaxis.set_major_formatter("{x:,.10g}")
        if len(self.curves):
            ax.legend(frameon=False, loc="best", fontsize="small")


def _chart(title: str, means: pd.DataFrame, name: str, further: dict[str, pd.Series]) -> Chart:
    """One of the means with its interval, beside some `further` columns."""
    middle, lower, upper = means[[name, f"{name}_lower", f"{name}_upper"]].to_numpy().T
    ends = zip(lower, upper, strict=True)
    spans = [f"{amount(a)} to {amount(b)}" if np.isfinite(b) else "unknown" for a, b in ends]
    table = {"group": group_names(means.index)} | {k: v.tolist() for k, v in further.items()}
    table |= {name: [amount(x, signed=name == "error") for x in middle], "95% interval": spans}
    drawn = np.concatenate([middle, lower, upper, [0.0] * (name == "error")])
    low, high = np.quantile(drawn[np.isfinite(drawn)], [0, 1])
    margin, line = (high - low) / 20 or 1.0, 0.0 if name == "error" else None
    marks = list(map(Mark, middle, zip(lower, upper, strict=True)))
    legend = f"Dot and line: the mean and its interval, on an axis from {amount(low - margin)} to "
    legend += amount(high + margin) + ("." if line is None else ". Dashes: no error.")
    return Chart(
        title, pd.DataFrame(table), marks, low - margin, high + margin, line, legend=legend
    )
