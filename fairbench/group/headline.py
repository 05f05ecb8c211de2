"""A `GroupResult` in a few sentences: its extreme groups, their ratio and the verdict."""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.intervals import ratio_range
from fairbench.core.wording import percent
from fairbench.group.evidence import ratio_text
from fairbench.group.metrics import MIN_REJECTION_RATIO, reaches
from fairbench.group.populations import POPULATIONS
from fairbench.group.task import EXACT
from fairbench.tables.groups import group_names

ABOUT = 0.02  # the widest bounds whose middle is called "about" the rate


def headline(result: Any) -> str:
    known = result.compared.dropna(subset="rate")
    people = POPULATIONS[result.settings["population"]].people
    cut_short = not result.is_counted and result.stopped_by != "done"
    if len(known) < 2 and cut_short:
        return "Undecided: the verification ended before two groups had a rate."
    if len(known) < 2:
        return "Undecided: there are fewer than two groups to compare."
    if np.isnan(result.disparate_impact):
        nobody = "nobody" if result.is_counted else f"nobody among {people}"
        gets = "gets" if result.is_counted or result.guarantee == "exact" else "is known to get"
        if result.reason:
            found = f"In the compared groups {nobody} {gets} the {result.decision}."
            return f"{found} {_ruling(result)}"
        return f"Undecided: {nobody} {gets} the {result.decision}."
    the = "The" if result.is_counted else f"Among {people}, the"
    copy = " of the model's coarse copy" if result.guarantee == "none" else ""
    text = f"{the} {result.decision}{copy} goes to {_recipients(result, known, cut_short)}. "
    if cut_short and len(known) < result.compared["lower"].count():
        text += "Some groups were not reached. "
    return f"{text}{_judgment(result)}{_on_rejections(result)} {result.controlled_text}".rstrip()


def _on_rejections(result: Any) -> str:
    """Where most are favored, a selection ratio passes however unequal the rejections are."""
    rows, favored = result.compared.reindex(columns=["rows", "favored"]).dropna().to_numpy().T
    limit = result.settings.get("min_rejection_ratio", MIN_REJECTION_RATIO)
    if result.verdict != "passes" or not ratio_range(rows - favored, rows)[1] < limit:
        return ""
    least, most = map(percent, np.quantile(1 - favored / rows, [0, 1]))
    return (
        f" But in the table's rows {most} of one group get another decision and {least} of "
        "another, which fails an audit's check of rejections."
    )


def _recipients(result: Any, known: pd.DataFrame, cut_short: bool) -> str:
    """The lowest and the highest rate, each with its group."""
    rates = known["rate"]
    equal = rates.min() == rates.max()
    ends = [rates.argmin(), -1 if equal else rates.argmax()]  # two groups, even then
    low, high = (_rate_text(result, known.iloc[end]) for end in ends)
    if equal and not cut_short and not result.has_wide_bounds:
        every = "every" if len(result.compared) == len(result.rates) else "every compared"
        return f"{low} of {every} group"
    least, most = group_names(known.index[ends])
    return f"{low} of the group {least} and to {high} of the group {most}"


def _rate_text(result: Any, row: pd.Series) -> str:
    """A group's rate, or its bounds where their middle would say too much."""
    if result.is_counted or (result.is_computed and row["upper"] - row["lower"] <= EXACT):
        return percent(row["rate"])
    if result.is_computed and row["upper"] - row["lower"] > ABOUT:
        return f"between {percent(row['lower'])} and {percent(row['upper'])}"
    return f"about {percent(row['rate'])}"


def _judgment(result: Any) -> str:
    """The ratio against the required one."""
    min_ratio, impact = result.settings["min_ratio"], result.disparate_impact
    least, greatest = result.disparate_impact_bounds
    needed = f"the required {min_ratio:g}"
    span = f"from {ratio_text(least, min_ratio)} to {ratio_text(greatest, min_ratio)}"
    wide = result.has_wide_bounds
    ratio = f"The ratio, {f'somewhere {span}' if wide else ratio_text(impact, min_ratio)},"
    side = "reaches" if reaches(least, min_ratio) else "falls short of"
    is_clear = reaches(least, min_ratio) == reaches(greatest, min_ratio)
    if result.reason:
        standing = f"{ratio} {side} {needed}" if is_clear else f"The ratio is somewhere {span}"
        return f"{standing}. {_ruling(result)}"
    if result.verdict != "undecided":
        return f"{ratio} {result.verdict} {needed}."
    if is_clear:
        why = "nothing is proven about the model"
        why = why if result.stopped_by == "done" else "the work ended early"
        return f"{ratio} {side} {needed}, but {why}, so the verdict is undecided."
    return (
        f"{'The ratio' if wide else ratio} could be anywhere {span} on this evidence, "
        f"so whether it reaches {needed} is undecided."
    )


def _ruling(result: Any) -> str:
    return f"{result.reason} Verdict: {result.verdict}."
