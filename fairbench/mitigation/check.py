"""The check after a repair: both kinds of fairness and accuracy, and which changes are real."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.intervals import difference_interval, paired_interval
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, Stopped, report, watching
from fairbench.group import metrics
from fairbench.group.counting import Decisions, check_labels, counted_rates
from fairbench.group.ranking import auc, auc_change_interval, favorable_scores
from fairbench.group.wording import points
from fairbench.individual.flips import flips
from fairbench.mitigation.gaps import Paired
from fairbench.mitigation.measures import GROUP_MEASURES, HIGHER_IS_BETTER, MEASURES
from fairbench.mitigation.rows import Bools, Floats, is_favorable, with_rows
from fairbench.models.adapter import Model
from fairbench.models.answers import Labels
from fairbench.tables.dataset import Dataset, favorable_labels
from fairbench.tables.groups import Grouping

_DRAWS = 2000
_COUNTS = {  # for each gap, the columns of `Evaluation.rates` whose quotient is its rate
    "parity": ["favored", "rows"],
    "true-positive": ["true_positives", "positives"],
    "false-positive": ["false_positives", "negatives"],
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What a model did on a Dataset or a Corpus: each input's label, and whether it flips.

    Attributes:
        scores: each row's score for the favorable labels, if the model has scores.
        swaps: `Proxies.changes`, once that is measured.
    """

    data: Any
    labels: Labels
    flipped: Bools
    scores: Floats | None = None
    swaps: Floats | None = None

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

    @cached_property
    def y_true(self) -> Bools:
        """For the rows that have a true label, whether it is favorable."""
        return is_favorable(self.data.labels.dropna(), self.data)

    @property
    def y_score(self) -> Floats:
        """The scores of the rows that have a true label."""
        assert self.scores is not None
        return np.asarray(self.scores[self.data.labels.notna().to_numpy()])

    @cached_property
    def shares(self) -> dict[str, Bools]:
        """For each measure that is a share of some inputs, which of those inputs it counts."""
        shares = {"accuracy": self.correct, "flip_ratio": self.flipped}
        if self.has_groups:
            shares["favorable_rate"] = self.favored
            shares["recall"] = self.favored[self.data.labels.notna().to_numpy()][self.y_true]
        if self.swaps is not None and not np.isnan(self.swaps).any():
            shares["proxy_reliance"] = np.asarray(self.swaps.any(axis=1))
        return {name: inputs for name, inputs in shares.items() if len(inputs)}

    def measures(self, min_rows: int | None) -> dict[str, float]:
        """The value of each of `MEASURES`; NaN where it is undefined."""
        values = {name: float(inputs.mean()) for name, inputs in self.shares.items()}
        if self.has_groups:
            compared = metrics.compared_groups(self.rates["rows"], min_rows)
            values |= metrics.metrics_of(self.rates[compared])
        if self.scores is not None:
            values["auc"] = auc(self.y_score, self.y_true)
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
    answers, flipped = [], []
    done = 0
    while done < len(data) and not (done and run and run.ended()):
        report("checking", done / len(data))
        batch = features.take(order[done : done + max(pacer.rows // variants, 1)])
        with watching(), pacer.timing(len(batch) * variants):  # a batch is finished despite Stop
            answers.append(model.answer(batch.reset_index(drop=True)))
            found = flips(model, with_rows(data, batch))
        if found.stopped_by == "queries":
            raise Stopped("queries")
        if found.stopped_by != "done":
            raise KeyboardInterrupt  # the Ctrl-C that `flips` caught
        flipped.append(np.isin(np.arange(len(batch)), found.inputs.index))
        done += len(batch)
    in_order = np.argsort(order[:done])
    decided = np.concatenate([answer.labels for answer in answers])[in_order]
    check_labels(pd.unique(decided).tolist(), favorable_labels(data), data, model)
    rows = data.with_rows(np.isin(np.arange(len(data)), order[:done]))
    scores, by_class = None, [answer.scores for answer in answers if answer.scores is not None]
    if len(by_class) == len(answers):
        favorable = is_favorable(answers[0].classes, data)
        scores = favorable_scores(np.concatenate(by_class)[in_order], favorable)
    return Evaluation(rows, decided, np.concatenate(flipped)[in_order], scores)


def changes(before: Evaluation, after: Evaluation, min_rows: int | None, seed: int) -> pd.DataFrame:
    """Each measure's change with its 95% interval, and the verdict that follows from that.

    Both models decided the same inputs, so the intervals are paired. For shares they agree with
    McNemar's exact test, for AUC they are DeLong's, and for the group metrics they come from a
    Bayesian bootstrap. A change is real only if its interval lies on the same side of zero.
    """
    old, new = before.measures(min_rows), after.measures(min_rows)
    intervals = {
        name: paired_interval(before.shares[name], after.shares[name])
        for name in before.shares.keys() & after.shares.keys()
    }
    if not np.isnan(old["auc"] + new["auc"]):
        intervals["auc"] = auc_change_interval(before.y_score, after.y_score, before.y_true)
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
        elif lower <= 0 <= upper:
            verdict = "noise"
        elif name == "favorable_rate":
            verdict = "moved"
        else:
            verdict = "better" if (change > 0) == (name in HIGHER_IS_BETTER) else "worse"
        rows.append((change, min(lower, change), max(upper, change), verdict))
    return pd.DataFrame(rows, MEASURES, ["change", "lower", "upper", "verdict"])


def reversals(before: Evaluation, after: Evaluation) -> Iterator[str]:
    """A note on each gap that has changed sides beyond chance, which its size does not show."""
    for gap, counts in _COUNTS.items():
        old, new = (each.rates.reindex(columns=counts).to_numpy() for each in (before, after))
        if len(large := np.flatnonzero(old[:, 1] >= metrics.FEW_ROWS)) < 2:
            continue
        extremes = large[np.argsort(old[large, 0] / old[large, 1])[[-1, 0]]]
        old, new = old[extremes], new[extremes]
        if difference_interval(*old.flat)[0] > 0 > difference_interval(*new.flat)[1]:
            lead, lag = (points(np.ptp(k / n), signed=False) for k, n in (old.T, new.T))
            yield (
                f"The {gap} gap has changed sides: the group that was {lead} points ahead of "
                f"another is now {lag} points behind it."
            )


def _group_intervals(
    before: Evaluation, after: Evaluation, min_rows: int | None, rng: np.random.Generator
) -> dict[str, tuple[float, float]]:
    if (before.favored == after.favored).all():
        return dict.fromkeys(GROUP_MEASURES, (0.0, 0.0))
    data = before.data
    y_true = np.where(data.labels.isna(), 2, is_favorable(data.labels, data))
    paired = Paired(Grouping.of(data).member, y_true, before.favored, after.favored, min_rows)
    both, drawn = paired.gaps(), paired.draws(_DRAWS, rng)
    intervals = {}
    for name, kind in zip(GROUP_MEASURES, ("ratio", "parity", "equalized_odds"), strict=True):
        change, draws = (getattr(new, kind) - getattr(old, kind) for old, new in (both, drawn))
        lower, middle, upper = np.quantile(draws, [0.025, 0.5, 0.975])
        # Noise widens the gap of the highest and the lowest, so with many or small groups the
        # draws lie to one side of the estimate. The interval covers the draws, both as they are
        # and centered on the estimate.
        intervals[name] = lower + min(change - middle, 0), upper + max(change - middle, 0)
    return intervals
