"""The tables that describe a model, from `_model/items`."""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from urnlda.contracts import ID, TABLES
from urnlda.corpus.tokens import Corpus
from urnlda.evaluation import coherence, diagnostics
from urnlda.model.rankings import TopLists, heads
from urnlda.model.summary import Summary
from urnlda.publish.lineage import Link
from urnlda.scoring.histories import scoring_tasks
from urnlda.spark.bridge import among, local_frame, numbers

_LABEL_ITEMS = 3
_LABEL_WIDTH = 80


def conform(frame: DataFrame, table: str, run_id: str) -> DataFrame:
    """The contract's columns, in its order and of its types."""
    stamped = frame.withColumn("run_id", F.lit(run_id))
    return stamped.select(
        *(name if kind == ID else F.col(name).cast(kind) for name, kind, *_ in TABLES[table])
    )


def listed_cells(items: DataFrame, summary: Summary) -> DataFrame:
    """One row for each listed cell: its topic's position and id, its count and probability."""
    cells = items.select("*", F.explode(F.arrays_zip("topics", "counts")).alias("cell"))
    named = cells.withColumns(
        {"position": F.col("cell.topics"), "count": F.col("cell.counts").cast("double")}
    )
    topic_id = numbers(summary.topic_ids, "int")[F.col("position")]
    probability = (F.col("count") + summary.beta) * numbers(summary.scale, "double")[
        F.col("position")
    ]
    added = {"topic_id": topic_id, "probability": probability}
    return named.withColumns(added).drop("cell", "topics", "counts")


def topic_items(items: DataFrame, summary: Summary) -> DataFrame:
    cells = listed_cells(items.where(F.col("tokens") > 0), summary)
    rank = F.row_number().over(
        Window.partitionBy("topic_id").orderBy(F.desc("probability"), "item_id")
    )
    return cells.select("topic_id", "item_id", "probability").withColumn("rank", rank)


def item_topics(items: DataFrame, summary: Summary) -> DataFrame:
    total = F.aggregate("counts", F.lit(0.0), lambda so_far, count: so_far + count)
    cells = listed_cells(items.withColumn("total", total), summary)
    source = F.when(F.col("tokens") > 0, "observed").otherwise("graph")
    weight = F.col("count") / F.col("total")
    return cells.select("item_id", "topic_id", weight.alias("weight"), source.alias("source"))


def top_titles(lists: TopLists, items: DataFrame) -> list[list[str]]:
    """Each topic's best items, by title or else by id."""
    top = heads(lists, _LABEL_ITEMS)
    name = F.substring(F.coalesce("title", "item_key"), 1, _LABEL_WIDTH)
    names = {
        item: " ".join(text.split())
        for item, text in among(items, "item", top).select("item", name).collect()
    }
    return [[names[item] for item in row if item >= 0] for row in top.tolist()]


def topics(
    items: DataFrame, summary: Summary, corpus: Corpus, lists: TopLists, listed: Sequence[int]
) -> DataFrame:
    top = heads(lists, coherence.TOP)
    tasks = scoring_tasks(items.sparkSession, corpus.sizes.total_tokens)
    shared = coherence.count_shared_users(corpus.tokens, top, tasks)
    columns: dict[str, Sequence[object]] = {
        "topic_id": summary.topic_ids,
        "label": [" · ".join(titles) or "(no items)" for titles in top_titles(lists, items)],
        "share": summary.share,
        "alpha": summary.alpha,
        "n_items": listed,
        **diagnostics.diagnose(summary, lists, shared, corpus.users),
    }
    return _from_columns(items.sparkSession, "topics", columns)


def topic_lineage(spark: SparkSession, links: Sequence[Link]) -> DataFrame:
    columns = dict(zip(Link._fields, zip(*links, strict=True), strict=True))
    return _from_columns(spark, "topic_lineage", columns)


def _from_columns(
    spark: SparkSession, table: str, columns: Mapping[str, Sequence[object]]
) -> DataFrame:
    kinds = {each.name: each.type for each in TABLES[table]}
    return local_frame(spark, columns, ", ".join(f"{name} {kinds[name]}" for name in columns))
