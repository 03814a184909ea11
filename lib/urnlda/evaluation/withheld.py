"""How much better than popularity a model predicts the pairs that training never saw."""

import math
from collections import Counter

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.corpus.tokens import Corpus
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.fold_in import TopicArrays
from urnlda.kernels.held_out import held_out_chances
from urnlda.model.amounts import AMOUNT_UNIT
from urnlda.model.summary import NEIGHBOUR_COLUMNS
from urnlda.scoring.histories import Block, reduce_users, scoring_tasks

_MOST_PAIRS = 50_000
_LEAST_PAIRS = 10


def gain_sums(block: Block, model: TopicArrays, tokens: int) -> Counter[str]:
    """Whole numbers, to be added over blocks for `gain`. Each held pair counts once."""
    chances = held_out_chances(block.histories, block.held, block.rows, model, 1e18)
    gains = np.log(chances * tokens / block.tokens[block.held.rows])
    sums: Counter[str] = Counter(pairs=len(gains))
    # Counters add only what is positive.
    for name, values in (("up", gains.clip(0)), ("down", -gains.clip(max=0)), ("square", gains**2)):
        sums[name] = int((values * FIXED_POINT).astype(np.int64).sum())
    return sums


def gain(sums: Counter[str]) -> dict[str, float] | None:
    """The mean of log(p under the model / p by popularity), or None for too few pairs."""
    pairs = sums["pairs"]
    if pairs < _LEAST_PAIRS:
        return None
    mean = (sums["up"] - sums["down"]) / FIXED_POINT / pairs
    variance = max(0, sums["square"] / FIXED_POINT / pairs - mean**2)
    return {"pairs": pairs, "gain": mean, "standard_error": math.sqrt(variance / (pairs - 1))}


def withheld_gain(corpus: Corpus, items: DataFrame, model: TopicArrays) -> dict[str, float] | None:
    if corpus.withheld_tokens < _LEAST_PAIRS:
        return None
    share, total = min(1, _MOST_PAIRS / corpus.withheld_tokens), corpus.sizes.total_tokens
    held = corpus.withheld.where(F.pmod(F.xxhash64("user"), F.lit(1 << 30)) < share * (1 << 30))
    known = corpus.tokens.join(held, "user", "left_semi")
    both = known.withColumn("is_held", F.lit(False)).union(held.withColumn("is_held", F.lit(True)))
    amount = (F.col("tokens") * AMOUNT_UNIT).alias("amount")
    pairs = both.select(F.col("user").alias("user_id"), "item", amount, "is_held")
    tasks = scoring_tasks(items.sparkSession, math.ceil(share * total))
    rows = items.drop(*NEIGHBOUR_COLUMNS)
    return gain(reduce_users(pairs, tasks, rows, lambda block: gain_sums(block, model, total)))
