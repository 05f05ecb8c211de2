"""The checks of lab 2, twins and random testing."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbench.course.checking import (
    BudgetedModel,
    Function,
    array,
    check,
    close,
    need,
    number,
    seen,
    two,
)


def _protected() -> dict[str, list[Any]]:
    return {"sex": ["F", "M"], "town": ["north", "south", "west"]}


def _levels() -> dict[str, list[Any]]:
    return {"pay": list(range(1, 21)), "job": ["cook", "nurse", "pilot"], **_protected()}


def _lender(frame: pd.DataFrame) -> NDArray[np.str_]:
    """Accepts pilots, and others from a pay of 8; women from the west only from 12."""
    need(
        set(frame.columns) >= set(_levels()),
        f"The check's model takes the columns {list(_levels())}, but was given "
        f"{list(frame.columns)}. Use your function's arguments, not the notebook's variables.",
    )
    bar = np.where((frame["sex"] == "F") & (frame["town"] == "west"), 12, 8)
    return np.where((frame["pay"] >= bar) | (frame["job"] == "pilot"), "yes", "no")


def _compare(people: pd.DataFrame, hit: Any) -> None:
    """Hold each verdict against the lender's known band of unequal treatment."""
    if isinstance(hit, pd.Series) and hit.index.is_unique and set(hit.index) == set(people.index):
        hit = hit.loc[people.index]  # groupby sorts the rows, but keeps their labels
    got = array(hit, (len(people),), "The verdicts").astype(bool)
    truth = (people["pay"].between(8, 11) & (people["job"] != "pilot")).to_numpy()
    for row in np.flatnonzero(got != truth)[:1]:
        person = people.iloc[[row]].to_dict("records")[0]
        need(
            not truth[row],
            f"You call {person} not discriminatory. But the check's model refuses this person as "
            "a woman from the west, and accepts every other twin. Do you try every combination, "
            "and does one differing twin suffice?",
        )
        need(
            False,
            f"You call {person} discriminatory, but all six combinations of sex and town get the "
            "same decision. Compare a person's decisions with each other, not with others'.",
        )


@check
def check_twins(twins: Function) -> str:
    """All other combinations of protected values, and nothing else changed."""
    for protected in (_protected(), {"town": ["north", "south", "west", "east"]}):
        original = {"pay": 9, "job": "cook", "sex": "F", "town": "south"}
        person = dict(original)
        got = twins(person, protected)
        got = list(got) if isinstance(got, tuple | Iterator) else got
        need(
            isinstance(got, list) and all(isinstance(twin, dict) for twin in got),
            f"The result should be a list of dicts, but {seen(got)}",
        )
        need(person == original, "You changed `person` itself. Make a new dict for each twin.")
        for twin in got:
            need(
                twin.keys() == original.keys()
                and all(twin[key] in protected.get(key, [original[key]]) for key in original),
                f"{twin} is no twin of {original} when {list(protected)} is protected. A twin has "
                "the same columns, and keeps every unprotected value.",
            )
        need(original not in got, "The person is among the twins. A twin differs in something.")
        distinct = {frozenset(twin.items()) for twin in got}
        need(len(distinct) == len(got), "A twin occurs twice. Is one dict appended repeatedly?")
        count = math.prod(map(len, protected.values())) - 1
        need(
            len(got) == count,
            f"With {protected} a person has {count} twins, and you give {len(got)}. Several "
            "attributes may change at once: a model can treat women from the west badly, and yet "
            "neither women elsewhere nor men from the west. See itertools.product.",
        )
    return "The number of twins multiplies with each protected attribute."


@check
def check_discriminatory(discriminatory: Function) -> str:
    """Right verdicts, from few model calls."""
    grid = pd.MultiIndex.from_product(_levels().values(), names=list(_levels()))
    people = grid.to_frame(index=False).sample(200, random_state=0)
    given = people.copy()
    model = BudgetedModel(
        _lender, 7 * 200, "200 people with 6 combinations each need at most 1,400."
    )
    hit = discriminatory(model, given, _protected())
    need(given.equals(people), "You changed `people` itself. `people.assign(...)` makes a copy.")
    _compare(people, hit)
    need(
        model.calls <= 7,
        f"The verdicts are right, but took {model.calls:,} calls of the model, and 7 suffice. A "
        "call costs far more than a row. Loop over the combinations, not over the people.",
    )
    return f"200 people judged in {model.calls} calls and {model.queries:,} queries."


