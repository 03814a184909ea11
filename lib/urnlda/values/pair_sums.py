"""The one way from users' events to their pairs. Every job and `load` go through it."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from urnlda.kernels.keys import group_sums, starts_of
from urnlda.settings import EventSettings
from urnlda.values.days import PairDays, ages_by_user, local_days
from urnlda.values.times import MICROS_PER_DAY, NO_TIME

AMOUNT_BITS = 20
AMOUNT_UNIT = 1 << AMOUNT_BITS
"""Amounts of tokens are whole multiples of 1 / AMOUNT_UNIT."""
MAX_WEIGHT = 1e18
MAX_PAIR_TOKENS = 10_000_000
_WEIGHT_UNIT = 1e9


class EventColumns(NamedTuple):
    """Some events. Each array is of (rows,), and a column that the log lacks is None."""

    is_counted: BoolArray
    weights: Float64Array | None
    micros: Int64Array | None
    type_weights: Float64Array | None
    values: Float64Array | None = None  # revenue
    ratings: Float64Array | None = None  # NaN where a row has none

    def take(self, chosen: np.ndarray | slice) -> "EventColumns":
        return EventColumns._make(None if each is None else each[chosen] for each in self)


def exact_sums(values: Float64Array, firsts: Int64Array) -> Float64Array:
    """Sum to nine decimal places, as whole numbers, so that the rows' order cannot matter."""
    whole = np.floor(values)
    billionths = np.add.reduceat(np.rint((values - whole) * _WEIGHT_UNIT), firsts)
    carried, rest = np.divmod(billionths, _WEIGHT_UNIT)
    return np.add.reduceat(whole, firsts) + carried + rest / _WEIGHT_UNIT


def _amounts(
    starts: Int64Array, rows: EventColumns, ages: Int64Array | None, settings: EventSettings
) -> Int64Array:
    """Return each pair's amount in AMOUNT_UNIT, or 0 if its weights sum to zero or less."""
    firsts, weights = starts[:-1], rows.weights
    if not len(firsts):
        return np.zeros(0, np.int64)
    net = np.diff(starts).astype(float) if weights is None else exact_sums(weights, firsts)
    if settings.repeats == "binary":
        tokens = np.ones(len(net))
    elif settings.repeats == "log":
        tokens = np.frexp(net.clip(1))[1].astype(float)
    else:
        tokens = np.floor(net + 0.5).clip(1, MAX_PAIR_TOKENS)
    bought = np.ones(starts[-1]) if weights is None else weights.clip(0)
    if rows.type_weights is not None:
        tokens *= np.maximum.reduceat(rows.type_weights * (bought > 0), firsts)
    if ages is not None and settings.half_life_days:
        decay = np.exp2(-ages.clip(0) / (settings.half_life_days * MICROS_PER_DAY))
        if settings.repeats == "count":
            tokens *= exact_sums(bought * decay, firsts) / exact_sums(bought, firsts).clip(1e-9)
        else:
            tokens *= np.maximum.reduceat(decay * (bought > 0), firsts)
    amounts = (tokens.clip(max=MAX_PAIR_TOKENS) * AMOUNT_UNIT + 0.5).astype(np.int64)
    return amounts.clip(1) * (net > 0)


class Decay(NamedTuple):
    """The moment that ages count from, in microseconds."""

    end: int | None
    is_by_user: bool = False  # for a user with a later event, it is that
    cut: int | None = None  # the last day before those that the ranking is learnt on


class PairSums(NamedTuple):
    """What each user did with each item, user after user."""

    starts: Int64Array  # (users + 1,)
    items: np.ndarray  # (pairs,)
    rows: Int64Array  # (pairs,) how many rows were counted
    amounts: Int64Array  # (pairs,) in AMOUNT_UNIT, and 0 for an item that was returned or disliked
    days: PairDays
    earlier: Float32Array | None  # (pairs,) the amounts as of `Decay.cut`, unless all are 1
    values: Float64Array | None  # (pairs,) revenue
    is_disliked: BoolArray  # (pairs,)


def sum_events(
    starts: Int64Array,
    items: np.ndarray,
    events: EventColumns,
    settings: EventSettings,
    decay: Decay,
) -> PairSums:
    """Sum events that are grouped by user, and then by item.

    A row whose item is -1 makes no pair, but still tells when its user was last active.
    """
    is_counted, weights, micros, _, values, _ = events
    if weights is None and not is_counted[items >= 0].all():  # A dropped row weighs nothing.
        weights = is_counted.astype(float)
    ages = None
    if micros is not None and decay.end is not None and settings.half_life_days:
        ages = decay.end - micros
        if decay.is_by_user:
            counted = np.where(is_counted, micros, NO_TIME)
            ages = ages_by_user(counted, starts, decay.end, MICROS_PER_DAY)
    is_first = np.ones(len(items) + 1, bool)
    is_first[1:-1] = items[1:] != items[:-1]
    is_first[starts] = True
    firsts = np.flatnonzero(is_first)
    events, has_item = events._replace(weights=weights), items[firsts[:-1]] >= 0
    is_taken = is_counted if weights is None else weights > 0
    earlier = _earlier_amounts(firsts, events, settings, decay)
    is_disliked = _dislikes(firsts, events, settings.liked_from)
    return PairSums(
        starts_of(has_item)[np.searchsorted(firsts, starts)],
        items[firsts[:-1]][has_item],
        group_sums(is_counted, firsts)[has_item],
        (_amounts(firsts, events, ages, settings) * ~is_disliked)[has_item],
        PairDays.of(firsts, micros, is_taken, settings.timezone).take(np.flatnonzero(has_item)),
        None if earlier is None else earlier[has_item],
        None if values is None else exact_sums(values, firsts[:-1])[has_item],
        is_disliked[has_item],
    )


def _dislikes(starts: Int64Array, events: EventColumns, liked_from: float | None) -> BoolArray:
    """Tell which pairs have an event of a disliking type, or a low rating and no later high one."""
    firsts, is_disliked = starts[:-1], np.zeros(len(starts) - 1, bool)
    if events.type_weights is not None:
        is_disliked |= np.logical_or.reduceat(events.type_weights < 0, firsts)
    if events.ratings is not None and liked_from is not None:
        is_low, is_high = events.ratings < liked_from, events.ratings >= liked_from
        micros = NO_TIME if events.micros is None else events.micros
        last_low, last_high = (
            np.maximum.reduceat(np.where(each, micros, NO_TIME), firsts)
            for each in (is_low, is_high)
        )
        is_disliked |= np.logical_or.reduceat(is_low, firsts) & (last_low >= last_high)
    return is_disliked


def _earlier_amounts(
    starts: Int64Array, rows: EventColumns, settings: EventSettings, decay: Decay
) -> Float32Array | None:
    """Return the amounts as they were at the cut.

    What came after the cut must not show in an amount, or the ranking would learn to read it.
    """
    is_plain = settings.repeats == "binary" and not (settings.half_life_days or settings.types)
    if (micros := rows.micros) is None or decay.cut is None or is_plain:
        return None
    days = local_days(np.where(micros == NO_TIME, 0, micros), settings.timezone)
    weights = np.where(days <= decay.cut, 1.0 if rows.weights is None else rows.weights, 0.0)
    ages = None if decay.end is None else (decay.cut + 1) * MICROS_PER_DAY - micros
    amounts = _amounts(starts, rows._replace(weights=weights), ages, settings)
    return (amounts / AMOUNT_UNIT).astype(np.float32)
