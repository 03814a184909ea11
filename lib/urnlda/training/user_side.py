"""What a block of users does in a sweep, wherever it runs."""

from typing import Any, NamedTuple

import numpy as np

from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array, UInt16Array
from urnlda.kernels.cells import Cells
from urnlda.kernels.users import UserBlock, group_alike, random_topics, user_statistics
from urnlda.training.samplers import sampler_of
from urnlda.training.step import Phase, Purpose, Step


class Swept(NamedTuple):
    z: UInt16Array
    counts: list[Cells]  # one for each block of items
    statistics: Int64Array


def recount(block: UserBlock, z: UInt16Array, step: Step) -> Swept:
    counts = cells.count_tokens(block.rows, z, block.items, step.topics)
    return Swept(z, cells.split(counts, step.bounds), np.zeros(0, np.int64))


def start_users(block: UserBlock, step: Step) -> Swept:
    z = random_topics(block, step.topics, step.key(Purpose.START))
    if step.groups_users:
        group_alike(block, z, step.topics, step.key(Purpose.GROUP))
    return recount(block, z, step)


def sweep_users(block: UserBlock, z: UInt16Array, ready: Any, step: Step) -> Swept:
    drawn = sampler_of(step).resample(block, z, ready, step)
    if step.phase == Phase.SEED:  # Topics that start with random users must keep them for now.
        drawn = np.where(z > step.carried, z, drawn)
    swept = recount(block, drawn, step)
    if step.is_measured:
        return swept._replace(statistics=user_statistics(block, z, step.alpha))
    return swept
