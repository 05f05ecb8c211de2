"""The slides' population, small tables, and group rates by brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.stats import norm
from sklearn.metrics import mutual_info_score

import fairbench as fb

INSURANCE = [
    [("fitness", "<", 0.61), ("income", ">=", 0.29)],
    [("fitness", ">=", 0.61), ("income", ">=", 0.69)],
]
MEANS = {"40 and over": (0.3, 0.6), "under 40": (0.7, 0.4)}


def slow(value):
    """A parameter's value whose tests are left out of the quick ones."""
    return pytest.param(value, marks=pytest.mark.slow)


def slides_population():
    groups = {
        age: {"fitness": norm(fitness, 0.1), "income": norm(income, 0.1)}
        for age, (fitness, income) in MEANS.items()
    }
    return fb.Population(groups, protected="age")


def slides_rates():
    """The closed form, F * I + (1 - F) * J, in the order of the groups."""
    return [
        norm.sf(0.61, f, 0.1) * norm.sf(0.29, i, 0.1)
        + norm.cdf(0.61, f, 0.1) * norm.sf(0.69, i, 0.1)
        for f, i in MEANS.values()
    ]


def small_data(seed, rows=150, labels=("no", "yes"), favorable="yes"):
    """Dependent columns of few values, with missing values in a number and in a category."""
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=rows)
    years = rng.binomial(4, 0.3 + 0.2 * group)
    pay = np.array([0.1, 0.7, 1.3, 2.9, 3.3, 7.1, np.nan])[years + rng.integers(3, size=rows)]
    job = np.array(["clerk", "cook", "nurse", None])[(years + rng.integers(2, size=rows)) % 4]
    owner = rng.random(rows) < 0.2 + 0.15 * years
    merit = years + np.nan_to_num(pay) / 2 + (job == "cook") + owner + rng.normal(0, 1.5, rows)
    frame = pd.DataFrame(
        {
            "years": years,
            "group": np.array(list("abc"))[group],
            "pay": pay,
            "job": job,
            "owner": owner,
            "y": np.array(labels)[pd.qcut(merit, len(labels), labels=False)],
        }
    )
    return fb.Dataset(frame, protected="group", target="y", favorable=favorable)


def everybody(rows, network):
    """Every combination of the values in `rows`, and its probability."""
    rows = rows.reset_index(drop=True)
    codes = rows.apply(lambda column: pd.factorize(column, use_na_sentinel=False)[0]).to_numpy()
    cells = np.array(list(itertools.product(*map(np.unique, codes.T))))

    def share(*columns):
        columns = list(columns)
        counts = np.zeros(codes[:, columns].max(axis=0) + 1)
        np.add.at(counts, tuple(codes[:, columns].T), 1)
        return counts[tuple(cells[:, columns].T)] / len(rows)

    chances = np.prod([share(column) for column in range(rows.shape[1])], axis=0)
    if network:
        costs = np.zeros((rows.shape[1],) * 2)
        for a, b in itertools.combinations(range(rows.shape[1]), 2):
            costs[a, b] = -1 - mutual_info_score(codes[:, a], codes[:, b])
        for a, b in zip(*minimum_spanning_tree(costs).nonzero(), strict=True):
            chances *= share(a, b) / share(a) / share(b)
    values = {
        name: rows[name].drop_duplicates().iloc[levels].reset_index(drop=True)
        for name, levels in zip(rows.columns, cells.T, strict=True)
    }
    return pd.DataFrame(values), chances


def brute_force(model, data, population, among=None):
    """Each group's rate under a fitted population, for a table of one protected column."""
    (protected,) = data.protected
    features = data.features if among is None else data.features[among]
    rates = []
    for key in sorted(data.frame[protected].unique()):
        members = features[features[protected] == key]
        rows = features.assign(**{protected: key}) if population == "pooled" else members
        people, chances = everybody(rows, population == "network")
        labels = fb.Model(model, data).predict(people)
        rates.append(chances @ np.isin(labels, np.ravel(data.favorable)))
    return np.array(rates)
