"""Topics for items that have edges and no tokens."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.inputs.values import id_text, without_point

_UNIT = 1 << 30  # Shares are summed as whole numbers, so that their order cannot matter.
_TOPICS_KEPT = 20


def with_item_ids(edges: DataFrame, id_type: str) -> DataFrame:
    """Add `item_id`, of the events' type, and `item_key`: null if `src_key` is no such id."""
    key = F.col("src_key")
    typed = edges.withColumn("text", key if id_type == "string" else without_point(key)).withColumn(
        "item_id", F.expr(f"try_cast(text AS {id_type})")
    )
    again = id_text(typed, "item_id", "the edges")
    return typed.withColumn("item_key", F.when(again == F.col("text"), again)).drop("text")


def neighbour_mix(edges: DataFrame, observed: DataFrame) -> DataFrame:
    """item_id, item_key, topics, counts: one token, shared as the item's neighbours share theirs.

    `edges` has graph, item_id, item_key, dst and weight; `observed` has item, topics and counts.
    """
    distinct = edges.groupBy("item_id", "item_key", "graph", "dst").agg(
        F.max("weight").alias("weight")
    )
    row = Window.partitionBy("item_key", "graph")
    whole = distinct.withColumn(
        "weight", F.ceil(F.col("weight") / F.max("weight").over(row) * _UNIT)
    )
    shares = whole.withColumn("share", F.col("weight") / F.sum("weight").over(row))
    total = F.aggregate("counts", F.lit(0.0), lambda so_far, count: so_far + count)
    cells = observed.withColumn("total", total).select(
        F.col("item").alias("dst"), "total", F.inline(F.arrays_zip("topics", "counts"))
    )
    mass = F.sum(F.ceil(F.col("share") * F.col("counts") / F.col("total") * _UNIT)).alias("mass")
    mixed = shares.join(cells, "dst").groupBy("item_id", "item_key", "topics").agg(mass)
    best = F.sort_array(F.collect_list(F.struct((-F.col("mass")).alias("less"), "topics")))
    items = mixed.groupBy("item_id", "item_key").agg(F.slice(best, 1, _TOPICS_KEPT).alias("best"))
    summed = items.withColumn(
        "total", F.aggregate("best.less", F.lit(0).cast("bigint"), lambda a, b: a + b)
    )
    counts = F.transform("best.less", lambda less: (less / F.col("total")).cast("float"))
    return summed.select(
        "item_id", "item_key", F.col("best.topics").alias("topics"), counts.alias("counts")
    )
