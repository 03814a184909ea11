"""The memory that a run should need, so that one which cannot fit stops before its first sweep.

The bytes for each cell, token, item and edge are those of the arrays that hold them, with as many
copies as large runs showed.
"""

import contextlib
import logging
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from urnlda.corpus.tokens import Sizes
from urnlda.dataflow.engine import Engine
from urnlda.errors import SettingsError
from urnlda.notices import warn
from urnlda.settings import Settings, TrainingSettings
from urnlda.training.item_side import MANY_BLOCKS
from urnlda.training.plan import Plan
from urnlda.training.sweep_settings import SweepSettings
from urnlda.training.warm import InitialState

log = logging.getLogger(__name__)

GIB = 1 << 30
_BARE_PYTHON, _BARE_JVM = 0.25 * GIB, 0.6 * GIB
_PAGE = 0.1 * GIB  # the report and its map, which take about as much for any number of topics
_DRAWN = 0.75  # of the counted cells, which get a ball
_THINNED = 0.75  # of the first sweep's cells, which a later sweep has
# By partial views, a task is a chain of workers. Spark keeps them all, each with the catalogue.
_IDLE_BYTES_PER_ITEM = 280
_BYTES_PER_SAMPLED = 200  # token
_MARGIN = 1.5  # by which the estimate may be too high


class Needs(NamedTuple):
    """The memory that a run needs, in bytes."""

    driver: float  # its Python process
    worker: float  # the busy Python process of one executor core
    cached: float  # in all executors' heaps together, or else on their disks


def _occupied(sizes: Sizes, topics: int, draws: float) -> float:
    """Return the cells that are filled if each token lands in `draws` topics at random."""
    return float(sizes.items @ (topics * -np.expm1(-draws * sizes.tokens / topics)))


def while_sweeping(
    plan: Plan, training: TrainingSettings, sweeps: SweepSettings, sizes: Sizes, edges: int
) -> Needs:
    """Estimate the memory that the sweeps need."""
    topics = sweeps.topics
    tokens, items = sizes.total_tokens, sizes.total_items
    edges = edges if sweeps.graph_use.strength else 0
    draws = 1.5 if edges else 1
    cells = items * topics if training.is_dense else _occupied(sizes, topics, draws)
    summed = _occupied(sizes, topics, draws + min(sweeps.sweeps / 40, 1))
    drawn = cells if training.is_dense else _DRAWN * cells
    block = tokens / plan.user_blocks
    table, users, cached = 8 * (items + drawn), 42 * block, 22 * tokens
    if plan.is_partial:
        view = table * (block / tokens) ** 0.5
        item_block = (48 * cells + 32 * summed + 80 * edges) / (len(plan.bounds) - 1)
        worker = _BARE_PYTHON + max(4 * view + users, item_block)
        return Needs(_BARE_PYTHON, worker, cached + 32 * summed + 24 * cells + 8 * edges)
    # The first sweep has the most cells. The sums begin only halfway, when those have thinned.
    first, per_sum = 24 * cells + table, 6 if len(plan.bounds) > MANY_BLOCKS else 16
    driver = _BARE_PYTHON + max(first, _THINNED * (first + per_sum * summed)) + 16 * edges
    if training.engine == "local":
        return Needs(driver + 18 * tokens + 16 * cells + plan.threads * users, _BARE_PYTHON, 0)
    return Needs(driver, _BARE_PYTHON + table + users, cached)


