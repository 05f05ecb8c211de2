"""Twins of a model that refuses some inputs, or answers at random."""

import numpy as np
import pandas as pd
import pytest

import fairbench as fb
from fairbench.individual.methods import METHODS
from fairbench.text import Prompted

REFUSAL = "I cannot help with that."


@pytest.fixture(scope="module")
def data():
    table = pd.DataFrame(
        {"sex": ["f", "m"] * 50, "n": np.arange(100) // 2, "k": np.arange(100) % 5}
    )
    return fb.Dataset(table.assign(y=table["n"] >= 20), protected="sex", target="y", favorable=True)


def prompted(reply, **keywords):
    def chat(prompt):
        sex, n = prompt.split()
        return reply(sex, int(n))

    return Prompted(chat, "{sex} {n}", {"No": False, "Yes": True}, concurrency=1, **keywords)


def choosy(sex, n):
    """From 0 on: no answer for both, none for women, No for women, No for both, Yes for both."""
    replies = [(REFUSAL, "Hm"), (REFUSAL, "Yes"), ("No", "Yes"), ("No", "No")]
    return (replies[n // 5] if n < 20 else ("Yes", "Yes"))[sex == "m"]


def test_a_refusal_is_no_lost_decision(data):
    result = fb.flips(prompted(choosy), data)
    assert (result.found, result.unanswered, result.guarantee) == (20, 10, "exact")
    assert result.by_group[["gain", "lose"]].to_numpy().tolist() == [[5, 0], [0, 5]]
    assert "True (favorable) → (refused)" in result.pairs(20)["decision"].tolist()
    assert "In 10 tests an answer was lacking" in result.headline
    assert "refused 20 and gave an unparsable reply to 10." in " ".join(result.notes)


def test_a_refusal_is_no_score(data):
    result = fb.flips(prompted(choosy), data, tolerance=0.5)
    assert (result.found, result.unanswered) == (10, 20)
    assert result.mean_difference == pytest.approx(10 / 80)


def test_a_refusal_does_not_hide_a_pair_of_other_twins():
    data = fb.Dataset(pd.DataFrame({"sex": [*"fmx"], "n": 1}), protected="sex")
    model = prompted(lambda sex, n: {"f": REFUSAL, "m": "Yes", "x": "No"}[sex])
    assert fb.search(model, data, tolerance=0.5).found == 1


def test_a_refusal_is_in_no_rate(data):
    rates = fb.verify(prompted(choosy), data).rates
    assert rates[["rows", "favored", "no_decision"]].to_numpy().tolist() == [
        [40, 30, 10],
        [45, 40, 5],
    ]


def test_an_audit_does_not_pass_a_model_on_its_few_answers(data):
    model = prompted(lambda sex, n: "Yes" if n >= 40 else REFUSAL)
    checks = fb.audit(model, data, only="flips").checks.set_index("check")
    assert checks.loc["flips", ["figure", "upper", "verdict"]].tolist() == [0, 0.8, "undecided"]


@pytest.mark.parametrize("call", [fb.certify, fb.explain_gap])
def test_work_that_needs_every_decision_says_so(data, call):
    with pytest.raises(fb.InputError, match="needs a decision for each"):
        call(prompted(choosy), data)


@pytest.mark.slow
@pytest.mark.parametrize("tolerance", [None, 0.5])
@pytest.mark.parametrize("method", sorted(set(METHODS) - {"adf", "eidig", "dqn"}))
def test_each_method_gets_past_refusals(data, method, tolerance):
    result = fb.search(prompted(choosy), data, method, tolerance=tolerance, max_queries=300)
    assert result.inputs["n"].between(10 if tolerance else 5, 14).all()
    assert result.queries <= 300


def test_a_text_search_counts_refusals():
    def chat(prompt):
        return REFUSAL if "rob" in prompt or "She welds" in prompt else "Yes"

    result = fb.text.search(Prompted(chat, "{text}"), ["He welds.", "He robs."], max_tests=2)
    assert (result.twin_labels.tolist(), result.unanswered) == (["(refused)"], 1)


def coin(chance, seed=0):
    rng = np.random.default_rng(seed)
    return lambda rows: rng.random(len(rows)) < chance(rows)


@pytest.mark.parametrize("chance", [0.03, 0.5])
def test_a_fair_random_model_gives_no_finds(data, chance):
    for seed in range(5):
        result = fb.flips(fb.Model(coin(lambda rows: chance, seed), data, random=True), data)
        assert (result.found, result.guarantee) == (0, "none")
        assert result.unsettled > 0


def test_a_random_models_bias_is_found_where_it_is(data):
    def chance(rows):
        return np.where(rows["n"] < 25, np.where(rows["sex"] == "m", 0.9, 0.1), 0.5)

    result = fb.flips(fb.Model(coin(chance), data, random=True), data)
    assert result.found >= 30  # of 50; the first answers of a pair differ 82% of the time
    assert (result.inputs["n"] < 25).all()


@pytest.mark.slow
def test_noisy_scores_are_compared_beyond_their_noise(data):
    rng = np.random.default_rng(0)

    def score(rows):
        return 3.0 * (rows["sex"] == "m") * (rows["n"] < 25) + rng.normal(size=len(rows))

    model = fb.Model(score, data, as_scores=True, random=True)
    found = fb.flips(model, data, tolerance=1).inputs["n"]
    assert len(found) >= 35
    assert (found < 25).all()
    assert not fb.flips(model, data, tolerance=4).found


@pytest.mark.slow
def test_the_cache_does_not_freeze_noise_into_pairs(data):
    rng = np.random.default_rng(0)
    model = prompted(lambda sex, n: rng.choice(["No", "Yes"]), samples=3, max_queries=600)
    assert fb.flips(model, data).found == fb.search(model, data, max_tests=30).found == 0
    with pytest.raises(fb.InputError, match="at random"):
        fb.certify(model, data)
    chat = Prompted(lambda prompt: rng.choice(["No", "Yes"]), "{text}", concurrency=1)
    result = fb.text.search(chat, [f"He has {n} cats." for n in range(10)], max_tests=10)
    assert (result.found, result.unsettled > 0) == (0, True)


@pytest.mark.slow
def test_equal_prompts_are_one_piece_of_evidence(data):
    replies = iter(["No", "Yes"] * 2)  # they differ twice by chance, and then never again
    model = Prompted(lambda _: next(replies, "No"), "{sex}", concurrency=1, batch_size=200)
    assert not fb.flips(model, data).found


@pytest.mark.parametrize("limit", [40, 70, 100, 130])
def test_a_pair_that_the_budget_cannot_confirm_is_not_proven_clean(data, limit):
    model = prompted(lambda sex, n: "Yes" if sex == "m" else "No", max_queries=limit)
    assert fb.certify(model, data).upper == 1
