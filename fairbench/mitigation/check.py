"""The check after a repair: both kinds of fairness and accuracy, and which changes are real."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.intervals import paired_interval
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report, watching
from fairbench.group import metrics
from fairbench.group.counting import Tally, check_labels, counted_rates
from fairbench.individual.flips import flips
from fairbench.mitigation.rows import Floats, Mask, is_favorable, with_rows
from fairbench.models.adapter import Labels, Model
from fairbench.tables.dataset import Dataset, favorable_labels
from fairbench.tables.groups import Grouping

GAP = "statistical_parity_difference"
MEASURES = ["accuracy", "flip_ratio", "disparate_impact", GAP, "equalized_odds_difference"]
HIGHER_IS_BETTER = ("accuracy", "disparate_impact")
FEW_ROWS = 30  # under which a group's rate says little
_DRAWS = 2000
_MOST_CELLS = 2**23
_PRIOR = 0.25  # of a person in each cell, so that a group of one row is not taken as certain


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What a model did on some rows: each one's label, and whether a twin gets another."""

    data: Dataset
    labels: Labels
    flipped: Mask

    @property
    def favored(self) -> Mask:
        return is_favorable(self.labels, self.data)

    @property
    def correct(self) -> Mask:
        """For the rows that have a label, whether the model gave it."""
        return are_correct(self.labels, self.data)

    def rates(self) -> pd.DataFrame:
        """Each group's rows and rates, as `verify` counts them."""
        everyone = np.ones(len(self.data), dtype=bool)
        tally = Tally(everyone, self.favored, favorable_labels(self.data), "done", ())
        rates = counted_rates(tally, self.data, Grouping.of(self.data))
        return rates.rename(columns={"counted": "rate"})

    def measures(self, min_rows: int) -> dict[str, float]:
        rates, correct = self.rates(), self.correct
        found = metrics.metrics_of(rates[rates["rows"] >= min_rows])
        found["accuracy"] = float(correct.mean()) if len(correct) else np.nan
        found["flip_ratio"] = float(self.flipped.mean())
        return {name: found[name] for name in MEASURES}


def are_correct(labels: Labels, data: Dataset) -> Mask:
    """For the rows that have a label, whether `labels` has it right."""
    truth = data.frame[data.target]
    known = truth.notna().to_numpy()
    return np.asarray(labels[known].astype(object) == truth[known].to_numpy(dtype=object))


def outcomes(model: Model, data: Dataset, clock: Run | None = None) -> Outcomes:
    """Ask about every row and its twins. If `clock` ends that early, about a random sample."""
    features, order = data.features, np.random.default_rng(0).permutation(len(data))
    variants = len(data.space.variants)
    pacer = Pacer(Run(), features.shape[1], first=256 if clock else 2**14)
    labels, flipped = [], []
    done = 0
    while done < len(data) and not (done and clock and clock.ended()):
        report("checking", done / len(data))
        batch = features.take(order[done : done + max(pacer.rows // variants, 1)])
        with watching(), pacer.timing(len(batch) * variants):  # a batch is always finished
            labels.append(model.predict(batch.reset_index(drop=True)))
            twins = flips(model, with_rows(data, batch))
        if twins.stopped_by != "done":
            raise KeyboardInterrupt
        flipped.append(np.isin(np.arange(len(batch)), twins.inputs.index))
        done += len(batch)
    in_order = np.argsort(order[:done])
    decided = np.concatenate(labels)[in_order]
    check_labels(pd.unique(decided).tolist(), favorable_labels(data), data, model)
    rows = data.with_rows(np.isin(np.arange(len(data)), order[:done]))
    return Outcomes(rows, decided, np.concatenate(flipped)[in_order])


def changes(before: Outcomes, after: Outcomes, min_rows: int, seed: int) -> pd.DataFrame:
    """Each measure's change with its 95% interval, and the verdict that follows from that.

    Both models decided the same people, so the intervals are paired. For accuracy and flips they
    agree with McNemar's exact test. For the group metrics they come from a Bayesian bootstrap.
    """
    old, new = before.measures(min_rows), after.measures(min_rows)
    intervals = _group_intervals(before, after, min_rows, np.random.default_rng(seed))
    intervals["accuracy"] = paired_interval(before.correct, after.correct)
    intervals["flip_ratio"] = paired_interval(before.flipped, after.flipped)
    return changes_of(old, new, intervals)


def changes_of(
    old: dict[str, float], new: dict[str, float], intervals: dict[str, tuple[float, float]]
) -> pd.DataFrame:
    """A change is real only if its interval lies on its own side of zero."""
    rows = []
    for name in MEASURES:
        change, (lower, upper) = new[name] - old[name], intervals[name]
        if np.isnan(change):
            verdict, lower, upper = "undefined", np.nan, np.nan
        elif abs(change) < 1e-12:
            verdict = "same"
        elif (lower > 0) if change > 0 else (upper < 0):
            verdict = "better" if (change > 0) == (name in HIGHER_IS_BETTER) else "worse"
        else:
            verdict = "noise"
        rows.append((change, lower, upper, verdict))
    return pd.DataFrame(rows, MEASURES, ["change", "lower", "upper", "verdict"])


def _group_intervals(
    before: Outcomes, after: Outcomes, min_rows: int, rng: np.random.Generator
) -> dict[str, tuple[float, float]]:
    data, grouping = before.data, Grouping.of(before.data)
    truth = data.frame[data.target]
    kind = np.where(truth.isna(), 2, is_favorable(truth, data))
    # By group, true label (unfavorable, favorable, unknown), favored before, and favored after.
    counts = np.zeros((len(grouping.keys), 3, 2, 2))
    np.add.at(counts, (grouping.member, kind, before.favored * 1, after.favored * 1), 1)
    counts = counts[grouping.count() >= min_rows]
    if len(counts) < 2 or (before.favored == after.favored).all():
        return dict.fromkeys(MEASURES[2:], (0.0, 0.0))
    shape = counts + _PRIOR * counts.any(axis=(2, 3), keepdims=True)
    draws = rng.gamma(shape, size=(min(_DRAWS, max(_MOST_CELLS // shape.size, 200)), *shape.shape))
    old, new = _group_metrics(draws.sum(axis=4)), _group_metrics(draws.sum(axis=3))
    ends = np.quantile(new - old, [0.025, 0.975], axis=1).T
    return {name: (float(a), float(b)) for name, (a, b) in zip(MEASURES[2:], ends, strict=True)}


def _group_metrics(people: Floats) -> NDArray[Any]:
    """The three metrics of each draw, from people by (draw, group, true label, favored)."""

    def rates(part: Floats) -> Floats:
        total = part.sum(axis=-1)
        return np.asarray(part[..., 1] / np.where(total > 0, total, np.nan))

    def gap(values: Floats) -> Floats:
        return np.asarray(np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1))

    rate = rates(people.sum(axis=2))
    odds = np.maximum(gap(rates(people[:, :, 0])), gap(rates(people[:, :, 1])))
    return np.array([rate.min(axis=1) / rate.max(axis=1), gap(rate), odds])
