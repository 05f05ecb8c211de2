"""The result of `explain_gap`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Chart, Footnote, Mark
from fairbench.core.result import Result, by_group
from fairbench.core.wording import percent, plural, series, words
from fairbench.group.wording import decision_words, points, points_span
from fairbench.tables.groups import group_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN, _NAMED = 12, 3


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GapExplanation(Result):
    """The gap between two groups' rates, and each column's part in it.

    Attributes:
        rates: the two groups, with their `rows`, `favored` and `rate`.
        gap: the first one's rate minus the second's.
        gap_bounds: its 95% interval.
        contributions: a row for each `column`, the largest `contribution` first. They add up to
            `gap`, and one of the other sign narrows it. Each has a 95% interval from `lower` to
            `upper`, and says whether the column is `protected`, and `read` by the model. They are
            NaN if the work ended before the first walks were done.
        walks: the size of the sample.

    Example:
        >>> import fairbench as fb
        >>> result = fb.explain_gap(fb.Rules([[("Written", ">=", 70)]]), fb.load("ricci"))
        >>> result.contributions["contribution"].round(2).tolist()[0], round(result.gap, 2)
        (0.31, 0.31)
    """

    rates: pd.DataFrame
    gap: float
    gap_bounds: tuple[float, float]
    contributions: pd.DataFrame
    walks: int

    @property
    def headline(self) -> str:
        return f"{self.gap_text} {self.causes_text}"

    @property
    def gap_text(self) -> str:
        """The two rates and their gap, in a sentence."""
        names, rates = group_names(self.rates.index), map(percent, self.rates["rate"])
        recipients = map("{} of the group {}".format, rates, names)
        chance = ", which chance could explain" * (self.gap_bounds[0] <= 0 <= self.gap_bounds[1])
        return (
            f"The {decision_words(self.settings)} goes to {' and to '.join(recipients)}: a gap of "
            f"{points(abs(self.gap), signed=False)} points{chance * (self.gap != 0)}."
        )

    @property
    def causes_text(self) -> str:
        """The columns that have a part in the gap beyond chance, in a sentence or two."""
        if self.contributions["contribution"].isna().any():
            return "The work ended before it was split among the columns."
        widening, narrowing = (
            [
                f"{words(row.column)} ({points(abs(row.contribution), signed=False)})"
                for row in self.beyond_chance(widening=side).head(_NAMED).itertuples()
            ]
            for side in (True, False)
        )
        sides = {"widens": widening, "narrows": narrowing}
        sentences = [
            f"The use of {series(some)} {verb} it." for verb, some in sides.items() if some
        ]
        return " ".join(sentences) or "No single column's part in it is beyond chance."

    def beyond_chance(self, *, widening: bool = True) -> pd.DataFrame:
        """The `contributions` whose whole interval is on the gap's side of 0, or on the other."""
        table = self.contributions
        return table[table["lower"] > 0 if (self.gap >= 0) == widening else table["upper"] < 0]

    def _shown(self) -> pd.DataFrame:
        """The largest parts that are not 0, and the others as one."""
        table = self.contributions[self.contributions["contribution"].abs() > 0]
        names = zip(map(words, table["column"]), table["protected"], strict=True)
        table = table.assign(column=[name + " (protected)" * flag for name, flag in names])
        if len(table) <= _SHOWN + 1:
            return table
        rest = table.iloc[_SHOWN:]
        others = {"column": f"{len(rest):,} others", "contribution": rest["contribution"].sum()}
        return pd.concat([table.iloc[:_SHOWN], pd.DataFrame([others])], ignore_index=True)

    def chart(self, title: str = "Each column's part in the gap, in points:") -> list[Block]:
        """The contributions as they are shown; nothing if there are none."""
        if (shown := self._shown()).empty:
            return []
        parts, spans = shown["contribution"], shown[["lower", "upper"]].to_numpy()
        table = {"column": shown["column"], "part": list(map(points, parts))}
        table["95% interval"] = [points_span(*span) for span in spans]
        marks = [
            Mark(part, (part, part) if np.isnan(low) else (low, high), None, "faint" * is_open)
            for part, (low, high) in zip(parts, spans, strict=True)
            for is_open in [not (low > 0 or high < 0)]
        ]
        reach = 1.05 * float(np.nanmax(np.abs([*spans.ravel(), *parts, 0.01])))
        legend = "The middle line is 0. A faint part is within chance."
        return [Chart(title, pd.DataFrame(table), marks, -reach, reach, legend=legend)]

    def detail_blocks(self) -> list[Block]:
        first, second = group_names(self.rates.index)
        about = f"The parts add up to the rate of {first} minus that of {second}, "
        about += f"{points(self.gap)} points (95% interval {points_span(*self.gap_bounds)}). They "
        about += f"are Shapley values, estimated from {plural(self.walks, 'walk')}"
        about += "." if self.stopped_by == "done" else ", after which the work ended early."
        if idle := int((self.contributions["contribution"] == 0).sum()):
            about += f" Left out, with a part of 0: {plural(idle, 'column')}."
        about += " A part says what the model acts on, not whether that is justified."
        return [*chart, Footnote(about)] if (chart := self.chart()) else []

    def to_dict(self) -> dict[str, Any]:
        return self._as_dict(rates=by_group(self.rates))

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        shown = self._shown()
        part, lower, upper = 100 * shown[["contribution", "lower", "upper"]].to_numpy(float).T
        colors = [style.BLUE if is_clear else style.GRAY for is_clear in (lower > 0) | (upper < 0)]
        places = np.arange(len(shown))
        ax.barh(places, part, 0.6, color=colors)
        ax.hlines(places, lower, upper, color=style.BLACK, linewidth=1.2)
        ax.axvline(0, color=style.BLACK, linewidth=0.8)
        ax.set_yticks(places, list(map(style.literal, shown["column"])))
        ax.set_ylim(max(len(shown), 1) - 0.5, -0.5)
        ax.grid(False, axis="y")
        groups = " minus ".join(group_names(self.rates.index))
        label = f"Part in the gap of {points(self.gap)} points, with 95% interval\n({groups})"
        ax.set_xlabel(style.literal(label))
