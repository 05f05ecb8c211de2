"""`Population`: groups whose columns follow stated distributions."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, listing, show, unknown
from fairbench.core.messages import Parameter, bare
from fairbench.core.ranges import Count, Number, Seed
from fairbench.core.settings import checked
from fairbench.core.wording import series, words
from fairbench.group.bayesian_network import BayesianNetwork
from fairbench.group.distributions import as_distribution, column_for, cut, in_words, network_of
from fairbench.group.findings import Findings, Verification
from fairbench.group.metrics import share
from fairbench.group.task import Given, RateBounds
from fairbench.models.adapter import Model
from fairbench.models.structure import Cells, Unreadable, breakpoints
from fairbench.models.structure.forms import Floats, Mask, Positions
from fairbench.tables.columns import as_names
from fairbench.tables.dataset import Dataset, Names


class Population:
    """A stated distribution for `verify`. Within a group, the columns are independent.

    A distribution without ends is cut where 1e-16 of it remains on each side, or 1e-12 if it is
    discrete. Groups are single values, so a population cannot serve a model that takes a banded
    column as a number. A real table that goes with it must have the same groups.

    Args:
        groups: for each group, each unprotected column's distribution: a frozen one from
            scipy.stats, or a dict from values to probabilities. A group is named by its protected
            value, or by a tuple of them.
        protected: the name or names of the protected columns.
        target: the name of the true label, if distributions are stated for each label. The label
            is then the last part of each group's name, and error rates are verified too.
        favorable: as in `Dataset`.
        shares: each group's share of all people, in proportion; by default equal.

    Attributes:
        entries: a frame with a row for each key of `groups`: its protected values and its label.
        distributions: for each column, protected or not, its checked distribution in each entry.

    Example:
        >>> from scipy.stats import norm
        >>> population = Population({
        ...     "under 40": {"fitness": norm(0.7, 0.1), "smokes": {True: 0.3, False: 0.7}},
        ...     "40 and over": {"fitness": norm(0.3, 0.1), "smokes": {True: 0.2, False: 0.8}},
        ... }, protected="age")
        >>> list(population.sample(100).features)
        ['age', 'fitness', 'smokes']
    """

    def __init__(
        self,
        groups: Mapping[Any, Mapping[Hashable, Any]],
        *,
        protected: Names,
        target: Hashable = None,
        favorable: Any = None,
        shares: Mapping[Any, float] | None = None,
    ) -> None:
        self.protected, self.target, self.favorable = as_names(protected), target, favorable
        naming = [*self.protected, *([] if target is None else [target])]
        _check_groups(groups, naming)
        self.groups = {key: dict(columns) for key, columns in groups.items()}
        self.shares = _shares(shares, list(groups))
        keys = [key if isinstance(key, tuple) else (key,) for key in groups]
        self.entries = pd.DataFrame(keys, columns=naming)
        self.distributions = {
            name: [{v: 1.0} for v in self.entries[name]] for name in self.protected
        }
        for name in next(iter(groups.values())):
            by_entry = [as_distribution(name, columns[name]) for columns in groups.values()]
            if len({isinstance(distribution, dict) for distribution in by_entry}) > 1:
                raise InputError(
                    f"Column {show(name)} is continuous in some groups and discrete in others. "
                    "State it in one way for all."
                )
            self.distributions[name] = by_entry

    def __repr__(self) -> str:
        lines = [f"Population by {series(self.entries.columns)}"]
        for key, columns in self.description().items():
            lines.append(f"  {key}: " + "; ".join(f"{n} ~ {text}" for n, text in columns.items()))
        return "\n".join(lines)

    def description(self) -> dict[str, dict[Hashable, str]]:
        """Each group's distributions in words, by column."""
        return {
            words(key): {name: in_words(stated) for name, stated in columns.items()}
            for key, columns in self.groups.items()
        }

    @checked
    def sample(self, rows: int = 10_000, seed: Seed = 0) -> Dataset:
        """Draw a table from the population, for training or to stand in for a real one.

        Args:
            rows: its size. Every group gets at least one.
            seed: for the draws.

        Returns:
            The table, with the population's protected columns and target.

        Example:
            >>> coins = Population({g: {"x": {0: 0.5, 1: 0.5}} for g in "ab"}, protected="g")
            >>> coins.sample(50).frame.shape
            (50, 2)
        """
        Count(len(self.groups)).check("rows", rows)
        rng = np.random.default_rng(seed)
        columns = [column_for(name, by_entry) for name, by_entry in self.distributions.items()]
        counts = 1 + rng.multinomial(rows - len(self.groups), list(self.shares.values()))
        parts = [
            network_of(columns, self.distributions, entry).sample(count, rng, [*self.distributions])
            for entry, count in enumerate(counts)
        ]
        frame = pd.concat(parts, ignore_index=True)
        if self.target is not None:
            frame[self.target] = self.entries[self.target].repeat(counts).to_numpy()
        frame = frame.take(rng.permutation(rows)).reset_index(drop=True)
        roles: dict[str, Any] = {"target": self.target, "favorable": self.favorable}
        names = self.protected
        return Dataset(frame, protected=names, categorical=names, one_hot=False, **roles)


