import itertools

import numpy as np
import pandas as pd
import pytest
from group_helpers import small_data
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC, LinearSVC, OneClassSVM
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import fairbench as fb
from fairbench.models.structure import (
    Boxes,
    Clauses,
    Ensemble,
    SingleTree,
    Unreadable,
    WeightedSum,
    can_read,
    columns_used,
    read_structure,
    reading,
)
from fairbench.models.structure.reader import Reader

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DATA = small_data(0, rows=300)


def assert_same_everywhere(model, data):
    """The structure's label is the model's own on the whole space, and no sum is in doubt."""
    model = fb.Model(model, data)
    structure = read_structure(model, data.space.columns)
    codes = np.array(list(itertools.product(*map(range, data.space.sizes))))
    assert structure.decide(codes).tolist() == model.predict(data.space.decode(codes)).tolist()
    if isinstance(structure, WeightedSum):
        assert (abs(structure.totals(codes)) > structure.slack).all()
    if isinstance(structure, Boxes):
        pairs = zip(structure.allowed, structure.kinds, strict=True)
        volumes = [allowed[:, kinds].sum(1) for allowed, kinds in pairs]
        assert np.prod(volumes, axis=0).sum() == len(codes)
    return structure


def pipeline(classifier, numbers=None, categories=None, after="passthrough", data=DATA, **options):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), numbers or pre.StandardScaler()), ["pay", "years"]),
        (categories or pre.OneHotEncoder(), ["job", "group"]),
        **({"remainder": "passthrough"} | options),
    )
    return make_pipeline(columns, after, classifier).fit(data.features, data.labels)


def tree():
    return DecisionTreeClassifier(random_state=0)


@pytest.mark.parametrize("classifier", [tree, LogisticRegression])
@pytest.mark.parametrize(
    "steps",
    [
        {"numbers": pre.MinMaxScaler(clip=True), "remainder": "drop"},
        {"numbers": make_union(pre.RobustScaler(), pre.Binarizer(threshold=2), pre.MaxAbsScaler())},
        {"numbers": pre.KBinsDiscretizer(3, strategy="uniform"), "sparse_threshold": 1},
        {"numbers": pre.KBinsDiscretizer(4, strategy="uniform", encode="ordinal")},
        {"numbers": pre.FunctionTransformer(np.log1p), "after": SelectKBest(k=5)},
        {"numbers": pre.QuantileTransformer(n_quantiles=20), "after": VarianceThreshold(0.1)},
        {"numbers": make_pipeline(pre.PowerTransformer(), pre.SplineTransformer())},
        {"categories": pre.OneHotEncoder(drop="first", max_categories=3)},
        {"categories": pre.OrdinalEncoder(encoded_missing_value=-1)},
        {"categories": pre.TargetEncoder()},
    ],
)
def test_steps_are_read_through(classifier, steps):
    assert_same_everywhere(pipeline(classifier(), **steps), DATA)


@pytest.mark.parametrize(
    "classifier",
    [
        ExtraTreeClassifier(random_state=0),
        RidgeClassifier(),
        LinearSVC(),
        SVC(kernel="linear"),
        SGDClassifier(random_state=0),
        LinearDiscriminantAnalysis(),
        GridSearchCV(tree(), {"max_depth": [2, 3]}, cv=2),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.7),
        FixedThresholdClassifier(LogisticRegression(), threshold=0.7, pos_label="no"),
        FixedThresholdClassifier(LinearSVC(), threshold=0.4),
        FixedThresholdClassifier(DecisionTreeClassifier(max_depth=3), threshold=0.9),
        TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=9),
    ],
)
def test_classifiers_and_wrappers(classifier):
    assert_same_everywhere(pipeline(classifier), DATA)


@pytest.mark.slow
@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from(["dt", "lr"]),
    threshold=st.sampled_from([None, 0.0, 0.25, 0.5, 0.9, 1.0]),
    pos_label=st.sampled_from(["yes", "no"]),
)
def test_trained_models_with_thresholds(seed, kind, threshold, pos_label):
    data = small_data(seed)
    model = fb.train(data, kind, **({"max_depth": 4} if kind == "dt" else {}))
    if threshold is not None:
        model = fb.Model(model, data, threshold=threshold, pos_label=pos_label)
    assert_same_everywhere(model, data)


@pytest.mark.parametrize("kind", ["dt", "lr"])
def test_many_classes_and_renamed_ones(kind):
    data = small_data(1, labels=("low", "mid", "high"), favorable=["mid", "high"])
    model = fb.train(data, kind)
    assert_same_everywhere(model, data)
    assert_same_everywhere(fb.Model(model, data, threshold=0.2, pos_label="mid"), data)
    assert_same_everywhere(fb.Model(fb.train(DATA, kind), DATA, classes=["yes", "no"]), DATA)


