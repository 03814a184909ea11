"""The one place that knows the old formats. It upgrades a document as that is read.

No stored file is changed. A key that a later format added is given the value that says what the
older release did, or is left out where the readers allow that.
"""

from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

from urnlda.contracts import FORMAT_VERSION
from urnlda.values.times import is_in_future

Document = dict[str, Any]
FINGERPRINT_MARK = "rows-"
"""Begins a fingerprint of the rows. urnlda 0.1 hashed Spark's pairs, which cannot be repeated."""

_EVENTS_SINCE_FORMAT_1: Document = {
    **dict.fromkeys(["event_col", "order_col", "item_separator", "time_format"]),
    **dict.fromkeys(["rating_col", "liked_from"]),
    "types": {},
    "trust_ids": False,
}
_RECOMMEND_SINCE_FORMAT_1 = {"rows": 0, "row_items": 8, "novelty": 0.0, "similar": 20}
# Up to format 3 a manifest has these values both where they were given and where they were not.
_OLD_DEFAULTS = {
    "events.min_users_per_item": 1,
    "graph.strength": 1.0,
    "model.topics": 50,
    "model.alpha_sum": 5.0,
    "model.beta": 0.01,
    "model.min_count": 0.05,
    "training.sweeps": 400,
    "training.warm_blend": 0.8,
}
_FORMAT_1_DEFAULTS = {"recommend.graph_weight": 0.3, "recommend.cooccurrence_weight": 0.5}


def upgraded(document: Document) -> Document:
    """Return a document of any format with the keys of today's. `format_version` is kept.

    Raises KeyError, TypeError or AttributeError if it is damaged.
    """
    if document["format_version"] == FORMAT_VERSION:
        return document
    if "topic_ids" in document:
        return _model(document)
    if "settings" in document:
        return _manifest(document)
    if "runs" in document:  # The manifests that a run took with it, or the index of a folder.
        runs = [_manifest(run) if "settings" in run else run for run in document["runs"]]
        return document | {"runs": runs}
    return document


def _model(old: Document) -> Document:
    return old | {
        "event_settings": _EVENTS_SINCE_FORMAT_1 | old["events"],
        "recommend_settings": _RECOMMEND_SINCE_FORMAT_1 | old["recommend"],
        "rules": old.get("rules") and old["rules"] | {"values": None, "marks_unchecked": False},
        "has_similar": old["format_version"] > 1,
    }


def _manifest(old: Document) -> Document:
    def setting(name: str) -> Any:
        section, key = name.split(".")
        return old["settings"].get(section, {}).get(key)

    is_first, dropped = old["format_version"] == 1, old["events"]["rows_dropped"]
    defaults = _OLD_DEFAULTS | (_FORMAT_1_DEFAULTS if is_first else {})
    inputs = {  # Whether each was given, and whether it is known to have had entries.
        "exclude-users": (setting("events.exclude_users"), "excluded_user" in dropped),
        "exclude-items": (setting("events.exclude_items"), "excluded_item" in dropped),
        "rules": (setting("recommend.rules") and old["kind"] == "train", False),
        "curation": (old.get("curation"), True),
        "candidates": (setting("recommend.candidates") and old["kind"] != "audience", True),
        "items": ("items" in old, False),
        # Programs that were written for format 1 give a graph on some nights only.
        "edges": ("edges" in old and not is_first, True),
    }
    if "order" in old and old["order"] and is_in_future(old["order"], old["created"]):
        old = old | {"order": ""}  # It would make every later night a backfill.
    if "gate" in old:
        outcome = "passed" if old["gate"]["passed"] else "forced"
        old = old | {"gate": {"outcome": outcome, "skipped": []} | old["gate"]}
    if "lender_has_no_events" in old.get("edges", {}).get("rows_dropped", ()):
        reasons = old["edges"]["rows_dropped"]
        reasons["neighbour_has_no_events"] = reasons.pop("lender_has_no_events")
    if "edges" in old:
        old = old | {"edges": {"made_from": []} | old["edges"]}
    if {"split", "merged"} & {*old.get("metrics", {}).get("topic_changes", ())}:
        old = old | {"previous_shares": {}}  # They were adjusted, so no table ever had them.
    return {
        "warnings": [],
        "trend_ends_early": _ends_early(old["events"]["newest"], old.get("trend_period")),
        "inputs": {flag: has_entries for flag, (given, has_entries) in inputs.items() if given},
        "perhaps_unset": [name for name, value in defaults.items() if setting(name) == value],
    } | old


def _ends_early(newest: str | None, period: str | None) -> bool:
    next_day = date.fromisoformat(newest[:10]) + timedelta(1) if newest else date.min
    return next_day.weekday() > 0 if period == "week" else period == "month" and next_day.day > 1


def has_same_input(finished: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Compare two manifests' input: by fingerprint, or else by totals that rounding cannot move."""
    if finished["input_fingerprint"].startswith(FINGERPRINT_MARK) or "events" not in wanted:
        return finished["input_fingerprint"] == wanted.get("input_fingerprint")
    names = ["rows_kept"]
    if not wanted["settings"]["events"]["half_life_days"]:
        names += ["users"] if wanted["events"].get("capped_users") else ["users", "items", "tokens"]

    def totals(run: Mapping[str, Any]) -> object:
        edges = run.get("edges", {}).get("rows_read")
        return [run["events"].get(name) for name in names], edges, run["model_run_id"]

    return totals(finished) == totals(wanted)
