"""The catalogue, and lists of item ids."""

import logging
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.inputs.faults import describe, first_reason, id_faults, shown, stop_if_unreadable
from urnlda.inputs.source import Wanted, optional, reading
from urnlda.inputs.tables import Table, open_table
from urnlda.inputs.values import id_text, other_spelling
from urnlda.settings import Settings

log = logging.getLogger(__name__)


class Items(NamedTuple):
    rows: DataFrame
    kept: int
    dropped: dict[str, int]


def read_items(
    spark: SparkSession, table: Table, role: str, settings: Settings, **others: Wanted
) -> Items:
    """item_id, item_key and those of `others` that are there."""
    named = settings.items.item_col
    ids = Wanted(
        [named] if named else ["item_id", settings.events.item_col], "--set items.item_col"
    )
    source = open_table(spark, table, role, [ids, *others.values()], settings.csv)
    given = source.select(item_id=ids, **others)
    keyed = given.withColumns(
        {"shown": shown(given), "item_key": id_text(given, "item_id", source.name)}
    )
    reason = first_reason(
        *id_faults(source, settings.csv, "item_key"), ("no_item", F.col("item_key").isNull())
    )
    rows = keyed.withColumn("reason", reason)
    with reading(source.name):
        counts = {row.reason: row["count"] for row in rows.groupBy("reason").count().collect()}
    stop_if_unreadable(source, rows, counts, settings.csv)
    kept = rows.where(F.col("reason").isNull()).drop("reason", "shown", "malformed")
    size = counts.pop(None, 0)
    if counts:
        log.info("Rows dropped from the %s: %s.", role, describe(counts))
    return Items(kept, size, counts)


def read_titles(spark: SparkSession, table: Table, settings: Settings) -> Items:
    """item_key, title."""
    usual = ["title", settings.events.title_col]
    title = optional(settings.items.title_col, usual, "--set items.title_col")
    items, kept, dropped = read_items(spark, table, "items", settings, title=title)
    text = F.trim(F.col("title").cast("string")) if "title" in items.columns else F.lit("")
    return Items(items.select("item_key", text.alias("title")), kept, dropped)


def read_item_keys(spark: SparkSession, table: Table, role: str, settings: Settings) -> DataFrame:
    """item_key: each listed id, in both its spellings."""
    items = read_items(spark, table, role, settings).rows
    both = F.explode(F.array("item_key", other_spelling(F.col("item_key"))))
    return items.select(both.alias("item_key")).dropna().distinct()
