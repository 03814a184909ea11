"""Gradient boosting of the complete trees that the kernels walk.

A library's trees would have to be read from its private arrays. These also take no threads of
their own, so their sums are the same on any machine.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from urnlda.kernels.forest import DEPTH, LEAVES, SPLITS, Forest
from urnlda.kernels.histograms import add_to_histograms, descend

_TREES, _LEARNING_RATE = 60, 0.15
_BINS = 64  # of a feature's values
_SHRINKAGE = 20.0  # of a leaf's value, beside the loss's second derivative
_LEAST_IN_A_LEAF = 100
_LEAST_TAKEN = 30  # examples of each kind
_RISING = (
    *("topic", "graph", "close", "walk", "recent_walk", "best_close", "topic_of_best"),
    *("close_of_best", "walk_of_best", "mix_of_best", "habit", "recent_habit"),
)
"""More of any of these never lowers a score."""


class Examples(NamedTuple):
    features: Float32Array  # (examples, inputs)
    is_taken: BoolArray
    kept_share: float  # of the candidates that were not taken


def _thresholds(column: Float32Array) -> Float32Array:
    """Return the upper end of each bin. No value passes the last."""
    ends = np.unique(np.sort(column)[np.arange(1, _BINS) * len(column) // _BINS])
    return np.pad(ends, (0, _BINS - len(ends)), constant_values=np.finfo(np.float32).max)


def _best_splits(
    sums: Float64Array, bounds: Float64Array, is_rising: BoolArray
) -> tuple[Int64Array, Int64Array, Float64Array]:
    """Return each node's feature, its cut, and (nodes, 2) values of its children.

    `sums` are as `add_to_histograms` leaves them, and `bounds` (nodes, 2) limit the values. A cut
    at the last bin leaves a node whole.
    """
    below = sums.cumsum(axis=2)
    slopes, curvatures, sizes = np.moveaxis(np.stack([below, below[:, :, -1:] - below]), -1, 0)
    values = (-slopes / (curvatures + _SHRINKAGE)).clip(*bounds.T[:, :, None, None])
    losses = (values * (2 * slopes + (curvatures + _SHRINKAGE) * values)).sum(axis=0)
    falls = is_rising[:, None] & (values[0] > values[1])
    losses[..., :-1][(falls | (sizes.min(axis=0) < _LEAST_IN_A_LEAF))[..., :-1]] = np.inf
    values[1, ..., -1] = values[0, ..., -1]
    features, cuts = np.divmod(losses.reshape(len(sums), -1).argmin(axis=1), _BINS)
    return features, cuts, values[:, np.arange(len(sums)), features, cuts].T


def _grow(
    bins: np.ndarray, slopes: Float64Array, is_rising: BoolArray
) -> tuple[Int64Array, Int64Array, Float64Array, Int64Array]:
    """Grow one tree. Return its splits' features and cuts, its leaves, and each example's leaf."""
    nodes, sums = np.zeros(len(bins), np.int64), np.zeros((1, len(is_rising), _BINS, 3))
    add_to_histograms(bins, nodes, slopes, np.ones(1, bool), sums)
    bounds, splits = np.array([[-np.inf, np.inf]]), []
    for level in range(1, DEPTH + 1):
        features, cuts, values = _best_splits(sums, bounds, is_rising)
        splits.append((features, cuts))
        descend(bins, features, cuts, nodes)
        # Under a split on a rising feature, every value on the left stays below all on the right.
        bounds, rises = bounds.repeat(2, axis=0), is_rising[features] & (cuts < _BINS - 1)
        bounds[::2][rises, 1] = bounds[1::2][rises, 0] = values.mean(axis=1)[rises]
        if level < DEPTH:
            sums = _sums_of_children(bins, nodes, slopes, sums)
    features, cuts = np.hstack(splits)
    return features, cuts, values.ravel(), nodes


def _sums_of_children(
    bins: np.ndarray, nodes: Int64Array, slopes: Float64Array, parents: Float64Array
) -> Float64Array:
    """Add up the smaller of each two children. The other has the rest of their parent's sums."""
    sizes = np.bincount(nodes, minlength=2 * len(parents)).reshape(-1, 2)
    is_smaller = (np.arange(2) == sizes.argmin(axis=1)[:, None]).ravel()
    sums = np.zeros((len(is_smaller), *parents.shape[1:]))
    add_to_histograms(bins, nodes, slopes, is_smaller, sums)
    sums[~is_smaller] = parents - sums[is_smaller]
    return sums


def learn_forest(examples: Examples, inputs: Sequence[str]) -> Forest:
    """Learn the log-odds that a candidate is taken. Too few examples give the same for all."""
    columns, is_taken, kept_share = examples
    taken, others = int(is_taken.sum()), int((~is_taken).sum())
    trees = _TREES if min(taken, others) >= _LEAST_TAKEN else 1
    forest = Forest(
        np.zeros((trees, SPLITS), np.int32),
        np.zeros((trees, SPLITS), np.float32),
        np.zeros((trees, LEAVES), np.float32),
    )
    usual = math.log((taken + 0.01) / (others + 1))
    forest.leaves[0] = usual + math.log(kept_share)
    if trees == 1:
        return forest
    ends = np.array([_thresholds(column) for column in columns.T])
    bins = np.column_stack(list(map(np.searchsorted, ends[:, :-1], columns.T))).astype(
        np.uint8, order="C"
    )
    is_rising, log_odds = np.isin(inputs, _RISING), np.full(len(is_taken), usual)
    for tree in range(trees):
        chances = expit(log_odds)
        slopes = np.column_stack([chances - is_taken, chances * (1 - chances)])
        features, cuts, leaves, reached = _grow(bins, slopes, is_rising)
        forest.features[tree], forest.thresholds[tree] = features, ends[features, cuts]
        forest.leaves[tree] += _LEARNING_RATE * leaves
        log_odds += _LEARNING_RATE * leaves[reached]
    return forest


def mean_forest(forests: Sequence[Forest]) -> Forest:
    features, thresholds, leaves = map(np.concatenate, zip(*forests, strict=True))
    return Forest(features, thresholds, leaves / np.float32(len(forests)))
