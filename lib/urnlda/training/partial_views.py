"""Sweeps in which no process holds the whole model.

Counts stay in blocks of items on the executors, which draw their own rows of phi. Each block of
users is sent the rows of its own items, and no others. A sweep is one job of three shuffles:
counts to their items, balls from neighbours to the items that drew them, and rows to their users.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from urnlda.dataflow.blocks import Blocks
from urnlda.graph.neighbour_rates import ItemBlock, item_block
from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array, UInt32Array
from urnlda.kernels.urn import Balls, no_balls
from urnlda.kernels.users import UserBlock
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.item_side import ItemDraws, Sums, draw_for_neighbours, draw_items, no_sums
from urnlda.training.packed import Counts, total
from urnlda.training.samplers import PhiInputs, sampler_of
from urnlda.training.step import ItemStatistics, Statistics, Step, add_statistics, statistics_of
from urnlda.training.user_side import TopicAssignments, recount, start_users, sweep_users


class Route(NamedTuple):
    """The items that one block of users needs from one block of items."""

    user_block: int
    first_row: int  # of these items, among all that the users have
    items: UInt32Array


class View(NamedTuple):
    """What travels along a route in one sweep."""

    balls: Balls
    totals: Int64Array  # the sender's, over all its items
    statistics: ItemStatistics | None


_State = tuple[TopicAssignments, ItemStatistics | None]
"""The items' statistics reach the driver by way of the users, which saves a job."""


def _routes(index: int, block: UserBlock, bounds: Int64Array) -> Iterator[tuple[int, Route]]:
    at = np.searchsorted(block.items, bounds)
    for to in range(len(at) - 1):
        yield to, Route(index, int(at[to]), block.items[at[to] : at[to + 1]])


def _views(drawn: ItemDraws, routes: list[Route]) -> Iterator[tuple[int, View]]:
    for route in routes:
        places, keys = cells.select_rows(drawn.balls.keys, route.items, route.first_row)
        balls = Balls(keys, drawn.balls.weights[places], drawn.balls.kept[places])
        yield route.user_block, View(balls, drawn.totals, drawn.statistics)


def _sweep_block(block: UserBlock, views: list[View], last: _State, step: Step) -> _State:
    balls, totals, statistics = zip(*views, strict=True)
    inputs = PhiInputs(list(balls), np.sum(totals, axis=0), block.items)
    swept = sweep_users(block, last[0].z, sampler_of(step).pack(inputs, step, map), step)
    return swept, functools.reduce(add_statistics, statistics)


def _only(sums: Sums) -> ItemDraws:
    """Keep only the sums, which are all that one sweep needs of what the last one drew."""
    return ItemDraws(no_balls(), np.zeros(0, np.int64), sums, None)


def _without_edges(block: ItemBlock) -> ItemBlock:
    bare = item_block(block.draws.first, block.draws.first + len(block.borrows))
    return block._replace(draws=bare.draws)


class PartialViews:
    """The sweeper that keeps the items in blocks on the executors."""

    def __init__(self, users: Blocks[UserBlock], items: Blocks[ItemBlock]) -> None:
        self._users, self._items = users, items.cached()
        self._bare = self._items.map(_without_edges).cached()
        self._has_edges = self._bare.map(lambda block: block.borrows.any()).reduce(max)
        self._held: list[Blocks[Any]] = []
        self._state: Blocks[Any]

    def start(self, step: Step) -> None:
        self._find_routes(step.bounds)
        self._state = self._users.map(lambda block: (start_users(block, step), None)).cached()
        self._drawn = self._bare.map(lambda _: _only(no_sums(step.topics)))
        self._held = [self._state]

    def _find_routes(self, bounds: Int64Array) -> None:
        self._routes = (
            self._users.enumerated()
            .exchange(
                lambda each: _routes(*each, bounds), len(self._items), lambda _, got: list(got)
            )
            .cached()
        )

    def sweep(self, step: Step) -> Statistics | None:
        blocks = len(self._items)
        counts = self._state.exchange(
            lambda state: enumerate(state[0].counts), blocks, lambda _, got: total(got)
        ).cached()
        borrowed: Blocks[Any] = self._bare  # With no edges, any blocks stand in.
        if self._has_edges:
            outgoing = self._items.map(
                lambda block, own: draw_for_neighbours(block, own.cells, step), counts
            )
            borrowed = outgoing.exchange(
                lambda pieces: enumerate(map(Counts, pieces)), blocks, lambda _, got: total(got)
            )

        def draw(block: ItemBlock, own: Counts, given: object, last: ItemDraws) -> ItemDraws:
            more = given.cells if isinstance(given, Counts) else cells.no_cells()
            return draw_items(block, own.cells, more, last.sums, step)

        self._drawn = self._bare.map(draw, counts, borrowed, self._drawn).cached()
        # Spark runs a task where its first block is. With the routes first, that could be another
        # host than the items', which would then cross the network in every sweep.
        views = self._drawn.map(lambda *both: both, self._routes).exchange(
            lambda both: _views(*both), len(self._users), lambda _, got: list(got)
        )
        sweep_block = functools.partial(_sweep_block, step=step)
        self._state = self._users.map(sweep_block, views, self._state).cached()
        finished, self._held = [*self._held, counts], [self._state, self._drawn]
        of_users, of_items = self._state.map(lambda state: (state[0].statistics, state[1])).reduce(
            lambda left, right: (add_statistics(left[0], right[0]), left[1])
        )
        # Before releasing: Spark follows every path back to a cached RDD, and the paths through
        # earlier sweeps multiply with each one.
        for shuffled in (counts, borrowed, views) if self._has_edges else (counts, views):
            shuffled.drop_shuffles()
        for each in finished:
            each.release()
        return statistics_of(of_users, of_items)

    def save(self, checkpoints: Checkpoints, step: Step) -> None:
        checkpoints.save(step.number, "users", self._state, lambda state: [state[0].z])
        checkpoints.save(step.number, "items", self.sums, Sums.arrays)
        for each in self._held:
            each.release()
        self._load(checkpoints, step)

    def resume(self, checkpoints: Checkpoints, step: Step) -> None:
        self._find_routes(step.bounds)
        self._load(checkpoints, step)

    def _load(self, checkpoints: Checkpoints, step: Step) -> None:
        runner = self._users.runner
        topics = checkpoints.load(step.number, "users", runner, len(self._users), lambda z: z)
        self._state = self._users.map(
            lambda block, z: (recount(block, z, step), None), topics
        ).cached()
        self._held = [self._state]
        self._drawn = checkpoints.load(
            step.number, "items", runner, len(self._items), lambda *arrays: _only(Sums.of(*arrays))
        )

    @property
    def sums(self) -> Blocks[Sums]:
        return self._drawn.map(lambda drawn: drawn.sums)

    def close(self) -> None:
        self._held += [self._items, self._bare, self._routes]
        for each in self._held:
            each.release()
