"""What the protected values of one pair do to the model's score: measured, not fitted."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report
from fairbench.models.adapter import Model
from fairbench.models.answers import Answer, Floats
from fairbench.tables.columns import Codes, Column, decode
from fairbench.tables.dataset import Dataset, favorable_labels

_MOST_VALUES = 256  # that are tried in one column
_MOST_ORDERS = 24  # in which several columns are changed


class PairScorer:
    """The model's score for one of a pair's labels. Without scores, 1 for that label and else 0.

    Attributes:
        labels, of_pair: the decisions and the scores of the person and the twin.
        toward: that label; the favorable one, if it is either of the two.
        scored: whether the scores are the model's own.
    """

    def __init__(self, model: Model, data: Dataset, pair: pd.DataFrame, run: Run) -> None:
        self._model, self._space, self._run = model, data.space, run
        self._pacer, answer = Pacer(run, pair.shape[1]), model.answer(pair, scored=True)
        self.labels = answer.labels.tolist()
        favorable = favorable_labels(data, self.labels)
        self.toward = next((label for label in self.labels if label in favorable), self.labels[0])
        self.scored = answer.scores is not None and self.toward in (model.classes or ())
        if model.as_scores:
            self.toward, self.scored = None, True
        self.of_pair = self._scores(answer)

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """Each row's score. NaN for an invalid row, and for those that the run had no time for."""
        scores, waiting = np.full(len(frame), np.nan), np.flatnonzero(self._space.allows(frame))
        with self._run.until_stopped():
            while len(waiting):
                self._run.check()
                report("explaining", 1 - len(waiting) / len(frame))
                rows, waiting = np.split(waiting, [self._pacer.rows])
                with self._pacer.timing(len(rows)):
                    answer = self._model.answer(frame.take(rows).reset_index(drop=True))
                scores[rows] = self._scores(answer)
        return scores

    def _scores(self, answer: Answer) -> Floats:
        if self._model.as_scores:
            return np.asarray(answer.labels, dtype=float)
        if answer.scores is None or not self.scored:
            return np.asarray(answer.labels == self.toward, dtype=float)
        scores = answer.scores[:, (self._model.classes or []).index(self.toward)].astype(float)
        if not np.isfinite(scores).all():
            raise InputError("LIME cannot fit infinite scores. Have the model give probabilities.")
        return scores


def measured_effect(scorer: PairScorer, pair: pd.DataFrame, column: Column, codes: Codes) -> float:
    """The person's score, less its mean when one column takes the table's values instead.

    Args:
        codes: that column in a random sample of the table's rows.
    """
    if len(np.unique(codes)) > _MOST_VALUES:
        codes = codes[:_MOST_VALUES]
    levels, rows = np.unique(codes, return_counts=True)
    varied = pair.take([0] * len(levels)).reset_index(drop=True)
    for name, values in decode([column], levels[:, None], column.parts).items():
        varied[name] = values
    scores = scorer(varied)
    if not (known := ~np.isnan(scores)).any():
        return 0.0
    return float(scorer.of_pair[0] - np.average(scores[known], weights=rows[known]))


def shares_of_change(
    scorer: PairScorer, pair: pd.DataFrame, columns: Sequence[Column], rng: np.random.Generator
) -> Floats:
    """Each changed column's part in the twin's change of score. The parts add up to it.

    They are Shapley values: what a column adds in its turn, on average over the orders in which
    the columns can be changed. Of many orders, some are drawn. One that leads through an invalid
    input is left out, and if all do, the columns share alike.
    """
    count, (start, end) = len(columns), scorer.of_pair
    if math.factorial(count) <= _MOST_ORDERS:
        turns = np.array(list(itertools.permutations(range(count))))  # each column's, by order
    else:
        turns = rng.permuted(np.tile(np.arange(count), (_MOST_ORDERS, 1)), axis=1)
    # A row for each order, and each step between the person and the twin.
    is_changed = (turns[:, None] < np.arange(1, count)[:, None]).reshape(-1, count)
    between = pair.take([0] * len(is_changed)).reset_index(drop=True)
    for column, side in zip(columns, is_changed.T, strict=True):
        for name in column.parts:
            between[name] = pair[name].take(side.astype(np.intp)).reset_index(drop=True)
    steps = scorer(between) if len(between) else np.empty(0)
    added = np.diff(steps.reshape(len(turns), count - 1), prepend=start, append=end)
    added = np.take_along_axis(added, turns, axis=1)[~np.isnan(added).any(axis=1)]
    return np.asarray(added.mean(axis=0)) if len(added) else np.full(count, (end - start) / count)
