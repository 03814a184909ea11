"""Coherence, and the gain on pairs that training never saw, from the pass over the users."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import NumberedPairs, is_sampled
from urnlda.corpus.tokens import Corpus
from urnlda.evaluation import coherence
from urnlda.kernels.arrays import BoolArray, Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.fold_in import TopicArrays
from urnlda.kernels.held_out import chances_and_evidence
from urnlda.kernels.keys import group_sums, owners
from urnlda.kernels.shared_users import shared_users
from urnlda.model.item_blocks import ModelRows
from urnlda.model.top_lists import TopLists, heads
from urnlda.stored.manifest import HeldOutGain

_MOST_PAIRS = 50_000


@dataclass
class Measures:
    """The sums behind coherence and the held-out gain, which add up over blocks."""

    shared: Int64Array  # from `shared_users`
    sums: Counter[str]  # whole numbers, so that blocks add exactly
    evidence: Int64Array | int = 0  # from `chances_and_evidence`

    def __add__(self, other: "Measures") -> "Measures":
        return Measures(
            self.shared + other.shared, self.sums + other.sums, self.evidence + other.evidence
        )

    def standard_scores(self) -> Float64Array:
        """Return by how many standard errors each topic predicts better than popularity."""
        gains, squares = np.asarray(self.evidence) / FIXED_POINT
        return gains / np.sqrt(squares).clip(1)

    def gain(self) -> HeldOutGain | None:
        """Return the mean of log(p by the model / p by popularity), or None for too few pairs."""
        sums, pairs = self.sums, self.sums["pairs"]
        if pairs < 2:
            return None
        mean = (sums["up"] - sums["down"]) / FIXED_POINT / pairs
        variance = max(0, sums["square"] / FIXED_POINT / pairs - mean**2)
        return {"pairs": pairs, "gain": mean, "standard_error": math.sqrt(variance / (pairs - 1))}


class Measurer(NamedTuple):
    """What each block of users needs to measure the model."""

    top: Int64Array  # (topics, depth) each topic's best items
    model: TopicArrays
    tokens: Int64Array  # (items with tokens,)
    withholds: BoolArray  # (items with tokens,)
    share: float  # of the users, whose withheld pairs are scored

    @classmethod
    def of(cls, corpus: Corpus, model: TopicArrays, lists: TopLists) -> "Measurer":
        share = _MOST_PAIRS / max(_MOST_PAIRS, corpus.withheld.sum())
        return cls(
            heads(lists, coherence.TOP), model, corpus.catalogue.tokens, corpus.withheld > 0, share
        )

    def measure(self, block: NumberedPairs, rows: ModelRows) -> Measures:
        """Measure the model on a block of users. Each withheld pair counts once."""
        trained, withheld = block.tokens(self.withholds)
        is_scored = is_sampled(block.pairs.user_hashes, self.share) & (
            group_sums(withheld, block.starts) > 0
        )
        keep = is_scored[owners(block.starts)]
        known, held = (block.histories(each * keep, rows.items) for each in (trained, withheld))
        popular = self.tokens[rows.items[held.rows]] / self.tokens.sum()
        chances, evidence = chances_and_evidence(
            known, held, rows.topics, self.model, 1e18, popular
        )
        gains = np.log(chances / popular)
        # Counters add only what is positive.
        parts = {"up": gains.clip(0), "down": -gains.clip(max=0), "square": gains**2}
        sums: Counter[str] = Counter(pairs=len(gains))
        for name, values in parts.items():
            sums[name] = int((values * FIXED_POINT).astype(np.int64).sum())
        is_top = np.isin(block.items, self.top)[block.rows]
        shared = shared_users(block.user_block((trained > 0) & is_top), self.top)
        return Measures(shared, sums, evidence)
