"""Inputs with the decisions of all their twins, from which the audit's explanations are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report
from fairbench.individual.flips import FlipResult
from fairbench.models.adapter import Model
from fairbench.reporting.scales import Mask, Positions
from fairbench.tables.bands import banded
from fairbench.tables.dataset import Dataset


@dataclass(frozen=True)
class Twinned:
    """A random sample of some population, and what becomes of the twins of those that flip.

    Attributes:
        inputs: in random order.
        complete: False if the clock ended before all inputs were reached.
        hit: which of them have a twin with another label.
        favored: for each hit, whether its own label is favorable.
        valid, flipped, twin_favored: shape (hits, variants): whether each of `space.variants` is
            valid, gets another label than the hit, and gets a favorable one.
    """

    inputs: pd.DataFrame
    hit: Mask
    favored: Mask
    valid: Mask
    flipped: Mask
    twin_favored: Mask
    complete: bool = True

    @classmethod
    def of(
        cls,
        model: Model,
        data: Dataset,
        inputs: pd.DataFrame,
        favorable: Sequence[Any],
        clock: Run,
        suspects: Mask | None = None,
    ) -> Self:
        """Ask about `suspects`, or all inputs. If the clock ends, the inputs not reached go."""
        space, count = data.space, len(data.space.variants)
        rows = np.arange(len(inputs)) if suspects is None else np.flatnonzero(suspects)
        pacer, done = Pacer(clock, inputs.shape[1]), 0
        hit = np.zeros(len(inputs), dtype=bool)
        parts = [(hit[:0], *np.zeros((3, 0, count), dtype=bool))]
        while done < len(rows) and not clock.ended():
            report("twins", done / len(rows))
            own = rows[done : done + max(pacer.rows // (count + 1), 1)]
            people = inputs.take(own).reset_index(drop=True)
            twins = all_twins(data, people)
            valid = space.allows(twins)
            with pacer.timing(len(own) * (count + 1)):
                labels = model.predict(pd.concat([people, twins[valid]], ignore_index=True))
            # An invalid twin takes its input's answer, and so never flips.
            place = np.where(valid, len(own) + valid.cumsum() - 1, np.arange(len(valid)) // count)
            place, mine = place.reshape(-1, count), slice(len(own))
            favored = pd.Series(labels).isin(favorable).to_numpy()
            flipped = labels[place] != labels[mine, None]
            hit[own] = found = flipped.any(axis=1)
            answers = favored[mine], valid.reshape(-1, count), flipped, favored[place]
            parts.append(tuple(answer[found] for answer in answers))
            done += len(own)
        reached = rows[done] if done < len(rows) else len(inputs)
        own_favored, valid, flipped, twin_favored = map(np.concatenate, zip(*parts, strict=True))
        kept = hit[:reached], own_favored, valid, flipped, twin_favored
        return cls(inputs.iloc[:reached], *kept, complete=done == len(rows))

    @classmethod
    def of_rows(
        cls, model: Model, data: Dataset, flips: FlipResult, favorable: Sequence[Any], clock: Run
    ) -> Self:
        """The rows that `flips` tested. Only those that it found are asked about again."""
        tested = np.random.default_rng(0).permutation(len(data))[: flips.tests]
        rows = data.features.take(tested)
        # By their values, since the table's index may repeat. Equal rows are decided alike.
        mine, found = (pd.util.hash_pandas_object(f, index=False) for f in (rows, flips.inputs))
        return cls.of(model, data, rows, favorable, clock, mine.isin(found).to_numpy())


def all_twins(data: Dataset, people: pd.DataFrame) -> pd.DataFrame:
    """Each row under every combination of protected levels, row after row."""
    count = len(data.space.variants)
    repeated = people.take(np.repeat(np.arange(len(people)), count)).reset_index(drop=True)
    return data.space.with_variants(repeated, np.tile(np.arange(count), len(people)))


def groups_in(data: Dataset, frame: pd.DataFrame, position: int) -> pd.Series:
    """Each row's value of one protected attribute, or its band."""
    column = data.space.columns[position]
    values = column.values(frame)
    return banded(values, data.bands[column.name]) if column.name in data.bands else values


def places_among(values: pd.Series, known: Any) -> Positions:
    """Where each value stands among the distinct `known`, with a gap last; else -1."""
    which, distinct = pd.factorize(values)
    places = pd.Index(known, dtype=object).get_indexer(pd.Index(distinct, dtype=object))
    return np.asarray(np.append(places, len(known)).take(which))
