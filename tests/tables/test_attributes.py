"""Dummy columns, spellings and stated levels: what counts as one attribute, and as one value."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb
from fairbench.individual.person import twins_of
from fairbench.tables.groups import Grouping, group_names


def people(rows=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], rows),
            "x": rng.integers(0, 8, rows),
            "home_type": rng.choice(["own", "rent_flat", "rent_room"], rows),
            "job": rng.choice(["cook", "clerk", "nurse", "none"], rows),
        }
    )
    merit = frame["x"] + 2 * (frame["sex"] == "M") + 2 * (frame["home_type"] == "own")
    return frame, (merit + rng.normal(size=rows) > 5) * 1


def sets_of(frame, protected, **roles):
    columns = fb.Dataset(frame, protected=protected, **roles).space.columns
    return {column.name: set(column.parts) for column in columns if len(column.parts) > 1}


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize(("separator", "dtype"), [("_", bool), ("=", float), (": ", "Int8")])
def test_dummies_are_found_in_any_order(drop_first, separator, dtype):
    frame = pd.get_dummies(people()[0], prefix_sep=separator, drop_first=drop_first, dtype=dtype)
    expected = {
        name: {column for column in frame if column.startswith(name)}
        for name in ("home_type", "job", *([] if drop_first else ["sex"]))
    }
    found = sets_of(frame.sample(frac=1, axis=1, random_state=0), "x")
    assert sorted(map(sorted, found.values())) == sorted(map(sorted, expected.values()))
    assert found["job"] == expected["job"]


def test_dummies_without_a_prefix_of_their_own():
    frame, _ = people()
    jobs = pd.get_dummies(frame["job"])
    assert sets_of(jobs.assign(x=frame["x"]), "x") == {"clerk/cook/none/nurse": set(jobs)}
    assert sets_of(jobs.iloc[:, 1:], ["cook", "none", "nurse"]) == {
        "cook/none/nurse": {"cook", "none", "nurse"}
    }
    as_in_r = jobs.iloc[:, 1:].rename(columns=lambda name: f"job{name.title()}")
    assert sets_of(as_in_r, "jobCook") == {"job": set(as_in_r)}
    beside_a_flag = jobs.add_prefix("job_").assign(job_changed=frame["x"] > 3)
    assert sets_of(beside_a_flag, "job_changed") == {"job": set(jobs.add_prefix("job_"))}


def test_flags_that_are_no_dummies_stay_apart():
    frame, _ = people()
    male, row = frame["sex"] == "M", np.arange(len(frame))
    flags = {"is_male": male, "is_pregnant": ~male & (frame["x"] < 2), "copy": male}
    flags |= {
        "fraud_card": row < 3,
        "fraud_bank": row > 396,
        "pet_cat": row % 2,
        "pet_dog": row < 99,
    }
    assert sets_of(pd.DataFrame(flags), "is_male") == {}
    dummies = pd.get_dummies(frame)
    assert sets_of(dummies, "sex_M", one_hot=False) == {}
    assert set(sets_of(dummies, "x", levels={"job_cook": [False]})) == {"sex", "home_type"}


@pytest.mark.slow
def test_independent_flags_are_seldom_taken_for_dummies():
    rng = np.random.default_rng(0)
    tables = (rng.random((100, 2)) < rng.uniform(0.02, 0.3) for _ in range(200))
    frames = (pd.DataFrame(ones, columns=["pet_cat", "pet_dog"]) for ones in tables)
    assert sum(bool(sets_of(frame, "pet_cat")) for frame in frames) <= 4


def test_runs_among_many_sparse_flags_are_no_dummies():
    ones = np.random.default_rng(0).random((500, 300)) < 0.02
    assert sets_of(pd.DataFrame(ones).add_prefix("word_"), "word_0") == {}


def encoded(form):
    """A table of dummies, the name that protects sex, and the columns that a model is given."""
    frame, y = people()
    dummies = pd.get_dummies(frame, drop_first=form != "full", dtype=int)
    table = dummies.assign(sex=frame["sex"]) if form == "beside" else dummies
    protected = "sex" if form == "beside" else "sex_M"
    return fb.Dataset(table.assign(y=y), protected=protected, target="y", favorable=1), dummies, y


@pytest.mark.parametrize("form", ["full", "drop first", "beside"])
@pytest.mark.parametrize("kind", [LogisticRegression, DecisionTreeClassifier])
def test_kernels_on_dummies_agree_with_brute_force(form, kind):
    data, dummies, y = encoded(form)
    model, (frame, _) = kind(random_state=0).fit(dummies, y), people()

    def flipped(rows):
        sides = [pd.get_dummies(rows.assign(sex=sex), dtype=int) for sex in "FM"]
        labels = [
            model.predict(side.reindex(columns=dummies.columns, fill_value=0)) for side in sides
        ]
        return int((labels[0] != labels[1]).sum())

    others = frame.drop(columns="sex")
    grid = pd.MultiIndex.from_product(
        [others[name].unique() for name in others], names=others.columns
    ).to_frame(index=False)
    assert data.space.size == len(grid)
    assert fb.flips(model, data).found == flipped(frame) > 0
    certificate = fb.certify(model, data)
    assert certificate.at_least == certificate.at_most == flipped(grid)
    finds = fb.search(model, data, max_tests=200)
    assert finds.found == flipped(grid)
    assert (finds.inputs.filter(like="job_").sum(axis=1) <= 1).all()
    rates = pd.Series(model.predict(dummies)).groupby(frame["sex"]).mean()
    np.testing.assert_allclose(fb.verify(model, data).rates["rate"], rates)


def test_one_dummy_protects_its_whole_attribute():
    frame = pd.get_dummies(people()[0])
    data = fb.Dataset(frame, protected="sex_M")
    assert data.protected == fb.Dataset(frame, protected="sex").protected == ["sex"]
    assert data.with_protected(["job_cook", "job_none"]).protected == ["job"]
    assert fb.flips(lambda rows: rows["sex_F"], data).found == len(frame)
    assert "Spread over dummy columns: sex, home_type and job." in repr(data)


def spelled(dtype="str"):
    composed, decomposed = (unicodedata.normalize(form, "Mâle") for form in ("NFC", "NFD"))
    sexes = ["MÂLE ", composed, composed, decomposed, "Female", "Female", None, "female"]
    frame = pd.DataFrame({"sex": pd.Series(sexes, dtype=dtype), "old": [0, 1] * 4})
    return frame.set_axis([3, 3, 1, 0, 9, 8, 7, 6]), composed


@pytest.mark.parametrize("dtype", ["str", object, "category", "string[pyarrow]"])
def test_spellings_are_one_group(dtype):
    frame, male = spelled(dtype)
    data = fb.Dataset(frame, protected="old").split(0.9)[1].with_protected("sex")
    assert set(data.groups["sex"].dropna()) == {male, "Female"}
    data = fb.Dataset(frame, protected="sex")
    grouping = Grouping.of(data)
    assert dict(zip(group_names(grouping.keys), grouping.count(), strict=True)) == {
        "Female": 3,
        male: 4,
        "sex=(missing)": 1,
    }
    pd.testing.assert_frame_equal(data.features, frame)


@pytest.mark.parametrize("roles", [{}, {"levels": {"sex": ["Mâle", "Female"]}}])
def test_a_change_of_spelling_alone_is_no_flip(roles):
    frame, male = spelled()
    frame = frame.dropna()
    data = fb.Dataset(frame, protected=["sex", "old"], **roles)
    result = fb.flips(lambda rows: rows["sex"] == "MÂLE ", data)
    # Only the row that is written so is favored, and it loses that only as a woman.
    assert result.inputs["sex"].tolist() == ["MÂLE "]
    assert result.twins["sex"].tolist() == ["Female"]
    twins = twins_of(lambda rows: rows["old"], data, frame.iloc[:1]).frame
    assert twins["sex"].value_counts().to_dict() == {"MÂLE ": 2, "Female": 2}
    by_age = fb.flips(lambda rows: rows["old"], data)
    assert by_age.twins["sex"].tolist() == frame["sex"].tolist()
    assert set(data.groups["sex"]) == {male, "Female"}


def test_dummies_of_two_spellings_are_one_group():
    frame = pd.get_dummies(spelled()[0].dropna())
    data = fb.Dataset(frame, protected="sex")
    assert data.groups["sex"].value_counts().to_dict() == {"sex_Mâle": 4, "sex_Female": 3}
    assert fb.flips(lambda rows: rows["sex_female"], data).found == 1


@pytest.mark.parametrize(
    ("values", "levels", "message"),
    [
        (["Male", "Female"], ["male", "Female"], "Did you mean 'Male'"),
        (["Male", "Female"], ["Male", "Female", "male"], "Did you mean 'Male'"),
        (["Male", "Female"], ["M", "F"], "leaves out 'Male', 'Female'"),
        (["Male", "Female"], ["Male", "Femle"], "names 'Femle'"),
        (pd.Series([1, 2], dtype=object), ["1", "2"], "Did you mean 1"),
        ([1, 2], [0, 1], "names 0"),
    ],
)
def test_a_stated_level_that_the_table_lacks(values, levels, message):
    frame = pd.DataFrame({"sex": values})
    with pytest.raises(fb.InputError, match=message):
        fb.Dataset(frame, protected="sex", categorical="sex", levels={"sex": levels})


def test_a_new_level_beside_all_of_the_tables():
    frame = pd.DataFrame({"sex": ["Male", "Female"]})
    data = fb.Dataset(frame, protected="sex", levels={"sex": ["Male", "Female", "Other"]})
    assert fb.flips(lambda rows: rows["sex"] == "Other", data).found == 2


def test_group_names_say_their_columns():
    frame = pd.DataFrame({"married": ["yes", "no"], "veteran": "yes", "age": [20, 40], "sex": "F"})

    def names(protected, **roles):
        return group_names(Grouping.of(fb.Dataset(frame, protected=protected, **roles)).keys)

    assert names(["married", "veteran"]) == ["married=no, veteran=yes", "married=yes, veteran=yes"]
    assert names("married") == ["married=no", "married=yes"]
    assert names("age") == ["age=20", "age=40"]
    assert names("age", bands={"age": [30]}) == ["age=under 30", "age=30 and over"]
    assert names("sex") == ["F"]
