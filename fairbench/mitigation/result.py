"""What `repair` returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from fairbench.core.blocks import Block, Table
from fairbench.core.errors import InputError
from fairbench.core.result import Result, by_group
from fairbench.core.wording import percent, plural, series, words
from fairbench.mitigation.measures import FEW_ROWS, GAP, HIGHER_IS_BETTER, NAMES, VERDICTS, shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SHOWN_GROUPS = 12
_count = "{:,.0f}".format


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RepairResult(Result):
    """A repaired model, and how it compares with the original on held-out rows.

    Attributes:
        method: the repair that was applied; after `auto`, the one that it chose.
        rows, changed: the held-out rows, and how many of them are now decided otherwise.
        comparison: rows `before` and `after`; columns `accuracy`, `flip_ratio`,
            `disparate_impact`, `statistical_parity_difference` and `equalized_odds_difference`.
        changes: for each of those measures its `change`, the `lower` and `upper` end of a 95%
            interval for that, and a `verdict`: better, worse, noise, same or undefined.
        rates: for each group its `rows`, and its favorable rate `before` and `after`.
        proxies: the columns that reveal a protected attribute, with `leans_before` and
            `leans_after`: the share of decisions that depend on them.
        candidates: after `auto`, each candidate's measures on the validation rows, whether it
            `meets` the targets, and whether it was `chosen`.
        rounds: after `retrain`, for the original model and each round: the pairs `added`,
            `accuracy`, the share of the first search's finds that are `gone` (`gone_unseen` among
            those never trained on), and a fresh search's `tests`, `found`, `ratio` and `regions`.
        details: what the repair computed, such as its `weights` or `thresholds`.

    Example:
        >>> import fairbench as fb
        >>> train, test = fb.load("german").split()
        >>> result = fb.repair(fb.train(train, "lr"), train, "mask", holdout=test)
        >>> result.changes.loc["flip_ratio", "verdict"], len(result.model.predict(test.features))
        ('better', 300)
    """

    method: str
    rows: int
    changed: int
    comparison: pd.DataFrame
    changes: pd.DataFrame
    rates: pd.DataFrame | None = None
    proxies: pd.DataFrame | None = None
    candidates: pd.DataFrame | None = None
    rounds: pd.DataFrame | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> Any:
        """The repaired model, with `predict(frame)` in the user's labels."""
        if "_model" not in vars(self):
            raise InputError("A store keeps results, never models. Pickle result.model to keep it.")
        return vars(self)["_model"]

    @property
    def worse(self) -> list[str]:
        """The measures that got worse by more than sampling noise."""
        return self._with_verdict("worse")

    @property
    def headline(self) -> str:
        early = {"done": "", "time": "The time ran out before the repair was finished. "}
        text = early.get(self.stopped_by, "The repair was stopped before it was finished. ")
        people = plural(self.rows, "held-out row")
        if not self.changed and self.changes.loc["flip_ratio", "verdict"] == "same":
            return f"{text}Nothing changed: all {people} are decided as before."
        text += f"After {self.method}, {self.changed:,} of {people} are decided otherwise."
        better = self._with_verdict("better")
        if better:
            text += f" Better: {series(map(self._move, better))}."
        if self.worse:
            text += f" Got worse: {series(map(self._move, self.worse))}."
        if not self.worse:
            text += f" Nothing {'got worse' if better else 'changed'} by more than sampling noise."
        if (better or self.worse) and not set(better) - {"accuracy"}:
            text += " No measure of fairness improved by more than sampling noise."
        return text + self._without_small_groups()

    def to_dict(self) -> dict[str, Any]:
        """The result as values that `json.dumps` takes, without the model."""

        def listed(table: Any) -> Any:
            if not isinstance(table, pd.DataFrame):
                return table
            return table if table.index.names == [None] else by_group(table)

        return self._as_dict(
            comparison=self.comparison.to_dict("index"),
            changes=self.changes.to_dict("index"),
            rates=listed(self.rates),
            candidates=None if self.candidates is None else self.candidates.reset_index(),
            rounds=None if self.rounds is None else self.rounds.reset_index(),
            details={name: listed(value) for name, value in self.details.items()},
            worse=self.worse,
        )

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Before and after; after `auto`, accuracy against each kind for all candidates."""
        if ax is None and self.candidates is not None:
            from fairbench.mitigation.plots import tradeoffs

            return tradeoffs(self.candidates)
        return super().plot(ax)

    def draw(self, ax: "Axes") -> None:
        from fairbench.mitigation.plots import draw_changes

        draw_changes(ax, self.comparison, self.changes)

    def with_model(self, model: Any) -> Self:
        """Set `model`. It is no field, since fields are stored and exported, and it never is."""
        object.__setattr__(self, "_model", model)
        return self

    def _with_verdict(self, verdict: str) -> list[str]:
        return list(self.changes.index[self.changes["verdict"] == verdict])

    def _without_small_groups(self) -> str:
        """If a small group sets the parity gap, a sentence that gives the gap among the others."""
        if self.rates is None:
            return ""
        large = self.rates[self.rates["rows"] >= max(FEW_ROWS, self.settings["min_rows"])]
        gaps = large[["before", "after"]].max() - large[["before", "after"]].min()
        if len(large) < 2 or not (self.comparison[GAP] - gaps > 1e-9).any():
            return ""
        return (
            f" A group of fewer than {FEW_ROWS} rows widens the parity gap; among the others it "
            f"goes from {gaps['before']:.3f} to {gaps['after']:.3f}."
        )

    def _move(self, name: str) -> str:
        before, after = (shown(name, value) for value in self.comparison[name])
        return f"{NAMES[name]} ({before} to {after})"

    def detail_blocks(self) -> list[Block]:
        blocks: list[Block] = [Table("On the held-out rows:", self._measures_table())]
        doubtful = [
            name
            for name in self._with_verdict("noise")
            if (self.changes.loc[name, "change"] > 0) != (name in HIGHER_IS_BETTER)
        ]
        if doubtful:
            moves = series(map(self._move, doubtful))
            blocks.append(f"Moved the wrong way, though chance could explain it: {moves}.")
        if self.rates is not None:
            blocks += _rates_blocks(self.rates)
        if self.rounds is not None:
            blocks.append(_rounds_table(self.rounds))
        if self.candidates is not None:
            blocks.append(_candidates_table(self.candidates))
        if self.proxies is not None:
            blocks.append(_proxies_block(self.proxies))
        return blocks

    def _measures_table(self) -> pd.DataFrame:
        rows = []
        for name, (_, lower, upper, verdict) in self.changes.iterrows():
            if self.comparison[name].notna().any():
                values = [shown(name, value) for value in self.comparison[name]]
                span = "" if pd.isna(lower) else f"{lower:+.3f} to {upper:+.3f}"
                said = VERDICTS.get(verdict, verdict)
                rows.append([NAMES[name].removeprefix("the "), *values, span, said])
        return pd.DataFrame(rows, columns=["measure", "before", "after", "change (95%)", "verdict"])


def _cells(values: pd.Series, wording: Callable[[Any], str], missing: str = "") -> list[str]:
    return [missing if pd.isna(value) else wording(value) for value in values]


def _rates_blocks(rates: pd.DataFrame) -> list[Block]:
    largest = rates.iloc[sorted((-rates["rows"].to_numpy()).argsort(kind="stable")[:_SHOWN_GROUPS])]
    table = {"group": list(map(words, largest.index)), "people": _cells(largest["rows"], _count)}
    table |= {when: list(map(percent, largest[when])) for when in ("before", "after")}
    where = "by group" if len(largest) == len(rates) else "in the largest groups"
    blocks: list[Block] = [Table(f"Favored, {where}:", pd.DataFrame(table))]
    for rate, who in enumerate(["nobody", "everybody"]):
        if (rates["after"] == rate).all() and (rates["before"] != rate).any():
            blocks.append(f"The repaired model favors {who}, so its equal rates are of no use.")
    return blocks


def _rounds_table(rounds: pd.DataFrame) -> Table:
    table = {
        "round": rounds.index.tolist(),
        "pairs added": _cells(rounds["added"], _count),
        "accuracy": _cells(rounds["accuracy"], percent),
        "first finds gone": _cells(rounds["gone"], percent),
        "of those not added": _cells(rounds["gone_unseen"], percent),
        "fresh finds": _cells(rounds["found"], _count),
        "per test": _cells(rounds["ratio"], percent),
        "regions": _cells(rounds["regions"], _count),
    }
    title = "Earlier finds checked again, and a fresh search (round 0 is the original model):"
    return Table(title, pd.DataFrame(table))


def _candidates_table(candidates: pd.DataFrame) -> Table:
    table = {"candidate": candidates.index.tolist()}
    for name, title in (("accuracy", "accuracy"), ("flip_ratio", "flip"), (GAP, "parity gap")):
        table[title] = [shown(name, value) for value in candidates[name]]
    table["outcome"] = [
        "chosen" if chosen else "meets the targets" if meets else ""
        for chosen, meets in candidates[["chosen", "meets"]].to_numpy()
    ]
    return Table("The candidates, on validation rows cut from data:", pd.DataFrame(table))


def _proxies_block(proxies: pd.DataFrame) -> Block:
    if proxies.empty:
        return "No single column reveals a protected attribute; several together still may."
    table = {name: proxies[name].map(words).tolist() for name in ("attribute", "column")}
    table["reveals"] = _cells(proxies["reveals"], percent)
    for when in ("before", "after"):
        table[f"leans {when}"] = _cells(proxies[f"leans_{when}"], percent, "not reached")
    table["clue"] = proxies["clue"].tolist()
    title = (
        "Columns that reveal the group (0% is chance), and how much the model leans on them (the "
        "decisions that change when a group's values are made to look like the others'):"
    )
    return Table(title, pd.DataFrame(table))
