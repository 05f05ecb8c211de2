"""The Repair widget."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as ui

from fairbench.core.blocks import Lead
from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError, check_count
from fairbench.core.render import as_html
from fairbench.core.run import Run
from fairbench.mitigation.auto import AutoRepair
from fairbench.mitigation.methods import METHODS, chain_of
from fairbench.mitigation.plots import draw_changes
from fairbench.mitigation.repair import repair
from fairbench.mitigation.result import NAMES, RepairResult, shown
from fairbench.tables.dataset import Dataset, Names, check_dataset
from fairbench_widgets import markup, source
from fairbench_widgets.controls import Tabs, limit, limit_of
from fairbench_widgets.method import OWN, MethodChoice
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject import Subject

_METHODS = {"auto": AutoRepair} | METHODS
_VERDICTS = {"better": "better", "worse": "worse", "noise": "within noise", "same": "unchanged"}


class Repair(Panel[RepairResult]):
    """`fb.repair` with controls: the candidates' trade-offs, and the model before and after.

    The arguments are the controls' first values.

    Args:
        model: a kind of model, which is trained on a split of the table; or your own model.
        data: a bundled table's name or a Dataset; for your own model, its training rows.
        holdout: for your own model, the rows to judge the repair on.
        protected: the columns to tick, in place of the table's own.
        method, min_rows, max_seconds, seed: as in `fb.repair`.
    """

    def __init__(
        self,
        model: Any = "lr",
        data: str | Dataset = "adult",
        method: Any = "auto",
        *,
        holdout: Dataset | None = None,
        protected: Names = None,
        min_rows: int = 1,
        max_seconds: float | None = None,
        seed: int = 0,
    ) -> None:
        Run(max_seconds)
        check_count("min_rows", min_rows)
        check_count("seed", seed, 0)
        chain_of(method, _METHODS)
        if isinstance(model, str) != (holdout is None):
            raise InputError(
                "Pass your own model with its training rows and others, as in "
                "Repair(model, train, holdout=test); or a kind of model and no holdout."
            )
        if holdout is not None:
            check_dataset(holdout)
        self._holdout = holdout
        self._method = MethodChoice("repair", method, _METHODS)
        self._subject = Subject(model, data, protected)
        self._rows, self._seed = ui.IntText(min_rows), ui.IntText(seed)
        self._seconds = limit((30, 120, 600), max_seconds, "{:g} s")
        self._figures, self._finding = ui.HTML(), ui.HTML()
        self._tradeoff, self._changes, self._tables = ui.HTML(), ui.HTML(), ui.HTML()
        views = {
            "Trade-off": (self._tradeoff, self._draw_tradeoff),
            "Before and after": (self._changes, self._draw_changes),
            "Details": (self._tables, self._tabulate),
        }
        self._tabs = Tabs(views, self._guarded)
        controls = {
            "Data": self._subject.table,
            "Model": self._subject.kind,
            "Repair": self._method.dropdown,
            "Time limit": self._seconds,
            "Smallest group": self._rows,
            "Seed": self._seed,
            "Protected": self._subject.protected,
            "Settings": self._method.settings,
        }
        about = "a model, and check both kinds of fairness again"
        super().__init__("Repair", about, controls, [self._figures, self._tabs, self._finding])

    def _keywords(self) -> dict[str, Any]:
        check_count("The smallest group", self._rows.value)
        check_count("The seed", self._seed.value, 0)
        chosen = {"min_rows": self._rows.value, "max_seconds": limit_of(self._seconds)}
        return source.unusual(
            chosen | {"seed": self._seed.value}, min_rows=1, max_seconds=None, seed=0
        )

    def _job(self) -> Callable[[], RepairResult]:
        subject, method, keywords = self._subject.job(), self._method.job(), self._keywords()

        def job() -> RepairResult:
            chosen = stoppable(method)
            model, data, training = subject()
            if training is not None:
                return repair(model, training, chosen, holdout=data, **keywords)
            assert self._holdout is not None
            holdout = self._holdout.with_protected(data.protected)
            return repair(model, data, chosen, holdout=holdout, **keywords)

        return job

    def _code(self) -> str:
        lines, model, data = self._subject.code()
        training, holdout = "train", data
        if self._subject.kind.value == OWN and self._holdout is not None:
            training, holdout = data, source.name_of(self._holdout, "holdout")
            if (ticked := list(self._subject.protected.value)) != self._holdout.protected:
                holdout += f".with_protected({source.literal(ticked)})"
        arguments = model, training, self._method.code(), f"holdout={holdout}"
        call = source.call("fb.repair", *arguments, **self._keywords())
        return source.program([*lines, f"result = {call}"])

    def _update_controls(self) -> None:
        super()._update_controls()
        self._subject.restrict()

    def _show(self, result: RepairResult | None) -> None:
        markup.visible(self._tabs, result is not None)
        if result is None:
            self._figures.value = self._finding.value = ""
            return
        values, tones = {}, []
        for name in result.comparison:
            verdict = result.changes.loc[name, "verdict"]
            label = f"{NAMES[name].removeprefix('the ')}\n{_VERDICTS.get(verdict, '')}"
            values[label] = " → ".join(shown(name, value) for value in result.comparison[name])
            tones.append(markup.TONES.get(verdict, ""))
        self._figures.value = markup.figures(values, tones)
        self._finding.value = as_html([Lead(result.headline), *result.notes])
        first = ["Trade-off"] * (result.candidates is not None)
        self._tabs.offer([*first, "Before and after", "Details"], next(iter(first), None))
        self._tabs.renew()

    def _draw_tradeoff(self) -> None:
        if (result := self.result) is not None and result.candidates is not None:
            about = "Each candidate's accuracy against both kinds of unfairness"
            note = (
                "Candidates are measured on validation rows; the figures above, on held-out rows."
            )
            chart = markup.picture(lambda: markup.widened(result.plot()), about)
            self._tradeoff.value = chart + markup.text("help", note)

    def _draw_changes(self) -> None:
        if (result := self.result) is not None:
            draw = partial(draw_changes, comparison=result.comparison, changes=result.changes)
            self._changes.value = markup.chart([draw], "Each measure before and after", 3.0)

    def _tabulate(self) -> None:
        if self.result is not None:
            self._tables.value = as_html(self.result.detail_blocks())
