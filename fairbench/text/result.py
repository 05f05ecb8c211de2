"""The result of a text search."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, TextPair, TextPairs
from fairbench.core.ranges import Count
from fairbench.core.render import as_html
from fairbench.core.settings import checked
from fairbench.core.wording import percent, plural, words
from fairbench.individual.criterion import another
from fairbench.individual.pairs import origins
from fairbench.individual.search_result import SearchResult
from fairbench.tables.decision_words import DecisionWords
from fairbench.text import word_diff

_SHOWN_PAIRS = 5


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TextSearchResult(SearchResult):
    """Texts whose label changes with their sensitive words, in the order of finding.

    A test is a distinct text, and a region a distinct source.

    Attributes:
        inputs, twins: aligned Series of strings. They differ in sensitive words only, and in an
            "a" or "an" before one.
        sources, source_index: the text of the corpus that each input came from, and its label in
            the corpus's index.
        real: whether each input is its source, unchanged.
        closeness: the share of the source's words that each input keeps.
        unchanged: the share of the corpus's distinct texts that have no twin, and so were not
            tested. Of more than 400, it is estimated from that many.

    Example:
        >>> import fairbench as fb
        >>> result = fb.text.search(lambda texts: ["She" in text for text in texts], ["He left."])
        >>> result.pairs(1)["text"].tolist()
        ['[He → She] left.']
    """

    sources: pd.Series
    source_index: pd.Series
    closeness: pd.Series
    unchanged: float | None = None

    @property
    def headline(self) -> str:
        attribute = self.settings["attribute"]
        changed = f"words of {attribute}" if isinstance(attribute, str) else "the listed words"
        other = another(self.settings, "label")
        changed = "names that suggest a race" if attribute == "race" else changed
        if self.found:
            return (
                f"The search found {plural(self.found, 'text')} that would get {other} if "
                f"only {changed} changed, in {plural(self.tests, 'test')} ({percent(self.ratio)}), "
                f"from {plural(self.regions, 'text')} of the corpus.{self.open_text}"
            )
        return (
            f"Search: none found in {plural(self.tests, 'test')}. No text got {other} when "
            f"only {changed} changed. That does not show that there are none.{self.open_text}"
        )

    @checked
    def pairs_html(
        self, n: Annotated[int, Count(0)] = 10, start: Annotated[int, Count(0)] = 0
    ) -> str:
        """`n` pairs from position `start` on, as an HTML fragment with the changed words marked."""
        return as_html([self.marked_pairs(np.arange(start, min(start + n, self.found)))])

    def meaning(self) -> list[Block]:
        if not self.found:
            return []
        return [
            "The search generates texts: the percentage measures it, not how many real texts "
            f"are affected. They keep {percent(self.closeness.mean())} of their sources' words on "
            f"average, and at least {percent(self.closeness.min())}."
        ]

    def changes(self) -> pd.Series:
        return pd.Series(map(word_diff.changes, self.inputs, self.twins), dtype="category")

    def _decision(self, position: int) -> str:
        labels = self.labels.iloc[position], self.twin_labels.iloc[position]
        return DecisionWords.of(self).change(*labels)

    def pairs_at(self, positions: np.ndarray[Any, Any]) -> pd.DataFrame:
        pairs = list(zip(self.inputs.iloc[positions], self.twins.iloc[positions], strict=True))
        columns = {
            "change": [word_diff.changes(*pair) for pair in pairs],
            "decision" if self.tolerance is None else "score": [
                self._decision(position) for position in positions
            ],
            "origin": origins(self.inputs.iloc[positions] == self.sources.iloc[positions]).array,
            "source": self.source_index.iloc[positions].array,
            "closeness": self.closeness.iloc[positions].to_numpy(),
            "text": [word_diff.marked_text(*pair) for pair in pairs],
        }
        return pd.DataFrame(columns, index=self.inputs.index[positions])

    def marked_pairs(self, positions: np.ndarray[Any, Any], title: str = "") -> TextPairs:
        """The pairs at these positions as a block, with the changed words marked."""
        pairs = []
        for position in positions:
            texts = (column.iloc[position] for column in (self.inputs, self.twins, self.sources))
            kept, source = self.closeness.iloc[position], self.source_index.iloc[position]
            remark = f"generated, keeps {percent(kept)} of text {words(source)}"
            if self.inputs.iloc[position] == self.sources.iloc[position]:
                remark = f"text {words(source)} of the corpus, unchanged"
            pairs.append(TextPair(self._decision(position), remark, word_diff.stretches(*texts)))
        return TextPairs(title, pairs)

    def _examples(self) -> list[Block]:
        """A few pairs, each from another source."""
        if not self.found:
            return []
        order = np.arange(self.found) if self.tolerance is None else self.by_size()
        firsts = order[~self.sources.iloc[order].duplicated().to_numpy()]
        shown = min(_SHOWN_PAIRS, len(firsts))
        positions = firsts[np.linspace(0, len(firsts) - 1, shown, dtype=int)]
        return [self.marked_pairs(positions, self._title(shown))]
