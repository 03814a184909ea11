"""One user's events as tokens. `corpus.pairs` is the same rule in DataFrames."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from urnlda.errors import InputError
from urnlda.settings import EventSettings

AMOUNT_UNIT = 1 << 20
"""Amounts of tokens are whole multiples of 1 / AMOUNT_UNIT."""
WEIGHT_DIGITS = 9
MAX_WEIGHT = 1e18
MAX_PAIR_TOKENS = 10_000_000
EPOCH_NUMBER = (
    r"^(?!(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?$|[0-3]?\d[0-3]\d(19|20)\d\d$)"
    r"(\d{7,}(\.\d*)?|\d\.\d+[eE]\+?(0?[6-9]|1\d))$"
)
"""Not a date like 20240331 or 31032024, nor so small that it is a year or a spreadsheet's day."""
WHOLE_FLOAT = r"^(-?\d+)\.0$"
"""What pandas makes of a whole number, in a column that has a gap."""
EPOCH_UNITS = ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0), (math.inf, 1e-3))
"""(bound, microseconds in the unit): a number's size tells seconds, ms, µs and ns apart."""
MICROS_A_DAY = 86_400e6
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def from_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def spellings(item_id: object) -> list[str]:
    """An id's text, and then its other spelling if it is a whole number: 17850 or 17850.0."""
    if isinstance(item_id, bytes | bytearray):
        return [item_id.hex().upper()]
    text = str(int(item_id) if isinstance(item_id, float) and item_id.is_integer() else item_id)
    if whole := re.fullmatch(r"(-?\d+)(\.0)?", text):
        return [text, whole[1] if whole[2] else f"{text}.0"]
    return [text]


def event_time(value: object, settings: EventSettings) -> int:
    """Microseconds since 1970, from a datetime, a date, ISO text or an epoch number."""
    try:
        if isinstance(value, date) and not isinstance(value, datetime):
            value = datetime.combine(value, time())
        text = re.sub(WHOLE_FLOAT, r"\1", str(value))
        if re.match(EPOCH_NUMBER, text):
            number = float(text)
            return round(number * next(unit for bound, unit in EPOCH_UNITS if abs(number) < bound))
        iso = re.sub(r"^(\d{8})(?=\d)", r"\1T", text)
        return to_micros(settings.instant(datetime.fromisoformat(iso)))
    except (ValueError, StopIteration):
        raise InputError(
            f"Cannot read the timestamp {value!r}. Give a datetime, ISO text or an epoch number."
        ) from None


@dataclass
class _Pair:
    net: int = 0
    bought: int = 0
    fresh: int = 0
    newest: float = 0.0


def amounts(events: Iterable[tuple[int, float, int]], settings: EventSettings) -> dict[int, float]:
    """Tokens for each item, from (item, weight, age in microseconds)."""
    pairs: dict[int, _Pair] = {}
    half_life, unit = (settings.half_life_days or math.inf) * MICROS_A_DAY, 10**WEIGHT_DIGITS
    for item, weight, age in events:
        if not abs(weight) < MAX_WEIGHT:
            raise InputError(f"Cannot use the weight {weight!r}. Give a finite number.")
        if weight < 0 and settings.returns == "ignore":
            continue
        pair = pairs.setdefault(item, _Pair())
        pair.net += round(weight * unit)
        if weight > 0:
            decay = 0.5 ** (age / half_life)
            pair.bought += round(weight * unit)
            pair.fresh += round(weight * decay * unit)
            pair.newest = max(pair.newest, decay)
    tokens = {item: _tokens(pair, unit, settings) for item, pair in pairs.items() if pair.net > 0}
    return {
        item: max(1, int(value * AMOUNT_UNIT + 0.5)) / AMOUNT_UNIT for item, value in tokens.items()
    }


def _tokens(pair: _Pair, unit: int, settings: EventSettings) -> float:
    if settings.repeats == "binary":
        return pair.newest
    if settings.repeats == "log":
        return max(1, (pair.net // unit).bit_length()) * pair.newest
    whole = min(max(1, (pair.net + unit // 2) // unit), MAX_PAIR_TOKENS)
    return whole * (pair.fresh / pair.bought)
