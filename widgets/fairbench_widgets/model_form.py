"""The form that says what to audit: a table's own outcomes or decisions, a model, or a stand-in."""

import os
from contextlib import suppress
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core.deadline import Deadline
from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.paths import user_path
from fairbench.core.ranges import Choice, Count
from fairbench.core.run import Run
from fairbench.models.adapter import Model, gives_scores
from fairbench.models.deciders import ScoresError
from fairbench.models.files import is_model_file, load_model
from fairbench.tables.columns import as_names
from fairbench.tables.dataset import Dataset
from fairbench.tables.labels import distinct_labels
from fairbench.tables.typed import model_keywords
from fairbench_widgets import markup, source
from fairbench_widgets.arguments import LABELS, by_label
from fairbench_widgets.calls import Call, Given, Piece, Scope, Script
from fairbench_widgets.controls import USERS, dropdown, field, path_in
from fairbench_widgets.file_list import FileList
from fairbench_widgets.outcomes_form import Audited, LabelTicks
from fairbench_widgets.subject_form import MODELS, trained
from fairbench_widgets.table_form import TableForm, versions
from fairbench_widgets.trust import Trust

_OUTCOMES, _RECORDED, _FILE = "outcomes", "recorded", "file"
_KINDS = {
    _OUTCOMES: "none: the table's own outcomes",
    _RECORDED: "none: a column of decisions…",
    _FILE: "a saved model…",
} | {kind: f"a stand-in: {name}" for kind, name in MODELS.items()}
_AUDITED: dict[str, Audited] = {
    _OUTCOMES: "outcomes",
    _RECORDED: "recorded",
    _FILE: "model",
    USERS: "model",
}
_TRIED_ROWS, _PAID_ROWS, _TRYING_SECONDS = 2_000, 50, 5
_STAND_IN = "This audits a stand-in trained on 70% of the table, not a model of yours."


class _WithNote(Piece):
    """A variable's table, which is given the note on the stand-in."""

    def __init__(self, data: Piece) -> None:
        self._data = data

    def value(self, scope: Scope) -> Dataset:
        data: Dataset = scope.value(self._data)
        data.notes = tuple(dict.fromkeys([_STAND_IN, *data.notes]))
        return data

    def python(self, script: Script) -> str:
        name = script.python(self._data)
        line = f"{name}.notes = ({source.literal(_STAND_IN)}, *{name}.notes)"
        if line not in script.lines:
            script.lines.append(line)
        return name


