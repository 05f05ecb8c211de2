"""The DQN paper's experiments count as the engine does, and show what they measured."""

import numpy as np
import pandas as pd
import pytest

import fairbench as fb
from fairbench.experiments.papers import Setup, dqn
from fairbench.experiments.papers.dqn import published, summaries
from fairbench.experiments.papers.dqn.runs import agent_of
from fairbench.experiments.papers.dqn.subjects import model_of
from fairbench.experiments.papers.dqn.walkers import COUNTS, Weights, walk_agents, walk_blindly

RECIPES = [("mlp", {"epochs": 8, "learning_rate": 0.01}), ("lr", {})]


@pytest.fixture(scope="module")
def credit():
    return fb.load("credit-encoded", protected="age")


def discriminatory(model, data, codes):
    inputs = data.space.decode(codes)
    labels = [model.predict(inputs.assign(age=age)) for age in range(1, 9)]
    return np.ptp(labels, axis=0) > 0


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe[0])
@pytest.mark.slow
def test_bare_weights_judge_as_the_model_does(credit, recipe):
    model, codes = model_of(credit, recipe), credit.space.sample(3000, np.random.default_rng(0))
    expected = discriminatory(model, credit, codes)
    assert 50 < expected.sum() < 2950
    assert (Weights(model, credit).hits(codes) == expected).all()


@pytest.mark.slow
def test_agents_on_several_models_count_as_each_ones_own_search(credit):
    agents = [agent_of(3, 30, exploration_moves=30, restart=how) for how in ("found", "fresh")]
    walkers = [(recipe, agent, 1) for recipe in RECIPES for agent in agents]
    runs = walk_agents(credit, walkers)
    assert runs["refound"].any()
    for number, (recipe, agent, seed) in enumerate(walkers):
        alone = fb.search(model_of(credit, recipe), credit, agent, seed=seed).details["episodes"]
        ours = runs.loc[runs["walker"] == number, COUNTS]
        assert ours.to_numpy().tolist() == alone[COUNTS].cumsum().to_numpy().tolist()


@pytest.mark.parametrize("stays", [False, True])
def test_a_control_walks_as_described(credit, stays):
    model, space, rng = model_of(credit, RECIPES[1]), credit.space, np.random.default_rng(3)
    weights, columns = Weights(model, credit), space.unprotected
    start = place = space.encode(credit.frame)[rng.integers(len(credit), size=1)][0]
    seen = {}
    for _ in range(4):
        place = place if stays else start
        for action in rng.integers(2 * len(columns), size=100):
            up, column = divmod(action, len(columns))
            moved = place.copy()
            moved[columns[column]] += 1 if up else -1
            moved = moved.clip(0, space.sizes - 1)
            seen[tuple(moved)] = weights.hits(moved[None])[0]
            if not (stays and seen.get(tuple(place)) and not seen[tuple(moved)]):
                place = moved
    last = walk_blindly(credit, [(RECIPES[1], stays, 3)], 4, 100).iloc[-1]
    assert 0 < last["found"] == sum(seen.values()) < last["tests"] == len(seen)


def test_the_published_counts_give_the_published_multiples():
    times = summaries.gains({}).set_index(["table", "model"])
    # As printed, but for two ratios that the paper takes from misprinted cells.
    assert times["ratio, times"].tolist() == pytest.approx(
        [2.27, 5.41, 0.82, 1.70, 0.43, 4.91], abs=0.012
    )
    assert times["found per second, times"].tolist() == pytest.approx(
        [4.83, 4.87, 9.55, 11.23, 6.52, 8.70], abs=0.03
    )
    ratios = summaries.measures(published.DQN)["ratio"].tolist()
    assert ratios == pytest.approx([0.454, 0.443, 0.581, 0.1578, 0.3012, 0.3629], abs=0.001)


def test_a_choice_is_compared_with_our_reading_seed_by_seed():
    runs = pd.DataFrame(
        {"choice": ["our reading"] * 3 + ["other"] * 3, "seed": [0, 1, 2, 2, 1, 0], "episode": 1}
    ).assign(tests=10, found=[1, 5, 9, 8, 6, 2], regions=1)
    other = summaries.choices({"this run": runs}).iloc[1]
    assert (other["higher"], other["ratio"]) == ("2 of 3", pytest.approx(16 / 30))


def test_a_walk_shows_the_steps_that_the_engine_counted():
    lender, applicants = dqn.toy()
    agent = fb.DQN(episodes=3, steps=60, exploration_moves=360, gamma=0.5)
    walk = dqn.Walk(lender, applicants, agent, seed=1)
    found = set()
    for _, _, state, action, (income, debt), outcome, reward in walk.steps.itertuples():
        step = {
            "income down": (-1, 0),
            "income up": (1, 0),
            "debt down": (0, -1),
            "debt up": (0, 1),
        }
        assert np.add(state, step[action]).clip(0, 39).tolist() == [income, debt]
        expected = "repeated find" if (income, debt) in found else "new find"
        assert outcome == (expected if -4 <= income - debt < 4 else "miss")
        assert reward == {"new find": 100, "repeated find": -3, "miss": -4}[outcome]
        found.add((income, debt))
    assert 0 < (walk.steps["outcome"] == "new find").sum() == walk.result.found
    batch = walk.replay(len(walk.steps))
    best = dict(zip(batch["next state"], batch["best next value"], strict=True))
    assert (batch["value"] <= batch["state"].map(best).fillna(np.inf) + 1e-3).all()
    assert batch["target"].equals(batch["reward"] + 0.5 * batch["best next value"])


def test_bad_parameters_are_refused_before_any_run(credit):
    setup = Setup("paper")
    for call, message in [
        (lambda: dqn.table_5(setup, tables=["adult"]), "table of the paper 'adult'"),
        (lambda: dqn.table_5(setup, tables="census"), "must be a list"),
        (lambda: dqn.figure_3(setup, r1=[]), "at least one value"),
        (lambda: dqn.figure_4(setup, repeats=0), "repeats must be"),
        (lambda: dqn.table_6(setup, after_episodes=[0, 5]), "after_episodes"),
        (lambda: dqn.open_choices(setup, choices={"wide": {"walkers": 8}}), "'walkers'"),
        (lambda: dqn.open_choices(setup, choices={"gamma": 0.9}), "must name settings"),
        (lambda: dqn.open_choices(setup, choices={"forest": {"model": "rf"}}), "fb.train"),
        (lambda: dqn.Walk(None, credit, fb.DQN()), "two unprotected columns"),
        (lambda: dqn.Walk(*dqn.toy(), fb.DQN.tuned()), "one walker"),
    ]:
        with pytest.raises(fb.InputError, match=message):
            call()
