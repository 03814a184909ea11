"""The `score` job."""

import logging

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.corpus.pairs import read_pairs
from urnlda.inputs.events import read_events
from urnlda.inputs.tables import Table
from urnlda.model.summary import Summary
from urnlda.pipelines.publishing import Build, Target, publish_run, timed
from urnlda.pipelines.reading import events_account, fingerprint, read_candidates
from urnlda.pipelines.stored import StoredModel
from urnlda.publish.folder import Document
from urnlda.publish.run import Run
from urnlda.publish.staging import Attempt
from urnlda.scoring.candidates import require_known, with_allowed
from urnlda.scoring.histories import known_pairs
from urnlda.scoring.profiles import user_tables
from urnlda.settings import Settings

log = logging.getLogger(__name__)


def score(
    spark: SparkSession, stored: StoredModel, table: Table, target: Target, settings: Settings
) -> Run:
    """`settings` lie over `stored.inherited_settings()`."""
    rules = {"events": settings.events, "recommend": settings.recommend}
    summary = stored.summary.model_copy(update=rules)

    def prepare(attempt: Attempt, manifest: Document) -> Build:
        events, candidates = read_events(spark, table, settings), read_candidates(spark, settings)
        if candidates is not None:
            require_known(candidates, stored.items)
        pairs = read_pairs(events, settings, attempt.scratch, summary)
        known = known_pairs(pairs.frame, stored.items)
        unknown = known.where(F.col("reason").isNull() & F.col("item").isNull())
        rows, count = unknown.agg(F.sum("rows"), F.count("*")).collect()[0]
        if count and count == pairs.size:
            log.warning("The model knows none of these items. Check --item-col and --model.")
        lists = candidates, events.excluded
        manifest.update(
            model_run_id=summary.run_id,
            input_fingerprint=fingerprint([pairs.fingerprint, stored.identity], lists),
            events=events_account(pairs, "unknown_item", rows, count),
        )

        def build() -> None:
            with timed(manifest, "write"):
                offered = with_allowed(stored.items, *lists)
                write_users(attempt, manifest, known, pairs.size, offered, summary)

        return build

    return publish_run(spark, target, "score", settings, prepare)


def write_users(
    attempt: Attempt,
    manifest: Document,
    pairs: DataFrame,
    size: int,
    items: DataFrame,
    summary: Summary,
) -> None:
    """The tables that hold users' data, from about `size` rows of `known_pairs`."""
    tables = user_tables(pairs, size, items, summary, attempt.scratch)
    written = {name: attempt.write_table(name, frame) for name, frame in tables.items()}
    firsts = written["user_topics"].where(F.col("rank") == 1)
    users, fallbacks = firsts.agg(F.count("*"), F.count_if(F.col("n_items") == 0)).collect()[0]
    log.info(f"  Profiles for {users:,} users, of whom {fallbacks:,} have no known item.")
    manifest["tables"] += tables
    metrics = {"profiles": users, "fallback_profiles": fallbacks}
    manifest["metrics"] = {**manifest.get("metrics", {}), **metrics}
