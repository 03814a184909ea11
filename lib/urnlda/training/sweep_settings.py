"""What one run of sweeps goes by, once `auto`, seeds and a warm start have had their say."""

from typing import NamedTuple

from urnlda.settings import (
    USUAL_ALPHA_SUM,
    USUAL_BETA,
    USUAL_MIN_COUNT,
    GraphSettings,
    GraphUse,
    Settings,
)

_LEAST_SWEEPS = 24
_TOKENS_TO_SWEEP = 40_000_000
_MOST_PRIOR = 0.2  # of a topic's tokens, for the β of all its items together


class SweepSettings(NamedTuple):
    """The settings of the sweeps, derived from the user's, which stay as they were given."""

    topics: int
    sweeps: int
    alpha_sum: float
    beta: float
    min_count: float
    learn_alpha: bool
    learn_beta: bool
    sampler: str
    shards: int
    seed: int
    warm_blend: float
    graph: GraphSettings
    alpha_follows_size: bool  # In a run that starts from a model, a larger topic has more alpha.
    beta_follows_size: bool  # On a thin log, `beta` is lowered to `largest_beta`.

    @classmethod
    def of(cls, settings: Settings, topics: int | None = None) -> "SweepSettings":
        """Derive the sweeps' settings from `settings`.

        With `--topics auto`, the caller gives `topics`.
        """
        model, training = settings.model, settings.training
        return cls(
            topics or model.count,
            training.sweeps_when_cold,
            model.alpha_sum or USUAL_ALPHA_SUM,
            model.beta or USUAL_BETA,
            USUAL_MIN_COUNT if model.min_count is None else model.min_count,
            model.learn_alpha,
            model.learn_beta,
            training.sampler,
            training.shards,
            training.seed,
            training.least_warm_blend,
            settings.graph,
            model.topics == "auto",
            not model.beta and training.sampler == "urn",
        )

    def suited_to(self, tokens: int, items: int) -> "SweepSettings":
        """Return the settings for a log, or a sample, of this size."""
        most = largest_beta(tokens, items, self.topics) if self.beta_follows_size else self.beta
        return self._replace(beta=min(self.beta, most))

    @property
    def graph_use(self) -> GraphUse:
        return self.graph.use_by(self.sampler)


def largest_beta(tokens: int, items: int, topics: int) -> float:
    """Return the largest β at which a topic is still made of its tokens, and not of the prior.

    Past it, a larger topic predicts every item better, so a few topics take all the tokens.
    """
    return _MOST_PRIOR * tokens / (items * topics)


def sweeps_to_average(tokens: int, most: int) -> int:
    """Return the sweeps, up to `most`, that topics which have formed need on a log of this size.

    They average out the sampler's noise. A small log has more of that, and cheaper sweeps.
    """
    return min(max(_TOKENS_TO_SWEEP // max(tokens, 1), _LEAST_SWEEPS), most)
