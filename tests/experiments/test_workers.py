"""Sweeps on other processes. Those are slow to start, so each test takes over the last one's."""

import importlib
import os
import sys
import threading
import time

import joblib
import numpy as np
import pytest
from helpers import biased, loan_data
from pandas.testing import assert_frame_equal

import fairbench as fb
from fairbench.core.run import watching
from fairbench.experiments import workers

pytestmark = pytest.mark.slow
GRID = {"x": [1, 2, 3]}
SEARCHES = {"method": ["themis", fb.Frontier(), "absent"], "seed": range(3)}
DATA = loan_data()


@pytest.fixture(scope="module", autouse=True)
def study_file(tmp_path_factory):
    """A module of the user's, which is there before the first worker starts."""
    file = tmp_path_factory.mktemp("study") / "my_study.py"
    file.write_text("def k(): return 1")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(file.parent)
        # Spares each worker the import of scikit-learn. test_sweep.py tests what this passes on.
        patch.setattr(workers, "current_configuration", dict)
        importlib.import_module("my_study")
        yield file
    del sys.modules["my_study"]


def values(function, grid=GRID):
    return fb.sweep(function, grid, n_jobs=2)["value"].tolist()


def in_a_notebook(source):
    exec(source, scope := {"__name__": "__main__"})
    return scope["f"]


def searched(**options):
    data, large = DATA, np.arange(300_000)  # joblib sends megabytes by another route

    def cell(method, seed):
        result = fb.search(biased, data, method, max_tests=120, seed=large[seed])
        time.sleep(0.05)
        return {"found": result.found, "regions": result.regions, "pid": os.getpid()}

    with pytest.warns(UserWarning, match="3 of 9 cells failed"):
        return fb.sweep(cell, SEARCHES, **options)


def assert_as_here(table):
    """Both the sweep's table and a study, on whatever workers are in use."""
    assert os.getpid() not in set(table["pid"])
    assert table["found"].nunique() > 2
    assert_frame_equal(table.drop(columns="pid"), searched().drop(columns="pid"))
    subjects = {"whole": (biased, DATA), "part": (biased, DATA.split()[0])}
    study = fb.compare(subjects, "frontier", seeds=2, max_tests=50, n_jobs=2)
    alone = fb.search(*subjects["part"], max_tests=50, seed=1)
    assert_frame_equal(study.finds("frontier", 1, "part").inputs, alone.inputs)


def test_the_same_table_here_and_on_processes():
    assert_as_here(searched(n_jobs=2))


def test_workers_stay_while_no_module_is_edited():
    first, second = (values(lambda x: os.getpid(), {"x": range(40)}) for _ in "ab")
    assert len({*first, *second}) <= 2


def test_a_notebooks_cached_helper_reaches_the_workers():
    source = "import functools\n@functools.cache\ndef g(n): return n and n + g(n - 1)\n"
    assert values(in_a_notebook(source + "f = lambda x: g(x)")) == [1, 3, 6]


def test_workers_see_an_edited_module(study_file):
    def check(k):
        for source in (
            "import my_study\nf = lambda x: x + my_study.k()",
            "def f(x):\n from my_study import k\n return x + k()",
        ):
            assert values(in_a_notebook(source)) == [1 + k, 2 + k, 3 + k]

    check(1)
    study_file.write_text("def k(): return 20")
    importlib.reload(sys.modules["my_study"])
    check(20)


def test_a_grown_worker_is_replaced_without_a_warning(recwarn):
    def grow(x):
        if x == 0:
            sys.kept_by_a_test = b"x" * 320_000_000
            time.sleep(1.1)  # joblib looks once a second
        return os.getpid()

    grown = values(grow, {"x": [0]})
    assert grown[0] not in values(grow, {"x": range(1, 9)})
    assert not [each for each in recwarn if "worker stopped" in str(each.message)]


def test_a_worker_that_dies_costs_one_cell():
    with pytest.warns(UserWarning, match="1 of 6 cells failed"):
        table = fb.sweep(lambda x: os._exit(1) if x == 1 else x, {"x": range(6)}, n_jobs=2)
    assert table["value"].fillna(-1).tolist() == [0, -1, 2, 3, 4, 5]


def test_stop_does_not_wait_for_running_workers():
    stop = threading.Event()

    def listener(progress):
        if progress.counts["done"]:
            threading.Timer(0.1, stop.set).start()

    with watching(listener, stop), pytest.warns(UserWarning, match="2 of 3 cells to go"):
        table = fb.sweep(lambda x: time.sleep(600 * (x - 1)) or x, GRID, n_jobs=2)
    assert table["value"].fillna(0).tolist() == [1, 0, 0]


def test_the_same_table_here_and_on_dask(tmp_path):
    from distributed import Client, LocalCluster

    kept = {"store": tmp_path / "runs.db", "version": "1"}
    layout = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(**layout, dashboard_address=None, scheduler_kwargs=scheduler) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        table = searched(n_jobs=-1, **kept)
        assert set(table["pid"].dropna()) == set(client.run(os.getpid).values())
        assert_as_here(table)
    assert_frame_equal(searched(**kept), table)
