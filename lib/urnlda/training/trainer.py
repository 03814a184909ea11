"""From a corpus and a graph to a model's rows, on the engine that the settings name."""

from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession

from urnlda.corpus.blocks import user_blocks
from urnlda.corpus.tokens import Corpus
from urnlda.graph.loans import ItemBlock, item_block, item_blocks
from urnlda.graph.matching import Graph
from urnlda.kernels.arrays import Int64Array
from urnlda.settings import Settings
from urnlda.spark.bridge import map_one, persisted, to_frame
from urnlda.spark.scratch import written
from urnlda.training import averaged
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.loop import Fit, run_sweeps
from urnlda.training.partial_views import PartialViews
from urnlda.training.plan import Plan
from urnlda.training.progress import watching
from urnlda.training.spark_users import SparkUsers
from urnlda.training.whole_model import LocalUsers, Users, WholeModel, thread_map


class Trained(NamedTuple):
    rows: DataFrame
    """item, topics, counts"""
    topics: averaged.Topics
    fit: Fit


def fit_model(
    corpus: Corpus, graph: Graph | None, settings: Settings, plan: Plan, work: str
) -> Trained:
    """`work` is a folder that the executors can write to."""
    spark, bounds = corpus.tokens.sparkSession, plan.bounds
    checkpoints = Checkpoints(spark, f"{work}/checkpoints")
    users, items = (
        user_blocks(corpus.tokens, plan.user_blocks),
        _item_blocks(spark, graph, settings, bounds),
    )
    with ExitStack() as cleanup:
        if settings.training.engine == "spark":
            cleanup.callback(persisted(users).unpersist)
        engine: PartialViews | WholeModel
        if plan.is_partial:
            engine = PartialViews(users, items, checkpoints)
            cleanup.callback(engine.close)
        else:
            mapper = cleanup.enter_context(thread_map(plan.threads))
            side: Users
            if settings.training.engine == "local":
                side = LocalUsers(users.collect(), mapper, plan.threads)
            else:
                side = SparkUsers(users, checkpoints)
                cleanup.callback(side.close)
            engine = WholeModel(side, items.collect(), mapper)
        with watching(settings.training.sweeps) as watch:
            fit = run_sweeps(engine, settings, bounds, watch)
        sums = engine.sums
        if isinstance(sums, list):
            sums = spark.sparkContext.parallelize(sums, len(sums))
        summed = sums.map(averaged.topic_sums).reduce(np.add)
        rows = to_frame(
            spark, sums.map(lambda each: averaged.rows_table(each, fit)), averaged.ROWS_SCHEMA
        )
        return Trained(
            written(rows, f"{work}/rows"),
            averaged.summarise(summed, corpus.sizes.total_items, fit),
            fit,
        )


def _item_blocks(
    spark: SparkSession, graph: Graph | None, settings: Settings, bounds: Int64Array
) -> "RDD[ItemBlock]":
    if graph and graph.observed_rows and settings.lending.strength:
        return item_blocks(graph.observed, graph.observed_rows, bounds, settings.lending.smoothing)
    spans = spark.sparkContext.parallelize(list(pairwise(bounds.tolist())), len(bounds) - 1)
    return map_one(spans, lambda _, held: item_block(*held[0]))
