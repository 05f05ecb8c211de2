"""A search's counts, split by its generations or episodes."""

import pandas as pd

from fairbench.individual.ledger import Counts
from fairbench.individual.oracle import Oracle


class Rounds:
    """One row a round: what it added to each of the oracle's counts, and the method's figures."""

    def __init__(self, oracle: Oracle, name: str, first: int) -> None:
        self._oracle, self._name, self._first = oracle, name, first
        self._totals = [oracle.counts]
        self._figures: list[dict[str, float]] = []
        oracle._ledger.rounds = self._closed

    def close(self, **figures: float) -> None:
        """End a round, unless nothing was proposed in it."""
        counts = self._oracle.counts
        if counts.proposals > self._totals[-1].proposals:
            self._totals.append(counts)
            self._figures.append(figures)

    def frame(self, **figures: float) -> pd.DataFrame:
        """The rounds so far. One that was cut short is closed first, with these figures."""
        self.close(**figures)
        return self._closed(*figures)

    def _closed(self, *names: str) -> pd.DataFrame:
        columns = list(names or (self._figures[0] if self._figures else ()))
        totals = pd.DataFrame(self._totals, columns=Counts._fields)
        added = totals.iloc[1:].reset_index(drop=True) - totals.iloc[:-1]
        frame = added.join(pd.DataFrame(self._figures, columns=columns, dtype=float))
        frame.insert(0, self._name, frame.index + self._first)
        return frame