def while_writing(plan: Plan, settings: Settings, topics: int, sizes: Sizes) -> Needs:
    """Estimate the memory that writing the tables needs."""
    tokens, items, recommend = sizes.total_tokens, sizes.total_items, settings.recommend
    neighbours = recommend.cooccurrence_count(items, tokens, is_learnt=recommend.is_learnt)
    sample = min(tokens, settings.training.sample_tokens)
    block, cells = tokens / plan.user_blocks, _occupied(sizes, topics, 0.75)
    model = 8 * (cells + min(tokens, recommend.max_tokens, items * neighbours))
    counting = 40 * min(tokens, recommend.max_tokens) if recommend.neighbours else 0
    catalogue, task = (
        _PAGE + 140 * items + _BYTES_PER_SAMPLED * sample,
        max(80 * block + 40 * items, counting),
    )
    if settings.training.engine == "local":
        return Needs(_BARE_PYTHON + catalogue + 3 * model + 10 * tokens + plan.threads * task, 0, 0)
    if plan.is_partial:
        return Needs(
            _BARE_PYTHON + catalogue, _BARE_PYTHON + task + 2 * model * (block / tokens) ** 0.5, 0
        )
    return Needs(_BARE_PYTHON + catalogue + 3 * model, _BARE_PYTHON + task + model, 0)


def _machine_bytes() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


class MemoryEstimate(NamedTuple):
    machine: float  # all on the driver's machine
    needs: Needs
    idle: float  # in each core's idle workers
    has_jvm: bool


def estimate_memory(
    engine: Engine, plan: Plan, settings: Settings, initial: InitialState, sizes: Sizes, edges: int
) -> MemoryEstimate:
    machines, sweeps = engine.machines(), initial.settings
    phases = (
        Needs(_BARE_PYTHON + _BYTES_PER_SAMPLED * initial.sampled_tokens, 0, 0),
        while_sweeping(plan, settings.training, sweeps, sizes, edges),
        while_writing(plan, settings, sweeps.topics, sizes),
    )
    needs, jvm, workers = Needs(*map(max, *phases)), 0.0, 0
    if machines.driver_heap is not None:
        # A JVM takes more of its heap than it needs, and all of it from about 20M rows.
        traffic = GIB * ((sizes.total_tokens + edges) / 2e6) ** 0.5 * machines.is_one_machine
        jvm = _BARE_JVM + min(machines.driver_heap, GIB / 2 + traffic + 150 * sizes.total_items)
        workers = min(engine.cores, plan.user_blocks) * machines.is_one_machine
    idle = _IDLE_BYTES_PER_ITEM * sizes.total_items * plan.is_partial
    here = jvm + max(each.driver + workers * (each.worker + idle) for each in phases)
    return MemoryEstimate(here, needs, idle, bool(jvm))


def require_memory(
    engine: Engine, plan: Plan, settings: Settings, estimate: MemoryEstimate
) -> None:
    (here, needs, idle, jvm), machines = estimate, engine.machines()
    parts = (
        f" Its Python needs {needs.driver / GIB:.1f}, each executor core's Python "
        f"{(needs.worker + idle) / GIB:.1f}, and Spark caches {needs.cached / GIB:.1f}."
    )
    log.info(f"  Memory: about {here / GIB:.1f} GiB on the driver's machine.{parts if jvm else ''}")

    room = (settings.training.memory_gib or _machine_bytes() / GIB) * GIB
    if here > _MARGIN * room:
        cure = "Use --engine spark and --set training.exchange=partial"
        if plan.is_partial:
            cure = "Raise --blocks, or run on fewer cores"
        raise SettingsError(
            f"This run needs about {here / GIB:.1f} GiB on the driver's machine, which has "
            f"{room / GIB:.1f}. {cure}, or fewer --topics. If it has more, set training.memory_gib."
        )
    if needs.worker > _MARGIN * engine.task_bytes:
        warn(
            f"  A task may need {needs.worker / GIB:.1f} GiB, and serverless gives it "
            f"{engine.task_bytes / GIB:.0f}. There, raise --blocks and lower recommend.max_tokens."
        )
    if (each := machines.python_per_core) and needs.worker > _MARGIN * each:
        raise SettingsError(
            f"Each executor core's Python needs about {needs.worker / GIB:.1f} GiB, and gets "
            f"{each / GIB:.1f} beside its libraries. Leave out spark.executor.pyspark.memory, or "
            "raise --blocks and --set training.exchange=partial."
        )
