"""The start of a job: read the inputs into blocks."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa

from urnlda.accounts import input_accounts
from urnlda.accounts.input_accounts import InputAccount
from urnlda.corpus.pairs import Pairs, decay_of, sum_pairs
from urnlda.corpus.placeholders import check_leading_items
from urnlda.corpus.tokens import Corpus, build_corpus, count_known
from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.progress import Stages
from urnlda.errors import SettingsError
from urnlda.graph.from_catalogue import catalogue_graph
from urnlda.graph.matching import Graph, read_graph, with_cold_items, without_personal_items
from urnlda.inputs.edges import open_edges
from urnlda.inputs.events import Calendar, EventLog, Events, calendar_of, open_events, read_events
from urnlda.inputs.items import read_item_keys, read_titles
from urnlda.inputs.levels import level_texts, level_titles
from urnlda.inputs.ratings import with_earlier_scale
from urnlda.inputs.sources import Table
from urnlda.inputs.titles import titles_of
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_levels import ItemLevels
from urnlda.publishing.attempt import Attempt
from urnlda.publishing.lapses import given_inputs, require_inputs_of_model
from urnlda.recommend.rule_lapses import AppliedRules
from urnlda.recommend.rules import read_rules, rules_digest
from urnlda.settings import OFF, EventSettings, Settings, or_off
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.manifest import Manifest, Request
from urnlda.stored.reader import StoredRun
from urnlda.topics.names.topic_terms import NameTexts
from urnlda.training.plan import count_user_blocks
from urnlda.values.days import local_day
from urnlda.values.pair_sums import Decay


class Sources(NamedTuple):
    """The tables that a job is given, not yet opened."""

    events: Table
    edges: Sequence[Table] = ()
    items: Table | None = None
    off: Collection[str] = ()  # `edges` and `items`, where they were given as `none`

    @classmethod
    def of(cls, events: Table, edges: Sequence[Table], items: Table | None) -> "Sources":
        """Take the tables as a user gave them, with `none` for one that is left out on purpose."""

        def is_off(table: Table) -> bool:
            return or_off(table) is OFF

        graphs = [each for each in edges if each is not None and not is_off(each)]
        off = ["edges"] * any(map(is_off, edges)) + ["items"] * is_off(items)
        return cls(events, graphs, None if is_off(items) else items, off)


class Inputs(NamedTuple):
    """All that a job that trains has read, ready for the sweeps."""

    corpus: Corpus
    user_type: pa.DataType
    end: int | None  # the window's end, or else the newest event, in microseconds
    graph: Graph | None
    catalogue: Catalogue  # the corpus's, and then the items that only the graph has
    titles: pa.Array  # (items,)
    name_texts: NameTexts
    levels: ItemLevels | None
    candidates: pa.Array | None
    rules: AppliedRules | None
    calendar: Calendar | None
    as_read: EventSettings  # as in `Events`
    account: InputAccount


def partition_pairs(
    engine: Engine, events: Events, settings: Settings, decay: Decay, count: int = 0
) -> Blocks[Pairs]:
    """Sum the events into `count` blocks of users, or into as many as suit the log."""
    tokens, items = events.totals.tally.counts["most_tokens"], events.totals.item_sample.distinct()
    home = engine.driver if settings.training.engine == "local" else engine
    count = count or count_user_blocks(settings.training, tokens, items, engine)
    return sum_pairs(events._replace(chunks=events.chunks.on(home)), decay, count)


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
    previous: Manifest | None = None,
    earlier_liked_from: float | None = None,
) -> Inputs:
    """Read all that a job that trains is given.

    `withhold` is the share kept for the gate. The `previous` run has the columns to keep to.
    """
    stage, previous = stage or Stages(engine.driver, engine), previous or {}
    of_items = {"--name-col": settings.topics.name_cols, "--item-level": settings.items.level_col}
    for flag, columns in of_items.items():
        if columns and sources.items is None:
            raise SettingsError(f"{flag} names a column of --items. Give --items too.")
    # Every table is opened before the log is read through, so that a wrong name fails at once.
    with stage("open"):
        event_log = open_events(engine, sources.events, settings)
        settings = with_earlier_scale(settings, earlier_liked_from, event_log.source)
        edges = [open_edges(engine, table, settings) for table in sources.edges]
        listed = None
        if sources.items is not None:
            listed = read_titles(engine, sources.items, settings, previous.get("items"))
        levels = listed.levels if listed else None
        candidates = read_candidates(engine, settings, levels)
        rule_file = read_rules(engine, sources.items, settings)
    with stage("scan_events"):
        events = read_events(event_log._replace(levels=levels), settings)
    with stage("deal_users"):
        calendar, tally = calendar_of(events, settings), events.totals.tally
        decay = decay_of(events, settings)._replace(cut=calendar.cut if calendar else None)
        pairs = partition_pairs(engine, events, settings, decay, user_blocks)
        public = [each for each in (listed and listed.keys, candidates) if each is not None]
        public = [levels.applied_to(each) for each in public] if levels else public
        corpus = build_corpus(pairs, tally.id_type("item_id"), settings.events, withhold, public)
        events.chunks.release()
    input_accounts.require_tokens(events, corpus)
    of_events = input_accounts.corpus_account(events, corpus, event_log.source.columns.get("title"))
    check_leading_items(corpus.catalogue, public, settings.events)
    input_accounts.say_titles(listed and listed.column, of_events["title_column"])
    with stage("scan_edges"):
        graph, trained, excluded = None, corpus.catalogue, event_log.excluded
        if edges:
            graph = read_graph(edges, trained, excluded, levels, settings)
        elif listed and "edges" not in sources.off:
            before = previous["edges"]["made_from"] if "edges" in previous else []
            graph = catalogue_graph(
                engine, sources.items, listed, trained, excluded, before, settings
            )
        if graph and settings.events.min_users_per_item != 1:
            graph = without_personal_items(graph, corpus, events.totals.of_excluded_users, public)

    catalogue = with_cold_items(corpus.catalogue, graph)
    in_log = events.totals.titles
    if in_log and settings.events.min_users_per_item != 1:
        in_log = in_log.of_several_users()
    titles = [each for each in (listed and listed.titles, in_log and in_log.commonest()) if each]
    naming = [[each] for each in listed.name_columns] if listed else []
    if levels:
        titles = [level_titles(levels, titles), *titles]
        naming = [[level_texts(levels, each), each] for (each,) in naming]
    for_names = [each for column in naming for each in column]
    digests = graph and graph.digests, [each.digest() for each in (*titles, *for_names)]
    rules = rule_file.applied_to(catalogue, levels) if rule_file else None
    others: list[object] = [rules_digest(rules, catalogue)] if rules else []
    if listed and len(corpus.personal):  # The catalogue has had a say in which items are kept.
        others.append(corpus.personal)
    given = {
        **event_log.exclusions,
        "rules": (rule_file.columns if rule_file else {}) if settings.recommend.rules else None,
        "candidates": candidates,
        "items": listed and listed.keys,
        "edges": edges or None,
    }
    account = InputAccount(
        of_events,
        input_accounts.items_account(listed) if listed else None,
        input_accounts.edges_account(graph, corpus) if graph else None,
        input_accounts.fingerprint(events, digests, event_log.excluded, candidates, *others),
        given_inputs(given),
    )
    item_titles = titles_of(catalogue.keys, titles)
    return Inputs(
        corpus=corpus,
        user_type=tally.id_type("user_id"),
        end=decay.end,
        graph=graph,
        catalogue=catalogue,
        titles=item_titles,
        name_texts=NameTexts(
            item_titles,
            [titles_of(catalogue.keys, each) for each in naming],
            not listed or listed.has_title_terms,
        ),
        levels=levels,
        candidates=candidates,
        rules=rule_file and rules and AppliedRules(rule_file, rules, catalogue, levels),
        calendar=calendar,
        as_read=events.as_read,
        account=account,
    )


class ScoredLog(NamedTuple):
    """The events that a stored model is applied to."""

    events: Events
    pairs: Blocks[Pairs]
    counts: Counter[str]  # from `count_known`
    user_type: pa.DataType
    last_day: int | None  # of the newest event, if the log has times


def read_scored_log(
    engine: Engine, event_log: EventLog, model: BlockedModel, settings: Settings, stage: Stages
) -> ScoredLog:
    """Read the events into blocks of users, and refuse a log whose items the model lacks."""
    with stage("scan_events"):
        events = read_events(event_log._replace(levels=model.levels), settings)
    with stage("deal_users"):
        decay = decay_of(events, settings, model.summary)
        pairs = partition_pairs(engine, events, settings, decay).cached()
        counts = count_known(pairs, model.catalogue)
    input_accounts.require_known_items(events, counts, model.catalogue, settings.gate)
    end = events.totals.timeline.end()
    last_day = None if end is None else local_day(end, settings.events.timezone)
    return ScoredLog(events, pairs, counts, events.totals.tally.id_type("user_id"), last_day)


def checked_inputs(
    run: Attempt, stored: StoredRun, event_log: EventLog, **others: pa.Array | None
) -> Request:
    """Return the manifest's part on the job's lists, unless it lacks one that it needs."""
    lists = event_log.exclusions | others
    given = given_inputs(lists)
    if not run.must_build:
        return {"inputs": given}
    waived = require_inputs_of_model(
        given, lists, run.settings, stored.manifest, run.runs_to_match()
    )
    return {"inputs": given, "inputs_waived": waived}
