"""Interests that a fit has missed: items that share far more users than its topics explain.

Topics that start from random users seldom find a small interest, whose tokens are scattered among
them all. A topic that starts from a few of its items soon gathers the rest.
"""

import numpy as np
from scipy import sparse

from urnlda.kernels.arrays import Float32Array, Float64Array
from urnlda.kernels.fold_in import ItemRows, TopicArrays, histories, profiles
from urnlda.kernels.keys import owners
from urnlda.training.in_memory import MemoryFit, MemoryModel, Tokens

_MOST_ITEMS, _MOST_USERS = 2500, 20_000
_LEAST_LIFT = 1.5  # of the users that two items share, over those that the topics explain
_LEAST_SURPRISE = 8.0  # nats, which chance gives to about one pair in 30,000
_LEAST_PARTNERS = 3


def with_missed_topics(fitted: MemoryFit, known: Tokens, most: int) -> MemoryModel:
    """Return the model, with up to `most` topics added that start from unexplained items."""
    shared, expected = _shared_and_expected(fitted, known)
    is_excess = shared > _LEAST_LIFT * expected
    lifts = np.log(shared / expected, where=is_excess, out=np.zeros_like(shared))
    surprise = (shared * lifts - (shared - expected) * is_excess).round(1)
    surprise[surprise < _LEAST_SURPRISE] = 0
    seeds: list[Float32Array] = []
    is_used = np.zeros(len(shared), bool)
    for anchor in np.argsort(-surprise.sum(axis=1, dtype=float).round(1), kind="stable"):
        partners = surprise[anchor] > 0
        is_new = not is_used[anchor] and 2 * is_used[partners].sum() < partners.sum()
        if is_new and partners.sum() >= _LEAST_PARTNERS and len(seeds) < most:
            counts = np.rint(shared[anchor] - expected[anchor]) * partners
            counts[anchor] = counts.max()
            seeds.append(counts)
            is_used |= counts > 0
    return _with_topics(fitted.as_model, np.array(seeds)) if seeds else fitted.as_model


def _shared_and_expected(fitted: MemoryFit, known: Tokens) -> tuple[Float32Array, Float32Array]:
    """Return how many users each two of the commonest items share, and how many they should."""
    row_of = np.empty(fitted.items.max() + 1, np.int64)
    row_of[fitted.items] = np.arange(len(fitted.items))
    user = np.unique(known.users, return_inverse=True)[1]
    user, rows, counts = (
        each[user < _MOST_USERS] for each in (user, row_of[known.items], known.counts)
    )
    users, items = int(user.max()) + 1, min(len(fitted.items), _MOST_ITEMS)
    has = sparse.csr_array(
        (np.ones(len(user), np.float32), (user, rows)), (users, len(fitted.items))
    )[:, :items]
    shared = (has.T @ has).toarray()
    own = histories(user, rows, counts.astype(float), users)
    # With the prior in them, profiles would explain too little of what one topic's items share.
    bare = fitted.topics.arrays._replace(alpha=fitted.topics.arrays.alpha / 1000)
    weights = profiles(own, fitted.rows, bare, 1e18) * np.diff(own.starts)[:, None]
    chances = _chances(fitted, items)
    expected = chances @ (weights.T @ weights) @ chances.T
    for each in (shared, expected):
        np.fill_diagonal(each, 0)
    # Repeats add tokens and no users, so each item's total is set to what was seen.
    seen = (shared.sum(axis=1, dtype=float) + 1) / (expected.sum(axis=1) + 1)
    scale = seen / np.sqrt(np.average(seen, weights=expected.sum(axis=1) + 1))
    return shared, (expected * scale * scale[:, None] + 0.1).astype(np.float32)


def _chances(fitted: MemoryFit, items: int) -> Float64Array:
    """Return (items, topics) phi, for the first rows."""
    (starts, topics, counts), model = fitted.rows, fitted.topics.arrays
    chances, cells = np.tile(model.floor, (items, 1)), slice(starts[items])
    listed = (counts[cells] + model.beta) * model.scale[topics[cells]]
    chances[owners(starts[: items + 1]), topics[cells]] = listed
    return chances


def _with_topics(model: MemoryModel, counts: Float32Array) -> MemoryModel:
    """Append topics that have these (topics, first rows) counts."""
    (starts, topics, values), (alpha, scale, floor, beta) = model.rows, model.arrays
    old = sparse.csr_array((values, topics, starts), (len(model.items), len(alpha)))
    new = sparse.csr_array(counts.T)
    new.resize(len(model.items), len(counts))
    both = sparse.hstack([old, new], format="csr")
    rows = ItemRows(both.indptr.astype(np.int64), both.indices.astype(np.int32), both.data)
    scales = 1 / (counts.sum(axis=1, dtype=float) + beta * len(model.items))
    arrays = TopicArrays(
        np.append(alpha, np.full(len(counts), alpha.min())),
        np.append(scale, scales),
        np.append(floor, beta * scales),
        beta,
    )
    return MemoryModel(model.items, rows, arrays)
