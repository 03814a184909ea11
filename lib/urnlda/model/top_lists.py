"""Each topic's leading items."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.dataflow.blocks import Blocks
from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array, Int32Array, Int64Array
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.keys import grouped, owners
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import ModelBlocks, ModelRows
from urnlda.values.item_lists import cells_of

DESCRIBING_DEPTH = 100
"""Topics are compared and described by so many of their leading items."""
_TOPICS_AT_ONCE = 250


class TopLists(NamedTuple):
    """The head of each topic's ranking."""

    starts: Int64Array  # (topics + 1,)
    items: Int64Array  # (cells,)
    probabilities: Float64Array  # (cells,) falling within a topic

    def kept(self, is_kept: BoolArray) -> "TopLists":
        """Return the lists with only some of their cells."""
        starts = np.append(0, np.cumsum(is_kept))[self.starts]
        return TopLists(starts, self.items[is_kept], self.probabilities[is_kept])


class ListedCells(NamedTuple):
    """Some of a model's cells, in any order. Each array is (cells,)."""

    topics: Int32Array
    items: Int64Array
    counts: Float32Array

    @classmethod
    def of(cls, rows: ItemRows, items: Int64Array | None = None) -> "ListedCells":
        """List the cells of `rows`, which are named by `items` or else by their own numbers."""
        row = owners(rows.starts)
        return cls(rows.topics, row.astype(np.int64) if items is None else items[row], rows.counts)

    def take(self, chosen: np.ndarray) -> "ListedCells":
        return ListedCells(self.topics[chosen], self.items[chosen], self.counts[chosen])

    def joined(self, *others: "ListedCells") -> "ListedCells":
        return ListedCells._make(map(np.concatenate, zip(self, *others, strict=True)))


def ranked(
    topics: Int32Array, scores: np.ndarray, ties: np.ndarray, depth: int | None = None
) -> Int64Array:
    """Return the places of each topic's `depth` best cells.

    They go by topic, falling score and rising tie.
    """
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
    """Keep each topic's `depth` best cells.

    They go by count, and then by each item's place in `ties`, or else by its number.
    """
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
    """List each topic's best items, among those that are wanted."""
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
    """Return each topic's best items as (topics, depth), with -1 where it has no more."""
    cells = lists.starts[:-1, None] + np.arange(depth)
    return np.append(lists.items, -1)[np.where(cells < lists.starts[1:, None], cells, -1)]


def unit_rows(lists: TopLists, items: Int64Array) -> sparse.csr_array:
    """Return the lists as (topics, len(items)) rows of length 1.

    `items` rises, and has all of theirs.
    """
    columns, shape = np.searchsorted(items, lists.items), (len(lists.starts) - 1, len(items))
    rows = sparse.csr_array((lists.probabilities, columns, lists.starts), shape, copy=True)
    rows.sum_duplicates()
    return sparse.diags_array(1 / np.sqrt(rows.power(2).sum(axis=1)).clip(1e-300)) @ rows


def cosine_rows(left: sparse.csr_array, right: sparse.csr_array) -> Iterator[Float64Array]:
    """Yield the products of each of `left`'s rows with all of `right`'s, and never hold many."""
    columns = right.T.tocsr()
    for first in range(0, left.shape[0], _TOPICS_AT_ONCE):
        yield from (left[first : first + _TOPICS_AT_ONCE] @ columns).toarray()


def nearest_rows(rows: sparse.csr_array, count: int) -> tuple[Int64Array, Float64Array]:
    """Return the most similar others of rows of length 1, and the cosines, as (rows, count)."""
    others, cosines = np.zeros((rows.shape[0], count), np.int64), np.zeros((rows.shape[0], count))
    for at, similar in enumerate(cosine_rows(rows, rows)):
        similar[at] = 0
        for rank in range(count):
            others[at, rank] = best = similar.argmax()
            cosines[at, rank], similar[best] = similar[best], 0
    return others, cosines


def reordered(lists: TopLists, order: Int64Array) -> TopLists:
    """Return the lists of the topics `order`."""
    starts, cells = cells_of(lists.starts, order)
    return TopLists(starts, lists.items[cells], lists.probabilities[cells])


def top_items(items: ModelBlocks, arrays: TopicArrays, catalogue: Catalogue) -> TopLists:
    """Return the lists by which topics are compared and described."""
    is_observed, ties = catalogue.tokens > 0, catalogue.id_ranks()
    return lists_from_blocks(items.blocks, arrays, DESCRIBING_DEPTH, is_observed, ties)
