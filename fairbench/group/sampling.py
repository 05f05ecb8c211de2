"""Sampling a population for a model that cannot be read."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fairbench.core.intervals import exact_interval
from fairbench.core.pacing import Pacer
from fairbench.core.run import StoppedBy, report
from fairbench.group.bayesian_network import BayesianNetwork, Rows
from fairbench.group.task import Bounds, Task
from fairbench.models.structure.forms import Floats, Positions

RISK = 0.05
_WIDTH, _NARROWEST = 0.02, 0.004
_FIRST_SAMPLE = 1024
_KEPT_GROUPS = 256


class Draws:
    """People drawn from each group and put to the model in batches, and how many were favored."""

    def __init__(self, task: Task) -> None:
        self.drawn, self.favored = np.zeros((2, len(task.keys)), dtype=np.intp)
        self._task = task
        self._pacer = Pacer(task.clock, len(task.subject.columns), first=_FIRST_SAMPLE)
        self._source: Callable[[int], BayesianNetwork | Rows] = task.rows or task.people
        self._kept: dict[int, BayesianNetwork | Rows] = {}

    @property
    def shares(self) -> Floats:
        """The favored share of each group's sample; NaN without one."""
        return np.asarray(self.favored / np.where(self.drawn, self.drawn, np.nan))

    def extend(self, sizes: Positions) -> StoppedBy | None:
        """Bring each group's sample to its size, or say what ended the call first."""
        task, model = self._task, self._task.subject.model
        try:
            while (wanted := np.maximum(sizes - self.drawn, 0)).any():
                if ended := task.clock.ended():
                    return ended
                report("verifying", people=int(self.drawn.sum()))
                # One call serves as many groups as fit, since a Pipeline's call has a fixed cost.
                counts = np.diff(np.minimum(wanted.cumsum(), self._pacer.rows), prepend=0)
                groups = np.flatnonzero(counts).tolist()
                with self._pacer.timing(int(counts.sum())):
                    parts = [
                        self._people(g).sample(counts[g], task.rng, model.columns) for g in groups
                    ]
                    frame = pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0]
                    favored = pd.Series(model.predict(frame)).isin(task.subject.favorable)
                starts = (counts.cumsum() - counts)[groups]
                self.favored[groups] += np.add.reduceat(favored.to_numpy(dtype=np.intp), starts)
                self.drawn += counts
        except KeyboardInterrupt:
            return "user"
        return None

    def _people(self, group: int) -> BayesianNetwork | Rows:
        people = self._kept.get(group) or self._source(group)
        if len(self._kept) < _KEPT_GROUPS:
            self._kept[group] = people
        return people


def sample(task: Task) -> Bounds:
    """Clopper-Pearson intervals on samples that double until they are narrow enough.

    Looking again costs confidence, so the k-th look gets 1 / (k (k + 1)) of a group's risk. Those
    shares add up to 1, and the intervals hold together wherever the sampling stops.
    """
    draws, groups = Draws(task), len(task.keys)
    width, looks = task.width or _WIDTH, np.zeros(groups, dtype=np.intp)
    lower, upper, wide = np.zeros(groups), np.ones(groups), np.ones(groups, dtype=bool)
    stopped_by = None
    while wide.any() and not stopped_by:
        looks += wide
        stopped_by = draws.extend(_FIRST_SAMPLE << (looks - 1))
        for look in np.unique(looks[wide]):
            own = wide & (looks == look)
            confidence = 1 - RISK / (groups * look * (look + 1))
            lower[own], upper[own] = exact_interval(
                draws.favored[own], draws.drawn[own], confidence
            )
        wide = upper - lower > width
        if not wide.any() and task.width is None and not task.decided(lower, upper):
            wide = task.compared & (upper - lower > _NARROWEST)
    return Bounds(
        lower=lower,
        upper=upper,
        estimate=draws.shares,
        guarantee="estimated",
        confidence=1 - RISK,
        stopped_by=stopped_by or "done",
    )
