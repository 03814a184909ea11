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
        )

    @property
    def graph_use(self) -> GraphUse:
        return self.graph.use_by(self.sampler)


def sweeps_to_average(tokens: int, most: int) -> int:
    """Return the sweeps, up to `most`, that topics which have formed need on a log of this size.

    They average out the sampler's noise. A small log has more of that, and cheaper sweeps.
    """
    return min(max(_TOKENS_TO_SWEEP // max(tokens, 1), _LEAST_SWEEPS), most)
