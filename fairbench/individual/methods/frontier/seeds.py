"""Frontier's fresh starts: inputs that owe nothing to earlier finds."""

import numpy as np

from fairbench.individual.oracle import Oracle, Outcome
from fairbench.tables.columns import Codes


class Seeds:
    """The table's rows, uniform draws, and halfway points between inputs of different labels.

    Twins part ways only near the model's boundary, and halving the way between two inputs on
    either side of it gets there in a few steps, with no need for scores.

    With `max_changes`, every seed is a row with at most so many columns drawn anew.

    Attributes:
        origins: for each of the latest seeds, the row that it stays near, if it has to.
    """

    def __init__(self, oracle: Oracle, rng: np.random.Generator, max_changes: int | None) -> None:
        self._space, self._rows, self._rng = oracle.space, oracle.rows, rng
        self._max_changes = max_changes
        self._unused_rows = rng.permutation(len(self._rows))
        self._numeric = np.array([column.numeric for column in self._space.columns])
        self._below = self._above = self._rows[:0]  # the two ends of each way being halved
        self._halved = 0

    def propose(self, n: int) -> Codes:
        """`n` inputs."""
        self.origins = origins = self._rng.integers(len(self._rows), size=n)
        drawn = self._space.sample(n, self._rng)
        if self._max_changes is not None:
            unprotected = self._space.unprotected
            order = self._rng.random((n, len(unprotected))).argsort(axis=1)
            redrawn = np.zeros(drawn.shape, dtype=bool)
            redrawn[:, unprotected] = order < self._max_changes
            drawn = np.where(redrawn, drawn, self._rows[origins])

        self._halved = min(len(self._below), n // 2)
        drawn[: self._halved] = self._halfway(self._halved)
        count = (n - self._halved) // 2
        rows, self._unused_rows = self._unused_rows[:count], self._unused_rows[count:]
        origins[n - len(rows) :], drawn[n - len(rows) :] = rows, self._rows[rows]
        return drawn

    def learn(self, codes: Codes, outcome: Outcome) -> None:
        """Move one end of each way to its halfway point, and pair other misses into new ways."""
        if self._max_changes is not None:
            return
        missed = outcome.new & ~outcome.hit
        above = outcome.low > 0
        ways, rest = np.split(np.arange(len(codes)), [self._halved])
        ways, rest = ways[missed[ways]], rest[missed[rest]]
        lows, highs = rest[~above[rest]], rest[above[rest]]
        count = max(len(lows), len(highs)) if len(lows) and len(highs) else 0
        side = above[ways, None]
        self._below = np.concatenate(
            [np.where(side, self._below[ways], codes[ways]), codes[np.resize(lows, count)]]
        )
        self._above = np.concatenate(
            [np.where(side, codes[ways], self._above[ways]), codes[np.resize(highs, count)]]
        )

    def _halfway(self, n: int) -> Codes:
        below, above = self._below[:n], self._above[:n]
        coin = self._rng.random(below.shape) < 0.5
        return np.where(self._numeric, (below + above + coin) // 2, np.where(coin, below, above))
