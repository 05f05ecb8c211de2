import functools
import importlib
import os
import signal
import subprocess
import sys
import threading
import time

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import biased, loan_data
from pandas.testing import assert_frame_equal

import fairbench as fb
from fairbench.core.run import watching

GRID = {"x": [1, 2, 3]}


@pytest.fixture
def store(tmp_path):
    return fb.Store(tmp_path / "runs.db")


def notebook(source):
    """The function f, as a notebook's cell would define it."""
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return scope["f"]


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


def test_the_same_table_here_on_processes_and_on_dask(store):
    from distributed import Client, LocalCluster

    data, large = loan_data(), np.arange(300_000)  # joblib sends megabytes by another route

    def cell(method, seed):
        result = fb.search(biased, data, method, max_tests=120, seed=large[seed])
        time.sleep(0.1)
        return {"found": result.found, "regions": result.regions, "pid": os.getpid()}

    grid = {"method": ["themis", fb.Frontier(), "absent"], "seed": range(3)}
    with pytest.warns(UserWarning, match="3 of 9 cells failed"):
        here, processes = (fb.sweep(cell, grid, n_jobs=n) for n in (1, 2))
    layout = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    quiet["scheduler_kwargs"]["dashboard"] = False
    with LocalCluster(**layout, **quiet) as cluster, Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        with joblib.parallel_config(backend="dask"), pytest.warns(UserWarning, match="3 of 9"):
            dask = fb.sweep(cell, grid, n_jobs=-1, store=store)
    assert set(dask["pid"].dropna()) == workers
    assert len(workers) == 2
    assert os.getpid() not in {*workers, *processes["pid"]}
    assert here["found"].nunique() > 2
    for other in (processes, dask):
        assert_frame_equal(other.drop(columns="pid"), here.drop(columns="pid"))
    with pytest.warns(UserWarning, match="3 of 9"):
        assert_frame_equal(fb.sweep(cell, grid, store=store), dask)


def test_a_failed_cell_is_reported_and_tried_again(store):
    for reused in (0, 2):
        with pytest.warns(UserWarning, match="1 of 3 cells failed.*ZeroDivisionError"):
            table = fb.sweep(lambda x: 6 / (x - 2), GRID, store=store)
        assert table["value"].fillna(0).tolist() == [-6, 0, 6]
        assert table["error"].notna().tolist() == [False, True, False]
        assert "6 / (x - 2)" in table.attrs["tracebacks"][1]
        assert table.attrs["reused"] == reused


def test_a_worker_that_dies_costs_one_cell():
    with pytest.warns(UserWarning, match="1 of 6 cells failed"):
        table = fb.sweep(lambda x: os._exit(1) if x == 1 else x, {"x": range(6)}, n_jobs=2)
    assert table["value"].fillna(-1).tolist() == [0, -1, 2, 3, 4, 5]


def test_stop_keeps_what_was_done_and_a_store_resumes(store):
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
    table = fb.sweep(lambda x: x * x, {"x": [4, 3, 2, 1]}, store=store.path)
    assert (table["value"].tolist(), table.attrs["reused"]) == ([16, 9, 4, 1], 2)
    assert store.runs().empty


def test_stop_does_not_wait_for_running_workers():
    stop = threading.Event()

    def listener(progress):
        if progress.counts["done"]:
            threading.Timer(0.1, stop.set).start()

    with watching(listener, stop), pytest.warns(UserWarning, match="2 of 3 cells to go"):
        table = fb.sweep(lambda x: time.sleep(600 * (x - 1)) or x, GRID, n_jobs=2)
    assert table["value"].fillna(0).tolist() == [1, 0, 0]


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


EDITS = {
    "body": "def f(x): return x + @",
    "default": "def f(x, k=@): return x + k",
    "keyword default": "def f(x, *, k=@): return x + k",
    "global": "K = @\ndef f(x): return sum(x + K for _ in [0])",
    "closure": "f = (lambda k: lambda x: x + k)(@)",
    "partial": "import functools\nf = functools.partial(lambda x, k: x + k, k=@)",
    "helper": "def h(): return @\ndef g(): return h()\ndef f(x): return x + g()",
    "recursion": "def g(n): return h(n)\ndef h(n): return g(0) if n else @\nf = lambda x: x + g(1)",
    "cached": "import functools\n@functools.cache\ndef g(): return @\nf = lambda x: x + g()",
    "decorated": "import numpy as np\ng = np.errstate()(lambda: @)\nf = lambda x: x + g()",
    "attribute": "def f(x): return x + f.k\nf.k = @",
    "method": "class A:\n def m(s): return @\nclass B(A): pass\nf = lambda x: x + B().m()",
    "property": "class A:\n k = property(lambda s: @)\n def m(s, x): return x + s.k\nf = A().m",
    "dataclass": "import dataclasses as d\n@d.dataclass\nclass A:\n k: int\n"
    " def __call__(s, x): return x + s.k\nf = A(@)",
    "named tuple": "import typing as t\nclass A(t.NamedTuple):\n k: int = @\nf = lambda x: x+A().k",
    "enum": "import enum\nclass A(enum.Enum):\n K = @\nf = lambda x: x + A.K.value",
    "array": "import numpy as np\na = np.zeros(5000)\na[2500] = @\nf = lambda x: x + a.sum()",
    "frame": "import pandas as pd\nt = pd.DataFrame({'a': ['0'] * 99 + ['@'] + ['0'] * 99})\n"
    "f = lambda x: x + t['a'].astype(int).sum()",
    "set": "S = {'a', 'b', '@'}\nf = lambda x: x + int(min(S))",
    "name": "def g@(): pass\nh = g@\nf = lambda x: x + int(h.__name__[1:])",
    "cached property": "import functools\nclass A:\n k = functools.cached_property(lambda s: 0)\n"
    "a = A()\na.k = @\nf = lambda x: x + a.k",
    "tensor": "import torch\nn = torch.nn.Linear(1, 1)\nn.weight.data[:] = 0\nn.bias.data[:] = @\n"
    "f = lambda x: x + n.bias.item()",
}


