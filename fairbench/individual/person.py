"""One person, edited by hand, and the decision that each of their twins gets."""

from collections.abc import Hashable
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.wording import percent, plural, series, words
from fairbench.individual.table_domain import TableDomain
from fairbench.models.adapter import Model, table_for
from fairbench.tables.columns import Column, decode, in_order
from fairbench.tables.dataset import Dataset, favorable_labels
from fairbench.tables.decision_words import DecisionWords, favorable_answers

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
        said: gives a label in words.
    """

    frame: pd.DataFrame
    names: list[str]
    labels: list[Any]
    differs: list[bool]
    scores: list[float] | None
    scored: Any
    valid: bool
    noun: str = "person"
    said: DecisionWords = DecisionWords()

    @property
    def headline(self) -> str:
        """The person's decision, and how many twins get another."""
        theirs, others = self.labels[1:], list(compress(self.labels, self.differs))
        text = f"This {self.noun} gets {self.said(self.labels[0])}"
        if not theirs:
            why = ": it has no sensitive word" if self.noun == "text" else " that is valid"
            return f"{text}, and has no twin{why}."
        if not others:
            return f"{text}, and so does {'the twin' if len(theirs) == 1 else 'every twin'}."
        labels = series(map(self.said, dict.fromkeys(others)), "or")
        if len(theirs) == 1:
            return f"{text}, but the twin gets {labels}."
        share = f"{len(others):,} of {plural(len(theirs), 'twin')}"
        share += f" ({percent(len(others) / len(theirs))})"
        return f"{text}, but {share} {'gets' if len(others) == 1 else 'get'} {labels}."


def twins_of(model: Any, data: Dataset, person: pd.DataFrame) -> Twins:
    """Ask the model about a one-row frame of features, exactly as it is, and all its twins."""
    data = table_for(model, data)
    domain, space = TableDomain(Model(model, data), data.space), data.space
    person = one_row("person", person, data)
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
    labels = with_twins(verdicts.labels, verdicts.twin_labels).tolist()
    favorable = favorable_answers(data, labels, domain.model.classes or labels)
    return Twins(
        frame=frame,
        names=[words(values) for values in zip(*protected, strict=True)],
        labels=labels,
        differs=with_twins([False], verdicts.differs).tolist(),
        scores=None if scores is None else scores.tolist(),
        scored=scored,
        valid=bool(space.allows(person)[0]),
        said=DecisionWords(favorable, data.assumes_favorable),
    )


def choices(column: Column, person: pd.DataFrame) -> tuple[Column, int]:
    """The attribute with the levels to offer for editing, and the person's place among them.

    Those are the person's value, and the attribute's levels, thinned evenly if very many.
    """
    if column.parts == [column.name] and len(levels := column.levels) > _MOST_OFFERED + 1:
        levels = levels.iloc[np.linspace(0, len(levels) - 1, _MOST_OFFERED).round().astype(int)]
        column = Column(column.name, levels.reset_index(drop=True), column.numeric)
    offered = including(column, person)
    return offered, int(offered.find(person)[0])


def including(column: Column, rows: pd.DataFrame) -> Column:
    """The attribute with the values of these rows among its levels."""
    if (column.find(rows) >= 0).all():
        return column
    levels = pd.concat([column.levels, rows[column.name]]).drop_duplicates()
    return Column(column.name, in_order(levels), column.numeric)


def edited(person: pd.DataFrame, column: Column, code: int) -> pd.DataFrame:
    """The person with one attribute at another of its levels."""
    changed = person.copy()
    parts: dict[Hashable, Any] = column.assign(person, np.array([code]))
    for name, array in parts.items():
        changed[name] = pd.Series(array, index=person.index, dtype=array.dtype)
    return changed


def with_number(person: pd.DataFrame, column: Column, number: float) -> pd.DataFrame:
    """The person with any number in a numeric column, which keeps its dtype if that can hold it."""
    changed, values = person.copy(), pd.Series([number], person.index)
    with suppress(TypeError, ValueError):
        typed = values.astype(person[column.name].dtype)
        values = typed if typed.dtype.kind == "f" or typed.astype(float).equals(values) else values
    changed[column.name] = values
    return changed


def one_row(name: str, row: Any, data: Dataset) -> pd.DataFrame:
    """A row with the columns and dtypes of the table's features, and with its categories."""
    frame = row.to_frame().T if isinstance(row, pd.Series) else row
    if not isinstance(frame, pd.DataFrame) or len(frame) != 1:
        raise InputError(bare(name), " must be one row, such as result.inputs.iloc[0].")
    dtypes = data.features.dtypes
    if absent := [column for column in dtypes.index if column not in frame.columns]:
        raise InputError(bare(name), f" lacks the columns {listing(absent)}. Add them.")
    frame = frame[dtypes.index].reset_index(drop=True)
    for attribute in data.space.columns:
        _check_value(name, attribute, frame, data)
    typed = frame.copy()
    for column, dtype in dtypes.items():
        given, known = frame[column].iloc[0], getattr(dtype, "categories", None)
        try:
            if known is not None and not pd.isna(given) and given not in known:
                raise ValueError
            typed[column] = frame[column].astype(dtype)
            if dtype.kind in "iub" and not pd.isna(given) and typed[column].iloc[0] != given:
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                bare(name),
                f" has {listing([given])} in the column {listing([column])}, whose type is "
                f"{dtype}. Give a value like the table's.",
            ) from None
    return typed


def _check_value(name: str, column: Column, row: pd.DataFrame, data: Dataset) -> None:
    """Refuse a category that neither the table nor its levels hold, dummy columns included."""
    given = row[column.parts].astype(object).iloc[0]
    if column.numeric or (len(given) == 1 and pd.isna(given.iloc[0])):
        return
    levels = decode([column], np.arange(len(column.levels))[:, None], column.parts)
    if _has_row(levels, given) or _has_row(data.frame, given):
        return
    if len(given) > 1:
        raise InputError(
            bare(name),
            f" has values of {listing(column.parts)} that no row has together. They are one "
            "attribute, so set them as in one of the table's rows.",
        )
    error = unknown(words(column.parts[0]), given.iloc[0], levels.iloc[:, 0])
    raise InputError(error.message, " Or list a new value in ", Parameter("levels"), ".")


def _has_row(rows: pd.DataFrame, given: pd.Series) -> bool:
    cells = (rows[name].isna() if pd.isna(v) else rows[name].isin([v]) for name, v in given.items())
    return bool(np.all([mask.to_numpy(dtype=bool) for mask in cells], axis=0).any())
