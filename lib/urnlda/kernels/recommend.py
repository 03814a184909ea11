"""A user's best items: what their topics offer, plus the neighbours of what they have."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array, Int, Int32Array, Int64Array
from urnlda.kernels.fold_in import LEADING, Histories, ItemRows, TopicArrays, fold_in, largest
from urnlda.kernels.jit import inlined, kernel

SOURCES = ("topic", "graph", "cooccurrence", "popular")
_TOPIC, _GRAPH, _COOCCURRENCE, _POPULAR = range(4)
# An item's tally: what the first three sources add, then the most that one topic adds, and which.
_LEAD, _LEADER, _TALLY = 3, 4, 5


class NeighbourRows(NamedTuple):
    """Some items' neighbours, in the order of their `ItemRows`."""

    starts: Int64Array  # (items + 1,)
    items: Int32Array  # (edges,) by the model's numbers
    weights: Float32Array  # (edges,) each item's sum to 1


class Offer(NamedTuple):
    """What may be recommended, to any user. Items go by the model's numbers."""

    starts: Int64Array  # (topics + 1,) where each topic's best allowed items begin
    items: Int32Array  # (cells,)
    gains: Float32Array  # (cells,) probability above that of an unlisted item, falling
    is_allowed: BoolArray  # (items,)
    id_ranks: Int32Array  # (items,) the order of the ids, which breaks ties
    sway: Float32Array  # (items,) how far a user's having it speaks for its neighbours
    popular: Int32Array  # allowed items, from the most tokens down
    popularity: Float64Array  # their shares of all tokens


class Mix(NamedTuple):
    length: int
    graph_weight: float
    cooccurrence_weight: float
    allow_repeats: bool
    negligible: float  # A topic's list ends where it adds this share of a likely last place.


class Advice(NamedTuple):
    """For each user, from the best. A short list ends in items of -1."""

    topics: Int64Array  # (users, LEADING or fewer) positions
    weights: Float64Array  # (users, LEADING or fewer)
    items: Int32Array  # (users, count)
    scores: Float64Array  # (users, count)
    sources: Int32Array  # (users, count) into SOURCES
    leaders: Int32Array  # (users, count) the position of the topic that adds most


