"""The Groups widget."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import ipywidgets as ui
import numpy as np

from fairbench.core.blocks import Lead
from fairbench.core.errors import briefly
from fairbench.core.ranges import Choice, Flag
from fairbench.core.render import as_html
from fairbench.core.wording import amount, percent
from fairbench.group.controls import control_columns
from fairbench.group.headline import ABOUT
from fairbench.group.methods import METHODS
from fairbench.group.metrics import gap_bounds
from fairbench.group.result import GroupResult
from fairbench.group.score_result import ScoreResult
from fairbench.group.stated import Population
from fairbench.group.task import Verifier
from fairbench.group.verify import verify
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import charts, markup, source
from fairbench_widgets.arguments import Arguments
from fairbench_widgets.calls import Call, Given
from fairbench_widgets.controls import USERS, Ticks, dropdown
from fairbench_widgets.formula_view import FormulaView
from fairbench_widgets.method_form import MethodForm
from fairbench_widgets.panel import Panel
from fairbench_widgets.privacy import least_named, points_to_people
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
_SHARES = "Each group's share at or above every threshold"
_CALIBRATION = "Each group's true labels against its scores"
_NO_CAUSE = "To compare people who are alike in some columns, tick those under “Alike in”."
_WITH_FORMULAS = ("shallow-dt", "dt", "lr")
_RATE_TABS = ("Rates", "Table and metrics", "Cause", "Scores", "Formula")
_SCORE_TABS = ("Thresholds", "Means and gaps")


class Groups(Panel[GroupResult | ScoreResult]):
    """`fb.verify` with controls: each group's rate, the cause of the gap, and each rate's formula.

    The arguments are the controls' first values. Scores without a threshold, a regressor's or
    recorded ones, are compared across all thresholds.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
            Beside the kinds of `fb.train`, "shallow-dt" is a tree of depth 3.
        data: a bundled table's name, or your own Dataset.
        protected: the columns to tick, in place of the table's own.
        population, method: as in `fb.verify`, with its defaults for your own model. A kind of model
            begins with the "independent" population, and if it has formulas with "enumeration".
        controls, explain, min_ratio, min_rows, max_seconds, seed: as in `fb.verify`. For a slow
            model, pass `explain=False`.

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
        population: str | Population | None = None,
        method: str | Verifier | None = None,
        controls: Names = (),
        explain: bool = True,
        min_ratio: float = 0.8,
        min_rows: int | None = None,
        max_seconds: float | None = 60,
        seed: int = 0,
    ) -> None:
        first = {"min_ratio": min_ratio, "min_rows": min_rows, "max_seconds": max_seconds}
        self._arguments = Arguments(
            verify, "max_threshold_gap", offered=_OFFERED, **first, seed=seed
        )
        self._arguments["max_seconds"].add_class("fairbench-narrow")
        self._subject = subject = SubjectForm(model, data, protected, folded=False, scores=True)
        if population is None:
            counts = subject.kind.value == USERS and method in (None, "auto")
            population = "rows" if counts else "independent"
        elif not isinstance(population, Population):
            Choice(*_POPULATIONS).check("population", population)
        if method is None:
            method = "enumeration" if subject.kind.value in _WITH_FORMULAS else "auto"
        self._stated, users = population, "your stated population"
        self._population = dropdown("population", population, _POPULATIONS, users)
        self._method = MethodForm("verification method", method, METHODS)
        self._alike = Ticks(folded=True)
        explains = Flag().check("explain", explain) and not subject.gives_scores
        self._explains = ui.Checkbox(explains, indent=False)
        self._offer_controls([c.name for c in control_columns(controls, subject.dataset())])
        subject.protected.observe(lambda _: self._offer_controls(), "value")
        subject.table.observe(lambda _: self._offer_controls(), "value")
        subject.kind.observe(lambda _: self._follow_kind(), "value")
        methods = self._method.dropdown
        self._population.observe(lambda _: self._suit(methods, "auto"), "value")
        methods.observe(lambda _: self._suit(self._population, "independent"), "value")
        if not self._suited() and method == "enumeration":
            methods.value = "auto"

        self._tabs = Tabs(self._tab_views(), self._guarded)
        views: list[ResultView] = [
            HtmlView(_figures),
            self._blocks_view(lambda result: [Lead(result.headline)]),
            self._tabs,
            self._blocks_view(lambda result: result.notes),
        ]
        if subject.gives_scores:
            limits = "max_threshold_gap", "min_ratio", "min_rows", "max_seconds"
            form = self._arguments.labeled(*limits) | {"Protected": subject.protected}
            super().__init__("Groups", "and how far apart their scores lie", form, views)
        else:
            about = "and how often each gets the favorable decision"
            super().__init__("Groups", about, self._first_controls(), views, self._more_controls())

    def _first_controls(self) -> dict[str, ui.Widget]:
        return {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Population": self._population,
            "Method": self._method.dropdown,
            **self._arguments.labeled("min_rows"),
            "Protected": self._subject.protected,
            "Alike in": self._alike,
            **self._subject.favorable_control(),
        }

    def _more_controls(self) -> dict[str, ui.Widget]:
        return {
            **self._arguments.labeled("min_ratio", "max_seconds", "seed"),
            "Split the gap among the columns": self._explains,
            "Settings": self._method.settings,
        }

    def _tab_views(self) -> dict[str, ResultView]:
        return {
            "Rates": HtmlView(lambda r: charts.picture(r.plot, _RATES, charts.FULL_WIDTH)),
            "Table and metrics": self._blocks_view(GroupResult.rate_blocks),
            "Cause": self._blocks_view(lambda result: result.cause_blocks() or [_NO_CAUSE]),
            "Scores": HtmlView(_calibration),
            "Formula": FormulaView(self._guarded),
            "Thresholds": HtmlView(lambda r: charts.picture(r.plot, _SHARES, charts.FULL_WIDTH)),
            "Means and gaps": self._blocks_view(ScoreResult.detail_blocks),
        }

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

    def _follow_kind(self) -> None:
        """Enumeration gives way to a kind of model that it cannot read."""
        may_be_read = self._subject.kind.value in (*_WITH_FORMULAS, USERS)
        if self._method.name == "enumeration" and not may_be_read:
            self._method.dropdown.value = "auto"

    def _call(self) -> Call:
        model, data, _ = self._subject.calls()
        population = self._population.value
        if population == USERS:
            population = Given(self._stated, "population")
        chosen = {"population": population, "method": self._method.call()}
        chosen |= {"explain": self._explains.value, "controls": list(self._alike.value)}
        chosen = source.unusual(
            chosen, population="rows", method="auto", explain=False, controls=[]
        )
        return Call("fb.verify", model, data, **chosen, **self._arguments.keywords())

    def _is_empty(self, result: GroupResult | ScoreResult) -> bool:
        figures = result.means["mean"] if isinstance(result, ScoreResult) else result.rates["rate"]
        return bool(figures.isna().all())

    def _show(self, result: GroupResult | ScoreResult | None) -> None:
        if result is not None:
            self._tabs.renew(None)  # or the last result would be drawn in a tab of the other kind
            self._tabs.offer(_SCORE_TABS if isinstance(result, ScoreResult) else _RATE_TABS)
        hidden = result is not None and self._screen_is_saved and _names_people(result)
        super()._show(None if hidden else result)

    def _saved(self, result: GroupResult | ScoreResult) -> list[Any]:
        if not _names_people(result):
            return [Lead(result.headline), result.plot(), *result.detail_blocks(), *result.notes]
        least = least_named(result)
        verdict = Lead(f"Verdict: {result.verdict}.")
        left_out = f"Groups of under {least} rows could point to a person, and are left out."
        if isinstance(result, ScoreResult):
            tables = result.tables(result.means[result.means["rows"] >= least], "", least)
            return [verdict, *tables, left_out, *result.notes]
        rates = result.rates[result.rates["rows"] >= least]
        named = replace(result, rates=rates, subgroups=result.subgroups[:0])
        if points_to_people(result, result.compared["rows"], result.subgroups.get("rows")):
            named = replace(named, disparate_impact=math.nan)  # which such a group may have set
        else:
            verdict = Lead(result.headline)
        return [verdict, *([named.plot()] if len(rates) else []), left_out, *result.notes]


def _names_people(result: GroupResult | ScoreResult) -> bool:
    if isinstance(result, ScoreResult):
        means = result.means
        return points_to_people(result, means["rows"], means.get("labeled"), result.gaps["rows"])
    return points_to_people(result, result.rates["rows"], result.subgroups.get("rows"))


def _calibration(result: GroupResult) -> str:
    if result.calibration is None:
        return markup.text("help", "This takes a model with scores, and a table with true labels.")
    return as_html(result.score_blocks()) + charts.picture(result.plot_calibration, _CALIBRATION)


def _figures(result: GroupResult | ScoreResult) -> str:
    return _score_figures(result) if isinstance(result, ScoreResult) else _rate_figures(result)


def _score_figures(result: ScoreResult) -> str:
    verdict = f"verdict, at {percent(result.settings['max_threshold_gap'])}"
    values = {verdict: result.verdict, "threshold gap": percent(result.threshold_gap)}
    values["gap in mean scores"] = amount(result.mean_gap)
    return markup.html("figures", values, {verdict: result.verdict})


def _rate_figures(result: GroupResult) -> str:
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
