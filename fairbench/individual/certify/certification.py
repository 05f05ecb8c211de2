"""`certify`: exactly how much of the input space is affected?"""

import copy
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, check_count
from fairbench.core.interrupts import despite_interrupt
from fairbench.core.intervals import exact_interval
from fairbench.core.result import Guarantee
from fairbench.core.run import Run, StoppedBy, report
from fairbench.core.threads import one_blas_thread
from fairbench.individual.certify.counts import Asker, Bounds
from fairbench.individual.certify.ensemble import count_ensemble
from fairbench.individual.certify.enumeration import SAMPLE, Listing, Tally, sample
from fairbench.individual.certify.linear import count_linear
from fairbench.individual.certify.result import CONFIDENCE, Certificate, describe
from fairbench.individual.certify.tree import count_tree
from fairbench.models.adapter import Model
from fairbench.models.structure import (
    Ensemble,
    SingleTree,
    Unreadable,
    WeightedSum,
    columns_used,
    read_structure,
)
from fairbench.tables.dataset import Dataset, roles_of

_HEAD_START = 0.1  # of the time: a proof that ends within it needs no sample
_MOST_HEAD_START = 2.0  # seconds
_SAMPLING = 0.1  # of the time, beside a proof


def certify(
    model: Any, data: Dataset, *, max_seconds: float | None = 60, seed: int = 0
) -> Certificate:
    """Prove bounds on the share of the space that is discriminatory.

    Every combination of the unprotected columns' levels counts once. Trees, linear models,
    forests, gradient boosting and `Rules` are counted from their structure. Any other model is
    asked about every input if the time allows, and is otherwise sampled, which proves nothing.

    Args:
        max_seconds: the bounds reached by then are returned. None is no limit.
        seed: for the sample.
    """
    clock = Run(max_seconds)
    check_count("seed", seed, 0)
    adapted = Model(model, data)
    run = _Run(adapted, data, clock, seed)
    stopped_by: StoppedBy = "done"
    try:
        for _ in run.steps():
            run.note()
            if run.settled:
                break
            if ended := clock.ended():
                stopped_by = ended
                break
        else:
            stopped_by = "stall" if run.gave_up else "done"
    except KeyboardInterrupt:
        stopped_by = "user"
    except InputError as error:
        error.partial = None if adapted.record.erratic else run.result("stall")
        raise
    if run.settled and run.invalid == data.space.size:
        raise InputError("valid= rejects every input of the space. Correct it, or the levels=.")
    return despite_interrupt(lambda: run.result(stopped_by))[0]


