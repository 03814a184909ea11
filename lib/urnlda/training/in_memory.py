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
from urnlda.kernels.fold_in import ItemRows
from urnlda.settings import Settings, resolve
from urnlda.training import averaged, warm
from urnlda.training.item_side import Sums
from urnlda.training.loop import run_sweeps
from urnlda.training.packed import Counts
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


class MemoryTrainer:
    def __init__(
        self, tokens: Tokens, links: Edges | None, settings: Settings, last: Fitted | None = None
    ) -> None:
        """With `last`, it starts warm."""
        settings = resolve(settings, {"training": {"engine": "local", "exchange": "auto"}})
        self._settings = warm.shortened(settings) if last else settings
        self._last = last.topics.arrays if last else None
        ends = [*((links.src, links.dst) if links else ()), *([last.items] if last else [])]
        size = max(each.max(initial=0) for each in (tokens.items, *ends)) + 1
        totals = np.bincount(tokens.items, tokens.counts, size).astype(np.int64)
        self._items = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        number = np.full(size, -1)
        number[self._items] = np.arange(len(self._items))
        self._plan = plan = make_plan(settings, Sizes.of(totals))
        self._tokens = int(totals.sum())
        owner = tokens.users % plan.user_blocks
        self.user_blocks = [
            user_block(tokens.users[mine], number[tokens.items[mine]], tokens.counts[mine])
            for mine in (owner == block for block in range(plan.user_blocks))
        ]
        here, edges = Threads(1), None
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
                self.sweeper, self._settings, self._plan.bounds, self._tokens, watch, self._last
            )
        tables, totals, tokens = zip(*self.sweeper.item_sums, strict=True)
        sums = Sums(
            Counts(cells.join([each.cells for each in tables])),
            np.sum(totals, axis=0),
            np.sum(tokens, axis=0),
        )
        topics = averaged.summarise(averaged.topic_sums(sums), len(self._items), fit)
        return Fitted(self._items, averaged.item_rows(sums, fit)[1], topics, fit)
