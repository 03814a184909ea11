"""Every check of the gate, in the order in which they are made and shown."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from urnlda.gate import content_checks, figure_checks
from urnlda.gate.comparison import Compare, Night
from urnlda.gate.freshness import dated_runs, freshness
from urnlda.gate.name_sketch import name_texts_kept
from urnlda.gate.run_figures import RunFigures

_BAD_IDS = "An id column was cut short, rounded or filled with one value."


class CheckSpec(NamedTuple):
    name: str
    compare: Compare
    setting: str  # of the section `gate`, which holds the limit
    limit: str  # in words, with a place for the number
    cause: str  # the usual one
    step: str  # to take next
    applies: Callable[[RunFigures, RunFigures], bool] = lambda run, previous: True
    scale: Callable[[Night, str], float] = lambda night, name: 1.0  # of the limit
    against: Callable[[Night], Sequence[RunFigures]] = lambda night: night.history
    needs_model: bool = False


def _has_times(run: RunFigures, _: RunFigures) -> bool:
    return bool(run.newest)


def _has_graph(run: RunFigures, previous: RunFigures) -> bool:
    """Tell whether either run was given one. A graph that the job made is only ever on trial."""
    return any(each.edges and not each.edges["made_from"] for each in (run, previous))


def _usual_share(night: Night, name: str) -> float:
    """Return the median of a check's earlier values, which is 1 at most, and 1 if there are none.

    It lowers the limit for a log in which something changes every night.
    """
    checks = (check for run in night.history for check in run.checks if check["name"] == name)
    values = [value for check in checks if (value := check.get("value")) is not None]
    return min(statistics.median_high(values or [1.0]), 1.0)


def _size(name: str, cause: str, step: str) -> CheckSpec:
    compare, limit = partial(figure_checks.size, name), f"at least {{:.0%}} of the usual {name}"
    return CheckSpec(name, compare, f"min_{name}_share", limit, cause, step)


CHECKS = (
    _size(
        "rows",
        "Partitions are missing, or the window is shorter.",
        "Check that the export has finished, and check --since and --until.",
    ),
    _size("users", _BAD_IDS, "Count the distinct values of the user column."),
    _size("items", _BAD_IDS, "Count the distinct values of the item column."),
    _size(
        "tokens",
        f"{_BAD_IDS} With decay, many dates may be wrong.",
        "Look at the id, weight and time columns.",
    ),
    CheckSpec(
        "dropped_rows",
        figure_checks.dropped_rows,
        "max_dropped_rise",
        "at most {:.0%} more of the rows than usual",
        "A column turned null or changed its format.",
        "See which reason has grown under 'Rows kept and dropped', and fix that column.",
    ),
    CheckSpec(
        "recent_items",
        figure_checks.recent_items,
        "min_recent_variety",
        "at least {:.0%} as many different items",
        "The item column has lately been filled with one value, or bots have flooded the log.",
        "Count the newest rows by item.",
        applies=_has_times,
    ),
    CheckSpec(
        "recent_users",
        figure_checks.recent_users,
        "min_returning_share",
        "at least {:.0%} of the users who were expected back",
        "The newest rows have session ids or one id for all, or spell the user ids in a new way.",
        "Compare the user ids of the newest rows with those of older ones.",
        applies=_has_times,
    ),
    CheckSpec(
        "graph_coverage",
        figure_checks.graph_coverage,
        "min_graph_share",
        "at least {:.0%} of the usual coverage",
        "The graph is only partly written, or spells most of its ids in another way.",
        "Build the graph again.",
        applies=_has_graph,
    ),
    CheckSpec(
        "graph_fit",
        figure_checks.graph_fit,
        "min_graph_share",
        "at least {:.0%} of the usual fit, unless chance explains it",
        "The graph's ids were scrambled, or the events' were.",
        "Look at the neighbours of a few items that you know, and build the graph again.",
        applies=_has_graph,
    ),
    CheckSpec(
        "candidates",
        figure_checks.candidates,
        "min_candidates_share",
        "at least {:.0%} of the usual candidates",
        "The stock list is only partly written, or spells most of its ids in another way.",
        "Export --candidates again.",
        applies=lambda *runs: any("candidates" in each.measured for each in runs),
    ),
    CheckSpec(
        "freshness",
        freshness,
        "max_event_age_days",
        "at most {:g} days",
        "The upstream job is late, the time column changed its format, or the shop was shut.",
        "Check the newest rows of the export, and check --until.",
        applies=lambda *runs: any(each.newest for each in runs),
        against=dated_runs,
    ),
    CheckSpec(
        "events_kept",
        content_checks.events_kept,
        "min_events_kept",
        "at least {:.0%} of those events",
        "The clock is wrong, or the user ids or item ids have changed.",
        "Compare one past day's rows with the same day in the last export.",
        scale=_usual_share,
    ),
    CheckSpec(
        "users_kept",
        content_checks.users_kept,
        "min_users_kept",
        "at least {:.0%} of the users",
        "The user column holds session ids, or the ids have a new spelling, such as 17850.0.",
        "Compare a few user ids with those in the previous run's user_topics.",
        scale=_usual_share,
    ),
    CheckSpec(
        "profiles_kept",
        content_checks.profiles_kept,
        "min_profiles_kept",
        "at least {:.0%} of the users",
        "A join has given users each other's events, or the ids were numbered afresh.",
        "Compare one user's events with the same user's in the last export.",
        scale=_usual_share,
    ),
    CheckSpec(
        "titles_kept",
        content_checks.titles_kept,
        "min_titles_kept",
        "at least {:.0%} of the titles",
        "The titles are missing, or a join has put them beside other items' ids.",
        "Look at a few rows of the table that the titles come from.",
        scale=_usual_share,
    ),
    CheckSpec(
        "name_texts_kept",
        name_texts_kept,
        "min_titles_kept",
        "at least {:.0%} of the texts",
        "The categories or --name-col texts are empty, or a join put them beside other items' ids.",
        "Look at those columns in a few rows of --items.",
        scale=_usual_share,
        applies=lambda run, _: bool(run.name_columns),
    ),
    CheckSpec(
        "held_out_gain",
        figure_checks.held_out_gain,
        "max_gain_loss",
        "a loss of at most {:.0%}, unless chance explains it",
        "Ids were scrambled by a join, nearly every user has one item, or the settings changed.",
        "Look at this page's topics, and compare the settings with the previous run's.",
        needs_model=True,
    ),
    CheckSpec(
        "topics_kept",
        figure_checks.topics_kept,
        "min_topics_kept",
        "at least {:.0%} of the topics",
        "The item ids have changed.",
        "Compare a few item ids with those in the previous run's item_topics.",
        scale=figure_checks.expected_to_keep,
        against=lambda night: night.history[:1],
        needs_model=True,
    ),
)
