"""A search's counts, split by its generations or episodes."""

from functools import partial

import pandas as pd

from fairbench.individual.ledger import Counts
from fairbench.individual.oracle import Oracle


class Rounds:
    """One row a round: what it added to each of the oracle's counts, and the method's figures."""

    def __init__(self, oracle: Oracle, name: str, first: int) -> None:
        self._oracle, self._name, self._first = oracle, name, first
        self._totals = [oracle.counts]
        self._figures: list[dict[str, float]] = []
        # Not a bound method: that cycle would keep the oracle's arrays after the search.
        oracle.ledger.rounds = partial(_frame, name, first, self._totals, self._figures, [])

    def close(self, **figures: float) -> None:
        """End a round, unless nothing was proposed in it."""
        counts = self._oracle.counts
        if counts.proposals > self._totals[-1].proposals:
            self._totals.append(counts)
            self._figures.append(figures)

    def frame(self, **figures: float) -> pd.DataFrame:
        """The rounds so far. One that was cut short is closed first, with these figures."""
        self.close(**figures)
        return _frame(self._name, self._first, self._totals, self._figures, list(figures))


def _frame(
    name: str, first: int, counts: list[Counts], figures: list[dict[str, float]], empty: list[str]
) -> pd.DataFrame:
    """`empty` names the figures while there is no round."""
    totals = pd.DataFrame(counts, columns=Counts._fields)
    added = totals.iloc[1:].reset_index(drop=True) - totals.iloc[:-1]
    columns = empty or list(figures[0] if figures else ())
    frame = added.join(pd.DataFrame(figures, columns=columns, dtype=float))
    frame.insert(0, name, frame.index + first)
    return frame
