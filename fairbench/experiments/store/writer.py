"""Values as JSON and blobs. Whatever JSON has no word for is a list that starts with a tag."""

import datetime as dt
import decimal
import fractions
import json
import math
import pathlib
import uuid
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.core.messages import Message
from fairbench.experiments.store.records import NAMES, Omitted, fields_of

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_SPELLED: dict[type, str] = {
    decimal.Decimal: "decimal",
    fractions.Fraction: "fraction",
    uuid.UUID: "uuid",
    dt.date: "date",
}
_SEQUENCES: dict[type, str] = {list: "list", tuple: "tuple", set: "set", frozenset: "frozenset"}
_EXACT_IN_JSON = 2**53
_LONGEST_TEXT = 200


class Document:
    """One value, written out.

    Attributes:
        json, blobs: what the store keeps.
        models: the types of the models and functions that were left out.
        foreign: the other types of which only the text was kept.
    """

    def __init__(self, value: Any) -> None:
        self.blobs: list[bytes] = []
        self.models: set[str] = set()
        self.foreign: set[str] = set()
        self.json = json.dumps(self._node(value), allow_nan=False, separators=(",", ":"))

    def _node(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is str or kind is bool or isinstance(value, Message):
            return value
        if kind is int:
            return value if abs(value) <= _EXACT_IN_JSON else ["int", hex(value)]
        if kind is float:
            return value if math.isfinite(value) else ["float", repr(value)]
        if kind in _SEQUENCES:
            return [_SEQUENCES[kind], *map(self._node, value)]
        if kind in NAMES:
            held = {name: self._node(item) for name, item in fields_of(value).items()}
            return ["record", NAMES[kind], held]
        parts = self._scalar(value) or self._container(value)
        return parts or self._node(self._omitted(value))

    def _tagged(self, tag: str, *arguments: Any) -> list[Any]:
        return [tag, *map(self._node, arguments)]

    def _scalar(self, value: Any) -> list[Any] | None:
        if value is pd.NA or value is pd.NaT:
            return ["na" if value is pd.NA else "nat"]
        if type(value) in _SPELLED:
            return [_SPELLED[type(value)], str(value)]
        match value:
            case np.generic() if value.dtype.kind != "V":
                array = _little_endian(np.asarray(value))
                return ["scalar", array.dtype.str, array.tobytes().hex()]
            case pd.Timestamp():
                return self._tagged("timestamp", value.asm8, value.tzinfo)
            case pd.Timedelta():
                return self._tagged("duration", value.asm8)
            case pd.Period():
                return self._tagged("period", value.ordinal, value.freqstr)
            case pd.Interval():
                return self._tagged("interval", value.left, value.right, value.closed)
            case dt.datetime() | dt.time():
                tag = "time" if isinstance(value, dt.time) else "datetime"
                local = value.replace(tzinfo=None).isoformat()
                return self._tagged(tag, local, value.tzinfo, value.fold)
            case dt.timedelta():
                return ["timedelta", value.days, value.seconds, value.microseconds]
            case dt.tzinfo():
                return _zone(value)
            case complex():
                return self._tagged("complex", value.real, value.imag)
            case bytes():
                return ["bytes", value.hex()]
            case range():
                return self._tagged("range", value.start, value.stop, value.step)
            case pathlib.PurePath():
                return ["path", value.as_posix()]
        return None

    def _container(self, value: Any) -> list[Any] | None:
        match value:
            case Mapping():
                return self._tagged("dict", *(part for pair in value.items() for part in pair))
            case tuple():
                return self._tagged("tuple", *value)
            case pd.DataFrame():
                columns = (_values(column) for _, column in value.items())
                return self._tagged("frame", value.index, value.columns, value.attrs, *columns)
            case pd.Series():
                return self._tagged("series", value.index, value.name, value.attrs, _values(value))
            case pd.RangeIndex():
                span = range(value.start, value.stop, value.step)
                return self._tagged("index", span, value.name, None)
            case pd.MultiIndex():
                codes = [np.asarray(level) for level in value.codes]
                return self._tagged("multiindex", list(value.levels), codes, list(value.names))
            case pd.Index():
                spaced = isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex)
                step = value.freqstr if spaced else None
                return self._tagged("index", _values(value), value.name, step)
            case np.ndarray() if type(value) not in (np.ndarray, np.memmap):
                return None  # it has more than its cells, such as a mask
            case np.ndarray() if value.dtype.kind in "OT":
                return self._objects(value.ravel().tolist(), value.shape)
            case np.ndarray() if value.dtype.kind != "V":
                array = _little_endian(value)
                return ["array", array.dtype.str, self._blob(array.tobytes()), *array.shape]
            case pd.api.extensions.ExtensionArray():
                return self._extension(value)
        return None

    def _objects(self, cells: list[Any], shape: Iterable[int]) -> list[Any]:
        """Each distinct text once. Other cells can be equal yet differ, as 1 and True do."""
        keys = [cell if type(cell) is str else id(cell) for cell in cells]
        distinct = dict(zip(keys, cells, strict=True))
        places = {key: place for place, key in enumerate(distinct)}
        codes = np.fromiter(map(places.__getitem__, keys), np.min_scalar_type(len(places)))
        return self._tagged("objects", list(distinct.values()), codes.reshape(tuple(shape)))

    def _extension(self, array: Any) -> list[Any]:
        dtype = array.dtype
        if isinstance(array, pd.Categorical):
            return self._tagged("categorical", array.categories, array.codes, bool(array.ordered))
        if isinstance(array, _MASKED):
            return self._tagged(
                "masked", array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna()
            )
        if isinstance(dtype, pd.StringDtype):
            in_arrow = dtype.storage != "python"
            cells = self._arrow(array) if in_arrow else self._node(array.to_numpy(na_value=None))
            return ["strings", cells, self._node(dtype.na_value)]
        if isinstance(dtype, pd.ArrowDtype):
            return self._arrow(array)
        if isinstance(array, pd.arrays.DatetimeArray) and array.tz is not None:
            return self._tagged("zoned", np.asarray(array.tz_convert(None)), array.tz)
        if isinstance(array, pd.arrays.PeriodArray):
            return self._tagged("periods", array.asi8, array.freqstr)
        if isinstance(array, pd.arrays.IntervalArray):
            return self._tagged("intervals", array.left, array.right, array.closed)
        if isinstance(array, pd.arrays.SparseArray):
            return self._tagged("sparse", np.asarray(array), array.fill_value, array.kind)
        if not type(array).__module__.startswith("pandas."):
            self.foreign.add(type(array).__name__)
        return list(self._node(np.asarray(array)))

    def _arrow(self, array: Any) -> list[Any]:
        import pyarrow as pa

        table, sink = pa.table({"values": array.__arrow_array__()}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        return ["arrow", self._blob(sink.getvalue())]

    def _blob(self, content: bytes) -> int:
        self.blobs.append(zlib.compress(content, level=1))
        return len(self.blobs) - 1

    def _omitted(self, value: Any) -> Omitted:
        kind = type(value).__name__
        if callable(value) or hasattr(value, "predict"):
            self.models.add(kind)
            return Omitted(kind, str(getattr(value, "__qualname__", "")))
        self.foreign.add(kind)
        return Omitted(kind, str(value)[:_LONGEST_TEXT])


def _values(column: Any) -> Any:
    """What a Series or an Index holds, as a NumPy array if its dtype is one of NumPy's."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _little_endian(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def _zone(zone: dt.tzinfo) -> list[Any]:
    """A time zone by its IANA name, which zoneinfo, pytz and dateutil each keep elsewhere."""
    if (offset := zone.utcoffset(None)) is not None and not hasattr(zone, "key"):
        return ["offset", offset.total_seconds()]
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    name = name or str(getattr(zone, "_filename", "")).partition("zoneinfo/")[2]
    return ["zone", name] if name else ["offset", dt.datetime.now(zone).utcoffset().total_seconds()]  # type: ignore[union-attr]
