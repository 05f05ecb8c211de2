"""The gaps between groups under two models that decided the same people, and their noise."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fairbench.group.metrics import compared_groups
from fairbench.mitigation.rows import Bools, Floats, Positions

_MOST_CELLS = 2**23
_PRIOR = 0.25  # of a person in each cell, so that a group of one row is not taken as certain


class Gaps(NamedTuple):
    """Highest rate minus lowest, or for `ratio` lowest over highest; NaN without two groups."""

    ratio: Any
    parity: Any
    true_positive: Any
    false_positive: Any

    @property
    def equalized_odds(self) -> Any:
        return np.maximum(self.true_positive, self.false_positive)

    @classmethod
    def of(cls, people: Floats, least: int = 0) -> Self:
        """From people by (..., group, true label, favored). A rate takes `least` people."""

        def ends(part: Floats) -> tuple[Floats, Floats]:
            total = part.sum(axis=-1)
            counts = (total > 0) & (total >= least)
            rates = part[..., 1] / np.where(counts, total, np.nan)
            rates = np.where(counts.sum(axis=-1, keepdims=True) > 1, rates, np.nan)
            return tuple(f.reduce(rates, axis=-1, initial=np.nan) for f in (np.fmin, np.fmax))

        (low, high), *errors = map(ends, _sets(people))
        ratio = low / np.where(high > 0, high, np.nan)
        return cls(ratio, high - low, *(high - low for low, high in errors))


class Paired:
    """The people of the compared groups, by what two models decided.

    Args:
        y_true: 0 for an unfavorable true label, 1 for a favorable one, and 2 for none.
    """

    def __init__(
        self,
        member: Positions,
        y_true: NDArray[Any],
        before: Bools,
        after: Bools,
        min_rows: int | None,
    ) -> None:
        counts = np.zeros((member.max() + 1, 3, 2, 2))
        np.add.at(counts, (member, y_true * 1, before * 1, after * 1), 1)
        self._counts = counts[compared_groups(counts.sum(axis=(1, 2, 3)), min_rows)]

    def gaps(self, least: int = 0) -> tuple[Gaps, Gaps]:
        """Before and after, among the rates of at least `least` people."""
        return _both(self._counts, least)

    def wider(self, least: int, slack: Floats | float, rng: np.random.Generator) -> Bools:
        """For each of `Gaps`, whether it grew by more than `slack`, to more than `chance_gap`."""

        def by_chance(part: Floats) -> float:
            part = part[part.sum(axis=1) >= max(least, 1)].astype(int)
            return chance_gap(part.sum(axis=1), part[:, 1].sum() / max(part.sum(), 1), rng)

        old, new = np.array(self.gaps(least))
        chance = [np.inf, *map(by_chance, _sets(self._counts.sum(axis=-2)))]
        return np.asarray((new > old + slack) & (new > chance))

    def noise(self, count: int, rng: np.random.Generator) -> Gaps:
        """The standard error of each gap's change."""
        old, new = np.array(self.draws(count, rng))
        return Gaps(*(new - old).std(axis=1))

    def draws(self, count: int, rng: np.random.Generator) -> tuple[Gaps, Gaps]:
        """Before and after, in each draw of a Bayesian bootstrap."""
        shape = self._counts + _PRIOR * self._counts.any(axis=(2, 3), keepdims=True)
        count = min(count, max(_MOST_CELLS // max(shape.size, 1), 200))
        return _both(rng.gamma(shape, size=(count, *shape.shape)), 0)


def chance_gap(sizes: NDArray[Any], rate: float, rng: np.random.Generator) -> float:
    """The gap that groups of these sizes and one true rate stay under two times in three."""
    if len(sizes) < 2:
        return 0.0
    rates = rng.binomial(sizes, rate, (1000, len(sizes))) / sizes
    return float(np.quantile(np.ptp(rates, axis=1), 2 / 3))


def _sets(people: Floats) -> tuple[Floats, Floats, Floats]:
    """By (..., group, favored): everybody, those whose true label is favorable, and the others."""
    return people.sum(axis=-2), people[..., 1, :], people[..., 0, :]


def _both(people: Floats, least: int) -> tuple[Gaps, Gaps]:
    return Gaps.of(people.sum(axis=-1), least), Gaps.of(people.sum(axis=-2), least)
