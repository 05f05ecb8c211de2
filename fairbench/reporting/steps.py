"""The work of each part of an audit. A part that cannot run raises InputError with the reason."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.result import Result
from fairbench.core.run import Run, report
from fairbench.core.wording import words
from fairbench.group.verify import verify
from fairbench.individual.certify import certify
from fairbench.individual.flips import flips
from fairbench.individual.methods.frontier import Frontier
from fairbench.individual.pairs import people_of
from fairbench.individual.search import search
from fairbench.individual.table_domain import TableDomain
from fairbench.mitigation.proxies import proxies
from fairbench.models.structure import can_read
from fairbench.reporting.explain import explain
from fairbench.reporting.plausibility import Plausibility
from fairbench.reporting.rules import NEAR_CHANGES, find_rules
from fairbench.reporting.twins import Judge, JudgedSample
from fairbench.tables.dataset import Dataset, favorable_labels, renumbered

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
        done: the fields of the result so far.
        trusted: False once the model's answers have proved unfit to compare.
        out_of_time: whether time has cut any part short.
    """

    def __init__(self, data: Dataset, seed: int, limits: dict[str, Any]) -> None:
        self._data, self._seed, self._limits = data, seed, limits
        self.model: Any = None
        self._rows: JudgedSample | None = None
        self._plausibility: Plausibility | None = None
        self.done: dict[str, Any] = {}
        self.trusted, self.out_of_time = True, False

    def groups(self, turn: Run) -> Result:
        return verify(self.model, self._data, max_seconds=turn.max_seconds, **self._limits)

    def network(self, turn: Run) -> Result:
        if not can_read(self.model):
            raise InputError("Rates are verified only for a single tree, a linear model or Rules.")
        limits: dict[str, Any] = self._limits | {"max_seconds": turn.max_seconds}
        result = verify(self.model, self._data, population="network", seed=self._seed, **limits)
        if result.guarantee not in ("exact", "bounded"):
            raise InputError("The model's structure could not be read.")
        if result.rates["rate"].isna().all() and result.stopped_by != "user":
            raise InputError("The time was up before a rate was verified.")
        return result

    def flips(self, turn: Run) -> Result:
        return flips(self.model, self._data, max_seconds=turn.max_seconds)

    def search(self, turn: Run) -> Result:
        near = Frontier(max_changes=NEAR_CHANGES)
        budget: dict[str, Any] = {"max_tests": _SEARCH_TESTS, "max_seconds": turn.max_seconds}
        return search(self.model, self._data, near, seed=self._seed, **budget)

    def certificate(self, turn: Run) -> Result:
        proof = certify(self.model, self._data, max_seconds=turn.max_seconds, seed=self._seed)
        self.done["certificate_person"] = people_of(self._data, proof.inputs)
        # The model itself has confirmed each pair, so pairs outweigh a bound that denies them.
        search = self.done.get("search")
        if (self._pairs() and not proof.at_most) or (search and search.found > proof.at_most):
            raise InputError(
                "The count allowed for fewer flips than the other parts had found. So it does not "
                "describe this model, and is withdrawn."
            )
        return proof

    def proxies(self, turn: Run) -> pd.DataFrame:
        report("proxies")
        model = self.model if self.trusted else None
        table = proxies(model, self._data, max_seconds=turn.max_seconds, seed=self._seed)
        harm = (table["reveals"] * table["leans"]).fillna(0).to_numpy()
        return table.take(np.lexsort([-table["reveals"], -harm])).reset_index(drop=True)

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
        place = [int(plausible[source].argmax()) if source in plausible else 0]
        pair = pairs[source].inputs.iloc[place], pairs[source].twins.iloc[place]
        result = explain(self.model, self._data, *pair, max_seconds=turn.passed_on, seed=self._seed)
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
        return {
            name: pd.Series(allows(part.inputs, part.twins), part.inputs.index, name=name)
            for name, part in self._pairs().items()
        }

    def remarks(self) -> list[str]:
        """The parts' own sentences on the table or the model."""
        results = [part for part in self.done.values() if isinstance(part, Result)]
        proof = self.done.get("certificate")
        reasons = [] if proof is None else [proof.reason, proof.uncovered]
        return [*(note for part in results for note in part.notes), *reasons]

    def _pairs(self) -> dict[str, Any]:
        """The parts that hold a pair, those nearest to real people first."""
        parts = {name: self.done[name] for name in _SOURCES if name in self.done}
        return {name: part for name, part in parts.items() if len(part.inputs)}

    def _judge(self) -> Judge:
        """It knows the favorable labels, if they are stated and the model's answers use them."""
        sides = ([part.labels, part.twin_labels] for part in self._pairs().values())
        answers = {label for both in sides for labels in both for label in labels.unique()}
        is_known = not (self._data.assumes_favorable or renumbered(answers, self._data))
        favorable = favorable_labels(self._data, answers) if is_known else []
        return Judge(TableDomain(self.model, self._data.space), self._data, favorable)

    def _judged_rows(self, run: Run) -> JudgedSample:
        if self._rows is None:
            self._rows = self._judge().tested_rows(self.done["flips"], run)
            self.out_of_time |= not self._rows.complete
        return self._rows
