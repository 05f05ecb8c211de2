"""The oracle of a text search: a method's only way to the model."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.core.errors import InputError
from fairbench.core.pacing import Pacer
from fairbench.individual.arrays import Log
from fairbench.individual.ledger import Counts, Finished, Ledger
from fairbench.text.attribute import Attribute
from fairbench.text.classifier import Classifier, Floats, Labels
from fairbench.text.neighbors import Neighbors
from fairbench.text.sources import Mutant, Source
from fairbench.text.tokens import Tokens

_FIRST_BATCH = 8


class Outcome(NamedTuple):
    """What the oracle says of each proposed mutant, repeats too.

    A mutant is invalid if it strays too far from its source or has no twin. It is not tested, and
    has a gap of 0 and an infinite distance.

    Attributes:
        hit: some twin gets another label.
        new: this proposal was the text's test.
        gap: the most by which a twin's probability of the text's label differs from the text's.
        spread: the same in log odds.
        distance: the least log odds of that label, among the text and its twins; 0 for a hit.
        label: the text's label.
    """

    hit: NDArray[np.bool_]
    new: NDArray[np.bool_]
    gap: Floats
    spread: Floats
    distance: Floats
    label: Labels


class Find(NamedTuple):
    """A discriminatory text."""

    text: str
    twin: str
    label: Any
    twin_label: Any
    source: int
    closeness: float


class Oracle:
    """Writes twins, asks the model, removes repeats, counts, and ends the method in time."""

    def __init__(
        self,
        classifier: Classifier,
        sources: Sequence[Source],
        attribute: Attribute,
        neighbors: Neighbors,
        ledger: Ledger,
        max_twins: int,
    ) -> None:
        self.sources, self.attribute, self.neighbors = sources, attribute, neighbors
        self._classifier, self._ledger = classifier, ledger
        self._twins = min(max_twins, attribute.levels - 1)
        self.cost = (1 + self._twins) * classifier.passes  # the most queries of one test
        characters = sum(len(source.text) for source in sources) // len(sources)
        self._pacer = Pacer(ledger.clock, characters + 1, _FIRST_BATCH)
        self._leads, self._labels = Log(np.float64, 3), Log(object)  # by a text's number
        self._finds: list[Find] = []
        self._details: dict[str, Any] = {}

    @property
    def counts(self) -> Counts:
        """The seconds, tests, found, regions, proposals, refound and queries so far."""
        return self._ledger.counts

    @property
    def spent(self) -> float:
        """The share of the budget that is used, from 0 to 1."""
        return self._ledger.spent

    @property
    def tests_left(self) -> float:
        """About how many more tests the limits on tests and queries allow; inf without any."""
        tests, queries = self._ledger.budget.left(self._ledger.tests, self._ledger.queries)
        return min(tests, queries / self.cost)

    def record(self, name: str, value: Any) -> None:
        """Keep a number, a text or a frame under `name` in the result's `details`."""
        self._details[name] = value

    def check(self) -> None:
        """End the method if its time is up or it was stopped. For long work without the model."""
        if not self._ledger.room(1, midway=True):
            raise Finished

    def test(self, mutants: Sequence[Mutant]) -> Outcome:
        """Judge mutants against their twins. A text that was judged before costs nothing."""
        ledger, done = self._ledger, 0
        numbers, first = [np.empty(0, np.intp)], [np.empty(0, bool)]
        while done < len(mutants):
            if not (room := ledger.room(self.cost, midway=done > 0)):
                raise Finished
            batch = mutants[done : done + max(self._pacer.rows // (1 + self._twins), 1)]
            texts = [self.sources[mutant.source].written(mutant) for mutant in batch]
            own, new = ledger.admit(self._keys(batch, texts), room)
            self._judge(
                [(batch[row], texts[row]) for row in np.flatnonzero(new).tolist()], len(batch)
            )
            ledger.settle(own)
            ledger.report()
            numbers.append(own)
            first.append(new)
            done += len(own)
        asked = np.concatenate(numbers)
        gap, spread, distance = self._leads.rows[asked].T
        new = np.concatenate(first) & np.isfinite(distance)
        if new.any():  # as if it had been one batch
            ledger.idle = len(new)
        return Outcome(
            ledger.hits.rows[asked], new, gap, spread, distance, self._labels.rows[asked]
        )

    def support(self, texts: Sequence[str], labels: Labels) -> Floats:
        """The model's probability of a label for each text, at one query a text."""
        ledger, passes, done, parts = self._ledger, self._classifier.passes, 0, [np.empty(0)]
        while done < len(texts):
            if not ledger.room(passes, midway=True):
                raise Finished
            affordable = ledger.budget.left(0, ledger.queries)[1] / passes
            part = slice(done, min(done + int(min(self._pacer.rows, affordable)), len(texts)))
            with self._pacer.timing(part.stop - done):
                answer = self._classifier.answer(texts[part])
            ledger.queries += passes * (part.stop - done)
            parts.append(answer.support(labels[part])[0])
            ledger.mark()
            ledger.report()
            done = part.stop
        return np.concatenate(parts)

    def _close(self, mutant: Mutant) -> bool:
        source = self.sources[mutant.source]
        return len(mutant.words) <= source.most_changes

    def _keys(self, mutants: Sequence[Mutant], texts: Sequence[str]) -> NDArray[np.uint64]:
        """A key for each text. One that is too far from its source is not taken for the same."""
        digests = (
            hashlib.blake2b(
                text.encode(), digest_size=8, salt=bytes([self._close(mutant)])
            ).digest()
            for mutant, text in zip(mutants, texts, strict=True)
        )
        return np.frombuffer(b"".join(digests), np.uint64)

    def _group(self, mutant: Mutant, text: str) -> list[str]:
        """A text and its twins; nothing for an invalid one."""
        source = self.sources[mutant.source]
        if source.foreign or not self._close(mutant):
            return []
        tokens = source.tokens if text == source.text else Tokens(text)
        twins = self.attribute.twins(tokens, self._twins, source.key)
        return [text, *twins] if twins else []

    def _judge(self, fresh: list[tuple[Mutant, str]], proposals: int) -> None:
        """Ask the model about new texts and their twins in one call, and book the verdicts."""
        groups = [self._group(mutant, text) for mutant, text in fresh]
        sizes = np.array([len(group) for group in groups], dtype=np.intp)
        leads, labels = np.tile([0, 0, np.inf], (len(fresh), 1)), np.full(len(fresh), None)
        hit, regions = np.zeros(len(fresh), dtype=bool), []
        if texts := [text for group in groups for text in group]:
            try:
                with self._pacer.timing(proposals * (1 + self._twins)):
                    answer = self._classifier.answer(texts)
            except InputError as error:
                # These texts are numbered but not judged, so a method that catches this must end.
                self._ledger.stopped_by, self._ledger.failure = "stall", error
                raise
            valid = np.flatnonzero(sizes)
            starts = (sizes.cumsum() - sizes)[valid]
            own = np.repeat(starts, sizes[valid])
            chance, odds = answer.support(answer.labels[own])
            differs = answer.labels != answer.labels[own]
            labels[valid], hit[valid] = (
                answer.labels[starts],
                np.logical_or.reduceat(differs, starts),
            )
            leads[valid, 0] = np.maximum.reduceat(abs(chance - chance[own]), starts)
            leads[valid, 1] = np.maximum.reduceat(abs(odds - odds[own]), starts)
            leads[valid, 2] = np.minimum.reduceat(np.where(differs, 0, abs(odds)), starts)
            for row, start in zip(np.flatnonzero(hit), starts[hit[valid]], strict=True):
                mutant, twin = fresh[row][0], start + differs[start:].argmax()
                source = self.sources[mutant.source]
                closeness = 1 - source.changes(mutant) / len(source.tokens)
                pair = texts[start], texts[twin], answer.labels[start], answer.labels[twin]
                self._finds.append(Find(*pair, mutant.source, closeness))
                regions.append(mutant.source)
        self._leads.extend(leads)
        self._labels.extend(labels)
        self._ledger.book(hit, sizes * self._classifier.passes, np.array(regions, np.uint64))
