"""A user's best items: what their topics offer, plus the neighbours of what they have."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels import lanes
from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array, Int, Int32Array, Int64Array
from urnlda.kernels.fold_in import (
    LEADING,
    Histories,
    ItemRows,
    TopicArrays,
    Workspace,
    fill_largest,
    fold_in_user,
    workspace,
)
from urnlda.kernels.jit import hot_kernel, inlined

SOURCES = ("topic", "graph", "cooccurrence", "popular")
_TOPIC, _GRAPH, _COOCCURRENCE, _POPULAR = range(4)
_BARRED = np.float32(-1e30)  # as an item's tally, which then stays below zero
_AHEAD = 12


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
    histories: Histories
    unwanted_starts: Int64Array  # (users + 1,)
    unwanted: Int64Array  # by the model's numbers: what each user disliked or returned


class Candidates(NamedTuple):
    """What may be recommended, to any user. Items go by the model's numbers."""

    starts: Int64Array  # (topics + 1,) where each topic's best allowed items begin
    items: Int32Array  # (cells,)
    gains: Float32Array  # (cells,) probability above that of an unlisted item, falling
    is_allowed: BoolArray  # (items,)
    id_ranks: Int32Array  # (items,) the order of the ids, which breaks ties
    popularity_discount: Float32Array  # (items,) how far a user's having it speaks for neighbours
    popular: Int32Array  # allowed items, from the most tokens down
    popularity: Float64Array  # their shares of all tokens


class Mix(NamedTuple):
    length: int
    graph_weight: float
    cooccurrence_weight: float
    allow_repeats: bool
    negligible: float  # A topic's list ends where it adds this share of a likely last place.


class Recommendations(NamedTuple):
    """For each user, from the best. A short list ends in items of -1."""

    topics: Int64Array  # (users, LEADING or fewer) positions
    weights: Float64Array  # (users, LEADING or fewer)
    items: Int32Array  # (users, count)
    scores: Float64Array  # (users, count)
    sources: Int32Array  # (users, count) into SOURCES
    leaders: Int32Array  # (users, count) the position of the topic that adds most


class _Tallies(NamedTuple):
    """What each source adds to each item, for the user in hand. Between users they are zero."""

    by_topics: Float32Array  # (items,) apart from the others, so that more of it stays in cache
    by_neighbours: Float32Array  # (items, 2)
    neighbours: Int32Array  # (items + 1,) those that have some
    best_gains: Float32Array  # (topics,) the first of each list
    walked: Int64Array  # (topics, 2) a topic, and where the walk of its list ended
    leads: Float32Array  # (length,) the most that one topic adds to each chosen item


def recommend(
    users: Users,
    rows: tuple[Int64Array, ItemRows, NeighbourRows, NeighbourRows],
    model: TopicArrays,
    cap: float,
    candidates: Candidates,
    mix: Mix,
) -> Recommendations:
    """Profiles and recommendations. `rows` are as in `ModelArrays`."""
    count, topics, items = (
        len(users.histories.starts) - 1,
        len(model.alpha),
        len(candidates.is_allowed),
    )
    leading, best = (count, min(LEADING, topics)), (count, mix.length)
    found = Recommendations(
        np.empty(leading, np.int64),
        np.empty(leading),
        np.full(best, -1, np.int32),
        np.zeros(best),
        np.zeros(best, np.int32),
        np.zeros(best, np.int32),
    )
    best_gains, has_list = np.zeros(topics, np.float32), np.diff(candidates.starts) > 0
    best_gains[has_list] = candidates.gains[candidates.starts[:-1][has_list]]
    # Zeroed by the system, so only the pages that are touched cost anything.
    tallies = _Tallies(
        np.zeros(items, np.float32),
        np.zeros((items, 2), np.float32),
        np.empty(items + 1, np.int32),
        best_gains,
        np.empty((topics, 2), np.int64),
        np.empty(mix.length, np.float32),
    )
    arrays = ModelArrays(*rows)
    work = workspace(users.histories, arrays.topics, model)
    _recommend(users, arrays, model, cap, candidates, mix, work, tallies, found)
    return found


