"""The checks that compare a figure in a run's manifest with the same in earlier manifests."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from urnlda.runs.check_rule import (
    STANDARD_ERRORS,
    Comparison,
    Outcome,
    has_failed,
    judge,
    skipped,
)
from urnlda.runs.manifest import Manifest, settings_of
from urnlda.settings import USUAL_WARM_BLEND, GateSettings, resolve

NO_FIGURE = "the previous run does not have this figure"
TRAINED_CHECKS = ("held_out_gain", "topics_kept")

_ON_PURPOSE = (
    "outside_window",
    "excluded_item",
    "excluded_user",
    "empty_row",
    "other_event_type",
    "placeholder_id",
)
_LEAST_PAIRS = 10  # for a gain to be worth comparing with
_LEAST_SHARE_TO_START_FROM = 0.1
_STEADY_TOKENS_PER_TOPIC = 400
_SIZES = {"rows": "rows_kept", "users": "users", "items": "items", "tokens": "tokens"}
_ROW_RULES = ("events.exclude_users", "events.item_separator")
_RARE = "events.min_users_per_item"
_RULES = (*_ROW_RULES, "events.half_life_days", "events.types", _RARE)
_ITEM_RULES = (
    *_RULES,
    "events.max_tokens_per_user",
    "items.level_col",
)
_SIZE_MOVED_BY = {
    "rows": _ROW_RULES,
    "users": _RULES,
    "items": _ITEM_RULES,
    "tokens": (*_ITEM_RULES, "events.repeats"),
}


def input_checks(
    run: Manifest, history: Sequence[Manifest], gate: GateSettings
) -> Iterator[Outcome]:
    """Make the checks that need no model. An input that neither run has is not checked."""
    limits = {name: getattr(gate, f"min_{name}_share") for name in _SIZES}
    for name, least in limits.items():
        yield judge(name, least, functools.partial(_size, name, least, run), history)
    figures, previous = run["figures"], history[0]
    has_times = bool(run["events"]["newest"])
    has_graph = "edges" in run or "edges" in previous
    has_list = "candidates" in figures or "candidates" in previous.get("figures", {})
    for name, limit, compare, applies in (
        ("dropped_rows", gate.max_dropped_rise, _dropped, True),
        ("recent_items", gate.min_recent_variety, _variety, has_times),
        ("recent_users", gate.min_returning_share, _returning, has_times),
        ("graph_coverage", gate.min_graph_share, _coverage, has_graph),
        ("graph_fit", gate.min_graph_share, _graph_fit, has_graph),
        ("candidates", gate.min_candidates_share, _candidates, has_list),
    ):
        if applies:
            yield judge(name, limit, functools.partial(compare, limit, run), history)


def model_checks(
    run: Manifest, history: Sequence[Manifest], gate: GateSettings
) -> Iterator[Outcome]:
    """Make the checks of a trained run."""
    most = gate.max_gain_loss
    if gate.held_out:
        yield judge("held_out_gain", most, functools.partial(_gain, most, run), history)
    else:
        yield skipped("held_out_gain", "gate.held_out is 0")
    least = gate.min_topics_kept * _expected_to_keep(run, history[0])
    yield judge("topics_kept", least, functools.partial(_survival, least, gate, run), history[:1])


def why_not_to_start_from(previous: Manifest, events: Mapping[str, Any]) -> str | None:
    """Say why `previous` is no start for a run with these events, or return None if it is one.

    A warm start keeps most of the last model, and so would carry a broken night on.
    """
    for name in ("users", "items"):
        before, now = _count(previous, name), events[name]
        if before < _LEAST_SHARE_TO_START_FROM * now:
            return f"has only {before:,} {name}, against this run's {now:,}"
    held_out = previous["metrics"].get("held_out")
    has_gain = held_out and held_out["gain"] > STANDARD_ERRORS * held_out["standard_error"]
    if has_failed(previous, "held_out_gain") and not has_gain:
        return "was published past the gate, and predicts no better than popularity"
    return None


def changed_setting(run: Manifest, earlier: Manifest, names: Sequence[str]) -> str | None:
    """Say which of these settings differs between two runs, if any does."""
    both = settings_of(run), settings_of(earlier)
    now: object
    before: object
    for name in names:
        now, before = (functools.reduce(getattr, name.split("."), each) for each in both)
        if name in ("events.item_separator", "events.time_format"):  # `none` reads as unset does.
            now, before = now or None, before or None
        if name == "events.exclude_users":  # Its path may have the night's date in it.
            now, before = bool(now), bool(before)
        if name == _RARE:
            if not (_rare_rows(run) or _rare_rows(earlier)):
                continue
            now, before = (now, _lists_items(run)), (before, _lists_items(earlier))
        if now != before:
            return f"{name} has changed"
    return None


def _rare_rows(run: Manifest) -> int:
    return run["events"]["rows_dropped"].get("rare_item", 0)


def _lists_items(run: Manifest) -> set[str]:
    return {"items", "candidates"} & run["inputs"].keys()


def _kept_rows(run: Manifest, other: Manifest) -> int:
    """Count the kept rows, with those of rare items if the two runs judged them differently."""
    is_changed = changed_setting(run, other, [_RARE])
    return run["events"]["rows_kept"] + (_rare_rows(run) if is_changed else 0)


def _count(run: Manifest, name: str) -> int:
    events: Mapping[str, Any] = run["events"]
    return int(events[_SIZES[name]])


def _at_least(least: float, now: float, before: float, finding: str) -> Comparison:
    return Comparison(now >= least * before, finding, now / before if before > 0 else None)


def _size(name: str, least: float, run: Manifest, earlier: Manifest) -> Comparison | str:
    now, before = _count(run, name), _count(earlier, name)
    if name == "rows":
        now, before = _kept_rows(run, earlier), _kept_rows(earlier, run)
    finding = f"it {'kept' if name == 'rows' else 'has'} {now:,} {name}, against {before:,}"
    changed = changed_setting(run, earlier, _SIZE_MOVED_BY[name])
    return changed or _at_least(least, now, before, finding)


def _dropped_share(run: Manifest, other: Manifest) -> float:
    events = run["events"]
    lost = sum(rows for why, rows in events["rows_dropped"].items() if why not in _ON_PURPOSE)
    rows = lost + events["rows_kept"]
    return (rows - _kept_rows(run, other)) / max(rows, 1)


def _dropped(most: float, run: Manifest, earlier: Manifest) -> Comparison:
    now, before = _dropped_share(run, earlier), _dropped_share(earlier, run)
    finding = f"it dropped {now:.1%} of the window's rows, against {before:.1%}"
    return Comparison(now - before <= most, finding, now - before)


def _variety(least: float, run: Manifest, earlier: Manifest) -> Comparison | str:
    if not (now := run["figures"].get("recent_variety")):
        return "too few events have a time"
    before = earlier.get("figures", {}).get("recent_variety")
    usual = min(before["items"] / before["items_before"], 1) if before else 1
    finding = (
        f"in a sample, the newest {now['events']:,} events have {now['items']:,} different items, "
        f"led by {now['leading_item']!r}, against {now['items_before']:,} in as many before them"
    )
    return _at_least(least, now["items"] / now["items_before"], usual, finding)


def _returning(least: float, run: Manifest, earlier: Manifest) -> Comparison | str:
    if not (now := run["figures"].get("returning_users")):
        return "too few users come back"
    before = earlier.get("figures", {}).get("returning_users")
    usual = min(before["users"] / before["expected"], 1) if before else 1
    days = f"{now['days']} days" if now["days"] > 1 else "day"
    finding = (
        f"in a sample, {now['users']:,} users came back on the newest {days}, where "
        f"{now['expected']:,} were expected"
    )
    return _at_least(least, now["users"] / now["expected"], usual, finding)


def _coverage(least: float, run: Manifest, earlier: Manifest) -> Comparison | str:
    if "edges" not in run or "edges" not in earlier:
        return "only one of the two runs has a graph"
    now, before = run["edges"]["token_coverage"], earlier["edges"]["token_coverage"]
    finding = f"the graph covers the items of {now:.1%} of the tokens, against {before:.1%}"
    return _at_least(least, now, before, finding)


def _graph_fit(least: float, run: Manifest, earlier: Manifest) -> Comparison | str:
    """Compare each graph with the earlier run's, and return the comparison of the worst."""
    fits, usual = (each.get("figures", {}).get("graph_fits", []) for each in (run, earlier))
    if len(fits) != len(usual) or not fits:
        has_none = "figures" not in earlier
        return NO_FIGURE if has_none else "the two runs have different numbers of graphs"
    found = []
    for number, (now, before) in enumerate(zip(fits, usual, strict=True), 1):
        chance = STANDARD_ERRORS * math.hypot(now["standard_error"], before["standard_error"])
        graph = f"graph {number}" if len(fits) > 1 else "the graph"
        finding = f"{graph} has a fit to the events of {now['value']:.2f}, against "
        own = _at_least(least, now["value"], before["value"], f"{finding}{before['value']:.2f}")
        by_chance = before["value"] - now["value"] <= chance or before["value"] <= chance / 2
        found.append(own._replace(is_in_line=own.is_in_line or by_chance))
    return min(found, key=lambda each: (each.is_in_line, each.value or 0))


