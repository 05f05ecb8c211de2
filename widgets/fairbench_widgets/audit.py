"""The Audit widget."""

import os
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core.blocks import Block, Heading
from fairbench.core.errors import InputError, briefly
from fairbench.core.messages import worded
from fairbench.reporting.audit import audit
from fairbench.reporting.result import AuditResult
from fairbench.tables.dataset import Names
from fairbench_widgets import source
from fairbench_widgets.arguments import Arguments, labeled, spelling
from fairbench_widgets.calls import Call
from fairbench_widgets.controls import divider
from fairbench_widgets.model_form import ModelForm
from fairbench_widgets.panel import Panel
from fairbench_widgets.privacy import ExamplesTick
from fairbench_widgets.report_view import ReportView
from fairbench_widgets.saving import Saver
from fairbench_widgets.table_form import TableForm

_OFFERED = {"max_seconds": (5, 20, 60, 300)}
_LIMITS: tuple[str, ...] = ("min_ratio", "min_rejection_ratio", "max_flip_share", "max_error_gap")
_LIMITS += ("tolerance", "max_threshold_gap", "min_rows")


class Audit(Panel[AuditResult]):
    """`fb.audit` as a form: choose a file, its columns' roles and a model; run; save.

    The arguments are the controls' first values. More options holds the limits of `fb.audit`, and
    the options of `fb.Model`, `fb.Dataset` and `fb.read_table`. Those of a model or a file are
    cleared when it changes, but for the threshold. Saved files of up to 5 MB get a download link.

    Args:
        table: a file's path, a bundled table's name, or a DataFrame.
        target, favorable, protected, id, ignore, decisions: as in `fb.Dataset`.
        model: your own model; a saved model's path; or a kind of model, to train a stand-in.
            Without one, the `decisions` are audited, or else the outcomes in `target`.
        tolerance, max_seconds, seed: as in `fb.audit`.
        examples: whether what the buttons save holds people's rows.

    Example:
        >>> import fairbench as fb
        >>> table = fb.load("german").frame
        >>> Audit(table).ready, Audit(table, target="credit", favorable=1, protected="sex").ready
        (False, True)
    """

    _TIME_UP = "Done in {}. Some parts used up their share of the time."

    @briefly()
    def __init__(
        self,
        table: str | os.PathLike[str] | pd.DataFrame = "adult",
        *,
        target: Hashable = None,
        favorable: Any = None,
        protected: Names = None,
        id: Hashable = None,
        ignore: Names = None,
        model: Any = None,
        decisions: Hashable = None,
        tolerance: float | None = None,
        max_seconds: float = 20,
        seed: int = 0,
        examples: bool = False,
    ) -> None:
        first = {"tolerance": tolerance, "max_seconds": max_seconds, "seed": seed}
        self._arguments = Arguments(audit, *_LIMITS, offered=_OFFERED, **first)
        self._arguments["tolerance"].placeholder = "none"
        self._examples = ExamplesTick(examples, "People's rows in the report and the result")
        self._form = form = TableForm(table)
        self._model = ModelForm(model, form, recorded=decisions is not None)
        self._roles = {"target": target, "decisions": decisions, "id": id, "favorable": favorable}
        self._roles |= {"protected": protected, "ignore": ignore}
        unread = None
        try:
            form.read()
        except InputError as error:  # the form is where that is put right
            unread = error
        else:
            self._choose_given_roles()
        form.path.observe(lambda _: self._roles.clear(), "value")
        for control in (form.path, *form.reading.controls.values()):
            control.observe(self._guarded(self._reread), "value")
        controls, further = self._first_controls(), self._further_controls()
        self._preview, self._saver = ui.HTML(), Saver(self._guarded, self._examples)
        self._report = ReportView(self._guarded, spelling(controls | further), self._examples)
        about = "a model, or recorded outcomes, on your own table"
        views = [self._preview, self._saver, self._report]
        super().__init__("Audit", about, controls, views, further)
        if unread is not None and form.frame is None:  # or the saved choices have put it right
            self._explain(unread)
        self._invite()

    def _first_controls(self) -> dict[str, ui.Widget]:
        form, outcomes = self._form, self._form.outcomes
        return {
            "Tables here": form.files,
            "Table": form.path,
            **labeled(sheet_name=form.reading.sheet),
            **labeled(target=outcomes.target, id=form.id),
            "Model": self._model.kind,
            **self._arguments.labeled("max_seconds"),
            **labeled(decisions=outcomes.decisions, blank=outcomes.blank),
            "Models here": self._model.files,
            "Model file": self._model.file,
            **labeled(trust=self._model.trust, favorable=outcomes.favorable),
            "Favorable decision": outcomes.favorable_decision,
            **labeled(protected=form.protected, ignore=form.ignore),
            "Favorable answer": self._model.favorable,
        }

    def _further_controls(self) -> dict[str, ui.Widget]:
        form, outcomes = self._form, self._form.outcomes
        reading = {n: c for n, c in form.reading.controls.items() if c is not form.reading.sheet}
        return {
            "The limits within which a check passes": divider(),
            **self._arguments.labeled(*_LIMITS),
            **labeled(controls=form.alike),
            "The model, or the recorded decisions": divider(),
            **labeled(threshold=outcomes.threshold, **self._model.answers),
            "Reading the file": form.reading.heading,
            **labeled(**reading),
            "Generating inputs": divider(),
            **self._arguments.labeled("seed"),
            **labeled(one_hot=form.one_hot, levels=form.levels, categorical=form.codes),
        }

    @property
    def ready(self) -> bool:
        """Whether the form is filled in far enough to run."""
        return not self._missing()

    def save_report(self, name: str = "audit", *, examples: bool = False) -> Path:
        """Write the report to `name`.html, or to the next free name, and return the path.

        Only with `examples` does it hold any person's row.
        """
        return self._saver.report(name, examples)

    def save_pairs(self, name: str = "audit") -> Path:
        """Write all pairs to `name`-pairs.csv, or to the next free name, and return the path."""
        return self._saver.pairs(name)

    def save_result(self, name: str = "audit", *, examples: bool = False) -> Path:
        """Write the result as JSON under a free name, and return the path.

        With `examples` it holds people's rows, and all of it is added to the store `name`.db.
        """
        return self._saver.result(name, examples)

    def _choose_given_roles(self) -> None:
        """The arguments' roles wait until their table can be read."""
        roles, self._roles = self._roles, {}
        self._form.choose(**roles)
        if roles.get("favorable") is not None:
            self._model.choose_favorable(roles["favorable"])

    def _reread(self) -> None:
        self._clear_error()
        self._say("Reading the table", None)
        try:
            self._form.read()
            self._choose_given_roles()
        finally:
            self._invite()
            self._show_preview()

    def _show(self, result: AuditResult | None) -> None:
        self._saver.show(result)
        self._report.show(result)
        self._preview.value = ""
        if result is None:
            self._show_preview()

    def _show_preview(self) -> None:
        self._preview.value = self._form.preview(self._spell, people=self._examples.on_screen)

    def _saved(self, result: AuditResult) -> list[Block]:
        return [block for block in result.opening() if not isinstance(block, Heading)]

    def _is_empty(self, result: AuditResult) -> bool:
        if result.groups is not None and result.groups.rates["rows"].any():
            return False
        if result.scores is not None and result.scores.means["rows"].any():
            return False
        return all(part is None for part in (result.flips, result.search, result.certificate))

    def _invite(self) -> None:
        next_step = "Choose a table." if self._form.frame is None else self._missing()
        self._say(next_step or "Ready. Press Run.", 0)

    def _missing(self) -> str:
        try:
            self._call()
        except InputError as error:
            return worded(error.message, self._spell)
        return ""

    def _changed(self) -> None:
        super()._changed()
        if not (self._running or self._problem.value) and (not self.ready or self._record is None):
            self._invite()

    def _call(self) -> Call:
        self._model.compares_scores = bool(self._arguments["tolerance"].value.strip())
        data, keywords = self._form.call(**self._model.roles()), self._arguments.keywords()
        subject = self._model.calls(data, self._arguments["seed"].value)
        further = {"controls": list(self._form.alike.value), "stand_in": self._model.is_stand_in}
        keywords |= source.unusual(further, controls=[], stand_in=False)
        return Call("fb.audit", *subject, **keywords)
