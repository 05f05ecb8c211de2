"""`auto`: try several repairs, and take the most accurate one that is fair in both ways."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Message, bare
from fairbench.core.ranges import Number
from fairbench.core.run import Stopped, report
from fairbench.core.settings import setting
from fairbench.core.wording import percent, plural
from fairbench.mitigation.check import Evaluation, evaluate
from fairbench.mitigation.draft import Draft, Job, RepairMethod
from fairbench.mitigation.measures import FEW_ROWS, GAP, MEASURES
from fairbench.mitigation.methods import METHODS, Chain, apply, chain_of, check_chain, name_of
from fairbench.mitigation.offset import Offset
from fairbench.mitigation.retrain import Retrain
from fairbench.mitigation.rows import folds, labels_of, last_of_their_kind
from fairbench.tables.dataset import Dataset

_UNCHANGED = "unchanged"
_LEAST_ROWS = 40
_NEARLY = 0.05  # of the way to the targets, within which the more accurate candidate wins


@dataclass(frozen=True, kw_only=True)
class AutoRepair(RepairMethod):
    """Fit candidate repairs on part of the rows, choose on the rest, and fit the choice on all.

    Example:
        >>> import fairbench as fb
        >>> train, test = fb.load("german").split()
        >>> method = fb.AutoRepair(candidates=["unaware", "mask"])
        >>> fb.repair(fb.train(train, "lr"), train, method, holdout=test).candidates.index.tolist()
        ['unchanged', 'unaware', 'mask']
    """

    name = "auto"
    refits = False

    max_flips: float = setting(0.001, "The target for the share of people who flip", Number(0, 1))
    max_gap: float = setting(0.02, "The target for the parity gap", Number(0, 1))
    validation: float = setting(0.25, "The share of the rows on which to choose", Number(0.05, 0.5))
    candidates: Any = setting(None, "The repairs, or lists of repairs, to try")
    thorough: bool = setting(False, "Try reductions even if a quicker repair meets the targets")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.candidates, str):
            object.__setattr__(self, "candidates", (self.candidates,))
        if self.candidates is not None:
            if not isinstance(self.candidates, list | tuple) or not self.candidates:
                problem = " must be a list of repairs, or of lists of repairs."
                raise InputError(bare("candidates"), problem)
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
        trial = _Trial(self, draft, job)
        notes = self._try_all(chains, trial)
        table = pd.DataFrame.from_dict(trial.rows, orient="index").rename_axis("candidate")
        name = table.index[_choice(table, self.max_flips, trial.max_gap)]
        table["chosen"] = table.index == name

        final = draft
        if name != _UNCHANGED:
            chain = next(chain for chain in chains if name_of(chain) == name)
            # 'unaware' leaves a blind model as it is, so the candidate was built on a refit.
            refit_first = trial.refitted and draft.model.blind and chain[0].name == "unaware"
            with job.run.until_stopped():
                if trial.job.run.stopped_by == "user":
                    raise Stopped
                final = apply(chain, draft.refitted(job) if refit_first else draft, job)
            if job.run.stopped_by:
                final = trial.drafts[name]
                notes.append("The chosen repair was fitted without the validation rows.")
        job.run.stopped_by = job.run.stopped_by or trial.job.run.stopped_by
        return replace(
            final.noting(max_flips=self.max_flips, max_gap=trial.max_gap),
            candidates=table[[*MEASURES, "meets", "chosen"]],
            chosen=name,
            notes=(trial.reason_for(name), *notes, *final.notes),
        )

    def _chains(self, draft: Draft) -> list[Chain]:
        """The candidates, the most promising first."""
        if self.candidates is not None:
            stated = [chain_of(each) for each in self.candidates]
            for chain in stated:
                check_chain(chain, draft)
            return stated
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

    def _try_all(self, chains: list[Chain], trial: "_Trial") -> list[str]:
        """Add the candidates to the trial, and return notes on those that it lacks."""
        notes: list[str] = []
        with trial.job.run.until_stopped():
            for number, chain in enumerate(chains):
                optional = self.candidates is None and not self.thorough
                if optional and chain[-1].name == "reductions" and trial.has_succeeded:
                    continue
                report("repairing", number / (len(chains) + 1), candidates=number)
                try:
                    trial.add(chain)
                except InputError as error:
                    notes.append(Message(f"Not tried, {name_of(chain)}: ", error.message))
        if trial.job.run.stopped_by:
            notes.append(f"Only {len(trial.rows) - 1} of {len(chains)} candidates were tried.")
        return notes


REPAIRS: dict[str, type[RepairMethod]] = {"auto": AutoRepair} | METHODS


class _Trial:
    """Candidates that are fitted on part of the rows, and measured on the others.

    Attributes:
        drafts, rows: each candidate's model and measures by its name, the unchanged model first.
        refitted: whether a copy stands in for the user's model, which saw the validation rows.
        max_gap: the target for the parity gap, raised to what chance alone gives.
    """

    def __init__(self, targets: AutoRepair, draft: Draft, job: Job) -> None:
        self._targets = targets
        training, self._validation = _split(job, targets.validation)
        run = job.run.share(2 / 3)  # the rest is kept for fitting the choice on all rows
        self.job, self._start = Job(training, job.seed, run), replace(draft, data=training)
        self.refitted = draft.learner is not None and draft.learner.original is draft.model
        unchanged = self._start.refitted(self.job) if self.refitted else self._start

        first = evaluate(unchanged.model, self._validation)
        self._sizes = first.rates["rows"].to_numpy()
        self._min_rows = FEW_ROWS if (self._sizes >= FEW_ROWS).sum() > 1 else 1
        compared = self._sizes[self._sizes >= self._min_rows]
        self.max_gap = max(targets.max_gap, _chance_gap(compared, first.favored.mean(), job.rng()))
        self.drafts, self.rows = {_UNCHANGED: unchanged}, {_UNCHANGED: self._row(first)}

    @property
    def has_succeeded(self) -> bool:
        return any(row["meets"] and row["useful"] for row in self.rows.values())

    def add(self, chain: Chain) -> None:
        """Fit and measure a candidate. First steps that it shares with others are fitted once."""
        check_chain(chain, self._start)
        draft = self.drafts[_UNCHANGED]
        for length, step in enumerate(chain, 1):
            if (name := name_of(chain[:length])) not in self.drafts:
                self.drafts[name] = apply((step,), draft, self.job)
                if self.job.run.stopped_by:
                    raise Stopped(self.job.run.stopped_by)
            draft = self.drafts[name]
        self.rows[name] = self._row(evaluate(draft.model, self._validation))

    def reason_for(self, chosen: str) -> str:
        targets = f"at most {percent(self._targets.max_flips)} flips"
        targets += f" and a parity gap of {self.max_gap:.3f}"
        if self.max_gap > self._targets.max_gap:
            targets += ", which chance alone gives on so few rows"
        text = f"On {plural(len(self._validation), 'validation row')}, the targets were {targets}. "
        if self.rows[chosen]["meets"] and chosen == _UNCHANGED:
            text += "The model meets them as it is."
        elif self.rows[chosen]["meets"]:
            text += "The most accurate candidate that meets them was chosen."
        elif chosen == _UNCHANGED:
            text += "No useful candidate meets them, and none helps one kind without harming the "
            text += "other, so none was chosen."
        else:
            text += "No useful candidate meets them; the one that comes nearest on both was chosen."
        if (self._sizes < self._min_rows).any():
            text += f" Groups of fewer than {self._min_rows} such rows were left out of that gap."
        return text

    def _row(self, evaluation: Evaluation) -> dict[str, Any]:
        row: dict[str, Any] = evaluation.measures(self._min_rows)
        majority = pd.Series(labels_of(evaluation.data)).value_counts(normalize=True).iloc[0]
        row["meets"] = row["flip_ratio"] <= self._targets.max_flips and not row[GAP] > self.max_gap
        row["useful"] = 0 < evaluation.favored.mean() < 1
        row["skilled"] = row["accuracy"] > majority
        return row


def _split(job: Job, share: float) -> tuple[Dataset, Dataset]:
    """Training rows, and that share of validation rows, stratified by group and true label."""
    rank = folds(2 * job.grouping.member + job.y_true, len(job.data), job.rng())
    held = np.floor((rank + 1) * share) > np.floor(rank * share)
    held &= ~last_of_their_kind(job.data, ~held)
    training = job.data.with_rows(~held)
    training.frame = training.frame.reset_index(drop=True)
    return training, job.data.with_rows(held)


def _chance_gap(sizes: Any, rate: float, rng: np.random.Generator) -> float:
    """The gap that groups of these sizes and one true rate stay under two times in three."""
    rates = rng.binomial(sizes, rate, (1000, len(sizes))) / sizes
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
