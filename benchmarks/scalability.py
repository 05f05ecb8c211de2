"""The eight cells of Justicia's Scalability table: four tables, by a tree and a linear model."""

import functools
from typing import Any

import fairbench as fb
from fairbench.experiments.papers import Setup
from fairbench.experiments.papers.justicia import subjects

CELLS = [(table, kind) for table in subjects.TABLES for kind in subjects.MODELS]


@functools.cache
def cell(table: str, kind: str, protected: tuple[str, ...] = ()) -> tuple[Any, fb.Dataset]:
    """The paper's model and held-out rows, for the first fold."""
    train, test = subjects.split(subjects.table(Setup(), table, protected))
    depth = {"max_depth": 5} if kind == "dt" else {}  # as in the authors' later code
    return subjects.model(train, kind, **depth), test
