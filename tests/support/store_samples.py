"""A result of every type and a value of every kind, for the store's tests.

Run as a script, this adds a store to stores/ with the types that none there has yet. A store
that has been released stays as it is: it stands for what users have on their disks.
"""

import dataclasses
import datetime as dt
import decimal
import fractions
import json
import tempfile
import uuid
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from helpers import biased, biased_scores, loan_data

import fairbench as fb
from fairbench.core.messages import Message
from fairbench.core.result import Result, plain
from fairbench.experiments.store.database import FORMAT
from fairbench.experiments.store.records import NAMES

STORES = Path(__file__).parent / "stores"
PARIS = ZoneInfo("Europe/Paris")


def expga_run():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "runs.db"
        fb.run_expga(loan_data(), 1.0, 40, 2, "dt", db_path=path, analysis_id="run")
        return fb.Store(path).load("run")


def results():
    """One result of each class. A new class needs a line here and one in store/records.py."""
    data = loan_data()
    formula = fb.ssat.Formula([("exists", "y"), (0.25, "x")], [["x", "~y"], ["x", "y"]])
    return [
        fb.flips(biased, data),
        fb.search(biased, data, "themis", max_tests=100),
        fb.verify(fb.train(data, "dt"), data, population="independent", method="enumeration"),
        fb.audit(biased, data),
        fb.verify(fb.Model(biased_scores, data, as_scores=True), data),
        fb.certify(fb.train(data, "dt"), data),
        fb.explain(biased, data, fb.flips(biased, data).inputs.iloc[0]),
        fb.explain_gap(biased, data, walks=200),
        fb.ssat.solve(formula),
        fb.compare(biased, data, ["themis", "adf"], seeds=2, max_tests=50),
        expga_run(),
        fb.repair(biased, data.split()[0], "mask", holdout=data.split()[1]),
        fb.text.search(lambda texts: ["She" in text for text in texts], ["He left."], "mtnlp"),
        fb.text.correspondence(lambda texts: [len(t) / 400 for t in texts], by="sex", per_group=2),
        fb.text.explain(lambda texts: ["She" in text for text in texts], "She left.", samples=100),
    ]


def values():
    """Values by name. Released stores hold them, so entries may be added but not changed."""
    days = pd.date_range("2024-03-30", periods=3, unit="s")
    mixed = [1, True, 1.0, "1", None, np.nan, pd.NA, pd.NaT, (1, "a"), [2], b"\0", dt.date.min]
    columns = {
        "int8": np.array([-128, 0, 127], "int8"),
        "uint64": np.array([0, 1, 2**64 - 1], "uint64"),
        "float32": np.array([0.1, np.nan, -np.inf], "float32"),
        "complex": np.array([1j, 0, np.nan]),
        "bool": np.array([True, False, True]),
        "Int64": pd.array([2**62 + 1, None, -1], "Int64"),
        "Float32": pd.array([0.1, None, np.inf], "Float32"),
        "boolean": pd.array([True, None, False], "boolean"),
        "str": pd.array(["é", None, ""], pd.StringDtype("pyarrow", np.nan)),
        "string": pd.array(["a\0b", None, "a\0c"], "string[python]"),
        "arrow string": pd.array(["nan", None, "None"], "string[pyarrow]"),
        "object": pd.Series(["a\0b", "\ud800", "a\0c"], dtype=object),
        "object dates": pd.Series([dt.datetime(2024, 1, n) for n in (1, 2, 3)], dtype=object),
        "ordered": pd.Categorical(["b", None, "a"], ["z", "b", "a"], ordered=True),
        "cut": pd.cut([1, 5, 99], [0, 2, 9]),
        "dates": np.array(["1066-10-14", "NaT", "2024-01-01"], "M8[s]"),
        "zoned": days.tz_localize(PARIS),
        "utc": days.tz_localize("UTC"),
        "spans": np.array([1, "NaT", -5], "m8[ns]"),
        "periods": pd.PeriodIndex(["2024-01", None, "2024-03"], freq="M"),
        "intervals": pd.arrays.IntervalArray.from_tuples([(0, 1), None, (2, 3)], closed="left"),
        "sparse": pd.arrays.SparseArray([0, 0, 3], fill_value=0),
        "arrow int": pd.array([1, None, 3], "int16[pyarrow]"),
        "arrow list": pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int8()))),
        "arrow decimal": pd.array([1, None, 3], pd.ArrowDtype(pa.decimal128(5, 2))),
    }
    frame = pd.DataFrame(columns)
    groups = pd.MultiIndex.from_arrays(
        [["F", None, "M"], pd.Categorical([np.nan, 2, 1]), days], names=["sex", None, ("a", 1)]
    )
    odd = pd.DataFrame(np.arange(18).reshape(3, 6), index=[7, 7, 2])
    odd.columns = pd.Index(["a", "a", 0, None, ("b", 1), "'; DROP TABLE runs; --\""], dtype=object)
    odd.attrs = {"unit": ("kg", 2)}
    return {
        "numbers": (0, -0.0, 0.1, 2**200, -(2**53) - 1, float("nan"), float("inf"), 1 - 2j, True),
        "numpy": [np.float32(0.1), np.int8(3), np.bool_(True), np.str_("é"), np.str_("")],
        "exact": [decimal.Decimal("1.10"), fractions.Fraction(1, 3), uuid.UUID(int=5)],
        "times": [
            *(dt.datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1), dt.time(1, 2, 3, 4)),
            *(dt.timedelta(-1, 2, 3), np.datetime64("2024-01-01"), pd.Timedelta(5, "ns")),
            *(pd.Timestamp("2024-01-01 00:00:00.000000001+05:30"), pd.Period("2024Q1")),
        ],
        "containers": [{1: 2, "1": (), (1, None): {3}}, frozenset("ab"), range(1, 9, 2), ["list"]],
        "others": [pd.Interval(0, 1.5, "both"), Path("a/b.csv")],
        "arrays": [np.arange(6).reshape(2, 3).T, np.array(["ab", "c"]), np.empty((0, 2), object)],
        "frame": frame,
        "no rows": frame.iloc[:0],
        "no columns": frame.iloc[1:, :0],
        "by group": frame.set_axis(groups),
        "grouped columns": pd.DataFrame(np.eye(3), columns=groups),
        "odd names": odd,
        "mixed": pd.Series(mixed, index=pd.Index(mixed[::-1], dtype=object), name=(1, 2)),
        "tuples": pd.Index([(1, 2), (3, 4)], tupleize_cols=False),
        "indexes": [days, pd.RangeIndex(9, 0, -3, name=0), *map(pd.Index, columns.values())],
    }


