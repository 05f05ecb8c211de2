"""Results kept in a SQLite file. docs/store.md describes its tables.

These are the tags of a document, each with its arguments:

- `record`: its name, and a JSON object of its fields.
- `list`, `tuple`, `set`, `frozenset`: the items.
- `dict`: keys and values in turn.
- `range`: start, stop, step.
- `int`, `bytes`: hexadecimal text; integers only beyond 2^53.
- `float`: "nan", "inf" or "-inf".
- `complex`: real part, imaginary part.
- `decimal`, `fraction`, `uuid`, `path`, `date`: its text.
- `na`, `nat`: none; pandas' two missing values.
- `time`, `datetime`: local ISO text, time zone or null, fold.
- `timedelta`: days, seconds, microseconds.
- `zone`, `offset`: an IANA name; seconds east of UTC.
- `scalar`: a NumPy type string such as "<f4", and the bytes in hexadecimal.
- `timestamp`: a `scalar` (in UTC, if there is a zone), time zone or null.
- `duration`: a `scalar`.
- `period`, `periods`: the ordinal or an `array` of them, frequency.
- `interval`, `intervals`: left, right, the closed side.
- `array`: a NumPy type string, a blob's position, each dimension. The blob is little-endian, row by
  row.
- `arrow`: the position of a blob that holds an Arrow IPC stream of one column.
- `objects`: a `list` of cells, an `array` of positions in it.
- `masked`: an `array` of values, an `array` that is true where a value is missing.
- `strings`: an `arrow` or `objects`, the dtype's missing value.
- `categorical`: an `index` of categories, codes (-1 for a missing value), whether ordered.
- `zoned`: an `array` of times in UTC, time zone.
- `sparse`: the dense values, fill value, kind.
- `index`: values or a `range`, name, frequency or null.
- `multiindex`: lists of levels, of codes and of names.
- `series`: index, name, attrs, values.
- `frame`: index, an index of column names, attrs, each column's values.
"""

from fairbench.experiments.store.database import Store

__all__ = ["Store"]
