"""From blocks of users and of edges to a model's rows, wherever the plan puts them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.blocks import Blocks, Runner
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import watching
from urnlda.dataflow.threads import Threads
from urnlda.graph.loans import ItemBlock, item_blocks
from urnlda.graph.matching import Edges
from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cells import Cells
from urnlda.kernels.users import UserBlock
from urnlda.model.item_blocks import ItemBlocks, ModelRows
from urnlda.model.regrouping import merged_rows
from urnlda.model.rows import take_rows
from urnlda.settings import Settings
from urnlda.training import averaged, warm
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.loop import run_sweeps
from urnlda.training.partial_views import PartialViews
from urnlda.training.plan import Plan
from urnlda.training.step import Fit
from urnlda.training.whole_model import WholeModel

log = logging.getLogger(__name__)


class Trained(NamedTuple):
    items: ItemBlocks  # of the items that have tokens, with no neighbours
    topics: averaged.Topics
    fit: Fit

    def regrouped(self, into: Int64Array) -> "Trained":
        """Topic k becomes part of the topic `into[k]`."""
        count, items = into.max() + 1, int(self.items.bounds[-1])
        blocks = self.items.blocks.map(lambda b: b._replace(topics=merged_rows(b.topics, into)))
        blocks = blocks.cached()
        listed = blocks.map(lambda b: np.bincount(b.topics.topics, minlength=count)).reduce(np.add)
        topics = self.topics.merged(into, listed, items)
        return Trained(self.items._replace(blocks=blocks), topics, self.fit)


class LastModel(NamedTuple):
    """Counts that a warm start begins from."""

    blocks: Blocks[ModelRows]
    numbers: Int64Array  # (its items,) what this run calls each, or -1
    into: Int64Array  # (its topics,) likewise
    scale: float = 1.0


class Opening(NamedTuple):
    """What the sweeps run by, and begin from."""

    settings: Settings  # with a number of topics, and the sweeps that will be made
    start: warm.Start = warm.Start()
    last: Sequence[LastModel] = ()  # which add up to the counts of `start.last`
    seeds: Cells = cells.no_cells()


def home_of_items(engine: Engine, plan: Plan) -> Runner:
    """A model that fits the driver stays there."""
    return engine if plan.is_partial else engine.driver


def fit_model(
    engine: Engine,
    corpus: Corpus,
    users: Blocks[UserBlock],
    edges: Blocks[Edges] | None,
    opening: Opening,
    checkpoints: Checkpoints,
) -> Trained:
    """Train by `checkpoints.plan`, going on from `checkpoints.saved` if there is one."""
    settings, plan, lending = opening.settings, checkpoints.plan, opening.settings.lending
    home, tokens = home_of_items(engine, plan), corpus.catalogue.tokens
    lending_edges = edges if lending.strength else None
    items = item_blocks(lending_edges, tokens, plan.bounds, lending.smoothing, home)
    for last in opening.last:
        items = _with_last_counts(items, last, plan.bounds)
    if len(opening.seeds.keys):
        seeds = home.blocks(cells.split(opening.seeds, plan.bounds))
        items = items.map(lambda block, own: block._replace(seeds=own), seeds)
    # Fewer threads than the driver has, for a log that is too small to keep them busy.
    with Threads(plan.threads, engine.files) as driver, watching(settings.training.sweeps) as watch:
        sweeper = (
            PartialViews(users, items)
            if plan.is_partial
            else WholeModel(users, items.collect(), driver)
        )
        size = corpus.sizes.total_tokens
        fit = run_sweeps(sweeper, settings, plan.bounds, size, watch, opening.start, checkpoints)
        sums = sweeper.sums.on(home)
    rows = sums.map(lambda each: ModelRows.of_topics(*averaged.item_rows(each, fit))).cached()
    summed = rows.map(lambda _, each: averaged.topic_sums(each), sums).reduce(np.add)
    sweeper.close()
    topics = averaged.summarise(summed, corpus.sizes.total_items, fit)
    return Trained(ItemBlocks(rows, plan.bounds), topics, fit)


def _with_last_counts(
    items: Blocks[ItemBlock], last: LastModel, bounds: Int64Array
) -> Blocks[ItemBlock]:
    numbers, into, scale = last.blocks.runner.share(last.numbers), last.into, last.scale

    def renumbered(block: ModelRows) -> Iterator[tuple[int, Cells]]:
        now = numbers.value[block.items]
        kept = np.flatnonzero(now >= 0)
        rows = merged_rows(take_rows(block.topics, kept), into)
        return enumerate(cells.split(warm.last_counts(now[kept], rows, scale), bounds))

    def merged(_: int, pieces: Iterable[Cells]) -> Cells:
        summed = cells.no_cells()
        for piece in pieces:
            summed = cells.add(summed, piece)
        return summed

    counts = last.blocks.exchange(renumbered, len(bounds) - 1, merged).on(items.runner)
    return items.map(lambda block, own: block._replace(last=cells.add(block.last, own)), counts)
