"""The items that share users with an item, where a user with a long basket counts for less."""

import math
from typing import NamedTuple

import numpy as np

from urnlda.kernels import lanes
from urnlda.kernels.arrays import Float32Array, Float64Array, Int32Array, Int64Array, UInt32Array
from urnlda.kernels.jit import hot_kernel, inlined
from urnlda.kernels.keys import grouped, owners
from urnlda.kernels.shortlist import Heap, NeighbourRows, key_of, replace_worst, score_of
from urnlda.kernels.users import UserBlock

POPULARITY_POWER = 0.3
LONGEST_BASKET = 1000  # A longer one says next to nothing of any pair, at a great cost.
USERS_PER_ITEM = 1000
_TOKENS_AT_ONCE = 2_000_000
_AHEAD, _LINES_AHEAD, _TOKENS_PER_LINE = 6, 4, 16
_LEAST_LIFT = 1.25
_DOUBT = 2.0  # users. A pair that has so many keeps half of its similarity.


class ItemNeighbours(NamedTuple):
    """A row for each wanted item, from its strongest edge.

    An edge of `neighbours` weighs the sum of 1 / sqrt(basket) over the users of both items, over
    the other item's users to POPULARITY_POWER. One of `similar` weighs the cosine of the two items
    by the same sum, less what chance would give. So a best seller is like no other item for that.
    """

    neighbours: NeighbourRows
    similar: NeighbourRows


class _Items(NamedTuple):
    starts: Int64Array  # (items + 1,) where each one's users begin
    users: Int32Array
    damping: Float64Array  # (items,)
    masses: Float64Array  # (items,) the sum of 1 / sqrt(basket) over its users
    chances: Float64Array  # (items,) its share of the tokens


def shared_user_neighbours(
    block: UserBlock, wanted: Int64Array, count: int, least_users: int, similar: int = 0
) -> ItemNeighbours:
    """Find, for the rows `wanted` of `block.items`, the items that share `least_users` with each.

    The block has one token for each pair.
    """
    rows, (starts, order) = len(block.items), grouped(block.rows, len(block.items))
    # By Python's power, since numpy's depends on the processor.
    sizes, places = np.unique(np.diff(starts), return_inverse=True)
    damping = np.array([math.pow(max(n, 1), -POPULARITY_POWER) for n in sizes.tolist()])[places]
    user = owners(block.starts)
    parts, masses = 1 / np.sqrt(np.diff(block.starts)), np.zeros(rows)
    for first in range(0, len(user), _TOKENS_AT_ONCE):
        some = slice(first, first + _TOKENS_AT_ONCE)
        masses += np.bincount(block.rows[some], parts[user[some]], rows)
    chances = np.diff(starts) / max(len(user), 1)
    items = _Items(starts, user[order], damping.astype(float), masses, chances)
    out = ItemNeighbours._make(
        NeighbourRows(
            np.zeros(len(wanted) + 1, np.int64),
            np.empty(len(wanted) * most, np.int32),
            np.empty(len(wanted) * most, np.float32),
        )
        for most in (count, similar)
    )
    heaps = [Heap(np.zeros(most, np.int64), np.empty(most, np.int32)) for most in (count, similar)]
    work = np.zeros((rows, 2), np.float32), np.empty(rows + 1, np.uint32)
    _neighbours(block, items, wanted, least_users, work, heaps[0], heaps[1], out)
    return ItemNeighbours._make(
        NeighbourRows(starts, near[: starts[-1]].copy(), weights[: starts[-1]].copy())
        for starts, near, weights in out
    )


@hot_kernel
def _neighbours(
    block: UserBlock,
    items: _Items,
    wanted: Int64Array,
    least_users: int,
    work: tuple[Float32Array, UInt32Array],
    near: Heap,
    alike: Heap,
    out: ItemNeighbours,
) -> None:
    starts, (tallies, touched) = items.starts, work
    for index in range(len(wanted)):
        row, seen, mass, exposure = wanted[index], 0, 0.0, 0.0
        for at in range(starts[row], min(starts[row + 1], starts[row] + USERS_PER_ITEM)):
            _fetch_baskets(block, items.users, at)
            first, end = block.starts[items.users[at]], block.starts[items.users[at] + 1]
            if end - first <= LONGEST_BASKET:
                part = np.float32(1 / math.sqrt(end - first))
                mass, exposure = mass + float(part), exposure + float(part) * (end - first)
                for token in range(first, end):
                    touched[np.uint64(seen)] = other = block.rows[np.uint64(token)]
                    seen += tallies[other, 1] == 0
                    tallies[other, 0] += part
                    tallies[other, 1] += np.float32(1)
        tallies[row, 1] = 0
        for other in touched[: _keep_shared(tallies, touched, seen, least_users)]:
            shared, users = tallies[other, 0], tallies[other, 1]
            tallies[other, 0] = tallies[other, 1] = 0
            if len(near.keys):
                _offer(near, shared * items.damping[other], other, True)
            if len(alike.keys):
                expected = exposure * items.chances[other]
                cosine = (
                    (shared - expected) / mass * math.sqrt(items.masses[row] / items.masses[other])
                )
                weight = min(cosine, 1.0) * users / (users + _DOUBT)
                _offer(alike, weight, other, shared > _LEAST_LIFT * expected)
        _write_row(near, block, index, out.neighbours)
        _write_row(alike, block, index, out.similar)


@inlined
def _fetch_baskets(block: UserBlock, users: Int32Array, at: int) -> None:
    """Start to fetch the baskets of the next users into the cache, and where later ones begin."""
    last = len(users) - 1
    lanes.prefetch(block.starts, users[min(at + 2 * _AHEAD, last)])
    first = block.starts[users[min(at + _AHEAD, last)]]
    for line in range(_LINES_AHEAD):
        lanes.prefetch(block.rows, first + line * _TOKENS_PER_LINE)


@inlined
def _keep_shared(tallies: Float32Array, touched: UInt32Array, seen: int, least_users: int) -> int:
    """Keep in `touched` the items that have enough users, clear the rest, and return the number.

    Most have too few, in no pattern, so this takes no branch.
    """
    kept = 0
    for at in range(seen):
        touched[np.uint64(kept)] = other = touched[at]
        is_kept = np.float32(tallies[other, 1] >= least_users)
        tallies[other, 0] *= is_kept
        tallies[other, 1] *= is_kept
        kept += int(is_kept)
    return kept


@inlined
def _offer(heap: Heap, weight: float, row: np.uint32, is_fit: bool) -> None:
    key = key_of(weight, np.int32(row)) * is_fit
    if key > heap.keys[0]:
        replace_worst(heap, len(heap.keys), key, np.int64(row))


@inlined
def _write_row(heap: Heap, block: UserBlock, index: int, out: NeighbourRows) -> None:
    """Write an item's neighbours from the heap, and empty the heap."""
    first, size = out.starts[index], 0
    for last in range(len(heap.keys) - 1, -1, -1):
        key, row = heap.keys[0], heap.values[0]
        replace_worst(heap, last, heap.keys[last], np.int64(heap.values[last]))
        heap.keys[last] = 0
        if key > 0:
            out.items[first + last], out.weights[first + last] = block.items[row], score_of(key)
            size += 1
    out.starts[index + 1] = first + size
