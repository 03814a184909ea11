"""The start of a job: read the inputs into blocks."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from urnlda.corpus.pairs import Decay, Pairs, sum_pairs
from urnlda.corpus.tokens import Corpus, build_corpus
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.errors import InputError, SettingsError
from urnlda.graph.matching import Graph, read_graph, with_cold_items
from urnlda.inputs.edges import open_edges
from urnlda.inputs.events import Events, open_events, read_events
from urnlda.inputs.faults import KEPT
from urnlda.inputs.items import read_item_keys, read_titles
from urnlda.inputs.sources import Table
from urnlda.inputs.titles import titles_of
from urnlda.model.catalogue import Catalogue
from urnlda.model.days import local_day
from urnlda.model.summary import Summary
from urnlda.model.times import to_micros
from urnlda.pipelines import accounts
from urnlda.publish.manifest import Manifest
from urnlda.settings import Settings
from urnlda.training.plan import count_user_blocks

log = logging.getLogger(__name__)

_MOST_HELD_DAYS, _SPAN_PER_HELD_DAY = 28, 5
_LEAST_TIMED_SHARE = 0.9


class Sources(NamedTuple):
    events: Table
    edges: Sequence[Table] = ()
    items: Table | None = None


class Calendar(NamedTuple):
    """Of a log that has times, in days."""

    last_day: int
    span: int
    cut: int | None  # the last day before those that a ranking can be learnt on


class Inputs(NamedTuple):
    corpus: Corpus
    user_type: pa.DataType
    end: int | None  # the window's end, or else the newest event, in microseconds
    graph: Graph | None
    catalogue: Catalogue  # the corpus's, and then the items that only the graph has
    titles: pa.Array  # (items,)
    name_texts: pa.Array  # (items,) what topics' names are made from
    candidates: pa.Array | None
    calendar: Calendar | None
    as_read: dict[str, str]  # as in `Events`
    account: Manifest


def _calendar(events: Events, settings: Settings) -> Calendar | None:
    timeline = events.totals.timeline
    if (end := timeline.end()) is None:
        return None
    first, last = (local_day(at, settings.events.timezone) for at in (timeline.start(), end))
    held = min(_MOST_HELD_DAYS, (last - first + 1) // _SPAN_PER_HELD_DAY)
    is_timed = timeline.rows.sum() >= _LEAST_TIMED_SHARE * events.totals.tally.reasons[KEPT]
    has_cut = held > 0 and is_timed and settings.recommend.is_learnt
    return Calendar(last, last - first + 1, last - held if has_cut else None)


def decay_of(events: Events, settings: Settings, model: Summary | None = None) -> Decay:
    """Scoring gives its `model`. Then one user's pairs depend on no other's rows."""
    if until := settings.events.until:
        return Decay(to_micros(settings.events.instant(until)))
    if model and model.end:
        return Decay(to_micros(model.end), is_by_user=True)
    return Decay(events.totals.timeline.end())


def deal_pairs(
    engine: Engine, events: Events, settings: Settings, decay: Decay, count: int = 0
) -> Blocks[Pairs]:
    """In `count` blocks, or in as many as suit the log, where the settings want the users."""
    tokens = events.totals.tally.counts["most_tokens"]
    home = engine.driver if settings.training.engine == "local" else engine
    events = events._replace(chunks=events.chunks.on(home))
    return sum_pairs(
        events, settings.events, decay, count or count_user_blocks(settings, tokens, engine)
    )


def read_candidates(engine: Engine, settings: Settings) -> pa.Array | None:
    path = settings.recommend.candidates
    return read_item_keys(engine, path, "candidates", settings) if path else None


def read_inputs(
    engine: Engine,
    sources: Sources,
    settings: Settings,
    stage: Stages | None = None,
    *,
    withhold: float = 0.0,
    user_blocks: int = 0,
) -> Inputs:
    """For a job that trains."""
    stage = stage or Stages(engine.driver, engine)
    if settings.topics.name_cols and sources.items is None:
        raise SettingsError("--name-col names a column of --items. Give --items too.")
    # Every table is opened before the log is read through, so that a wrong name fails at once.
    with stage("open"):
        event_log = open_events(engine, sources.events, settings)
        edges = [open_edges(engine, table, settings) for table in sources.edges]
        candidates = read_candidates(engine, settings)
        listed = None if sources.items is None else read_titles(engine, sources.items, settings)
    with stage("scan_events"):
        events = read_events(event_log, settings)
    with stage("deal_users"):
        calendar, tally = _calendar(events, settings), events.totals.tally
        decay = decay_of(events, settings)._replace(cut=calendar.cut if calendar else None)
        pairs = deal_pairs(engine, events, settings, decay, user_blocks)
        corpus = build_corpus(pairs, tally.id_type("item_id"), settings.events, withhold)
        events.chunks.release()
    _require_tokens(events, corpus)
    account: Manifest = {"events": accounts.corpus_account(events, corpus)}

    account["events"]["title_column"] = event_log.source.columns.get("title")
    titles = [each for each in (listed and listed.titles, events.totals.titles.commonest()) if each]
    _say_titles(listed and listed.column, account["events"]["title_column"])
    if listed:
        account["items"] = {**accounts.rows_account(listed.tally), "title_column": listed.column}
    graph = None
    if edges:
        with stage("scan_edges"):
            graph = read_graph(edges, corpus.catalogue, event_log.excluded, settings)
        account["edges"] = accounts.edges_account(graph, corpus)
    for_names = [listed.name_texts] if listed and listed.name_texts else []
    digests = graph and graph.digests, [each.digest() for each in (*titles, *for_names)]
    account["input_fingerprint"] = accounts.fingerprint(
        events, digests, event_log.excluded, candidates
    )
    catalogue, user_type = with_cold_items(corpus.catalogue, graph), tally.id_type("user_id")
    named = titles_of(catalogue.keys, titles)
    texts = titles_of(catalogue.keys, for_names) if for_names else named
    return Inputs(
        corpus,
        user_type,
        decay.end,
        graph,
        catalogue,
        named,
        texts,
        candidates,
        calendar,
        events.as_read,
        account,
    )


def _require_tokens(events: Events, corpus: Corpus) -> None:
    if not corpus.counts["pairs"]:
        raise accounts.no_usable_rows(events.name, accounts.dropped_rows(events, corpus.counts)[0])
    if not corpus.sizes.total_items:
        is_rare = corpus.counts["rare_pairs"] == corpus.counts["pairs"]
        cause = "events.min_users_per_item" if is_rare else "events.half_life_days or events.types"
        raise InputError(f"No tokens are left to train on. Loosen {cause}.")


def _say_titles(of_items: str | None, of_events: str | None) -> None:
    for column, table, option in (
        (of_items, "items", "--set items.title_col=none"),
        (of_events, "events", "--title-col none"),
    ):
        if column:
            log.info(
                f"  Titles come from the column '{column}' of the {table}. {option} turns that off."
            )
