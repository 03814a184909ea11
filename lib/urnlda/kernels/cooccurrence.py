"""The items that share users with an item, where a user with a long basket counts for less."""

import math

import numpy as np

from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.fold_in import largest
from urnlda.kernels.jit import kernel
from urnlda.kernels.recommend import NeighbourRows
from urnlda.kernels.users import UserBlock

POPULARITY_POWER = 0.3
_LONGEST_BASKET = 1000  # A longer one says next to nothing of any pair, at a great cost.
_USERS_AN_ITEM = 1000


def shared_user_neighbours(block: UserBlock, wanted: Int64Array, count: int) -> NeighbourRows:
    """For the rows `wanted` of `block.items`. The block has one token for each pair."""
    by_item = np.argsort(block.rows, kind="stable")
    users = np.repeat(np.arange(len(block.keys), dtype=np.int32), np.diff(block.starts))[by_item]
    starts = np.append(0, np.cumsum(np.bincount(block.rows)))
    return _neighbours(block, starts, users, wanted, count)


@kernel
def _neighbours(
    block: UserBlock, starts: Int64Array, users: np.ndarray, wanted: Int64Array, count: int
) -> NeighbourRows:
    rows = len(block.items)
    damping = np.array([math.pow(n, -POPULARITY_POWER) for n in np.diff(starts)])
    tallies, touched = np.zeros((rows, 2), np.float32), np.empty(rows + 1, np.uint32)
    ends, size = np.zeros(len(wanted) + 1, np.int64), 0
    items, weights = (
        np.empty(len(wanted) * count, np.int32),
        np.empty(len(wanted) * count, np.float32),
    )
    for index, row in enumerate(wanted):
        seen = 0
        for user in users[starts[row] : min(starts[row + 1], starts[row] + _USERS_AN_ITEM)]:
            basket = block.rows[block.starts[user] : block.starts[user + 1]]
            if len(basket) <= _LONGEST_BASKET:
                part = np.float32(1 / math.sqrt(len(basket)))
                for other in basket:
                    touched[seen] = other
                    seen += tallies[other, 1] == 0
                    tallies[other, 0] += part
                    tallies[other, 1] += np.float32(1)
        values, shared = np.empty(seen), 0
        for other in touched[:seen]:
            # A pair that only one user has would put that user's basket into the model.
            if tallies[other, 1] > 1 and other != row:
                touched[shared], values[shared] = other, tallies[other, 0] * damping[other]
                shared += 1
            tallies[other] = 0
        best = largest(values[:shared], count)
        sharp = np.square(np.square(values[best]))
        items[size : size + len(best)] = block.items[touched[best]]
        weights[size : size + len(best)] = sharp / sharp.sum()
        size = ends[index + 1] = size + len(best)
    return NeighbourRows(ends, items[:size], weights[:size])
