import functools
import linecache
import os
import runpy
import signal
import sqlite3
import subprocess
import sys
import threading
import uuid
import warnings
from contextlib import closing

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import biased, loan_data

import fairbench as fb
from fairbench.core.run import watching

GRID = {"x": [1, 2, 3]}


@pytest.fixture
def store(tmp_path):
    return fb.Store(tmp_path / "runs.db")


def notebook(source):
    """The function f, as a notebook's cell would define it: with its source in `linecache`."""
    name, scope = f"<cell {uuid.uuid4()}>", {"__name__": "__main__"}
    linecache.cache[name] = len(source), None, f"{source}\n".splitlines(keepends=True), name
    exec(compile(source, name, "exec"), scope)
    return scope["f"]


def interrupted(function, grid=GRID, **options):
    """The table of a sweep that was stopped after two cells."""
    stop = threading.Event()

    def listener(progress):
        if progress.counts["done"] == 2:
            stop.set()

    with watching(listener, stop), pytest.warns(UserWarning, match="cells to go"):
        return fb.sweep(function, grid, **options)


def answers(function, grid=GRID, **options):
    table = fb.sweep(function, grid, **options)
    return table["value"].tolist(), table.attrs["reused"]


def stored(store):
    with closing(sqlite3.connect(store.path)) as db:
        tables = "cells", "documents", "blobs"
        return [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]


def test_one_row_for_each_combination():
    grid = {"depth": [None, 2], "layers": [(8, 4), (2,)]}
    table = fb.sweep(lambda depth, layers: {"size": sum(layers), "depth": 0.5}, grid)
    assert type(table) is pd.DataFrame
    assert table.to_dict("list") == {
        "depth": [None, None, 2, 2],
        "layers": [(8, 4), (2,), (8, 4), (2,)],
        "size": [12, 2, 12, 2],
        "depth_returned": [0.5] * 4,
    }
    assert table["size"].dtype == np.int64
    listed = fb.sweep(lambda a, b=5: a * b, [{"a": 1}, {"a": 2, "b": 3}])
    assert listed["value"].tolist() == [5, 6]
    assert fb.sweep(lambda x: pd.Series({"x": x, "y": 1}), GRID).columns.tolist() == ["x", "y"]


def test_a_result_gives_its_numbers():
    search = functools.partial(fb.search, biased, loan_data(), max_tests=80)
    row, direct = fb.sweep(search, {"seed": [3]}).iloc[0], search(seed=3)
    for name in ("seed", "tests", "found", "ratio", "regions", "stopped_by"):
        assert row[name] == getattr(direct, name)


def test_workers_keep_scikit_learns_settings():
    def cell(x):
        return sklearn.get_config()["transform_output"]

    # A thread starts from the defaults as a process does, and is quicker to start.
    with sklearn.config_context(transform_output="pandas"), joblib.parallel_config("threading"):
        assert fb.sweep(cell, GRID, n_jobs=2)["value"].tolist() == ["pandas"] * 3


def test_a_failed_cell_is_reported_and_tried_again(store):
    for version, reused in ((None, 0), (None, 0), ("1", 0), ("1", 2)):
        with pytest.warns(UserWarning, match="1 of 3 cells failed.*ZeroDivisionError"):
            table = fb.sweep(lambda x: 6 / (x - 2), GRID, store=store, version=version)
        assert table["value"].fillna(0).tolist() == [-6, 0, 6]
        assert table["error"].notna().tolist() == [False, True, False]
        assert "6 / (x - 2)" in table.attrs["tracebacks"][1]
        assert table.attrs["reused"] == reused


def test_a_value_that_cannot_be_unpickled_costs_one_cell():
    class Broken:
        def __reduce__(self):
            return int, ("no number",)

    with joblib.parallel_config("threading"), pytest.warns(UserWarning, match="1 of 3 cells fail"):
        table = fb.sweep(lambda x: Broken() if x == 2 else x, GRID, n_jobs=2)
    assert (table["value"].count(), table.attrs["stopped_by"]) == (2, "done")


