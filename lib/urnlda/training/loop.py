"""The one sweep loop, for every engine and sampler."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import digamma, gammaln

from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.settings import Settings
from urnlda.training.step import Statistics, Step

_MEASURE_EVERY = 10
_SETTLED = 20  # sweeps before the priors are learnt from
_PRUNE_EVERY = 20  # samples


class Engine(Protocol):
    def start(self, step: Step) -> None: ...

    def sweep(self, step: Step) -> Statistics: ...


class Fit(NamedTuple):
    alpha: Float64Array
    beta: float
    samples: int  # the sweeps in the engine's sums
    trace: list[tuple[int, float]]  # (sweep, log-likelihood of a token)


Watcher = Callable[[int, float], None]
"""Told each sweep's number, and the latest log-likelihood of a token."""


def run_sweeps(engine: Engine, settings: Settings, bounds: Int64Array, watch: Watcher) -> Fit:
    topics, sweeps = settings.model.topics, settings.training.sweeps
    fit = Fit(np.full(topics, settings.model.alpha_sum / topics), settings.model.beta, 0, [])
    engine.start(Step(settings, bounds, 0, fit.alpha, fit.beta))
    # Sweeps in a row are much alike, so a long run averages every other one at no loss.
    stride = 2 if sweeps >= 100 else 1
    for number in range(1, sweeps + 1):
        is_averaged = number > sweeps // 2 and (sweeps - number) % stride == 0
        fit = fit._replace(samples=fit.samples + is_averaged)
        floor = 0.0
        if number == sweeps:
            floor = settings.model.min_count * fit.samples
        elif is_averaged and fit.samples % _PRUNE_EVERY == 0:
            floor = settings.model.min_count * fit.samples / 2
        is_measured = number in (1, sweeps) or number % _MEASURE_EVERY == 0
        step = Step(settings, bounds, number, fit.alpha, fit.beta, is_averaged, floor, is_measured)
        statistics = engine.sweep(step)
        if is_measured:
            fit.trace.append((number, log_likelihood(statistics, step)))
            if _SETTLED <= number < sweeps:
                fit = _learn_priors(fit, statistics, step)
        watch(number, fit.trace[-1][1])
    return fit


def _learn_priors(fit: Fit, statistics: Statistics, step: Step) -> Fit:
    """One step of Minka's fixed-point iteration for each prior that is learnt."""
    model, users = step.settings.model, statistics.users
    if model.learn_alpha:
        alpha = users[: step.topics] / users[-2] * fit.alpha.sum()
        # The floor lets an empty topic come back.
        fit = fit._replace(alpha=np.maximum(alpha, 1e-3 * alpha.mean()).clip(1e-8))
    if model.learn_beta:
        tokens, smoothing = statistics.items[: step.topics], fit.beta * step.items
        spread = step.items * (digamma(tokens + smoothing) - digamma(smoothing)).sum()
        fit = fit._replace(
            beta=float(np.clip(statistics.items[-2] / FIXED_POINT / spread, 1e-7, 100))
        )
    return fit


def log_likelihood(statistics: Statistics, step: Step) -> float:
    """log p(items, z | alpha, beta) of plain LDA, for each token."""
    tokens, smoothing = statistics.items[: step.topics], step.beta * step.items
    summed = (int(statistics.users[-1]) + int(statistics.items[-1])) / FIXED_POINT
    return float((summed - (gammaln(tokens + smoothing) - gammaln(smoothing)).sum()) / tokens.sum())
