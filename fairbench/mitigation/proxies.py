"""Proxies: the columns that reveal a protected attribute, and how much a model leans on them."""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.pacing import Pacer
from fairbench.core.run import Run, report
from fairbench.core.wording import words
from fairbench.mitigation.bins import binned
from fairbench.mitigation.rows import Floats, Positions, folds
from fairbench.models.adapter import Model
from fairbench.models.answers import Labels
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset

_MOST_ROWS = 20_000  # that are read; a larger table is sampled
_ASKED_ROWS = 4_000
_MOST_COLUMNS = 5  # named for each attribute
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
        reveals: how well the column alone tells the attribute's groups apart, on rows that the
            guess was not fitted on. It is balanced accuracy, scaled from 0 (chance) to 1.
        clue: for a category, the value that says most, and the group that it points to.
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
        reveals = np.array([_revealed(each, member, fold) for each in bins])
        for place in np.argsort(-reveals, kind="stable")[:_MOST_COLUMNS]:
            if reveals[place] >= _LEAST_REVEALED:
                column, codes = columns[place], bins[place]
                cells = column.values(features)
                clue = "" if column.numeric else _clue(cells, codes, member, groups)
                found.append([attribute, column.name, reveals[place], clue])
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


def _revealed(bins: Positions, member: Positions, fold: Positions) -> float:
    """Cross-validated balanced accuracy, above chance; 0 if chance could explain it."""
    shape, sizes = (member.max() + 1, bins.max() + 1), np.bincount(member)
    large = np.flatnonzero(sizes >= _FEW_ROWS)
    if len(large) < 2:
        return 0.0
    right = np.zeros(len(bins))
    for held in (fold == number for number in np.unique(fold)):
        guess = large[_shares(_counts(bins[~held], member[~held], shape))[large].argmax(axis=0)]
        right[held] = guess[bins[held]] == member[held]
    chance = 1 / len(large)
    above = (np.bincount(member, right)[large] / sizes[large]).mean() - chance
    error = np.sqrt((chance * (1 - chance) / sizes[large]).sum()) / len(large)
    return float(above / (1 - chance)) if above > _STANDARD_ERRORS * error else 0.0


def _shares_inside_and_outside(bins: Positions, member: Positions) -> tuple[Floats, Floats]:
    """By group and bin: the share of the group's rows, and that of everybody else's."""
    counts = _counts(bins, member, (member.max() + 1, bins.max() + 1))
    return _shares(counts), _shares(counts.sum(axis=0) - counts)


def _clue(values: pd.Series, bins: Positions, member: Positions, groups: Any) -> str:
    inside, outside = _shares_inside_and_outside(bins, member)
    excess = ((inside - outside) * (np.bincount(member) >= _FEW_ROWS)[:, None])[
        :, : _CATEGORY_BINS - 1
    ]
    group, place = np.unravel_index(excess.argmax(), excess.shape)
    return f"{words(values.iloc[int((bins == place).argmax())])} suggests {words(groups[group])}"


def _donors(bins: Positions, member: Positions, rng: np.random.Generator) -> Positions:
    """For each row, the row whose value it takes: itself, or somebody of another group.

    A group keeps what it has in common with the others, and its excess moves to the bins where it
    falls short of them (a maximal coupling of the two distributions).
    """
    inside, outside = _shares_inside_and_outside(bins, member)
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
