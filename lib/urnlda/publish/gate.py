"""Whether a run is clearly worse than the previous one, going by their manifests."""

import math
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

from urnlda.publish.manifest import Check, EventsAccount, Manifest
from urnlda.settings import GateSettings, resolve

_ON_PURPOSE = ("outside_window", "excluded_item", "empty_row", "other_event_type")
_STANDARD_ERRORS = 2.5
_LEAST_PAIRS = 10  # for a gain to be worth comparing with
_TOKEN_RULES = (
    "repeats",
    "half_life_days",
    "max_tokens_per_user",
    "min_users_per_item",
    "types",
    "returns",
)
_SIZES = {"rows": "rows_kept", "users": "users", "items": "items", "tokens": "tokens"}


def run_checks(
    run: Manifest, previous: Manifest, older: Manifest | None, gate: GateSettings
) -> list[Check]:
    """Those that can be made: before training, `run` has no metrics. `older` is before `previous`."""
    checks = [
        _size_check(name, run, previous, older, gate) for name in _comparable_sizes(run, previous)
    ]
    checks += [_dropped_check(run, previous, gate), *_freshness_checks(run, previous, gate)]
    if "metrics" in run:
        checks += [
            *_gain_checks(run, previous, older, gate),
            *_survival_checks(run, previous, gate),
        ]
    return checks


def _check(name: str, passed: bool, finding: str, setting: str) -> Check:
    return {"name": name, "passed": bool(passed), "finding": finding, "setting": f"gate.{setting}"}


def _holds(
    test: Callable[[Manifest, Manifest], bool],
    run: Manifest,
    previous: Manifest,
    older: Manifest | None,
) -> bool:
    """A run also passes if the previous one was the odd one out, so a good night can follow it."""
    return test(run, previous) or bool(older and not test(older, previous) and test(run, older))


def _comparable_sizes(run: Manifest, previous: Manifest) -> list[str]:
    """Other rules for making tokens give other sizes, on purpose."""
    now, before = (resolve(each["settings"]).events for each in (run, previous))
    changed = {name for name in _TOKEN_RULES if getattr(now, name) != getattr(before, name)}
    if not changed:
        return list(_SIZES)
    return ["rows"] if changed & {"half_life_days", "types"} else ["rows", "users"]


def _size_check(
    name: str, run: Manifest, previous: Manifest, older: Manifest | None, gate: GateSettings
) -> Check:
    def size(manifest: Any) -> int:
        return int(manifest["events"][_SIZES[name]])

    setting = f"min_{name}_share"
    passed = _holds(lambda a, b: size(a) >= getattr(gate, setting) * size(b), run, previous, older)
    verb = "kept" if name == "rows" else "has"
    return _check(
        name, passed, f"it {verb} {size(run):,} {name}, against {size(previous):,}", setting
    )


def _dropped_share(events: EventsAccount) -> float:
    dropped = sum(rows for why, rows in events["rows_dropped"].items() if why not in _ON_PURPOSE)
    return float(dropped / (dropped + events["rows_kept"]))


def _dropped_check(run: Manifest, previous: Manifest, gate: GateSettings) -> Check:
    dropped, usual = _dropped_share(run["events"]), _dropped_share(previous["events"])
    finding = f"it dropped {dropped:.1%} of the window's rows, against {usual:.1%}"
    return _check(
        "dropped_rows", dropped - usual <= gate.max_dropped_rise, finding, "max_dropped_rise"
    )


def _days(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)) / timedelta(days=1)


def _freshness_checks(run: Manifest, previous: Manifest, gate: GateSettings) -> Iterator[Check]:
    """The clock is never asked. An open window should reach at least as far as the last one did."""
    now, before, setting = run["events"], previous["events"], "max_event_age_days"
    newest, usual, until = now["newest"], before["newest"], run["until"]
    if not newest:
        if usual:
            yield _check(
                "freshness", False, "none of its events has a time that can be read", setting
            )
    elif until:
        accepted = _days(usual, previous["until"]) if usual and previous["until"] else 0
        age = _days(newest, until)
        finding = f"its newest event is {max(age, 0):.1f} days older than the window's end"
        yield _check("freshness", age <= max(gate.max_event_age_days, accepted), finding, setting)
    elif usual:
        age = _days(newest, usual)
        # Wrong dates may have stretched the previous run's end. They cannot move its bulk.
        if (bulk := now.get("nine_in_ten_by")) and (usual_bulk := before.get("nine_in_ten_by")):
            was_stretched = _days(bulk, usual_bulk) <= 0 and _days(usual_bulk, newest) < age
        else:
            was_stretched = _days(previous["created"], usual) > 1
        finding = f"its newest event is {max(age, 0):.1f} days older than the previous run's"
        yield _check("freshness", age <= gate.max_event_age_days or was_stretched, finding, setting)


def _gain_checks(
    run: Manifest, previous: Manifest, older: Manifest | None, gate: GateSettings
) -> Iterator[Check]:
    def is_close(one: Manifest, other: Manifest) -> bool:
        now, before = one["metrics"].get("held_out"), other["metrics"].get("held_out")
        if not (now and before):
            return not before
        chance = _STANDARD_ERRORS * math.hypot(now["standard_error"], before["standard_error"])
        return before["gain"] - now["gain"] <= max(gate.max_gain_loss * abs(before["gain"]), chance)

    now, before = run["metrics"].get("held_out"), previous["metrics"].get("held_out")
    if gate.held_out and before and before["pairs"] >= _LEAST_PAIRS:
        finding = f"it has too few withheld pairs to be scored, against {before['pairs']:,}"
        if now:
            finding = (
                f"on withheld pairs it gains {now['gain']:.2f} nats over popularity, against "
                f"{before['gain']:.2f}"
            )
        # A night with no gain to show says nothing of what is usual.
        older = older if now and older and older["metrics"].get("held_out") else None
        yield _check(
            "held_out_gain", _holds(is_close, run, previous, older), finding, "max_gain_loss"
        )


def _survival_checks(run: Manifest, previous: Manifest, gate: GateSettings) -> Iterator[Check]:
    def rules(manifest: Manifest) -> object:
        return resolve(manifest["settings"], {"events": {"since": None, "until": None}}).shaping()

    is_warm = run.get("warm_start_run_id") == previous["run_id"]
    if is_warm and previous["gate"]["passed"] and rules(run) == rules(previous):
        changes = run["metrics"]["topic_changes"]
        kept = changes.get("kept", 0)
        topics = kept + changes.get("merged", 0) + changes.get("retired", 0)
        finding = f"{kept:,} of the previous run's {topics:,} topics carry on"
        yield _check(
            "topics_kept", kept >= gate.min_topics_kept * topics, finding, "min_topics_kept"
        )
