"""What `flips` and `search` both return: inputs, each with a twin that is treated otherwise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Lead, Table
from fairbench.core.errors import InputError
from fairbench.core.messages import Message, Parameter
from fairbench.core.ranges import Count
from fairbench.core.result import Result
from fairbench.core.settings import checked
from fairbench.core.wording import amount, plural, words
from fairbench.individual.arrays import Positions
from fairbench.individual.criterion import uncounted_decisions
from fairbench.models.answers import is_answer
from fairbench.tables.dataset import Dataset
from fairbench.tables.decision_words import DecisionWords

_SHOWN_PAIRS, _SHOWN_CHANGES = 5, 6


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PairsResult(Result):
    """Discriminatory inputs and their twins.

    Attributes:
        tests: the inputs judged.
        found: those for which some twin gets another label, or a score beyond the `tolerance`.
        queries: every row given to the model.
        inputs, twins: aligned frames with the columns of `data.features`. Each twin is the one
            with another label that changes the fewest protected attributes. Under a tolerance, it
            is the one whose score is furthest off.
        labels, twin_labels: the model's decisions for them; under a tolerance, its scores.
        favorable: the decisions that a person wants; none if that is unknown, or in doubt.
        real: whether each input is a row of the table, rather than a generated one.
        ids: the Dataset's `id` of each real input, if it has that column; of equal rows, a search
            names the first. A generated input has a missing one.
        caveat: what the headline says first, when twins cannot tell much about this model.
        unanswered: the tests without a pair in which a prompted model gave the input or a twin no
            answer. An answer against none is a pair, except under a tolerance.
        unsettled: the tests whose twins differed, but perhaps only by the model's noise.
    """

    tests: int
    found: int
    queries: int
    inputs: pd.DataFrame
    twins: pd.DataFrame
    labels: pd.Series
    twin_labels: pd.Series
    favorable: tuple[Any, ...] = ()
    real: pd.Series | None = None
    ids: pd.Series | None = None
    caveat: str = ""
    unanswered: int = 0
    unsettled: int = 0

    @property
    def open_text(self) -> str:
        """What a headline adds about the twins that the count of pairs leaves open."""
        text = uncounted_decisions(self.settings)
        if self.unanswered:
            text += f" In {plural(self.unanswered, 'test')} an answer was lacking, so twins could "
            text += "not be compared."
        if self.unsettled:
            text += f" In {plural(self.unsettled, 'test')} twins differed, but were not shown to "
            text += "differ beyond the model's own noise."
        return text

    @property
    def one_sided_text(self) -> str:
        """What a headline adds about the pairs of an answer and none."""
        count = int((is_answer(self.labels) != is_answer(self.twin_labels)).sum())
        return f" In {plural(count, 'pair')}, only one twin got an answer." * bool(count)

    @property
    def ratio(self) -> float:
        """found / tests; NaN before the first test."""
        return self.found / self.tests if self.tests else float("nan")

    @property
    def tolerance(self) -> float | None:
        """How far apart scores may lie; None where decisions were compared."""
        return self.settings.get("tolerance")

    @property
    def differences(self) -> pd.Series:
        """Under a tolerance, each twin's score minus its input's."""
        if self.tolerance is None:
            raise InputError("Decisions have no differences. Pass ", Parameter("tolerance"), ".")
        return (self.twin_labels.astype(float) - self.labels.to_numpy(float)).rename("difference")

    @property
    def by_change(self) -> pd.DataFrame:
        """Under a tolerance, each change's `pairs`, and their `mean` and `largest` difference."""
        by = self.differences.groupby(self.changes().array, observed=True)
        table = by.agg(pairs="size", mean="mean", low="min", largest="max").rename_axis("change")
        table["largest"] = table["largest"].where(table["largest"] >= -table["low"], table["low"])
        return table.drop(columns="low").sort_values("pairs", ascending=False, kind="stable")

    @checked
    def largest(self, n: Annotated[int, Count(0)] = 1) -> pd.DataFrame:
        """Under a tolerance, the `n` pairs whose scores lie furthest apart, as in `pairs`."""
        return self.pairs_at(self.by_size()[:n])

    def by_size(self) -> Positions:
        """The pairs' positions, from the largest difference to the smallest."""
        return np.argsort(-self.differences.abs().to_numpy(), kind="stable")

    def changes(self) -> pd.Series:
        """What each twin changes, as categories such as "sex: F → M"."""
        names, protected = list(self.inputs.columns), self.settings.get("protected", ())
        if all(name in names for name in protected):  # not so for a one-hot attribute
            names = [name for name in names if name in protected]
        sides = [(f"{name}: ", self.inputs[name], self.twins[name]) for name in names]
        return spelled_changes(sides, len(self.inputs))

    @checked
    def pairs(
        self, n: Annotated[int, Count(0)] = 10, start: Annotated[int, Count(0)] = 0
    ) -> pd.DataFrame:
        """`n` pairs for reading, one a row: what changes, both decisions, who, and the input."""
        return self.pairs_at(np.arange(start, min(start + n, self.found)))

    @checked
    def to_dict(self, max_pairs: Annotated[int | None, Count(0)] = 100) -> dict[str, Any]:
        """The result as values that `json.dumps` takes, with its first pairs; None keeps all."""
        by_pair = (name for name, part in vars(self).items() if isinstance(part, pd.Series))
        kept = {n: getattr(self, n).iloc[:max_pairs] for n in ("inputs", "twins", *by_pair)}
        return self._as_dict(**kept, index=kept["inputs"].index, **self._derived())

    def _derived(self) -> dict[str, Any]:
        """The properties that `to_dict` lists beside the fields."""
        if self.tolerance is None:
            return {"ratio": self.ratio}
        largest = self.differences.abs().max()
        sizes = {"largest_difference": largest, "by_change": self.by_change.reset_index()}
        return {"ratio": self.ratio} | sizes

    def pairs_at(self, positions: np.ndarray[Any, Any]) -> pd.DataFrame:
        """As `pairs`, for the pairs at these positions."""
        parts = self.inputs, self.twins, self.labels, self.twin_labels
        ids, real = (None if part is None else part.iloc[positions] for part in self.who())
        picked = (part.iloc[positions] for part in parts)
        return side_by_side(*picked, said=DecisionWords.of(self), ids=ids, real=real)

    def who(self) -> tuple[pd.Series | None, pd.Series | None]:
        """`ids` and `real`, as far as they are shown beside the pairs."""
        return self.ids, self.real

    def blocks(self, *, examples: bool = True) -> list[Block]:
        return [
            Lead(self.headline),
            *self.detail_blocks(),
            *([*self._sizes(), *self._examples()] if examples else []),
            *self.notes,
        ]

    def _sizes(self) -> list[Block]:
        if self.tolerance is None or not self.found:
            return []
        shown = (changes := self.by_change).head(_SHOWN_CHANGES)
        table = {
            "change": shown.index.tolist(),
            "pairs": shown["pairs"].map("{:,}".format).tolist(),
        }
        table |= {name: [amount(x, signed=True) for x in shown[name]] for name in shown.iloc[:, 1:]}
        title = f"The twin's {self.settings['score']} minus the input's"
        if len(shown) < len(changes):
            title += f", for {len(shown)} of {len(changes):,} changes"
        return [Table(f"{title}:", pd.DataFrame(table))]

    def _examples(self) -> list[Block]:
        """A few pairs from across the result, since neighbors in it tend to be alike."""
        if not self.found:
            return []
        positions = np.linspace(0, self.found - 1, min(_SHOWN_PAIRS, self.found)).astype(int)
        if self.tolerance is not None:
            positions = self.by_size()[np.arange(len(positions)) * self.found // len(positions)]
        return [Table(self._title(len(positions)), self.pairs_at(positions))]

    def _title(self, shown: int) -> str:
        order = "" if self.tolerance is None else ", the largest first"
        rest = Parameter("inputs", python="all are in .inputs and .twins")
        some = Message(f"{shown} of the pairs{order} (", rest, "):")
        return some if self.found > shown else f"Pairs{order}:"


def people_of(
    data: Dataset,
    inputs: pd.DataFrame,
    candidates: Positions | slice = slice(None),
    rows: Positions | slice = slice(None),
) -> dict[str, Any]:
    """The fields `real` and `ids` for generated inputs, some of which may equal a row of the table.

    Args:
        candidates, rows: the only inputs and rows that can be equal, where the caller knows that.
    """
    of_inputs, of_rows = (
        pd.Index(pd.util.hash_pandas_object(frame, index=False))
        for frame in (inputs.iloc[candidates], data.features.iloc[rows])
    )
    first = ~of_rows.duplicated()
    distinct, positions = np.arange(len(data))[rows][first], np.full(len(inputs), -1)
    positions[candidates] = np.append(distinct, -1).take(of_rows[first].get_indexer(of_inputs))
    real, ids = pd.Series(positions >= 0, inputs.index, name="real"), None
    if data.ids is not None:  # as objects, or a missing value would turn long numbers into floats
        ids = data.ids.take(positions).astype(object).set_axis(inputs.index).where(real, None)
    return {"real": real, "ids": ids}


def origins(real: pd.Series) -> pd.Series:
    """The column that tells real people from generated inputs."""
    return pd.Series(np.where(real, "real", "generated"), real.index, name="origin")


def side_by_side(
    inputs: pd.DataFrame,
    twins: pd.DataFrame,
    labels: pd.Series,
    twin_labels: pd.Series,
    *,
    said: DecisionWords,
    ids: pd.Series | None = None,
    real: pd.Series | None = None,
) -> pd.DataFrame:
    """Pairs for reading, one a row: what changes, both decisions, who it is, and the input."""
    cells = zip(inputs.astype(object).to_numpy(), twins.astype(object).to_numpy(), strict=True)
    changes = [
        ", ".join(
            f"{name}: {words(mine)} → {words(theirs)}"
            for name, mine, theirs in zip(inputs.columns, row, twin, strict=True)
            if words(mine) != words(theirs)
        )
        for row, twin in cells
    ]
    decisions = list(map(said.change, labels, twin_labels))
    shown = inputs.copy()
    if ids is not None:
        named = ids if real is None else ids.where(real.to_numpy(), "")
        shown.insert(0, ids.name, named.array, allow_duplicates=True)
    if real is not None:
        shown.insert(0, "origin", origins(real).array, allow_duplicates=True)
    for name, column in (("score" if said.scored else "decision", decisions), ("change", changes)):
        shown.insert(0, name, column, allow_duplicates=True)
    return shown


def spelled_changes(
    columns: Sequence[tuple[str, pd.Series, pd.Series]],
    count: int,
    said: Callable[[Any], str] = words,
) -> pd.Series:
    """Words for how aligned columns differ. Each distinct difference is spelled once."""
    kinds, unchanged = np.zeros(count, dtype=np.intp), -1
    parts = []
    for prefix, mine, theirs in columns:
        codes, values = pd.factorize(pd.concat([mine, theirs]), use_na_sentinel=False)
        before, after = codes.reshape(2, count)
        moves = np.where(before == after, unchanged, before * len(values) + after)
        move, distinct = pd.factorize(moves)
        kinds = pd.factorize(kinds * len(distinct) + move)[0]
        parts.append((prefix, before, after, list(map(said, values))))
    names = [
        ", ".join(
            f"{prefix}{spelled[before[row]]} → {spelled[after[row]]}"
            for prefix, before, after, spelled in parts
            if before[row] != after[row]
        )
        for row in pd.Series(kinds).drop_duplicates().index
    ]
    codes, distinct = pd.factorize(pd.Series(names, dtype=object))
    return pd.Series(pd.Categorical.from_codes(codes.take(kinds), distinct))