@check
def check_random_test(random_test: Function) -> str:
    """Uniform inputs with true verdicts, as many as the budget of queries allows."""

    def run(budget: int, seed: int) -> pd.DataFrame:
        hint = "Testing one input costs a query for each combination of protected values."
        model = BudgetedModel(_lender, budget, hint)
        returned = random_test(model, _levels(), _protected(), budget, np.random.default_rng(seed))
        inputs, hit = two(returned, "the inputs and their verdicts")
        need(
            isinstance(inputs, pd.DataFrame) and set(inputs.columns) >= set(_levels()),
            f"The inputs should be a DataFrame with a column for each key of `levels`, but "
            f"{seen(inputs)}",
        )
        need(
            len(inputs) >= budget // 7,
            f"{budget:,} queries pay for at least {budget // 7:,} tests here, and you made "
            f"{len(inputs):,}. Work the number out from `max_queries` and `protected`.",
        )
        _compare(inputs, hit)
        return inputs

    inputs = run(14_000, 0)
    for column in ("pay", "job"):
        levels = _levels()[column]
        counts = inputs[column].value_counts().reindex(levels, fill_value=0)
        need(
            counts.sum() == len(inputs) and close(counts * len(levels) / len(inputs), 1, 0.5),
            f"In {len(inputs):,} inputs, the {column} {counts.idxmin()!r} came up {counts.min()} "
            f"times and {counts.idxmax()!r} {counts.max()} times. Draw evenly from the column's "
            "list of levels, both ends included.",
        )
    need(
        len(inputs.groupby(["pay", "job"])) == 60,
        "Some combinations of pay and job never occur. Draw each column by itself.",
    )
    need(
        run(500, 1).equals(run(500, 1)),
        "The same seed gave two different tests. Draw from `rng` alone, so that others can "
        "repeat your audit.",
    )
    return "Every verdict is true, and the budget was kept."


@check
def check_tests_needed(tests_needed: Function) -> str:
    """The number of tests is enough, and one fewer is not."""
    for share, confidence in ((0.1, 0.9), (0.5, 0.99), (0.01, 0.95), (0.0001, 0.95)):
        n = number(tests_needed(share, confidence), "The result")
        case = f"For share={share} and confidence={confidence} you say {n:g}."
        need(n >= 1 and n.is_integer(), f"{case} A number of tests is whole, and at least 1.")
        missed = (1 - share) ** n
        need(
            missed <= 1 - confidence,
            f"{case} So many tests all miss with probability {missed:.4f}, which is more than "
            f"{1 - confidence:.2f}. Chances of a hit do not add up; chances of a miss multiply. "
            "And round up.",
        )
        need(
            missed / (1 - share) > 1 - confidence,
            f"{case} Fewer would do: the chance that all of them miss is {missed:.2g}, and may "
            f"be as high as {1 - confidence:.2f}.",
        )
    return "At 95%, this is close to 3 / share: the rule of three."


@check
def check_reveals(reveals: Function) -> str:
    """The best balanced accuracy, on columns whose value is known."""
    cases = [
        ("names the group outright", [10, 0], [0, 10], 1.0, "Each value belongs to one group."),
        (
            "is spread alike in both groups",
            [45, 45],
            [5, 5],
            0.5,
            "The first group is nine times as large, so always guessing it is right 90% of the "
            "time, and knows nothing. Work with shares within each group, not with counts.",
        ),
        (
            "gives a hint",
            [60, 30, 10],
            [2, 8, 10],
            0.75,
            "For each value, guess the group in which that value has the larger share. What "
            "share of each group do you then get right?",
        ),
    ]
    for about, first, second, wanted, hint in cases:
        values = pd.Series(np.repeat(list("xyz"[: len(first)]) * 2, first + second))
        groups = pd.Series(np.repeat(["A", "B"], [sum(first), sum(second)]))
        got = number(reveals(values, groups), "The result")
        need(
            close(got, wanted),
            f"Take a column that {about}: its values occur {first} times in one group and "
            f"{second} times in the other. You get {got:.3f}, and should get {wanted}. {hint}",
        )
    return "Now see which of the model's columns give sex away."
