"""Sweeps in which the items all live in the driver, and the users on threads or on executors.

Each sweep shares phi, maps the z step over the blocks of users, and adds up their counts by key.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from urnlda.dataflow.blocks import Blocks, Shared
from urnlda.dataflow.threads import Threads
from urnlda.graph.neighbour_rates import ItemBlock
from urnlda.kernels import cells
from urnlda.kernels.users import UserBlock
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.item_side import ItemDraws, Sums, draw_for_neighbours, draw_items, no_sums
from urnlda.training.packed import Counts
from urnlda.training.samplers import PhiInputs, sampler_of
from urnlda.training.step import Statistics, Step, UserStatistics, add_statistics, statistics_of
from urnlda.training.user_side import TopicAssignments, recount, start_users, sweep_users

_Counted = tuple[Counts, UserStatistics | None]


class _SweepTable(NamedTuple):
    """What users draw from."""

    packed: Any
    step: Step


def _by_item_block(swept: TopicAssignments, table: object) -> Iterator[tuple[int, _Counted]]:
    """Split the counts by block of items.

    The statistics ride along with the first block's counts, which saves a job. The `table` is not
    read. A worker drops any broadcast that its task does not hold, and this task runs between two z
    steps, so without it each block of users would load phi again.
    """
    return ((to, (own, None if to else swept.statistics)) for to, own in enumerate(swept.counts))


def _add_counted(left: _Counted, right: _Counted) -> _Counted:
    return left[0] + right[0], add_statistics(left[1], right[1])


class WholeModel:
    """The sweeper that keeps all items in the driver."""

    def __init__(
        self, users: Blocks[UserBlock], items: Sequence[ItemBlock], driver: Threads
    ) -> None:
        self._users, self._items, self._driver = users, items, driver
        self._tables: list[Shared[_SweepTable]] = []
        self.state: Blocks[TopicAssignments] | None = None
        self.counts: list[Counts] = []
        self.item_sums: list[Sums] = []

    def start(self, step: Step) -> None:
        self._advance(self._users.map(lambda block: start_users(block, step)))
        self.item_sums = [no_sums(step.topics) for _ in self._items]

    def sweep(self, step: Step) -> Statistics | None:
        drawn = self._draw_items(step)
        totals = np.sum([each.totals for each in drawn], axis=0)
        inputs = PhiInputs([each.balls for each in drawn], totals, None, self.counts, self._items)
        of_items = functools.reduce(add_statistics, (each.statistics for each in drawn))
        del drawn
        table = _SweepTable(sampler_of(step).pack(inputs, step, self._driver.map), step)
        del inputs
        self.counts = []
        return statistics_of(self._sweep_users(table), of_items)

    def _draw_items(self, step: Step) -> list[ItemDraws]:
        on_threads, borrowed = self._driver.map, [cells.no_cells()] * len(self._items)
        if any(len(block.draws.rates) for block in self._items):
            outgoing = on_threads(
                lambda block, own: draw_for_neighbours(block, own.cells, step),
                self._items,
                self.counts,
            )
            by_receiver = list(zip(*outgoing, strict=True))
            borrowed = list(on_threads(functools.partial(functools.reduce, cells.add), by_receiver))

        def draw(at: int) -> ItemDraws:
            drawn = draw_items(
                self._items[at], self.counts[at].cells, borrowed[at], self.item_sums[at], step
            )
            self.item_sums[at] = drawn.sums  # At once, so that the old sums are not all held too.
            return drawn

        return list(on_threads(draw, range(len(self._items))))

    def _sweep_users(self, table: _SweepTable) -> UserStatistics | None:
        assert self.state is not None
        shared = self._users.runner.share(table)
        if not self._users.runner.is_driver:
            # Until the next checkpoint, a lost block could need it to be computed again.
            self._tables.append(shared)

        def z_step(block: UserBlock, last: TopicAssignments) -> TopicAssignments:
            return sweep_users(block, last.z, *shared.value)

        statistics = self._advance(self._users.map(z_step, self.state), shared)
        shared.release()
        return statistics

    def _advance(
        self, swept: Blocks[TopicAssignments], table: object = None
    ) -> UserStatistics | None:
        previous, self.state = self.state, swept.cached()
        split = functools.partial(_by_item_block, table=table)
        counted = self.state.totals(split, len(self._items), _add_counted)
        if previous is not None:
            previous.release()
        self.counts = list(self._driver.map(lambda each: each[0].summed(), counted))
        return counted[0][1]

    def save(self, checkpoints: Checkpoints, step: Step) -> None:
        assert self.state is not None
        checkpoints.save(step.number, "users", self.state, lambda swept: [swept.z])
        checkpoints.save(step.number, "items", self.sums, Sums.arrays)
        if not self._users.runner.is_driver:
            self.close()
            self.state = self._saved_topics(checkpoints, step)

    def resume(self, checkpoints: Checkpoints, step: Step) -> None:
        saved = self.state = self._saved_topics(checkpoints, step)
        self._advance(self._users.map(lambda block, last: recount(block, last.z, step), saved))
        sums = checkpoints.load(step.number, "items", self._driver, len(self._items), Sums.of)
        self.item_sums = sums.collect()

    def _saved_topics(self, checkpoints: Checkpoints, step: Step) -> Blocks[TopicAssignments]:
        runner, count = self._users.runner, len(self._users)
        saved = checkpoints.load(
            step.number, "users", runner, count, lambda z: TopicAssignments(z, [])
        )
        return saved.cached()  # Or a task would need a second worker, and that would get phi too.

    @property
    def sums(self) -> Blocks[Sums]:
        return self._driver.blocks(self.item_sums)

    def close(self) -> None:
        while self._tables:
            self._tables.pop().destroy()
        if self.state is not None:
            self.state.release()
