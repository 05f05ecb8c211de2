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

from fairbench.core.errors import check_number
from fairbench.core.run import StoppedBy, report
from fairbench.core.settings import setting
from fairbench.group.regions import SCALE, HalfSpace, Leaves, Region, any_of
from fairbench.group.task import EXACT, Bounds, Task
from fairbench.models.structure import WeightedSum
from fairbench.models.structure.forms import Positions

_EFFORT = 2_000_000  # z3's own measure of work for one box, which unlike time is repeatable


@dataclass(frozen=True, kw_only=True)
class FairSquare:
    """Pack boxes until the verdict is clear, or until the bounds are as close as `max_width`."""

    populations: ClassVar[tuple[str, ...]] = ("pooled", "independent", "stated")

    decay: float = setting(0.5, "What the least mass of a side is multiplied by when no box fits")

    def __post_init__(self) -> None:
        check_number("decay", self.decay, 0, 1, strict=True)

    def __call__(self, task: Task) -> Bounds:
        import z3

        context, structure = z3.Context(), task.subject.boxes_or_sum
        packings: dict[int, list[_Packing]] = {}

        def start(group: int) -> list[_Packing]:
            people = task.people(group)
            regions = (
                HalfSpace(structure, people, label)
                if isinstance(structure, WeightedSum)
                else Leaves(structure, people, label)
                for label in (True, False)
            )
            return [_Packing(region, self.decay, context) for region in regions]

        lower, upper = np.zeros(len(task.keys)), np.ones(len(task.keys))
        unfinished = np.ones(len(task.keys), dtype=bool)
        stopped_by: StoppedBy | None = None
        try:
            while unfinished.any() and not (stopped_by := task.clock.ended()):
                gaps = np.where(unfinished, upper - lower, -1)
                group = int(gaps.argmax())
                if gaps[group] < 1 and task.settled(lower, upper):
                    break
                report("verifying", 1 - gaps[group])
                favored, unfavored = packings[group] = packings.get(group) or start(group)
                for packing in (favored, unfavored):
                    if not packing.full:
                        packing.add_box(task.clock.remaining)
                lower[group] = min(favored.mass, 1.0)
                upper[group] = max(1 - unfavored.mass, lower[group])
                if (favored.full and unfavored.full) or upper[group] - lower[group] < EXACT / 100:
                    unfinished[group] = False
                    del packings[group]
        except KeyboardInterrupt:
            stopped_by = "user"
        return Bounds(lower=lower, upper=upper, stopped_by=stopped_by or "done")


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
            self._firsts, self._ends = (
                np.vstack([self._firsts, first]),
                np.vstack([self._ends, end]),
            )
            self._require([self._apart(first, end)])
        elif self._least_side > 1:
            self._begin(int(self._least_side * self._decay) or 1)
        else:
            self.full = answer == z3.unsat

    def _begin(self, least_side: int) -> None:
        import z3

        self._least_side = least_side
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._solver.set(rlimit=_EFFORT, ctrl_c=False)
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
