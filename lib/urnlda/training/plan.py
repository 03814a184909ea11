"""How the work is cut up. None of it changes the tables."""

import math
from typing import NamedTuple

import numpy as np

from urnlda.contracts import MAX_DENSE_CELLS, MAX_TOKENS, MAX_TOKENS_PER_BLOCK
from urnlda.corpus.tokens import Sizes
from urnlda.dataflow.blocks import Runner
from urnlda.dataflow.threads import driver_threads
from urnlda.errors import InputError, SettingsError
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.settings import TrainingSettings
from urnlda.training.sweep_settings import SweepSettings

_TOKENS_PER_BLOCK, _LEAST_TOKENS_PER_BLOCK = 8_000_000, 2_000_000
_MANY_ITEMS = 2_500_000
_TOKENS_WORTH_A_THREAD, _TOKENS_WORTH_A_TASK = 50_000, 500_000
_BROADCAST_BYTES = 512 << 20
_MOST_BROADCAST_BYTES = 2 << 30
_TASK_BYTES_PER_TOKEN, _TABLES_PER_TASK = 300, 5  # where a task's memory is limited
_DRIVER_EDGES = 50_000_000
_CELLS_PER_BLOCK = 2_000_000  # The first sweeps of a cold run have up to four times as many.
_EDGES_PER_BLOCK = 5_000_000


class Plan(NamedTuple):
    threads: int
    user_blocks: int
    bounds: Int64Array  # (item blocks + 1,)
    is_partial: bool
    table_bytes: int  # about how large phi is


def _likely_cells(sizes: Sizes, topics: int) -> Float64Array:
    """Estimate how many cells of phi each run of items will have."""
    return np.minimum(sizes.tokens**0.75, topics) * sizes.items


def _needs_partial_views(
    training: TrainingSettings, sizes: Sizes, table: int, edges: int, task_bytes: float
) -> bool:
    if training.exchange != "auto" or not training.can_be_partial:
        return training.exchange == "partial"
    # A view saves little where each block of users has most of the items.
    most = _BROADCAST_BYTES if 2 * sizes.total_items > _TOKENS_PER_BLOCK else _MOST_BROADCAST_BYTES
    most = int(min(most, task_bytes / _TABLES_PER_TASK))
    return bool(table > most or edges > _DRIVER_EDGES)


def item_bounds(sizes: Sizes, topics: int, least: int) -> Int64Array:
    """Cut the items into ranges of about equal work: at least `least`, if there are that many."""
    work = np.cumsum(sizes.items + _likely_cells(sizes, topics))
    count = max(least, math.ceil(work[-1] / _CELLS_PER_BLOCK))
    cuts = np.interp(np.linspace(0, work[-1], count + 1), [0, *work], [0, *np.cumsum(sizes.items)])
    return np.unique(np.rint(cuts).astype(np.int64))


def _busy_cores(training: TrainingSettings, tokens: int, executor_cores: int) -> int:
    if training.engine == "local":
        return min(math.ceil(tokens / _TOKENS_WORTH_A_THREAD), driver_threads(training)) or 1
    return min(math.ceil(tokens / _TOKENS_WORTH_A_TASK), executor_cores) or 1


def _tokens_per_block(training: TrainingSettings, items: int) -> float:
    """Return the most tokens that a block of users should have.

    On Spark, the model's rows of a block's distinct items pass through a heap in one piece. The
    larger the catalogue, the more of those a block has for its tokens.
    """
    if training.engine == "local" or items <= _MANY_ITEMS:
        return _TOKENS_PER_BLOCK
    return max(_TOKENS_PER_BLOCK * _MANY_ITEMS / items, _LEAST_TOKENS_PER_BLOCK)


def count_user_blocks(training: TrainingSettings, tokens: int, items: int, runner: Runner) -> int:
    """Return how many blocks of users suit a log of this size, or refuse one past the limit."""
    if tokens > MAX_TOKENS:
        raise InputError(
            f"The events give up to {tokens:,} tokens, and the limit is {MAX_TOKENS:,}. Check "
            "--weight-col, lower events.max_tokens_per_user, or --set events.repeats=log."
        )
    cores = _busy_cores(training, tokens, runner.cores)
    per_block = min(_tokens_per_block(training, items), runner.task_bytes / _TASK_BYTES_PER_TOKEN)
    blocks = training.blocks or cores * max(1, math.ceil(tokens / per_block / cores))
    # For these two the blocks are part of the algorithm, so --blocks has no say.
    return {"collapsed": 1, "graph-mh": training.shards}.get(training.sampler, blocks)


def make_plan(
    training: TrainingSettings,
    topics: int,
    sizes: Sizes,
    runner: Runner,
    edges: int = 0,
    blocks: int = 0,
) -> Plan:
    """Cut up the work. `edges` are those used, and `blocks` those of users, if already made."""
    tokens = sizes.total_tokens
    blocks = blocks or count_user_blocks(training, tokens, sizes.total_items, runner)
    sampler, cells = training.sampler, sizes.total_items * topics
    if training.is_dense and cells > MAX_DENSE_CELLS:
        raise SettingsError(
            f"The {sampler} sampler is dense, and {sizes.total_items:,} items by "
            f"{topics:,} topics is past its limit of {MAX_DENSE_CELLS:,} cells. "
            "Use --sampler urn, or fewer --topics."
        )
    if tokens > blocks * MAX_TOKENS_PER_BLOCK:
        raise SettingsError(
            f"{tokens:,} tokens in {blocks} blocks is past the limit of {MAX_TOKENS_PER_BLOCK:,} "
            "per block. Raise --blocks (for graph-mh, training.shards), or use --sampler urn."
        )
    threads = min(driver_threads(training), math.ceil(tokens / _TOKENS_WORTH_A_THREAD))
    cores = _busy_cores(training, tokens, runner.cores)
    for_edges = math.ceil(edges / _EDGES_PER_BLOCK)
    bounds = item_bounds(sizes, topics, max(threads, cores, for_edges))
    table = int(8 * sizes.total_items + 8 * _likely_cells(sizes, topics).sum())
    is_partial = _needs_partial_views(training, sizes, table, edges, runner.task_bytes)
    return Plan(threads, blocks, bounds, is_partial, table)


def describe_plan(plan: Plan, training: TrainingSettings, sweeps: SweepSettings) -> str:
    where = "on Spark, with partial views" if plan.is_partial else "on Spark, by broadcast"
    if training.engine == "local":
        where = "in this process"
    return (
        f"{sweeps.topics:,} topics and {sweeps.sweeps:,} sweeps {where}; "
        f"blocks of users: {plan.user_blocks:,}"
    )
