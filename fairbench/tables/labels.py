"""What the true labels and the recorded decisions mean: which of their values a person wants."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.intervals import exact_interval
from fairbench.core.messages import Message, Parameter, bare
from fairbench.core.ranges import Number
from fairbench.core.wording import percent
from fairbench.tables.cells import PANDAS_MISSING
from fairbench.tables.columns import as_names, as_numbers, check_single_values, in_order
from fairbench.tables.formats import bytes_as_text
from fairbench.tables.spelling import check_spelling, folded, with_spellings

_MOST_CODES = 20  # more different whole numbers are scores
_LEAST_GRADES = 7  # so many numbers are scores, such as deciles, unless some are called favorable
_MOST_CLASSES = 1000
_THRESHOLD = Parameter("threshold")


def distinct_labels(values: pd.Series) -> list[Any]:
    """The labels sorted by value, as scikit-learn orders them, whatever a Categorical's order."""
    check_single_values(values)
    return list(in_order(values.dropna().drop_duplicates().astype(object)))


def default_favorable(labels: Collection[Any]) -> Any:
    """1 or True if the labels are those and their opposites, else None."""
    if not len(labels) or not all(label in (0, 1) for label in labels):
        return None
    return True if all(isinstance(label, bool | np.bool_) for label in labels) else 1


def same_kind(some: Iterable[Any], others: Iterable[Any]) -> bool:
    """Whether either all of the labels are text, or none of them."""
    return len({isinstance(label, str) for label in (*some, *others)}) < 2


def mark_missing(frame: pd.DataFrame, names: Iterable[Hashable], favorable: Any) -> list[str]:
    """Empty the cells of some columns of labels that say NA or the like, and return notes on that.

    As a label, R's NA would count as a refusal. A Categorical's labels and favorable ones stay.
    """
    stated = favorable.values() if isinstance(favorable, Mapping) else [favorable]
    missing = PANDAS_MISSING.difference(["None"], *map(as_names, stated))
    notes = []
    for name in names:
        frame[name] = column = bytes_as_text(frame[name])
        check_single_values(column)
        is_text = column.dtype.kind in "OU" and not isinstance(column.dtype, pd.CategoricalDtype)
        if is_text and (marked := column.isin(missing)).any():
            frame[name] = column.mask(marked).infer_objects()
            notes.append(
                f"In column {show(name)}, NA and its like count as empty cells. If one of them is "
                "a label, give it another name."
            )
    return notes


def read_decisions(column: pd.Series, threshold: float | None, blank: Any) -> pd.Series:
    """Recorded decisions as labels: scores cut at `threshold`, and empty cells set to `blank`."""
    if threshold is not None:
        Number().check("threshold", threshold)
        if (scores := column.infer_objects()).dtype.kind not in "fiu":
            raise InputError(
                bare("threshold"),
                f" needs numbers, and column {show(column.name)} holds others. Leave it out.",
            )
        cut = pd.Series(as_numbers(scores) >= threshold, column.index, int, column.name)
        column = cut.where(column.notna().to_numpy())
    if blank is None:
        return column
    if not pd.api.types.is_scalar(blank) or pd.isna(blank):
        raise InputError(bare("blank"), f" must be one label, such as 'no', not {show(blank)}.")
    check_spelling(bare("blank"), [blank], distinct_labels(column))
    return column.astype(object).where(column.notna().to_numpy(), blank).infer_objects()


def checked_favorable(favorable: Any, labels: Mapping[Hashable, list[Any]]) -> Any:
    """`favorable` as it is to be kept, given the labels of the target and of the decisions."""
    known = list(dict.fromkeys(label for column in labels.values() for label in column))
    if favorable is None:
        return default_favorable(known)
    if not isinstance(favorable, Mapping):
        return _checked(favorable, known)
    if not labels or set(favorable) != set(labels):
        raise InputError(
            bare("favorable"),
            f" names the columns {listing(favorable) or 'of none'}, but the target and the "
            f"decisions are {listing(labels) or 'not named'}. Name a label for each of those.",
        )
    return {name: _checked(favorable[name], labels[name]) for name in labels}


def _checked(favorable: Any, known: list[Any]) -> Any:
    if not (wanted := as_names(favorable)):
        raise InputError(bare("favorable"), " is empty. Name the label that a person wants.")
    for label in wanted:
        # With one label in the table, the favorable one may be the label that nobody got.
        if label not in known and (len(known) > 1 or not same_kind([label], known)):
            if are_scores(known, [], []):
                advice = " To make labels of scores, give the table a ", _THRESHOLD, "."
                raise InputError(f"{show(label)} is not among the {_span(known)}.", *advice)
            raise unknown("label", label, known)
    check_spelling(bare("favorable"), wanted, known)
    return wanted if pd.api.types.is_list_like(favorable) else favorable


def favorable_in(favorable: Any, name: Hashable, labels: Collection[Any]) -> list[Any]:
    """What `favorable` names for one column, with the other spellings among its `labels`."""
    wanted = as_names(favorable.get(name) if isinstance(favorable, Mapping) else favorable)
    return with_spellings(wanted, labels) if wanted else []


