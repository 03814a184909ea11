"""How likely each user is to take an audience's items next.

A score is a product of powers of the user's activity and of three lifts. The powers were fitted on
the earlier cuts of `benchmarks/audiences.py`, and rounded to what square roots can make, since
those are the same on every processor.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from urnlda.audiences.audience_items import AudienceItems
from urnlda.corpus.numbered import NumberedPairs, number_pairs
from urnlda.corpus.pairs import Pairs
from urnlda.dataflow.blocks import Blocks
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.fold_in import TopicArrays, profiles
from urnlda.kernels.keys import owners
from urnlda.model.item_blocks import ModelRows
from urnlda.recommend.recommender import UserHistories
from urnlda.settings import Settings
from urnlda.stored.blocked_model import BlockedModel
from urnlda.values.days import decays
from urnlda.values.ids import typed_ids
from urnlda.values.item_lists import best_cells
from urnlda.values.pair_sums import AMOUNT_UNIT

HALF_LIFE = 365  # days
BARRED = -1.0
"""The score of a user who may not be in the audience."""
_USUAL_ITEMS = 0.5  # Every user is given so much of an item with a lift of 1.
_LEAST_LIFT = 0.3  # It is added to each lift, so that no one of them can rule a user out.
_CELLS_PER_SLICE = 500_000

MOST_NEIGHBOURS = 2000
"""An audience keeps so many neighbours of each kind, however many items it has."""
# Sums over blocks of items are of whole numbers, so that the blocks' order cannot matter.
_CHANCE_UNIT, _WEIGHT_UNIT = 2.0**50, 2.0**20

_Sums = tuple[sparse.csr_matrix, ...]


class AudienceSignals(NamedTuple):
    """Each kind of evidence, scaled so that a user with the whole log's tastes has a lift of 1."""

    topics: sparse.csr_matrix  # (audiences, topics) the items' chance in a topic, above its floor
    floors: Float64Array  # (audiences,) how many times the floor counts
    shared_users: sparse.csr_matrix  # (items, audiences)
    graph: sparse.csr_matrix  # (items, audiences)

    @classmethod
    def of(
        cls, model: BlockedModel, members: sparse.csr_matrix, *, keep_buyers: bool
    ) -> "AudienceSignals":
        """Add up the model's rows for each audience. `members` is `AudienceItems.known`."""
        topics, tokens = model.summary.arrays, model.catalogue.tokens
        shared = model.items.blocks.runner.share((members, topics, tokens))
        chances, *neighbours = model.items.blocks.map(
            lambda rows: _sums(rows, *shared.value)
        ).reduce(lambda one, other: tuple(map(operator.add, one, other)))
        chances, share = chances.sorted_indices() / _CHANCE_UNIT, np.array(model.summary.share)
        sizes = members.getnnz(axis=0)
        usual = (chances @ share + sizes * (share * topics.floor).sum()).clip(1e-300)
        chances.data /= usual[owners(chances.indptr.astype(np.int64))]
        own = members.T.multiply(tokens.clip(1)).tocsr() * int(_WEIGHT_UNIT)
        # An audience's own items lead to it only if their buyers may be chosen.
        by_users, graph = (
            each + own if keep_buyers else each - each.multiply(members.T) for each in neighbours
        )
        return cls(chances, sizes / usual, _as_lifts(by_users, tokens), _as_lifts(graph, tokens))


def _sums(
    rows: ModelRows, members: sparse.csr_matrix, topics: TopicArrays, tokens: Int64Array
) -> _Sums:
    """Sum one block's topics and neighbours by audience. Neighbours count by an item's sales."""
    rows = rows.take(np.flatnonzero(members[rows.items].getnnz(axis=1)))
    audiences = members[rows.items].T.tocsr()

    def summed(lists: tuple[np.ndarray, ...], values: np.ndarray, width: int) -> sparse.csr_matrix:
        cells = np.rint(values).astype(np.int64), lists[1], lists[0]
        return audiences @ sparse.csr_matrix(cells, (len(rows.items), width))

    _, topic, counts = rows.topics
    chances = (counts.astype(float) + topics.beta) * topics.scale[topic] - topics.floor[topic]
    by_users, graph = rows.cooccurrence, rows.graph
    sales = tokens[rows.items].clip(1) * _WEIGHT_UNIT
    # The stored weights are sharpened for lists of twenty. An audience has to reach further.
    softened = np.sqrt(by_users.weights.astype(float))
    return (
        summed(rows.topics, chances * _CHANCE_UNIT, len(topics.alpha)),
        summed(by_users, softened * sales[owners(by_users.starts)], len(tokens)),
        summed(graph, graph.weights * sales[owners(graph.starts)], len(tokens)),
    )


def _as_lifts(sums: sparse.csr_matrix, tokens: Int64Array) -> sparse.csr_matrix:
    """Keep each audience's strongest neighbours, scaled to a mean of 1 over the log's tokens."""
    cells, count = sums.tocoo(), sums.shape[0]
    cells.eliminate_zeros()
    _, best = best_cells(cells.row, cells.col, cells.data, count, MOST_NEIGHBOURS)
    audience, item, weights = cells.row[best], cells.col[best], cells.data[best].astype(float)
    usual = np.bincount(audience, weights * tokens[item].clip(1), count) / tokens.sum()
    return sparse.csr_matrix((weights / usual[audience], (item, audience)), (len(tokens), count))


