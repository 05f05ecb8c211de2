"""`Rules`: a classifier written as clauses over the table's columns."""

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Choice
from fairbench.tables.columns import decode
from fairbench.tables.dataset import Dataset

_ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LISTS = ("in", "not in")
_NEGATED = ("!=", "not in")
_SIGNS = Choice(*_ORDERS, "==", "!=", *_LISTS)


class Condition(NamedTuple):
    """A comparison of one column with a value, or with a list of values."""

    column: Hashable
    sign: str
    value: Any

    def __str__(self) -> str:
        value = f"[{listing(self.value)}]" if self.sign in _LISTS else show(self.value)
        return f"{self.column} {self.sign} {value}"

    @property
    def values(self) -> list[Any]:
        """The values that the column is compared with."""
        return list(self.value) if self.sign in _LISTS else [self.value]

    @property
    def orders(self) -> bool:
        """Whether it asks for the values below or above one, rather than for single values."""
        return self.sign in _ORDERS

    def holds(self, cells: pd.Series) -> NDArray[np.bool_]:
        """For each cell, whether it meets the condition."""
        missing = np.asarray(cells.isna())
        if not self.orders:
            known = [value for value in self.values if not pd.isna(value)]
            among = np.where(missing, len(known) < len(self.values), cells.isin(known))
            return np.asarray(among != (self.sign in _NEGATED))
        holds = np.zeros(len(cells), dtype=bool)
        try:
            holds[~missing] = _ORDERS[self.sign](cells[~missing], self.value)
        except TypeError:
            raise InputError(
                f"The condition {self} cannot be applied to a column of type {cells.dtype}. "
                "Compare it with a value of its own type, or list categories with 'in'."
            ) from None
        return holds


class Rules:
    """A classifier in conjunctive normal form: every clause needs one condition that holds.

    Args:
        clauses: lists of conditions (column, sign, value). The signs are <, <=, >, >=, ==, !=,
            and, before a list, "in" and "not in". A missing value is neither below nor above any
            value, and equals None. A value to equal must be one that its column can have.
        labels: the label where some clause fails, and the label where all hold.

    Example:
        >>> eligible = Rules([
        ...     [("fitness", "<", 0.61), ("income", ">=", 0.29)],
        ...     [("fitness", ">=", 0.61), ("income", ">=", 0.69)],
        ... ])
        >>> eligible
        1 if (fitness < 0.61 or income >= 0.29) and (fitness >= 0.61 or income >= 0.69), else 0
        >>> eligible.predict(pd.DataFrame({"fitness": [0.7, 0.3], "income": [0.4, 0.6]}))
        array([1, 0])
    """

    def __init__(
        self, clauses: Iterable[Iterable[Sequence[Any]]], *, labels: Sequence[Any] = (0, 1)
    ) -> None:
        self.clauses = tuple(
            tuple(map(_condition, _items(clause, "A clause")))
            for clause in _items(clauses, "Rules")
        )
        if not pd.api.types.is_list_like(labels) or not len(set(labels)) == len(labels) == 2:
            raise InputError(bare("labels"), f" must be two different labels, not {show(labels)}.")
        self.classes_ = pd.Series(list(labels)).to_numpy()
        self.feature_names_in_ = list(dict.fromkeys(each.column for each in self.conditions))

    @property
    def conditions(self) -> list[Condition]:
        """The conditions of all clauses."""
        return [condition for clause in self.clauses for condition in clause]

    def __repr__(self) -> str:
        rule = " and ".join(f"({' or '.join(map(str, clause))})" for clause in self.clauses)
        return f"{show(self.classes_[1])} if {rule}, else {show(self.classes_[0])}"

    def predict(self, frame: pd.DataFrame) -> NDArray[Any]:
        """The label of each row."""
        if absent := [name for name in self.feature_names_in_ if name not in frame]:
            raise InputError(f"The rules need the columns {listing(absent)}. Add them.")
        accepted = np.ones(len(frame), dtype=bool)
        for clause in self.clauses:
            accepted &= np.any([each.holds(frame[each.column]) for each in clause], axis=0)
        return np.asarray(self.classes_[accepted.astype(np.intp)])

    def check_values(self, data: Dataset) -> None:
        """Refuse a condition on a value that no row and no generated input can have."""
        owners = {part: column for column in data.space.columns for part in column.parts}
        for condition in self.conditions:
            if condition.orders or (column := owners.get(condition.column)) is None:
                continue
            levels = decode([column], np.arange(len(column.levels))[:, None], [condition.column])
            held = pd.concat([levels, data.frame[[condition.column]]])[condition.column].dropna()
            for value in condition.values:
                occurs = Condition(condition.column, "==", value).holds(held).any()
                if not (occurs or pd.isna(value) or (column.numeric and _within(value, held))):
                    raise InputError(
                        unknown("value", value, held.unique()).message,
                        f" Correct the condition {condition}, or add the value with ",
                        Parameter("levels"),
                        ".",
                    )


def _within(value: Any, held: pd.Series) -> bool:
    """Whether a value lies in a numeric column's range, and the column's type can hold it."""
    try:
        inside = held.min() <= value <= held.max()
        return bool(inside and pd.Series([value]).astype(held.dtype).isin([value]).all())
    except (TypeError, ValueError):
        return False


def _items(items: Any, what: str) -> list[Any]:
    listed = list(items) if pd.api.types.is_list_like(items) else []
    if not listed:
        raise InputError(
            f"{what} needs a list with something in it, not {show(items)}. Write clauses as in "
            "fb.Rules([[('age', '>=', 40), ('job', '==', 'nurse')], [('income', '>', 20)]])."
        )
    return listed


def _condition(parts: Any) -> Condition:
    if not isinstance(parts, tuple | list) or len(parts) != 3:
        raise InputError(
            f"A condition is (column, sign, value), not {show(parts)}. Give each clause as a "
            "list of them, as in fb.Rules([[('age', '>=', 40)]])."
        )
    column, sign, value = parts
    _SIGNS.check("sign", sign)
    if (sign in _LISTS) != pd.api.types.is_list_like(value):
        wanted = "a list of values" if sign in _LISTS else "one value"
        raise InputError(f"The sign {show(sign)} takes {wanted}, not {show(value)}.")
    if sign in _ORDERS and pd.isna(value):
        raise InputError(
            f"A missing value has no order. Test for one with ({show(column)}, '==', None)."
        )
    return Condition(column, sign, tuple(value) if sign in _LISTS else value)
