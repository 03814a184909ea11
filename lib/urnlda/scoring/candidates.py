"""The items that may be recommended."""

import logging

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.errors import InputError

log = logging.getLogger(__name__)


def with_candidates(items: DataFrame, keys: DataFrame | None) -> tuple[DataFrame, int | None]:
    """`_model/items` with `is_allowed`, and how many of the candidates `keys` the model knows."""
    if keys is None:
        return items.withColumn("is_allowed", F.lit(True)), None
    joined = items.join(keys.withColumn("is_allowed", F.lit(True)), "item_key", "left")
    marked = joined.withColumn("is_allowed", F.col("is_allowed").isNotNull())
    known = marked.where("is_allowed").count()
    if not known:
        theirs, ours = (each.agg(F.min("item_key")).collect()[0][0] for each in (keys, items))
        raise InputError(
            f"The model knows none of the candidates. They have ids like {theirs!r}, and the model "
            f"has ids like {ours!r}. Give both the same ids, or leave out --candidates."
        )
    log.info(f"Candidates: the model knows {known:,}.")
    return marked, known
