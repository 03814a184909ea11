"""From a corpus and a graph to a model's rows, on the engine that the settings name."""

import functools
import logging
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.corpus.blocks import user_blocks
from urnlda.corpus.tokens import Corpus
from urnlda.graph.loans import ItemBlock, item_block, item_blocks
from urnlda.graph.matching import Graph
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cells import Cells, no_cells
from urnlda.kernels.fold_in import TopicArrays
from urnlda.model.summary import item_rows
from urnlda.settings import Settings
from urnlda.spark.bridge import column, map_one, numbers, persisted, spread, to_frame, to_records
from urnlda.spark.scratch import Scratch
from urnlda.training import averaged, warm
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.loop import run_sweeps
from urnlda.training.memory import require_memory
from urnlda.training.partial_views import PartialViews
from urnlda.training.plan import describe_plan
from urnlda.training.progress import watching
from urnlda.training.spark_users import SparkUsers
from urnlda.training.step import Fit
from urnlda.training.whole_model import LocalUsers, Users, WholeModel, thread_map

log = logging.getLogger(__name__)


class Trained(NamedTuple):
    rows: DataFrame
    """item, topics, counts"""
    topics: averaged.Topics
    fit: Fit


class LastModel(NamedTuple):
    """What a warm start begins from."""

    rows: DataFrame
    """item (as this run numbers it), topics, counts"""
    arrays: TopicArrays


def fit_model(
    corpus: Corpus,
    graph: Graph | None,
    settings: Settings,
    checkpoints: Checkpoints,
    scratch: Scratch,
    last: LastModel | None = None,
) -> Trained:
    """Train by `checkpoints.plan`, going on from `checkpoints.saved` if there is one."""
    spark, plan = corpus.tokens.sparkSession, checkpoints.plan
    log.info("Plan: %s.", describe_plan(plan, settings))
    require_memory(spark, plan, settings, corpus.sizes, graph.observed_rows if graph else 0)
    users = user_blocks(corpus.tokens, plan.user_blocks)
    items = _item_blocks(spark, graph, settings, plan.bounds)
    if last:
        items = _with_last_counts(items, last.rows, plan.bounds)
    with ExitStack() as cleanup:
        if settings.training.engine == "spark":
            cleanup.callback(persisted(users).unpersist)
        engine: PartialViews | WholeModel
        if plan.is_partial:
            engine = PartialViews(users, items)
            cleanup.callback(engine.close)
        else:
            mapper = cleanup.enter_context(thread_map(plan.threads))
            side: Users
            if settings.training.engine == "local":
                side = LocalUsers(users.collect(), mapper, plan.threads)
            else:
                side = SparkUsers(users)
                cleanup.callback(side.close)
            engine = WholeModel(side, items.collect(), mapper)
        with watching(settings.training.sweeps) as watch:
            arrays, tokens = last.arrays if last else None, corpus.sizes.total_tokens
            fit = run_sweeps(engine, settings, plan.bounds, tokens, watch, arrays, checkpoints)
        sums, schema = engine.sums, averaged.ROWS_SCHEMA
        as_table = functools.partial(averaged.rows_table, fit=fit)
        if isinstance(sums, list):
            summed = np.sum([averaged.topic_sums(each) for each in sums], axis=0)
            rows = scratch.receive(spark, map(as_table, sums), schema)
        else:
            summed = sums.map(averaged.topic_sums).reduce(np.add)
            rows = scratch.keep(to_frame(spark, sums.map(as_table), schema))
    return Trained(rows, averaged.summarise(summed, corpus.sizes.total_items, fit), fit)


def _item_blocks(
    spark: SparkSession, graph: Graph | None, settings: Settings, bounds: Int64Array
) -> "RDD[ItemBlock]":
    if graph and graph.observed_rows and settings.lending.strength:
        return item_blocks(graph.observed, graph.observed_rows, bounds, settings.lending.smoothing)
    spans = spark.sparkContext.parallelize(list(pairwise(bounds.tolist())), len(bounds) - 1)
    return map_one(spans, lambda _, held: item_block(*held[0]))


def _with_last_counts(
    blocks: "RDD[ItemBlock]", rows: DataFrame, bounds: Int64Array
) -> "RDD[ItemBlock]":
    def counts(table: pa.Table) -> Cells:
        return warm.last_counts(column(table, "item", np.int64), item_rows(table))

    passed = F.filter(numbers(bounds[1:].tolist(), "bigint"), lambda end: end <= F.col("item"))
    records = to_records(spread(rows, F.size(passed), len(bounds) - 1), counts)
    last = map_one(records, lambda _, held: held[0] if held else no_cells())
    return map_one(blocks.zip(last), lambda _, held: held[0][0]._replace(last=held[0][1]))
