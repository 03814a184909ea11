"""Events summed for each user and item. `model.amounts` is the same rule for one user."""

import logging
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from urnlda.errors import InputError
from urnlda.inputs.events import Events
from urnlda.inputs.faults import describe, stop_if_unreadable
from urnlda.inputs.source import reading
from urnlda.inputs.values import id_text
from urnlda.model.amounts import (
    AMOUNT_UNIT,
    MAX_PAIR_TOKENS,
    MICROS_A_DAY,
    WEIGHT_DIGITS,
    WHOLE_FLOAT,
    to_micros,
)
from urnlda.model.summary import Summary
from urnlda.settings import EventSettings, Settings
from urnlda.spark.bridge import digest
from urnlda.spark.scratch import Scratch

log = logging.getLogger(__name__)

# Rows dropped for these reasons still show that their user exists, and so needs a profile.
_USER_IS_KNOWN = ("excluded_item", "return_ignored", "unreadable_weight", "no_item")


class Pairs(NamedTuple):
    frame: DataFrame
    """user_id, item_id, rows, amount (in AMOUNT_UNIT), reason; dropped rows included"""
    size: int  # usable pairs
    rows_read: int
    rows_dropped: dict[str, int]
    pairs_dropped: dict[str, int]
    newest: int | None  # microseconds, of the rows kept
    end: int | None  # the window's end, or else `newest`
    fingerprint: str


def sum_pairs(
    rows: DataFrame, settings: EventSettings, end: int | Column | None, weighted: bool
) -> DataFrame:
    """One row for each user and item, and a few that stand for all the dropped rows."""
    usable, weight = F.col("reason").isNull(), F.col("weight")
    decay = F.lit(1.0)
    if settings.half_life_days and end is not None:
        rows = rows.withColumn("end", F.lit(end))
        age = (F.col("end") - F.col("micros")) / (settings.half_life_days * MICROS_A_DAY)
        decay = F.pow(F.lit(0.5), F.when(usable, age))

    def total(value: Column) -> Column:
        # Decimals, since a sum of floats depends on the order of the rows.
        return F.sum(F.when(usable, value).cast(f"decimal(28,{WEIGHT_DIGITS})"))

    bought = F.when(weight > 0, weight)
    summed = rows.groupBy(
        F.when(usable | F.col("reason").isin(*_USER_IS_KNOWN), F.col("user_id")).alias("user_id"),
        F.when(usable, F.col("item_id")).alias("item_id"),
        "reason",
    ).agg(
        F.count("*").alias("rows"),
        F.max("micros").alias("newest"),
        (total(weight) if weighted else F.count("*")).alias("net"),
        _freshness(
            settings, F.max(F.when(weight > 0, decay)), total(bought * decay), total(bought)
        ),
    )
    return _with_amounts(summed, settings)


def _with_amounts(summed: DataFrame, settings: EventSettings) -> DataFrame:
    net = F.col("net")
    amount = F.greatest(
        F.floor(_repeats(net, settings) * F.col("fresh") * AMOUNT_UNIT + 0.5), F.lit(1)
    )
    reason = F.coalesce("reason", F.when(net <= 0, "nets_to_zero_or_less"))
    return summed.select(
        "user_id",
        "item_id",
        "rows",
        "newest",
        F.when(reason.isNull(), amount).alias("amount"),
        reason.alias("reason"),
    )


def _freshness(settings: EventSettings, newest: Column, fresh: Column, bought: Column) -> Column:
    if not settings.half_life_days:
        return F.lit(1.0).alias("fresh")
    if settings.repeats == "count":
        return F.when(bought > 0, fresh.cast("double") / bought.cast("double")).alias("fresh")
    return newest.alias("fresh")


def _repeats(net: Column, settings: EventSettings) -> Column:
    if settings.repeats == "binary":
        return F.lit(1)
    if settings.repeats == "log":
        return F.length(F.bin(F.floor(F.least(net, F.lit(2**62))).cast("bigint")))
    return F.greatest(F.lit(1), F.round(F.least(net, F.lit(MAX_PAIR_TOKENS))).cast("bigint"))


