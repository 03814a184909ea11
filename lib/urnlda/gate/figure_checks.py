"""The checks that compare one of a run's figures with the same in earlier runs."""

from collections.abc import Mapping
from typing import Any

from urnlda.chance import is_beyond_chance
from urnlda.gate.comparison import ESTIMATES, NO_FIGURE, Comparison, Night, at_least
from urnlda.gate.run_figures import DISLIKES, RARE, RunFigures
from urnlda.settings import USUAL_WARM_BLEND, resolve

_ON_PURPOSE = (
    "outside_window",
    "excluded_item",
    "excluded_user",
    "empty_row",
    "other_event_type",
    "placeholder_id",
)
_LEAST_PAIRS = 10  # for a gain to be worth comparing with
_STEADY_TOKENS_PER_TOPIC = 400
_ROW_RULES = ("events.exclude_users", "events.item_separator", DISLIKES)
_RULES = (*_ROW_RULES, "events.half_life_days", "events.types", RARE)
_ITEM_RULES = (*_RULES, "events.max_tokens_per_user", "items.level_col")
_SIZE_MOVED_BY = {
    "rows": _ROW_RULES,
    "users": _RULES,
    "items": _ITEM_RULES,
    "tokens": (*_ITEM_RULES, "events.repeats"),
}


def _kept_rows(run: RunFigures, other: RunFigures) -> int:
    """Count the kept rows, with those of rare items if the two runs judged them differently."""
    is_changed = run.changed_setting(other, [RARE])
    return run.events["rows_kept"] + (run.rare_rows if is_changed else 0)


def _dropped_share(run: RunFigures, other: RunFigures) -> float:
    events = run.events
    lost = sum(rows for why, rows in events["rows_dropped"].items() if why not in _ON_PURPOSE)
    rows = lost + events["rows_kept"]
    return (rows - _kept_rows(run, other)) / max(rows, 1)


def dropped_rows(night: Night, earlier: RunFigures, most: float) -> Comparison | str:
    run = night.run
    if changed := run.changed_setting(earlier, [DISLIKES]):
        return changed
    now, before = _dropped_share(run, earlier), _dropped_share(earlier, run)
    finding = f"it dropped {now:.1%} of the window's rows, against {before:.1%}"
    return Comparison(now - before <= most, finding, now - before)


