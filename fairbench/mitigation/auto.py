"""`auto`: try several repairs, and take the most accurate one that is fair in both ways."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, check_number
from fairbench.core.run import Run, report
from fairbench.core.settings import setting
from fairbench.core.wording import percent, plural
from fairbench.mitigation.check import FEW_ROWS, GAP, MEASURES, Outcomes, outcomes
from fairbench.mitigation.draft import Draft, Ended, Job, Repair
from fairbench.mitigation.methods import Chain, apply, chain_of, check_chain, name_of
from fairbench.mitigation.offset import Offset
from fairbench.mitigation.retrain import Retrain
from fairbench.mitigation.rows import folds, labels_of, last_of_their_kind
from fairbench.tables.dataset import Dataset

UNCHANGED = "unchanged"
_LEAST_ROWS = 40
_NEARLY = 0.05  # of the way to the targets, within which the more accurate candidate wins


@dataclass(frozen=True, kw_only=True)
class AutoRepair(Repair):
    """Fit candidates on part of the rows, choose on the rest, and fit the choice on all."""

    name = "auto"
    refits = False

    max_flips: float = setting(0.001, "The target for the share of people who flip")
    max_gap: float = setting(0.02, "The target for the parity gap")
    validation: float = setting(0.25, "The share of the rows on which to choose")
    candidates: Any = setting(None, "The repairs, or lists of repairs, to try")  # noqa: RUF009
    thorough: bool = setting(False, "Try reductions even if a quicker repair meets the targets")

    def __post_init__(self) -> None:
        check_number("max_flips", self.max_flips, 0, 1)
        check_number("max_gap", self.max_gap, 0, 1)
        check_number("validation", self.validation, 0.05, 0.5)
        if self.candidates is not None:
            if not isinstance(self.candidates, list | tuple) or not self.candidates:
                raise InputError("candidates must be a list of repairs, or of lists of repairs.")
            for each in self.candidates:
                chain_of(each)

    def check(self, data: Dataset) -> None:
        if len(data) < _LEAST_ROWS:
            raise InputError(
                f"'auto' sets rows aside to choose on, and needs {_LEAST_ROWS} labeled ones, not "
                f"{len(data)}. Name a repair, such as 'reweighing'."
            )

    def __call__(self, draft: Draft, job: Job) -> Draft:
        chains = self._chains(draft)
        strata = 2 * job.grouping.member + job.deserving
        held = _spread(strata, self.validation, job)
        held &= ~last_of_their_kind(job.data, ~held)
        validation, rest = job.data.with_rows(held), job.data.with_rows(~held)
        rest.frame = rest.frame.reset_index(drop=True)
        # A third of the time is kept for fitting the choice on all rows.
        limit = None if job.clock.max_seconds is None else max(job.clock.remaining * 2 / 3, 1e-3)
        trial = Job(rest, job.seed, Run(limit))

        # The user's model has seen the validation rows, so a copy that has not stands in for it.
        start = replace(draft, data=rest)
        refit = draft.learner is not None and draft.learner.original is draft.model
        drafts: dict[Chain, Draft] = {(): start.refitted(trial) if refit else start}
        first = outcomes(drafts[()].model, validation)
        min_rows = FEW_ROWS if (first.rates()["rows"] >= FEW_ROWS).sum() > 1 else 1
        max_gap = max(self.max_gap, _chance_gap(first, min_rows, job.rng()))
        rows: dict[Chain, dict[str, Any]] = {(): self._row(first, min_rows, max_gap)}
        notes, ended = [], False
        for number, chain in enumerate(chains):
            slow = self.candidates is None and chain[-1].name == "reductions" and not self.thorough
            if slow and any(row["meets"] and row["useful"] for row in rows.values()):
                continue
            report("repairing", number / (len(chains) + 1), candidates=number)
            try:
                check_chain(chain, start)
                for length in range(1, len(chain) + 1):
                    if (steps := chain[:length]) not in drafts:
                        drafts[steps] = apply(steps[-1:], drafts[steps[:-1]], trial)
                found = outcomes(drafts[chain].model, validation)
                rows[chain] = self._row(found, min_rows, max_gap)
            except InputError as error:
                notes.append(f"Not tried, {name_of(chain)}: {error}")
            except (Ended, KeyboardInterrupt):
                ended = True
                notes.append(f"Only {len(rows) - 1} of {len(chains)} candidates were tried.")
                break

        tried = list(rows)
        names = pd.Index([name_of(chain) or UNCHANGED for chain in tried], name="candidate")
        table = pd.DataFrame(list(rows.values()), index=names)
        place = _choice(table, self.max_flips, max_gap)
        table["chosen"] = np.arange(len(table)) == place
        notes.insert(0, self._reason(table, place, max_gap, len(validation)))
        if (first.rates()["rows"] < min_rows).any():
            notes[0] += f" Groups of fewer than {min_rows} such rows were left out of that gap."
        chain, cut_short = tried[place], ended and trial.clock.ended() != "time"
        final = draft
        if chain:
            try:
                if cut_short:
                    raise Ended
                blind = refit and draft.model.blind and chain[0].name == "unaware"
                final = apply(chain, draft.refitted(job) if blind else draft, job)
            except (Ended, KeyboardInterrupt):
                final, cut_short = drafts[chain], True
                notes.append("The chosen repair was fitted without the validation rows.")
        table = table[[*MEASURES, "meets", "chosen"]]
        final = replace(final, candidates=table, chosen=names[place], notes=(*notes, *final.notes))
        final = final.noting(max_flips=self.max_flips, max_gap=max_gap)
        if ended or cut_short:
            raise Ended(final, "time" if trial.clock.ended() == "time" else None)
        return final

    def _chains(self, draft: Draft) -> list[Chain]:
        """The candidates, the most promising first."""
        if self.candidates is not None:
            stated = [chain_of(each) for each in self.candidates]
            for chain in stated:
                check_chain(chain, draft)
            return [_hashable(chain) for chain in stated]
        hide = "mask" if draft.learner is None else "unaware"
        gaps = dict.fromkeys([self.max_gap / 2, self.max_gap, 0.0, min(2 * self.max_gap, 1)])
        methods: list[Any] = [hide, *([hide, Offset(max_gap=gap)] for gap in gaps)]
        methods.append("group_thresholds")
        if draft.learner is not None:
            # Frontier's pairs repair about as well as ExpGA's, and take far fewer model calls.
            methods += [["unaware", "reweighing"], "reweighing", Retrain(search="frontier")]
            if len(draft.data.classes) == 2:
                methods += [["unaware", "optimized"], ["unaware", "reductions"]]
        return [chain_of(each) for each in methods]

    def _row(self, found: Outcomes, min_rows: int, max_gap: float) -> dict[str, Any]:
        row: dict[str, Any] = found.measures(min_rows)
        commonest = pd.Series(labels_of(found.data)).value_counts(normalize=True).iloc[0]
        row["meets"] = row["flip_ratio"] <= self.max_flips and not row[GAP] > max_gap
        row["useful"] = 0 < found.favored.mean() < 1
        row["skilled"] = row["accuracy"] > commonest
        return row

    def _reason(self, table: pd.DataFrame, place: int, max_gap: float, rows: int) -> str:
        targets = f"at most {percent(self.max_flips)} flips and a parity gap of {max_gap:.3f}"
        if max_gap > self.max_gap:
            targets += ", which chance alone gives on so few rows"
        text = f"On {plural(rows, 'validation row')}, the targets were {targets}. "
        if table["meets"].iloc[place]:
            done = "The most accurate candidate that meets them was chosen."
            return text + (done if place else "The model meets them as it is.")
        text += "No useful candidate meets them"
        if place:
            return f"{text}; the one that comes nearest on both was chosen."
        return f"{text}, and none helps one kind without harming the other, so none was chosen."


def _hashable(chain: Chain) -> Chain:
    """The chain with its lists of columns as tuples, since chains are looked up."""

    def step(own: Any) -> Any:
        columns = getattr(own, "columns", None)
        return replace(own, columns=tuple(columns)) if isinstance(columns, Sequence) else own

    return tuple(map(step, chain))


def _spread(strata: Any, share: float, job: Job) -> Any:
    """A mask of that share of the rows, in proportion in every stratum."""
    rank = folds(strata, len(strata), job.rng())
    return np.floor((rank + 1) * share) > np.floor(rank * share)


def _chance_gap(found: Outcomes, min_rows: int, rng: np.random.Generator) -> float:
    """The gap that equal rates stay under two times in three, on groups of these sizes."""
    sizes = found.rates()["rows"].to_numpy()
    sizes = sizes[sizes >= min_rows]
    rates = rng.binomial(sizes, found.favored.mean(), (1000, len(sizes))) / sizes
    return float(np.quantile(np.ptp(rates, axis=1), 2 / 3))


def _choice(table: pd.DataFrame, max_flips: float, max_gap: float) -> int:
    """The position of the best candidate; the first row is the unchanged model."""
    first = table.iloc[0]
    if first["meets"]:
        return 0
    # Deciding everybody alike, or no better than that, is fair in both ways and of no use.
    allowed = (table["useful"] & (table["skilled"] | (not first["skilled"]))).to_numpy(dtype=bool)
    left = np.zeros(len(table))  # the share of the way to the targets that remains, at worst
    for name, target in (("flip_ratio", max_flips), (GAP, max_gap)):
        excess = (table[name].fillna(0).to_numpy() - target).clip(min=0)
        left = np.maximum(left, excess / excess[0] if excess[0] else np.where(excess, np.inf, 0))
    allowed = allowed & (left < 1)
    if not allowed.any():
        return 0
    best = left[allowed].min()
    nearest = allowed & (left <= (best + _NEARLY if best else 0))
    return int(np.where(nearest, table["accuracy"], -1).argmax())
