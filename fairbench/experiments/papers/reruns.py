"""A run beside the reader's earlier one: which results moved by more than their seeds' noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.wording import words
from fairbench.experiments.papers.frames import EARLIER, OURS, number
from fairbench.experiments.statistics import ALPHA, holm

_MOST_ROWS = 6
_BEYOND, _WITHIN, _UNKNOWN = "beyond the noise", "within the noise", "too few seeds to tell"


@dataclass(frozen=True)
class Measure:
    """The number by which two runs of an exhibit are compared.

    Attributes:
        column: of the runs.
        by: the columns that name a result. Each result has a run for each `seed`, or `fold`.
        of: makes such runs of the exhibit's own, if those have more rows or lack the column.
    """

    column: str
    by: Sequence[str] = ()
    of: Callable[[pd.DataFrame], pd.DataFrame] | None = None

    def by_seed(self, runs: pd.DataFrame) -> pd.DataFrame:
        """A column for each result, and a row for each seed."""
        runs = self.of(runs) if self.of else runs
        names = [words(tuple(key)) or self.column for key in runs[list(self.by)].to_numpy()]
        seeds = runs.get("seed", runs.get("fold", 0))
        cells = runs.assign(result=names, seed=seeds).groupby(["result", "seed"], sort=False)
        return cells[self.column].mean().unstack("result")[list(dict.fromkeys(names))]


def differences(earlier: pd.DataFrame, now: pd.DataFrame, *alike: pd.DataFrame) -> pd.DataFrame:
    """For each column of `Measure.by_seed` that both have and that moved: both means and a verdict.

    The verdict is that of Student's t-test with Holm's correction. If several results moved, the
    first row is their average, which is tested by itself. The clearest differences come next.

    Args:
        alike: further runs, which only add to what is known of the seeds' spread.
    """
    means = pd.concat([earlier.mean(), now.mean()], axis=1).dropna()
    moved = means.index[~np.isclose(means[0], means[1], rtol=1e-5, atol=1e-12)]
    sides = [side.reindex(columns=moved) for side in (earlier, now, *alike)]
    rows = [_compared(name, [side[name] for side in sides]) for name in moved]
    table = pd.DataFrame(rows, columns=["result", EARLIER, OURS, "p"]).sort_values("p")
    tested = table["p"].notna()
    table.loc[tested, "p"] = holm(table.loc[tested, "p"])
    if len(moved) > 1:
        # A result with one run, such as an exact one, counts with it for each seed.
        each = [side.fillna(side.mean()).mean(axis=1, skipna=False) for side in sides]
        average = _compared(f"average of the {len(moved)} that differ", each)
        table = pd.concat([pd.DataFrame([average], columns=table.columns), table])
    verdicts = np.select([table["p"].isna(), table["p"] <= ALPHA], [_UNKNOWN, _BEYOND], _WITHIN)
    return table.assign(verdict=verdicts).reset_index(drop=True)


def _compared(name: str, samples: list[pd.Series]) -> tuple[str, float, float, float]:
    """The means of the first two samples, and the p-value of their difference."""
    from scipy.special import stdtr

    sides = [sample.dropna().to_numpy(float) for sample in samples if sample.count()]
    (earlier, now, *_), p = sides, np.nan
    if freedom := sum(len(side) - 1 for side in sides):
        variance = sum(len(side) * side.var() for side in sides) / freedom
        error = np.sqrt(variance * (1 / len(earlier) + 1 / len(now)))
        change = abs(now.mean() - earlier.mean())
        p = 2 * stdtr(freedom, -change / error) if error else float(not change)
    return name, earlier.mean(), now.mean(), p


def judged(measure: Measure, runs: Sequence[pd.DataFrame], pattern: str | None) -> list[Block]:
    """What a reader is told of the difference between the first two runs. See `differences`."""
    (before, after, *alike), name = map(measure.by_seed, runs), measure.column
    if not len(shared := after.columns.intersection(before.columns)):
        return ["The two runs have no result in common."]
    table = differences(before, after, *alike)
    if table.empty:
        return [f"No result differs in {name}."]
    each = table["verdict"][1:] if len(table) > 1 else table["verdict"]  # without the average's
    if (each == _UNKNOWN).all():
        summary = "With one seed in each run, that cannot be told from noise. Ask for more."
    else:
        summary = f"Beyond the seeds' noise (t-test at 5%): {(each == _BEYOND).sum() or 'none'}."
    summary = f"Results that differ in {name}: {len(each)} of {len(shared)}. {summary}"
    shown = table.head(1 + _MOST_ROWS).drop(columns="p")
    for source in (EARLIER, OURS):
        shown[source] = [number(value, pattern) for value in shown[source]]
    return [Table(f"{summary} The clearest:" if len(shown) < len(table) else summary, shown)]
