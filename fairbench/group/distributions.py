"""The distribution that a user states for one column, and the levels that stand for it.

A `Distribution` is a frozen continuous one from scipy.stats, or probabilities by value.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairbench.core.errors import InputError, show
from fairbench.core.ranges import Number
from fairbench.core.wording import words
from fairbench.group.bayesian_network import BayesianNetwork
from fairbench.models.structure import Cells
from fairbench.models.structure.forms import Floats
from fairbench.tables.columns import Column, in_order

Distribution = Any

_TAIL, _DISCRETE_TAIL = 1e-16, 1e-12  # left out on each side of a distribution without ends
_CELLS, _MOST_CELLS = 4096, 16_384  # for one group, and for all
_MOST_VALUES = 100_000


def as_distribution(name: Hashable, stated: Any) -> Distribution:
    """What was stated for the column `name`, checked, and as a dict if it is discrete."""
    if isinstance(stated, Mapping):
        for value, chance in stated.items():
            Number(0, 1).check(f"The probability of {show(value)} in {show(name)}", chance)
        if abs((total := sum(stated.values())) - 1) > 1e-6:
            raise InputError(f"The probabilities of {show(name)} add up to {total:g}. Make it 1.")
        return {value: chance / total for value, chance in stated.items()}
    if hasattr(stated, "xk"):  # scipy's rv_discrete(values=...), which needs no freezing
        stated = stated()
    if not hasattr(getattr(stated, "dist", None), "ppf"):
        raise InputError(
            f"{show(name)} needs a distribution, not {show(stated)}. Give one such as "
            "scipy.stats.norm(0.7, 0.1), or probabilities by value: {'yes': 0.3, 'no': 0.7}."
        )
    median = stated.median()
    if np.ndim(median) or not np.isfinite(median):
        raise InputError(
            f"{in_words(stated)} is no distribution for {show(name)}. Check its numbers."
        )
    return as_distribution(name, _by_value(name, stated)) if hasattr(stated.dist, "pmf") else stated


def _by_value(name: Hashable, discrete: Any) -> dict[float, float]:
    if hasattr(discrete.dist, "xk"):
        shift = discrete.support()[0] - discrete.dist.xk[0]
        values, chances = discrete.dist.xk + shift, discrete.dist.pk
    else:
        low, high = discrete.ppf(_DISCRETE_TAIL), discrete.isf(_DISCRETE_TAIL)
        if not high - low < _MOST_VALUES:
            raise InputError(
                f"{show(name)} takes more than {_MOST_VALUES:,} values. State it as continuous."
            )
        values = (int(low) if low % 1 == 0 else low) + np.arange(round(high - low) + 1)
        if low % 1 == 0:
            chances = discrete.pmf(values)
        else:  # rounding may move a shifted value off the lattice, where its pmf would be 0
            chances = discrete.cdf(values + 0.5) - discrete.cdf(values - 0.5)
    return dict(zip(values.tolist(), chances.clip(0).tolist(), strict=True))


def in_words(stated: Any) -> str:
    """A stated distribution for reading: "norm(0.7, 0.1)", or "yes: 0.3, no: 0.7"."""
    if isinstance(stated, Mapping):
        return ", ".join(f"{words(value)}: {chance:g}" for value, chance in stated.items())
    if hasattr(stated, "xk") or hasattr(stated.dist, "xk"):
        return in_words(as_distribution(None, stated))
    keywords = (f"{key}={words(value)}" for key, value in stated.kwds.items())
    return f"{stated.dist.name}({', '.join([*map(words, stated.args), *keywords])})"


def column_for(name: Hashable, by_group: Sequence[Distribution], like: Any = None) -> Column:
    """A discrete column's values, in the type of the Series `like`; if continuous, one cell."""
    if not isinstance(by_group[0], dict):
        ends = [min(d.ppf(_TAIL) for d in by_group), max(d.isf(_TAIL) for d in by_group)]
        return Cells.between(name, np.array(ends))
    levels = in_order(pd.Series(list({value: 0 for chances in by_group for value in chances})))
    levels = levels.drop_duplicates(ignore_index=True)
    if like is not None and isinstance(like.dtype, pd.CategoricalDtype):
        levels = levels.astype(like.dtype) if levels.isin(like.cat.categories).all() else levels
    return Column(name, levels, levels.dtype.kind in "iuf")


def cut(column: Cells, by_group: Sequence[Distribution], jumps: Floats, sloped: bool) -> Cells:
    """Cells that end where the model jumps, and that are narrow if it has a slope."""
    points = [column.edges, jumps.clip(*column.edges)]
    if sloped:
        tails = np.geomspace(_TAIL, 1 / _CELLS, 32)
        middle = np.linspace(0, 1, min(_CELLS, max(_MOST_CELLS // len(by_group), 64)) + 1)[1:-1]
        for distribution in by_group:
            points += [distribution.ppf(tails), distribution.ppf(middle), distribution.isf(tails)]
    return Cells.between(column.name, np.unique(np.concatenate(points)))


def network_of(
    columns: Sequence[Column], stated: Mapping[Hashable, Sequence[Distribution]], group: int
) -> BayesianNetwork:
    """One group's independent columns, from each column's distribution in each group."""
    marginals, continuous = [], {}
    for position, column in enumerate(columns):
        distribution = stated[column.name][group]
        if isinstance(column, Cells):
            continuous[position] = distribution
            cumulative = distribution.cdf(column.edges[1:-1])
            marginals.append(np.diff(cumulative, prepend=0, append=1).clip(0))
        else:
            codes = column.find(pd.Series(list(distribution), dtype=object).to_frame(column.name))
            marginals.append(np.bincount(codes, list(distribution.values()), len(column.levels)))
    return BayesianNetwork.independent(columns, marginals, continuous)
