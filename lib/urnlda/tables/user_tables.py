"""The tables with rows for each user. `user_pass.py` writes them, a slice of users at a time."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.kernels.best_items import Recommendations
from urnlda.kernels.home_rows import HomeRows
from urnlda.kernels.keys import owners
from urnlda.kernels.profile_details import ProfileDetails
from urnlda.kernels.reasons import SOURCES
from urnlda.kernels.recent import NO_DAY
from urnlda.recommend.recommender import Recommender, UserHistories
from urnlda.stored.summary import Summary
from urnlda.tables.spec import (
    ID,
    ITEM_ID,
    THEME_ID,
    TOPIC_ID,
    USER_ID,
    Column,
    ColumnValues,
    labels,
    table,
)


class UserSlice(NamedTuple):
    """Some users, and what the recommender found for them."""

    ids: pa.Array
    histories: UserHistories
    found: Recommendations
    details: ProfileDetails
    recommender: Recommender
    summary: Summary
    item_ids: pa.Array  # of the whole catalogue
    home: HomeRows | None


@table(
    "user_topics",
    USER_ID,
    TOPIC_ID,
    Column("weight", "double", "The topic's share of the user. It is not renormalised."),
    Column("rank", "int", "From 1, by falling weight, then by topic_id."),
    Column("n_items", "int", "How many of the user's items the model knows."),
    Column("source", "string", "'model', or 'fallback' (the topics' shares) if it knows none."),
    Column(
        "recent_weight",
        "double",
        "The topic's share where the user's newest events count most. Null without times.",
        True,
    ),
    Column(
        "last_seen",
        "date",
        "The user's last day with an item that this topic accounts for most, if there is one.",
        True,
    ),
    jobs=("train", "score"),
    holds_user_data=True,
)
def user_topics(users: UserSlice) -> ColumnValues:
    summary, sizes, recent = users.summary, users.histories.sizes, users.details.recent
    has_times = len(recent.topics) > 0
    profiles = recent if has_times else users.found
    is_listed = profiles.topics >= 0
    fallback = summary.leading(np.array(summary.share), users.found.topics.shape[1])
    is_listed[sizes == 0, len(fallback) :] = False
    (user, place), topics = np.nonzero(is_listed), profiles.topics[is_listed]
    is_unknown, weights = (sizes == 0)[user], profiles.weights[is_listed]
    topics[is_unknown] = fallback[place[is_unknown]]
    weights[is_unknown] = np.array(summary.share)[topics[is_unknown]]
    recent_weights, last_seen = pa.nulls(len(user), pa.float64()), pa.nulls(len(user), pa.date32())
    if has_times:
        recent_weights = np.where(is_unknown, weights, recent.recent_weights[is_listed])
        days = recent.last_seen[is_listed]
        last_seen = pa.array(days, pa.date32(), mask=days == NO_DAY)
    return {
        "user_id": users.ids.take(user),
        "topic_id": np.array(summary.topic_ids, np.int32)[topics],
        "weight": weights,
        "rank": (place + 1).astype(np.int32),
        "n_items": sizes.astype(np.int32)[user],
        "source": labels(("model", "fallback"), is_unknown),
        "recent_weight": recent_weights,
        "last_seen": last_seen,
    }


@table(
    "recommendations",
    USER_ID,
    ITEM_ID,
    Column("score", "double", "Orders one user's items. Do not compare it across runs."),
    Column("rank", "int", "From 1, by falling score, then by item_id."),
    Column(
        "source",
        "string",
        "'repeat' for an item that the user has, and else what offers it most: 'topic', "
        "'graph' or 'cooccurrence'. 'popular' is a filler, which none of those offers.",
    ),
    Column("topic_id", "int", "The user's topic that offers it most, if any does.", True),
    Column(
        "because_item_id",
        ID,
        "The user's item that adds most to the source's score. Null for 'popular', "
        "and where the rules keep that item private.",
        True,
    ),
    jobs=("train", "score"),
    holds_user_data=True,
)
def recommendations(users: UserSlice) -> ColumnValues | None:
    found, summary = users.found, users.summary
    if not found.items.shape[1]:
        return None
    is_filled = found.items >= 0
    (user, place), sources = np.nonzero(is_filled), found.sources[is_filled]
    leaders, because = found.leaders[is_filled], found.because[is_filled]
    topics = np.array(summary.topic_ids, np.int32)[leaders]
    return {
        "user_id": users.ids.take(user),
        "item_id": users.item_ids.take(found.items[is_filled]),
        "score": found.scores[is_filled],
        "rank": (place + 1).astype(np.int32),
        "source": labels(SOURCES, sources),
        "topic_id": pa.array(topics, mask=~summary.gives_topic(leaders)),
        "because_item_id": users.item_ids.take(pa.array(because, mask=because < 0)),
    }


@table(
    "user_themes",
    USER_ID,
    THEME_ID,
    Column(
        "weight", "double", "The sum of the user's weights for the theme's topics, but hidden ones."
    ),
    Column("rank", "int", "From 1, by falling weight, then by theme_id."),
    Column("recent_weight", "double", "The same sum of recent weights. Null without times.", True),
    jobs=("train", "score"),
    holds_user_data=True,
)
def user_themes(users: UserSlice) -> ColumnValues | None:
    summary, is_unknown = users.summary, users.histories.sizes == 0
    if not summary.themes:
        return None
    usual = summary.theme_sums(np.array(summary.share), is_profile=True)
    weights = np.where(is_unknown[:, None], usual, users.details.theme_weights)
    order = summary.leading_themes(weights)
    count, themes = order.shape
    recent_weights = pa.nulls(order.size, pa.float64())
    if len(recent := users.details.recent.theme_weights):
        recent = np.where(is_unknown[:, None], usual, recent)
        recent_weights = np.take_along_axis(recent, order, axis=1).ravel()
    return {
        "user_id": users.ids.take(np.repeat(np.arange(count), themes)),
        "theme_id": np.array([each.theme_id for each in summary.themes], np.int32)[order].ravel(),
        "weight": np.take_along_axis(weights, order, axis=1).ravel(),
        "rank": np.tile(np.arange(1, themes + 1, dtype=np.int32), count),
        "recent_weight": recent_weights,
    }


@table(
    "topic_members",
    TOPIC_ID,
    USER_ID,
    Column("tokens", "double", "How many of the user's own tokens the topic accounts for."),
    Column("lift", "double", "Their share of the user's tokens, over the topic's share of all."),
    jobs=("train", "score"),
    holds_user_data=True,
)
def topic_members(users: UserSlice) -> ColumnValues:
    members, liked = users.details.members, users.histories.liked
    user = owners(members.starts)
    topics, tokens = members.topics[: len(user)], members.tokens[: len(user)]
    totals = np.bincount(owners(liked.starts), liked.amounts).clip(max=users.recommender.cap)
    return {
        "topic_id": np.array(users.summary.topic_ids, np.int32)[topics],
        "user_id": users.ids.take(user),
        "tokens": tokens,
        "lift": tokens / totals[user] / np.array(users.summary.share).clip(1e-12)[topics],
    }


@table(
    "recommendation_rows",
    USER_ID,
    Column(
        "row", "int", "From 1, by the user's falling weight, or recent weight, for the row's topic."
    ),
    Column("topic_id", "int", "The interest that the row is for. Its name is the row's heading."),
    Column("rank", "int", "From 1 in each row, from the item that is most typical of the topic."),
    ITEM_ID,
    jobs=("train", "score"),
    holds_user_data=True,
)
def recommendation_rows(users: UserSlice) -> ColumnValues | None:
    if (home := users.home) is None:
        return None
    user, row, place = np.nonzero(home.items >= 0)
    return {
        "user_id": users.ids.take(user),
        "row": (row + 1).astype(np.int32),
        "topic_id": np.array(users.summary.topic_ids, np.int32)[home.topics[user, row]],
        "rank": (place + 1).astype(np.int32),
        "item_id": users.item_ids.take(home.items[user, row, place]),
    }


USER_TABLES = (user_topics, user_themes, topic_members, recommendations, recommendation_rows)
