"""The one test of whether a difference is beyond chance."""

import functools
import math
from statistics import NormalDist

_FALSE_ALARMS = NormalDist().cdf(-2)
"""How often noise alone may pass the test: as often as it exceeds two standard errors."""


@functools.cache
def standard_errors(tries: int = 1) -> float:
    """Return how many standard errors chance may explain, in the largest of `tries` differences."""
    return round(-NormalDist().inv_cdf(_FALSE_ALARMS / max(tries, 1)), 9)


def is_beyond_chance(difference: float, *errors: float, tries: int = 1) -> bool:
    """Tell whether a difference is surely above 0, given the standard errors of its terms."""
    return difference > standard_errors(tries) * math.hypot(*errors)
