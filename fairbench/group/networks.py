"""Proven rates for a ReLU network, from the bounds that `certify` uses."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairbench.core.run import report
from fairbench.group.task import RateBounds, Task
from fairbench.models.structure import Parts, Unreadable
from fairbench.models.structure.forms import Floats, Mask, Positions

if TYPE_CHECKING:
    from fairbench.models.relu.branching import Shown

POPULATIONS = ("pooled", "independent")
_WIDTH, _SAMPLED_WIDTH = 0.004, 0.02
_BRIEF_WORK = 1.0  # seconds of an ordinary core, as `Shown.work` reckons them
_LEAST_SECONDS = 30  # left, for a brief proof: loading torch and compiling take some


def relu(task: Task) -> RateBounds:
    """A ReLU network's rates, bounded until the verdict is known or `max_width` is reached."""
    return _bounds(task, task.settled, math.inf)


relu.populations = POPULATIONS  # type: ignore[attr-defined]


def brief_proof(task: Task) -> RateBounds:
    """Bounds that serve as well as a sample's, if a little work gives them. Raises `Unreadable`."""

    def within(width: float, lower: Floats, upper: Floats) -> bool:
        close = bool((upper - lower <= (task.width or width)).all())
        return close and (task.width is not None or task.decided(lower, upper))

    if task.subject.population not in POPULATIONS:
        raise Unreadable("a network's rates are proven only for pooled and independent people")
    if not task.subject.proof_too_slow and task.run.remaining > _LEAST_SECONDS:
        bounds = _bounds(task, partial(within, _WIDTH), _BRIEF_WORK)
        if bounds.stopped_by != "done" or within(_SAMPLED_WIDTH, bounds.lower, bounds.upper):
            return bounds
        task.subject.proof_too_slow = True
    raise Unreadable("a proof would take longer. For proven bounds, use the method relu")


def _bounds(task: Task, enough: Callable[[Floats, Floats], bool], most_work: float) -> RateBounds:
    """Narrow the widest bounds, a step at a time."""
    count = len(task.keys)
    lower, upper, work = np.zeros(count), np.ones(count), np.zeros(count)
    proofs = {group: _proof(task, group) for group in range(count)}
    with task.run.until_stopped():
        while proofs and work.sum() < most_work and not (work.all() and enough(lower, upper)):
            task.run.check()
            report("verifying", width=float((upper - lower).max()))
            group = max(proofs, key=lambda g: (not work[g], upper[g] - lower[g]))
            if (shown := next(proofs[group], None)) is None:
                del proofs[group]
                continue
            lower[group] = max(lower[group], shown.lower)
            upper[group] = min(upper[group], shown.upper)
            work[group] = shown.work
    return RateBounds(lower=lower, upper=upper, stopped_by=task.stopped_by)


def _proof(task: Task, group: int) -> Iterator["Shown"]:
    subject, network = task.subject, task.subject.relu_network
    from fairbench.models.relu import events
    from fairbench.models.relu.axes import Axes
    from fairbench.models.relu.branching import Refinement

    def favored(labels: object) -> Mask:
        return np.asarray(pd.Series(labels).isin(subject.favorable))

    def ask(codes: Positions) -> Mask:
        return favored(Parts.of(subject.model).labels(subject.columns, codes))

    weights = dict(enumerate(task.network(group).marginals))
    axes = Axes(network, weights, np.zeros((1, len(weights)), dtype=np.intp))
    event = partial(events.favorable, which=favored(network.labels))
    yield from Refinement(network, axes, event, ask, whole=False, sharing=len(task.keys))
