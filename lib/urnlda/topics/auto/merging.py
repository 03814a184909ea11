"""Which topics to merge: those whose difference predicts nothing of held-out pairs."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from urnlda.kernels.arrays import Float32Array, Float64Array, Int64Array
from urnlda.kernels.fold_in import histories, profiles
from urnlda.training.in_memory import MemoryFit, Tokens
from urnlda.values.item_lists import take_rows

_MOST_CELLS = 40_000_000  # held-out pairs by topics
_ALIKE_BY_ITEMS, _ALIKE_BY_USERS = 4, 2
_PASSES = 12
_TWIN_OVERLAP = 0.75  # Topics that overlap so much read as one, whatever they predict.
_NATS_PER_TOKEN, _NATS_PER_TOPIC = 0.01, 25.0
"""What a difference must gain: for each token of the smaller topic, and for being one more."""
_LEAST_TOKENS = 10_000  # On a smaller log, no topic could pay for itself.

Doubt = Callable[[int, int], float | None]
"""For two topics, the standard errors that count toward keeping them apart. None always does."""


class TopicMerger:
    """Each topic's part in the chance of each held-out pair. Topics keep their first numbers."""

    def __init__(self, fitted: MemoryFit, known: Tokens, held: Tokens) -> None:
        model, topics = fitted.topics.arrays, len(fitted.topics.share)
        row_of = np.full(max(each.max(initial=0) for each in (known.items, held.items)) + 1, -1)
        row_of[fitted.items] = np.arange(len(fitted.items))
        some = np.flatnonzero(row_of[held.items] >= 0)[: _MOST_CELLS // topics]
        users, user = np.unique(held.users[some], return_inverse=True)
        own = np.isin(known.users, users)
        pairs = np.searchsorted(users, known.users[own]), row_of[known.items[own]]
        known_items = histories(*pairs, known.counts[own].astype(float), len(users))
        theta = profiles(known_items, fitted.rows, model, 1e18).astype(np.float32)
        self._weights: Float32Array = theta.T[:, user].copy(order="C")  # (topics, pairs)
        self._chances = np.repeat(model.floor.astype(np.float32)[:, None], len(some), axis=1)
        starts, topic, counts = take_rows(fitted.rows, row_of[held.items[some]])
        pair = np.repeat(np.arange(len(some)), np.diff(starts))
        self._chances[topic, pair] = (counts + model.beta) * model.scale[topic]
        self._shares, self._tokens = fitted.topics.share.clip(1e-12), int(known.counts.sum())
        overlaps = _overlaps(fitted)
        self._are_twins = overlaps >= _TWIN_OVERLAP
        self._alike = [_nearest(overlaps, _ALIKE_BY_ITEMS), _alike_by_users(theta)]
        self.into = np.arange(topics)

    @property
    def count(self) -> int:
        return len(np.unique(self.into))

    def chances(self) -> Float64Array:
        """Return the chance of each held-out pair."""
        return np.einsum("kp,kp->p", self._weights, self._chances, dtype=float)

    def _mixed(self, one: int, other: int) -> Float32Array:
        part = np.float32(self._shares[one] / (self._shares[one] + self._shares[other]))
        return part * self._chances[one] + (1 - part) * self._chances[other]

    def _merge(self, kept: int, other: int) -> None:
        self._chances[kept] = self._mixed(kept, other)
        self._weights[kept] += self._weights[other]
        self._weights[other] = 0
        self._shares[kept] += self._shares[other]
        self.into[self.into == other] = kept

    def _worth(self, one: int, other: int, totals: Float32Array, doubt: float) -> float:
        """Return what the difference of two topics gains, over what it must.

        The unit is nats for a token of the smaller.
        """
        weights, chances, mixed = self._weights, self._chances, self._mixed(one, other)
        change = weights[one] * (mixed - chances[one]) + weights[other] * (mixed - chances[other])
        losses = -np.log1p((change / totals).clip(-0.999999))
        error = np.sqrt(np.square(losses).sum(dtype=float)) + 1e-300
        share = min(self._shares[one], self._shares[other])
        gain = (losses.sum(dtype=float) + doubt * error) / max(len(totals), 1)
        return float(
            (gain - _NATS_PER_TOPIC / max(self._tokens, _LEAST_TOKENS)) / share - _NATS_PER_TOKEN
        )

    def _candidates(self, background: int) -> list[tuple[int, int]]:
        places = np.arange(len(self.into))
        others = np.column_stack(
            [*self._alike, places if background < 0 else 0 * places + background]
        )
        ends = np.broadcast_arrays(self.into[:, None], self.into[others])
        pairs = np.unique(np.sort(np.column_stack([each.ravel() for each in ends])), axis=0)
        # The background keeps no items of its own in training. A larger topic that went into it
        # would be lost, and its tokens would flood the small topics.
        is_larger = (self._shares > self._shares[background]) & (self.count > 2)
        is_barred = (pairs == background).any(axis=1) & is_larger[pairs].any(axis=1)
        return [(one, other) for one, other in pairs[~is_barred].tolist() if one != other]

    def merge_alike(
        self, background: int, doubt: Doubt, *, price: float = 0.0, down_to: int = 1
    ) -> None:
        """Merge the topics that are alike.

        The earlier of two topics is the one that stays, unless the other is the background, which
        is -1 if there is none. `price` is what more a difference must gain, in nats for each token.
        Merging stops once `down_to` topics are left.
        """
        for _ in range(_PASSES):
            totals, offers = self.chances().astype(np.float32), []
            for pair in self._candidates(background):
                if (errors := doubt(*pair)) is not None:
                    is_twin = self._are_twins[pair] and background not in pair
                    worth = -np.inf if is_twin else self._worth(*pair, totals, errors) - price
                    offers.append((round(worth, 4), pair))
            used: set[int] = set()
            for worth, pair in sorted(offers):
                if worth < 0 and used.isdisjoint(pair) and self.count > down_to:
                    self._merge(*(pair[::-1] if pair[1] == background else pair))
                    used.update(pair)
            if not used:
                return


def _nearest(similar: np.ndarray, count: int) -> Int64Array:
    np.fill_diagonal(similar, -np.inf)
    return np.argsort(-similar.round(4), axis=1, kind="stable")[:, :count]


def _overlaps(fitted: MemoryFit) -> Float64Array:
    """Return the cosine of the roots of each two topics' chances."""
    starts, topics, counts = fitted.rows
    shape = len(starts) - 1, len(fitted.topics.share)
    roots = sparse.csr_array(
        (np.sqrt(counts * (counts >= 0.5), dtype=float), topics, starts), shape, copy=True
    )
    roots.eliminate_zeros()
    products = (roots.T @ roots).toarray()
    lengths = np.sqrt(products.diagonal()).clip(1e-12)
    return (products / np.outer(lengths, lengths)).round(6)


def _alike_by_users(theta: Float32Array) -> Int64Array:
    roots = np.sqrt(theta).astype(float)
    roots -= roots.sum(axis=0) / max(len(roots), 1)
    roots /= np.sqrt(np.square(roots).sum(axis=0)).clip(1e-12)
    return _nearest(roots.T @ roots, _ALIKE_BY_USERS)
