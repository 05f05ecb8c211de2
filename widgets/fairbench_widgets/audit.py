"""The Audit widget."""

import base64
import itertools
import json
import os
from collections.abc import Callable, Hashable
from html import escape
from pathlib import Path
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core.detached import stoppable
from fairbench.core.display import percent, plural
from fairbench.core.errors import InputError, check_choice, check_count, check_number
from fairbench.core.progress import report
from fairbench.experiments.store import Store
from fairbench.models.adapter import Model
from fairbench.models.files import load_model
from fairbench.models.training import train
from fairbench.reporting.audit import audit
from fairbench.reporting.result import AuditResult
from fairbench.tables.dataset import Names
from fairbench_widgets import markup, source
from fairbench_widgets.controls import field, limit
from fairbench_widgets.method import OWN
from fairbench_widgets.panel import Panel
from fairbench_widgets.subject import MODELS, Trainer, training_code
from fairbench_widgets.table_form import TableForm, files_here

_FILE, _RECORDED = "file", "recorded"
_MODEL_SUFFIXES = (".skops", ".joblib", ".pkl", ".pickle", ".pt", ".pth")
_STAND_IN = "This audits a stand-in trained on 70% of the table, not a model of yours."
_MOST_LINKED_BYTES = 5_000_000


class Audit(Panel[AuditResult]):
    """`fb.audit` as a form: choose a file, its columns' roles and a model; run; save.

    The arguments are the controls' first values.

    Args:
        table: a file's path, a bundled table's name, or a DataFrame.
        target, favorable, protected, ignore, decisions: as in `fb.Dataset`.
        model: a kind of model, to train a stand-in; a saved model's `Path`; or your own model.
        max_seconds, seed: as in `fb.audit`.
    """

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
        self._form, self._trainer, self._own = TableForm(table), Trainer(), model
        kinds = [(f"a stand-in: {name}", kind) for kind, (name, _, _) in MODELS.items()]
        kinds += [("a saved model…", _FILE), ("recorded decisions…", _RECORDED)]
        first = (
            _FILE if isinstance(model, os.PathLike) else model if isinstance(model, str) else OWN
        )
        if isinstance(model, str):
            check_choice("kind of model", model, MODELS)
        elif first == OWN and model is not None:
            kinds.insert(0, ("your model", OWN))
        recorded = decisions is not None or model is None
        self._kind = ui.Dropdown(options=kinds, value=_RECORDED if recorded else first)
        self._file = ui.Combobox(
            value=os.fspath(model) if first == _FILE else "",
            options=files_here(_MODEL_SUFFIXES),
            placeholder="a .skops, .joblib, .pkl or .pt file",
            continuous_update=False,
        ).add_class("fairbench-long")
        self._trust = ui.Dropdown(options=[("no", False), ("yes, I trust it", True)])
        self._seconds, self._seed = limit((5, 20, 60, 300), max_seconds, "{:g} s"), ui.IntText(seed)
        self._ratio, self._rows = ui.FloatText(0.8, step=0.05), ui.IntText(1)
        self._threshold = field(placeholder="the model's own")

        form, unread = self._form, None
        form.recorded = recorded
        try:
            form.read()
        except InputError as error:  # the form is where that is put right
            unread = error
        else:
            form.choose(target=target, decisions=decisions, favorable=favorable)
            form.choose(protected=protected, ignore=ignore)
        for control in form.reading_controls:
            control.observe(self._guarded(self._reread), "value")
        self._kind.observe(self._guarded(self._choose_kind), "value")
        further = {
            "Required ratio": self._ratio,
            "Smallest group": self._rows,
            "Seed": self._seed,
            "Threshold": self._threshold,
            "Separator": form.separator,
            "Encoding": form.encoding,
            "Sheet": form.sheet,
            "Codes, not quantities": form.codes,
        }
        controls = {
            "Table": form.path,
            "Target": form.target,
            "Model": self._kind,
            "Time limit": self._seconds,
            "Decisions": form.decisions,
            "Model file": self._file,
            "May it run code?": self._trust,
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
        try:
            self._job()
        except InputError:
            return False
        return True

    def save_report(self, name: str = "audit", *, examples: bool = True) -> Path:
        """Write the HTML report under a name that is not taken yet, and return its path."""
        result, path = self._to_save(name, ".html")
        result.to_html(path, examples=examples)
        return path

    def save_result(self, name: str = "audit") -> Path:
        """Write the result as JSON under a free name, and add it to the store `name`.db."""
        result, path = self._to_save(name, ".json")
        try:
            path.write_text(json.dumps(result.to_dict(), indent=2), encoding="utf-8")
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another name."
            ) from None
        self._stored = Store(_stem(name) + ".db").save(result)
        return path

    def _views(self) -> list[ui.Widget]:
        self._page, self._saved = ui.HTML(), ui.HTML()
        self._name = ui.Text("audit", description="Save as", continuous_update=False)
        self._examples = ui.Checkbox(True, description="People's rows in the report", indent=False)
        buttons = [
            ui.Button(description=f"Save {what}", icon="save") for what in ("report", "result")
        ]
        buttons[0].on_click(self._guarded(self._save_report))
        buttons[1].on_click(self._guarded(self._save_result))
        self._saving = markup.row("saving", [self._name, *buttons, self._examples])
        self._figures = ui.HTML()
        return [self._form.preview, self._figures, self._saving, self._saved, self._page]

    def _reread(self) -> None:
        self._error, self._problem.value = None, ""
        self._say("Reading the table", None)
        try:
            self._form.read()
        finally:
            self._invite()
            markup.visible(self._form.preview, True)

    def _invite(self) -> None:
        if self._form.frame is None:
            self._say("Choose a table.", 0)
        elif self.ready:
            self._say("Ready. Press Run.", 0)
        else:
            self._say("Choose the target, its favorable label and what is protected. Then Run.", 0)

    def _changed(self) -> None:
        super()._changed()
        if self.result is None:
            self._invite()

    def _choose_kind(self) -> None:
        self._form.recorded = self._kind.value == _RECORDED
        self._form.offer_roles()

    def _update_controls(self) -> None:
        super()._update_controls()
        kind = self._kind.value
        markup.visible(self._threshold, kind != _RECORDED)
        markup.visible(self._form.decisions, kind == _RECORDED)
        for control in (self._file, self._trust):
            markup.visible(control, kind == _FILE)

    def _keywords(self) -> dict[str, Any]:
        check_number("The required ratio", self._ratio.value, 0, 1)
        check_count("The smallest group", self._rows.value)
        check_count("The seed", self._seed.value, 0, 2**32 - 1)
        chosen = {"max_seconds": self._seconds.value, "seed": self._seed.value}
        chosen |= {"min_ratio": self._ratio.value, "min_rows": self._rows.value}
        return source.unusual(chosen, max_seconds=20, seed=0, min_ratio=0.8, min_rows=1)

    def _cut(self) -> float | None:
        values = source.typed("The threshold", self._threshold.value)
        if not values or self._kind.value == _RECORDED:
            return None
        check_number("The threshold", values[0] if len(values) == 1 else self._threshold.value)
        return float(values[0])

    def _model_file(self) -> str:
        if not (path := str(self._file.value.strip())):
            raise InputError("Under Model file, type the path of the saved model.")
        return path

    def _job(self) -> Callable[[], AuditResult]:
        dataset, keywords, threshold = self._form.job(), self._keywords(), self._cut()
        kind, trust = self._kind.value, self._trust.value
        path = self._model_file() if kind == _FILE else ""
        seed = {"seed": keywords["seed"]} if "seed" in keywords else {}
        roles = repr(dataset.keywords)
        choice = kind, repr(self._form._stamp), roles, repr(seed)

        def job() -> AuditResult:
            report("reading")
            data, model = stoppable(dataset), self._own if kind == OWN else None
            if kind == _FILE:
                report("loading")
                model = stoppable(lambda: _loaded(path, trust))
            elif kind in MODELS:
                (training, data), (_, name, settings) = data.split(**seed), MODELS[kind]
                data.notes = (_STAND_IN, *data.notes)
                model = self._trainer.model(
                    choice, lambda: train(training, name, **settings | seed)
                )
            if threshold is not None:
                model = Model(model, data, threshold=threshold)
            return audit(model, data, **keywords)

        return job

    def _code(self) -> str:
        lines, keywords, kind = self._form.code(), self._keywords(), self._kind.value
        model, data = "None" if kind == _RECORDED else "model", "data"
        if kind == OWN:
            model = source.name_of(self._own, "model")
        elif kind == _FILE:
            trust = {"trust": True} if self._trust.value else {}
            loading = source.call("fb.load_model", source.literal(self._model_file()), **trust)
            lines.append(f"model = {loading}")
        elif kind in MODELS:
            seed, data = {"seed": keywords["seed"]} if "seed" in keywords else {}, "test"
            lines += [
                "train, test = " + source.call("data.split", **seed),
                training_code(kind, **seed),
            ]
            lines.append(f"test.notes = ({source.literal(_STAND_IN)}, *test.notes)")
        if (threshold := self._cut()) is not None:
            model = source.call("fb.Model", model, data, threshold=threshold)
        return source.program(
            [*lines, "result = " + source.call("fb.audit", model, data, **keywords)]
        )

    def _show(self, result: AuditResult | None) -> None:
        markup.visible(self._form.preview, result is None)
        markup.visible(self._saving, result is not None)
        self._figures.value = "" if result is None else _figures(result)
        self._saved.value, self._page.value = "", "" if result is None else _page(result)

    def _to_save(self, name: str, suffix: str) -> tuple[AuditResult, Path]:
        if self.result is None:
            raise InputError("There is no result to save yet. Run the audit first.")
        stem = _stem(name)
        paths = (Path(f"{stem}{f'-{n}' * (n > 1)}{suffix}") for n in itertools.count(1))
        return self.result, next(path for path in paths if not os.path.lexists(path))

    def _save_report(self) -> None:
        self._offer(self.save_report(self._name.value, examples=self._examples.value), "text/html")

    def _save_result(self) -> None:
        path, store = self.save_result(self._name.value), _stem(self._name.value) + ".db"
        loading = f"fb.Store({source.literal(store)}).load({source.literal(self._stored)})"
        self._offer(path, "application/json", f" {loading} gives all of it back.")

    def _offer(self, path: Path, kind: str, more: str = "") -> None:
        """A relative link would download the wrong content, so the link holds the file itself."""
        link = ""
        if path.stat().st_size <= _MOST_LINKED_BYTES:
            content = base64.b64encode(path.read_bytes()).decode()
            address = f"data:{kind};base64,{content}"
            link = f' <a download="{escape(path.name)}" href="{address}">Download</a>'
        said = escape(f"Saved {path}.{more}")
        self._saved.value = f'<div class="fairbench-saved {markup.PLAIN}">{said}{link}</div>'


def _page(result: AuditResult) -> str:
    page = result._repr_html_()
    if "<svg" in page:
        return page
    return markup.picture(lambda: markup.widened(result.plot()), "The audit's first part") + page


def _figures(result: AuditResult) -> str:
    values: dict[str, str] = {}
    tones = []
    if (groups := result.groups) is not None:
        values["the groups' verdict"] = groups.verdict
        values["disparate impact"] = markup.decimal(groups.disparate_impact)
        tones = [markup.TONES.get(groups.verdict, "")]
    if (flips := result.flips) is not None and flips.tests:
        values["of the people would flip"] = percent(flips.ratio)
    if (search := result.search) is not None and search.tests:
        values[f"found nearby, in {plural(search.tests, 'test')}"] = f"{search.found:,}"
    return markup.figures(values, tones)


def _stem(name: str) -> str:
    stem = os.path.expanduser(name.strip()).removesuffix(".html").removesuffix(".json")
    if not os.path.basename(stem):
        raise InputError("Type a name to save under, such as audit.")
    return stem


def _loaded(path: str, trust: bool) -> Any:
    try:
        return load_model(path, trust=trust)
    except InputError as error:
        raise InputError(str(error).replace("pass trust=True", "let it run code")) from error
