"""Training on arrays in one process, with no Spark job: for many small fits of one log."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from urnlda.corpus.blocks import user_block
from urnlda.corpus.tokens import Sizes
from urnlda.graph.loans import EdgeArrays, item_block, lending_rates
from urnlda.kernels import cells
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.fold_in import ItemRows
from urnlda.settings import Settings, resolve
from urnlda.training import averaged, warm
from urnlda.training.item_side import Sums
from urnlda.training.loop import Watcher, run_sweeps
from urnlda.training.plan import make_plan
from urnlda.training.step import Fit
from urnlda.training.whole_model import LocalUsers, WholeModel, thread_map


class Tokens(NamedTuple):
    """Each of (pairs,). Users and items are any numbers, and items are not negative."""

    users: Int64Array
    items: Int64Array
    counts: Int64Array


class Links(NamedTuple):
    """Each of (edges,), between the items of `Tokens` or others."""

    graph: Int64Array
    src: Int64Array
    dst: Int64Array
    weight: Float64Array


class Fitted(NamedTuple):
    items: Int64Array  # (rows,) the item of each row
    rows: ItemRows
    topics: averaged.Topics
    fit: Fit


class MemoryTrainer:
    def __init__(
        self, tokens: Tokens, links: Links | None, settings: Settings, last: Fitted | None = None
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
        runs = np.unique(totals[self._items], return_counts=True)
        self._plan = plan = make_plan(settings, Sizes(runs[0][::-1], runs[1][::-1]))
        self._tokens = int(totals.sum())
        owner = tokens.users % plan.user_blocks
        self._users = [
            user_block(tokens.users[mine], number[tokens.items[mine]], tokens.counts[mine])
            for mine in (owner == block for block in range(plan.user_blocks))
        ]
        rates = None
        if links and settings.lending.strength:
            usable = (totals[links.src] > 0) & (totals[links.dst] > 0) & (links.src != links.dst)
            graph, src, dst, weight = (each[usable] for each in links)
            edges = EdgeArrays(graph, number[src], number[dst], weight, totals[src], totals[dst])
            rates = lending_rates(edges, settings.lending.smoothing)
        self._blocks = [item_block(*span, rates) for span in pairwise(plan.bounds.tolist())]
        if last:
            # Items that have gone are numbered -1, and so fall before the first block.
            pieces = cells.split(warm.last_counts(number[last.items], last.rows), plan.bounds)
            pairs = zip(self._blocks, pieces, strict=True)
            self._blocks = [block._replace(last=piece) for block, piece in pairs]

    def fit(self, watch: Watcher = lambda *_: None) -> Fitted:
        with thread_map(self._plan.threads) as mapper:
            self.users = LocalUsers(self._users, mapper, self._plan.threads)
            self.engine = WholeModel(self.users, self._blocks, mapper)
            fit = run_sweeps(
                self.engine, self._settings, self._plan.bounds, self._tokens, watch, self._last
            )
        tables, totals, tokens = zip(*self.engine.sums, strict=True)
        sums = Sums(cells.join(tables), np.sum(totals, axis=0), np.sum(tokens, axis=0))
        topics = averaged.summarise(averaged.topic_sums(sums), len(self._items), fit)
        return Fitted(self._items, averaged.item_rows(sums, fit)[1], topics, fit)
