"""The sample of users on which a run chooses its number of topics and learns its ranking."""

from typing import NamedTuple

from urnlda.corpus.numbered import sample_share
from urnlda.corpus.sample import Sample, sample_pairs
from urnlda.graph.matching import Edges, edges_among
from urnlda.pipelines.reading import Inputs
from urnlda.settings import Settings


class Sampled(NamedTuple):
    pairs: Sample
    links: Edges | None  # among their items
    share: float  # of all tokens


def draw_sample(inputs: Inputs, most_tokens: int, setting: str) -> Sampled:
    tokens = inputs.corpus.sizes.total_tokens
    pairs = sample_pairs(inputs.corpus, sample_share(tokens, most_tokens, setting))
    links = edges_among(inputs.graph, pairs.items) if inputs.graph else None
    return Sampled(pairs, links, int(pairs.tokens.sum()) / tokens)


def sample_if_needed(inputs: Inputs, settings: Settings) -> Sampled | None:
    if settings.model.topics != "auto" and not settings.recommend.is_learnt:
        return None
    return draw_sample(inputs, settings.training.sample_tokens, "training.sample_tokens")
