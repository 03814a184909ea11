"""Clusters of alike users, from which a cold run's topics start.

Topics of random users begin so much alike that most sweeps would go into drawing them apart. Here
users are placed by the leading singular vectors of their items, and then grouped by k-means.

BLAS adds in another order on another processor. So it is only ever given whole numbers, whose
sums are exact in any order.
"""

import math

import numpy as np
from scipy import sparse

from urnlda.kernels.arrays import Float32Array, Float64Array, Int64Array
from urnlda.kernels.phi import Mapper

_MOST_DIMENSIONS, _POWER_ITERATIONS = 128, 4
_PIECES = 4  # of the dimensions, each of which one thread multiplies
MOST_ITEMS = 100_000  # the commonest, which alone have a say
_ITEM_PRIOR = 10  # users, so that a very rare item does not count the most
_LENGTH = 2048  # of a user's vector. The product of two is a whole number that float32 holds.
_SEEDING_ROUNDS, _SEEDING_ITEMS, _ROUNDS = 64, 20_000, 7
_CELLS_AT_ONCE = 4_000_000


def cluster_users(has: sparse.csr_array, count: int, seed: int, mapper: Mapper = map) -> Int64Array:
    """Return each user's cluster, below `count`. `has` is (users, items), commonest item first."""
    random = np.random.default_rng(seed)
    points = _whole_units(_embedding(has[:, :MOST_ITEMS], count, random, mapper))
    # An item has fewer interests than a user, so the mean of its users is the better first centre.
    items = _whole_units(
        has[:, : max(_SEEDING_ITEMS, 10 * count)].astype(bool).T @ points.astype(float)
    )
    clusters = _nearest(points, _spread_centres(items, count, random))[0]
    for _ in range(_ROUNDS):
        members = sparse.csr_array(
            (np.ones(len(points)), (clusters, np.arange(len(points)))), (count, len(points))
        )
        clusters = _nearest(points, _whole_units(members @ points))[0]
    return clusters


def _embedding(
    has: sparse.csr_array, count: int, random: np.random.Generator, mapper: Mapper
) -> Float32Array:
    """Place the users by subspace iteration, less the first vector, which is only popularity.

    An item is not counted as going with itself. Where users have few items, that would raise the
    eigenvalues of noise to those of the interests.
    """
    has = has.astype(bool).astype(np.float32)
    users = np.bincount(has.indices, minlength=has.shape[1])
    by_user = 1 / np.diff(has.indptr).clip(1).astype(np.float32)[:, None]
    by_item = 1 / np.sqrt(users + _ITEM_PRIOR).astype(np.float32)[:, None]
    with_itself = has.T @ by_user

    def through_users(some: Float32Array) -> Float32Array:
        own = by_item * some
        stepped: Float32Array = by_item * (has.T @ (by_user * (has @ own)) - with_itself * own)
        return stepped

    basis = random.random((len(users), min(count, _MOST_DIMENSIONS) + 1), np.float32) - 0.5
    basis[:, 0] = np.sqrt(users)
    for _ in range(_POWER_ITERATIONS):
        pieces = mapper(through_users, np.array_split(basis, _PIECES, axis=1))
        basis = _orthonormal(np.hstack(list(pieces)))
    placed: Float32Array = has @ (by_item * basis[:, 1:])
    return placed


def _orthonormal(columns: Float32Array) -> Float32Array:
    """Apply Gram-Schmidt, by way of the columns' products. A dependent column becomes 0."""
    columns = columns / np.abs(columns).max(axis=0).clip(1e-30)
    whole = _whole(columns, len(columns))
    products, steps = whole.T @ whole, np.eye(columns.shape[1])
    least = 1e-6 * products.diagonal()
    for at in range(len(products)):
        scale = 1 / math.sqrt(products[at, at]) if products[at, at] > least[at] else 0.0
        along, steps[:, at] = products[at, at + 1 :] * scale, steps[:, at] * scale
        steps[:, at + 1 :] -= np.outer(steps[:, at], along)
        products[at + 1 :, at + 1 :] -= np.outer(along, along)
    found = whole @ _whole(steps, len(steps))
    return (found / np.abs(found).max(initial=1)).astype(np.float32)


def _whole(values: np.ndarray, terms: int) -> Float64Array:
    """Scale and round the values, so that a sum of so many `terms` of their products is exact."""
    largest = 2.0 ** ((52 - max(terms, 256).bit_length()) // 2)
    return np.rint(values.astype(float) * (largest / max(np.abs(values).max(), 1e-30)))


def _whole_units(rows: np.ndarray) -> Float32Array:
    rows = np.rint(rows * (_LENGTH / np.abs(rows).max(axis=1, keepdims=True).clip(1e-30)))
    lengths = np.sqrt(np.square(rows).sum(axis=1, keepdims=True, dtype=float)).clip(1)
    return np.rint(rows * (_LENGTH / lengths)).astype(np.float32)


def _nearest(points: Float32Array, centres: Float32Array) -> tuple[Int64Array, Float64Array]:
    """Return each point's nearest centre, and their cosine."""
    places, cosines = np.empty(len(points), np.int64), np.empty(len(points))
    for first in range(0, len(points), step := _CELLS_AT_ONCE // len(centres)):
        products, own = points[first : first + step] @ centres.T, slice(first, first + step)
        places[own] = products.argmax(axis=1)
        cosines[own] = products[np.arange(len(products)), places[own]] / _LENGTH**2
    return places, cosines


def _spread_centres(points: Float32Array, count: int, random: np.random.Generator) -> Float32Array:
    """Draw points that are far from those drawn so far, as k-means++ does, some at a time.

    That is what gives a small interest a cluster beside the large ones.
    """
    distances, centres = points.any(axis=1).astype(float), []
    for some in np.array_split(np.arange(count), min(count, _SEEDING_ROUNDS)):
        ends = np.cumsum(np.square(distances))
        centres.append(points[np.searchsorted(ends, random.random(len(some)) * ends[-1])])
        distances = np.minimum(distances, (1 - _nearest(points, centres[-1])[1]).clip(0))
    return np.concatenate(centres)
