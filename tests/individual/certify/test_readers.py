"""Every reader against its library's own predictions, at every bound on the way."""

import itertools
from fractions import Fraction

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from certify_helpers import CLASSIFIERS, ROOMS, fitted, people
from sklearn import ensemble, linear_model, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairbench as fb
from fairbench.core.run import Run, watching
from fairbench.individual.certify.boxes import branching, moments, pairing, sides
from fairbench.individual.certify.boxes.ranges import ScoreRanges
from fairbench.individual.certify.boxes.terms import Terms
from fairbench.individual.certify.task import CountingTask
from fairbench.individual.table_domain import TableDomain
from fairbench.models.structure import Ensemble, read_structure

pytestmark = pytest.mark.slow

CATEGORIES = {"sex": "category", "job": "category"}
XGBOOST = {"n_estimators": 6, "max_depth": 3, "learning_rate": 0.6, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 6, "num_leaves": 6, "learning_rate": 0.6, "n_jobs": 1, "verbose": -1}
LIGHTGBM |= {"min_child_samples": 4, "min_data_per_group": 4, "cat_smooth": 1}


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(branching, "_SCORES", 11)
    monkeypatch.setattr("fairbench.individual.certify.provers.tree._STEPS", 10)


def table(seed, classes=2, protected=("sex",)):
    """With columns of categories, missing values, zeros, and neighbors in float32."""
    frame = people(seed, classes).frame.astype(CATEGORIES).drop(columns=["room_b", "room_c"])
    return fb.Dataset(frame, target="y", protected=list(protected))


def true_share(answer, data, tolerance, population):
    space = data.space
    codes = np.array(list(itertools.product(*map(range, space.sizes))))
    rows, ways = space.encode(data.features), np.ones(len(codes), dtype=object)
    for p in space.unprotected if population == "pooled" else ():
        ways *= np.bincount(rows[:, p], minlength=space.sizes[p])[codes[:, p]]
    answers = pd.DataFrame({"answer": np.asarray(answer(space.decode(codes)), float), "ways": ways})
    inputs = answers.groupby(list(codes[:, space.unprotected].T))
    differ = inputs["answer"].max() - inputs["answer"].min() > (tolerance or 0)
    return Fraction(int(inputs["ways"].first()[differ].sum()), int(inputs["ways"].first().sum()))


