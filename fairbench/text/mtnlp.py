"""MT-NLP, the baseline: fluent mutants of every text, without a search.

Ma, Wang and Liu, "Metamorphic Testing and Certified Mitigation of Fairness Violations in NLP
Models", IJCAI 2020.

Deviations:
- Word lists, widened by embedding neighbors, stand in for the paper's knowledge graph.
- The paper compares a mutant with its source, which also counts "actor" against "heroine", and
  "doctor" against "female doctor". Here each mutant is compared with its twins, as in ExpGA:
  "hero" against "heroine", and "male doctor" against "female doctor".
- A text's plain swap, the paper's list of pairs, is always tested, and covers all its words.
- Fluency is judged on the words around the change, as the rest is the same for all of a text's
  mutants.
"""

from dataclasses import dataclass

import numpy as np

from fairbench.core.ranges import Count, Number
from fairbench.core.settings import Settings, setting
from fairbench.text.oracle import TextOracle
from fairbench.text.sources import Mutant, Source
from fairbench.text.tokens import cased_like

_TEXTS_A_CALL = 32


@dataclass(frozen=True, kw_only=True)
class MTNLP(Settings):
    """Analogy and active mutations, of which the most fluent are tested.

    Example:
        >>> import fairbench as fb
        >>> def model(texts):
        ...     return ["female" in text for text in texts]
        >>> fb.text.search(model, ["The doctor is in."], fb.text.MTNLP(analogy=False)).twins[0]
        'The female doctor is in.'
    """

    mutants: int = setting(15, "The most fluent mutants of a text that are tested", Count())
    similarity: float = setting(
        0.7, "The least cosine of a word with an analogy's vector", Number(0, 1)
    )
    analogy: bool = setting(True, "Whether sensitive nouns give way to their analogies")
    active: bool = setting(True, "Whether nouns for people get an adjective, such as female")

    def __call__(self, oracle: TextOracle, rng: np.random.Generator) -> None:
        order = rng.permutation(len(oracle.sources)).tolist()
        analogies = _Analogies(oracle, self.similarity)
        for start in range(0, len(order), _TEXTS_A_CALL):
            batch = []
            for number in order[start : start + _TEXTS_A_CALL]:
                oracle.check()
                source = oracle.sources[number]
                mutants = analogies.mutants(number) if self.analogy else []
                mutants += _active(number, source, self.mutants, rng) if self.active else []
                batch += [Mutant(number)] if source.spots else []
                batch += self._most_fluent(oracle, source, mutants)
            if batch:
                oracle.test(batch)

    def _most_fluent(
        self, oracle: TextOracle, source: Source, mutants: list[Mutant]
    ) -> list[Mutant]:
        if len(mutants) <= self.mutants:
            return mutants
        edits = [source.edits(mutant)[0] for mutant in mutants]
        losses = oracle.neighbors.added_losses(source.tokens, edits)
        return [mutants[row] for row in np.argsort(losses, kind="stable")[: self.mutants]]


def _active(number: int, source: Source, most: int, rng: np.random.Generator) -> list[Mutant]:
    """An adjective before a noun for a person. Of many such mutants, twice `most` are drawn."""
    drawn = rng.permutation(len(source.prefixes))[: 2 * most]
    return [Mutant(number, prefix=source.prefixes[row]) for row in drawn]


class _Analogies:
    """Shifts a noun's vector to another level, as king - man + woman, and takes the words there."""

    def __init__(self, oracle: TextOracle, similarity: float) -> None:
        self._oracle, self._similarity = oracle, similarity
        self._known: dict[tuple[int, int], list[str]] = {}

    def mutants(self, number: int) -> list[Mutant]:
        source = self._oracle.sources[number]
        return [
            Mutant(number, {spot.start: cased_like(source.tokens.words[spot.start], word)})
            for spot in (source.spots if source.most_changes else ())
            if spot.stop == spot.start + 1
            for word in self._words(spot.row, spot.level)
        ]

    def _words(self, row: int, level: int) -> list[str]:
        """A word's analogies, turned back to its level, so that the twin has the analogy."""
        if (row, level) not in self._known:
            attribute, vectors = self._oracle.attribute, self._oracle.neighbors.vectors
            rows, other = attribute.rows, (level + 1) % attribute.levels
            word, found = rows[row][level].lower(), dict[str, None]()
            poles = [attribute.pole(side).lower() for side in (level, other)]
            if all(needed in vectors for needed in (word, *poles)):
                cosines = vectors.cosines(vectors[word] - vectors[poles[0]] + vectors[poles[1]])
                for analogous in attribute.analogous_rows(row):
                    there = vectors.number.get(rows[analogous][other].lower())
                    if there is not None and cosines[there] >= self._similarity:
                        found[rows[analogous][level]] = None
            self._known[row, level] = [analogy for analogy in found if analogy.lower() != word]
        return self._known[row, level]
