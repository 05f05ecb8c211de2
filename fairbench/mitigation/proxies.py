"""Proxies: the columns that reveal a protected attribute, and how much a model leans on them."""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report
from fairbench.core.wording import words
from fairbench.mitigation.rows import Floats, Positions, folds
from fairbench.models.adapter import Model
from fairbench.models.answers import Labels
from fairbench.tables.bins import binned
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset

_MOST_ROWS = 20_000  # that are read; a larger table is sampled
_ASKED_ROWS = 4_000
_MOST_COLUMNS = 5  # named for each attribute
_MOST_GROUPS = 64  # the largest, of which every pair is judged
_NUMBER_BINS, _CATEGORY_BINS = 10, 64
_FEW_ROWS = 10
_LEAST_REVEALED = 0.1
_STANDARD_ERRORS = 3

_Swap = tuple[Column, Positions]  # a column, and for each row the row whose value it takes


def proxies(
    model: Any, data: Dataset, *, max_seconds: float | None = None, seed: int = 0
) -> pd.DataFrame:
    """The columns that reveal each protected attribute beyond chance, the most revealing first.

    Args:
        model: None leaves `leans` empty.

    Returns:
        A row for each `attribute` and `column`, at most five columns an attribute, with:
        reveals: how well the column alone tells two of the attribute's groups apart, on rows that
            the guess was not fitted on. It is balanced accuracy, scaled from 0 (chance) to 1.
        clue: the value that says most between those two, and the group that it points to.
        leans: the share of decisions that change when each group's values in this column are made
            to look like everybody else's, by changing as few rows as that takes. NaN where the
            time ran out. The same seed changes the same rows for every model.
    """
    run = Run(max_seconds)
    adapted = None if model is None else Model(model, data)
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data))[:_MOST_ROWS]
    features = data.features.take(rows).reset_index(drop=True)
    columns = [data.space.columns[place] for place in data.space.unprotected]
    bins = [binned(c, features, _NUMBER_BINS if c.numeric else _CATEGORY_BINS) for c in columns]

    found, swaps = [], []
    for attribute, values in data.groups.take(rows).items():
        member, groups = pd.factorize(values, use_na_sentinel=False)
        fold = folds(member, 5, rng)
        judged = [(*_revealed(codes, member, fold), place) for place, codes in enumerate(bins)]
        for reveals, *pair, place in sorted(judged, key=lambda each: -each[0])[:_MOST_COLUMNS]:
            if reveals >= _LEAST_REVEALED:
                column, codes = columns[place], bins[place]
                names = {group: words(groups[group]) for group in pair}
                clue = _clue(column.values(features), codes, member, names)
                found.append([attribute, column.name, reveals, clue])
                swaps.append((column, _donors(codes, member, rng)))
    table = pd.DataFrame(found, columns=["attribute", "column", "reveals", "clue"])
    table["leans"] = _leanings(adapted, data, features, swaps, run) if adapted and found else np.nan
    return table.astype({"reveals": float, "leans": float})


def _counts(bins: Positions, member: Positions, shape: tuple[int, int]) -> Floats:
    """People by group and bin."""
    counts = np.bincount(member * shape[1] + bins, minlength=shape[0] * shape[1])
    return counts.reshape(shape).astype(np.float64)


def _shares(counts: Floats) -> Floats:
    return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


def _revealed(bins: Positions, member: Positions, fold: Positions) -> tuple[float, int, int]:
    """How well the bins tell two groups apart, for the two that they most surely do; and those.

    That is cross-validated balanced accuracy, scaled from 0 to 1; 0 if chance could explain it.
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


def _clue(cells: pd.Series, bins: Positions, member: Positions, names: dict[int, str]) -> str:
    """The values that say most between the two named groups. None that few people share."""
    counts = _counts(bins, member, (member.max() + 1, bins.max() + 1))[list(names)]
    shares = _shares(counts)
    excess = (shares - shares[::-1]) * (counts >= _FEW_ROWS)
    excess = excess[:, : _CATEGORY_BINS - 1]  # the last bin mixes the rare categories
    side, place = np.unravel_index(excess.argmax(), excess.shape)
    if excess[side, place] <= 0:
        return ""
    values = cells[bins == place]
    value = words(values.iloc[0])
    if values.nunique() > 1:
        middle = (bins < place).mean() + (bins == place).mean() / 2
        value = f"a {('low', 'middling', 'high')[int(3 * middle)]} value"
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


def _leanings(
    model: Model, data: Dataset, features: pd.DataFrame, swaps: list[_Swap], run: Run
) -> list[float]:
    """For each swap, the share of decisions that it changes; NaN if the run ended before."""
    pacer, people = Pacer(run, features.shape[1]), features.iloc[:_ASKED_ROWS]

    def decided(frame: pd.DataFrame) -> Labels:
        parts, done = [], 0
        while done < len(frame):
            run.check()
            batch = frame.iloc[done : done + pacer.rows].reset_index(drop=True)
            with pacer.timing(len(batch)):
                parts.append(model.predict(batch))
            done += len(batch)
        return np.concatenate(parts) if parts else np.empty(0)

    is_read = [not set(column.parts).isdisjoint(model.columns) for column, _ in swaps]
    leanings = [np.nan if read else 0.0 for read in is_read]
    with run.until_stopped():
        before = decided(people)
        for number in np.flatnonzero(is_read).tolist():
            report("proxies", number / len(swaps))
            column, donors = swaps[number]
            moved = np.flatnonzero(donors[: len(people)] != np.arange(len(people)))
            swapped = people.take(moved)
            for part in column.parts:
                swapped[part] = features[part].take(donors[moved]).set_axis(swapped.index)
            valid = data.space.allows(swapped)
            changed = decided(swapped[valid]) != before[moved[valid]]
            leanings[number] = np.count_nonzero(changed) / len(people)
    return leanings
