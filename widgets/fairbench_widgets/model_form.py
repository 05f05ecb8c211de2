"""The form that says what to audit: a stand-in, a saved model, recorded decisions, or a model."""

import os
from collections.abc import Callable, Hashable
from typing import Any

import ipywidgets as ui

from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError
from fairbench.core.ranges import Choice
from fairbench.core.run import report
from fairbench.models.adapter import Model
from fairbench.models.files import load_model
from fairbench.tables.dataset import Dataset
from fairbench.tables.typed import model_keywords
from fairbench_widgets import markup, source
from fairbench_widgets.controls import USERS, dropdown, field, path_field, path_in
from fairbench_widgets.subject_form import MODELS, Trainer, trained, training_code
from fairbench_widgets.table_form import TableForm
from fairbench_widgets.trust import Trust

_FILE, _RECORDED = "file", "recorded"
_SUFFIXES = (".skops", ".joblib", ".pkl", ".pickle", ".pt", ".pth")
_STAND_IN = "This audits a stand-in trained on 70% of the table, not a model of yours."


class ModelForm:
    """Controls for the model. `model` is a kind, a saved model's Path, a model, or None.

    Attributes:
        answers: what `Model` may ask about the user's model, by the name of its parameter.
            Like trust, none passes from one model to the next.
    """

    def __init__(self, model: Any, table: TableForm, *, recorded: bool) -> None:
        self._model, self._table, self._trainer = model, table, Trainer()
        kinds = {kind: f"a stand-in: {name}" for kind, name in MODELS.items()}
        kinds |= {_FILE: "a saved model…", _RECORDED: "recorded decisions…"}
        saved = isinstance(model, os.PathLike)
        first = _FILE if saved else _RECORDED if model is None else model
        if isinstance(model, str):
            Choice(*MODELS).check("kind of model", model)
        self.kind = dropdown("kind of model", first, kinds, "your model")
        if recorded:
            self.kind.value = _RECORDED
        path = os.fspath(model) if saved else ""
        self.file = path_field(path, _SUFFIXES, "a .skops, .joblib, .pkl or .pt file")
        self.trust = Trust(self.file)
        self.answers = {
            "pos_label": field(placeholder="the favorable"),
            "missing": ui.Dropdown(options=[("detect", ""), ("nan", "nan"), ("0", "0")]),
            "classes": field(placeholder="in order, as in: no, yes"),
            "columns": field(placeholder="in order, with commas"),
        }
        for name in ("classes", "columns"):
            self.answers[name].add_class("fairbench-long")
        for control in (self.kind, self.file):
            control.observe(lambda _: self._turn(), "value")
        self._turn()

    def _turn(self) -> None:
        """Show the controls that the chosen kind needs, without the last model's answers."""
        kind = self.kind.value
        for control in (self.file, self.trust):
            markup.visible(control, kind == _FILE)
        for name, control in self.answers.items():
            control.value = ""
            for_stand_in = name == "pos_label" and kind in MODELS
            markup.visible(control, kind in (_FILE, USERS) or for_stand_in)
        self._table.outcomes.recorded = kind == _RECORDED
        self._table.offer_roles()

    def job(self, table: Hashable, seed: int) -> Callable[[Dataset], tuple[Any, Dataset]]:
        """The work that gives the model and the rows to audit it on.

        A stand-in is kept for the next run with the same `table` and `seed`.
        """
        kind, keywords = self.kind.value, self._keywords()
        path = self._path() if kind == _FILE else ""

        def job(data: Dataset) -> tuple[Any, Dataset]:
            model = self._model if kind == USERS else None
            if kind == _FILE:
                report("loading")
                model = stoppable(lambda: load_model(path, trust=self.trust.confirmed()))
            elif kind in MODELS:
                training, data = data.split(seed=seed)
                data.notes = (_STAND_IN, *data.notes)
                model = self._trainer.model(
                    (kind, table, seed), lambda: trained(training, kind, seed=seed)
                )
            return Model(model, data, **keywords) if keywords else model, data

        return job

    def code(self, seed: int) -> tuple[list[str], str, str]:
        """Lines that do the same with `data`, and Python for the model and for the rows."""
        kind, seeded = self.kind.value, source.unusual({"seed": seed}, seed=0)
        lines, model, data = [], "None" if kind == _RECORDED else "model", "data"
        if kind == USERS:
            model = source.name_of(self._model, "model")
        elif kind == _FILE:
            trust = source.unusual({"trust": self.trust.holds()}, trust=False)
            loading = source.call("fb.load_model", source.literal(self._path()), **trust)
            lines = [f"model = {loading}"]
        elif kind in MODELS:
            data = "test"
            lines = [
                "train, test = " + source.call("data.split", **seeded),
                training_code(kind, **seeded),
                f"test.notes = ({source.literal(_STAND_IN)}, *test.notes)",
            ]
        if keywords := self._keywords():
            model = source.call("fb.Model", model, data, **keywords)
        return lines, model, data

    def _keywords(self) -> dict[str, Any]:
        """The arguments of `Model` that the user has set."""
        if self.kind.value == _RECORDED:
            return {}
        typed = {name: control.value.strip() for name, control in self.answers.items()}
        keywords = model_keywords(
            self._table.outcomes.favorable.options,
            self._table.protected.options,
            classes=source.typed_texts(typed["classes"]),
            columns=source.typed_texts(typed["columns"]),
            pos_label=typed["pos_label"],
        )
        if typed["missing"]:
            keywords["missing"] = float(typed["missing"])
        threshold = self._table.outcomes.score_threshold()
        return keywords | source.unusual({"threshold": threshold}, threshold=None)

    def _path(self) -> str:
        if not (path := path_in(self.file)):
            raise InputError("Under Model file, type the path of the saved model.")
        return path
