"""Reading a model's structure, and checking it against the model's own predictions."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import show
from fairbench.models.adapter import Model
from fairbench.models.structure.forms import (
    Boxes,
    Cells,
    Clauses,
    Floats,
    Structure,
    Unreadable,
    WeightedSum,
    first_levels,
    kinds_of,
)
from fairbench.models.structure.inputs import Form, Inputs, Parts
from fairbench.models.structure.linear import single_cells, weighted_sum, weights_of
from fairbench.models.structure.probing import (
    check_agreement,
    one_in_each_box,
    own_labels,
    probes_for,
)
from fairbench.models.structure.rules import Rules
from fairbench.models.structure.trees import leaf_boxes, switch_points
from fairbench.tables.columns import Column, decode


def read_structure(
    model: Model, columns: Sequence[Column], rows: NDArray[np.integer] | None = None
) -> Structure:
    """The model over the levels of `columns`. Raises `Unreadable`, which gives the reason.

    Args:
        columns: at least those that the model is given. A `Cells` column must be cut at the
            model's `breakpoints`.
        rows: real inputs, as codes, on which the structure is checked besides random ones.
    """
    parts = Parts.of(model)
    form = _single_form(parts)
    for position, column in enumerate(columns):
        if isinstance(column, Cells):
            breakpoints(model, columns, position)  # refuses a curve, which no cells can follow
    probes = probes_for(columns, rows)
    structure: Structure
    if form == "tree" or (form == "linear" and len(parts.classifier.classes_) > 2):
        inputs = Inputs.of(parts, columns)
        if form == "tree":
            kinds, allowed, _ = leaf_boxes(parts.classifier.tree_, inputs)
        else:
            kinds, allowed = single_cells(inputs)
        inside = one_in_each_box(kinds, allowed)
        labels = own_labels(model, columns, np.vstack([inside, probes]))
        structure, predicted = Boxes(kinds, allowed, labels[: len(inside)]), labels[len(inside) :]
    else:
        if form == "rules":
            structure = read_clauses(parts.classifier, model, columns)
        else:
            structure = weighted_sum(parts, Inputs.of(parts, columns), columns)
        predicted = own_labels(model, columns, probes)
    wrong = structure.decide(probes) != predicted
    if isinstance(structure, WeightedSum):
        wrong &= abs(structure.totals(probes)) > structure.slack
    check_agreement(wrong)
    return structure


def breakpoints(model: Model, columns: Sequence[Column], position: int) -> tuple[Floats, bool]:
    """Where the model jumps along a continuous column, and whether it has a slope in between.

    Only the names of `columns` matter. Raises `Unreadable`.
    """
    parts, name = Parts.of(model), columns[position].name
    form = _single_form(parts)
    if form == "rules":
        conditions = (each for clause in parts.classifier.clauses for each in clause)
        values = (value for each in conditions if each.column == name for value in each.values)
        return np.unique([float(value) for value in values if isinstance(value, Real)]), False
    jumps: list[float] = []
    sloped = False
    weights = weights_of(parts.classifier)[0] if form == "linear" else None
    for number, feature in enumerate(parts.features(columns)):
        if feature.column != position:
            continue
        if weights is None:
            tree = parts.classifier.tree_
            thresholds = tree.threshold[tree.feature == number]
            used, feature = len(thresholds) > 0, feature.cut(switch_points(thresholds))
        else:
            used = weights[number] != 0
        if used and feature.line is None and feature.jumps is None:
            raise Unreadable(f"its steps bend the continuous column {show(name)} into a curve")
        if used:
            jumps += feature.jumps or ()
            sloped |= feature.line is not None
    return np.unique(jumps), sloped


def _single_form(parts: Parts) -> Form:
    if (form := parts.form) not in ("tree", "linear", "rules"):
        name = type(parts.classifier).__name__
        raise Unreadable(f"{name} is no single tree, linear model or Rules")
    return form


def read_clauses(rules: Rules, model: Model, columns: Sequence[Column]) -> Clauses:
    """`Rules` over the levels of `columns`."""
    kinds, satisfying = [], []
    for column in columns:
        cells = decode([column], np.arange(len(column.levels))[:, None], column.parts)
        holds = np.zeros((len(rules.clauses), len(cells)), dtype=bool)
        for row, clause in zip(holds, rules.clauses, strict=True):
            for condition in (each for each in clause if each.column in column.parts):
                if isinstance(column, Cells) and condition.sign in ("==", "in", "!=", "not in"):
                    row |= condition.sign in ("!=", "not in")  # single values have no mass
                else:
                    row |= condition.holds(cells[condition.column])
        kinds.append(kinds_of(list(holds[holds.any(axis=1)]), len(cells)))
        satisfying.append(holds[:, first_levels(kinds[-1])])
    return Clauses(kinds, satisfying, model.class_labels(2))
