"""What a learnt ranking is told of each item on a user's shortlist.

A stored ranker depends on the meaning of each, so none may change within a format.
"""

import numpy as np

from urnlda.kernels.arrays import Float32Array, Int32Array
from urnlda.kernels.jit import hot_kernel, inlined
from urnlda.kernels.shortlist import (
    BARRED,
    BEST_CLOSE,
    CLOSE,
    GRAPH,
    OWN,
    RECENT,
    SUPPORT,
    TOPIC,
    WALK,
    Candidates,
    Heap,
    ModelArrays,
    Tallies,
    Users,
    key_of,
    newest_age,
    replace_worst,
)

FEATURES = (
    *("topic", "graph", "close", "walk", "recent_walk", "supporters", "best_close"),
    *("topic_of_best", "close_of_best", "walk_of_best", "mix_of_best", "topic_lift", "walk_lift"),
    *("user_items", "user_popularity", "user_idle_days", "user_repeat_share"),
    *("habit", "recent_habit", "days_taken", "days_since", "overdue", "amount"),
)
"""After these come the columns of `Candidates.facts`, of which the first is popularity."""
HABIT_HALF_LIFE, _RECENT_HALF_LIFE = 90.0, 20.0  # days
_FACTS = len(FEATURES)
_FIRST_OF_OWN = FEATURES.index("habit")
_TINY = np.float32(1e-20)


@inlined
def _habit(users: Users, pair: int, half_life: float) -> float:
    first, end = users.age_starts[pair], users.age_starts[pair + 1]
    total = 0.0 if end > first else 1.0
    for at in range(first, end):
        total += 0.5 ** (users.ages[at] / half_life)
    return total


@hot_kernel
def fill_habits(
    users: Users, user: int, rows: ModelArrays, candidates: Candidates, tallies: Tallies, heap: Heap
) -> None:
    """Keep the slots of the user's own items that have been taken most, and most lately."""
    known, size = users.histories, len(heap.keys)
    for at in range(size):
        heap.keys[at] = 0
    for pair in range(known.starts[user], known.starts[user + 1]):
        item = rows.items[known.rows[pair]]
        slot = tallies.slots[item]
        if candidates.is_allowed[item] and tallies.pairs[slot, OWN] != BARRED:
            habit = _habit(users, pair, HABIT_HALF_LIFE) + 1e-20
            key = key_of(habit, candidates.id_ranks[item])
            if key > heap.keys[0]:
                replace_worst(heap, size, key, slot)


@hot_kernel
def fill_features(
    users: Users,
    user: int,
    rows: ModelArrays,
    candidates: Candidates,
    tallies: Tallies,
    slots: Int32Array,
    out: Float32Array,
) -> None:
    """`out` is (features, at least as many as `slots`)."""
    known, parts, facts = users.histories, tallies.parts, candidates.facts
    start, end = known.starts[user], known.starts[user + 1]
    popularity, idle, repeats = 0.0, 1 << 30, 0
    for pair in range(start, end):
        popularity += np.sqrt(facts[rows.items[known.rows[pair]], 0])
        idle = min(idle, newest_age(users, pair))
        repeats += users.age_starts[pair + 1] - users.age_starts[pair] > 1
    topic = close = walk = mixed = _TINY
    for at in range(len(slots)):
        slot = slots[at]
        roots = np.sqrt(parts[slot, TOPIC]) + np.sqrt(parts[slot, GRAPH])
        out[10, at] = roots + np.sqrt(np.float32(0.5) * parts[slot, CLOSE] + parts[slot, WALK])
        if tallies.pairs[slot, OWN] < 0:  # So a new item scores the same with and without repeats.
            topic, close = max(topic, parts[slot, TOPIC]), max(close, parts[slot, CLOSE])
            walk, mixed = max(walk, parts[slot, WALK]), max(mixed, out[10, at])
    for at in range(len(slots)):
        slot = slots[at]
        item, own = tallies.items[slot], tallies.pairs[slot, OWN]
        out[0, at], out[1, at] = parts[slot, TOPIC], parts[slot, GRAPH]
        out[2, at], out[3, at] = parts[slot, CLOSE], parts[slot, WALK]
        out[4, at], out[5, at] = parts[slot, RECENT], parts[slot, SUPPORT] / (end - start)
        out[6, at], out[7, at] = parts[slot, BEST_CLOSE], parts[slot, TOPIC] / topic
        out[8, at], out[9, at] = parts[slot, CLOSE] / close, parts[slot, WALK] / walk
        out[10, at] /= mixed
        out[11, at] = parts[slot, TOPIC] / facts[item, 0]
        out[12, at] = parts[slot, WALK] / facts[item, 0]
        out[13, at], out[14, at] = end - start, popularity / (end - start)
        out[15, at], out[16, at] = idle, repeats / (end - start)
        for feature in range(_FIRST_OF_OWN, _FACTS):
            out[feature, at] = 0
        if own >= 0:
            pair = start + own
            days, since = (
                users.age_starts[pair + 1] - users.age_starts[pair],
                newest_age(users, pair),
            )
            out[17, at] = _habit(users, pair, HABIT_HALF_LIFE)
            out[18, at] = _habit(users, pair, _RECENT_HALF_LIFE)
            out[19, at], out[20, at], out[22, at] = max(days, 1), since, known.amounts[pair]
            if days > 1:  # in its usual gaps
                gaps = users.ages[users.age_starts[pair]] - since
                out[21, at] = (since + 1) * (days - 1) / (gaps + 1)
        for fact in range(facts.shape[1]):
            out[_FACTS + fact, at] = facts[item, fact]
