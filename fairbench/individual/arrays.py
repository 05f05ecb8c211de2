"""Containers that take whole batches at a time, in a few bytes an entry."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp]


class Logs:
    """Arrays of one length that grow together, and that an interrupt cannot leave uneven.

    They take the types of the first rows added, and widen for later ones, such as longer labels.

    Args:
        empty: the arrays while they have no row.
    """

    def __init__(self, empty: Sequence[NDArray[Any]]) -> None:
        self._arrays, self._length = list(empty), 0

    def __len__(self) -> int:
        return self._length

    @property
    def rows(self) -> list[NDArray[Any]]:
        """Views of what was added."""
        return [array[: self._length] for array in self._arrays]

    def take(self, positions: NDArray[np.intp]) -> list[NDArray[Any]]:
        return [array.take(positions, axis=0) for array in self._arrays]

    def extend(self, arrays: Sequence[NDArray[Any]]) -> None:
        start, end = self._length, self._length + len(arrays[0])
        if not start:
            self._arrays = [added[:0] for added in arrays]
        if start == end:
            return
        for number, added in enumerate(arrays):
            array = self._arrays[number]
            if end > len(array) or not np.can_cast(added.dtype, array.dtype):
                grown = np.empty((2 * end, *array.shape[1:]), np.result_type(array, added))
                grown[:start] = array[:start]
                self._arrays[number] = array = grown
            array[start:end] = added
        self._length = end


def slots_of(keys: Keys, bits: int) -> NDArray[np.intp]:
    """Keys spread evenly over a table of 2^bits slots."""
    mixed = keys * np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
    return (mixed >> np.uint64(64 - bits)).view(np.int64)


class Numbering:
    """Numbers distinct keys 0, 1, 2... as they first appear: a hash table with linear probing."""

    def __init__(self) -> None:
        self._length, self._bits = 0, 19  # enough for a default search
        self._keys = np.empty(2**self._bits // 3, np.uint64)  # by number
        self._table = np.full(2**self._bits, -1, dtype=np.int32)  # a number, or -1 for none

    def __len__(self) -> int:
        return self._length

    def add(self, keys: Keys) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Each key's number, and whether it appears here for the first time."""
        known, end = self._length, self._length + len(keys)
        if end > len(self._keys):
            self._bits = (6 * end).bit_length()
            self._keys = np.resize(self._keys, 2**self._bits // 3)
            self._table = np.full(2**self._bits, -1, dtype=np.int32)
            self._place(self._keys[:known], np.arange(known))
        # Every key gets a number on trial. A repeat finds its slot taken by an equal key.
        self._keys[known:end], trial = keys, np.arange(known, end)
        slots = self._place(keys, trial)
        first = self._table.take(slots) == trial
        self._length += int(np.count_nonzero(first))
        if self._length == end:
            return trial, first
        self._keys[known : self._length] = keys[first]
        self._table[slots[first]] = trial[: self._length - known]
        return self._table.take(slots).astype(np.intp), first

    def _place(self, keys: Keys, numbers: NDArray[np.intp]) -> NDArray[np.intp]:
        """Each key's slot. A key that is not in the table takes a free one, for its number."""
        table, slots = self._table, slots_of(keys, self._bits)
        tried, waiting = slots, None
        while True:
            # Written back to front, so that of equal keys the earliest keeps the slot.
            free = (table.take(tried) < 0).nonzero()[0][::-1]
            table[tried.take(free)] = numbers.take(free)
            (others,) = (self._keys.take(table.take(tried)) != keys).nonzero()
            if not len(others):
                return slots
            waiting = others if waiting is None else waiting.take(others)
            keys, numbers = keys.take(others), numbers.take(others)
            slots[waiting] = tried = (tried.take(others) + 1) & (len(table) - 1)