def holding(details):
    """A small result that carries these values."""
    return dataclasses.replace(fb.search(biased, loan_data(), max_tests=5), details=details)


def write_many(path, name, barrier):
    """One of two writers, which start each step together."""
    barrier.wait(60)
    store = fb.Store(path)
    for number in range(15):
        result = holding({"id": f"{name}{number}"})
        barrier.wait(60)
        store.save(result, f"{name}{number}")


def spelled(value):
    """A result's fields in JSON's types, by a route that shares no code with the store."""
    if dataclasses.is_dataclass(value):
        return {f.name: spelled(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, pd.DataFrame):
        return plain([value.index, value.columns, list(map(str, value.dtypes)), value.to_numpy()])
    if isinstance(value, dict):
        return {str(key): spelled(item) for key, item in value.items()}
    return [spelled(item) for item in value] if isinstance(value, tuple) else plain(value)


def assert_same(got, wanted):
    """Equal in type and value, all the way down."""
    assert type(got) is (str if isinstance(wanted, Message) else type(wanted))
    if isinstance(wanted, pd.DataFrame | pd.Series):
        assert_same(got.index, wanted.index)
        assert_same(got.attrs, wanted.attrs)
    if isinstance(wanted, pd.DataFrame):
        assert_same(got.columns, wanted.columns)
        for place in range(wanted.shape[1]):
            assert_same(got.iloc[:, place], wanted.iloc[:, place])
    elif isinstance(wanted, pd.Series | pd.Index | np.ndarray):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert_same(list(got), list(wanted))
        for name in ("name", "names", "freqstr") if isinstance(wanted, pd.Index) else ("name",):
            assert getattr(got, name, None) == getattr(wanted, name, None)
    elif isinstance(wanted, Result) or dataclasses.is_dataclass(wanted):
        for item in dataclasses.fields(wanted):
            assert_same(getattr(got, item.name), getattr(wanted, item.name))
    elif isinstance(wanted, dict):
        assert_same(list(got.items()), list(wanted.items()))
    elif isinstance(wanted, list | tuple):
        for mine, theirs in zip(got, wanted, strict=True):
            assert_same(mine, theirs)
    elif isinstance(wanted, set | frozenset):
        assert got == wanted
    else:
        assert repr(got) == repr(wanted)


def add_store():
    STORES.mkdir(exist_ok=True)
    earlier = sorted(STORES.glob(f"format-{FORMAT}-*.db"))
    kept = {id for path in earlier for id in fb.Store(path).runs()["id"]}
    new = {NAMES[type(r)]: r for r in results() if NAMES[type(r)] not in kept}
    if not new:
        return
    store = fb.Store(STORES / f"format-{FORMAT}-{len(earlier) + 1}.db")
    for id, result in new.items():
        store.save(result, id)
    if not earlier:
        store.save(holding(values()), "values")
    store.path.with_suffix(".json").write_text(json.dumps(spelled(new)) + "\n")


if __name__ == "__main__":
    add_store()
