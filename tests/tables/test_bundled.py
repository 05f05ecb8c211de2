import functools
import math
import os
from pathlib import Path

import pandas as pd
import pytest

import fairbench as fb
from fairbench.resources import data_path

# A folder with the published integer files and bank-full.csv.gz, which cannot be shipped here.
REFERENCE = Path(os.environ.get("FAIRBENCH_REFERENCE", "../shared/data/reference"))
needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason="no published files at hand")
load = functools.cache(fb.load)


@pytest.mark.parametrize(
    ("name", "shape", "protected", "favored"),
    [
        ("adult", (32_561, 14), ["sex", "race"], 7841),
        ("compas", (7214, 10), ["sex", "race"], 3963),
        ("german", (1000, 20), ["sex"], 700),
        ("titanic", (1309, 7), ["sex"], 500),
        ("bank", (4521, 16), ["age"], 521),
        ("ricci", (118, 4), ["Race"], 56),
        ("census-encoded", (32_561, 13), ["sex"], 7841),
        ("credit-encoded", (1000, 20), ["sex"], 700),
        ("bank-encoded", (4521, 16), ["age"], 521),
        ("compas-encoded", (7214, 8), ["sex"], 3963),
    ],
)
def test_each_table(name, shape, protected, favored):
    data = load(name)
    assert (data.features.shape, data.protected) == (shape, protected)
    assert (data.labels == data.favorable).sum() == favored
    assert ("10% sample" in repr(data)) == name.startswith("bank")


@pytest.mark.parametrize(
    ("name", "points"), [("census", 4.34e15), ("credit", 3.11e14), ("bank", 4.78e15)]
)
def test_the_published_bounds(name, points):
    sizes = load(f"{name}-encoded").space.sizes.tolist()
    assert math.prod(sizes) == pytest.approx(points, rel=2e-3)


def test_a_census_row_worked_by_the_rules():
    # 54, ?, 180211, Some-college, Married-civ-spouse, ?, Husband, Asian-Pac-Islander, Male, South
    row = load("census-encoded").frame.iloc[27].tolist()
    assert row == [5, 100, 9, 1, 0, 100, 2, 1, 1, 0, 0, 60, 10, 1]


def test_compas_is_encoded_within_its_bounds():
    # Male, 34, African-American, no juvenile offenses or priors, a felony, reoffended
    data = load("compas-encoded")
    assert data.frame.iloc[1].tolist() == [0, 3, 1, 0, 0, 0, 0, 1, 1]
    assert data.space.decode(data.space.encode(data.frame)).equals(data.features)


@needs_reference
def test_the_encodings_equal_the_published_files():
    def published(name):
        return fb.load(f"{name}-encoded", path=REFERENCE / f"{name}-encoded.csv.gz").frame

    assert load("census-encoded").frame.equals(published("census"))
    whole = fb.load("bank-encoded", path=REFERENCE / "bank-full.csv.gz")
    assert whole.frame.equals(published("bank"))
    assert whole.notes == ()
    ours = set(load("credit-encoded").frame.itertuples(index=False))
    assert set(published("credit").itertuples(index=False)) <= ours


def test_a_users_own_copy(tmp_path):
    frame = pd.read_csv(data_path("ricci.csv"))
    frame.rename(columns=str.upper).to_csv(tmp_path / "own.csv", sep=";", index=False)
    assert fb.load("ricci", path=tmp_path / "own.csv").frame.equals(fb.load("ricci").frame)
    with pytest.raises(fb.InputError, match="lacks the columns 'age'"):
        fb.load("bank", path=tmp_path / "own.csv")


def test_a_column_that_is_given_a_role_loses_its_usual_one():
    assert fb.load("german", protected="personal_status").ignore == []
    assert "telephone" not in fb.load("credit-encoded", decisions="telephone").space.names


def test_changing_a_loaded_table_changes_no_later_one():
    first = fb.load("titanic")
    frame, file = first.frame.copy(), dict(first.file)
    first.frame.iloc[:] = frame.iloc[::-1].set_axis(frame.index)
    first.file.clear()
    later = fb.load("titanic")
    assert later.frame.equals(frame)
    assert later.file == file
    assert "sha256" in file
