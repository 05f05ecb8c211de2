"""The choice of a table, its protected columns and a model, which most widgets begin with."""

import functools
from typing import Any, NamedTuple

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.models.adapter import Model, gives_scores
from fairbench.models.training import KINDS
from fairbench.tables.bundled import TABLES, load
from fairbench.tables.dataset import Dataset, Names, check_dataset
from fairbench_widgets import markup
from fairbench_widgets.arguments import by_label
from fairbench_widgets.calls import Call, Given, Piece
from fairbench_widgets.controls import USERS, Ticks, disable_while, dropdown

# The kinds of model on offer: those of `train`, and some with settings of their own.
MODELS = KINDS | {"shallow-dt": "decision tree of depth 3"}
_PRESETS: dict[str, tuple[str, dict[str, Any]]] = {"shallow-dt": ("dt", {"max_depth": 3})}

bundled = functools.cache(load)


class Prepared(NamedTuple):
    """A model, and the rows to examine it with. Those it was trained on, if it was trained here."""

    model: Piece
    data: Piece
    training: Piece | None = None


class SubjectForm:
    """Controls for a table and a model, each a bundled one or the user's own.

    A kind of model is trained on a split of the table, and examined with the held-out rows.
    With `scores`, the user's model may give scores in place of decisions: see `gives_scores`.
    """

    def __init__(
        self,
        model: Any,
        data: str | Dataset,
        protected: Names = None,
        *,
        folded: bool = True,
        scores: bool = False,
    ) -> None:
        if not isinstance(data, str):
            check_dataset(data)
        self._model, self._data = model, data
        self._ticked: dict[str, tuple[Any, ...]] = {}  # for the tables that were chosen before
        tables = {name: name for name in TABLES}
        self.table = dropdown("bundled table", data, tables, f"your table ({len(data):,} rows)")
        self._first_table, first = self.table.value, self.dataset()
        users = "recorded decisions" if model is None else "your model"
        self.kind = dropdown("kind of model", model, MODELS, users)
        self.gives_scores = not isinstance(model, str) and gives_scores(model, first)
        if self.gives_scores and not scores:
            owner = "fb.Dataset(..., " if model is None else "fb.Model(model, data, "
            threshold = Parameter("threshold", python=f"{owner}threshold=...)")
            advice = ", or examine them as they are with Groups, Certify or Audit."
            raise InputError("This widget takes decisions. Cut the scores with ", threshold, advice)
        if not isinstance(model, str) and (model is not None or first.decisions is None):
            Model(model, first, as_scores=self.gives_scores)  # refuses what is no model
        ticked = first.protected if protected is None else first.with_protected(protected).protected
        self.protected = Ticks(folded=folded)
        self.protected.offer(first.space.names, ticked)
        self.favorable = Ticks()
        self.favorable.offer(self._unstated(first))
        self.table.observe(lambda change: self._offer_columns(change.old), "value")
        self.kind.observe(lambda _: self._hold_table(), "value")
        disable_while(self.table, self.kind, USERS)

    def favorable_control(self) -> dict[str, Ticks]:
        """Ticks for the favorable label by their label, if the user's table does not state it."""
        return {"Favorable": self.favorable} if self.favorable.options else {}

    def check_favorable(self) -> None:
        """Ask for the favorable label where it is only assumed."""
        if self.table.value == USERS and self.favorable.options and not self.favorable.value:
            raise InputError(
                "Under ", by_label("Favorable"), ", tick the label that a person wants."
            )

    def with_roles(self, piece: Piece, data: Dataset) -> Piece:
        """A table with the ticked roles. `data` is the value of `piece`."""
        protected, favorable = self._roles()
        if protected != data.protected:
            piece = piece.method("with_protected", protected)
        return piece if favorable is None else piece.method("with_favorable", favorable)

    def calls(self) -> Prepared:
        """The chosen model and rows."""
        table: Piece = Given(self._data, "data")
        if self.table.value != USERS:
            table = Call("fb.load", self.table.value).run_as(bundled)
        data = self.with_roles(table, self.dataset())
        if self.kind.value == USERS:
            return Prepared(
                Given(self._model, "model"), data if data is table else data.named("rows")
            )
        training, held_out = data.method("split").unpacked("train", "test")
        return Prepared(trained(training, self.kind.value), held_out, training)

    def dataset(self) -> Dataset:
        """The chosen table, with its own roles."""
        table = self.table.value
        return self._data if table == USERS and isinstance(self._data, Dataset) else bundled(table)

    def _hold_table(self) -> None:
        """The user's model stays with the table that came with it."""
        if self.kind.value == USERS:
            self.table.value = self._first_table

    def _roles(self) -> tuple[list[Any], Any]:
        """The protected columns, and the favorable labels if any are ticked."""
        if not self.protected.value:
            raise InputError("Under ", by_label("Protected"), ", tick at least one column.")
        labels = list(self.favorable.value) if self.table.value == USERS else []
        return list(self.protected.value), labels[0] if len(labels) == 1 else labels or None

    def _unstated(self, data: Dataset) -> list[Any]:
        """The labels to choose the favorable one from. A table with two scales states it itself."""
        if not data.assumes_favorable or (data.classes and data.recorded_labels):
            return []
        return data.classes or data.recorded_labels

    def _offer_columns(self, last_table: str) -> None:
        data, self._ticked[last_table] = self.dataset(), self.protected.value
        self.protected.offer(data.space.names, self._ticked.get(self.table.value, data.protected))
        markup.visible(self.favorable, self.table.value == USERS)


def trained(data: Piece, choice: str, **keywords: Any) -> Piece:
    """One of MODELS, trained on `data`."""
    kind, settings = _PRESETS.get(choice, (choice, {}))
    return Call("fb.train", data, kind, **settings | keywords).kept("training").named("model")
