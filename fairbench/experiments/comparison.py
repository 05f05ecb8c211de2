"""The result of `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.messages import Message, Parameter
from fairbench.core.ranges import Choice
from fairbench.core.result import Result
from fairbench.core.wording import percent, plural, series
from fairbench.experiments.latex import escaped, tabular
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

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("ricci")
        >>> result = fb.compare(fb.train(data, "dt"), data, ["themis"], seeds=2, max_tests=20)
        >>> result.runs[["method", "seed", "tests"]]
           method  seed  tests
        0  themis     0     20
        1  themis     1     20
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
        rows = [
            [escaped(name) + mark, *map(escaped, rest)]
            for (name, *rest), mark in zip(table.to_numpy(), marks, strict=True)
        ]
        header = [escaped(name.capitalize()) for name in table]
        notes = [escaped("Mean ± standard deviation over seeds.")]
        notes += [r"$^\dagger$" + escaped(text) for text in self._shortfalls()]
        return tabular("l" + "r" * (len(header) - 1), header, rows, notes)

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
        Choice(*_UNITS.values(), noun="axis").check("against", against)
        if measure is not None:
            Choice("found", "regions").check("measure", measure)
        measures = [measure or "regions"] if measure or ax else ["found", "regions"]
        kinds = {name: about["method"] for name, about in self.settings["methods"].items()}
        return draw_curves(self.history, self._ended_early(), kinds, measures, against, ax)

    def draw(self, ax: "Axes") -> None:
        self.plot(ax)

    def detail_blocks(self) -> list[Block]:
        title = "Mean ± standard deviation over seeds (more is in .summary and .runs):"
        blocks: list[Block] = [Table(title, self._table(_SHOWN)), *self._shortfalls()]
        if self.stopped_by == "user":
            planned = len(self.summary) * len(self.settings["seeds"])
            blocks.append(f"The comparison was stopped after {len(self.runs)} of {planned} runs.")
        if self.settings["n_jobs"] != 1:
            slowed = "Runs went side by side, which can slow them. For times, use "
            blocks.append(Message(slowed, Parameter("n_jobs", "1"), "."))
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

    def _ended_early(self) -> pd.DataFrame:
        return self.runs[self.runs["stopped_by"] != limit_of(self.settings)]

    def _shortfalls(self) -> list[str]:
        """A sentence for each way in which a method did not spend its budget."""
        texts, seeds = [], plural(len(self.settings["seeds"]), "run")
        for name, rows in self.failures.groupby("method", sort=False):
            texts.append(
                f"{name} gave no result in {len(rows)} of {seeds}. {rows['error'].iloc[0]}"
            )
        causes = self._ended_early().groupby(["method", "stopped_by", "exhaustive"], sort=False)[
            "tests"
        ]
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
            too_few = (
                f"There are too few seeds for any p-value to reach {ALPHA}, however large the "
                f"differences. For {plural(len(table), 'pair')} of methods, use "
            )
            needed = Parameter("seeds", str(seeds_needed(len(table))))
            blocks.append(Message(too_few, needed, " or more."))
        return blocks


def _number(value: float) -> str:
    whole = value >= 100 or float(value).is_integer()
    return f"{value:,.0f}" if whole else f"{value:.1f}" if value >= 1 else f"{value:.2g}"
