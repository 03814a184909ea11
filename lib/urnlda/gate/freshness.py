"""The check that a run's events reach as far as they should. It never asks for the time."""

import itertools
from collections.abc import Sequence
from datetime import datetime, timedelta

from urnlda.gate.comparison import Comparison, Night
from urnlda.gate.day_sums import days_moved, moved
from urnlda.gate.run_figures import RunFigures
from urnlda.notices import warn
from urnlda.values.times import is_in_future

_LIVE = 2  # days between a run and its newest event


def _days(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)) / timedelta(days=1)


def _against_end(most: float, newest: str, until: str, earlier: RunFigures) -> Comparison:
    """Compare the gap before the window's end. One that an earlier night had is accepted."""
    then, end = earlier.newest, earlier.until
    accepted = _days(then, end) if then and end and _days(end, until) >= 0 else 0
    age = _days(newest, until)
    finding = f"its newest event is {max(age, 0):.1f} days older than the window's end"
    return Comparison(age <= max(most, accepted), finding, age)


def _has_sound_dates(earlier: RunFigures, run: RunFigures) -> bool:
    """Tell whether a run's newest event is a mark to hold `run` to.

    The median deals with wrong dates in a later run. This is for those of a folder's first.
    """
    then, now = earlier.events, run.events
    if not (then["newest"] and now["newest"]) or earlier.why_not_a_start(now):
        return False
    lead = _days(now["newest"], then["newest"])
    made = earlier.created
    if is_in_future(then["newest"], made) and _days(made, now["newest"]) < lead:
        return False
    usual_bulk, bulk = then.get("nine_in_ten_by"), now.get("nine_in_ten_by")
    # A few wrong dates cannot move the bulk, as a stale export does.
    return not (
        usual_bulk
        and bulk
        and _days(bulk, usual_bulk) <= 0
        and _days(usual_bulk, now["newest"]) < lead
    )


def _expected_ends(history: Sequence[RunFigures]) -> dict[str, str]:
    """Say for each run where the previous run's events would end, going by that run alone.

    An older run's end is moved on by the shortest step between runs, or its age would excuse a
    stale export. A single step may be the wrong one, and so is not used.
    """
    ends = [datetime.fromisoformat(each.newest or "") for each in history]
    steps = [later - earlier for later, earlier in itertools.pairwise(ends)]
    step = max(min(steps), timedelta()) if len(steps) > 1 else timedelta()
    return {run.run_id: (ends[at] + at * step).isoformat() for at, run in enumerate(history)}


def dated_runs(night: Night) -> Sequence[RunFigures]:
    """Choose the earlier runs that can say how far this one's events should reach."""
    run, history = night.run, night.history
    if not run.newest:
        return history[:1]
    return history if run.until else [each for each in history if _has_sound_dates(each, run)]


def freshness(night: Night, earlier: RunFigures, most: float) -> Comparison:
    """Check the newest event against the window's end, or else against the earlier runs' newest."""
    newest, until = night.run.newest, night.run.until
    if not newest:
        return Comparison(False, "none of its events has a time that can be read")
    if until:
        return _against_end(most, newest, until, earlier)
    age = _days(newest, _expected_ends(dated_runs(night))[earlier.run_id])
    finding = f"its newest event is {max(age, 0):.1f} days older than the previous run's"
    return Comparison(age <= most, finding, age)


def with_right_clock(night: Night) -> Sequence[RunFigures]:
    """Return the history, with the dates of a folder's first run put right if they were wrong.

    No check could tell at the time, and now there is no third run to say which clock is right. So
    this run's is taken, unless it looks like the one at fault: it ends before the first run's
    events do, or the first run's events ended when it ran and these do not.
    """
    run, (first, *others) = night.run, night.history
    if others or not (first.is_first and first.newest and run.newest):
        return night.history
    days = days_moved(night.sampled.day_sums, first.measured.get("day_sums", {}))
    was_live = abs(_days(first.newest, first.created)) <= _LIVE and not (first.until and run.until)
    if not days or was_live or _days(first.newest, run.newest) < days:
        return night.history
    warn(
        f"The events of the first run, {first.run_id}, are now dated {abs(days):,} days "
        f"{'later' if days > 0 else 'earlier'}, so one run's clock is wrong. This run's is taken "
        "to be right. Check the newest event's date."
    )

    def later(time: str | None) -> str | None:
        return time and (datetime.fromisoformat(time) + timedelta(days)).isoformat()

    events, measured = first.events.copy(), first.measured.copy()
    events["newest"] = later(events["newest"])
    events["nine_in_ten_by"] = later(events.get("nine_in_ten_by"))
    measured["day_sums"] = moved(measured["day_sums"], days)
    window = later(first.window[0]), later(first.until)
    return [first._replace(window=window, events=events, measured=measured)]
