"""`method="auto"`: a direct kernel for a model that can be read, and sampling for any other.

- A tree's leaves, and `Rules`, are boxes whose probability is passed up the network. Past 10,000
  boxes, `Rules` go to Justicia's enumeration, or are sampled for the population "network".
- A linear model's partial sums are listed while they are few, and Gaussians add up in closed form.
  Otherwise its terms are rounded to a grid, and the rounding becomes the bounds. The grid has about
  a million points at most, and a stated continuous column about 4,000 cells a group, so a
  `max_width` beyond their reach gives the closest bounds that they allow.
- A ReLU network is proven if about a second's work brings its bounds within 0.02 and settles the
  verdict, and 30 seconds are left.
- Any other model is sampled. So is a linear one of three or more classes on over 10,000 distinct
  inputs, a tree whose leaves times distinguished values exceed 2**28, and a model that bends a
  stated continuous column into a curve, as a logarithm does.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from fairbench.core.run import report
from fairbench.group.boxes import box_bounds
from fairbench.group.justicia import Enumeration
from fairbench.group.networks import brief_proof
from fairbench.group.populations import INDEPENDENT
from fairbench.group.sampling import sample
from fairbench.group.sums import sum_bounds
from fairbench.group.task import EXACT, RateBounds, Task
from fairbench.models.structure import (
    Boxes,
    Clauses,
    ReluNetwork,
    Unreadable,
    WeightedSum,
    can_read,
)

_WIDTH, _NARROWEST = 0.004, 1e-5

# A kernel takes (structure, network, width, run), and yields ever closer bounds on a group's rate.
_KERNELS: dict[type, Callable[..., Iterable[tuple[float, float]]]] = {
    Boxes: box_bounds,
    WeightedSum: sum_bounds,
}


def auto(task: Task) -> RateBounds:
    """Exact rates for trees and rules, exact rates or close bounds for the other readable ones."""
    try:
        if can_read(task.subject.model, [ReluNetwork]):
            return brief_proof(task)
        structure = task.subject.boxes_or_sum
    except Unreadable as unreadable:
        if task.subject.population in INDEPENDENT and isinstance(task.subject.reading, Clauses):
            return Enumeration()(task)  # too many boxes, which a solver's components avoid
        note = f"The model was sampled, because {unreadable.reason}."
        return replace(sample(task), notes=(note,))
    kernel, run = _KERNELS[type(structure)], task.run
    lower, upper = np.zeros(len(task.keys)), np.ones(len(task.keys))
    width, wide = task.width or _WIDTH, np.ones(len(task.keys), dtype=bool)
    with run.until_stopped():
        while wide.any():
            for group in np.flatnonzero(wide).tolist():
                report("verifying", group / len(wide))
                run.check()
                for low, high in kernel(structure, task.network(group), width, run):
                    lower[group], upper[group] = max(lower[group], low), min(upper[group], high)
                    if upper[group] - lower[group] <= width:
                        break
            if task.width or width <= _NARROWEST or task.decided(lower, upper):
                break
            width /= 8  # the verdict depends on what rounding has left open
            wide = task.compared & (upper - lower > max(width, EXACT))
    return RateBounds(lower=lower, upper=upper, stopped_by=task.stopped_by)
