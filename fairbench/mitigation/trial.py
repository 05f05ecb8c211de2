"""Cross-validating candidates, each at the favorable rate of the unchanged model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.run import Stopped, reporting_to
from fairbench.core.wording import series
from fairbench.group.ranking import auc
from fairbench.mitigation.check import are_correct, evaluate
from fairbench.mitigation.cut import Cut, at_cut, cut_for
from fairbench.mitigation.draft import Draft, Job
from fairbench.mitigation.gaps import Paired
from fairbench.mitigation.measures import GAP
from fairbench.mitigation.methods import Chain, apply, check_chain
from fairbench.mitigation.proxies import Proxies
from fairbench.mitigation.repaired import Scorer
from fairbench.mitigation.rows import Bools, folds_by_person, is_favorable, last_of_their_kind
from fairbench.tables.dataset import Dataset

_KINDS = np.array(["parity", "true-positive", "false-positive"])
_FLIP_ROWS = 4000
_DRAWS = 400
_MANY = 100  # people; a gap among rates of so many gets no allowance for noise but `_SLACK`
_SLACK = 0.005  # by which a gap may widen and still count as the same
_SURE = 2.5  # standard errors of a real gain; more than 2, since many candidates get a chance


@dataclass(frozen=True, eq=False)
class Tried:
    """What a candidate did on rows that it was not fitted on.

    Attributes:
        measures: its row of `RepairResult.candidates`.
        widened: the gaps that are wider than the unchanged model's, in words.
        narrows: whether a parity gap is narrower by more than noise.
        cut: the folds' mean threshold; None if the candidate decides by a rule of its own.
    """

    chain: Chain
    measures: dict[str, float]
    widened: list[str]
    narrows: bool
    cut: float | None


@dataclass(frozen=True, eq=False)
class _Fold:
    held: Bools
    job: Job
    drafts: dict[Any, Draft]  # the unchanged model, and first steps that candidates share


class Trial:
    """Candidates, fitted on all folds but one and measured on that one, in turn.

    Attributes:
        unchanged: the outcome of a refit with no repair, since the user's model has seen the rows;
            or of that model itself, if a refit would not give it back.
        last: the latest candidate as fitted for the last fold, in case time runs out.
    """

    def __init__(self, draft: Draft, job: Job, count: int) -> None:
        self._job, self.proxies = job, Proxies(job.data, job.seed)
        job.cache["proxies"] = self.proxies.table
        fold = folds_by_person(job.data, 2 * job.grouping.member + job.y_true, count, job.rng())
        self._folds = [self._fold(draft, fold == number) for number in range(count)]
        self._asked = job.rng().permutation(len(fold)) < _FLIP_ROWS
        keys, member = job.grouping.keys, job.grouping.member
        self._views = {series(keys.names): member}  # all attributes together, and then each
        for level, name in enumerate(keys.names if keys.nlevels > 1 else ()):
            codes = pd.factorize(keys.get_level_values(level), use_na_sentinel=False)[0]
            self._views[str(name)] = codes[member]
        self._before: Bools | None = None
        self.unchanged = self.outcome(())

    @property
    def group_sizes(self) -> dict[str, Any]:
        """By the column of each parity gap, the sizes of the groups that it compares."""
        together, *alone = self._views
        columns = {GAP: together} | {f"gap by {view}": view for view in alone}
        return {name: np.bincount(self._views[view]) for name, view in columns.items()}

    @cached_property
    def drift(self) -> float:
        """How much more of new rows the unchanged model favors than of those it was fitted on."""
        data = self._job.data
        seen = [
            is_favorable(fold.drafts[()].model.predict(fold.job.data.features), data).mean()
            for fold in self._folds
        ]
        return float(self.unchanged.measures["favorable_rate"] - np.mean(seen))

    def outcome(self, chain: Chain) -> Tried:
        """Cross-validate a candidate."""
        data, y_true = self._job.data, self._job.y_true
        favored, correct, flipped = np.zeros((3, len(data)), dtype=bool)
        aucs, cuts, relying = [], [], []
        for fold in self._folds:
            self._job.run.check()
            draft, held = self._fitted(chain, fold), data.with_rows(fold.held)
            scorer, model = Scorer.of(draft.model, data), draft.model
            scores, shares = scorer(held.features)
            if chain and not chain[-1].sets_rates:
                assert self._before is not None
                cuts.append(cut_for(scores, [self._before[fold.held].mean()]))
                model = Cut(scorer, cuts[-1]).as_model(held)
                labels = scorer.answer(scores > cuts[-1], scores, shares).labels
            else:
                labels = model.predict(held.features)
            favored[fold.held] = is_favorable(labels, data)
            correct[fold.held] = are_correct(labels, held)
            aucs.append(auc(scores, y_true[fold.held]))
            if not draft.model.blind and (asked := fold.held & self._asked).any():
                with reporting_to(None):
                    flipped[asked] = evaluate(model, data.with_rows(asked)).flipped
            relying.append(self.proxies.changes(model, self._job.run, fold.held).any(axis=1))
            self._job.run.check()
        self.last = draft
        if self._before is None:
            self._before = favored
        gaps, widened, narrows = self._gaps(favored)
        measures = gaps | {
            "auc": pd.Series(aucs).mean(),
            "accuracy": correct.mean(),
            "favorable_rate": favored.mean(),
            "flip_ratio": flipped[self._asked].mean(),
            "proxy_reliance": np.concatenate(relying).mean(),
        }
        cut = float(np.clip(cuts, 0, 1).mean()) if cuts else None
        return Tried(chain, measures, widened, narrows, cut)

    def _fold(self, draft: Draft, held: Bools) -> _Fold:
        data = self._job.data
        training = data.with_rows(~held | last_of_their_kind(data, ~held))
        training.frame = training.frame.reset_index(drop=True)
        job, start = Job(training, self._job.seed, self._job.run), replace(draft, data=training)
        return _Fold(held, job, {(): start.refitted(job) if draft.is_unrepaired else start})

    def _fitted(self, chain: Chain, fold: _Fold) -> Draft:
        check_chain(chain, fold.drafts[()])
        # Repairs that work on a finished model share it.
        shared = chain[:-1] if chain and chain[-1].uses_scores else ()
        if (key := tuple(map(repr, shared))) not in fold.drafts:
            fold.drafts[key] = finished(shared, fold.drafts[()], fold.job)
        return finished(chain[len(shared) :], fold.drafts[key], fold.job)

    def _gaps(self, favored: Bools) -> tuple[dict[str, float], list[str], bool]:
        """The gaps of these decisions, which of them widened, and whether one really narrowed."""
        assert self._before is not None
        job, after, widened, narrows = self._job, [], [], False
        for view, member in self._views.items():
            paired = Paired(member, job.y_true, self._before, favored, job.min_rows)
            (old, new), noise = paired.gaps(), paired.noise(_DRAWS, job.rng())
            after.append(new)
            narrows |= bool(new.parity < old.parity - _SURE * noise.parity)
            # A small group's rate jumps by chance, so its gaps may move by a standard error.
            wider = paired.wider(0, np.maximum(noise, _SLACK), job.rng())
            wider |= paired.wider(_MANY, _SLACK, job.rng())
            by = f" by {view}" if len(self._views) > 1 else ""
            widened += [f"the {noun} gap{by}" for noun in _KINDS[wider[1:]]]
        parity = pd.Series([each.parity for each in after], list(self.group_sizes))
        gaps = {"gap": parity.mean(), **parity}
        gaps["disparate_impact"] = after[0].ratio
        gaps["equalized_odds_difference"] = after[0].equalized_odds
        gaps["true_positive_gap"] = after[0].true_positive
        gaps["false_positive_gap"] = after[0].false_positive
        return {name: float(value) for name, value in gaps.items()}, widened, narrows


def finished(chain: Chain, draft: Draft, job: Job) -> Draft:
    """The draft after all of the chain, or else `Stopped`."""
    draft = apply(chain, draft, job)
    if job.run.stopped_by:
        raise Stopped(job.run.stopped_by)
    return draft


def at_rate(draft: Draft, data: Dataset, rates: list[float], cut: float) -> Draft:
    """The draft at the threshold nearest to `cut` that favors a share of `data` in `rates`."""
    scorer = Scorer.of(draft.model, data)
    cut = cut_for(scorer(data.features)[0], rates, cut)
    return replace(draft, model=at_cut(scorer, cut, data), is_plain_fit=False).noting(threshold=cut)
