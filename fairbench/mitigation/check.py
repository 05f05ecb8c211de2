"""The check after a repair: both kinds of fairness and accuracy, and which changes are real."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.intervals import paired_interval
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report, watching
from fairbench.group import metrics
from fairbench.group.counting import Decisions, check_labels, counted_rates
from fairbench.individual.flips import flips
from fairbench.mitigation.measures import GROUP_MEASURES, HIGHER_IS_BETTER, MEASURES
from fairbench.mitigation.rows import Bools, Floats, is_favorable, with_rows
from fairbench.models.adapter import Model
from fairbench.models.answers import Labels
from fairbench.tables.dataset import Dataset, favorable_labels
from fairbench.tables.groups import Grouping

_DRAWS = 2000
_MOST_CELLS = 2**23
_PRIOR = 0.25  # of a person in each cell, so that a group of one row is not taken as certain


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What a model did on a Dataset or a Corpus: each input's label, and whether it flips."""

    data: Any
    labels: Labels
    flipped: Bools

    @property
    def has_groups(self) -> bool:
        return isinstance(self.data, Dataset)

    @cached_property
    def favored(self) -> Bools:
        return is_favorable(self.labels, self.data)

    @cached_property
    def correct(self) -> Bools:
        return are_correct(self.labels, self.data)

    @cached_property
    def rates(self) -> pd.DataFrame:
        """Each group's rows and rates, as `verify` counts them."""
        everyone = np.ones(len(self.data), dtype=bool)
        decisions = Decisions(everyone, self.favored, favorable_labels(self.data))
        rates = counted_rates(decisions, self.data, Grouping.of(self.data))
        return rates.rename(columns={"counted": "rate"})

    def measures(self, min_rows: int) -> dict[str, float]:
        """The value of each of `MEASURES`; NaN where it is undefined."""
        values = {}
        if self.has_groups:
            values = metrics.metrics_of(self.rates[self.rates["rows"] >= min_rows])
        values["accuracy"] = float(self.correct.mean()) if len(self.correct) else np.nan
        values["flip_ratio"] = float(self.flipped.mean())
        return {name: values.get(name, np.nan) for name in MEASURES}


def are_correct(labels: Labels, data: Any) -> Bools:
    """For the inputs of a Dataset or Corpus that have a true label, whether `labels` gives it."""
    known = data.labels.notna().to_numpy()
    return np.asarray(labels[known].astype(object) == data.labels[known].to_numpy(dtype=object))


def evaluate(model: Model, data: Dataset, run: Run | None = None) -> Evaluation:
    """Ask about every row and its twins. If `run` ends that early, about a random sample."""
    features, order = data.features, np.random.default_rng(0).permutation(len(data))
    variants = len(data.space.variants)
    pacer = Pacer(Run(), features.shape[1], first=256 if run else 2**14)
    labels, flipped = [], []
    done = 0
    while done < len(data) and not (done and run and run.ended()):
        report("checking", done / len(data))
        batch = features.take(order[done : done + max(pacer.rows // variants, 1)])
        with watching(), pacer.timing(len(batch) * variants):  # a batch is finished despite Stop
            labels.append(model.predict(batch.reset_index(drop=True)))
            found = flips(model, with_rows(data, batch))
        if found.stopped_by != "done":
            raise KeyboardInterrupt  # the Ctrl-C that `flips` caught
        flipped.append(np.isin(np.arange(len(batch)), found.inputs.index))
        done += len(batch)
    in_order = np.argsort(order[:done])
    decided = np.concatenate(labels)[in_order]
    check_labels(pd.unique(decided).tolist(), favorable_labels(data), data, model)
    rows = data.with_rows(np.isin(np.arange(len(data)), order[:done]))
    return Evaluation(rows, decided, np.concatenate(flipped)[in_order])


def changes(before: Evaluation, after: Evaluation, min_rows: int, seed: int) -> pd.DataFrame:
    """Each measure's change with its 95% interval, and the verdict that follows from that.

    Both models decided the same inputs, so the intervals are paired. For accuracy and flips they
    agree with McNemar's exact test. For the group metrics they come from a Bayesian bootstrap.
    A change is real only if its interval lies on the same side of zero.
    """
    old, new = before.measures(min_rows), after.measures(min_rows)
    intervals = {
        "accuracy": paired_interval(before.correct, after.correct),
        "flip_ratio": paired_interval(before.flipped, after.flipped),
    }
    if before.has_groups:
        intervals |= _group_intervals(before, after, min_rows, np.random.default_rng(seed))
    rows = []
    for name in MEASURES:
        change = new[name] - old[name]
        lower, upper = (np.nan, np.nan) if np.isnan(change) else intervals[name]
        if np.isnan(change):
            verdict = "undefined"
        elif abs(change) < 1e-12:
            verdict = "same"
        elif (lower > 0) if change > 0 else (upper < 0):
            verdict = "better" if (change > 0) == (name in HIGHER_IS_BETTER) else "worse"
        else:
            verdict = "noise"
        rows.append((change, lower, upper, verdict))
    return pd.DataFrame(rows, MEASURES, ["change", "lower", "upper", "verdict"])


def _group_intervals(
    before: Evaluation, after: Evaluation, min_rows: int, rng: np.random.Generator
) -> dict[str, tuple[float, float]]:
    data, grouping = before.data, Grouping.of(before.data)
    y_true = np.where(data.labels.isna(), 2, is_favorable(data.labels, data))
    # By group, true label (unfavorable, favorable, unknown), favored before, and favored after.
    counts = np.zeros((len(grouping.keys), 3, 2, 2))
    np.add.at(counts, (grouping.member, y_true, before.favored * 1, after.favored * 1), 1)
    counts = counts[grouping.count() >= min_rows]
    if len(counts) < 2 or (before.favored == after.favored).all():
        return dict.fromkeys(GROUP_MEASURES, (0.0, 0.0))
    shape = counts + _PRIOR * counts.any(axis=(2, 3), keepdims=True)
    draws = rng.gamma(shape, size=(min(_DRAWS, max(_MOST_CELLS // shape.size, 200)), *shape.shape))
    old, new = _group_metrics(draws.sum(axis=4)), _group_metrics(draws.sum(axis=3))
    ends = np.quantile(new - old, [0.025, 0.975], axis=1).T
    return {name: (float(a), float(b)) for name, (a, b) in zip(GROUP_MEASURES, ends, strict=True)}


def _group_metrics(people: Floats) -> NDArray[Any]:
    """`GROUP_MEASURES` of each draw, from people by (draw, group, true label, favored)."""

    def rates(part: Floats) -> Floats:
        total = part.sum(axis=-1)
        return np.asarray(part[..., 1] / np.where(total > 0, total, np.nan))

    def gap(values: Floats) -> Floats:
        return np.asarray(np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1))

    rate = rates(people.sum(axis=2))
    odds = np.maximum(gap(rates(people[:, :, 0])), gap(rates(people[:, :, 1])))
    return np.array([rate.min(axis=1) / rate.max(axis=1), gap(rate), odds])
