"""The engine whose items all live in the driver. Its users are on threads or on executors."""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from urnlda.graph.loans import ItemBlock
from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cells import Cells
from urnlda.kernels.phi import Mapper
from urnlda.kernels.users import UserBlock
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.item_side import Drawn, Sums, draw_items, lend_balls, no_sums
from urnlda.training.samplers import Material, sampler_of
from urnlda.training.step import Statistics, Step
from urnlda.training.user_side import Swept, recount, start_users, sweep_users

Counted = tuple[list[Cells], Int64Array]
"""Each item block's counts, and the users' statistics."""


class Users(Protocol):
    def start(self, step: Step) -> Counted: ...

    def sweep(self, packed: Any, step: Step) -> Counted: ...

    def save(self, checkpoints: Checkpoints, step: Step) -> None: ...

    def resume(self, checkpoints: Checkpoints, step: Step) -> Counted: ...


@contextmanager
def thread_map(threads: int) -> Iterator[Mapper]:
    if threads == 1:
        yield map
        return
    with ThreadPoolExecutor(threads) as pool:
        yield pool.map


def _add_up(pieces: Sequence[Sequence[Cells]], mapper: Mapper) -> list[Cells]:
    """For each block of items, the sum of what every sender has for it."""
    return list(mapper(lambda same: functools.reduce(cells.add, same), zip(*pieces, strict=True)))


class LocalUsers:
    def __init__(self, blocks: Sequence[UserBlock], mapper: Mapper, threads: int) -> None:
        self.blocks, self._map, self._threads = blocks, mapper, threads

    def start(self, step: Step) -> Counted:
        return self._keep(list(self._map(lambda block: start_users(block, step), self.blocks)))

    def sweep(self, packed: Any, step: Step) -> Counted:
        ready = sampler_of(step).unpack(packed, self._map, self._threads)
        swept = self._map(lambda block, z: sweep_users(block, z, ready, step), self.blocks, self.z)
        return self._keep(list(swept))

    def save(self, checkpoints: Checkpoints, step: Step) -> None:
        checkpoints.save_from_driver(step.number, "users", ([z] for z in self.z))

    def resume(self, checkpoints: Checkpoints, step: Step) -> Counted:
        saved = checkpoints.load_in_driver(step.number, "users", len(self.blocks))
        pairs = zip(self.blocks, saved, strict=True)
        return self._keep([recount(block, z, step) for block, (z,) in pairs])

    def _keep(self, swept: list[Swept]) -> Counted:
        self.z = [each.z for each in swept]
        counts = _add_up([each.counts for each in swept], self._map)
        return counts, np.sum([each.statistics for each in swept], axis=0)


class WholeModel:
    def __init__(self, users: Users, blocks: Sequence[ItemBlock], mapper: Mapper) -> None:
        self._users, self._blocks, self._map = users, blocks, mapper

    def start(self, step: Step) -> None:
        self.counts, _ = self._users.start(step)
        self.sums = [no_sums(step.topics) for _ in self._blocks]

    def sweep(self, step: Step) -> Statistics:
        lent = list(self._map(functools.partial(lend_balls, step=step), self._blocks, self.counts))
        borrowed = _add_up(lent, self._map)

        def draw(index: int) -> Drawn:
            held = self._blocks[index], self.counts[index], borrowed[index], self.sums[index]
            drawn = draw_items(*held, step)
            self.sums[index] = drawn.sums  # At once, so that the old sums are not all held too.
            return drawn

        drawn: list[Drawn] = list(self._map(draw, range(len(self._blocks))))
        totals = np.sum([each.totals for each in drawn], axis=0)
        material = Material([each.balls for each in drawn], totals, None, self.counts, self._blocks)
        packed = sampler_of(step).pack(material, step, self._map)
        items = np.sum([each.statistics for each in drawn], axis=0)
        del drawn, lent, material
        self.counts = borrowed = []
        self.counts, users = self._users.sweep(packed, step)
        return Statistics(users, items)

    def save(self, checkpoints: Checkpoints, step: Step) -> None:
        self._users.save(checkpoints, step)
        checkpoints.save_from_driver(step.number, "items", map(Sums.arrays, self.sums))

    def resume(self, checkpoints: Checkpoints, step: Step) -> None:
        self.counts, _ = self._users.resume(checkpoints, step)
        saved = checkpoints.load_in_driver(step.number, "items", len(self._blocks))
        self.sums = [Sums.of(*arrays) for arrays in saved]
