"""`method="auto"`: a direct kernel for a model that can be read, and sampling for any other."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairbench.core.run import StoppedBy, report
from fairbench.group.boxes import favored_mass
from fairbench.group.justicia import Enumeration
from fairbench.group.sampling import sample
from fairbench.group.sums import positive_mass
from fairbench.group.task import EXACT, Bounds, Task
from fairbench.models.structure import Boxes, Clauses, Unreadable, WeightedSum

WIDTH = 0.004
_NARROWEST = 1e-5


def auto(task: Task) -> Bounds:
    """Exact rates for trees and rules, exact rates or close bounds for linear models."""
    try:
        structure = task.subject.boxes_or_sum
    except Unreadable as unreadable:
        if task.subject.independent and isinstance(task.subject.reading, Clauses):
            return Enumeration()(task)  # too many boxes, which a solver's components avoid
        note = f"The model was sampled, because {unreadable.reason}."
        return replace(sample(task), notes=(note,))
    lower, upper = np.zeros(len(task.keys)), np.ones(len(task.keys))
    width, wide = task.width or WIDTH, np.ones(len(task.keys), dtype=bool)
    stopped_by: StoppedBy | None = None
    try:
        while wide.any() and not stopped_by:
            for group in np.flatnonzero(wide).tolist():
                report("verifying", group / len(wide))
                steps = _bounds(structure, task, group, width)
                while not (stopped_by := task.clock.ended()) and (step := next(steps, None)):
                    lower[group] = max(lower[group], step[0])
                    upper[group] = min(upper[group], step[1])
                    if upper[group] - lower[group] <= width:
                        break
                if stopped_by:
                    break
            if task.width or width <= _NARROWEST or task.decided(lower, upper):
                break
            width /= 8  # the verdict hangs on the rounding
            wide = task.compared & (upper - lower > max(width, EXACT))
    except KeyboardInterrupt:
        stopped_by = "user"
    return Bounds(lower=lower, upper=upper, stopped_by=stopped_by or "done")


def _bounds(
    structure: Boxes | WeightedSum, task: Task, group: int, width: float
) -> Iterator[tuple[float, float]]:
    if isinstance(structure, Boxes):
        yield (favored_mass(structure, task.people(group)),) * 2
    else:
        yield from positive_mass(structure, task.people(group), width, task.clock)
