"""The checks of lab 1, group metrics and why they conflict."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import fairbench as fb
from fairbench.course.checking import Function, array, check, close, entries, need, number, seen


class _Group(NamedTuple):
    """A made-up group, by the four cells of its confusion table."""

    tp: int
    fp: int
    fn: int
    tn: int

    def __str__(self) -> str:
        return (
            f"Take {sum(self)} people: {self.tp} flagged and rearrested, {self.fp} flagged and "
            f"not rearrested, {self.fn} not flagged but rearrested, {self.tn} neither."
        )

    def people(self) -> tuple[pd.Series, pd.Series]:
        cells = pd.Series(np.repeat(range(4), self))
        return cells < 2, cells % 2 == 0

    def truth(self) -> dict[str, float]:
        tp, fp, fn, tn = self
        return {
            "base_rate": (tp + fn) / sum(self),
            "flag_rate": (tp + fp) / sum(self),
            "fpr": fp / (fp + tn),
            "fnr": fn / (fn + tp),
            "ppv": tp / (tp + fp),
        }


_ROUNDING = 0.00051  # a rate may be rounded to the three decimals that the lab shows
_GROUPS = _Group(30, 10, 15, 45), _Group(7, 22, 5, 61), _Group(41, 3, 19, 8)
_AMONG_WHOM = {
    "base_rate": "It is about what happened, among everybody, whatever the score said.",
    "flag_rate": "It is about what the score said, among everybody, whatever happened.",
    "fpr": "It asks: of the people who were NOT rearrested, how many had been flagged? Whom did "
    "you divide by?",
    "fnr": "It asks: of the people who WERE rearrested, how many had not been flagged? Whom did "
    "you divide by?",
    "ppv": "It asks: of the people who were flagged, how many were rearrested? Whom did you "
    "divide by?",
}


@check
def check_rates(rates: Function) -> str:
    """Each rate has the right numerator and denominator."""
    for group in _GROUPS:
        got = entries(rates(*group.people()), list(_AMONG_WHOM), "The result of `rates`")
        for name, wanted in group.truth().items():
            need(
                close(got[name], wanted, _ROUNDING),
                f"{group} Your {name} is {got[name]:.3f}, and should be {wanted:.3f}. "
                + _AMONG_WHOM[name],
            )
    return "The five rates differ mostly in whom they divide by. So does the dispute."


@check
def check_translate(translate: Function) -> str:
    """The library's rates of the favorable label become ProPublica's rates of the flag."""
    whom = {
        "flag_rate": "The library's `rate` counts the people who were not flagged.",
        "fpr": "Yours is about people who were not rearrested. To the library those are the "
        "positives. Which of its rates is about them, and does it count the flagged or the rest?",
        "fnr": "Yours is about rearrested people who were not flagged. To the library, such a "
        "person is a negative who was given the favorable decision. What is that error called?",
    }
    parts = [
        pd.DataFrame(dict(zip(("flagged", "again"), group.people(), strict=True))).assign(group=i)
        for i, group in enumerate(_GROUPS)
    ]
    table = pd.concat(parts, ignore_index=True).astype(int)
    data = fb.Dataset(table, protected="group", target="again", decisions="flagged", favorable=0)
    for group, (_, row) in zip(_GROUPS, fb.verify(None, data).rates.iterrows(), strict=True):
        got = entries(translate(row), list(whom), "The result of `translate`")
        for name, hint in whom.items():
            wanted = group.truth()[name]
            need(
                close(got[name], wanted, _ROUNDING),
                f"{group} Your {name} is {got[name]:.3f}, and should be {wanted:.3f}. {hint}",
            )
    return "Before you compare two reports, ask which outcome each of them calls positive."


@check
def check_calibration(calibration: Function) -> str:
    """Each cell is the share rearrested among the people of one score and group."""
    cells = {(2, "A"): (1, 10), (2, "B"): (6, 20), (5, "A"): (4, 8), (5, "B"): (2, 5)}
    cells |= {(9, "A"): (9, 12), (9, "B"): (4, 4)}
    rows = [(*cell, i < again) for cell, (again, size) in cells.items() for i in range(size)]
    table = calibration(pd.DataFrame(rows, columns=["score", "race", "rearrested"]))
    need(
        isinstance(table, pd.DataFrame),
        f"The result should be a DataFrame, but {seen(table)} `unstack` turns one level of a "
        "grouped Series into columns.",
    )
    table = table.dropna(how="all")  # it may have a row for each score from 1 to 10
    table.columns = table.columns.get_level_values(-1)  # pivot_table may add a level above
    need(
        set(table.index) == {2, 5, 9} and set(table.columns) == {"A", "B"},
        f"For people with the scores 2, 5 and 9 in the groups A and B, your rows are "
        f"{list(table.index)[:6]} and your columns {list(table.columns)[:6]}. There should be a "
        "row for each score and a column for each group, taken from the argument `people`.",
    )
    array(table, (3, 2), "The table")
    for cell, (again, size) in cells.items():
        need(
            close(float(table.loc[cell]), again / size, _ROUNDING),
            f"Of the {size} people in group {cell[1]} with the score {cell[0]}, {again} were "
            f"rearrested, but your table says {table.loc[cell]:.3f}. Each cell is a share of its "
            "own people, not a count and not a share of the whole group.",
        )
    return "Calibration conditions on the score. The error rates condition on the outcome."


@check
def check_implied_fpr(implied_fpr: Function) -> str:
    """The formula gives back the false positive rate of real confusion tables."""
    for group in _GROUPS:
        truth = group.truth()
        base, ppv, fnr = truth["base_rate"], truth["ppv"], truth["fnr"]
        got = number(implied_fpr(base, ppv, fnr), "The result")
        hint = (
            "Go step by step: the true positives from the base rate and fnr, then everybody who "
            "is flagged from ppv, then the false positives."
        )
        if close(got, group.fp / sum(group)):
            hint = "You have the false positives as a share of everybody. Whom does fpr divide by?"
        need(
            close(got, truth["fpr"], _ROUNDING),
            f"{group} Then base_rate is {base:.3f}, ppv {ppv:.3f}, fnr {fnr:.3f} and fpr "
            f"{truth['fpr']:.3f}, but you get {got:.3f}. {hint}",
        )
    return "Three of the four numbers fix the fourth, whatever the model."


@check
def check_lowest_cut(lowest_cut: Function) -> str:
    """The cut meets the limit, and the one below it does not."""
    # Shares of 32 people are exact as floats, so a rate that equals its limit does so in any
    # order of arithmetic.
    innocent, again = [9, 7, 4, 4, 2, 2, 0, 2, 1, 1], [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    scores = pd.Series(np.repeat(np.tile(range(1, 11), 2), innocent + again))
    rearrested = pd.Series(np.repeat([False, True], [sum(innocent), sum(again)]))
    for limit in (0.25, 0.42, 0.1, 0.5, 0.125, 1.0, 0.0):
        cut = number(lowest_cut(scores, rearrested, limit), "The cut")
        case = f"With max_fpr={limit}, you chose the cut {cut:g}."
        need(cut in range(1, 12), f"{case} Cuts are whole numbers from 1 to 11.")
        fpr, lower = (sum(innocent[max(int(at) - 1, 0) :]) / 32 for at in (cut, cut - 1))
        need(
            fpr <= limit,
            f"{case} It flags {fpr:.1%} of those who were not rearrested, which is too many. A "
            "score equal to the cut is flagged, and the cut 11 flags nobody.",
        )
        need(
            cut == 1 or lower > limit,
            f"{case} The cut {cut - 1:g} also keeps to the limit, with a false positive rate of "
            f"{lower:g}, and misses fewer people. A rate equal to the limit is allowed, and only "
            "people who were not rearrested count toward it.",
        )
    return "Now see what these cuts do to the other rates."
