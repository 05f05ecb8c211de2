"""The Groups widget."""

import math
from collections.abc import Sequence
from typing import Any

import ipywidgets as ui
import numpy as np
import pandas as pd

from fairbench.core.blocks import Lead, Table
from fairbench.core.errors import briefly
from fairbench.core.ranges import Choice, Flag
from fairbench.core.render import as_html, as_text
from fairbench.core.wording import percent, plural, words
from fairbench.group.controls import control_columns
from fairbench.group.derivation import derivation
from fairbench.group.headline import ABOUT
from fairbench.group.methods import METHODS
from fairbench.group.metrics import gap_bounds
from fairbench.group.result import GroupResult
from fairbench.group.stated import Population
from fairbench.group.task import Verifier
from fairbench.group.verify import verify
from fairbench.tables.dataset import Dataset, Names
from fairbench.tables.groups import group_names
from fairbench_widgets import charts, markup
from fairbench_widgets.arguments import Arguments
from fairbench_widgets.calls import Call, Given
from fairbench_widgets.controls import USERS, Guarded, Ticks, dropdown, offer
from fairbench_widgets.method_form import MethodForm
from fairbench_widgets.panel import Panel
from fairbench_widgets.privacy import least_named, points_to_people, screen_is_saved
from fairbench_widgets.subject_form import SubjectForm
from fairbench_widgets.views import HtmlView, ResultView, Tabs

_POPULATIONS = {
    "rows": "rows: the table itself",
    "pooled": "pooled: columns of the whole table",
    "independent": "independent: columns of each group",
    "network": "network: fitted to each group",
}
_OFFERED = {"max_seconds": (5, 60, 600)}
_RATES = "Each group's rate, with its interval"
_CALIBRATION = "Each group's true labels against its scores"
_NO_CAUSE = "To compare people who are alike in some columns, tick those under “Alike in”."
_SHOWN_CLAUSES = 200
_SAVED_GROUPS = 12
_MOST_LISTED_GROUPS = 1000


class Groups(Panel[GroupResult]):
    """`fb.verify` with controls: each group's rate, the cause of the gap, and each rate's formula.

    The arguments are the controls' first values.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
            Beside the kinds of `fb.train`, "shallow-dt" is a tree of depth 3.
        data: a bundled table's name, or your own Dataset.
        protected: the columns to tick, in place of the table's own.
        population, method, controls, explain, min_ratio, min_rows, max_seconds, seed: as in
            `fb.verify`. For a slow model, pass `explain=False`.

    Example:
        >>> result = Groups("shallow-dt", "german", protected="sex").start().wait()
        >>> result.guarantee, list(result.rates.index)
        ('exact', ['female', 'male'])
    """

    @briefly()
    def __init__(
        self,
        model: Any = "shallow-dt",
        data: str | Dataset = "adult",
        *,
        protected: Names = None,
        population: str | Population = "independent",
        method: str | Verifier = "enumeration",
        controls: Names = (),
        explain: bool = True,
        min_ratio: float = 0.8,
        min_rows: int | None = None,
        max_seconds: float | None = 60,
        seed: int = 0,
    ) -> None:
        first = {"min_ratio": min_ratio, "min_rows": min_rows, "max_seconds": max_seconds}
        self._arguments = Arguments(verify, offered=_OFFERED, **first, seed=seed)
        self._arguments["max_seconds"].add_class("fairbench-narrow")
        if not isinstance(population, Population):
            Choice(*_POPULATIONS).check("population", population)
        self._stated, users = population, "your stated population"
        self._population = dropdown("population", population, _POPULATIONS, users)
        self._method = MethodForm("verification method", method, METHODS)
        self._subject = SubjectForm(model, data, protected, folded=False)
        self._alike, self._splits = (
            Ticks(folded=True),
            ui.Checkbox(Flag().check("explain", explain), indent=False),
        )
        self._offer_controls([c.name for c in control_columns(controls, self._subject.dataset())])
        self._subject.protected.observe(lambda _: self._offer_controls(), "value")
        self._subject.table.observe(lambda _: self._offer_controls(), "value")
        methods = self._method.dropdown
        self._population.observe(lambda _: self._suit(methods, "auto"), "value")
        methods.observe(lambda _: self._suit(self._population, "independent"), "value")
        if not self._suited() and method == "enumeration":
            methods.value = "auto"
        form = {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Population": self._population,
            "Method": methods,
            **self._arguments.labeled("min_rows"),
            "Protected": self._subject.protected,
            "Alike in": self._alike,
            **self._subject.favorable_control(),
        }
        further = self._arguments.labeled("min_ratio", "max_seconds", "seed")
        further["Split the gap among the columns"] = self._splits
        further["Settings"] = self._method.settings
        tabs: dict[str, ResultView] = {
            "Rates": HtmlView(lambda r: charts.picture(r.plot, _RATES, charts.FULL_WIDTH)),
            "Table and metrics": self._blocks_view(GroupResult.rate_blocks),
            "Cause": self._blocks_view(lambda result: result.cause_blocks() or [_NO_CAUSE]),
            "Scores": HtmlView(_scores),
            "Formula": _Derivation(self._guarded),
        }
        views: list[ResultView] = [
            HtmlView(_figures),
            self._blocks_view(lambda result: [Lead(result.headline)]),
            Tabs(tabs, self._guarded),
            self._blocks_view(lambda result: result.notes),
        ]
        self._screen_is_saved = screen_is_saved()
        about = "and how often each gets the favorable decision"
        super().__init__("Groups", about, form, views, further)

    def _offer_controls(self, ticked: Sequence[Any] | None = None) -> None:
        """Any unprotected attribute, and any other column that the user has named."""
        data, protected = self._subject.dataset(), self._subject.protected.value
        ticked = self._alike.value if ticked is None else ticked
        names = dict.fromkeys([*data.space.names, *(n for n in ticked if n in data.frame)])
        self._alike.offer([name for name in names if name not in protected], ticked)

    def _suited(self) -> bool:
        chosen = "stated" if self._population.value == USERS else self._population.value
        return chosen in getattr(self._method.kind, "populations", [chosen])

    def _suit(self, other: ui.Dropdown, fallback: str) -> None:
        """Not every method takes every population. The control that was not touched gives way."""
        if not self._suited():
            other.value = fallback

    def _call(self) -> Call:
        model, data, _ = self._subject.calls()
        population = self._population.value
        if population == USERS:
            population = Given(self._stated, "population")
        chosen = {"population": population, "method": self._method.call()}
        chosen |= {"explain": True} if self._splits.value else {}
        chosen |= {"controls": list(self._alike.value)} if self._alike.value else {}
        return Call("fb.verify", model, data, **chosen, **self._arguments.keywords())

    def _is_empty(self, result: GroupResult) -> bool:
        return bool(result.rates["rate"].isna().all())

    def _show(self, result: GroupResult | None) -> None:
        super()._show(None if self._screen_is_saved and _names_people(result) else result)

    def _saved(self, result: GroupResult) -> list[Any]:
        if not _names_people(result):
            return [Lead(result.headline), result.plot(), *result.detail_blocks(), *result.notes]
        least = least_named(result)
        rates = result.rates[result.rates["rows"] >= least].nlargest(_SAVED_GROUPS, "rows")
        columns = {"group": group_names(rates.index), "rows": rates["rows"].to_numpy()}
        table = pd.DataFrame(columns | {"counted rate": list(map(percent, rates["counted"]))})
        title = f"{len(table)} of {plural(len(result.rates), 'group')}. "
        title += f"Those of under {least} rows could point to a person, and are left out:"
        return [Lead(f"Verdict: {result.verdict}."), Table(title, table), *result.notes]


