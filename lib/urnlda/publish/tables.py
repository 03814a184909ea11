"""The tables that describe a model, from `_model/items`."""

from collections.abc import Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.contracts import ID, TABLES
from urnlda.corpus.tokens import Corpus
from urnlda.evaluation import coherence, diagnostics
from urnlda.evaluation.rankings import heads, lists_from_items
from urnlda.kernels.held_out import TopLists
from urnlda.model.summary import Summary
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


def top_titles(lists: TopLists, items: DataFrame) -> list[list[str]]:
    """Each topic's best items, by title or else by id."""
    top = heads(lists, _LABEL_ITEMS)
    name = F.substring(F.coalesce("title", "item_key"), 1, _LABEL_WIDTH)
    names = {
        item: " ".join(text.split())
        for item, text in among(items, "item", top).select("item", name).collect()
    }
    return [[names[item] for item in row if item >= 0] for row in top.tolist()]


def topics(items: DataFrame, summary: Summary, corpus: Corpus, listed: Sequence[int]) -> DataFrame:
    lists = lists_from_items(items, summary.arrays, diagnostics.DEPTH)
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
    kinds = {each.name: each.type for each in TABLES["topics"]}
    return local_frame(
        items.sparkSession, columns, ", ".join(f"{name} {kinds[name]}" for name in columns)
    )
