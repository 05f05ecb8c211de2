"""How a `GroupResult` shows what it found among people alike: in its controls, and in score.

`shown` holds the positions of the groups that may be listed.
"""

from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.blocks import Block, Footnote, Table
from fairbench.core.wording import percent, series, words
from fairbench.group.metrics import SMALL_GROUP
from fairbench.group.wording import points, points_span
from fairbench.tables.groups import group_names

_MOST_MATCHED = 0.9  # if fewer of a group have a match, a sentence on its gap says so


def reference_name(result: Any) -> str:
    """The reference group, for reading."""
    keys = result.rates.index
    return group_names(keys)[list(map(words, keys)).index(words(result.reference))]


def well_matched(result: Any) -> pd.DataFrame:
    """The rows of `controlled` for the groups with enough matches to set a figure."""
    table: pd.DataFrame = result.controlled
    is_few = table["matched"] < max(result.settings["min_rows"] or 0, SMALL_GROUP)
    return table[~is_few].dropna(subset="difference")


def surest(result: Any) -> pd.Series | None:
    """Of those rows, the one whose interval lies furthest from 0, under its group's name."""
    if (known := well_matched(result)).empty:
        return None
    place = int(np.maximum(known["lower"], -known["upper"]).argmax())
    return known.iloc[place].rename(group_names(known.index)[place])


def controlled_text(result: Any) -> str:
    """The `surest` gap among people alike, in a sentence."""
    alike = f"alike in {series(result.settings['controls'])}"
    if (row := surest(result)) is None:
        return f"Too few people of different groups are {alike} to be compared."
    is_other = result.matching["population"] == "rows" and not result.is_counted
    people = "the table's own people who are" if is_other else "people"
    name, text = str(row.name), f"Among {people} {alike}, the {result.decision} goes to "
    text += f"{percent(row['rate'])} of the group {name} and to "
    text += f"{percent(row['reference_rate'])} of the group {reference_name(result)}: a gap of "
    text += f"{points(abs(row['difference']), signed=False)} points"
    if result.matching["guarantee"] == "exact":
        return f"{text}."
    ends = sorted(np.copysign(1, row["difference"]) * row[["lower", "upper"]].to_numpy(float))
    text += f" ({' to '.join(points(end, signed=False) for end in ends)})."
    rows = result.rates["rows"].iloc[group_names(result.rates.index).index(name)]
    if row["matched"] < _MOST_MATCHED * rows:
        text += f" That covers only the {percent(row['matched'] / rows)} of {name} with a match."
    return text


def controlled_blocks(result: Any, shown: Any, least_rows: int = 1) -> list[Block]:
    """`controlled`, beside the gaps among everyone, for groups with enough `matched` rows."""
    if result.controlled is None:
        return []
    how, name = result.matching, reference_name(result)
    is_counted = how["population"] == "rows"
    rates = result.rates["counted" if is_counted else "rate"].to_numpy()
    overall = rates - rates[group_names(result.rates.index).index(name)]
    rows = result.controlled.assign(overall=overall, rows=result.rates["rows"].to_numpy())
    rows = rows.iloc[shown].dropna(subset="difference")
    if (rows := rows[~(rows["matched"] < least_rows)]).empty:
        return []
    signs = np.where(rows["overall"] < 0, -1, 1)  # the higher rate first, as in `explain_gap`
    pairs = zip(group_names(rows.index), signs, strict=True)
    table = {"groups": [" minus ".join([group, name][::sign]) for group, sign in pairs]}
    table["gap overall"] = list(map(points, signs * rows["overall"]))
    table["among those alike"] = list(map(points, signs * rows["difference"]))
    if how["guarantee"] != "exact":
        ends = np.sort(signs[:, None] * rows[["lower", "upper"]].to_numpy(float))
        table["95% interval" if is_counted else "bounds"] = [points_span(*span) for span in ends]
    about = f"“Among those alike” compares each group with the people of {name} who have the same "
    about += "values in those columns. A column that is itself unfair hides its part."
    if is_counted:
        table["with a match"] = list(map(percent, rows["matched"] / rows["rows"]))
    if how["ranges"]:
        ranges = (f"{words(column)} in {count}" for column, count in how["ranges"].items())
        about += f" Numbers are matched in ranges: {series(ranges)}."
        if "decisions" in result.settings:
            about += " Groups may still differ within a range."
    where = "the table's rows" if is_counted else "this population"
    title = f"Gaps in {where}, in points, among people alike in "
    title += f"{series(result.settings['controls'])}:"
    return [Table(title, pd.DataFrame(table)), Footnote(about)]


def score_blocks(result: Any, shown: Any, least_rows: int = 1) -> list[Block]:
    """`scores`, for the groups with enough labeled rows."""
    if result.scores is None:
        return []
    rows, name = result.scores.iloc[shown], reference_name(result)
    if (rows := rows[rows["rows"] >= least_rows]).empty:
        return []
    table = {"group": group_names(rows.index)}
    table["AUC"] = [
        "undefined" if np.isnan(value) else f"{value:.3f} ({low:.2f} to {high:.2f})"
        for value, low, high in rows[["auc", "auc_lower", "auc_upper"]].to_numpy()
    ]
    if rows["predicted"].notna().any():
        table["mean score"] = list(map(percent, rows["predicted"]))
    table["truly favorable"] = list(map(percent, rows["observed"]))
    gaps = rows.filter(like="calibration_gap").where(rows["matched"] >= least_rows, axis=0)
    table["calibration gap"] = [
        "reference"
        if group == name
        else f"{points(gap)} ({points_span(*span)})".removesuffix(" ()")
        for group, (gap, *span) in zip(table["group"], gaps.to_numpy(), strict=True)
    ]
    about = "AUC is the chance that somebody with a favorable true label outscores somebody "
    about += "without. The calibration gap, in points, is how much more often the true label is "
    about += f"favorable than among the people of {name} with the same scores: above 0, the score "
    about += "underrates the group."
    title = "Scores against the table's true labels, with 95% intervals:"
    return [Table(title, pd.DataFrame(table)), Footnote(about)]
