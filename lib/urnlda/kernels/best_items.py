"""A user's profile and best items: by the fixed mix of the sources, or by a learnt ranking."""

import math
from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array, Int32Array, Int64Array
from urnlda.kernels.caps import admit, clear_taken
from urnlda.kernels.features import FEATURES, fill_features, fill_habits
from urnlda.kernels.fold_in import (
    ItemRows,
    TopicArrays,
    Workspace,
    fill_largest,
    fold_in_user,
    workspace,
)
from urnlda.kernels.forest import Forest, no_forest, sum_trees
from urnlda.kernels.jit import hot_kernel, inlined
from urnlda.kernels.lanes import WIDE
from urnlda.kernels.profile_details import ProfileDetails, fill_details, no_details
from urnlda.kernels.reasons import POPULAR, ReasonBuffers, Reasons, fill_reasons, reason_buffers
from urnlda.kernels.recent import fill_recent
from urnlda.kernels.shortlist import (
    OWN,
    Candidates,
    Heap,
    Mix,
    ModelArrays,
    NeighbourRows,
    Tallies,
    Users,
    add_neighbours,
    add_topics,
    fetch_neighbours,
    fill_shortlist,
    key_of,
    replace_worst,
    score_of,
    slot_of,
    tallies_for,
)

_BEST_SELLERS = 20  # that join every shortlist, where items have trends


class Forests(NamedTuple):
    """A learnt ranking's forests. Each gives the log-odds that a user takes an item."""

    new: Forest
    repeats: Forest


class WantedOutputs(NamedTuple):
    """What is wanted of each user, beside the list."""

    is_shown: BoolArray  # (topics,) whether a profile may have the topic
    leading: int  # topics in a profile
    features: bool = False
    details: ProfileDetails | None = None  # to be filled


class Recommendations(NamedTuple):
    """Each user's profile and list, from the best. A short list ends in items of -1."""

    topics: Int64Array  # (users, leading) positions
    weights: Float64Array  # (users, leading)
    items: Int32Array  # (users, length)
    scores: Float64Array  # (users, length)
    sources: Int32Array  # (users, length) these three as in `Reasons`
    leaders: Int32Array
    because: Int32Array
    shortlists: Int32Array  # (users, room) the items, and then -1, if features are asked for
    features: Float32Array  # (users, features, room) likewise


class _Lists(NamedTuple):
    new: Heap
    own: Heap
    best: Heap
    slots: Int32Array  # (room,) the shortlist: new items, and then the user's own
    sums: Float32Array  # (room,)
    shown: Float64Array  # (topics,) theta, and -1 for a hidden topic


def best_items(
    users: Users,
    rows: tuple[Int64Array, ItemRows, NeighbourRows, NeighbourRows],
    model: TopicArrays,
    cap: float,
    candidates: Candidates,
    mix: Mix,
    forests: Forests | None = None,
    asked: WantedOutputs | None = None,
) -> Recommendations:
    """Find each user's profile and list. `forests` are for a mix that has a shortlist."""
    count, topics, arrays = len(users.histories.starts) - 1, len(model.alpha), ModelArrays(*rows)
    asked = asked or WantedOutputs(np.ones(topics, bool), 1)
    leading, best = (count, min(asked.leading, asked.is_shown.sum())), (count, mix.length)
    ranked = max(mix.length, mix.depth)
    new, own = max(mix.shortlist, ranked), max(mix.shortlist, ranked) * mix.allow_repeats
    room, kept = new + own + _BEST_SELLERS + 2 * WIDE, count if asked.features else 1
    found = Recommendations(
        np.empty(leading, np.int64),
        np.empty(leading),
        np.full(best, -1, np.int32),
        np.zeros(best),
        np.full(best, POPULAR, np.int32),
        np.full(best, -1, np.int32),
        np.full(best, -1, np.int32),
        np.full((kept, room), -1, np.int32),
        np.zeros((kept, len(FEATURES) + candidates.facts.shape[1], room), np.float32),
    )
    heaps = [Heap(np.empty(n, np.int64), np.empty(n, np.int32)) for n in (new, own, ranked)]
    lists = _Lists._make(
        (*heaps, np.empty(room, np.int32), np.empty(room, np.float32), np.empty(topics))
    )
    work = workspace(users.histories, arrays.topics, model), tallies_for(arrays, candidates)
    rules = candidates, mix, forests or Forests(no_forest(), no_forest()), asked.is_shown
    buffers, flat = reason_buffers(mix.length, topics), found.features.reshape(kept, -1)
    _fill_best_items(
        users,
        arrays,
        model,
        cap,
        *rules,
        *work,
        lists,
        buffers,
        flat,
        asked.details or no_details(),
        found,
    )
    return found


