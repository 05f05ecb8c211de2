import dataclasses
import importlib
import inspect
import json
import multiprocessing
import os
import pkgutil
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import PureWindowsPath
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from helpers import biased, loan_data, loans
from hypothesis import given, settings
from hypothesis import strategies as st
from store_samples import STORES, assert_same, holding, results, spelled, values, write_many

import fairbench as fb
from fairbench.core.messages import Message, Parameter
from fairbench.core.result import Result
from fairbench.experiments.store import reader, records
from fairbench.experiments.store.database import sqlite_uri
from fairbench.experiments.store.writer import Document

pytestmark = pytest.mark.filterwarnings("error:A store cannot rebuild")
RELEASED = sorted(STORES.glob("*.db"))


@pytest.fixture
def store(tmp_path):
    return fb.Store(tmp_path / "my runs?#%.db")


@pytest.fixture(scope="module")
def samples():
    return results()


def execute(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, parameters).fetchall()


def files(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.slow
def test_every_result_class_has_a_stored_name_a_sample_and_a_released_store(samples, tmp_path):
    for module in pkgutil.walk_packages(fb.__path__, "fairbench."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)

    def below(kind):
        return {kind}.union(*map(below, kind.__subclasses__()))

    ours = {k for k in below(Result) if k.__module__.startswith("fairbench.")}
    concrete = {kind for kind in ours if not inspect.isabstract(kind)}
    assert concrete <= set(records.NAMES), "Name the class in experiments/store/records.py."
    assert concrete == set(map(type, samples)), "Add a sample to tests/support/store_samples.py."
    kept = {t for path in RELEASED for t in fb.Store(shutil.copy(path, tmp_path)).runs()["type"]}
    assert {records.NAMES[kind] for kind in concrete} == kept, "Run tests/support/store_samples.py."


def test_every_result_comes_back_whole(store, samples):
    for result in samples:
        loaded = fb.Store(store.path).load(store.save(result))
        assert_same(loaded, result)
        assert repr(loaded) == repr(result)
        assert loaded.to_dict() == result.to_dict()
    runs = store.runs()
    assert runs["headline"].tolist() == [result.headline for result in samples]
    assert runs["type"].tolist()[:2] == ["flips", "search"]
    assert runs.loc[1, ["method", "seed", "stopped_by"]].tolist() == ["themis", 0, "tests"]


@pytest.mark.slow
@pytest.mark.parametrize("method", sorted(fb.individual.methods.METHODS))
def test_what_each_method_records_comes_back(store, method):
    data = loan_data()
    result = fb.search(fb.train(data, "lr"), data, method, max_tests=20)
    assert_same(store.load(store.save(result)), result)


def test_a_loaded_formula_can_be_solved(store, samples):
    groups = store.load(store.save(samples[2]))
    rate = fb.ssat.solve(groups.formula("F")).probability
    assert rate == pytest.approx(groups.rates.loc["F", "rate"])


@pytest.mark.parametrize("name", values())
def test_values_come_back_in_their_own_types(store, name):
    loaded = store.load(store.save(holding({name: values()[name]})))
    assert_same(loaded.details[name], values()[name])


def test_a_message_comes_back_as_its_text(store):
    note = Message("Pass ", Parameter("seed", "1"), ".")
    assert_same(store.load(store.save(holding({"note": note}))).details["note"], "Pass seed=1.")


def test_loaded_frames_can_be_edited(store):
    frame = store.load(store.save(holding(values()))).details["frame"]
    for name in ("int8", "Int64", "ordered", "zoned", "object", "str"):
        frame.loc[0, name] = frame.loc[2, name]
    assert frame["int8"].tolist() == [127, 0, 127]


CELLS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary(max_size=4)),
    *(st.decimals(allow_nan=False), st.datetimes(timezones=st.none() | st.timezones())),
)
NESTED = st.recursive(
    CELLS, lambda v: st.lists(v) | st.tuples(v, v) | st.dictionaries(CELLS, v), max_leaves=8
)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(NESTED, max_size=5))
def test_any_nesting_comes_back(cells):
    value = [cells, pd.Series(np.fromiter(cells, object, len(cells)), dtype=object)]
    document = Document(value)
    assert_same(reader.read(document.json, document.blobs), value)


