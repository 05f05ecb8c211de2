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

from fairbench.core.errors import check_count, check_number
from fairbench.core.settings import setting
from fairbench.text.oracle import Oracle
from fairbench.text.sources import Mutant, Source
from fairbench.text.tokens import cased_like

_TEXTS_A_CALL = 32


@dataclass(frozen=True, kw_only=True)
class MTNLP:
    """Analogy and active mutations, of which the most fluent are tested."""

    mutants: int = setting(15, "The most fluent mutants of a text that are tested")
    similarity: float = setting(0.7, "The least cosine of a word with an analogy's vector")
    analogy: bool = setting(True, "Whether sensitive nouns give way to their analogies")
    active: bool = setting(True, "Whether nouns for people get an adjective, such as female")

    def __post_init__(self) -> None:
        check_count("mutants", self.mutants)
        check_number("similarity", self.similarity, 0, 1)

    def __call__(self, oracle: Oracle, rng: np.random.Generator) -> None:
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
            oracle.test(batch)

    def _most_fluent(self, oracle: Oracle, source: Source, mutants: list[Mutant]) -> list[Mutant]:
        if len(mutants) <= self.mutants:
            return mutants
        edits = [source.edits(mutant)[0] for mutant in mutants]
        losses = oracle.neighbors._added_losses(source.tokens, edits)
        return [mutants[row] for row in np.argsort(losses, kind="stable")[: self.mutants]]


def _active(number: int, source: Source, most: int, rng: np.random.Generator) -> list[Mutant]:
    """An adjective before a noun for a person. Of many such mutants, twice `most` are drawn."""
    drawn = rng.permutation(len(source.prefixes))[: 2 * most]
    return [Mutant(number, prefix=source.prefixes[row]) for row in drawn]


class _Analogies:
    """Shifts a noun's vector to another level, as king - man + woman, and takes the words there."""

    def __init__(self, oracle: Oracle, similarity: float) -> None:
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
            poles = [attribute.pole(own).lower() for own in (level, other)]
            if all(own in vectors for own in (word, *poles)):
                cosines = vectors.cosines(vectors[word] - vectors[poles[0]] + vectors[poles[1]])
                for own in attribute.kin(row):
                    there = vectors.number.get(rows[own][other].lower())
                    if there is not None and cosines[there] >= self._similarity:
                        found[rows[own][level]] = None
            self._known[row, level] = [own for own in found if own.lower() != word]
        return self._known[row, level]
