"""Blocks of users on executors. Each sweep broadcasts phi, maps the z step and reduces counts."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD, Broadcast

from urnlda.kernels.arrays import Int64Array, UInt16Array
from urnlda.kernels.cells import Cells
from urnlda.kernels.users import UserBlock
from urnlda.spark.bridge import map_one, persisted
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.samplers import sampler_of
from urnlda.training.shuffles import Parcel, reduce_counts, unwrap, wrap
from urnlda.training.step import Step
from urnlda.training.user_side import Swept, recount, start_users, sweep_users
from urnlda.training.whole_model import Counted


class UserState(NamedTuple):
    """`Swept`, as it is cached."""

    z: UInt16Array
    counts: list[Parcel]
    statistics: Int64Array


def user_state(swept: Swept) -> UserState:
    return UserState(swept.z, [wrap(each) for each in swept.counts], swept.statistics)


class _Shared:
    """A sweep's table, which each Python worker unpacks once for all its tasks."""

    def __init__(self, packed: Any, step: Step) -> None:
        self.packed, self.step = packed, step

    @functools.cached_property
    def ready(self) -> Any:
        packed, self.packed = self.packed, None
        return sampler_of(self.step).unpack(packed, map, 1)


class SparkUsers:
    def __init__(self, blocks: "RDD[UserBlock]") -> None:
        self._blocks = blocks
        self._state: RDD[Any] | None = None  # each record begins with z
        self._broadcasts: list[Broadcast[_Shared]] = []

    def start(self, step: Step) -> Counted:
        return self._advance(self._blocks, lambda block: start_users(block, step), step)

    def sweep(self, packed: Any, step: Step) -> Counted:
        assert self._state is not None
        shared = self._blocks.context.broadcast(_Shared(packed, step))
        self._broadcasts.append(shared)

        def z_step(pair: tuple[UserBlock, UserState]) -> Swept:
            return sweep_users(pair[0], pair[1][0], shared.value.ready, shared.value.step)

        counted = self._advance(self._blocks.zip(self._state), z_step, step)
        shared.unpersist()
        return counted

    def save(self, checkpoints: Checkpoints, step: Step) -> None:
        assert self._state is not None
        checkpoints.save(step.number, "users", self._state, lambda state: [state[0]])
        # Until now a lost block could need any earlier broadcast, to be computed again.
        self.close()
        self._state = self._saved(checkpoints, step)

    def resume(self, checkpoints: Checkpoints, step: Step) -> Counted:
        both = self._blocks.zip(self._saved(checkpoints, step))
        return self._advance(both, lambda pair: recount(pair[0], pair[1][0], step), step)

    def _saved(self, checkpoints: Checkpoints, step: Step) -> "RDD[Any]":
        return checkpoints.load(
            step.number, "users", self._blocks.getNumPartitions(), lambda z: (z,)
        )

    def _advance(self, source: "RDD[Any]", work: Callable[[Any], Swept], step: Step) -> Counted:
        state = persisted(map_one(source, lambda _, held: user_state(work(held[0]))))
        previous, self._state = self._state, state

        def parcels(record: UserState) -> list[Parcel]:
            # The statistics ride along as one more table, which saves a job.
            places = np.arange(len(record.statistics))
            return [*record.counts, wrap(Cells(places, record.statistics))]

        def for_driver(value: Parcel | Cells) -> Parcel:
            return value if isinstance(value, Parcel) else wrap(value)

        reduced = reduce_counts(state, parcels, len(step.bounds) - 1).mapValues(for_driver)
        try:
            *counts, statistics = (unwrap(parcel) for _, parcel in sorted(reduced.collect()))
        finally:
            if previous is not None:
                previous.unpersist()
        reduced.cleanShuffleDependencies()
        return counts, statistics.values

    def close(self) -> None:
        while self._broadcasts:
            self._broadcasts.pop().destroy()
        if self._state is not None:
            self._state.unpersist()