def assert_proven(model, data, answer, tolerance=None, population="space", some=True):
    truth, reports = true_share(answer, data, tolerance, population), []
    with watching(lambda progress: reports.append(progress.counts)):
        result = fb.certify(model, data, tolerance=tolerance, population=population)
    assert result.method in ("tree", "sums", "boxes"), result.reason
    assert Fraction(result.at_least, result.size) == truth == Fraction(result.at_most, result.size)
    assert all(each["lower"] <= float(truth) <= each["upper"] for each in reports if each)
    assert 0 < truth < 1 or not some
    return result


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (2, {}),
        (2, {"max_cat_to_onehot": 1, "base_score": 0.2}),
        (2, {"missing": 0}),
        (2, {"booster": "dart", "rate_drop": 0.5}),
        (2, {"objective": "binary:logitraw"}),
        (2, {"num_parallel_tree": 2, "subsample": 0.7}),
        (3, {}),
    ],
)
def test_xgboost(classes, settings):
    data = table(len(str(settings)), classes, ("sex", "job")[: classes - 1])
    model = xgboost.XGBClassifier(enable_categorical=True, **XGBOOST, **settings)
    model.fit(data.features, data.labels)
    assert_proven(model, data, model.predict, population=("space", "pooled")[classes - 2])


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (2, {}),
        (2, {"max_cat_to_onehot": 1, "sigmoid": 0.4}),
        (2, {"zero_as_missing": True}),
        (2, {"use_missing": False}),
        (2, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
        (2, {"boosting_type": "dart", "drop_rate": 0.5}),
        (3, {}),
    ],
)
def test_lightgbm(classes, settings):
    data = table(len(str(settings)), classes, ("sex", "job")[: classes - 1])
    model = lightgbm.LGBMClassifier(**LIGHTGBM, **settings)
    model.fit(data.features, data.labels, categorical_feature=["sex", "job", "age"])
    assert_proven(model, data, model.predict, population=("space", "pooled")[classes - 2])
    if classes == 3 or "sigmoid" in settings:
        strict = fb.Model(model, data, threshold=0.6, pos_label=0)
        assert_proven(strict, data, strict.predict)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_early_stopping_and_boosters(library):
    data = table(1)
    rows, labels, many = data.features, data.labels, {"n_estimators": 40}
    if library == "xgboost":
        stopping = many | {"early_stopping_rounds": 5, "enable_categorical": True}
        model = xgboost.XGBClassifier(**XGBOOST | stopping)
        model.fit(rows[:90], labels[:90], eval_set=[(rows[90:], labels[90:])], verbose=False)
        booster = model.get_booster()

        def chances(rows):  # of all rounds
            return booster.predict(xgboost.DMatrix(rows, enable_categorical=True))

        assert model.best_iteration + 1 < booster.num_boosted_rounds()
    else:
        training = lightgbm.Dataset(rows[:90], labels[:90])
        booster = model = lightgbm.train(
            LIGHTGBM | many | {"objective": "binary"},
            training,
            valid_sets=[training.create_valid(rows[90:], labels[90:])],
            callbacks=[lightgbm.early_stopping(5, verbose=False)],
            keep_training_booster=True,
        )
        chances = booster.predict
        assert booster.best_iteration < booster.current_iteration()
    assert_proven(model, data, lambda rows: model.predict(rows) > 0.5)
    assert_proven(booster, data, lambda rows: chances(rows) > 0.5)
    assert_proven(booster, data, chances, tolerance=0.1)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_what_a_sparse_matrix_leaves_out(library):
    data = people(2)
    booster = xgboost.XGBClassifier(**XGBOOST)
    booster = booster if library == "xgboost" else lightgbm.LGBMClassifier(**LIGHTGBM)
    encoder = (OneHotEncoder(), ["sex", "job"])
    prepare = make_column_transformer(encoder, remainder="passthrough", sparse_threshold=1)
    model = make_pipeline(prepare, booster).fit(data.features, data.labels)
    assert_proven(model, data, model.predict)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_boosters_zero_between_the_levels(library):
    frame = pd.DataFrame(itertools.product(np.arange(-4.0, 5), [0, 1]), columns=["x", "sex"])
    frame = pd.concat([frame] * 20)
    model = xgboost.XGBClassifier(missing=0, **XGBOOST)
    if library == "lightgbm":
        model = lightgbm.LGBMClassifier(zero_as_missing=True, **LIGHTGBM)
    model.fit(frame.assign(sex=frame["sex"] + 1), frame.eval("x == 0 and sex == 1"))
    data = fb.Dataset(frame + [0, 1], protected="sex", levels={"x": [-4.0, 3.0]})  # noqa: RUF005
    assert fb.certify(model, data).inputs["x"].tolist() == [0]


def test_a_sparse_zero_between_the_levels():
    frame = pd.DataFrame(itertools.product(np.arange(-4.0, 5), "FM"), columns=["x", "sex"])
    frame, encoder = pd.concat([frame] * 20), (OneHotEncoder(), ["sex"])
    prepare = make_column_transformer(encoder, remainder="passthrough", sparse_threshold=1)
    model = make_pipeline(prepare, xgboost.XGBClassifier(**XGBOOST))
    model.fit(frame, (frame["x"] == 0) & (frame["sex"] == "M"))
    data = fb.Dataset(frame[frame["x"] != 0], protected="sex", levels={"x": [-4.0, 3.0]})
    assert fb.certify(model, data).inputs["x"].tolist() == [0]


@pytest.mark.parametrize("names", [["years worked", "b", "sex"], [0, 1, 2]])
def test_names_that_a_booster_respells(names):
    frame = pd.DataFrame(list(np.ndindex(6, 6, 2)), columns=names)
    data = fb.Dataset(frame, protected=names[-1:])
    for model in (xgboost.XGBClassifier(**XGBOOST), lightgbm.LGBMClassifier(**LIGHTGBM)):
        assert_proven(model.fit(frame, frame @ [1, 1, 3] > 6), data, model.predict)


def test_lightgbm_rounds_an_array_of_objects_only_as_a_booster():
    values = itertools.product(2.0**24 + np.array([0, 2, 4, 6]), [False, True], [0, 1])
    frame = pd.DataFrame(list(values) * 10, columns=["x", "flag", "sex"])
    labels = (frame["x"] > 2**24 + 3) & (frame["sex"] == 1)
    model = lightgbm.LGBMClassifier(**LIGHTGBM).fit(frame.to_numpy(), labels)
    data = fb.Dataset(frame, protected="sex", levels={"x": 2.0**24 + np.array([0, 2.5, 3, 3.5])})
    for each in (model, model.booster_):
        wrapped = fb.Model(each, data, columns=list(frame))
        assert_proven(wrapped, data, wrapped.predict)


