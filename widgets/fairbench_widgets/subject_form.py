"""The choice of a table, its protected columns and a model, which most widgets begin with."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from fairbench.core.detached import Detached
from fairbench.core.errors import InputError
from fairbench.core.run import report
from fairbench.models.adapter import Model
from fairbench.models.training import KINDS, train
from fairbench.tables.bundled import TABLES, load
from fairbench.tables.dataset import Dataset, Names, check_dataset
from fairbench_widgets import markup, source
from fairbench_widgets.controls import USERS, Ticks, disable_while, dropdown

# The kinds of model on offer: those of `train`, and some with settings of their own.
MODELS = KINDS | {"shallow-dt": "decision tree of depth 3"}
_PRESETS: dict[str, tuple[str, dict[str, Any]]] = {"shallow-dt": ("dt", {"max_depth": 3})}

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
            if self._last is not None:
                self._last[1].cancel()
            report("training")
            self._last = choice, Detached(fit)
        return self._last[1].result()


class SubjectForm:
    """Controls for a table and a model, each a bundled one or the user's own.

    A kind of model is trained on a split of the table, and examined with the held-out rows.
    """

    def __init__(
        self, model: Any, data: str | Dataset, protected: Names = None, *, folded: bool = True
    ) -> None:
        if not isinstance(data, str):
            check_dataset(data)
        self._model, self._data, self._trainer = model, data, Trainer()
        tables = {name: name for name in TABLES}
        self.table = dropdown("bundled table", data, tables, f"your table ({len(data):,} rows)")
        self._first_table, first = self.table.value, self._dataset()
        users = "recorded decisions" if model is None else "your model"
        self.kind = dropdown("kind of model", model, MODELS, users)
        if not isinstance(model, str) and (model is not None or first.decisions is None):
            Model(model, first)  # refuses what is no model
        ticked = first.protected if protected is None else first.with_protected(protected).protected
        self.protected = Ticks(folded=folded)
        self.protected.offer(first.space.names, ticked)
        self.favorable = Ticks()
        self.favorable.offer(self._unstated(first))
        self.table.observe(lambda _: self._offer_columns(), "value")
        self.kind.observe(lambda _: self._hold_table(), "value")
        disable_while(self.table, self.kind, USERS)

    def favorable_control(self) -> dict[str, Ticks]:
        """Ticks for the favorable label by their label, if the user's table does not state it."""
        return {"Favorable": self.favorable} if self.favorable.options else {}

    def check_favorable(self) -> None:
        """Ask for the favorable label where it is only assumed."""
        if self.table.value == USERS and self.favorable.options and not self.favorable.value:
            raise InputError("Under Favorable, tick the label that a person wants.")

    def applied(self) -> Callable[[Dataset], Dataset]:
        """Gives a table the ticked roles."""
        protected, favorable = self._roles()

        def apply(data: Dataset) -> Dataset:
            data = data if protected == data.protected else data.with_protected(protected)
            return data if favorable is None else data.with_favorable(favorable)

        return apply

    def applied_code(self, name: str, data: Dataset) -> str:
        """Python that does the same with the table of this name."""
        protected, favorable = self._roles()
        if protected != data.protected:
            name += f".with_protected({source.literal(protected)})"
        return name if favorable is None else f"{name}.with_favorable({source.literal(favorable)})"

    def summary(self) -> dict[str, str]:
        """The choice in a few words."""
        labels = self.table.label, self.kind.label, self.protected.summary()
        return dict(zip(("data", "model", "protected"), labels, strict=True))

    def job(self) -> Callable[[], Prepared]:
        """The work that gives the chosen model and rows. The model is kept for the next run."""
        table, choice, data = self.table.value, self.kind.value, self.applied()(self._dataset())

        def prepared() -> Prepared:
            if choice == USERS:
                return Prepared(self._model, data)
            training, held_out = data.split()
            model = self._trainer.model((table, choice), lambda: trained(training, choice))
            return Prepared(model, held_out, training)

        return prepared

    def code(self) -> tuple[list[str], str, str]:
        """Lines that do the same, and the names that they give the model and the data."""
        if (table := self.table.value) != USERS:
            roles = source.unusual(
                {"protected": self._roles()[0]}, protected=bundled(table).protected
            )
            data = source.call("fb.load", source.literal(table), **roles)
        else:
            data = self.applied_code(source.name_of(self._data, "data"), self._dataset())
        if self.kind.value == USERS:
            model = "None" if self._model is None else source.name_of(self._model, "model")
            return ([], model, data) if data.isidentifier() else ([f"rows = {data}"], model, "rows")
        return [f"train, test = {data}.split()", training_code(self.kind.value)], "model", "test"

    def _dataset(self) -> Dataset:
        table = self.table.value
        return self._data if table == USERS and isinstance(self._data, Dataset) else bundled(table)

    def _hold_table(self) -> None:
        """The user's model stays with the table that came with it."""
        if self.kind.value == USERS:
            self.table.value = self._first_table

    def _roles(self) -> tuple[list[Any], Any]:
        """The protected columns, and the favorable labels if any are ticked."""
        if not self.protected.value:
            raise InputError("Tick at least one protected column.")
        labels = list(self.favorable.value) if self.table.value == USERS else []
        return list(self.protected.value), labels[0] if len(labels) == 1 else labels or None

    def _unstated(self, data: Dataset) -> list[Any]:
        """The labels to choose the favorable one from. A table with two scales states it itself."""
        if not data.assumes_favorable or (data.classes and data.recorded_labels):
            return []
        return data.classes or data.recorded_labels

    def _offer_columns(self) -> None:
        data = self._dataset()
        self.protected.offer(data.space.names, data.protected)
        markup.visible(self.favorable, self.table.value == USERS)


def trained(data: Dataset, choice: str, **keywords: Any) -> Any:
    """One of MODELS, trained on `data`."""
    kind, settings = _PRESETS.get(choice, (choice, {}))
    return train(data, kind, **settings | keywords)


def training_code(choice: str, **keywords: Any) -> str:
    """The line that does the same with `train`."""
    kind, settings = _PRESETS.get(choice, (choice, {}))
    call = source.call("fb.train", "train", source.literal(kind), **settings | keywords)
    return f"model = {call}"
