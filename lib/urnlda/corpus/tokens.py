"""Pairs to whole tokens, and the items that have any."""

import logging
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from urnlda.contracts import MAX_ITEMS
from urnlda.errors import InputError
from urnlda.inputs.values import id_text
from urnlda.kernels.arrays import Int64Array
from urnlda.model.amounts import AMOUNT_UNIT
from urnlda.settings import EventSettings
from urnlda.spark.scratch import Scratch

log = logging.getLogger(__name__)


class Sizes(NamedTuple):
    """N for every item, from the most frequent down, as runs of equal values."""

    tokens: Int64Array  # (runs,) falling
    items: Int64Array  # (runs,) how many items have that many tokens

    @property
    def total_items(self) -> int:
        return int(self.items.sum())

    @property
    def total_tokens(self) -> int:
        return int(self.items @ self.tokens)


class Corpus(NamedTuple):
    tokens: DataFrame
    """user (a hash of the id), item, tokens"""
    withheld: DataFrame
    """The same, of the pairs that are kept from training for the gate."""
    catalogue: DataFrame
    """item (0 for the most frequent), item_id, item_key, tokens, withheld"""
    sizes: Sizes
    withheld_tokens: int
    users: int
    capped_users: int
    rare_rows: int
    rare_pairs: int


def whole_tokens(pairs: DataFrame, cap: int) -> DataFrame:
    """Scale each user's amounts down to `cap`, and round them so that their sum is kept.

    Rounding is systematic, from an offset and in an order that the ids fix: a pair of 0.25 gets a
    token one time in four, and no user gets more than `cap`.
    """
    item_key = id_text(pairs, "item_id", "the events")
    ordered = Window.partitionBy("user").orderBy(F.xxhash64("user", item_key), item_key)
    total = F.sum("amount").over(
        ordered.rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    )
    upto = F.sum("amount").over(ordered.rowsBetween(Window.unboundedPreceding, 0))
    summed = pairs.withColumns({"total": total, "upto": upto})
    size = F.least(F.col("total") / AMOUNT_UNIT, F.lit(float(cap)))
    offset = F.pmod("user", F.lit(AMOUNT_UNIT)) / AMOUNT_UNIT
    after = F.floor(F.col("upto") / F.col("total") * size + offset)
    before = F.floor((F.col("upto") - F.col("amount")) / F.col("total") * size + offset)
    is_whole = (F.col("total") <= cap * AMOUNT_UNIT) & (F.col("amount") % AMOUNT_UNIT == 0)
    tokens = F.when(is_whole, F.floor(F.col("amount") / AMOUNT_UNIT)).otherwise(after - before)
    return summed.select("user", "item_id", tokens.alias("tokens")).where(F.col("tokens") > 0)


def with_withheld(tokens: DataFrame, share: float) -> DataFrame:
    """Add `is_drawn`, by a hash of the ids alone: the same in every run, whatever the seed."""
    if not share:
        return tokens.withColumn("is_drawn", F.lit(False))
    draw = F.xxhash64(F.lit("gate"), "user", id_text(tokens, "item_id", "the events"))
    return tokens.withColumn("is_drawn", F.pmod(draw, F.lit(1 << 20)) < share * (1 << 20))


def number_items(tokens: DataFrame) -> DataFrame:
    """`Corpus.catalogue`. Frequent items come first, where the z step keeps them in cache."""
    drawn = F.sum(F.when(F.col("is_drawn"), F.col("tokens")).otherwise(0))
    # An item keeps its drawn pairs if it has no others, or the model would not know it.
    withheld = F.when(drawn < F.sum("tokens"), drawn).otherwise(0)
    totals = tokens.groupBy("item_id").agg(
        (F.sum("tokens") - withheld).alias("tokens"), withheld.alias("withheld")
    )
    keyed = totals.withColumn("item_key", id_text(totals, "item_id", "the events"))
    order = Window.partitionBy(F.col("tokens") < 0).orderBy(F.desc("tokens"), "item_key")
    return keyed.select(
        (F.row_number().over(order) - 1).alias("item"), "item_id", "item_key", "tokens", "withheld"
    )


def build_corpus(
    pairs: DataFrame, settings: EventSettings, scratch: Scratch, withhold: float = 0.0
) -> Corpus:
    user = F.xxhash64(id_text(pairs, "user_id", "the events")).alias("user")
    usable = pairs.where(F.col("reason").isNull()).select(user, "item_id", "rows", "amount")
    rare_rows = rare_pairs = 0
    if settings.min_users_per_item > 1:
        reach = usable.groupBy("item_id").agg(
            F.count("*").alias("users"), F.sum("rows").alias("rows")
        )
        rare = scratch.keep(reach.where(F.col("users") < settings.min_users_per_item))
        rare_rows, rare_pairs = (
            n or 0 for n in rare.agg(F.sum("rows"), F.sum("users")).collect()[0]
        )
        usable = usable.join(rare, "item_id", "left_anti")

    cap = settings.max_tokens_per_user
    by_user = usable.groupBy("user").agg((F.sum("amount") > cap * AMOUNT_UNIT).alias("capped"))
    users, capped = by_user.agg(F.count("*"), F.count(F.when(F.col("capped"), 1))).collect()[0]
    tokens = usable.select(
        "user", "item_id", F.floor(F.col("amount") / AMOUNT_UNIT).alias("tokens")
    )
    if settings.half_life_days:
        tokens = scratch.keep(whole_tokens(usable, cap))
        users = tokens.select("user").distinct().count() or users
    elif capped:  # Sorting by user is slow, so only those over the cap are sorted.
        over = scratch.keep(by_user.where("capped"))
        thinned = whole_tokens(usable.join(over, "user", "left_semi"), cap)
        tokens = tokens.join(over, "user", "left_anti").unionByName(scratch.keep(thinned))

    tokens = with_withheld(tokens, withhold)
    catalogue = scratch.keep(number_items(tokens))
    by_size = catalogue.groupBy("tokens").agg(F.count("*"), F.sum("withheld"))
    runs = sorted(by_size.collect(), reverse=True)
    if not runs:
        cause = "events.half_life_days" if users else "events.min_users_per_item"
        raise InputError(f"No tokens are left to train on. Loosen {cause}.")
    size, items, withheld = np.array(runs, np.int64).T
    sizes = Sizes(size, items)
    if sizes.total_items > MAX_ITEMS:
        raise InputError(
            f"The events have {sizes.total_items:,} items, and the limit is {MAX_ITEMS:,}. "
            "Raise events.min_users_per_item."
        )
    numbered = tokens.join(catalogue.select("item_id", "item", "withheld"), "item_id")
    is_withheld = F.col("is_drawn") & (F.col("withheld") > 0)
    return Corpus(
        numbered.where(~is_withheld).select("user", "item", "tokens"),
        numbered.where(is_withheld).select("user", "item", "tokens"),
        catalogue,
        sizes,
        int(withheld.sum()),
        users,
        capped,
        rare_rows,
        rare_pairs,
    )


def sample_of_users(corpus: Corpus, most: int, setting: str) -> DataFrame:
    """`Corpus.tokens`, of so many users, picked by their hash, that it has about `most` tokens."""
    share = most / corpus.sizes.total_tokens
    if share >= 1:
        return corpus.tokens
    log.info(f"  Using {share:.2%} of the users, to stay within {setting}.")
    return corpus.tokens.where(F.pmod(F.xxhash64("user"), F.lit(1 << 30)) < share * (1 << 30))
