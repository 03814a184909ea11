"""`model.rankings`, for a model on Spark. Only numbers reach the driver, never ids."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.kernels.arrays import BoolArray
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.recommend import Offer
from urnlda.model.rankings import Shelf, TopLists, is_leading, make_offer, offer_depth, top_lists
from urnlda.model.summary import item_rows
from urnlda.spark.bridge import collect_table, column, list_column, map_partitions


def thinned(items: DataFrame, choose: Callable[[pa.Table, ItemRows], BoolArray]) -> DataFrame:
    """`items` with only the cells that `choose` picks of each partition, to spare Spark a sort."""

    def thin(table: pa.Table) -> Iterator[pa.Table]:
        rows = item_rows(table)
        kept = np.flatnonzero(choose(table, rows))
        starts = np.searchsorted(kept, rows.starts)
        for name, values in (("topics", rows.topics), ("counts", rows.counts)):
            at = table.column_names.index(name)
            table = table.set_column(at, name, list_column(starts, values[kept]))
        yield table.filter(np.diff(starts) > 0)

    return map_partitions(items, thin, ", ".join(map(" ".join, items.dtypes)))


def lists_from_items(model_items: DataFrame, model: TopicArrays, depth: int) -> TopLists:
    """From a frame of item, topics and counts."""
    best = thinned(
        model_items.select("item", "topics", "counts"),
        lambda _, rows: is_leading(rows.topics, rows.counts, depth),
    )
    cells = best.select("item", F.inline(F.arrays_zip("topics", "counts")))
    rank = F.row_number().over(Window.partitionBy("topics").orderBy(F.desc("counts"), "item"))
    table = collect_table(cells.withColumn("rank", rank).where(F.col("rank") <= depth).drop("rank"))
    topics, items = (column(table, name, np.int64) for name in ("topics", "item"))
    return top_lists(topics, items, column(table, "counts", np.float64), model, depth)


def _read_shelf(items: DataFrame) -> Shelf:
    by_id = items.select("item_id", "item", "tokens", "is_allowed").repartition(1)
    table = collect_table(by_id.sortWithinPartitions("item_id").drop("item_id"))
    id_ranks = np.empty(len(table), np.int64)
    id_ranks[table["item"].to_numpy()] = np.arange(len(table), dtype=np.int32)
    return Shelf(id_ranks, *(table[name].to_numpy()[id_ranks] for name in ("tokens", "is_allowed")))


def read_offer(items: DataFrame, model: TopicArrays) -> Offer:
    """`items` is `_model/items` with a column `is_allowed`."""
    lists = lists_from_items(items.where("is_allowed"), model, offer_depth(model))
    return make_offer(lists, _read_shelf(items), model)