def _candidates(least: float, run: Manifest, earlier: Manifest) -> Comparison | str:
    now, before = (each.get("figures", {}).get("candidates") for each in (run, earlier))
    if now is None or before is None:
        return "only one of the two runs has candidates" if "figures" in earlier else NO_FIGURE
    finding = f"it knows {now:,} of the candidates, against {before:,}"
    changed = changed_setting(run, earlier, ["items.level_col"])
    return changed or _at_least(least, now, before, finding)


def _gain(most: float, run: Manifest, earlier: Manifest) -> Comparison | str:
    now, before = run["metrics"].get("held_out"), earlier["metrics"].get("held_out")
    if not (before and before["pairs"] >= _LEAST_PAIRS):
        return "the previous run had too few withheld pairs"
    if changed := changed_setting(run, earlier, _SIZE_MOVED_BY["tokens"]):
        return changed
    if not (now and now["pairs"] >= min(_LEAST_PAIRS, before["pairs"] / 4)):  # Chance takes a few.
        finding = f"it has too few withheld pairs to be scored, against {before['pairs']:,}"
        return Comparison(False, finding)
    chance = STANDARD_ERRORS * math.hypot(now["standard_error"], before["standard_error"])
    loss, size = before["gain"] - now["gain"], abs(before["gain"])
    finding = (
        f"on withheld pairs it gains {now['gain']:.2f} nats over popularity, against "
        f"{before['gain']:.2f}"
    )
    return Comparison(loss <= max(most * size, chance), finding, loss / size if size else None)


