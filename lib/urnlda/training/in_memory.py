"""Training on arrays in one process, with no files: for many small fits of one log."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.corpus.numbered import user_block
from urnlda.corpus.tokens import Sizes
from urnlda.dataflow.progress import Watcher
from urnlda.dataflow.threads import Threads, driver_threads
from urnlda.graph.matching import Edges
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.users import UserBlock
from urnlda.model.item_blocks import ModelRows, join_model_rows, merged_rows
from urnlda.settings import Settings, TrainingSettings
from urnlda.training import averaged, warm
from urnlda.training.clusters import cluster_users
from urnlda.training.plan import make_plan
from urnlda.training.step import SweepState
from urnlda.training.sweep_settings import SweepSettings
from urnlda.training.trainer import Trainer
from urnlda.training.warm import EarlierCounts, InitialState


class Tokens(NamedTuple):
    """Pairs and their tokens, as arrays of (pairs,).

    Users and items are any numbers, and items are not negative.
    """

    users: Int64Array
    items: Int64Array
    counts: Int64Array


class MemoryFit(NamedTuple):
    """The result of training in one process."""

    items: Int64Array  # (rows,) the item of each row
    rows: ItemRows
    topics: averaged.TopicTotals
    fit: SweepState

    @property
    def as_model(self) -> "MemoryModel":
        return MemoryModel(self.items, self.rows, self.topics.arrays)

    def regrouped(self, into: Int64Array) -> "MemoryFit":
        """Merge topic k into the topic `into[k]`."""
        rows = merged_rows(self.rows, into)
        listed = np.bincount(rows.topics, minlength=into.max() + 1)
        return self._replace(rows=rows, topics=self.topics.merged(into, listed, len(self.items)))


class MemoryModel(NamedTuple):
    """A model to start from."""

    items: Int64Array  # (rows,) the item of each row
    rows: ItemRows
    arrays: TopicArrays


def _unwatched(sweep: int, log_likelihood: float | None) -> None:
    pass


class MemoryLog:
    """A log that is numbered and partitioned once, to be trained on any number of times."""

    def __init__(
        self,
        tokens: Tokens,
        links: Edges | None,
        threads: int | None = None,
        blocks: int | None = None,
    ) -> None:
        ends = tokens.items, *((links.src, links.dst) if links else ())
        size = max(each.max(initial=0) for each in ends) + 1
        totals = np.bincount(tokens.items, tokens.counts, size).astype(np.int64)
        self._items = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        self._numbers = np.full(size + 1, -1)  # The last stands for all items past the log's.
        self._numbers[self._items] = np.arange(len(self._items))
        self._tokens, self._totals, self._edges = tokens, totals[self._items], None
        self._threads, self._blocks = threads, blocks
        self._partitions: dict[int, list[UserBlock]] = {}
        if links:
            usable = (totals[links.src] > 0) & (totals[links.dst] > 0) & (links.src != links.dst)
            graph, src, dst, weight = links.take(usable)
            self._edges = Edges(graph, self._numbers[src], self._numbers[dst], weight).distinct()

    def clusters(self, settings: SweepSettings) -> MemoryModel:
        """Return the model in which each topic has the tokens of a cluster of users."""
        (users, items, counts), count = self._tokens, settings.topics
        user, item = np.unique(users, return_inverse=True)[1], self._numbers[items]
        user, item, counts = (each[counts > 0] for each in (user, item, counts))
        has = sparse.csr_array((counts, (user, item)), (user.max() + 1, len(self._items)))
        with Threads(driver_threads(TrainingSettings(threads=self._threads))) as threads:
            topic = cluster_users(has, count, settings.seed, threads.map)[user]
        summed = sparse.csr_array((counts, (item, topic)), (len(self._items), count), np.float32)
        starts, topics = summed.indptr.astype(np.int64), summed.indices.astype(np.int32)
        scale = 1 / np.bincount(topic, counts, count).clip(1)
        arrays = TopicArrays(
            np.full(count, settings.alpha_sum / count), scale, 0 * scale, settings.beta
        )
        return MemoryModel(self._items, ItemRows(starts, topics, summed.data), arrays)

    def user_blocks(self, count: int) -> list[UserBlock]:
        if count not in self._partitions:
            users, items, counts = self._tokens
            masks = (users % count == block for block in range(count))
            self._partitions[count] = [
                user_block(users[own], self._numbers[items[own]], counts[own]) for own in masks
            ]
        return self._partitions[count]

    @contextmanager
    def trainer(
        self,
        settings: SweepSettings,
        last: MemoryModel | None = None,
        start: warm.Start | None = None,
    ) -> Iterator[Trainer]:
        """Give a trainer on this process's threads. With `last`, it starts from that model."""
        layout = {"threads": self._threads, "blocks": self._blocks, "shards": settings.shards}
        training = TrainingSettings.model_validate(
            {"engine": "local", "sampler": settings.sampler, **layout}
        )
        plan = make_plan(training, settings.topics, Sizes.of(self._totals), Threads(1))
        with Threads(plan.threads) as threads:
            counts = [self._earlier_counts(last, threads)] if last else []
            initial = InitialState(settings, start or warm.Start(last and last.arrays), counts)
            users = threads.blocks(self.user_blocks(plan.user_blocks))
            edges = None if self._edges is None else threads.blocks([self._edges])
            yield Trainer(users, self._totals, edges, initial, plan, threads, threads)

    def _earlier_counts(self, last: MemoryModel, threads: Threads) -> EarlierCounts:
        rows = threads.blocks([ModelRows.of_topics(np.arange(len(last.items)), last.rows)])
        numbers = self._numbers[last.items.clip(max=len(self._numbers) - 1)]
        return EarlierCounts(rows, numbers, np.arange(len(last.arrays.alpha)))

    def fit(
        self,
        settings: SweepSettings,
        last: MemoryModel | None = None,
        start: warm.Start | None = None,
        watch: Watcher = _unwatched,
    ) -> MemoryFit:
        """Train from the model `last`, or else from clusters of users."""
        with self.trainer(settings, last or self.clusters(settings), start) as trainer:
            items, topics, fit, *_ = trainer.train(watch)
            return MemoryFit(
                self._items, join_model_rows(items.blocks.collect()).topics, topics, fit
            )


def fit_in_memory(
    tokens: Tokens, links: Edges | None, settings: Settings, watch: Watcher = _unwatched
) -> MemoryFit:
    """Train once from a cold start, at the number of topics that `settings` give."""
    log = MemoryLog(tokens, links, settings.training.threads, settings.training.blocks)
    return log.fit(SweepSettings.of(settings), watch=watch)
