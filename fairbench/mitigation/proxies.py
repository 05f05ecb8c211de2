"""Proxies: the columns that reveal a protected attribute, and how much a model leans on them."""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report
from fairbench.core.wording import words
from fairbench.group.counting import batches_of
from fairbench.mitigation.rows import Bools, Floats, Positions, folds
from fairbench.models.adapter import Model
from fairbench.models.answers import Labels
from fairbench.tables.bins import binned
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset
from fairbench.tables.people import least_rows, public_values

_MOST_ROWS = 20_000  # that are read; a larger table is sampled
_ASKED_ROWS = 4_000
_MOST_COLUMNS = 5  # named for each attribute
_MOST_GROUPS = 64  # the largest, of which every pair is judged
_NUMBER_BINS, _CATEGORY_BINS = 10, 64
_FEW_ROWS = 10
_LEAST_REVEALED = 0.1
_STANDARD_ERRORS = 3


class Proxies:
    """The columns that reveal each protected attribute beyond chance, the most revealing first.

    A column *reveals* as much as it alone tells two groups apart, on rows that the guess was not
    fitted on: balanced accuracy, scaled from 0 (chance) to 1. Every pair among the 64 largest
    groups of 10 rows or more is judged, and the one furthest beyond chance counts. A column is
    named from 0.1, and three standard errors above chance; more where there are more pairs.

    Args:
        known: the `table` of other rows. Its columns are named here too, even where these rows are
            too few to show what they reveal.

    Attributes:
        table: a row for each `attribute` and `column`, at most five an attribute, with `reveals`
            and a `clue`: the value that says most, if 10 people share it, and the group that it
            points to.
        columns: the column of each of its rows.
    """

    def __init__(self, data: Dataset, seed: int, known: pd.DataFrame | None = None) -> None:
        rng = np.random.default_rng(seed)
        rows = rng.permutation(len(data))[:_MOST_ROWS]
        features = data.features.take(rows).reset_index(drop=True)
        columns = [data.space.columns[place] for place in data.space.unprotected]
        bins = [binned(c, features, _NUMBER_BINS if c.numeric else _CATEGORY_BINS) for c in columns]
        self._rows, self._people = rows[:_ASKED_ROWS], features.iloc[:_ASKED_ROWS]
        self.columns: list[Column] = []
        self._swapped: list[pd.DataFrame] = []

        found: list[list[Any]] = []
        members: dict[Any, Positions] = {}

        def add(row: list[Any], place: int) -> None:
            donors = _donors(bins[place], members[row[0]], rng)[:_ASKED_ROWS]
            swapped = _swapped(features, columns[place], donors)
            found.append(row)
            self.columns.append(columns[place])
            self._swapped.append(swapped[data.space.allows(swapped)])

        for attribute, values in data.groups.take(rows).items():
            member, groups = pd.factorize(values, use_na_sentinel=False)
            members[attribute], fold = member, folds(member, 5, rng)
            judged = [(*_revealed(codes, member, fold), place) for place, codes in enumerate(bins)]
            for reveals, *pair, place in sorted(judged, key=lambda each: -each[0])[:_MOST_COLUMNS]:
                if reveals >= _LEAST_REVEALED:
                    column, codes = columns[place], bins[place]
                    names = {group: words(groups[group]) for group in pair}
                    clue = _clue(column, features, codes, member, names, data)
                    add([attribute, column.name, reveals, clue], place)
        places = {column.name: place for place, column in enumerate(columns)}
        for row in [] if known is None else known.to_numpy().tolist():
            if row[1] in places and all(row[:2] != named[:2] for named in found):
                add(row, places[row[1]])
        table = pd.DataFrame(found, columns=["attribute", "column", "reveals", "clue"])
        self.table = table.astype({"reveals": float})

    def changes(self, model: Model, run: Run, among: Bools | None = None) -> Floats:
        """By sampled row and proxy, 1 if a swap changes the decision; NaN if not reached.

        A swap makes each group's values in that column look like everybody else's, by changing as
        few rows as that takes. The same seed changes the same rows for every model.

        Args:
            among: the rows of the table to ask about, if not all.
        """
        asked = np.ones(len(self._rows), dtype=bool) if among is None else among[self._rows]
        is_read = np.array([not set(c.parts).isdisjoint(model.columns) for c in self.columns], bool)
        changes = np.tile(np.where(is_read, np.nan, 0.0), (len(asked), 1))
        numbers = np.flatnonzero(is_read).tolist()
        if not numbers:
            return np.asarray(changes[asked])
        frames = [self._people, *(self._swapped[number] for number in numbers)]
        frames = [frame[asked[frame.index]] for frame in frames]
        inputs = pd.concat(frames)
        labels = _decided(model, inputs, run, announced=among is None)
        before = np.empty(len(asked), dtype=object)
        for number, end, frame in zip(
            [None, *numbers], np.cumsum([len(frame) for frame in frames]), frames, strict=True
        ):
            if end > len(labels):
                break
            decided = labels[end - len(frame) : end]
            if number is None:
                before[frame.index] = decided
            else:
                changes[:, number] = 0
                changes[frame.index, number] = decided != before[frame.index]
        return np.asarray(changes[asked])


