"""Edges as the rates at which items lend each other balls."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from urnlda.kernels.cells import Cells, no_cells
from urnlda.kernels.urn import Loans
from urnlda.spark.bridge import column, map_one, map_partitions, spread, to_records

_EDGES_A_TASK = 2_000_000


class EdgeArrays(NamedTuple):
    """`Graph.observed`, with all the edges of each `src` that it has."""

    graph: Int64Array
    src: Int64Array
    dst: Int64Array
    weight: Float64Array
    src_tokens: Int64Array
    dst_tokens: Int64Array


class Rates(NamedTuple):
    """An item that borrows also has an edge of rate 0 to itself, which tells its own block so."""

    src: Int64Array
    dst: Int64Array
    rate: Float32Array


_NO_RATES = Rates(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))


class ItemBlock(NamedTuple):
    """What never changes of a range of items."""

    loans: Loans
    borrows: BoolArray  # (items,) whether the item has a neighbour
    last: Cells  # the last model's counts in SUM_UNIT, for a warm start


def _firsts(*keys: Int64Array) -> Int64Array:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.any([np.diff(key, prepend=-1) != 0 for key in keys], axis=0))


def _normalised(values: Float64Array, firsts: Int64Array) -> Float64Array:
    lengths = np.diff(firsts, append=len(values))
    values = values / np.repeat(np.maximum.reduceat(values, firsts), lengths)
    return values / np.repeat(np.add.reduceat(values, firsts), lengths)


def lending_rates(edges: EdgeArrays, smoothing: str) -> Rates:
    """Mean balls on each edge at strength 1. Of repeated edges, the heaviest counts.

    G's rows sum to 1 in each graph, and an item's graphs weigh the same. An edge's rate is
    G[w,v] * N[v] for fixed smoothing, and else that scaled so that w's rates sum to sqrt(N[w]).
    """
    if not len(edges.src):
        return _NO_RATES
    order = np.lexsort((edges.dst, edges.src * (edges.graph.max() + 1) + edges.graph))
    firsts = _firsts(edges.src[order], edges.graph[order], edges.dst[order])
    weight = np.maximum.reduceat(edges.weight[order], firsts)
    edges = EdgeArrays._make(each[order[firsts]] for each in edges)
    borrowers = _firsts(edges.src)
    share = _normalised(_normalised(weight, _firsts(edges.src, edges.graph)), borrowers)
    rate = share * edges.dst_tokens
    if smoothing != "fixed":
        rate = _normalised(rate, borrowers) * np.sqrt(edges.src_tokens)
    return Rates(
        np.concatenate([edges.src, edges.src[borrowers]]),
        np.concatenate([edges.dst, edges.src[borrowers]]),
        np.concatenate([rate, np.zeros(len(borrowers))]).astype(np.float32),
    )


def item_block(first: int, end: int, rates: Rates | None = None) -> ItemBlock:
    """The block of items [first, end), from rates in any order. Other lenders are passed over."""
    src, dst, rate = rates or _NO_RATES
    inside, borrows = (dst >= first) & (dst < end), np.zeros(end - first, bool)
    borrows[dst[inside & (src == dst)] - first] = True
    lent = np.flatnonzero(inside & (src != dst))
    order = lent[np.lexsort((rate[lent], dst[lent] << 32 | src[lent]))]
    starts = np.searchsorted(dst[order], np.arange(first, end + 1))
    loans = Loans(first, starts, src[order].astype(np.uint32), rate[order])
    return ItemBlock(loans, borrows, no_cells())


def item_blocks(
    observed: DataFrame, rows: int, bounds: Int64Array, smoothing: str
) -> "RDD[ItemBlock]":
    """One block in each partition, from the `rows` edges of `Graph.observed`."""

    def rates_of(table: pa.Table) -> Iterator[pa.Table]:
        kinds = (np.float64 if name == "weight" else np.int64 for name in EdgeArrays._fields)
        edges = EdgeArrays(
            *(column(table, *pair) for pair in zip(EdgeArrays._fields, kinds, strict=True))
        )
        src, dst, rate = lending_rates(edges, smoothing)
        block = np.searchsorted(bounds, dst, side="right") - 1
        numbers = {"src": src, "dst": dst, "block": block}
        yield pa.table(
            {**{name: each.astype(np.int32) for name, each in numbers.items()}, "rate": rate}
        )

    def as_arrays(table: pa.Table) -> Rates:
        ends = (column(table, name, np.int64) for name in ("src", "dst"))
        return Rates._make((*ends, column(table, "rate", np.float32)))

    def build(index: int, held: list[Any]) -> ItemBlock:
        return item_block(int(bounds[index]), int(bounds[index + 1]), *held)

    tasks = max(len(bounds) - 1, -(-rows // _EDGES_A_TASK))
    schema = "src int, dst int, block int, rate float"
    rates = map_partitions(observed.repartition(tasks, "src"), rates_of, schema)
    return map_one(to_records(spread(rates, F.col("block"), len(bounds) - 1), as_arrays), build)
