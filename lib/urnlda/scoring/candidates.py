"""The items that may be recommended."""

import logging

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.errors import InputError

log = logging.getLogger(__name__)


def with_allowed(
    items: DataFrame, candidates: DataFrame | None, excluded: DataFrame | None
) -> DataFrame:
    """`_model/items` with `is_allowed`. The others are lists of item_key."""
    items = items.withColumn("is_allowed", F.lit(True))
    for keys, wanted in ((candidates, True), (excluded, False)):
        if keys is not None:
            marked = items.join(keys.withColumn("listed", F.lit(True)), "item_key", "left")
            is_allowed = F.col("is_allowed") & (F.col("listed").isNotNull() == wanted)
            items = marked.withColumn("is_allowed", is_allowed).drop("listed")
    return items


def require_known(candidates: DataFrame, items: DataFrame) -> None:
    """Both have `item_key`."""
    known = candidates.join(items, "item_key", "left_semi").count()
    if not known:
        theirs, ours = (each.agg(F.min("item_key")).collect()[0][0] for each in (candidates, items))
        found = "There are none" if theirs is None else f"They have ids like {theirs!r}"
        raise InputError(
            f"The model knows none of the candidates. {found}, and the model has ids like "
            f"{ours!r}. Give both the same ids, or leave out --candidates."
        )
    log.info(f"Candidates: the model knows {known:,}.")
