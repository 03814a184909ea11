"""The sample of users on which a run finds its first topics and learns its ranking."""

import functools
from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import is_sampled, sample_share
from urnlda.corpus.sample import Sample, sample_pairs
from urnlda.corpus.tokens import Corpus
from urnlda.graph.matching import Edges, Graph, edges_between
from urnlda.kernels.arrays import BoolArray
from urnlda.training.in_memory import Tokens

_SETTING = "training.sample_tokens"


class SampledLog(NamedTuple):
    pairs: Sample
    links: Edges | None  # between their items
    share: float  # of all tokens

    @classmethod
    def of(
        cls,
        corpus: Corpus,
        graph: Graph | None,
        most_tokens: int,
        setting: str,
        most_items: int | None = None,
    ) -> "SampledLog":
        """Draw users with about `most_tokens` in all, of the `most_items` commonest items.

        `setting` names the limit on tokens in the log.
        """
        share = sample_share(int(corpus.catalogue.tokens[:most_items].sum()), most_tokens, setting)
        pairs = sample_pairs(corpus, share, most_items)
        links = edges_between(graph, pairs.items) if graph else None
        return cls(pairs, links, int(pairs.tokens.sum()) / corpus.sizes.total_tokens)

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


class Samples:
    """A run's samples of its users, each drawn when it is asked for."""

    def __init__(self, corpus: Corpus, graph: Graph | None, usual_tokens: int) -> None:
        self._corpus, self._graph, self._usual_tokens = corpus, graph, usual_tokens

    @functools.cached_property
    def usual(self) -> SampledLog:
        """The sample that several stages share."""
        return SampledLog.of(self._corpus, self._graph, self._usual_tokens, _SETTING)

    def of_commonest(self, items: int, tokens: int, *, needs_links: bool) -> SampledLog:
        """Draw users with about so many `tokens` of the commonest `items`."""
        sizes = self._corpus.sizes
        if sizes.total_items <= items and min(tokens, sizes.total_tokens) <= self._usual_tokens:
            return self.usual
        graph = self._graph if needs_links else None
        return SampledLog.of(self._corpus, graph, tokens, _SETTING, items)
