"""What `repair` returns."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from fairbench.core.blocks import Block
from fairbench.core.errors import InputError
from fairbench.core.ranges import Count
from fairbench.core.result import Result, by_group
from fairbench.core.wording import plural, series
from fairbench.group.metrics import FEW_ROWS
from fairbench.mitigation import tables
from fairbench.mitigation.measures import FAIRNESS, GAP, HIGHER_IS_BETTER, NAMES, UNCHANGED, shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RepairResult(Result):
    """A repaired model, and how it compares with the original on held-out rows.

    `model` has `predict_proba` wherever scores exist, and pickles if the original does. Where it
    needs a threshold, class names or another input form, it is a `Model`. So it is where it asks an
    original that has `max_queries`, `batch_size` or `random`, which it then keeps. A later refit
    starts from the learner under it, without this repair's weights, rows or thresholds.

    A tree or a linear model stays readable by `verify` and `certify` after any refit that ends in
    one model. After `group_thresholds`, a tree or a logistic regression does so if it has two
    labels, one protected column without bands or missing values, and no hashed draw.

    Attributes:
        method: the repair that was applied; after `auto`, the one that it chose.
        rows, changed: the held-out rows, and how many of them are now decided otherwise.
        comparison: rows `before` and `after`; columns `accuracy`, `flip_ratio`,
            `disparate_impact`, `statistical_parity_difference`, `equalized_odds_difference`,
            `favorable_rate`, `auc`, `recall` and `proxy_reliance`.
        changes: for each of those measures its `change`, the `lower` and `upper` end of a 95%
            interval for that, and a `verdict`: better, worse, noise, same or undefined; for
            the favorable rate, moved.
        rates: for each group its `rows`, and its favorable rate `before` and `after`.
        proxies: the columns that reveal a protected attribute, with `leans_before` and
            `leans_after`: the share of decisions that depend on them.
        candidates: after `auto`, each candidate's cross-validated `gap`, `auc` and other measures,
            whether it is on their `frontier`, why it is `ruled_out` or else that it `meets` the
            conditions, and whether it was `chosen`.
        rounds: after `retrain`, for the original model and each round: the pairs `added`,
            `accuracy`, the share of the first search's finds that are `gone` (`gone_unseen` among
            those never trained on), and a fresh search's `tests`, `found`, `ratio` and `regions`.
        details: what the repair computed, such as its `weights` or `thresholds`.
        redacted: for each note, its wording in the page, which quotes no cell.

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
    redacted: dict[str, str] | None = None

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
            same = f"Nothing changed: all {people} are decided as before."
            return text + (self._not_found() or same) + self._missed_gap()
        text += f"After {self.method}, {self.changed:,} of {people} are decided otherwise."
        better, moved = self._with_verdict("better"), self._with_verdict("moved")
        for title, names in (("Better", better), ("Got worse", self.worse), ("Moved", moved)):
            if names:
                text += f" {title}: {series(map(self._move, names))}."
        if not self.worse and not moved:
            text += f" Nothing {'got worse' if better else 'changed'} by more than sampling noise."
        if (better or self.worse or moved) and set(better).isdisjoint(FAIRNESS):
            text += " No measure of fairness improved by more than sampling noise."
        return text + self._without_small_groups() + self._missed_gap()

    def pick(self, candidate: str | int) -> "RepairResult":
        """Fit another of `auto`'s candidates on `data`, and check it on the held-out rows.

        Args:
            candidate: its name or its position in `candidates`, whether or not it qualified.

        Returns:
            A result like this one, with that candidate as its `model`.
        """
        if self.candidates is None:
            raise InputError("Only 'auto' has candidates to pick from. Run fb.repair with that.")
        if vars(self).get("_pick") is None:
            raise InputError(
                "A stored or pickled result keeps no rows to fit on. Run fb.repair again, and pick "
                "from its result."
            )
        if not isinstance(candidate, str):
            place = Count(0, len(self.candidates) - 1).check("candidate", candidate)
            candidate = self.candidates.index[place]
        picked: RepairResult = vars(self)["_pick"](candidate)
        return picked

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the check, every alternative tried and the reason for the choice, as one page.

        Args:
            path: the file to write. It works offline, and holds nobody's row.
        """
        from fairbench.mitigation.page import write_record

        write_record(path, self)

    def to_dict(self) -> dict[str, Any]:
        """The result as values that `json.dumps` takes, without the model."""

        def listed(table: Any) -> Any:
            if not isinstance(table, pd.DataFrame):
                return table
            return table if table.index.names == [None] else by_group(table)

        values = self._as_dict(
            comparison=self.comparison.to_dict("index"),
            changes=self.changes.to_dict("index"),
            rates=listed(self.rates),
            candidates=None if self.candidates is None else self.candidates.reset_index(),
            rounds=None if self.rounds is None else self.rounds.reset_index(),
            details={name: listed(value) for name, value in self.details.items()},
            worse=self.worse,
        )
        del values["redacted"]
        return values

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Before and after; or after `auto`, the candidates' frontier of gap against AUC."""
        if ax is None and self.candidates is not None:
            from fairbench.mitigation.plots import frontier

            return frontier(self.candidates)
        return super().plot(ax)

    def draw(self, ax: "Axes") -> None:
        from fairbench.mitigation.plots import draw_changes

        draw_changes(ax, self.comparison, self.changes)

    def with_model(self, model: Any, pick: Callable[[str], "RepairResult"] | None = None) -> Self:
        """Set `model` and what `pick` calls. They are not fields, since fields are stored."""
        vars(self).update(_model=model, _pick=pick)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pick": None}  # that function holds people's rows

    def _with_verdict(self, verdict: str) -> list[str]:
        return list(self.changes.index[self.changes["verdict"] == verdict])

    def _without_small_groups(self) -> str:
        """If a small group sets the parity gap, a sentence that gives the gap among the others."""
        if self.rates is None:
            return ""
        large = self.rates[self.rates["rows"] >= max(FEW_ROWS, self.settings["min_rows"] or 0)]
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

    def _not_found(self) -> str:
        """What the search found in place of an alternative, and what the next step would cost."""
        candidates, asked = self.candidates, self.settings["method"][0]
        if candidates is None or "ruled_out" not in candidates or self.method != UNCHANGED:
            return ""
        if asked["max_gap"] is not None:
            return ""
        text = (
            "No less discriminatory alternative qualifies among "
            f"{plural(len(candidates) - 1, 'candidate')}, so the model is unchanged."
        )
        gap = candidates["gap"].iloc[0]
        further = candidates[(candidates["gap"] < gap - 0.01) & ~candidates["meets"]]
        if len(further):
            step = further.iloc[further["auc"].fillna(0).argmax()]
            text += f" The cheapest further step, {step.name}, takes the cross-validated gap from "
            text += f"{gap:.3f} to {step['gap']:.3f}, but {step['ruled_out']}."
        return text

    def _missed_gap(self) -> str:
        asked, gap = self.settings["method"][0], self.comparison.loc["after", GAP]
        if asked["name"] != "auto" or asked["max_gap"] is None or not gap > asked["max_gap"]:
            return ""
        return f" The held-out parity gap is {gap:.3f}, above the {asked['max_gap']:g} asked for."

    def check_blocks(self) -> list[Block]:
        """The part of `detail_blocks` that compares both models on the held-out rows."""
        blocks: list[Block] = [tables.measures_table(self.comparison, self.changes)]
        doubtful = [
            name
            for name in self._with_verdict("noise")
            if (self.changes.loc[name, "change"] > 0) != (name in HIGHER_IS_BETTER)
            and name != "favorable_rate"
        ]
        if doubtful:
            moves = series(map(self._move, doubtful))
            blocks.append(f"Moved the wrong way, though chance could explain it: {moves}.")
        if self.rates is not None:
            least_named = self.settings.get("least_named", 0)
            blocks += tables.rates_blocks(self.rates, self.settings["min_rows"], least_named)
        return blocks

    def detail_blocks(self) -> list[Block]:
        blocks = self.check_blocks()
        if self.rounds is not None:
            blocks.append(tables.rounds_table(self.rounds))
        if self.candidates is not None:
            blocks += tables.candidates_blocks(self.candidates)
        if self.proxies is not None:
            blocks.append(tables.proxies_block(self.proxies))
        return blocks
