"""The passes over the examples by which a boosted tree is grown, one level at a time."""

import numpy as np

from urnlda.kernels.arrays import BoolArray, Float64Array, Int64Array
from urnlda.kernels.jit import hot_kernel


@hot_kernel
def add_to_histograms(
    bins: np.ndarray,
    nodes: Int64Array,
    slopes: Float64Array,
    is_wanted: BoolArray,
    out: Float64Array,
) -> None:
    """Add up the two `slopes` and the number of the examples whose node is wanted.

    `bins` are (examples, features), and `out` is (nodes, features, bins, 3).
    """
    for example in range(len(nodes)):
        if is_wanted[nodes[example]]:
            own, first, second = out[nodes[example]], slopes[example, 0], slopes[example, 1]
            for feature in range(bins.shape[1]):
                at = bins[example, feature]
                own[feature, at, 0] += first
                own[feature, at, 1] += second
                own[feature, at, 2] += 1


@hot_kernel
def descend(bins: np.ndarray, features: Int64Array, cuts: Int64Array, nodes: Int64Array) -> None:
    """Move each example from its node to one of the next level, by that node's feature and cut."""
    for example in range(len(nodes)):
        node = nodes[example]
        nodes[example] = 2 * node + (bins[example, features[node]] > cuts[node])
