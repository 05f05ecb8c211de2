"""`verify(controls=)`: the gap among people who are alike in some columns.

Each group's rate is held against the rate that the reference group would have with that group's
values in those columns. With them as mediators, the difference is a natural direct effect (Pearl,
"Direct and Indirect Effects", 2001).

A number of over 16 values is matched in 4 to 50 ranges, as many as leave about 10 reference rows in
each combination. The model is then asked again about each person's matches, with that person's own
numbers, so a model that reads nothing but the controls has a difference of exactly 0.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, show, unknown
from fairbench.core.messages import bare
from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, Stopped
from fairbench.group.auto import auto
from fairbench.group.counting import Decisions, favored_by
from fairbench.group.findings import Findings, Verification
from fairbench.group.matching import matched_differences
from fairbench.group.stated import StatedPopulation
from fairbench.models.adapter import Model
from fairbench.models.structure.forms import Floats, Positions
from fairbench.tables.bins import binned
from fairbench.tables.columns import Column, as_names, check_single_values, is_numeric
from fairbench.tables.dataset import Dataset
from fairbench.tables.groups import Grouping

_EXACT_VALUES = 16  # a numeric column of more values is cut into ranges
_MOST_RANGES, _ROWS_PER_STRATUM = 50, 10
_ASKED_ROWS, _MOST_MATCHES = 20_000, 16  # in a small table, each person gets several matches


def control_columns(controls: Any, data: Dataset) -> list[Column]:
    """The attributes or other columns that `controls` names, checked."""
    attributes = {column.name: column for column in data.space.columns}
    protected = {name for c in data.space.protected_columns for name in (c.name, *c.parts)}
    columns = []
    for name in as_names(controls):
        if name in protected or (name is not None and name == data.decisions):
            role = "is protected" if name in protected else "holds the decisions"
            raise InputError(bare("controls"), f" names {show(name)}, which {role}. Leave it out.")
        if name not in attributes and name not in data.frame.columns:
            raise unknown("control column", name, [c for c in data.frame if c not in protected])
        if name not in attributes:
            check_single_values(values := data.frame[name])
            attributes[name] = Column(name, values.iloc[:0], is_numeric(values))
        columns.append(attributes[name])
    return columns


def controlled_rows(
    columns: Sequence[Column],
    model: Model | None,
    data: Dataset,
    grouping: Grouping,
    decisions: Decisions,
    reference: int,
    run: Run,
    seed: int,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """`GroupResult.controlled` and `.matching`, for the table's rows."""
    is_reference = decisions.decided & (grouping.member == reference)
    strata, ranges = _strata(columns, data.frame, int(is_reference.sum()))
    outcome, expected = np.where(decisions.decided, decisions.favored, np.nan), None
    if model and (cut := [name for name in ranges if name in model.columns]):
        asked = decisions.decided & ~is_reference & np.isin(strata, strata[is_reference])
        expected, people = np.full(len(data), np.nan), np.flatnonzero(asked)
        matches = _matches(people, np.flatnonzero(is_reference), strata, seed)
        expected[people] = _rates_with_values_of(people, matches, cut, model, data, decisions, run)
    table = matched_differences(outcome, strata, grouping, reference, expected)
    return table, {"population": "rows", "guarantee": "estimated", "ranges": ranges}


def _strata(
    columns: Sequence[Column], frame: pd.DataFrame, reference_rows: int
) -> tuple[Positions, dict[Hashable, int]]:
    """Each row's stratum. Numbers are cut as finely as leaves enough people to match in each."""
    codes = {c.name: pd.factorize(c.values(frame), use_na_sentinel=False)[0] for c in columns}
    cut = [c for c in columns if c.numeric and codes[c.name].max() >= _EXACT_VALUES]
    exact = [codes[c.name] for c in columns if c not in cut]
    cells = len(np.unique(np.array(exact), axis=1).T) if exact else 1
    room = max(reference_rows / _ROWS_PER_STRATUM / cells, 1) ** (1 / max(len(cut), 1))
    most = min(max(math.floor(room), 4), _MOST_RANGES)
    codes |= {column.name: binned(column, frame, most) for column in cut}
    strata = np.zeros(len(frame), dtype=np.intp)
    for column in codes.values():
        strata = pd.factorize(strata * (column.max() + 1) + column)[0]
    return strata, {column.name: len(np.unique(codes[column.name])) for column in cut}


def _matches(people: Positions, candidates: Positions, strata: Positions, seed: int) -> Positions:
    """For each person some candidates of the same stratum, in turn; shape (people, matches)."""
    rng = np.random.default_rng(seed)
    count = min(max(_ASKED_ROWS // max(len(people), 1), 1), _MOST_MATCHES)
    candidates = rng.permutation(candidates)
    candidates = candidates[np.argsort(strata[candidates], kind="stable")]
    first, end = (
        strata[candidates].searchsorted(strata[people], side) for side in ("left", "right")
    )
    place = pd.Series(people).groupby(strata[people]).cumcount().to_numpy()
    turns = place[:, None] * count + np.arange(count)
    return np.asarray(candidates[first[:, None] + turns % (end - first)[:, None]])


def _rates_with_values_of(
    people: Positions,
    matches: Positions,
    names: list[Hashable],
    model: Model,
    data: Dataset,
    decisions: Decisions,
    run: Run,
) -> Floats:
    """How often each person's matches are favored, given that person's values in some columns.

    Within a range, groups may still differ in the column that was cut. This takes that away.
    """
    features, givers = data.features, people.repeat(matches.shape[1])
    inputs = features.take(matches.ravel()).reset_index(drop=True)
    for name in names:
        inputs[name] = features[name].take(givers).reset_index(drop=True)
    favored, valid = decisions.favored[matches.ravel()], data.space.allows(inputs)
    pacer = Pacer(run, features.shape[1])
    favored[valid] = favored_by(model, inputs[valid], decisions.favorable, pacer, run)
    return np.asarray(favored.reshape(matches.shape).mean(axis=1))


def controlled_population(
    names: Sequence[Hashable], stated: StatedPopulation, verification: Verification, reference: int
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """As `controlled_rows`, for a stated population without labels, with `auto`'s bounds."""
    groups = np.arange(len(verification.keys))
    asking = replace(verification, verifier=auto, compared=np.zeros(len(groups), dtype=bool))
    actual = asking.ask("everyone", groups, stated.network)
    alike = asking.ask("everyone", groups, lambda g: stated.network(reference, names, like=g))
    if stopped := verification.run.stopped_by:
        raise Stopped(stopped)
    table = {"matched": np.nan, "rate": actual.rate, "reference_rate": alike.rate}
    table |= {"difference": actual.rate - alike.rate}
    table |= {"lower": actual.lower - alike.upper, "upper": actual.upper - alike.lower}
    frame = pd.DataFrame(table, verification.keys)
    frame.iloc[reference] = np.nan
    guarantees = {Findings({"everyone": bounds}).guarantee for bounds in (actual, alike)}
    guarantee = next(each for each in ("estimated", "bounded", "exact") if each in guarantees)
    return frame, {"population": "stated", "guarantee": guarantee, "ranges": {}}
