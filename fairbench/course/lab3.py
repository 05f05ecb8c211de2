"""The checks of lab 3, guided search."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import fairbench as fb
from fairbench.course.checking import Function, Hint, array, check, close, need, number

_QUERIES, _FINDS, _REGIONS = 10_000, 300, 600


@check
def check_fitness(fitness: Function) -> str:
    """The widest gap among each input's scores."""
    cases = [
        ([0.25, 0.75], 0.5, "Compare the scores within a row with one another."),
        ([0.75, 0.25], 0.5, "A gap is as large whichever twin is favored."),
        ([0.875, 0.875], 0, "The model does not tell these twins apart, however sure it is."),
        ([0.125, 0.25], 0.125, "No label flips here, but the gap is the trail to one that does."),
        ([0.5, 0.125, 0.875, 0.25], 0.75, "With several twins, the two furthest apart count."),
        ([0.25, 0.5, 0.875, 0.5], 0.625, "The two furthest apart need not be neighbors."),
    ]
    for scores, wanted, hint in cases:
        rows = np.array([scores, *[[0.5] * len(scores)] * 2])
        got = array(fitness(rows), (3,), "For 3 inputs, the result").astype(float)
        need(
            close(got[0], wanted),
            f"For the scores {scores} your fitness is {got[0]:g}, and should be {wanted}. {hint}",
        )
        need(close(got[1:], 0), "One input's fitness depends on other rows. Check your `axis`.")
    return "This fitness says 'warmer' before there is any find."


