"""What a count of 0 proves, against brute force over every value and not only the levels."""

import itertools

import numpy as np
import pandas as pd
import pytest
from certify_helpers import CLASSIFIERS, assert_exact, assert_example, stopped, weighted
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fairbench as fb

METHODS = {"tree": "tree", "forest": "boxes", "logistic": "sums"}


def grid(**values):
    return pd.DataFrame(itertools.product(*values.values()), columns=list(values))


def anyone_flips(model, frame, protected):
    others = [frame[name] for name in frame if name != protected]
    return bool((pd.Series(model.predict(frame)).groupby(others).nunique() > 1).any())


def ends_only(frame, protected="sex", **roles):
    """A table of a frame's first and last row, whose values are the only levels."""
    ends = frame.iloc[[0, -1]]
    return fb.Dataset(ends, protected=protected, levels=ends.to_dict("list"), **roles)


def assert_refuted(model, data, why="between"):
    result = fb.certify(model, data)
    assert result.lower > 0
    assert not result.proves_none
    assert "none" not in result.headline.lower()
    assert why in result.added
    assert_example(result, model, data)
    return result


def assert_decided(model, data, truth):
    """`truth` is whether any input within the ranges flips."""
    result = fb.certify(model, data)
    assert (result.at_least > 0, result.proves_none) == (truth, not truth), result.uncovered
    if truth:
        assert_example(result, model, data)
    return result


def test_a_tree_that_uses_sex_at_one_amount():
    frame = grid(amount=range(2000), sex=[0, 1])
    planted = (frame["amount"] == 1000) & (frame["sex"] == 1)
    model = DecisionTreeClassifier().fit(frame, planted | (frame["amount"] > 1500))
    data = fb.Dataset(frame, protected="sex")
    assert 1000 not in data.space.columns[0].levels.tolist()
    result = assert_refuted(model, data)
    assert result.inputs["amount"].tolist() == [1000]
    assert (result.at_least, result.at_most, result.size) == (1, 1, data.space.size + 1)
    assert assert_refuted(fb.Model(model.predict, data), data, "row").method == "enumeration"


@pytest.mark.parametrize("seed", range(6))
def test_a_float_column_with_no_planting(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=3000), "sex": rng.integers(2, size=3000)})
    model = DecisionTreeClassifier(max_depth=3, random_state=0)
    model.fit(frame, frame["x"] + rng.normal(0, 0.02, 3000) > 0)
    cuts = np.unique([*model.tree_.threshold[model.tree_.feature == 0], *frame["x"]])
    everywhere = grid(x=np.append(cuts, cuts[1:] / 2 + cuts[:-1] / 2), sex=[0, 1])
    assert_decided(
        model, fb.Dataset(frame, protected="sex"), anyone_flips(model, everywhere, "sex")
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "forest", "extra trees", "boosting", "histogram"])
@pytest.mark.parametrize("protected", ["sex", "age"])
def test_trees_are_refined_by_their_own_cuts(kind, protected):
    frame = grid(amount=range(40), age=range(20, 32), sex=[0, 1])
    spot = frame["amount"].between(10, 19) & frame["age"].between(23, 28) & (frame["sex"] == 1)
    classifier = CLASSIFIERS[kind]().set_params(random_state=0)
    model = classifier.fit(frame, spot)
    data = ends_only(frame, protected)
    assert anyone_flips(model, frame, protected)
    assert_decided(model, data, True)
    narrow = frame[frame["amount"] > 29].reset_index(drop=True)
    assert_decided(model, ends_only(narrow, protected), anyone_flips(model, narrow, protected))


STEPS = {
    "scaled": lambda: pre.StandardScaler(),
    "quantiles": lambda: pre.QuantileTransformer(n_quantiles=9),
    "bins": lambda: pre.KBinsDiscretizer(8, strategy="uniform", encode="onehot-dense"),
    "scaled bins": lambda: make_pipeline(pre.RobustScaler(), STEPS["bins"]()),
    "one-hot": lambda: pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    "sentinel": lambda: SimpleImputer(missing_values=3, strategy="constant", fill_value=99),
    "square": lambda: pre.FunctionTransformer(np.square),
    "splines": lambda: pre.SplineTransformer(),
    "sine": lambda: pre.FunctionTransformer(np.sin),
}


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("dtype", [int, float])
def test_steps_that_turn_hide_nothing(step, dtype):
    frame = grid(x=np.arange(-16, 17, dtype=dtype), sex=[0, 1])
    near = frame["x"] == 3 if step in ("sentinel", "one-hot") else frame["x"].between(0, 3)
    for classifier in (DecisionTreeClassifier(random_state=0), LogisticRegression(C=100)):
        prepare = make_column_transformer((STEPS[step](), ["x"]), remainder="passthrough")
        model = make_pipeline(prepare, classifier).fit(frame, near & (frame["sex"] == 1))
        result, truth = fb.certify(model, ends_only(frame)), anyone_flips(model, frame, "sex")
        if dtype is float and step in ("splines", "sine"):
            assert not result.proves_none
            assert result.at_least or "bend 'x'" in result.headline
        else:
            assert (result.at_least > 0, result.proves_none) == (truth, not truth)


