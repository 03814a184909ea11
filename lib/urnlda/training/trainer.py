"""The one trainer. It turns blocks of users and of edges into a model's rows."""

import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from urnlda.dataflow.blocks import Blocks, Runner
from urnlda.dataflow.progress import Watcher
from urnlda.dataflow.threads import Threads
from urnlda.graph.matching import Edges
from urnlda.graph.neighbour_rates import ItemBlock, item_blocks
from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cells import Cells
from urnlda.kernels.users import UserBlock
from urnlda.model.item_blocks import ModelBlocks, ModelRows, merged_rows
from urnlda.training import averaged, warm
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.loop import run_sweeps
from urnlda.training.partial_views import PartialViews
from urnlda.training.plan import Plan
from urnlda.training.step import SweepState
from urnlda.training.warm import EarlierCounts, InitialState
from urnlda.training.whole_model import WholeModel
from urnlda.values.item_lists import take_rows

log = logging.getLogger(__name__)


class TrainedModel(NamedTuple):
    """The sweeps' result: the items' rows, the topics' totals and the loop's last state."""

    items: ModelBlocks  # of the items that have tokens, with no neighbours
    topics: averaged.TopicTotals
    fit: SweepState
    edges: Blocks[Edges] | None = None  # in the ranges of `items`, and then of those with no tokens
    resumed_from_sweep: int | None = None

    def regrouped(self, into: Int64Array) -> "TrainedModel":
        """Merge topic k into the topic `into[k]`."""
        count, items = into.max() + 1, int(self.items.bounds[-1])
        blocks = self.items.merged(into.tolist()).blocks
        listed = blocks.map(lambda b: np.bincount(b.topics.topics, minlength=count)).reduce(np.add)
        topics = self.topics.merged(into, listed, items)
        return self._replace(items=self.items._replace(blocks=blocks), topics=topics)

    def reordered(self, order: Int64Array) -> "TrainedModel":
        """Return the topics `order`, in that order."""
        positions = np.argsort(order).astype(np.int32)

        def renumbered(block: ModelRows) -> ModelRows:
            return block._replace(
                topics=block.topics._replace(topics=positions[block.topics.topics])
            )

        items = self.items._replace(blocks=self.items.blocks.map(renumbered))
        return self._replace(items=items, topics=self.topics.reordered(order))


class Trainer:
    """A runner of the sweeps, with the items in `home` and the users wherever their blocks are."""

    def __init__(
        self,
        users: Blocks[UserBlock],
        tokens: Int64Array,
        edges: Blocks[Edges] | None,
        initial: InitialState,
        plan: Plan,
        home: Runner,
        driver: Threads,
    ) -> None:
        """Set up the sweeps.

        `tokens` has each item's count, and `driver` the threads for the driver's own work.
        """
        use = initial.settings.graph_use
        items = item_blocks(
            edges if use.strength else None, tokens, plan.bounds, use.smoothing, home
        )
        for counts in initial.counts:
            items = _with_last_counts(items, counts, plan.bounds)
        if len(initial.seeds.keys):
            seeds = home.blocks(cells.split(initial.seeds, plan.bounds))
            items = items.map(lambda block, own: block._replace(seeds=own), seeds)
        self._initial, self._bounds, self._home, self._tokens = initial, plan.bounds, home, tokens
        self.sweeper = (
            PartialViews(users, items)
            if plan.is_partial
            else WholeModel(users, items.collect(), driver)
        )

    def train(self, watch: Watcher, checkpoints: Checkpoints | None = None) -> TrainedModel:
        """Sweep to the end, going on from a saved checkpoint if there is one."""
        start, tokens = self._initial.start, int(self._tokens.sum())
        settings = self._initial.settings.suited_to(tokens, len(self._tokens))
        fit = run_sweeps(self.sweeper, settings, self._bounds, tokens, watch, start, checkpoints)
        sums = self.sweeper.sums.on(self._home)
        rows = sums.map(lambda each: ModelRows.of_topics(*averaged.item_rows(each, fit))).cached()
        summed = rows.map(lambda _, each: averaged.topic_sums(each), sums).reduce(np.add)
        self.sweeper.close()
        topics = averaged.summarise(summed, len(self._tokens), fit)
        return TrainedModel(ModelBlocks(rows, self._bounds), topics, fit)


def _with_last_counts(
    items: Blocks[ItemBlock], last: EarlierCounts, bounds: Int64Array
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
