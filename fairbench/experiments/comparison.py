"""The result of `compare`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.errors import InputError, show
from fairbench.core.messages import Message, Parameter
from fairbench.core.ranges import Choice
from fairbench.core.result import Result
from fairbench.core.settings import checked
from fairbench.core.wording import plural, series
from fairbench.experiments import comparison_table as tables
from fairbench.experiments.kept_finds import unpacked
from fairbench.experiments.measures import (
    NATURALNESS,
    UNITS,
    Quantity,
    limit_of,
    mean_ranks,
    measures_of,
    number,
)
from fairbench.experiments.statistics import ALPHA, least_p, seeds_needed
from fairbench.individual.search_result import SearchResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COUNTS = ("tests", "found", "ratio", "regions", "queries", "seconds")
_USUAL = ("found", "ratio", "regions", "distance", "queries", "seconds")
_SHOWN_PAIRS = 21
_ENDINGS = {
    "done": "the method was done",
    "queries": "the limit on queries came first",
    "time": "the limit on time came first",
    "stall": "it stopped reaching new inputs",
}
_DISTANCE = "Distance is the number of columns in which a find differs from the nearest real row"


def too_few_seeds(pairs: int) -> Message:
    """The sentence for seeds with which none of so many pairs can differ significantly."""
    return Message(
        f"There are too few seeds for any p-value to reach {ALPHA}, however large the "
        f"differences. For {plural(pairs, 'pair')} of methods, use ",
        Parameter("seeds", str(seeds_needed(pairs))),
        " or more.",
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result):
    """Search methods at one budget, over seeds.

    With several subjects, each table but `ranks` has the `subject` before the `method`.

    Attributes:
        runs: a row for each method and seed that ran, with the counts of `search`, its
            naturalness (`distance`, `similarity` and `detection`, each with a `real_` column for
            real rows), `cpu_seconds`, `regions_per_1000_queries`, and your own measures.
        summary: by method, each measure's mean and (`_std`) its sample standard deviation; and
            how many `runs` there are, how many of them `ended_early`, and how many more `failed`.
        statistics: for each measure and pair, `a12`, the chance that a run of `method` has a higher
            value than one of `other`; Mann-Whitney's two-sided `p`; and `p_holm`, corrected for
            that measure's pairs on that subject, which is `significant` at 0.05. The `effect` is
            small from an A12 of 0.56, medium from 0.64 and large from 0.71, and likewise below 0.5.
        history: the counts of each run over time.
        failures: the `error` of each run that was refused or failed.
        kept: what `finds` unpacks.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("ricci")
        >>> result = fb.compare(fb.train(data, "dt"), data, ["themis"], seeds=2, max_tests=20)
        >>> result.runs[["method", "seed", "tests"]]
           method  seed  tests
        0  themis     0     20
        1  themis     1     20
        >>> result.finds("themis", seed=1).tests
        20
    """

    runs: pd.DataFrame
    summary: pd.DataFrame
    statistics: pd.DataFrame
    history: pd.DataFrame
    failures: pd.DataFrame
    caveat: str = ""
    kept: dict[tuple[str, str, int], Any] = field(default_factory=dict)

    @property
    def subjects(self) -> list[str]:
        """The subjects' names; none if `compare` was given one model."""
        return list(self.settings.get("subjects", ()))

    @property
    def measures(self) -> dict[str, Quantity]:
        """The measures that `summary` has."""
        return {name: m for name, m in measures_of(self.settings).items() if name in self.summary}

    @property
    def ranks(self) -> pd.DataFrame:
        """By method and measure, the mean rank over the subjects. 1 is best; no value is last."""
        return mean_ranks(self.summary, self.measures)

    def subject(self, name: str) -> "Comparison":
        """The comparison on one of the subjects, as if it had been the only one."""
        if not self.subjects:
            raise InputError("This comparison is of one model, so it has no subject to choose.")
        Choice(*self.subjects).check("subject", name)
        frames = {n: getattr(self, n) for n in ("runs", "statistics", "history", "failures")}
        parts = {
            n: f[f["subject"] == name].iloc[:, 1:].reset_index(drop=True) for n, f in frames.items()
        }
        about, shared = self.settings["subjects"][name], dict(self.settings)
        del shared["subjects"]
        others = tuple(f"{other}: " for other in self.subjects if other != name)
        return replace(
            self,
            **parts,
            **(about | {"settings": about["settings"] | shared}),
            summary=self.summary.loc[name],
            notes=tuple(note for note in self.notes if not note.startswith(others)),
            kept={("", *at[1:]): kept for at, kept in self.kept.items() if at[0] == name},
        )

    def finds(
        self, method: str, seed: int | None = None, subject: str | None = None
    ) -> SearchResult:
        """One run's result as `search` returned it, but without `details`.

        Args:
            seed: by default the first.
            subject: its name, if there are several.
        """
        if self.subjects or subject is not None:
            return self.subject(subject).finds(method, seed)  # type: ignore[arg-type]
        Choice(*self.summary.index).check("method", method)
        seed = self.settings["seeds"][0] if seed is None else seed
        if not ((self.runs["method"] == method) & (self.runs["seed"] == seed)).any():
            raise InputError(
                f"{method} has no run with seed {show(seed)}. See .runs and .failures."
            )
        if not self.kept:
            again = Parameter("keep_finds", "True")
            raise InputError("This comparison holds no finds. Run it again with ", again, ".")
        return unpacked(self.kept["", method, seed])

    @property
    def headline(self) -> str:
        ran = self.summary[self.summary["runs"] > 0]
        if ran.empty:
            return "Nothing was compared: no run reached its end."
        unit = UNITS[limit_of(self.settings)]
        text = f"With a budget of {self.settings[f'max_{unit}']:,} {unit}, "
        if not ran["found"].any():
            text += "no method found a discriminatory input. That does not show that "
            return self.caveat + text + "there are none."
        if self.subjects:
            ranks = self.ranks[["found", "regions", "distance"]]
            best = (f"{series(r.index[r == r.min()])} ({r.min():.1f})" for _, r in ranks.items())
            text += f"the best mean rank over {plural(len(self.subjects), 'subject')} goes to "
            return (
                text
                + "{} in finds, to {} in regions, and to {} in nearness to real rows.".format(*best)
            )
        widest, most = (series(ran.index[ran[m] == ran[m].max()]) for m in ("regions", "found"))
        regions, found = (number(ran[m].max()) for m in ("regions", "found"))
        if len(ran) == 1:
            text += f"{most} found {found} discriminatory inputs in {regions} regions on average."
        else:
            text += f"{most} found the most discriminatory inputs ({found} on average), and "
            text += f"{'' if widest == most else f'{widest} '}reached the most regions ({regions})."
        return self.caveat + text

    def to_dict(self) -> dict[str, Any]:
        """The result as values that `json.dumps` takes, without the finds."""
        tabled = {"summary": self.summary.reset_index(), "ranks": self.ranks.reset_index()}
        return {name: v for name, v in self._as_dict(**tabled, kept=None).items() if name != "kept"}

    @checked
    def to_latex(
        self, columns: str | Iterable[str] | None = None, *, std: bool = True, bold: bool = True
    ) -> str:
        """The summary as a `tabular`, for a document that loads the package booktabs.

        Args:
            columns: measures of `summary`, or "runs". By default found, ratio, regions, distance,
                queries and seconds, and your own. Several subjects stand one below another, and
                then their mean ranks; with one column, they stand side by side.
            std: whether each mean has its standard deviation.
            bold: whether to set the best mean in bold, with an asterisk if it is significantly
                better than every other.
        """
        if columns is None:
            columns = self._known(*_USUAL, *self.settings.get("measures", ()))
        listed = (
            list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
        )
        known = Choice(*self._known("runs", *self.measures, "recall"), noun="column")
        if not (chosen := [known.check("columns", name) for name in dict.fromkeys(listed)]):
            raise InputError("Name at least one of the ", Parameter("columns"), ".")
        return tables.as_latex(self, chosen, std=std, bold=bold)

    def plot(
        self, ax: "Axes | None" = None, *, measure: str | None = None, against: str | None = None
    ) -> "Figure":
        """Each method's mean curve, in a band from its lowest run to its highest.

        Several subjects get a panel each, or on `ax` a chart of the mean ranks.

        Args:
            measure: "found" or "regions". By default both; on `ax` or for subjects, regions.
            against: "tests", "queries" or "seconds". By default the budget's unit.
        """
        from fairbench.core.style import drawn
        from fairbench.experiments.curves import draw_curves, draw_ranks

        against = UNITS[limit_of(self.settings)] if against is None else against
        Choice(*UNITS.values(), noun="axis").check("against", against)
        if measure is not None:
            Choice("found", "regions").check("measure", measure)
        if ax and self.subjects:
            ranks = self.ranks[[measure] if measure else ["found", "regions", "distance"]]
            return drawn(lambda axes: draw_ranks(ranks, axes), ax)
        one = measure or ax or self.subjects
        panels = [
            (name, each, part.history, part.ended_early)
            for name, part in self.parts().items()
            for each in ([measure or "regions"] if one else ["found", "regions"])
        ]
        kinds = {name: about["method"] for name, about in self.settings["methods"].items()}
        return draw_curves(panels, kinds, against, ax)

    def draw(self, ax: "Axes") -> None:
        self.plot(ax)

    def parts(self) -> dict[str, "Comparison"]:
        """The comparison on each subject; of one model, itself under an empty name."""
        return {name: self.subject(name) for name in self.subjects} or {"": self}

    @property
    def ended_early(self) -> pd.DataFrame:
        """The runs that did not spend the budget."""
        return self.runs[self.runs["stopped_by"] != limit_of(self.settings)]

    def shortfalls(self, *, brief: bool = False) -> list[str]:
        """A sentence for each way in which a method did not spend its budget.

        Args:
            brief: give only the first clause of an error, without its remedy or its input.
        """
        if self.subjects:
            where = defaultdict(list)
            for name, part in self.parts().items():
                for text in part.shortfalls(brief=brief):
                    where[text].append(name)
            return [f"On {series(names)}, {text}" for text, names in where.items()]
        texts, seeds = [], plural(len(self.settings["seeds"]), "run")
        for name, rows in self.failures.groupby("method", sort=False):
            error = rows["error"].iloc[0]
            error = re.split(r"[.:]\s|\.?$|\n", error)[0] + "." if brief else error
            texts.append(f"{name} gave no result in {len(rows)} of {seeds}. {error}")
        causes = self.ended_early.groupby(["method", "stopped_by", "exhaustive"], sort=False)
        for (name, end, exhaustive), tests in causes["tests"]:
            why = "it had tested every input" if exhaustive else _ENDINGS[end]
            texts.append(
                f"{name} ended before the budget in {len(tests)} of {seeds}, after "
                f"{number(tests.mean())} tests on average: {why}."
            )
        return texts

    def detail_blocks(self) -> list[Block]:
        means, custom = "Mean ± standard deviation over seeds", self.settings.get("measures", ())
        blocks: list[Block] = []
        if self.subjects:
            shown = self._known(*_USUAL[:4], *custom, "recall", *_USUAL[4:])
            ranked = self.ranks[[name for name in shown if name in self.ranks]]
            title = f"Mean ranks; 1 is best, and no result is last. {_DISTANCE}:"
            blocks.append(Table(title, ranked.map(tables.rank).reset_index()))
            for name, part in self.parts().items():
                blocks.append(Table(f"{name}. {means}:", tables.as_text(part, shown)))
        else:
            title = f"{means} (more is in .summary and .runs):"
            blocks.append(Table(title, tables.as_text(self, ["runs", *_COUNTS])))
            if further := self._known(*NATURALNESS, *custom, "recall"):
                title = (
                    f"{_DISTANCE}. Similarity and detection are 1 for finds that look like rows:"
                )
                blocks.append(Table(title, tables.as_text(self, further)))
        blocks += self.shortfalls()
        if self.stopped_by == "user":
            planned = len(self.summary) * len(self.settings["seeds"])
            blocks.append(f"The comparison was stopped after {len(self.runs)} of {planned} runs.")
        if self.settings["n_jobs"] != 1:
            slowed = "Runs went side by side, which can slow them. For times, use "
            blocks.append(Message(slowed, Parameter("n_jobs", "1"), "."))
        if not self.subjects:
            return [*blocks, *self._differences(), *_too_few(self)]
        few = [text for part in self.parts().values() for text in _too_few(part)]
        rest = Parameter(
            "statistics", python="they are in .statistics, and shown by .subject(name)"
        )
        return [*blocks, Message("A12 and p-values are for each subject: ", rest, "."), *few[:1]]

    def _known(self, *columns: str) -> list[str]:
        """The named columns that `summary` has. A comparison stored by version 0.1 has fewer."""
        graded = {"recall_lower", "recall_upper"} <= set(self.summary)
        known = [*self.summary, "recall"] if graded else list(self.summary)
        return [name for name in dict.fromkeys(columns) if name in known]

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
        if len(table) > _SHOWN_PAIRS:
            blocks.append(f"These are the first {_SHOWN_PAIRS} of {len(table)} pairs.")
        return blocks


def _too_few(part: Comparison) -> list[Message]:
    """A warning if the finished runs are too few for any difference to be significant."""
    runs, pairs = part.summary["runs"], part.statistics.query("measure == 'regions'")
    least = [least_p(runs[a], runs[b]) for a, b in pairs[["method", "other"]].to_numpy()]
    return [too_few_seeds(len(least))] if least and len(least) * min(least) > ALPHA else []
