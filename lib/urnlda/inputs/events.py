"""The activity log: each chunk's rows checked, and those that say something of a user kept."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import Engine, SkippedRows
from urnlda.dataflow.records import fold
from urnlda.errors import InputError
from urnlda.inputs import misreads
from urnlda.inputs.baskets import SHARERS, cells_as_rows, lists_as_rows
from urnlda.inputs.columns import WantedColumn, optional
from urnlda.inputs.exclusions import ListMatches
from urnlda.inputs.faults import (
    FAULT,
    KEPT,
    DropReasons,
    Ids,
    Origin,
    Rows,
    Tally,
    as_mask,
    judge_rows,
    read_ids,
    stop_if_unreadable,
)
from urnlda.inputs.items import read_item_keys, read_user_keys
from urnlda.inputs.levels import at_level
from urnlda.inputs.listing import Pruner
from urnlda.inputs.misreads import ItemRanges
from urnlda.inputs.orders import FILLED, IN_CONFLICT, with_orders_filled
from urnlda.inputs.ratings import count_ratings, middle_of_scale, read_ratings, require_users_own
from urnlda.inputs.sources import Source, Table, open_source
from urnlda.inputs.timeline import Timeline
from urnlda.inputs.titles import TitleCounts
from urnlda.inputs.weights import read_values, read_weights
from urnlda.kernels.arrays import BoolArray, Float64Array, Int64Array
from urnlda.model.item_levels import ItemLevels
from urnlda.settings import OFF, EventSettings, Settings, resolve, type_name
from urnlda.values.days import local_day
from urnlda.values.ids import NO_ID, TEXT, IdSample, is_listed
from urnlda.values.pair_sums import EventColumns
from urnlda.values.times import NO_TIME, is_blank, read_times, to_micros
from urnlda.values.totals import Totals, added

log = logging.getLogger(__name__)

# Rows dropped for these reasons still show that their user has met the item, or at least exists.
_ITEM_IS_KNOWN = ("return_ignored", "unreadable_weight", "unreadable_rating")
_USER_IS_KNOWN = ("excluded_item", "no_item", "other_event_type", "placeholder_id")
_TYPE_COLUMNS = ["event", "event_type", "event_name", "action", "action_type", "transaction_type"]
_MOST_OTHER_TYPES = 1000  # of a chunk, that are kept for messages

_MOST_HELD_DAYS, _SPAN_PER_HELD_DAY = 28, 5
_LEAST_TIMED_SHARE = 0.9


class EventRows(NamedTuple):
    """Rows of the log."""

    users: Ids
    items: Ids  # missing where the row only shows that its user exists
    columns: EventColumns


@dataclass
class EventTotals(Totals):
    """What some rows show. Each of the last fields is filled only if the log has its column."""

    tally: Tally
    timeline: Timeline
    item_sample: IdSample
    matches: dict[str, ListMatches]  # by the flag of each list of exclusions
    of_excluded_users: pa.Array  # the distinct items
    untyped: Counter[str]  # the rows of each type of event, where `events.types` is not set
    titles: TitleCounts | None = None
    weighed: ItemRanges | None = None  # of whether a row has a weight
    rated: ItemRanges | None = None
    ratings: Counter[float] = field(default_factory=Counter)  # as `count_ratings` gives them


class EventLog(NamedTuple):
    """A log that has been opened, and not yet read."""

    source: Source
    sample: misreads.Sampler
    excluded: pa.Array | None  # items
    excluded_users: pa.Array | None
    skipped_folders: int
    levels: ItemLevels | None = None

    @property
    def exclusions(self) -> dict[str, pa.Array | None]:
        """The lists of users and of items to leave out, by their flags."""
        return {"exclude-users": self.excluded_users, "exclude-items": self.excluded}


class Events(NamedTuple):
    """A log that has been read and checked, with its totals."""

    name: str
    chunks: Blocks[tuple[EventRows, EventTotals]]
    totals: EventTotals
    skipped_folders: int
    skipped: SkippedRows
    as_read: EventSettings  # with the order of dates and the scale of ratings that the log shows
    excluded_users: pa.Array | None
    liked_from: float | None  # None if the log has no column of ratings


def open_events(
    engine: Engine, table: Table, settings: Settings, trained: EventSettings | None = None
) -> EventLog:
    """Open a log. `trained` is how a model read its own, whose order column this one may lack."""
    own, pruner = settings.events, Pruner(settings.events)
    wanted = {
        "user_id": WantedColumn([own.user_col], "--user-col"),
        "item_id": WantedColumn([own.item_col], "--item-col"),
        "time": optional(own.time_col, ["timestamp"], "--time-col"),
        "weight": optional(own.weight_col, ["weight"], "--weight-col"),
        "value": optional(own.value_col, [], "--value-col"),
        "title": optional(own.title_col, ["title"], "--title-col"),
    }
    taken = {fold(name.partition(".")[0]) for each in wanted.values() for name in each.names}
    wanted["rating"] = optional(own.rating_col, [*{"rating"} - taken], "--rating-col")
    if own.types:
        names = [own.event_col] if own.event_col else _TYPE_COLUMNS
        wanted["type"] = WantedColumn(names, "--event-col")
    elif own.event_col is None:  # It is read only to see whether events.types are needed.
        names = [name for name in _TYPE_COLUMNS if fold(name) not in taken]
        wanted["untyped"] = WantedColumn(names, "--event-col", required=False)
    if own.order_col:
        is_inherited = trained is not None and trained.order_col == own.order_col
        wanted["order"] = WantedColumn([own.order_col], "--set events.order_col", not is_inherited)
    opened = partial(open_source, engine, table, "events")
    source = opened(wanted, settings.csv, pruner)
    if _needs_times(own) and "time" not in source.columns:
        raise InputError(
            f"A window or decay needs times, and {source.origin.name} has no column 'timestamp'. "
            "Name one with --time-col."
        )
    excluded = users = None
    if own.exclude_items:
        excluded = read_item_keys(engine, own.exclude_items, "excluded items", settings)
    if own.exclude_users:
        users = read_user_keys(engine, own.exclude_users, "excluded users", settings)

    def sample(columns: dict[str, WantedColumn]) -> Source:
        ids = {name: wanted[name] for name in ("user_id", "item_id")}  # They show the header.
        return opened(ids | columns, settings.csv, Pruner(own), is_sample=True)

    return EventLog(source, sample, excluded, users, pruner.skipped)


def read_events(events: EventLog, settings: Settings) -> Events:
    """Read the log in one pass, and stop the job if too little of it can be read."""
    source, origin = events.source, events.source.origin
    lists = source.chunks.runner.share((events.excluded, events.levels, events.excluded_users))
    with with_orders_filled(source, settings.events) as whole:
        chunks = whole.scan(lambda rows: _checked(rows, origin, settings, *lists.value)).cached()
        totals = chunks.map(lambda chunk: chunk[1]).reduce(EventTotals.__add__)
    orders = [each for each in ("day-first", "month-first") if totals.tally.counts[each]]
    if totals.tally.counts["ambiguous_dates"] and len(orders) == 1:
        log.info("Reading dates %s, the only way in which all of them can be.", orders[0])
        chunks.release()
        return read_events(events, resolve(settings, {"events.date_order": orders[0]}))
    source.release()
    skipped = source.skipped
    totals.tally.reasons += Counter(
        outside_window=skipped.rows - skipped.null_times, unreadable_time=skipped.null_times
    )
    totals.tally.counts["blank time"] += skipped.null_times
    _require_rightly_read(events, totals, settings)
    order = orders[0] if len(orders) == 1 else settings.events.date_order
    liked_from = settings.events.liked_from
    if liked_from is None and totals.ratings:
        liked_from = middle_of_scale(totals.ratings, source.columns["rating"], origin)
        if settings.events.rating_col is None and totals.rated:
            require_users_own(totals.rated, liked_from, source.columns["rating"], origin)
    as_read = settings.events.model_copy(update={"date_order": order, "liked_from": liked_from})
    return Events(
        origin.name,
        chunks,
        totals,
        events.skipped_folders,
        skipped,
        as_read,
        events.excluded_users,
        liked_from if "rating" in source.columns else None,
    )


def _require_rightly_read(events: EventLog, totals: EventTotals, settings: Settings) -> None:
    source, origin, tally, own = events.source, events.source.origin, totals.tally, settings.events
    if "order" not in source.columns and own.order_col != OFF:
        misreads.require_whole_orders(source, events.sample, tally)
    if totals.weighed:
        misreads.require_weights_of_events(source, totals.weighed)
    misreads.require_exact_ids(source, tally)
    stop_if_unreadable(origin, tally, settings.csv, needs_sound_ids=not own.trust_ids)
    misreads.require_types(source, totals.untyped)
    misreads.require_listed_types(origin, tally, own)
    misreads.require_readable_times(origin, tally, own)
    if own.item_separator is None:
        misreads.require_single_items(origin, totals.item_sample.keys)
    for flag, matches in totals.matches.items():
        matches.require_same_spelling(events.exclusions[flag], f"--{flag}", origin.name)


def _needs_times(settings: EventSettings) -> bool:
    return bool(settings.since or settings.until or settings.half_life_days)


def _times(
    rows: Rows, is_empty: BoolArray, settings: EventSettings
) -> tuple[Int64Array | None, DropReasons, Tally]:
    if "time" not in rows:
        return None, [], Tally()
    micros, is_ambiguous, is_serial, orders = read_times(rows["time"], settings)
    counts = orders + Counter(ambiguous_dates=is_ambiguous.sum(), serial_dates=is_serial.sum())
    tally = Tally(counts=counts)
    if (lacks_time := (micros == NO_TIME) & ~is_empty & ~is_ambiguous & ~is_serial).any():
        if FAULT in rows:
            lacks_time &= as_mask(rows[FAULT].is_null())
        lacking = rows["time"].filter(lacks_time)
        unread = lacking.filter(~is_blank(lacking))
        counts.update({"blank time": len(lacking) - len(unread), "unread_times": len(unread)})
        if len(unread):
            example = pc.min(unread) if unread.type == TEXT else unread[0]
            tally.examples["unread times"] = [str(example)]
    if not _needs_times(settings):
        return micros, [], tally
    reasons = [("ambiguous_date", is_ambiguous), ("unreadable_time", micros == NO_TIME)]
    if settings.since:
        reasons.append(("outside_window", micros < to_micros(settings.instant(settings.since))))
    if settings.until:
        reasons.append(("outside_window", micros >= to_micros(settings.instant(settings.until))))
    return micros, reasons, tally


def _type_weights(
    rows: Rows, origin: Origin, settings: EventSettings
) -> tuple[Float64Array | None, Tally]:
    """Return each row's weight by its type, or 0 for a type that is left out.

    The tally has the types that were seen.
    """
    if "type" not in rows:
        return None, Tally()
    types, known = read_ids(rows["type"], "event type", origin), settings.type_weights
    names = [key and type_name(key) for key in types.keys.to_pylist()]
    others = sorted({name for name in names if name} - known.keys())[:_MOST_OTHER_TYPES]
    seen = Tally(counts=Counter(f"type {name}" for name in names if name in known))
    seen.counts.update(f"other type {name}" for name in others)
    seen.counts["blank type"] = int((types.codes < 0).sum())
    weights = settings.weights_of_types(name or "" for name in names)
    return types.per_row(np.array(weights), 0), seen


def _checked(
    rows: Rows,
    origin: Origin,
    settings: Settings,
    excluded: pa.Array | None,
    levels: ItemLevels | None,
    excluded_users: pa.Array | None,
) -> tuple[EventRows, EventTotals]:
    own = settings.events
    counts = Counter[str]()
    if FILLED in rows:
        counts["rows_filled_from_order"] = int(as_mask(rows[FILLED]).sum())
        counts["orders_in_conflict"] = int(as_mask(rows[IN_CONFLICT]).sum())
    rows, counts["baskets_split"] = cells_as_rows(lists_as_rows(rows), own.item_separator)
    ids = {name: read_ids(rows[name], name, origin) for name in ("user_id", "item_id")}
    users, items = ids.values()
    ratings = weights = values = None
    no_user, no_item = users.codes < 0, items.codes < 0
    micros, time_reasons, times_seen = _times(rows, no_user & no_item, own)
    type_weights, types_seen = _type_weights(rows, origin, own)
    # The window comes first, so that what else is dropped speaks of this window alone.
    reasons = [("empty_row", no_user & no_item), *time_reasons]
    compared = []  # each list of exclusions, with its flag and the ids that it is held against
    if excluded_users is not None:  # This comes before every reason that keeps a row's user.
        reasons.append(("excluded_user", _is_listed(users, excluded_users)))
        compared.append(("exclude-users", users, excluded_users))
    if type_weights is not None:
        reasons.append(("other_event_type", type_weights == 0))
    reasons += [("no_user", no_user), ("no_item", no_item)]
    if "rating" in rows:
        ratings, rating_reasons = read_ratings(rows["rating"], origin, settings.csv.decimal)
        reasons += rating_reasons
    if "weight" in rows:
        weights, weight_reasons = read_weights(rows["weight"], origin, settings.csv.decimal)
        if type_weights is not None:  # A dislike needs no weight.
            weights[type_weights < 0] = 0
            weight_reasons = [(why, mask & (type_weights > 0)) for why, mask in weight_reasons]
        reasons += [*weight_reasons, ("return_ignored", (weights < 0) & (own.returns == "ignore"))]
    if "value" in rows:
        values, value_reasons = read_values(rows["value"], origin, settings.csv.decimal)
        values = values / rows[SHARERS].to_numpy() if SHARERS in rows else values
        reasons += value_reasons
    trained, is_excluded = at_level(items, levels), np.zeros(len(no_item), bool)
    if excluded is not None:  # An item is left out under its own id, or under its level's.
        for each in (items, trained) if levels else (items,):
            is_excluded |= _is_listed(each, excluded)
            compared.append(("exclude-items", each, excluded))
    is_no_one = _is_placeholder(users, own.exclude_users, own)
    is_placeholder = is_no_one | _is_placeholder(items, own.exclude_items, own)
    reasons += [("excluded_item", is_excluded), ("placeholder_id", is_placeholder)]
    types = rows.pop("untyped", None)
    verdicts = judge_rows(rows, ids, reasons, origin, settings.csv)

    is_counted, tally = verdicts.is_one_of(KEPT), verdicts.tally + types_seen + times_seen
    has_item = verdicts.is_one_of(KEPT, *_ITEM_IS_KNOWN) & ~is_excluded & ~is_placeholder
    has_user = verdicts.is_one_of(KEPT, *_ITEM_IS_KNOWN, *_USER_IS_KNOWN) & ~no_user & ~is_no_one
    some = np.flatnonzero(has_user)
    chosen: slice | Int64Array = slice(None) if len(some) == len(no_user) else some
    columns = EventColumns(
        is_counted,
        None if weights is None else np.where(is_counted, weights, 0),
        micros,
        type_weights,
        None if values is None else np.where(is_counted, np.nan_to_num(values), 0),
        ratings,
    )
    kept = EventRows(
        users._replace(codes=users.codes[chosen]),
        trained._replace(codes=np.where(has_item, trained.codes, -1)[chosen]),
        columns.take(chosen),
    )
    if values is not None:
        counts["rows_without_value"] = int((is_counted & np.isnan(values)).sum())
    if micros is not None:
        counts["rows_without_time"] = int((is_counted & (micros == NO_TIME)).sum())
    counts["blank user_id"] = int((no_user & ~no_item).sum())
    if levels and "item_id" in tally.types:
        tally.types["item_id"].add(levels.kind)
    tally.counts += counts + Counter(most_tokens=_most_tokens(kept.users, kept.columns, own))
    tally.add_to_digest(kept.users.hashes(), kept.items.hashes(), *kept.columns[1:])
    # Rows outside the window have no say, since some engines skip them unread.
    is_inside, matches = ~verdicts.is_one_of("outside_window"), dict[str, ListMatches]()
    for flag, each, listed in compared:
        found = ListMatches.of(each.distinct(is_inside), each.values.type, listed)
        matches[flag] = added(matches.get(flag), found)
    totals = EventTotals(
        tally,
        Timeline.of(None if micros is None else micros[is_counted]),
        IdSample.of(items.keys),
        matches,
        trained.distinct(verdicts.is_one_of("excluded_user")),
        misreads.count_types(types, has_item if weights is None else has_item & (weights > 0)),
    )
    if "title" in rows:
        totals.titles = TitleCounts.of_rows(items, rows["title"], is_counted, users)
    if weights is not None and own.weight_col is None:
        totals.weighed = ItemRanges.of_rows(items, abs(weights) > 0, has_item)
    if ratings is not None:
        totals.ratings = count_ratings(ratings[has_item])
        totals.rated = ItemRanges.of_rows(items, ratings, has_item & ~np.isnan(ratings))
    return kept, totals


def _is_listed(ids: Ids, listed: pa.Array) -> BoolArray:
    return ids.per_row(is_listed(ids.keys, listed, ids.values.type))


def _is_placeholder(ids: Ids, exclusions: str | None, settings: EventSettings) -> BoolArray:
    """Tell which rows have an id that a program wrote for a missing one, such as `(not set)`."""
    if ids.values.type != TEXT or exclusions == OFF or settings.trust_ids:
        return np.zeros(len(ids.codes), bool)
    return ids.per_row(as_mask(pc.match_substring_regex(ids.keys, NO_ID, ignore_case=True)))


def _most_tokens(users: Ids, rows: EventColumns, settings: EventSettings) -> int:
    """Return what these rows would give if no pair were repeated, and at least one for each."""
    if rows.type_weights is None and (rows.weights is None or settings.repeats == "binary"):
        return int(rows.is_counted.sum())
    tokens = rows.is_counted.astype(float)
    if rows.weights is not None and settings.repeats != "binary":
        sizes = rows.weights.clip(1, settings.max_tokens_per_user)
        tokens *= sizes if settings.repeats == "count" else 1 + np.log2(sizes)
    if rows.type_weights is not None:
        tokens *= rows.type_weights.clip(1)
    capped = np.bincount(users.codes, tokens).clip(max=settings.max_tokens_per_user)
    return int(np.maximum(capped, np.bincount(users.codes, rows.is_counted)).sum())


class Calendar(NamedTuple):
    """The span of a log that has times, in days."""

    last_day: int
    span: int
    cut: int | None  # the last day before those that a ranking can be learnt on


def calendar_of(events: Events, settings: Settings) -> Calendar | None:
    timeline = events.totals.timeline
    if (end := timeline.end()) is None:
        return None
    first, last = (local_day(at, settings.events.timezone) for at in (timeline.start(), end))
    held = min(_MOST_HELD_DAYS, (last - first + 1) // _SPAN_PER_HELD_DAY)
    is_timed = timeline.rows.sum() >= _LEAST_TIMED_SHARE * events.totals.tally.reasons[KEPT]
    has_cut = held > 0 and is_timed and settings.recommend.is_learnt
    return Calendar(last, last - first + 1, last - held if has_cut else None)
