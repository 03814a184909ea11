"""Ids, numbers and times from columns of any type.

No expression here depends on the session's time zone or ANSI mode. Each takes the name that
`Source.select` gave a column, never a user's text.
"""

import functools
from collections.abc import Callable, Sequence
from decimal import Decimal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from urnlda.errors import InputError
from urnlda.model.amounts import EPOCH_NUMBER, EPOCH_UNITS, MAX_WEIGHT, WHOLE_FLOAT
from urnlda.settings import EventSettings

_EXACT_WHOLE = 2.0**53
_NUMERIC_DATE = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})(?!\d)"
_USUAL_TIME = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d[\d.]*(Z|[+-]\d\d:\d\d)?)?$"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
# These rewrite a date as year~month~day, and `_SEPARATORS` finishes it.
_NAMED_MONTHS = (
    (r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ", ""),
    (r"^([A-Z]{3,9})\.? (\d{1,2})(?:ST|ND|RD|TH)?,? ", "$2 $1 "),
    (r"^(\d{1,2})(?:ST|ND|RD|TH|\.)?[ -]?([A-Z]{3})[A-Z]*[.,]?[ -]?(\d{4}|\d\d)(?!\d)", "$3~$2~$1"),
)
_COMPACT_DATES = (
    (r"^(\d{8}T?\d{4})(?!\d)", r"$1\00"),
    (r"^(\d{8})T?(\d\d)(\d\d)(\d\d)", "$1 $2:$3:$4"),
    (r"^(\d{4})(\d\d)(\d\d)(?!\d)", "$1~$2~$3"),
)
_SEPARATORS = (
    (r"^(69|[7-9]\d)~", "19$1~"),
    (r"^(\d\d)~", "20$1~"),
    (r"^(\d{4})[~/.](\d\d?)[~/.](\d\d?)", "$1-$2-$3"),
    (r"^([\d-]+)(?:,? +|T)(\d\d?:\d\d)(?![:\d])", "$1 $2:00"),
    (r"^([\d-]+),? +", "$1 "),
    (r"(:\d\d),", "$1."),
)


def id_text(frame: DataFrame, name: str, table: str) -> Column:
    """The text by which ids are hashed, ordered and matched. Null for a missing or blank id."""
    kind, value = frame.schema[name].dataType, F.col(name)
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType | T.NullType):
        raise InputError(
            f"In {table}, the {name.replace('_', ' ')} is of type {kind.simpleString()}. "
            "Give one number or string in each row."
        )
    if isinstance(kind, T.BinaryType):
        return F.hex(value)
    if isinstance(kind, T.FloatType | T.DoubleType):
        is_whole = (F.abs(value) <= _EXACT_WHOLE) & (value == F.rint(value))
        text = F.when(is_whole, value.cast("bigint").cast("string")).otherwise(value.cast("string"))
        return F.when(~F.isnan(value), text)
    return F.when(F.trim(value.cast("string")) != "", value.cast("string"))


def without_point(text: Column) -> Column:
    """17850 for 17850.0, and any other text as it is."""
    return F.when(text.endswith(".0"), F.regexp_replace(text, WHOLE_FLOAT, "$1")).otherwise(text)


def other_spelling(key: Column) -> Column:
    """17850 for 17850.0, and the reverse. Else null."""
    return F.when(key.rlike(r"^-?\d+$"), F.concat(key, F.lit(".0"))).when(
        key.rlike(WHOLE_FLOAT), without_point(key)
    )


def is_ambiguous_number(frame: DataFrame, name: str, *, semicolons: bool) -> Column:
    """1,234 may be a thousand or one. So may 1.234, in a file split by semicolons."""
    if not isinstance(frame.schema[name].dataType, T.StringType):
        return F.lit(False)
    marks = ",." if semicolons else ","
    return F.trim(name).rlike(rf"^[-+\u2212(]? ?[1-9]\d{{0,2}}[{marks}]\d{{3}}[-)]?$")


def let(value: Column, use: Callable[[Column], Column]) -> Column:
    """`use(value)`, with `value` spelt out and computed once, and only where it is needed."""
    return F.transform(F.array(value), use)[0]


def _try_cast(frame: DataFrame, name: str, value: Column, kind: str) -> DataFrame:
    """Add a column. `Column.try_cast` is not in Spark 3.5."""
    return frame.withColumn(name, value).withColumn(name, F.expr(f"try_cast({name} AS {kind})"))