class ModelForm:
    """Controls for the model. `model` is a kind, a saved model's path, a model, or None.

    Attributes:
        answers: what `Model` may ask about the user's model, by the name of its parameter.
            Like trust, none passes from one model to the next.
        favorable: the model's own answers, where the table's labels do not say what they mean.
        compares_scores: whether the call has a tolerance, and so takes a model that only scores.
    """

    compares_scores = False

    def __init__(self, model: Any, table: TableForm, *, recorded: bool) -> None:
        self._model, self._table = model, table
        saved = isinstance(model, os.PathLike) or (isinstance(model, str) and _is_path(model))
        first = _FILE if saved else _OUTCOMES if model is None else model
        if isinstance(model, str) and not saved:
            Choice(*MODELS).check("kind of model", model)
        self.kind = dropdown("kind of model", first, _KINDS, "your model")
        if recorded:
            self.kind.value = _RECORDED
        path = os.fspath(model) if saved else ""
        self.file = field(path, "such as model.skops, .json or .joblib").add_class("fairbench-long")
        self.files = FileList(self.file, is_model_file)
        self.trust, self.favorable = Trust(self.file), LabelTicks()
        self._tried: tuple[str, list[Any] | InputError] = "", []
        self.answers = {
            "pos_label": field(placeholder="the favorable"),
            "missing": ui.Dropdown(options=[("detect", ""), ("nan", "nan"), ("0", "0")]),
            "classes": field(placeholder="in order, as in: no, yes"),
            "columns": field(placeholder="in order, with commas"),
            "max_queries": field(placeholder="automatic"),
            "batch_size": field(placeholder="automatic"),
        }
        for name in ("classes", "columns"):
            self.answers[name].add_class("fairbench-long")
        for control in (self.kind, self.file):
            control.observe(lambda _: self._follow_kind(), "value")
        self._follow_kind()

    def _follow_kind(self) -> None:
        """Show the controls that the chosen kind needs, without the last model's answers."""
        kind = self.kind.value
        for control in (self.files, self.file, self.trust):
            markup.visible(control, kind == _FILE)
        for name, control in self.answers.items():
            control.value = ""
            for_stand_in = name == "pos_label" and kind in MODELS
            markup.visible(control, kind in (_FILE, USERS) or for_stand_in)
        self._table.outcomes.audited = _AUDITED.get(kind, "stand-in")
        self._table.offer_roles()
        self._offer_answers([])

    def roles(self) -> dict[str, Any]:
        """The favorable label for `Dataset`, if only the model's answers can name it."""
        roles, labels = self._table.roles(), self._table.outcomes.favorable.options
        answers = self._try_model(roles) if self._table.outcomes.audited == "model" else []
        if isinstance(answers, InputError):
            self._offer_answers([])
            if isinstance(answers, ScoresError) and self.compares_scores:
                return {}
            if labels and answers.parameter != "trust":  # the run raises it, if it still holds
                return {}
            raise InputError(answers.message)
        if labels and (len(answers) != 2 or len(labels) != 2 or set(answers) == set(labels)):
            answers = []
        self._offer_answers(answers)
        if answers and not 0 < len(self.favorable.value) < max(len(answers), 2):
            raise InputError(
                "Under ",
                by_label("Favorable answer"),
                ", tick the model's answer that a person wants.",
            )
        return {"favorable": self.favorable.chosen} if answers and not labels else {}

    def choose_favorable(self, favorable: Any) -> None:
        """Tick these of the model's answers, if the table has no labels."""
        if not self._table.outcomes.columns():
            with suppress(InputError):
                self.roles()
            self.favorable.value = tuple(
                a for a in self.favorable.options if a in as_names(favorable)
            )

    def _offer_answers(self, answers: list[Any]) -> None:
        if answers != self.favorable.options:
            self.favorable.offer_labels(None, answers)

    def _try_model(self, roles: dict[str, Any]) -> list[Any] | InputError:
        """The answers that the model can give, in its order. It is asked once for each setting."""
        kind, keywords, path = self.kind.value, self._typed(), path_in(self.file)
        outcomes = self._table.outcomes
        if outcomes.favorable.options and not outcomes.cuts_target:
            # A threshold is for one of the labels, which the answers are yet to be matched with.
            keywords = {k: v for k, v in keywords.items() if k not in ("threshold", "pos_label")}
        version = user_path(path).is_file() and versions(path)
        trust = self.trust.confirmed()
        setting = repr([self._table.stamp, roles, kind, keywords, path, version, trust])
        if setting != self._tried[0]:
            try:
                model = self._model
                if kind == _FILE:
                    model = load_model(self._path(), trust=trust)
                self._tried = setting, _answers(model, self._table.sample(_TRIED_ROWS), keywords)
            except InputError as error:
                self._tried = setting, error
        return self._tried[1]

    @property
    def is_stand_in(self) -> bool:
        """Whether the model is trained for the audit."""
        return self.kind.value in MODELS

    def calls(self, data: Piece, seed: int) -> tuple[Piece, Piece]:
        """The model, and the rows of `data` to audit it on."""
        kind, seeded = self.kind.value, source.unusual({"seed": seed}, seed=0)
        model: Piece = Given(self._model if kind == USERS else None, "model")
        if kind == _FILE:
            trust = source.unusual({"trust": self.trust.holds()}, trust=False)
            loading = Call("fb.load_model", self._path(), **trust).staged("loading")
            model = loading.run_as(self._load).named("model")
        elif self.is_stand_in:
            training, held_out = data.method("split", **seeded).unpacked("train", "test")
            model, data = trained(training, kind, **seeded), _WithNote(held_out)
        if keywords := self._keywords():
            model = Call("fb.Model", model, data, **keywords)
        return model, data

    def _load(self, path: str, trust: bool = False) -> Any:
        """Trust is checked again at the last moment, since the file may have changed."""
        return load_model(path, trust=self.trust.confirmed())

    def _keywords(self) -> dict[str, Any]:
        """The arguments of `Model` that the user has set."""
        if self.kind.value in (_OUTCOMES, _RECORDED):
            return {}
        labels, answers = self._table.outcomes.favorable, self.favorable
        if not (labels.options and answers.value):
            return self._typed()
        wanted, other = sorted(labels.options, key=lambda label: label not in labels.value)
        classes = [wanted if answer in answers.value else other for answer in answers.options]
        return self._typed() | {"classes": classes}

    def _typed(self) -> dict[str, Any]:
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
        for name in ("max_queries", "batch_size"):
            if typed[name]:
                keywords[name] = Count().check(name, source.typed_value(LABELS[name], typed[name]))
        outcomes = self._table.outcomes
        threshold = (
            None if self.is_stand_in and outcomes.cuts_target else outcomes.score_threshold()
        )
        return keywords | source.unusual({"threshold": threshold}, threshold=None)

    def _path(self) -> str:
        if not (path := path_in(self.file)):
            raise InputError(
                "Choose a model from the list, or type its path under ", by_label("Model file"), "."
            )
        return path


def _is_path(model: str) -> bool:
    """Whether a text names a file, rather than a kind of model or a misspelled one."""
    return model not in MODELS and (bool(set(model) & set("./\\")) or os.path.isfile(model))


def _answers(model: Any, data: Dataset, keywords: dict[str, Any]) -> list[Any]:
    """A model's classes, or else what it answers for these rows.

    Nothing if it takes too long, or if `classes` could not turn those into the table's labels.
    """
    run = Run(_TRYING_SECONDS)
    if "threshold" not in keywords and gives_scores(model, data):
        advice = "The model gives scores. In More options, say how far apart twins may lie, under "
        threshold = Parameter("threshold")
        raise ScoresError(
            advice, Parameter("tolerance"), ", or where it decides, under ", threshold, "."
        )
    with Deadline(run).applied(), run.until_stopped():
        adapted = Model(model, data, **keywords)
        rows = data.features
        if adapted.max_queries:  # which nobody has agreed to pay for until Run is pressed
            if adapted.classes:
                return adapted.classes
            rows = rows.iloc[: max(min(adapted.max_queries // 10, _PAID_ROWS), 1)]
        seen = distinct_labels(pd.Series(adapted.predict(rows)))
        return adapted.classes or (seen if not data.classes or set(seen) <= {0, 1} else [])
    return []
