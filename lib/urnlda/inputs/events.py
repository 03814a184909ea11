"""The activity log, with a reason on each row that cannot be used."""

from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.errors import InputError
from urnlda.inputs import values
from urnlda.inputs.faults import first_reason, id_faults, shown
from urnlda.inputs.items import read_item_keys
from urnlda.inputs.source import Source, Wanted, optional
from urnlda.inputs.tables import Table, open_table
from urnlda.model.amounts import to_micros
from urnlda.settings import EventSettings, Settings


class Events(NamedTuple):
    source: Source
    rows: DataFrame
    """user_id, item_id, item_key, micros, weight, title, reason, shown"""
    excluded: DataFrame | None
    """item_key"""
    has_weights: bool
    has_titles: bool


def read_events(spark: SparkSession, table: Table, settings: Settings) -> Events:
    own = settings.events
    wanted = {
        "user_id": Wanted([own.user_col], "--user-col"),
        "item_id": Wanted([own.item_col], "--item-col"),
        "time": optional(own.time_col, ["timestamp"], "--time-col"),
        "weight": optional(own.weight_col, ["weight"], "--weight-col"),
        "title": optional(own.title_col, ["title"], "--title-col"),
    }
    source = open_table(spark, table, "events", list(wanted.values()), settings.csv)
    given = source.select(**wanted)
    rows = check_events(source, given, settings)
    excluded = None
    if own.exclude_items:
        excluded = read_item_keys(spark, own.exclude_items, "excluded items", settings)
        rows = without_items(rows, excluded)
    return Events(source, rows, excluded, "weight" in given.columns, "title" in given.columns)


def check_events(source: Source, given: DataFrame, settings: Settings) -> DataFrame:
    """`Events.rows`, from user_id, item_id, malformed and any of time, weight and title."""
    rows = given.withColumns(
        {
            "shown": shown(given),
            "user_key": values.id_text(given, "user_id", source.name),
            "item_key": values.id_text(given, "item_id", source.name),
        }
    )
    rows, time_reasons = _with_times(rows, source.name, settings.events)
    rows, weight_reasons = _with_weights(rows, source, settings)
    no_user, no_item = F.col("user_key").isNull(), F.col("item_key").isNull()
    reason = first_reason(
        *id_faults(source, settings.csv, "user_key", "item_key"),
        ("empty_row", no_user & no_item),
        # The window comes first, so that what else is dropped speaks of this window alone.
        *time_reasons,
        ("no_user", no_user),
        ("no_item", no_item),
        *weight_reasons,
    )
    title = F.trim(F.col("title").cast("string")) if "title" in given.columns else F.lit(None)
    return rows.select(
        "user_id",
        "item_id",
        "item_key",
        "micros",
        F.col("number").alias("weight"),
        title.cast("string").alias("title"),
        reason.alias("reason"),
        "shown",
    )


Reasons = list[tuple[str, Column]]


def _with_times(rows: DataFrame, table: str, settings: EventSettings) -> tuple[DataFrame, Reasons]:
    is_needed = bool(settings.since or settings.until or settings.half_life_days)
    if "time" not in rows.columns:
        if is_needed:
            raise InputError(
                f"A window or decay needs times, and {table} has no column 'timestamp'. "
                "Name one with --time-col."
            )
        return rows.withColumn("micros", F.lit(None).cast("bigint")), []
    rows, micros = values.with_micros(rows, "time", settings), F.col("micros")
    if not is_needed:
        return rows, []
    reasons = [("unreadable_time", micros.isNull())]
    if not settings.date_order:
        reasons.insert(0, ("ambiguous_date", micros.isNull() & values.is_ambiguous_date("time")))
    if settings.since:
        reasons.append(("outside_window", micros < to_micros(settings.instant(settings.since))))
    if settings.until:
        reasons.append(("outside_window", micros >= to_micros(settings.instant(settings.until))))
    return rows, reasons


def _with_weights(rows: DataFrame, source: Source, settings: Settings) -> tuple[DataFrame, Reasons]:
    rows, reasons = with_weight(rows, source, settings)
    if settings.events.returns == "ignore":
        reasons.append(("return_ignored", F.col("number") < 0))
    return rows, reasons


def with_weight(rows: DataFrame, source: Source, settings: Settings) -> tuple[DataFrame, Reasons]:
    """Add `number`, from the column `weight` or else 1, and give the reasons it may fail."""
    if "weight" not in rows.columns:
        return rows.withColumn("number", F.lit(1.0)), []
    reasons = [("unreadable_weight", F.col("number").isNull())]
    if not settings.csv.decimal:
        ambiguous = values.is_ambiguous_number(rows, "weight", semicolons=";" in source.delimiters)
        reasons.insert(0, ("ambiguous_number", ambiguous))
    return values.with_number(rows, "weight", settings.csv.decimal, source.delimiters), reasons


def without_items(rows: DataFrame, keys: DataFrame) -> DataFrame:
    """Mark the rows whose `item_key` is among `keys`."""
    marked = rows.join(
        F.broadcast(keys.withColumn("excluded", F.lit("excluded_item"))), "item_key", "left"
    )
    return marked.withColumn("reason", F.coalesce("reason", "excluded")).select(rows.columns)
