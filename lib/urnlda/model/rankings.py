"""The head of each topic's ranking of items, and what may be recommended from it."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.dataflow.blocks import Blocks
from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array, Int32Array, Int64Array
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.keys import grouped, owners, starts_of
from urnlda.kernels.shortlist import MOST_BOOST, Candidates
from urnlda.model.item_blocks import NO_FACTS, ModelRows
from urnlda.model.ranker import FACTS

_CANDIDATE_CELLS = 4_000_000
_POPULAR_CANDIDATES = 50_000
_LEAST_BOOST = 0.4
_DISCOUNT_POWER = 0.2  # A rare item says more of a user than a best seller does.


class TopLists(NamedTuple):
    """The head of each topic's ranking."""

    starts: Int64Array  # (topics + 1,)
    items: Int64Array  # (cells,)
    probabilities: Float64Array  # (cells,) falling within a topic


class ItemStats(NamedTuple):
    """Each of (items,), by the model's numbers."""

    id_ranks: np.ndarray
    tokens: Int64Array
    is_allowed: BoolArray
    facts: Float32Array = NO_FACTS


class ListedCells(NamedTuple):
    """Some of a model's cells, in any order. Each of (cells,)."""

    topics: Int32Array
    items: Int64Array
    counts: Float32Array

    @classmethod
    def of(cls, rows: ItemRows, items: Int64Array | None = None) -> "ListedCells":
        """`items` names the rows. By default, their numbers do."""
        row = owners(rows.starts)
        return cls(rows.topics, row.astype(np.int64) if items is None else items[row], rows.counts)

    def take(self, chosen: np.ndarray) -> "ListedCells":
        return ListedCells(self.topics[chosen], self.items[chosen], self.counts[chosen])

    def joined(self, *others: "ListedCells") -> "ListedCells":
        return ListedCells._make(map(np.concatenate, zip(self, *others, strict=True)))


def ranked(
    topics: Int32Array, scores: np.ndarray, ties: np.ndarray, depth: int | None = None
) -> Int64Array:
    """The places of each topic's `depth` best cells, by topic, falling score and rising tie."""
    starts, order = grouped(topics, int(topics.max(initial=0)) + 1)
    # The bits of a positive float sort as it does.
    bits = ~scores.astype(np.float32).view(np.uint32)
    keys, best = (bits.astype(np.uint64) << np.uint64(32) | ties.astype(np.uint64))[order], []
    for first, end in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
        own = keys[first:end]
        if depth is not None and len(own) > depth:
            some = np.argpartition(own, depth)[:depth]
            best.append(first + some[np.argsort(own[some])])
        else:
            best.append(first + np.argsort(own))
    return order[np.concatenate(best)].astype(np.int64)


def leading(cells: ListedCells, depth: int, ties: np.ndarray | None = None) -> ListedCells:
    """By count, and then by each item's place in `ties`, or else by its number."""
    places = cells.items if ties is None else ties[cells.items]
    return cells.take(ranked(cells.topics, cells.counts, places, depth))


def top_lists(
    cells: ListedCells, model: TopicArrays, depth: int, ties: np.ndarray | None = None
) -> TopLists:
    topics, items, counts = leading(cells, depth, ties)
    starts = np.searchsorted(topics, np.arange(len(model.alpha) + 1))
    return TopLists(starts, items, (counts.astype(float) + model.beta) * model.scale[topics])


def lists_from_blocks(
    blocks: Blocks[ModelRows],
    model: TopicArrays,
    depth: int,
    is_wanted: BoolArray,
    ties: np.ndarray | None = None,
) -> TopLists:
    """Of the items that are wanted."""
    shared = blocks.runner.share((is_wanted, ties))

    def best(block: ModelRows) -> ListedCells:
        cells, (wanted, places) = ListedCells.of(block.topics, block.items), shared.value
        return leading(cells if wanted.all() else cells.take(wanted[cells.items]), depth, places)

    def add(left: ListedCells, right: ListedCells) -> ListedCells:
        both = left.joined(right)
        is_large = len(both.items) > 3 * depth * len(model.alpha)
        return leading(both, depth, shared.value[1]) if is_large else both

    return top_lists(blocks.map(best).reduce(add), model, depth, ties)


def heads(lists: TopLists, depth: int) -> Int64Array:
    """(topics, depth) each topic's best items, and -1 where it has no more."""
    cells = lists.starts[:-1, None] + np.arange(depth)
    return np.append(lists.items, -1)[np.where(cells < lists.starts[1:, None], cells, -1)]


def unit_rows(lists: TopLists, items: Int64Array) -> sparse.csr_array:
    """(topics, len(items)) the lists at length 1. `items` rises, and has all of theirs."""
    columns, shape = np.searchsorted(items, lists.items), (len(lists.starts) - 1, len(items))
    rows = sparse.csr_array((lists.probabilities, columns, lists.starts), shape, copy=True)
    rows.sum_duplicates()
    return sparse.diags_array(1 / np.sqrt(rows.power(2).sum(axis=1)).clip(1e-300)) @ rows


def reordered(lists: TopLists, order: Int64Array) -> TopLists:
    """The lists of the topics `order`."""
    cells = np.concatenate([np.arange(lists.starts[k], lists.starts[k + 1]) for k in order])
    starts = np.append(0, np.cumsum(np.diff(lists.starts)[order]))
    return TopLists(starts, lists.items[cells], lists.probabilities[cells])


def candidate_depth(model: TopicArrays) -> int:
    return _CANDIDATE_CELLS // len(model.alpha)


def _most_popular(stats: ItemStats, sales: np.ndarray) -> Int64Array:
    """Of the allowed items. Only those that can place are sorted, to spare the driver's memory."""
    least = min(np.sort(sales[stats.is_allowed])[-_POPULAR_CANDIDATES:], default=0)
    some = np.flatnonzero(stats.is_allowed & (sales >= least))
    return some[np.lexsort((stats.id_ranks[some], -sales[some]))[:_POPULAR_CANDIDATES]]


def make_candidates(
    lists: TopLists, stats: ItemStats, model: TopicArrays, is_shown: BoolArray | None = None
) -> Candidates:
    """`lists` are of the allowed items, to `candidate_depth`. A hidden topic offers nothing."""
    lengths, facts = np.diff(lists.starts), stats.facts
    is_shown = np.ones(len(lengths), bool) if is_shown is None else is_shown
    is_kept, has_trends = np.repeat(is_shown, lengths), facts.shape[1] == len(FACTS)
    sales, boosts = stats.tokens / stats.tokens.sum(), np.empty(0, np.float32)
    if has_trends:
        sales = facts[:, FACTS.index("sales_7")].astype(float)
        boosts = np.sqrt(np.sqrt(facts[:, FACTS.index("trend")])).clip(_LEAST_BOOST, MOST_BOOST)
    popular = _most_popular(stats, sales)
    return Candidates(
        starts_of(lengths * is_shown),
        lists.items[is_kept].astype(np.int32),
        (lists.probabilities - np.repeat(model.floor, lengths))[is_kept].astype(np.float32),
        stats.is_allowed,
        stats.id_ranks.astype(np.int32),
        (stats.tokens.clip(1) ** -_DISCOUNT_POWER).astype(np.float32),
        popular.astype(np.int32),
        sales[popular],
        facts,
        boosts,
    )
