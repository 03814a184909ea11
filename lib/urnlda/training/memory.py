"""The memory that a run should need, so that one which cannot fit stops before its first sweep.

The bytes for each cell, token, item and edge are those of the arrays that hold them, with as many
copies as large runs showed.
"""

import contextlib
import logging
import os
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from pyspark.sql import SparkSession

from urnlda.corpus.blocks import PAIRS_A_TASK
from urnlda.corpus.tokens import Sizes
from urnlda.errors import SettingsError
from urnlda.kernels.phi import DENSE_BYTES
from urnlda.settings import Settings
from urnlda.training.plan import Plan

log = logging.getLogger(__name__)

GIB = 1 << 30
_BARE_PYTHON, _BARE_JVM = 0.25 * GIB, 0.6 * GIB
_PAGE = 0.15 * GIB  # the libraries that draw the report
_MARGIN = 1.5  # by which the estimate may be too high


class Needs(NamedTuple):
    """Bytes."""

    driver: float  # its Python process
    worker: float  # the Python process of one executor core
    cached: float  # in all executors' heaps together, or else on their disks


def _occupied(sizes: Sizes, topics: int, draws: float) -> float:
    """The cells that are filled if each token lands in `draws` topics at random."""
    return float(sizes.items @ (topics * -np.expm1(-draws * sizes.tokens / topics)))


def while_sweeping(plan: Plan, settings: Settings, sizes: Sizes, edges: int) -> Needs:
    topics, training = settings.model.topics, settings.training
    tokens, items = sizes.total_tokens, sizes.total_items
    edges = edges if settings.lending.strength else 0
    draws = 1.5 if edges else 1
    cells = items * topics if training.is_dense else _occupied(sizes, topics, draws)
    summed = _occupied(sizes, topics, draws + min(training.sweeps / 40, 1))
    block, dense = tokens / plan.user_blocks, min(DENSE_BYTES, 6 * topics * items)
    table, users, cached = 48 * items + 8 * cells, 30 * block + dense, 12 * tokens
    if plan.is_partial:
        view = table * (block / tokens) ** 0.5
        item_block = (48 * cells + 32 * summed + 80 * edges) / (len(plan.bounds) - 1)
        worker = _BARE_PYTHON + max(4 * view + users, item_block)
        return Needs(_BARE_PYTHON, worker, cached + 32 * summed + 24 * cells + 8 * edges)
    driver = _BARE_PYTHON + 16 * summed + 24 * cells + table + 16 * edges
    if training.engine == "local":
        return Needs(driver + 8 * tokens + 16 * cells + plan.threads * users, _BARE_PYTHON, 0)
    return Needs(driver, _BARE_PYTHON + 1.5 * table + users, cached)


def while_writing(settings: Settings, sizes: Sizes) -> Needs:
    tokens, items, recommend = sizes.total_tokens, sizes.total_items, settings.recommend
    pairs, cells = min(tokens, PAIRS_A_TASK), _occupied(sizes, settings.model.topics, 1)
    rows = min(items, pairs / 3) * 16 * (recommend.neighbours + cells / items)
    scoring = 150 * pairs + 20 * items + rows
    counting = 70 * min(tokens, recommend.max_tokens) if recommend.neighbours else 0
    return Needs(_BARE_PYTHON + _PAGE + 50 * items, _BARE_PYTHON + max(scoring, counting), 0)


def _machine_bytes() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def _option_bytes(spark: SparkSession, name: str, default: str) -> int:
    utilities = cast(Any, spark._jvm).org.apache.spark.network.util.JavaUtils
    return int(utilities.byteStringAsMb(spark.sparkContext.getConf().get(name, default))) << 20


def require_memory(
    spark: SparkSession, plan: Plan, settings: Settings, sizes: Sizes, edges: int
) -> None:
    phases = while_sweeping(plan, settings, sizes, edges), while_writing(settings, sizes)
    needs, context = Needs(*map(max, *phases)), spark.sparkContext
    is_one_machine = str(context.master).partition("[")[0] == "local"
    heap = _option_bytes(spark, "spark.driver.memory", "1g")
    # A JVM takes more of its heap than it needs, and all of it from about 20M rows.
    traffic = GIB * ((sizes.total_tokens + edges) / 2e6) ** 0.5 if is_one_machine else 0
    jvm = _BARE_JVM + min(heap, GIB + traffic)
    workers = min(context.defaultParallelism, plan.user_blocks) if is_one_machine else 0
    here = jvm + max(each.driver + workers * each.worker for each in phases)
    log.info(
        f"  Memory: about {here / GIB:.1f} GiB on the driver's machine. Its Python needs "
        f"{needs.driver / GIB:.1f}, each executor core's Python {needs.worker / GIB:.1f}, "
        f"and Spark caches {needs.cached / GIB:.1f}."
    )

    room = (settings.training.memory_gib or _machine_bytes() / GIB) * GIB
    if here > _MARGIN * room:
        cure = "Use --engine spark and --set training.exchange=partial"
        if plan.is_partial:
            cure = "Raise --blocks, or run on fewer cores"
        raise SettingsError(
            f"This run needs about {here / GIB:.1f} GiB on the driver's machine, which has "
            f"{room / GIB:.1f}. {cure}, or fewer --topics. If it has more, set training.memory_gib."
        )
    allowed = _option_bytes(spark, "spark.executor.pyspark.memory", "0")
    each = allowed / int(context.getConf().get("spark.executor.cores", "1"))
    if allowed and needs.worker > _MARGIN * each:
        raise SettingsError(
            f"Each executor core's Python needs about {needs.worker / GIB:.1f} GiB, and gets "
            f"{each / GIB:.1f}. Raise spark.executor.pyspark.memory, or raise --blocks and "
            "--set training.exchange=partial."
        )
