"""The largest entries of each row of a product of two sparse matrices."""

import numpy as np

from urnlda.kernels.arrays import Float32Array, Int32Array, Int64Array
from urnlda.kernels.jit import kernel

SparseRows = tuple[Int64Array, Int32Array, Float32Array]
"""Where each row's cells begin, and each cell's column and value."""
EdgeList = tuple[Int64Array, Int64Array, Float32Array]
"""Each edge's src, dst and weight, by src and then by falling weight."""


@kernel
def best_products(
    left: SparseRows, right: SparseRows, first: int, end: int, count: int
) -> EdgeList:
    """Return the `count` best columns of each row from `first` up to `end`, less the diagonal.

    The product is square. Of equal columns, the first to be reached is kept.
    """
    starts, terms, values = left
    term_starts, columns, weights = right
    sums, touched = np.zeros(len(starts), np.float32), np.empty(len(starts), np.int64)
    room, size = (end - first) * count + 1, 0
    src, dst, weight = (
        np.empty(room, np.int64),
        np.empty(room, np.int64),
        np.empty(room, np.float32),
    )
    for row in range(first, end):
        reached, top = 0, size
        for cell in range(starts[row], starts[row + 1]):
            for at in range(term_starts[terms[cell]], term_starts[terms[cell] + 1]):
                touched[reached] = columns[at]
                reached += sums[columns[at]] == 0
                sums[columns[at]] += values[cell] * weights[at]
        for column in touched[:reached]:
            value, at = sums[column], size
            sums[column] = 0
            if column != row:
                while at > top and weight[at - 1] < value:
                    dst[at], weight[at] = dst[at - 1], weight[at - 1]
                    at -= 1
                dst[at], weight[at] = column, value
                size = min(size + 1, top + count)
        src[top:size] = row
    return src[:size], dst[:size], weight[:size]
