"""The head of each topic's ranking of items."""

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.held_out import TopLists
from urnlda.spark.bridge import collect_table, column


def _lists(
    topics: Int64Array, items: Int64Array, counts: Float64Array, model: TopicArrays, depth: int
) -> TopLists:
    order = np.lexsort((items, -counts, topics))
    firsts = np.searchsorted(topics[order], np.arange(len(model.alpha)))
    order = order[np.arange(len(order)) - firsts[topics[order]] < depth]
    distinct, places = np.unique(items[order], return_inverse=True)
    starts = np.searchsorted(topics[order], np.arange(len(model.alpha) + 1))
    return TopLists(
        starts, places, (counts[order] + model.beta) * model.scale[topics[order]], distinct
    )


def lists_from_rows(rows: ItemRows, model: TopicArrays, depth: int) -> TopLists:
    """Items are the rows' numbers."""
    items = np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))
    return _lists(rows.topics.astype(np.int64), items, rows.counts.astype(np.float64), model, depth)


def lists_from_items(model_items: DataFrame, model: TopicArrays, depth: int) -> TopLists:
    observed = model_items.where(F.col("tokens") > 0)
    cells = observed.select("item", F.inline(F.arrays_zip("topics", "counts")))
    rank = F.row_number().over(Window.partitionBy("topics").orderBy(F.desc("counts"), "item"))
    table = collect_table(cells.withColumn("rank", rank).where(F.col("rank") <= depth).drop("rank"))
    topics, items = (column(table, name, np.int64) for name in ("topics", "item"))
    return _lists(topics, items, column(table, "counts", np.float64), model, depth)


def one_list(items: Int64Array) -> TopLists:
    """A model of one topic, which ranks `items` in that order."""
    distinct, places = np.unique(items, return_inverse=True)
    return TopLists(np.array([0, len(items)]), places, 1 / np.arange(1, len(items) + 1), distinct)


def heads(lists: TopLists, depth: int) -> Int64Array:
    """(topics, depth) each topic's best items, and -1 where it has no more."""
    cells = lists.starts[:-1, None] + np.arange(depth)
    is_listed = cells < lists.starts[1:, None]
    return np.where(is_listed, lists.items[lists.places[np.where(is_listed, cells, 0)]], -1)
