"""Whether a topic's top items have the same users."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from scipy import sparse

from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.spark.bridge import among, column, to_records

TOP = 20
DEPTH = 30


def shared_users(users: Int64Array, items: Int64Array, top: Int64Array) -> Int64Array:
    """(topics, depth, depth) how many users have both of two of a topic's `top` items."""
    wanted, places = np.unique(top, return_inverse=True)
    keep = np.isin(items, wanted)
    distinct, user = np.unique(users[keep], return_inverse=True)
    at = np.searchsorted(wanted, items[keep]), user
    has = sparse.csr_array((np.ones(len(user), bool), at), (len(wanted), len(distinct))).astype(
        np.int64
    )
    return np.array([(has[row] @ has[row].T).toarray() for row in places.reshape(top.shape)])


def count_shared_users(pairs: DataFrame, top: Int64Array, tasks: int) -> Int64Array:
    """`shared_users`, over a DataFrame of user and item."""

    def count(table: pa.Table) -> Int64Array:
        return shared_users(column(table, "user", np.int64), column(table, "item", np.int64), top)

    records = to_records(
        among(pairs, "item", top).select("user", "item").repartition(tasks, "user"), count
    )
    return records.fold(np.zeros((*top.shape, top.shape[1]), np.int64), np.add)


def _pair_mean(values: Float64Array, is_pair: np.ndarray) -> Float64Array:
    """Each topic's mean over its pairs, or NaN if it has none."""
    pairs = is_pair.sum(axis=1)
    return np.where(is_pair, values, 0).sum(axis=1) / np.where(pairs, pairs, np.nan)


def umass(shared: Int64Array, top: Int64Array, depth: int = TOP) -> Float64Array:
    """(topics,) the Graph Sampler's Eq. 18. A short topic is scaled up to `depth` items' pairs."""
    later, earlier = np.tril_indices(depth, -1)
    ratio = (shared[:, later, earlier] + 1) / np.maximum(shared[:, earlier, earlier], 1)
    return _pair_mean(np.log(ratio), top[:, later] >= 0) * len(later)


def npmi(shared: Int64Array, top: Int64Array, users: int) -> Float64Array:
    """(topics,) from -1, for items that no user has together, through 0 by chance, to 1."""
    later, earlier = np.tril_indices(TOP, -1)
    both = shared[:, later, earlier] / users
    apart = (shared[:, later, later] / users) * (shared[:, earlier, earlier] / users)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.select(
            [both == 0, both == 1], [-1.0, 0.0], np.log(both / apart) / -np.log(both)
        )
    return _pair_mean(values, top[:, later] >= 0)


def diversity(top: Int64Array) -> float:
    """The share of the topics' top items that differ."""
    listed = top[:, :TOP][top[:, :TOP] >= 0]
    return len(np.unique(listed)) / len(listed)


def mean(values: Float64Array) -> float | None:
    """Over the topics that have a value."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
