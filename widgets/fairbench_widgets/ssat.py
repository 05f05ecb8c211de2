"""The SSAT widget."""

import threading
from collections.abc import Mapping
from typing import Any

import ipywidgets as ui

from fairbench.core.errors import InputError, briefly
from fairbench.core.render import as_html
from fairbench.ssat import Formula, solve, unfold
from fairbench.ssat.formula import check_formula
from fairbench.ssat.notation import from_text, is_sdimacs, to_text
from fairbench.ssat.solver import SSATResult
from fairbench.ssat.tree import Tree
from fairbench_widgets import markup
from fairbench_widgets.arguments import Arguments
from fairbench_widgets.calls import Call, Given, Piece
from fairbench_widgets.controls import Composite, NumberSlider, Sheets, offer
from fairbench_widgets.panel import Panel
from fairbench_widgets.views import HtmlView

_COINS = "random 0.41 F, random 0.93 I, random 0.09 J,\n"
_RULE = "(not F or I or S) and (F or J)"
_MATCH = "(guess or not coin) and (not guess or coin)"
EXAMPLES = {
    "the least favored group": f"forall S, {_COINS}{_RULE}",
    "the most favored group": f"exists S, {_COINS}{_RULE}",
    "one group's rate": f"{_COINS}(not F or I) and (F or J)",
    "guess, then toss": f"exists guess, random 0.5 coin,\n{_MATCH}",
    "toss, then guess": f"random 0.5 coin, exists guess,\n{_MATCH}",
}
_NOTATION = "Quantifiers, then clauses: in words, in the signs ∃ ∀ R ∧ ∨ ¬, or in SDIMACS"
_TOO_LARGE = "Too large to edit here. Type to replace it."
_YOURS, _EDITED = "your formula", "as you edited it"
_MOST_EDITED = 5000  # variables and literals; a larger formula is held, but not put into the page
_MOST_AT_ONCE = 200  # likewise; a larger one waits for Run
_QUIET_SECONDS = 0.5  # without a change, after which the saved copy is drawn again
_HUNDREDTHS = [n / 100 for n in range(101)]
_OFFERED = {"max_seconds": (5, 30, 600)}


class Sliders(Composite):
    """A slider for each random variable. `value` holds the probabilities that were moved."""

    def __init__(self) -> None:
        self._sheets = Sheets(9)
        super().__init__([self._sheets])

    def show(self, formula: Formula, moved: Mapping[int, float] | None = None) -> None:
        """Offer a formula's random variables, at its probabilities unless they were `moved`."""
        self._formula, coins = formula, [q for q in formula.prefix if q.kind == "random"]
        self.value, self.inputs = dict(moved or {}), []

        def make(number: int) -> ui.Widget:
            _, variable, probability = coins[number]
            label, first = f"P({formula.spelled(variable)})", self.value.get(variable, probability)
            slider = NumberSlider(label, _HUNDREDTHS, first, live=True)
            slider.observe(lambda change: self._move(variable, change.new), "value")
            self.inputs = [*(earlier for earlier in self.inputs if earlier.comm), slider]
            return slider

        self._sheets.show(len(coins), "Variables", make)

    def summary(self) -> str:
        return ""

    def saved(self) -> dict[str, float]:
        return {self._formula.spelled(variable): p for variable, p in self.value.items()}

    def restore(self, choice: dict[str, Any]) -> None:
        variables = {self._formula.spelled(q.variable): q.variable for q in self._formula.prefix}
        moved = {variables[name]: float(p) for name, p in choice.items() if name in variables}
        self.show(self._formula, moved)

    def _move(self, variable: int, probability: float) -> None:
        self.value = self.value | {variable: probability}


