"""The form that turns a file into a Dataset: its path, and the roles of its columns."""

import os
from pathlib import Path
from typing import Any

import ipywidgets as ui
import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Caution, Footnote, Table
from fairbench.core.errors import InputError, unknown
from fairbench.core.messages import Message, Parameter, Spelling
from fairbench.core.paths import user_path
from fairbench.core.render import as_html
from fairbench.core.wording import plural, series
from fairbench.tables.bundled import TABLES, load
from fairbench.tables.columns import as_names
from fairbench.tables.dataset import Dataset
from fairbench.tables.labels import distinct_labels
from fairbench.tables.people import public_texts
from fairbench.tables.reading import SUFFIXES, is_table, read_with_notes
from fairbench.tables.typed import column_for, label_for
from fairbench_widgets import markup, source
from fairbench_widgets.arguments import by_label
from fairbench_widgets.calls import Call, Given, Piece
from fairbench_widgets.controls import ColumnChoice, Ticks, field, path_in
from fairbench_widgets.file_list import FileList
from fairbench_widgets.outcomes_form import OutcomesForm
from fairbench_widgets.reading_form import ReadingForm
from fairbench_widgets.subject_form import bundled

_SHOWN_ROWS, _SHOWN_COLUMNS = 4, 200


class TableForm:
    """Controls for a table and its roles. `frame` is None while the table cannot be read.

    `stamp` changes whenever `frame` does.
    """

    def __init__(self, table: str | os.PathLike[str] | pd.DataFrame) -> None:
        if not isinstance(table, str | os.PathLike | pd.DataFrame):
            raise InputError(
                "table is a file's path, a bundled table's name or a DataFrame, not a "
                f"{type(table).__name__}. For a Dataset, call fb.audit(model, data)."
            )
        self._given_frame = table if isinstance(table, pd.DataFrame) else None
        self.frame: pd.DataFrame | None = None
        self.stamp: object = None
        self._notes: list[Message] = []
        path = "" if isinstance(table, pd.DataFrame) else os.fspath(table)
        hint = "a file's path" if self._given_frame is None else "your DataFrame"
        self.path = field(path, hint).add_class("fairbench-long")
        self.files = FileList(self.path, _holds_table, TABLES)
        self.levels = field(placeholder="those in the table; or as in sex: F, M; age: 30, 60")
        self.levels.add_class("fairbench-long")
        self.reading, self.outcomes = ReadingForm(), OutcomesForm()
        self.id, self.ignore = ColumnChoice("none"), Ticks(folded=True)
        self.protected, self.codes, self.alike = Ticks(), Ticks(), Ticks(folded=True)
        self.one_hot = ui.Dropdown(options=[("find their sets", True), ("keep apart", False)])
        outcomes = self.outcomes
        self._choices = {"target": outcomes.target, "decisions": outcomes.decisions, "id": self.id}
        for control in (*self._choices.values(), outcomes.threshold, outcomes.blank):
            control.observe(lambda _: self.offer_roles(), "value")

    def read(self) -> None:
        """Read the table unless it is the one in hand, and offer its columns."""
        text = path_in(self.path)
        version = self._is_file() and versions(text)
        self.reading.turn_to(text if version else "", version)
        stamp = text, self.reading.options(), version
        if stamp == self.stamp:
            return
        self.frame, self.stamp, self._notes, usual = None, None, [], None
        self.offer_roles()
        if self._given_frame is not None and not text:
            frame = self._given_frame
        elif self._bundled():
            frame = (usual := bundled(text)).frame
        elif not text:
            raise InputError(
                "Choose a table from the list, or type its path under ", by_label("Table"), "."
            )
        else:
            frame, self._notes = read_with_notes(text, **self.reading.options())
        for control in self._choices.values():
            control.offer_columns(frame.columns)
        self.frame, self.stamp = frame, stamp
        self.offer_roles()
        if usual is not None:
            self.choose(target=usual.target, favorable={usual.target: usual.favorable})
            self.choose(protected=usual.protected, ignore=usual.ignore)

    def preview(self, spell: Spelling, *, people: bool) -> str:
        """HTML of the table's size, its first rows if `people`, and what reading left out."""
        if (frame := self.frame) is None:
            return ""
        size = f"{plural(len(frame), 'row')} and {plural(frame.shape[1], 'column')}"
        rows = frame.iloc[:_SHOWN_ROWS, :_SHOWN_COLUMNS]
        first: Block = Table(f"{size}, read as:", rows) if people else f"{size}."
        numbers = [name for name, dtype in rows.dtypes.items() if dtype.kind in "iuf"]
        kinds = Footnote(f"Read as numbers: {series(numbers or ['none'])}.")
        notes = self._notes if people else public_texts(self._notes, None).values()
        return as_html([first, kinds, *map(Caution, notes)], spell)

    def choose(self, **roles: Any) -> None:
        """Set the controls of the roles that are not None, in this order."""
        for role, given in roles.items():
            if given is None:
                continue
            if role == "favorable":
                self.outcomes.choose_favorable(given)
            elif role in self._choices:
                self._choices[role].choose(role, given)
            else:
                ticks = getattr(self, role)
                if absent := [name for name in as_names(given) if name not in ticks.options]:
                    raise unknown(f"{role} column", absent[0], ticks.options)
                ticks.value = tuple(ticks.options[ticks.options.index(n)] for n in as_names(given))

    def offer_roles(self) -> None:
        """Offer the labels, and the features that the target, the decisions and the id leave."""
        labels = self.outcomes.favorable, self.outcomes.favorable_decision, self.outcomes.blank
        of_features = self.protected, self.ignore, self.alike
        for control in (*self._choices.values(), *labels, *of_features, self.codes):
            markup.visible(control, self.frame is not None)
        if self.frame is None:
            return
        self.outcomes.offer_labels(self.frame)
        taken = [*self.outcomes.columns().values(), self.id.column]
        features = {name: dtype for name, dtype in self.frame.dtypes.items() if name not in taken}
        for ticks in of_features:
            ticks.offer(features, ticks.value)
        self.codes.offer([n for n in features if features[n].kind in "iuf"], self.codes.value)

    def roles(self) -> dict[str, Any]:
        """The arguments of `Dataset`. What is missing is asked for in the form's words."""
        self.read()
        roles = self.outcomes.roles()
        if not self.protected.value:
            raise InputError(
                "Under ", by_label("Protected"), ", tick what decisions should not depend on."
            )
        if both := [name for name in self.protected.value if name in self.ignore.value]:
            raise InputError(
                f"{series(both)} cannot be both protected and ignored. Untick it under ",
                by_label("Protected"),
                " or ",
                by_label("Ignore"),
                ".",
            )
        roles |= {
            "protected": list(self.protected.value),
            "id": self.id.column,
            "ignore": list(self.ignore.value),
            "categorical": [name for name in self.codes.value if name not in self.ignore.value],
            "levels": self._levels(),
            "one_hot": None if self.one_hot.value else False,
        }
        usual: dict[str, Any] = {"id": None, "ignore": [], "categorical": [], "one_hot": None}
        usual["levels"] = {}
        if name := self._bundled():
            table = bundled(name)
            usual |= {"protected": table.protected, "ignore": table.ignore}
            if roles.setdefault("target", None) == table.target:
                usual |= {"target": table.target, "favorable": table.favorable}
        return source.unusual(roles, **usual)

    def sample(self, rows: int) -> Dataset:
        """A Dataset of at most so many rows, to try a model on."""
        roles, frame = self.roles(), self.frame
        assert frame is not None
        if name := self._bundled():
            data = load(name, **roles)
            return data.with_rows(np.arange(len(data)) < rows)
        return Dataset(frame.sample(min(rows, len(frame)), random_state=0), **roles)

    def call(self, **further: Any) -> Piece:
        """The Dataset with these `further` roles, which a run makes of the table in hand."""
        roles, frame, notes = self.roles() | further, self.frame, self._notes

        def with_notes(table: pd.DataFrame, **roles: Any) -> Dataset:
            data = Dataset(table, **roles)
            data.notes = (*notes, *data.notes)  # `read_table` gives these as warnings
            return data

        if name := self._bundled():
            call = Call("fb.load", name, **roles)
        elif path := path_in(self.path):
            table = Call("fb.read_table", path, **self.reading.options())
            in_hand = table.run_as(lambda *_, **__: frame).named("table")
            call = Call("fb.Dataset", in_hand, **roles).run_as(with_notes)
        else:
            call = Call("fb.Dataset", Given(frame, "frame"), **roles)
        return call.staged("reading").named("data")

    def _levels(self) -> dict[Any, list[Any]]:
        levels, frame = {}, self.frame
        assert frame is not None
        for part in filter(str.strip, self.levels.value.split(";")):
            text, _, values = part.partition(":")
            name = column_for(text.strip(), self.protected.options)
            if name not in self.protected.options or not values.strip():
                raise InputError(
                    Parameter("levels"),
                    f" takes a feature and its values, as in sex: F, M; not “{part.strip()}”.",
                )
            known = distinct_labels(frame[name].drop_duplicates().iloc[:1000])
            levels[name] = [label_for(v, known, or_new=True) for v in source.typed_texts(values)]
        return levels

    def _is_file(self) -> bool:
        text = path_in(self.path)
        return bool(text) and is_table(user_path(text))

    def _bundled(self) -> str:
        name = path_in(self.path)
        return name if name in TABLES and not self._is_file() else ""


def _holds_table(path: Path) -> bool:
    return is_table(path) if path.is_dir() else path.name.lower().endswith(SUFFIXES)


def versions(name: str) -> list[tuple[str, int, int]]:
    """What changes when a file does, or any file in a folder."""
    path = user_path(name)
    stats = {str(file): file.stat() for file in (path, *path.rglob("*"))}
    return sorted((file, stat.st_mtime_ns, stat.st_size) for file, stat in stats.items())