def _topics_kept(run: Manifest) -> tuple[int, int]:
    """Count how many of its previous run's topics carry on, and how many there were."""
    changes = run["metrics"]["topic_changes"]
    return changes.get("kept", 0), sum(changes.get(n, 0) for n in ("kept", "merged", "retired"))


def _expected_to_keep(run: Manifest, previous: Manifest) -> float:
    """Estimate the share of its topics that a good night keeps.

    Topics of few tokens are mostly noise, and so are lost, as more are with little of the last
    model blended in. Where items turn over fast, topics do so every night.
    """
    settings, (kept, topics) = settings_of(run), _topics_kept(previous)
    by_size = (
        _count(run, "tokens")
        / (run["metrics"].get("topics") or settings.model.count)
        / _STEADY_TOKENS_PER_TOPIC
    )
    by_blend = settings.training.least_warm_blend / USUAL_WARM_BLEND
    return min(max(min(by_size, 1) * min(by_blend, 1), 0.1), kept / topics if topics else 1)


def _survival(
    least: float, gate: GateSettings, run: Manifest, previous: Manifest
) -> Comparison | str:
    """Check that enough topics survive.

    This holds for a run that was to start from the previous one, even if new item ids made it cold.
    """

    def rules(manifest: Manifest) -> object:
        unbounded = resolve(settings_of(manifest), {"events": {"since": None, "until": None}})
        return unbounded.shaping() | {"recommend": None, "topics": manifest.get("curation")}

    if run.get("warm_start") != "latest" and run["warm_start_run_id"] != previous["run_id"]:
        return "the run did not start from the previous one"
    if rules(run) != rules(previous):
        return "the settings or the curation have changed"
    reverse = [
        _gain(gate.max_gain_loss, previous, run),
        *(_size(name, getattr(gate, f"min_{name}_share"), previous, run) for name in _SIZES),
    ]
    was_worse = any(isinstance(each, Comparison) and not each.is_in_line for each in reverse)
    if was_worse or not previous["gate"]["passed"]:
        return "the previous run was forced, or was far smaller or worse, so its topics are no loss"
    kept, topics = _topics_kept(run)
    return _at_least(
        least, kept, topics, f"{kept:,} of the previous run's {topics:,} topics carry on"
    )
