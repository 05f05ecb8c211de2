"""The finite space of inputs that searches explore, in level codes."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import InputError, listing
from fairbench.core.messages import Parameter
from fairbench.core.wording import plural, words
from fairbench.tables.alignment import aligned
from fairbench.tables.columns import Codes, Column, decode

Validity = Callable[[pd.DataFrame], Any]

MAX_VARIANTS = 100_000
_BLOCK = 2048  # rows decoded at once: their positions stay in the processor's cache
RUNS = 4  # a region cuts each column's levels into this many equal runs


class Space:
    """Every input that can be generated: each column takes each of its levels.

    An input is a row of codes, one per column, each the position of a level.

    Attributes:
        columns: one `Column` per attribute, with `.name`, `.levels` and `.numeric`.
        sizes: the number of levels of each column.
        first_levels: where each column would start, were all levels listed in one row.
        small_dtype: the narrowest type that holds every code, for keeping many of them.
        protected, unprotected: positions of those columns.
        size: the number of inputs that differ in more than protected columns, valid or not.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        protected: Sequence[Hashable],
        features: pd.Index,
        valid: Validity | None = None,
    ) -> None:
        self.columns = tuple(columns)
        self.names = [column.name for column in columns]
        self.sizes = np.array([len(column.levels) for column in columns], dtype=np.int32)
        self.first_levels = np.cumsum(self.sizes, dtype=np.intp) - self.sizes
        self.small_dtype = np.min_scalar_type(self.sizes.max() - 1)
        self.protected = np.array([self.names.index(name) for name in protected], dtype=np.intp)
        self.unprotected = np.setdiff1d(np.arange(len(columns)), self.protected)
        self.size = math.prod(self.sizes[self.unprotected].tolist())
        self.valid = valid
        self._runs_per_level = (RUNS / self.sizes).astype(np.float32)
        self._features = features
        # Every search shares these, so a method's `sizes -= 1` would change the Dataset for good.
        for shared in (self.sizes, self.first_levels, self.protected, self.unprotected):
            shared.flags.writeable = False

    def __repr__(self) -> str:
        if self.size < 10**24:
            lines = [f"Space of {plural(self.size, 'input')}"]
        else:
            lines = [f"Space of about 10^{math.log10(self.size):.0f} inputs"]
        for column in self.columns:
            known, shown = column.levels.dropna(), listing(column.levels, 4)
            if column.numeric and len(known) > 1:
                shown = f"{words(known.iloc[0])} to {words(known.iloc[-1])}"
            lines.append(f"  {column.name}: {plural(len(column.levels), 'level')}, {shown}")
        return "\n".join(lines)

    @property
    def protected_columns(self) -> list[Column]:
        """The columns at the positions `protected`."""
        return [self.columns[position] for position in self.protected]

    def sample(self, n: int, rng: np.random.Generator) -> Codes:
        """`n` inputs drawn uniformly, shape (n, columns)."""
        return (rng.random((n, len(self.sizes))) * self.sizes).astype(np.int32)

    def encode(self, frame: pd.DataFrame) -> Codes:
        """The nearest levels of a frame's rows, shape (rows, columns)."""
        return np.column_stack([column.nearest(frame) for column in self.columns])

    def decode(self, codes: NDArray[np.integer]) -> pd.DataFrame:
        """Inputs in the user's values, with the columns and dtypes of the table's features."""
        if self._lowest is not None:  # every column counts up from its lowest level
            values = np.add(codes, self._lowest, dtype=self._lowest.dtype, casting="unsafe")
            return pd.DataFrame(values, columns=self._features, copy=False)
        if self._all_levels is not None:  # one look-up, and a frame of one block
            values = np.empty(codes.shape, self._all_levels.dtype)
            for start in range(0, len(codes), _BLOCK):
                places = codes[start : start + _BLOCK] + self.first_levels
                self._all_levels.take(places, out=values[start : start + _BLOCK], mode="clip")
            return pd.DataFrame(values, columns=self._features, copy=False)
        return decode(self.columns, codes, self._features)

    def with_variants(self, frame: pd.DataFrame, which: NDArray[np.integer]) -> pd.DataFrame:
        """`frame` with each row's protected attributes set to `variants[which]`."""
        changed = frame.copy(deep=False)
        for column, codes in zip(self.protected_columns, self.variants.T, strict=True):
            for name, array in column.assign(frame, codes.take(which)).items():
                changed[name] = pd.Series(array, index=frame.index, dtype=array.dtype, copy=False)
        return changed

    @cached_property
    def variants(self) -> Codes:
        """Every combination of protected levels, shape (combinations, protected columns)."""
        sizes = self.sizes[self.protected].tolist()
        names = listing(self.names[position] for position in self.protected)
        if math.prod(sizes) > MAX_VARIANTS:
            raise InputError(
                f"The levels of {names} give each input {math.prod(sizes) - 1:,} twins; the limit "
                f"is {MAX_VARIANTS:,}. Protect fewer columns at once, or name fewer ",
                Parameter("levels"),
                ".",
            )
        if math.prod(sizes) < 2:
            raise InputError(
                f"There is only one value of {names}, so nobody has a twin. "
                "Name the values to try, as in ",
                Parameter("levels", "{'sex': ['Female', 'Male']}"),
                ".",
            )
        variants = np.indices(sizes, dtype=np.int32).reshape(len(sizes), -1).T.copy()
        variants.flags.writeable = False
        return variants

    def variant_of(self, protected: Codes) -> NDArray[np.intp]:
        """The row of `variants` that equals each row of protected codes."""
        sizes = self.sizes[self.protected]
        if len(sizes) == 1:
            return protected[:, 0].astype(np.intp)
        return np.asarray(np.ravel_multi_index(tuple(protected.T), sizes.tolist()))

    def allows(self, frame: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows pass the Dataset's `valid` function."""
        if self.valid is None:
            return np.ones(len(frame), dtype=bool)
        need = Parameter("valid"), " must take a DataFrame and return one True or False per row"
        rows = pd.RangeIndex(len(frame))
        try:
            answer = aligned(self.valid(frame.set_axis(rows)), rows, "its Series")
            mask = pd.array(answer, dtype="boolean")
        except Exception as error:
            raise InputError(*need, f", but it gave {type(error).__name__}: {error}") from error
        if len(mask) != len(frame):
            raise InputError(*need, f", but it gave {len(mask):,} for {len(frame):,} rows.")
        return np.asarray(mask.to_numpy(dtype=bool, na_value=False))

    def keys(self, codes: Codes) -> NDArray[np.uint64]:
        """One number per input, the same for inputs that differ in protected columns only."""
        return np.asarray(codes.astype(np.uint64) @ self._key_weights)

    def runs(self, codes: Codes) -> Codes:
        """For each code, which of its column's four equal runs of levels holds it."""
        if self.sizes.max() < 2**16:  # floats are exact enough, and far faster to divide
            return ((codes.astype(np.float32) + 0.125) * self._runs_per_level).astype(np.int32)
        return np.asarray(codes.astype(np.int32) * RUNS // self.sizes)

    def regions(self, codes: Codes) -> NDArray[np.uint64]:
        """One number per input, the same for inputs whose unprotected codes share their runs."""
        return np.asarray(self.runs(codes).astype(np.uint64) @ self.region_weights)

    @cached_property
    def region_weights(self) -> NDArray[np.uint64]:
        """What one run of each column adds to a region's number."""
        return self._weights(np.full(len(self.sizes), RUNS))

    @cached_property
    def _all_levels(self) -> NDArray[Any] | None:
        """Every column's levels in one row, if they are all plain numbers of one type."""
        dtype, *others = {column.levels.dtype for column in self.columns}
        plain = not others and len(self.columns) == len(self._features)
        if not plain or not isinstance(dtype, np.dtype) or dtype.kind not in "fiu":
            return None
        return np.concatenate([column.levels.to_numpy() for column in self.columns])

    @cached_property
    def _lowest(self) -> NDArray[Any] | None:
        if self._all_levels is None or not all(column.counts_up for column in self.columns):
            return None
        return self._all_levels.take(self.first_levels)

    @cached_property
    def _key_weights(self) -> NDArray[np.uint64]:
        return self._weights(self.sizes)

    def _weights(self, sizes: NDArray[np.integer]) -> NDArray[np.uint64]:
        # Place values number the inputs exactly while they fit in 64 bits. Past that, random
        # weights hash them: two of a million inputs then share a number about once in 10^7 runs,
        # and the second would be skipped as a repeat.
        weights = np.zeros(len(sizes), dtype=np.uint64)
        radices = sizes[self.unprotected].tolist()
        if math.prod(radices) < 2**64:
            weights[self.unprotected] = [math.prod(radices[:i]) for i in range(len(radices))]
        else:
            drawn = np.random.default_rng(0).integers(2**64, size=len(radices), dtype=np.uint64)
            weights[self.unprotected] = drawn | np.uint64(1)
        return weights
