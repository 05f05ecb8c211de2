"""The Audit widget."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError, check_count, check_number
from fairbench.core.run import report
from fairbench.reporting.audit import audit
from fairbench.reporting.result import AuditResult
from fairbench.tables.dataset import Names
from fairbench_widgets import markup, source
from fairbench_widgets.controls import limit
from fairbench_widgets.model_form import ModelForm
from fairbench_widgets.panel import Panel
from fairbench_widgets.report_view import ReportView
from fairbench_widgets.saving import Saver
from fairbench_widgets.table_form import TableForm


class Audit(Panel[AuditResult]):
    """`fb.audit` as a form: choose a file, its columns' roles and a model; run; save.

    The arguments are the controls' first values.

    Args:
        table: a file's path, a bundled table's name, or a DataFrame.
        target, favorable, protected, ignore, decisions: as in `fb.Dataset`.
        model: a kind of model, to train a stand-in; a saved model's `Path`; or your own model.
        max_seconds, seed: as in `fb.audit`.
    """

    _TIME_UP = "Done in {}. Some parts used up their share of the time."

    def __init__(
        self,
        table: str | os.PathLike[str] | pd.DataFrame = "adult",
        *,
        target: Hashable = None,
        favorable: Any = None,
        protected: Names = None,
        ignore: Names = None,
        model: Any = "lr",
        decisions: Hashable = None,
        max_seconds: float = 20,
        seed: int = 0,
    ) -> None:
        check_number("max_seconds", max_seconds, 0, strict=True)
        check_count("seed", seed, 0)
        self._form = form = TableForm(table)
        self._model = ModelForm(model, recorded=decisions is not None)
        self._seconds, self._seed = limit((5, 20, 60, 300), max_seconds, "{:g} s"), ui.IntText(seed)
        self._ratio, self._rows = ui.FloatText(0.8, step=0.05), ui.IntText(1)

        form.recorded, unread = self._model.recorded, None
        try:
            form.read()
        except InputError as error:  # the form is where that is put right
            unread = error
        else:
            form.choose(target=target, decisions=decisions, favorable=favorable)
            form.choose(protected=protected, ignore=ignore)
        for control in form.reading_controls:
            control.observe(self._guarded(self._reread), "value")
        self._model.kind.observe(self._guarded(self._choose_kind), "value")
        further = {
            "Required ratio": self._ratio,
            "Smallest group": self._rows,
            "Seed": self._seed,
            "Threshold": self._model.threshold,
            "Separator": form.separator,
            "Encoding": form.encoding,
            "Sheet": form.sheet,
            "Codes, not quantities": form.codes,
        }
        controls = {
            "Table": form.path,
            "Target": form.target,
            "Model": self._model.kind,
            "Time limit": self._seconds,
            "Decisions": form.decisions,
            "Model file": self._model.file,
            "May it run code?": self._model.trust,
            "Favorable": form.favorable,
            "Protected": form.protected,
            "Ignore": form.ignore,
        }
        about = "a model, or recorded decisions, on your own table"
        super().__init__("Audit", about, controls, self._views(), further)
        if unread is not None:
            self._explain(unread)
        self._invite()

    @property
    def ready(self) -> bool:
        """Whether the form is filled in far enough to run."""
        return not self._missing()

    def save_report(self, name: str = "audit", *, examples: bool = True) -> Path:
        """Write the HTML report under a name that is not taken yet, and return its path."""
        return self._saver.report(name, examples)

    def save_pairs(self, name: str = "audit") -> Path:
        """Write all pairs to `name`-pairs.csv, or to a name after it that is not taken."""
        return self._saver.pairs(name)

    def save_result(self, name: str = "audit") -> Path:
        """Write the result as JSON under a free name, and add it to the store `name`.db."""
        return self._saver.result(name)[0]

    def _views(self) -> list[ui.Widget]:
        self._saver, self._report = Saver(self._guarded), ReportView(self._guarded)
        return [self._form.preview, self._saver, self._report]

    def _reread(self) -> None:
        self._error, self._problem.value = None, ""
        self._say("Reading the table", None)
        try:
            self._form.read()
        finally:
            self._invite()
            markup.visible(self._form.preview, True)

    def _invite(self) -> None:
        next_step = "Choose a table." if self._form.frame is None else self._missing()
        self._say(next_step or "Ready. Press Run.", 0)

    def _missing(self) -> str:
        try:
            self._job()
        except InputError as error:
            return str(error)
        return ""

    def _changed(self) -> None:
        super()._changed()
        if self.result is None:
            self._invite()

    def _choose_kind(self) -> None:
        self._form.recorded = self._model.recorded
        self._form.offer_roles()

    def _update_controls(self) -> None:
        super()._update_controls()
        self._model.restrict()
        markup.visible(self._form.decisions, self._model.recorded)

    def _keywords(self) -> dict[str, Any]:
        check_number("The required ratio", self._ratio.value, 0, 1)
        check_count("The smallest group", self._rows.value)
        check_count("The seed", self._seed.value, 0, 2**32 - 1)
        chosen = {"max_seconds": self._seconds.value, "seed": self._seed.value}
        chosen |= {"min_ratio": self._ratio.value, "min_rows": self._rows.value}
        return source.unusual(chosen, max_seconds=20, seed=0, min_ratio=0.8, min_rows=1)

    def _job(self) -> Callable[[], AuditResult]:
        dataset, keywords = self._form.job(), self._keywords()
        subject = self._model.job(repr([self._form.stamp, dataset.keywords]), self._seed.value)

        def job() -> AuditResult:
            report("reading")
            return audit(*subject(stoppable(dataset)), **keywords)

        return job

    def _code(self) -> str:
        table, keywords = self._form.code(), self._keywords()
        lines, model, data = self._model.code(self._seed.value)
        call = source.call("fb.audit", model, data, **keywords)
        return source.program([*table, *lines, f"result = {call}"])

    def _show(self, result: AuditResult | None) -> None:
        markup.visible(self._form.preview, result is None)
        self._saver.show(result)
        self._report.show(result)
