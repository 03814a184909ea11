"""A user's profile from a trained model, by a fixed number of EM rounds.

With many topics, most of a user's soon fade. After a few rounds those are set to where they are
heading, and sit out until the last round. That moves no weight by more than about 0.002.
"""

from typing import NamedTuple

import numpy as np

from urnlda.kernels import lanes
from urnlda.kernels.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int,
    Int32Array,
    Int64Array,
    UInt32Array,
)
from urnlda.kernels.jit import hot_kernel, inlined
from urnlda.kernels.keys import group_sums
from urnlda.kernels.lanes import LANES

ROUNDS = 30
_PAD = 2 * LANES
_DENSE_FROM = 12  # An item is a dense row if it is in over one in so many of the topics.
_POOL_FLOATS = 16 << 20
_ALL_ROUNDS_UP_TO = 256  # topics
_OPENING_ROUNDS = 4
_FADING_GROWTH, _FADING_TOKENS = 0.7, 0.03  # A topic sits out if it is below both.
_ACTIVE_FLOATS = 1 << 19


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
    """Build histories from pairs in any order, of users numbered below `count`."""
    order = np.argsort(users << 32 | rows)
    return Histories(
        np.searchsorted(users[order], np.arange(count + 1)), rows[order], amounts[order]
    )


class Workspace(NamedTuple):
    """phi less its floor for the user in hand, as lists or as dense rows, and that user's theta.

    `width` is the topics, padded to whole vectors.
    """

    ends: Int64Array  # (pairs + 1,) where each pair's list ends
    topics: UInt32Array  # (cells,)
    values: Float32Array  # (cells,)
    dense_at: Int64Array  # (pairs,) where each pair's dense row begins, or -1
    amounts: Float32Array  # (pairs,) scaled to the cap
    dense: Float32Array  # the first items' rows, which are kept, and then the user's others
    is_kept: BoolArray  # (first items,) whether that row has been filled
    vectors: Float32Array  # (7, width) theta, pull, alpha, floor, and the first three if active
    slots: Int32Array  # (width,) each topic's place among the active ones
    active: Float32Array  # (pairs * active topics,) phi
    dense_pairs: Int64Array  # (pairs + 1,) the pairs that have dense rows
    rest: Float32Array  # (pairs,) what the other topics add to p(item)
    theta: Float64Array  # (topics,) the result


