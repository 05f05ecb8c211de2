"""Which labels are favorable, and which recorded decisions can be counted as they are."""

import numpy as np
import pandas as pd
import pytest

import fairbench as fb
from fairbench.tables.dataset import (
    favorable_decisions,
    favorable_labels,
    favorable_targets,
    roles_of,
)


def dataset(y=None, d=None, **roles):
    columns = {name: values for name, values in (("y", y), ("d", d)) if values is not None}
    frame = pd.DataFrame(columns)
    frame["g"] = np.where(np.arange(len(frame)) < len(frame) / 2, "a", "b")
    names = {"target": None if y is None else "y", "decisions": None if d is None else "d"}
    return fb.Dataset(frame, protected="g", **names, **roles)


def rates(data, column="rate"):
    return fb.verify(None, data).rates[column].tolist()


def test_an_assumed_label_stays_assumed_until_it_is_stated():
    data = dataset([0, 1] * 5)
    derived = [data, *data.split(), data.with_protected("g")]
    assert all(each.assumes_favorable and each.favorable == 1 for each in derived)
    assert roles_of(data)["assumes_favorable"] is True
    assert "Favorable (assumed): 1." in repr(data)
    stated = data.with_favorable(0)
    assert not stated.assumes_favorable
    assert not stated.split()[1].assumes_favorable
    assert (favorable_labels(stated), favorable_labels(data)) == ([0], [1])
    assert not dataset([0, 1], favorable=1).assumes_favorable


def test_a_bundled_table_states_the_label_of_its_own_target_only():
    assert not fb.load("ricci").assumes_favorable
    assert fb.load("compas", target="is_recid", ignore=[]).assumes_favorable


@pytest.mark.parametrize("dtype", ["str", object, "string[pyarrow]"])
def test_na_is_no_label_unless_it_is_declared(dtype):
    labels = pd.Series(["EU", "NA", "None", "null"], dtype=dtype)
    data = dataset(labels, labels)
    assert data.classes == data.recorded_labels == ["EU", "None"]
    assert ["count as empty cells" in note for note in data.notes] == [True, True]
    assert dataset(labels, favorable={"y": "NA"}).classes == ["EU", "NA", "None"]
    assert dataset(labels.astype("category")).classes == labels.tolist()


DECILES, REOFFENDED = [1, 2, 3, 4, 7, 8, 9, 10] * 10, [0, 0, 0, 0, 1, 1, 1, 1] * 10


def test_favorable_by_column():
    data = dataset(REOFFENDED, DECILES, favorable={"d": [1, 2, 3, 4], "y": 0})
    assert favorable_decisions(data) == [1, 2, 3, 4]
    assert favorable_targets(data) == favorable_labels(data) == [0]
    assert rates(data, "true_positive_rate") == [1, 1]
    assert rates(data, "false_positive_rate") == [0, 0]
    # A model answers in the target's labels, where 1 is no low decile.
    assert fb.verify(lambda rows: (rows["g"] == "a") * 1, data).rates["rate"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("y", "d", "favorable", "message"),
    [
        (REOFFENDED, DECILES, [1, 2, 3, 4], "different scales"),
        (REOFFENDED, DECILES, [0, 1, 2, 3, 4], "different scales"),
        ([1, 2] * 5, [0, 1] * 5, 1, "different scales"),
        (["good", "bad"] * 5, ["approve", "deny"] * 5, "approve", "No label of 'y'"),
        ([0, 1] * 5, ["No", "Yes"] * 5, "Yes", "No label of 'y'"),
        ([0, 1] * 30, [1, 0] * 30, 1, "opposite in one of them"),
        (["yes", "no"] * 30, ["no", "yes"] * 30, "yes", "opposite in one of them"),
        (REOFFENDED, DECILES, {"d": [1, 2]}, "Name a label for each"),
        (REOFFENDED, DECILES, {"d": 0, "y": 0}, "There is no label 0"),
        (["Yes"] * 2, None, "yes", "Did you mean 'Yes'"),
        ([b"good", b"bad"], None, b"good", "Did you mean 'good'"),
        (np.linspace(0, 1, 30), None, 1, "look like scores"),
    ],
)
def test_a_favorable_label_that_would_be_misread(y, d, favorable, message):
    with pytest.raises(fb.InputError, match=message):
        dataset(y, d, favorable=favorable)


