"""Edges as the rates at which items draw balls from their neighbours."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from urnlda.dataflow.blocks import Blocks, Runner
from urnlda.graph.matching import Edges, run_starts
from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from urnlda.kernels.cells import Cells, no_cells
from urnlda.kernels.urn import NeighbourDraws
from urnlda.model.item_blocks import partition_by_range


class Rates(NamedTuple):
    """The rate of each edge.

    An item that draws from neighbours also has an edge of rate 0 to itself, which tells its own
    block so.
    """

    src: Int64Array
    dst: Int64Array
    rate: Float32Array


_NO_RATES = Rates(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))


class ItemBlock(NamedTuple):
    """What never changes of a range of items."""

    draws: NeighbourDraws
    borrows: BoolArray  # (items,) whether the item has a neighbour
    last: Cells  # the last model's counts in SUM_UNIT, for a warm start
    seeds: Cells  # balls that stand in the urn in every sweep


def _normalised(values: Float64Array, firsts: Int64Array) -> Float64Array:
    lengths = np.diff(firsts, append=len(values))
    values = values / np.repeat(np.maximum.reduceat(values, firsts), lengths)
    return values / np.repeat(np.add.reduceat(values, firsts), lengths)


def edge_shares(edges: Edges) -> Float64Array:
    """Return G for distinct edges: an item's shares sum to 1, and its graphs weigh the same."""
    return _normalised(
        _normalised(edges.weight, run_starts(edges.src, edges.graph)), run_starts(edges.src)
    )


def neighbour_rates(edges: Edges, tokens: Int64Array, smoothing: str) -> Rates:
    """Return the mean number of balls at strength 1, on distinct edges whose items have tokens.

    An edge's rate is G[w,v] * N[v] for fixed smoothing, and else that scaled so that w's rates sum
    to sqrt(N[w]).
    """
    if not len(edges.src):
        return _NO_RATES
    borrowers = run_starts(edges.src)
    rate = edge_shares(edges) * tokens[edges.dst]
    if smoothing != "fixed":
        rate = _normalised(rate, borrowers) * np.sqrt(tokens[edges.src])
    return Rates(
        np.concatenate([edges.src, edges.src[borrowers]]),
        np.concatenate([edges.dst, edges.src[borrowers]]),
        np.concatenate([rate, np.zeros(len(borrowers))]).astype(np.float32),
    )


def item_block(first: int, end: int, rates: Rates | None = None) -> ItemBlock:
    """Make the block of items [first, end), from the `rates` whose neighbour is in that range."""
    src, dst, rate = rates or _NO_RATES
    inside, borrows = (dst >= first) & (dst < end), np.zeros(end - first, bool)
    borrows[dst[inside & (src == dst)] - first] = True
    real_edges = np.flatnonzero(inside & (src != dst))
    order = real_edges[np.lexsort((rate[real_edges], dst[real_edges] << 32 | src[real_edges]))]
    starts = np.searchsorted(dst[order], np.arange(first, end + 1))
    draws = NeighbourDraws(first, starts, src[order].astype(np.uint32), rate[order])
    return ItemBlock(draws, borrows, no_cells(), no_cells())


def item_blocks(
    edges: Blocks[Edges] | None,
    tokens: Int64Array,
    bounds: Int64Array,
    smoothing: str,
    home: Runner,
) -> Blocks[ItemBlock]:
    """Make a block for each range of the items that have tokens."""
    if edges is None:
        return home.blocks(list(pairwise(bounds.tolist()))).map(lambda span: item_block(*span))
    shared = home.share(tokens)

    def by_neighbour(block: Edges) -> Iterator[tuple[int, Rates]]:
        rates = neighbour_rates(block.take(block.src < bounds[-1]), shared.value, smoothing)
        for to, own in partition_by_range(rates.dst, bounds):
            yield to, Rates(rates.src[own], rates.dst[own], rates.rate[own])

    def build(index: int, pieces: Iterable[Rates]) -> ItemBlock:
        rates = Rates._make(map(np.concatenate, zip(_NO_RATES, *pieces, strict=True)))
        return item_block(int(bounds[index]), int(bounds[index + 1]), rates)

    return edges.exchange(by_neighbour, len(bounds) - 1, build)
