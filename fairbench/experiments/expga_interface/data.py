"""`DiscriminationData`: a table as `run_expga` takes it."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, unknown
from fairbench.core.messages import bare
from fairbench.tables.columns import in_order
from fairbench.tables.dataset import Dataset


class DiscriminationData:
    """A table, its attributes and its outcome. The frame is never changed.

    Args:
        dataframe: one row per person. Columns that are not named here are left out.
        attributes: each feature's name, in order, and whether it is protected.
        outcome_column: the column of labels.
        categorical_columns: numeric columns that hold codes.

    Attributes:
        dataset: the same table as a `Dataset`, for fairbench's other calls.

    Example:
        >>> frame = pd.DataFrame({"age": [30, 45], "sex": [0, 1], "hired": [0, 1]})
        >>> data = DiscriminationData(frame, {"age": False, "sex": True}, "hired")
        >>> data.sensitive_indices, data.input_bounds
        ([1], [[30, 45], [0, 1]])
    """

    def __init__(
        self,
        dataframe: pd.DataFrame,
        attributes: Mapping[Any, bool],
        outcome_column: Hashable,
        categorical_columns: Iterable[Hashable] = (),
    ) -> None:
        _check(dataframe, attributes, outcome_column)
        self.dataframe, self.outcome_column = dataframe, outcome_column
        self.attributes = {name: bool(protected) for name, protected in attributes.items()}
        listed = pd.api.types.is_list_like(categorical_columns)
        names: Any = categorical_columns if listed else [categorical_columns]
        self.categorical_columns = list(names)
        self.dataset = Dataset(
            dataframe[[*attributes, outcome_column]],
            protected=self.protected_attributes,
            target=outcome_column,
            categorical=[name for name in self.categorical_columns if name != outcome_column],
        )

    def __repr__(self) -> str:
        return repr(self.dataset)

    @property
    def attr_columns(self) -> list[Any]:
        """The features' names, in order."""
        return list(self.attributes)

    feature_names = attr_columns

    @property
    def protected_attributes(self) -> list[Any]:
        """The protected features' names."""
        return [name for name, protected in self.attributes.items() if protected]

    @property
    def sensitive_indices(self) -> list[int]:
        """The protected features' positions, from 0."""
        return [place for place, protected in enumerate(self.attributes.values()) if protected]

    @property
    def xdf(self) -> pd.DataFrame:
        """The features."""
        return self.dataset.features

    @property
    def ydf(self) -> pd.Series:
        """The labels."""
        return self.training_dataframe[self.outcome_column]

    @property
    def training_dataframe(self) -> pd.DataFrame:
        """The features, and then the labels."""
        return self.dataset.frame.copy()

    @property
    def input_bounds(self) -> list[list[Any]]:
        """Each feature's least and greatest value in the table."""
        known = (list(in_order(cells.dropna().drop_duplicates())) for _, cells in self.xdf.items())
        return [values[:1] + values[-1:] for values in known]


def _check(frame: Any, attributes: Any, outcome: Hashable) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            bare("dataframe"), f" must be a pandas DataFrame, not a {type(frame).__name__}."
        )
    if not isinstance(attributes, Mapping) or not all(
        isinstance(flag, int | np.bool_ | np.integer) and flag in (0, 1)
        for flag in attributes.values()
    ):
        raise InputError(
            bare("attributes"),
            " must say of each feature whether it is protected, as in {'age': False, 'sex': True}.",
        )
    for name in [*attributes, outcome]:
        if not pd.api.types.is_hashable(name) or name not in frame.columns:
            raise unknown("column", name, frame.columns)
    if outcome in attributes:
        raise InputError(
            f"{listing([outcome])} is the outcome. Take it out of ", bare("attributes"), "."
        )
    if not any(attributes.values()):
        raise InputError("No attribute is protected. Mark one, as in {'age': False, 'sex': True}.")