def recent_items(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    if not (now := night.run.measured.get("recent_variety")):
        return "too few events have a time"
    before = earlier.measured.get("recent_variety")
    usual = min(before["items"] / before["items_before"], 1) if before else 1
    finding = (
        f"in a sample, the newest {now['events']:,} events have {now['items']:,} different items, "
        f"led by {now['leading_item']!r}, against {now['items_before']:,} in as many before them"
    )
    return at_least(least, now["items"] / now["items_before"], usual, finding)


def recent_users(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    if not (now := night.run.measured.get("returning_users")):
        return "too few users come back"
    before = earlier.measured.get("returning_users")
    usual = min(before["users"] / before["expected"], 1) if before else 1
    days = f"{now['days']} days" if now["days"] > 1 else "day"
    finding = (
        f"in a sample, {now['users']:,} users came back on the newest {days}, where "
        f"{now['expected']:,} were expected"
    )
    return at_least(least, now["users"] / now["expected"], usual, finding)


def graph_coverage(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    if not (night.run.edges and earlier.edges):
        return "only one of the two runs has a graph"
    now, before = night.run.edges["token_coverage"], earlier.edges["token_coverage"]
    finding = f"the graph covers the items of {now:.1%} of the tokens, against {before:.1%}"
    return at_least(least, now, before, finding)


def graph_fit(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    """Compare each graph with the earlier run's, and return the comparison of the worst."""
    run = night.run
    fits, usual = (each.measured.get("graph_fits", []) for each in (run, earlier))
    if len(fits) != len(usual) or not fits:
        return "the two runs have different numbers of graphs" if earlier.measured else NO_FIGURE
    found = []
    for number, (now, before) in enumerate(zip(fits, usual, strict=True), 1):
        errors = now["standard_error"], before["standard_error"]
        graph = f"graph {number}" if len(fits) > 1 else "the graph"
        finding = f"{graph} has a fit to the events of {now['value']:.2f}, against "
        own = at_least(least, now["value"], before["value"], f"{finding}{before['value']:.2f}")
        loss = min(before["value"] - now["value"], 2 * before["value"])
        is_real = is_beyond_chance(loss, *errors, tries=ESTIMATES)
        found.append(own._replace(is_in_line=own.is_in_line or not is_real))
    return min(found, key=lambda each: (each.is_in_line, each.value or 0))


def candidates(night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    run = night.run
    now, before = (each.measured.get("candidates") for each in (run, earlier))
    if now is None or before is None:
        return "only one of the two runs has candidates" if earlier.measured else NO_FIGURE
    finding = f"it knows {now:,} of the candidates, against {before:,}"
    changed = run.changed_setting(earlier, ["items.level_col"])
    return changed or at_least(least, now, before, finding)


def held_out_gain(night: Night, earlier: RunFigures, most: float) -> Comparison | str:
    if not (run := night.run).settings.gate.held_out:
        return "gate.held_out is 0"
    now, before = run.model.held_out, earlier.model.held_out
    if not (before and before["pairs"] >= _LEAST_PAIRS):
        return "the previous run had too few withheld pairs"
    if changed := run.changed_setting(earlier, _SIZE_MOVED_BY["tokens"]):
        return changed
    if not (now and now["pairs"] >= min(_LEAST_PAIRS, before["pairs"] / 4)):  # Chance takes a few.
        finding = f"it has too few withheld pairs to be scored, against {before['pairs']:,}"
        return Comparison(False, finding)
    loss, size = before["gain"] - now["gain"], abs(before["gain"])
    finding = (
        f"on withheld pairs it gains {now['gain']:.2f} nats over popularity, against "
        f"{before['gain']:.2f}"
    )
    is_real = is_beyond_chance(
        loss, now["standard_error"], before["standard_error"], tries=ESTIMATES
    )
    return Comparison(loss <= most * size or not is_real, finding, loss / size if size else None)


def size(name: str, night: Night, earlier: RunFigures, least: float) -> Comparison | str:
    """Compare the number of rows, users, items or tokens."""

    def count(own: RunFigures, other: RunFigures) -> int:
        counts: Mapping[str, Any] = {**own.events, "rows": _kept_rows(own, other)}
        return int(counts[name])

    now, before = count(night.run, earlier), count(earlier, night.run)
    finding = f"it {'kept' if name == 'rows' else 'has'} {now:,} {name}, against {before:,}"
    changed = night.run.changed_setting(earlier, _SIZE_MOVED_BY[name])
    return changed or at_least(least, now, before, finding)


def _topics_kept(run: RunFigures) -> tuple[int, int]:
    """Count how many of its previous run's topics carry on, and how many there were."""
    changes = run.model.topic_changes
    return changes.get("kept", 0), sum(changes.get(n, 0) for n in ("kept", "merged", "retired"))


def expected_to_keep(night: Night, _: str) -> float:
    """Estimate the share of its topics that a good night keeps.

    Topics of few tokens are mostly noise, and so are lost, as more are with little of the last
    model blended in. Where items turn over fast, topics do so every night.
    """
    run, (kept, topics) = night.run, _topics_kept(night.history[0])
    by_size = run.events["tokens"] / run.model.topics / _STEADY_TOKENS_PER_TOPIC
    by_blend = run.settings.training.least_warm_blend / USUAL_WARM_BLEND
    return min(max(min(by_size, 1) * min(by_blend, 1), 0.1), kept / topics if topics else 1)


def topics_kept(night: Night, previous: RunFigures, least: float) -> Comparison | str:
    """Check that enough topics survive.

    This holds for a run that was to start from the previous one, even if new item ids made it cold.
    """

    def rules(own: RunFigures) -> object:
        unbounded = resolve(own.settings, {"events": {"since": None, "until": None}})
        return unbounded.shaping() | {"recommend": None, "topics": own.curation}

    run, gate = night.run, night.run.settings.gate
    if not run.model.follows_previous:
        return "the run did not start from the previous one"
    if rules(run) != rules(previous) or run.changed_setting(previous, [DISLIKES]):
        return "the settings or the curation have changed"
    swapped = night._replace(run=previous)
    reverse = [size(n, swapped, run, getattr(gate, f"min_{n}_share")) for n in _SIZE_MOVED_BY]
    reverse.append(held_out_gain(swapped, run, gate.max_gain_loss))
    was_worse = any(isinstance(each, Comparison) and not each.is_in_line for each in reverse)
    if was_worse or not all(each["passed"] for each in previous.checks):
        return "the previous run was forced, or was far smaller or worse, so its topics are no loss"
    kept, topics = _topics_kept(run)
    finding = f"{kept:,} of the previous run's {topics:,} topics carry on"
    return at_least(least, kept, topics, finding)
