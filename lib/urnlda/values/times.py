"""Times of any type or spelling, as microseconds since 1970. Every engine and `load` use this."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from urnlda.kernels.arrays import BoolArray, Int64Array
from urnlda.settings import EventSettings
from urnlda.values.ids import TEXT, id_texts, is_numeric, without_point

NO_TIME = np.iinfo(np.int64).min
MICROS_PER_DAY = 86_400_000_000
_QUARTER_HOUR = 900_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = -6e16, 2.5e17  # about those that Python's datetime holds

_EPOCH_NUMBER = re.compile(
    r"(?!(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?$|[0-3]?\d[0-3]\d(19|20)\d\d$)"
    r"(\d{7,}(\.\d*)?|\d\.\d+E\+?(0?[6-9]|1\d))"
)
"""Not a date like 20240331 or 31032024, nor so small that it is a year or a spreadsheet's day."""
_EPOCH_UNITS = ((1e11, 1_000_000), (1e14, 1000), (1e17, 1))
"""(bound, microseconds in the unit): a number's size tells seconds, ms, µs and ns apart."""
_SURELY_EPOCH = r"^(\d{9,11}|\d{13}|[1-8]\d{14,18})$"
_ISO_OR_EPOCH = r"^(\d{4}-\d\d-\d\d($|[ T])|\d{9,}(\.\d*)?$)"
_SERIAL = re.compile(r"[2-7]\d{4}([.,]\d*)?")
_NUMERIC_DATE = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)")
_COMPACT_CLOCK = r"^((?:19|20)\d\d[01]\d[0-3]\d)T?(\d\d)(\d\d)(\d\d)?($|\D.*)"
_DAY_AND_CLOCK = (
    r"^(?P<day>.*?)(?:(?:,? +|T)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)?(?:[.,](?P<fraction>\d*))?)? ?(?P<half>[AP]M)? ?"
    # No other zones' letters: BST is both Britain's and Bangladesh's.
    r"(?P<utc>Z|UTC?|GMT)? ?(?:(?P<sign>[+-])(?P<ahead>\d\d?):?(?P<more>\d\d)?)?)?$"
)


class Times(NamedTuple):
    micros: Int64Array  # NO_TIME where there is none
    is_ambiguous: BoolArray  # a date like 01/02/2024, while `date_order` is unset
    is_serial: BoolArray  # a spreadsheet's count of days
    orders: Counter[str]  # the rows that can only be "day-first", and only "month-first"

    @classmethod
    def of(cls, micros: Int64Array) -> "Times":
        """Return times of which none is in doubt."""
        return cls(micros, np.zeros(len(micros), bool), np.zeros(len(micros), bool), Counter())


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def from_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(micros))


