"""The checks of lab 6, repair and an audit.

The audit's checks know no answer. They ask the student's own model, as an auditor would.
"""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import fairbench as fb
from fairbench.course.checking import (
    BudgetedModel,
    Function,
    Hint,
    array,
    check,
    close,
    entries,
    need,
    seen,
    two,
)
from fairbench.course.lender import LEVELS, PROTECTED, Case, applicants
from fairbench.course.lender import case as case  # the notebook calls lab6.case

_PAIRS, _QUERIES = 50, 12_000
_UNPROTECTED = [name for name in LEVELS if name not in PROTECTED]
_VARIANTS = pd.DataFrame(itertools.product(*PROTECTED.values()), columns=list(PROTECTED))


@check
def check_weights(weights: Function) -> str:
    """Weighted, the label is independent of the group, and both keep their totals."""
    cells = list(itertools.product("ABC", ("yes", "no")))
    rows = np.repeat(cells, [30, 20, 3, 27, 7, 13], axis=0)
    table = pd.DataFrame(rows, columns=["group", "label"]).sample(frac=1, random_state=0)
    got = array(weights(table["group"], table["label"]), (100,), "For 100 rows, the weights")
    need((got > 0).all(), "Every weight should be positive: no row is thrown away.")
    table["weight"] = got
    need(
        close(table.groupby(["group", "label"])["weight"].std(), 0),
        "Rows of the same group and label got different weights. Are yours in the rows' order?",
    )
    mass = table.groupby(["group", "label"])["weight"].sum().unstack()
    rates = mass["yes"] / mass.sum(axis=1)
    need(
        close(rates, rates.iloc[0]),
        "The groups A, B and C have 60%, 10% and 35% of 'yes'. With your weights they have "
        f"{', '.join(f'{rate:.0%}' for rate in rates)}, which should be equal. A combination that "
        "is rarer than independence would make it needs a weight above 1. Is your ratio the "
        "right way up?",
    )
    need(
        close(rates, 0.4),
        f"The groups are level, but at {rates.iloc[0]:.0%}, where the table has 40% of 'yes'. "
        "Balancing the labels is another repair. Keep the label's own share in the product.",
    )
    need(
        close(mass.sum(axis=1), [50, 30, 20]),
        f"The groups have 50, 30 and 20 rows, but weigh {mass.sum(axis=1).round(2).tolist()}. "
        "Each should keep its size. Are all three of your terms shares, not counts?",
    )
    return "In the weighted table, the group says nothing about the label."


@check
def check_cuts(cuts: Function) -> str:
    """Each group's cut favors the same share of it."""
    rng = np.random.default_rng(0)
    groups = pd.Series(rng.choice(["A", "B", "C"], 3000, p=[0.5, 0.3, 0.2]))
    scores = rng.random(3000) ** groups.map({"A": 1.0, "B": 2.0, "C": 4.0})
    for rate in (0.2, 0.65):
        got = entries(cuts(scores, groups, rate), "ABC", "The result of `cuts`")
        favored = (scores >= groups.map(got)).groupby(groups).mean()
        hint = "Take each group's cut from that group's own scores."
        if close(favored, 1 - rate, 0.01):
            hint = "A quantile counts the scores below it, and the favored are those above."
        need(
            close(favored, rate, 0.01),
            f"With rate={rate}, your cuts favor the shares {favored.round(2).to_dict()}. {hint}",
        )
    return "The groups' rates are now equal by construction. Next, the bill."


@check
def check_evidence(evidence: Function, lender: Case) -> str:
    """Enough distinct pairs that really flip, within a budget of queries."""
    hint = "Each test costs 12 queries, one for each twin. `fb.search` takes max_queries=."
    model = BudgetedModel(lender.model, _QUERIES, hint)
    try:
        returned = evidence(model, lender.data, _QUERIES)
    except fb.InputError:
        model.check_budget()  # the library reports a model's failure as its own error
        raise
    inputs, twins = two(returned, "the inputs and their twins")
    for frame in (inputs, twins):
        need(
            isinstance(frame, pd.DataFrame) and set(LEVELS) <= set(frame.columns),
            f"Both halves should be DataFrames with the table's columns, but {seen(frame)}",
        )
        for name, levels in LEVELS.items():
            need(frame[name].isin(levels).all(), f"A value of {name!r} is outside its levels.")
    need(model.queries, "Ask the `model` that your function is given, which counts the queries.")
    need(
        np.array_equal(inputs[_UNPROTECTED], twins[_UNPROTECTED]),
        "An input and its twin differ in an unprotected column, so the lender can say that this "
        "is the reason. Row i of the twins must match row i of the inputs.",
    )
    same = int((lender.model(inputs) == lender.model(twins)).sum())
    need(not same, f"{same} of your pairs get the same decision. Keep only those that flip.")
    count = len(inputs.drop_duplicates(_UNPROTECTED))
    need(
        count >= _PAIRS,
        f"You have {count} different pairs from {model.queries:,} queries, and need {_PAIRS}. The "
        "vendor chose the table, so look beyond its rows. Once you have one find, its neighbors "
        "are better bets than random inputs.",
    )
    return f"{count} different pairs, and each really flips."


