"""What became of the input's rows, for the log and for the manifest."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, cast

import pyarrow as pa

from urnlda.audiences.audience_items import AudienceItems
from urnlda.corpus.placeholders import check_heavy_users
from urnlda.corpus.tokens import Corpus
from urnlda.errors import InputError
from urnlda.gate.name_sketch import sketch_names
from urnlda.graph.matching import Graph
from urnlda.inputs.events import Events
from urnlda.inputs.faults import KEPT, Tally, describe
from urnlda.inputs.items import ItemTitles
from urnlda.inputs.targets import TargetList
from urnlda.model.catalogue import Catalogue
from urnlda.notices import warn
from urnlda.settings import GateSettings
from urnlda.stored.manifest import (
    EdgesAccount,
    EventsAccount,
    ItemsAccount,
    RowsAccount,
    TargetsAccount,
)
from urnlda.stored.upgrade import FINGERPRINT_MARK
from urnlda.values.ids import hashes
from urnlda.values.times import from_micros

log = logging.getLogger(__name__)

_LEAST_PAIRS = 10  # Fewer may be a newcomer or two, who have only new items.
_NOT_CONTENT = ("outside_window", "empty_row", "repeated_header")


class InputAccount(NamedTuple):
    events: EventsAccount
    items: ItemsAccount | None
    edges: EdgesAccount | None
    fingerprint: str
    given: dict[str, bool]  # as a manifest's `inputs`, but for the curation


def fingerprint(events: Events, *others: object) -> str:
    """Hash the input's content. Neither files' names and times nor the order of rows has a say."""
    tally = events.totals.tally
    dropped = {why: rows for why, rows in tally.dropped.items() if why not in _NOT_CONTENT}
    kinds = [str(tally.id_type(name)) for name in ("user_id", "item_id")]
    if events.excluded_users is not None:
        others += (events.excluded_users,)
    if events.liked_from is not None:  # An earlier run may have set it.
        others += (events.liked_from,)
    digests = [int(hashes(each).sum()) if isinstance(each, pa.Array) else each for each in others]
    content = repr([tally.digest, dropped, kinds, digests])
    return FINGERPRINT_MARK + hashlib.sha256(content.encode()).hexdigest()


def rows_account(tally: Tally) -> RowsAccount:
    read, kept = tally.reasons.total(), tally.reasons[KEPT]
    return {"rows_read": read, "rows_kept": kept, "rows_dropped": tally.dropped}


def no_usable_rows(name: str, dropped: Mapping[str, int]) -> InputError:
    total = sum(dropped.values())
    why = f"all {total:,} were dropped: {describe(dropped)}" if dropped else "it has none"
    return InputError(f"{name} has no usable rows: {why}. Check the columns and the window.")


def dropped_rows(events: Events, counts: Counter[str]) -> tuple[dict[str, int], dict[str, int]]:
    """Count the dropped rows and pairs by reason. `counts` include those of `pair_counts`."""
    later = {"nets_to_zero_or_less": "void", "rare_item": "rare", "unknown_item": "unknown"}
    later["disliked"] = "disliked"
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
    if (liked_from := events.liked_from) is not None:
        account["liked_from"] = liked_from
        log.info(f"  A rating under {liked_from:g} is a dislike. events.liked_from changes that.")
    _add_export_counts(account, events.totals.tally.counts)
    check_heavy_users(counts, events.as_read)
    if lacking := events.totals.tally.counts["rows_without_value"]:
        account["rows_without_value"] = lacking
        warn(f"  Rows whose --value-col is empty or no number, and counts as 0: {lacking:,}.")
    if newest is not None:
        bulk = timeline.before_newest(timeline.rows.sum() / 10)
        account["newest"], account["nine_in_ten_by"] = (
            from_micros(at).isoformat() for at in (newest, bulk)
        )
        account["rows_past_newest"] = stray = timeline.rows_after(newest)
        if stray:
            warn(
                f"  Rows dated far past the rest: {stray:,}, up to "
                f"{from_micros(timeline.newest[-1]):%Y-%m-%d}. They count as of "
                f"{from_micros(newest):%Y-%m-%d}, where the rest end."
            )
    return account


def _add_export_counts(account: EventsAccount, counts: Counter[str]) -> None:
    if baskets := counts["baskets_split"]:
        account["baskets_split"] = baskets
        log.info(f"  Cells split by events.item_separator into a row for each item: {baskets:,}.")
    if filled := counts["rows_filled_from_order"]:
        account["rows_filled_from_order"] = filled
        log.info(f"  Rows that took a user, time or event type from their order: {filled:,}.")
    if conflicts := counts["orders_in_conflict"]:
        account["orders_in_conflict"] = conflicts
        warn(
            f"  Orders whose rows give different users, times or event types: {conflicts:,}. Each "
            "row keeps its own, and a blank takes the earliest time or the first value by text. "
            "Check that events.order_col tells the orders apart."
        )
    if timeless := counts["rows_without_time"]:
        account["rows_without_time"] = timeless
        log.info(f"  Rows that have no time, and are used without one: {timeless:,}.")


def items_account(listed: ItemTitles) -> ItemsAccount:
    account = cast(ItemsAccount, {**rows_account(listed.tally), "title_column": listed.column})
    if listed.categories is not None:
        account["category_columns"], account["keyword_columns"] = listed.categories, listed.keywords
    if listed.categories:
        columns = ", ".join(f"'{each}'" for each in listed.categories)
        log.info(f"  Names draw on the items' categories in {columns}. --name-col chooses others.")
    if listed.keywords:
        columns = ", ".join(f"'{each}'" for each in listed.keywords)
        log.info(f"  Names draw on any lists of keywords in {columns}. --name-col chooses others.")
    if listed.name_texts:
        account["name_sketch"] = sketch_names(listed.name_texts)
    if levels := listed.levels:
        account["items_with_level"], values = len(levels.keys), len(levels.values.unique())
        log.info(
            f"  By --item-level, {len(levels.keys):,} items of the catalogue count as {values:,}."
        )
    return account


def corpus_account(events: Events, corpus: Corpus, title_column: str | None) -> EventsAccount:
    account, counts = events_account(events, corpus.counts), corpus.counts
    items, withheld = corpus.sizes.total_items, int(corpus.withheld.sum())
    tokens = corpus.sizes.total_tokens + withheld
    aside = f", of which {withheld:,} are withheld for the gate" if withheld else ""
    log.info(f"  {counts['users']:,} users, {items:,} items, {tokens:,} tokens{aside}.")
    if counts["capped_users"]:
        log.info(f"  Users thinned to events.max_tokens_per_user: {counts['capped_users']:,}.")
    return account | {
        "users": counts["users"],
        "capped_users": counts["capped_users"],
        "items": items,
        "tokens": tokens,
        "withheld_tokens": withheld,
        "title_column": title_column,
    }


def edges_account(graph: Graph, corpus: Corpus) -> EdgesAccount:
    account, items = rows_account(graph.tally), float(graph.is_covered.mean())
    tokens = int(corpus.catalogue.tokens[graph.is_covered].sum()) / corpus.sizes.total_tokens
    log.info(f"Edges: read {account['rows_read']:,} rows and kept {account['rows_kept']:,}.")
    if account["rows_dropped"]:
        log.info("  Rows dropped: %s.", describe(account["rows_dropped"]))
    if not account["rows_kept"]:
        warn("  No edge is of use, so the run goes on without a graph.")
    log.info(f"  The graph covers {items:.1%} of the items, which have {tokens:.1%} of the tokens.")
    return {
        **account,
        "rows_from_items_without_events": graph.tally.counts["cold"],
        "made_from": list(graph.columns),
        "item_coverage": items,
        "token_coverage": tokens,
    }


def require_tokens(events: Events, corpus: Corpus) -> None:
    if not corpus.counts["pairs"]:
        raise no_usable_rows(events.name, dropped_rows(events, corpus.counts)[0])
    if not corpus.sizes.total_items:
        is_rare = corpus.counts["rare_pairs"] == corpus.counts["pairs"]
        if is_rare and events.as_read.min_users_per_item is None:
            raise InputError(
                f"No item of {events.name} has two users, so no tokens are left to train on. Check "
                "--user-col and --item-col, or --set events.min_users_per_item=1."
            )
        cause = "events.min_users_per_item" if is_rare else "events.half_life_days or events.types"
        raise InputError(f"No tokens are left to train on. Loosen {cause}.")


def say_titles(of_items: str | None, of_events: str | None) -> None:
    """Log which columns the titles come from."""
    for column, table, option in (
        (of_items, "items", "--set items.title_col=none"),
        (of_events, "events", "--title-col none"),
    ):
        if column:
            log.info(
                f"  Titles come from the column '{column}' of the {table}. {option} turns that off."
            )
    if not (of_items or of_events):
        log.info("  There are no titles. If the ids are words, give their column as --title-col.")


def require_known_items(
    events: Events, counts: Counter[str], catalogue: Catalogue, gate: GateSettings
) -> None:
    if not counts["users"]:
        raise no_usable_rows(events.name, events.totals.tally.dropped)
    pairs, known = counts["pairs"], counts["pairs"] - counts["unknown_pairs"]
    if gate.enabled and pairs >= _LEAST_PAIRS and known < gate.min_known_share * pairs:
        raise InputError(
            f"The model knows the items of only {known:,} of the {pairs:,} pairs in "
            f"{events.name}, so nearly every user would get best sellers. Its ids are like "
            f"{catalogue.keys[0].as_py()!r}. Check --item-col and --model, or "
            "--set gate.min_known_share=0."
        )


def targets_account(listed: TargetList, wanted: AudienceItems) -> TargetsAccount:
    """Count the targets' rows and items."""
    return {
        **rows_account(listed.tally),
        "items": len(wanted.item_keys),
        "unknown_items": wanted.unknown_items,
        "banned_items": wanted.banned_items,
        "audiences_left_out": wanted.left_out,
    }


def targets_digest(listed: TargetList) -> tuple[str, str]:
    """Return what stands for the targets in a run's fingerprint."""
    both = hashes(listed.audience_keys).tobytes() + hashes(listed.item_keys).tobytes()
    return str(listed.tally.id_type("audience_id")), hashlib.sha256(both).hexdigest()
