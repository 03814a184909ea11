"""The start of a job that trains: read the inputs, and account for every row."""

import hashlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.corpus.pairs import Pairs, given_pairs, read_pairs
from urnlda.corpus.titles import commonest_titles
from urnlda.corpus.tokens import Corpus, build_corpus
from urnlda.graph.matching import Graph, match_graph
from urnlda.inputs.edges import read_edges
from urnlda.inputs.events import read_events
from urnlda.inputs.faults import describe
from urnlda.inputs.items import read_item_keys, read_titles
from urnlda.inputs.tables import Table
from urnlda.model.amounts import from_micros
from urnlda.settings import Settings
from urnlda.spark.bridge import digest
from urnlda.spark.scratch import Scratch

log = logging.getLogger(__name__)


class Sources(NamedTuple):
    events: Table
    edges: Sequence[Table] = ()
    items: Table | None = None
    are_counts: bool = False  # The events are the entries of vectors, so no pair is repeated.


class Inputs(NamedTuple):
    pairs: Pairs
    corpus: Corpus
    graph: Graph | None
    titles: list[DataFrame]  # each of item_key and title, the most trusted first
    excluded: DataFrame | None
    candidates: DataFrame | None
    fingerprint: str
    account: dict[str, Any]  # for the manifest


def read_inputs(
    spark: SparkSession,
    sources: Sources,
    settings: Settings,
    scratch: Scratch,
    withhold: float = 0.0,
) -> Inputs:
    # Every table is opened before any is read through, so that a wrong name fails at once.
    events = read_events(spark, sources.events, settings)
    edges = [read_edges(spark, table, settings) for table in sources.edges]
    candidates = read_candidates(spark, settings)
    account: dict[str, Any] = {}
    titles = []
    if sources.items is not None:
        listed, kept, dropped = read_titles(spark, sources.items, settings)
        titles.append(listed)
        account["items"] = {
            "rows_read": kept + sum(dropped.values()),
            "rows_kept": kept,
            "rows_dropped": dropped,
        }
    if events.has_titles:
        titles.append(events.rows)

    pairs = (given_pairs if sources.are_counts else read_pairs)(events, settings, scratch)
    corpus = build_corpus(pairs.frame, settings.events, scratch, withhold)
    account["events"] = _corpus_account(pairs, corpus)
    graph = match_graph(edges, corpus.catalogue, settings.csv, scratch) if edges else None
    if graph:
        account["edges"] = _edges_account(graph, corpus)
    titles = [scratch.keep(commonest_titles(each)) for each in titles]
    digests = pairs.fingerprint, graph.fingerprint if graph else ""
    known = fingerprint(digests, [*titles, events.excluded, candidates])
    return Inputs(pairs, corpus, graph, titles, events.excluded, candidates, known, account)


def read_candidates(spark: SparkSession, settings: Settings) -> DataFrame | None:
    path = settings.recommend.candidates
    return read_item_keys(spark, path, "candidates", settings) if path else None


def fingerprint(digests: Sequence[str], tables: Sequence[DataFrame | None]) -> str:
    """Of the content alone: neither files' names and times nor the order of rows has a say."""
    contents = (
        "" if each is None else each.agg(digest(*map(F.col, each.columns))).collect()[0][0]
        for each in tables
    )
    return hashlib.sha256("\n".join([*digests, *contents]).encode()).hexdigest()


def events_account(pairs: Pairs, reason: str, lost_rows: int, lost_pairs: int) -> dict[str, Any]:
    """Log and return what became of the rows. The job itself dropped some more, for `reason`."""
    rows, dropped_pairs = dict(pairs.rows_dropped), dict(pairs.pairs_dropped)
    if lost_rows:
        rows[reason], dropped_pairs[reason] = lost_rows, lost_pairs
    kept = pairs.rows_read - sum(rows.values())
    log.info(f"Events: read {pairs.rows_read:,} rows and kept {kept:,}.")
    if rows:
        log.info("  Rows dropped: %s.", describe(rows))
    if dropped_pairs:
        log.info("  As pairs of a user and an item: %s.", describe(dropped_pairs))
    return {
        "rows_read": pairs.rows_read,
        "rows_kept": kept,
        "rows_dropped": dict(sorted(rows.items())),
        "pairs_dropped": dict(sorted(dropped_pairs.items())),
        "newest": None if pairs.newest is None else from_micros(pairs.newest).isoformat(),
    }


def _corpus_account(pairs: Pairs, corpus: Corpus) -> dict[str, Any]:
    account = events_account(pairs, "rare_item", corpus.rare_rows, corpus.rare_pairs)
    items, withheld = corpus.sizes.total_items, corpus.withheld_tokens
    tokens = corpus.sizes.total_tokens + withheld
    aside = f", of which {withheld:,} are withheld for the gate" if withheld else ""
    log.info(f"  {corpus.users:,} users, {items:,} items, {tokens:,} tokens{aside}.")
    if corpus.capped_users:
        log.info(f"  Users thinned to events.max_tokens_per_user: {corpus.capped_users:,}.")
    return {
        **account,
        "users": corpus.users,
        "capped_users": corpus.capped_users,
        "items": items,
        "tokens": tokens,
        "withheld_tokens": withheld,
    }


def _edges_account(graph: Graph, corpus: Corpus) -> dict[str, Any]:
    items = graph.covered_items / corpus.sizes.total_items
    tokens = graph.covered_tokens / corpus.sizes.total_tokens
    kept = graph.observed_rows + graph.cold_rows
    log.info(f"Edges: read {graph.rows_read:,} rows and kept {kept:,}.")
    if graph.rows_dropped:
        log.info("  Rows dropped: %s.", describe(graph.rows_dropped))
    if not kept:
        log.warning("  No edge is of use, so the run goes on without a graph.")
    log.info(f"  The graph covers {items:.1%} of the items, which have {tokens:.1%} of the tokens.")
    return {
        "rows_read": graph.rows_read,
        "rows_kept": kept,
        "rows_dropped": dict(sorted(graph.rows_dropped.items())),
        "rows_from_items_without_events": graph.cold_rows,
        "item_coverage": items,
        "token_coverage": tokens,
    }
