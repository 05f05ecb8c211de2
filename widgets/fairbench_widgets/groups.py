"""The Groups widget."""

from collections.abc import Callable
from typing import Any

import ipywidgets as ui

from fairbench.core.blocks import Lead
from fairbench.core.detached import stoppable
from fairbench.core.errors import check_choice, check_count, check_number
from fairbench.core.render import as_html, as_text
from fairbench.core.run import Run
from fairbench.core.wording import plural, words
from fairbench.group.derivation import derivation
from fairbench.group.methods import METHODS
from fairbench.group.result import GroupResult
from fairbench.group.stated import Population
from fairbench.group.task import Verifier
from fairbench.group.verify import verify
from fairbench.tables.dataset import Dataset, Names
from fairbench_widgets import markup, source
from fairbench_widgets.controls import Tabs, limit, limit_of, offer
from fairbench_widgets.method import OWN, MethodChoice
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject import Subject

_POPULATIONS = {
    "rows": "rows: the table itself",
    "pooled": "pooled: columns of the whole table",
    "independent": "independent: columns of each group",
    "network": "network: fitted to each group",
}
_SHOWN_CLAUSES = 200
_MOST_LISTED_GROUPS = 1000


class Groups(Panel[GroupResult]):
    """`fb.verify` with controls: each group's rate with its interval, and the formula behind it.

    The arguments are the controls' first values.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
        data: a bundled table's name, or your own Dataset.
        protected: the columns to tick, in place of the table's own.
        population, method, min_ratio, min_rows, max_seconds, seed: as in `fb.verify`.
    """

    def __init__(
        self,
        model: Any = "shallow-dt",
        data: str | Dataset = "adult",
        *,
        protected: Names = None,
        population: str | Population = "independent",
        method: str | Verifier = "enumeration",
        min_ratio: float = 0.8,
        min_rows: int = 1,
        max_seconds: float | None = 60,
        seed: int = 0,
    ) -> None:
        Run(max_seconds)
        check_number("min_ratio", min_ratio, 0, 1)
        check_count("min_rows", min_rows)
        check_count("seed", seed, 0)
        self._stated = population
        self._populations = [(name, key) for key, name in _POPULATIONS.items()]
        if isinstance(population, Population):
            self._populations.insert(0, ("your stated population", OWN))
        else:
            check_choice("population", population, _POPULATIONS)
        self._method = MethodChoice("verification method", method, METHODS)
        self._subject = Subject(model, data, protected, folded=False)
        first = population if isinstance(population, str) else OWN
        self._population = ui.Dropdown(options=self._populations, value=first)
        self._population.observe(lambda _: self._suit(self._method.dropdown, "auto"), "value")
        self._method.dropdown.observe(
            lambda _: self._suit(self._population, "independent"), "value"
        )
        if not self._suited() and method == "enumeration":
            self._method.dropdown.value = "auto"
        self._ratio, self._rows = ui.FloatText(min_ratio, step=0.05), ui.IntText(min_rows)
        self._seconds, self._seed = limit((5, 60, 600), max_seconds, "{:g} s"), ui.IntText(seed)

        self._figures, self._finding, self.notes = ui.HTML(), ui.HTML(), ui.HTML()
        self._chart, self._tables, self._formula = ui.HTML(), ui.HTML(), ui.HTML()
        self._group = markup.labeled("Group", ui.Dropdown())
        self._bound = markup.labeled("Bound", ui.Dropdown(options=["lower", "upper"]))
        for control in (self._group, self._bound):
            control.observe(self._guarded(self._derive), "value")
        behind = ui.VBox([markup.row("tools", [self._group, self._bound]), self._formula])
        views = {
            "Rates": (self._chart, self._plot),
            "Table and metrics": (self._tables, self._tabulate),
            "Formula": (behind, self._derive),
        }
        self._tabs = Tabs(views, self._guarded)
        controls = {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Population": self._population,
            "Method": self._method.dropdown,
            "Smallest group": self._rows,
            "Protected": self._subject.protected,
        }
        further = {
            "Required ratio": self._ratio,
            "Time limit": self._seconds,
            "Seed": self._seed,
            "Settings": self._method.settings,
        }
        self._seconds.add_class("fairbench-narrow")
        about = "and how often each gets the favorable decision"
        super().__init__(
            "Groups",
            about,
            controls,
            [self._figures, self._finding, self._tabs, self.notes],
            further,
        )

    def _suited(self) -> bool:
        chosen = "stated" if self._population.value == OWN else self._population.value
        return chosen in getattr(self._method.kind, "populations", [chosen])

    def _suit(self, other: ui.Dropdown, fallback: str) -> None:
        """Not every method takes every population. The control that was not touched gives way."""
        if not self._suited():
            other.value = fallback

    def _keywords(self) -> dict[str, Any]:
        check_number("The required ratio", self._ratio.value, 0, 1)
        check_count("The smallest group", self._rows.value)
        check_count("The seed", self._seed.value, 0)
        chosen = {"min_ratio": self._ratio.value, "min_rows": self._rows.value}
        chosen |= {"max_seconds": limit_of(self._seconds), "seed": self._seed.value}
        return source.unusual(chosen, min_ratio=0.8, min_rows=1, max_seconds=60, seed=0)

    def _job(self) -> Callable[[], GroupResult]:
        subject, method, keywords = self._subject.job(), self._method.job(), self._keywords()
        population = self._stated if self._population.value == OWN else self._population.value

        def job() -> GroupResult:
            verifier = stoppable(method)
            model, data, _ = subject()
            return verify(model, data, population=population, method=verifier, **keywords)

        return job

    def _code(self) -> str:
        lines, model, data = self._subject.code()
        population = source.literal(self._population.value)
        if self._population.value == OWN:
            population = source.name_of(self._stated, "population")
        arguments = model, data, f"population={population}", f"method={self._method.code()}"
        call = source.call("fb.verify", *arguments, **self._keywords())
        return source.program([*lines, f"result = {call}"])

    def _update_controls(self) -> None:
        super()._update_controls()
        self._subject.restrict()

    def _show(self, result: GroupResult | None) -> None:
        markup.visible(self._tabs, result is not None)
        if result is None:
            self._figures.value = self._finding.value = self.notes.value = ""
            return
        groups = [(words(key), n) for n, key in enumerate(result.rates.index[:_MOST_LISTED_GROUPS])]
        places = dict(groups)
        wanted = places.get(self._group.label, places.get(words(result.least_favored)))
        offer(self._group, groups, wanted)
        about = "" if result.guarantee == "exact" else "≈ "
        lowest, highest = result.disparate_impact_bounds
        impact = markup.decimal(result.disparate_impact, about)
        values = {
            f"verdict, at {result.settings['min_ratio']:g}": result.verdict,
            "disparate impact": f"{lowest:.2f} to {highest:.2f}" if result._loose else impact,
            "parity difference": markup.decimal(result.statistical_parity_difference, about),
            "equalized odds difference": markup.decimal(result.equalized_odds_difference, about),
        }
        tone = markup.TONES.get(result.verdict, "")
        self._figures.value = markup.figures(values, [tone])
        self._finding.value = as_html([Lead(result.headline)])
        self.notes.value = as_html(map(markup.relabeled, result.notes))
        self._tabs.renew()

    def _plot(self) -> None:
        if (result := self.result) is not None:
            chart = markup.picture(
                lambda: markup.widened(result.plot()), "Each group's rate, with its interval"
            )
            self._chart.value = chart

    def _tabulate(self) -> None:
        if self.result is not None:
            self._tables.value = as_html(self.result.detail_blocks())

    def _derive(self) -> None:
        result, position = self.result, self._group.value
        if result is None or position is None or position >= len(result.rates):
            return
        formulas = result.formulas.get(position, ())
        markup.visible(self._bound, len(formulas) > 1)
        page = markup.steps(derivation(result, position))
        if formulas:
            formula = formulas[0 if self._bound.value == "lower" else -1]
            lines = as_text(formula.blocks(_SHOWN_CLAUSES)).replace("\n\n", "\n")
            size = f"{plural(len(formula.prefix), 'variable')} and "
            size += plural(len(formula.clauses), "clause")
            page += markup.listing(lines, "formula")
            hint = "R^p is a coin that comes up with probability p."
            page += markup.text("help", f"{size}. {hint} All of it is in .result.formula(group).")
        else:
            hint = "For a tree or a linear model, Enumeration writes each rate as an SSAT formula."
            page += markup.text("help", hint)
        self._formula.value = page