class StatedPopulation:
    """A `Population` matched to a table's groups, with its continuous columns cut for a model."""

    codes = None  # no table's rows stand behind it

    def __init__(self, population: Population, model: Model, data: Dataset, keys: pd.Index) -> None:
        _check_columns(population, model, data)
        self._population, stated = population, population.distributions
        self.columns = [column_for(name, stated[name], data.frame.get(name)) for name in stated]
        for position, column in enumerate(self.columns):
            if isinstance(column, Cells):
                with suppress(Unreadable):  # such a model is sampled, which needs no cells
                    jumps, sloped = breakpoints(model, self.columns, position)
                    self.columns[position] = cut(column, stated[column.name], jumps, sloped)
        # The population's entries in the order of the table's groups, and the group of each.
        groups = _groups_of_entries(population, data, keys)
        self._entries = np.argsort(groups, kind="stable")
        self._groups = groups[self._entries]

    def network(self, group: int, names: Sequence[Hashable] = (), like: int = 0) -> BayesianNetwork:
        """Without labels: a group's people, with the columns `names` as in the group `like`."""
        stated = {
            name: [by_entry[self._entries[like if name in names else group]]]
            for name, by_entry in self._population.distributions.items()
        }
        return network_of(self.columns, stated, 0)

    @property
    def largest(self) -> int:
        """The position of the group with the greatest share."""
        shares = np.array(list(self._population.shares.values()))[self._entries]
        return int(np.bincount(self._groups, shares).argmax())

    def states(self, names: Sequence[Hashable]) -> bool:
        """Whether these columns are stated, and independent of the others within each group."""
        population = self._population
        return population.target is None and set(names) <= population.distributions.keys()

    def findings(self, verification: Verification) -> Findings:
        """With labels, a group is a mixture of its labels' distributions, and so is its rate."""
        population, groups = self._population, self._groups

        def ask(given: Given, among: Mask) -> RateBounds:
            entries, stated = self._entries[among], population.distributions
            return verification.ask(
                given, groups[among], lambda i: network_of(self.columns, stated, entries[i])
            )

        everyone = np.ones(len(groups), dtype=bool)
        if population.target is None:
            return Findings({"everyone": ask("everyone", everyone)})
        labels = population.entries[population.target].take(self._entries)
        y_true = labels.isin(verification.subject.favorable).to_numpy()
        selections: dict[Given, Mask] = {"positives": y_true, "negatives": ~y_true}
        answers, by_entry = [], np.full((3, len(groups)), np.nan)
        for given, among in selections.items():
            answers.append(bounds := ask(given, among))
            if bounds.extremes_only:
                raise InputError(
                    "A population with labels needs every group's rates, and this method finds "
                    "only the extreme ones. Use ",
                    Parameter("method", "'enumeration'"),
                    " or 'auto'.",
                )
            by_entry[:, among] = bounds.lower, bounds.upper, bounds.rate
        shares = np.array(list(population.shares.values()))[self._entries]
        weights = shares / np.array([sum(shares[groups == g].tolist()) for g in groups])

        def mixture(among: Mask) -> RateBounds:
            def total(values: Floats) -> Any:
                return np.bincount(groups[among], values[among], len(verification.keys))

            lower, upper, rate = (share(total(weights * row), total(weights)) for row in by_entry)
            return replace(_jointly(answers), lower=lower, upper=upper, estimate=rate)

        mixtures = {given: mixture(among) for given, among in selections.items()}
        base_rate = np.bincount(groups, weights * y_true).astype(float)
        return Findings({"everyone": mixture(everyone), **mixtures}, base_rate)


