"""The Groups widget's tab Formula."""

import ipywidgets as ui

from fairbench.core.render import as_text
from fairbench.core.wording import plural, words
from fairbench.group.derivation import derivation
from fairbench.group.result import GroupResult
from fairbench.tables.groups import group_names
from fairbench_widgets import markup
from fairbench_widgets.controls import Guarded, offer

_SHOWN_CLAUSES = 200
_MOST_LISTED_GROUPS = 1000


class FormulaView(ui.VBox):
    """How one group's rate came about, and its SSAT formula if it has one."""

    def __init__(self, guarded: Guarded) -> None:
        self._result: GroupResult | None = None
        self._group, self._page = ui.Dropdown(), ui.HTML()
        self._bound = ui.Dropdown(options=["lower", "upper"])
        tools = {"Group": self._group, "Bound": self._bound}
        for control in tools.values():
            control.observe(guarded(self._draw), "value")
        super().__init__([markup.fields("tools", tools), self._page])

    def show(self, result: GroupResult | None) -> None:
        """Keep the chosen group. The first is the least favored one."""
        self._result = None  # or offering the groups would draw each that is passed on the way
        if result is not None:
            keys = result.rates.index[:_MOST_LISTED_GROUPS]
            groups = [(name, position) for position, name in enumerate(group_names(keys))]
            places = {words(key): position for position, key in enumerate(keys)}
            wanted = dict(groups).get(self._group.label, places.get(words(result.least_favored)))
            offer(self._group, groups, wanted)
        self._result = result
        self._draw()

    def _draw(self) -> None:
        result, position = self._result, self._group.value
        if result is None or position is None:
            return
        formulas = result.formulas.get(position, ())
        markup.visible(self._bound, len(formulas) > 1)
        page: str = markup.html("steps", derivation(result, position))
        if formulas:
            formula = formulas[0 if self._bound.value == "lower" else -1]
            lines = "\n".join(as_text([block]) for block in formula.blocks(_SHOWN_CLAUSES))
            size = f"{plural(len(formula.prefix), 'variable')} and "
            size += plural(len(formula.clauses), "clause")
            page += markup.html("listing", "formula", lines)
            hint = "R^p is a coin that comes up with probability p."
            page += markup.text("help", f"{size}. {hint} All of it is in .result.formula(group).")
        else:
            hint = "For a tree or a linear model, Enumeration writes each rate as an SSAT formula."
            page += markup.text("help", hint)
        self._page.value = page
