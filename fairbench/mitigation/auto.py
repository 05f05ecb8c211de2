"""`auto`: the search for a less discriminatory alternative to a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from fairbench.core.errors import InputError, unknown
from fairbench.core.messages import Message, bare
from fairbench.core.ranges import Number
from fairbench.core.run import report
from fairbench.core.settings import setting
from fairbench.core.wording import plural, series
from fairbench.group.metrics import compared_groups
from fairbench.mitigation.alternatives import Drop, Hold, Reduce, Reweigh, simpler
from fairbench.mitigation.choice import NoHarm, Parity, candidates_table
from fairbench.mitigation.draft import Draft, Job, RepairMethod
from fairbench.mitigation.gaps import chance_gap
from fairbench.mitigation.group_thresholds import GroupThresholds
from fairbench.mitigation.learner import REFIT, is_cut_regressor
from fairbench.mitigation.mask import Mask
from fairbench.mitigation.measures import UNCHANGED
from fairbench.mitigation.methods import METHODS, Chain, chain_of, check_chain, name_of
from fairbench.mitigation.offset import Offset
from fairbench.mitigation.optimized import Optimized
from fairbench.mitigation.reductions import Reductions
from fairbench.mitigation.repaired import read_columns, unprotected
from fairbench.mitigation.retrain import Retrain
from fairbench.mitigation.rows import is_favorable, labels_of
from fairbench.mitigation.trial import Trial, Tried, at_rate, finished
from fairbench.mitigation.unaware import Unaware
from fairbench.tables.columns import Column
from fairbench.tables.dataset import Dataset

_LEAST_ROWS = 40
_MANY_ROWS = 20_000
_SINGLE_PROXIES = 3
_USUAL_CANDIDATES = 20  # for the progress bar
_STRENGTHS = (0.25, 0.5, 0.75, 1.0, 1.5)
_MULTIPLIERS = (0.3, 0.6)


@dataclass(frozen=True, kw_only=True)
class AutoRepair(RepairMethod):
    """Cross-validate alternatives to a model, and take the smallest gap that costs little else.

    Each candidate first drops the protected columns. It then changes nothing more (`unaware`),
    raises reweighing's weights to a power from 25% to 150%, drops proxies, simplifies the final
    step's `max_depth`, `C`, `alpha` or `n_neighbors`, or makes favoring a person cost up to 0.3 or
    0.6 errors (`reductions`). The best dropped proxies or simpler setting are also reweighed. A
    model that cannot be refitted has those columns held at a typical value (`mask`, `hold`).

    A gap counts as widened by over 0.005 among rates of at least 100 people, or by over a standard
    error among all groups, unless groups of these sizes show it by chance one time in three. It
    counts as narrowed by 2.5 standard errors. The favorable rate may be missed by a tenth of the
    favored, or of the others if they are fewer. With several attributes, a candidate's `gap` is the
    mean of each one's parity gap and that of all together. For a model that gives only decisions,
    a candidate's `auc` is its balanced accuracy.

    With `max_gap`, take the highest AUC that reaches that gap, whatever else it costs. Where chance
    alone gives a wider gap on so few rows, that is the target. Failing that, take the candidate
    that gets furthest on gaps and flips, but never one that is no better than deciding all alike.

    Example:
        >>> import fairbench as fb
        >>> train, test = fb.load("german").split()
        >>> method = fb.AutoRepair(candidates=["unaware", "mask"])
        >>> fb.repair(fb.train(train, "lr"), train, method, holdout=test).candidates.index.tolist()
        ['unchanged', 'unaware', 'mask']
    """

    name = "auto"
    refits = False

    max_auc_loss: float = setting(0.01, "The AUC that may be lost, without max_gap", Number(0, 1))
    max_gap: float | None = setting(None, "A parity gap to reach at any cost", Number(0, 1))
    max_flips: float | None = setting(
        None, "The share who may flip; by default as many as before, or 0.001", Number(0, 1)
    )
    validation: float | None = setting(
        None,
        "The share of the rows in a fold; by default a third, or half of many",
        Number(0.05, 0.5),
    )
    candidates: Any = setting(None, "The repairs, or lists of repairs, to try")
    thorough: bool = setting(False, "Also try the slow repairs: retrain, optimized, reductions")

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
                f"'auto' chooses by cross-validation, and needs {_LEAST_ROWS} labeled rows, not "
                f"{len(data)}. Name a repair, such as 'reweighing'."
            )

    def __call__(self, draft: Draft, job: Job) -> Draft:
        for each in self.candidates or ():
            check_chain(chain_of(each), draft)
        run = job.run.share(0.8)  # the rest is kept for fitting the choice on all rows
        search = _Search(self, draft, replace(job, run=run))
        with run.until_stopped():
            search.try_all()
        name = search.rule.choice(search.outcomes)
        with job.run.until_stopped():
            job.run.check()
            final = search.fitted(name, job)
        if job.run.stopped_by:
            name, final = search.standby(job)
        job.run.stopped_by = job.run.stopped_by or run.stopped_by
        return search.described(final, name, search.rule.reason(search.outcomes, name))


REPAIRS: dict[str, type[RepairMethod]] = {"auto": AutoRepair} | METHODS


class _Search:
    """One call's candidates, as far as they have been tried."""

    def __init__(self, settings: AutoRepair, draft: Draft, job: Job) -> None:
        self._settings, self._original, self._job = settings, draft, job
        if draft.learner is not None:  # so that each refit picks its columns by itself
            draft = replace(draft, learner=draft.learner.without(pd.DataFrame(index=[0])))
        share = settings.validation or (1 / 3 if len(job.data) < _MANY_ROWS else 1 / 2)
        self._start, self._folds = draft, round(1 / share)
        self._trial = Trial(draft, job, self._folds)
        self._rate = is_favorable(draft.model.predict(job.data.features), job.data).mean()
        self._notes: list[str] = []
        if draft.learner is None and settings.candidates is None:
            note = "Few candidates were tried, since the model cannot be refitted."
            if not is_cut_regressor(draft.model, job.data):
                note = Message(note, " Pass ", REFIT, " for the others.")
            self._notes.append(note)
        self.outcomes = {UNCHANGED: self._trial.unchanged}
        self.rule, self._standby = self._rule(), (UNCHANGED, draft)

    def try_all(self) -> None:
        expected = len(self._settings.candidates or ()) or _USUAL_CANDIDATES
        for number, chain in enumerate(self._chains()):
            if (name := name_of(chain)) in self.outcomes or not chain:
                continue
            report("repairing", min(number / (expected + 1), 0.95), candidates=number)
            try:
                self.outcomes[name] = self._trial.outcome(chain)
            except InputError as error:
                self._notes.append(Message(f"Not tried, {name}: ", error.message))
                continue
            if self.rule.choice(self.outcomes) == name:
                self._standby = name, self._trial.last

    def standby(self, job: Job) -> tuple[str, Draft]:
        """The last candidate that was the best when it was tried, as fitted for one fold."""
        name, draft = self._standby
        if name == UNCHANGED:
            return name, self._original
        note = "The chosen repair was fitted without the rows of one fold."
        return name, self._at_rate(draft, self.outcomes[name], job).noting(note)

    def fitted(self, name: str, job: Job) -> Draft:
        """A candidate, fitted on all rows."""
        if name == UNCHANGED:
            return self._original
        outcome = self.outcomes[name]
        return self._at_rate(finished(outcome.chain, self._start, job), outcome, job)

    def described(self, draft: Draft, name: str, reason: str) -> Draft:
        """A candidate's draft, with the search that led to it."""
        table = candidates_table(self.outcomes, self.rule)
        tried = (
            f"{plural(len(table) - 1, 'candidate')} cross-validated on the "
            f"{plural(len(self._job.data), 'row')} of data, in {self._folds} folds."
        )
        if self._start.learner is None:
            tried += " The model was not refitted for a fold, so it may have learned those rows."
        if self._job.run.stopped_by:
            tried += " The search ended before it had tried all."
        return replace(
            draft,
            candidates=table.assign(chosen=table.index == name),
            chosen=name,
            pick=self._picked,
            notes=(f"{tried} {reason}", *self._notes, *draft.notes),
        )

    def _picked(self, name: str, job: Job) -> Draft:
        if name not in self.outcomes:
            raise unknown("candidate", name, self.outcomes)
        chosen = self.rule.choice(self.outcomes)
        reason = self.rule.reason(self.outcomes, chosen)
        if name != chosen:
            reason += f" The search's own choice was {chosen}, and {name} was picked instead"
            objections = self.rule.objections(self.outcomes[name], self._trial.unchanged)
            reason += f", although it {series(objections)}." if objections else "."
        return self.described(self.fitted(name, job), name, reason)

    def _at_rate(self, draft: Draft, outcome: Tried, job: Job) -> Draft:
        if outcome.cut is None:
            return draft
        # A model that memorizes favors another share of its own rows than of new ones.
        rates = [self._rate, self._rate + self._trial.drift]
        return at_rate(draft, job.data, rates, outcome.cut)

    def _rule(self) -> NoHarm | Parity:
        settings, job, measures = self._settings, self._job, self._trial.unchanged.measures
        if settings.max_gap is None:
            return NoHarm(settings.max_auc_loss, settings.max_flips)
        rate, most = measures["favorable_rate"], {}
        for name, sizes in self._trial.group_sizes.items():
            compared = sizes[compared_groups(sizes, job.min_rows)]
            most[name] = max(settings.max_gap, chance_gap(compared, rate, job.rng()))
        guessing = pd.Series(labels_of(job.data)).value_counts(normalize=True).iloc[0]
        flips = 0.001 if settings.max_flips is None else settings.max_flips
        return Parity(settings.max_gap, most, flips, guessing)

    def _chains(self) -> Iterator[Chain]:
        """The candidates, the plainest first. Later ones build on what the earlier ones showed."""
        settings, learner = self._settings, self._start.learner
        if settings.candidates is not None:
            yield from map(chain_of, settings.candidates)
            return
        hide: Chain = () if self._start.model.blind else (Unaware() if learner else Mask(),)
        yield hide
        if settings.max_gap is not None:
            for gap in (settings.max_gap / 2, settings.max_gap, 0.0):
                yield (*hide, Offset(max_gap=gap))
            yield (GroupThresholds(),)
        if learner is None:
            yield from ((*hide, Hold(columns)) for columns in self._proxy_sets())
            return
        yield from ((*hide, Reweigh(strength)) for strength in _STRENGTHS)
        steps = [*map(Drop, self._proxy_sets()), *simpler(learner)]
        yield from ((*hide, step) for step in steps)
        yield from ((*hide, Reduce(multiplier)) for multiplier in _MULTIPLIERS)
        if best := self._most_promising([(*hide, step) for step in steps]):
            yield from ((*best, Reweigh(strength)) for strength in (0.5, 1.0))
        if settings.thorough:
            # Frontier's pairs repair about as well as ExpGA's, and take far fewer model calls.
            yield (Retrain(search="frontier"),)
            if len(self._job.data.classes) == 2:
                yield from ((*hide, step) for step in (Optimized(), Reductions()))

    def _proxy_sets(self) -> list[tuple[Column, ...]]:
        """The most revealing columns that the model reads: each alone, and several together."""
        found, model, data = self._trial.proxies, self._start.model, self._job.data
        read = set(read_columns(model)) & set(unprotected(model, data))
        order = (-found.table["reveals"]).to_numpy().argsort(kind="stable")
        ranked = {found.columns[place].name: found.columns[place] for place in order}
        proxies = tuple(column for column in ranked.values() if read & set(column.parts))
        sets = [*((each,) for each in proxies[:_SINGLE_PROXIES]), proxies[:2], proxies]
        return [each for each in sets if each and read - {p for c in each for p in c.parts}]

    def _most_promising(self, chains: list[Chain]) -> Chain:
        """Of those that keep enough AUC, the one with the smallest gap."""
        least = self._trial.unchanged.measures["auc"] - self._settings.max_auc_loss
        tried = [self.outcomes[name] for name in map(name_of, chains) if name in self.outcomes]
        allowed = [outcome for outcome in tried if outcome.measures["auc"] >= least]
        return min(allowed, key=lambda each: each.measures["gap"]).chain if allowed else ()
