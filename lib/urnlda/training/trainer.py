"""From a corpus and a graph to a model's rows, on the engine that the settings name."""

from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame

from urnlda.corpus.blocks import user_blocks
from urnlda.corpus.tokens import Corpus
from urnlda.graph.loans import item_block, item_blocks
from urnlda.graph.matching import Graph
from urnlda.settings import Settings
from urnlda.spark.bridge import to_frame
from urnlda.training import averaged
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.loop import Fit, run_sweeps
from urnlda.training.plan import Plan
from urnlda.training.progress import watching
from urnlda.training.spark_users import SparkUsers, persisted
from urnlda.training.whole_model import LocalUsers, Users, WholeModel, thread_map


class Trained(NamedTuple):
    rows: DataFrame
    """item, topics, counts"""
    topics: averaged.Topics
    fit: Fit


def fit_model(
    corpus: Corpus, graph: Graph | None, settings: Settings, plan: Plan, checkpoints: Checkpoints
) -> Trained:
    spark = corpus.tokens.sparkSession
    if graph and graph.observed_rows and settings.lending.strength:
        items = item_blocks(
            graph.observed, graph.observed_rows, plan.bounds, settings.lending.smoothing
        ).collect()
    else:
        items = [item_block(first, end) for first, end in pairwise(plan.bounds.tolist())]
    blocks = user_blocks(corpus.tokens, plan.user_blocks)
    with ExitStack() as cleanup:
        mapper = cleanup.enter_context(thread_map(plan.threads))
        users: Users
        if settings.training.engine == "local":
            users = LocalUsers(blocks.collect(), mapper, plan.threads)
        else:
            cleanup.callback(persisted(blocks).unpersist)
            users = SparkUsers(blocks, checkpoints)
            cleanup.callback(users.close)
        engine = WholeModel(users, items, mapper)
        with watching(settings.training.sweeps) as watch:
            fit = run_sweeps(engine, settings, plan.bounds, watch)
    summed = np.sum([averaged.topic_sums(sums) for sums in engine.sums], axis=0)
    tables = [averaged.rows_table(sums, fit) for sums in engine.sums]
    rows = to_frame(
        spark, spark.sparkContext.parallelize(tables, len(tables)), averaged.ROWS_SCHEMA
    )
    return Trained(rows, averaged.summarise(summed, corpus.sizes.total_items, fit), fit)
