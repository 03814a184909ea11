"""The `user_topics` table."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from urnlda.kernels.fold_in import leading_topics
from urnlda.model.summary import Summary
from urnlda.scoring.histories import Block, map_users


def user_topics(
    pairs: DataFrame, tasks: int, model_items: DataFrame, summary: Summary
) -> DataFrame:
    """`pairs` is from `known_pairs`."""

    def profiles(block: Block) -> pa.Table:
        cap = float(summary.events.max_tokens_per_user)
        positions, weights = leading_topics(block.histories, block.rows, summary.arrays, cap)
        topics, known = (
            np.array(summary.topic_ids, np.int32)[positions],
            np.diff(block.histories.starts),
        )
        fallback = summary.fallback()
        topics[known == 0], weights[known == 0] = list(fallback), list(fallback.values())
        user, rank = np.indices(topics.shape, np.int32).reshape(2, -1)
        return pa.table(
            {
                "user_id": block.user_ids.take(user),
                "topic_id": topics.ravel(),
                "weight": weights.ravel(),
                "rank": rank + 1,
                "n_items": known.astype(np.int32)[user],
            }
        )

    schema = T.StructType().add("user_id", pairs.schema["user_id"].dataType)
    schema.add("topic_id", "integer").add("weight", "double").add("rank", "integer").add(
        "n_items", "integer"
    )
    source = F.when(F.col("n_items") > 0, "model").otherwise("fallback")
    return map_users(pairs, tasks, model_items, profiles, schema).withColumn("source", source)
