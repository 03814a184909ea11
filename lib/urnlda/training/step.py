"""What one sweep is told, and what it reports."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.draws import stream
from urnlda.settings import Settings


class Purpose(IntEnum):
    """Each use of random numbers in a sweep has a stream of its own."""

    START = 0
    LEND = 1
    BALLS = 2
    TOPICS = 3
    PRIOR = 4
    GROUP = 5


class Phase(IntEnum):
    """The first two are for warm starts, and are `urn`'s z step whatever the sampler."""

    SEED = 0  # Tokens draw from the last model.
    CLOSE = 1  # Tokens leave the topics that lost their place.
    SAMPLE = 2


class Fit(NamedTuple):
    """All that the loop itself carries from sweep to sweep."""

    alpha: Float64Array
    beta: float
    sweeps: int  # done so far
    samples: int  # the sweeps in the engine's sums
    trace: list[tuple[int, float]]  # (sweep, log-likelihood of a token)


class Step(NamedTuple):
    settings: Settings
    bounds: Int64Array  # (item blocks + 1,) where each block of items begins
    number: int  # from 1; 0 is the start
    alpha: Float64Array  # (topics,)
    beta: float
    is_averaged: bool = False
    floor: float = 0.0  # after averaging, prune the sums that are below this many tokens
    is_measured: bool = False
    phase: Phase = Phase.SAMPLE
    carried: int = 0  # after a warm start, the first so many topics go on from the last model
    groups_users: bool = False  # at the start, by their items

    @property
    def topics(self) -> int:
        return len(self.alpha)

    @property
    def items(self) -> int:
        return int(self.bounds[-1])

    def key(self, purpose: Purpose) -> np.uint64:
        return stream(self.settings.training.seed, self.number, purpose)


class Statistics(NamedTuple):
    """Of the topics with which a measured sweep began. Whole numbers, so blocks add exactly."""

    users: Int64Array  # as `kernels.users.user_statistics`
    items: Int64Array  # as `item_side.item_statistics`
