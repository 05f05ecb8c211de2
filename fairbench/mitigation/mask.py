"""Masking: the model is asked about everybody as if they had the same protected values."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.wording import series, words
from fairbench.mitigation.draft import Draft, Job, RepairMethod
from fairbench.mitigation.repaired import Masked, protected_parts, unprotected
from fairbench.models.adapter import Model
from fairbench.tables.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class Mask(RepairMethod):
    """Hold the protected columns at their commonest values. It needs no refit."""

    name = "mask"
    refits = False
    undone_by_refit = True

    def __call__(self, draft: Draft, job: Job) -> Draft:
        if note := nothing_to_hide(draft.model, job.data):
            return draft.noting(note)
        constants = commonest_protected(job.data)
        space = job.data.space
        held = (
            f"{column.name} = {words(column.values(constants).iloc[0])}"
            for column in (space.columns[place] for place in space.protected)
        )
        masked = Masked(draft.model, constants, job.data)
        return draft.with_model(masked).noting(f"Everybody is decided as if {series(held)}.")


def nothing_to_hide(model: Model, data: Dataset) -> str | None:
    """A note if the model sees no protected column. One that sees nothing else is refused."""
    if not unprotected(model, data):
        raise InputError(
            "The model is given protected columns only, so hiding them leaves it nothing to "
            "decide by. Use 'reweighing' or 'group_thresholds'."
        )
    if model.blind:
        return "The model is given no protected column, so none had to be hidden."
    return None


def commonest_protected(data: Dataset) -> pd.DataFrame:
    """The commonest combination of protected values, as one row with the table's types."""
    return commonest(data.features[protected_parts(data)])


def commonest(values: pd.DataFrame) -> pd.DataFrame:
    """The commonest row without a missing value."""
    codes = pd.factorize(pd.util.hash_pandas_object(values, index=False))[0]
    complete = values.notna().all(axis=1).to_numpy()
    best = np.bincount(codes, weights=complete).argmax()
    return values.iloc[[int((codes == best).argmax())]].reset_index(drop=True)
