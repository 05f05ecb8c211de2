"""The Audit widget."""

import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import pandas as pd

from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError
from fairbench.core.messages import worded
from fairbench.core.run import report
from fairbench.reporting.audit import audit
from fairbench.reporting.result import AuditResult
from fairbench.tables.dataset import Names
from fairbench_widgets import markup, source
from fairbench_widgets.arguments import Arguments, labeled, spelling
from fairbench_widgets.model_form import ModelForm
from fairbench_widgets.panel import Panel
from fairbench_widgets.report_view import ReportView
from fairbench_widgets.saving import Saver
from fairbench_widgets.table_form import TableForm

_OFFERED = {"max_seconds": (5, 20, 60, 300)}


class Audit(Panel[AuditResult]):
    """`fb.audit` as a form: choose a file, its columns' roles and a model; run; save.

    The arguments are the controls' first values.

    Args:
        table: a file's path, a bundled table's name, or a DataFrame.
        target, favorable, protected, ignore, decisions: as in `fb.Dataset`.
        model: a kind of model, to train a stand-in; a saved model's `Path`; or your own model.
        max_seconds, seed: as in `fb.audit`.

    Example:
        >>> import fairbench as fb
        >>> table = fb.load("german").frame
        >>> Audit(table).ready, Audit(table, target="credit", favorable=1, protected="sex").ready
        (False, True)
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
        self._arguments = Arguments(
            audit, "min_ratio", "min_rows", offered=_OFFERED, max_seconds=max_seconds, seed=seed
        )
        self._form = form = TableForm(table)
        self._model = ModelForm(model, recorded=decisions is not None)
        self._choose_kind()
        unread = None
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
        controls = {
            "Table": form.path,
            **labeled(target=form.target),
            "Model": self._model.kind,
            **self._arguments.labeled("max_seconds"),
            **labeled(decisions=form.decisions),
            "Model file": self._model.file,
            **labeled(trust=self._model.trust),
            **labeled(favorable=form.favorable, protected=form.protected, ignore=form.ignore),
        }
        further = self._arguments.labeled("min_ratio", "min_rows", "seed")
        further |= labeled(threshold=self._model.threshold, sep=form.separator)
        further |= labeled(encoding=form.encoding, sheet_name=form.sheet, categorical=form.codes)
        self._saver = Saver(self._guarded)
        tabs = ReportView(self._guarded, spelling(controls | further))
        about = "a model, or recorded decisions, on your own table"
        super().__init__("Audit", about, controls, [form.preview, self._saver, tabs], further)
        if unread is not None:
            self._explain(unread)
        self._invite()

    @property
    def ready(self) -> bool:
        """Whether the form is filled in far enough to run."""
        return not self._missing()

    def save_report(self, name: str = "audit", *, examples: bool = True) -> Path:
        """Write the report to `name`.html, or to the next free name, and return the path.

        Without `examples`, it holds no person's row.
        """
        return self._saver.report(name, examples)

    def save_pairs(self, name: str = "audit") -> Path:
        """Write all pairs to `name`-pairs.csv, or to the next free name, and return the path."""
        return self._saver.pairs(name)

    def save_result(self, name: str = "audit") -> Path:
        """Write the result as JSON under a free name, and add it to the store `name`.db."""
        return self._saver.result(name)

    def _reread(self) -> None:
        self._clear_error()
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
            return worded(error.message, self._spell)
        return ""

    def _changed(self) -> None:
        super()._changed()
        if self.result is None:
            self._invite()

    def _choose_kind(self) -> None:
        self._form.recorded = self._model.recorded
        self._form.offer_roles()
        markup.visible(self._form.decisions, self._model.recorded)

    def _job(self) -> Callable[[], AuditResult]:
        dataset, keywords = self._form.job(), self._arguments.keywords()
        table = repr([self._form.stamp, dataset.keywords])
        subject = self._model.job(table, self._arguments["seed"].value)

        def job() -> AuditResult:
            report("reading")
            return audit(*subject(stoppable(dataset)), **keywords)

        return job

    def _code(self) -> str:
        table, keywords = self._form.code(), self._arguments.keywords()
        lines, model, data = self._model.code(self._arguments["seed"].value)
        call = source.call("fb.audit", model, data, **keywords)
        return source.program([*table, *lines, f"result = {call}"])