def are_amounts(labels: list[Any]) -> bool:
    """Whether a target's values are many numbers, other than classes numbered from 0 or 1.

    >>> are_amounts(list(range(18, 90))), are_amounts(list(range(26))), are_amounts([0.5, 1, 1.5])
    (True, False, False)
    """
    if len(labels) <= _MOST_CODES or not are_scores(labels, [], []):
        return False
    numbered = labels[0] in (0, 1) and (np.diff(labels) == 1).all()
    return not numbered or len(labels) > _MOST_CLASSES


def records_scores(name: Hashable, labels: list[Any], favorable: Any, classes: list[Any]) -> bool:
    """Whether a column of decisions holds scores, none of which is named as favorable."""
    if len(labels) < 3 or pd.Series(labels).dtype.kind not in "fiu":
        return False
    if favorable is None or (isinstance(favorable, Mapping) and name not in favorable):
        return are_scores(labels, [], classes) or len(labels) >= _LEAST_GRADES
    of_target = not isinstance(favorable, Mapping) and set(as_names(favorable)) <= set(classes)
    return of_target and are_scores(labels, as_names(favorable), classes)


def check_decisions(
    column: pd.Series, labels: list[Any], favorable: list[Any], classes: list[Any]
) -> None:
    """Refuse recorded decisions that are scores, or of which one kind may be left blank."""
    name = show(column.name)
    if are_scores(labels, favorable, classes):
        raise InputError(
            f"Column {name} holds {_span(labels)}, which look like scores rather than decisions. "
            "Say from which score on the decision is 1 rather than 0, with ",
            _THRESHOLD,
            ". If they are decisions, give them as text.",
        )
    one_sided = len(set(map(folded, labels))) == 1 or all(label in favorable for label in labels)
    if labels and one_sided and (blanks := int(column.isna().sum())):
        raise InputError(
            f"Column {name} holds only {listing(labels)}, and {blanks:,} of its cells are empty. "
            "If an empty cell is a decision too, give it a label with ",
            Parameter("blank", "'no'"),
            ".",
        )


def check_target(name: Hashable, classes: list[Any], favorable: list[Any]) -> None:
    """Refuse a target of scores, one of which would count as the favorable label."""
    if any(label in favorable for label in classes) and are_scores(classes, favorable, []):
        raise InputError(
            f"The target {show(name)} holds {_span(classes)}, which look like scores, and only "
            f"{listing(favorable)} would be favorable. List every favorable value in ",
            bare("favorable"),
            ", or give the table a ",
            _THRESHOLD,
            ". If they are labels, give them as text.",
        )


def are_scores(labels: list[Any], favorable: list[Any], classes: list[Any]) -> bool:
    """Whether labels are fractions or many numbers, and the user has not listed which count."""
    numbers = pd.Series(labels)
    if numbers.dtype.kind not in "fiu" or numbers.isin(favorable).sum() > 1:
        return False
    fractions = numbers[numbers % 1 > 0]
    return len(labels) > _MOST_CODES or (len(labels) > 2 and not fractions.isin(classes).all())


def _span(numbers: list[Any]) -> str:
    return f"{len(numbers):,} different numbers from {numbers[0]:g} to {numbers[-1]:g}"


def check_one_scale(target: pd.Series, decisions: pd.Series, favorable: list[Any]) -> None:
    """Refuse a `favorable` that leaves out the target, or means another thing in each column."""
    classes, recorded = (set(column.dropna().unique()) for column in (target, decisions))
    names = show(target.name), show(decisions.name)
    advice = Message(
        " Name the favorable labels of each column, as in ",
        Parameter("favorable", f"{{{names[0]}: ..., {names[1]}: ...}}"),
        ".",
    )
    if len(classes) > 1 and classes.isdisjoint(with_spellings(favorable, classes)):
        raise InputError(f"No label of {names[0]} would be favorable.", advice)
    if not (shared := [label for label in favorable if label in classes and label in recorded]):
        return
    words = all(isinstance(label, str) and not label.isdigit() for label in shared)
    if not words and classes != recorded and min(len(classes), len(recorded)) > 1:
        raise InputError(
            f"{listing(shared)} would be favorable in both {names[0]} and {names[1]}, which have "
            "different scales.",
            advice,
        )
    known = (target.notna() & decisions.notna()).to_numpy()
    y_true, favored = (column.isin(favorable).to_numpy(bool) for column in (target, decisions))
    positives, negatives = favored[known & y_true], favored[known & ~y_true]
    if is_worse_than_chance(positives, negatives):
        raise InputError(
            f"With {listing(shared)} favorable in both, {names[1]} favors "
            f"{percent(positives.mean())} of the rows that {names[0]} does, and "
            f"{percent(negatives.mean())} of the others. It may mean the opposite in one of them.",
            advice,
        )


def is_worse_than_chance(positives: NDArray[np.bool_], negatives: NDArray[np.bool_]) -> bool:
    """Whether clearly fewer rows are favored among the positives than among the negatives."""
    favored, rows = [positives.sum(), negatives.sum()], [len(positives), len(negatives)]
    lower, upper = exact_interval(favored, rows, 0.99)
    return bool(upper[0] < lower[1])
