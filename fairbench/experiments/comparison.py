"""The result of `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.errors import check_choice
from fairbench.core.result import Result
from fairbench.core.wording import percent, plural, series
from fairbench.experiments.statistics import ALPHA, least_p, seeds_needed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MEASURES = {
    "tests": "tests",
    "found": "found",
    "ratio": "ratio",
    "regions": "regions",
    "queries": "queries",
    "seconds": "seconds",
    "regions_per_1000_queries": "regions per 1,000 queries",
    "found_per_second": "found per second",
}
TESTED = ("found", "ratio", "regions", "regions_per_1000_queries", "found_per_second")

_SHOWN = ("tests", "ratio", "regions", "regions_per_1000_queries", "found_per_second")
_SHOWN_PAIRS = 21
_UNITS = {"tests": "tests", "queries": "queries", "time": "seconds"}
_ENDINGS = {
    "done": "the method was done",
    "queries": "the limit on queries came first",
    "time": "the limit on time came first",
    "stall": "it stopped reaching new inputs",
}
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "*": "{*}"}  # which the \\ of the row before would take for its own
)


def limit_of(settings: Mapping[str, Any]) -> str:
    """The `stopped_by` of a run that spent the budget at which the methods are compared."""
    return next(end for end, unit in _UNITS.items() if settings[f"max_{unit}"] is not None)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    """Search methods at one budget, over seeds.

    Attributes:
        runs: a row for each method and seed that ran, with the counts of `search`.
        summary: by method, each measure's mean and (`_std`) its sample standard deviation; and
            how many `runs` there are, how many of them `ended_early`, and how many more `failed`.
        statistics: for each measure and pair, `a12`, the chance that a run of `method` beats one
            of `other`; Mann-Whitney's two-sided `p`; and `p_holm`, corrected for that measure's
            pairs, which is `significant` at 0.05.
        history: the counts of each run over time.
        failures: the `error` of each run that was refused or failed.
    """

    runs: pd.DataFrame
    summary: pd.DataFrame
    statistics: pd.DataFrame
    history: pd.DataFrame
    failures: pd.DataFrame
    caveat: str = ""

    @property
    def headline(self) -> str:
        ran = self.summary[self.summary["runs"] > 0]
        if ran.empty:
            return "Nothing was compared: no run reached its end."
        unit = _UNITS[limit_of(self.settings)]
        text = f"With a budget of {self.settings[f'max_{unit}']:,} {unit}, "
        if not ran["found"].any():
            text += "no method found an input that is decided otherwise. That does not show that "
            return self.caveat + text + "there are none."
        widest, most = (series(ran.index[ran[m] == ran[m].max()]) for m in ("regions", "found"))
        regions, found = (_number(ran[m].max()) for m in ("regions", "found"))
        if len(ran) == 1:
            text += f"{most} found {found} discriminatory inputs in {regions} regions on average."
        else:
            text += f"{most} found the most discriminatory inputs ({found} on average), and "
            text += f"{'' if widest == most else f'{widest} '}reached the most regions ({regions})."
        return self.caveat + text

    def to_dict(self) -> dict[str, Any]:
        return self._as_dict(summary=self.summary.reset_index())

    def to_latex(self) -> str:
        """The summary as a `tabular`, for a document that loads the package booktabs."""
        table = self._table(_SHOWN)
        marks = np.where(self.summary["ended_early"] + self.summary["failed"], r"$^\dagger$", "")
        rows = [[latex_escaped(cell) for cell in row] for row in table.itertuples(index=False)]
        body = [
            " & ".join([name + mark, *rest]) + r" \\"
            for (name, *rest), mark in zip(rows, marks, strict=True)
        ]
        remark = "Mean ± standard deviation over seeds."
        notes = [
            latex_escaped(remark),
            *(r"$^\dagger$" + latex_escaped(text) for text in self._shortfalls()),
        ]
        width = table.shape[1]
        lines = [
            rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}",
            r"\toprule",
            " & ".join(latex_escaped(name.capitalize()) for name in table.columns) + r" \\",
            *(r"\midrule", *body, r"\bottomrule"),
            *(
                rf"\multicolumn{{{width}}}{{p{{0.9\linewidth}}}}{{\footnotesize {n}}} \\"
                for n in notes
            ),
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def plot(
        self, ax: "Axes | None" = None, *, measure: str | None = None, against: str | None = None
    ) -> "Figure":
        """Each method's mean curve, in a band from its lowest run to its highest.

        Args:
            measure: "found" or "regions". By default both, side by side; on `ax`, regions.
            against: "tests", "queries" or "seconds". By default the budget's unit.
        """
        from fairbench.experiments.curves import draw_curves

        against = _UNITS[limit_of(self.settings)] if against is None else against
        check_choice("axis", against, _UNITS.values())
        if measure is not None:
            check_choice("measure", measure, ("found", "regions"))
        measures = [measure or "regions"] if measure or ax else ["found", "regions"]
        kinds = {name: about["method"] for name, about in self.settings["methods"].items()}
        early = self.runs[self.runs["stopped_by"] != limit_of(self.settings)]
        return draw_curves(self.history, early, kinds, measures, against, ax)

    def draw(self, ax: "Axes") -> None:
        self.plot(ax)

    def detail_blocks(self) -> list[Block]:
        title = "Mean ± standard deviation over seeds (more is in .summary and .runs):"
        blocks: list[Block] = [Table(title, self._table(_SHOWN)), *self._shortfalls()]
        if self.stopped_by == "user":
            planned = len(self.summary) * len(self.settings["seeds"])
            blocks.append(f"The comparison was stopped after {len(self.runs)} of {planned} runs.")
        if self.settings["n_jobs"] != 1:
            blocks.append("Runs went side by side, which can slow them. For times, use n_jobs=1.")
        return [*blocks, *self._differences()]

    def _table(self, measures: tuple[str, ...]) -> pd.DataFrame:
        table = {"method": list(self.summary.index), "runs": list(map(str, self.summary["runs"]))}
        for measure in measures:
            spell = percent if measure == "ratio" else _number
            pairs = zip(self.summary[measure], self.summary[f"{measure}_std"], strict=True)
            table[MEASURES[measure]] = [
                "-" if np.isnan(mean) else spell(mean) + (f" ± {spell(std)}" if std > 0 else "")
                for mean, std in pairs
            ]
        return pd.DataFrame(table)

    def _shortfalls(self) -> list[str]:
        """A sentence for each way in which a method did not spend its budget."""
        texts, seeds = [], plural(len(self.settings["seeds"]), "run")
        for name, rows in self.failures.groupby("method", sort=False):
            texts.append(
                f"{name} gave no result in {len(rows)} of {seeds}. {rows['error'].iloc[0]}"
            )
        early = self.runs[self.runs["stopped_by"] != limit_of(self.settings)]
        causes = early.groupby(["method", "stopped_by", "exhaustive"], sort=False)["tests"]
        for (name, end, exhaustive), tests in causes:
            why = "it had tested every input" if exhaustive else _ENDINGS[end]
            texts.append(
                f"{name} ended before the budget in {len(tests)} of {seeds}, after "
                f"{_number(tests.mean())} tests on average: {why}."
            )
        return texts

    def _differences(self) -> list[Block]:
        keyed = self.statistics.set_index(["method", "other"])
        regions, found = (keyed[keyed["measure"] == m] for m in ("regions", "found"))
        if regions.empty:
            baseline = self.settings["baseline"]
            absent = baseline is not None and not self.summary["runs"][baseline]
            return [f"There are no statistics, as {baseline} has no run."] if absent else []
        table = regions.index.to_frame(index=False)
        for name, rows in (("found", found), ("regions", regions)):
            table[f"{name}: A12"] = [f"{a:.2f}" for a in rows["a12"]]
            table[f"{name}: p"] = [f"{p:.2g}" for p in rows["p_holm"]]
        title = "A12 is the chance that a run of the method beats one of the other; p is "
        title += "Mann-Whitney's, with Holm's correction (more is in .statistics):"
        blocks: list[Block] = [Table(title, table.head(_SHOWN_PAIRS))]
        runs = self.summary["runs"]
        if len(table) > _SHOWN_PAIRS:
            blocks.append(f"These are the first {_SHOWN_PAIRS} of {len(table)} pairs.")
        if len(table) * min(least_p(runs[a], runs[b]) for a, b in regions.index) > ALPHA:
            blocks.append(
                f"There are too few seeds for any p-value to reach {ALPHA}, however large the "
                f"differences. For {plural(len(table), 'pair')} of methods, use "
                f"seeds={seeds_needed(len(table))} or more."
            )
        return blocks


def _number(value: float) -> str:
    whole = value >= 100 or float(value).is_integer()
    return f"{value:,.0f}" if whole else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def latex_escaped(text: str) -> str:
    return "".join(sign if sign.isprintable() else " " for sign in text).translate(_LATEX)