def test_missing_values_indicators_and_pandas_output():
    frame = DATA.frame[["pay", "years", "owner", "y"]].assign(
        empty=np.nan, owner=lambda f: 1 * f.owner
    )
    data = fb.Dataset(frame, protected="owner", target="y", favorable="yes")
    assert_same_everywhere(tree().fit(data.features, data.labels), data)
    assert_same_everywhere(tree().fit(data.features.to_numpy(), data.labels), data)
    assert_same_everywhere(tree().fit(data.features.fillna(1), data.labels), data)
    for step in (SimpleImputer(add_indicator=True), MissingIndicator()):
        model = make_pipeline(step, LogisticRegression()).set_output(transform="pandas")
        assert_same_everywhere(model.fit(data.features, data.labels), data)


def test_a_one_hot_attribute_is_one_column():
    frame = pd.get_dummies(DATA.frame.drop(columns=["job", "pay"]), columns=["group"])
    parts = {"group": ["group_a", "group_b", "group_c"]}
    data = fb.Dataset(frame, protected="group", target="y", favorable="yes", one_hot=parts)
    for model in (tree(), LogisticRegression()):
        assert_same_everywhere(model.fit(data.features, data.labels), data)
    assert_same_everywhere(fb.Rules([[("group_a", "==", True), ("group_b", "==", True)]]), data)


def test_a_tree_rounds_to_float32():
    fitted = tree().fit(pd.DataFrame({"x": [1.0, 2.0], "g": 0}), [0, 1])
    frame = pd.DataFrame({"x": [1.5, 1.5 + 1e-9, 1.5 + 1e-6], "g": [0, 1, 0]})
    structure = assert_same_everywhere(fitted, fb.Dataset(frame, protected="g"))
    assert structure.kinds[0].tolist() == [0, 0, 1]


def scorecard(weights, intercept, names):
    model = LogisticRegression()
    model.coef_, model.intercept_ = np.array([weights], float), np.array([intercept], float)
    model.classes_, model.feature_names_in_ = np.array([0, 1]), np.array(names, object)
    return model


@pytest.mark.parametrize("rule", [{}, {"threshold": 0.5}, {"threshold": 0.5, "pos_label": 0}])
def test_ties_of_whole_weights_go_the_models_way(rule):
    data = fb.Dataset(pd.DataFrame({"a": range(5), "g": [0, 1, 0, 1, 0]}), protected="g")
    model = fb.Model(scorecard([1, -2], -1, ["a", "g"]), data, **rule)
    assert assert_same_everywhere(model, data).slack == 0


def test_ties_that_floats_decide_stay_between_the_bounds():
    data = fb.Dataset(pd.DataFrame({"a": [1, 2, 3, 4] * 2, "g": [0] * 4 + [1] * 4}), protected="g")
    model = scorecard([0.1, 0.1], -0.3, ["a", "g"])
    result = fb.verify(model, data, population="independent")
    assert result.rates[["lower", "upper"]].to_numpy().tolist() == [[0.25, 0.5], [0.5, 0.75]]
    assert result.guarantee == "bounded"


def test_float32_beside_short_integers_rounds_as_float32():
    frame = pd.DataFrame({"a": np.float32([0.5, 3, 7, 9]), "g": np.int8([0, 1, 0, 1])})
    data, model = fb.Dataset(frame, protected="g"), scorecard([0.1, 0.7], -0.33, ["a", "g"])
    model.coef_, model.intercept_ = np.float32(model.coef_), np.float32(model.intercept_)
    structure = read_structure(fb.Model(model, data), data.space.columns)
    errors = abs(structure.totals(data.space.encode(frame)) - model.decision_function(frame))
    assert 1e-9 < errors.max() <= structure.slack < 1e-5


def test_columns_in_another_order_than_fitted_are_never_mistaken():
    frame = pd.DataFrame({"a": [0, 1, 2, 3], "g": [0, 1, 0, 1]})
    keep = make_column_transformer(("passthrough", ["g"]))
    model = make_pipeline("passthrough", keep, tree()).fit(frame, frame["g"])
    data = fb.Dataset(frame[["g", "a"]], protected="g")
    assert 0 in columns_used(fb.Model(model, data), data.space.columns)


class Contrary(DecisionTreeClassifier):
    def predict(self, rows):
        return super().predict(rows)[::-1]


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: pipeline(tree(), after=PCA(2)), "step PCA"),
        (lambda: pipeline(tree(), pre.FunctionTransformer(np.fliplr)), "function fliplr"),
        (lambda: pipeline(Contrary()), "Contrary is no single tree"),
        (lambda: pipeline(OneClassSVM(kernel="linear")), "OneClassSVM is no single tree"),
        (lambda: lambda frame: frame["years"] > 2, "function"),
    ],
)
def test_what_cannot_be_read_says_why(build, reason):
    with pytest.raises(Unreadable, match=reason):
        read_structure(fb.Model(build(), DATA), DATA.space.columns)


