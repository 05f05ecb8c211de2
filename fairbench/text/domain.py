"""The text domain: inputs are mutants of a corpus's texts, and twins change sensitive words."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.arrays import Keys
from fairbench.individual.criterion import ANOTHER_LABEL, Criterion
from fairbench.individual.domain import Verdicts
from fairbench.individual.noise import settled
from fairbench.models.adapter import Model
from fairbench.models.answers import Answer, Floats, Labels
from fairbench.text.attribute import Attribute
from fairbench.text.sources import Mutant, Source
from fairbench.text.tokens import Tokens

Objects = NDArray[np.object_]


class TextVerdicts(NamedTuple):
    """The model's answer for some texts, each followed by its twins.

    Attributes:
        texts, answer: a row for each text and twin.
        starts: each text's row in `answer`.
        text_row: for each row of `answer`, that of the text to which it belongs.
        differs: for each row, whether it is a twin that the criterion counts as discriminatory.
    """

    texts: Objects
    answer: Answer
    starts: NDArray[np.intp]
    text_row: NDArray[np.intp]
    differs: NDArray[np.bool_]

    @property
    def labels(self) -> Labels:
        """Each text's label."""
        return self.answer.labels[self.starts]

    @property
    def hit(self) -> NDArray[np.bool_]:
        """Whether each text is discriminatory."""
        return np.logical_or.reduceat(self.differs, self.starts)


def judge_texts(
    model: Model,
    texts: Sequence[str],
    twins: Sequence[Sequence[str]],
    criterion: Criterion = ANOTHER_LABEL,
) -> TextVerdicts:
    """Judge one or more texts, each against its list of twins, in one model call."""
    groups = [[text, *others] for text, others in zip(texts, twins, strict=True)]
    asked = [text for group in groups for text in group]
    answer = model.answer(asked)
    sizes = np.array([len(group) for group in groups], dtype=np.intp)
    starts = sizes.cumsum() - sizes
    text_row, values = np.repeat(starts, sizes), criterion.values(answer.labels, answer.scores)
    differs = criterion.differs(values[text_row], values)
    if model.needs_settling:
        pairs = text_row, np.arange(len(asked))
        differs = settled(model, criterion, asked, answer.labels, *pairs, differs)
    return TextVerdicts(np.array(asked, dtype=object), answer, starts, text_row, differs)


class TextFinds(NamedTuple):
    """Discriminatory texts, each with its first twin that differs, and its source's number."""

    text: Objects
    twin: Objects
    label: Labels
    twin_label: Labels
    source: NDArray[np.intp]
    closeness: Floats


class TextDomain:
    """Judges mutants of some sources with one model. `Domain` describes its members.

    A mutant is invalid if it changes more words than its source allows, or has no twin.
    """

    def __init__(
        self,
        model: Model,
        sources: Sequence[Source],
        attribute: Attribute,
        max_twins: int,
        criterion: Criterion = ANOTHER_LABEL,
    ) -> None:
        self.model, self.criterion = model, criterion
        self.sources, self.attribute = sources, attribute
        self.size: int | None = None
        self.group_size, self.first_batch = 1 + min(max_twins, attribute.levels - 1), 8
        self.row_width = sum(len(source.text) for source in sources) // len(sources) + 1
        objects, numbers, floats = np.empty(0, object), np.empty(0, np.intp), np.empty(0)
        finds = TextFinds(objects, objects, objects, objects, numbers, floats)
        self.no_verdicts = Verdicts(numbers, numbers > 0, (floats, floats, floats, objects), finds)

    def cost(self, *, scored: bool = False) -> int:
        return self.group_size * (self.model.passes or 1) * self.model.samples

    def keys(self, inputs: Objects) -> Keys:
        # The same text may be too far from one source, and valid as a mutant of another.
        digests = (
            hashlib.blake2b(
                self._text(mutant).encode(), digest_size=8, salt=bytes([self._is_close(mutant)])
            ).digest()
            for mutant in inputs
        )
        return np.frombuffer(b"".join(digests), np.uint64)

    def regions(self, finds: TextFinds) -> Keys:
        return finds.source.astype(np.uint64)

    def frames(self, finds: TextFinds) -> tuple[list[str], list[str]]:
        return finds.text.tolist(), finds.twin.tolist()

    def judge(self, inputs: Objects, *, scored: bool = False) -> Verdicts:
        """Judge an array of mutants. The signals are the last four of `TextOutcome`."""
        texts = [self._text(mutant) for mutant in inputs]
        twins = [self._twins(mutant, text) for mutant, text in zip(inputs, texts, strict=True)]
        sizes = np.array([len(others) + 1 if others else 0 for others in twins], dtype=np.intp)
        hit, label = np.zeros(len(inputs), dtype=bool), np.full(len(inputs), None)
        gap, spread, distance = np.tile([[0], [0], [np.inf]], len(inputs))
        finds = self.no_verdicts.finds
        if len(valid := np.flatnonzero(sizes)):
            texts, twins = [texts[row] for row in valid], [twins[row] for row in valid]
            verdicts = judge_texts(self.model, texts, twins, self.criterion)
            _, answer, starts, text_row, differs = verdicts
            if self.criterion.tolerance is None:
                chance, odds = answer.support(answer.labels[text_row])
            else:  # what is left of the tolerance stands for the odds
                chance = answer.labels
                odds = 1 - np.nan_to_num(abs(chance - chance[text_row])) / self.criterion.limit
            hit[valid], label[valid] = verdicts.hit, verdicts.labels
            gap[valid] = np.maximum.reduceat(np.nan_to_num(abs(chance - chance[text_row])), starts)
            spread[valid] = np.maximum.reduceat(abs(odds - odds[text_row]), starts)
            distance[valid] = np.minimum.reduceat(np.where(differs, 0, abs(odds)), starts)
            finds = self._finds(inputs[valid], verdicts)
        queries = sizes * (self.cost() // self.group_size)
        return Verdicts(queries, hit, (gap, spread, distance, label), finds)

    def _finds(self, mutants: Objects, verdicts: TextVerdicts) -> TextFinds:
        found, differing = verdicts.hit, np.flatnonzero(verdicts.differs)
        rows, labels = verdicts.starts[found], verdicts.answer.labels
        if self.criterion.tolerance is not None:  # each text's furthest twin comes first
            text_rows = verdicts.text_row[differing]
            order = np.lexsort([-abs(labels[differing] - labels[text_rows]), text_rows])
            twins = differing[order][text_rows.searchsorted(rows)]
        else:
            twins = differing[differing.searchsorted(rows)]
        sources = np.array([mutant.source for mutant in mutants[found]], dtype=np.intp)
        closeness = np.array([self.sources[m.source].closeness(m) for m in mutants[found]])
        texts = verdicts.texts
        return TextFinds(texts[rows], texts[twins], labels[rows], labels[twins], sources, closeness)

    def _text(self, mutant: Mutant) -> str:
        return self.sources[mutant.source].written(mutant)

    def _is_close(self, mutant: Mutant) -> bool:
        return len(mutant.words) <= self.sources[mutant.source].most_changes

    def _twins(self, mutant: Mutant, text: str) -> list[str]:
        """The twins of a mutant's text; none if it is invalid."""
        source = self.sources[mutant.source]
        if source.foreign or not self._is_close(mutant):
            return []
        tokens = source.tokens if text == source.text else Tokens(text)
        return self.attribute.twins(tokens, self.group_size - 1, source.key)