def test_stop_keeps_what_was_done_and_a_store_resumes(store, caplog):
    stop, seen = threading.Event(), []

    def listener(progress):
        seen.append((progress.stage, progress.fraction))
        if progress.counts["done"] == 2:
            stop.set()

    with watching(listener, stop), pytest.warns(UserWarning, match="1 of 3 cells to go"):
        table = fb.sweep(lambda x: x * x, GRID, store=store)
    assert table["value"].fillna(0).tolist() == [1, 4, 0]
    assert table.attrs["stopped_by"] == "user"
    assert seen[-2:] == [("sweeping", 1 / 3), ("sweeping", 2 / 3)]
    assert not caplog.messages
    assert answers(lambda x: x * x, store=store.path) == ([1, 4, 9], 2)
    assert "Reused 2 of 3 cells from runs.db, left by an interrupted sweep" in caplog.text
    assert stored(store) == [0, 0, 0]
    assert answers(lambda x: x * x, store=store) == ([1, 4, 9], 0)
    assert store.runs().empty


def test_a_search_cut_short_by_ctrl_c_is_not_kept(store, tmp_path):
    flag, data = tmp_path / "interrupt", loan_data()

    def cell(x):
        def model(frame):
            if x == 2 and flag.exists():
                signal.raise_signal(signal.SIGINT)
            return biased(frame)

        return fb.search(model, data, "themis", max_tests=100).tests

    flag.touch()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.warns(UserWarning, match="2 of 3 cells to go"):
        assert fb.sweep(cell, GRID, store=store)["value"].count() == 1
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    flag.unlink()
    table = fb.sweep(cell, GRID, store=store)
    assert (table["value"].tolist(), table.attrs["reused"]) == ([100] * 3, 1)


def test_a_finished_sweep_reads_its_file_anew(store, tmp_path):
    def cell(x):
        return len(pd.read_csv(tmp_path / "people.csv"))

    for rows in (10, 999):
        pd.DataFrame({"age": range(rows)}).to_csv(tmp_path / "people.csv")
        assert answers(cell, store=store) == ([rows] * 3, 0)


def test_a_version_keeps_finished_cells_and_says_so(store, caplog):
    assert answers(lambda x: x * x, store=store, version="a") == ([1, 4, 9], 0)
    assert answers(lambda x: x * x, {"x": [4, 3, 2]}, store=store, version="a") == ([16, 9, 4], 2)
    assert "Reused 2 of 3 cells from runs.db, kept under version 'a'" in caplog.text
    assert answers(lambda x: x * x, store=store, version="b")[1] == 0
    assert answers(lambda x: x * x, store=store)[1] == 0
    assert answers(lambda x: -x, store=store, version="a") == ([-1, -2, -3], 0)
    assert answers(lambda x: x * x, store=store, version="a")[1] == 3


def test_a_repeated_cell_keeps_each_of_its_values(store):
    first, again = (
        answers(lambda x: uuid.uuid4(), {"x": [0, 0]}, store=store, version="a") for _ in "ab"
    )
    assert again == (first[0], 2)
    assert len(set(first[0])) == 2


def test_two_sweeps_in_one_store_leave_each_other_alone(store):
    store.save(fb.flips(biased, loan_data()), "kept")
    before = stored(store)
    interrupted(lambda x: np.full(2, x), store=store)
    interrupted(lambda x: -x, store=store)
    assert answers(lambda x: -x, {"x": [1, 2, 4]}, store=store) == ([-1, -2, -4], 0)
    assert answers(lambda x: -x, store=store) == ([-1, -2, -3], 2)
    assert answers(lambda x: np.full(2, x), store=store)[1] == 2
    assert stored(store) == before
    assert store.load("kept").found


