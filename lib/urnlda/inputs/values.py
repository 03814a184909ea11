"""Ids, numbers and times from columns of any type.

No expression here depends on the session's time zone or ANSI mode. Each takes the name that
`Source.select` gave a column, never a user's text.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from urnlda.errors import InputError
from urnlda.model.amounts import EPOCH_UNITS, MAX_WEIGHT
from urnlda.settings import EventSettings

_EXACT_WHOLE = 2.0**53
_LAST_MICROS = 2.5e17  # the year 9892, within what Python's datetime holds
_NUMERIC_DATE = r"^(\d{1,2})[/.-](\d{1,2})[/.-](\d{4}|\d{2})(?!\d)"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def id_text(frame: DataFrame, name: str, table: str) -> Column:
    """The text by which ids are hashed, ordered and matched. Null for a missing or blank id."""
    kind, value = frame.schema[name].dataType, F.col(name)
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType):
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


def other_spelling(key: Column) -> Column:
    """17850 for 17850.0, which is what pandas makes of an id, and the reverse. Else null."""
    return F.when(key.rlike(r"^-?\d+$"), F.concat(key, F.lit(".0"))).when(
        key.rlike(r"^-?\d+\.0$"), F.substring_index(key, ".", 1)
    )


def is_ambiguous_number(frame: DataFrame, name: str, *, semicolons: bool) -> Column:
    """1,234 may be a thousand or one. So may 1.234, in a file split by semicolons."""
    if not isinstance(frame.schema[name].dataType, T.StringType):
        return F.lit(False)
    return F.trim(name).rlike(rf"^[-+]?[1-9]\d{{0,2}}[,{'.' if semicolons else ''}]\d{{3}}$")


def with_number(frame: DataFrame, name: str, decimal: str | None) -> DataFrame:
    """Add `number`: a finite double, or null."""
    value = F.col(name).cast("string")
    if isinstance(frame.schema[name].dataType, T.NumericType | T.BooleanType):
        value = F.col(name)
    elif isinstance(frame.schema[name].dataType, T.StringType):
        text = F.translate(F.trim(value), "\u2212\u00a0\u202f'’ ", "-")
        text = F.regexp_replace(text, r"^\((.+)\)$|^(.+)-$", "-$1$2")
        points = rf"^[-+]?[1-9]\d{{0,2}}(\.\d{{3}}){{{1 if decimal == 'comma' else 2},}}$"
        commas = rf"^[-+]?[1-9]\d{{0,2}}(,\d{{2,3}}){{{0 if decimal == 'point' else 1},}},\d{{3}}$"
        value = (
            F.when(value.rlike(r"^-?\d+$"), value)
            .when(text.rlike(commas) | text.rlike(r",\d{3}\.\d+$"), F.translate(text, ",", ""))
            .when(
                text.rlike(points) | text.rlike(r",\d+([eE][-+]?\d+)?$"),
                F.translate(text, ",.", "."),
            )
            .when(text.rlike(r"\d\.?$"), text)
        )
    number = F.expr("try_cast(number AS double)")
    return frame.withColumn("number", value).withColumn(
        "number", F.when(F.abs(number) < MAX_WEIGHT, number)
    )


def is_ambiguous_date(name: str) -> Column:
    return F.trim(F.col(name).cast("string")).rlike(_NUMERIC_DATE)


def with_micros(frame: DataFrame, name: str, settings: EventSettings) -> DataFrame:
    """Add `micros`: microseconds since 1970, or null."""
    if isinstance(frame.schema[name].dataType, T.TimestampType):
        micros = F.unix_micros(F.col(name))
    else:
        frame = frame.withColumn("text", F.trim(F.col(name).cast("string")))
        text, number = F.col("text"), F.expr("try_cast(text AS double)")
        # A number below a million is a year, a day or a spreadsheet's serial, not an epoch.
        is_epoch = (number >= 1e6) & ~text.rlike(r"^(19|20)\d\d[01]\d[0-3]\d(\d{6})?$")
        epoch = F.coalesce(*(F.when(number < bound, number * unit) for bound, unit in EPOCH_UNITS))
        frame = _with_iso(frame, settings).withColumn(
            "iso", F.when(~F.coalesce(is_epoch, F.lit(False)), F.col("iso"))
        )
        micros = F.coalesce(
            F.unix_micros(F.expr("try_cast(iso AS timestamp)")),
            F.when(is_epoch & (epoch < _LAST_MICROS), F.round(epoch).cast("bigint")),
        )
    usable = F.when(micros.between(-6e16, _LAST_MICROS), micros)
    return frame.withColumn("micros", usable).drop("text", "iso")


def _with_iso(frame: DataFrame, settings: EventSettings) -> DataFrame:
    """Add `iso`: `text` as year-month-day, a time and a zone, which Spark's cast reads."""
    text, iso = F.col("text"), F.col("iso")
    usual = text.rlike(r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d[\d.]*(Z|[+-]\d\d:\d\d)?)?$")
    other = F.regexp_replace(F.upper(text), r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ", "")
    rewrites = [
        (r"^(\d{4})(\d\d)(\d\d)T?(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
        (r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3"),
        (r"^(\d{4})[/.](\d{1,2})[/.](\d{1,2})", "$1-$2-$3"),
        (r"^([A-Z]{3,9})\.? (\d{1,2})(?:ST|ND|RD|TH)?,? ", "$2 $1 "),
        (
            r"^(\d{1,2})(?:ST|ND|RD|TH|\.)?[ -]([A-Z]{3})[A-Z]*[.,]?[ -](\d{4}|\d\d)(?!\d)",
            "$3~$2~$1",
        ),
    ]
    if settings.date_order:
        order = "$3~$2~$1" if settings.date_order == "day-first" else "$3~$1~$2"
        rewrites.append((_NUMERIC_DATE, order))
    rewrites += [(f"~{name.upper()}~", f"~{month}~") for month, name in enumerate(_MONTHS, 1)]
    rewrites += [(r"^(\d\d)~", "20$1~"), ("~", "-"), (r"^([\d-]+),? +", "$1 ")]
    rewrites += [
        (r"(\d:\d\d)(?<!:\d\d:\d\d)(?<![+-]\d\d:\d\d)(?![:\d])", "$1:00"),
        (r"(:\d\d),", "$1."),
    ]
    rewrites += [
        (r" 12(:[\d:.]+) ?([AP]M)", " 0$1$2"),
        (r" ?AM", ""),
        (r" 0(\d:[\d:.]+ ?PM)", " $1"),
    ]
    rewrites += [(rf" {hour}(:[\d:.]+) ?PM", f" {hour + 12}$1") for hour in range(12)]
    for pattern, replacement in rewrites:
        other = F.regexp_replace(other, pattern, replacement)
    zone = F.lit(f" {settings.timezone}")
    zoned = (
        F.when(iso.rlike(r"^\d{4}-\d\d?-\d\d?$"), F.concat(iso, F.lit(" 00:00:00"), zone))
        .when(iso.rlike(r"^\d{4}-\d\d?-\d\d?[ T][\d:.]+$"), F.concat(iso, zone))
        .when(iso.rlike(r"^\d{4}-\d\d?-\d\d?[ T]\d"), iso)
    )
    return frame.withColumn("iso", F.when(usual, text).otherwise(other)).withColumn("iso", zoned)