@check
def check_select(select: Function) -> str:
    """Parents are drawn in proportion to fitness."""

    def shares(values: list[float]) -> NDArray[np.float64]:
        fit = np.repeat(values, 1000)
        chosen = array(select(fit, np.random.default_rng(0)), fit.shape, "The parents")
        need(
            chosen.dtype.kind in "iu" and chosen.min() >= 0 and chosen.max() < len(fit),
            "Return the parents' row numbers, from 0 to n - 1, not their fitness.",
        )
        need(close(fit, np.repeat(values, 1000)), "You changed `fit` itself; `/=` does that.")
        need(
            np.array_equal(chosen, select(fit, np.random.default_rng(0))),
            "The same seed chose different parents. Draw from `rng`, not from np.random.",
        )
        return np.bincount(chosen // 1000, minlength=4) / len(fit)

    try:
        got = shares([0.0, 1.0, 3.0, 4.0])
    except ValueError as error:
        raise Hint(
            "`p=` takes a chance for each input, and they must add up to 1. An input may be drawn "
            f"more than once. Your code raised: {error}"
        ) from None
    hint = "The chance of each draw is an input's fitness over the sum of all."
    if got[1] == 0:
        hint = (
            "Keeping only the best makes the population one family within a few generations. "
            "Give the weaker inputs their smaller chance."
        )
    elif close(got, 0.25, 0.04):
        hint = "Fitness plays no part yet. Draw with replacement, and pass the chances as `p=`."
    need(
        got[0] == 0 and close(got, [0, 0.125, 0.375, 0.5], 0.04),
        f"Inputs of fitness 0, 1, 3 and 4 became parents in the shares {got.round(2).tolist()}; "
        f"about [0, 0.12, 0.38, 0.5] is right. {hint}",
    )
    flat = (
        "When every fitness is 0, nothing speaks for any input, and the search must still go on. "
        "Give all the same chance then."
    )
    try:
        with np.errstate(invalid="ignore", divide="ignore"):
            need(close(shares([0.0] * 4), 0.25, 0.04), flat)
    except (ValueError, ZeroDivisionError) as error:
        raise Hint(f"{flat} Your code raised: {error}") from None
    return "Fitter inputs get more children, and none with any fitness is ruled out."


@check
def check_mutate(mutate: Function) -> str:
    """Unprotected entries are redrawn one by one, from all their levels."""
    sizes, protected = np.array([40, 3, 4, 100, 2]), np.array([1, 4])
    free, parents = [0, 2, 3], np.tile([5, 1, 2, 50, 0], (4000, 1))

    def children(rate: float) -> NDArray[Any]:
        given = parents.copy()
        got = mutate(given, sizes.copy(), protected.copy(), rate, np.random.default_rng(0))
        got = array(got, parents.shape, "The result")
        need(np.array_equal(given, parents), "You changed `population` itself. Work on a copy.")
        need(got.dtype.kind in "iu", "Codes are whole numbers; `rng.integers` draws such.")
        need(
            (got[:, protected] == parents[:, protected]).all(),
            "A protected column changed. The oracle tries all twins anyway, so this child is a "
            "repeat of its parent, and the mutation is wasted. `protected` lists the positions "
            "of the columns to leave alone; there may be several. Do you index columns with it, "
            "or rows?",
        )
        return got

    redrawn = children(1.0)
    for column in free:
        codes = np.unique(redrawn[:, column])
        need(
            np.array_equal(codes, range(sizes[column])),
            f"At rate 1, a column of {sizes[column]} levels took {len(codes)} different codes, "
            f"from {codes[0]} to {codes[-1]}. Each entry should get its own draw among all of 0 "
            f"to {sizes[column] - 1}. The upper end of `rng.integers` is left out already.",
        )
    need(
        np.array_equal(children(0.0), parents),
        "At rate 0 nothing should change. `rate` is the chance of being redrawn.",
    )
    mutants = children(0.2)
    changed = (mutants != parents)[:, [0, 3]]
    need(
        close(changed.mean(axis=0), 0.2, 0.035),
        f"At rate 0.2, {changed.mean():.0%} of the entries in the wide columns changed. `rate` is "
        "the chance for each entry, not for each input or column.",
    )
    need(
        close(changed.all(axis=1).mean(), 0.04, 0.02),
        f"At rate 0.2, two columns changed together in {changed.all(axis=1).mean():.0%} of the "
        "inputs, where separate coins would give 4%. Toss one coin for each entry: a child "
        "should keep most of what made its parent fit.",
    )
    need(
        np.array_equal(mutants, children(0.2)),
        "The same seed gave different children. Draw from `rng`, not from np.random.",
    )
    return "Mutation is the only source of values that no parent has."


@check
def check_search(genetic: Function, fitness: Function, model: Any, data: fb.Dataset) -> str:
    """The search finds many pairs that really flip, and each of its parts has an effect."""

    def watched(rate: float, seeds: int) -> tuple[list[Any], list[Any]]:
        outcomes = []

        def judge(outcome: Any) -> Any:
            outcomes.append(outcome)
            return fitness(np.column_stack([outcome.low, outcome.high]))

        return _searches(genetic(judge, rate), model, data, seeds), outcomes

    results, outcomes = watched(0.05, 3)
    for result in results:
        need(
            result.stopped_by != "done",
            f"Your search ended by itself after {result.queries:,} of {_QUERIES:,} queries. Loop "
            "forever: the oracle ends the search when the budget is spent.",
        )
        need(
            result.stopped_by != "stall",
            f"After {result.tests:,} tests your search only repeated itself. Does the mutated "
            "generation become the `population` of the next round?",
        )
    need(
        outcomes,
        "Your search never calls `judge`. Call it, not `gap` or `fitness`: the race and exercise 5 "
        "pass in other judges.",
    )
    need(
        not close(abs(outcomes[0].low), 0.5),
        "Your judge sees labels only, so it cannot tell a near miss from a hopeless input. Ask "
        "the oracle for scores with `scored=True`.",
    )
    found = np.mean([result.found for result in results])
    need(
        found >= _FINDS,
        f"In {_QUERIES:,} queries you find {found:.0f} inputs on average, and need {_FINDS}. "
        "Breeding with no selection finds about 130, so fitness is not steering yet. Do you "
        "breed from the selected rows, and carry the children on to the next round?",
    )
    _, unmutated = watched(0.0, 1)
    need(
        not all(np.array_equal(a.low, b.low) for a, b in zip(unmutated, outcomes, strict=False)),
        "Your search tests the same inputs at rate 0 as at rate 0.05. Pass `rate` on to `mutate`.",
    )
    need(
        any(outcome.new.any() for outcome in unmutated[1:]),
        "At rate 0 your search makes no new input, though crossover alone should. Do you cross "
        "the parents, and mutate the children that this gives?",
    )
    return f"{found:.0f} finds on average, each confirmed by asking the model about both twins."


@check
def check_spread(
    genetic: Function, judge: Function, rate: Any, model: Any, data: fb.Dataset
) -> str:
    """The finds reach many regions."""
    need(0 <= number(rate, "MY_RATE") <= 1, "MY_RATE is a probability, from 0 to 1.")

    def checked(outcome: Any) -> Any:
        fit = judge(outcome)
        least = float(array(fit, outcome.hit.shape, "Your judge's result").min())
        need(
            least >= 0,
            f"Your judge gives a fitness of {least:.3g}. A fitness is a slice of the roulette "
            "wheel, so it cannot be negative. To punish an input, give it a value near 0.",
        )
        return fit

    results = _searches(genetic(checked, rate), model, data, 5)
    found, regions = np.mean([(result.found, result.regions) for result in results], axis=0)
    hint = (
        "Nearly every find is in a region of its own, so you are short of finds. Does your "
        "fitness make a find much likelier to breed than a near miss? Is the mutation so strong "
        "that children lose what their parents had?"
    )
    if found > 1.6 * regions:
        hint = (
            "You have plenty of finds, but they are close relatives. Does an input that was "
            "tested before deserve more children? Would more mutation carry them further?"
        )
    need(
        regions >= _REGIONS,
        f"On average you reach {regions:.0f} regions with {found:.0f} finds, and need {_REGIONS} "
        f"regions. {hint}",
    )
    return f"{regions:.0f} regions with {found:.0f} finds, on average over five seeds."


def _searches(method: Function, model: Any, data: fb.Dataset, seeds: int) -> list[Any]:
    results = []
    for seed in range(seeds):
        try:
            result = fb.search(model, data, method, max_queries=_QUERIES, seed=seed)
        except fb.InputError as error:
            raise Hint(f"The oracle refused what your search proposed. {error}") from None
        if result.found:
            differ = model.predict(result.inputs) != model.predict(result.twins)
            need(differ.all(), "A pair does not flip. Run the cell that trains `model` again.")
        results.append(result)
    return results
