"""Tokens as blocks of flat arrays."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.users import UserBlock
from urnlda.spark.bridge import column, map_one, spread, to_records

PAIRS_A_TASK = 2_000_000
"""Of users and items, in a task that scores them."""


def user_block(users: Int64Array, items: Int64Array, tokens: Int64Array) -> UserBlock:
    """From pairs in any order: a hash of the user's id, the item's number and its tokens."""
    user, keys = pd.factorize(users, sort=True)
    row, distinct = pd.factorize(items, sort=True)
    packed = np.repeat(user.astype(np.int64) << 32 | row, tokens)
    packed.sort()
    starts = np.searchsorted(packed, np.arange(len(keys) + 1) << 32)
    return UserBlock(
        keys.astype(np.uint64), starts, packed.astype(np.uint32), distinct.astype(np.uint32)
    )


def user_blocks(tokens: DataFrame, count: int) -> "RDD[UserBlock]":
    """`Corpus.tokens` as one block in each of `count` partitions."""

    def build(table: pa.Table) -> UserBlock:
        return user_block(*(column(table, name, np.int64) for name in ("user", "item", "tokens")))

    def or_empty(_: int, held: list[Any]) -> UserBlock:
        return held[0] if held else user_block(*np.empty((3, 0), np.int64))

    narrow = tokens.select("user", "item", F.col("tokens").cast("int"))
    return map_one(to_records(spread(narrow, F.pmod("user", F.lit(count)), count), build), or_empty)
