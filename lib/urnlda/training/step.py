"""What one sweep is told, and what it reports."""

import operator
from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np

from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.draws import stream
from urnlda.training.sweep_settings import SweepSettings


class Purpose(IntEnum):
    """What random numbers are drawn for.

    Each use of random numbers in a sweep has a stream of its own.
    """

    START = 0
    NEIGHBOURS = 1
    BALLS = 2
    TOPICS = 3
    PRIOR = 4


class Phase(IntEnum):
    """The kind of a sweep.

    The first two are for warm starts, and are `urn`'s z step whatever the sampler.
    """

    SEED = 0  # Tokens draw from the last model.
    CLOSE = 1  # Tokens leave the topics that lost their place.
    SAMPLE = 2


class SweepState(NamedTuple):
    """All that the loop itself carries from sweep to sweep."""

    alpha: Float64Array
    beta: float
    sweeps: int  # done so far
    samples: int  # the sweeps in the engine's sums
    trace: list[tuple[int, float]]  # (sweep, log-likelihood per token)


class Step(NamedTuple):
    """All that one sweep is told."""

    settings: SweepSettings
    bounds: Int64Array  # (item blocks + 1,) where each block of items begins
    number: int  # from 1; 0 is the start
    alpha: Float64Array  # (topics,)
    beta: float
    is_averaged: bool = False
    floor: float = 0.0  # after averaging, prune the sums that are below this many tokens
    is_measured: bool = False
    phase: Phase = Phase.SAMPLE
    carried: int = 0  # after a warm start, the first so many topics go on from the last model
    fresh: int = 0  # the last so many topics start from their seeds alone
    blended: int = 0  # the first so many have the last model's counts mixed in at the end
    background: int = -1  # the topic that draws every item alike, if there is one
    samples: int = 0  # the averaged sweeps so far, with this one
    is_halfway: bool = False  # through those

    @property
    def topics(self) -> int:
        return len(self.alpha)

    @property
    def items(self) -> int:
        return int(self.bounds[-1])

    def key(self, purpose: Purpose) -> np.uint64:
        return stream(self.settings.seed, self.number, purpose)


class UserStatistics(NamedTuple):
    """The users' sums in fixed point, with T a user's tokens and A the sum of alpha."""

    alpha_pulls: Int64Array  # (topics,) alpha[k] * (digamma(m[k] + alpha[k]) - digamma(alpha[k]))
    total_pull: int  # A * (digamma(T + A) - digamma(A))
    log_p: int  # log p(z | alpha)


class ItemStatistics(NamedTuple):
    tokens: Int64Array  # (topics,)
    worth: Int64Array  # (topics,) as `warm.worth`, after a warm start
    beta_pull: int  # in fixed point, over cells: beta * (digamma(n + beta) - digamma(beta))
    log_p: int  # likewise: lgamma(n + beta) - lgamma(beta)


Summable = TypeVar("Summable", UserStatistics, ItemStatistics)


def add_statistics(left: Summable | None, right: Summable | None) -> Summable | None:
    """Add two blocks' statistics, which are whole numbers and so add exactly.

    They are None in a sweep that is not measured.
    """
    return left and right and type(left)._make(map(operator.add, left, right))


class Statistics(NamedTuple):
    """The statistics of the topics with which a measured sweep began."""

    users: UserStatistics
    items: ItemStatistics


def statistics_of(users: UserStatistics | None, items: ItemStatistics | None) -> Statistics | None:
    return Statistics(users, items) if users and items else None
