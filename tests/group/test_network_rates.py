"""A ReLU network's rates, against the sum over everybody."""

import numpy as np
import pytest
from group_helpers import brute_force, small_data

import fairbench as fb
from fairbench.group import networks

pytestmark = pytest.mark.slow


def trained(data):
    return fb.train(data, "mlp", hidden=(8, 4), epochs=10, learning_rate=0.02)


@pytest.mark.parametrize(
    ("population", "labels", "favorable", "threshold"),
    [
        ("independent", "ny", "y", None),
        ("pooled", "abc", ["a", "c"], None),
        ("independent", "abc", "b", 0.25),
    ],
)
def test_the_bounds_hold_at_every_step_and_meet(
    population, labels, favorable, threshold, monkeypatch
):
    data = small_data(1, labels=list(labels), favorable=favorable)
    model = fb.Model(trained(data), data, threshold=threshold)
    true, proof = brute_force(model, data, population), networks._proof  # noqa: SLF001

    def watched(task, group):
        for shown in proof(task, group):
            assert task.given != "everyone" or shown.lower <= true[group] <= shown.upper
            yield shown

    monkeypatch.setattr(networks, "_proof", watched)
    result = fb.verify(model, data, population=population, method="relu", max_width=1e-9)
    assert (result.guarantee, true.std() > 0) == ("exact", True)
    np.testing.assert_allclose(result.rates["rate"], true, atol=1e-9)


def test_auto_proves_what_is_quick_and_samples_the_rest(monkeypatch):
    model = trained(data := small_data(2))
    proven = fb.verify(model, data, population="pooled", max_seconds=1e6)
    assert proven.guarantee in ("bounded", "exact")
    assert (proven.rates["upper"] - proven.rates["lower"] <= 0.004).all()
    assert fb.verify(model, data, population="network").guarantee == "estimated"
    monkeypatch.setattr(networks, "_BRIEF_WORK", 1e-9)
    sampled = fb.verify(model, data, population="pooled")
    assert sampled.guarantee == "estimated"
    assert any("method relu" in note for note in sampled.notes)
    np.testing.assert_allclose(sampled.rates["rate"], proven.rates["rate"], atol=0.02)


def test_the_method_refuses_another_model():
    data = small_data(0)
    with pytest.raises(fb.InputError, match="is no ReLU network"):
        fb.verify(fb.train(data, "dt"), data, population="pooled", method="relu")
