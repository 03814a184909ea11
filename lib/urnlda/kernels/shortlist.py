"""What each source offers to one user, and the items that it offers most."""

import math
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
from urnlda.kernels.caps import Caps
from urnlda.kernels.fold_in import Histories, ItemRows
from urnlda.kernels.jit import hot_kernel, inlined

# The columns of `Tallies.parts`. CLOSE and WALK are co-occurrence, sharpened and plain.
TOPIC, GRAPH, CLOSE, WALK, RECENT, SUPPORT, BEST_GRAPH, BEST_CLOSE = range(8)
# The columns of `Tallies.pairs`: the user's items that add most, and the item itself.
BY_GRAPH, BY_CLOSE, OWN = range(3)
BARRED = -2  # as OWN, for an item that may not be offered to this user
MOST_BOOST = 1.6
_RECENT_HALF_LIFE = 30.0  # days
_USUAL_NEIGHBOURS = 200
_AHEAD = 12
_FETCHED_ITEMS, _EDGES_PER_LINE = 64, 16


class NeighbourRows(NamedTuple):
    """Some items' neighbours, in the order of their `ItemRows`."""

    starts: Int64Array  # (items + 1,)
    items: Int32Array  # (edges,) by the model's numbers
    weights: Float32Array  # (edges,) in a model, each item's sum to 1


class ModelArrays(NamedTuple):
    """What a model has for some items."""

    items: Int64Array  # (rows,) the model's number for each, rising
    topics: ItemRows
    graph: NeighbourRows
    cooccurrence: NeighbourRows


class Users(NamedTuple):
    """Some users' histories, with their unwanted items and the ages of their events."""

    histories: Histories
    unwanted_starts: Int64Array  # (users + 1,)
    unwanted: Int64Array  # by the model's numbers: what each user disliked or returned
    age_starts: Int64Array  # (pairs + 1,) where each pair's ages begin
    ages: Int32Array  # in days, of each day on which the user took the item, from the oldest

    @classmethod
    def untimed(cls, histories: Histories) -> "Users":
        """Make users from histories that have no times and no unwanted items."""
        users, pairs = (
            np.zeros(n, np.int64) for n in (len(histories.starts), len(histories.rows) + 1)
        )
        return cls(histories, users, np.empty(0, np.int64), pairs, np.empty(0, np.int32))


class Candidates(NamedTuple):
    """What may be recommended, to any user. Items go by the model's numbers."""

    starts: Int64Array  # (topics + 1,) where each topic's best allowed items begin
    items: Int32Array  # (cells,)
    gains: Float32Array  # (cells,) probability above that of an unlisted item, falling
    is_allowed: BoolArray  # (items,)
    id_ranks: Int32Array  # (items,) the order of the ids, which breaks ties
    popularity_discount: Float32Array  # (items,) how far a user's having it speaks for neighbours
    popular: Int32Array  # allowed items, from the best seller down
    popularity: Float64Array  # their shares of all sales
    facts: Float32Array  # (items, any) what a learnt ranking knows of each item
    boosts: Float32Array  # (items,) by its trend, up to MOST_BOOST. Empty if there is none.
    novelty: Float32Array  # (items,) up to 1, for the root of a score. Empty if none is wanted.
    is_private: BoolArray  # (items,) whether it is never a reason. Empty if there are no rules.
    caps: Caps


class Mix(NamedTuple):
    """How long a list is, and how its sources are mixed."""

    length: int
    graph_weight: float
    cooccurrence_weight: float
    allow_repeats: bool
    negligible: float  # A topic's list ends where it adds this share of a likely last place.
    shortlist: int = 0  # for a learnt ranking, how many new items it chooses from
    depth: int = 0  # under caps, how many items are ranked for the list to be filled from
    is_personal: bool = True  # If not, a list has only best sellers.