@pytest.mark.slow
@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.name)
def test_released_stores_open_whole(path, tmp_path):
    store = fb.Store(shutil.copy(path, tmp_path))

    def assert_within(was, now):
        if isinstance(was, dict):  # later versions may add fields
            for key in was:
                assert_within(was[key], now[key])
        else:
            assert was == now

    for id, was in json.loads(path.with_suffix(".json").read_text()).items():
        result = store.load(id)
        assert_within(was, spelled(result))
        assert result.headline in json.loads(json.dumps(result.to_dict()))["headline"]
        assert repr(result)
        assert result.plot().axes
    if "values" in store:
        for name, value in store.load("values").details.items():
            assert_same(value, values()[name])


def test_the_format_describes_every_tag():
    described = sys.modules["fairbench.experiments.store"].__doc__
    assert set(reader.BUILDERS) <= set(re.findall(r"`([\w-]+)`", described))


def test_a_class_may_move_and_gain_fields(store, samples, monkeypatch):
    id = store.save(samples[0])
    added = [("level", int, 3), ("tags", list, dataclasses.field(default_factory=list))]
    moved = dataclasses.make_dataclass(
        "Renamed", added, bases=(type(samples[0]),), frozen=True, kw_only=True
    )
    monkeypatch.setitem(records.CLASSES, "flips", moved)
    loaded = store.load(id)
    assert (type(loaded), loaded.level, loaded.tags) == (moved, 3, [])
    assert_same(loaded.inputs, samples[0].inputs)


def test_models_are_left_out_and_foreign_objects_are_reported(store):
    model = fb.train(loan_data(), "lr")
    loaded = store.load(store.save(holding({"model": model, "rule": biased, "n": 1})))
    assert loaded.details["rule"] == records.Omitted("function", "biased")
    assert loaded.details["model"].kind == type(model).__name__
    with pytest.warns(UserWarning, match="cannot rebuild objects of type 'slice'"):
        id = store.save(holding({"cut": slice(2)}))
    assert str(store.load(id).details["cut"]) == "slice(None, 2, None)"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('["record","colorsys.rgb_to_hls",{}]', "does not know"),
        ('["pickle","80"]', "does not know"),
        ('["record","omitted",{"kind":"a","text":"b","__class__":1}]', "does not know"),
        ('["record","search",{}]', "damaged"),
        ('["array","|O",0,1]', "damaged"),
        ('["zone","../outside"]', "damaged"),
        ('["tuple",1', "damaged"),
    ],
)
def test_only_known_types_are_built(store, samples, document, message):
    id = store.save(samples[0])
    execute(store.path, "UPDATE documents SET json = ?", document)
    with pytest.raises(fb.InputError, match=message):
        store.load(id)


def test_damage_to_one_run_is_noticed_and_spares_the_others(store, samples):
    first, second = store.save(samples[0]), store.save(samples[1])
    execute(store.path, "UPDATE blobs SET content = substr(content, 1, 9) WHERE document = 1")
    with pytest.raises(fb.InputError, match="damaged"):
        store.load(first)
    assert_same(store.load(second), samples[1])


def test_a_file_that_was_cut_short_is_called_damaged(store):
    store.path.write_bytes(store.path.read_bytes()[:9000])
    with pytest.raises(fb.InputError, match=r"damaged.*from a copy"):
        store.runs()


def test_quotes_stay_text(store):
    text = "x'); DROP TABLE runs; --\" `?` %s \n\0 é"
    frame = loans().rename(columns={"sex": text})
    data = fb.Dataset(frame, target="approved", favorable="yes", protected=text)
    result = fb.flips(lambda rows: biased(rows.rename(columns={text: "sex"})), data)
    ids = [text, "007", "7"]
    assert [store.save(result, id) for id in ids] == ids == store.runs()["id"].tolist()
    assert_same(store.load(text), result)


def test_an_id_is_only_overwritten_on_request(store, samples):
    store.save(samples[0], "a")
    with pytest.raises(fb.InputError, match="already has a run 'a'"):
        store.save(samples[1], "a")
    assert_same(store.load("a"), samples[0])
    (blobless,) = [sample for sample in samples if records.NAMES[type(sample)] == "ssat"]
    store.save(blobless, "a", overwrite=True)
    assert_same(store.load("a"), blobless)
    assert execute(store.path, "SELECT count(*) FROM blobs") == [(0,)]


