"""`certify`: exactly how much of the input space is affected?"""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.intervals import exact_interval
from fairbench.core.messages import Message, Parameter
from fairbench.core.ranges import Choice, Seconds, Seed, Tolerance
from fairbench.core.result import Guarantee
from fairbench.core.run import Run, long_call, report
from fairbench.core.settings import checked
from fairbench.core.threads import one_blas_thread
from fairbench.individual.certify.enumeration import SAMPLE, BatchJudge, Listing, Tally, sample
from fairbench.individual.certify.extension import Extension, beside_the_space
from fairbench.individual.certify.prover import Proven
from fairbench.individual.certify.provers import choose_prover
from fairbench.individual.certify.result import CONFIDENCE, Certificate, describe
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.table_domain import TableDomain
from fairbench.models.adapter import table_for
from fairbench.models.confirmation import check_steady, spread
from fairbench.models.structure import Unreadable, columns_used
from fairbench.tables.dataset import Dataset, roles_of
from fairbench.tables.decision_words import favorable_answers

_HEAD_START = 0.1  # of the time: a proof that ends within it needs no sample
_MOST_HEAD_START = 2.0  # seconds
_SAMPLING = 0.1  # of the time, beside a proof
_MOST_LISTED = 2**40  # inputs, even without a time limit
_TRIED = 1024  # inputs of each sort, from which a model's steadiness is tested
_VALID_NEEDS_ASKING = Message(
    "only asking ", Parameter("valid"), " about every input tells which of them count"
)


@checked
@long_call("certify")
def certify(
    model: Any,
    data: Dataset,
    *,
    tolerance: Tolerance = None,
    population: Annotated[str, Choice("space", "pooled")] = "space",
    max_seconds: Seconds = 60,
    seed: Seed = 0,
    device: str = "cpu",
) -> Certificate:
    """Prove bounds on the share of the space that is discriminatory.

    An input is discriminatory if a twin, which differs in protected columns alone, gets another
    label. Trees, linear models, forests, gradient boosting (also XGBoost's and LightGBM's), ReLU
    networks and `Rules` are counted from their structure. Any other model is asked about every
    input if the time allows, and is otherwise sampled, which proves nothing. So is an ensemble of
    over 4 million nodes, or 16 million nodes times twins, and boosting whose `init` depends on the
    input.

    A count of 0 is then checked on the table's rows and, from the structure, on every value within
    the columns' ranges. If some flip, they become levels and are counted too.

    Where the table has a `valid` function, an input counts if one of its twins is valid. Reading a
    structure asks the model about some inputs without regard to it; a black box sees no invalid
    input but the table's own rows.

    Args:
        model: anything that `Model` takes.
        data: the table, whose levels make up the space.
        tolerance: compare scores in place of labels: a regressor's prediction, or a classifier's
            probability. Twins then differ if theirs lie further apart than this.
        population: in the "space", every combination of the unprotected columns' levels counts
            once. In the "pooled" one, each column's levels are as common as in the table, and the
            columns are independent.
        max_seconds: the bounds reached by then are returned. None is no limit. Reading the model
            is not interrupted, and takes a second or two for a full forest. Importing torch, and
            compiling at the first use on a machine, do not count. Boxes that wait take at most
            512 MB; past that the lightest are left unsettled.
        seed: for the sample.
        device: where a network is bounded, such as cpu or cuda.

    Returns:
        The bounds `lower` and `upper`, how they were reached, an example pair, and `proves_none`.

    Example:
        >>> import fairbench as fb
        >>> data = fb.load("german", protected="sex")
        >>> rules = fb.Rules([[("sex", "==", "male"), ("age", ">", 30)]])
        >>> certificate = fb.certify(rules, data)
        >>> certificate.guarantee, round(certificate.upper, 3)
        ('exact', 0.211)
    """
    run = Run(max_seconds)
    data = table_for(model, data)
    domain = TableDomain.of(model, data, tolerance)
    if device != "cpu":
        from fairbench.models.torch_setup import torch_device

        torch_device(device)

    def count(domain: TableDomain, example: NDArray[np.integer] | None = None) -> Certificate:
        task = CountingTask.uniform(domain, run, device)
        return Certification(task, data, seed).complete(example)

    def in_space() -> Certificate:
        result = count(domain)
        return result if result.at_most else Extension(domain, data, run, count).of(result)

    if population == "space":
        return in_space()
    pooled = Certification(CountingTask.pooled(domain, data, run, device), data, seed).complete()
    return pooled if pooled.at_most else beside_the_space(pooled, in_space())


