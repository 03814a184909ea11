"""Sorting topics into groups that go together more than chance would have them.

The measure is modularity: the affinity within groups, less `resolution` times what chance would
give. A higher resolution makes more and smaller groups. The search is Louvain's.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.corpus.sample import Sample
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.fold_in import histories, profiles
from urnlda.topics.published_topics import PublishedTopics

_AIM, _MOST = 12, 16  # groups, for `auto`
_LARGEST_SHARE = 0.25
_AUTO_RESOLUTIONS = np.arange(1, 3.01, 0.1)
_LOYALTY = 0.1  # A topic leaves its group only to gain this share of all its affinity.
_STALE = 0.8  # Last night's groups give way once they have less of the fresh ones' modularity.
_MOST_GROUPED = 1500  # The smaller topics past these only join the groups that those make.
_ROUNDS = 20

_MOST_USERS, _MOST_CELLS = 20_000, 10_000_000  # The cells are users by topics.
_WEIGHTS = 1.0, 0.5, 3.0  # of users, items and terms. People expect one word to have one theme.
_LEAST_TOKENS = 0.5  # of a user in a topic


def affinities(
    topics: PublishedTopics, sample: Sample, terms: sparse.csr_array
) -> sparse.csr_array:
    """Return a symmetric (topics, topics) table, with nothing on its diagonal.

    `terms` has the share of each topic's leading items that has each term.
    """
    share, lists = np.array(topics.described.share), topics.lists
    items = sparse.csr_array(
        (lists.probabilities, lists.items, lists.starts),
        (len(share), lists.items.max(initial=0) + 1),
        copy=True,
    )
    # Cubed, a term that most of a topic has outweighs the many that a few of its items have.
    views = _by_users(topics, sample), _weighted(items, share), _weighted(terms.power(3), share)
    summed: sparse.csr_array = sum(
        weight * _together(view) for weight, view in zip(_WEIGHTS, views, strict=True)
    )
    return sparse.csr_array(summed - sparse.diags_array(summed.diagonal()))


def _weighted(rows: sparse.csr_array, share: Float64Array) -> sparse.csr_array:
    """Scale each topic's row to the topic's share."""
    return sparse.diags_array(share / rows.sum(axis=1).clip(1e-12)) @ rows


def _together(view: sparse.csr_array) -> sparse.csr_array:
    """Return the affinities by one view, which is (topics, groups)."""
    sizes = view.sum(axis=0)
    return view @ sparse.diags_array(1 / sizes.clip(1e-12)) @ view.T / max(sizes.sum(), 1e-12)


def _by_users(topics: PublishedTopics, sample: Sample) -> sparse.csr_array:
    """Return the tokens that some users have in each topic, with no prior."""
    arrays = topics.described.arrays
    keys = np.unique(sample.keys)[: min(_MOST_USERS, _MOST_CELLS // len(arrays.alpha))]
    pairs = sample.take(np.flatnonzero((sample.keys <= keys[-1]) & (sample.tokens > 0)))
    rows, user = topics.rows_of(np.unique(pairs.items)), np.searchsorted(keys, pairs.keys)
    users = histories(
        user, np.searchsorted(rows.items, pairs.items), pairs.tokens.astype(float), len(keys)
    )
    sizes = np.bincount(user, pairs.tokens, len(keys))[:, None]
    tokens = (
        profiles(users, rows.topics, arrays, 1e18) * (sizes + arrays.alpha.sum()) - arrays.alpha
    )
    # A user with everything says little of what goes together, so each counts by a root.
    return sparse.csr_array(
        (np.where(tokens >= _LEAST_TOKENS, tokens, 0) / np.sqrt(sizes.clip(1))).T
    )


class _Network(NamedTuple):
    links: Float64Array  # (nodes, nodes) with nothing on the diagonal
    degrees: Float64Array  # (nodes,) as shares of all links, of which these may be a part

    def gains(self, resolution: float) -> Float64Array:
        """Return what modularity gains by having each two nodes in one group."""
        gains = self.links - resolution * np.outer(self.degrees, self.degrees)
        np.fill_diagonal(gains, 0)
        return gains


def _numbered(groups: Int64Array) -> Int64Array:
    return np.unique(groups, return_inverse=True)[1]


def _summed(gains: Float64Array, groups: Int64Array) -> Float64Array:
    """Return the gains between groups. The product is sparse, so no BLAS orders its sums."""
    members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    return members @ (members @ gains).T


def _moved(
    gains: Float64Array, groups: Int64Array, margins: Float64Array, *, may_empty: bool
) -> Int64Array:
    """Move each node to the group that suits it best, wherever that gains over its margin."""
    groups = groups.copy()
    sizes = np.bincount(groups)
    for _ in range(_ROUNDS):
        before = groups.copy()
        for node, row in enumerate(gains):
            pulls, own = np.bincount(groups, row, len(sizes)), groups[node]
            best = int(np.where(sizes > 0, pulls, -np.inf).argmax())
            if pulls[best] > pulls[own] + margins[node] and (may_empty or sizes[own] > 1):
                groups[node], sizes[own], sizes[best] = best, sizes[own] - 1, sizes[best] + 1
        if (groups == before).all():
            break
    return groups


def _louvain(gains: Float64Array) -> Int64Array:
    groups = np.arange(len(gains))
    while True:
        between = _summed(gains, groups)
        np.fill_diagonal(between, 0)
        none = np.zeros(len(gains))
        joined = _numbered(_moved(between, np.arange(len(between)), none, may_empty=True))
        if joined.max() + 1 == len(between):
            return groups
        groups = _numbered(_moved(gains, joined[groups], none, may_empty=True))


def _reduced(gains: Float64Array, groups: Int64Array, count: int) -> Int64Array:
    """Join the two groups that lose least by it, until `count` are left."""
    between, into = _summed(gains, groups), np.arange(groups.max() + 1)
    np.fill_diagonal(between, -np.inf)
    for _ in range(len(between) - count):
        kept, other = np.unravel_index(between.argmax(), between.shape)
        between[kept] = between[:, kept] = between[kept] + between[other]
        between[other] = between[:, other] = -np.inf
        into[into == other] = kept
    return _moved(gains, _numbered(into[groups]), np.zeros(len(gains)), may_empty=False)


def _fresh(network: _Network, shares: Float64Array, count: int | None) -> tuple[Int64Array, float]:
    """Return groups, and the resolution that gave them. With no `count`, aim for a dozen."""
    for resolution in 1.3 ** np.arange(40) if count else _AUTO_RESOLUTIONS:
        gains = network.gains(resolution)
        groups = _louvain(gains)
        is_even = count or np.bincount(groups, shares).max() <= max(_LARGEST_SHARE, shares.max())
        if groups.max() + 1 >= min(count or _AIM, len(shares)) and is_even:
            break
    else:
        groups = np.arange(len(shares)) if count else groups
    return _reduced(gains, groups, count or _MOST), float(resolution)


def _carried(
    network: _Network, gains: Float64Array, earlier: Int64Array, *, may_grow: bool
) -> Int64Array:
    """Keep the earlier groups. A new topic joins the best, or starts one if it suits none."""
    groups = _numbered(earlier) - (earlier.min() < 0)
    for node in np.flatnonzero(groups < 0).tolist():
        pulls = np.bincount(groups[groups >= 0], gains[node, groups >= 0])
        is_apart = may_grow and pulls.max() <= 0 and len(pulls) < _AIM
        groups[node] = len(pulls) if is_apart else pulls.argmax()
    return _moved(gains, groups, _LOYALTY * network.degrees, may_empty=False)


def group_topics(
    affinity: sparse.csr_array, shares: Float64Array, count: int | None, earlier: Int64Array
) -> Int64Array:
    """Return each topic's group, numbered from 0. `count` is how many, or None for about a dozen.

    `earlier` has the group that each was in last night, or -1. Those groups stay while they fit.
    """
    order = np.argsort(-shares, kind="stable")
    main, rest = order[:_MOST_GROUPED], order[_MOST_GROUPED:]
    affinity = affinity / max(affinity.sum(), 1e-300)
    # With its own share in its degree, a topic that has few links is not drawn in by one of them.
    degrees = (affinity.sum(axis=1) + shares / max(shares.sum(), 1e-300)) / 2
    network = _Network(affinity[main][:, main].toarray(), degrees[main])
    groups, resolution = _fresh(network, shares[main], count)
    if earlier[main].max() >= 0:
        gains = network.gains(resolution)
        kept = _carried(network, gains, earlier[main], may_grow=not count)
        has_count = kept.max() == groups.max() if count else kept.max() < _MOST
        if has_count and _summed(gains, kept).trace() >= _STALE * _summed(gains, groups).trace():
            groups = kept
    found = np.empty(len(shares), np.int64)
    members = sparse.csr_array((np.ones(len(main)), (np.arange(len(main)), groups)))
    sizes = np.bincount(groups, degrees[main]).clip(1e-300)
    pulls = (affinity[rest][:, main] @ members).toarray() / sizes
    found[main], found[rest] = groups, pulls.argmax(axis=1)
    return found
