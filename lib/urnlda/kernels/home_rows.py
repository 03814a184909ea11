"""The rows of a user's home page: one for each leading interest, with its typical items."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from urnlda.kernels.fold_in import (
    ItemRows,
    TopicArrays,
    Workspace,
    fold_in_user,
    reweigh_user,
    workspace,
)
from urnlda.kernels.jit import hot_kernel, inlined
from urnlda.kernels.shortlist import Users

_LEAST_TOKENS = 0.5  # of the user's own, for a topic to be an interest
_OF_THE_FIRST = 0.1  # An interest with less of the first one's tokens cannot jump the queue.


class RowLists(NamedTuple):
    """What rows are made from, for any user."""

    starts: Int64Array  # (topics + 1,) A topic that heads no row has no items.
    items: Int32Array
    theme_of: Int32Array  # (topics,) or -1
    shares: Float64Array  # (topics,) for a user who has no interest yet
    catalogue_size: int


class HomeRows(NamedTuple):
    """Each user's rows, from the strongest interest. What is not filled holds -1."""

    topics: Int32Array  # (users, rows) positions
    items: Int32Array  # (users, rows, row_items)


def home_rows(
    users: Users,
    rows: tuple[Int64Array, ItemRows],
    model: TopicArrays,
    cap: float,
    lists: RowLists,
    shape: tuple[int, int],
    allow_repeats: bool,
    recent: Float64Array | None = None,
) -> HomeRows:
    """Make up to `shape` rows and items in a row for each user, by `recent` amounts if given."""
    count, topics = len(users.histories.starts) - 1, len(model.alpha)
    found = HomeRows(
        np.full((count, shape[0]), -1, np.int32), np.full((count, *shape), -1, np.int32)
    )
    work = workspace(users.histories, rows[1], model)
    is_used, (own, waiting) = np.zeros(lists.catalogue_size, bool), np.empty((2, topics))
    recent = np.empty(0) if recent is None else recent
    _fill_home_rows(
        users, recent, *rows, model, cap, lists, allow_repeats, work, is_used, own, waiting, found
    )
    return found


@hot_kernel
def _fill_home_rows(
    users: Users,
    recent: Float64Array,
    row_items: Int64Array,
    row_topics: ItemRows,
    model: TopicArrays,
    cap: float,
    lists: RowLists,
    allow_repeats: bool,
    work: Workspace,
    is_used: BoolArray,
    own: Float64Array,
    waiting: Float64Array,
    out: HomeRows,
) -> None:
    known = users.histories
    for user in range(len(known.starts) - 1):
        fold_in_user(known, user, row_topics, model, cap, work)
        if len(recent):
            reweigh_user(known, user, recent, model, cap, work, work.theta)
        tokens = 0.0
        for pair in range(known.starts[user], known.starts[user + 1]):
            tokens += known.amounts[pair]
            is_used[row_items[known.rows[pair]]] = not allow_repeats
        for at in range(users.unwanted_starts[user], users.unwanted_starts[user + 1]):
            is_used[users.unwanted[at]] = True
        with_prior = min(tokens, cap)
        for alpha in model.alpha:
            with_prior += alpha
        for k in range(len(own)):
            own[k] = max(work.theta[k] * with_prior - model.alpha[k], 0.0) if tokens else 0.0
        _choose_rows(lists, own, waiting, is_used, out.topics[user], out.items[user])
        for pair in range(known.starts[user], known.starts[user + 1]):
            is_used[row_items[known.rows[pair]]] = False
        for at in range(users.unwanted_starts[user], users.unwanted_starts[user + 1]):
            is_used[users.unwanted[at]] = False
        for row in range(out.items.shape[1]):
            for place in range(out.items.shape[2]):
                if out.items[user, row, place] >= 0:
                    is_used[out.items[user, row, place]] = False


@hot_kernel
def _choose_rows(
    lists: RowLists,
    own: Float64Array,
    waiting: Float64Array,
    is_used: BoolArray,
    topics: Int32Array,
    items: Int32Array,
) -> None:
    """Fill one user's rows by their `own` tokens in each topic, or else by the topics' shares."""
    found = _add_interests(lists, own, _LEAST_TOKENS, waiting, is_used, topics, items)
    if not found:
        for k in range(len(own)):  # Whatever little the user has comes before mere size.
            own[k] = lists.shares[k] + own[k] * (own[k] >= _OF_THE_FIRST)
        found = _add_interests(lists, own, 1e-12, waiting, is_used, topics, items)
    for row in range(1, found):
        while row and own[topics[row]] > own[topics[row - 1]]:
            topics[row], topics[row - 1] = topics[row - 1], topics[row]
            for place in range(items.shape[1]):
                items[row, place], items[row - 1, place] = items[row - 1, place], items[row, place]
            row -= 1


@hot_kernel
def _add_interests(
    lists: RowLists,
    own: Float64Array,
    least: float,
    waiting: Float64Array,
    is_used: BoolArray,
    topics: Int32Array,
    items: Int32Array,
) -> int:
    """Give rows to the topics with `least` or more: first one for each theme, then to the rest."""
    found, first = 0, 0.0
    for k in range(len(own)):
        waiting[k] = own[k] if own[k] >= least and lists.starts[k + 1] > lists.starts[k] else 0
        first = max(first, waiting[k])
    for wants_new_theme in (True, False):
        while found < len(topics):
            best, most = -1, _OF_THE_FIRST * first * wants_new_theme
            for k in range(len(own)):
                if waiting[k] > most and not (
                    wants_new_theme and _has_theme(lists, topics, found, k)
                ):
                    best, most = k, waiting[k]
            if best < 0:
                break
            waiting[best] = 0
            if _fill_row(lists, best, is_used, items[found]):
                topics[found] = best
                found += 1
    return found


@inlined
def _has_theme(lists: RowLists, topics: Int32Array, found: int, topic: int) -> bool:
    has_it = False
    for row in range(found if lists.theme_of[topic] >= 0 else 0):
        has_it |= lists.theme_of[topics[row]] == lists.theme_of[topic]
    return has_it


@inlined
def _fill_row(lists: RowLists, topic: int, is_used: BoolArray, row: Int32Array) -> bool:
    """Fill a row with the topic's first unused items, unless it would be less than half full."""
    size = 0
    for item in lists.items[lists.starts[topic] : lists.starts[topic + 1]]:
        if size == len(row):
            break
        if not is_used[item]:
            row[size] = item
            size += 1
    is_enough = 2 * size >= len(row)
    for place in range(size):
        is_used[row[place]] = is_enough
        row[place] = row[place] if is_enough else -1
    return is_enough
