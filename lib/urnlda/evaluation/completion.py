"""Scores for completing each user: fold in what is known, and predict what was held out."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.fold_in import TopicArrays, fold_in
from urnlda.kernels.held_out import TopLists, best_items, held_out_chances
from urnlda.scoring.histories import Block

RARE_TOKENS = 5
CONTENDERS = ("model", "popularity")


class Judge(NamedTuple):
    """What each block needs of the model, beside its own items' rows."""

    model: TopicArrays
    cap: float
    tokens: int  # in training
    lists: TopLists
    popular: TopLists


def _fixed(values: Float64Array) -> int:
    return int(np.rint(values * FIXED_POINT).astype(np.int64).sum())


def score_block(block: Block, judge: Judge) -> Counter[str]:
    """Sums in fixed point, to be added over blocks for `completion_scores`."""
    known, held, tokens = block.histories, block.held, block.tokens[block.held.rows]
    chances = held_out_chances(known, held, block.rows, judge.model, judge.cap)
    sums: Counter[str] = Counter()
    for kind, amounts in (("all", held.amounts), ("rare", held.amounts * (tokens <= RARE_TOKENS))):
        sums[f"{kind} tokens"] = _fixed(amounts)
        for name, chance in zip(CONTENDERS, (chances, tokens / judge.tokens), strict=True):
            sums[f"{name} {kind}"] = _fixed(-np.log(chance) * amounts)
    scores = [np.zeros(len(lists.items)) for lists in (judge.lists, judge.popular)]
    for user in np.flatnonzero(np.diff(held.starts)):
        owned, later = (
            block.items[each.rows[each.starts[user] : each.starts[user + 1]]]
            for each in (known, held)
        )
        sums["users"] += 1
        sums["users with no known item"] += not len(owned)
        if wanted := set(later.tolist()) - set(owned.tolist()):
            theta = fold_in(known, user, block.rows, judge.model, judge.cap)
            offers: tuple[Int64Array, ...] = (
                best_items(theta, judge.model.floor, judge.lists, owned, scores[0]),
                best_items(np.ones(1), np.zeros(1), judge.popular, owned, scores[1]),
            )
            sums["recall users"] += FIXED_POINT
            for name, offer in zip(CONTENDERS, offers, strict=True):
                sums[f"{name} recall"] += (
                    FIXED_POINT * len(wanted & set(offer.tolist())) // len(wanted)
                )
    return sums


def completion_scores(sums: Counter[str], name: str) -> dict[str, Any]:
    """For one of CONTENDERS. A score is None where nothing was there to measure."""

    def perplexity(kind: str) -> float | None:
        tokens = sums[f"{kind} tokens"]
        return float(np.exp(sums[f"{name} {kind}"] / tokens)) if tokens else None

    return {
        "log_likelihood": -sums[f"{name} all"] / FIXED_POINT,
        "perplexity": perplexity("all"),
        "rare_perplexity": perplexity("rare"),
        "recall_at_20": sums[f"{name} recall"] / sums["recall users"]
        if sums["recall users"]
        else None,
    }