@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_an_edit_is_recomputed_and_nothing_else(store, source):
    for k, reused, above in ((1, 0, ""), (2, 0, ""), (1, 3, "# a remark\nunused = 1\n")):
        text = source.replace("@f", "\0f").replace("@d", "\0d").replace("@", str(k))
        table = fb.sweep(notebook(above + text.replace("\0", "@")), GRID, store=store)
        assert (table["value"].tolist(), table.attrs["reused"]) == ([1 + k, 2 + k, 3 + k], reused)


def test_a_global_that_only_a_query_names(store):
    top = "import pandas as pd\nt = pd.DataFrame({'a': range(9)})\n"
    written, passed = "f = lambda x: len(t.query('a < @cut'))", "f = lambda x: len(t.query(x))"
    for source in (written, passed):
        for cut, reused in ((1, 0), (2, 0), (1, 1)):
            function = notebook(f"{top}cut = {cut}\n{source}")
            table = fb.sweep(function, {"x": ["a < @cut"]}, store=store)
            assert (table["value"][0], table.attrs["reused"]) == (cut, reused)


def test_a_cached_helper_does_not_bring_in_the_whole_notebook(store, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "unrelated", threading.Lock(), raising=False)
    source = "import functools\ng = functools.cache(lambda: 1)\nf = lambda x: x + g()"
    assert [fb.sweep(notebook(source), GRID, store=store).attrs["reused"] for _ in "ab"] == [0, 3]


def test_a_notebooks_cached_helper_reaches_the_workers():
    source = "import functools\n@functools.cache\ndef g(n): return n and n + g(n - 1)\n"
    table = fb.sweep(notebook(source + "f = lambda x: g(x)"), GRID, n_jobs=2)
    assert table["value"].tolist() == [1, 3, 6]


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
    for value in (1, 1.0, True, "1", (1,), [1], fb.THEMIS(), fb.THEMIS(margin=0.1)):
        assert fb.sweep(lambda x: repr(x), {"x": [value]}, store=store)["value"][0] == repr(value)
    for k in (1, 2):
        pair = notebook(f"def g(n): return h(0) if n else {k}\ndef h(n): return g(0)\nf = [g, h]")
        assert fb.sweep(lambda x: x(1), {"x": pair}, store=store)["value"].tolist() == [k, k]


@pytest.mark.parametrize(
    "source",
    [
        "import threading\nlock = threading.Lock()\nf = lambda x: x + lock.locked()",
        "K = 0\nf = lambda x: x + globals()['K']",
        "K = 0\nf = lambda x: x + eval('K')",
        "import sys\nf = lambda x: x + getattr(sys.modules['__main__'], 'K', 0)",
        "class A: pass\nf = lambda x: x + len(A.__subclasses__())",
    ],
)
def test_what_cannot_be_fingerprinted_is_never_reused(store, source):
    for _ in range(2):
        with pytest.warns(UserWarning, match="computed anew"):
            table = fb.sweep(notebook(source), GRID, store=store)
        assert (table["value"].tolist(), table.attrs["reused"]) == ([1, 2, 3], 0)


def test_a_cell_that_would_not_come_back_whole_is_not_stored(store):
    for _ in range(2):
        with pytest.warns(UserWarning, match="not stored"):
            table = fb.sweep(lambda x: {"model": biased}, GRID, store=store)
        assert table["model"].tolist() == [biased] * 3
        with pytest.warns(UserWarning, match="MaskedArray.* not stored"):
            table = fb.sweep(lambda x: np.ma.array([x, 9], mask=[0, 1]), GRID, store=store)
        assert [value.sum() for value in table["value"]] == [1, 2, 3]


def test_workers_run_a_module_as_edited(store, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    joblib.externals.loky.get_reusable_executor().shutdown()  # they lack the new path
    at_top = "import my_study\nf = lambda x: x + my_study.k()"
    inside = "def f(x):\n from my_study import k\n return x + k()"
    for k in (1, 20):
        (tmp_path / "my_study.py").write_text(f"def k(): return {k}")
        importlib.reload(importlib.import_module("my_study"))
        for source in (at_top, inside):
            table = fb.sweep(notebook(source), GRID, n_jobs=2, store=store)
            assert table["value"].tolist() == [1 + k, 2 + k, 3 + k]
            assert fb.sweep(notebook(source), GRID, store=store).attrs["reused"] == 3
    del sys.modules["my_study"]


SCRIPT = """
import sys, fairbench as fb
data = fb.load("german")
models = {"lr": fb.train(data, "lr"), "dt": fb.train(data, "dt")}
def cell(kind):
    assert kind in {"lr", "dt", "rf"}
    return fb.search(models[kind], data, max_tests=50)
for _ in range(2):
    print(fb.sweep(cell, {"kind": list(models)}, store=sys.argv[1]).attrs["reused"])
"""


def test_a_new_process_resumes_with_freshly_trained_models(store):
    def reused(hash_seed):
        env = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", SCRIPT, store.path], env=env).split()

    assert (reused("1"), reused("2")) == ([b"0", b"2"], [b"2", b"2"])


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
        (GRID, {"store": 3}, "needs a file"),
        ({"x": [threading.Lock()]}, {"n_jobs": 2}, "cannot be sent"),
    ],
)
def test_bad_input(grid, options, message):
    with pytest.raises(fb.InputError, match=message):
        fb.sweep(lambda x: x, grid, **options)
