"""Sampling a population for a model that cannot be read."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval
from fairbench.core.pacing import Pacer
from fairbench.core.run import report
from fairbench.group.metrics import RISK, share
from fairbench.group.task import RateBounds, Task
from fairbench.models.structure.forms import Floats, Positions

FIRST_SAMPLE = 1024
_WIDTH, _NARROWEST = 0.02, 0.004
_KEPT_GROUPS = 256


class GroupSamples:
    """People drawn from each group and put to the model in batches, and how many were favored."""

    def __init__(self, task: Task) -> None:
        self.drawn, self.favored = np.zeros((2, len(task.keys)), dtype=np.intp)
        self._task = task
        self._pacer = Pacer(task.run, len(task.subject.columns), first=FIRST_SAMPLE)
        self._source: Any = lru_cache(_KEPT_GROUPS)(task.rows or task.network)

    @property
    def rates(self) -> Floats:
        """The favored share of each group's sample; NaN without one."""
        return share(self.favored, self.drawn)

    def extend(self, sizes: Positions | int) -> None:
        """Bring each group's sample to its size. Raises `Stopped`, and keeps what was drawn."""
        subject, rng = self._task.subject, self._task.rng
        while (wanted := np.maximum(sizes - self.drawn, 0)).any():
            self._task.run.check()
            report("verifying", people=int(self.drawn.sum()))
            # One call serves as many groups as fit, since a Pipeline's call has a fixed cost.
            counts = np.diff(np.minimum(wanted.cumsum(), self._pacer.rows), prepend=0)
            groups = np.flatnonzero(counts)
            with self._pacer.timing(int(counts.sum())):
                parts = [
                    self._source(g).sample(counts[g], rng, subject.model.columns) for g in groups
                ]
                frame = pd.concat(parts, ignore_index=True)
                y_pred = pd.Series(subject.model.predict(frame))
                is_favored = y_pred.isin(subject.favorable).to_numpy(dtype=np.intp)
            favored = self.favored.copy()
            favored[groups] += np.add.reduceat(is_favored, (counts.cumsum() - counts)[groups])
            self.drawn, self.favored = self.drawn + counts, favored


def sample(task: Task) -> RateBounds:
    """Clopper-Pearson intervals on samples that double until they are narrow enough.

    Looking again costs confidence, so the k-th look gets 1 / (k (k + 1)) of a group's risk. Those
    shares add up to 1, and the intervals hold together wherever the sampling stops.
    """
    samples, looks = GroupSamples(task), np.ones(len(task.keys), dtype=np.intp)

    def intervals() -> tuple[Floats, Floats]:
        confidence: Any = 1 - RISK / (len(looks) * looks * (looks + 1))
        return exact_interval(samples.favored, samples.drawn, confidence)

    with task.run.until_stopped():
        while True:
            samples.extend(FIRST_SAMPLE << (looks - 1))
            lower, upper = intervals()
            wide = upper - lower > (task.width or _WIDTH)
            if not wide.any() and task.width is None and not task.decided(lower, upper):
                wide = task.compared & (upper - lower > _NARROWEST)
            if not wide.any():
                break
            looks += wide
    lower, upper = intervals()
    return RateBounds(
        lower=lower,
        upper=upper,
        estimate=samples.rates,
        guarantee="estimated",
        confidence=1 - RISK,
        stopped_by=task.stopped_by,
    )
