"""Blocks of users, each with the model's rows for its own items and no others."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.graph.matching import with_spellings
from urnlda.inputs.values import id_text
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.fold_in import Histories, ItemRows
from urnlda.model.amounts import AMOUNT_UNIT
from urnlda.model.summary import item_rows
from urnlda.spark.bridge import column, map_partitions, spread

_PAIRS_A_TASK = 2_000_000
_PAIRS_WORTH_A_TASK = 50_000


class Block(NamedTuple):
    user_ids: pa.Array  # (users,)
    histories: Histories
    items: Int64Array  # (rows,) the model's number for each row, rising
    rows: ItemRows


def known_pairs(pairs: DataFrame, model_items: DataFrame) -> DataFrame:
    """user_id, item, amount: `item` is null where the pair was dropped or the model lacks it."""
    key = F.when(F.col("reason").isNull(), id_text(pairs, "item_id", "the events"))
    keyed = pairs.where(F.col("user_id").isNotNull()).withColumn("key", key)
    names = with_spellings(model_items.select("item", "item_key"))
    return keyed.join(names, "key", "left").select("user_id", "item", "amount")


def map_users(
    pairs: DataFrame,
    size: int,
    model_items: DataFrame,
    work: Callable[[Block], pa.Table],
    schema: object,
) -> DataFrame:
    """Apply `work` to blocks of the users in `pairs`, which has about `size` rows."""
    cores = pairs.sparkSession.sparkContext.defaultParallelism
    cores = min(cores, math.ceil(size / _PAIRS_WORTH_A_TASK))
    count = cores * math.ceil(size / _PAIRS_A_TASK / cores)
    blocked = pairs.withColumn("block", F.pmod(F.xxhash64("user_id"), F.lit(count)))
    needed = blocked.select("block", "item").distinct()
    rows = needed.join(model_items.select("item", "topics", "counts"), "item")
    # Empty lists, not nulls: Spark's Arrow writer takes quadratic time over a run of null lists.
    empty = {name: F.array().cast(rows.schema[name].dataType) for name in ("topics", "counts")}
    both = blocked.withColumns(empty).unionByName(rows, allowMissingColumns=True)
    both = spread(both, F.col("block"), count)

    def apply(table: pa.Table) -> Iterator[pa.Table]:
        yield work(_block(table))

    return map_partitions(both.drop("block"), apply, schema)


def _block(table: pa.Table) -> Block:
    is_pair = pc.is_valid(table["user_id"])
    rows = table.select(["item", "topics", "counts"]).filter(pc.invert(is_pair)).sort_by("item")
    pairs = table.drop_columns(["topics", "counts"]).filter(is_pair)
    user_ids = pc.unique(pairs["user_id"])
    pairs = pairs.filter(pc.is_valid(pairs["item"]))
    user = pc.index_in(pairs["user_id"], user_ids).to_numpy().astype(np.int64)
    items = column(rows, "item", np.int64)
    row = np.searchsorted(items, column(pairs, "item", np.int64))
    order = np.argsort(user << 32 | row)
    starts = np.searchsorted(user[order], np.arange(len(user_ids) + 1))
    amounts = column(pairs, "amount", np.float64)[order] / AMOUNT_UNIT
    return Block(user_ids, Histories(starts, row[order], amounts), items, item_rows(rows))
