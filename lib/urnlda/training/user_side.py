"""What a block of users does in a sweep, wherever it runs."""

from typing import Any, NamedTuple

import numpy as np

from urnlda.kernels import cells
from urnlda.kernels.arrays import UInt16Array
from urnlda.kernels.users import UserBlock, random_topics, user_statistics
from urnlda.training.packed import Counts
from urnlda.training.samplers import Resampled, sampler_of, with_counts
from urnlda.training.step import Phase, Purpose, Step, UserStatistics


class TopicAssignments(NamedTuple):
    """A block of users after a sweep: its tokens' topics, and their counts."""

    z: UInt16Array
    counts: list[Counts]  # one for each block of items
    statistics: UserStatistics | None = None


def _by_item_block(resampled: Resampled, step: Step) -> TopicAssignments:
    z, counts = resampled
    return TopicAssignments(z, list(map(Counts, cells.split(counts, step.bounds))))


def recount(block: UserBlock, z: UInt16Array, step: Step) -> TopicAssignments:
    """Count a block's tokens by item and topic, for each block of items."""
    return _by_item_block(with_counts(block, z, step), step)


def start_users(block: UserBlock, step: Step) -> TopicAssignments:
    z = random_topics(block, step.topics - step.fresh, step.key(Purpose.START))
    return recount(block, z, step)


def sweep_users(block: UserBlock, z: UInt16Array, packed: Any, step: Step) -> TopicAssignments:
    swept = _by_item_block(sampler_of(step).resample(block, z, packed, step), step)
    if step.phase == Phase.SEED:  # Topics that start with random users must keep them for now.
        stays = (z > step.carried) & (z < step.topics - step.fresh)
        swept = recount(block, np.where(stays, z, swept.z), step)
    if step.is_measured:
        return swept._replace(statistics=UserStatistics(*user_statistics(block, z, step.alpha)))
    return swept
