"""A comparison's summary for reading: as text, and with its winners marked, as LaTeX."""

from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from fairbench.core.wording import plural
from fairbench.experiments.latex import escaped, tabular
from fairbench.experiments.measures import REAL, Quantity

REAL_ROWS = "(real rows)"


class Summarized(Protocol):
    """What a table needs of a `Comparison`."""

    @property
    def runs(self) -> pd.DataFrame: ...
    @property
    def summary(self) -> pd.DataFrame: ...
    @property
    def statistics(self) -> pd.DataFrame: ...
    @property
    def ranks(self) -> pd.DataFrame: ...
    @property
    def measures(self) -> dict[str, Quantity]: ...
    def parts(self) -> dict[str, Any]: ...
    def shortfalls(self, *, brief: bool) -> list[str]: ...


class Entry(NamedTuple):
    """A cell: whether it is the `best`, `surely` (significantly) so, and `short` of the budget."""

    text: str
    best: bool = False
    surely: bool = False
    short: bool = False


Row = list[Entry]  # an empty one is a rule


def rank(value: float) -> str:
    """A mean rank for reading."""
    return "-" if np.isnan(value) else f"{value:.1f}"


def rows_of(result: Summarized, columns: Sequence[str], *, std: bool = True) -> list[Row]:
    """The header and the rows. Subjects stand side by side if there is one column."""
    parts, labels = result.parts(), [_label(result, name) for name in columns]
    if "" in parts:
        return [headings("method", *labels), *_block(result, columns, std)]
    ranks = [rank_cells(result, name) for name in columns]
    names = [Entry(name) for name in result.ranks.index]
    if len(columns) == 1:
        blocks = [_block(part, columns, std) for part in parts.values()]
        rows = [
            [Entry(row[0][0].text), *(cell._replace(short=name.short) for name, cell in row)]
            for row in zip(*blocks, strict=True)
        ]
        ranked = [[*row, cell] for row, cell in zip(rows, [*ranks[0], Entry("")], strict=False)]
        table = [[Entry("Method"), *map(Entry, parts), Entry("Mean rank")], *ranked]
        return table if columns[0] in result.ranks else [row[:-1] for row in table]
    groups = [(name, _block(part, columns, std)) for name, part in parts.items()]
    groups.append(("Mean rank", [list(row) for row in zip(names, *ranks, strict=True)]))
    rows = []
    for name, block in groups:
        rows += [[], *([Entry("" if n else name), *row] for n, row in enumerate(block))]
    return [headings("subject", "method", *labels), *rows[1:]]


def as_text(part: Summarized, columns: Sequence[str]) -> pd.DataFrame:
    """One subject's table, in plain cells."""
    cells = [[entry.text for entry in row] for row in _block(part, columns, True)]
    return pd.DataFrame(cells, columns=["method", *(_label(part, name) for name in columns)])


def as_latex(result: Summarized, columns: Sequence[str], *, std: bool, bold: bool) -> str:
    """A `tabular`, with footnotes on the marks that it has."""

    def spelled(entry: Entry) -> str:
        mean, sign, spread = (escaped(text) for text in entry.text.partition(" ± "))
        marks = "*" * (bold and entry.surely) + r"\dagger" * entry.short
        text = (rf"\textbf{{{mean}}}" if bold and entry.best else mean) + sign + spread
        return text + (f"$^{{{marks}}}$" if marks else "")

    header, *rows = rows_of(result, columns, std=std)
    left = 2 if header[0].text == "Subject" else 1
    side_by_side = left == 1 and "" not in result.parts()
    of = f" of {_label(result, columns[0])}" if side_by_side else ""
    note = escaped(f"Mean{' ± standard deviation' * std}{of} over seeds.")
    if bold and any(entry.best for row in rows for entry in row):
        note += " Bold: the best mean."
    if bold and any(entry.surely for row in rows for entry in row):
        note += r" $^{*}$Better than each other method (Mann-Whitney with Holm's correction, "
        note += r"$p \le 0.05$)."
    notes = [note, *(r"$^{\dagger}$" + escaped(text) for text in result.shortfalls(brief=True))]
    alignment = "l" * left + "r" * (len(header) - left)
    columns_of = zip(header, *filter(None, rows), strict=True)
    ems = sum(1 + 0.45 * max(len(entry.text) for entry in column) for column in columns_of)
    top, *body = ([spelled(entry) for entry in row] for row in [header, *rows])
    return tabular(alignment, top, body, notes, max(ems - 1, 14))


