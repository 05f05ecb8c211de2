"""Reading a model's structure, and checking it against the model's own predictions."""

from collections.abc import Collection
from typing import overload

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import show
from fairbench.core.wording import series
from fairbench.models.adapter import Model
from fairbench.models.backends import Estimator
from fairbench.models.backends.regressor import Regressor
from fairbench.models.estimators import is_patched
from fairbench.models.lineage import Unreadable
from fairbench.models.structure.forms import (
    Boxes,
    Cells,
    Clauses,
    Floats,
    Form,
    Structure,
    WeightedSum,
)
from fairbench.models.structure.inputs import Parts
from fairbench.models.structure.reader import Columns, Reader
from fairbench.models.structure.readers import (
    boosting,
    forest,
    lightgbm,
    linear,
    multiclass,
    network,
    rules,
    tree,
    xgboost,
)

READERS = [
    tree.READER,
    forest.READER,
    boosting.READER,
    boosting.HISTOGRAM_READER,
    xgboost.READER,
    lightgbm.READER,
    linear.READER,
    multiclass.READER,
    rules.READER,
    network.READER,
]

Forms = Collection[type[Form]]
_Codes = NDArray[np.integer]

_STRUCTURES: Forms = (Boxes, Clauses, WeightedSum)
_CHECKED = 1024  # inputs of each sort: real rows, shuffled rows, random levels


@overload
def read_structure(model: Model, columns: Columns, rows: _Codes | None = None) -> Structure: ...
@overload
def read_structure(
    model: Model, columns: Columns, rows: _Codes | None = None, *, forms: Forms
) -> Form: ...
def read_structure(
    model: Model, columns: Columns, rows: _Codes | None = None, *, forms: Forms = _STRUCTURES
) -> Form:
    """The model over the levels of `columns`, checked against its own predictions.

    Args:
        model: the model to read.
        columns: at least those that the model is given. A `Cells` column must be cut at the
            model's `breakpoints`.
        rows: real inputs, as codes, on which the structure is checked besides random ones.
        forms: the forms that the caller can use, the best first. By default `Boxes`, `Clauses`
            and `WeightedSum`.

    Returns:
        The first of `forms` in which the model's family can be written.

    Raises:
        Unreadable: with the reason, if there is none, or if the model does not bear it out.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("ricci")
        >>> model = fb.Model(fb.train(data, "dt", max_depth=1), data)
        >>> boxes = read_structure(model, data.space.columns)
        >>> type(boxes).__name__, len(boxes.labels)
        ('Boxes', 2)
    """
    parts = Parts.of(model)
    reader = _reader_giving(parts, forms)
    for position, column in enumerate(columns):
        if isinstance(column, Cells):
            breakpoints(model, columns, position)  # refuses a curve, which no cells can follow
    read = next(reader.forms[form] for form in forms if form in reader.forms)
    structure = read(parts, columns)
    probes = np.vstack([*_probes(columns, rows), *structure.rare_inputs()])
    labels = parts.labels(columns, np.vstack([*structure.inputs_to_label(), probes]))
    structure = structure.labeled(labels[: -len(probes)])
    wrong = structure.contradicts(probes, labels[-len(probes) :])
    if wrong.any():
        raise Unreadable(
            f"what was read differs from its own predictions on {wrong.sum():,} of "
            f"{len(wrong):,} inputs"
        )
    return structure


def can_read(model: Model, forms: Forms = _STRUCTURES) -> bool:
    """Whether the model's family can be written in one of `forms`. Reading it may still fail."""
    return _reader(Parts.of(model), _giving(forms)) is not None


def columns_used(model: Model, columns: Columns) -> set[int]:
    """The positions of the columns that the model may depend on. It is not asked anything."""
    parts, reader = Parts.of(model), reader_of(model)
    try:
        # Even an unknown classifier can use only what its steps pass on.
        features = reader.used(parts, columns) if reader else parts.features(columns)
    except Unreadable:
        names = set(model.columns)
        return {place for place, column in enumerate(columns) if names.intersection(column.parts)}
    return {feature.column for feature in features}


def breakpoints(model: Model, columns: Columns, position: int) -> tuple[Floats, bool]:
    """Where the model jumps along a continuous column, and whether it has a slope in between.

    Only the names of `columns` matter. Raises `Unreadable`.
    """
    parts, name = Parts.of(model), show(columns[position].name)
    reader = _reader_giving(parts, _STRUCTURES)
    if reader.along is None:
        raise Unreadable(f"a {reader.family} cannot be followed along the continuous column {name}")
    features = reader.along(parts, columns, position)
    if any(feature.line is None and feature.jumps is None for feature in features):
        raise Unreadable(f"its steps bend the continuous column {name} into a curve")
    jumps = [jump for feature in features for jump in feature.jumps or ()]
    return np.unique(jumps), any(feature.line is not None for feature in features)


def reader_of(model: Model) -> Reader | None:
    """The reader of the model's family, if there is one."""
    return _reader(Parts.of(model), READERS)


def _giving(forms: Forms) -> list[Reader]:
    return [reader for reader in READERS if any(form in reader.forms for form in forms)]


def _reader(parts: Parts, readers: list[Reader]) -> Reader | None:
    if is_patched(parts.classifier):
        return None
    if not isinstance(parts.model.backend, Estimator | Regressor):
        readers = [reader for reader in readers if reader is network.READER]
    return next((reader for reader in readers if reader.recognizes(parts)), None)


def _reader_giving(parts: Parts, forms: Forms) -> Reader:
    if reader := _reader(parts, _giving(forms)):
        return reader
    if is_patched(parts.classifier):
        raise Unreadable("a method by which it predicts was replaced")
    if not isinstance(parts.model.backend, Estimator | Regressor):
        raise Unreadable("it is a function or a network")
    families = dict.fromkeys(reader.family for reader in _giving(forms))
    raise Unreadable(f"{type(parts.classifier).__name__} is no {series(families, 'or')}")


def _probes(columns: Columns, rows: _Codes | None) -> list[_Codes]:
    """Inputs to check a structure on: random ones, real `rows`, and those with columns shuffled."""
    rng = np.random.default_rng(0)
    sizes = [len(column.levels) for column in columns]
    random = rng.integers(sizes, size=(_CHECKED, len(columns)))
    if rows is None:
        return [random]
    real = rows[rng.choice(len(rows), min(len(rows), _CHECKED), replace=False)]
    return [random, real, rng.permuted(real, axis=0)]
