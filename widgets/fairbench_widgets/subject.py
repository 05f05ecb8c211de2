"""The choice of a table, its protected columns and a model, which most widgets begin with."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import ipywidgets as ui

from fairbench.core.detached import Detached
from fairbench.core.errors import InputError, check_choice
from fairbench.core.run import report
from fairbench.models.adapter import Model
from fairbench.models.training import KINDS, train
from fairbench.tables.bundled import TABLES, load
from fairbench.tables.dataset import Dataset, Names, check_dataset
from fairbench_widgets import source
from fairbench_widgets.controls import Ticks
from fairbench_widgets.method import OWN

# Each choice's name in a dropdown, and the arguments of `train`.
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    kind: (name, kind, {}) for kind, name in KINDS.items()
} | {"shallow-dt": ("decision tree of depth 3", "dt", {"max_depth": 3})}

bundled = functools.cache(load)


class Prepared(NamedTuple):
    """A model, and the rows to examine it with. Those it was trained on, if it was trained here."""

    model: Any
    data: Dataset
    training: Dataset | None = None


class Trainer:
    """Trains on a thread, so that Stop need not wait. The next run takes up the same training."""

    def __init__(self) -> None:
        self._last: tuple[Hashable, Detached[Any]] | None = None

    def model(self, choice: Hashable, fit: Callable[[], Any]) -> Any:
        """What `fit` gives, unless the last `choice` was the same."""
        if self._last is None or self._last[0] != choice or self._last[1].failed:
            self.cancel()
            report("training")
            self._last = choice, Detached(fit)
        return self._last[1].result()

    def cancel(self) -> None:
        """Forget the model, and end its training if that can be done."""
        if self._last is not None:
            self._last[1].cancel()
        self._last = None


class Subject:
    """Controls for a table and a model, each a bundled one or the user's own.

    A kind of model is trained on a split of the table, and examined with the held-out rows.
    """

    def __init__(
        self, model: Any, data: str | Dataset, protected: Names = None, *, folded: bool = True
    ) -> None:
        tables = [(name, name) for name in TABLES]
        kinds = [(name, kind) for kind, (name, _, _) in MODELS.items()]
        if isinstance(data, str):
            check_choice("bundled table", data, TABLES)
        else:
            check_dataset(data)
            tables.insert(0, (f"your table ({len(data):,} rows)", OWN))
        self._model, self._data = model, data
        self._first_table = data if isinstance(data, str) else OWN
        first = self._dataset(self._first_table)
        if isinstance(model, str):
            check_choice("kind of model", model, MODELS)
        else:
            if model is not None or first.decisions is None:
                Model(model, first)
            kinds.insert(0, ("recorded decisions" if model is None else "your model", OWN))
        ticked = first.protected if protected is None else first.with_protected(protected).protected
        self.table = ui.Dropdown(options=tables, value=self._first_table)
        self.kind = ui.Dropdown(options=kinds, value=model if isinstance(model, str) else OWN)
        self.protected, self.trainer = Ticks(folded=folded), Trainer()
        self.protected.offer(first.space.names, ticked)
        self.table.observe(lambda _: self._offer_columns(), "value")

    def restrict(self) -> None:
        """Hold the user's own model to the table that came with it."""
        if self.kind.value == OWN:
            self.table.value, self.table.disabled = self._first_table, True

    def summary(self) -> dict[str, str]:
        """The choice in a few words."""
        labels = self.table.label, self.kind.label, self.protected.summary()
        return dict(zip(("data", "model", "protected"), labels, strict=True))

    def job(self) -> Callable[[], Prepared]:
        """The work that gives the chosen model and rows. The model is kept for the next run."""
        table, choice, data = self.table.value, self.kind.value, self._protected()

        def prepared() -> Prepared:
            if choice == OWN:
                return Prepared(self._model, data)
            training, held_out = data.split()
            _, kind, settings = MODELS[choice]
            model = self.trainer.model((table, choice), lambda: train(training, kind, **settings))
            return Prepared(model, held_out, training)

        return prepared

    def code(self) -> tuple[list[str], str, str]:
        """Lines that do the same, and the names that they give the model and the data."""
        table, ticked = self.table.value, list(self.protected.value)
        usual = self._protected() is self._dataset(table)
        if table != OWN:
            roles = {} if usual else {"protected": ticked}
            data = source.call("fb.load", source.literal(table), **roles)
        else:
            data = source.name_of(self._data, "data")
            data += "" if usual else f".with_protected({source.literal(ticked)})"
        if self.kind.value == OWN:
            model = "None" if self._model is None else source.name_of(self._model, "model")
            return ([], model, data) if data.isidentifier() else ([f"rows = {data}"], model, "rows")
        return [f"train, test = {data}.split()", training_code(self.kind.value)], "model", "test"

    def _dataset(self, table: str) -> Dataset:
        return self._data if table == OWN and isinstance(self._data, Dataset) else bundled(table)

    def _protected(self) -> Dataset:
        data, ticked = self._dataset(self.table.value), list(self.protected.value)
        if not ticked:
            raise InputError("Tick at least one protected column.")
        return data if ticked == data.protected else data.with_protected(ticked)

    def _offer_columns(self) -> None:
        data = self._dataset(self.table.value)
        self.protected.offer(data.space.names, data.protected)


def training_code(choice: str, **keywords: Any) -> str:
    """The line that trains one of MODELS on `train`."""
    _, kind, settings = MODELS[choice]
    return "model = " + source.call(
        "fb.train", "train", source.literal(kind), **settings | keywords
    )
