"""Frontier's record of the regions: which have a find, and how often others were tried in vain."""

import numpy as np
from numpy.typing import NDArray

from fairbench.individual.arrays import Keys, Positions, slots_of
from fairbench.individual.methods.frontier.rates import Floats, Rates

HAS_FIND = 15  # a smaller entry counts the tests in vain
_KNOWN_WORTH = 0.03  # a find in a region that has one, against one in a new region
_BITS = 22  # two regions that share a slot only mislead a choice of move

Entries = NDArray[np.uint8]


class Regions:
    """An entry for each region, and what has been learned about moves into such regions."""

    def __init__(self) -> None:
        self._table = np.zeros(2**_BITS, dtype=np.uint8)
        self._effect = Rates(HAS_FIND + 1)

    def look_up(self, regions: Keys) -> tuple[Positions, Entries]:
        """Each region's slot, and its entry."""
        slots = slots_of(regions, _BITS)
        return slots, self._table.take(slots)

    def worth(self, entries: Entries) -> NDArray[np.float32]:
        """What to multiply a move's chance by, for the entry of the region that it enters."""
        worth = self._effect.estimate(1.0).astype(np.float32)
        worth[HAS_FIND] *= _KNOWN_WORTH
        return worth.take(entries)

    def learn(self, entries: Entries, find: NDArray[np.bool_], chances: Floats) -> None:
        """Take in some moves: the entries that they aimed at, and whether they were finds."""
        self._effect.add(entries.astype(np.intp), find, chances)

    def record(self, regions: Keys, find: NDArray[np.bool_]) -> Floats:
        """Enter a round's inputs, and return what each was worth."""
        slots, entries = self.look_up(regions)
        self._table[slots] = entries + (entries < HAS_FIND - 1)
        self._table[slots[find]] = HAS_FIND
        return np.where(entries == HAS_FIND, _KNOWN_WORTH, 1.0) * find
