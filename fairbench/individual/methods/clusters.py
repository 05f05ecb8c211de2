"""The seeds of SG and ADF: the table's rows, taken in turn from k-means clusters."""

import numpy as np
from threadpoolctl import threadpool_limits

from fairbench.individual.oracle import Oracle
from fairbench.tables.columns import Codes

_MOST_FITTED = 10_000


def rows_in_turn(oracle: Oracle, clusters: int, rng: np.random.Generator) -> Codes:
    """The distinct rows: a random one of each cluster, then a second of each, and so on."""
    from sklearn.cluster import KMeans

    rows = oracle.rows[rng.permutation(len(oracle.rows))]
    rows = rows[np.sort(np.unique(oracle.space.keys(rows), return_index=True)[1])]
    fitted = rows[:_MOST_FITTED].astype(float)
    means = KMeans(min(clusters, len(fitted)), n_init=1, random_state=rng.integers(2**32))
    with threadpool_limits(1):  # the order of the threads' sums would change the clusters
        cluster = means.fit(fitted).predict(rows.astype(float))
    order = np.argsort(cluster, kind="stable")
    turn = np.arange(len(rows)) - cluster[order].searchsorted(cluster[order])
    return np.asarray(rows[order[np.argsort(turn, kind="stable")]])
