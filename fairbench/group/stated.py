"""`Population`: groups whose columns follow stated distributions."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, check_count, check_number, listing, show, unknown
from fairbench.core.wording import series, words
from fairbench.group.bayesian_network import BayesianNetwork
from fairbench.models.adapter import Model
from fairbench.models.structure import Cells, Unreadable, breakpoints
from fairbench.models.structure.forms import Floats
from fairbench.tables.columns import Column, in_order
from fairbench.tables.dataset import Dataset, Names, as_names

_TAIL = 1e-16  # of a distribution without ends, this much on each side is left out
_CELLS, _MOST_CELLS = 4096, 16_384
_MOST_VALUES = 100_000


class Population:
    """A stated distribution for `verify`. Within a group, the columns are independent.

    Args:
        groups: for each group, each unprotected column's distribution: a frozen one from
            scipy.stats, or a dict from values to probabilities. A group is named by its protected
            value, or by a tuple of them.
        protected: the name or names of the protected columns.
        target: the name of the true label, if distributions are stated for each label. The label
            is then the last part of each group's name, and error rates are verified too.
        favorable: as in `Dataset`.
        shares: each group's share of all people, in proportion; by default equal.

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
        self._keys = pd.DataFrame(keys, columns=naming)
        # For each column and group: a continuous distribution, or probabilities by value.
        self._laws = {name: [{key: 1.0} for key in self._keys[name]] for name in self.protected}
        for name in next(iter(groups.values())):
            self._laws[name] = [_law(name, columns[name]) for columns in groups.values()]
            if len({isinstance(law, dict) for law in self._laws[name]}) > 1:
                raise InputError(
                    f"Column {show(name)} is continuous in some groups and discrete in others. "
                    "State it in one way for all."
                )

    def __repr__(self) -> str:
        lines = [f"Population by {series(self._keys.columns)}"]
        for key, columns in self._description().items():
            lines.append(f"  {key}: " + "; ".join(f"{n} ~ {law}" for n, law in columns.items()))
        return "\n".join(lines)

    def sample(self, rows: int = 10_000, seed: int = 0) -> Dataset:
        """A table drawn from the population, for training or to stand in for a real one."""
        check_count("rows", rows, len(self.groups))
        check_count("seed", seed, 0)
        rng = np.random.default_rng(seed)
        columns = [self._column(name) for name in self._laws]
        # Every group gets a row, so that the table has the population's groups.
        counts = 1 + rng.multinomial(rows - len(self.groups), list(self.shares.values()))
        parts = [
            self._people(part, columns).sample(count, rng, list(self._laws))
            for part, count in enumerate(counts)
        ]
        frame = pd.concat(parts, ignore_index=True)
        if self.target is not None:
            frame[self.target] = self._keys[self.target].repeat(counts).to_numpy()
        frame = frame.take(rng.permutation(rows)).reset_index(drop=True)
        roles = {"target": self.target, "favorable": self.favorable}
        return Dataset(frame, protected=self.protected, categorical=self.protected, **roles)

    def _description(self) -> dict[str, dict[Hashable, str]]:
        return {
            words(key): {name: _in_words(law) for name, law in columns.items()}
            for key, columns in self.groups.items()
        }

    def _column(self, name: Hashable, like: pd.Series | None = None) -> Column:
        """A discrete column's values, in the type of `like`; for a continuous one, one cell."""
        laws: list[Any] = self._laws[name]
        if not isinstance(laws[0], dict):
            ends = [min(law.ppf(_TAIL) for law in laws), max(law.isf(_TAIL) for law in laws)]
            return Cells.between(name, np.array(ends))
        levels = in_order(pd.Series(list({value: 0 for law in laws for value in law})))
        levels = levels.drop_duplicates(ignore_index=True)
        if like is not None and isinstance(like.dtype, pd.CategoricalDtype):
            levels = levels.astype(like.dtype) if levels.isin(like.cat.categories).all() else levels
        return Column(name, levels, levels.dtype.kind in "iuf")

    def _people(self, part: int, columns: Sequence[Column]) -> BayesianNetwork:
        marginals, laws = [], {}
        for position, column in enumerate(columns):
            law: Any = self._laws[column.name][part]
            if isinstance(column, Cells):
                laws[position] = law
                marginals.append(np.diff(law.cdf(column.edges[1:-1]), prepend=0, append=1).clip(0))
            else:
                codes = column.find(pd.Series(list(law), dtype=object).to_frame(column.name))
                marginals.append(np.bincount(codes, list(law.values()), len(column.levels)))
        return BayesianNetwork.independent(columns, marginals, laws)


@dataclass(frozen=True, eq=False)
class Stated:
    """A Population laid over a model and a table's groups.

    Attributes:
        parts: for each of the table's groups, its entries in the population, with their labels
            and their shares of the group.
    """

    population: Population
    columns: Sequence[Column]
    protected: Sequence[int]
    parts: Sequence[Sequence[tuple[int, Any, float]]]

    @classmethod
    def of(cls, population: Population, model: Model, data: Dataset, keys: pd.Index) -> Self:
        laws = population._laws
        if set(population.protected) != set(data.protected):
            raise InputError(
                f"The population's groups are by {listing(population.protected)}, but the Dataset "
                f"protects {listing(data.protected)}. Name the same columns in both."
            )
        if absent := [name for name in model.columns if name not in laws]:
            raise InputError(
                f"The model is given {listing(absent)}, which the population does not state. "
                "Add a distribution for each, or leave them out of the Dataset with ignore=."
            )
        if banded := [name for name in data.bands if name in model.columns]:
            raise InputError(
                f"The model is given {listing(banded)} as a number, but a population's groups are "
                "single values. Give the model the band, or use a fitted population."
            )
        columns = [population._column(name, data.frame.get(name)) for name in laws]
        for position, column in enumerate(columns):
            if isinstance(column, Cells):
                with suppress(Unreadable):  # such a model is sampled, which needs no cells
                    cuts = breakpoints(model, columns, position)
                    columns[position] = _cut(column, laws[column.name], *cuts)
        protected = list(range(len(population.protected)))
        return cls(population, columns, protected, _parts(population, data, keys))

    def people(self, part: int) -> BayesianNetwork:
        """The distribution of one of the population's entries."""
        return self.population._people(part, self.columns)