def workspace(users: Histories, items: ItemRows, model: TopicArrays) -> Workspace:
    topics = len(model.alpha)
    width = -(-topics // _PAD) * _PAD
    kept = min(len(items.starts) - 1, _POOL_FLOATS // width) if len(users.starts) > 2 else 0
    lengths = items.starts[1:][users.rows] - items.starts[users.rows]
    is_dense = lengths * _DENSE_FROM > width
    pairs = int(np.diff(users.starts).max(initial=0))
    cells, others = (
        int(group_sums(each, users.starts).max(initial=0))
        for each in (lengths * ~is_dense, is_dense & (users.rows >= kept))
    )
    vectors = np.zeros((7, width), np.float32)
    vectors[2, :topics], vectors[3, :topics] = model.alpha, model.floor
    return Workspace(
        np.zeros(pairs + 1, np.int64),
        np.empty(cells, np.uint32),
        np.empty(cells, np.float32),
        np.empty(pairs, np.int64),
        np.empty(pairs, np.float32),
        np.empty((kept + others) * width, np.float32),
        np.zeros(kept, bool),
        vectors,
        np.empty(width, np.int32),
        np.empty(min(_ACTIVE_FLOATS, pairs * width), np.float32),
        np.empty(pairs + 1, np.int64),
        np.empty(pairs, np.float32),
        np.empty(topics),
    )


@inlined
def _lay_out(rows: Int64Array, items: ItemRows, model: TopicArrays, work: Workspace) -> int:
    """Lay out the rows of a user's items, and return how many are dense."""
    width, at, spare, dense = len(work.slots), np.uint64(0), len(work.is_kept), 0
    for row in rows:  # So that the rows of rare items are fetched side by side.
        lanes.prefetch(items.topics, items.starts[row])
        lanes.prefetch(items.counts, items.starts[row])
    for pair in range(len(rows)):
        row, first = rows[pair], -1
        start, end = np.uint64(items.starts[row]), np.uint64(items.starts[row + 1])
        if np.int64(end - start) * _DENSE_FROM > width:
            first = (row if row < len(work.is_kept) else spare) * width
            if row >= len(work.is_kept):
                spare += 1
            elif work.is_kept[row]:
                end = start
            else:
                work.is_kept[row] = True
            for k in range(0, width if end > start else 0, LANES):
                lanes.store(work.dense, first + k, lanes.zeros())
        for cell in range(start, end):
            topic = np.uint32(items.topics[cell])
            value = (items.counts[cell] + model.beta) * model.scale[topic] - model.floor[topic]
            if first < 0:
                work.topics[at], work.values[at] = topic, value
                at += np.uint64(1)
            else:
                work.dense[np.uint64(first + topic)] = value
        work.dense_at[pair], work.ends[pair + 1] = first, at
        work.dense_pairs[dense] = pair
        dense += first >= 0
    return dense


@inlined
def _dot(theta: Float32Array, rows: Float32Array, first: Int, width: int) -> np.float32:
    even, odd = lanes.zeros(), lanes.zeros()
    for k in range(0, width, _PAD):
        even = lanes.add_product(even, lanes.load(theta, k), lanes.load(rows, first + k))
        odd = lanes.add_product(
            odd, lanes.load(theta, k + LANES), lanes.load(rows, first + k + LANES)
        )
    return lanes.last(lanes.running_sums(lanes.add_product(even, odd, lanes.full(1))))


@inlined
def _add_row(
    pull: Float32Array, rows: Float32Array, first: Int, width: int, ratio: np.float32
) -> None:
    for k in range(0, width, LANES):
        row = lanes.load(rows, first + k)
        lanes.store(pull, k, lanes.add_product(lanes.load(pull, k), row, lanes.full(ratio)))


@inlined
def listed_chance(work: Workspace, theta: Float32Array, pair: int) -> np.float32:
    """Return what the topics that list a pair's item add to its chance, above their floors."""
    if work.dense_at[pair] >= 0:
        return _dot(theta, work.dense, work.dense_at[pair], len(theta))
    p = np.float32(0)
    for cell in range(np.uint64(work.ends[pair]), np.uint64(work.ends[pair + 1])):
        p += theta[work.topics[cell]] * work.values[cell]
    return p


@inlined
def _ratio(work: Workspace, pair: Int, unlisted: np.float32, sums: object) -> np.float32:
    ratio: np.float32 = work.amounts[pair] / (unlisted + lanes.last(lanes.running_sums(sums)))
    return ratio


@inlined
def _pull_by_four(work: Workspace, first: int, unlisted: np.float32) -> float:
    """Add the pull of four dense pairs, which share each load of theta and of the pull.

    Return the sum of their amounts, each over its chance.
    """
    theta, pull, rows, pairs = work.vectors[0], work.vectors[1], work.dense, work.dense_pairs
    a, b = work.dense_at[pairs[first]], work.dense_at[pairs[first + 1]]
    c, d = work.dense_at[pairs[first + 2]], work.dense_at[pairs[first + 3]]
    of_a = of_b = of_c = of_d = lanes.zeros()
    for k in range(0, len(theta), LANES):
        weights = lanes.load(theta, k)
        of_a = lanes.add_product(of_a, weights, lanes.load(rows, a + k))
        of_b = lanes.add_product(of_b, weights, lanes.load(rows, b + k))
        of_c = lanes.add_product(of_c, weights, lanes.load(rows, c + k))
        of_d = lanes.add_product(of_d, weights, lanes.load(rows, d + k))
    by_a = _ratio(work, pairs[first], unlisted, of_a)
    by_b = _ratio(work, pairs[first + 1], unlisted, of_b)
    by_c = _ratio(work, pairs[first + 2], unlisted, of_c)
    by_d = _ratio(work, pairs[first + 3], unlisted, of_d)
    for k in range(0, len(theta), LANES):
        total = lanes.add_product(lanes.load(pull, k), lanes.load(rows, a + k), lanes.full(by_a))
        total = lanes.add_product(total, lanes.load(rows, b + k), lanes.full(by_b))
        total = lanes.add_product(total, lanes.load(rows, c + k), lanes.full(by_c))
        lanes.store(pull, k, lanes.add_product(total, lanes.load(rows, d + k), lanes.full(by_d)))
    return float(by_a) + float(by_b) + float(by_c) + float(by_d)


@inlined
def _round(work: Workspace, pairs: int, dense: int, normaliser: np.float32) -> None:
    """Run one EM round, and leave in `pull` the factor by which each topic's weight grew."""
    theta, pull, alpha, floor = work.vectors[0], work.vectors[1], work.vectors[2], work.vectors[3]
    width, total, in_fours = len(theta), 0.0, dense - dense % 4
    unlisted = _dot(theta, floor, 0, width)
    for k in range(0, width, LANES):
        lanes.store(pull, k, lanes.zeros())
    for first in range(0, in_fours, 4):
        total += _pull_by_four(work, first, unlisted)
    done = work.dense_pairs[in_fours - 1] if in_fours else -1  # the last of those pairs
    for pair in range(pairs):  # Apart from the next loop, so that the divisions overlap.
        if pair > done or work.dense_at[pair] < 0:
            work.rest[pair] = work.amounts[pair] / (unlisted + listed_chance(work, theta, pair))
    for pair in range(pairs):
        ratio = work.rest[pair]
        if work.dense_at[pair] < 0:
            total += ratio
            for cell in range(np.uint64(work.ends[pair]), np.uint64(work.ends[pair + 1])):
                pull[work.topics[cell]] += ratio * work.values[cell]
        elif pair > done:
            total += ratio
            _add_row(pull, work.dense, work.dense_at[pair], width, ratio)
    for k in range(width):
        pull[k] = (pull[k] + np.float32(total) * floor[k]) * normaliser
        theta[k] = theta[k] * pull[k] + alpha[k] * normaliser


@inlined
def _active_rounds(work: Workspace, pairs: int, normaliser: np.float32, rounds: int) -> bool:
    """Run rounds on the topics that are not fading.

    If those are many, do nothing and return False.
    """
    theta, growth, alpha, floor = work.vectors[0], work.vectors[1], work.vectors[2], work.vectors[3]
    own, pull, prior = work.vectors[4], work.vectors[5], work.vectors[6]
    count, topics = 0, len(work.theta)
    for k in range(topics):
        work.slots[count] = k
        count += (growth[k] > _FADING_GROWTH) | (theta[k] > _FADING_TOKENS * normaliser)
    width = (count + _PAD) // _PAD * _PAD  # The last place takes what the others' cells write.
    if 2 * width > topics or pairs * width > len(work.active):
        return False
    for slot in range(width):
        k = work.slots[slot] if slot < count else 0
        own[slot], prior[slot] = theta[k] * (slot < count), alpha[k] * normaliser * (slot < count)
    for k in range(topics):
        theta[k] = alpha[k] * normaliser / (np.float32(1) - min(growth[k], np.float32(0.9)))
        growth[k] = width - 1  # From here on, each topic's place.
    for slot in range(count):
        theta[work.slots[slot]], growth[work.slots[slot]] = 0, slot
    unlisted = _dot(theta, floor, 0, len(theta))
    for pair in range(pairs):
        work.rest[pair] = unlisted + listed_chance(work, theta, pair)
        row, first = work.active[pair * width : (pair + 1) * width], work.dense_at[pair]
        for slot in range(width):
            row[slot] = 0
        for cell in range(np.uint64(work.ends[pair]), np.uint64(work.ends[pair + 1])):
            row[np.uint32(growth[work.topics[cell]])] = work.values[cell]
        for slot in range(count):
            topic = np.uint32(work.slots[slot])
            listed = row[slot] if first < 0 else work.dense[np.uint64(first + topic)]
            row[slot] = floor[topic] + listed
    for _ in range(rounds):
        for slot in range(width):
            pull[slot] = 0
        for pair in range(pairs):
            chance = work.rest[pair] + _dot(own, work.active, pair * width, width)
            _add_row(pull, work.active, pair * width, width, work.amounts[pair] / chance)
        for slot in range(width):
            own[slot] = own[slot] * pull[slot] * normaliser + prior[slot]
    for slot in range(count):
        theta[work.slots[slot]] = own[slot]
    return True


@hot_kernel
def fold_in_user(
    users: Histories, user: int, items: ItemRows, model: TopicArrays, cap: float, work: Workspace
) -> None:
    """Fold in one user, and leave the weights, which sum to 1, in `work.theta`."""
    start, pairs, topics = (
        users.starts[user],
        users.starts[user + 1] - users.starts[user],
        len(work.theta),
    )
    tokens = prior = total = 0.0
    for pair in range(pairs):
        tokens += users.amounts[start + pair]
    for pair in range(pairs):
        work.amounts[pair] = users.amounts[start + pair] * (cap / max(cap, tokens))
    dense = _lay_out(users.rows[start : start + pairs], items, model, work)
    theta = work.vectors[0]
    for k in range(topics):
        theta[k] = 1 / topics
        prior += model.alpha[k]
    normaliser, done = np.float32(1 / (min(tokens, cap) + prior)), 0
    while done < ROUNDS:
        _round(work, pairs, dense, normaliser)
        done += 1
        if topics > _ALL_ROUNDS_UP_TO and done % _OPENING_ROUNDS == 0 and done < ROUNDS // 2:
            done = (
                ROUNDS - 1 if _active_rounds(work, pairs, normaliser, ROUNDS - 1 - done) else done
            )
    for k in range(topics):
        total += theta[k]
    for k in range(topics):
        work.theta[k] = theta[k] / total


@hot_kernel
def reweigh_user(
    users: Histories,
    user: int,
    amounts: Float64Array,
    model: TopicArrays,
    cap: float,
    work: Workspace,
    out: Float64Array,
) -> None:
    """Write the profile that the user who was just folded in has with other `amounts`.

    Each item is shared among the topics as it was, so this takes one round.
    """
    start, pairs = users.starts[user], users.starts[user + 1] - users.starts[user]
    theta, kept = work.vectors[0], work.vectors[4]
    tokens, total, dense = 0.0, 0.0, 0
    for pair in range(pairs):
        tokens += amounts[start + pair]
        dense += work.dense_at[pair] >= 0
    for pair in range(pairs):
        work.amounts[pair] = amounts[start + pair] * (cap / max(cap, tokens))
    for k in range(len(out)):
        kept[k] = theta[k]
    _round(work, pairs, dense, np.float32(1))
    for k in range(len(out)):
        total += theta[k]
    for k in range(len(out)):
        out[k], theta[k] = theta[k] / total, kept[k]


def profiles(
    users: Histories,
    items: ItemRows,
    model: TopicArrays,
    cap: float,
    recent: Float64Array | None = None,
) -> Float64Array:
    """Return (users, topics) weights that sum to 1, or those by the pairs' `recent` amounts.

    A user's amounts are scaled down to `cap` in all.
    """
    work = workspace(users, items, model)
    weights = np.empty((len(users.starts) - 1, len(model.alpha)))
    for user in range(len(weights)):
        fold_in_user(users, user, items, model, cap, work)
        weights[user] = work.theta
        if recent is not None:
            reweigh_user(users, user, recent, model, cap, work, weights[user])
    return weights


@hot_kernel
def fill_largest(values: Float64Array, best: Int64Array) -> int:
    """Write the places of the largest values, largest first, and the earlier of two equals."""
    size, least = 0, -np.inf
    for place in range(len(values) if len(best) else 0):
        if values[place] > least:
            size = min(size + 1, len(best))
            at = size - 1
            while at > 0 and values[best[at - 1]] < values[place]:
                best[at] = best[at - 1]
                at -= 1
            best[at] = place
            least = values[best[size - 1]] if size == len(best) else least
    return size


def largest(values: Float64Array, count: int) -> Int64Array:
    """Return the places of the largest values, as `fill_largest` orders them."""
    return np.argsort(-values, kind="stable")[:count]
