"""Samples of inputs with the decisions of all their twins, for rules and implausible twins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report
from fairbench.individual.flips import FlipResult
from fairbench.individual.table_domain import TableDomain
from fairbench.reporting.binning import Mask
from fairbench.tables.dataset import Dataset


@dataclass(frozen=True)
class JudgedSample:
    """A random sample of some population, and the decisions for the twins of those that flip.

    Attributes:
        inputs: in random order.
        hit: which of them have a twin that the criterion counts as discriminatory.
        favored: for each hit, whether its label is favorable.
        valid, differs, twin_favored: shape (hits, variants): whether each of `space.variants` is
            valid, counts as discriminatory, and gets a favorable label.
        complete: False if the run ended before all inputs were reached.
    """

    inputs: pd.DataFrame
    hit: Mask
    favored: Mask
    valid: Mask
    differs: Mask
    twin_favored: Mask
    complete: bool = True


def judge_sample(
    domain: TableDomain,
    inputs: pd.DataFrame,
    favorable: Sequence[Any],
    run: Run,
    suspects: Mask | None = None,
) -> JudgedSample:
    """Ask about `suspects`, or all inputs. If the run ends, the inputs not reached are dropped."""

    def is_favorable(labels: Any) -> Mask:
        return np.asarray(pd.Series(labels.ravel()).isin(favorable)).reshape(labels.shape)

    asked = np.arange(len(inputs)) if suspects is None else np.flatnonzero(suspects)
    variants, pacer, done = len(domain.space.variants), Pacer(run, inputs.shape[1]), 0
    hit = np.zeros(len(inputs), dtype=bool)
    batches = [[hit[:0], *np.zeros((3, 0, variants), dtype=bool)]]
    while done < len(asked) and not run.ended():
        report("twins", done / len(asked))
        rows = asked[done : done + max(pacer.rows // variants, 1)]
        with pacer.timing(len(rows) * variants):
            verdicts = domain.judge_rows(inputs.take(rows))
        hit[rows] = verdicts.hit
        favored, twin_favored = is_favorable(verdicts.labels), is_favorable(verdicts.twin_labels)
        masks = favored, verdicts.valid, verdicts.differs, twin_favored
        batches.append([mask[hit[rows]] for mask in masks])
        done += len(rows)
    complete = done == len(asked)
    reached = len(inputs) if complete else asked[done]
    favored, valid, differs, twin_favored = map(np.concatenate, zip(*batches, strict=True))
    return JudgedSample(
        inputs.iloc[:reached], hit[:reached], favored, valid, differs, twin_favored, complete
    )


def judge_tested_rows(
    domain: TableDomain, data: Dataset, flips: FlipResult, favorable: Sequence[Any], run: Run
) -> JudgedSample:
    """The rows that `flips` tested, in its order. Only those that it found are asked again."""
    rows = data.features.take(np.random.default_rng(0).permutation(len(data))[: flips.tests])
    # By their values, since the table's index may repeat. Equal rows are decided alike.
    tested, found = (pd.util.hash_pandas_object(f, index=False) for f in (rows, flips.inputs))
    return judge_sample(domain, rows, favorable, run, tested.isin(found).to_numpy())
