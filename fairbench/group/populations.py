"""Putting a verifier to work on a population: everyone's rates first, then the error rates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.run import Run, StoppedBy
from fairbench.group.bayesian_network import Rows
from fairbench.group.findings import Findings
from fairbench.group.fitted import Fitted
from fairbench.group.stated import Stated
from fairbench.group.task import Bounds, Given, Subject, Task, Verifier
from fairbench.models.structure.forms import Floats
from fairbench.tables.dataset import Dataset

LABELED: tuple[Given, ...] = ("positives", "negatives")


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    """What the tasks of one call share."""

    verifier: Verifier
    subject: Subject
    keys: pd.Index
    compared: NDArray[np.bool_]
    width: float | None
    min_ratio: float
    clock: Run
    rng: np.random.Generator
    stopped_by: StoppedBy  # what ended the count of the rows

    def ask(
        self,
        given: Given,
        groups: NDArray[np.intp],
        people: Callable[[int], Any],
        earlier: Sequence[Bounds] = (),
        rows: Callable[[int], Rows] | None = None,
    ) -> Bounds:
        """The verifier's answer for some groups, unless an earlier task already ended the call."""
        ends = [self.stopped_by, *(bounds.stopped_by for bounds in earlier)]
        ended = (end for end in ends if end in ("time", "user"))
        if (stopped_by := next(ended, None)) or not len(groups):
            return Bounds.unknown(len(groups), stopped_by or "done")
        widths = earlier[0].upper - earlier[0].lower if earlier else None
        task = Task(
            subject=self.subject,
            given=given,
            keys=self.keys[groups],
            people=people,
            rows=rows,
            compared=self.compared[groups],
            width=self.width,
            min_ratio=self.min_ratio if given == "everyone" else None,
            reached=None if widths is None else float(np.fmax.reduce(widths)),
            clock=self.clock,
            rng=self.rng,
        )
        try:
            return self.verifier(task)
        except KeyboardInterrupt:  # outside the verifier's own loop, as while the model is read
            return Bounds.unknown(len(groups), "user")


def on_fitted(inquiry: Inquiry, fitted: Fitted, data: Dataset) -> Findings:
    """Each task has its own population, fitted to the rows of its true labels."""
    selections: dict[Given, NDArray[np.bool_]] = {"everyone": np.ones(len(data), dtype=bool)}
    favorable, grouping = inquiry.subject.favorable, fitted.grouping
    if data.labels is not None and any(label in data.classes for label in favorable):
        positive = data.labels.isin(favorable).to_numpy(dtype=bool)
        selections |= {
            "positives": positive,
            "negatives": data.labels.notna().to_numpy() & ~positive,
        }
    pooled, features = fitted.kind == "pooled", data.features
    counts = {
        given: np.full(len(inquiry.keys), among.sum()) if pooled else grouping.count(among)
        for given, among in selections.items()
    }

    def answer(given: Given, earlier: Sequence[Bounds]) -> Bounds:
        groups, among = np.flatnonzero(counts[given]), selections[given]
        people = fitted.people(among)

        def rows(place: int) -> Rows:
            return Rows(features[among & (grouping.member == groups[place])])

        bounds = inquiry.ask(
            given,
            groups,
            lambda place: people(groups[place]),
            earlier,
            rows if fitted.kind == "rows" else None,
        )
        return _spread(bounds, groups, len(inquiry.keys))

    found: dict[Given, Bounds] = {}
    for given in selections:
        found[given] = answer(given, list(found.values()))
    if "positives" not in found:
        return Findings(found)
    labeled = counts["positives"] + counts["negatives"]
    return Findings(found, counts["positives"] / np.where(labeled, labeled, np.nan))


def on_stated(inquiry: Inquiry, stated: Stated) -> Findings:
    """With labels, a group is a mixture of its labels' distributions, and so is its rate."""
    groups = np.array([group for group, own in enumerate(stated.parts) for _ in own])
    entries, labels, shares = zip(*(part for own in stated.parts for part in own), strict=True)
    if stated.population.target is None:
        return Findings(
            {"everyone": inquiry.ask("everyone", groups, lambda i: stated.people(entries[i]))}
        )
    positive = pd.Series(labels).isin(inquiry.subject.favorable).to_numpy()
    found: list[Bounds] = []
    values = np.full((3, len(groups)), np.nan)
    for given, own in zip(LABELED, map(np.flatnonzero, (positive, ~positive)), strict=True):
        people = [stated.people(entries[place]) for place in own]
        found.append(inquiry.ask(given, groups[own], people.__getitem__, found))
        if found[-1].extremes_only:
            raise InputError(
                "A population with labels needs every group's rates, and this method finds only "
                "the extreme ones. Use method='enumeration' or 'auto'."
            )
        values[:, own] = found[-1].lower, found[-1].upper, found[-1].rate

    def mixed(among: NDArray[np.bool_]) -> Bounds:
        def total(weights: Floats) -> Floats:
            return np.asarray(np.bincount(groups[among], weights[among], len(inquiry.keys)), float)

        whole = total(np.array(shares))
        lower, upper, rate = (
            total(shares * row) / np.where(whole, whole, np.nan) for row in values
        )
        last = next((bounds for bounds in found if bounds.stopped_by != "done"), found[-1])
        asked = max(found, key=lambda bounds: bounds.guarantee != "bounded")
        risk = sum(1 - bounds.confidence for bounds in found if bounds.confidence is not None)
        return replace(
            asked,
            lower=lower,
            upper=upper,
            estimate=rate,
            stopped_by=last.stopped_by,
            confidence=max(1 - risk, 0.0) if asked.confidence is not None else None,
        )

    masks = {"everyone": positive | True, "positives": positive, "negatives": ~positive}
    bounds = {given: mixed(masks[given]) for given in ("everyone", *LABELED)}
    return Findings(bounds, np.bincount(groups, shares * positive).astype(float))


def _spread(bounds: Bounds, groups: NDArray[np.intp], count: int) -> Bounds:
    """Bounds for some groups, as bounds for all."""
    values = np.full((3, count), np.nan)
    values[:, groups] = bounds.lower, bounds.upper, bounds.rate
    return replace(bounds, lower=values[0], upper=values[1], estimate=values[2])
