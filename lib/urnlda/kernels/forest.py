"""Boosted trees of depth 4, as flat arrays, walked for sixteen candidates at a time."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels import lanes
from urnlda.kernels.arrays import Float32Array, Int32Array
from urnlda.kernels.jit import hot_kernel, inlined
from urnlda.kernels.lanes import WIDE

DEPTH = 4
SPLITS, LEAVES = 2**DEPTH - 1, 2**DEPTH


class Forest(NamedTuple):
    """Complete trees, as flat arrays.

    Split n leads to 2n + 1 up to its threshold, and else to 2n + 2.
    """

    features: Int32Array  # (trees, SPLITS)
    thresholds: Float32Array  # (trees, SPLITS)
    leaves: Float32Array  # (trees, LEAVES)


def no_forest() -> Forest:
    splits = 0, SPLITS
    return Forest(
        np.empty(splits, np.int32), np.empty(splits, np.float32), np.empty((0, LEAVES), np.float32)
    )


@inlined
def _split(
    forest: Forest,
    tree: int,
    node: int,
    rows: Float32Array,
    at: tuple[int, int],
    low: object,
    high: object,
) -> object:
    values = lanes.load_wide(rows, forest.features[tree, node] * at[0] + at[1])
    return lanes.pick(values, forest.thresholds[tree, node], low, high)


@inlined
def _two_leaves(
    forest: Forest, tree: int, node: int, rows: Float32Array, at: tuple[int, int]
) -> object:
    first = 2 * node + 1 - SPLITS
    low, high = (
        lanes.full_wide(forest.leaves[tree, first]),
        lanes.full_wide(forest.leaves[tree, first + 1]),
    )
    return _split(forest, tree, node, rows, at, low, high)


@inlined
def _four_leaves(
    forest: Forest, tree: int, node: int, rows: Float32Array, at: tuple[int, int]
) -> object:
    low = _two_leaves(forest, tree, 2 * node + 1, rows, at)
    return _split(
        forest, tree, node, rows, at, low, _two_leaves(forest, tree, 2 * node + 2, rows, at)
    )


@inlined
def _eight_leaves(
    forest: Forest, tree: int, node: int, rows: Float32Array, at: tuple[int, int]
) -> object:
    low = _four_leaves(forest, tree, 2 * node + 1, rows, at)
    return _split(
        forest, tree, node, rows, at, low, _four_leaves(forest, tree, 2 * node + 2, rows, at)
    )


@hot_kernel
def sum_trees(forest: Forest, rows: Float32Array, first: int, end: int, sums: Float32Array) -> None:
    """Sum the trees for the candidates from `first` up to `end`, or up to WIDE past it.

    `rows` has one row of `len(sums)` values for each feature, end to end.
    """
    for place in range(first, end, WIDE):
        lanes.store(sums, place, lanes.full_wide(0))
    for tree in range(len(forest.leaves)):
        for place in range(first, end, WIDE):
            at = len(sums), place
            low, high = (
                _eight_leaves(forest, tree, 1, rows, at),
                _eight_leaves(forest, tree, 2, rows, at),
            )
            leaf = _split(forest, tree, 0, rows, at, low, high)
            lanes.store(
                sums,
                place,
                lanes.add_product(lanes.load_wide(sums, place), leaf, lanes.full_wide(1)),
            )
