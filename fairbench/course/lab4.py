"""The checks of lab 4, search as reinforcement learning."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbench.course.checking import Function, check, close, need, number

# A walk's finds vary by 25, and depend on the order in which `choose` draws. Rewards that punish a
# repeat average 156 to 160, and those that leave it free 138. Telling them apart takes many seeds.
_FINDS, _SEEDS = 148, 100
_SURELY_WRONG, _SURELY_RIGHT = 100, 160  # over the first eight seeds


@check
def check_discounted(discounted: Function) -> str:
    """Later rewards count for less, and the first in full."""
    cases: list[tuple[list[float], float, float, str]] = [
        ([8], 0.5, 8, "The first reward comes at once, so it is not discounted."),
        ([0, 0, 8], 0.5, 2, "A reward is multiplied by gamma once for each step of waiting."),
        ([1, -2, 4, 8], 0.5, 2, "Discount each reward by its own delay, then add them up."),
        ([3, 4, 5], 1, 12, "With gamma 1, the agent does not mind waiting."),
        ([3, 4, 5], 0, 3, "With gamma 0, only the next reward counts."),
    ]
    for rewards, gamma, wanted, hint in cases:
        got = number(discounted([float(pay) for pay in rewards], gamma), "The result")
        need(
            close(got, wanted),
            f"{rewards} at gamma={gamma} is worth {wanted}, and you get {got:g}. {hint}",
        )
    return "This sum is all that the agent cares about."


@check
def check_choose(choose: Function) -> str:
    """Mostly the best action, sometimes any, and ties at random."""

    def shares(values: list[float], epsilon: float) -> NDArray[np.float64]:
        rng = np.random.default_rng(0)
        actions = [choose(np.array(values), epsilon, rng) for _ in range(3000)]
        actions = [a[()] if isinstance(a, np.ndarray) else a for a in actions]
        need(
            all(isinstance(a, int | np.integer) and 0 <= a < len(values) for a in actions),
            f"Return an action's number, from 0 to {len(values) - 1}, not its value. For "
            f"{values} you returned {actions[0]!r}, among others.",
        )
        return np.bincount(actions, minlength=len(values)) / len(actions)

    cases: list[tuple[list[float], float, list[float], str]] = [
        ([-3, -1, -2, -4], 0, [0, 1, 0, 0], "With epsilon 0, always take the highest value."),
        (
            [0, 5, 1, 2],
            0.4,
            [0.1, 0.7, 0.1, 0.1],
            "With probability epsilon, draw among all the actions, the best one included.",
        ),
        (
            [2, 0, 2, 2],
            0,
            [0.33, 0, 0.33, 0.33],
            "`argmax` gives the first of equals. A new agent's values are all 0, so it would "
            "march in one direction. Draw among all the actions that share the highest value.",
        ),
    ]
    for values, epsilon, wanted, hint in cases:
        got = shares([float(value) for value in values], epsilon)
        need(
            close(got, wanted, 0.05),
            f"For the values {values} and epsilon={epsilon}, your actions come in the shares "
            f"{got.round(2).tolist()}; about {wanted} is right. {hint}",
        )
    return "An agent that never errs on purpose never learns that it was wrong."


@check
def check_learn(learn: Function) -> str:
    """One step of Q-learning, a property at a time."""
    cases: list[tuple[tuple[float, float, list[float], float, float], float, str]] = [
        ((3, 1, [0, 0], 0.5, 0), 3, "At rate 0 nothing is learned, and the old value stays."),
        ((3, 1, [0, 0], 0.5, 1), 1, "At rate 1 the target replaces the old value."),
        (
            (0, 1, [2, 8, -4], 0.5, 1),
            5,
            "The target assumes that the agent goes on with its best action, one step later.",
        ),
        ((0, 0, [-2, -6], 0.5, 1), -1, "The best of the next values may be negative."),
        ((4, 2, [0, 12], 0.5, 0.25), 5, "Go the share `rate` of the way from value to target."),
    ]
    for (value, reward, ahead, gamma, rate), wanted, hint in cases:
        got = number(learn(value, reward, np.array(ahead, float), gamma, rate), "The result")
        need(
            close(got, wanted),
            f"With value={value}, reward={reward}, next_values={ahead}, gamma={gamma} and "
            f"rate={rate} you get {got:g}, and should get {wanted}. {hint}",
        )
    return "Repeated, this step passes a reward back to the moves that led up to it."


@check
def check_break_even(break_even: Function) -> str:
    """At the returned pay, pacing and crossing are worth the same."""
    for new, miss, gap, gamma in ((1, 0, 1, 0.5), (1, -1, 3, 0.5), (100, -4, 10, 0.9)):
        repeat = number(break_even(new, miss, gap, gamma), "The result")
        pace, cross = (
            np.polyval([repeat] * 600, gamma),
            np.polyval([new] * 600 + [miss] * gap, gamma),
        )
        need(
            close(pace, cross, 0.005 * new),  # a search by trial comes this near
            f"With new={new}, miss={miss}, gap={gap} and gamma={gamma} you say {repeat:g}. "
            f"Pacing is then worth {pace:.3f} and crossing {cross:.3f}, and they should be "
            "equal. The first new find comes after `gap` misses, so it is discounted `gap` times. "
            "Return the pay for one repeat, not the worth of the whole walk.",
        )
    return "If a repeat pays more than this, pacing is the correct answer to your reward."


@check
def check_reward(reward: Function, walk: Function, hits: NDArray[np.bool_]) -> str:
    """The reward makes the agent find many distinct cells in a budget of moves."""
    new, repeat, miss = (
        number(reward(hit, fresh), f"reward({hit}, {fresh})")
        for hit, fresh in ((True, True), (True, False), (False, True))
    )
    number(reward(False, False), "reward(False, False)")
    tallies = [_tally(walk(reward, seed), hits) for seed in range(8)]
    if _SURELY_WRONG <= np.mean(tallies, axis=0)[0] < _SURELY_RIGHT:
        tallies += [_tally(walk(reward, seed), hits) for seed in range(8, _SEEDS)]
    finds, repeats, misses = np.mean(tallies, axis=0)
    if new <= repeat:
        hint = "A repeat pays as well as a new find, and is easier to get. Why would it move on?"
    elif new <= miss:
        hint = "A miss pays as well as a new find, so nothing draws the agent to the band."
    elif repeat > 0:
        hint = "A repeat still pays, for ever and at no risk. Compare that pay with `break_even`."
    elif repeat == 0:
        hint = "A repeat costs nothing, so known ground is a safe place to stay. Should it be?"
    elif miss >= 0:
        hint = "Leaving the band costs nothing, though it spends the budget. Should it be free?"
    else:
        hint = "The order is sensible. Are the penalties large enough to matter beside the prize?"
    need(
        finds >= _FINDS,
        f"On average your agent's moves are {finds:.1f} new finds, {repeats:.0f} repeats and "
        f"{misses:.0f} misses. It needs {_FINDS} finds. {hint} (If no reward helps, make sure "
        "that `choose` and `learn` pass their checks.)",
    )
    seeds = len(tallies)
    return f"{finds:.0f} finds, {repeats:.0f} repeats and {misses:.0f} misses, over {seeds} seeds."


def _tally(path: Any, hits: NDArray[np.bool_]) -> tuple[int, int, int]:
    need(len(path) <= 1000, f"The walk has {len(path):,} moves, and the budget is 1,000.")
    landed = [tuple(cell) for cell in path if hits[tuple(cell)]]
    return len(set(landed)), len(landed) - len(set(landed)), len(path) - len(landed)