def _names_people(result: GroupResult | None) -> bool:
    if result is None:
        return False
    tables = [result.rates, result.subgroups]
    return any(points_to_people(t["rows"], result) for t in tables if len(t))


def _scores(result: GroupResult) -> str:
    if result.calibration is None:
        return markup.text("help", "This takes a model with scores, and a table with true labels.")
    return as_html(result.score_blocks()) + charts.picture(result.plot_calibration, _CALIBRATION)


def _figures(result: GroupResult) -> str:
    def figure(value: float, bounds: Sequence[float]) -> str:
        """A computed rate is the middle of its bounds, which says nothing if they are wide."""
        if math.isnan(value):
            return "undefined"
        if result.is_counted or result.guarantee == "exact":
            return f"{value:.3f}"
        low, high = bounds
        if result.guarantee == "estimated" or high - low <= ABOUT:
            return f"≈ {value:.3f}"
        return f"{math.floor(100 * low) / 100:.2f} to {math.ceil(100 * high) / 100:.2f}"

    def gaps(*prefixes: str) -> list[float]:
        rates = result.compared
        ends = ((f"{prefix}lower", f"{prefix}upper") for prefix in prefixes)
        each = [gap_bounds(*rates.reindex(columns=pair).to_numpy(float).T) for pair in ends]
        return list(np.max(each, axis=0))

    verdict = f"verdict, at {result.settings['min_ratio']:g}"
    odds = gaps("true_positive_rate_", "false_positive_rate_")
    values = {
        verdict: result.verdict,
        "disparate impact": figure(result.disparate_impact, result.disparate_impact_bounds),
        "parity difference": figure(result.statistical_parity_difference, gaps("")),
        "equalized odds difference": figure(result.equalized_odds_difference, odds),
    }
    alike = {}
    if result.controlled is not None:
        gap = result.controlled_difference
        about = "" if (result.matching or {}).get("guarantee") == "exact" else "≈ "
        alike["gap among people alike"] = "undefined" if math.isnan(gap) else f"{about}{gap:.3f}"
    population, verdicts = result.settings["population"], {verdict: result.verdict}
    tiles = {population: values}
    if alike:  # who are matched in the table's rows, unless the population is stated
        tiles.setdefault((result.matching or {}).get("population", "rows"), {}).update(alike)
    return markup.html("figures_by", {_whose(name): some for name, some in tiles.items()}, verdicts)


def _whose(population: str) -> str:
    if population == "rows":
        return "In the table's rows"
    return f"In the {population} population, which is not the table"


class _Derivation(ui.VBox):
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