class Tallies(NamedTuple):
    """The sources' tallies for the current user. Each item that is touched gets a slot, from 1."""

    by_topics: Float32Array  # (items,) zero between users
    slots: Int32Array  # (items,) likewise
    items: Int32Array  # (slots,)
    parts: Float32Array  # (slots, 8)
    pairs: Int32Array  # (slots, 3)
    roots: Float32Array  # (most edges of an item,)
    found: UInt32Array  # (most edges of an item,) the slot that each leads to
    best_gains: Float32Array  # (topics,) the first of each list
    walked: Int64Array  # (topics, 2) a topic, and where the walk of its list ended
    taken: Int32Array  # (groups,) the list's items in each capped group. Zero between users.


class Heap(NamedTuple):
    """The best so far, with the worst of them first. A key of 0 is an empty place."""

    keys: Int64Array
    values: Int32Array


def tallies_for(rows: ModelArrays, candidates: Candidates) -> Tallies:
    items, has_list = len(candidates.is_allowed), np.diff(candidates.starts) > 0
    best_gains = np.zeros(len(has_list), np.float32)
    best_gains[has_list] = candidates.gains[candidates.starts[:-1][has_list]]
    edges = min(items, len(rows.cooccurrence.items))
    # Only the pages that are touched cost anything.
    return Tallies(
        np.zeros(items, np.float32),
        np.zeros(items, np.int32),
        np.empty(items + 2, np.int32),
        np.empty((items + 1, 8), np.float32),
        np.empty((items + 1, 3), np.int32),
        np.empty(edges, np.float32),
        np.empty(edges, np.uint32),
        best_gains,
        np.empty((len(has_list), 2), np.int64),
        np.zeros(len(candidates.caps.limits), np.int32),
    )


@inlined
def key_of(score: float | np.float32, id_rank: np.int32) -> np.int64:
    """Return a key that sorts by score, and then by id.

    The bits of a positive float sort as it does.
    """
    return np.int64(np.float32(score).view(np.int32)) << 32 | (0x7FFFFFFF - id_rank)


@inlined
def score_of(key: np.int64) -> np.float32:
    return np.int32(key >> 32).view(np.float32)


@hot_kernel
def replace_worst(heap: Heap, size: int, key: np.int64, value: Int) -> None:
    at = np.int64(0)
    while 2 * at + 1 < size:
        child = 2 * at + 1
        sibling = child + (child + 1 < size)
        child += heap.keys[np.uint64(sibling)] < heap.keys[np.uint64(child)]
        if heap.keys[child] >= key:
            break
        heap.keys[at], heap.values[at], at = heap.keys[child], heap.values[child], child
    heap.keys[at], heap.values[at] = key, value


@inlined
def slot_of(tallies: Tallies, item: np.uint32, used: int) -> tuple[np.uint32, int]:
    """Return the item's slot, and how many are then used."""
    slot = tallies.slots[item]
    if slot == 0:
        used += 1
        tallies.slots[item], tallies.items[used], tallies.pairs[used, OWN] = used, item, -1
        lanes.store(tallies.parts, 8 * used, lanes.zeros())
        return np.uint32(used), used
    return np.uint32(slot), used


@inlined
def _find_slots(tallies: Tallies, items: Int32Array, used: int) -> int:
    """Do as `slot_of` for many items, with no branch to mispredict, and fill `tallies.found`."""
    before = used
    for at in range(len(items)):
        item = np.uint32(items[at])
        slot, tallies.items[np.uint64(used + 1)] = tallies.slots[item], item
        used += int(slot == 0)
        tallies.found[at] = tallies.slots[item] = lanes.either(slot == 0, used, slot)
    for new in range(before + 1, used + 1):
        tallies.pairs[np.uint64(new), OWN] = -1
        lanes.store(tallies.parts, 8 * new, lanes.zeros())
    return used


@inlined
def fetch_neighbours(rows: Int64Array, near: NeighbourRows) -> None:
    """Start to fetch the neighbours of a user's first items into the cache."""
    for row in rows[:_FETCHED_ITEMS]:
        for edge in range(near.starts[row], near.starts[row + 1], _EDGES_PER_LINE):
            lanes.prefetch(near.items, edge)
            lanes.prefetch(near.weights, edge)


