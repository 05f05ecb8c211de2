"""The work of each part of an audit. A part that cannot run raises InputError with the reason."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError
from fairbench.core.run import Run, report
from fairbench.core.wording import words
from fairbench.group.verify import verify
from fairbench.individual.certify import certify
from fairbench.individual.flips import flips
from fairbench.individual.methods.frontier import Frontier
from fairbench.individual.search import search
from fairbench.mitigation.proxies import proxies
from fairbench.models.adapter import Model
from fairbench.models.structure import Unreadable
from fairbench.models.structure.additive import form_of
from fairbench.models.structure.inputs import Parts
from fairbench.reporting.explain import explain
from fairbench.reporting.plausibility import Plausibility
from fairbench.reporting.rules import NEAR_CHANGES, find_rules
from fairbench.reporting.scales import FEW_ROWS
from fairbench.reporting.twins import Twinned
from fairbench.tables.dataset import Dataset, favorable_labels, renumbered

_SEARCH_TESTS = 20_000
_SOURCES = {
    "flips": "This pair is a row of the table and its twin.",
    "search": "This pair is an input near the rows and its twin.",
    "certificate": "This pair is an input of the whole space and its twin.",
}
_NO_FLIP = "No flip was found to explain."


class Steps:
    """Each method is named after its part, takes the seconds that it may use, and returns it.

    Attributes:
        done: the fields of the result so far.
        trusted: False once the model's answers have proved unfit to compare.
        hurried: whether time has cut short a part that has no `stopped_by` of its own.
    """

    def __init__(
        self, model: Model | None, data: Dataset, seed: int, min_ratio: float, min_rows: int
    ) -> None:
        self._model, self._data, self._seed = model, data, seed
        self._limits: dict[str, Any] = {"min_ratio": min_ratio, "min_rows": min_rows}
        self._rows: Twinned | None = None
        self._plausibility: Plausibility | None = None
        self.done: dict[str, Any] = {}
        self.trusted, self.hurried = True, False

    def groups(self, seconds: float) -> Any:
        return verify(self._model, self._data, max_seconds=seconds, **self._limits)

    def network(self, seconds: float) -> Any:
        unread = "Rates are verified only for a single tree, a linear model or Rules."
        try:
            if form_of(Parts.of(self._asked)) not in ("tree", "linear", "rules"):
                raise InputError(unread)
        except Unreadable:
            raise InputError(unread) from None
        settings: dict[str, Any] = {"max_seconds": seconds, "seed": self._seed, **self._limits}
        result = verify(self._asked, self._data, population="network", **settings)
        if result.guarantee not in ("exact", "bounded"):
            raise InputError("The model's structure could not be read.")
        if result.rates["rate"].isna().all() and result.stopped_by != "user":
            raise InputError("The time was up before a rate was verified.")
        return result

    def flips(self, seconds: float) -> Any:
        return flips(self._asked, self._data, max_seconds=seconds)

    def search(self, seconds: float) -> Any:
        near = Frontier(max_changes=NEAR_CHANGES)
        budget: dict[str, Any] = {"max_tests": _SEARCH_TESTS, "max_seconds": seconds}
        return search(self._asked, self._data, near, seed=self._seed, **budget)

    def certificate(self, seconds: float) -> Any:
        return certify(self._asked, self._data, max_seconds=seconds, seed=self._seed)

    def proxies(self, seconds: float) -> Any:
        report("proxies")
        model = self._model if self.trusted else None
        table = proxies(model, self._data, max_seconds=seconds, seed=self._seed)
        table["clue"] = list(map(self._unless_rare, table["column"], table["clue"]))
        harm = (table["reveals"] * table["leans"]).fillna(0).to_numpy()
        return table.take(np.lexsort([-table["reveals"], -harm])).reset_index(drop=True)

    def implausible(self, seconds: float) -> Any:
        report("twins")
        clock = Run(seconds)
        plausibility, rows = Plausibility(self._data), self._twinned_rows(clock)
        if rows.inputs.empty:
            raise InputError("The time was up before any row's twins were judged.")
        self.done["flip_shares"] = plausibility.flip_shares(rows)
        self._plausibility = plausibility
        return plausibility.combinations

    def rules(self, seconds: float) -> Any:
        clock = Run(seconds)
        if not self._pairs():
            raise InputError(_NO_FLIP)
        rows = self._twinned_rows(Run(seconds / 2))
        found, whole = find_rules(
            self._asked, self._data, rows, self._favorable(), clock, self._seed
        )
        self.hurried |= not whole
        return found

    def explanation(self, seconds: float) -> Any:
        pairs, plausible = self._pairs(), self.plausible()
        if not pairs:
            raise InputError(_NO_FLIP)
        source = next(iter(pairs))
        place = [int(plausible[source].argmax()) if source in plausible else 0]
        pair = pairs[source].inputs.iloc[place], pairs[source].twins.iloc[place]
        result = explain(self._asked, self._data, *pair, max_seconds=seconds, seed=self._seed)
        return replace(result, settings=result.settings | {"source": _SOURCES[source]})

    def plausible(self) -> dict[str, pd.Series]:
        """Whether each twin found is plausible, once that has been learned."""
        if self._plausibility is None:
            return {}
        return {
            name: pd.Series(self._plausibility(own.inputs, own.twins), own.inputs.index, name=name)
            for name, own in self._pairs().items()
        }

    @property
    def _asked(self) -> Model:
        assert self._model is not None
        return self._model

    def _pairs(self) -> dict[str, Any]:
        """The parts that hold a pair, those nearest to real people first."""
        parts = {name: self.done.get(name) for name in _SOURCES}
        return {name: own for name, own in parts.items() if own is not None and len(own.inputs)}

    def _unless_rare(self, name: Any, clue: str) -> str:
        """A proxy's clue, if enough people share the value that it names."""
        space = self._data.space
        values = space.columns[space.names.index(name)].values(self._data.frame)
        counts = values.value_counts(dropna=False) if clue else {}
        shared = (words(value) for value, rows in counts.items() if rows >= FEW_ROWS)
        return clue if any(clue.startswith(f"{value} ") for value in shared) else ""

    def _favorable(self) -> list[Any]:
        """The favorable labels, unless the model has other names for its answers."""
        labels = (side for own in self._pairs().values() for side in (own.labels, own.twin_labels))
        answers = {label for side in labels for label in side.unique()}
        return [] if renumbered(answers, self._data) else favorable_labels(self._data, answers)

    def _twinned_rows(self, clock: Run) -> Twinned:
        if self._rows is None:
            found, favorable = self.done["flips"], self._favorable()
            self._rows = Twinned.of_rows(self._asked, self._data, found, favorable, clock)
            self.hurried |= not self._rows.complete
        return self._rows
