"""The controls for the true labels and the recorded decisions, and for what a person wants."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

import pandas as pd

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Parameter
from fairbench.core.ranges import Number
from fairbench.core.wording import plural, words
from fairbench.tables.columns import as_names
from fairbench.tables.labels import (
    are_amounts,
    are_scores,
    check_one_scale,
    distinct_labels,
    read_decisions,
)
from fairbench.tables.typed import label_for
from fairbench_widgets import markup, source
from fairbench_widgets.arguments import by_label
from fairbench_widgets.controls import ColumnChoice, Ticks, field

# Whose decisions are audited: the target's own, another column's, a stand-in's or a model's.
Audited = Literal["outcomes", "recorded", "stand-in", "model"]

_MOST_LABELS = 40


class LabelTicks(Ticks):
    """A column's labels. None is ticked for the user, and no tick passes to another column."""

    def __init__(self) -> None:
        super().__init__()
        self._offered: tuple[Any, list[Any]] = None, []
        markup.visible(self, False)

    @property
    def chosen(self) -> Any:
        """The ticked label, or a list of several."""
        return self.value[0] if len(self.value) == 1 else list(self.value)

    def offer_labels(
        self, column: Any, labels: list[Any], name: Callable[[Any], str] = words
    ) -> None:
        """Offer the labels, unless they are too many for a classifier's."""
        labels = labels if len(labels) <= _MOST_LABELS else []
        kept, self._offered = (column, labels) == self._offered, (column, labels)
        self.offer(labels, self.value if kept else (), name)
        markup.visible(self, labels)