@hot_kernel
def _fill_best_items(
    users: Users,
    rows: ModelArrays,
    model: TopicArrays,
    cap: float,
    candidates: Candidates,
    mix: Mix,
    forests: Forests,
    is_shown: BoolArray,
    work: Workspace,
    tallies: Tallies,
    lists: _Lists,
    buffers: ReasonBuffers,
    flat_features: Float32Array,
    details: ProfileDetails,
    out: Recommendations,
) -> None:
    known, theta = users.histories, work.theta
    for user in range(len(known.starts) - 1):
        start, end = known.starts[user], known.starts[user + 1]
        if mix.length:
            fetch_neighbours(known.rows[start:end], rows.cooccurrence)
        fold_in_user(known, user, rows.topics, model, cap, work)
        for k in range(len(theta)):
            lists.shown[k] = theta[k] if is_shown[k] else -1
        for rank in range(fill_largest(lists.shown, out.topics[user])):
            out.weights[user, rank] = theta[out.topics[user, rank]]
        fill_details(known, user, rows.topics, model, cap, theta, details)
        if len(details.recent.topics):
            fill_recent(
                known,
                user,
                model,
                cap,
                work,
                out.topics[user],
                is_shown,
                details.theme_of,
                details.attribution.pair_topics,
                details.recent,
            )
        if not mix.length:
            continue
        used, found = add_neighbours(users, user, rows, candidates, mix, tallies), 0
        if end > start and mix.is_personal:
            walks = add_topics(theta, out.topics[user, 0], candidates, mix, end - start, tallies)
            first = lists.new if mix.shortlist else lists.best
            used = fill_shortlist(used, walks, candidates, mix, tallies, first)
            if mix.shortlist:
                used, new = _gather_new(used, candidates, tallies, lists)
                size, at = new, min(user, len(out.features) - 1)
                if mix.allow_repeats:
                    fill_habits(users, user, rows, candidates, tallies, lists.own)
                    size = _append(lists.own, lists.slots, new)
                slots = lists.slots[:size]
                fill_features(users, user, rows, candidates, tallies, slots, out.features[at])
                sum_trees(forests.new, flat_features[at], 0, new, lists.sums)
                sum_trees(forests.repeats, flat_features[at], new, size, lists.sums)
                _keep_likeliest(size, candidates, tallies, lists, out.shortlists[at])
            found = _write_best(
                lists.best, candidates, mix, tallies, out.items[user], out.scores[user]
            )
            reasons = Reasons(out.sources[user], out.leaders[user], out.because[user])
            chosen = lists.best.values[:found]
            fill_reasons(
                users,
                user,
                rows,
                model,
                work,
                candidates,
                tallies,
                walks,
                chosen,
                buffers,
                reasons,
            )
        if found < mix.length:
            _fill_with_popular(tallies, candidates, out.items[user], out.scores[user], found)
        clear_taken(candidates.caps, tallies.taken, out.items[user])
        for slot in range(1, used + 1):
            tallies.slots[np.uint32(tallies.items[slot])] = 0


@inlined
def _append(heap: Heap, slots: Int32Array, size: int) -> int:
    for at in range(len(heap.keys)):
        slots[size] = heap.values[at]
        size += heap.keys[at] > 0
    return size


@inlined
def _gather_new(
    used: int, candidates: Candidates, tallies: Tallies, lists: _Lists
) -> tuple[int, int]:
    """Shortlist new items, and return how many slots are used and how many items are listed."""
    size, marks = _append(lists.new, lists.slots, 0), tallies.by_topics
    if len(candidates.boosts):
        for at in range(size):
            marks[tallies.items[lists.slots[at]]] = 1
        for item in candidates.popular[:_BEST_SELLERS]:
            slot, used = slot_of(tallies, np.uint32(item), used)
            lists.slots[size] = slot
            size += (marks[item] == 0) & (tallies.pairs[slot, OWN] == -1)
        for at in range(size):
            marks[tallies.items[lists.slots[at]]] = 0
    return used, size


@inlined
def _keep_likeliest(
    size: int, candidates: Candidates, tallies: Tallies, lists: _Lists, shortlist: Int32Array
) -> None:
    best = lists.best
    for at in range(len(best.keys)):
        best.keys[at] = 0
    for at in range(size):
        shortlist[at] = item = tallies.items[lists.slots[at]]
        chance = 1 / (1 + math.exp(min(-lists.sums[at], 60.0)))
        if len(candidates.novelty):
            chance *= candidates.novelty[item] ** 2
        key = key_of(chance, candidates.id_ranks[item])
        if key > best.keys[0]:
            replace_worst(best, len(best.keys), key, np.int64(lists.slots[at]))


@inlined
def _write_best(
    best: Heap,
    candidates: Candidates,
    mix: Mix,
    tallies: Tallies,
    items: Int32Array,
    scores: Float64Array,
) -> int:
    """Write the heap's best items that the caps admit, and return how many they are.

    Their slots are left at the start of `best.values`.
    """
    for last in range(len(best.keys) - 1, -1, -1):
        key, slot = best.keys[0], best.values[0]
        replace_worst(best, last, best.keys[last], np.int64(best.values[last]))
        best.keys[last], best.values[last] = key, slot
    found = 0
    for at in range(len(best.keys)):
        if best.keys[at] == 0 or found == len(items):
            break
        slot, score = best.values[at], float(score_of(best.keys[at]))
        if admit(candidates.caps, tallies.taken, tallies.items[slot]):
            items[found], scores[found] = tallies.items[slot], score if mix.shortlist else score**2
            best.values[found] = slot
            found += 1
    return found


@inlined
def _fill_with_popular(
    tallies: Tallies, candidates: Candidates, items: Int32Array, scores: Float64Array, found: int
) -> None:
    marks, chosen, below = tallies.by_topics, found, scores[found - 1] if found else 1.0
    for rank in range(chosen):
        marks[items[rank]] = 1
    for place in range(len(candidates.popular)):
        if found == len(items):
            break
        item = candidates.popular[place]
        slot = tallies.slots[item]
        is_open = marks[item] == 0 and (slot == 0 or tallies.pairs[slot, OWN] >= -1)
        if is_open and admit(candidates.caps, tallies.taken, item):
            items[found], scores[found] = item, below * candidates.popularity[place]
            found += 1
    for rank in range(chosen):
        marks[items[rank]] = 0
