"""`Rules`, as clauses over levels or as an `Ensemble`."""

from numbers import Real

import numpy as np
import pandas as pd

from fairbench.models.lineage import Feature, Features
from fairbench.models.structure.ensembles import Decision, Ensemble, NodeList
from fairbench.models.structure.forms import Cells, Clauses, first_levels, kinds_of
from fairbench.models.structure.inputs import Parts
from fairbench.models.structure.reader import Columns, Ranks, Reader
from fairbench.models.structure.rules import Condition, Rules
from fairbench.tables.columns import decode


def _clauses(parts: Parts, columns: Columns) -> Clauses:
    clauses, kinds, satisfying = parts.classifier.clauses, [], []
    for column in columns:
        levels = decode([column], np.arange(len(column.levels))[:, None], column.parts)
        holds = np.zeros((len(clauses), len(levels)), dtype=bool)
        for row, clause in zip(holds, clauses, strict=True):
            for condition in (each for each in clause if each.column in column.parts):
                if isinstance(column, Cells) and not condition.orders:
                    row |= condition.sign in ("!=", "not in")  # single values have no mass
                else:
                    row |= condition.holds(levels[condition.column])
        kinds.append(kinds_of(list(holds[holds.any(axis=1)]), len(levels)))
        satisfying.append(holds[:, first_levels(kinds[-1])])
    return Clauses(kinds, satisfying, parts.model.class_labels(2))


def _ensemble(parts: Parts, columns: Columns) -> Ensemble:
    """Each clause is a tree that takes 1 from a score of a half when no column satisfies it."""
    rule, made, roots = _clauses(parts, columns), NodeList(), []
    count = len(parts.classifier.clauses)
    for clause in range(count):
        node = made.leaf(-1.0)
        for position, satisfying in enumerate(rule.satisfying):
            if satisfying[clause].any():
                node = made.split(position * count + clause, made.leaf(0.0), node)
        roots.append(node)
    trees = made.nodes, np.array(roots), np.zeros(count, dtype=np.intp)
    return Ensemble(rule.kinds, rule.satisfying, *trees, np.array([0.5]), Decision(), rule.labels)


def _along(parts: Parts, columns: Columns, position: int) -> Features:
    conditions, name = parts.classifier.conditions, columns[position].name
    values = (value for each in conditions if each.column == name for value in each.values)
    return [Feature(position).cut(float(value) for value in values if isinstance(value, Real))]


def _ranks(parts: Parts, columns: Columns) -> Ranks:
    """A single value is reached at one threshold, and left at another."""
    numeric = {column.name: place for place, column in enumerate(columns) if column.numeric}
    for condition in parts.classifier.conditions:
        if (name := condition.column) in numeric:
            signs = [condition.sign] if condition.orders else [">=", ">"]
            known = [value for value in condition.values if not pd.isna(value)]
            for passing in (Condition(name, sign, value) for sign in signs for value in known):
                yield numeric[name], passing.holds(columns[numeric[name]].levels).astype(np.intp)


READER = Reader(
    "Rules",
    recognizes=lambda parts: type(parts.classifier) is Rules and not parts.steps,
    forms={Clauses: _clauses, Ensemble: _ensemble},
    along=_along,
    ranks=_ranks,
)
