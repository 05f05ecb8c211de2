"""`explain` measures what the twin changes, where a straight line would miss it."""

import numpy as np
import pandas as pd
import pytest

import fairbench as fb


def scored(score):
    return lambda rows: np.column_stack([1 - score(rows), score(rows)])


def changes(why):
    effects = why.effects.set_index("column")
    return (effects["twin_effect"] - effects["effect"]).to_dict()


def test_a_step_in_age_gets_the_whole_change():
    frame = pd.DataFrame({"age": np.resize(np.arange(20, 70), 500), "pay": np.arange(500) / 500})
    data = fb.Dataset(frame, protected="age")
    model = scored(lambda rows: 0.3 + 0.1 * rows["pay"] + 0.275 * (rows["age"] == 65))
    why = fb.explain(model, data, frame.iloc[44])
    assert why.change == pytest.approx(0.275)
    assert changes(why) == pytest.approx({"age": 0.275, "pay": 0})
    assert why.effects.set_index("column").loc["age", "effect"] == pytest.approx(-0.275 / 50)
    assert "by +0.275" in " ".join(repr(why).split())


@pytest.mark.parametrize(
    ("valid", "expected"),
    [
        (None, {"a": 0.1 + 0.15, "b": 0.2 + 0.15}),
        (lambda rows: rows["a"] >= rows["b"], {"a": 0.1, "b": 0.5}),
        (lambda rows: rows["a"] == rows["b"], {"a": 0.3, "b": 0.3}),
    ],
)
def test_two_changed_columns_get_their_shapley_values(valid, expected):
    frame = pd.DataFrame({"a": [0, 1, 0, 1] * 9, "b": [0, 0, 1, 1] * 9, "x": np.arange(36)})
    data = fb.Dataset(frame, protected=["a", "b"], valid=valid)
    model = scored(lambda f: 0.1 + 0.1 * f["a"] + 0.2 * f["b"] + 0.3 * f["a"] * f["b"])
    why = fb.explain(model, data, frame.iloc[0], frame.iloc[0:1].assign(a=1, b=1))
    assert changes(why) == pytest.approx(expected | {"x": 0})


def test_the_parts_of_many_changed_columns_add_up_without_scores_too():
    rng, names = np.random.default_rng(0), list("abcdef")
    frame = pd.DataFrame(rng.integers(2, size=(99, 7)), columns=[*names, "x"])
    data, person = fb.Dataset(frame, protected=names), frame.iloc[:1] * 0
    twin = person.assign(**dict.fromkeys(names, 1))
    why = fb.explain(lambda rows: rows["a"] & rows["b"], data, person, twin)
    parts = changes(why)
    assert why.change == 1 == pytest.approx(parts.pop("a") + parts.pop("b"))
    assert not any(parts.values())


@pytest.mark.parametrize("levels", [None, {"hours": [20, 30, 40], "job": ["a"]}])
def test_a_missing_number_and_a_category_off_the_levels_are_the_persons_own(levels):
    frame = pd.DataFrame({"g": ["F", "M"] * 50, "hours": [40, np.nan, 20, 30] * 25})
    frame["job"] = np.resize(["a", "b", "a", "a", "a"], 100)
    model = scored(lambda f: 0.1 + 0.4 * f["hours"].isna() + 0.2 * (f["job"] == "b"))
    why = fb.explain(model, fb.Dataset(frame, protected="g", levels=levels), frame.iloc[1])
    effects = why.effects.set_index("column")["effect"].to_dict()
    assert effects == pytest.approx({"hours": 0.4 * 0.75, "job": 0.2 * 0.8, "g": 0}, abs=0.005)


@pytest.mark.parametrize("dtype", ["Int64", "float32", "category", "string", "boolean", object])
def test_any_row_of_a_table_can_be_explained_whatever_its_types(dtype):
    values = pd.Series(np.resize(np.array([0, 1, None], object), 60)).astype(dtype)
    frame = pd.DataFrame({0: values, 1: values[::-1].array, 2: np.arange(60) % 4 == 0})
    frame[3] = pd.Timestamp("2020-01-01") + pd.to_timedelta([1, None, 3, 9, 2] * 12, "D")
    data = fb.Dataset(frame, protected=0)
    model = scored(lambda rows: 0.2 + 0.4 * rows[0].isna())
    for row in (1, 2):
        why = fb.explain(model, data, frame.iloc[row])
        assert abs(changes(why)[0]) == pytest.approx(0.4) == abs(why.change)
