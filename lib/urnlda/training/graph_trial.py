"""How far a graph is used: as far as it helps to predict held-out pairs."""

import hashlib
import logging

from urnlda.graph.matching import Graph
from urnlda.settings import USUAL_STRENGTH, USUAL_TOPICS, GraphSettings, Settings
from urnlda.stored.summary import GraphTrial
from urnlda.training.sampled_log import Samples
from urnlda.training.sweep_settings import SweepSettings
from urnlda.training.trials import Trials

log = logging.getLogger(__name__)

_MOST_TOKENS = 500_000


def try_graph(
    graph: Graph | None, tokens: int, samples: Samples, last: GraphTrial | None, settings: Settings
) -> GraphTrial | None:
    """Choose the graph's strength, unless the user has. The `last` choice yields only to evidence.

    It is tried again for other edges, or other columns of the catalogue, and once the log has
    passed a power of two in size.
    """
    use, training = settings.graph_use, settings.training
    if not graph or settings.graph.strength is not None or use != GraphSettings().use_by("urn"):
        return None
    tried_on = hashlib.sha256(
        repr((graph.columns or graph.digests, tokens.bit_length())).encode()
    ).hexdigest()[:16]
    if last and last.tried_on == tried_on:
        return last
    sampled = samples.usual.thinned(_MOST_TOKENS)
    sweeps = SweepSettings.of(settings, min(settings.model.count, USUAL_TOPICS))
    strength = Trials(sampled, training.seed, training.threads).best_strength(
        sweeps._replace(alpha_follows_size=False), last.strength if last else USUAL_STRENGTH
    )
    log.info(
        f"On held-out pairs, the graph does best at a strength of {strength:g}."
        if strength
        else "The graph predicts held-out pairs worse than none, so the topics are made without it."
    )
    return GraphTrial(strength=strength, tried_on=tried_on)
