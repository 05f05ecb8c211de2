import numpy as np
import pandas as pd
import pytest
from helpers import loan_data, loans
from hypothesis import given, settings
from hypothesis import strategies as st

import fairbench as fb
from fairbench.tables.space import Space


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


def test_a_target_is_cut_at_a_threshold_with_its_favorable_side():
    frame = pd.DataFrame({"sex": list("FMFMF"), "grade": [1, 2, 3, 4, None]})
    data = fb.Dataset(frame, protected="sex", target="grade", favorable=[1, 2])
    cut = data.with_threshold(3)
    assert (cut.labels.fillna(-1).tolist(), cut.favorable) == ([0, 0, 1, 1, -1], 0)
    assert data.labels.equals(frame["grade"])
    for threshold, message in ((2, "not those on one side"), ("3", "must be a number")):
        with pytest.raises(fb.InputError, match=message):
            data.with_threshold(threshold)


def test_a_vast_space_shows_its_size_as_a_power_of_ten():
    (column,) = fb.Dataset(pd.DataFrame({"x": [0, 99]}), protected="x").space.columns
    space = Space([column] * 2201, ["x"], pd.RangeIndex(2201))
    assert repr(space).startswith("Space of about 10^4400 inputs")


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_common_values_and_both_ends(seed):
    rng = np.random.default_rng(seed)
    common = rng.choice(2000, 20, replace=False)
    values = pd.Series(np.r_[np.arange(2000), np.repeat(common, rng.integers(20, 200, 20))])
    levels = levels_of(values.sample(frac=1, random_state=0))
    assert len(levels) == 256
    assert levels == sorted(levels)
    assert {0, 1999, *common} <= set(levels)
    assert np.diff(levels).max() <= 11


def test_masks_are_paired_with_rows_by_index():
    frame = loans().sample(frac=1, random_state=0)
    data = fb.Dataset(frame, protected="sex", valid=lambda rows: (rows["income"] > 5).iloc[::-1])
    rich = frame["income"] > 5
    np.testing.assert_array_equal(data.space.allows(frame), rich)
    for mask in (rich, rich.sort_index(), rich.to_numpy()):
        pd.testing.assert_frame_equal(data.with_rows(mask).frame, frame[rich])
    with pytest.raises(fb.InputError, match="index that does not match"):
        data.with_rows(rich.set_axis(rich.index + 1))
    with pytest.raises(fb.InputError, match="True or False for each"):
        data.with_rows(rich * 1)


def test_a_valid_function_may_number_its_answer_afresh():
    frame = loans().sample(frac=1, random_state=0)
    data = fb.Dataset(frame, protected="sex", valid=lambda f: pd.Series(f["income"].array > 5))
    np.testing.assert_array_equal(data.space.allows(frame), frame["income"] > 5)


def test_an_id_is_no_feature():
    frame = loans().assign(name=lambda f: [f"P{n}" for n in range(len(f))])
    data = fb.Dataset(frame, protected="sex", target="approved", id="name")
    test = data.split()[1]
    assert "name" not in data.features
    assert data.notes == ()
    assert test.ids.tolist() == [f"P{n}" for n in test.frame.index]
    assert loan_data().ids is None
    with pytest.raises(fb.InputError, match="both protected and id"):
        fb.Dataset(frame, protected="sex", id="sex")


def test_default_bands_are_told_from_stated_ones():
    data = fb.load("german", protected=["age", "month"], bands={"month": [12]})
    assert data.default_bands == data.split()[1].default_bands == ["age"]
    assert data.with_protected(["age", "month", "credit_amount"]).default_bands == [
        "age",
        "credit_amount",
    ]


def test_a_split_keeps_a_persons_rows_together():
    who = [*np.repeat(np.arange(100), 5), *[None] * 100]
    frame = pd.DataFrame({"who": who, "sex": ["F", "M"] * 300, "y": np.arange(600) // 5 % 2})
    train, test = fb.Dataset(frame, protected="sex", target="y", id="who").split()
    assert not set(train.ids.dropna()) & set(test.ids.dropna())
    assert test.ids.nunique() + test.ids.isna().sum() == 60
    assert len(train) + len(test) == 600