def with_number(frame: DataFrame, name: str, decimal: str | None, delimiters: str) -> DataFrame:
    """Add `number`: a finite double, or null."""
    # One setting serves every table, so it never turns 1.000 into 1000 where commas split fields.
    groups = 1 if decimal == "comma" and delimiters.strip(",") else 2
    points = rf"^[-+]?[1-9]\d{{0,2}}(\.\d{{3}}){{{groups},}}$"
    commas = rf"^[-+]?[1-9]\d{{0,2}}(,\d{{2,3}}){{{0 if decimal == 'point' else 1},}},\d{{3}}$"

    def plain(text: Column) -> Column:
        return (
            F.when(text.rlike(rf"{commas}|,\d{{3}}\.\d+$"), F.translate(text, ",", ""))
            .when(text.rlike(rf"{points}|,\d+([eE][-+]?\d+)?$"), F.translate(text, ",.", "."))
            .when(text.rlike(r"\d\.?$"), text)
        )

    value = F.col(name)
    if not isinstance(frame.schema[name].dataType, T.NumericType | T.BooleanType):
        value = value.cast("string")
        unspaced = F.translate(value, "\u2212\u00a0\u202f'’ ", "-")
        signed = F.regexp_replace(unspaced, r"^\((.+)\)$|^(.+)-$", "-$1$2")
        value = F.when(value.rlike(r"^-?\d+$"), value).otherwise(let(signed, plain))
    frame, number = _try_cast(frame, "number", value, "double"), F.col("number")
    return frame.withColumn("number", F.when(F.abs(number) < MAX_WEIGHT, number))


def is_ambiguous_date(name: str) -> Column:
    return F.trim(F.col(name).cast("string")).rlike(_NUMERIC_DATE)


def with_micros(frame: DataFrame, name: str, settings: EventSettings) -> DataFrame:
    """Add `micros`: microseconds since 1970, or null."""
    kind = frame.schema[name].dataType
    if isinstance(kind, T.TimestampType):
        return frame.withColumn("micros", _in_range(F.unix_micros(F.col(name))))
    is_float = isinstance(kind, T.FloatType | T.DoubleType)
    given = id_text(frame, name, "the events") if is_float else F.col(name).cast("string")
    frame, text = frame.withColumn("text", without_point(F.trim(given))), F.col("text")
    frame = _try_cast(frame, "epoch", F.when(text.rlike(EPOCH_NUMBER), text), "decimal(30,6)")
    iso = F.when(F.col("epoch").isNull(), let(text, lambda each: _iso(each, settings)))
    frame, epoch = _try_cast(frame, "moment", iso, "timestamp"), F.col("epoch")
    scaled = (
        F.when(epoch < bound, F.floor(epoch * F.lit(Decimal(str(unit)))))
        for bound, unit in EPOCH_UNITS
    )
    micros = let(F.coalesce(F.unix_micros("moment"), *scaled), _in_range)
    return frame.withColumn("micros", micros).drop("text", "epoch", "moment")


def _in_range(micros: Column) -> Column:
    """Within the years that Python's datetime holds."""
    return F.when(micros.between(-6e16, 2.5e17), micros).cast("bigint")


def _iso(text: Column, settings: EventSettings) -> Column:
    """`text` as year-month-day, a time and a zone, which Spark's cast reads."""
    order = {"day-first": "$3~$2~$1", "month-first": "$3~$1~$2", None: "?"}[settings.date_order]
    months = [(f"~{name}~", f"~{month}~") for month, name in enumerate(_MONTHS, 1)]
    afternoon = [(rf" 0?{hour}(:[\d:.]+) ?PM", f" {hour + 12}$1") for hour in range(12)]
    other = F.upper(text)
    for applies, rewrites in (
        (r"^[A-Z]|^[\d.]+[ -]?[A-Z]{2}", [*_NAMED_MONTHS, *months]),
        (r"^\d{8}", _COMPACT_DATES),
        ("", [(_NUMERIC_DATE, order), *_SEPARATORS]),
        ("[AP]M", [(r" 12(:[\d:.]+) ?([AP]M)", " 0$1$2"), (" ?AM", ""), *afternoon]),
    ):
        other = _rewritten(other, applies, rewrites)

    def zoned(iso: Column) -> Column:
        day, zone = r"^\d{4}-\d\d?-\d\d?", F.lit(f" {settings.timezone}")
        return (
            F.when(iso.rlike(rf"{day}[ T][\d:.]+$"), F.concat(iso, zone))
            .when(iso.rlike(f"{day}$"), F.concat(iso, F.lit(" 00:00:00"), zone))
            # Not zones' letters: Java takes BST for Bangladesh.
            .when(iso.rlike(rf"{day}[ T][\d:.]+ ?(Z|(UTC?|GMT)? ?([+-][\d:]+)?)$"), iso)
        )

    return let(F.when(text.rlike(_USUAL_TIME), text).otherwise(other), zoned)


def _rewritten(value: Column, applies: str, rewrites: Sequence[tuple[str, str]]) -> Column:
    def rewrite(text: Column) -> Column:
        changed = functools.reduce(
            lambda so_far, rule: F.regexp_replace(so_far, *rule), rewrites, text
        )
        return F.when(text.rlike(applies), changed).otherwise(text)

    return let(value, rewrite)
