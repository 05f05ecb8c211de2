"""A new criterion is one class: every domain, and the oracle above it, follows it."""

import numpy as np
import pytest
from helpers import Counting, biased, biased_scores, loan_data

import fairbench as fb
from fairbench.core.budget import Budget
from fairbench.core.run import Run
from fairbench.individual.criterion import ANOTHER_LABEL, Criterion
from fairbench.individual.oracle import Oracle
from fairbench.individual.table_domain import TableDomain
from fairbench.text.domain import judge_texts


class FarApart(Criterion):
    needs_scores = True

    def values(self, labels, scores):
        return scores[:, -1]

    def differs(self, values, twin_values):
        return abs(values - twin_values) > 0.1


def brute_force(criterion, frame):
    women, men = (biased_scores(frame.assign(sex=sex))[:, 1] for sex in "FM")
    return (women > 0.5) != (men > 0.5) if criterion is ANOTHER_LABEL else men - women > 0.1


@pytest.mark.parametrize("criterion", [ANOTHER_LABEL, FarApart()])
def test_rows_codes_and_the_oracle_follow_the_criterion(criterion):
    data = loan_data()
    domain = TableDomain(fb.Model(biased_scores, data), data.space, criterion)
    expected, codes = brute_force(criterion, data.features), data.space.encode(data.features)
    assert 0 < expected.mean() < 1
    assert domain.judge_rows(data.features).hit.tolist() == expected.tolist()
    assert domain.judge(codes).hit.tolist() == expected.tolist()

    oracle = Oracle(domain, data, Run(Budget(max_tests=1000)))
    outcome = oracle.test(codes)
    assert outcome.hit.tolist() == expected.tolist()
    inputs, twins = domain.frames(oracle.ledger.finds)
    assert inputs.equals(data.features[expected & outcome.new].reset_index(drop=True))
    assert (inputs["sex"] != twins["sex"]).all()


def test_texts_follow_the_criterion():
    chances = {"a": 0.45, "b": 0.52, "c": 0.9}
    model = fb.Model.of_texts(lambda texts: [[1 - chances[t], chances[t]] for t in texts])
    texts, twins = ["a", "b", "c", "a"], [["b"], ["c"], [], ["a", "c"]]
    assert judge_texts(model, texts, twins).labels.tolist() == [0, 1, 1, 0]
    assert judge_texts(model, texts, twins).hit.tolist() == [True, False, False, True]
    assert judge_texts(model, texts, twins, FarApart()).hit.tolist() == [False, True, False, True]


def test_an_invalid_variant_is_no_twin_and_is_not_asked_about():
    data, counting = loan_data(valid=lambda frame: frame["sex"] == "M"), Counting(biased)
    verdicts = TableDomain(fb.Model(counting, data), data.space).judge_rows(data.features)
    is_woman = (data.features["sex"] == "F").to_numpy()
    assert verdicts.is_twin.tolist() == [[False, woman] for woman in is_woman]
    assert counting.rows == len(data) + is_woman.sum()
    assert np.array_equal(verdicts.twin_labels[:, 0], biased(data.features))
    assert np.array_equal(verdicts.twin_labels[:, 1], biased(data.features.assign(sex="M")))
