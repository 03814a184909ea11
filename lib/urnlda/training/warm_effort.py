"""How long a warm start sweeps and how far it moves, where the user has not said."""

import math

import numpy as np

from urnlda.kernels.arrays import Int64Array
from urnlda.model.earlier_models import EarlierModel
from urnlda.settings import Settings

_SMALL_LOG = 2_000_000  # tokens, up to which the sweeps are cheap and all are run
_LEAST_SWEEPS = 24
_MUCH_CHANGE = 0.1  # of the tokens, from which all the sweeps are run
_USUAL_CHANGE = 0.02  # of the tokens, from which a model moves as far as `warm_blend` lets it
_LEAST_MOVE = 0.1  # of that distance


def count_warm_sweeps(settings: Settings, tokens: Int64Array, start: EarlierModel) -> int:
    """Return the sweeps for a log whose items have these `tokens`.

    Sweeps follow what has changed, and average out the sampler's noise. That noise falls with the
    root of the tokens, so a large log that has changed little needs few.
    """
    training, trained = settings.training, start.summary.trained
    usual = training.sweeps_when_warm
    if training.warm_sweeps or training.sweeps:
        return usual
    seeded = len(start.summary.seeded)
    if settings.model.topics not in ("auto", len(trained.topic_ids) - seeded):
        return usual
    share = max(math.sqrt(_SMALL_LOG / tokens.sum()), _change(tokens, start) / _MUCH_CHANGE)
    return int(np.clip(round(usual * share), _LEAST_SWEEPS, usual))


def warm_blend(settings: Settings, tokens: Int64Array, start: EarlierModel) -> float:
    """Return the last model's share in what is published.

    Where the log has hardly changed, most of what the sweeps find anew is the sampler's noise.
    """
    usual = settings.training.least_warm_blend
    if settings.training.warm_blend is not None or not start.has_same_settings:
        return usual
    return 1 - (1 - usual) * float(np.clip(_change(tokens, start) / _USUAL_CHANGE, _LEAST_MOVE, 1))


def _change(tokens: Int64Array, start: EarlierModel) -> float:
    """Return the tokens that items have gained or lost since `start`, over those that there are."""
    before, is_kept = start.trained.catalogue.tokens, start.numbers >= 0
    gains = tokens.copy()
    gains[start.numbers[is_kept]] -= before[is_kept]
    return float((np.abs(gains).sum() + before[~is_kept].sum()) / tokens.sum())