@inlined
def newest_age(users: Users, pair: int) -> int:
    """Return the age of a pair's newest day. A pair with no time counts as today's."""
    end = users.age_starts[pair + 1]
    return int(users.ages[end - 1]) if end > users.age_starts[pair] else 0


@hot_kernel
def add_neighbours(
    users: Users, user: int, rows: ModelArrays, candidates: Candidates, mix: Mix, tallies: Tallies
) -> int:
    """Tally the neighbours of the user's items, and give those items their own slots.

    Return how many are used.
    """
    known, discount, parts = users.histories, candidates.popularity_discount, tallies.parts
    start, end, total, recent, used = known.starts[user], known.starts[user + 1], 0.0, 1e-30, 0
    for pair in range(start, end):
        row = known.rows[pair]
        size = known.amounts[pair] * discount[rows.items[row]]
        total += size
        recent += size * 0.5 ** (newest_age(users, pair) / _RECENT_HALF_LIFE)
        slot, used = slot_of(tallies, np.uint32(rows.items[row]), used)
        tallies.pairs[slot, OWN] = pair - start if mix.allow_repeats else BARRED
    for at in range(users.unwanted_starts[user], users.unwanted_starts[user + 1]):
        slot, used = slot_of(tallies, np.uint32(users.unwanted[at]), used)
        tallies.pairs[slot, OWN] = BARRED
    for pair in range(start, end):
        row = known.rows[pair]
        size = known.amounts[pair] * discount[rows.items[row]]
        near, weight = rows.graph, size / total * mix.graph_weight
        for edge in range(np.uint64(near.starts[row]), np.uint64(near.starts[row + 1])):
            slot, used = slot_of(tallies, np.uint32(near.items[edge]), used)
            gain = np.float32(weight * near.weights[edge])
            parts[slot, GRAPH] += gain
            if gain > parts[slot, BEST_GRAPH]:
                parts[slot, BEST_GRAPH], tallies.pairs[slot, BY_GRAPH] = gain, pair - start
        near, weight = rows.cooccurrence, size / total * mix.cooccurrence_weight
        first, edges = (
            np.uint64(near.starts[row]),
            np.uint64(near.starts[row + 1] - near.starts[row]),
        )
        roots, plain, lately = tallies.roots, np.float32(0), np.float32(0)
        if mix.shortlist:
            # A rare item has a few chance neighbours, which would each get a large share.
            trust = math.sqrt(edges / _USUAL_NEIGHBOURS)
            size, weight = size * trust, weight * trust
            for at in range(edges):  # The stored weights are fourth powers, and these are 1.5th.
                root = np.sqrt(np.sqrt(near.weights[first + at]))
                roots[at] = root * np.sqrt(root)
            for at in range(edges):
                plain += roots[at]
                lanes.prefetch(tallies.slots, near.items[first + at])
            decay = 0.5 ** (newest_age(users, pair) / _RECENT_HALF_LIFE)
            plain, lately = np.float32(weight / plain), np.float32(size * decay / recent / plain)
        used = _find_slots(tallies, near.items[first : first + edges], used)
        for at in range(edges):
            slot, gain = tallies.found[at], np.float32(weight * near.weights[first + at])
            parts[slot, CLOSE] += gain
            best, by = parts[slot, BEST_CLOSE], tallies.pairs[slot, BY_CLOSE]
            parts[slot, BEST_CLOSE] = max(gain, best)
            tallies.pairs[slot, BY_CLOSE] = lanes.either(gain > best, pair - start, by)
            if mix.shortlist:
                parts[slot, WALK] += plain * roots[at]
                parts[slot, RECENT] += lately * roots[at]
                parts[slot, SUPPORT] += np.float32(1)
    return used


