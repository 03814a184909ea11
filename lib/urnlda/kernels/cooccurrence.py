"""The items that share users with an item, where a user with a long basket counts for less."""

import math

import numpy as np

from urnlda.kernels.arrays import Float32Array, Float64Array, Int32Array, Int64Array, UInt32Array
from urnlda.kernels.fold_in import fill_largest
from urnlda.kernels.jit import hot_kernel
from urnlda.kernels.keys import grouped, owners
from urnlda.kernels.recommend import NeighbourRows
from urnlda.kernels.users import UserBlock

POPULARITY_POWER = 0.3
LONGEST_BASKET = 1000  # A longer one says next to nothing of any pair, at a great cost.
USERS_PER_ITEM = 1000


def shared_user_neighbours(
    block: UserBlock, wanted: Int64Array, count: int, least_users: int
) -> NeighbourRows:
    """For the rows `wanted` of `block.items`, the others that `least_users` have along with it.

    An edge weighs the sum of 1 / sqrt(basket) over those users, over the other item's users to
    POPULARITY_POWER. The block has one token for each pair.
    """
    rows, (starts, order) = len(block.items), grouped(block.rows, len(block.items))
    # By Python's power, since numpy's depends on the processor.
    sizes, places = np.unique(np.diff(starts), return_inverse=True)
    damping = np.array([math.pow(max(n, 1), -POPULARITY_POWER) for n in sizes.tolist()])[places]
    room = len(wanted) * count
    out = NeighbourRows(
        np.zeros(len(wanted) + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
    )
    work = np.zeros((rows, 2), np.float32), np.empty(rows + 1, np.uint32), np.empty(rows)
    users = starts, owners(block.starts)[order]
    _neighbours(block, users, damping, wanted, least_users, work, np.empty(count, np.int64), out)
    size = out.starts[-1]
    return NeighbourRows(out.starts, out.items[:size].copy(), out.weights[:size].copy())


@hot_kernel
def _neighbours(
    block: UserBlock,
    by_item: tuple[Int64Array, Int32Array],
    damping: Float64Array,
    wanted: Int64Array,
    least_users: int,
    work: tuple[Float32Array, UInt32Array, Float64Array],
    best: Int64Array,
    out: NeighbourRows,
) -> None:
    (starts, users), (tallies, touched, values), size = by_item, work, 0
    for index in range(len(wanted)):
        row, seen = wanted[index], 0
        for at in range(starts[row], min(starts[row + 1], starts[row] + USERS_PER_ITEM)):
            first, end = block.starts[users[at]], block.starts[users[at] + 1]
            if end - first <= LONGEST_BASKET:
                part = np.float32(1 / math.sqrt(end - first))
                for token in range(first, end):
                    touched[np.uint64(seen)] = other = block.rows[np.uint64(token)]
                    seen += tallies[other, 1] == 0
                    tallies[other, 0] += part
                    tallies[other, 1] += np.float32(1)
        shared = 0
        for at in range(seen):
            other = touched[at]
            if tallies[other, 1] >= least_users and other != row:
                touched[shared], values[shared] = other, tallies[other, 0] * damping[other]
                shared += 1
            tallies[other, 0] = tallies[other, 1] = 0
        for rank in range(fill_largest(values[:shared], best)):
            out.items[size] = block.items[touched[best[rank]]]
            out.weights[size] = values[best[rank]]
            size += 1
        out.starts[index + 1] = size
