"""A leaderboard as a page of Markdown. docs/leaderboard.md is that of the recorded run."""

import re
import textwrap
from collections.abc import Sequence
from decimal import Decimal

from fairbench.core.wording import plural, series
from fairbench.experiments.comparison import Comparison
from fairbench.experiments.comparison_table import (
    Entry,
    Row,
    bounds,
    headings,
    rank_cells,
    rows_of,
    significant_wins,
)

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
_FRONTIER = (
    " [Frontier](search.md#frontier) was developed on these tables, and steers by the regions that "
    "are counted here. It runs without the `max_changes` that keeps its finds near real rows."
)


def standalone(board: Comparison, picture: str) -> str:
    """The page and its tables for a folder of the user's, where the manual's links would break."""
    text = re.sub(r"(?<!\\)\[([^][]*)]\([\w-]+\.md[\w#-]*\)", r"\1", page(board, picture))
    return f"{text}\n{tables(board)}"


def page(board: Comparison, picture: str) -> str:
    """The mean ranks, where a method loses, and the subjects, below a `picture` in Markdown."""
    settings, ranks = board.settings, board.ranks
    libraries = series(f"{name} {version}" for name, version in board.versions.items())
    minutes = board.runs["cpu_seconds"].sum() / 60
    labels = [board.measures[name].label for name in _RANKED]
    cells = [map(Entry, ranks.index), *(rank_cells(board, name) for name in _RANKED)]
    ranked = [headings("method", *labels), *map(list, zip(*cells, strict=True))]
    ours = ["frontier"] if "frontier" in ranks.index else []
    parts = [
        "# Leaderboard",
        picture,
        f"`fairbench leaderboard` ran {plural(len(ranks), 'method')} with "
        f"{plural(len(settings['seeds']), 'seed')} and {settings['max_queries']:,} model queries a "
        f"run, the built-in ones at their defaults. That took {minutes:.1f} CPU minutes "
        f"({settings['machine']}; {libraries}). [Every run](leaderboard.json) is recorded, and you "
        "can [enter your own method](own-method.md#entering-the-leaderboard).",
        "Our [ports](baselines.md) differ from their authors' code, `limi` most. Papers often give "
        "a tester an hour, which may order them otherwise." + (_FRONTIER if ours else ""),
        "## Mean ranks",
        "1 is best, and a method without a result is last. [Naturalness](search.md#naturalness) "
        "takes no account of how few the finds are.",
        _table(_by_regions(board, ranked)),
        " ".join(map(_literal, board.shortfalls(brief=True))),
    ]
    for name in settings["entries"] or ours:
        parts += [
            f"## Where {_literal(name)} loses",
            "These are its places. The methods in brackets are [significantly]"
            "(experiments.md#statistics) better.",
            _table(_losses(board, name)),
        ]
    parts += [
        "## Subjects",
        "Each is an encoded table and a kind of model. Recall is the share of all discriminatory "
        "inputs that a run finds, where `certify` can count them.",
        _table(_subjects(board)),
    ]
    return _joined(parts)


def tables(board: Comparison) -> str:
    """A further section, with each measure by method and subject."""
    parts = [
        "## Measures",
        "Mean ± standard deviation over the seeds. The best is bold, with \\* if it is "
        "significantly better than every other. † marks runs that did not spend the budget.",
    ]
    for name, meaning in _TABLES.items():
        parts += [f"### {headings(name.replace('cpu_', 'CPU '))[0].text}", meaning]
        parts.append(_table(_by_regions(board, rows_of(board, [name]))))
    return _joined(parts)


def _joined(parts: Sequence[str]) -> str:
    fill = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False).fill
    return "\n\n".join(part if part[0] in "|#!" else fill(part) for part in parts if part) + "\n"


def _by_regions(board: Comparison, table: Sequence[Row]) -> list[Row]:
    """The table with its methods in the order of their mean rank in regions."""
    order, (header, *rows) = board.ranks["regions"].argsort(kind="stable").tolist(), table
    return [header, *(rows[n] for n in order), *rows[len(order) :]]


def _subjects(board: Comparison) -> list[Row]:
    rows = [headings("subject", "protected", "inputs", "proven discriminatory", "best recall")]
    for name, part in board.parts().items():
        size, share, recall = "-", "unknown", "unknown"
        if proven := board.settings["proven"].get(name):
            at_least, at_most, inputs = proven
            size, most = f"{Decimal(inputs):.1e}", bounds(0, at_most / inputs).text.split()[-1]
            share = share if most == "100%" else f"at most {most}"
            if 2 * at_least >= at_most:
                share = bounds(at_least / inputs, at_most / inputs).text
                recall = bounds(*part.summary[["recall_lower", "recall_upper"]].max()).text
        rows.append(list(map(Entry, (name, *part.settings["protected"], size, share, recall))))
    return rows


def _losses(board: Comparison, method: str) -> list[Row]:
    def standing(part: Comparison, name: str) -> Entry:
        means = part.summary[name] * part.measures[name].better
        if means.isna()[method]:
            return Entry("-")
        wins = significant_wins(part, name)
        ahead = means[means > means[method]].sort_values(ascending=False).index
        sure = [other for other in ahead if (other, method) in wins]
        named = ", ".join(sure) if len(sure) <= 2 else f"{len(sure)} methods"
        return Entry(f"{len(ahead) + 1} ({named})" if sure else f"{len(ahead) + 1}")

    parts = board.parts().values()
    rows = [[*headings(board.measures[m].label), *(standing(p, m) for p in parts)] for m in _RANKED]
    return [[Entry("Measure"), *map(Entry, board.subjects)], *rows]


def _table(rows: Sequence[Row]) -> str:
    def spelled(entry: Entry) -> str:
        text = f"**{_literal(entry.text)}**" if entry.best else _literal(entry.text)
        return text + "\\*" * entry.surely + " †" * entry.short

    header, *body = (f"| {' | '.join(map(spelled, row))} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _literal(text: str) -> str:
    """Markdown that shows the text as it is."""
    return re.sub(r"[\\`*_\[\]<>|#&$~]", r"\\\g<0>", " ".join(text.split()))
