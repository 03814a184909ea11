"""The tables that describe a model, from `_model/items`."""

from collections.abc import Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.contracts import ID, TABLES
from urnlda.model.summary import Summary
from urnlda.spark.bridge import numbers

_LABEL_ITEMS = 3
_LABEL_WIDTH = 80


def conform(frame: DataFrame, table: str, run_id: str) -> DataFrame:
    """The contract's columns, in its order and of its types."""
    stamped = frame.withColumn("run_id", F.lit(run_id))
    return stamped.select(
        *(name if kind == ID else F.col(name).cast(kind) for name, kind, *_ in TABLES[table])
    )


def _cells(items: DataFrame, summary: Summary) -> DataFrame:
    """One row for each listed cell, with its topic's position, id and count."""
    cells = items.select("*", F.explode(F.arrays_zip("topics", "counts")).alias("cell"))
    named = cells.withColumns(
        {"position": F.col("cell.topics"), "count": F.col("cell.counts").cast("double")}
    )
    topic_id = numbers(summary.topic_ids, "int")[F.col("position")]
    return named.withColumn("topic_id", topic_id).drop("cell", "topics", "counts")


def topic_items(items: DataFrame, summary: Summary) -> DataFrame:
    cells = _cells(items.where(F.col("tokens") > 0), summary)
    probability = (F.col("count") + summary.beta) * numbers(summary.scale, "double")[
        F.col("position")
    ]
    rank = F.row_number().over(
        Window.partitionBy("topic_id").orderBy(F.desc("probability"), "item_id")
    )
    return cells.select("topic_id", "item_id", probability.alias("probability")).withColumn(
        "rank", rank
    )


def item_topics(items: DataFrame, summary: Summary) -> DataFrame:
    total = F.aggregate("counts", F.lit(0.0), lambda so_far, count: so_far + count)
    cells = _cells(items.withColumn("total", total), summary)
    source = F.when(F.col("tokens") > 0, "observed").otherwise("graph")
    weight = F.col("count") / F.col("total")
    return cells.select("item_id", "topic_id", weight.alias("weight"), source.alias("source"))


def top_titles(listed: DataFrame, items: DataFrame) -> dict[int, list[str]]:
    """Each topic's best items of `topic_items`, by title or else by id."""
    name = F.substring(F.coalesce("title", "item_key"), 1, _LABEL_WIDTH).alias("name")
    best = listed.where(F.col("rank") <= _LABEL_ITEMS).join(
        items.select("item_id", name), "item_id"
    )
    titles: dict[int, list[str]] = {}
    for topic_id, _, title in sorted(best.select("topic_id", "rank", "name").collect()):
        titles.setdefault(topic_id, []).append(" ".join(title.split()))
    return titles


def topic_rows(
    summary: Summary, titles: dict[int, list[str]], listed: Sequence[int]
) -> dict[str, Sequence[object]]:
    """The `topics` table, by column."""
    labels = [" · ".join(titles.get(topic, ["(no items)"])) for topic in summary.topic_ids]
    return {
        "topic_id": summary.topic_ids,
        "label": labels,
        "share": summary.share,
        "alpha": summary.alpha,
        "n_items": listed,
    }
