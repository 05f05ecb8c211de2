"""One person, edited by hand, and the decision that each of their twins gets."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.wording import percent, plural, series, words
from fairbench.models.adapter import Model
from fairbench.tables.columns import Column, in_order
from fairbench.tables.dataset import Dataset, favorable_labels

_MOST_OFFERED = 256


class Twins(NamedTuple):
    """A person and their twins, the person first.

    Attributes:
        frame: their rows, as the model got them.
        names: their protected values, in words.
        labels: the model's decisions.
        scores: its scores for the label `scored`; None if it gives none.
        valid: whether the person passes the Dataset's `valid`. Twins that do not are left out.
    """

    frame: pd.DataFrame
    names: list[str]
    labels: list[Any]
    scores: list[float] | None
    scored: Any
    valid: bool
    noun: str = "person"

    @property
    def headline(self) -> str:
        """The person's decision, and how many twins get another."""
        own, *theirs = self.labels
        others = [label for label in theirs if label != own]
        text = f"This {self.noun} gets {words(own)}"
        if not theirs:
            why = ": it has no sensitive word" if self.noun == "text" else " that is valid"
            return f"{text}, and has no twin{why}."
        if not others:
            return f"{text}, and so does {'the twin' if len(theirs) == 1 else 'every twin'}."
        labels = series(dict.fromkeys(others), "or")
        if len(theirs) == 1:
            return f"{text}, but the twin gets {labels}."
        share = f"{len(others):,} of {plural(len(theirs), 'twin')}"
        share += f" ({percent(len(others) / len(theirs))})"
        return f"{text}, but {share} {'gets' if len(others) == 1 else 'get'} {labels}."


def twins_of(model: Any, data: Dataset, person: pd.DataFrame) -> Twins:
    """Ask the model about a one-row frame of features, exactly as it is, and all its twins."""
    adapted, space = Model(model, data), data.space
    columns = [space.columns[position] for position in space.protected]
    own = np.concatenate([column.find(person) for column in columns])
    others = np.flatnonzero((space.variants != own).any(axis=1))
    twins = space.with_variants(person.iloc[[0] * len(others)].reset_index(drop=True), others)
    frame = pd.concat([person, twins[space.allows(twins)]], ignore_index=True)
    labels, scores = adapted.answer(frame, scored=True)
    scored, column = None, None
    if scores is not None and (classes := adapted.classes):
        scored = next((c for c in favorable_labels(data, classes) if c in classes), classes[-1])
        column = scores[:, classes.index(scored)].tolist()
    names = [words(values) for values in zip(*(c.values(frame) for c in columns), strict=True)]
    return Twins(frame, names, labels.tolist(), column, scored, bool(space.allows(person)[0]))


def choices(column: Column, person: pd.DataFrame) -> tuple[Column, int]:
    """The attribute with the levels to offer for editing, and the person's place among them.

    Those are the person's own value, and the attribute's levels, thinned evenly if very many.
    """
    if column.parts != [column.name]:
        return column, int(column.find(person)[0])
    levels = column.levels
    if len(levels) > _MOST_OFFERED + 1:
        levels = levels.iloc[np.linspace(0, len(levels) - 1, _MOST_OFFERED).round().astype(int)]
    offered = Column(column.name, levels.reset_index(drop=True), column.numeric)
    if offered.find(person)[0] < 0:
        offered = Column(
            column.name, in_order(pd.concat([levels, column.values(person)])), column.numeric
        )
    return offered, int(offered.find(person)[0])


def edited(person: pd.DataFrame, column: Column, code: int) -> pd.DataFrame:
    """The person with one attribute at another of its levels."""
    changed = person.copy()
    parts: dict[Hashable, Any] = column.decode(np.array([code]))
    for name, array in parts.items():
        changed[name] = pd.Series(array, index=person.index, dtype=array.dtype)
    return changed
