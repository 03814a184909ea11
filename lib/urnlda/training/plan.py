"""How the work is cut up. None of it changes the tables."""

import math
import os
from typing import NamedTuple

import numpy as np

from urnlda.contracts import MAX_DENSE_CELLS, MAX_TOKENS_PER_BLOCK
from urnlda.corpus.tokens import Sizes
from urnlda.errors import SettingsError
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.settings import Settings

_TOKENS_A_BLOCK = 8_000_000
_TOKENS_WORTH_A_TASK = 50_000
_BROADCAST_BYTES = 512 << 20
_DRIVER_EDGES = 50_000_000
_CELLS_A_BLOCK = 5_000_000
_EDGES_A_BLOCK = 5_000_000


class Plan(NamedTuple):
    threads: int
    user_blocks: int
    bounds: Int64Array  # (item blocks + 1,)
    is_partial: bool


def driver_threads(settings: Settings) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return settings.training.threads or cores or 1


def _likely_cells(sizes: Sizes, topics: int) -> Float64Array:
    """(runs,) roughly how many cells of phi each run of items will have."""
    return np.minimum(sizes.tokens**0.75, topics) * sizes.items


def _needs_partial_views(settings: Settings, sizes: Sizes, edges: int) -> bool:
    training = settings.training
    if training.exchange != "auto" or not training.can_be_partial:
        return training.exchange == "partial"
    table = 64 * sizes.total_items + 8 * _likely_cells(sizes, settings.model.topics).sum()
    return bool(table > _BROADCAST_BYTES or (settings.lending.strength and edges > _DRIVER_EDGES))


def item_bounds(sizes: Sizes, topics: int, least: int) -> Int64Array:
    """At least `least` ranges, where there are that many items, of about equal work."""
    work = np.cumsum(sizes.items + _likely_cells(sizes, topics))
    count = max(least, math.ceil(work[-1] / _CELLS_A_BLOCK))
    cuts = np.interp(np.linspace(0, work[-1], count + 1), [0, *work], [0, *np.cumsum(sizes.items)])
    return np.unique(np.rint(cuts).astype(np.int64))


def make_plan(settings: Settings, sizes: Sizes, executor_cores: int = 1, edges: int = 0) -> Plan:
    tokens, threads = sizes.total_tokens, driver_threads(settings)
    worth = math.ceil(tokens / _TOKENS_WORTH_A_TASK)
    cores = min(worth, threads if settings.training.engine == "local" else executor_cores)
    blocks = settings.training.blocks or cores * math.ceil(tokens / _TOKENS_A_BLOCK / cores)
    sampler, cells = settings.training.sampler, sizes.total_items * settings.model.topics
    if settings.training.is_dense and cells > MAX_DENSE_CELLS:
        raise SettingsError(
            f"The {sampler} sampler is dense, and {sizes.total_items:,} items by "
            f"{settings.model.topics:,} topics is past its limit of {MAX_DENSE_CELLS:,} cells. "
            "Use --sampler urn, or fewer --topics."
        )
    # For these two the blocks are part of the algorithm, so --blocks has no say.
    blocks = {"collapsed": 1, "graph-mh": settings.training.shards}.get(sampler, blocks)
    if tokens > blocks * MAX_TOKENS_PER_BLOCK:
        raise SettingsError(
            f"{tokens:,} tokens in {blocks} blocks is past the limit of {MAX_TOKENS_PER_BLOCK:,} "
            "a block. Raise --blocks (for graph-mh, training.shards), or use --sampler urn."
        )
    threads = min(threads, worth)
    for_edges = math.ceil(edges / _EDGES_A_BLOCK) if settings.lending.strength else 0
    bounds = item_bounds(sizes, settings.model.topics, max(threads, cores, for_edges))
    return Plan(threads, blocks, bounds, _needs_partial_views(settings, sizes, edges))


def describe_plan(plan: Plan, settings: Settings) -> str:
    where = "on Spark, with partial views" if plan.is_partial else "on Spark, by broadcast"
    if settings.training.engine == "local":
        where = "in the driver"
    return (
        f"{settings.model.topics:,} topics and {settings.training.sweeps:,} sweeps {where}; "
        f"blocks of users: {plan.user_blocks:,}"
    )
