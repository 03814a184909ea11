"""What the pass over the users tells of each topic: its users, its revenue and its trend.

There is one measure of activity, the tokens, of which `topics.share` is a topic's part. Folding
users in gives the background fewer tokens than training does. So what the pass gives each topic is
scaled to that share, and a trend or a share of revenue can be read beside it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from urnlda.contracts import AUDIENCE_WEIGHT
from urnlda.kernels import cells
from urnlda.kernels.arrays import Float64Array, Int32Array, Int64Array
from urnlda.kernels.best_items import Recommendations
from urnlda.kernels.cells import FIXED_POINT, TOPIC_BITS, Cells
from urnlda.kernels.keys import owners
from urnlda.kernels.profile_details import Attribution, ProfileDetails, members_for, no_details
from urnlda.kernels.recent import recent_profiles
from urnlda.recommend.recommender import UserHistories
from urnlda.stored.summary import TopicSet

MEMBER_LIFT = 1.5
"""A member gives the topic at least so many times its usual share."""

_ENOUGH_SHARE = 0.5  # No one can give the largest topic of an uneven log half as much again.

_MOST_PERIODS = 600
_BY_DAY_UP_TO, _BY_WEEK_UP_TO = 62, 1100  # days
_A_MONDAY = 4  # 1970-01-05


class Periods(NamedTuple):
    """The periods over which the topics' trends are counted."""

    unit: str
    starts: Int64Array  # days, rising
    ends_early: bool  # whether the log stops before the last period does

    @classmethod
    def of(cls, span: int, last_day: int) -> "Periods":
        """Choose the newest periods that suit a log of `span` days."""
        back = np.arange(1 - _MOST_PERIODS, 1)
        if span <= _BY_DAY_UP_TO:
            return cls("day", last_day + back, False)
        if span <= _BY_WEEK_UP_TO:
            into_week = (last_day - _A_MONDAY) % 7
            return cls("week", last_day - into_week + 7 * back, into_week < 6)
        months = np.datetime64(last_day, "D").astype("M8[M]") + back
        ends_early = np.datetime64(last_day + 1, "D").astype("M8[M]") == months[-1]
        return cls("month", months.astype("M8[D]").astype(np.int64), bool(ends_early))

    def of_days(self, days: Int32Array) -> Int32Array:
        """Return the period of each day, or -1 for one before the first."""
        return (np.searchsorted(self.starts, days, "right") - 1).astype(np.int32)


def least_member_shares(topics: TopicSet) -> Float64Array:
    """Return the share of a user's tokens that each topic must have, for that user to be a member.

    The background and the hidden topics have no members. A merged topic asks what its smallest
    part would, so that no part loses its members.
    """
    has_members = topics.is_shown & (np.array(topics.topic_ids) != topics.background)
    usual = np.array(topics.share)
    if topics.parts:
        usual = np.full(len(usual), np.inf)
        np.minimum.at(usual, topics.merged_into, topics.parts.share)
    return np.where(has_members, (MEMBER_LIFT * usual).clip(max=_ENOUGH_SHARE), np.inf)


def profile_details(
    users: UserHistories,
    values: Float64Array | None,
    topics: TopicSet,
    periods: Periods | None,
    recent_amounts: Float64Array | None = None,
    leading: int = 1,
) -> ProfileDetails:
    """Make room for what the kernel tells of `users`. `values` has each liked pair's revenue."""
    count, days = len(topics.topic_ids), users.days.days
    is_wanted = any(each is not None for each in (periods, values, recent_amounts))
    attribution = Attribution(
        np.zeros(len(users.liked.rows) * is_wanted, np.int32),
        np.empty(0) if values is None else values,
        users.days.starts,
        periods.of_days(days) if periods else np.full(len(days), -1, np.int32),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.zeros((len(periods.starts) if periods else 0, count), np.int64),
    )
    weights = np.zeros((len(users.sizes), len(topics.themes)))
    members = members_for(users.liked, least_member_shares(topics))
    recent = no_details().recent
    if recent_amounts is not None:
        sizes = len(users.sizes), leading, count, len(topics.themes)
        recent = recent_profiles(recent_amounts, users.days.newest(), *sizes)
    return ProfileDetails(topics.shown_theme_of, weights, members, attribution, recent)