DAY = pd.Timestamp("2020-03-01")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ends", "inside"),
    [
        (pd.Series([0, 2**62]), 2**61 + 1),
        (pd.Series([1, 2**64 - 1], dtype="uint64"), 2**63 + 1),
        (pd.Series([-100, 100], dtype="int8"), 7),
        (pd.Series([-1e9, 1e9]), 0.25),
        (pd.Series([-1, 1], dtype="float32"), 0.0),
        (pd.Series([0, 9000], dtype="Int64"), 4321),
        (pd.Series([0, 9.5], dtype="Float32"), 0.375),
        (pd.Series([0, 9.5], dtype="double[pyarrow]"), 0.1),
        (pd.Series([DAY, DAY + pd.Timedelta(days=9)]), DAY + pd.Timedelta(hours=30)),
        (pd.Series([DAY, DAY.replace(day=9)]).dt.tz_localize("CET"), DAY.tz_localize("UTC")),
        (pd.Series([DAY, DAY.replace(day=9)], dtype="timestamp[s][pyarrow]"), DAY.replace(day=4)),
        (pd.to_timedelta(pd.Series([0, 9]), "h"), pd.Timedelta(minutes=7)),
    ],
)
def test_rules_on_one_value_of_any_type(ends, inside):
    data = ends_only(pd.DataFrame({"x": ends, "sex": [0, 1]}))
    at = [[("x", ">=", inside)], [("x", "<=", inside)], [("sex", "==", 1)]]
    assert assert_refuted(fb.Rules(at), data).inputs["x"].tolist() == [inside]
    assert_refuted(fb.Rules([[("x", "in", [inside])], at[2]]), data)
    assert_decided(fb.Rules([[("x", ">", inside)], *at[1:]]), data, False)


def test_whole_numbers_have_nothing_between_them():
    rules = fb.Rules([[("x", ">", 500)], [("x", "<", 501)], [("sex", "==", 1)]])
    frame = pd.DataFrame({"x": [0, 1000], "sex": [0, 1]})
    assert_decided(rules, ends_only(frame), False)
    assert_decided(rules, ends_only(frame.astype(float)), True)


@pytest.mark.parametrize("seed", range(10))
def test_linear_models_on_whole_numbers(seed):
    rng = np.random.default_rng(seed)
    frame = grid(a=range(30), b=range(-9, 9), age=range(3, 7))
    data = ends_only(frame, "age")
    weights = [*rng.integers(-6, 7, 2), rng.choice([0.125, 0.5])]
    if seed % 2:
        weights = rng.normal(size=3) * [1, 1, 0.001]
    model = weighted(data, weights, rng.integers(-20, 20))
    assert_decided(model, data, anyone_flips(model, frame, "age"))


@pytest.mark.parametrize("effect", [0.01, 1e-9])
def test_a_linear_model_flips_where_it_crosses_its_boundary(effect):
    data = ends_only(pd.DataFrame({"x": [-3.0, 7.0], "n": [0, 10**9], "sex": [0, 1]}))
    assert_refuted(weighted(data, [0.7, 1e-10, effect], 0.3), data)
    assert_refuted(weighted(data, [0, 1e-10, effect], -0.03), data)
    assert_decided(weighted(data, [0.7, 1e-10, effect], 2.2), data, False)
    # The boundary lies between what two values of `n` can reach.
    apart = ends_only(pd.DataFrame({"x": [-3.0, 7.0], "n": [0, 5], "sex": [0, 1]}))
    assert_decided(weighted(apart, [0.7, 9, effect], -23.5), apart, False)


def test_a_linear_model_of_three_classes():
    data = ends_only(pd.DataFrame({"x": [0.0, 9.0], "sex": [0, 1]}))
    model = LogisticRegression().fit(grid(x=[0.0, 1, 2], sex=[0]), [0, 1, 2])
    model.coef_ = np.array([[0, 0], [1, 0.01], [2, 0.03]])
    for intercepts, truth in [([0, -3, -9], True), ([0, -30, -31], False)]:
        model.intercept_ = np.array(intercepts, dtype=float)
        assert_decided(model, data, truth)