@hot_kernel
def add_topics(
    theta: Float64Array, leader: Int, candidates: Candidates, mix: Mix, owned: Int, tallies: Tallies
) -> int:
    """Tally what the user's topics offer, and return how many lists have been walked."""
    starts, gains, last_place, walks = candidates.starts, candidates.gains, 0.0, 0
    for at in range(-1, len(theta)):  # The leading topic first, which rules out most others.
        k = leader if at < 0 else at
        # Measured past what the user may own, since those items cannot be offered.
        depth = starts[k] + owned + max(20 if mix.shortlist else mix.length, mix.depth // 3)
        if theta[k] * tallies.best_gains[k] > last_place and depth < starts[k + 1]:
            last_place = max(last_place, theta[k] * gains[depth])
    least, one, ahead = mix.negligible * last_place, np.uint64(1), np.uint64(_AHEAD)
    for k in range(len(theta)):
        if theta[k] * tallies.best_gains[k] > least:
            weight, cell, end = theta[k], np.uint64(starts[k]), np.uint64(starts[k + 1])
            while cell < end and weight * gains[cell] > least:
                tallies.by_topics[np.uint32(candidates.items[cell])] += np.float32(
                    weight * gains[cell]
                )
                lanes.prefetch(tallies.by_topics, candidates.items[min(cell + ahead, end - one)])
                cell += one
            tallies.walked[walks, 0], tallies.walked[walks, 1] = k, cell
            walks += 1
    return walks


@inlined
def _boost(candidates: Candidates, mix: Mix, item: np.uint32) -> np.float32:
    boost = candidates.boosts[item] if mix.shortlist and len(candidates.boosts) else np.float32(1)
    return boost * candidates.novelty[item] if len(candidates.novelty) else boost


@inlined
def _bar(candidates: Candidates, mix: Mix, heap: Heap) -> np.float32:
    """Return the bar below which a lone source's tally cannot place."""
    most = MOST_BOOST if mix.shortlist and len(candidates.boosts) else 1.0
    return np.float32((score_of(heap.keys[0]) / most) ** 2 * 0.9999)


@hot_kernel
def fill_shortlist(
    used: int, walks: int, candidates: Candidates, mix: Mix, tallies: Tallies, heap: Heap
) -> int:
    """Keep the slots of the best by the fixed mix, and zero `by_topics`. Returns those used.

    The sources are added by their roots, so that an item which several offer beats one source's
    favourite. For a learnt ranking, the user's own items are left out.
    """
    by_topics, parts, size, bar = tallies.by_topics, tallies.parts, len(heap.keys), np.float32(0)
    for at in range(size):
        heap.keys[at] = 0
    for slot in range(1, used + 1):
        lanes.prefetch(by_topics, tallies.items[min(slot + _AHEAD, used)])
        item, own = np.uint32(tallies.items[slot]), tallies.pairs[slot, OWN]
        topic, graph, shared = by_topics[item], parts[slot, GRAPH], parts[slot, CLOSE]
        parts[slot, TOPIC], by_topics[item] = topic, 0
        if mix.shortlist:
            shared = np.float32(0.5) * shared + parts[slot, WALK]
        is_open = own == -1 or (own >= 0 and not mix.shortlist)
        if 3 * (topic + graph + shared) > bar and is_open and candidates.is_allowed[item]:
            score = (np.sqrt(topic) + np.sqrt(graph) + np.sqrt(shared)) * _boost(
                candidates, mix, item
            )
            key = key_of(score, candidates.id_ranks[item])
            if key > heap.keys[0]:
                replace_worst(heap, size, key, slot)
                bar = _bar(candidates, mix, heap)
    for walk in range(walks):
        first, end = candidates.starts[tallies.walked[walk, 0]], tallies.walked[walk, 1]
        for cell in range(np.uint64(first), np.uint64(end)):
            item = np.uint32(candidates.items[cell])
            topic, by_topics[item] = by_topics[item], 0
            if topic > bar:
                score = np.float32(math.sqrt(topic)) * _boost(candidates, mix, item)
                key = key_of(score, candidates.id_ranks[item])
                if key > heap.keys[0]:
                    new, used = slot_of(tallies, item, used)
                    parts[new, TOPIC] = topic
                    replace_worst(heap, size, key, np.int64(new))
                    bar = _bar(candidates, mix, heap)
    return used