class SSAT(Panel[SSATResult]):
    """`fb.ssat.solve` with controls: a formula to edit, its evaluation tree, and its value.

    A formula is typed as quantifiers, each ended by a comma (`exists x y`, `forall x`,
    `random 0.5 x`, or `∃ x`, `∀ x`, `R^0.5 x`), and then clauses (`(x or not y) and z`, or with
    `∨ ¬ ∧` or `| ~ &`). A name with spaces or signs stands in brackets, as in `[age ≥ 40]`.

    One of up to 63 branchings and 200 variables and literals is solved again at every change. One
    of more than 5,000 variables and literals keeps its sliders, but is not shown as text.

    Args:
        formula: a Formula, or its text: SDIMACS, or as in "random 0.5 x, exists y, (x or not y)".
        max_seconds: when time is up, the result holds bounds.

    Example:
        >>> SSAT("random 0.5 x y, (x or y)").start().wait().probability
        0.75
    """

    @briefly()
    def __init__(
        self, formula: Formula | str | None = None, *, max_seconds: float | None = 30
    ) -> None:
        self._arguments = Arguments(solve, offered=_OFFERED, max_seconds=max_seconds)
        self._arguments["max_seconds"].add_class("fairbench-narrow")
        self._examples: dict[str, Formula | str] = dict(EXAMPLES)
        if formula is not None:
            check_formula(from_text(formula) if isinstance(formula, str) else formula)
            self._examples = {_YOURS: formula} | self._examples
        self._writing = False
        self._timer: threading.Timer | None = None
        self._example = ui.Dropdown(options=list(self._examples))
        self._text = ui.Textarea(rows=3, continuous_update=False, tooltip=_NOTATION)
        self._sliders = Sliders()
        self._load()
        self._example.observe(self._guarded(self._load), "value")
        self._text.observe(self._guarded(self._edit), "value")
        self._sliders.observe(self._guarded(self._slide), "value")
        controls = {
            "Example": self._example,
            **self._arguments.labeled(),
            "Formula": self._text.add_class("fairbench-wide"),
            "Probabilities": self._sliders,
        }
        about = "formulas, and how likely they are to hold when ∃ helps and ∀ hinders"
        super().__init__("SSAT", about, controls, [HtmlView(self._solution)])

    @property
    def formula(self) -> Formula:
        """The formula as it stands, with the sliders' probabilities."""
        typed = self._typed if self._typed is not None else from_text(self._text.value)
        return typed.with_probabilities(self._sliders.value) if self._sliders.value else typed

    def _load(self) -> None:
        if self._writing:
            return
        chosen = self._examples[self._example.value]
        formula = from_text(chosen) if isinstance(chosen, str) else chosen
        self._too_large = not isinstance(chosen, str) and _size(formula) > _MOST_EDITED
        self._text.placeholder = _TOO_LARGE if self._too_large else ""
        text = "" if self._too_large else chosen if isinstance(chosen, str) else to_text(chosen)
        self._write(text)
        self._take(formula)

    def _edit(self) -> None:
        if not self._writing:
            self._typed: Formula | None = None
            self._too_large = False
            self._clear_error()
            self._take(from_text(self._text.value))
            self._note_edit()

    def _note_edit(self) -> None:
        """The text is no longer the example's. It stays on offer while others are looked at."""
        self._examples[_EDITED], self._writing = self._text.value, True
        offer(self._example, [(name, name) for name in self._examples], _EDITED)
        self._writing = False

    def _take(self, formula: Formula) -> None:
        self._typed, self._writing = formula, True
        self._sliders.show(formula)
        self._writing = False

    def _slide(self) -> None:
        if not self._writing and not self._too_large and self._typed is not None:
            formula = self.formula
            self._write(formula.to_sdimacs() if is_sdimacs(self._text.value) else to_text(formula))
            self._note_edit()

    def _write(self, text: str) -> None:
        self._writing = True
        self._text.value, self._text.rows = text, min(max(text.count("\n") + 1, 3), 8)
        self._writing = False

    def _changed(self) -> None:
        super()._changed()
        if not self._busy.locked() and self._typed is not None:
            self._guarded(self._solve_at_once)()

    def _solve_at_once(self) -> None:
        if _tree_of(self.formula):
            self._clear_error()
            record = self._new_record()
            record.result = self._evaluate(record)
            self._present(record)
            self._say("Solved. It follows every change.", 1)

    def _update_copy(self) -> None:
        """Drawing it at every step of a slider would make that lag."""
        if self._timer is not None:
            self._timer.cancel()
        if self._busy.locked() or not self._copy.is_shown:
            super()._update_copy()
        else:
            self._timer = threading.Timer(_QUIET_SECONDS, super()._update_copy)
            self._timer.daemon = True
            self._timer.start()

    def _call(self) -> Call:
        formula: Piece = Given(self._examples.get(_YOURS), "formula")
        if not self._too_large:
            formula = _spelled_out(self.formula).named("chosen")
        elif self._sliders.value:
            formula = formula.method("with_probabilities", self._sliders.value)
        return Call("fb.ssat.solve", formula, **self._arguments.keywords())

    @property
    def _solved(self) -> Formula:
        assert self._record is not None
        formula: Formula = self._record.arguments[0]
        return formula

    def _solution(self, result: SSATResult) -> str:
        tree = _tree_of(self._solved)
        exact = result.guarantee == "exact"
        value = f"{result.lower:.6g}" if exact else f"{result.lower:.4g} to {result.upper:.4g}"
        values = {"probability" if exact else "proven bounds": value}
        if tree and 0 < len(result.assignment) <= 4:
            chosen = (f"{name} = {str(truth).lower()}" for name, truth in result.assignment.items())
            chooser = "∃" if result.settings["leading"] == "exists" else "∀"
            values[f"what {chooser} chooses first"] = ", ".join(chosen)
        figures = markup.html("figures", values)
        if tree is None:
            reason = "The evaluation tree is too large to draw."
            return figures + as_html([*result.blocks(), reason], self._spell)
        key = "∃ takes the larger branch and ∀ the smaller, in bold. R weighs both by their odds."
        formula = markup.html("listing", "formula", repr(self._solved))
        drawn = markup.html("tree", tree) + markup.text("help", key)
        return figures + formula + drawn + as_html(result.notes, self._spell)

    def _saved(self, result: SSATResult) -> list[Any]:
        tree = _tree_of(self._solved)
        return [*result.blocks(), (tree or result).plot()]


def _size(formula: Formula) -> int:
    return len(formula.prefix) + sum(map(len, formula.clauses))


def _tree_of(formula: Formula) -> Tree | None:
    try:
        return unfold(formula) if _size(formula) <= _MOST_AT_ONCE else None
    except InputError:
        return None


def _spelled_out(formula: Formula) -> Call:
    """A formula's call: with its variables' names if those are unambiguous, else numbers."""
    names, prefix = formula.names, formula.prefix[len(formula.free) :]
    hows = [q.probability if q.kind == "random" else q.kind for q in prefix]
    in_order = [q.variable for q in prefix] == list(range(1, len(prefix) + 1))
    unambiguous = not any(name.startswith("~") for name in names.values())
    if in_order and unambiguous and not formula.free and len(names) == len(prefix):
        pairs: list[Any] = [(how, names[q.variable]) for how, q in zip(hows, prefix, strict=True)]
        clauses = [["~" * (n < 0) + names[abs(n)] for n in clause] for clause in formula.clauses]
        return Call("fb.ssat.Formula", pairs, clauses)
    pairs = [(how, q.variable) for how, q in zip(hows, prefix, strict=True)]
    named = {"names": dict(names)} if names else {}
    return Call("fb.ssat.Formula", pairs, list(map(list, formula.clauses)), **named)
