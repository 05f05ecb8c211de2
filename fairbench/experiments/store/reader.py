"""Values from JSON and blobs. A tag selects one of the functions here, and nothing else."""

import datetime as dt
import decimal
import fractions
import json
import pathlib
import uuid
import zlib
import zoneinfo
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.errors import show
from fairbench.experiments.store.records import rebuilt, too_new


def read(document: str, blobs: Sequence[bytes]) -> Any:
    """The value that a `Document` was made from."""

    def array(dtype: str, blob: int, *shape: int) -> NDArray[Any]:
        return _from_bytes(dtype, zlib.decompress(blobs[blob])).reshape(shape)

    def arrow(blob: int) -> Any:
        import pyarrow as pa

        table = pa.ipc.open_stream(zlib.decompress(blobs[blob])).read_all()
        table.validate(full=True)
        return pd.arrays.ArrowExtensionArray(table.column(0))

    builders: dict[str, Callable[..., Any]] = BUILDERS | {"array": array, "arrow": arrow}

    def value(node: Any) -> Any:
        if type(node) is dict:
            return {name: value(item) for name, item in node.items()}
        if type(node) is not list:
            return node
        tag, *arguments = node
        if tag not in builders:
            raise too_new(f"a value of type {show(tag)}")
        return builders[tag](*map(value, arguments))

    return value(json.loads(document))


def _from_bytes(dtype: str, content: bytes) -> NDArray[Any]:
    """NumPy refuses a dtype that holds objects here."""
    array = np.frombuffer(content, np.dtype(dtype))
    return array.astype(array.dtype.newbyteorder("="))


def _objects(distinct: list[Any], codes: NDArray[Any]) -> NDArray[Any]:
    return np.fromiter(distinct, object, len(distinct)).take(codes.ravel()).reshape(codes.shape)


def _masked(values: NDArray[Any], mask: NDArray[np.bool_]) -> Any:
    kinds = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
    return kinds.get(values.dtype.kind, pd.arrays.IntegerArray)(values, mask)


def _strings(cells: Any, missing: Any) -> Any:
    storage = "python" if isinstance(cells, np.ndarray) else "pyarrow"
    dtype = pd.StringDtype(storage) if missing is pd.NA else pd.StringDtype(storage, missing)
    if storage == "python":
        return pd.array(cells, dtype=dtype)
    return dtype.__from_arrow__(cells.__arrow_array__())


def _in_zone(utc: Any, zone: dt.tzinfo | None) -> Any:
    return utc if zone is None else utc.tz_localize("UTC").tz_convert(zone)


def _index(values: Any, name: Any, step: str | None) -> pd.Index:
    if isinstance(values, range):
        return pd.RangeIndex.from_range(values, name=name)
    index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    try:
        return index if step is None else type(index)(index, freq=step)
    except ValueError:  # a custom calendar, or a spelling that pandas has dropped
        return index


def _series(index: pd.Index, name: Any, attrs: dict[Any, Any], values: Any) -> pd.Series:
    series = pd.Series(values, index=index, dtype=values.dtype, name=name, copy=False)
    series.attrs = attrs
    return series


def _frame(index: pd.Index, names: pd.Index, attrs: dict[Any, Any], *columns: Any) -> pd.DataFrame:
    rows = pd.RangeIndex(len(index))
    by_position = {n: _series(rows, None, {}, values) for n, values in enumerate(columns)}
    frame = pd.DataFrame(by_position, index=rows)
    frame.index, frame.columns, frame.attrs = index, names, attrs
    return frame


def _clock(kind: Any) -> Callable[..., Any]:
    return lambda text, zone, fold: kind.fromisoformat(text).replace(tzinfo=zone, fold=fold)


BUILDERS: dict[str, Callable[..., Any]] = {
    "record": rebuilt,
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "range": range,
    "int": lambda digits: int(digits, 16),
    "float": float,
    "complex": complex,
    "decimal": decimal.Decimal,
    "fraction": fractions.Fraction,
    "bytes": bytes.fromhex,
    "uuid": uuid.UUID,
    "path": pathlib.Path,
    "na": lambda: pd.NA,
    "nat": lambda: pd.NaT,
    "date": dt.date.fromisoformat,
    "time": _clock(dt.time),
    "datetime": _clock(dt.datetime),
    "timedelta": dt.timedelta,
    "zone": zoneinfo.ZoneInfo,
    "offset": lambda seconds: dt.timezone(dt.timedelta(seconds=seconds)),
    "timestamp": lambda utc, zone: _in_zone(pd.Timestamp(utc), zone),
    "duration": pd.Timedelta,
    "period": lambda ordinal, step: pd.Period(ordinal=ordinal, freq=step),
    "interval": pd.Interval,
    "scalar": lambda dtype, digits: _from_bytes(dtype, bytes.fromhex(digits))[0],
    "objects": _objects,
    "masked": _masked,
    "strings": _strings,
    "categorical": lambda levels, codes, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "zoned": lambda utc, zone: _in_zone(pd.DatetimeIndex(utc), zone).array,
    "periods": lambda ordinals, step: pd.PeriodIndex.from_ordinals(ordinals, freq=step).array,
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "sparse": lambda dense, fill, kind: pd.arrays.SparseArray(dense, fill_value=fill, kind=kind),
    "index": _index,
    "multiindex": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "series": _series,
    "frame": _frame,
}