def headings(*labels: str) -> Row:
    """Labels as cells, each with a capital."""
    return [Entry(label[:1].upper() + label[1:]) for label in labels]


def _label(result: Summarized, column: str) -> str:
    return result.measures.get(column, Quantity(column)).label


def _block(part: Summarized, columns: Sequence[str], std: bool) -> list[Row]:
    """One subject's rows: each method's, and that of real rows if naturalness is shown."""
    summary = part.summary
    short = summary["ended_early"] + summary["failed"] > 0
    names = [Entry(name, short=bool(flag)) for name, flag in short.items()]
    cells = (_column(part, name, std) for name in columns)
    rows = [list(row) for row in zip(names, *cells, strict=True)]
    if any(f"real_{name}" in REAL for name in columns):
        # Each run samples as many real rows as finds, so take the run with the most finds.
        real = part.runs.sort_values("found").iloc[-1] if len(part.runs) else {}
        figures = (
            real.get(f"real_{c}", np.nan) if f"real_{c}" in REAL else np.nan for c in columns
        )
        rows.append(
            [Entry(REAL_ROWS), *(Entry("" if np.isnan(f) else f"{f:.2f}") for f in figures)]
        )
    return rows


def _column(part: Summarized, name: str, std: bool) -> Row:
    summary = part.summary
    if name == "runs":
        return [Entry(str(count)) for count in summary["runs"]]
    if name not in part.measures:  # the recall, which has bounds
        return list(map(bounds, summary["recall_lower"], summary["recall_upper"]))
    measure, valued = part.measures[name], part.runs.groupby("method")[name].count()

    def text(method: str, mean: float) -> str:
        spread = summary.loc[method, f"{name}_std"]
        plus = f" ± {measure.spell(spread)}" if std and spread > 0 else ""
        # A run without finds has no distance, so a mean may rest on a single seed.
        fewer = valued[method] < summary["runs"][method]
        return measure.spell(mean) + plus + (f" ({plural(valued[method], 'run')})" if fewer else "")

    entries = _marked(summary[name], measure.better, text)
    winners = [winner for winner, _ in significant_wins(part, name)]
    rivals = int(summary[name].count()) - 1
    return [
        entry._replace(surely=entry.best and 0 < rivals == winners.count(method))
        for method, entry in zip(summary.index, entries, strict=True)
    ]


def significant_wins(part: Summarized, name: str) -> list[tuple[str, str]]:
    """Each pair of methods that differ significantly in a measure, the better one first."""
    tests = part.statistics[(part.statistics["measure"] == name) & part.statistics["significant"]]
    better = part.measures[name].better
    pairs = tests[["method", "other", "a12"]].itertuples(index=False)
    return [(one, other) if better * (a12 - 0.5) > 0 else (other, one) for one, other, a12 in pairs]


def rank_cells(result: Summarized, name: str) -> Row:
    """The methods' mean ranks in one measure."""
    if name not in (ranks := result.ranks):
        return [Entry("")] * len(ranks)
    return _marked(ranks[name], -1, lambda _, value: rank(value))


def _marked(values: pd.Series, better: int, text: Callable[[str, float], str]) -> Row:
    """The values, with the best ones marked unless all are equal."""
    signed = values * better
    best = (signed == signed.max()) & (signed.nunique(dropna=False) > 1) & bool(better)
    return [Entry("-" if np.isnan(v) else text(m, v), bool(best[m])) for m, v in values.items()]


def bounds(lower: float, upper: float) -> Entry:
    """A share to two digits; or its bounds, rounded outward."""

    def spelled(share: float, rounding: str | None = None) -> str:
        value = Context(2, rounding).create_decimal(Decimal(share))
        return f"{value.normalize():%}" if value >= 1e-6 or not value else f"{value:.1e}"

    if np.isnan(lower):
        return Entry("-")
    if lower == upper:
        return Entry(spelled(lower))
    return Entry(f"{spelled(lower, ROUND_FLOOR)} to {spelled(upper, ROUND_CEILING)}")
