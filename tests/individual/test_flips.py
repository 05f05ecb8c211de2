import itertools
import json

import numpy as np
import pandas as pd
import pytest
from helpers import Counting, biased, blind, loan_data, loans, unprotected
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairbench as fb


def brute_force(predict, frame, levels):
    labels = np.asarray(predict(frame))
    twins = (
        frame.assign(**dict(zip(levels, v, strict=True)))
        for v in itertools.product(*levels.values())
    )
    return np.any([np.asarray(predict(twin)) != labels for twin in twins], axis=0)


def test_a_raw_pipeline_on_a_raw_frame_with_text_labels():
    frame = loans().set_axis([f"p{i % 300}" for i in range(400)])
    before = frame.copy()
    encode = make_column_transformer((OneHotEncoder(), ["sex", "job"]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression()).fit(frame.iloc[:, :4], frame["approved"])
    result = fb.flips(model, fb.Dataset(frame, target="approved", protected="sex"))
    expected = brute_force(model.predict, frame.iloc[:, :4], {"sex": "FM"})
    pd.testing.assert_frame_equal(result.inputs, frame.iloc[expected, :4])
    assert result.twins.index.equals(result.inputs.index)
    assert (model.predict(result.inputs) != model.predict(result.twins)).all()
    assert (result.tests, result.ratio, result.guarantee) == (400, expected.mean(), "exact")
    pd.testing.assert_frame_equal(frame, before)


def test_who_gains_and_who_loses():
    result = fb.flips(biased, loan_data())
    women, men = (result.inputs["sex"].eq(sex).sum() for sex in "FM")
    assert result.by_group[["gain", "lose"]].to_numpy().tolist() == [[women, 0], [0, men]]
    assert result.pairs(1).iloc[0, 0] in ("sex: F → M", "sex: M → F")
    assert json.loads(json.dumps(result.to_dict()))["by_group"][0]["group"] == {"sex": "F"}


def test_rows_are_taken_as_they_are_and_twins_range_over_all_levels():
    frame = pd.DataFrame({"age": [30.5, 41.0, 60.0], "pay": [0.123, 7.0, 9.0]})
    counting = Counting(
        lambda rows: (rows["age"] == 30.5) | (rows["age"] == 42) & (rows["pay"] > 8)
    )
    levels = {"age": [41, 42, 60], "pay": [7]}
    result = fb.flips(
        counting, fb.Dataset(frame, protected="age", levels=levels, bands={"age": [50]})
    )
    assert result.inputs.to_numpy().tolist() == [[30.5, 0.123], [60, 9]]
    assert result.twins.to_numpy().tolist() == [[41, 0.123], [42, 9]]
    # Both pairs are asked about again, and so are the batch and, three times, the rows.
    assert result.queries == counting.rows == 10 + 4 + 10 + 3 * 3


def test_invalid_twins_are_not_asked_but_real_rows_are():
    counting = Counting(biased)
    data = loan_data(valid=lambda frame: frame["sex"] == "M")
    result = fb.flips(counting, data)
    assert set(result.inputs["sex"]) == {"F"}
    women = counting.seen[counting.seen["sex"] == "F"]
    assert set(unprotected(women)) == set(unprotected(data.features[data.frame["sex"] == "F"]))


def test_the_twin_shown_changes_the_fewest_attributes():
    frame = pd.DataFrame({"a": [0, 1], "b": [0, 1], "x": [0, 0]})
    result = fb.flips(lambda rows: rows["b"], fb.Dataset(frame, protected=["a", "b"]))
    assert result.twins[["a", "b"]].to_numpy().tolist() == [[0, 1], [1, 0]]


def test_one_hot_columns_change_together():
    frame = pd.get_dummies(loans(), columns=["job"], drop_first=True)
    data = fb.Dataset(frame, protected="job", one_hot={"job": ["job_cook", "job_nurse"]})
    counting = Counting(lambda rows: rows["job_nurse"] & (rows["income"] > 5))
    result = fb.flips(counting, data)
    assert result.found == (frame["income"] > 5).sum()
    assert not (counting.seen["job_cook"] & counting.seen["job_nurse"]).any()
    assert counting.seen.dtypes.equals(frame.dtypes)
    assert list(result.by_group.index) == ["job_cook", "job_nurse", "(none of these)"]


def test_nothing_found_is_not_called_fair_and_proxies_are_named_first():
    assert fb.flips(blind, loan_data()).headline.startswith("None found in 400 tests")
    model = LogisticRegression().fit(loans()[["years", "income"]], loans()["approved"])
    for result in (fb.flips(model, loan_data()), fb.search(model, loan_data())):
        assert repr(result).startswith("The model is not given sex, so twins cannot reveal")


def test_an_early_end_says_so():
    result = fb.flips(biased, loan_data(), max_seconds=1e-9)
    assert (result.tests, result.stopped_by, result.guarantee) == (0, "time", "none")
    assert "ended early" in repr(result)


def test_one_protected_value_has_no_twin():
    with pytest.raises(fb.InputError, match="only one value of 'sex'"):
        fb.flips(biased, fb.Dataset(loans().assign(sex="F"), protected="sex"))


@pytest.mark.slow
@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    cells=st.lists(st.tuples(st.sampled_from([0, 1, 2, None]), st.integers(0, 3)), min_size=1),
    dtype=st.sampled_from(["float64", "Int64", "category", "object", "string", "int64[pyarrow]"]),
)
def test_any_dtype_with_missing_values(cells, dtype):
    groups, x = zip(*[(0, 0), (1, 0), *cells], strict=True)
    frame = pd.DataFrame({"g": pd.Series(groups, dtype=object).astype(dtype), "x": x})

    def model(rows):
        assert rows.dtypes.equals(frame.dtypes)
        return np.where(rows["g"].isna(), rows["x"] > 0, rows["x"] > 2)

    data = fb.Dataset(frame, protected="g")
    result = fb.flips(model, data)
    assert result.found == (None in groups) * sum(value in (1, 2) for value in x)
    assert (model(result.inputs) != model(result.twins)).all()
    assert result.by_group["tests"].sum() == len(frame)
    assert fb.search(model, data).found == (None in groups) * len({1, 2} & set(range(max(x) + 1)))