class _Run:
    """What is known so far. It is sound between any two statements, so Ctrl-C may come anywhere.

    Inputs that `valid` rejects count as clean, and are then taken off the space's size. The
    structure knows nothing of `valid`, so with it only a proof that none is found carries over.
    """

    def __init__(self, model: Model, data: Dataset, clock: Run, seed: int) -> None:
        self._model, self._data, self._space = model, data, data.space
        self._clock, self._seed, self._rng = clock, seed, np.random.default_rng(seed)
        self._ask = Asker(model, data.space, clock)
        self._forget()
        self.gave_up = False
        self._method, self._reason = "sampling", ""
        self._sampled = Tally()
        self._pair: tuple[Any, Any] | None = None

    def _forget(self) -> None:
        self._known = Bounds(0, 0), 0
        self._history = [(0.0, 0.0, 1.0)]

    @property
    def invalid(self) -> int:
        return self._known[1]

    @property
    def settled(self) -> bool:
        bounds = self._known[0]
        return bounds.found + bounds.clean == self._space.size

    def steps(self) -> Iterator[None]:
        """Do the work, a short step at a time."""
        space, clock = self._space, self._clock
        report("certify", 0.0)
        used = columns_used(self._model, space.columns)
        if used.isdisjoint(space.protected.tolist()):
            self._method = "unused"
            self._learn(Bounds(0, space.size))
        yield
        listing, proof = Listing(space, used), self._proof()
        head_start = clock.seconds + min(
            _HEAD_START * (clock.max_seconds or math.inf), _MOST_HEAD_START
        )
        proving = False
        for _ in proof:
            yield
            if proving := clock.seconds > head_start:
                break
        if listing.size <= SAMPLE:
            yield from proof
            yield from self._enumerate(listing)
            return
        lower, upper = self.shares()
        close = upper - lower < 1 / math.sqrt(SAMPLE)
        if close and not proving and listing.size > 100 * SAMPLE:
            return
        until = clock.seconds + (_SAMPLING * clock.remaining if proving else math.inf)
        for tally in sample(space, self._ask, self._rng):
            self._sampled = tally
            self._keep_example(tally)
            yield
            if clock.seconds > until:
                break
        yield from proof
        rate = self._sampled.drawn / self._sampled.seconds
        if listing.size < min(rate * clock.remaining, 2**40):
            yield from self._enumerate(listing)

    def _proof(self) -> Iterator[None]:
        """Count from the model's structure, if it has one."""
        space, model = self._space, self._model
        try:
            total = ensemble = read_structure(
                model, space.columns, forms=(WeightedSum, SingleTree, Ensemble)
            )
            if isinstance(total, WeightedSum):
                method, counts = "sums", count_linear(total, space)
            elif isinstance(ensemble, SingleTree):
                method, counts = "tree", count_tree(ensemble, space)
            else:
                assert isinstance(ensemble, Ensemble)
                # One input stands for a whole cell, whose other inputs may be valid if it is not.
                unruled = copy.copy(space)
                unruled.valid = None
                ask = Asker(model, unruled, self._clock)
                method, counts = "boxes", count_ensemble(ensemble, space, ask, self._clock)
            if space.valid is not None:
                self._reason = "only asking valid= about every input tells which of them count"
            yield
            while True:
                with one_blas_thread():
                    bounds = next(counts, None)
                if bounds is None:
                    self.gave_up = method == "boxes" and space.valid is None
                    return
                if space.valid is None or bounds.clean == space.size:
                    first = bounds.found and not self._known[0].found
                    if first and not self._confirm(bounds.example):
                        self._forget()
                        raise Unreadable("it does not bear out an example that was derived from it")
                    self._method, self._reason = method, ""
                    self._learn(bounds)
                elif bounds.found or self._pair is not None:
                    return
                yield
        except Unreadable as error:
            self._method, self._reason = "sampling", error.reason

    def _enumerate(self, listing: Listing) -> Iterator[None]:
        for tally in listing.every(self._ask, self._rng):
            if listing.size <= SAMPLE:
                self._sampled = tally
            self._keep_example(tally)
            if self._method == "sampling" or tally.drawn == listing.size:
                self._method = "enumeration"
            self._learn(listing.bounds(tally), tally.drawn - tally.valid)
            yield

    def _learn(self, new: Bounds, invalid: int = 0) -> None:
        old = self._known[0]
        self._known = Bounds(max(old.found, new.found), max(old.clean, new.clean)), invalid

    def _confirm(self, example: Any) -> bool:
        """Whether the model gives a twin of `example` another label. If so, the pair is kept."""
        verdicts = self._ask(example[None])
        if verdicts.hit[0]:
            codes = np.tile(example, (2, 1))
            codes[:, self._space.protected] = self._space.variants[
                [verdicts.variant[0], verdicts.twin_variant[0]]
            ]
            self._pair = codes, np.append(verdicts.label, verdicts.twin_label)
        return bool(verdicts.hit[0])

    def _keep_example(self, tally: Tally) -> None:
        if self._pair is None and tally.example is not None:
            self._confirm(tally.example)

    def _counts(self) -> tuple[int, int, int]:
        """The least and the most discriminatory inputs, and the most that are valid."""
        (found, clean, _), invalid = self._known
        if self._pair is not None and self._method != "sampling":
            found = max(found, 1)
        return found, self._space.size - clean, self._space.size - invalid

    def shares(self) -> tuple[float, float]:
        """The bounds as floats. Rounding widens them, unless they are equal."""
        least, most, size = self._counts()
        lower, upper = (Fraction(count, max(size, 1)) for count in (least, most))
        if lower == upper and 0 < float(lower) < 1:
            return float(lower), float(upper)
        return _rounded(lower, 0.0), _rounded(upper, 1.0)

    def note(self) -> None:
        """Record the bounds, and report them."""
        (lower, upper), seconds = self.shares(), self._clock.seconds
        if len(self._history) > 2 and seconds < 1.03 * self._history[-2][0]:
            self._history.pop()
        self._history.append((seconds, lower, upper))
        done = min(seconds / self._clock.max_seconds, 1.0) if self._clock.max_seconds else None
        report("certify", done, lower=lower, upper=upper)

    def result(self, stopped_by: StoppedBy) -> Certificate:
        (least, most, size), (lower, upper) = self._counts(), self.shares()
        tally, data = self._sampled, self._data
        low, high = map(float, exact_interval(tally.found, tally.valid, CONFIDENCE))
        estimated = least < most and high - low < upper - lower
        guarantee: Guarantee = "exact" if least == most else "bounded"
        if self._method == "sampling":
            guarantee = "estimated" if estimated else "none"
        codes, labels = self._pair or (np.empty((0, len(data.space.columns)), np.intp), np.empty(0))
        both, seconds = data.space.decode(codes), self._clock.seconds
        history = [*self._history, (seconds, lower, upper)]
        return Certificate(
            guarantee=guarantee,
            stopped_by=stopped_by,
            seconds=seconds,
            settings=self._model.settings()
            | roles_of(data)
            | {"max_seconds": self._clock.max_seconds},
            data_hash=data.hash,
            seed=self._seed,
            notes=(*data.notes, *self._model.notes),
            caveat=self._model.proxy_warning(),
            method=self._method,
            reason=self._reason,
            lower=lower,
            upper=upper,
            at_least=least,
            at_most=most,
            size=size,
            restricted=data.space.valid is not None,
            space=describe(data.space),
            estimate=tally.found / tally.valid if estimated else None,
            interval=(low, high) if estimated else None,
            sampled=tally.valid if estimated else 0,
            inputs=both.iloc[:1],
            twins=both.iloc[1:].reset_index(drop=True),
            labels=pd.Series(labels[:1], name="label"),
            twin_labels=pd.Series(labels[1:], name="twin label"),
            history=pd.DataFrame(history, columns=["seconds", "lower", "upper"]),
        )


def _rounded(share: Fraction, toward: float) -> float:
    """The nearest float that is not between `share` and the other end of 0 to 1."""
    nearest = float(share)
    inward = nearest < share if toward else nearest > share
    return math.nextafter(nearest, toward) if inward else nearest
