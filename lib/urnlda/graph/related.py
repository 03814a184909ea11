"""The neighbours that a model keeps for each item, to recommend from."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.corpus.blocks import user_block
from urnlda.kernels.cooccurrence import shared_user_neighbours
from urnlda.spark.bridge import column, list_column, map_partitions, spread

_WAYS = (("src", "dst"), ("dst", "src"))


def graph_neighbours(edges: DataFrame, tokens: DataFrame, count: int) -> DataFrame:
    """item, graph_items, graph_weights

    `edges` has graph, src, dst and weight, and `tokens` has item and tokens. An edge counts both
    ways, or nothing would lead to an item with no events, which only borrows.
    """
    weight = F.col("weight") / F.max("weight").over(Window.partitionBy("src", "graph"))
    scaled = edges.select("src", "dst", weight.alias("weight"))
    # Not a union, under which Spark would scale every edge twice.
    ways = (F.struct(F.col(a).alias("src"), F.col(b).alias("dst")) for a, b in _WAYS)
    both = scaled.select(F.inline(F.array(*ways)), "weight")
    sized = both.join(tokens.toDF("dst", "tokens"), "dst")
    pull = F.col("weight") * F.col("weight") * F.sqrt(F.greatest("tokens", F.lit(1)))
    distinct = sized.groupBy("src", "dst").agg((-F.max(pull)).alias("less"))
    best = F.slice(F.sort_array(F.collect_list(F.struct("less", "dst"))), 1, count)
    lists = distinct.groupBy(F.col("src").alias("item")).agg(best.alias("best"))
    summed = lists.withColumn("total", F.aggregate("best.less", F.lit(0.0), lambda a, b: a + b))
    weights = F.transform("best.less", lambda less: (less / F.col("total")).cast("float"))
    return summed.select(
        "item", F.col("best.dst").alias("graph_items"), weights.alias("graph_weights")
    )


def cooccurrence_neighbours(pairs: DataFrame, tasks: int, count: int) -> DataFrame:
    """item, cooccurrence_items, cooccurrence_weights

    Each task gets all of `pairs` (user, item), and finds the neighbours of its share of the items.
    """

    def neighbours(table: pa.Table) -> Iterator[pa.Table]:
        users, items = (column(table, name, np.int64) for name in ("user", "item"))
        block = user_block(users, items, np.ones(len(users), np.int64))
        wanted = np.arange(table["task"][0].as_py(), len(block.items), tasks)
        starts, others, weights = shared_user_neighbours(block, wanted, count)
        yield pa.table(
            {
                "item": block.items[wanted].astype(np.int32),
                "cooccurrence_items": list_column(starts, others),
                "cooccurrence_weights": list_column(starts, weights),
            }
        )

    task = F.explode(F.sequence(F.lit(0), F.lit(tasks - 1))).alias("task")
    copies = spread(pairs.select("user", "item", task), F.col("task"), tasks)
    schema = "item int, cooccurrence_items array<int>, cooccurrence_weights array<float>"
    return map_partitions(copies, neighbours, schema)
