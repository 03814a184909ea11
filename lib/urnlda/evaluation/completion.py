"""Scores for completing each user: fold in what is known, and predict what was held out."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from urnlda.kernels.arrays import Float64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.fold_in import TopicArrays
from urnlda.kernels.held_out import held_out_chances
from urnlda.kernels.recommend import Mix, Offer, advise
from urnlda.scoring.histories import Block

RARE_TOKENS = 5
CONTENDERS = ("model", "popularity")
_TOPICS_ALONE = Mix(20, 0.0, 0.0, allow_repeats=False, negligible=1e-4)


class Judge(NamedTuple):
    """What each block needs of the model, beside its own items' rows."""

    model: TopicArrays
    cap: float
    tokens: int  # in training
    offer: Offer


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
    # With no topic's list, all that is left on offer is what is popular.
    offers = judge.offer, judge.offer._replace(starts=np.zeros_like(judge.offer.starts))
    asked = known, block.items, block.rows, block.neighbours, judge.model, judge.cap
    best = [advise(*asked, offer, _TOPICS_ALONE).items for offer in offers]
    for user in np.flatnonzero(np.diff(held.starts)):
        owned, later = (
            block.items[each.rows[each.starts[user] : each.starts[user + 1]]]
            for each in (known, held)
        )
        sums["users"] += 1
        sums["users with no known item"] += not len(owned)
        if wanted := set(later.tolist()) - set(owned.tolist()):
            sums["recall users"] += FIXED_POINT
            for name, items in zip(CONTENDERS, best, strict=True):
                hits = len(wanted & set(items[user].tolist()))
                sums[f"{name} recall"] += FIXED_POINT * hits // len(wanted)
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
