"""Blocks of users, each with the model's rows for its own items and no others."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.corpus.blocks import PAIRS_A_TASK
from urnlda.graph.matching import with_spellings
from urnlda.inputs.values import id_text
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.fold_in import Histories, ItemRows, histories
from urnlda.kernels.recommend import NeighbourRows
from urnlda.model.amounts import AMOUNT_UNIT
from urnlda.model.summary import NEIGHBOUR_COLUMNS, item_rows, neighbour_rows
from urnlda.spark.bridge import column, map_partitions, spread, to_records

_PAIRS_WORTH_A_TASK = 50_000


class Block(NamedTuple):
    user_ids: pa.Array  # (users,)
    histories: Histories
    held: Histories  # the pairs that are held out of `histories`
    items: Int64Array  # (rows,) the model's number for each row, rising
    tokens: Int64Array  # (rows,) in training
    rows: ItemRows
    neighbours: tuple[NeighbourRows, NeighbourRows]


def known_pairs(pairs: DataFrame, model_items: DataFrame) -> DataFrame:
    """user_id, item, amount, is_held, rows, reason.

    `item` is null if the pair is dropped or the item unknown.
    """
    key = F.when(F.col("reason").isNull(), id_text(pairs, "item_id", "the events"))
    keyed = pairs.where(F.col("user_id").isNotNull()).withColumn("key", key)
    names = with_spellings(model_items.select("item", "item_key"))
    is_held = F.col("is_held") if "is_held" in pairs.columns else F.lit(False).alias("is_held")
    return keyed.join(names, "key", "left").select(
        "user_id", "item", "amount", is_held, "rows", "reason"
    )


def scoring_tasks(spark: SparkSession, pairs: int) -> int:
    cores = min(spark.sparkContext.defaultParallelism, math.ceil(pairs / _PAIRS_WORTH_A_TASK))
    return cores * math.ceil(pairs / PAIRS_A_TASK / cores) if pairs else 1


def map_users(
    pairs: DataFrame,
    tasks: int,
    model_items: DataFrame,
    work: Callable[[Block], pa.Table],
    schema: object,
) -> DataFrame:
    """The rows that `work` makes of each block of the users in `pairs`."""

    def apply(table: pa.Table) -> Iterator[pa.Table]:
        yield work(_block(table))

    return map_partitions(_with_rows(pairs, tasks, model_items), apply, schema)


def reduce_users(
    pairs: DataFrame, tasks: int, model_items: DataFrame, work: Callable[[Block], Counter[str]]
) -> Counter[str]:
    """The sum of what `work` makes of each block."""
    records = to_records(_with_rows(pairs, tasks, model_items), lambda table: work(_block(table)))
    return functools.reduce(operator.add, records.collect(), Counter())


def _with_rows(pairs: DataFrame, tasks: int, model_items: DataFrame) -> DataFrame:
    block = F.pmod(F.xxhash64("user_id"), F.lit(tasks)).alias("block")
    blocked = pairs.select("user_id", "item", "amount", "is_held", block)
    needed = blocked.select("block", "item").distinct()
    lists = [
        name for name in ("topics", "counts", *NEIGHBOUR_COLUMNS) if name in model_items.columns
    ]
    rows = needed.join(model_items.select("item", "tokens", *lists), "item")
    # Empty lists, not nulls: Spark's Arrow writer takes quadratic time over a run of null lists.
    empty = {name: F.array().cast(rows.schema[name].dataType) for name in lists}
    both = blocked.withColumns(empty).unionByName(rows, allowMissingColumns=True)
    return spread(both, F.col("block"), tasks).drop("block")


def _block(table: pa.Table) -> Block:
    is_pair = pc.is_valid(table["user_id"])
    of_pairs = ["user_id", "amount", "is_held"]
    rows = table.drop_columns(of_pairs).filter(pc.invert(is_pair)).sort_by("item")
    pairs = table.select(["item", *of_pairs]).filter(is_pair)
    user_ids, items = pc.unique(pairs["user_id"]), column(rows, "item", np.int64)
    pairs = pairs.filter(pc.is_valid(pairs["item"]))
    user = pc.index_in(pairs["user_id"], user_ids).to_numpy().astype(np.int64)
    row = np.searchsorted(items, column(pairs, "item", np.int64))
    amounts, is_held = (
        column(pairs, "amount", np.float64) / AMOUNT_UNIT,
        column(pairs, "is_held", bool),
    )
    known, held = (
        histories(user[some], row[some], amounts[some], len(user_ids))
        for some in (~is_held, is_held)
    )
    tokens = column(rows, "tokens", np.int64)
    return Block(user_ids, known, held, items, tokens, item_rows(rows), neighbour_rows(rows))
