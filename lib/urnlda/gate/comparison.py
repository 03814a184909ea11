"""What a check is given, and what it gives back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from urnlda.chance import is_beyond_chance
from urnlda.gate.earlier_content import EarlierContent
from urnlda.gate.input_figures import SampledInput
from urnlda.gate.run_figures import RunFigures
from urnlda.stored.manifest import Estimate

NO_FIGURE = "the previous run does not have this figure"
ESTIMATES = 4
"""About so many of a night's checks are estimates, each of which could fail by chance."""


class Night(NamedTuple):
    """The run that is judged, and all that it may be compared with."""

    run: RunFigures
    history: Sequence[RunFigures]  # the previous run, and then those before it
    sampled: SampledInput
    content: EarlierContent


class Comparison(NamedTuple):
    """How a run stands against one earlier run."""

    is_in_line: bool
    finding: str
    value: float | None = None  # the figure that is held to the limit


Compare = Callable[[Night, RunFigures, float], Comparison | str]
"""Compares the run with an earlier one by a limit, or says why that cannot be done."""


def at_least(least: float, now: float, before: float, finding: str) -> Comparison:
    return Comparison(now >= least * before, finding, now / before if before > 0 else None)


def share_kept(kept: Estimate, least: float, finding: str) -> Comparison:
    """Compare an estimated share, which `finding` has a place for. Chance is no fault."""
    share = max(kept["value"], 0)
    is_short = is_beyond_chance(least - share, kept["standard_error"], tries=ESTIMATES)
    return Comparison(not is_short, finding.format(share), share)


def share_of(count: float, total: int) -> Estimate:
    share = max(count / total, 0)
    return {"value": share, "standard_error": (share * (1 - share) / total) ** 0.5}