class OutcomesForm:
    """Each column has ticks of its own, since a 1 may be wanted in one and feared in the other.

    Attributes:
        audited: unless that is a column, `threshold` is the model's.
    """

    def __init__(self) -> None:
        self.audited: Audited = "outcomes"
        self._frame, self._blank_for = pd.DataFrame(), list[Any]()
        self.target, self.decisions = ColumnChoice("none"), ColumnChoice("choose…")
        self.threshold, self.blank = field(placeholder="none"), field(placeholder="unknown")
        self.favorable, self.favorable_decision = LabelTicks(), LabelTicks()

    def columns(self) -> dict[str, Any]:
        """The chosen columns, by their roles in `Dataset`."""
        chosen = {"decisions" if self.audited == "outcomes" else "target": self.target.column}
        chosen |= {"decisions": self.decisions.column} if self.audited == "recorded" else {}
        return {role: name for role, name in chosen.items() if name is not None}

    def score_threshold(self) -> float | None:
        """The typed threshold, checked."""
        typed = source.typed_value("The threshold", self.threshold.value)
        return None if typed is None else float(Number().check("threshold", typed))

    @property
    def cuts_target(self) -> bool:
        """Whether the threshold is for a target of scores, and for a regressor of that."""
        is_scored = self.audited in ("model", "stand-in") and self._holds_scores("target")
        return is_scored and self.score_threshold() is not None

    def _holds_scores(self, role: str) -> bool:
        name = self.columns().get(role)
        labels = distinct_labels(self._frame[name]) if name in self._frame else []
        return are_amounts(labels) if role == "target" else are_scores(labels, [], [])

    def offer_labels(self, frame: pd.DataFrame) -> None:
        """Offer the labels of the chosen columns."""
        self._frame, chosen = frame, self.columns()
        markup.visible(self.decisions, self.audited == "recorded")
        markup.visible(self.blank, self._blanks())
        earlier, self._blank_for = self._blank_for, list(chosen.values())[-1:]
        if earlier != self._blank_for:  # an empty cell may mean the opposite there
            self.blank.value = ""
        roles = {ticks: role for role, ticks in self._ticks().items() if role in chosen}
        for ticks in (self.favorable, self.favorable_decision):
            role = roles.get(ticks, "")
            try:
                labels = distinct_labels(self._outcomes(role)) if role else []
                cut = self._reading(role)["threshold"] if role else None
            except InputError:  # `roles` raises it again
                labels, cut = [], None
            names = {} if cut is None else {0: f"0: below {cut:g}", 1: f"1: {cut:g} or more"}
            ticks.offer_labels(chosen.get(role), labels, partial(_named, names))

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
                target, decisions = map(self._outcomes, chosen)
                check_one_scale(target, decisions, as_names(favorable))
            except InputError:
                return
        for name, labels in wanted.items():
            ticks[name].value = tuple(o for o in ticks[name].options if o in as_names(labels))

    def roles(self) -> dict[str, Any]:
        """These arguments of `Dataset`. What is missing is asked for in the form's words."""
        chosen, favorable = self.columns(), {}
        if self.audited == "recorded" and "decisions" not in chosen:
            raise InputError(
                "Under ", by_label("Decisions"), ", choose the column of recorded decisions."
            )
        if not chosen:
            if self.audited == "model":  # whose own answers then say what is favorable
                return {}
            raise InputError(
                "Under ",
                by_label("Target"),
                ", choose the column of outcomes. If the table has none, choose a "
                "saved model under Model.",
            )
        for role, name in chosen.items():
            ticks, is_cut = self._ticks()[role], self._reading(role)["threshold"] is not None
            if (
                self.audited != "stand-in"
                and not (is_cut or ticks.value)
                and self._holds_scores(role)
            ):
                continue  # which are audited as they are
            self._check_labels(role, self._outcomes(role))
            if not ticks.value:
                raise InputError(
                    "Under ", by_label(ticks.description), ", tick the label that a person wants."
                )
            favorable[name] = ticks.chosen
        roles = dict(chosen)
        if favorable:
            roles["favorable"] = favorable if len(favorable) > 1 else favorable.popitem()[1]
        return roles | source.unusual(self._reading(role), threshold=None, blank=None)

    def _ticks(self) -> dict[str, LabelTicks]:
        if self.audited == "outcomes":
            return {"decisions": self.favorable}
        return {"target": self.favorable, "decisions": self.favorable_decision}

    def _blanks(self) -> int:
        """The empty cells of the column that `blank` is for: the decisions, or else the target."""
        names = list(self.columns().values())
        return int(self._frame[names[-1]].isna().sum()) if names else 0

    def _outcomes(self, role: str) -> pd.Series:
        return read_decisions(self._frame[self.columns()[role]], **self._reading(role))

    def _reading(self, role: str) -> dict[str, Any]:
        chosen, text = self.columns(), self.blank.value.strip()
        threshold = self.score_threshold() if role == "decisions" or self.cuts_target else None
        if not text or role != list(chosen)[-1] or not self._blanks():
            return {"threshold": threshold, "blank": None}
        known = distinct_labels(read_decisions(self._frame[chosen[role]], threshold, None))
        return {"threshold": threshold, "blank": label_for(text, known, or_new=True)}

    def _check_labels(self, role: str, column: pd.Series) -> None:
        labels, name = distinct_labels(column), show(column.name)
        if len(labels) == 1 and role == list(self.columns())[-1] and column.isna().any():
            raise InputError(
                f"Column {name} holds only {listing(labels)}, and "
                f"{plural(self._blanks(), 'empty cell')}. Say what those mean, as with ",
                Parameter("blank", "'no'"),
                ".",
            )
        if self._ticks()[role].options:
            return
        count = f"There are {len(labels):,} different values in {name}"
        if labels and column.dtype.kind in "fiu":
            advice = ". If they are scores, say where the decision changes with "
            raise InputError(count, advice, Parameter("threshold"), ".")
        raise InputError(
            count,
            ". Choose a column of outcomes, such as yes and no, under ",
            Parameter("decisions" if self._ticks()[role] is self.favorable_decision else "target"),
            ".",
        )


def _named(names: Mapping[Any, str], label: Any) -> str:
    return names.get(label, words(label))
