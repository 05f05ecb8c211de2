"""The oracle as a method for texts sees it. docs/own-method.md shows how to use it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, show
from fairbench.core.run import Run
from fairbench.individual.base_oracle import BaseOracle
from fairbench.models.answers import Floats, Labels
from fairbench.tables.alignment import aligned
from fairbench.text.domain import TextDomain
from fairbench.text.neighbors import Neighbors
from fairbench.text.sources import Mutant


class TextOutcome(NamedTuple):
    """What the oracle says of each proposed mutant, repeats too.

    A mutant is invalid if it strays too far from its source or has no twin. It is not tested, and
    has a gap of 0 and an infinite distance. Under a tolerance, `label` is the score, `gap` its
    widest difference, `spread` that in tolerances, and `distance` what that leaves of 1.

    Attributes:
        hit: the text is discriminatory.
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


class TextOracle(BaseOracle[TextDomain]):
    """Takes inputs as `Mutant`s of its `sources`, the distinct texts of the corpus.

    Attributes:
        sources: each has its `text`; its `words`, by place; `spots`, its sensitive words;
            `substitutes`, the fitting neighbors by place; `prefixes`, adjectives that can go before
            its nouns for people; `most_changes`; and `written(mutant)`.
        attribute: finds a text's sensitive words, and writes its twins.
        neighbors: the words that may stand in for a word.
    """

    def __init__(self, domain: TextDomain, neighbors: Neighbors, run: Run) -> None:
        super().__init__(domain, run)
        self.sources, self.attribute, self.neighbors = domain.sources, domain.attribute, neighbors

    def test(self, mutants: Iterable[Mutant]) -> TextOutcome:
        """Judge mutants against their twins. A text that was judged before costs nothing."""
        return TextOutcome(*self.judge(np.fromiter(map(self._checked, mutants), object)))

    def support(self, texts: Sequence[str], labels: Sequence[Any] | Labels) -> Floats:
        """The model's probability of a given label for each text; under a tolerance, its score."""
        if isinstance(texts, pd.Series):
            labels = aligned(labels, texts.index, "The Series of labels")
        model, wanted = self.domain.model, np.array(labels, dtype=object)
        if isinstance(texts, str) or wanted.shape != (len(texts),):
            raise InputError("oracle.support takes a list of texts, and one label for each.")
        listed = list(texts)

        def question(rows: NDArray[np.intp]) -> Floats:
            answer = model.answer([listed[row] for row in rows])
            return (
                np.nan_to_num(answer.labels) if model.as_scores else answer.support(wanted[rows])[0]
            )

        answer = self.ask(question, np.arange(len(texts)), cost=model.passes or 1, midway=True)
        return np.empty(0) if answer is None else answer

    def _checked(self, mutant: Any) -> Mutant:
        if not isinstance(mutant, Mutant) or not _is_position(mutant.source, len(self.sources)):
            raise InputError(
                "The oracle takes a list of fb.text.Mutant(source, words), with a source from 0 to "
                f"{len(self.sources) - 1:,}, not {show(mutant):.200}."
            )
        if not _fits(mutant, length := len(self.sources[mutant.source].words)):
            raise InputError(
                f"The method proposed {show(mutant):.200}. Its words must map places from 0 to "
                f"{length - 1:,} to strings, and its prefix must be one of the source's prefixes."
            )
        return mutant


def _is_position(value: Any, length: int) -> bool:
    return isinstance(value, int | np.integer) and 0 <= int(value) < length


def _fits(mutant: Mutant, length: int) -> bool:
    """Whether a mutant's changes are strings, each at a place that its source has."""
    try:
        changes = [*mutant.words.items(), *([mutant.prefix] if mutant.prefix else [])]
        return all(_is_position(place, length) and isinstance(new, str) for place, new in changes)
    except (AttributeError, TypeError, ValueError):  # they are no mapping, or no pairs
        return False
