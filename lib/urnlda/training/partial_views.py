"""The engine in which no process holds the whole model.

Counts stay in blocks of items on the executors, which draw their own rows of phi. Each block of
users is sent the rows of its own items, and no others. A sweep is one job of three shuffles:
counts to their items, lent balls to their borrowers, and rows to their users.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD

from urnlda.graph.loans import ItemBlock, item_block
from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array, UInt32Array
from urnlda.kernels.urn import Balls, no_balls
from urnlda.kernels.users import UserBlock
from urnlda.spark.bridge import map_one, persisted
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.item_side import Drawn, Sums, draw_items, lend_balls, no_sums
from urnlda.training.samplers import Material, sampler_of
from urnlda.training.shuffles import reduce_counts, total, wrap
from urnlda.training.spark_users import UserState, user_state
from urnlda.training.step import Statistics, Step
from urnlda.training.user_side import recount, start_users, sweep_users


class Route(NamedTuple):
    """The items that one block of users needs from one block of items."""

    user_block: int
    first_row: int  # of these items, among all that the users have
    items: UInt32Array


class View(NamedTuple):
    """What travels along a route in one sweep."""

    balls: Balls
    totals: Int64Array  # the sender's, over all its items
    statistics: Int64Array


def _routes(index: int, held: Iterable[UserBlock], bounds: Int64Array) -> list[tuple[int, Route]]:
    (block,) = held
    at = np.searchsorted(block.items, bounds)
    return [
        (to, Route(index, int(at[to]), block.items[at[to] : at[to + 1]]))
        for to in range(len(at) - 1)
    ]


def _views(routes: list[Route], drawn: Drawn) -> Iterator[tuple[int, View]]:
    for route in routes:
        places, keys = cells.select_rows(drawn.balls.keys, route.items, route.first_row)
        balls = Balls(keys, drawn.balls.weights[places], drawn.balls.kept[places])
        yield route.user_block, View(balls, drawn.totals, drawn.statistics)


def _sweep_block(block: UserBlock, views: list[View], state: UserState, step: Step) -> UserState:
    balls, totals, statistics = zip(*views, strict=True)
    sampler = sampler_of(step)
    packed = sampler.pack(Material(balls, np.sum(totals, axis=0), block.items), step, map)
    swept = sweep_users(block, state.z, sampler.unpack(packed, map, 1), step)
    # The items' statistics reach the driver this way too, which saves a job.
    both = np.concatenate([swept.statistics, np.sum(statistics, axis=0)])
    return user_state(swept._replace(statistics=both))


def _only(sums: Sums) -> Drawn:
    """The sums are all that one sweep needs of what the last one drew."""
    return Drawn(no_balls(), np.zeros(0, np.int64), sums, np.zeros(0, np.int64))


def _zipped(work: Any, first: "RDD[Any]", *others: "RDD[Any]") -> "RDD[Any]":
    """`work(a, b, ...)` of the one record that each RDD has in each partition.

    Give the last sweep's RDD last, so that it passes through one `zip`. The JVM reads a task's
    lineage by recursion, and with two a sweep it can run out of stack between checkpoints.
    """
    for other in others:
        first = first.zip(other)
    depth = len(others)

    def apply(_: int, held: list[Any]) -> Any:
        head, rest = held[0], []
        for _ in range(depth):
            head, last = head
            rest.append(last)
        return work(head, *reversed(rest))

    return map_one(first, apply)


def _gathered(messages: "RDD[tuple[int, Any]]", count: int) -> "RDD[list[Any]]":
    return map_one(messages.partitionBy(count, int), lambda _, held: [value for _, value in held])


class PartialViews:
    def __init__(self, users: "RDD[UserBlock]", items: "RDD[ItemBlock]") -> None:
        self._users, self._items = users, items
        self._lasting: list[RDD[Any]] = []
        self._current: list[RDD[Any]] = []

    def start(self, step: Step) -> None:
        self._prepare(step)
        self._state = persisted(
            _zipped(lambda block: user_state(start_users(block, step)), self._users)
        )
        empty = _only(no_sums(step.topics))
        self._drawn = _zipped(lambda _: empty, self._borrowers)
        self._current = [self._state]

    def _prepare(self, step: Step) -> None:
        bounds = step.bounds
        wanted = self._users.mapPartitionsWithIndex(
            lambda index, held: _routes(index, held, bounds)
        )
        self._routes = _gathered(wanted, len(bounds) - 1)

        def without_edges(block: ItemBlock) -> ItemBlock:
            bare = item_block(block.loans.first, block.loans.first + len(block.borrows))
            return block._replace(loans=bare.loans)

        self._borrowers = _zipped(without_edges, persisted(self._items))
        self._lasting = [self._items, persisted(self._routes), persisted(self._borrowers)]
        self._lends = self._borrowers.map(lambda block: block.borrows.any()).reduce(max)

    def sweep(self, step: Step) -> Statistics:
        blocks = len(step.bounds) - 1
        counts = persisted(self._summed(self._state, lambda state: state.counts, blocks))
        # If nothing is lent, any RDD with as many partitions stands in.
        borrowed: RDD[Any] = self._borrowers
        if self._lends:
            lent = self._items.zip(counts)
            borrowed = self._summed(
                lent, lambda own: [wrap(to) for to in lend_balls(own[0], own[1], step)], blocks
            )

        def draw(block: ItemBlock, own: cells.Cells, lent: object, last: Drawn) -> Drawn:
            return draw_items(
                block,
                own,
                lent if isinstance(lent, cells.Cells) else cells.no_cells(),
                last.sums,
                step,
            )

        self._drawn = persisted(_zipped(draw, self._borrowers, counts, borrowed, self._drawn))
        sent = self._routes.zip(self._drawn).flatMap(lambda pair: _views(*pair))
        views = _gathered(sent, self._users.getNumPartitions())
        self._state = persisted(
            _zipped(functools.partial(_sweep_block, step=step), self._users, views, self._state)
        )
        finished, self._current = [*self._current, counts], [self._state, self._drawn]
        try:
            statistics = self._state.map(lambda state: state.statistics).collect()
            # Before unpersisting: Spark follows every path back to a persisted RDD, and the paths
            # through earlier sweeps multiply with each one.
            for shuffled in (counts, borrowed, views) if self._lends else (counts, views):
                shuffled.cleanShuffleDependencies()
        finally:
            for each in finished:
                each.unpersist()
        users = step.topics + 2
        return Statistics(np.sum(statistics, axis=0)[:users], statistics[0][users:])

    @staticmethod
    def _summed(source: "RDD[Any]", parcels: Any, blocks: int) -> "RDD[cells.Cells]":
        return map_one(reduce_counts(source, parcels, blocks), lambda _, held: total(held))

    def save(self, checkpoints: Checkpoints, step: Step) -> None:
        checkpoints.save(step.number, "users", self._state, lambda state: [state.z])
        checkpoints.save(step.number, "items", self._drawn, lambda drawn: drawn.sums.arrays())
        for each in self._current:
            each.unpersist()
        self._load(checkpoints, step)

    def resume(self, checkpoints: Checkpoints, step: Step) -> None:
        self._prepare(step)
        self._load(checkpoints, step)

    def _load(self, checkpoints: Checkpoints, step: Step) -> None:
        topics = checkpoints.load(step.number, "users", self._users.getNumPartitions(), lambda z: z)
        self._state = persisted(
            _zipped(lambda block, z: user_state(recount(block, z, step)), self._users, topics)
        )
        self._current = [self._state]
        self._drawn = checkpoints.load(
            step.number, "items", len(step.bounds) - 1, lambda *arrays: _only(Sums.of(*arrays))
        )

    @property
    def sums(self) -> "RDD[Sums]":
        return self._drawn.map(lambda drawn: drawn.sums)

    def close(self) -> None:
        for each in (*self._lasting, *self._current):
            each.unpersist()