def _decided(model: Model, inputs: pd.DataFrame, run: Run, *, announced: bool) -> Labels:
    """The labels of as many of the first inputs as the run has time for."""
    pacer = Pacer(run, inputs.shape[1]) if announced else Pacer(run, inputs.shape[1], first=2**13)
    parts = [np.empty(0, dtype=object)]
    with run.until_stopped():
        for batch in batches_of(len(inputs), pacer, run):
            if announced:
                report("proxies", batch.start / len(inputs))
            parts.append(model.predict(inputs.iloc[batch].reset_index(drop=True)).astype(object))
    return np.concatenate(parts)


def _counts(bins: Positions, member: Positions, shape: tuple[int, int]) -> Floats:
    """People by group and bin."""
    counts = np.bincount(member * shape[1] + bins, minlength=shape[0] * shape[1])
    return counts.reshape(shape).astype(np.float64)


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def _revealed(bins: Positions, member: Positions, fold: Positions) -> tuple[float, int, int]:
    """The two groups that the bins most surely tell apart: how well they do, and the two groups.

    How well is cross-validated balanced accuracy, scaled from 0 to 1; 0 if within chance.
    """
    from scipy.special import ndtr, ndtri

    shape, sizes = (member.max() + 1, bins.max() + 1), np.bincount(member)
    large = np.flatnonzero(sizes >= _FEW_ROWS)
    large = np.sort(large[np.argsort(-sizes[large], kind="stable")[:_MOST_GROUPS]])
    if len(large) < 2:
        return 0.0, 0, 0
    first, second = (large[places] for places in np.triu_indices(len(large), 1))
    reveals = np.zeros(len(first))
    for held in (fold == number for number in np.unique(fold)):
        trained = _shares(_counts(bins[~held], member[~held], shape))
        tested = _counts(bins[held], member[held], shape) / np.maximum(sizes, 1)[:, None]
        guessed_first = trained[first] >= trained[second]
        reveals += ((tested[first] - tested[second]) * guessed_first).sum(axis=1)
    errors = -ndtri(ndtr(-_STANDARD_ERRORS) / len(first))  # more pairs, more chances of a fluke
    beyond_chance = reveals - errors * np.sqrt(1 / sizes[first] + 1 / sizes[second]) / 2
    best = np.where(reveals >= _LEAST_REVEALED, beyond_chance, -1).argmax()
    return float(reveals[best]) * bool(beyond_chance[best] > 0), first[best], second[best]


def _clue(
    column: Column,
    rows: pd.DataFrame,
    bins: Positions,
    member: Positions,
    names: dict[int, str],
    data: Dataset,
) -> str:
    """The values that say most between the two named groups. None that few people share."""
    counts = _counts(bins, member, (member.max() + 1, bins.max() + 1))[list(names)]
    shares, least = _shares(counts), max(_FEW_ROWS, least_rows(data))
    excess = (shares - shares[::-1]) * (counts >= least)
    excess = excess[:, : _CATEGORY_BINS - 1]  # the last bin mixes the rare categories
    side, place = np.unravel_index(excess.argmax(), excess.shape)
    if excess[side, place] <= 0 or counts.sum(axis=1).min() < least:
        return ""
    values = column.values(rows)[bins == place]
    value = words(values.iloc[0])
    if values.nunique() > 1:
        middle = (bins < place).mean() + (bins == place).mean() / 2
        value = f"a {('low', 'middling', 'high')[int(3 * middle)]} value"
    elif not values.isin(public_values(column, data)).all():
        return ""
    suggested, other = np.roll(list(names.values()), side)
    return f"{value} suggests {suggested}" + (f" rather than {other}" if member.max() > 1 else "")


def _donors(bins: Positions, member: Positions, rng: np.random.Generator) -> Positions:
    """For each row, the row whose value it takes: itself, or somebody of another group.

    A group keeps what it has in common with the others, and its excess moves to the bins where it
    falls short of them (a maximal coupling of the two distributions).
    """
    counts = _counts(bins, member, (member.max() + 1, bins.max() + 1))
    inside, outside = _shares(counts), _shares(counts.sum(axis=0) - counts)
    moves = rng.random(len(bins)) * inside[member, bins] > outside[member, bins]
    donors = np.arange(len(bins))
    for group in np.unique(member[moves]):
        short = np.maximum(outside[group] - inside[group], 0) / np.maximum(outside[group], 1e-300)
        chances = short[bins] * (member != group)
        takers = moves & (member == group)
        donors[takers] = rng.choice(len(bins), takers.sum(), p=chances / chances.sum())
    return donors


def _swapped(features: pd.DataFrame, column: Column, donors: Positions) -> pd.DataFrame:
    """The rows whose donor is somebody else, with the donor's value in `column`."""
    moved = np.flatnonzero(donors != np.arange(len(donors)))
    swapped = features.take(moved)
    for part in column.parts:
        swapped[part] = features[part].take(donors[moved]).set_axis(swapped.index)
    return swapped
