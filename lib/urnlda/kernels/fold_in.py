"""A user's profile from a trained model, by a fixed number of EM rounds."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels import lanes
from urnlda.kernels.arrays import (
    Float32Array,
    Float64Array,
    Int,
    Int32Array,
    Int64Array,
    UInt32Array,
)
from urnlda.kernels.jit import inlined, kernel
from urnlda.kernels.lanes import LANES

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


class _Excess(NamedTuple):
    """phi less its floor, for one user's items: as lists, or as rows where that is quicker."""

    ends: Int64Array  # (short,) where each list ends
    topics: UInt32Array  # (cells,)
    values: Float32Array  # (cells,)
    dense: Float32Array  # (long * width,)
    amounts: Float32Array  # (short + long,) in that order


@kernel
def _excess(
    rows: Int64Array, amounts: Float64Array, items: ItemRows, model: TopicArrays, width: int
) -> _Excess:
    lengths = items.starts[rows + 1] - items.starts[rows]
    is_long = lengths * LANES > width
    short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
    cells, order = lengths[short].sum(), np.concatenate((short, long))
    out = _Excess(
        np.cumsum(lengths[short]),
        np.empty(cells, np.uint32),
        np.empty(cells, np.float32),
        np.zeros(len(long) * width, np.float32),
        amounts[order].astype(np.float32),
    )
    at = 0
    for place, pair in enumerate(order):
        for cell in range(items.starts[rows[pair]], items.starts[rows[pair] + 1]):
            k = np.uint32(items.topics[cell])
            value = (items.counts[cell] + model.beta) * model.scale[k] - model.floor[k]
            if place < len(short):
                out.topics[at], out.values[at] = k, value
                at += 1
            else:
                out.dense[(place - len(short)) * width + k] = value
    return out


@inlined
def _dot(theta: Float32Array, rows: Float32Array, first: int) -> np.float32:
    even, odd = lanes.zeros(), lanes.zeros()
    for k in range(0, len(theta), 2 * LANES):
        even = lanes.add_product(even, lanes.load(theta, k), lanes.load(rows, first + k))
        odd = lanes.add_product(
            odd, lanes.load(theta, k + LANES), lanes.load(rows, first + k + LANES)
        )
    return lanes.last(lanes.running_sums(lanes.add_product(even, odd, lanes.full(1))))


@inlined
def _pull(theta: Float32Array, unlisted: np.float32, excess: _Excess, pull: Float32Array) -> float:
    """Add each item's excess * amount / p(item) to `pull`. Returns the sum of amount / p(item)."""
    spread, start, short = 0.0, np.uint64(0), len(excess.ends)
    for pair in range(short):
        p, end = unlisted, np.uint64(excess.ends[pair])
        for cell in range(start, end):
            p += theta[excess.topics[cell]] * excess.values[cell]
        ratio = excess.amounts[pair] / p
        spread += ratio
        for cell in range(start, end):
            pull[excess.topics[cell]] += ratio * excess.values[cell]
        start = end
    for pair in range(short, len(excess.amounts)):
        first = (pair - short) * len(theta)
        ratio = excess.amounts[pair] / (unlisted + _dot(theta, excess.dense, first))
        spread += ratio
        for k in range(0, len(theta), LANES):
            row = lanes.load(excess.dense, first + k)
            lanes.store(pull, k, lanes.add_product(lanes.load(pull, k), row, lanes.full(ratio)))
    return spread


@kernel
def fold_in(
    users: Histories, user: Int, items: ItemRows, model: TopicArrays, cap: float
) -> Float64Array:
    """(topics,) one user's weights, which sum to 1. Amounts are scaled down to `cap` in all."""
    rows = users.rows[users.starts[user] : users.starts[user + 1]]
    amounts = users.amounts[users.starts[user] : users.starts[user + 1]]
    amounts = amounts * (cap / max(cap, amounts.sum()))
    topics = len(model.alpha)
    width = -(-topics // (2 * LANES)) * 2 * LANES
    excess, padded = _excess(rows, amounts, items, model, width), np.zeros((4, width), np.float32)
    theta, pull, alpha, floor = padded[0], padded[1], padded[2], padded[3]
    for k in range(topics):
        theta[k], alpha[k], floor[k] = 1 / topics, model.alpha[k], model.floor[k]
    normaliser = np.float32(1 / (amounts.sum() + model.alpha.sum()))
    for _ in range(ROUNDS):
        spread = np.float32(_pull(theta, _dot(theta, floor, 0), excess, pull))
        for k in range(width):
            theta[k] = (theta[k] * (pull[k] + spread * floor[k]) + alpha[k]) * normaliser
            pull[k] = 0
    weights = theta[:topics].astype(np.float64)
    return weights / weights.sum()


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
