"""Samples of inputs with the decisions of all their twins, for rules and implausible twins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report
from fairbench.individual.flips import FlipResult
from fairbench.individual.table_domain import TableDomain
from fairbench.reporting.binning import Mask, Positions
from fairbench.tables.dataset import Dataset


@dataclass(frozen=True)
class JudgedSample:
    """A random sample of some population, and the decisions for the twins of those that flip.

    Attributes:
        inputs: in random order.
        hit: which of them have a twin that the criterion counts as discriminatory.
        favored: for each hit, whether its label is favorable; or its score among the higher.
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

    def only(self, kept: Mask) -> Self:
        """The sample of some of the inputs."""
        of_hits = ("favored", "valid", "differs", "twin_favored")
        masks = {name: getattr(self, name)[kept[self.hit]] for name in of_hits}
        return replace(self, inputs=self.inputs[kept], hit=self.hit[kept], **masks)


@dataclass(frozen=True)
class Judge:
    """Asks a table's model about all twins of some inputs."""

    domain: TableDomain
    data: Dataset
    favorable: Sequence[Any]

    def sample(self, inputs: pd.DataFrame, run: Run, suspects: Mask | None = None) -> JudgedSample:
        """Ask about `suspects`, or all inputs. If the run ends, those not reached are dropped."""
        asked = np.arange(len(inputs)) if suspects is None else np.flatnonzero(suspects)
        variants, pacer, done = len(self.data.space.variants), Pacer(run, inputs.shape[1]), 0
        hit = np.zeros(len(inputs), dtype=bool)
        batches = [[hit[:0], *np.zeros((3, 0, variants), dtype=bool)]]
        while done < len(asked) and not run.ended():
            report("twins", done / len(asked))
            rows = asked[done : done + max(pacer.rows // variants, 1)]
            with pacer.timing(len(rows) * variants):
                verdicts = self.domain.judge_rows(inputs.take(rows))
            hit[rows] = verdicts.hit
            favored, twin_favored = map(self._favored, (verdicts.labels, verdicts.twin_labels))
            if self.domain.criterion.tolerance is not None:
                scores = verdicts.twin_labels
                middle = (np.fmin.reduce(scores, axis=1) + np.fmax.reduce(scores, axis=1)) / 2
                favored, twin_favored = verdicts.labels > middle, scores > middle[:, None]
            masks = favored, verdicts.valid, verdicts.differs, twin_favored
            batches.append([mask[hit[rows]] for mask in masks])
            done += len(rows)
        complete = done == len(asked)
        reached = len(inputs) if complete else asked[done]
        favored, valid, differs, twin_favored = map(np.concatenate, zip(*batches, strict=True))
        return JudgedSample(
            inputs.iloc[:reached], hit[:reached], favored, valid, differs, twin_favored, complete
        )

    def row_order(self) -> Positions:
        """The order in which `flips` tests the table's rows."""
        return np.random.default_rng(0).permutation(len(self.data))

    def tested_rows(self, flips: FlipResult, run: Run) -> JudgedSample:
        """The rows that `flips` tested, in its order. Only those that it found are asked again."""
        rows = self.data.features.take(self.row_order()[: flips.tests])
        # By their values, since the table's index may repeat. Equal rows are decided alike.
        tested, found = (pd.util.hash_pandas_object(f, index=False) for f in (rows, flips.inputs))
        return self.sample(rows, run, tested.isin(found).to_numpy())

    def _favored(self, labels: Any) -> Mask:
        return np.asarray(pd.Series(labels.ravel()).isin(self.favorable)).reshape(labels.shape)
