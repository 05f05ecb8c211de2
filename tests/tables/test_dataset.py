import numpy as np
import pandas as pd
import pytest
from helpers import loan_data, loans
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb


def levels_of(values, **roles):
    data = fb.Dataset(pd.DataFrame({"x": values, "g": 0}), protected="g", **roles)
    return data.space.columns[0].levels.tolist()


def test_default_levels():
    assert levels_of([5, 2, 5]) == [2, 3, 4, 5]
    assert levels_of([0, 255]) == list(range(256))
    assert levels_of([0, 256]) == [0, 256]
    assert levels_of([5, 2], categorical="x") == [2, 5]
    assert levels_of([0.5, 3.0]) == [0.5, 3.0]
    np.testing.assert_array_equal(levels_of([3.0, None, 1.0]), [1, 2, 3, np.nan])
    assert levels_of(pd.Categorical(["a", "c"], categories=["c", "b", "a"])) == ["c", "a"]
    assert levels_of([1, "a", 1]) == ["a", 1]
    thinned = levels_of(np.arange(1021) / 2)
    assert thinned == (np.arange(0, 1021, 4) / 2).tolist()
    assert levels_of([1, 2], levels={"x": [9, 3, 9]}) == [3, 9]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    values=st.lists(st.floats(-100, 100), min_size=1, max_size=20),
    levels=st.sets(st.integers(-100, 100), min_size=1, max_size=8),
)
def test_rows_start_from_their_nearest_levels(values, levels):
    data = fb.Dataset(pd.DataFrame({"x": values, "g": 0}), protected="g", levels={"x": levels})
    snapped = data.space.decode(data.space.encode(data.features))["x"]
    nearest = [min(abs(value - level) for level in levels) for value in values]
    np.testing.assert_allclose(abs(snapped - values), nearest, atol=1e-12)


def test_decoding_restores_values_and_dtypes():
    frame = pd.DataFrame(
        {
            "text": ["a", None, "b"],
            "object": pd.Series(["a", "b", "b"], dtype=object),
            "category": pd.Categorical(["u", None, "v"]),
            "nullable": pd.array([1, None, 3], dtype="Int8"),
            "flag": [True, False, True],
            "single": np.array([0.1, np.inf, 0.3], dtype="float32"),
            "day": pd.to_datetime(["2020-01-01", None, "2021-05-05"], utc=True),
            7: [10**18, 1, 2],
            "void": np.nan,
        }
    )
    space = fb.Dataset(frame, protected="flag").space
    pd.testing.assert_frame_equal(space.decode(space.encode(frame)), frame)


def test_keys_tell_inputs_apart_beyond_64_bits():
    frame = pd.DataFrame([[0] * 41, [255] * 41])
    space = fb.Dataset(frame, protected=0).space
    codes = np.eye(41, dtype=np.int32)
    keys = space.keys(np.concatenate([codes, 128 * codes[1:], 0 * codes[:1]]))
    assert len(set(keys)) == 81
    assert keys[0] == keys[-1]


def test_split_keeps_the_space_the_bands_and_each_label_in_proportion():
    data = fb.load("bank")
    train, test = data.split()
    assert sorted([*train.frame.index, *test.frame.index]) == list(range(len(data)))
    assert len(test) == round(0.3 * len(data))
    assert abs((test.labels == "yes").sum() - 0.3 * (data.labels == "yes").sum()) <= 1
    assert train.space is test.space is data.space
    assert test.bands == {"age": data.frame["age"].quantile([0.25, 0.5, 0.75]).tolist()}
    assert len({data.hash, train.hash, test.hash, data.split(seed=1)[1].hash}) == 4
    assert test.hash == data.split()[1].hash


def test_later_edits_to_the_frame_do_not_reach_the_dataset():
    frame = loans()
    data = fb.Dataset(frame, protected="sex", target="approved", ignore="job")
    frame.loc[0, "income"] = 99
    assert data.features["income"].max() == 11
    assert list(data.features) == ["income", "sex", "years"]


@pytest.mark.parametrize(
    ("labels", "favorable"),
    [([0, 1], 1), ([False, True], True), ([1, 2], None), (["n", "y"], None)],
)
def test_the_default_favorable_label(labels, favorable):
    frame = pd.DataFrame({"g": [0, 1], "y": labels})
    assert fb.Dataset(frame, protected="g", target="y").favorable is favorable


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"protected": "Sex"}, "Did you mean 'sex'"),
        ({"protected": []}, "at least one protected"),
        ({"protected": "approved"}, "both protected and target"),
        ({"favorable": "Yes"}, "Did you mean 'yes'"),
        ({"levels": {"income": [0.5]}}, "cannot hold"),
        ({"levels": {"income": range(10**12)}}, "from 1 to 1,000,000"),
        ({"levels": {"incom": [1]}}, "Did you mean 'income'"),
        ({"bands": {"sex": [1]}}, "numeric protected"),
        ({"protected": "years", "bands": {"years": 3}}, "list of values"),
        ({"valid": lambda frame: True}, "one True or False per row"),
        ({"one_hot": {"pay": ["income", "years"]}}, "columns of 0 and 1"),
    ],
)
def test_bad_roles(roles, message):
    with pytest.raises(fb.InputError, match=message):
        fb.Dataset(loans(), **({"protected": "sex", "target": "approved"} | roles))


def test_too_many_twins_are_refused_at_once():
    levels = {"income": range(1000), "years": range(1000)}
    data = fb.Dataset(loans(), protected=["income", "years"], levels=levels)
    with pytest.raises(fb.InputError, match="999,999 twins"):
        fb.flips(len, data)
    with pytest.raises(fb.InputError, match="must be a Dataset"):
        fb.flips(len, loan_data().frame)


@pytest.mark.parametrize("size", [*range(1, 40), 256, 65_535, 65_536])
def test_runs_are_four_equal_parts(size):
    data = fb.Dataset(pd.DataFrame({"x": [0]}), protected="x", levels={"x": range(size)})
    codes = np.arange(size)[:, None]
    np.testing.assert_array_equal(data.space.runs(codes), codes * 4 // size)


def test_mistyped_cells_are_pointed_out_in_every_result():
    frame = loans().astype({"years": str})
    frame.loc[0, ["sex", "years"]] = " m", "about 3"
    data = fb.Dataset(frame, protected="sex", decisions="approved", favorable="yes")
    spelling, number = fb.verify(None, data).notes[-2:]
    assert "'M', ' m'" in spelling
    assert "numbers and also 'about 3'" in number
    assert loan_data().notes == fb.load("adult").notes == fb.load("german").notes == ()


def test_a_vast_space_shows_its_size_as_a_power_of_ten():
    frame = pd.DataFrame([[0] * 2201, [99] * 2201])
    assert repr(fb.Dataset(frame, protected=0).space).startswith("Space of about 10^4400 inputs")
