"""The DQN paper's experiments count as the engine does, and show what they measured."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fairbench as fb
from fairbench.experiments.papers import Setup, dqn
from fairbench.experiments.papers.dqn import published, summaries
from fairbench.experiments.papers.dqn.runs import (
    COUNTS,
    Arm,
    agent_of,
    random_walker,
    searches,
    stays,
    thinned,
    walks,
)
from fairbench.experiments.papers.dqn.subjects import model_of, table_of
from fairbench.experiments.papers.dqn.walkers import Weights, staying_paths

pytestmark = pytest.mark.slow
RECIPES = [("mlp", {"epochs": 8, "learning_rate": 0.01}), ("lr", {})]
SIZES = {}


def few_draws(oracle, rng):
    oracle.test(oracle.space.sample(SIZES["draws"], rng))


@pytest.fixture(scope="module")
def credit():
    return fb.load("credit-encoded", protected="age")


def discriminatory(model, data, codes):
    inputs = data.space.decode(codes)
    labels = [model.predict(inputs.assign(age=age)) for age in range(1, 9)]
    return np.ptp(labels, axis=0) > 0


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe[0])
def test_bare_weights_judge_as_the_model_does(credit, recipe):
    model, codes = model_of(credit, recipe), credit.space.sample(3000, np.random.default_rng(0))
    expected = discriminatory(model, credit, codes)
    assert 50 < expected.sum() < 2950
    assert (Weights(model, credit).hits(codes) == expected).all()


def test_an_exhibits_agents_count_as_each_ones_own_search():
    setup, agent = Setup("quick"), agent_of(3, 150, exploration_moves=300)
    runs = walks(setup, [Arm({"arm": "a"}, "credit", RECIPES[1], agent)], 2)
    assert runs["refound"].any()
    model, data = dqn.subject(setup, "credit", "lr")
    for seed, ours in runs.rename(columns={"steps": "proposals"}).groupby("seed"):
        alone = fb.search(model, data, agent, seed=seed).details["episodes"]
        assert ours[COUNTS].to_numpy().tolist() == alone[COUNTS].cumsum().to_numpy().tolist()


def test_the_staying_walker_walks_as_described_from_an_agents_start():
    setup = Setup("quick")
    data = table_of(setup, "credit")
    model, space = model_of(data, RECIPES[1]), data.space
    path = staying_paths(model, data, 600, 2)[1].astype(int)
    inputs = space.decode(path)
    hits = model.predict(inputs.assign(sex=0)) != model.predict(inputs.assign(sex=1))
    place, held = path[0], hits[0]
    for tried, hit in zip(path[1:], hits[1:], strict=True):
        assert np.abs(tried - place).sum() <= 1
        if hit or not held:
            place, held = tried, hit
    counts = stays(setup, [("credit", "lr")], 600, 2).iloc[1]
    assert 0 < counts["found"] == len(np.unique(path[hits], axis=0)) < counts["tests"]

    asked = []
    fb.search(lambda rows: asked.append(rows) or rows["age"] > 3, data, random_walker(1, 1), seed=1)
    assert np.abs(space.encode(asked[0])[0] - path[0])[space.unprotected].sum() <= 2


@pytest.mark.parametrize("name", ["table_3", "table_5"])
def test_todays_code_gives_the_recorded_counts(name):
    """The bundled census is the recorded one, and its regression is the same on any processor."""
    recorded = getattr(dqn, name).recorded().runs.query("table == 'census' and model == 'lr'")
    recorded, setup = recorded[recorded["seed"] == 0], Setup("paper")
    if name == "table_3":
        ours = searches(setup, fb.Aequitas(), {("census", "lr"): 65_539}, range(1))
    else:
        ours = thinned(walks(setup, [Arm({}, "census", ("lr", {}), agent_of(60, 500))], 1), 3)
        recorded = recorded.head(3)
    counts = ["steps", *COUNTS[1:]]
    assert ours[counts].to_numpy().tolist() == recorded[counts].to_numpy().tolist()


def test_the_published_multiples_are_as_printed_and_two_of_them_are_wrong():
    printed = summaries.gains({})
    derived = summaries.multiples(summaries.published_runs())
    assert printed["ratio, times"].tolist() == [2.27, 8.87, 0.82, 1.70, 0.43, 9.07]
    assert derived["ratio, times"].tolist() == pytest.approx(
        [2.27, 5.41, 0.82, 1.70, 0.43, 4.91], abs=0.012
    )
    rates = "found per second, times"
    assert derived[rates].tolist() == pytest.approx(printed[rates].tolist(), abs=0.03)
    ratios = summaries.measures(published.DQN)["ratio"].tolist()
    assert ratios == pytest.approx([0.454, 0.443, 0.581, 0.1578, 0.3012, 0.3629], abs=0.001)


def test_a_choice_is_compared_with_our_reading_seed_by_seed():
    runs = pd.DataFrame(
        {"choice": ["our reading"] * 3 + ["other"] * 3, "seed": [0, 1, 2, 2, 1, 0], "episode": 1}
    ).assign(tests=10, found=[1, 5, 9, 8, 6, 2], regions=1)
    other = summaries.choices({"this run": runs}).iloc[1]
    low, high = stats.ttest_rel([0.2, 0.6, 0.8], [0.1, 0.5, 0.9]).confidence_interval()
    assert other["change"] == pytest.approx(1 / 30)
    assert other["95% interval"] == f"{low:+.1%} to {high:+.1%}"


def test_a_multiples_interval_covers_the_true_one():
    rng, sets = np.random.default_rng(0), 200
    means = {"dqn": (0.4, 0.1), "sg": (0.2, 0.03)}
    runs = pd.concat(
        pd.DataFrame(
            {"table": np.repeat(range(sets), 10), "found": rng.normal(*drawn, 10 * sets)}
        ).assign(model="lr", method=method, tests=1)
        for method, drawn in means.items()
    )
    ends = summaries.multiples(runs)["95% interval"].str.split(" to ", expand=True).astype(float)
    assert 0.91 <= ((ends[0] <= 2) & (ends[1] >= 2)).mean() <= 0.99


def test_a_walk_shows_the_steps_that_the_engine_counted():
    lender, applicants = dqn.toy()
    agent = fb.DQN(episodes=3, steps=60, exploration_moves=360, gamma=0.5, delay=7)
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


def test_only_the_recorded_choices_stay_comparable():
    selects = dqn.open_choices.parameters["choices"].allowed.selects
    assert selects({"target network: none": {"target_moves": 1}})
    assert not selects({"target network: none": {"target_moves": 2}})


def test_against_the_ideal_each_tester_has_its_own_row_and_runs_as_edited():
    def ours(*methods):
        table = dqn.against_ideal(setup, methods=methods).table
        return table.query("source == 'this run'").set_index("method")["tests"].to_dict()

    setup = Setup("tiny")
    assert len(ours("frontier", fb.Frontier(max_changes=1))) == 2
    for SIZES["draws"] in (10, 20):
        assert ours(few_draws) == {"few_draws": SIZES["draws"]}
    titles = [ax.get_title() for ax in dqn.against_ideal(setup, models=["dt", "lr"]).plot().axes]
    assert [bool(title) for title in titles] == [True, True, True, False, True, True]