@pytest.mark.parametrize(
    ("y", "d", "favorable"),
    [
        ([1, 0, 1, 0], [1, 0, 1, 0], 1),
        (["yes", "no", "yes", "no"], ["yes", "refer", "yes", "no"], "yes"),
        ([0, 1, 0, 1], ["low", "high", "low", "high"], [0, "low"]),
        ([0, 1] * 30, [1, 0] * 30, {"y": 1, "d": 1}),
        ([b"good", b"bad"] * 2, [b"good", b"bad"] * 2, "good"),
        (None, [1.0, 4.3, 1.3, 5.0], [1.0, 1.3]),
        (None, ["Yes", "no", "YES ", "no"], "Yes"),
    ],
)
def test_decisions_that_can_be_read(y, d, favorable):
    assert rates(dataset(y, d, favorable=favorable)) == [0.5, 0.5]


@pytest.mark.parametrize("scores", [np.linspace(0, 1, 40), np.arange(40), [0, 0.5, 1, 1]])
@pytest.mark.parametrize("favorable", [1, {"d": 1}])
def test_recorded_scores_with_a_favorable_one_ask_for_a_threshold(scores, favorable):
    assert dataset(d=scores).records_scores
    with pytest.raises(fb.InputError, match="look like scores") as caught:
        dataset(d=scores, favorable=favorable)
    assert caught.value.parameter == "threshold"


def test_recorded_scores_are_cut_at_the_threshold():
    scores = [0.1, 0.5, 0.9, None, 0.2, 0.3, 0.4, 0.6]
    assert rates(dataset(d=scores, threshold=0.5, favorable=1)) == [2 / 3, 1 / 4]
    assert rates(dataset(d=scores, threshold=0.5, favorable=0)) == [1 / 3, 3 / 4]
    assert rates(dataset(d=scores, threshold=0.5, favorable=1, blank=0)) == [2 / 4, 1 / 4]


@pytest.mark.parametrize(
    ("mark", "blank", "dtype"), [("x", "no", "str"), ("x", "no", "category"), (1, 0, "Int8")]
)
def test_decisions_that_are_a_mark_or_blank(mark, blank, dtype):
    marks = pd.Series([mark] * 31 + [None] * 69 + [mark] * 62 + [None] * 38, dtype=dtype)
    for favorable in (None, mark):
        with pytest.raises(fb.InputError, match="107 of its cells are empty") as caught:
            dataset(d=marks, favorable=favorable)
        assert caught.value.parameter == "blank"
    assert rates(dataset(d=marks, favorable=mark, blank=blank)) == [0.31, 0.62]
    assert rates(dataset(d=marks, favorable=blank, blank=blank)) == [0.69, 0.38]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"d": ["x", "xx", None], "favorable": ["x", "xx"]}, "cells are empty"),
        ({"d": ["x", "X", None]}, "cells are empty"),
        ({"d": ["x", None], "blank": "X"}, "Did you mean 'x'"),
        ({"d": ["x", None], "blank": ["no"]}, "one label"),
        ({"d": ["x", "y"], "threshold": 0.5}, "needs numbers"),
        ({"d": [0.1, 0.2], "threshold": "high"}, "must be a number"),
        ({"y": [0, 1], "threshold": 0.5}, "is for recorded decisions"),
    ],
)
def test_bad_readings_of_decisions(roles, message):
    with pytest.raises(fb.InputError, match=message):
        dataset(**roles)