class Trends(NamedTuple):
    """The periods that have events."""

    unit: str  # These two are as in `Periods`.
    ends_early: bool
    starts: np.ndarray  # (periods,) dates
    tokens: Float64Array  # (periods,)
    shares: Float64Array  # (topics, periods)
    users: Int64Array  # (topics, periods)


@dataclass
class TopicActivity:
    """Whole numbers, which add up exactly over blocks. Unless marked, each is of (topics,)."""

    users: Int64Array  # who have the topic at AUDIENCE_WEIGHT or more
    members: Int64Array
    theme_members: Int64Array  # (themes,) who are members of any of its topics
    tokens: Int64Array  # These two are as in `Attribution`.
    values: Int64Array
    period_tokens: Cells  # by period and topic
    period_users: Cells

    @classmethod
    def of(
        cls, found: Recommendations, details: ProfileDetails, users: UserHistories, topics: TopicSet
    ) -> "TopicActivity":
        """Count some users. One is active in the likeliest topic of each item that they took."""
        count, themes = len(topics.topic_ids), len(topics.themes)
        members, attribution = details.members, details.attribution
        is_in = (found.weights >= AUDIENCE_WEIGHT) & (users.sizes > 0)[:, None]
        joined = members.topics[: members.starts[-1]]
        in_theme = np.zeros((len(users.sizes), themes + 1), bool)
        in_theme[owners(members.starts), topics.theme_of[joined]] = True
        period, topic = np.nonzero(attribution.by_period)
        return cls(
            np.bincount(found.topics[is_in], minlength=count),
            np.bincount(joined, minlength=count),
            in_theme[:, :themes].sum(axis=0),
            attribution.tokens,
            attribution.values,
            Cells(period << TOPIC_BITS | topic, attribution.by_period[period, topic]),
            _active_users(attribution, users, count),
        )

    def __add__(self, other: "TopicActivity") -> "TopicActivity":
        return TopicActivity(
            self.users + other.users,
            self.members + other.members,
            self.theme_members + other.theme_members,
            self.tokens + other.tokens,
            self.values + other.values,
            cells.add(self.period_tokens, other.period_tokens),
            cells.add(self.period_users, other.period_users),
        )

    def _scales(self, topics: TopicSet) -> Float64Array:
        return np.array(topics.share).clip(1e-12) * self.tokens.sum() / self.tokens.clip(1)

    def value_shares(self, topics: TopicSet) -> Float64Array | None:
        """Return each topic's share of the revenue, or None if there was none."""
        if self.values.sum() <= 0:
            return None
        values = (self.values * self._scales(topics)).clip(0)
        return values / values.sum()

    def trends(self, periods: Periods, topics: TopicSet) -> Trends:
        used = np.unique(cells.items_of(self.period_tokens.keys))

        def dense(table: Cells) -> Int64Array:
            found = np.zeros((len(topics.topic_ids), len(periods.starts)), np.int64)
            found[cells.topics_of(table.keys), cells.items_of(table.keys)] = table.values
            return found[:, used]

        tokens = dense(self.period_tokens)
        scaled = tokens * self._scales(topics)[:, None]
        starts, totals = periods.starts[used].astype("M8[D]"), tokens.sum(axis=0) / FIXED_POINT
        shares, users = scaled / scaled.sum(axis=0), dense(self.period_users)
        return Trends(periods.unit, periods.ends_early, starts, totals, shares, users)


def _active_users(attribution: Attribution, users: UserHistories, topics: int) -> Cells:
    is_dated = attribution.periods >= 0
    pair = owners(attribution.day_starts)[is_dated]
    keys = (
        attribution.periods[is_dated].astype(np.int64) << TOPIC_BITS | attribution.pair_topics[pair]
    )
    by_user = np.sort(owners(users.liked.starts)[pair].astype(np.int64) << 32 | keys)
    return cells.tally(by_user[np.diff(by_user, prepend=-1) > 0] & 0xFFFFFFFF, topics)
