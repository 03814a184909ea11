"""The `evaluate` job."""

import logging
from collections import Counter
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.corpus.pairs import Pairs, read_pairs
from urnlda.errors import InputError
from urnlda.evaluation import coherence
from urnlda.evaluation.completion import CONTENDERS, Judge, completion_scores, score_block
from urnlda.inputs.events import read_events
from urnlda.inputs.tables import Table
from urnlda.inputs.values import id_text, without_point
from urnlda.kernels.arrays import Int64Array
from urnlda.model.rankings import heads
from urnlda.model.summary import NEIGHBOUR_COLUMNS
from urnlda.pipelines.stored import StoredModel
from urnlda.scoring.histories import known_pairs, reduce_users, scoring_tasks
from urnlda.scoring.rankings import lists_from_items, read_offer
from urnlda.settings import Settings, resolve
from urnlda.spark.scratch import Scratch

log = logging.getLogger(__name__)

_UMASS_DEPTHS = (5, 10, 20, 30)


def _is_held(pairs: DataFrame, settings: Settings) -> Column:
    ids = (id_text(pairs, name, "the events") for name in ("user_id", "item_id"))
    return (
        F.pmod(F.xxhash64(F.lit(settings.training.seed), *ids), F.lit(1000))
        < 1000 * settings.evaluate.held_out
    )


def evaluate(
    spark: SparkSession,
    stored: StoredModel,
    events: Table,
    held_out: Table | None,
    settings: Settings,
) -> dict[str, Any]:
    scratch, summary = Scratch(None), stored.summary
    observed = stored.items.where(F.col("tokens") > 0).drop(*NEIGHBOUR_COLUMNS)
    read = {"events": read_pairs(read_events(spark, events, settings), settings, scratch)}
    if held_out is None:
        log.info(
            "Holding out a share of --events. If the model was trained on them, it has seen those."
        )
    else:
        whole = resolve(
            settings, {"events": {"since": None, "until": None, "half_life_days": None}}
        )
        read["held_out"] = read_pairs(read_events(spark, held_out, whole), whole, scratch)
    pairs = scratch.keep(_mark_held(read, observed, settings))
    counts = pairs.groupBy("is_held", F.col("item").isNotNull()).agg(
        F.count("*"), F.count_distinct("user_id")
    )
    sizes = {(held, known): (size, users) for held, known, size, users in counts.collect()}
    for held, name in ((False, "events"), (True, "held-out events")):
        if (held, True) not in sizes:
            raise InputError(
                f"The model knows no item of the {name}. Give more of them, or check --item-col."
            )

    model, topics = summary.arrays, len(summary.alpha)
    if settings.evaluate.alpha:
        model = model._replace(alpha=np.full(topics, settings.evaluate.alpha))
    items, tokens = observed.agg(F.count("*"), F.sum("tokens")).collect()[0]
    offer = read_offer(observed.withColumn("is_allowed", F.lit(True)), model)
    judge = spark.sparkContext.broadcast(
        Judge(model, float(settings.events.max_tokens_per_user), tokens, offer)
    )
    known, tasks = (
        pairs.where(F.col("item").isNotNull()),
        scoring_tasks(spark, sum(each.size for each in read.values())),
    )
    sums: Counter[str] = reduce_users(
        known, tasks, observed, lambda block: score_block(block, judge.value)
    )
    judge.destroy()

    places = np.arange(coherence.DEPTH)  # Items are numbered from the most popular.
    top = heads(lists_from_items(observed, model, coherence.DEPTH), coherence.DEPTH)
    top = np.vstack([top, np.where(places < items, places, -1)])
    history = known.where(~F.col("is_held")).withColumn("user", F.xxhash64("user_id"))
    shared = coherence.count_shared_users(history, top, tasks)
    # The baseline is a model whose topics are all the one list of popular items.
    parts = np.arange(topics), np.full(topics, topics)
    scores = {
        name: {
            **completion_scores(sums, name),
            **_coherence(shared[part], top[part], sizes[False, True][1]),
        }
        for name, part in zip(CONTENDERS, parts, strict=True)
    }
    return {
        "model_run_id": summary.run_id,
        "topics": topics,
        **scores["model"],
        "popularity": scores["popularity"],
        "held_out": {
            "source": "split" if held_out is None else "given",
            "pairs_scored": sizes[True, True][0],
            "pairs_with_unseen_item": sizes.get((True, False), (0,))[0],
            "users": sums["users"],
            "users_with_no_known_item": sums["users with no known item"],
        },
        "history": {
            "pairs_used": sizes[False, True][0],
            "pairs_with_unseen_item": sizes.get((False, False), (0,))[0],
        },
        "rows": {
            name: {"read": each.rows_read, "dropped": each.rows_dropped}
            for name, each in read.items()
        },
    }


def _mark_held(read: dict[str, Pairs], observed: DataFrame, settings: Settings) -> DataFrame:
    """user_id (as text, to match across tables), item, amount, is_held"""
    frames = []
    for name, pairs in read.items():
        usable = pairs.frame.where(F.col("reason").isNull())
        is_held = F.lit(name == "held_out") if len(read) > 1 else _is_held(usable, settings)
        user = without_point(id_text(usable, "user_id", "the events"))
        frames.append(
            known_pairs(usable.withColumns({"is_held": is_held, "user_id": user}), observed)
        )
    return frames[0].unionByName(frames[1]) if len(frames) > 1 else frames[0]


def _coherence(shared: Int64Array, top: Int64Array, users: int) -> dict[str, Any]:
    umass = {
        str(depth): coherence.mean(coherence.umass(shared, top, depth)) for depth in _UMASS_DEPTHS
    }
    return {
        "umass": umass[str(coherence.TOP)],
        "umass_at": umass,
        "npmi": coherence.mean(coherence.npmi(shared, top, users)),
        "diversity": coherence.diversity(top),
    }
