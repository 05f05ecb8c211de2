"""The batched LIME, against the lime package."""

import numpy as np
import pandas as pd
import pytest
from helpers import loans
from hypothesis import given, settings
from hypothesis import strategies as st
from lime.lime_tabular import LimeTabularExplainer
from scipy.special import softmax

import fairbench as fb
from fairbench.individual.lime import Lime, ranks

# In the loans table income and years are their own codes, so lime can work on codes.
SPACE = fb.Dataset(loans(), target="approved", protected="sex", levels={"income": range(200)}).space
ROWS = SPACE.encode(loans())
NUMERIC = np.array([True, False, True, False])


def model(numbers, classes=2):
    """Scores with an interaction, for the nearest levels of the numbers."""
    income, sex, years, job = np.clip(np.round(numbers), 0, SPACE.sizes - 1).T
    merit = np.tanh((income - 6) / 5) * 2 - years / 9 + sex * (years - 2) / 3 + (job == 2) / 2
    return softmax(np.column_stack([0 * merit, merit, years / 3 - 1.1][:classes]), axis=1)


def explain_with_lime(row, predict, samples, seed=0):
    """The package's weights for the row's top class, and the sample that it drew."""
    seen = []
    explainer = LimeTabularExplainer(
        ROWS.astype(float),
        categorical_features=[1, 3],
        discretize_continuous=False,
        feature_selection="none",
        random_state=seed,
    )
    explanation = explainer.explain_instance(
        row.astype(float), lambda x: seen.append(x) or predict(x), top_labels=1, num_samples=samples
    )
    (ranking,) = explanation.as_map().values()
    return dict(ranking), seen[0]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    row=st.tuples(st.integers(0, 30), st.integers(0, 1), st.integers(0, 9), st.integers(0, 2)),
    classes=st.sampled_from([2, 3]),
    labels_only=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_the_same_sample_gives_the_packages_weights(row, classes, labels_only, seed):
    def predict(numbers):
        scores = model(numbers, classes)
        return np.eye(classes)[scores.argmax(axis=1)] if labels_only else scores

    row = np.array(row)
    theirs, drawn = explain_with_lime(row, predict, 300, seed)
    points = np.where(NUMERIC, (drawn - ROWS.mean(axis=0)) / ROWS.std(axis=0), drawn)
    scores = predict(drawn)
    ours = Lime(SPACE, ROWS).weights(row[None], scores[:1], points[1:], scores[1:])

    np.testing.assert_allclose(ours[0], [theirs[i] for i in range(4)], rtol=1e-6, atol=1e-13)
    assert ranks(ours)[0].argsort().tolist() == list(theirs)


@pytest.mark.slow
def test_a_shared_sample_gives_the_packages_mean_and_spread():
    lime, inputs, repeats = Lime(SPACE, ROWS), ROWS[:4], 40
    ours, theirs = np.empty((2, repeats, 4, 4))
    for seed in range(repeats):
        sample = lime.sample(999, np.random.default_rng(seed))
        ours[seed] = lime.weights(inputs, model(inputs), sample.points, model(sample.codes))
        for i, row in enumerate(inputs):
            weights, _ = explain_with_lime(row, model, 1000, seed)
            theirs[seed, i] = [weights[column] for column in range(4)]

    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0)) / repeats)
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 4 * error).all()
    assert error.max() < 0.03 * np.abs(theirs).max()
    assert (ours.std(axis=0) / theirs.std(axis=0)).mean() == pytest.approx(1, abs=0.15)


def test_an_explanation_does_not_depend_on_its_batch():
    lime = Lime(SPACE, ROWS)
    sample = lime.sample(2000, np.random.default_rng(0))
    answered = sample.points, model(sample.codes, 3)
    together = lime.weights(ROWS[:50], model(ROWS[:50], 3), *answered)
    alone = [lime.weights(row[None], model(row[None], 3), *answered)[0] for row in ROWS[:50]]
    np.testing.assert_allclose(together, alone, rtol=1e-9)


def test_draws_go_to_their_nearest_level_in_the_users_units():
    values = np.array([0.5, 1.5, 40.25, 1000.0])
    frame = pd.DataFrame({"x": values, "sex": list("FMFF")})
    space = fb.Dataset(frame, protected="sex").space
    sample = Lime(space, space.encode(frame)).sample(4000, np.random.default_rng(0))
    drawn = sample.points[:, :1] * values.std() + values.mean()
    assert (sample.codes[:, 0] == np.abs(drawn - values).argmin(axis=1)).all()
    assert sample.codes[:, 1].mean() == pytest.approx(0.25, abs=0.03)


def test_gaps_constants_and_far_inputs_give_finite_weights():
    frame = pd.DataFrame(
        {
            "gappy": [1.0, np.nan, 3.0, 4.0],
            "constant": 0.1,
            "day": pd.date_range("2020-01-01", periods=4),
            "far": [0, 1, 0, 1],
            "sex": list("FMMF"),
        }
    )
    space = fb.Dataset(frame, protected="sex", levels={"far": [0, 1, 10**9]}).space
    lime, rng = Lime(space, space.encode(frame)), np.random.default_rng(0)
    inputs, sample = space.sample(50, rng), lime.sample(500, rng)
    weights = lime.weights(
        inputs, np.eye(2)[inputs[:, 4]], sample.points, np.eye(2)[sample.codes[:, 4]]
    )
    assert np.isfinite(weights).all()
    assert (ranks(weights)[inputs[:, 3] < 2, 4] == 1).all()


@pytest.mark.parametrize("categorical", [[], ["income", "years"]])
def test_a_constant_score_has_no_weights(categorical):
    frame = loans().assign(sex=np.resize([0, 1], 400)).drop(columns=["job", "approved"])
    data = fb.Dataset(frame, protected="sex", categorical=categorical and list(frame))
    rows = data.space.encode(frame)
    lime, scores = Lime(data.space, rows), np.tile([0.3, 0.7], (400, 1))
    points = lime.sample(400, np.random.default_rng(0)).points
    assert not lime.weights(rows, scores, points, scores).any()


def test_ties_share_their_last_place():
    assert ranks(np.array([[0.0, -3, 1, 0], [0, 0, 0, 0]])).tolist() == [[4, 1, 2, 4], [4] * 4]