def _cut(column: Cells, laws: Sequence[Any], jumps: Floats, sloped: bool) -> Cells:
    """Cells that end where the model jumps, and that are narrow where it has a slope."""
    points = [column.edges, jumps.clip(*column.edges)]
    if sloped:
        tails = np.geomspace(_TAIL, 1 / _CELLS, 32)
        middle = np.linspace(0, 1, min(_CELLS, max(_MOST_CELLS // len(laws), 64)) + 1)[1:-1]
        for law in laws:
            points += [law.ppf(tails), law.ppf(middle), law.isf(tails)]
    return Cells.between(column.name, np.unique(np.concatenate(points)))


def _parts(
    population: Population, data: Dataset, keys: pd.Index
) -> list[list[tuple[int, Any, float]]]:
    names = [words(key) for key in keys]
    found: list[list[tuple[int, Any, float]]] = [[] for _ in keys]
    stated = population._keys
    for part, key in enumerate(stated[data.protected].itertuples(index=False, name=None)):
        if words(key) not in names:
            raise InputError(
                f"The table has no rows of the population's group {words(key)}; its groups are "
                f"{listing(keys)}. Draw a table that has, with population.sample()."
            )
        label = None if population.target is None else stated[population.target].iloc[part]
        found[names.index(words(key))].append((part, label, list(population.shares.values())[part]))
    if absent := [key for key, own in zip(keys, found, strict=True) if not own]:
        raise InputError(
            f"The population does not state the table's groups {listing(absent)}. Add them to it."
        )
    return [[(p, label, s / sum(e[2] for e in own)) for p, label, s in own] for own in found]


def _check_groups(groups: Any, naming: Sequence[Hashable]) -> None:
    if not naming or len(set(naming)) < len(naming):
        raise InputError("Name at least one protected column, and a target that is none of them.")
    stated = isinstance(groups, Mapping) and groups
    if not stated or not all(isinstance(own, Mapping) for own in groups.values()):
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
        raise InputError(f"shares must be a dict with a number for each of {listing(keys)}.")
    for key, share in shares.items():
        if key not in keys:
            raise unknown("group", key, keys)
        check_number(f"shares[{show(key)}]", share, 0, strict=True)
    return {key: shares[key] / sum(shares.values()) for key in keys}


def _law(name: Hashable, law: Any) -> Any:
    """A continuous distribution as it is, or a discrete one as probabilities by value."""
    if isinstance(law, Mapping):
        for value, chance in law.items():
            check_number(f"The probability of {show(value)} in {show(name)}", chance, 0, 1)
        if abs((total := sum(law.values())) - 1) > 1e-6:
            raise InputError(f"The probabilities of {show(name)} add up to {total:g}. Make it 1.")
        return {value: chance / total for value, chance in law.items()}
    if hasattr(law, "xk"):  # scipy's rv_discrete(values=...), which needs no freezing
        law = law()
    if not hasattr(getattr(law, "dist", None), "ppf"):
        raise InputError(
            f"{show(name)} needs a distribution, not {show(law)}. Give one such as "
            "scipy.stats.norm(0.7, 0.1), or probabilities by value: {'yes': 0.3, 'no': 0.7}."
        )
    median = law.median()
    if np.ndim(median) or not np.isfinite(median):
        raise InputError(
            f"{_in_words(law)} is no distribution for {show(name)}. Check its numbers."
        )
    if not hasattr(law.dist, "pmf"):
        return law
    low, high = law.ppf(1e-12), law.isf(1e-12)
    if hasattr(law.dist, "xk"):
        shift = law.support()[0] - law.dist.xk[0]
        values, chances = (law.dist.xk + shift).tolist(), law.dist.pk.tolist()
        return _law(name, dict(zip(values, chances, strict=True)))
    if not high - low < _MOST_VALUES:
        raise InputError(
            f"{show(name)} takes more than {_MOST_VALUES:,} values. State it as continuous."
        )
    values = (int(low) if low % 1 == 0 else low) + np.arange(round(high - low) + 1)
    # Halfway between two values, no rounding of a shifted value can take it off the lattice.
    chances = law.pmf(values) if low % 1 == 0 else law.cdf(values + 0.5) - law.cdf(values - 0.5)
    return _law(name, dict(zip(values.tolist(), chances.clip(0).tolist(), strict=True)))


def _in_words(law: Any) -> str:
    if isinstance(law, Mapping):
        return ", ".join(f"{words(value)}: {chance:g}" for value, chance in law.items())
    if hasattr(law, "xk") or hasattr(law.dist, "xk"):
        return _in_words(_law(None, law))
    arguments = [*map(words, law.args), *(f"{key}={words(v)}" for key, v in law.kwds.items())]
    return f"{law.dist.name}({', '.join(arguments)})"
