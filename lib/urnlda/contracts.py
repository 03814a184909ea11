"""What readers of a run may rely on: its format version, tables and limits."""

from typing import NamedTuple

FORMAT_VERSION = 2

MAX_TOPICS = 20_000
MAX_ITEMS = 1_000_000_000
MAX_TOKENS_PER_USER = 10_000_000
MAX_TOKENS_PER_BLOCK = 100_000_000
MAX_DENSE_CELLS = 50_000_000
MAX_GRAPH_ITEMS = 20_000_000
MAX_ID_LENGTH = 4096
MAX_JSON_DEPTH = 200
MAX_NAME_LENGTH = 40
AUDIENCE_WEIGHT = 0.1

ID = "id"
"""Stands for the type that the id has in the events."""


class Column(NamedTuple):
    name: str
    type: str
    meaning: str
    nullable: bool = False


_RUN = Column("run_id", "string", "The run that wrote the row.")
_TOPIC = Column("topic_id", "int", "The topic. Ids need not be contiguous.")
_USER = Column("user_id", ID, "The user, as in the events.")
_ITEM = Column("item_id", ID, "The item, as in the events.")

TABLES: dict[str, tuple[Column, ...]] = {
    "user_topics": (
        _USER,
        _TOPIC,
        Column("weight", "double", "The topic's share of the user. It is not renormalised."),
        Column("rank", "int", "From 1, by falling weight, then by topic_id."),
        Column("n_items", "int", "How many of the user's items the model knows."),
        Column("source", "string", "'model', or 'fallback' (the topics' shares) if it knows none."),
        _RUN,
    ),
    "topic_items": (
        _TOPIC,
        _ITEM,
        Column(
            "probability",
            "double",
            "p(item | topic). What a topic leaves unlisted is spread evenly over its unlisted "
            "training items.",
        ),
        Column("rank", "int", "From 1, by falling probability, then by item_id."),
        _RUN,
    ),
    "item_topics": (
        _ITEM,
        _TOPIC,
        Column("weight", "double", "p(topic | item). An item's weights sum to 1."),
        Column("source", "string", "'observed', or 'graph' for an item with edges and no tokens."),
        _RUN,
    ),
    "topics": (
        _TOPIC,
        Column("label", "string", "Three different titles, or else ids, of the topic's top items."),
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
        _RUN,
    ),
    "recommendations": (
        _USER,
        _ITEM,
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
            "The user's item that adds most to the source's score. Null for 'popular'.",
            True,
        ),
        _RUN,
    ),
    "similar_items": (
        _ITEM,
        Column("similar_item_id", ID, "Another item, with the same users, edges or topic."),
        Column("score", "double", "How far they share users beyond chance, plus the graph's say."),
        Column("rank", "int", "From 1, by falling score, then by similar_item_id."),
        _RUN,
    ),
    "topic_trends": (
        _TOPIC,
        Column("period_start", "date", "The first day of the day, week or month."),
        Column("share", "double", "The topic's share of the period's activity. Shares sum to 1."),
        Column("n_users", "bigint", "The users who had an event in the topic in that period."),
        _RUN,
    ),
    "topic_lineage": (
        Column("topic_id", "int", "The topic in this run. Null for 'retired'.", True),
        Column("previous_topic_id", "int", "The topic in the previous run. Null for 'born'.", True),
        Column("similarity", "double", "The cosine of the two topics' 100 top items.", True),
        Column(
            "change",
            "string",
            "'kept' (the same id), 'born' (a new id, like no earlier topic), 'split' (a new id, "
            "like a topic that another carries on), 'merged' (the previous id ends, and this "
            "topic is like it) or 'retired' (it ends, and none is).",
        ),
        _RUN,
    ),
}
USER_TABLES = ("user_topics", "recommendations")


def published_schema(table: str) -> dict[str, object]:
    """The content of `schemas/<table>.json`."""
    columns = [column._asdict() for column in TABLES[table]]
    return {"table": table, "format_version": FORMAT_VERSION, "columns": columns}
