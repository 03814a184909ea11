"""`model.rankings`, for a model on Spark. Only numbers reach the driver, never ids."""

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.kernels.fold_in import TopicArrays
from urnlda.kernels.recommend import Offer
from urnlda.model.rankings import Shelf, TopLists, make_offer, offer_depth, top_lists
from urnlda.spark.bridge import collect_table, column


def lists_from_items(model_items: DataFrame, model: TopicArrays, depth: int) -> TopLists:
    """From a frame of item, topics and counts."""
    cells = model_items.select("item", F.inline(F.arrays_zip("topics", "counts")))
    rank = F.row_number().over(Window.partitionBy("topics").orderBy(F.desc("counts"), "item"))
    table = collect_table(cells.withColumn("rank", rank).where(F.col("rank") <= depth).drop("rank"))
    topics, items = (column(table, name, np.int64) for name in ("topics", "item"))
    return top_lists(topics, items, column(table, "counts", np.float64), model, depth)


def read_offer(items: DataFrame, model: TopicArrays) -> Offer:
    """`items` is `_model/items` with a column `is_allowed`."""
    by_id = items.select("item_id", "item", "tokens", "is_allowed").repartition(1)
    table = collect_table(by_id.sortWithinPartitions("item_id").drop("item_id"))
    id_ranks = np.argsort(column(table, "item", np.int64))
    tokens, is_allowed = column(table, "tokens", np.int64), column(table, "is_allowed", bool)
    lists = lists_from_items(items.where("is_allowed"), model, offer_depth(model))
    return make_offer(lists, Shelf(id_ranks, tokens[id_ranks], is_allowed[id_ranks]), model)
