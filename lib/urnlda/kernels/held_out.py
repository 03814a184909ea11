"""How well a model completes each user: the chance of held-out items, and recall."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.fold_in import Histories, ItemRows, TopicArrays, fold_in, largest
from urnlda.kernels.jit import kernel

RECALL_AT = 20
# A topic's list is followed until its items add less than this share of the user's best score.
_NEGLIGIBLE = 1e-4


class TopLists(NamedTuple):
    """The head of each topic's ranking."""

    starts: Int64Array  # (topics + 1,)
    places: Int64Array  # (cells,) into `items`
    probabilities: Float64Array  # (cells,) falling within a topic
    items: Int64Array  # (distinct items,) rising


@kernel
def held_out_chances(
    known: Histories, held: Histories, rows: ItemRows, model: TopicArrays, cap: float
) -> Float64Array:
    """(held-out pairs,) p(item | the user's known items)."""
    chances = np.empty(len(held.rows))
    for user in range(len(known.starts) - 1):
        if held.starts[user] == held.starts[user + 1]:
            continue
        theta = fold_in(known, user, rows, model, cap)
        unlisted = (theta * model.floor).sum()
        for pair in range(held.starts[user], held.starts[user + 1]):
            chances[pair], row = unlisted, held.rows[pair]
            for cell in range(rows.starts[row], rows.starts[row + 1]):
                k = rows.topics[cell]
                listed = (rows.counts[cell] + model.beta) * model.scale[k]
                chances[pair] += theta[k] * (listed - model.floor[k])
    return chances


@kernel
def best_items(
    theta: Float64Array,
    floor: Float64Array,
    lists: TopLists,
    owned: Int64Array,
    scores: Float64Array,
) -> Int64Array:
    """The RECALL_AT likeliest items that are not `owned`. `scores` is zeros, one for each item."""
    best = 0.0
    for k in range(len(theta)):
        if lists.starts[k] < lists.starts[k + 1]:
            # Measured past what the user may own, since those items cannot be offered.
            depth = min(lists.starts[k] + len(owned) + RECALL_AT, lists.starts[k + 1] - 1)
            best = max(best, theta[k] * lists.probabilities[depth])
    touched, size = np.empty(len(scores) + 1, np.int64), 0
    for k in range(len(theta)):
        for cell in range(lists.starts[k], lists.starts[k + 1]):
            gain = theta[k] * (lists.probabilities[cell] - floor[k])
            if gain <= _NEGLIGIBLE * best:
                break
            touched[size] = lists.places[cell]
            size += scores[lists.places[cell]] == 0
            scores[lists.places[cell]] += gain
    for item in owned:
        place = np.searchsorted(lists.items, item)
        if place < len(scores) and lists.items[place] == item:
            scores[place] = 0
    places = touched[:size]
    chosen = places[largest(scores[places], RECALL_AT)]
    chosen = chosen[scores[chosen] > 0]
    scores[places] = 0
    return lists.items[chosen]
