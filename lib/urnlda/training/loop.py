"""The one sweep loop, for every engine and sampler."""

from typing import Protocol

import numpy as np
from scipy.special import digamma, gammaln

from urnlda.dataflow.progress import Watcher
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.phi import CLOSED
from urnlda.training import warm
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.step import Phase, Statistics, Step, SweepState
from urnlda.training.sweep_settings import SweepSettings, largest_beta

_MEASURE_EVERY = 10
_SETTLED = 20  # sweeps before the priors are learnt from
_PRUNE_EVERY = 20  # samples
_LEAST_SAMPLES = 40  # A shorter run is pruned as if it had these, or it would keep all its noise.
_MOST_BETA = 1.0
_FALL_SHARE, _FALL_SWEEPS = 0.7, 60


class Sweeper(Protocol):
    """The holder of the tokens' topics and the sums, wherever those live."""

    def start(self, step: Step) -> None: ...

    def sweep(self, step: Step) -> Statistics | None: ...

    def save(self, checkpoints: Checkpoints, step: Step) -> None:
        """Save the state after `step`, and from then on depend on no earlier checkpoint."""

    def resume(self, checkpoints: Checkpoints, step: Step) -> None:
        """Take up the state that was saved after `step`. It is called instead of `start`."""


def run_sweeps(
    sweeper: Sweeper,
    settings: SweepSettings,
    bounds: Int64Array,
    tokens: int,
    watch: Watcher,
    start: warm.Start,
    checkpoints: Checkpoints | None = None,
) -> SweepState:
    sweeps = settings.sweeps
    fit = warm.first_state(start, settings)
    interval = checkpoints.interval(tokens) if checkpoints else 0
    if checkpoints and checkpoints.saved:
        fit = checkpoints.saved.fit
        sweeper.resume(checkpoints, Step(settings, bounds, fit.sweeps, fit.alpha, fit.beta))
    else:
        sweeper.start(Step(settings, bounds, 0, fit.alpha, fit.beta, fresh=start.fresh))
    while fit.sweeps < sweeps:
        step = _next_step(settings, bounds, fit, start)
        if start.is_of_sample and settings.sampler == "urn" and not settings.learn_beta:
            step = step._replace(beta=_falling_beta(step, tokens))
        statistics = sweeper.sweep(step)
        fit = fit._replace(sweeps=step.number, samples=fit.samples + step.is_averaged)
        if statistics:
            fit.trace.append((step.number, log_likelihood(statistics, step)))
            if _SETTLED <= step.number < sweeps and step.phase == Phase.SAMPLE:
                fit = _learn_priors(fit, statistics, step)
        if statistics and warm.phase(step.number + 1, sweeps, start) == Phase.CLOSE:
            fit = warm.close_weakest(fit, statistics, step, start)
        if checkpoints and step.number % interval == 0:
            sweeper.save(checkpoints, step)
            checkpoints.commit(fit)
        watch(step.number, fit.trace[-1][1] if statistics else None)
    return fit


def _next_step(
    settings: SweepSettings, bounds: Int64Array, fit: SweepState, start: warm.Start
) -> Step:
    number, sweeps, carried = fit.sweeps + 1, settings.sweeps, start.carried
    # Sweeps in a row are much alike, so a long run averages every other one at no loss.
    stride = 2 if sweeps >= 100 else 1
    is_averaged = number > sweeps // 2 and (sweeps - number) % stride == 0
    samples, floor = fit.samples + is_averaged, 0.0
    if number == sweeps:
        floor = settings.min_count * max(samples, _LEAST_SAMPLES)
    elif is_averaged and samples % _PRUNE_EVERY == 0:
        floor = settings.min_count * samples / 2
    phase, next_phase = (warm.phase(each, sweeps, start) for each in (number, number + 1))
    is_due = number in (1, sweeps) or number % _MEASURE_EVERY == 0
    is_measured = (is_due and phase != Phase.CLOSE) or next_phase == Phase.CLOSE
    return Step(
        settings,
        bounds,
        number,
        fit.alpha,
        fit.beta,
        is_averaged,
        floor,
        is_measured,
        phase,
        carried,
        fresh=start.fresh,
        blended=start.blended,
        background=start.background,
        samples=samples,
        is_halfway=is_averaged and samples == len(range(sweeps, sweeps // 2, -stride)) // 2,
    )


def _falling_beta(step: Step, tokens: int) -> float:
    """Return the beta of a sweep that follows a start from a sample, which is larger at first.

    A sample has seen a rare item in few of its topics. A large beta lets it follow its users.
    """
    span = min(_FALL_SWEEPS, _FALL_SHARE * step.settings.sweeps)
    first = min(largest_beta(tokens, step.items, step.topics), _MOST_BETA)
    falling = first / (1 + 2 * (step.number - 1) / span)
    return max(falling, step.beta) if step.number <= span else step.beta


def _learn_priors(fit: SweepState, statistics: Statistics, step: Step) -> SweepState:
    """Take one step of Minka's fixed-point iteration for each prior that is learnt."""
    settings, users = step.settings, statistics.users
    if settings.learn_alpha:
        alpha = users.alpha_pulls / users.total_pull * fit.alpha.sum()
        # The floor lets an empty topic come back.
        alpha = np.maximum(alpha, 1e-3 * alpha.mean()).clip(1e-8)
        fit = fit._replace(alpha=np.where(fit.alpha > CLOSED, alpha, CLOSED))
    if settings.learn_beta:
        tokens, smoothing = statistics.items.tokens, fit.beta * step.items
        total_pull = step.items * (digamma(tokens + smoothing) - digamma(smoothing)).sum()
        fit = fit._replace(
            beta=float(np.clip(statistics.items.beta_pull / FIXED_POINT / total_pull, 1e-7, 100))
        )
    return fit


def log_likelihood(statistics: Statistics, step: Step) -> float:
    """Return log p(items, z | alpha, beta) of plain LDA, for each token."""
    tokens, smoothing = statistics.items.tokens, step.beta * step.items
    summed = (statistics.users.log_p + statistics.items.log_p) / FIXED_POINT
    return float((summed - (gammaln(tokens + smoothing) - gammaln(smoothing)).sum()) / tokens.sum())
