"""What a user's whole profile tells beyond its leading topics: themes, membership and activity."""

import functools
from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import Float64Array, Int32Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.fold_in import Histories, ItemRows, TopicArrays
from urnlda.kernels.jit import hot_kernel, inlined
from urnlda.kernels.recent import RecentProfiles, recent_profiles

MEMBER_TOKENS = 2.5
"""A member has at least this many tokens in the topic, which is three once rounded."""

VALUE_UNIT = 1 << 10
"""Revenue is summed in whole multiples of 1 / VALUE_UNIT, so that order cannot matter."""

_NEGLIGIBLE = 1e-3  # of a pair


class Members(NamedTuple):
    """The topics that each of some users is a member of."""

    least_shares: Float64Array  # (topics,) of a member's own tokens. Empty if none are wanted.
    starts: Int64Array  # (users + 1,)
    topics: Int32Array  # (room,) positions
    tokens: Float64Array  # (room,)


class Attribution(NamedTuple):
    """Some users' pairs, shared out among the topics that account for them."""

    pair_topics: Int32Array  # (pairs,) the likeliest topic of each. Empty if none are wanted.
    pair_values: Float64Array  # (pairs,) revenue, or empty
    day_starts: Int64Array  # (pairs + 1,) where each pair's days begin
    periods: Int32Array  # (days,) the period of each, or -1
    tokens: Int64Array  # (topics,) in fixed point
    values: Int64Array  # (topics,) in VALUE_UNIT
    by_period: Int64Array  # (periods, topics) tokens, in fixed point


class ProfileDetails(NamedTuple):
    theme_of: Int32Array  # (topics,) each topic's theme, or -1. Empty if none are wanted.
    theme_weights: Float64Array  # (users, themes)
    members: Members
    attribution: Attribution
    recent: RecentProfiles


def members_for(users: Histories, least_shares: Float64Array) -> Members:
    """Make room for the users' memberships."""
    room = min(
        users.amounts.sum() / MEMBER_TOKENS + len(users.starts),
        len(users.starts) * len(least_shares),
    )
    return Members(
        least_shares,
        np.zeros(len(users.starts), np.int64),
        np.empty(int(room), np.int32),
        np.empty(int(room)),
    )


@functools.cache
def no_details() -> ProfileDetails:
    whole, small, real = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0)
    attribution = Attribution(small, real, whole, small, whole, whole, np.empty((0, 0), np.int64))
    members, recent = Members(real, whole, small, real), recent_profiles(real, small, 0, 0, 0, 0)
    return ProfileDetails(small, np.empty((0, 0)), members, attribution, recent)


@hot_kernel
def fill_details(
    users: Histories,
    user: int,
    rows: ItemRows,
    model: TopicArrays,
    cap: float,
    theta: Float64Array,
    out: ProfileDetails,
) -> None:
    """Add one user, whose profile is `theta`, to all that `out` has room for."""
    total = 0.0
    for pair in range(users.starts[user], users.starts[user + 1]):
        total += users.amounts[pair]
    for k in range(len(out.theme_of)):
        if out.theme_of[k] >= 0:
            out.theme_weights[user, out.theme_of[k]] += theta[k]
    if len(out.members.least_shares):
        _add_member(user, min(total, cap), model, theta, out.members)
    if len(out.attribution.pair_topics):
        for pair in range(users.starts[user], users.starts[user + 1]):
            tokens = users.amounts[pair] * cap / max(total, cap)
            _attribute(pair, users.rows[pair], tokens, rows, model, theta, out.attribution)


@inlined
def _add_member(
    user: int, tokens: float, model: TopicArrays, theta: Float64Array, out: Members
) -> None:
    """A profile is the user's own tokens plus the prior, so taking the prior away leaves those."""
    size, with_prior = out.starts[user], tokens
    for alpha in model.alpha:
        with_prior += alpha
    for k in range(len(theta) if tokens >= MEMBER_TOKENS else 0):
        own = min(theta[k] * with_prior - model.alpha[k], tokens)
        if own >= MEMBER_TOKENS and own >= out.least_shares[k] * tokens and size < len(out.topics):
            out.topics[size], out.tokens[size] = k, own
            size += 1
    out.starts[user + 1] = size


@inlined
def _attribute(
    pair: int,
    row: np.int64,
    tokens: float,
    rows: ItemRows,
    model: TopicArrays,
    theta: Float64Array,
    out: Attribution,
) -> None:
    """Share a pair among its item's topics, and evenly among the days on which it was taken."""
    total, most = 0.0, -1.0
    for cell in range(rows.starts[row], rows.starts[row + 1]):
        k = rows.topics[cell]
        joint = theta[k] * (rows.counts[cell] + model.beta) * model.scale[k]
        total += joint
        if joint > most:
            out.pair_topics[pair], most = k, joint
    first, end = out.day_starts[pair], out.day_starts[pair + 1]
    for cell in range(rows.starts[row], rows.starts[row + 1]):
        k = rows.topics[cell]
        joint = theta[k] * (rows.counts[cell] + model.beta) * model.scale[k]
        if joint > _NEGLIGIBLE * most:
            out.tokens[k] += int(joint / total * tokens * FIXED_POINT)
            if len(out.pair_values):
                out.values[k] += int(joint / total * out.pair_values[pair] * VALUE_UNIT)
            for day in range(first, end):
                if out.periods[day] >= 0:
                    out.by_period[out.periods[day], k] += int(
                        joint / total * tokens / (end - first) * FIXED_POINT
                    )
