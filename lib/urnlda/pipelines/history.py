"""What a `train` run takes from earlier ones: a model to start from, and its topics' ids."""

import logging

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.corpus.tokens import Corpus
from urnlda.evaluation.diagnostics import DEPTH
from urnlda.graph.matching import with_spellings
from urnlda.model.rankings import TopLists, reordered
from urnlda.pipelines.stored import StoredModel
from urnlda.publish.lineage import Lineage, Named, trace
from urnlda.scoring.rankings import lists_from_items
from urnlda.spark.bridge import numbers
from urnlda.spark.files import literal
from urnlda.training.trainer import LastModel, Trained

log = logging.getLogger(__name__)

_LEAST_OVERLAP = 0.5


def renumbered(stored: StoredModel, corpus: Corpus) -> DataFrame:
    """item, tokens, topics, counts: a model's training items, as `corpus` has them.

    Those that it lacks come after all of its own, with no tokens.
    """
    names = with_spellings(corpus.catalogue).select(
        F.col("key").alias("item_key"), "item", "tokens"
    )
    old = stored.items.where(F.col("tokens") > 0).select(
        "item_key", F.col("item").alias("old"), "topics", "counts"
    )
    item = F.coalesce("item", F.col("old") + corpus.sizes.total_items)
    joined = old.join(names, "item_key", "left").withColumn("item", item)
    # The model may have had both spellings of an id, of which the corpus has one.
    first = F.min_by(F.struct("tokens", "topics", "counts"), "old").alias("first")
    return joined.groupBy("item").agg(first).select("item", "first.*")


def warm_start_from(stored: StoredModel, corpus: Corpus) -> LastModel | None:
    """None if the model knows too little of the corpus to be of help."""
    rows = renumbered(stored, corpus).where(F.col("tokens").isNotNull())
    overlap = (rows.agg(F.sum("tokens")).collect()[0][0] or 0) / corpus.sizes.total_tokens
    run_id = stored.summary.run_id
    if overlap < _LEAST_OVERLAP:
        log.info(f"Starting cold: {run_id} knows the items of only {overlap:.0%} of the tokens.")
        return None
    log.info(f"Starting warm from {run_id}, which knows the items of {overlap:.1%} of the tokens.")
    return LastModel(rows.drop("tokens"), stored.summary.arrays)


def named(stored: StoredModel | None, corpus: Corpus) -> Named | None:
    if stored is None:
        return None
    lists = lists_from_items(renumbered(stored, corpus), stored.summary.arrays, DEPTH)
    return Named(lists, stored.summary.topic_ids)


def ended_labels(stored: StoredModel | None, ids: list[int]) -> dict[str, str]:
    """The labels of an earlier run's topics that are not among `ids`."""
    if stored is None or not (ended := set(stored.summary.topic_ids) - set(ids)):
        return {}
    topics = stored.items.sparkSession.read.parquet(literal(f"{stored.path}/topics"))
    labels = sorted(topics.select("topic_id", "label").collect())
    return {str(topic_id): label for topic_id, label in labels if topic_id in ended}


def name_topics(
    trained: Trained, before: Named | None, replaced: Named | None, next_id: int, least: float
) -> tuple[Trained, TopLists, Lineage]:
    """Give the topics their ids, and put them in the order of those."""
    lists = lists_from_items(trained.rows, trained.topics.arrays, DEPTH)
    ids, links = trace(lists, before, replaced, next_id, least)
    order = np.argsort(ids)
    positions = numbers(np.argsort(order).tolist(), "int")
    rows = trained.rows.withColumn("topics", F.transform("topics", lambda old: positions[old]))
    moved = Trained(rows, trained.topics.reordered(order), trained.fit)
    return moved, reordered(lists, order), Lineage(ids[order], links)
