"""Scores that lie too far apart, against brute force."""

import itertools
import json
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, neural_network, tree

import fairbench as fb
from fairbench.core.budget import Budget
from fairbench.core.run import Run
from fairbench.individual.methods import METHODS
from fairbench.individual.oracle import Oracle
from fairbench.individual.table_domain import TableDomain
from fairbench.models.gradients import Gradients

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"race": RNG.integers(3, size=300), "income": RNG.integers(20, size=300)}
    | {"debt": RNG.integers(8, size=300)}
)


def limit(rows):
    """Race 1 lies between the others, so an input can be discriminatory and its row not."""
    return 300.5 * rows["income"] - 50 * rows["debt"] + rows["race"] * (10 * rows["income"] - 40)


def table(**roles):
    return fb.Dataset(X.assign(limit=limit(X)), protected="race", target="limit", **roles)


def by_race(model, rows):
    return np.column_stack([model(rows.assign(race=race)) for race in range(3)])


DATA = table()
SPACE = pd.DataFrame(itertools.product([0], range(20), range(8)), columns=X.columns)


def test_flips_gives_sizes_and_directions():
    result = fb.flips(limit, DATA, tolerance=100)
    changes = by_race(limit, X) - limit(X).to_numpy()[:, None]
    furthest = pd.Series(changes[np.arange(300), abs(changes).argmax(axis=1)])
    found = furthest[furthest.abs() > 100]  # a difference of just 100 is within the tolerance
    assert (furthest.abs() == 100).any()
    assert result.inputs.index.equals(found.index)
    assert result.differences.abs().tolist() == found.abs().tolist()
    assert (limit(result.twins) - limit(result.inputs)).tolist() == result.differences.tolist()
    assert result.mean_difference == pytest.approx(furthest.abs().mean())
    groups = result.by_group
    assert np.allclose(groups["mean_change"], pd.Series(changes.sum(1) / 2).groupby(X.race).mean())
    assert groups.loc[[0, 2], "largest"].tolist() == [300, -300]
    assert groups.loc[0, ["higher", "lower"]].tolist() == [(X.race[found.index] == 0).sum(), 0]
    assert result.by_change.loc["race: 2 → 0", "largest"] == -300
    assert result.largest()["score"].iloc[0].endswith("300)")
    assert "a score that differs by more than 100" in result.headline
    assert json.loads(json.dumps(result.to_dict()))["largest_difference"] == 300
    assert "The twin's score minus" in repr(result)


def test_nothing_found_still_says_how_far_scores_move():
    result = fb.flips(limit, DATA, tolerance=1000)
    assert result.found == 0
    assert "by up to 300" in result.headline
    with pytest.raises(fb.InputError, match="tolerance"):
        fb.flips(lambda rows: rows["race"] > 0, DATA).largest()


@pytest.mark.parametrize("valid", [None, lambda rows: (rows["race"] < 2) | (rows["debt"] < 4)])
def test_a_search_finds_inputs_whose_scores_span_too_much(valid):
    data = table(valid=valid)
    result = fb.search(limit, data, "themis", tolerance=125, max_tests=1000)
    scores = pd.DataFrame(by_race(limit, SPACE))
    if valid:
        scores.loc[SPACE["debt"] >= 4, 2] = np.nan
    spans = scores.max(axis=1) - scores.min(axis=1)
    assert result.exhaustive
    assert sorted(result.differences.abs()) == sorted(spans[spans > 125])
    assert result.labels.tolist() == limit(result.inputs).tolist()
    assert data.space.allows(pd.concat([result.inputs, result.twins])).all()