def _jointly(answers: Sequence[RateBounds]) -> RateBounds:
    """The answer with the weakest guarantee, with the early end and the risks of them all."""
    weakest = max(answers, key=lambda bounds: bounds.guarantee != "bounded")
    ended = next((bounds for bounds in answers if bounds.stopped_by != "done"), weakest)
    risk = sum(1 - bounds.confidence for bounds in answers if bounds.confidence is not None)
    confidence = None if weakest.confidence is None else max(1 - risk, 0.0)
    return replace(weakest, stopped_by=ended.stopped_by, confidence=confidence)


def _check_columns(population: Population, model: Model, data: Dataset) -> None:
    for column in data.space.protected_columns:
        if column.parts != [column.name] and set(column.parts) & set(population.protected):
            raise InputError(
                f"The table takes {listing(column.parts)} as one attribute, and the population "
                "does not. Keep them apart with ",
                Parameter("one_hot", "False"),
                ".",
            )
    if set(population.protected) != set(data.protected):
        raise InputError(
            f"The population's groups are by {listing(population.protected)}, but the table "
            f"protects {listing(data.protected)}. Name the same columns in both."
        )
    if absent := [name for name in model.columns if name not in population.distributions]:
        raise InputError(
            f"The model is given {listing(absent)}, which the population does not state. "
            "Add a distribution for each, or leave them out of the table with ",
            Parameter("ignore"),
            ".",
        )
    if banded := [name for name in data.bands if name in model.columns]:
        raise InputError(
            f"The model is given {listing(banded)} as a number, but a population's groups are "
            "single values. Give the model the band, or use a fitted population."
        )


def _groups_of_entries(population: Population, data: Dataset, keys: pd.Index) -> Positions:
    """For each of the population's entries, the position of its group in `keys`."""
    names, groups = [words(key) for key in keys], []
    for key in population.entries[data.protected].itertuples(index=False, name=None):
        if words(key) not in names:
            raise InputError(
                f"The table has no rows of the population's group {words(key)}; its groups are "
                f"{listing(keys)}. Draw a table that has, with population.sample()."
            )
        groups.append(names.index(words(key)))
    if len(absent := keys.delete(groups)):
        raise InputError(
            f"The population does not state the table's groups {listing(absent)}. Add them to it."
        )
    return np.array(groups)


def _check_groups(groups: Any, naming: Sequence[Hashable]) -> None:
    if not naming or len(set(naming)) < len(naming):
        raise InputError("Name at least one protected column, and a target that is none of them.")
    stated = isinstance(groups, Mapping) and groups
    if not stated or not all(isinstance(columns, Mapping) for columns in groups.values()):
        raise InputError(
            "Population takes a dict from each group to its columns' distributions, as in "
            "{'young': {'income': scipy.stats.norm(0.4, 0.1)}, 'old': {...}}."
        )
    first = next(iter(groups.values()))
    for key, columns in groups.items():
        if len(key if isinstance(key, tuple) else [key]) != len(naming):
            raise InputError(
                f"The group {show(key)} must give a value of each of {listing(naming)}."
            )
        if odd := set(columns) ^ set(first):
            raise InputError(
                f"Only some groups state {listing(odd)}. State the same columns in all."
            )
        if twice := set(columns) & set(naming):
            raise InputError(f"{listing(twice)} is fixed by the group's name. Leave it out.")


def _shares(shares: Any, keys: Sequence[Any]) -> dict[Any, float]:
    if shares is None:
        shares = dict.fromkeys(keys, 1)
    if not isinstance(shares, Mapping) or len(shares) != len(keys):
        raise InputError(
            bare("shares"), f" must be a dict with a number for each of {listing(keys)}."
        )
    for key, size in shares.items():
        if key not in keys:
            raise unknown("group", key, keys)
        Number(0, strict=True).check(f"shares[{show(key)}]", size)
    return {key: shares[key] / sum(shares.values()) for key in keys}
