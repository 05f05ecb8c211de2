"""`solve` and its result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.messages import Message, Parameter
from fairbench.core.ranges import Seconds
from fairbench.core.result import Result
from fairbench.core.run import Run, long_call, report
from fairbench.core.settings import checked
from fairbench.core.wording import plural, series
from fairbench.ssat.formula import Formula, check_formula, probability_text
from fairbench.ssat.search import BranchAndBound, Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 24
_ENDS = {"time": "Time ran out", "stall": "The search outgrew its memory limit"}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SSATResult(Result):
    """A formula's probability of satisfaction.

    Attributes:
        probability: exact up to floating-point rounding. After an early end, the middle of
            the bounds.
        lower, upper: proven bounds, equal to `probability` unless the call ended early.
        assignment: a best value for each variable of a leading ∃ or ∀ block, by its name or else
            its number; empty if the prefix starts at random. After an early end it reaches at
            least `lower` (∃) or at most `upper` (∀).
        nodes: the components that were searched.

    Example:
        >>> result = solve(Formula([("forall", "a"), (0.3, "x")], [["a", "x"]]))
        >>> result.probability, result.assignment, result.guarantee
        (0.3, {'a': False}, 'exact')
    """

    probability: float
    lower: float
    upper: float
    assignment: dict[Any, bool]
    nodes: int

    @property
    def headline(self) -> str:
        lower, upper = probability_text(self.lower, 10), probability_text(self.upper, 10)
        if self.guarantee == "exact":
            return f"The formula is satisfied with probability {lower}."
        why = _ENDS.get(self.stopped_by, "The solver was stopped")
        return f"{why}: the formula is satisfied with a probability from {lower} to {upper}."

    def detail_blocks(self) -> list[Block]:
        size = self.settings
        blocks: list[Block] = [
            f"{plural(size['variables'], 'variable')} and {plural(size['clauses'], 'clause')}; "
            f"{plural(self.nodes, 'node')} in {self.seconds:.2f} s."
        ]
        if self.assignment:
            best = {"exists": "highest", "forall": "lowest"}[size["leading"]]
            title = f"A choice of the first block that gives the {best} probability"
            title += "" if self.guarantee == "exact" else " found so far"
            if len(self.assignment) > _SHOWN:
                rest = Parameter("assignment", python="all are in .assignment")
                title = Message(title, f" ({_SHOWN} of {len(self.assignment):,}; ", rest, ")")
            rows = [(str(v), str(value).lower()) for v, value in self.assignment.items()][:_SHOWN]
            frame = pd.DataFrame(rows, columns=["variable", "value"])
            blocks.append(Table(Message(title, ":"), frame))
        return blocks

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        for start, end, color, label in (
            (0, self.lower, style.BLUE, "satisfied"),
            (self.lower, self.upper, style.GRAY, "not settled"),
            (self.upper, 1, style.ORANGE, "not satisfied"),
        ):
            if end > start:
                label = f"{label}: {end - start:.4g}"
                ax.barh(0, end - start, left=start, color=color, label=label)
        ax.set(xlim=(0, 1), yticks=[], xlabel="Probability")
        ax.spines["left"].set_visible(False)
        style.legend_above(ax)
        if isinstance(ax.figure, style.Picture) and len(ax.figure.axes) == 1:
            ax.figure.set_size_inches(7, 1.4)


@long_call("solving")
@checked
def solve(formula: Formula, *, max_seconds: Seconds = None) -> SSATResult:
    """The probability that a formula is satisfied, when ∃ maximizes it and ∀ minimizes it.

    Args:
        formula: from `Formula`, `read` or `parse`.
        max_seconds: a time limit.

    Returns:
        The exact probability; after a time-out, Stop or Ctrl-C, the bounds proven so far.

    Example:
        >>> clauses = [["x", "~y"], ["~x", "y", "z"], ["~x"]]
        >>> solve(Formula([(0.25, "x"), ("exists", ["y", "z"])], clauses)).probability
        0.75
    """
    run = Run(max_seconds)
    check_formula(formula)
    report("solving")
    search = run.insist(lambda: BranchAndBound(formula, run, "solving"))
    solution = search.solve()
    return run.finish(lambda: _result(formula, solution, search, run))


def _result(formula: Formula, solution: Solution, search: BranchAndBound, run: Run) -> SSATResult:
    lower, upper, chosen = solution
    order = (q.variable for q in formula.prefix if q.variable in chosen)
    notes = []
    if formula.free:
        first = [*formula.free[:8], *["others"] * (len(formula.free) > 8)]
        notes.append(f"Not quantified, and so taken as existential and outermost: {series(first)}.")
    return SSATResult(
        guarantee="exact" if lower == upper else "bounded",
        stopped_by=search.stopped_by or "done",
        settings={
            "variables": len(formula.prefix),
            "clauses": len(formula.clauses),
            "leading": formula.prefix[0].kind if formula.prefix else None,
            "max_seconds": run.max_seconds,
        },
        data_hash=formula.fingerprint(),
        notes=tuple(notes),
        probability=(lower + upper) / 2,
        lower=lower,
        upper=upper,
        assignment={formula.names.get(v, v): chosen[v] for v in order},
        nodes=search.nodes,
        seconds=run.seconds,
    )
