"""One title for each item."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.inputs.values import other_spelling


def commonest_titles(rows: DataFrame) -> DataFrame:
    """item_key, title: the title on most of an item's rows, and the first by text among equals."""
    counts = F.col("title") != ""
    if "reason" in rows.columns:
        counts &= F.col("reason").isNull()
    seen = rows.groupBy("item_key", "title").agg(F.count(F.when(counts, 1)).alias("times"))
    best = F.min(F.struct(-F.col("times"), "title"))["title"]
    return seen.where(F.col("times") > 0).groupBy("item_key").agg(best.alias("title"))


def with_titles(items: DataFrame, sources: list[DataFrame]) -> DataFrame:
    """Add `title`, from the first of `sources` that has one for the item in either spelling."""
    titled = items.withColumn("title", F.lit(None).cast("string"))
    for source in sources:
        titles = source.select(F.col("item_key").alias("key"), F.col("title").alias("offer"))
        for key in (F.col("item_key"), other_spelling(F.col("item_key"))):
            joined = titled.join(titles, key == F.col("key"), "left")
            titled = joined.withColumn("title", F.coalesce("title", "offer")).drop("key", "offer")
    return titled
