"""Each item's most similar others, and the items that stand for each topic."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.dataflow.blocks import Blocks
from urnlda.kernels.arrays import BoolArray, Int32Array, Int64Array
from urnlda.kernels.keys import owners, starts_of
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.model.item_blocks import ModelRows
from urnlda.model.top_lists import ListedCells, leading
from urnlda.stored.blocked_model import BlockedModel
from urnlda.values.item_lists import best_cells, row_sums, take_rows

_GRAPH_WEIGHT, _TOPIC_WEIGHT = 0.25, 0.01
_AT_HOME = 0.3  # the least share of an item's tokens in a topic, for it to stand for that topic


class TopicItems(NamedTuple):
    starts: Int64Array  # (topics + 1,)
    items: Int32Array  # from each topic's most typical


class TypicalItemQuery(NamedTuple):
    """Which typical items are wanted."""

    appeal: np.ndarray  # (items,) what multiplies an item's score. One with 0 is left out.
    is_topic: BoolArray  # (topics,)
    least_share: float  # of an item's tokens that are in the topic
    depth: int

    def _cells(self, rows: ModelRows) -> ListedCells:
        cells = ListedCells.of(rows.topics, rows.items)
        shares = cells.counts / row_sums(rows.topics.starts, cells.counts)
        scores = (cells.counts * shares**2 * self.appeal[cells.items]).astype(np.float32)
        is_kept = (shares >= self.least_share) & (scores > 0) & self.is_topic[cells.topics]
        return leading(cells._replace(counts=scores).take(is_kept), self.depth)

    def _as_lists(self, cells: ListedCells) -> TopicItems:
        starts = np.searchsorted(cells.topics, np.arange(len(self.is_topic) + 1))
        return TopicItems(starts, cells.items.astype(np.int32))

    def of_rows(self, rows: ModelRows) -> TopicItems:
        return self._as_lists(self._cells(rows))

    def of_blocks(self, blocks: Blocks[ModelRows]) -> TopicItems:
        shared, depth = blocks.runner.share(self), self.depth
        found = blocks.map(lambda rows: shared.value._cells(rows))
        return self._as_lists(found.reduce(lambda a, b: leading(a.joined(b), depth)))


def _typical_items(model: BlockedModel, is_allowed: BoolArray, depth: int) -> NeighbourRows:
    """List each topic's typical items, with weights that fall with their rank."""
    typical = TypicalItemQuery(
        is_allowed & (model.catalogue.tokens > 0), model.summary.is_interest, _AT_HOME, depth
    )
    starts, items = typical.of_blocks(model.items.blocks)
    weights = 1 - (np.arange(len(items)) - starts[owners(starts)]) / (2 * depth)
    return NeighbourRows(starts, items, weights.astype(np.float32))


def _by_graph(block: ModelRows, tokens: Int64Array) -> NeighbourRows:
    """Return the edges' own weights, out of 1, and less for a neighbour that sells far more."""
    near, row = block.graph, owners(block.graph.starts)
    own, theirs = tokens[block.items[row]], tokens[near.items].clip(1)
    weights, most = np.sqrt(near.weights / np.sqrt(theirs)), np.full(len(block.items), 1e-30)
    np.maximum.at(most, row, weights)
    balance = np.sqrt(np.where(own > 0, own / theirs, 1).clip(max=1))
    return near._replace(weights=(_GRAPH_WEIGHT * weights / most[row] * balance).astype(np.float32))


def _by_topic(block: ModelRows, typical: NeighbourRows) -> NeighbourRows:
    """Offer each item the typical items of its leading topic, among the topics that have any."""
    starts, topics, counts = block.topics
    shares = counts / row_sums(starts, counts) * (np.diff(typical.starts) > 0)[topics]
    best = best_cells(owners(starts), topics, shares, len(block.items), 1)[1]
    found = take_rows(typical, topics[best])
    weights = _TOPIC_WEIGHT * found.weights * np.repeat(shares[best], np.diff(found.starts))
    lengths = np.zeros(len(block.items), np.int64)
    lengths[np.diff(starts) > 0] = np.diff(found.starts)
    return NeighbourRows(starts_of(lengths), found.items, weights.astype(np.float32))


def find_similar(
    model: BlockedModel, by_users: Blocks[NeighbourRows], is_allowed: BoolArray
) -> Blocks[NeighbourRows]:
    """Find each item's most similar others, in the model's ranges of items."""
    if not (count := model.summary.recommend.similar):
        return by_users
    catalogue, typical = model.catalogue, _typical_items(model, is_allowed, count + 1)
    has_list = model.allowed(
        None
    )  # An item that is out of stock has one, and a banned one has not.
    shared = by_users.runner.share(
        (catalogue.tokens, catalogue.id_ranks(), is_allowed, has_list, typical)
    )

    def combine(block: ModelRows, with_users: NeighbourRows) -> NeighbourRows:
        tokens, id_ranks, allowed, listed, of_topics = shared.value
        sources = with_users, _by_graph(block, tokens), _by_topic(block, of_topics)
        shape = len(block.items), len(tokens)
        first, second, third = (sparse.csr_array(each[::-1], shape) for each in sources)
        summed = first + second + third
        row, items, scores = owners(summed.indptr), summed.indices, summed.data
        own = block.items[row]
        keep = allowed[items] & listed[own] & (items != own) & (scores > 0)
        items, scores = items[keep], scores[keep]
        starts, best = best_cells(row[keep], id_ranks[items], scores, shape[0], count)
        return NeighbourRows(starts, items[best].astype(np.int32), scores[best])

    return model.items.blocks.map(combine, by_users)
