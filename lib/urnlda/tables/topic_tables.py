"""The small tables about topics, which the driver writes after the pass over the users."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from urnlda.dataflow.blocks import Runner
from urnlda.kernels.arrays import Int64Array
from urnlda.model.top_lists import TopLists
from urnlda.stored.blocked_model import BlockedModel
from urnlda.tables.spec import THEME_ID, TOPIC_ID, Column, ColumnValues, table, tables_from
from urnlda.topics.activity import TopicActivity, Trends
from urnlda.topics.flags import Diagnostics
from urnlda.topics.lineage import Link
from urnlda.topics.published_topics import PublishedTopics
from urnlda.values.words import name_key, without_controls


class MeasuredTopics(NamedTuple):
    """The published topics, and what the pass over the users told of them."""

    model: BlockedModel
    published: PublishedTopics
    activity: TopicActivity
    trends: Trends | None
    diagnostics: Diagnostics


_LABEL_ITEMS = 3
_LABEL_WIDTH = 80
_VALUE_SHARE = Column(
    "value_share", "double", "Its share of the revenue. Null without --value-col.", True
)


def _labels(lists: TopLists, model: BlockedModel) -> list[str]:
    """List each topic's typical items, by title or else by id, with none twice."""

    def label(items: Int64Array) -> str:
        found: dict[str, str] = {}
        for item in items.tolist():
            text = model.titles[item].as_py() or model.catalogue.keys[item].as_py()
            text = " ".join(without_controls(text[:_LABEL_WIDTH]).split())
            found.setdefault(name_key(text), text)
            if len(found) == _LABEL_ITEMS:
                break
        return " · ".join(found.values()) or "(no items)"

    return [label(lists.items[start:end]) for start, end in pairwise(lists.starts)]


@table(
    "topics",
    TOPIC_ID,
    Column("label", "string", "Three different titles, or else ids, of the topic's typical items."),
    Column("share", "double", "The topic's share of all tokens. Shares sum to 1."),
    Column("alpha", "double", "The topic's prior weight in a profile."),
    Column("n_items", "bigint", "How many items the topic lists in topic_items."),
    Column("top_mass", "double", "The probability of its 20 top items. Low is diffuse."),
    Column("umass", "double", "UMass coherence of its 20 top items. Null under 2 items.", True),
    Column("npmi", "double", "Their mean NPMI over users, from -1 to 1; 0 is chance.", True),
    Column("nearest_topic_id", "int", "The most similar topic, if any shares an item.", True),
    Column("nearest_similarity", "double", "The cosine of the two topics' 100 top items."),
    Column(
        "flag",
        "string",
        "The first that holds of 'background' (what fits no other topic), 'duplicate' (cosine "
        "0.8 or more with a larger topic), 'spare' (noise, with under a fifth of an even "
        "share) and 'junk' (other noise). Noise is unsteady or incoherent, and does not "
        "predict withheld pairs.",
        True,
    ),
    Column("name", "string", "At most 40 characters, and unlike the run's other names."),
    Column("n_users", "bigint", "The users who have it in user_topics at 0.1 or more."),
    Column(
        "steadiness",
        "double",
        "From 0 to 1: the cosine of its items in the two halves of the averaged sweeps, or "
        "after a warm start with the last model's. Null under 3 sweeps.",
        True,
    ),
    Column("hidden", "boolean", "Whether the curation file keeps it out of profiles."),
    Column(
        "theme_id", "int", "Its theme. Null for the background, and in a run without themes.", True
    ),
    Column("n_members", "bigint", "Its rows in topic_members."),
    _VALUE_SHARE,
)
def topics(measured: MeasuredTopics) -> ColumnValues:
    summary = measured.model.summary
    values, theme_ids = (
        measured.activity.value_shares(summary),
        [each.theme_id for each in summary.themes],
    )
    return {
        "topic_id": summary.topic_ids,
        "label": _labels(measured.published.naming_lists, measured.model),
        "share": summary.share,
        "alpha": summary.alpha,
        "name": summary.names,
        "hidden": ~summary.is_shown,
        "n_items": measured.published.totals.listed,
        "n_users": measured.activity.users,
        "theme_id": [theme_ids[at] if at >= 0 else None for at in summary.theme_of.tolist()],
        "n_members": measured.activity.members,
        "value_share": [None] * len(summary.share) if values is None else values,
        **measured.diagnostics.columns,
    }


@table(
    "topic_trends",
    TOPIC_ID,
    Column("period_start", "date", "The first day of the day, week or month."),
    Column("share", "double", "The topic's share of the period's tokens. Shares sum to 1."),
    Column("n_users", "bigint", "The users who had an event in the topic in that period."),
)
def topic_trends(measured: MeasuredTopics) -> ColumnValues | None:
    trends, ids = measured.trends, np.array(measured.model.summary.topic_ids, np.int32)
    if trends is None:
        return None
    return {
        "topic_id": np.repeat(ids, len(trends.starts)),
        "period_start": np.tile(trends.starts, len(ids)),
        "share": trends.shares.ravel(),
        "n_users": trends.users.ravel(),
    }


@table(
    "topic_lineage",
    Column("topic_id", "int", "The topic in this run. Null for 'retired'.", True),
    Column("previous_topic_id", "int", "The topic in the previous run. Null for 'born'.", True),
    Column("similarity", "double", "The cosine of the two topics' 100 top items.", True),
    Column(
        "change",
        "string",
        "'kept' (the same id), 'born' (seeded, or like no earlier topic), 'split' (like a topic "
        "that another carries on, or no longer merged into it), 'merged' (the previous id ends, "
        "and this topic is like it) or 'retired' (it ends, and none is).",
    ),
)
def topic_lineage(measured: MeasuredTopics) -> ColumnValues:
    return dict(zip(Link._fields, zip(*measured.published.links, strict=True), strict=True))


@table(
    "themes",
    THEME_ID,
    Column(
        "name", "string", "At most 40 characters, and unlike the names of the run's other themes."
    ),
    Column("share", "double", "The sum of its topics' shares of all tokens."),
    Column("n_topics", "int", "How many topics it has."),
    Column("n_members", "bigint", "The users who are members of any of its topics."),
    _VALUE_SHARE,
)
def themes(measured: MeasuredTopics) -> ColumnValues | None:
    summary = measured.model.summary
    if not summary.themes:
        return None
    values = measured.activity.value_shares(summary)
    return {
        "theme_id": [each.theme_id for each in summary.themes],
        "name": [each.name for each in summary.themes],
        "share": summary.theme_sums(np.array(summary.share)),
        "n_topics": [len(each.topic_ids) for each in summary.themes],
        "n_members": measured.activity.theme_members,
        "value_share": [None] * len(summary.themes)
        if values is None
        else summary.theme_sums(values),
    }


TOPIC_TABLES = (topics, themes, topic_trends, topic_lineage)


def write_topic_tables(driver: Runner, measured: MeasuredTopics, folder: str) -> set[str]:
    """Write TOPIC_TABLES, and return the names of those that this run has."""
    tables = tables_from(TOPIC_TABLES, measured, measured.model.summary.run_id)
    driver.blocks([tables]).write(folder, lambda each: [(each, None)])
    return set(tables)
