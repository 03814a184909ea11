"""What became of the input's rows, for the log and for the manifest."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from urnlda.corpus.tokens import Corpus
from urnlda.errors import InputError
from urnlda.graph.matching import Graph
from urnlda.inputs.events import Events
from urnlda.inputs.faults import KEPT, Tally, describe
from urnlda.model.ids import hashes
from urnlda.model.times import from_micros
from urnlda.pipelines.attempts import FINGERPRINT_MARK
from urnlda.publish.manifest import EdgesAccount, EventsAccount, RowsAccount

log = logging.getLogger(__name__)

_NOT_CONTENT = ("outside_window", "empty_row", "repeated_header")


def fingerprint(events: Events, *others: object) -> str:
    """Of the content alone: neither files' names and times nor the order of rows has a say."""
    tally = events.totals.tally
    dropped = {why: rows for why, rows in tally.dropped.items() if why not in _NOT_CONTENT}
    kinds = [str(tally.id_type(name)) for name in ("user_id", "item_id")]
    digests = [int(hashes(each).sum()) if isinstance(each, pa.Array) else each for each in others]
    return (
        FINGERPRINT_MARK
        + hashlib.sha256(repr([tally.digest, dropped, kinds, digests]).encode()).hexdigest()
    )


def rows_account(tally: Tally) -> RowsAccount:
    read, kept = tally.reasons.total(), tally.reasons[KEPT]
    return {"rows_read": read, "rows_kept": kept, "rows_dropped": tally.dropped}


def no_usable_rows(name: str, dropped: Mapping[str, int]) -> InputError:
    why = (
        f"all {sum(dropped.values()):,} were dropped: {describe(dropped)}"
        if dropped
        else "it has none"
    )
    return InputError(f"{name} has no usable rows: {why}. Check the columns and the window.")


def dropped_rows(events: Events, counts: Counter[str]) -> tuple[dict[str, int], dict[str, int]]:
    """Rows and pairs by reason. `counts` are from `pair_counts`, and from the job's own steps."""
    later = {"nets_to_zero_or_less": "void", "rare_item": "rare", "unknown_item": "unknown"}
    found = {reason: key for reason, key in later.items() if counts[f"{key}_rows"]}
    rows = events.totals.tally.dropped | {why: counts[f"{key}_rows"] for why, key in found.items()}
    pairs = {why: counts[f"{key}_pairs"] for why, key in found.items()}
    return dict(sorted(rows.items())), dict(sorted(pairs.items()))


def events_account(events: Events, counts: Counter[str]) -> EventsAccount:
    (rows, pairs), timeline = dropped_rows(events, counts), events.totals.timeline
    read, newest = events.totals.tally.reasons.total(), timeline.end()
    kept = read - sum(rows.values())
    log.info(f"Events: read {read:,} rows and kept {kept:,}.")
    if rows:
        log.info("  Rows dropped: %s.", describe(rows))
    if pairs:
        log.info("  As pairs of a user and an item: %s.", describe(pairs))
    if events.skipped_folders:
        log.info(f"  Folders outside the window, skipped unread: {events.skipped_folders:,}.")
    if (skipped := events.skipped).rows:
        files = f", with {skipped.files:,} whole files" if skipped.files else ""
        log.info(f"  Of those rows, {skipped.rows:,} were counted and skipped unread{files}.")
    account: EventsAccount = {
        "rows_read": read,
        "rows_kept": kept,
        "rows_dropped": rows,
        "pairs_dropped": pairs,
        "newest": None,
        "folders_skipped": events.skipped_folders,
        "files_skipped": skipped.files,
        "rows_skipped": skipped.rows,
    }
    if newest is not None:
        bulk = timeline.before_newest(timeline.rows.sum() / 10)
        account["newest"], account["nine_in_ten_by"] = (
            from_micros(at).isoformat() for at in (newest, bulk)
        )
        account["rows_past_newest"] = stray = timeline.rows_after(newest)
        if stray:
            log.warning(
                f"  Rows dated far past the rest: {stray:,}, up to "
                f"{from_micros(timeline.newest[-1]):%Y-%m-%d}. They count as of "
                f"{from_micros(newest):%Y-%m-%d}, where the rest end."
            )
    return account


def corpus_account(events: Events, corpus: Corpus) -> EventsAccount:
    account, counts = events_account(events, corpus.counts), corpus.counts
    items, withheld = corpus.sizes.total_items, int(corpus.withheld.sum())
    tokens = corpus.sizes.total_tokens + withheld
    aside = f", of which {withheld:,} are withheld for the gate" if withheld else ""
    log.info(f"  {counts['users']:,} users, {items:,} items, {tokens:,} tokens{aside}.")
    if counts["capped_users"]:
        log.info(f"  Users thinned to events.max_tokens_per_user: {counts['capped_users']:,}.")
    account.update(
        {
            "users": counts["users"],
            "capped_users": counts["capped_users"],
            "items": items,
            "tokens": tokens,
            "withheld_tokens": withheld,
        }
    )
    return account


def edges_account(graph: Graph, corpus: Corpus) -> EdgesAccount:
    account, items = rows_account(graph.tally), float(graph.is_covered.mean())
    tokens = int(corpus.catalogue.tokens[graph.is_covered].sum()) / corpus.sizes.total_tokens
    log.info(f"Edges: read {account['rows_read']:,} rows and kept {account['rows_kept']:,}.")
    if account["rows_dropped"]:
        log.info("  Rows dropped: %s.", describe(account["rows_dropped"]))
    if not account["rows_kept"]:
        log.warning("  No edge is of use, so the run goes on without a graph.")
    log.info(f"  The graph covers {items:.1%} of the items, which have {tokens:.1%} of the tokens.")
    return {
        **account,
        "rows_from_items_without_events": graph.tally.counts["cold"],
        "item_coverage": items,
        "token_coverage": tokens,
    }
