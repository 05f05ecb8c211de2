"""A leaderboard as a page of Markdown. docs/leaderboard.md is that of the recorded run."""

import re
import textwrap
from collections.abc import Sequence
from decimal import Decimal

from fairbench.core.wording import plural, series
from fairbench.experiments.comparison import Comparison
from fairbench.experiments.comparison_table import Entry, Row, bounds, rank_cells, rows_of
from fairbench.models.training import KINDS

_RANKED = ("found", "ratio", "regions", "distance", "similarity", "detection", "cpu_seconds")
_TABLES = {
    "found": "Distinct discriminatory inputs.",
    "regions": "The regions of the space in which they lie.",
    "ratio": "Finds for each test. Queries that choose a test count in the budget, but not here.",
    "distance": "The columns in which a find differs from the nearest real row; lower is better.",
    "recall": "The share of all discriminatory inputs that was found, as bounds where the count "
    "has bounds. Those of a network or a forest say little in so large a space.",
    "cpu_seconds": "The time of a run, the model's included.",
}


def page(board: Comparison) -> str:
    """The subjects, the mean ranks, a table for each measure, and where a method loses."""
    settings, ranks = board.settings, board.ranks
    libraries = series(f"{name} {version}" for name, version in board.versions.items())
    minutes = board.runs["cpu_seconds"].sum() / 60
    order = ranks["regions"].argsort(kind="stable").tolist()

    def ordered(header: Row, *rows: Row) -> list[Row]:
        return [header, *(rows[n] for n in order), *rows[len(order) :]]

    labels = [board.measures[name].label for name in _RANKED]
    cells = [map(Entry, ranks.index), *(rank_cells(board, name) for name in _RANKED)]
    parts = [
        "# Leaderboard",
        "[`fairbench leaderboard`](command-line.md#fairbench-leaderboard) wrote this page, and "
        f"takes [your own method](own-method.md#entering-the-leaderboard) too. Each of "
        f"{plural(len(ranks), 'method')} ran with its default settings on "
        f"{plural(len(board.subjects), 'subject')}, with {plural(len(settings['seeds']), 'seed')} "
        f"and {settings['max_queries']:,} model queries a run. The searches took "
        f"{minutes:.1f} CPU minutes ({settings['machine']}; {libraries}).",
        "Our [ports](baselines.md) differ from their authors' code, and `limi` is a variant with a "
        "cheaper generator. Most papers give a tester an hour, which may order them otherwise. "
        "Frontier was developed on these tables, and runs here without the "
        "[`max_changes`](search.md#frontier) that keeps its finds near real rows.",
        "## Mean ranks",
        "A method is ranked on each subject by its mean over the seeds. 1 is best, and a method "
        "without a result is last, as those that need gradients are on trees.",
        _table(ordered(_row("method", *labels), *map(list, zip(*cells, strict=True)))),
    ]
    for name in settings["entries"] or ["frontier"] * ("frontier" in ranks.index):
        parts += [
            f"## Where {_literal(name)} loses",
            "Its place, and in brackets the methods that are significantly better (Mann-Whitney, "
            "with Holm's correction over all pairs, at 0.05).",
            _table(_losses(board, name)),
        ]
    sampled = "The ratio of `themis`, below, is an estimate of the share that is proven here."
    parts += ["## Subjects", *[sampled] * ("themis" in ranks.index)]
    parts += [_table(_subjects(board)), "## Measures"]
    parts.append(
        "Mean ± standard deviation over the seeds. The best is bold, with \\* if it is "
        "significantly better than every other. † marks runs that did not spend the budget."
    )
    for name, meaning in _TABLES.items():
        parts += [f"### {_row(name.replace('cpu_', 'CPU '))[0].text}", meaning]
        parts.append(_table(ordered(*rows_of(board, [name]))))
    if shortfalls := board.shortfalls(brief=True):
        parts += ["## Runs that did not spend the budget", *map(_literal, shortfalls)]
    fill = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False).fill
    return "\n\n".join(part if part[0] in "|#" else fill(part) for part in parts) + "\n"


def _subjects(board: Comparison) -> list[Row]:
    rows = [_row("subject", "table", "model", "protected", "inputs", "proven discriminatory")]
    for name, about in board.settings["subjects"].items():
        table, kind = name.split("-")
        size, share = "-", "no bounds"
        if proven := board.settings["proven"].get(name):
            at_least, at_most, inputs = proven
            size, share = f"{Decimal(inputs):.1e}", bounds(at_least / inputs, at_most / inputs).text
            share += " (exact)" * (at_least == at_most)
        texts = name, f"{table}-encoded", KINDS[kind], *about["settings"]["protected"], size, share
        rows.append(list(map(Entry, texts)))
    return rows


def _losses(board: Comparison, method: str) -> list[Row]:
    def standing(part: Comparison, name: str) -> Entry:
        means = part.summary[name] * part.measures[name].better
        if means.isna()[method]:
            return Entry("-")
        tests = part.statistics[
            (part.statistics["measure"] == name) & part.statistics["significant"]
        ]
        rivals = {
            *tests["other"][tests["method"] == method],
            *tests["method"][tests["other"] == method],
        }
        ahead = means[means > means[method]].sort_values(ascending=False).index
        sure = [other for other in ahead if other in rivals]
        named = ", ".join(sure) if len(sure) <= 3 else f"{sure[0]} and {len(sure) - 1} more"
        return Entry(f"{len(ahead) + 1}" + f" ({named})" * bool(sure))

    parts = board.parts().values()
    rows = [[*_row(board.measures[m].label), *(standing(p, m) for p in parts)] for m in _RANKED]
    return [[Entry("Measure"), *map(Entry, board.subjects)], *rows]


def _row(*labels: str) -> Row:
    return [Entry(label[0].upper() + label[1:]) for label in labels]


def _table(rows: Sequence[Row]) -> str:
    def spelled(entry: Entry) -> str:
        text = f"**{_literal(entry.text)}**" if entry.best else _literal(entry.text)
        return text + "\\*" * entry.surely + " †" * entry.short

    header, *body = (f"| {' | '.join(map(spelled, row))} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _literal(text: str) -> str:
    """Markdown that shows the text as it is."""
    return re.sub(r"[\\`*_\[\]<>|#&$~]", r"\\\g<0>", " ".join(text.split()))