@hot_kernel
def _recommend(
    users: Users,
    rows: ModelArrays,
    model: TopicArrays,
    cap: float,
    candidates: Candidates,
    mix: Mix,
    work: Workspace,
    tallies: _Tallies,
    out: Recommendations,
) -> None:
    known, theta = users.histories, work.theta
    for user in range(len(known.starts) - 1):
        fold_in_user(known, user, rows.topics, model, cap, work)
        for rank in range(fill_largest(theta, out.topics[user])):
            out.weights[user, rank] = theta[out.topics[user, rank]]
        if not mix.length:
            continue
        pairs = known.starts[user + 1] - known.starts[user]
        near = _add_neighbours(known, user, rows, candidates, mix, tallies)
        walks = (
            _add_topics(theta, out.topics[user], candidates, mix, pairs, tallies) if pairs else 0
        )
        _mark_own(users, user, rows.items, mix, tallies.by_topics, _BARRED)
        found = _choose(near, walks, candidates, tallies, out, user)
        _name_leaders(theta, walks, candidates, tallies, out, user, found)
        if found < mix.length:
            _mark_own(users, user, rows.items, mix, tallies.by_topics, _BARRED)
            _fill_with_popular(tallies.by_topics, candidates, out, user, found)
        _mark_own(users, user, rows.items, mix, tallies.by_topics, np.float32(0))


@inlined
def _mark_own(
    users: Users, user: int, numbers: Int64Array, mix: Mix, tallies: Float32Array, mark: np.float32
) -> None:
    known = users.histories
    for pair in range(known.starts[user], known.starts[user + (not mix.allow_repeats)]):
        tallies[numbers[known.rows[pair]]] = mark
    for at in range(users.unwanted_starts[user], users.unwanted_starts[user + 1]):
        tallies[users.unwanted[at]] = mark


@inlined
def _add_neighbours(
    known: Histories,
    user: int,
    rows: ModelArrays,
    candidates: Candidates,
    mix: Mix,
    tallies: _Tallies,
) -> int:
    """Returns how many items have been touched."""
    discount, tally = candidates.popularity_discount, tallies.by_neighbours
    start, end, total, size = known.starts[user], known.starts[user + 1], 0.0, 0
    for pair in range(start, end):
        row = known.rows[pair]
        total += known.amounts[pair] * discount[rows.items[row]]
        lanes.prefetch(rows.cooccurrence.items, rows.cooccurrence.starts[row])
        lanes.prefetch(rows.cooccurrence.weights, rows.cooccurrence.starts[row])
    for pair in range(start, end):
        row = known.rows[pair]
        share = known.amounts[pair] * discount[rows.items[row]] / total
        for kind in range(2):
            near = rows.cooccurrence if kind else rows.graph
            weight = share * (mix.cooccurrence_weight if kind else mix.graph_weight)
            edges = range(np.uint64(near.starts[row]), np.uint64(near.starts[row + 1]))
            for edge in edges:
                lanes.prefetch(tally, 2 * near.items[edge])
            for edge in edges:
                item, gain = np.uint32(near.items[edge]), np.float32(weight * near.weights[edge])
                tallies.neighbours[np.uint64(size)] = item
                size += (tally[item, 0] + tally[item, 1] == 0) & (gain > 0)
                tally[item, kind] += gain
    return size


@inlined
def _add_topics(
    theta: Float64Array,
    leading: Int64Array,
    candidates: Candidates,
    mix: Mix,
    owned: Int,
    tallies: _Tallies,
) -> int:
    """Returns how many lists have been walked."""
    starts, gains, last_place, walks = candidates.starts, candidates.gains, 0.0, 0
    for at in range(-1, len(theta)):  # The leading topic first, which rules out most others.
        k = leading[0] if at < 0 else at
        # Measured past what the user may own, since those items cannot be offered.
        depth = starts[k] + owned + mix.length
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
def _place(
    item: np.uint32,
    parts: tuple[np.float32, np.float32, np.float32],
    ranks: Int32Array,
    best: tuple[Int32Array, Float64Array, Int32Array, Float32Array],
    found: int,
) -> int:
    """Put an item where it belongs among the best so far, and return how many those are."""
    (items, scores, sources, leads), at = best, found
    # By their roots, so that an item which several sources offer beats one source's favourite.
    score = float(np.sqrt(parts[0]) + np.sqrt(parts[1]) + np.sqrt(parts[2])) ** 2
    while at > 0 and (
        scores[at - 1] < score or (scores[at - 1] == score and ranks[item] < ranks[items[at - 1]])
    ):
        if at < len(items):
            items[at], scores[at] = items[at - 1], scores[at - 1]
            sources[at], leads[at] = sources[at - 1], leads[at - 1]
        at -= 1
    if at == len(items):
        return found
    is_topic, is_graph = parts[0] >= max(parts[1], parts[2]), parts[1] >= parts[2]
    sources[at] = _TOPIC if is_topic else _GRAPH if is_graph else _COOCCURRENCE
    items[at], scores[at], leads[at] = item, score, parts[0]
    return min(found + 1, len(items))