def test_sqlite_is_told_the_path_as_it_is(tmp_path):
    name = "runs #1 100%25.db"
    assert fb.Store(tmp_path / name).runs().empty
    assert [path.name for path in tmp_path.iterdir()] == [name]
    # SQLite refuses an address with a host, which a Windows share must therefore not become.
    assert urlsplit(sqlite_uri(PureWindowsPath("//server/share/runs.db"))).netloc == ""


def test_bad_input(store, samples, tmp_path):
    store.save(samples[0], "first")
    for call, message in [
        (lambda: store.load("frist"), "Did you mean 'first'"),
        (lambda: store.load(["first"]), "no run"),
        (lambda: store.save(samples[0], 3), "id must be text"),
        (lambda: store.save(samples[0], ""), "id must be text"),
        (lambda: store.save(loans()), "not a DataFrame"),
        (lambda: fb.Store(":memory:"), "needs a file"),
        (lambda: fb.Store(tmp_path), "Cannot open"),
        (lambda: fb.Store(tmp_path / "absent/runs.db"), "Cannot open"),
    ]:
        with pytest.raises(fb.InputError, match=message):
            call()


def test_a_newer_format_is_refused_and_untouched(store, samples, tmp_path):
    store.save(samples[0], "a")
    execute(store.path, "PRAGMA user_version = 2")
    before = files(tmp_path)
    for call in (lambda: fb.Store(store.path), store.runs, lambda: store.save(samples[0])):
        with pytest.raises(fb.InputError, match=r"format 2.*Upgrade"):
            call()
    assert files(tmp_path) == before


def test_files_that_are_no_store_are_refused_and_untouched(tmp_path):
    loans().to_csv(tmp_path / "table.csv")
    (tmp_path / "short").write_text("a")
    execute(tmp_path / "other.db", "CREATE TABLE runs (id)")
    execute(tmp_path / "other.db", "PRAGMA user_version = 1")
    # Merely opening this one with SQLite would fold its log into it.
    script = "import os, sqlite3; db = sqlite3.connect('logged.db'); "
    script += "db.executescript('PRAGMA journal_mode=WAL; CREATE TABLE t (a)'); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    before = files(tmp_path)
    assert "logged.db-wal" in before
    for name in ("table.csv", "short", "other.db", "logged.db"):
        with pytest.raises(fb.InputError, match="no fairbench store"):
            fb.Store(tmp_path / name)
    assert files(tmp_path) == before


KILLED = """
import os, signal, sys, numpy as np, fairbench as fb
from fairbench.experiments.store import database
store, insert = fb.Store(sys.argv[1]), database._insert
result = store.load("search")
result.details["noise"] = np.random.default_rng(0).random(600_000)
database._insert = lambda *given: (insert(*given), os.kill(os.getpid(), signal.SIGKILL))
store.save(result, "search", overwrite=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="uses SIGKILL")
@pytest.mark.slow
def test_a_writer_killed_in_mid_save_leaves_every_run(store, samples):
    store.save(samples[0], "flips")
    store.save(samples[1], "search")
    size = store.path.stat().st_size
    assert subprocess.run([sys.executable, "-c", KILLED, store.path]).returncode == -signal.SIGKILL
    assert store.path.stat().st_size > size + 2**20, "half of the save had reached the file"
    reopened = fb.Store(store.path)
    assert_same(reopened.load("flips"), samples[0])
    assert_same(reopened.load("search"), samples[1])
    reopened.save(samples[4], "next")
    assert reopened.runs()["id"].tolist() == ["flips", "search", "next"]
    assert execute(store.path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.slow
def test_two_processes_make_and_fill_one_store(tmp_path):
    context = multiprocessing.get_context("spawn")
    path, barrier = tmp_path / "runs.db", context.Barrier(2)
    other = context.Process(target=write_many, args=(path, "a", barrier))
    other.start()
    write_many(path, "b", barrier)
    other.join()
    assert other.exitcode == 0
    store = fb.Store(path)
    ids = store.runs()["id"].tolist()
    assert sorted(ids) == sorted(f"{name}{n}" for name in "ab" for n in range(15))
    assert [store.load(id).details["id"] for id in ids] == ids
