"""The choice of a table and a model, which most widgets begin with."""

from collections.abc import Callable
from typing import Any

import ipywidgets as ui
from IPython.core.getipython import get_ipython

from fairbench.core.errors import check_choice
from fairbench.core.progress import Clock, report
from fairbench.models.adapter import Model
from fairbench.models.training import KINDS, train
from fairbench.tables.bundled import TABLES, load
from fairbench.tables.dataset import Dataset, check_dataset
from fairbench_widgets.panel import Stopped

OWN = "own"  # a dropdown's value for the object that the user passed


class Subject:
    """Dropdowns for a table and a model, each a bundled one or the user's own.

    A kind of model is trained on a split of the table, and examined with the held-out rows.
    """

    def __init__(self, model: Any, data: str | Dataset) -> None:
        tables = [(name, name) for name in TABLES]
        kinds = [(name, kind) for kind, name in KINDS.items()]
        if isinstance(data, str):
            check_choice("bundled table", data, TABLES)
        else:
            check_dataset(data)
            tables.insert(0, (f"your table ({len(data):,} rows)", OWN))
        if isinstance(model, str):
            check_choice("kind of model", model, KINDS)
        else:
            Model(model, load(data) if isinstance(data, str) else data)
            kinds.insert(0, ("your model", OWN))
        self._model, self._data = model, data
        self._first_table = data if isinstance(data, str) else OWN
        self.table = ui.Dropdown(options=tables, value=self._first_table)
        self.kind = ui.Dropdown(options=kinds, value=model if isinstance(model, str) else OWN)
        self._last: dict[tuple[str, str], tuple[Any, Dataset]] = {}

    def restrict(self) -> None:
        """Hold the user's own model to the table that came with it."""
        if self.kind.value == OWN:
            self.table.value, self.table.disabled = self._first_table, True

    def job(self) -> Callable[[], tuple[Any, Dataset]]:
        """The work that gives the chosen model and rows. The last pair is kept for the next run."""
        choice = self.table.value, self.kind.value

        def prepared() -> tuple[Any, Dataset]:
            if choice not in self._last:
                self._last = {choice: self._prepare(*choice)}
            return self._last[choice]

        return prepared

    def code(self) -> tuple[list[str], str]:
        """Lines that do the same, and the model and the data as a call's first arguments."""
        table, kind = self.table.value, self.kind.value
        data = name_of(self._data, "data") if table == OWN else f'fb.load("{table}")'
        if kind == OWN:
            return [], f"{name_of(self._model, 'model')}, {data}"
        return [
            f"train, test = {data}.split()",
            f'model = fb.train(train, "{kind}")',
        ], "model, test"

    def _prepare(self, table: str, kind: str) -> tuple[Any, Dataset]:
        report("reading")
        data = self._data if table == OWN and isinstance(self._data, Dataset) else load(table)
        if kind == OWN:
            return self._model, data
        training, held_out = data.split()
        _leave_if_stopped()
        model = train(training, kind)
        _leave_if_stopped()  # a network that was stopped is only half trained
        return model, held_out


def name_of(value: Any, otherwise: str) -> str:
    """The notebook's variable that holds `value`, so that shown code can be pasted."""
    shell = get_ipython()
    variables = list(shell.user_ns.items()) if shell else []
    names = (name for name, held in variables if held is value and not name.startswith("_"))
    return next(names, otherwise)


def _leave_if_stopped() -> None:
    if Clock().ended():
        raise Stopped
