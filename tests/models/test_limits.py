"""max_queries and batch_size hold in every call, and a busy service is waited for."""

import contextlib

import numpy as np
import pytest

import fairbench as fb
from fairbench.models import failures


@pytest.fixture(scope="module")
def data():
    return fb.load("german", protected="sex")


class Lender:
    def __init__(self, fails=lambda call: False):
        self.batches, self._fails = [], fails

    def __call__(self, rows):
        self.batches.append(len(rows))
        if self._fails(len(self.batches)):
            error = OSError("Too many requests")
            error.status_code = 429
            raise error
        return np.where(rows["month"] < 12 + 12 * (rows["sex"] == "male"), 1, 2)


@pytest.mark.parametrize("limit", [1, 45, pytest.param(1500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("call", ["flips", "search", "verify", "certify", "explain_gap", "audit"])
def test_a_models_limits_hold_in_each_call(data, call, limit):
    lender, keywords = Lender(), {}
    if call == "audit":  # the parts that ask the model
        keywords["only"] = ["causes", "search", "rules", "explanation", "certificate"]
    model = fb.Model(lender, data, max_queries=limit, batch_size=33)
    with contextlib.nullcontext() if limit > 1 else contextlib.suppress(fb.InputError):
        assert getattr(fb, call)(model, data, **keywords).stopped_by == "queries"
    assert sum(lender.batches) <= limit
    assert max(lender.batches, default=0) <= 33


@pytest.mark.parametrize("call", [fb.flips, fb.search, fb.audit])
def test_a_calls_limit_replaces_the_models(data, call):
    lender = Lender()
    keywords = {"only": ["groups", "flips"]} if call is fb.audit else {}
    call(fb.Model(lender, data, max_queries=10), data, max_queries=400, **keywords)
    assert 300 < sum(lender.batches) <= 400


def test_each_call_has_the_limit_anew_and_batches_change_no_answer(data):
    model, rows = fb.Model(Lender(), data, max_queries=100, batch_size=7), data.features[:100]
    for some in (rows, rows.sample(frac=1, random_state=0)):
        assert np.array_equal(model.predict(some), Lender()(some))
    with pytest.raises(fb.InputError, match="max_queries"):
        model.predict(data.features)
    assert sum(model.model.batches) == 200


def test_texts_come_in_batches():
    model = fb.Model.of_texts(lambda texts: [len(texts)] * len(texts), batch_size=2)
    assert model.predict(list("abcde")).tolist() == [2, 2, 2, 2, 1]


def test_a_busy_service_is_waited_for(data, monkeypatch):
    monkeypatch.setattr(failures, "_WAITS", (0.001,) * 2)
    assert fb.flips(Lender(lambda call: call in (2, 3)), data).found == 406


def test_an_audit_keeps_the_flips_from_before_an_outage(data, monkeypatch):
    monkeypatch.setattr(failures, "_WAITS", (0.001,))
    lender = Lender(lambda call: call > 2)
    flips = fb.audit(fb.Model(lender, data, batch_size=50), data, only="flips").flips
    assert (flips.tests, len(lender.batches)) == (50, 4)


def test_a_repair_that_runs_out_of_queries_says_so(data):
    train, test = data.split()
    with pytest.raises(fb.InputError, match="max_queries"):
        fb.repair(fb.Model(Lender(), data, max_queries=300), train, holdout=test)