class ScoredUsers(NamedTuple):
    """A slice of a block's users, with a score for every audience."""

    among: slice  # of the block
    ids: pa.Array  # (users,)
    scores: Float64Array  # (users, audiences)


def recency(pairs: Pairs, last_day: int | None, half_life: float) -> Float64Array:
    """Weigh each liked pair by the age of its newest day, or by a half if it alone has no time."""
    is_liked = pairs.amounts > 0
    if last_day is None:
        return is_liked.astype(float)
    ages = last_day - pairs.days.newest().astype(np.int64)
    return np.where(pairs.days.counts > 0, decays(ages, half_life), 0.5) * is_liked


def by_user(pairs: Pairs, weights: Float64Array) -> Float64Array:
    """Add up a weight of each pair for each user."""
    return np.bincount(owners(pairs.starts), weights, len(pairs.user_keys)).astype(float)


class AudienceScorer(NamedTuple):
    """All that scores users, but for the model's rows of the users' own items."""

    audiences: AudienceItems
    signals: AudienceSignals
    topics: TopicArrays
    cap: float  # the most tokens that a user counts for
    keep_buyers: bool
    last_day: int | None  # from which ages count, in a log with times
    user_type: pa.DataType

    @classmethod
    def of(
        cls,
        model: BlockedModel,
        audiences: AudienceItems,
        settings: Settings,
        last_day: int | None,
        user_type: pa.DataType,
    ) -> "AudienceScorer":
        keep_buyers, cap = settings.audience.keep_buyers, float(settings.events.max_tokens_per_user)
        signals = AudienceSignals.of(model, audiences.known, keep_buyers=keep_buyers)
        return cls(audiences, signals, model.summary.arrays, cap, keep_buyers, last_day, user_type)

    def slices(self, block: NumberedPairs, rows: ModelRows) -> Iterator[ScoredUsers]:
        """Score a block's users, so few at a time that memory does not grow with the audiences."""
        pairs, signals = block.pairs, self.signals
        users, ids = UserHistories.of_block(block, rows), typed_ids(pairs.user_keys, self.user_type)
        amounts = (pairs.amounts / AMOUNT_UNIT).clip(max=1)
        weights = recency(pairs, self.last_day, HALF_LIFE) * amounts
        activity = by_user(pairs, weights)
        barring = self.audiences.taken_by(pairs, pairs.is_disliked if self.keep_buyers else None)
        cells = weights[block.places], block.items[block.rows], block.starts
        recent = sparse.csr_matrix(cells, (len(ids), signals.graph.shape[0]))
        lacks_shared_users = signals.shared_users.getnnz(axis=0) == 0
        step = max(_CELLS_PER_SLICE // max(signals.topics.shape), 1)
        for first in range(0, len(ids), step):
            some = slice(first, first + step)
            topics = _LEAST_LIFT + self._topic_lifts(users.between(first, first + step), rows)
            shared_users, graph = (
                _LEAST_LIFT + _neighbour_lifts(recent[some], each)
                for each in (signals.shared_users, signals.graph)
            )
            shared_users[:, lacks_shared_users] = np.sqrt(
                topics[:, lacks_shared_users] * graph[:, lacks_shared_users]
            )
            strong = activity[some, None] * shared_users
            # (activity * shared_users) ** (3/4) * topics ** (1/4) * graph ** (1/8)
            scores = np.sqrt(strong * np.sqrt(strong * topics * np.sqrt(graph)))
            scores[self.audiences.buyers(barring[some])] = BARRED
            yield ScoredUsers(some, ids.slice(first, step), scores)

    def _topic_lifts(self, users: UserHistories, rows: ModelRows) -> Float64Array:
        weights = profiles(users.liked, rows.topics, self.topics, self.cap).T
        # Sparse products add in one order, where BLAS's would depend on the slice's shape.
        floor = sparse.csr_matrix(self.topics.floor) @ weights
        return (self.signals.topics @ weights + self.signals.floors[:, None] * floor).T.clip(0)


def _neighbour_lifts(recent: sparse.csr_matrix, lifts: sparse.csr_matrix) -> Float64Array:
    """Return the mean lift of each user's items, where a recent item counts for more."""
    totals = np.asarray(recent.sum(axis=1))
    return ((recent @ lifts).toarray() + _USUAL_ITEMS) / (totals + _USUAL_ITEMS)


def with_topic_rows(
    pairs: Blocks[Pairs], model: BlockedModel
) -> Blocks[tuple[NumberedPairs, ModelRows]]:
    """Pair each block of users with what `AudienceScorer.slices` needs of the model."""
    catalogue = pairs.runner.share(model.catalogue)
    numbered = pairs.map(lambda block: number_pairs(block, catalogue.value))
    return model.items.without_neighbours().beside(numbered, lambda block: block.items)
