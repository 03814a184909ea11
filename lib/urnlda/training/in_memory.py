"""Training on arrays in one process, with no files: for many small fits of one log."""

from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import user_block
from urnlda.corpus.tokens import Sizes
from urnlda.dataflow.progress import Watcher
from urnlda.dataflow.threads import Threads
from urnlda.graph.loans import item_blocks
from urnlda.graph.matching import Edges
from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.model.regrouping import merged_rows
from urnlda.model.rows import join_rows
from urnlda.settings import Settings, resolve
from urnlda.training import averaged, warm
from urnlda.training.loop import run_sweeps
from urnlda.training.plan import make_plan
from urnlda.training.step import Fit
from urnlda.training.whole_model import WholeModel


class Tokens(NamedTuple):
    """Each of (pairs,). Users and items are any numbers, and items are not negative."""

    users: Int64Array
    items: Int64Array
    counts: Int64Array


class Fitted(NamedTuple):
    items: Int64Array  # (rows,) the item of each row
    rows: ItemRows
    topics: averaged.Topics
    fit: Fit

    @property
    def as_last(self) -> "Last":
        return Last(self.items, self.rows, self.topics.arrays)

    def regrouped(self, into: Int64Array) -> "Fitted":
        """Topic k becomes part of the topic `into[k]`."""
        rows = merged_rows(self.rows, into)
        listed = np.bincount(rows.topics, minlength=into.max() + 1)
        return self._replace(rows=rows, topics=self.topics.merged(into, listed, len(self.items)))


class Last(NamedTuple):
    """A model to start from."""

    items: Int64Array  # (rows,) the item of each row
    rows: ItemRows
    arrays: TopicArrays


class MemoryTrainer:
    def __init__(
        self,
        tokens: Tokens,
        links: Edges | None,
        settings: Settings,
        last: Last | None = None,
        start: warm.Start | None = None,
    ) -> None:
        """With `last`, it starts warm: as a night does, unless a `start` says otherwise."""
        settings = resolve(settings, {"training": {"engine": "local", "exchange": "auto"}})
        if last and not start:
            settings, start = warm.shortened(settings), warm.nightly(last.arrays)
        self._settings, self._start = settings, start or warm.Start()
        ends = [*((links.src, links.dst) if links else ()), *([last.items] if last else [])]
        size = max(each.max(initial=0) for each in (tokens.items, *ends)) + 1
        totals = np.bincount(tokens.items, tokens.counts, size).astype(np.int64)
        self._items = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        number = np.full(size, -1)
        number[self._items] = np.arange(len(self._items))
        here, edges = Threads(1), None
        self._plan = plan = make_plan(settings, Sizes.of(totals), here)
        self._tokens = int(totals.sum())
        owner = tokens.users % plan.user_blocks
        self.user_blocks = [
            user_block(tokens.users[mine], number[tokens.items[mine]], tokens.counts[mine])
            for mine in (owner == block for block in range(plan.user_blocks))
        ]
        if links and settings.lending.strength:
            usable = (totals[links.src] > 0) & (totals[links.dst] > 0) & (links.src != links.dst)
            graph, src, dst, weight = links.take(usable)
            edges = here.blocks([Edges(graph, number[src], number[dst], weight).distinct()])
        rules = totals[self._items], plan.bounds, settings.lending.smoothing
        self._blocks = item_blocks(edges, *rules, here).collect()
        if last:
            # Items that have gone are numbered -1, and so fall before the first block.
            pieces = cells.split(warm.last_counts(number[last.items], last.rows), plan.bounds)
            pairs = zip(self._blocks, pieces, strict=True)
            self._blocks = [block._replace(last=piece) for block, piece in pairs]

    def fit(self, watch: Watcher = lambda *_: None) -> Fitted:
        with Threads(self._plan.threads) as threads:
            self.sweeper = WholeModel(threads.blocks(self.user_blocks), self._blocks, threads)
            fit = run_sweeps(
                self.sweeper, self._settings, self._plan.bounds, self._tokens, watch, self._start
            )
        sums = self.sweeper.item_sums
        summed = np.sum([averaged.topic_sums(each) for each in sums], axis=0)
        rows = join_rows([averaged.item_rows(each, fit)[1] for each in sums])
        return Fitted(self._items, rows, averaged.summarise(summed, len(self._items), fit), fit)
