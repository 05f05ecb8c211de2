"""Boolean arrays as Python integers with a bit for each entry, on which set operations are fast."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def as_bits(mask: NDArray[np.bool_]) -> int:
    """The integer whose bit i is `mask[i]`."""
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def as_masks(bitsets: Sequence[int], length: int) -> NDArray[np.bool_]:
    """The inverse of `as_bits` for several integers, shape (integers, length)."""
    data = b"".join(bits.to_bytes((length + 7) // 8, "little") for bits in bitsets)
    packed = np.frombuffer(data, dtype=np.uint8).reshape(len(bitsets), -1)
    return np.unpackbits(packed, axis=1, count=length, bitorder="little").view(bool)
