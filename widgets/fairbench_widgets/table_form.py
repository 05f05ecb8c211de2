"""The form that turns a file into a Dataset: its path, and the roles of its columns."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets as ui
import pandas as pd

from fairbench.core.blocks import Table
from fairbench.core.errors import InputError, unknown
from fairbench.core.render import as_html
from fairbench.core.wording import plural, series, words
from fairbench.tables.bundled import TABLES, load
from fairbench.tables.dataset import Dataset, as_names, default_favorable, distinct_labels
from fairbench.tables.reading import EXCEL_SUFFIXES, PARQUET_SUFFIXES, read_table
from fairbench_widgets import markup, source
from fairbench_widgets.controls import Ticks, field, offer, path_field, path_in
from fairbench_widgets.subject_form import bundled

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", *EXCEL_SUFFIXES, *PARQUET_SUFFIXES)
_SEPARATORS = {"detect": "", "comma": ",", "semicolon": ";", "tab": "\t", "bar": "|"}
_MOST_LABELS = 40
_NOTHING = -1  # a column dropdown's value while none is chosen


class Preview(ui.HTML):
    """The table's first rows, which give way to a result."""

    def show(self, result: object) -> None:
        markup.visible(self, result is None)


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
        self.recorded = False
        self.stamp: object = None
        self._columns: list[Any] = []
        self._filling, self._label_count = False, 0
        path = "" if isinstance(table, pd.DataFrame) else os.fspath(table)
        hint = "a file's path" if self._given_frame is None else "your DataFrame"
        self.path = path_field(path, _SUFFIXES, hint, TABLES)
        self.sheet, self.encoding = field(placeholder="the only one"), field(placeholder="detect")
        self.separator = ui.Dropdown(options=list(_SEPARATORS.items()))
        self.target, self.decisions = ui.Dropdown(), ui.Dropdown()
        self.favorable, self.protected, self.codes = Ticks(), Ticks(), Ticks()
        self.ignore = Ticks(folded=True)
        self.preview = Preview()
        for control in (self.target, self.decisions):
            control.observe(lambda _: self.offer_roles(), "value")

    @property
    def reading_controls(self) -> list[ui.Widget]:
        """The controls after whose change the table has to be read again."""
        return [self.path, self.sheet, self.separator, self.encoding]

    def read(self) -> None:
        """Read the table unless it is the one in hand, and offer its columns."""
        text, file = self._text, self._file()
        stamp = text, self._options(), file and (file.stat().st_mtime_ns, file.stat().st_size)
        if stamp == self.stamp:
            return
        self.frame, self.stamp, self.preview.value, usual = None, None, "", None
        try:
            if self._given_frame is not None and not text:
                self.frame = self._given_frame
            elif file is None and text in TABLES:
                self.frame = (usual := bundled(text)).frame
            elif not text:
                raise InputError("Type a file's path under Table, or a bundled table's name.")
            else:
                self.frame = read_table(text, **self._options())
        finally:
            for control in (self.target, self.favorable, self.protected, self.ignore):
                markup.visible(control, self.frame is not None)
        self.stamp, self._columns = stamp, list(self.frame.columns)
        size = f"{plural(len(self.frame), 'row')} and {plural(len(self._columns), 'column')}:"
        self.preview.value = as_html([Table(size, self.frame.iloc[:3, :200])])
        self._filling = True
        options = [("choose…", _NOTHING), *((words(c), n) for n, c in enumerate(self._columns))]
        for control in (self.target, self.decisions):
            offer(control, options, dict(options).get(control.label))
        self._filling = False
        self.offer_roles()
        if usual is not None:
            roles = ("target", "favorable", "protected", "ignore")
            self.choose(**{role: getattr(usual, role) for role in roles})

    def choose(self, **roles: Any) -> None:
        """Set the controls of the roles that are not None, in this order."""
        for role, given in roles.items():
            control = getattr(self, role)
            if given is None:
                continue
            options = control.options if isinstance(control, Ticks) else self._columns
            for name in as_names(given):
                if name not in options:
                    raise unknown(
                        "label" if role == "favorable" else f"{role} column", name, options
                    )
            if isinstance(control, Ticks):
                control.value = tuple(options[options.index(name)] for name in as_names(given))
            else:
                control.value = options.index(given)

    def offer_roles(self) -> None:
        """Offer the labels and the features that the target and the decisions leave."""
        if self.frame is None or self._filling:
            return
        outcomes = self._outcomes()
        features = [name for name in self._columns if name not in outcomes.values()]
        numbers = [
            n for n, dtype in self.frame.dtypes.items() if n in features and dtype.kind in "iuf"
        ]
        labels = list(
            dict.fromkeys(v for c in outcomes.values() for v in distinct_labels(self.frame[c]))
        )
        self._label_count = len(labels)
        labels = labels if len(labels) <= _MOST_LABELS else []
        same = labels == self.favorable.options
        self.favorable.offer(labels, self.favorable.value if same else [default_favorable(labels)])
        markup.visible(self.favorable, labels)
        for ticks in (self.protected, self.ignore):
            ticks.offer(features, ticks.value)
        self.codes.offer(numbers, self.codes.value)

    def roles(self) -> dict[str, Any]:
        """The arguments of `Dataset`. What is missing is asked for in the form's words."""
        outcomes = {} if self._filling else self._outcomes()
        if self.recorded and "decisions" not in outcomes:
            raise InputError("Under Decisions, choose the column of recorded decisions.")
        if not outcomes:
            raise InputError("Under Target, choose the column of true outcomes.")
        if self._label_count > _MOST_LABELS:
            raise InputError(
                f"There are {self._label_count:,} different values in {series(outcomes.values())}, "
                "too many for a classifier's labels. Choose a column of outcomes, such as yes "
                "and no."
            )
        if not (favorable := list(self.favorable.value)):
            raise InputError("Under Favorable, tick the label that a person wants.")
        if not self.protected.value:
            raise InputError("Under Protected, tick what decisions should not depend on.")
        if both := [name for name in self.protected.value if name in self.ignore.value]:
            raise InputError(f"{series(both)} cannot be both protected and ignored. Untick one.")
        codes = [name for name in self.codes.value if name not in self.ignore.value]
        return outcomes | {
            "favorable": favorable if len(favorable) > 1 else favorable[0],
            "protected": list(self.protected.value),
            "ignore": list(self.ignore.value),
            "categorical": codes,
        }

    def job(self) -> partial[Dataset]:
        """The work that gives the Dataset."""
        self.read()
        if name := self._bundled():
            return partial(load, name, **self._bundled_roles(name))
        return partial(Dataset, self.frame, **self.roles())

    def code(self) -> list[str]:
        """Lines that give the same Dataset the name `data`."""
        self.read()
        if name := self._bundled():
            roles = self._bundled_roles(name)
            return ["data = " + source.call("fb.load", source.literal(name), **roles)]
        roles = source.unusual(self.roles(), ignore=[], categorical=[])
        if not (path := self._text):
            return [
                "data = "
                + source.call("fb.Dataset", source.name_of(self._given_frame, "frame"), **roles)
            ]
        reading = source.call("fb.read_table", source.literal(path), **self._options())
        return [f"table = {reading}", "data = " + source.call("fb.Dataset", "table", **roles)]

    def _bundled_roles(self, name: str) -> dict[str, Any]:
        usual, roles = bundled(name), self.roles()
        roles.setdefault("target", None)
        if "decisions" in roles:  # so that an encoded table states no levels for it
            roles["ignore"].append(roles["decisions"])
        same = {"protected": usual.protected, "ignore": usual.ignore, "categorical": []}
        if roles["target"] == usual.target:
            same |= {"target": usual.target, "favorable": usual.favorable}  # type: ignore[dict-item]
        return source.unusual(roles, **same)

    def _outcomes(self) -> dict[str, Any]:
        chosen = {"target": self.target.value}
        chosen |= {"decisions": self.decisions.value} if self.recorded else {}
        return {role: self._columns[n] for role, n in chosen.items() if n not in (None, _NOTHING)}

    @property
    def _text(self) -> str:
        return path_in(self.path)

    def _file(self) -> Path | None:
        path = os.path.expanduser(self._text)
        return Path(path) if os.path.isfile(path) else None

    def _bundled(self) -> str:
        name = self._text
        return name if self._file() is None and name in TABLES else ""

    def _options(self) -> dict[str, Any]:
        given = {"sheet_name": self.sheet.value.strip()}
        if not self._text.lower().endswith(EXCEL_SUFFIXES):
            given = {"sep": self.separator.value, "encoding": self.encoding.value.strip()}
        return {name: value for name, value in given.items() if value}
