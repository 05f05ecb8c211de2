"""The controls for the true labels and the recorded decisions, and for what a person wants."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, unknown
from fairbench.core.messages import Parameter
from fairbench.core.ranges import Number
from fairbench.core.wording import words
from fairbench.tables.columns import as_names
from fairbench.tables.labels import check_one_scale, distinct_labels, read_decisions
from fairbench.tables.typed import label_for
from fairbench_widgets import markup, source
from fairbench_widgets.controls import ColumnChoice, Ticks, field

_MOST_LABELS = 40


class LabelTicks(Ticks):
    """A column's labels. None is ticked for the user, and no tick passes to another column."""

    def __init__(self) -> None:
        super().__init__()
        self._offered: tuple[Any, list[Any]] = None, []

    @property
    def chosen(self) -> Any:
        """The ticked label, or a list of several."""
        return self.value[0] if len(self.value) == 1 else list(self.value)

    def offer_labels(
        self, column: Any, labels: list[Any], name: Callable[[Any], str] = words
    ) -> None:
        """Offer the labels, unless they are too many for a classifier's."""
        labels = labels if len(labels) <= _MOST_LABELS else []
        self.offer(labels, self.value if (column, labels) == self._offered else (), name)
        self._offered = column, labels
        markup.visible(self, labels)


class OutcomesForm:
    """Each column has ticks of its own, since a 1 may be wanted in one and feared in the other.

    Attributes:
        recorded: whether decisions are audited. If not, `threshold` is the model's.
    """

    def __init__(self) -> None:
        self.recorded = False
        self._frame = pd.DataFrame()
        self.target, self.decisions = ColumnChoice("choose…"), ColumnChoice("choose…")
        self.threshold, self.blank = field(placeholder="none"), field(placeholder="no decision")
        self.favorable, self.favorable_decision = LabelTicks(), LabelTicks()

    def columns(self) -> dict[str, Any]:
        """The chosen columns, by their roles."""
        chosen = {"target": self.target.column}
        chosen |= {"decisions": self.decisions.column} if self.recorded else {}
        return {role: name for role, name in chosen.items() if name is not None}

    def score_threshold(self) -> float | None:
        """The typed threshold, checked."""
        typed = source.typed_value("The threshold", self.threshold.value)
        return None if typed is None else float(Number().check("threshold", typed))

    def offer_labels(self, frame: pd.DataFrame) -> None:
        """Offer the labels of the chosen columns."""
        self._frame, chosen = frame, self.columns()
        for control in (self.decisions, self.blank):
            markup.visible(control, self.recorded)
        for role, ticks in self._ticks().items():
            try:
                labels = distinct_labels(self._outcomes(role)) if role in chosen else []
                cut = self.score_threshold() if role == "decisions" else None
            except InputError:  # `roles` raises it again
                labels, cut = [], None
            names = {} if cut is None else {0: f"0: below {cut:g}", 1: f"1: {cut:g} or more"}
            ticks.offer_labels(chosen.get(role), labels, lambda v, n=names: n.get(v, words(v)))

    def choose_favorable(self, favorable: Any) -> None:
        """Tick what `Dataset` would take this for. Where it would ask, nothing is ticked."""
        chosen = self.columns()
        ticks = {name: self._ticks()[role] for role, name in chosen.items()}
        wanted = favorable if isinstance(favorable, Mapping) else dict.fromkeys(ticks, favorable)
        known = [label for each in ticks.values() for label in each.options]
        for name, labels in wanted.items():
            if name not in ticks:
                raise unknown("column of outcomes", name, ticks)
            for label in as_names(labels):
                if label not in known:
                    raise unknown("label", label, dict.fromkeys(known))
        if len(ticks) > 1 and wanted is not favorable:
            try:
                check_one_scale(*map(self._outcomes, chosen), as_names(favorable))
            except InputError:
                return
        for name, labels in wanted.items():
            ticks[name].value = tuple(o for o in ticks[name].options if o in as_names(labels))

    def roles(self) -> dict[str, Any]:
        """These arguments of `Dataset`. What is missing is asked for in the form's words."""
        chosen, favorable = self.columns(), {}
        if self.recorded and "decisions" not in chosen:
            raise InputError("Under Decisions, choose the column of recorded decisions.")
        if not chosen:
            raise InputError("Under Target, choose the column of true outcomes.")
        for role, name in chosen.items():
            if not (ticks := self._ticks()[role]).options:
                raise _no_labels(role, self._outcomes(role))
            if not ticks.value:
                raise InputError(f"Under {ticks.description}, tick the label that a person wants.")
            favorable[name] = ticks.chosen
        roles = chosen | {"favorable": favorable if len(favorable) > 1 else ticks.chosen}
        if "decisions" in chosen:
            roles |= source.unusual(self._reading(), threshold=None, blank=None)
        return roles

    def _ticks(self) -> dict[str, LabelTicks]:
        return {"target": self.favorable, "decisions": self.favorable_decision}

    def _outcomes(self, role: str) -> pd.Series:
        column = self._frame[self.columns()[role]]
        return read_decisions(column, **self._reading()) if role == "decisions" else column

    def _reading(self) -> dict[str, Any]:
        threshold, text = self.score_threshold(), self.blank.value.strip()
        known = distinct_labels(read_decisions(self._frame[self.decisions.column], threshold, None))
        return {
            "threshold": threshold,
            "blank": label_for(text, known, or_new=True) if text else None,
        }


def _no_labels(role: str, column: pd.Series) -> InputError:
    count = f"There are {len(distinct_labels(column)):,} different values in {words(column.name)}"
    if role == "decisions" and column.dtype.kind in "fiu":
        advice = ". If they are scores, say where the decision changes with "
        return InputError(count, advice, Parameter("threshold"), ".")
    return InputError(count, ". Choose a column of outcomes, such as yes and no.")