def test_a_black_box_claims_only_the_levels_that_it_was_asked_about():
    def model(rows):
        return ((rows["x"] == 0.5) & (rows["sex"] == 1)).to_numpy()

    result = fb.certify(model, fb.Dataset(grid(x=[0.25, 2.0], sex=[0, 1]), protected="sex"))
    assert (result.at_most, result.proves_none) == (0, False)
    assert "Proven" not in result.headline
    assert "between its levels are not covered" in result.headline
    assert fb.certify(model, fb.Dataset(grid(x=range(9), sex=[0, 1]), protected="sex")).proves_none


@pytest.mark.parametrize("value", [99, "cook", np.nan])
def test_a_row_outside_the_stated_levels_rules_the_proof_out(value):
    usual = "clerk" if value == "cook" else 1.0
    frame = pd.DataFrame({"x": [usual, value], "sex": [0, 1]})
    data = fb.Dataset(frame, protected="sex", levels={"x": [usual]})
    assert_refuted(fb.Rules([[("x", "!=", usual)], [("sex", "==", 1)]]), data, "row")


def test_rows_that_the_model_refuses_are_not_covered():
    frame = pd.DataFrame({"x": [1, 2, np.nan], "sex": [0, 1, 0]})
    data = fb.Dataset(frame, protected="sex", levels={"x": [1, 2]})
    result = fb.certify(weighted(data, [1, 1], 5), data)
    assert (result.at_most, result.proves_none, result.stopped_by) == (0, False, "done")
    assert result.uncovered.startswith("Rows are not covered")


@pytest.mark.usefixtures("patches_unseen")
def test_a_row_belies_a_structure_without_the_protected_column():
    frame = grid(x=range(4), sex=[0, 1])
    model = make_pipeline(DecisionTreeClassifier()).fit(frame, frame["x"] > 1)
    model.predict = lambda rows: ((rows["x"] > 1) | (rows["sex"] == 1)).to_numpy()
    assert assert_refuted(model, fb.Dataset(frame, protected="sex"), "row").at_most == 2


def test_valid_is_not_taken_to_hold_between_levels():
    rules = fb.Rules([[("x", ">", 2)], [("x", "<", 8)], [("sex", "==", 1)]])
    data = ends_only(
        grid(x=[0.0, 9.0], sex=[0, 1]), valid=lambda rows: ~rows["x"].between(2.1, 7.9)
    )
    result = fb.certify(rules, data)
    assert (result.at_most, result.proves_none) == (0, False)
    assert "valid=" in result.uncovered


@pytest.mark.parametrize("kind", ["tree", "forest", "logistic"])
def test_dummies_spellings_and_another_order_of_columns(kind):
    frame = grid(x=np.arange(12.0), job=["a", "b", "c"], sex=["F", "M"])
    wanted = frame["x"] + 4 * (frame["job"] == "b") + (frame["sex"] == "M") > 8
    dummies = pd.get_dummies(frame, dtype=int)
    classifier = CLASSIFIERS[kind]().set_params(random_state=0)
    data = fb.Dataset(dummies[dummies.columns[::-1]], protected="sex_M")
    assert data.space.size == 12 * 3
    model = fb.Model(classifier.fit(dummies.to_numpy(), wanted), data, columns=list(dummies))
    flipped = np.diff(classifier.predict(dummies.to_numpy()).reshape(-1, 2))
    assert assert_exact(model, data, METHODS[kind]).at_least == np.count_nonzero(flipped) > 0

    # The model was fitted on text, and a file made numbers of it.
    encode = make_column_transformer((pre.OneHotEncoder(), ["x", "job", "sex"]))
    model = make_pipeline(encode, classifier).fit(frame.astype({"x": int}).astype(str), wanted)
    data = fb.Dataset(frame.astype({"x": int}), protected="sex")
    assert assert_exact(fb.Model(model, data), data, METHODS[kind]).at_least > 0


def test_a_second_spelling_is_a_value_of_its_column():
    frame = pd.DataFrame({"x": [0, 1, 2, 3, 0], "sex": ["F", "F", "Male", "Male", "MALE "]})
    data = fb.Dataset(frame, protected="sex")
    assert len(data.space.variants) == 2
    assert_refuted(fb.Rules([[("sex", "==", "MALE ")], [("x", ">", 2)]]), data)
    assert_refuted(fb.Model(lambda rows: rows["sex"] == "MALE ", data), data, "row")
    assert_decided(fb.Rules([[("sex", "==", "MALE ")], [("x", ">", 3)]]), data, False)


def test_no_proof_is_claimed_wherever_it_is_stopped():
    data = ends_only(pd.DataFrame({"x": [-3.0, 7.0], "sex": [0, 1]}))
    model = weighted(data, [0.7, 0.01], 0.3)
    results = [stopped(model, data, lambda number, _, n=n: number >= n) for n in range(12)]
    assert not any(result.proves_none or "Proven: none" in result.headline for result in results)
    assert any("ended before" in result.headline for result in results)
    assert results[-1].at_least
