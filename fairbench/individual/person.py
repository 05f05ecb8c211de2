"""One person, edited by hand, and the decision that each of their twins gets."""

from collections.abc import Hashable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.wording import percent, plural, series, words
from fairbench.individual.table_domain import TableDomain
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
        differs: whether each is a twin that the criterion counts as discriminatory.
        scores: its scores for the label `scored`; None if it gives none.
        valid: whether the person passes the table's `valid`. Twins that do not are left out.
    """

    frame: pd.DataFrame
    names: list[str]
    labels: list[Any]
    differs: list[bool]
    scores: list[float] | None
    scored: Any
    valid: bool
    noun: str = "person"

    @property
    def headline(self) -> str:
        """The person's decision, and how many twins get another."""
        theirs, others = self.labels[1:], list(compress(self.labels, self.differs))
        text = f"This {self.noun} gets {words(self.labels[0])}"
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
    domain, space = TableDomain(Model(model, data), data.space), data.space
    verdicts = domain.judge_rows(person, scored=True)
    is_twin = verdicts.is_twin[0]

    def with_twins(of_row: Any, of_variants: Any) -> Any:
        return np.concatenate([of_row, of_variants[0, is_twin]])

    scored, scores = None, None
    if verdicts.scores is not None and (classes := domain.model.classes):
        scored = next((c for c in favorable_labels(data, classes) if c in classes), classes[-1])
        scores = with_twins(verdicts.scores, verdicts.twin_scores)[:, classes.index(scored)]
    frame = pd.concat([person, domain.all_variants(person)[is_twin]], ignore_index=True)
    protected = (space.columns[position].values(frame) for position in space.protected)
    return Twins(
        frame=frame,
        names=[words(values) for values in zip(*protected, strict=True)],
        labels=with_twins(verdicts.labels, verdicts.twin_labels).tolist(),
        differs=with_twins([False], verdicts.differs).tolist(),
        scores=None if scores is None else scores.tolist(),
        scored=scored,
        valid=bool(space.allows(person)[0]),
    )


def choices(column: Column, person: pd.DataFrame) -> tuple[Column, int]:
    """The attribute with the levels to offer for editing, and the person's place among them.

    Those are the person's value, and the attribute's levels, thinned evenly if very many.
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