BOUND = "\nf = (lambda k: lambda x: x + {})(value)"
EDITS = {
    "body": "def f(x): return x + ?",
    "default": "K = ?\ndef f(x, k=K): return x + k",
    "keyword default": "K = ?\ndef f(x, *, k=K): return x + k",
    "closure": "value = ?" + BOUND.format("k"),
    "partial": "import functools\nf = functools.partial(lambda x, k: x + k, k=?)",
    "second line of a lambda": "f = (\n lambda x: x\n + ?\n)",
    "lambdas on one line": "f = [0, lambda x: x + 1, lambda x: x + 2][?]",
    "cached": "import functools\n@functools.cache\ndef f(x): return x + ?",
    "decorated": "import numpy as np\n@np.errstate()\ndef f(x): return x + ?",
    "recursion": "def make(k):\n def f(x): return 1 + f(x - 1) if x else k\n return f\nf = make(?)",
    "method": "class A:\n def m(s, x): return x + ?\nf = A().m",
    "callable": "class A:\n def __call__(s, x): return x + ?\nf = A()",
    "dataclass": "import dataclasses as d\n@d.dataclass\nclass A:\n k: int\n"
    " def __call__(s, x): return x + s.k\nf = A(?)",
    "array": "import numpy as np\nvalue = np.zeros(5000)\nvalue[2500] = ?"
    + BOUND.format("k.sum()"),
    "frame": "import pandas as pd\nvalue = pd.DataFrame({'a': ['0'] * 99 + ['?'] + ['0'] * 99})"
    + BOUND.format("k['a'].astype(int).sum()"),
    "set": "value = {'a', 'b', '?'}" + BOUND.format("int(min(k))"),
    "network": "import torch\nvalue = torch.nn.Linear(1, 1)\nvalue.weight.data[:] = 0\n"
    "value.bias.data[:] = ?" + BOUND.format("k.bias.item()"),
}


@pytest.mark.parametrize("version", [pytest.param(None, marks=pytest.mark.slow), "a"])
@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_only_the_same_function_resumes(store, source, version):
    options = {"store": store, "version": version}
    interrupted(notebook(source.replace("?", "1")), **options)
    assert answers(notebook(source.replace("?", "2")), **options) == ([3, 4, 5], 0)
    moved = "# a remark\nunused = 1\n" + source.replace("?", "1")
    assert answers(notebook(moved), **options) == ([2, 3, 4], 2)


def test_a_changed_global_is_announced_even_with_warnings_off(store, caplog, recwarn):
    interrupted(notebook("K = 1\ndef f(x): return x + K"), store=store)
    changed = notebook("K = 2\ndef f(x): return x + K")
    warnings.simplefilter("ignore")
    assert answers(changed, store=store) == ([2, 3, 5], 2)
    assert "globals" in caplog.text
    assert "run it once more" in caplog.text
    assert answers(changed, store=store) == ([3, 4, 5], 0)


def test_fairbenchs_own_call_resumes_with_its_table_and_model(store):
    data = loan_data()
    search = functools.partial(fb.search, fb.train(data, "dt"), data, max_tests=30)
    grid = {"seed": range(3)}
    interrupted(search, grid, store=store)
    assert fb.sweep(search, grid, store=store).attrs["reused"] == 2


def test_a_cell_cannot_change_the_next_ones_parameters():
    first = np.random.default_rng(0).random()
    grid = {"rng": [np.random.default_rng(0)], "x": range(3)}
    assert fb.sweep(lambda rng, x: rng.random(), grid)["value"].tolist() == [first] * 3
    assert fb.sweep(lambda x: x.locked(), {"x": [threading.Lock()]})["value"].tolist() == [False]


def test_the_table_shows_parameters_as_they_were_given():
    for values in ([1, 0.5, 1.0], [0.5, 2**53 + 1], [None, (8, 4), [2]]):
        table = fb.sweep(lambda x: {"x": x}, {"x": values})
        assert repr(table.to_dict("list")) == repr({"x": values})
    assert fb.sweep(lambda x: x, {"x": [0, 0.5, 1]})["x"].dtype == float