def _both_spellings(frame: DataFrame, name: str) -> Column:
    """An aggregate: an id like 17850 and one like 17850.0, or null for each that there is not."""
    text = F.col(name) if dict(frame.dtypes)[name] == "string" else F.lit("")
    examples = (F.min(F.when(text.rlike(each), text)) for each in (r"^-?\d+$", WHOLE_FLOAT))
    return F.array(*examples).alias(name)


def read_pairs(
    events: Events, settings: Settings, scratch: Scratch, model: Summary | None = None
) -> Pairs:
    """Pass over the log, and stop if too little of it can be used.

    Scoring gives its `model`. Then one user's pairs depend on no other's rows, and may be none.
    """
    own, name = settings.events, events.source.name
    end = to_micros(own.instant(own.until)) if own.until else None
    with reading(name):
        own_end = None
        if end is None and own.half_life_days and model and model.end:
            last_seen = F.max("micros").over(Window.partitionBy("user_id"))
            own_end = F.greatest(F.lit(to_micros(model.end)), last_seen)
        elif end is None and own.half_life_days:
            usable_time = F.when(F.col("reason").isNull(), F.col("micros"))
            end = events.rows.agg(F.max(usable_time)).collect()[0][0]
        decays_from = end if own_end is None else own_end
        frame = scratch.keep(sum_pairs(events.rows, own, decays_from, events.has_weights))
        ids = (id_text(frame, each, name) for each in ("user_id", "item_id"))
        totals = frame.groupBy("reason").agg(
            F.sum("rows").alias("rows"),
            F.count("item_id").alias("pairs"),
            F.max("newest").alias("newest"),
            digest(*ids, F.col("rows"), F.col("amount"), F.col("newest")).alias("digest"),
            *(_both_spellings(frame, each) for each in ("user_id", "item_id")),
        )
        by_reason = {row.reason: row for row in totals.collect()}
        rows = {reason: row.rows for reason, row in by_reason.items()}
        stop_if_unreadable(events.source, events.rows, rows, settings.csv)
    dropped = {reason: count for reason, count in rows.items() if reason}
    has_users = by_reason.keys() & {"nets_to_zero_or_less", *_USER_IS_KNOWN}
    if None not in by_reason and not (model and has_users):
        why = (
            f"all {sum(rows.values()):,} were dropped: {describe(dropped)}"
            if rows
            else "it has none"
        )
        raise InputError(f"{name} has no usable rows: {why}. Check the columns and the window.")
    inside = sorted(
        f"{reason} {row.digest}" for reason, row in by_reason.items() if reason != "outside_window"
    )
    kept = by_reason.get(None)
    for column in ("user_id", "item_id"):
        if kept and all(kept[column]):
            log.warning(
                f"{name} has {column.replace('_', ' ')}s like both {kept[column][0]!r} and "
                f"{kept[column][1]!r}. An id that is spelt both ways counts as two."
            )
    newest = kept.newest if kept else None
    return Pairs(
        frame.drop("newest"),
        kept.pairs if kept else 0,
        sum(rows.values()),
        dropped,
        {reason: row.pairs for reason, row in by_reason.items() if reason and row.pairs},
        newest,
        newest if end is None else end,
        ";".join([*inside, frame.select("user_id", "item_id").schema.simpleString()]),
    )


def given_pairs(events: Events, settings: Settings, scratch: Scratch) -> Pairs:
    """`read_pairs` without its shuffle, for rows that have no times and repeat no pair.

    They get no fingerprint, and any row that cannot be used stops the job.
    """
    single = {"rows": F.lit(1), "newest": F.col("micros"), "fresh": F.lit(1.0)}
    summed = events.rows.withColumns({**single, "net": F.col("weight")})
    frame = scratch.keep(_with_amounts(summed, settings.events).drop("newest"))
    rows = {row.reason: row["count"] for row in frame.groupBy("reason").count().collect()}
    size = rows.pop(None, 0)
    if rows:
        raise InputError(f"Counts must be finite and not negative. Found: {describe(rows)}.")
    if not size:
        raise InputError("The features have no usable rows: no count is above zero.")
    return Pairs(frame, size, size, {}, {}, None, None, "")
