"""A user's recent profile, and the last day on which the user was seen in each topic."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from urnlda.kernels.fold_in import Histories, TopicArrays, Workspace, fill_largest, reweigh_user
from urnlda.kernels.jit import hot_kernel

NO_DAY = -(2**31)
LEADING_WEIGHT = 0.2
"""A topic leads recently if it has this much of the recent profile, or more than any other."""


class RecentProfiles(NamedTuple):
    """Some users' leading topics, lasting or recent, by falling lasting weight."""

    amounts: Float64Array  # (pairs,) the tokens, of which the recent ones count most
    last_days: Int32Array  # (pairs,) or NO_DAY
    topics: Int64Array  # (users, room) positions, and then -1. It has no users if none are wanted.
    weights: Float64Array  # (users, room)
    recent_weights: Float64Array  # (users, room)
    last_seen: Int32Array  # (users, room) or NO_DAY
    theme_weights: Float64Array  # (users, themes)
    buffers: Float64Array  # (3, topics)


def recent_profiles(
    amounts: Float64Array, last_days: Int32Array, users: int, leading: int, topics: int, themes: int
) -> RecentProfiles:
    """Make room for profiles of `leading` topics, and for those that lead only recently."""
    shape = users, min(leading + int(1 / LEADING_WEIGHT), topics)
    return RecentProfiles(
        amounts,
        last_days,
        np.full(shape, -1),
        np.zeros(shape),
        np.zeros(shape),
        np.full(shape, NO_DAY, np.int32),
        np.zeros((users, themes)),
        np.empty((3, topics)),
    )


@hot_kernel
def fill_recent(
    users: Histories,
    user: int,
    model: TopicArrays,
    cap: float,
    work: Workspace,
    leaders: Int64Array,
    is_shown: BoolArray,
    theme_of: Int32Array,
    pair_topics: Int32Array,
    out: RecentProfiles,
) -> None:
    """Add the user whom `work` has just folded in, and whose lasting profile has `leaders`."""
    recent, listed, last_seen = out.buffers[0], out.buffers[1], out.buffers[2]
    reweigh_user(users, user, out.amounts, model, cap, work, recent)
    first = leaders[0]
    for k in range(len(recent)):
        is_leading = is_shown[k] and recent[k] >= LEADING_WEIGHT
        listed[k], last_seen[k] = work.theta[k] if is_leading else -np.inf, NO_DAY
        if is_shown[k] and recent[k] > recent[first]:
            first = k
        if theme_of[k] >= 0:
            out.theme_weights[user, theme_of[k]] += recent[k]
    listed[first] = work.theta[first]
    for k in leaders:
        listed[k] = work.theta[k]
    for pair in range(users.starts[user], users.starts[user + 1]):
        k = pair_topics[pair]
        last_seen[k] = max(last_seen[k], out.last_days[pair])
    for rank in range(fill_largest(listed, out.topics[user])):
        k = out.topics[user, rank]
        out.weights[user, rank], out.recent_weights[user, rank] = work.theta[k], recent[k]
        out.last_seen[user, rank] = last_seen[k]