@inlined
def _choose(
    near: int,
    walks: int,
    candidates: Candidates,
    tallies: _Tallies,
    out: Recommendations,
    user: int,
) -> int:
    """Write the best of the touched items, zero their tallies, and return how many there are."""
    scores, by_topics, zero = out.scores[user], tallies.by_topics, np.float32(0)
    best, found, bar = (out.items[user], scores, out.sources[user], tallies.leads), 0, zero
    for at in range(near):
        lanes.prefetch(by_topics, tallies.neighbours[min(at + _AHEAD, near - 1)])
        item = np.uint32(tallies.neighbours[at])
        parts = by_topics[item], tallies.by_neighbours[item, 0], tallies.by_neighbours[item, 1]
        by_topics[item] = tallies.by_neighbours[item, 0] = tallies.by_neighbours[item, 1] = 0
        if 3 * (parts[0] + parts[1] + parts[2]) > bar and candidates.is_allowed[item]:
            found = _place(item, parts, candidates.id_ranks, best, found)
            bar = np.float32(scores[-1] * 0.9999)
    for walk in range(walks):
        first, end = candidates.starts[tallies.walked[walk, 0]], tallies.walked[walk, 1]
        for cell in range(np.uint64(first), np.uint64(end)):
            item = np.uint32(candidates.items[cell])
            tally, by_topics[item] = by_topics[item], 0
            if tally > bar:
                found = _place(item, (tally, zero, zero), candidates.id_ranks, best, found)
                bar = np.float32(scores[-1] * 0.9999)
    return found


@inlined
def _name_leaders(
    theta: Float64Array,
    walks: int,
    candidates: Candidates,
    tallies: _Tallies,
    out: Recommendations,
    user: int,
    found: int,
) -> None:
    """Walk the heads of the lists again, for the chosen items whose source is their topics."""
    marks, leads = tallies.by_topics, tallies.leads
    for rank in range(found):
        if out.sources[user, rank] == _TOPIC:
            marks[out.items[user, rank]] = rank + 1
            leads[rank] *= np.float32(0.99 / walks)  # Some topic adds more than that.
        else:
            leads[rank] = np.inf
    for share in (0.25, 0.0):  # The very heads settle most, and so shorten the second walk.
        least = np.inf
        for rank in range(found):
            least = min(least, leads[rank])
        for walk in range(walks):
            k = tallies.walked[walk, 0]
            for cell in range(np.uint64(candidates.starts[k]), np.uint64(tallies.walked[walk, 1])):
                gain = np.float32(theta[k] * candidates.gains[cell])
                if gain <= least * max(1.0, share * walks):
                    break
                rank = int(marks[np.uint32(candidates.items[cell])]) - 1
                if rank >= 0 and gain > leads[rank]:
                    leads[rank], out.leaders[user, rank] = gain, k
    for rank in range(found):
        marks[out.items[user, rank]] = 0


@inlined
def _fill_with_popular(
    marks: Float32Array, candidates: Candidates, out: Recommendations, user: int, found: int
) -> None:
    items, chosen = out.items[user], found
    below = out.scores[user, found - 1] if found else 1.0
    for rank in range(chosen):
        marks[items[rank]] = _BARRED
    for place in range(len(candidates.popular)):
        if found == len(items):
            break
        if marks[candidates.popular[place]] == 0:
            items[found], out.sources[user, found] = candidates.popular[place], _POPULAR
            out.scores[user, found] = below * candidates.popularity[place]
            found += 1
    for rank in range(chosen):
        marks[items[rank]] = 0
