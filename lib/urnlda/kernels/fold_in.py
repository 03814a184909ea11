"""A user's profile from a trained model, by a fixed number of EM rounds."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import Float32Array, Float64Array, Int, Int32Array, Int64Array
from urnlda.kernels.jit import inlined, kernel

ROUNDS = 30
LEADING = 10


class ItemRows(NamedTuple):
    """Some items' listed cells of the published phi."""

    starts: Int64Array  # (items + 1,)
    topics: Int32Array  # (cells,) positions, not ids
    counts: Float32Array  # (cells,)


class TopicArrays(NamedTuple):
    """phi[k,w] is (count + beta) * scale[k] where the cell is listed, and floor[k] elsewhere."""

    alpha: Float64Array  # (topics,)
    scale: Float64Array  # (topics,)
    floor: Float64Array  # (topics,)
    beta: float


class Histories(NamedTuple):
    """Some users' known items, user after user, and within a user in the model's order."""

    starts: Int64Array  # (users + 1,)
    rows: Int64Array  # (pairs,) into `ItemRows`
    amounts: Float64Array  # (pairs,) tokens, before the cap


def histories(users: Int64Array, rows: Int64Array, amounts: Float64Array, count: int) -> Histories:
    """From pairs in any order, of users numbered below `count`."""
    order = np.argsort(users << 32 | rows)
    return Histories(
        np.searchsorted(users[order], np.arange(count + 1)), rows[order], amounts[order]
    )


@inlined
def _dot(left: Float64Array, right: Float64Array) -> float:
    a = b = c = d = 0.0
    for k in range(len(left) >> 2):
        a += left[4 * k] * right[4 * k]
        b += left[4 * k + 1] * right[4 * k + 1]
        c += left[4 * k + 2] * right[4 * k + 2]
        d += left[4 * k + 3] * right[4 * k + 3]
    for k in range(len(left) & ~3, len(left)):
        a += left[k] * right[k]
    return (a + b) + (c + d)


@kernel
def fold_in(
    users: Histories, user: Int, items: ItemRows, model: TopicArrays, cap: float
) -> Float64Array:
    """(topics,) one user's weights, which sum to 1. Amounts are scaled down to `cap` in all."""
    rows = users.rows[users.starts[user] : users.starts[user + 1]]
    amounts = users.amounts[users.starts[user] : users.starts[user + 1]]
    amounts = amounts * (cap / max(cap, amounts.sum()))
    ends = np.cumsum(items.starts[rows + 1] - items.starts[rows])
    cells = ends[-1] if len(ends) else 0
    topics, excess = np.empty(cells, np.uint32), np.empty(cells)
    at = 0
    for row in rows:
        for cell in range(items.starts[row], items.starts[row + 1]):
            k = topics[at] = items.topics[cell]
            excess[at] = (items.counts[cell] + model.beta) * model.scale[k] - model.floor[k]
            at += 1
    theta, pull = np.full(len(model.alpha), 1 / len(model.alpha)), np.zeros(len(model.alpha))
    normaliser = 1 / (amounts.sum() + model.alpha.sum())
    for _ in range(ROUNDS):
        unlisted, spread, start = _dot(theta, model.floor), 0.0, np.uint64(0)
        for pair in range(len(rows)):
            p, end = unlisted, np.uint64(ends[pair])
            for cell in range(start, end):
                p += theta[topics[cell]] * excess[cell]
            ratio = amounts[pair] / p
            spread += ratio
            for cell in range(start, end):
                pull[topics[cell]] += ratio * excess[cell]
            start = end
        for k in range(len(theta)):
            tokens = theta[k] * (pull[k] + spread * model.floor[k])
            theta[k], pull[k] = (tokens + model.alpha[k]) * normaliser, 0.0
    return theta


@kernel
def largest(values: Float64Array, count: int) -> Int64Array:
    """The places of the `count` largest values, largest first, and the earlier of two equals."""
    best = np.empty(min(count, len(values)), np.int64)
    size = 0
    for place in range(len(values)):
        if size == len(best) and values[place] <= values[best[-1]]:
            continue
        size = min(size + 1, len(best))
        at = size - 1
        while at > 0 and values[best[at - 1]] < values[place]:
            best[at] = best[at - 1]
            at -= 1
        best[at] = place
    return best
