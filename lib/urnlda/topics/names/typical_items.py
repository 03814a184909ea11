"""The items that set each topic apart, from which its name and its label are made."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.corpus.sample import Sample
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.keys import owners
from urnlda.model.top_lists import TopLists

_DEPTH = 20


class LeadingItems(NamedTuple):
    """Two lists for each topic, of the same length."""

    typical: TopLists  # with scores in the place of probabilities
    likeliest: TopLists


class TypicalItems:
    """Ranks topics' items against the log, of which `tokens` has each item's count.

    An item scores p·log(p/q) times the topic's share of it, where p is its probability in the topic
    and q in the log. Among a topic's best, one whose users take none of the others goes down.
    """

    def __init__(self, tokens: Int64Array, sample: Sample | None) -> None:
        self._usual, self._taken = tokens / tokens.sum(), sparse.csc_array((0, len(tokens)))
        if sample:
            pairs = sample.take(np.flatnonzero(sample.tokens > 0))
            keys, users = np.unique(pairs.keys, return_inverse=True)
            cells = np.ones(len(users), bool), (users, pairs.items)
            self._taken = sparse.csc_array(cells, (len(keys), len(tokens)))

    def of(self, lists: TopLists, shares: Sequence[float]) -> LeadingItems:
        """Rank `lists`. A topic with no item beyond its share in the log keeps its likeliest."""
        topic, p = owners(lists.starts), lists.probabilities
        lift = p / self._usual[lists.items]
        scores = p * np.log(lift) * np.minimum(lift * np.take(shares, topic), 1)
        has_any = np.bincount(topic, scores > 0, len(shares)) > 0
        best = _best(lists, np.where(has_any[topic], scores, p))
        is_likeliest = np.arange(len(p)) - lists.starts[topic] < np.diff(best.starts)[topic]
        typical = _best(best, best.probabilities * self._company(best))
        return LeadingItems(typical, lists.kept(is_likeliest))

    def _company(self, lists: TopLists) -> Float64Array:
        """Return for each cell the share of the item's users who have another item of its list."""
        found = np.ones(len(lists.items))
        for start, end in itertools.pairwise(lists.starts):
            taken = self._taken[:, lists.items[start:end]]
            _, user, counts = np.unique(taken.indices, return_inverse=True, return_counts=True)
            others = np.bincount(owners(taken.indptr), counts[user] > 1, end - start)
            found[start:end] = (others + 1) / (np.diff(taken.indptr) + 2)
        return found


def _best(lists: TopLists, scores: Float64Array) -> TopLists:
    topic = owners(lists.starts)
    # Rounded, so that no processor's last bit of a logarithm changes the order.
    rounded = scores.astype(np.float32).astype(float)
    order, ranks = np.lexsort((-rounded, topic)), np.arange(len(topic)) - lists.starts[topic]
    ranked = TopLists(lists.starts, lists.items[order], rounded[order])
    return ranked.kept((ranks < _DEPTH) & (ranked.probabilities > 0))
