"""Reweighing: weights under which the label is independent of the group.

Kamiran and Calders, "Data preprocessing techniques for classification without discrimination",
Knowledge and Information Systems, 2012.

Beyond the paper, there may be any number of groups and labels.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairbench.core.wording import plural
from fairbench.mitigation.draft import Draft, FitChange, Job
from fairbench.mitigation.rows import labels_of
from fairbench.tables.groups import Grouping


@dataclass(frozen=True, kw_only=True)
class Reweighing(FitChange):
    """Refit with the weight P(group) P(label) / P(group, label) on each row."""

    name = "reweighing"

    def changed(self, draft: Draft, job: Job) -> Draft:
        return reweighed(draft, 1.0)


def reweighed(draft: Draft, strength: float) -> Draft:
    """The draft with those weights, raised to the power `strength`."""
    grouping = Grouping.of(draft.data)
    label, classes = pd.factorize(labels_of(draft.data), sort=True)
    earlier = np.ones(len(label)) if draft.weights is None else draft.weights
    observed = np.zeros((len(grouping.keys), len(classes)))
    np.add.at(observed, (grouping.member, label), earlier)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    weights = (expected / np.where(observed > 0, observed, np.nan)) ** strength

    draft = draft.noting(weights=pd.DataFrame(weights, grouping.keys, classes))
    if lacking := int(np.isnan(weights).any(axis=1).sum()):
        draft = draft.noting(
            f"In {plural(lacking, 'group')} some label never occurs, and no weight can make "
            "up for that."
        )
    return replace(draft, weights=earlier * weights[grouping.member, label])
