"""The evaluation tree of a small formula: the semantics applied as written, to look at."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairbench.core.errors import InputError
from fairbench.ssat.formula import Clause, Formula, Kind
from fairbench.ssat.solver import check_formula

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_BRANCHINGS = 63

_RULES = {"exists": "max", "forall": "min", "random": "mean"}


@dataclass(frozen=True, repr=False)
class Tree:
    """A formula's value, and how it follows from the first variable's two values.

    A leaf, where all clauses hold or one fails, has a value of 1 or 0 and nothing else.
    """

    value: float
    variable: str | None = None
    kind: Kind | None = None
    probability: float | None = None
    if_true: "Tree | None" = None
    if_false: "Tree | None" = None

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the tree from left to right. The branches that ∃ and ∀ choose are bold."""
        from fairbench.core.style import drawn

        return drawn(self.draw, ax)

    def _branches(self) -> list[tuple[str, "Tree"]]:
        if self.if_true is None or self.if_false is None:
            return []
        p = self.probability
        odds = ("", "") if p is None else (f" ({p:.4g})", f" ({1 - p:.4g})")
        return [(f"true{odds[0]}", self.if_true), (f"false{odds[1]}", self.if_false)]

    def _caption(self) -> str:
        if self.kind is None:
            return f"{self.value:g}"
        sign = {"exists": "∃", "forall": "∀", "random": "R"}[self.kind]
        return f"{sign} {self.variable}: {_RULES[self.kind]} = {self.value:.4g}"

    def _lines(self) -> Iterator[str]:
        yield self._caption()
        for (label, child), fork, stem in zip(self._branches(), "├└", "│ ", strict=False):
            first, *rest = child._lines()
            yield f"{fork}─ {label} → {first}"
            yield from (f"{stem}  {line}" for line in rest)

    def draw(self, ax: "Axes") -> None:
        from fairbench.core import style

        colors = {"exists": style.BLUE, "forall": style.RED, "random": style.GREEN}
        rows, depths = itertools.count(), []

        def place(tree: Tree, depth: int) -> float:
            below = [(label, child, place(child, depth + 1)) for label, child in tree._branches()]
            y = sum(own for _, _, own in below) / 2 if below else next(rows)
            color = colors.get(tree.kind or "", style.GRAY)
            for label, child, own in below:
                weight = 2.4 if tree.kind != "random" and child.value == tree.value else 0.9
                ax.plot([depth, depth, depth + 1], [y, own, own], color=color, linewidth=weight)
                side = "bottom" if own < y else "top"
                gap = (2, 2 if own < y else -3)
                ax.annotate(label, (depth, own), gap, textcoords="offset points", va=side, size=8)
            box = {"boxstyle": "round", "facecolor": "white", "edgecolor": color}
            text = style.literal("\n".join(tree._caption().rsplit(": ", 1)))
            ax.text(depth, y, text, ha="center", va="center", size=8, bbox=box)
            depths.append(depth)
            return y

        place(self, 0)
        height, width = next(rows), max(depths)
        ax.set(xlim=(-0.5, width + 0.2), ylim=(height - 0.5, -0.5))
        ax.set_axis_off()
        if isinstance(ax.figure, style.Picture) and len(ax.figure.axes) == 1:
            ax.figure.set_size_inches(1.2 + 1.6 * width, 0.4 + 0.6 * height)


def unfold(formula: Formula) -> Tree:
    """The evaluation tree of a small formula. Variables that no open clause reads are passed over.

    >>> unfold(Formula([(0.25, "x"), ("exists", "y")], [["~x"], ["x", "~y"]]))
    R x: mean = 0.75
    ├─ true (0.25) → 0
    └─ false (0.75) → ∃ y: max = 1
       ├─ true → 0
       └─ false → 1
    """
    check_formula(formula)
    branchings = itertools.count(1)

    def grow(clauses: list[Clause]) -> Tree:
        if not clauses or not all(clauses):
            return Tree(float(not clauses))
        if next(branchings) > MOST_BRANCHINGS:
            raise InputError(
                f"The tree branches more than {MOST_BRANCHINGS} times, too often to look at. "
                "Unfold a smaller formula, or get the value from ssat.solve."
            )
        read = {abs(literal) for clause in clauses for literal in clause}
        kind, x, p = next(q for q in formula.prefix if q.variable in read)
        true, false = (
            grow([tuple(y for y in clause if y != -own) for clause in clauses if own not in clause])
            for own in (x, -x)
        )
        if p is None:
            value = (max if kind == "exists" else min)(true.value, false.value)
        else:
            value = p * true.value + (1 - p) * false.value
        return Tree(value, formula._spelled(x), kind, p, true, false)

    return grow(list(formula.clauses))
