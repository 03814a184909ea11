"""Whether a run is clearly worse than the previous one, going by their manifests."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from urnlda.settings import GateSettings

Manifest = Mapping[str, Any]

_ON_PURPOSE = ("outside_window", "excluded_item", "empty_row")
_STANDARD_ERRORS = 2.5


class Check(NamedTuple):
    name: str
    passed: bool
    finding: str
    setting: str


def run_checks(run: Manifest, previous: Manifest, gate: GateSettings) -> list[Check]:
    """Those that can be made: before training, `run` has no metrics."""
    return [*_input_checks(run, previous, gate), *_model_checks(run, previous, gate)]


def _dropped_share(events: Manifest) -> float:
    dropped = sum(rows for why, rows in events["rows_dropped"].items() if why not in _ON_PURPOSE)
    return float(dropped / (dropped + events["rows_kept"]))


def _age_days(run: Manifest, end: str) -> float:
    age = datetime.fromisoformat(end) - datetime.fromisoformat(run["events"]["newest"])
    return age / timedelta(days=1)


def _input_checks(run: Manifest, previous: Manifest, gate: GateSettings) -> Iterator[Check]:
    now, before = run["events"], previous["events"]
    yield Check(
        "rows",
        now["rows_kept"] >= gate.min_rows_share * before["rows_kept"],
        f"it kept {now['rows_kept']:,} rows, against {before['rows_kept']:,}",
        "gate.min_rows_share",
    )
    dropped, usual = _dropped_share(now), _dropped_share(before)
    yield Check(
        "dropped_rows",
        dropped - usual <= gate.max_dropped_rise,
        f"it dropped {dropped:.1%} of the window's rows, against {usual:.1%}",
        "gate.max_dropped_rise",
    )
    # The clock is never asked. An open window should reach at least as far as the last one did.
    if now["newest"] and (end := run["until"] or before["newest"]):
        age = _age_days(run, end)
        has_age = previous["until"] and before["newest"] and run["until"]
        accepted = _age_days(previous, previous["until"]) if has_age else 0
        yield Check(
            "freshness",
            age <= max(gate.max_event_age_days, accepted),
            f"its newest event is {max(age, 0):.1f} days older than "
            + ("the window's end" if run["until"] else "the previous run's"),
            "gate.max_event_age_days",
        )


def _model_checks(run: Manifest, previous: Manifest, gate: GateSettings) -> Iterator[Check]:
    now, before = (each.get("metrics", {}).get("held_out") for each in (run, previous))
    if now and before:
        chance = _STANDARD_ERRORS * math.hypot(now["standard_error"], before["standard_error"])
        yield Check(
            "held_out_gain",
            before["gain"] - now["gain"] <= max(gate.max_gain_loss * abs(before["gain"]), chance),
            f"on withheld pairs it gains {now['gain']:.2f} nats over popularity, against "
            f"{before['gain']:.2f}",
            "gate.max_gain_loss",
        )
