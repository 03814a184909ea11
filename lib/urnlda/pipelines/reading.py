"""The start of a job: read the inputs into blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from urnlda.corpus.pairs import Pairs, decay_of, sum_pairs
from urnlda.corpus.tokens import Corpus, build_corpus
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.errors import SettingsError
from urnlda.graph.matching import Graph, read_graph, with_cold_items
from urnlda.inputs.calendar_span import Calendar, calendar_of
from urnlda.inputs.edges import open_edges
from urnlda.inputs.events import Events, open_events, read_events
from urnlda.inputs.items import read_item_keys, read_titles
from urnlda.inputs.levels import level_texts, level_titles
from urnlda.inputs.sources import Table
from urnlda.inputs.titles import titles_of
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_levels import ItemLevels
from urnlda.model.item_rules import ItemRules
from urnlda.recommend.rules import read_rules, rules_digest
from urnlda.runs import accounts
from urnlda.runs.accounts import InputAccount
from urnlda.settings import EventSettings, Settings
from urnlda.training.plan import count_user_blocks
from urnlda.values.pair_sums import Decay


class Sources(NamedTuple):
    """The tables that a job is given, not yet opened."""

    events: Table
    edges: Sequence[Table] = ()
    items: Table | None = None


class Inputs(NamedTuple):
    """All that a job that trains has read, ready for the sweeps."""

    corpus: Corpus
    user_type: pa.DataType
    end: int | None  # the window's end, or else the newest event, in microseconds
    graph: Graph | None
    catalogue: Catalogue  # the corpus's, and then the items that only the graph has
    titles: pa.Array  # (items,)
    name_texts: pa.Array  # (items,) what topics' names are made from
    levels: ItemLevels | None
    candidates: pa.Array | None
    rules: ItemRules | None
    calendar: Calendar | None
    as_read: EventSettings  # as in `Events`
    account: InputAccount


def partition_pairs(
    engine: Engine, events: Events, settings: Settings, decay: Decay, count: int = 0
) -> Blocks[Pairs]:
    """Sum the events into `count` blocks of users, or into as many as suit the log."""
    tokens, items = events.totals.tally.counts["most_tokens"], events.totals.item_sample.distinct()
    home = engine.driver if settings.training.engine == "local" else engine
    events = events._replace(chunks=events.chunks.on(home))
    return sum_pairs(
        events,
        settings.events,
        decay,
        count or count_user_blocks(settings.training, tokens, items, engine),
    )


def read_candidates(
    engine: Engine, settings: Settings, levels: ItemLevels | None
) -> pa.Array | None:
    """Read `--candidates`. A parent may be recommended if any of its variants is listed."""
    if not (path := settings.recommend.candidates):
        return None
    keys = read_item_keys(engine, path, "candidates", settings)
    return levels.applied_to(keys).unique() if levels else keys


def read_inputs(
    engine: Engine,
    sources: Sources,
    settings: Settings,
    stage: Stages | None = None,
    *,
    withhold: float = 0.0,
    user_blocks: int = 0,
) -> Inputs:
    """Read all that a job that trains is given. `withhold` is the share kept for the gate."""
    stage = stage or Stages(engine.driver, engine)
    for flag, columns in (
        ("--name-col", settings.topics.name_cols),
        ("--item-level", settings.items.level_col),
    ):
        if columns and sources.items is None:
            raise SettingsError(f"{flag} names a column of --items. Give --items too.")
    # Every table is opened before the log is read through, so that a wrong name fails at once.
    with stage("open"):
        event_log = open_events(engine, sources.events, settings)
        edges = [open_edges(engine, table, settings) for table in sources.edges]
        listed = None if sources.items is None else read_titles(engine, sources.items, settings)
        levels = listed.levels if listed else None
        candidates = read_candidates(engine, settings, levels)
        rule_file = read_rules(engine, sources.items, settings)
    with stage("scan_events"):
        events = read_events(event_log._replace(levels=levels), settings)
    with stage("deal_users"):
        calendar, tally = calendar_of(events, settings), events.totals.tally
        decay = decay_of(events, settings)._replace(cut=calendar.cut if calendar else None)
        pairs = partition_pairs(engine, events, settings, decay, user_blocks)
        corpus = build_corpus(pairs, tally.id_type("item_id"), settings.events, withhold)
        events.chunks.release()
    accounts.require_tokens(events, corpus)
    of_events = accounts.corpus_account(events, corpus, event_log.source.columns.get("title"))
    accounts.say_titles(listed and listed.column, of_events["title_column"])
    graph = None
    if edges:
        with stage("scan_edges"):
            graph = read_graph(edges, corpus.catalogue, event_log.excluded, levels, settings)

    catalogue = with_cold_items(corpus.catalogue, graph)
    titles = [each for each in (listed and listed.titles, events.totals.titles.commonest()) if each]
    for_names = [listed.name_texts] if listed and listed.name_texts else []
    if levels:
        titles = [level_titles(levels, titles), *titles]
        for_names = [*(level_texts(levels, each) for each in for_names), *for_names]
    digests = graph and graph.digests, [each.digest() for each in (*titles, *for_names)]
    rules = rule_file.applied_to(catalogue, levels) if rule_file else None
    of_rules = [rules_digest(rules, catalogue)] if rules else []
    account = InputAccount(
        of_events,
        accounts.items_account(listed) if listed else None,
        accounts.edges_account(graph, corpus) if graph else None,
        accounts.fingerprint(events, digests, event_log.excluded, candidates, *of_rules),
    )
    item_titles = titles_of(catalogue.keys, titles)
    return Inputs(
        corpus=corpus,
        user_type=tally.id_type("user_id"),
        end=decay.end,
        graph=graph,
        catalogue=catalogue,
        titles=item_titles,
        name_texts=titles_of(catalogue.keys, for_names) if for_names else item_titles,
        levels=levels,
        candidates=candidates,
        rules=rules,
        calendar=calendar,
        as_read=events.as_read,
        account=account,
    )