class Certification:
    """One call's work. What it knows is sound between any two statements, wherever Ctrl-C comes.

    Inputs that `valid` rejects count as clean, and are then taken off the space's size. A prover
    knows nothing of `valid`, so with it only a proof that no input is discriminatory carries over.
    """

    def __init__(self, task: CountingTask, data: Dataset, seed: int) -> None:
        domain, run = task.domain, task.run
        self._task, self._domain, self._data, self._space = task, domain, data, task.space
        self._run, self._seed, self._rng = run, seed, np.random.default_rng(seed)
        self._ask = BatchJudge(domain, run)
        self._forget()
        self._gave_up = False
        self._method, self._reason = "sampling", ""
        self._sampled = Tally()
        self._pair = domain.no_verdicts.finds

    def _forget(self) -> None:
        self._known = Proven(), 0  # with the number of invalid inputs, which must change in step
        self._history = [(0.0, 0.0, 1.0)]

    def complete(self, example: NDArray[np.integer] | None = None) -> Certificate:
        """Work until the bounds meet, nothing is left to try, or the run ends.

        Args:
            example: the codes of an input that is known to be discriminatory.
        """
        run, size = self._run, self._task.size
        with run.until_failed():
            self._confirm(example)
            for _ in self._steps():
                self._record()
                if self._known[0].settled == size:
                    break
                run.check()
            else:
                run.stopped_by = "stall" if self._gave_up else None
        if self._known[1] == size:
            raise InputError(
                Parameter("valid"),
                " rejects every input of the space. Correct it, or the ",
                Parameter("levels"),
                ".",
            )
        return run.finish(self._result)

    def _steps(self) -> Iterator[None]:
        """The work, a short step at a time: a proof, a sample beside it, and then enumeration."""
        space, run = self._space, self._run
        report("certify", 0.0)
        self._check_steady()
        used = columns_used(self._domain.model, space.columns)
        if (blind := used.isdisjoint(space.protected.tolist())) and len(self._pair.codes):
            used = set(range(len(space.columns)))  # the known pair contradicts what was read
        elif blind:
            self._method = "unused"
            self._learn(Proven(clean=self._task.size))
        yield

        listing, proof, still_proving = Listing(self._task, used), self._prove(), False
        until = run.seconds + min(_HEAD_START * (run.max_seconds or math.inf), _MOST_HEAD_START)
        for _ in proof:
            yield
            if still_proving := run.seconds > until:
                break
        if listing.size <= SAMPLE:
            yield from proof
            yield from self._enumerate(listing)
            return
        lower, upper = self._shares()
        closer_than_a_sample = upper - lower < 1 / math.sqrt(SAMPLE)
        if closer_than_a_sample and not still_proving and listing.size > 100 * SAMPLE:
            return

        until = run.seconds + (_SAMPLING * run.remaining if still_proving else math.inf)
        for tally in sample(self._task, self._ask, self._rng):
            self._sampled = tally
            self._keep_example(tally)
            yield
            if run.seconds > until:
                break
        yield from proof
        per_second = self._sampled.drawn / self._sampled.seconds
        if listing.size < min(per_second * run.remaining, _MOST_LISTED):
            yield from self._enumerate(listing)

    def _prove(self) -> Iterator[None]:
        """Count from the model's structure, if a prover can."""
        space = self._space
        try:
            prover, structure = choose_prover(self._domain)
            counts = prover.count(structure, self._task)
            if space.valid is not None:
                self._reason = _VALID_NEEDS_ASKING
            yield
            step = _next_on_one_thread if prover.one_thread else next
            while (proven := step(counts, None)) is not None:
                if space.valid is None or proven.clean == self._task.size:
                    is_first_find = proven.found and not self._known[0].found
                    if is_first_find and not self._confirm(proven.example):
                        raise Unreadable("it does not bear out an example that was derived from it")
                    if proven.clean == self._task.size and len(self._pair.codes):
                        raise Unreadable("it flips on a pair that its structure rules out")
                    self._method, self._reason = prover.method, ""
                    self._learn(proven)
                elif proven.found or len(self._pair.codes):
                    return  # the share cannot be proven to be 0 any more
                yield
            self._gave_up = prover.ends_exact and space.valid is None
        except Unreadable as error:
            self._forget()
            self._method, self._reason = "sampling", error.reason

    def _enumerate(self, listing: Listing) -> Iterator[None]:
        for tally in listing.every(self._ask, self._rng):
            if listing.size <= SAMPLE and self._task.population == "space":
                self._sampled = tally
            self._keep_example(tally)
            self._check_steady()
            if self._method == "sampling" or tally.drawn == listing.size:
                self._method = "enumeration"
            self._learn(listing.proven, listing.invalid)
            yield

    def _check_steady(self) -> None:
        if not self._domain.model.deterministic:
            check_steady(self._domain.model, self._trial_inputs)

    @cached_property
    def _trial_inputs(self) -> pd.DataFrame:
        """Valid inputs, near rows and at random: the model may refuse what the space leaves out."""
        space, rows = self._data.space, self._data.features
        near = space.encode(rows := rows.take(spread(len(rows), _TRIED)))
        inputs = space.decode(np.vstack([near, space.sample(_TRIED, np.random.default_rng(0))]))
        return inputs[valid] if (valid := space.allows(inputs)).any() else rows

    def _learn(self, proven: Proven, invalid: int = 0) -> None:
        self._known = self._known[0].best(proven), invalid

    def _confirm(self, example: NDArray[np.integer] | None) -> bool:
        """Whether the model itself discriminates on `example`. If so, the pair is kept."""
        if example is None or not (verdicts := self._ask(example[None])).hit[0]:
            return False
        self._pair = verdicts.finds
        return True

    def _keep_example(self, tally: Tally) -> None:
        if not len(self._pair.codes):
            self._confirm(tally.example)

    def _counts(self) -> tuple[int, int, int]:
        """The least and the most discriminatory inputs, and the most that are valid."""
        (found, clean, _), invalid = self._known
        if self._method != "sampling":
            found = max(found, len(self._pair.codes))
        return found, self._task.size - clean, self._task.size - invalid

    def _shares(self) -> tuple[float, float]:
        """The bounds as floats. Rounding widens them, unless they are equal."""
        least, most, size = self._counts()
        lower, upper = (Fraction(count, max(size, 1)) for count in (least, most))
        if lower == upper and 0 < float(lower) < 1:
            return float(lower), float(upper)
        return _rounded(lower, toward=0.0), _rounded(upper, toward=1.0)

    def _record(self) -> None:
        """Add the bounds to the history, which is thinned to steps of 3%, and report them."""
        (lower, upper), seconds, limit = self._shares(), self._run.seconds, self._run.max_seconds
        if len(self._history) > 2 and seconds < 1.03 * self._history[-2][0]:
            self._history.pop()
        self._history.append((seconds, lower, upper))
        report("certify", min(seconds / limit, 1.0) if limit else None, lower=lower, upper=upper)

    def _result(self) -> Certificate:
        (least, most, size), (lower, upper) = self._counts(), self._shares()
        model, data, run, sampled = self._domain.model, self._data, self._run, self._sampled
        low, high = map(float, exact_interval(sampled.found, sampled.valid, CONFIDENCE))
        estimated = least < most and high - low < upper - lower
        guarantee: Guarantee = "exact" if least == most else "bounded"
        if self._method == "sampling":
            guarantee = "estimated" if estimated else "none"
        (inputs, twins), seconds = self._domain.frames(self._pair), run.seconds
        label_type = None if len(inputs) else float
        history = [*self._history, (seconds, lower, upper)]
        return Certificate(
            guarantee=guarantee,
            stopped_by=run.stopped_by or "done",
            seconds=seconds,
            settings=self._domain.settings() | roles_of(data) | {"max_seconds": run.max_seconds},
            data_hash=data.hash,
            seed=self._seed,
            notes=(*data.notes, *model.notes),
            caveat=model.proxy_warning(),
            population=self._task.population,
            method=self._method,
            reason=self._reason,
            lower=lower,
            upper=upper,
            at_least=least,
            at_most=most,
            size=size,
            restricted=self._space.valid is not None,
            space=describe(self._space),
            estimate=sampled.found / sampled.valid if estimated else None,
            interval=(low, high) if estimated else None,
            sampled=sampled.valid if estimated else 0,
            inputs=inputs,
            twins=twins,
            labels=pd.Series(self._pair.label, dtype=label_type, name="label"),
            twin_labels=pd.Series(self._pair.twin_label, dtype=label_type, name="twin label"),
            favorable=favorable_answers(data, self._pair.label, self._pair.twin_label),
            history=pd.DataFrame(history, columns=["seconds", "lower", "upper"]),
        )


@one_blas_thread()
def _next_on_one_thread(counts: Iterator[Proven], end: None) -> Proven | None:
    return next(counts, end)


def _rounded(share: Fraction, toward: float) -> float:
    """`share` as a float: rounded down if `toward` is 0, and up if it is 1."""
    nearest = float(share)
    inward = nearest < share if toward else nearest > share
    return math.nextafter(nearest, toward) if inward else nearest