def no_neighbours(items: int) -> NeighbourRows:
    return NeighbourRows(
        np.zeros(items + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
    )


def advise(
    users: Histories,
    numbers: Int64Array,
    rows: ItemRows,
    neighbours: tuple[NeighbourRows, NeighbourRows],
    model: TopicArrays,
    cap: float,
    offer: Offer,
    mix: Mix,
) -> Advice:
    """Profiles and recommendations. `numbers` are the model's for `rows`."""
    count = len(users.starts) - 1
    leading, best = (count, min(LEADING, len(model.alpha))), (count, mix.length)
    advice = Advice(
        np.empty(leading, np.int64),
        np.empty(leading),
        np.full(best, -1, np.int32),
        np.zeros(best),
        np.zeros(best, np.int32),
        np.zeros(best, np.int32),
    )
    # Zeroed by the system, so only the pages that are touched cost anything.
    tallies = np.zeros((len(offer.is_allowed), _TALLY), np.float32)
    _advise(users, numbers, rows, neighbours, model, cap, offer, mix, tallies, advice)
    return advice


@kernel
def _advise(
    users: Histories,
    numbers: Int64Array,
    rows: ItemRows,
    neighbours: tuple[NeighbourRows, NeighbourRows],
    model: TopicArrays,
    cap: float,
    offer: Offer,
    mix: Mix,
    tallies: Float32Array,
    advice: Advice,
) -> None:
    touched = np.empty(len(tallies) + 1, np.int32)
    for user in range(len(users.starts) - 1):
        theta = fold_in(users, user, rows, model, cap)
        for rank, topic in enumerate(largest(theta, LEADING)):
            advice.topics[user, rank], advice.weights[user, rank] = topic, theta[topic]
        if not mix.length:
            continue
        start, end = users.starts[user], users.starts[user + 1]
        owned = numbers[users.rows[start:end]]
        size, shares = 0, users.amounts[start:end] * offer.sway[owned]
        total = shares.sum()
        if end > start:
            size = _add_topics(theta, offer, mix, end - start, tallies, touched)
        for pair in range(start, end):
            share, row = shares[pair - start] / total, users.rows[pair]
            for source, weight in (
                (_GRAPH, mix.graph_weight),
                (_COOCCURRENCE, mix.cooccurrence_weight),
            ):
                near = neighbours[source - _GRAPH]
                for edge in range(near.starts[row], near.starts[row + 1]):
                    gain = np.float32(share * weight * near.weights[edge])
                    size = _add(tallies, touched, size, near.items[edge], source, gain)
        if mix.allow_repeats:
            owned = owned[:0]
        for item in owned:
            tallies[item, :_LEAD] = 0
        found = _choose(tallies, touched[:size], offer, advice, user)
        _fill_with_popular(tallies, owned, offer, advice, user, found)
        for item in touched[:size]:
            tallies[item] = 0


@inlined
def _add(
    tallies: Float32Array, touched: Int32Array, size: int, item: Int, source: int, gain: np.float32
) -> int:
    """Returns how many items have been touched."""
    at = np.uint32(item)
    touched[np.uint64(size)] = item
    is_new = (tallies[at, _TOPIC] + tallies[at, _GRAPH] + tallies[at, _COOCCURRENCE] == 0) & (
        gain > 0
    )
    tallies[at, source] += gain
    return size + is_new


@inlined
def _add_topics(
    theta: Float64Array,
    offer: Offer,
    mix: Mix,
    owned: Int,
    tallies: Float32Array,
    touched: Int32Array,
) -> int:
    last_place, size = 0.0, 0
    for k in range(len(theta)):
        # Measured past what the user may own, since those items cannot be offered.
        depth = offer.starts[k] + owned + mix.length
        if depth < offer.starts[k + 1]:
            last_place = max(last_place, theta[k] * offer.gains[depth])
    for k in range(len(theta)):
        for cell in range(offer.starts[k], offer.starts[k + 1]):
            gain, item = np.float32(theta[k] * offer.gains[cell]), offer.items[cell]
            if gain <= mix.negligible * last_place:
                break
            size = _add(tallies, touched, size, item, _TOPIC, gain)
            if gain > tallies[item, _LEAD]:
                tallies[item, _LEAD], tallies[item, _LEADER] = gain, k
    return size


@inlined
def _choose(
    tallies: Float32Array, touched: Int32Array, offer: Offer, advice: Advice, user: int
) -> int:
    """Write the best of the touched items, and return how many there are."""
    items, scores, ranks, found = advice.items[user], advice.scores[user], offer.id_ranks, 0
    for item in touched:
        # By their roots, so that an item which several sources offer beats one source's favourite.
        roots = np.sqrt(tallies[item, _TOPIC]) + np.sqrt(tallies[item, _GRAPH])
        score = float(roots + np.sqrt(tallies[item, _COOCCURRENCE])) ** 2
        if score <= 0 or score < scores[-1] or not offer.is_allowed[item]:
            continue
        at = found
        while at > 0 and (scores[at - 1], ranks[item]) < (score, ranks[items[at - 1]]):
            if at < len(items):
                items[at], scores[at] = items[at - 1], scores[at - 1]
            at -= 1
        if at < len(items):
            items[at], scores[at], found = item, score, min(found + 1, len(items))
    for rank in range(found):
        tally, source = tallies[items[rank]], _TOPIC
        for other in range(_GRAPH, _POPULAR):
            source = other if tally[other] > tally[source] else source
        advice.sources[user, rank], advice.leaders[user, rank] = source, tally[_LEADER]
    return found


@inlined
def _fill_with_popular(
    tallies: Float32Array, owned: Int64Array, offer: Offer, advice: Advice, user: int, found: int
) -> None:
    below = advice.scores[user, found - 1] if found else 1.0
    for place in range(len(offer.popular)):
        if found == advice.items.shape[1]:
            return
        item = offer.popular[place]
        is_taken = tallies[item, _TOPIC] + tallies[item, _GRAPH] + tallies[item, _COOCCURRENCE] > 0
        for other in owned:
            is_taken |= other == item
        if not is_taken:
            advice.items[user, found], advice.sources[user, found] = item, _POPULAR
            advice.scores[user, found] = below * offer.popularity[place]
            found += 1
