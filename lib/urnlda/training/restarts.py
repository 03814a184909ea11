"""The best of several short fits, as the start of a cold run on a small log.

With few users, a fit often joins two interests and splits a third, and more sweeps do not mend it.
"""

from urnlda.settings import Settings
from urnlda.training.in_memory import MemoryFit, MemoryLog
from urnlda.training.sampled_log import SampledLog
from urnlda.training.sweep_settings import SweepSettings

_FITS, _SWEEPS = 6, 50
_SMALL_LOG = 20_000  # tokens


def is_worth_restarts(settings: Settings, tokens: int) -> bool:
    """Tell whether the log is small, and the run so long that the restarts at most double it."""
    training = settings.training
    return (
        tokens <= _SMALL_LOG
        and training.sampler == "urn"
        and training.sweeps_when_cold >= _FITS * _SWEEPS
    )


def likeliest_fit(sampled: SampledLog, settings: SweepSettings) -> MemoryFit:
    log = MemoryLog(sampled.split(0, settings.seed)[0], None, threads=1)
    seeds = range(_FITS * settings.seed, _FITS * (settings.seed + 1))
    fits = (log.fit(settings._replace(seed=seed, sweeps=_SWEEPS)) for seed in seeds)
    return max(fits, key=lambda each: round(each.fit.trace[-1][1], 6))
