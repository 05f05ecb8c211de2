"""FairSquare: bound a probability by packing boxes, found by z3, into a region and its complement.

Albarghouthi, D'Antoni, Drews and Nori, "FairSquare: Probabilistic Verification of Program
Fairness", OOPSLA 2017.

Deviations from its published code, each to its advantage:
- Sides are measured in cumulative probability, so a side's mass is its length for any
  distribution, and no histogram stands in for a Gaussian.
- The quantifier is eliminated, and a box is stretched, from the model's structure, not by z3.
- Each group's own distribution is packed, so the share of the group needs no bounds, and any
  number of groups is compared.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fairbench.core.ranges import Number
from fairbench.core.run import report
from fairbench.core.settings import Settings, setting
from fairbench.group.populations import INDEPENDENT
from fairbench.group.regions import REGIONS, SCALE, Region, any_of
from fairbench.group.task import EXACT, RateBounds, Task
from fairbench.models.structure.forms import Positions

_EFFORT = 2_000_000  # z3's own measure of work for one box, which unlike time is repeatable


@dataclass(frozen=True, kw_only=True)
class FairSquare(Settings):
    """A method for `verify` that packs boxes until the verdict is clear, or to `max_width`.

    It takes trees, linear models and `Rules`, and populations of independent columns.

    Example:
        >>> import fairbench as fb
        >>> data, method = fb.load("ricci"), fb.FairSquare(decay=0.25)
        >>> fb.verify(fb.train(data, "dt"), data, population="independent", method=method).verdict
        'fails'
    """

    populations: ClassVar[tuple[str, ...]] = INDEPENDENT

    decay: float = setting(
        0.5,
        "What the least mass of a side is multiplied by when no box fits",
        Number(0, 1, strict=True),
    )

    def __call__(self, task: Task) -> RateBounds:
        import z3

        context, structure, run = z3.Context(), task.subject.boxes_or_sum, task.run
        packings: dict[int, list[_Packing]] = {}
        lower, upper = np.zeros(len(task.keys)), np.ones(len(task.keys))
        unfinished = np.ones(len(task.keys), dtype=bool)
        with run.until_stopped():
            while unfinished.any():
                run.check()
                widths = np.where(unfinished, upper - lower, -1)
                group = int(widths.argmax())
                if widths[group] < 1 and task.settled(lower, upper):
                    break
                report("verifying", 1 - widths[group])
                if group not in packings:
                    network, region = task.network(group), REGIONS[type(structure)]
                    regions = (region(structure, network, label) for label in (True, False))
                    packings[group] = [_Packing(side, self.decay, context) for side in regions]
                favored, unfavored = packings[group]
                for packing in (favored, unfavored):
                    if not packing.full:
                        packing.add_box(run.remaining)
                lower[group] = min(favored.mass, 1.0)
                upper[group] = max(1 - unfavored.mass, lower[group])
                if (favored.full and unfavored.full) or upper[group] - lower[group] < EXACT / 100:
                    unfinished[group] = False
                    del packings[group]
        return RateBounds(lower=lower, upper=upper, stopped_by=task.stopped_by)


class _Packing:
    """Disjoint boxes inside one region, whose mass is a lower bound on the region's."""

    def __init__(self, region: Region, decay: float, context: Any) -> None:
        import z3

        self.mass, self.full = 0.0, False
        self._region, self._decay, self._context = region, decay, context
        self._axes = range(len(region.marks))
        self._names = {f"{x}{a}": z3.Real(f"{x}{a}", context) for x in "lut" for a in self._axes}
        self._firsts, self._ends = np.empty((2, 0, len(self._axes)), dtype=np.intp)
        self._begin(SCALE)

    def add_box(self, seconds: float) -> None:
        """Ask z3 for one more heavy box; if there is none, ask for lighter ones from now on."""
        import z3

        self._solver.set(timeout=int(min(max(1000 * seconds, 1), 2**31)))
        answer = self._solver.check()
        if answer == z3.sat:
            first, end = self._stretched(*self._cells(self._solver.model()))
            sides = zip(self._region.masses, first, end, strict=True)
            self.mass += math.prod(masses[start:stop].sum() for masses, start, stop in sides)
            self._firsts = np.vstack([self._firsts, first])
            self._ends = np.vstack([self._ends, end])
            self._require([self._apart(first, end)])
        elif self._least_side > 1:
            self._begin(int(self._least_side * self._decay) or 1)
        else:
            self.full = answer == z3.unsat

    def _begin(self, least_side: int) -> None:
        """Start a solver for boxes whose sides all have at least this length."""
        import z3

        self._least_side = least_side
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._solver.set(rlimit=_EFFORT, ctrl_c=False)  # Ctrl-C is for the run to handle
        sides = [
            f"(and (>= l{a} 0) (<= u{a} {marks[-1]}) (>= (- u{a} l{a}) {least_side}))"
            for a, marks in enumerate(self._region.marks)
        ]
        earlier = map(self._apart, self._firsts, self._ends)
        self._require([*sides, *self._region.inside(least_side), *earlier])

    def _require(self, formulas: list[str]) -> None:
        import z3

        text = f"(assert (and {' '.join(formulas)}))"
        self._solver.add(z3.parse_smt2_string(text, decls=self._names, ctx=self._context))

    def _apart(self, first: Positions, end: Positions) -> str:
        """A later box lies wholly to one side of this one, on some axis."""
        marks = self._region.marks
        below = (f"(<= u{a} {marks[a][first[a]]})" for a in self._axes if first[a] > 0)
        above = (f"(>= l{a} {marks[a][end[a]]})" for a in self._axes if end[a] < len(marks[a]) - 1)
        return any_of([*below, *above])

    def _cells(self, model: Any) -> tuple[Positions, Positions]:
        """The cells that z3's box touches. Every limit lies between cells, so they are inside."""

        def value(name: str) -> Any:
            return model.eval(self._names[name], True).as_fraction()

        axes = list(enumerate(self._region.marks))
        first = [marks.searchsorted(math.floor(value(f"l{a}")), "right") - 1 for a, marks in axes]
        end = [marks.searchsorted(math.ceil(value(f"u{a}"))) for a, marks in axes]
        return np.array(first), np.array(end)

    def _stretched(self, first: Positions, end: Positions) -> tuple[Positions, Positions]:
        """The box with each side in turn as long as the region and the earlier boxes allow."""
        for axis in self._axes:
            meets = (self._firsts < end) & (self._ends > first)
            meets[:, axis] = True
            near = meets.all(axis=1)
            barred = np.flatnonzero(self._region.barred(axis, first, end))
            floors = np.concatenate([[0], barred + 1, self._ends[near, axis]])
            cells = len(self._region.masses[axis])
            ceilings = np.concatenate([[cells], barred, self._firsts[near, axis]])
            first[axis] = floors[floors <= first[axis]].max()
            end[axis] = ceilings[ceilings >= end[axis]].min()
        return first, end
