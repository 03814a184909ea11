"""Short fits of a sample, compared on held-out pairs: for the graph's strength and the sweeps."""

import numpy as np

from urnlda.chance import is_beyond_chance
from urnlda.kernels.arrays import Float64Array
from urnlda.kernels.fold_in import histories
from urnlda.kernels.held_out import held_out_chances
from urnlda.training.in_memory import MemoryFit, MemoryLog, MemoryModel, Tokens
from urnlda.training.sampled_log import SampledLog
from urnlda.training.sweep_settings import SweepSettings

_HELD_OUT = 0.1
_MOST_SCORED = 50_000  # held-out pairs
_SWEEPS, _MOST_ROUNDS = 20, 20
_LEAST_GAIN = 0.01  # nats a token, for which another round of sweeps is run
_STRENGTHS = 0.0, 0.3, 1.0, 3.0


class Trials:
    """A sample that is split into known and held-out pairs, to be fitted any number of times."""

    def __init__(self, sampled: SampledLog, seed: int, threads: int | None) -> None:
        tokens, is_held = sampled.split(_HELD_OUT, seed)
        is_held = is_held & (not is_held.all())
        self.known, held = (
            Tokens._make(each[own] for each in tokens) for own in (~is_held, is_held)
        )
        self.held = Tokens._make(each[np.isin(held.items, self.known.items)] for each in held)
        self.log = MemoryLog(self.known, sampled.links, threads)

    def scores(self, fitted: MemoryFit) -> Float64Array:
        return held_out_scores(self.known, self.held, fitted.as_model)

    def formed_topics(self, settings: SweepSettings) -> tuple[MemoryFit, int]:
        """Sweep from clusters until more would not pay. Return the fit, and its sweeps."""
        settings = settings._replace(sweeps=_SWEEPS)
        fitted = self.log.fit(settings)
        scores, rounds = self.scores(fitted), 1
        while rounds < _MOST_ROUNDS:
            fitted, before, rounds = self.log.fit(settings, fitted.as_model), scores, rounds + 1
            if not is_better(scores := self.scores(fitted), before, _LEAST_GAIN):
                break
        return fitted, rounds * _SWEEPS

    def best_strength(self, settings: SweepSettings, strength: float) -> float:
        """Step from `strength` to a lower or a higher one, while that is clearly better."""
        settings = settings._replace(sweeps=_SWEEPS)
        clusters = self.log.clusters(settings)

        def scores_at(tried: float) -> Float64Array:
            return self.scores(
                self.log.fit(settings._replace(graph=settings.graph.at(tried)), clusters)
            )

        lower = [each for each in reversed(_STRENGTHS) if each < strength]
        higher = [each for each in _STRENGTHS if each > strength]
        best, scores = strength, scores_at(strength)
        for steps in (lower, higher):
            for tried in steps:
                if not is_better(found := scores_at(tried), scores):
                    break
                best, scores = tried, found
            if best != strength:
                break
        return best


def held_out_scores(known: Tokens, held: Tokens, model: MemoryModel) -> Float64Array:
    """Return the logarithm of each held-out pair's chance, given that user's known pairs."""
    row_of = np.zeros(model.items.max() + 1, np.int64)
    row_of[model.items] = np.arange(len(model.items))
    users = np.unique(held.users[:_MOST_SCORED])
    given, scored = (
        histories(np.searchsorted(users, user[own]), row_of[item[own]], count[own] / 1, len(users))
        for user, item, count in (known, held)
        for own in [np.isin(user, users)]
    )
    return np.log(held_out_chances(given, scored, model.rows, model.arrays, 1e18))


def is_better(scores: Float64Array, others: Float64Array, least: float = 0.0) -> bool:
    """Tell whether the same pairs score better beyond chance, and by `least` on average."""
    gains = scores - others
    gain, error = round(float(gains.sum()), 3), round(float(np.sqrt(np.square(gains).sum())), 3)
    return gain > least * len(gains) and is_beyond_chance(gain, error)