@check
def check_finding(finding: Any, lender: Case) -> str:
    """The finding says who is refused, and where, on applicants that the student has not seen."""
    need(
        isinstance(finding, dict) and {"attribute", "group", "where"} <= finding.keys(),
        f"`finding` should be a dict of attribute, group and where, but {seen(finding)}",
    )
    attribute, group, where = finding["attribute"], finding["group"], finding["where"]
    need(attribute in list(PROTECTED), f"The attribute should be one of {list(PROTECTED)}.")
    need(group in PROTECTED[attribute], f"The group should be one of {PROTECTED[attribute]}.")
    people, approved = _trial(lender)
    flips = np.asarray(approved.any(axis=1) & ~approved.all(axis=1))
    need(
        (approved[flips] == (_VARIANTS[attribute] != group).to_numpy()).all(),
        f"Where twins are treated differently, it is not {attribute}={group!r} that is denied. "
        "The denied half of a pair is sometimes the input and sometimes the twin. Collect the "
        "denied halves: which protected value do they all share?",
    )
    form = "`where` should be a list of conditions, such as [('amount', '<=', 20)]."
    need(isinstance(where, list | tuple) and where, form)
    try:
        inside = fb.Rules([[condition] for condition in where]).predict(people[_UNPROTECTED]) == 1
    except (fb.InputError, KeyError) as error:
        raise Hint(f"{form} They may name unprotected columns only. {error}") from None
    covered = (inside & flips).sum() / flips.sum()
    need(
        covered >= 0.95,
        f"Your conditions cover {covered:.0%} of the discriminatory inputs, and should cover 95%. "
        "They are too narrow. Finds from a guided search are relatives, so they share values "
        "that do not matter. Change one column of a find at a time: does it still flip?",
    )
    right = flips[inside & approved.any(axis=1)].mean()
    need(
        right >= 0.95,
        f"Of the creditworthy applicants who meet your conditions, {right:.0%} are treated "
        "unequally, and it should be 95%. A condition is missing, or a limit is too loose. Vary "
        "each column of a find over all its levels, and see where the flip ends.",
    )
    return f"Your rule covers {covered:.0%} of the flips, and is right {right:.0%} of the time."


@check
def check_patch(patch: Function, lender: Case) -> str:
    """Nobody flips, nobody loses an approval, and nothing else changes."""
    people, before = _trial(lender)
    rows = people[_UNPROTECTED].merge(_VARIANTS, how="cross")
    given = rows.copy()
    model = BudgetedModel(lender.model, 2 * len(rows), "Two queries for each applicant are enough.")
    decisions = patch(model, given)
    need(given.equals(rows), "You changed `applicants` itself. `assign` makes a copy.")
    need(
        np.shape(decisions) == (len(rows),) and set(decisions) <= {"approve", "deny"},
        f"Return 'approve' or 'deny' for each of the {len(rows):,} rows; {seen(decisions)}",
    )
    after = (np.asarray(decisions) == "approve").reshape(before.shape)
    lost = (before & ~after).sum()
    need(
        not lost,
        f"{lost:,} applicants lose an approval. Treating everybody as badly as the worst-treated "
        "group also ends the flips, and helps nobody: that is leveling down. Whose treatment "
        "should everybody get?",
    )
    gifts = after[~before.any(axis=1)].sum()
    need(
        not gifts,
        f"{gifts:,} applicants are now approved although every one of their twins was denied. "
        "Remove the bias, and keep the lender's test of who can repay.",
    )
    left = (after.any(axis=1) & ~after.all(axis=1)).sum()
    need(
        not left,
        f"{left:,} inputs still flip. A patch that relies on your `where` is only as exact as "
        "that is. Can you make the attribute irrelevant everywhere?",
    )
    return "No flips are left, and only those who were wronged are decided otherwise."


def _trial(lender: Case) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    """Fresh applicants, and whether each is approved under each protected combination."""
    people = applicants(4000, np.random.default_rng(6))
    decisions = lender.model(people[_UNPROTECTED].merge(_VARIANTS, how="cross"))
    return people, (decisions == "approve").reshape(len(people), len(_VARIANTS))
