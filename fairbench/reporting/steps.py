"""The work of each part of an audit. A part that cannot run raises InputError with the reason."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.messages import Parameter
from fairbench.core.result import Result
from fairbench.core.run import Run, allowance, limited, report
from fairbench.core.wording import words
from fairbench.group.gap import explain_gap
from fairbench.group.gap_result import GapExplanation
from fairbench.group.score_result import ScoreResult
from fairbench.group.scores import ScoreLimits
from fairbench.group.verify import verify
from fairbench.individual.certify import certify
from fairbench.individual.flips import flips
from fairbench.individual.methods.frontier import Frontier
from fairbench.individual.pairs import people_of
from fairbench.individual.search import search
from fairbench.individual.table_domain import TableDomain
from fairbench.mitigation.proxies import Proxies
from fairbench.models.adapter import Model, gives_scores, predicts_numbers
from fairbench.models.deciders import OR_SCORES
from fairbench.models.structure import can_read
from fairbench.reporting.checks import LARGE
from fairbench.reporting.explain import explain
from fairbench.reporting.parts import WITH_PAIRS
from fairbench.reporting.plausibility import Plausibility
from fairbench.reporting.rules import NEAR_CHANGES, find_rules
from fairbench.reporting.twins import Judge, JudgedSample
from fairbench.tables.dataset import Dataset, favorable_labels, renumbered
from fairbench.tables.groups import Grouping
from fairbench.tables.people import least_rows

_SEARCH_TESTS = 20_000
_SOURCES = {
    "flips": "a row of the table",
    "search": "a generated input near the rows",
    "certificate": "a generated input of the whole space",
}
_NO_FLIP = "No flip was found to explain."


class Steps:
    """Each method is named after its part, and returns it within the time of its `turn`.

    Attributes:
        model: the `Model`; None for recorded decisions.
        tolerance: for the parts that compare twins.
        of_scores: whether groups are compared by scores, which is the part `scores`.
        done: the fields of the result so far.
        trusted: False once the model's answers have proved unfit to compare.
        out_of_time: whether time has cut any part short.
    """

    def __init__(
        self, data: Dataset, seed: int, limits: dict[str, Any], of_groups: dict[str, Any]
    ) -> None:
        """`limits` are for each call of `verify`, and `of_groups` for the one that counts."""
        self._data, self._seed, self._limits, self._of_groups = data, seed, limits, of_groups
        self.model: Any = None
        self.tolerance: float | None = None
        self.of_scores = False
        self._rows: JudgedSample | None = None
        self._plausibility: Plausibility | None = None
        self.done: dict[str, Any] = {}
        self.trusted, self.out_of_time = True, False

    def adapt(self, model: Any, max_queries: int | None) -> None:
        """Wrap the audit's model; to answer `as_scores` if it makes no decisions."""
        data = self._data
        self.of_scores = gives_scores(model, data)
        if model is not None and self.tolerance is not None and not self.of_scores:
            scorer = Model(model, data, as_scores=True, max_queries=max_queries)
            if scorer.threshold is None and scorer.decider.score_classes is None:
                scorer.predict(data.features.iloc[:2])  # a function says what it gives by answering
            regresses = data.target_threshold is not None and predicts_numbers(scorer.backend, data)
            decides = regresses or scorer.threshold is not None or scorer.decider.score_classes
            self.of_scores = not decides
        if model is not None:
            self.model = Model(model, data, as_scores=self.of_scores, max_queries=max_queries)

    @cached_property
    def _judge_domain(self) -> TableDomain:
        if self.tolerance is None:
            return TableDomain(self.model, self._data.space)
        return TableDomain.of(self.model, self._data, self.tolerance)

    def groups(self, turn: Run) -> Result:
        keywords: dict[str, Any] = self._limits | self._of_groups | {"seed": self._seed}
        if self.of_scores:
            keywords = {name: keywords[name] for name in ScoreLimits._fields}
        result: Result = verify(self.model, self._data, max_seconds=turn.max_seconds, **keywords)
        if isinstance(result, ScoreResult) and not self.of_scores:  # which only asking has shown
            raise InputError(
                "The model gives scores. Say where it decides, with ",
                Parameter("threshold"),
                OR_SCORES,
            )
        return result

    def network(self, turn: Run) -> Result:
        self._need_decisions()
        if not can_read(self.model):
            raise InputError(
                "The audit verifies rates only for a single tree, a linear model or Rules."
            )
        limits: dict[str, Any] = self._limits | {"max_seconds": turn.max_seconds}
        result = verify(self.model, self._data, population="network", seed=self._seed, **limits)
        if result.guarantee not in ("exact", "bounded"):
            raise InputError("The model's structure could not be read.")
        if result.rates["rate"].isna().all() and result.stopped_by != "user":
            raise InputError("The time was up before a rate was verified.")
        return result

    def causes(self, turn: Run) -> dict[Any, GapExplanation]:
        """For each attribute, between its extreme groups among those that are large enough."""
        self._need_decisions()
        protected, found = self._data.protected, {}
        for place, name in enumerate(protected):
            alone = self._data.with_protected(name)
            second = np.sort([0, *Grouping.of(alone).count()])[-2]
            least = max(
                LARGE if second >= LARGE else 0,
                least_rows(self._data),
                self._limits["min_rows"] or 0,
            )
            if second < least or turn.ended() == "user":
                continue
            seconds = turn.share(1 / (len(protected) - place)).max_seconds
            gap = explain_gap(
                self.model, alone, min_rows=least, max_seconds=seconds, seed=self._seed
            )
            self.out_of_time |= gap.stopped_by == "time"
            parts = gap.contributions.assign(protected=lambda rows: rows["column"].isin(protected))
            found[name] = replace(gap, contributions=parts)
        if not found:
            raise InputError("No attribute has two groups that are large enough.")
        return found

    def flips(self, turn: Run) -> Result:
        return flips(self.model, self._data, tolerance=self.tolerance, max_seconds=turn.max_seconds)

    def decision_flips(self, turn: Run) -> Result | None:
        """Beside the flips under a tolerance, within which a decision can still change."""
        if self.of_scores:
            return None
        return flips(self.model, self._data, max_seconds=turn.max_seconds)

    def search(self, turn: Run) -> Result:
        near = Frontier(max_changes=NEAR_CHANGES)
        budget: dict[str, Any] = {"max_tests": _SEARCH_TESTS, "max_seconds": turn.max_seconds}
        return search(
            self.model, self._data, near, tolerance=self.tolerance, seed=self._seed, **budget
        )

    def certificate(self, turn: Run) -> Result:
        """The whole space first, since if that has no flip, the pooled population has none."""
        count = partial(certify, self.model, self._data, tolerance=self.tolerance, seed=self._seed)
        with limited(allowance().left / 2):
            proof = count(max_seconds=turn.share(0.5).max_seconds)
        self.done["certificate_person"] = people_of(self._data, proof.inputs)
        # The model itself has confirmed each pair, so pairs outweigh a bound that denies them.
        search = self.done.get("search")
        if (self._pairs() and not proof.at_most) or (search and search.found > proof.at_most):
            raise InputError(
                "The count allowed for fewer flips than the other parts had found. So it does not "
                "describe this model, and is withdrawn."
            )
        if proof.at_most and not turn.ended():
            try:
                pooled = count(population="pooled", max_seconds=turn.share(1).max_seconds)
            except InputError as error:
                if error.voids_result:
                    raise
                return proof
            self.done["pooled"] = pooled
            self.out_of_time |= pooled.stopped_by == "time"
        return proof

    def proxies(self, turn: Run) -> pd.DataFrame:
        report("proxies")
        table = Proxies(self._data, self._seed).table
        return table.sort_values("reveals", ascending=False, kind="stable", ignore_index=True)

    def implausible(self, turn: Run) -> pd.DataFrame:
        report("twins")
        plausibility, rows = Plausibility(self._data), self._judged_rows(turn)
        if rows.inputs.empty:
            raise InputError("The time was up before any row's twins were judged.")
        self.done["flip_shares"] = plausibility.flip_shares(self._judge().domain, rows)
        self._plausibility = plausibility
        return plausibility.combinations

    def rules(self, turn: Run) -> pd.DataFrame:
        if not self._pairs():
            raise InputError(_NO_FLIP)
        rows = self._judged_rows(turn.share(0.5))
        found, complete = find_rules(self._judge(), rows, turn, self._seed)
        self.out_of_time |= not complete
        return found

    def explanation(self, turn: Run) -> Result:
        pairs, plausible = self._pairs(), self.plausible()
        if not pairs:
            raise InputError(_NO_FLIP)
        source = next(iter(pairs))
        worth = np.ones(len(pairs[source].inputs))
        if self.tolerance is not None:
            worth = np.abs(pairs[source].twin_labels - pairs[source].labels).to_numpy(float)
        place = [int(np.argmax(worth * plausible.get(source, 1)))]
        pair = pairs[source].inputs.iloc[place], pairs[source].twins.iloc[place]
        result = explain(
            self._judge_domain.model, self._data, *pair, max_seconds=turn.passed_on, seed=self._seed
        )
        who = self.done["certificate_person"] if source == "certificate" else vars(pairs[source])
        origin = _SOURCES[source]
        if who["real"].iloc[place[0]]:
            origin, ids = _SOURCES["flips"], who["ids"]
            origin += "" if ids is None else f" ({words(ids.name)} {words(ids.iloc[place[0]])})"
        about = f"This pair is {origin} and its twin."
        return replace(result, settings=result.settings | {"source": about})

    def plausible(self) -> dict[str, pd.Series]:
        """Whether each twin found is plausible, if the part `implausible` has run."""
        if self._plausibility is None:
            return {}
        allows = self._plausibility.allows
        parts = {name: self.done.get(name) for name in WITH_PAIRS}
        return {
            name: pd.Series(allows(part.inputs, part.twins), part.inputs.index, name=name)
            for name, part in parts.items()
            if part is not None and len(part.inputs)
        }

    def remarks(self) -> list[str]:
        """The parts' own sentences on the table or the model."""
        results = [part for part in self.done.values() if isinstance(part, Result)]
        results += self.done.get("causes", {}).values()
        proofs = filter(None, map(self.done.get, ("certificate", "pooled")))
        reasons = [each for proof in proofs for each in (proof.reason, proof.uncovered)]
        return [*(note for part in results for note in part.notes), *reasons]

    def _need_decisions(self) -> None:
        if self.of_scores:
            raise InputError(
                "That takes decisions, which ", Parameter("threshold"), " makes of scores."
            )

    def _pairs(self) -> dict[str, Any]:
        """The parts that hold a pair, those nearest to real people first."""
        parts = {name: self.done[name] for name in _SOURCES if name in self.done}
        return {name: part for name, part in parts.items() if len(part.inputs)}

    def _judge(self) -> Judge:
        """It knows the favorable labels, if they are stated and the model's answers use them."""
        if self.tolerance is not None:
            return Judge(self._judge_domain, self._data, [])
        sides = ([part.labels, part.twin_labels] for part in self._pairs().values())
        answers = {label for both in sides for labels in both for label in labels.unique()}
        is_known = not (self._data.assumes_favorable or renumbered(answers, self._data))
        favorable = favorable_labels(self._data, answers) if is_known else []
        return Judge(self._judge_domain, self._data, favorable)

    def _judged_rows(self, run: Run) -> JudgedSample:
        if self._rows is None:
            self._rows = self._judge().tested_rows(self.done["flips"], run)
            self.out_of_time |= not self._rows.complete
        return self._rows