def test_parameters_are_told_apart_by_type_and_content(store):
    options = {"store": store, "version": "a"}
    for value in (1, 1.0, True, "1", (1,), [1], fb.THEMIS(), fb.THEMIS(margin=0.1)):
        assert answers(lambda x: repr(x), {"x": [value]}, **options) == ([repr(value)], 0)
    for k in (1, 2):
        pair = notebook(f"f = [lambda: {k}, lambda: -{k}]")
        assert answers(lambda x: x(), {"x": pair}, **options) == ([k, -k], 0)


def without_source(text):
    exec(text, scope := {"__name__": "__main__"})
    return scope["f"]


@pytest.mark.parametrize(
    ("function", "version"),
    [
        (functools.partial(lambda x, lock: x, lock=threading.Lock()), "a"),
        (without_source("def f(x): return x"), None),
        (without_source("f = lambda x: x"), "a"),
    ],
)
def test_a_sweep_that_cannot_be_told_from_another_is_not_stored(store, function, version):
    for _ in range(2):
        with pytest.warns(UserWarning, match="No cells are stored") as caught:
            assert answers(function, store=store, version=version) == ([1, 2, 3], 0)
        assert caught[0].filename == __file__
    assert stored(store) == [0, 0, 0]


def test_a_version_vouches_for_a_function_without_source(store):
    for reused in (0, 3):
        assert answers(without_source("def f(x): return x"), store=store, version="a")[1] == reused


def test_a_cell_that_would_not_come_back_whole_is_not_stored(store):
    for _ in range(2):
        with pytest.warns(UserWarning, match="not stored"):
            table = fb.sweep(lambda x: {"model": biased}, GRID, store=store)
        assert table["model"].tolist() == [biased] * 3
        with pytest.warns(UserWarning, match="MaskedArray.* not stored"):
            table = fb.sweep(lambda x: np.ma.array([x, 9], mask=[0, 1]), GRID, store=store)
        assert [value.sum() for value in table["value"]] == [1, 2, 3]


SCRIPT = """
import functools, os, pathlib, fairbench as fb
folder = pathlib.Path(__file__).parent
data = fb.load("german")
models = {"lr": fb.train(data, "lr"), "dt": fb.train(data, "dt"), "rf": None}
def cell(kind, models, data, known):
    if kind == "rf":
        return {} if (folder / "lives").exists() else os._exit(9)
    return fb.search(models[kind], data, max_tests=50)
bound = functools.partial(cell, models=models, data=data, known={"lr", "dt", "rf"})
fb.sweep(bound, {"kind": list(models)}, store=folder / "runs.db")
"""


@pytest.mark.slow
def test_another_process_finishes_a_killed_one_with_freshly_trained_models(store, tmp_path, caplog):
    script = tmp_path / "study.py"
    script.write_text(SCRIPT)
    env = os.environ | {"PYTHONHASHSEED": "1"}  # so that its sets have another order than ours
    assert subprocess.run([sys.executable, script], env=env).returncode == 9
    (tmp_path / "lives").touch()
    runpy.run_path(str(script), run_name="__main__")
    assert "Reused 2 of 3 cells" in caplog.text
    assert stored(store) == [0, 0, 0]


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({}, {}, "grid must"),
        ({"x": []}, {}, "no values"),
        ({"x": "abc"}, {}, "must be a list"),
        ({"x": 3}, {}, "must be a list"),
        ({"y": [1]}, {}, "cannot be called"),
        ({1: [1]}, {}, "by text"),
        ({"x": range(10**12)}, {}, "limit"),
        (GRID, {"n_jobs": 0}, "n_jobs"),
        (GRID, {"version": "a"}, "Pass store= too"),
        (GRID, {"version": 2, "store": "runs.db"}, "version must be text"),
        (GRID, {"store": 3}, "needs a file"),
        ({"x": [threading.Lock()]}, {"n_jobs": 2}, "cannot be sent"),
    ],
)
def test_bad_input(grid, options, message):
    with pytest.raises(fb.InputError, match=message):
        fb.sweep(lambda x: x, grid, **options)
