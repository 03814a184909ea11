"""The days on which a user took an item, counted from 1970 in the events' time zone."""

import functools
import math
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from urnlda.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from urnlda.kernels.keys import group_sums, narrow, owners, starts_of
from urnlda.kernels.recent import NO_DAY
from urnlda.values.item_lists import cells_of
from urnlda.values.times import MICROS_PER_DAY, NO_TIME, per_quarter_hour

_FURTHEST_PAST_THE_MODEL = 366  # days
_OLDEST = 10_000  # days


def local_days(micros: Int64Array, zone: str) -> Int32Array:
    if zone != "UTC":
        micros = micros + per_quarter_hour(
            micros, lambda at: at.astimezone(ZoneInfo(zone)).utcoffset()
        )
    return (micros // MICROS_PER_DAY).astype(np.int32)


def local_day(micros: int, zone: str) -> int:
    return int(local_days(np.array([micros]), zone)[0])


@functools.lru_cache(maxsize=8)
def _halvings(half_life: float) -> Float64Array:
    # By Python's power, since numpy's depends on the processor.
    return np.array([math.pow(0.5, age / half_life) for age in range(_OLDEST + 1)])


def decays(ages: np.ndarray, half_life: float) -> Float64Array:
    """Return what is left of 1 after each of these ages, in whole days."""
    return _halvings(half_life)[ages.clip(0, _OLDEST)]


def ages_by_user(moments: np.ndarray, starts: Int64Array, end: int, day: int = 1) -> np.ndarray:
    """Return ages for scoring: from the model's `end`, or from a user's newest moment if later.

    A moment over a year past the end is taken for a wrong date, unless all of the user's are. One
    that is NO_TIME has no say. `day` is the length of a day, in the moments' unit.
    """
    if moments.max(initial=end) <= end:
        return end - moments
    user = owners(starts)
    is_near = (moments != NO_TIME) & (moments <= end + _FURTHEST_PAST_THE_MODEL * day)
    is_trusted = is_near | (np.bincount(user, is_near) == 0)[user]
    newest = np.full(len(starts) - 1, end, moments.dtype)
    np.maximum.at(newest, user[is_trusted], moments[is_trusted])
    return (newest[user] - moments).clip(0)


class PairDays(NamedTuple):
    counts: np.ndarray  # (pairs,) which are 0 for a pair with no time
    days: Int32Array  # rising within a pair

    @classmethod
    def none(cls, pairs: int) -> "PairDays":
        return cls(np.zeros(pairs, np.uint8), np.empty(0, np.int32))

    @classmethod
    def of(
        cls, starts: Int64Array, micros: Int64Array | None, is_taken: BoolArray, zone: str
    ) -> "PairDays":
        """Collect each pair's days from its rows, pair after pair."""
        if micros is None:
            return cls.none(len(starts) - 1)
        some = np.flatnonzero(is_taken & (micros != NO_TIME))
        keys = owners(starts)[some].astype(np.int64) << 32
        keys += local_days(micros[some], zone).astype(np.int64) + (1 << 31)
        keys.sort()
        keys = keys[np.diff(keys, prepend=-1) > 0]
        counts = np.bincount(keys >> 32, minlength=len(starts) - 1)
        return cls(narrow(counts), ((keys & 0xFFFFFFFF) - (1 << 31)).astype(np.int32))

    @property
    def starts(self) -> Int64Array:
        return starts_of(self.counts)

    def newest(self) -> Int32Array:
        """Return each pair's last day, or NO_DAY."""
        last = np.append(np.int32(NO_DAY), self.days)[self.starts[1:]]
        return np.where(self.counts > 0, last, np.int32(NO_DAY))

    def take(self, pairs: np.ndarray) -> "PairDays":
        if not len(self.days):
            return PairDays.none(len(pairs))
        return PairDays(self.counts[pairs], self.days[cells_of(self.starts, pairs)[1]])

    def up_to(self, last_day: int) -> "PairDays":
        is_kept = self.days <= last_day
        return PairDays(group_sums(is_kept, self.starts), self.days[is_kept])

    def ages(self, user_starts: Int64Array, last_day: int) -> Int32Array:
        """Return each day's age, as `ages_by_user` counts it from `last_day`."""
        return ages_by_user(self.days, self.starts[user_starts], int(last_day))
