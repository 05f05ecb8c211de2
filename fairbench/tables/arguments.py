"""Checking what is given to `Dataset`: the frame, and the roles of its columns."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.tables.columns import as_names
from fairbench.tables.limits import check_size

_COMPATIBLE_ROLES = ({"ignore", "decisions"}, {"ignore", "id"}, {"protected", "one_hot"})


def check_roles(roles: Iterable[tuple[str, Any]], columns: pd.Index) -> None:
    """Refuse a role for a column that the table lacks, or that has another role."""
    taken: dict[Hashable, str] = {}
    for role, name in roles:
        if not pd.api.types.is_hashable(name):
            raise InputError(bare(role), f" takes a column's name, not a {type(name).__name__}.")
        if name not in columns:
            raise unknown(f"{role} column", name, columns)
        if name in taken and {role, taken[name]} not in _COMPATIBLE_ROLES:
            raise InputError(
                f"Column {show(name)} is named in both ",
                bare(taken[name]),
                " and ",
                bare(role),
                ". Give it one role.",
            )
        taken[name] = role


def protected_names(protected: Any) -> list[Any]:
    if not (names := as_names(protected)):
        example = Parameter("protected", "['sex']")
        raise InputError("Name at least one protected column, as in ", example, ".")
    return names


def as_mapping(name: str, value: Any) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(bare(name), f" must be a dict from a name to a list, not {show(value)}.")
    return value or {}


def check_frame(frame: Any) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"Dataset takes a pandas DataFrame, not a {type(frame).__name__}. "
            "Read a file with fb.read_table(path)."
        )
    if frame.empty:
        raise InputError("The table is empty. Pass at least one row.")
    check_size(*frame.shape)
    if frame.columns.nlevels > 1:
        raise InputError(
            "The table's header has several levels. Give each column one name, as in "
            "frame.set_axis(['_'.join(map(str, name)) for name in frame.columns], axis=1)."
        )
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"Several columns are named {listing(repeated)}. Rename them.")


def sortable_copy(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy, with categories in place of Arrow's dictionaries, which pandas cannot sort."""
    copied = frame.copy()
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
            copied[name] = pd.Categorical(frame[name].to_numpy(dtype=object, na_value=None))
    return copied