def test_a_column_that_only_later_rounds_take_for_categories():
    frame = pd.DataFrame(list(np.ndindex(9, 6, 2)) * 3, columns=["a", "b", "sex"])
    labels, booster = frame @ [1, 1, 3] > 8, None
    for categorical in ([], ["a"]):
        rows = lightgbm.Dataset(frame, labels, categorical_feature=categorical)
        booster = lightgbm.train(LIGHTGBM | {"objective": "binary"}, rows, init_model=booster)
    result = fb.certify(booster, fb.Dataset(frame, protected="sex"))
    assert (result.guarantee, "only some of its trees" in result.reason) == ("exact", True)


@pytest.mark.parametrize("kind", ["tree", "xgboost", "pipeline"])
def test_a_replaced_predict_is_not_read_past(kind):
    frame = pd.DataFrame(list(np.ndindex(60, 60, 2)), columns=["a", "b", "sex"])
    model = xgboost.XGBClassifier(**XGBOOST) if kind == "xgboost" else CLASSIFIERS["tree"]()
    model = make_pipeline(model) if kind == "pipeline" else model
    model.fit(frame, frame["a"] > 30)
    model.predict = lambda rows: (rows["a"] > 30) | (rows == [7, 41, 1]).all(axis=1)
    result = fb.certify(model, fb.Dataset(frame[frame["a"] != frame["b"] - 34], protected="sex"))
    assert (result.at_least, result.at_most, "replaced" in result.reason) == (1, 1, True)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda: xgboost.XGBClassifier(booster="gblinear", n_estimators=3), "no trees"),
        (lambda: xgboost.XGBClassifier(objective="binary:hinge", **XGBOOST), "binary:hinge"),
        (lambda: lightgbm.LGBMClassifier(linear_tree=True, **LIGHTGBM), "linear models"),
    ],
)
def test_other_boosters_are_asked(model, reason):
    data = people(3)
    result = fb.certify(fitted("tree", data, classifier=model()), data)
    assert (result.method, result.guarantee) == ("enumeration", "exact")
    assert reason in result.reason


@pytest.mark.parametrize("kind", [kind for kind in CLASSIFIERS if kind != "linear svm"])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_within_a_tolerance(kind, classes):
    favorable = {"favorable": [0] if classes == 2 else [0, 2]}
    data = people(11, classes, ("sex", "job")[: classes - 1], **favorable)
    model = fitted(kind, data)

    def chances(rows):
        return model.predict_proba(rows)[:, favorable["favorable"]].sum(axis=1)

    population = ("space", "pooled")[classes - 2]
    result = assert_proven(model, data, chances, 0.0713 * classes, population)
    assert abs(result.labels[0] - result.twin_labels[0]) > 0.0713 * classes
    assert "probability of label 0" in result.headline


REGRESSORS = {
    "tree": lambda: tree.DecisionTreeRegressor(max_depth=6),
    "forest": lambda: ensemble.ExtraTreesRegressor(4, max_depth=5),
    "boosting": lambda: ensemble.GradientBoostingRegressor(n_estimators=6, learning_rate=0.5),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(
        "poisson", max_iter=5, min_samples_leaf=4, learning_rate=0.5, max_leaf_nodes=8
    ),
    "xgboost": lambda: xgboost.XGBRegressor(**XGBOOST),
    "xgboost gamma": lambda: xgboost.XGBRegressor(objective="reg:gamma", **XGBOOST),
    "lightgbm": lambda: lightgbm.LGBMRegressor(objective="tweedie", **LIGHTGBM),
    "ridge": linear_model.Ridge,
    "poisson": lambda: linear_model.PoissonRegressor(alpha=0.01),
    "linear svr": lambda: svm.LinearSVR(max_iter=100_000),
}


