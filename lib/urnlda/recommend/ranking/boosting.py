"""Boosted trees from scikit-learn, as the plain arrays that the kernels walk."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from urnlda.kernels.arrays import BoolArray, Float32Array
from urnlda.kernels.forest import DEPTH, LEAVES, SPLITS, Forest

_TREES, _LEARNING_RATE = 60, 0.15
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


def _blank(trees: int) -> Forest:
    thresholds = np.zeros((trees, SPLITS), np.float32)
    return Forest(
        np.zeros((trees, SPLITS), np.int32), thresholds, np.zeros((trees, LEAVES), np.float32)
    )


def _lay_out(nodes: np.ndarray, node: int, place: int, tree: Forest) -> None:
    """Lay out a learnt tree as a complete one.

    A leaf above the last level stands for all the leaves under it.
    """
    own = nodes[node]
    if place >= SPLITS:
        tree.leaves[place - SPLITS] = own["value"]
        return
    if not own["is_leaf"]:
        bound = np.float32(own["num_threshold"])
        below = np.nextafter(bound, np.float32(-np.inf))
        tree.features[place] = own["feature_idx"]
        tree.thresholds[place] = below if float(bound) > own["num_threshold"] else bound
    for child, side in enumerate(("left", "right"), 2 * place + 1):
        _lay_out(nodes, node if own["is_leaf"] else own[side], child, tree)


def as_forest(learner: Any, shift: float = 0.0) -> Forest:
    """Convert a learner to a forest that sums to its `decision_function`, plus `shift`."""
    forest = _blank(len(learner._predictors))
    for at, (predictor,) in enumerate(learner._predictors):
        _lay_out(predictor.nodes, 0, 0, Forest._make(each[at] for each in forest))
    forest.leaves[0] += learner._baseline_prediction.item() + shift
    return forest


def learn_forest(examples: Examples, inputs: Sequence[str]) -> Forest:
    """Learn the log-odds that a candidate is taken. Too few examples give the same for all."""
    taken, shift = int(examples.is_taken.sum()), math.log(examples.kept_share)
    if min(taken, others := len(examples.is_taken) - taken) < _LEAST_TAKEN:
        forest = _blank(1)
        forest.leaves[:] = math.log((taken + 0.01) / (others + 1)) + shift
        return forest
    from sklearn.ensemble import HistGradientBoostingClassifier  # It takes a second to import.
    from threadpoolctl import threadpool_limits

    learner = HistGradientBoostingClassifier(
        learning_rate=_LEARNING_RATE,
        max_iter=_TREES,
        max_depth=DEPTH,
        min_samples_leaf=100,
        l2_regularization=20.0,
        max_bins=63,
        monotonic_cst=[int(name in _RISING) for name in inputs],
        early_stopping=False,
        random_state=0,
    )
    with threadpool_limits(1, "openmp"):  # Its sums would depend on the number of threads.
        return as_forest(learner.fit(examples.features, examples.is_taken), shift)


def mean_forest(forests: Sequence[Forest]) -> Forest:
    features, thresholds, leaves = map(np.concatenate, zip(*forests, strict=True))
    return Forest(features, thresholds, leaves / np.float32(len(forests)))
