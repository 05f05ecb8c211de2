"""The evaluation tree of a small formula: the semantics applied as written, to look at."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from fairbench.core.errors import InputError
from fairbench.ssat.formula import SIGNS, Formula, Kind, Literals, check_formula

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_BRANCHINGS = 63

_RULES = {"exists": "max", "forall": "min", "random": "mean"}


class Branch(NamedTuple):
    """One value of a node's variable. It is `chosen` if ∃ or ∀ would take it."""

    label: str
    child: "Tree"
    chosen: bool


@dataclass(frozen=True, repr=False)
class Tree:
    """A formula's value, and how it follows from the first variable's two values.

    Attributes:
        value: the probability of satisfaction. A leaf, where all clauses hold or one fails, has a
            value of 1 or 0 and nothing else.
        variable, kind, probability: the variable that is set here, and its quantifier.
        if_true, if_false: the trees of what is then left of the formula.

    Example:
        >>> tree = unfold(Formula([(0.25, "x")], [["~x"]]))
        >>> tree.caption, tree.if_false.value
        (['R x', 'mean = 0.75'], 1.0)
    """

    value: float
    variable: str | None = None
    kind: Kind | None = None
    probability: float | None = None
    if_true: "Tree | None" = None
    if_false: "Tree | None" = None

    @property
    def caption(self) -> list[str]:
        """The quantified variable, and its rule with the value; for a leaf, the value alone."""
        if self.kind is None:
            return [f"{self.value:g}"]
        return [f"{SIGNS[self.kind]} {self.variable}", f"{_RULES[self.kind]} = {self.value:.4g}"]

    @property
    def branches(self) -> list[Branch]:
        """The true branch and the false one; none for a leaf."""
        if self.if_true is None or self.if_false is None:
            return []
        p = self.probability
        labels = ("true", "false") if p is None else (f"true ({p:.4g})", f"false ({1 - p:.4g})")
        return [
            Branch(label, child, p is None and child.value == self.value)
            for label, child in zip(labels, (self.if_true, self.if_false), strict=True)
        ]

    def __repr__(self) -> str:
        lines = [": ".join(self.caption)]
        for (label, child, _), fork, stem in zip(self.branches, "├└", "│ ", strict=False):
            first, *rest = repr(child).split("\n")
            lines += [f"{fork}─ {label} → {first}", *(f"{stem}  {line}" for line in rest)]
        return "\n".join(lines)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the tree on `ax`, or on a new figure, and return the figure."""
        from fairbench.core.style import drawn

        return drawn(self.draw, ax)

    def draw(self, ax: "Axes") -> None:
        """Draw the tree from left to right. The branches that ∃ and ∀ choose are bold."""
        from fairbench.core import style

        colors = {"exists": style.BLUE, "forall": style.RED, "random": style.GREEN}
        rows, depths = itertools.count(), []

        def place(tree: Tree, x: int) -> float:
            """Draw a subtree whose root is at depth `x`, and return the root's height."""
            heights = [place(branch.child, x + 1) for branch in tree.branches]
            y = sum(heights) / 2 if heights else next(rows)
            color = colors.get(tree.kind or "", style.GRAY)
            for (label, _, chosen), end in zip(tree.branches, heights, strict=True):
                ax.plot([x, x, x + 1], [y, end, end], color=color, linewidth=2.4 if chosen else 0.9)
                side, offset = ("bottom", (2, 2)) if end < y else ("top", (2, -3))
                ax.annotate(label, (x, end), offset, textcoords="offset points", va=side, size=8)
            box = {"boxstyle": "round", "facecolor": "white", "edgecolor": color}
            text = style.literal("\n".join(tree.caption))
            ax.text(x, y, text, ha="center", va="center", size=8, bbox=box)
            depths.append(x)
            return y

        place(self, 0)
        height, width = next(rows), max(depths)
        ax.set(xlim=(-0.5, width + 0.2), ylim=(height - 0.5, -0.5))
        ax.set_axis_off()
        if isinstance(ax.figure, style.Picture) and len(ax.figure.axes) == 1:
            ax.figure.set_size_inches(1.2 + 1.6 * width, 0.4 + 0.6 * height)


def unfold(formula: Formula) -> Tree:
    """The evaluation tree of a small formula. It skips variables that no open clause reads.

    Args:
        formula: one whose tree branches at most 63 times.

    Returns:
        The root, which prints and plots.

    Example:
        >>> unfold(Formula([(0.25, "x"), ("exists", "y")], [["~x"], ["x", "~y"]]))
        R x: mean = 0.75
        ├─ true (0.25) → 0
        └─ false (0.75) → ∃ y: max = 1
           ├─ true → 0
           └─ false → 1
    """
    check_formula(formula)
    branchings = itertools.count(1)

    def grow(clauses: list[Literals]) -> Tree:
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
            grow([tuple(y for y in c if y != -literal) for c in clauses if literal not in c])
            for literal in (x, -x)
        )
        if p is None:
            value = (max if kind == "exists" else min)(true.value, false.value)
        else:
            value = p * true.value + (1 - p) * false.value
        return Tree(value, formula.spelled(x), kind, p, true, false)

    return grow(list(formula.clauses))
