"""A few sums for each day, by which two runs can tell whether they saw the same events on it.

Each pair of a user and an item adds 1 or -1 to one of its day's sums, as its hash says. This is a
count sketch: the product of two days' sums estimates how many pairs they share, and the sums hold
no id.
"""

import math
from collections.abc import Mapping
from datetime import date, timedelta

import numpy as np

from urnlda.chance import standard_errors
from urnlda.corpus.pairs import Pairs
from urnlda.dataflow.blocks import Blocks
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.keys import mixed, owners
from urnlda.stored.manifest import Estimate
from urnlda.values.ids import hashes, without_point

DaySums = Mapping[str, str]
"""By date, from the first: a day's sums, with spaces between them."""

_SUMS, _DAYS_SUMMED, _DAYS_STORED = 32, 400, 14
_LEAST_EVENTS = 30
_MOST = 0.5  # of the events


def sum_days(blocks: Blocks[Pairs], last_day: int) -> dict[str, str]:
    """Sum the days that have events, up to `last_day`, but for the first, which may be partial."""
    first_day = last_day - _DAYS_SUMMED + 1

    def of_block(pairs: Pairs) -> Int64Array:
        items = hashes(without_point(pairs.item_keys))[pairs.items]
        hashed = np.repeat(mixed(pairs.user_hashes[owners(pairs.starts)], items), pairs.days.counts)
        day = pairs.days.days.astype(np.int64) - first_day
        cell = day * 2 * _SUMS + (hashed % np.uint64(2 * _SUMS)).astype(np.int64)
        inside = cell[(day >= 0) & (day < _DAYS_SUMMED)]
        return np.bincount(inside, minlength=_DAYS_SUMMED * 2 * _SUMS)

    counts = blocks.map(of_block).reduce(np.add).reshape(_DAYS_SUMMED, _SUMS, 2)
    sums, days = counts[..., 0] - counts[..., 1], np.flatnonzero(counts.any(axis=(1, 2)))
    return {
        str(date(1970, 1, 1) + timedelta(first_day + day)): " ".join(map(str, sums[day]))
        for day in days[1:].tolist()
    }


def to_store(sums: DaySums) -> dict[str, str]:
    """Choose the newest days, but for the last, which may be partial."""
    return dict(list(sums.items())[-_DAYS_STORED - 1 : -1])


def moved(sums: DaySums, days: int) -> dict[str, str]:
    """Return the same sums, dated so many days later."""
    return {str(date.fromisoformat(day) + timedelta(days)): each for day, each in sums.items()}


def days_moved(now: DaySums, stored: DaySums) -> int:
    """Find how many days later the stored events are dated now. It is 0 unless they clearly are."""
    ends = [date.fromisoformat(day) for day in (*list(stored)[:1], *list(stored)[-1:])]
    moves = {0, *((date.fromisoformat(day) - end).days for day in now for end in ends)}
    for days in sorted(moves, key=lambda each: (abs(each), each)):
        shared = shared_events(now, moved(stored, days))
        if shared and shared["value"] >= max(
            _MOST, standard_errors(len(moves)) * shared["standard_error"]
        ):
            return days
    return 0


def fewest_shared(now: DaySums, stored: DaySums) -> Estimate | None:
    """Find the run of newest stored days of which the two runs most surely share fewest events."""
    days = list(stored.items())
    found = (shared_events(now, dict(days[at:])) for at in range(len(days)))
    return min(
        filter(None, found),
        key=lambda each: each["value"] + standard_errors(len(days)) * each["standard_error"],
        default=None,
    )


def shared_events(now: DaySums, stored: DaySums) -> Estimate | None:
    """Estimate the share of the smaller run's events that the other has too, on the days of both.

    Returns None if those days have too few events.
    """
    days = [day for day in stored if day in now]
    one, other = (
        np.array([each[day].split() for day in days], float).ravel() for each in (now, stored)
    )
    small, large = sorted((float(one @ one), float(other @ other)))
    if small < _LEAST_EVENTS:
        return None
    share = float(one @ other) / small
    error = math.sqrt(max(large / small - share**2, 0) / len(one))
    return {"value": min(max(share, 0.0), 1.0), "standard_error": error}
