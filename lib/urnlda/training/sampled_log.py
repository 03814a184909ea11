"""The sample of users on which a run finds its first topics and learns its ranking."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import is_sampled, sample_share
from urnlda.corpus.sample import Sample, sample_pairs
from urnlda.corpus.tokens import Corpus
from urnlda.graph.matching import Edges, Graph, edges_between
from urnlda.kernels.arrays import BoolArray
from urnlda.training.in_memory import Tokens


class SampledLog(NamedTuple):
    pairs: Sample
    links: Edges | None  # between their items
    share: float  # of all tokens

    @classmethod
    def of(
        cls, corpus: Corpus, graph: Graph | None, most_tokens: int, setting: str
    ) -> "SampledLog":
        """Draw users with about `most_tokens` in all. `setting` names that limit in the log."""
        tokens = corpus.sizes.total_tokens
        pairs = sample_pairs(corpus, sample_share(tokens, most_tokens, setting))
        links = edges_between(graph, pairs.items) if graph else None
        return cls(pairs, links, int(pairs.tokens.sum()) / tokens)

    def thinned(self, most_tokens: int) -> "SampledLog":
        """Keep users with about `most_tokens` in all."""
        tokens = int(self.pairs.tokens.sum())
        is_kept = is_sampled(self.pairs.keys, self.share * most_tokens / tokens)
        if tokens <= most_tokens or not self.pairs.tokens[is_kept].any():
            return self
        pairs = self.pairs.take(np.flatnonzero(is_kept))
        return SampledLog(pairs, self.links, self.share * int(pairs.tokens.sum()) / tokens)

    def split(self, held_out: float, seed: int) -> tuple[Tokens, BoolArray]:
        """Return the pairs that have tokens, and which of them are held out."""
        pairs = self.pairs.take(np.flatnonzero(self.pairs.tokens))
        return Tokens(pairs.users, pairs.items, pairs.tokens), pairs.draws(seed) < held_out


Samples = Callable[[int], SampledLog]
"""Gives the sample of users that has about so many tokens."""


def sampler_of_users(corpus: Corpus, graph: Graph | None, usual_tokens: int) -> Samples:
    """Return a function that draws each sample when it is first asked for.

    One of over `usual_tokens` has no links, since those of its items might not fit the driver.
    """

    @functools.cache
    def drawn(most: int) -> SampledLog:
        linked = graph if most <= usual_tokens else None
        return SampledLog.of(corpus, linked, most, "training.sample_tokens")

    return lambda most: drawn(min(most, corpus.sizes.total_tokens))