def per_quarter_hour(micros: Int64Array, offset: Callable[[datetime], object]) -> Int64Array:
    """Return each time's offset in microseconds. Clocks change only on a quarter of an hour."""
    quarters, at = np.unique(micros // _QUARTER_HOUR * _QUARTER_HOUR, return_inverse=True)
    return np.array([offset(from_micros(each)) for each in quarters], "m8[us]").astype(np.int64)[at]


def _from_wall_clock(micros: Int64Array, zone: str) -> Int64Array:
    if zone != "UTC":
        is_known = (micros > _YEARS[0]) & (micros < _YEARS[1])
        micros[is_known] -= per_quarter_hour(micros[is_known], ZoneInfo(zone).utcoffset)
    return micros


def _from_timestamps(values: pa.Array, zone: str) -> Int64Array:
    own_zone = getattr(values.type, "tz", None)
    values = values.cast(pa.timestamp("us", own_zone), safe=False)
    micros = values.cast(pa.int64()).fill_null(NO_TIME).to_numpy().copy()
    return micros if own_zone else _from_wall_clock(micros, zone)


def _from_epochs(numbers: np.ndarray) -> Int64Array:
    fits = [numbers < bound for bound, _ in _EPOCH_UNITS]
    scaled = np.select(fits, [numbers * unit for _, unit in _EPOCH_UNITS], numbers // 1000)
    return np.rint(scaled).astype(np.int64) if scaled.dtype.kind == "f" else scaled


def is_blank(column: pa.Array) -> BoolArray:
    """Tell which cells hold nothing: a null, NaN or only spaces."""
    cells = id_texts(column) if column.type == TEXT else column
    return cells.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)


def read_times(column: pa.Array, settings: EventSettings) -> Times:
    kind, zone = column.type, settings.timezone
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        found = Times.of(_from_timestamps(column, zone))
    elif not (is_numeric(kind) or kind in (TEXT, pa.string(), pa.large_binary())):
        found = Times.of(np.full(len(column), NO_TIME))
    elif settings.time_format and kind != pa.large_binary():
        found = Times.of(_from_format(column, settings.time_format, settings))
    elif (micros := _all_isos(column, zone) if kind == TEXT else _all_epochs(column)) is not None:
        found = Times.of(micros)
    else:
        distinct = column.dictionary_encode(null_encoding="encode")
        values, at = distinct.dictionary, distinct.indices.to_numpy()
        each = _from_texts(id_texts(values) if is_numeric(kind) else values.cast(TEXT), settings)
        found = Times(each.micros[at], each.is_ambiguous[at], each.is_serial[at], each.orders)
    found.micros[(found.micros < _YEARS[0]) | (found.micros > _YEARS[1])] = NO_TIME
    return found


def _from_format(column: pa.Array, spelling: str, settings: EventSettings) -> Int64Array:
    """Read times by a `strptime` format. ISO text and epochs that do not fit it are still read."""

    def read(text: str) -> int:
        try:
            moment = datetime.strptime(text, spelling)
            return to_micros(moment if moment.tzinfo else moment.replace(tzinfo=zone))
        except ValueError:
            return int(NO_TIME)

    zone, distinct = ZoneInfo(settings.timezone), column.dictionary_encode(null_encoding="encode")
    texts = pc.utf8_trim_whitespace(id_texts(distinct.dictionary).fill_null(""))
    micros = np.array(list(map(read, texts.to_pylist())), np.int64)
    is_plain = pc.match_substring_regex(texts, _ISO_OR_EPOCH).to_numpy(zero_copy_only=False)
    if (is_left := is_plain & (micros == NO_TIME)).any():
        micros[is_left] = _from_texts(texts.filter(is_left), settings).micros
    return micros[distinct.indices.to_numpy()]


def _all_epochs(column: pa.Array) -> Int64Array | None:
    if not (pa.types.is_signed_integer(column.type) or column.type == pa.float64()):
        return None
    numbers = column.fill_null(10**9) if column.type.bit_width > 16 else column.fill_null(0)
    values = numbers.to_numpy().astype(float if column.type == pa.float64() else np.int64)
    spans = ((1e8, 1e11), (1e12, 1e13), (1e14, 9e18))  # which no date's digits can be in
    if not np.any([(values >= low) & (values < high) for low, high in spans], axis=0).all():
        return None
    return np.where(column.is_valid().to_numpy(zero_copy_only=False), _from_epochs(values), NO_TIME)


def _all_isos(texts: pa.Array, zone: str) -> Int64Array | None:
    """Read ISO times at once, or return None unless they all have an offset, or none has."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with contextlib.suppress(pa.ArrowInvalid):
            texts[:100].cast(kind)  # A cast that fails is slow, so a few go first.
            return _from_timestamps(texts.cast(kind), zone)
    return None


def _from_texts(texts: pa.Array, settings: EventSettings) -> Times:
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    if (isos := _all_isos(texts, settings.timezone)) is not None:
        return Times.of(isos)
    # ICU writes a narrow space before AM and PM.
    texts = pc.replace_substring_regex(texts.fill_null(""), r"[\x{a0}\x{2009}\x{202f}]", " ")
    texts = without_point(pc.utf8_upper(texts))
    is_epoch = pc.match_substring_regex(texts, _SURELY_EPOCH).to_numpy(zero_copy_only=False)
    found = _from_days_and_clocks(pc.if_else(is_epoch, pa.scalar("", TEXT), texts), settings)
    found.micros[is_epoch] = _from_epochs(texts.filter(is_epoch).cast(pa.int64()).to_numpy())
    return found


def _from_days_and_clocks(texts: pa.Array, settings: EventSettings) -> Times:
    """Read times as clocks, a column at a time, and days, which are few, one by one."""
    spelt_out = pc.replace_substring_regex(texts, _COMPACT_CLOCK, r"\1 \2:\3:\4\5")
    parts = pc.extract_regex(pc.replace_substring(spelt_out, "\n", " "), _DAY_AND_CLOCK)

    def number(name: str) -> Int64Array:
        return pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()

    def has(name: str, text: str = "") -> BoolArray:
        test = pc.equal if text else pc.not_equal
        return test(parts.field(name), text).to_numpy(zero_copy_only=False)

    hour, minute, second = number("hour"), number("minute"), number("second")
    is_clock = (hour < np.where(has("half"), 13, 24)) & (minute < 60) & (second < 61)
    hour = np.where(has("half"), hour % 12 + 12 * has("half", "PM"), hour)
    ahead = (60 * number("ahead") + number("more")) * np.where(has("sign", "-"), -1, 1)
    digits = pc.utf8_slice_codeunits(pc.utf8_rpad(parts.field("fraction"), 6, "0"), 0, 6)
    seconds = (hour * 60 + minute - ahead) * 60 + second
    clock = seconds * 10**6 + digits.cast(pa.int64()).to_numpy()

    distinct = parts.field("day").dictionary_encode()
    days = [_read_day(text, settings.date_order) for text in distinct.dictionary.to_pylist()]
    at = distinct.indices.to_numpy()
    start = np.array([each.micros for each in days], np.int64)[at]
    kind = np.array([each.kind for each in days], str)[at]
    micros = np.where(is_clock & (start != NO_TIME), start + clock, NO_TIME)
    is_local = ~(has("utc") | has("sign") | (kind == "instant"))
    micros[is_local] = _from_wall_clock(micros[is_local], settings.timezone)
    orders = Counter({order: int((kind == order).sum()) for order in ("day-first", "month-first")})
    return Times(micros, kind == "ambiguous", kind == "serial", +orders)


class _Day(NamedTuple):
    micros: int = NO_TIME
    kind: str = ""  # or "instant", "serial", "ambiguous", or the one order that it can be read in


def _midnight(year: int, month: int, day: int) -> int:
    year += 0 if year >= 100 else 1900 if year >= 69 else 2000
    try:
        return (date(year, month, day) - _EPOCH.date()).days * MICROS_PER_DAY
    except ValueError:
        return int(NO_TIME)


def _read_day(text: str, order: str | None) -> _Day:
    if numeric := _NUMERIC_DATE.fullmatch(text):
        first, second, year = map(int, numeric.groups())
        readings = {
            "day-first": _midnight(year, second, first),
            "month-first": _midnight(year, first, second),
        }
        possible = [name for name, micros in readings.items() if micros != NO_TIME]
        if order or first == second or not possible:
            return _Day(readings[order or "day-first"])
        return _Day(kind="ambiguous") if possible[1:] else _Day(readings[possible[0]], possible[0])
    if _EPOCH_NUMBER.fullmatch(text) and (number := Decimal(text)) < 9e18:
        unit = next((unit for bound, unit in _EPOCH_UNITS if number < bound), Decimal("0.001"))
        return _Day(int(number * unit), "instant")
    if _SERIAL.fullmatch(text):
        return _Day(kind="serial")
    if year_first := re.fullmatch(r"(\d{4})[/.-](\d\d?)[/.-](\d\d?)", text):
        return _Day(_midnight(*map(int, year_first.groups())))
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(text)
        micros = to_micros(moment.replace(tzinfo=moment.tzinfo or UTC))
        return _Day(micros, "instant" * bool(moment.tzinfo))
    if re.fullmatch(r"[\d ,./-]*[A-Z][\w ,./-]{3,40}", text):  # The month has a name.
        with contextlib.suppress(ValueError, OverflowError):
            # It is whole only if no part of it comes from the default.
            defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
            one, other = (parser.parse(text, default=each, ignoretz=True) for each in defaults)
            year = one.year if re.search(r"\d{4}", text) else one.year % 100
            if one == other and one.time() == datetime.min.time():
                return _Day(_midnight(year, one.month, one.day))
    return _Day()


_MOST_CLOCK_LEAD = timedelta(days=2)  # of times that were logged in another zone


def is_in_future(time: str, as_of: str) -> bool:
    return datetime.fromisoformat(time) - datetime.fromisoformat(as_of) > _MOST_CLOCK_LEAD