@pytest.fixture(scope="module")
def network():
    network = neural_network.MLPRegressor(
        hidden_layer_sizes=(8,), activation="tanh", solver="lbfgs", random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        return network.set_params(max_iter=150).fit(X, X["race"] * X["income"] / 20)


def own_method(oracle, rng):
    codes = oracle.space.sample(100, rng)
    assert oracle.test(codes[oracle.predict(codes) == 1]).hit.all()


@pytest.mark.slow
@pytest.mark.parametrize("method", [*METHODS, own_method])
def test_every_method_takes_a_tolerance(network, method):
    result = fb.search(network, DATA, method, tolerance=1.2, max_tests=60, max_queries=60_000)
    assert result.found
    assert (abs(network.predict(result.inputs) - network.predict(result.twins)) > 1.2).all()


def test_the_oracle_shows_a_classifier_whose_twins_differ_where_the_scores_do():
    oracle = Oracle(TableDomain.of(limit, DATA, 125), DATA, Run(Budget()))
    variants = [DATA.space.encode(SPACE.assign(race=race)) for race in range(3)]
    labels = np.column_stack([oracle.predict(codes) for codes in variants])
    assert oracle.counts.queries == oracle.domain.model.record.rows == 9 * len(SPACE)
    expected = np.ptp(by_race(limit, SPACE), axis=1) > 125
    assert oracle.criterion.differs(labels[:, :1], labels).any(axis=1).tolist() == expected.tolist()
    assert oracle.scores(variants[2]).argmax(axis=1).tolist() == labels[:, 2].tolist()
    outcome = oracle.test(variants[1])
    assert outcome.hit.tolist() == ((outcome.low <= 0) & (outcome.high > 0)).tolist()


@pytest.mark.parametrize("kind", ["network", "ridge", "three classes"])
def test_gradients_are_those_of_the_score(network, kind):
    data, model = DATA, network if kind == "network" else linear_model.Ridge().fit(X, limit(X))
    score = model.predict
    if kind == "three classes":
        grade = (limit(X) + RNG.normal(0, 900, 300)).clip(0, 5999) // 2000
        data = fb.Dataset(X.assign(y=grade), protected="race", target="y", favorable=[1, 2])
        model = linear_model.LogisticRegression(max_iter=500).fit(X, grade)
        score = lambda rows: model.predict_proba(rows)[:, 1:].sum(axis=1)  # noqa: E731
    adapted = fb.Model(model, data, as_scores=True)
    assert np.allclose(adapted.predict(X), score(X))
    gradients = Gradients(adapted, data.space.columns)(data.space.encode(X))
    steps = 1e-5 * np.eye(3)
    slopes = np.column_stack([(score(X + step) - score(X - step)) / 2e-5 for step in steps])
    assert np.allclose(gradients, slopes, atol=1e-4)


def test_a_classifier_is_compared_by_its_favorable_probability():
    y = np.where(limit(X) + RNG.normal(0, 900, 300) > 3000, "approve", "deny")
    model = linear_model.LogisticRegression().fit(X, y)
    data = fb.Dataset(X.assign(y=y), protected="race", target="y", favorable="approve")
    result = fb.flips(model, data, tolerance=0.005)
    assert result.found
    assert np.allclose(result.labels, model.predict_proba(result.inputs)[:, 0])
    assert "probability of approve" in result.headline
    assert fb.flips(model, data).found  # so a wide tolerance must not read as a pass
    for call in (fb.flips, partial(fb.search, max_tests=50), fb.certify):
        assert "even if their decisions differ" in call(model, data, tolerance=0.99).headline
    assert "decisions" not in fb.flips(limit, DATA, tolerance=10**6).headline
    for labels_only in (model.predict, lambda rows: rows["race"] > 0):
        with pytest.raises(fb.InputError, match="only labels"):
            fb.flips(labels_only, data, tolerance=0.005)


def test_bad_scores_are_refused():
    noise = np.random.default_rng(1)
    for model, message in [
        (lambda rows: limit(rows) + noise.normal(0, 60, len(rows)), "at random"),
        (lambda rows: limit(rows) - limit(rows).mean(), "other inputs"),
        (lambda rows: limit(rows).where(rows["debt"] > 0), "NaN"),
        (linear_model.Ridge().fit(X, X), "3 numbers a row"),
    ]:
        with pytest.raises(fb.InputError, match=message):
            fb.flips(model, DATA, tolerance=100)
    with pytest.raises(fb.InputError, match="above 0"):
        fb.flips(limit, DATA, tolerance=0)
    for undecided in (limit, linear_model.Ridge().fit(X, limit(X))):
        with pytest.raises(fb.InputError, match=r"threshold.*tolerance"):
            fb.flips(undecided, DATA)


@pytest.mark.parametrize("regressor", [linear_model.Ridge(), tree.DecisionTreeRegressor()])
def test_a_regressor_fitted_on_an_array_has_its_column_order_checked(regressor):
    regressor.fit(X.to_numpy(), limit(X))
    expected = fb.flips(regressor, DATA, tolerance=90).found
    moved = fb.Dataset(DATA.frame.iloc[:, ::-1], protected="race", target="limit")
    with pytest.raises(fb.InputError, match="order"):
        fb.flips(regressor, moved, tolerance=90)
    stated = fb.Model(regressor, moved, columns=list(X))
    assert fb.flips(stated, moved, tolerance=90).found == expected > 0


@pytest.mark.slow
def test_a_torch_regressor_is_not_taken_for_logits():
    import torch

    layer = torch.nn.Linear(3, 1)
    layer.load_state_dict(
        {"weight": torch.tensor([[70.0, 300, -50]]), "bias": -1000 * torch.ones(1)}
    )
    assert set(fb.flips(layer, DATA, tolerance=100).differences) == {-140, 140}
    assert fb.search(layer, DATA, "adf", tolerance=100, max_tests=20).ratio == 1
    with pytest.raises(fb.InputError, match="may be logits"):
        fb.flips(layer, fb.Dataset(X, protected="race"), tolerance=100)
    with pytest.raises(fb.InputError, match="is a regressor"):
        fb.flips(layer, DATA)


@pytest.mark.parametrize("method", ["expga", "mtnlp"])
def test_texts(method):
    def salary(texts):
        return [50_000 + text.count("He ") * (3000 if "codes" in text else 500) for text in texts]

    def chances(texts):
        return [[1 - pay / 1e6, pay / 1e6] for pay in salary(texts)]  # the label never changes

    texts = ["She codes well and often.", "He cooks well and often."]
    for model, unit in ((salary, 1), (chances, 1e-6)):
        result = fb.text.search(model, texts, method, tolerance=1000 * unit, max_tests=40)
        assert result.found
        assert result.inputs.str.contains("codes").all()
        assert np.allclose(result.differences.abs(), 3000 * unit)
        assert "that differs by more than" in " ".join(repr(result).split())
        json.dumps(result.to_dict())