@pytest.mark.slow
@pytest.mark.parametrize("classifier", [tree, LogisticRegression])
@pytest.mark.usefixtures("patches_unseen")
def test_a_model_that_belies_its_structure_is_sampled(classifier):
    model = pipeline(classifier())
    honest = model.predict
    model.predict = lambda frame: np.where(
        frame["owner"] & (frame["years"] == 2), "no", honest(frame)
    )
    result = fb.verify(model, DATA, population="independent", max_width=0.2)
    assert result.guarantee == "estimated"
    assert "differs from its own predictions" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("kind", "default", "counted"),
    [("dt", Boxes, SingleTree), ("lr", WeightedSum, WeightedSum), ("rf", None, Ensemble)],
)
def test_a_model_is_read_in_the_first_form_that_its_family_has(kind, default, counted):
    model = fb.Model(fb.train(DATA, kind, **{"n_estimators": 3} if kind == "rf" else {}), DATA)
    columns, forms = DATA.space.columns, [WeightedSum, SingleTree, Ensemble]
    assert type(read_structure(model, columns, forms=forms)) is counted
    assert can_read(model, forms)
    assert can_read(model) == (default is not None)
    if default is not None:
        assert type(read_structure(model, columns)) is default


class Veteran:
    def __init__(self, years):
        self.years = years

    def predict(self, rows):
        return np.where(rows["years"] >= self.years, "yes", "no")


def test_a_new_reader_is_one_entry_and_is_checked_like_the_others(monkeypatch):
    def from_two_years(parts, columns):
        kinds = [np.arange(len(column.levels)) for column in columns]
        holds = [
            np.array([[column.name == "years" and level >= 2 for level in column.levels]])
            for column in columns
        ]
        return Clauses(kinds, holds, np.array(["no", "yes"]))

    reader = Reader("veteran", lambda p: type(p.classifier) is Veteran, {Clauses: from_two_years})
    monkeypatch.setattr(reading, "READERS", [*reading.READERS, reader])
    assert_same_everywhere(Veteran(2), DATA)
    assert fb.verify(Veteran(2), DATA, population="independent").guarantee == "exact"
    with pytest.raises(Unreadable, match="differs from its own predictions"):
        read_structure(fb.Model(Veteran(3), DATA), DATA.space.columns)
    with pytest.raises(Unreadable, match="no single tree, linear model, Rules or veteran"):
        read_structure(fb.Model(pipeline(Contrary()), DATA), DATA.space.columns)


CONDITIONS = [
    ("years", "<", 2),
    ("years", ">=", 3),
    ("years", "==", 1),
    ("pay", "<=", 1.3),
    ("pay", ">", 0.7),
    ("pay", "==", None),
    ("job", "in", ["cook", None]),
    ("job", "not in", ["clerk"]),
    ("group", "!=", "a"),
    ("owner", "==", True),
]


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(CONDITIONS), min_size=1, max_size=3), min_size=1))
def test_rules_as_clauses_and_as_boxes(clauses):
    structure = assert_same_everywhere(fb.Rules(clauses, labels=("no", "yes")), DATA)
    codes = np.array(list(itertools.product(*map(range, DATA.space.sizes))))
    assert (structure.as_boxes().decide(codes) == structure.decide(codes)).all()


def test_conditions_on_missing_values():
    frame = pd.DataFrame({"x": pd.array([1, 2, None], dtype="Int64")})
    signs = [("<", 2), (">=", 2), ("==", 1), ("!=", 1), ("==", None), ("not in", [2, None])]
    found = [fb.Rules([[("x", *sign)]]).predict(frame).tolist() for sign in signs]
    assert found == [[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1], [1, 0, 0]]


def test_rules_work_in_every_call():
    rules = fb.Rules([[("group", "==", "a"), ("years", ">", 2)]], labels=("no", "yes"))
    assert fb.flips(rules, DATA).found == (DATA.frame["years"] <= 2).sum()
    assert fb.search(rules, DATA, max_tests=50).found > 0


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ([], "needs a list"),
        ([("years", ">", 2)], r"A condition is \(column, sign, value\)"),
        ([[("years", "=>", 2)]], "no sign '=>'"),
        ([[("job", "in", "cook")]], "takes a list"),
        ([[("job", "<", 3)]], "cannot be applied"),
        ([[("yeers", "<", 3)]], "'yeers'"),
        ([[("job", "==", "Cook")]], "Did you mean 'cook'"),
        ([[("job", "not in", ["cook", "pilot"])]], "no value 'pilot'"),
        ([[("years", "==", "2")]], "no value '2'"),
        ([[("years", "!=", 99)]], "no value 99"),
        ([[("years", "==", 1.5)]], "no value 1.5"),
    ],
)
def test_bad_rules(clauses, message):
    with pytest.raises(fb.InputError, match=message):
        fb.verify(fb.Rules(clauses, labels=("no", "yes")), DATA)