@pytest.mark.parametrize("kind", REGRESSORS)
def test_regressors(kind):
    data, linear = people(12, 8), kind in ("ridge", "poisson", "linear svr")
    prepare = fitted("logistic" if linear else "boosting", people(12))[:-1]
    model = make_pipeline(*prepare, REGRESSORS[kind]())
    model.fit(data.features, data.labels + 1 + 2 * (data.frame["sex"] == "M"))
    data = fb.Dataset(data.features, protected="sex", one_hot={"room": ROOMS})
    gaps = model.predict(data.features.assign(sex="M")) - model.predict(
        data.features.assign(sex="F")
    )
    is_constant = kind in ("ridge", "linear svr")
    tolerance = round(float(np.median(abs(gaps))), 2) - 0.0101
    result = assert_proven(model, data, model.predict, tolerance, some=not is_constant)
    assert result.lower == 1 or not is_constant
    if is_constant:
        assert fb.certify(model, data, tolerance=tolerance + 0.02).proves_none
    decided = fb.Model(model, data, threshold=5.5, pos_label=len(kind) % 2)
    assert_proven(decided, data, lambda rows: model.predict(rows) >= 5.5, None, "pooled")


def test_a_tolerance_between_the_levels():
    frame = pd.DataFrame({"x": [-50.0, 50.0], "sex": [0, 1]})
    model = linear_model.LogisticRegression().fit(frame, [0, 1])
    model.coef_, model.intercept_ = np.array([[1.0, 1.0]]), np.zeros(1)
    data = fb.Dataset(frame, protected="sex")  # the widest gap is tanh(1 / 4) = 0.2449, at -0.5
    assert fb.certify(model, data, tolerance=0.245).proves_none
    assert abs(fb.certify(model, data, tolerance=0.244).inputs["x"][0] + 0.5) < 0.2


def every_bound(model, data, tolerance, population):
    """For each compiled way, all the bounds that it yields, as shares."""
    domain = TableDomain.of(model, data, tolerance)
    task = CountingTask.uniform(domain, Run())
    task = CountingTask.pooled(domain, data, Run()) if population == "pooled" else task
    trees = read_structure(domain.model, task.space.columns, forms=[Ensemble])
    terms = Terms(ScoreRanges(trees, task))
    for way in (moments.count_moments(terms), pairing.count_pairs(terms, Run())):
        counts = {proven[:2] for proven in way}
        yield [
            (Fraction(found, task.size), 1 - Fraction(clean, task.size)) for found, clean in counts
        ]


def assert_enclosed(model, data, answer, tolerance=None, population="space"):
    truth = true_share(answer, data, tolerance, population)
    for bounds in every_bound(model, data, tolerance, population):
        assert all(lower <= truth <= upper for lower, upper in bounds)
        assert min(upper - lower for lower, upper in bounds) < 0.03


@pytest.fixture
def small_rounds(monkeypatch):
    for name, value in {"_FIRST_ROUND": 2, "_GROUP": 16, "_CHUNK": 3, "_GROWTH": 2}.items():
        monkeypatch.setattr(pairing, name, value)
    monkeypatch.setattr(sides, "_TRIAL", 4)
    monkeypatch.setattr(moments, "_LOOKS", 4)
    monkeypatch.setattr(moments, "_FINER", 2)


@pytest.mark.usefixtures("small_rounds")
@pytest.mark.parametrize("seed", range(6))
def test_every_round_of_pairs_and_moments_encloses_the_share(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(pairing, "_CELLS", [8, 1024][rng.integers(2)])
    protected = [("sex",), ("sex", "age"), ("job",)][rng.integers(3)]
    data, population = people(seed, 2, protected), ("space", "pooled")[rng.integers(2)]
    kind = ["boosting", "histogram", "extra trees", "xgboost gamma", "xgboost", "lightgbm"][
        seed % 6
    ]
    if kind in CLASSIFIERS:
        model = fitted(kind, data, seed)
        assert_enclosed(model, data, model.predict, None, population)
        assert_enclosed(
            model, data, lambda rows: model.predict_proba(rows)[:, 1], 0.1071, population
        )
    else:
        model = make_pipeline(*fitted("tree", data)[:-1], REGRESSORS[kind]())
        model.fit(data.features, data.labels + 1)
        assert_enclosed(model, data, model.predict, 0.1071, population)
        decided = fb.Model(model, data, threshold=1.5)
        assert_enclosed(decided, data, decided.predict, None, population)


@pytest.mark.parametrize("level", [0, 1])
def test_terms_follow_splits_on_a_column_of_one_level(level):
    frame = pd.DataFrame(list(np.ndindex(6, 6, 2, 2)), columns=["a", "b", "flag", "sex"])
    labels = frame["a"] + frame["b"] + 4 * frame["flag"] * frame["sex"] > 6
    model = CLASSIFIERS["boosting"]().set_params(random_state=0).fit(frame, labels)
    assert_enclosed(
        model, fb.Dataset(frame, protected="sex", levels={"flag": [level]}), model.predict
    )
