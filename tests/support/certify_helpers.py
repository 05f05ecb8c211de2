"""Small spaces with every awkward feature, models of each kind, and the count by brute force."""

import itertools
import threading

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairbench as fb
from fairbench.core.run import watching

# Neighbors that float32 cannot tell apart, so that a float64 comparison would misread a tree.
RATES = [0.1, 0.1 + 1e-9, 0.3, 0.7, 16777216.0, 16777217.0, 16777220.0]
ROOMS = ["room_a", "room_b", "room_c"]
CLASSIFIERS = {
    "tree": lambda: tree.DecisionTreeClassifier(max_depth=7),
    "forest": lambda: ensemble.RandomForestClassifier(4, max_depth=5),
    "pure forest": lambda: ensemble.RandomForestClassifier(4),
    "extra trees": lambda: ensemble.ExtraTreesClassifier(6, min_samples_leaf=2),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=8, learning_rate=0.5),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=6, max_bins=4, min_samples_leaf=4, learning_rate=0.5, max_leaf_nodes=8
    ),
    "logistic": lambda: linear_model.LogisticRegression(),
    "linear svm": lambda: svm.LinearSVC(),
}


def people(seed, classes=2, protected=("sex",), rows=150, **roles):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "years": rng.choice([0, 1, 2, 3, 4, 5, np.nan], rows),
            "sex": rng.choice(["F", "M"], rows),
            "rate": rng.choice(RATES, rows),
            "job": rng.choice(np.array(["clerk", "cook", "nurse", None], dtype=object), rows),
            "age": rng.integers(20, 24, rows),
        }
    )
    frame[ROOMS] = np.eye(3, dtype=int)[rng.integers(3, size=rows)]
    score = rng.normal(size=rows)
    for name in frame:
        codes = pd.factorize(frame[name], use_na_sentinel=False)[0]
        score += rng.normal(size=8)[codes]
    frame["y"] = pd.qcut(score, classes, labels=False)
    return fb.Dataset(
        frame, target="y", protected=list(protected), one_hot={"room": ROOMS}, **roles
    )


def fitted(kind, data, seed=0, classifier=None):
    """Trees get missing values as they are, where they can take them."""
    classifier = CLASSIFIERS[kind]() if classifier is None else classifier
    linear = kind in ("logistic", "linear svm")
    steps = [SimpleImputer(add_indicator=True)] * (linear or kind == "boosting")
    steps += [StandardScaler()] * linear
    prepare = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["sex", "job"]),
        remainder=make_pipeline(*steps) if steps else "passthrough",
    )
    model = make_pipeline(prepare, classifier.set_params(random_state=seed))
    return model.fit(data.features, data.labels)


def brute_force(model, data):
    """The discriminatory inputs and the valid ones, from the model's answer to every row."""
    space = data.space
    codes = np.array(list(itertools.product(*map(range, space.sizes))))
    frame = space.decode(codes)
    keep = (
        np.ones(len(frame), dtype=bool) if space.valid is None else np.asarray(space.valid(frame))
    )
    labels = pd.Series(getattr(model, "predict", model)(frame[keep]))
    distinct = labels.groupby(list(codes[keep][:, space.unprotected].T)).nunique()
    return int((distinct > 1).sum()), len(distinct)


def pooled_count(model, data):
    """As `brute_force`, where an input counts once for each way of drawing it from the rows."""
    space, rows = data.space, data.features
    frame = pd.DataFrame({"ways": [1]})
    for position in space.unprotected:
        counts = rows[space.columns[position].parts].value_counts(dropna=False).reset_index()
        frame = frame.merge(counts, "cross").eval("ways = ways * count").drop(columns="count")
    hidden = [part for p in space.protected for part in space.columns[p].parts]
    frame = frame.reset_index().merge(rows[hidden].drop_duplicates(), "cross")
    frame = frame if space.valid is None else frame[space.valid(frame)]
    labels = getattr(model, "predict", model)(frame[rows.columns].astype(rows.dtypes))
    inputs = frame.assign(label=labels).groupby("index")
    ways = inputs["ways"].first()
    return int(ways[inputs["label"].nunique() > 1].sum()), int(ways.sum())


def assert_example(result, model, data):
    assert len(result.inputs) == len(result.twins) == 1
    ask = getattr(model, "predict", model)
    assert (
        ask(result.inputs)[0] == result.labels[0] != result.twin_labels[0] == ask(result.twins)[0]
    )
    hidden = [part for p in data.space.protected for part in data.space.columns[p].parts]
    assert result.inputs.drop(columns=hidden).equals(result.twins.drop(columns=hidden))
    assert result.inputs.dtypes.equals(data.features.dtypes)


def assert_exact(model, data, method):
    result = fb.certify(model, data)
    found, size = brute_force(model, data)
    assert (result.at_least, result.at_most, result.size) == (found, found, size)
    assert result.lower == result.upper == found / size
    assert (result.guarantee, result.stopped_by, result.estimate) == ("exact", "done", None)
    assert result.method == method or (result.method, found) == ("unused", 0), result.reason
    assert result.history["lower"].is_monotonic_increasing
    assert result.history["upper"].is_monotonic_decreasing
    if found:
        assert_example(result, model, data)
    else:
        assert result.inputs.empty
    return result


def stopped(model, data, when, interrupt=False):
    """The certificate after Stop or Ctrl-C at the first report for which `when(number, counts)`."""
    stop, numbers = threading.Event(), itertools.count()

    def listen(progress):
        if when(next(numbers), progress.counts):
            if interrupt:
                raise KeyboardInterrupt
            stop.set()

    with watching(listen, stop):
        return fb.certify(model, data, max_seconds=None)


def wide(columns=12, levels=100, **roles):
    """A table of two rows whose space is vast."""
    frame = pd.DataFrame({f"x{n}": [0, levels - 1] for n in range(columns)} | {"sex": [0, 1]})
    return fb.Dataset(frame, protected="sex", **roles)


def weighted(data, weights, intercept):
    model = linear_model.LogisticRegression().fit(data.features.head(2) * 0, [0, 1])
    model.coef_, model.intercept_ = np.array([weights], dtype=float), np.array([float(intercept)])
    return model
