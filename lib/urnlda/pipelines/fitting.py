"""The sweeps of a job: plan them, see that they fit, and go on from any checkpoint."""

import hashlib
import json
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from urnlda.corpus.numbered import training_blocks
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.graph.cold import bounds_with_cold
from urnlda.graph.matching import Edges, edge_blocks
from urnlda.kernels.arrays import Int64Array
from urnlda.pipelines.reading import Inputs
from urnlda.settings import Settings
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.memory import require_memory
from urnlda.training.plan import describe_plan, make_plan
from urnlda.training.trainer import Opening, Trained, fit_model, home_of_items

log = logging.getLogger(__name__)


class Resuming(NamedTuple):
    """Where checkpoints go, and which of other attempts' may be taken up."""

    folder: str
    by_driver: bool = False  # for a folder that the executors may not reach
    others: Sequence[str] = ()
    facts: Sequence[Any] = ()  # all but the settings that a checkpoint depends on


class Fitted(NamedTuple):
    trained: Trained
    edges: Blocks[Edges] | None
    bounds: Int64Array  # of `edges`: the ranges of all items, with or without tokens
    resumed_from_sweep: int | None


def sweep_rules(settings: Settings) -> dict[str, Any]:
    """The settings that decide how a checkpoint's arrays are cut."""
    names = {"engine", "exchange", "blocks", "sampler", "shards"}
    return settings.training.model_dump(include=names)


def fit(
    engine: Engine,
    inputs: Inputs,
    opening: Opening,
    resuming: Resuming,
) -> Fitted:
    corpus, graph, settings = inputs.corpus, inputs.graph, opening.settings
    if graph and settings.training.sampler not in ("urn", "graph-mh"):
        log.info("This sampler trains without the graph, which only places new items.")
    rules, edge_count = sweep_rules(settings), graph.observed_rows if graph else 0
    key = hashlib.sha256(json.dumps([*resuming.facts, settings.shaping(), rules]).encode())
    plan = make_plan(settings, corpus.sizes, engine, edge_count, len(corpus.pairs))
    checkpoints = Checkpoints(
        engine.files(resuming.folder), resuming.folder, plan, rules, key.hexdigest()
    )
    checkpoints.through = engine.driver if resuming.by_driver else None
    checkpoints.adopt(resuming.others)
    plan, done = checkpoints.plan, checkpoints.saved.fit.sweeps if checkpoints.saved else None
    if done:
        log.info(f"Resuming from the checkpoint after sweep {done:,}.")
    elif resuming.others:
        log.info("Starting afresh: no earlier attempt has a checkpoint of this input and settings.")
    log.info("Plan: %s.", describe_plan(plan, settings))
    require_memory(engine, plan, settings, corpus.sizes, edge_count)

    bounds = bounds_with_cold(plan.bounds, len(inputs.catalogue.tokens))
    edges = edge_blocks(graph, bounds, home_of_items(engine, plan)) if graph else None
    users = training_blocks(corpus).cached()
    trained = fit_model(engine, corpus, users, edges, opening, checkpoints)
    users.release()
    for chunks in graph.chunks if graph else ():
        chunks.release()
    return Fitted(trained, edges, bounds, done)
