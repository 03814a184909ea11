"""A job's sweeps: plan them, see that they fit in memory, and go on from any checkpoint."""

import hashlib
import json
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from urnlda.corpus.numbered import training_blocks
from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import watching
from urnlda.dataflow.threads import Threads
from urnlda.graph.cold import bounds_with_cold
from urnlda.graph.matching import Graph, edge_blocks
from urnlda.settings import Settings
from urnlda.training.checkpoints import Checkpoints, layout_settings
from urnlda.training.memory import estimate_memory, require_memory
from urnlda.training.plan import Plan, describe_plan, make_plan
from urnlda.training.sweep_settings import SweepSettings
from urnlda.training.trainer import TrainedModel, Trainer
from urnlda.training.warm import InitialState

log = logging.getLogger(__name__)


class CheckpointFolders(NamedTuple):
    """Where checkpoints go, and which of other attempts' may be taken up."""

    folder: str
    by_driver: bool = False  # for a folder that the executors may not reach
    others: Sequence[str] = ()
    facts: Sequence[Any] = ()  # all but the settings that a checkpoint depends on


def sweep_resumably(
    engine: Engine,
    corpus: Corpus,
    graph: Graph | None,
    initial: InitialState,
    settings: Settings,
    resuming: CheckpointFolders,
) -> TrainedModel:
    """Plan and run a job's sweeps, going on from a checkpoint if there is one."""
    sweeps, edge_count = initial.settings, graph.observed_rows if graph else 0
    if graph and sweeps.sampler not in ("urn", "graph-mh"):
        log.info("This sampler trains without the graph, which only places new items.")
    used_edges = edge_count if sweeps.graph_use.strength else 0
    plan = make_plan(
        settings.training, sweeps.topics, corpus.sizes, engine, used_edges, len(corpus.pairs)
    )
    checkpoints = _checkpoints(engine, plan, sweeps, settings, resuming)
    plan, done = checkpoints.plan, checkpoints.saved.fit.sweeps if checkpoints.saved else None
    log.info("Plan: %s.", describe_plan(plan, settings.training, sweeps))
    estimate = estimate_memory(engine, plan, settings, initial, corpus.sizes, edge_count)
    require_memory(engine, plan, settings, estimate)

    home = engine if plan.is_partial else engine.driver  # A model that fits the driver stays there.
    bounds = bounds_with_cold(
        plan.bounds, corpus.sizes.total_items + (len(graph.cold_keys) if graph else 0)
    )
    edges = edge_blocks(graph, bounds, home) if graph else None
    users = training_blocks(corpus).cached()
    # The plan may have fewer threads than the driver, for a log too small to keep them busy.
    with Threads(plan.threads, engine.files) as driver, watching(sweeps.sweeps) as watch:
        trainer = Trainer(users, corpus.catalogue.tokens, edges, initial, plan, home, driver)
        trained = trainer.train(watch, checkpoints)
    users.release()
    for chunks in graph.chunks if graph else ():
        chunks.release()
    return trained._replace(edges=edges, resumed_from_sweep=done)


def _checkpoints(
    engine: Engine,
    plan: Plan,
    sweeps: SweepSettings,
    settings: Settings,
    resuming: CheckpointFolders,
) -> Checkpoints:
    """Open this attempt's checkpoints, with a copy of the furthest that another attempt left."""
    facts = [*resuming.facts, repr(sweeps), settings.shaping(), layout_settings(settings.training)]
    key, files = (
        hashlib.sha256(json.dumps(facts).encode()).hexdigest(),
        engine.files(resuming.folder),
    )
    through = engine.driver if resuming.by_driver else None
    checkpoints = Checkpoints(files, resuming.folder, plan, settings.training, key, through)
    checkpoints.adopt(resuming.others)
    if checkpoints.saved:
        log.info(f"Resuming from the checkpoint after sweep {checkpoints.saved.fit.sweeps:,}.")
    elif resuming.others:
        log.info("Starting afresh: no earlier attempt has a checkpoint of this input and settings.")
    return checkpoints
