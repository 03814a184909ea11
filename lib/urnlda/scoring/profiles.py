"""The `user_topics` and `recommendations` tables, from one pass over the users."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from urnlda.kernels.recommend import SOURCES, Offer, advise
from urnlda.model.rankings import Shelf, make_offer, mix_of, top_lists
from urnlda.model.summary import NEIGHBOUR_COLUMNS, Summary
from urnlda.scoring.histories import Block, map_users, scoring_tasks
from urnlda.scoring.rankings import read_offer
from urnlda.spark.bridge import list_column
from urnlda.spark.scratch import Scratch

_LISTS = {
    "topic_id": T.IntegerType(),
    "weight": T.DoubleType(),
    "item": T.IntegerType(),
    "score": T.DoubleType(),
    "source": T.IntegerType(),
    "leader": T.IntegerType(),
}


def _advice(block: Block, summary: Summary, offer: Offer) -> pa.Table:
    """One row for each user, with a list for each of `_LISTS`."""
    cap, mix = float(summary.events.max_tokens_per_user), mix_of(summary.recommend)
    asked = block.histories, block.items, block.rows, block.neighbours, summary.arrays
    advice, ids = advise(*asked, cap, offer, mix), np.array(summary.topic_ids, np.int32)
    topics, weights, fallback = ids[advice.topics], advice.weights, summary.fallback()
    known = np.diff(block.histories.starts)
    topics[known == 0], weights[known == 0] = list(fallback), list(fallback.values())
    columns: list[np.ndarray] = [topics, weights, *advice[2:-1], ids[advice.leaders]]
    lists = {
        name: list_column(np.arange(len(each) + 1) * each.shape[1], each.ravel())
        for name, each in zip(_LISTS, columns, strict=True)
    }
    return pa.table({"user_id": block.user_ids, "n_items": known.astype(np.int32), **lists})


def _nothing_on_offer(summary: Summary) -> Offer:
    none = np.empty(0, np.int64)
    lists = top_lists(none, none, np.empty(0), summary.arrays, 0)
    return make_offer(lists, Shelf(none, none, none > 0), summary.arrays)


def user_tables(
    pairs: DataFrame, size: int, items: DataFrame, summary: Summary, scratch: Scratch
) -> dict[str, DataFrame]:
    """`pairs` is about `size` rows of `known_pairs`, and `items` is from `with_allowed`."""
    spark, recommends = items.sparkSession, summary.recommend.count > 0
    offer = spark.sparkContext.broadcast(
        read_offer(items, summary.arrays) if recommends else _nothing_on_offer(summary)
    )
    schema = (
        T.StructType().add("user_id", pairs.schema["user_id"].dataType).add("n_items", "integer")
    )
    for name, kind in _LISTS.items():
        schema.add(name, T.ArrayType(kind))
    rows = items if recommends else items.drop(*NEIGHBOUR_COLUMNS)
    tasks = scoring_tasks(spark, size)
    try:
        users = scratch.keep(
            map_users(
                pairs, tasks, rows, lambda block: _advice(block, summary, offer.value), schema
            )
        )
    finally:
        offer.destroy()
    source = F.when(F.col("n_items") > 0, "model").otherwise("fallback")
    tables = {"user_topics": _ranked(users, "topic_id", "weight").withColumn("source", source)}
    if recommends:
        tables["recommendations"] = _recommendations(users, items)
    return tables


def _ranked(users: DataFrame, *lists: str) -> DataFrame:
    entries = F.posexplode(F.arrays_zip(*lists)).alias("place", "entry")
    rows = users.select("user_id", "n_items", entries)
    return rows.select("user_id", "n_items", (F.col("place") + 1).alias("rank"), "entry.*")


def _recommendations(users: DataFrame, items: DataFrame) -> DataFrame:
    rows = _ranked(users, "item", "score", "source", "leader").where(F.col("item") >= 0)
    return rows.join(items.select("item", "item_id"), "item").select(
        "user_id",
        "item_id",
        "score",
        "rank",
        F.array(*map(F.lit, SOURCES))[F.col("source")].alias("source"),
        F.when(F.col("source") == SOURCES.index("topic"), F.col("leader")).alias("topic_id"),
    )
