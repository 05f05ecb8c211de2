"""The form that says what to audit: a stand-in, a saved model, recorded decisions, or a model."""

import os
from collections.abc import Callable, Hashable
from typing import Any

import ipywidgets as ui

from fairbench.core.detached import stoppable
from fairbench.core.errors import InputError
from fairbench.core.ranges import Choice, Number
from fairbench.core.run import report
from fairbench.models.adapter import Model
from fairbench.models.files import load_model
from fairbench.tables.dataset import Dataset
from fairbench_widgets import markup, source
from fairbench_widgets.controls import USERS, dropdown, field, path_field, path_in
from fairbench_widgets.subject_form import MODELS, Trainer, trained, training_code

_FILE, _RECORDED = "file", "recorded"
_SUFFIXES = (".skops", ".joblib", ".pkl", ".pickle", ".pt", ".pth")
_STAND_IN = "This audits a stand-in trained on 70% of the table, not a model of yours."


class ModelForm:
    """Controls for the model. `model` is a kind, a saved model's Path, a model, or None."""

    def __init__(self, model: Any, *, recorded: bool) -> None:
        self._model, self._trainer = model, Trainer()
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
        self.trust = ui.Dropdown(options=[("no", False), ("yes, let it run code", True)])
        self.threshold = field(placeholder="none")
        self.kind.observe(lambda _: self._show_controls(), "value")
        self._show_controls()

    @property
    def recorded(self) -> bool:
        """Whether a column of decisions takes the model's place."""
        return bool(self.kind.value == _RECORDED)

    def _show_controls(self) -> None:
        """Show the controls that the chosen kind needs."""
        markup.visible(self.threshold, not self.recorded)
        for control in (self.file, self.trust):
            markup.visible(control, self.kind.value == _FILE)

    def job(self, table: Hashable, seed: int) -> Callable[[Dataset], tuple[Any, Dataset]]:
        """The work that gives the model and the rows to audit it on.

        A stand-in is kept for the next run with the same `table` and `seed`.
        """
        kind, trust, threshold = self.kind.value, self.trust.value, self._threshold()
        path = self._path() if kind == _FILE else ""

        def job(data: Dataset) -> tuple[Any, Dataset]:
            model = self._model if kind == USERS else None
            if kind == _FILE:
                report("loading")
                model = stoppable(lambda: load_model(path, trust=trust))
            elif kind in MODELS:
                training, data = data.split(seed=seed)
                data.notes = (_STAND_IN, *data.notes)
                model = self._trainer.model(
                    (kind, table, seed), lambda: trained(training, kind, seed=seed)
                )
            return model if threshold is None else Model(model, data, threshold=threshold), data

        return job

    def code(self, seed: int) -> tuple[list[str], str, str]:
        """Lines that do the same with `data`, and Python for the model and for the rows."""
        kind, seeded = self.kind.value, source.unusual({"seed": seed}, seed=0)
        lines, model, data = [], "None" if self.recorded else "model", "data"
        if kind == USERS:
            model = source.name_of(self._model, "model")
        elif kind == _FILE:
            trust = source.unusual({"trust": self.trust.value}, trust=False)
            loading = source.call("fb.load_model", source.literal(self._path()), **trust)
            lines = [f"model = {loading}"]
        elif kind in MODELS:
            data = "test"
            lines = [
                "train, test = " + source.call("data.split", **seeded),
                training_code(kind, **seeded),
                f"test.notes = ({source.literal(_STAND_IN)}, *test.notes)",
            ]
        if (threshold := self._threshold()) is not None:
            model = source.call("fb.Model", model, data, threshold=threshold)
        return lines, model, data

    def _threshold(self) -> float | None:
        values = [] if self.recorded else source.typed("The threshold", self.threshold.value)
        if not values:
            return None
        typed = values[0] if len(values) == 1 else self.threshold.value
        return float(Number().check("threshold", typed))

    def _path(self) -> str:
        if not (path := path_in(self.file)):
            raise InputError("Under Model file, type the path of the saved model.")
        return path
