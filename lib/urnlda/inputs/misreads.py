"""Refusing a log that would not be read as it was meant.

Each refusal names the setting that cures it. That setting's value `none` reads the log as it is.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.errors import InputError
from urnlda.inputs.baskets import likely_separator
from urnlda.inputs.columns import WantedColumn, without_emails
from urnlda.inputs.faults import LEAST_ROWS, ROUNDED_FLOATS, Ids, Origin, Rows, Tally
from urnlda.inputs.sources import Source
from urnlda.kernels.arrays import BoolArray
from urnlda.notices import warn
from urnlda.settings import OFF, EventSettings, type_name
from urnlda.values.ids import TEXT, IdSample, id_texts
from urnlda.values.totals import Groups
from urnlda.values.words import near_miss

Sampler = Callable[[dict[str, WantedColumn]], Source]
"""Opens the start of the log again, with other columns."""

_FIELDS = {"user_id": "user", "time": "time", "type": "event type"}
_NOTABLE_SHARE, _LARGE_SHARE = 0.02, 0.1  # of the rows
_ORDER_NAME = re.compile(r"order|invoice|transaction|receipt|basket|checkout|^name$|^id$", re.I)
_COLUMNS_TRIED, _ROWS_TRIED = 8, 50_000
_MOST_TYPES, _TYPES_SHOWN = 100, 10  # A column with more values holds something else.
_NO_TYPES = "TOO MANY"  # A type's name has no capitals.
_LEAST_ROWS_OF_ITEM = 5
_WORDS_OF_INTEREST = re.compile(
    r"((view|click|add|order|play|listen|stream|watch|read|open|launch|install|download|search"
    r"|select|visit|start|begin|checkout|purchase|complete|place|like|save|share|favou?rite|buy"
    r"|bought|sale|transaction|page|product|item|detail|content|song|to|cart|basket|wishlist)"
    r"(e?d|s)?[\W_]*)+"
)
"""A type of these words alone says that the user wanted the item. Any other may say otherwise."""


class ItemRanges(Groups):
    """For a sample of the items, their `rows`, and the `least` and `most` of some column."""

    @classmethod
    def of(cls, rows: pa.Table, /, **ways: str) -> Self:
        sample = IdSample.of(rows["key"].unique()).keys
        return super().of(rows.filter(pc.is_in(rows["key"], sample)), **ways)

    @classmethod
    def of_rows(cls, items: Ids, column: np.ndarray, is_wanted: BoolArray) -> Self:
        own, ways = column[is_wanted], {"rows": "sum", "least": "min", "most": "max"}
        rows = [items.codes[is_wanted], np.ones(len(own), np.int64), own, own]
        table = Groups.of(pa.table(rows, ["key", *ways]), **ways).table
        return cls.of(table.set_column(0, "key", items.keys.take(table["key"])), **ways)


def count_types(types: pa.Array | None, is_taken: BoolArray) -> Counter[str]:
    """Count the rows of each type of event, in a column that may hold those."""
    if types is None or pa.types.is_nested(types.type):
        return Counter()
    names, rows = pc.value_counts(types.filter(is_taken)).flatten()
    if len(names) > _MOST_TYPES:
        return Counter([_NO_TYPES])
    found = zip(id_texts(names).to_pylist(), rows.to_pylist(), strict=True)
    return sum((Counter({type_name(name or ""): count}) for name, count in found), Counter())


def require_exact_ids(source: Source, tally: Tally) -> None:
    """Refuse ids that floats have rounded by the name of their file, where that can be told."""
    for name in ("user_id", "item_id") if tally.reasons["rounded_id"] else ():
        if parts := source.float_parts(source.columns[name]):
            others = f" So may {len(parts) - 1:,} more files." * (len(parts) > 1)
            raise InputError(f"{parts[0]} {ROUNDED_FLOATS}.{others}")


def require_types(source: Source, types: Counter[str]) -> None:
    """Refuse a log with several types of event, some of which may be refunds or dislikes."""
    wanted = [name for name in types if not name or _WORDS_OF_INTEREST.fullmatch(name)]
    if _NO_TYPES in types or not 1 < len(types) <= _MOST_TYPES or len(wanted) == len(types):
        return
    ordered = sorted(types.items(), key=lambda each: (-each[1], each[0]))[:_TYPES_SHOWN]
    counts = ", ".join(f"{rows:,} {without_emails(name)[:40]!r}" for name, rows in ordered)
    kept = [_for_a_shell(f"events.types.{name}") for name in sorted(wanted) if name][:_TYPES_SHOWN]
    example = " ".join(f"--set {each}=1" for each in kept or ["events.types.TYPE"])
    raise InputError(
        f"The column '{source.columns['untyped']}' of {source.origin.name} has {len(types)} types "
        f"of event, and each would count as interest in the item: {counts}. Name those to keep, "
        f"as in {example}, or give --event-col none to keep all. A type of weight -1 is a dislike."
    )


def require_weights_of_events(source: Source, weighed: ItemRanges) -> None:
    """Refuse a column that is only called `weight`, if some items never have one."""
    rows = weighed["rows"]
    lost = rows[~weighed["most"] & (rows >= _LEAST_ROWS_OF_ITEM)].sum()
    if lost >= max(LEAST_ROWS, _NOTABLE_SHARE * rows.sum()):
        name = source.columns["weight"]
        raise InputError(
            f"The column '{name}' of {source.origin.name} is 0 or empty on every row of some "
            f"items, which would drop {lost / rows.sum():.0%} of the rows. If it is what the item "
            f"weighs, give --weight-col none. If it weighs the events, give --weight-col {name}."
        )


def require_whole_orders(source: Source, sample: Sampler, tally: Tally) -> None:
    """Refuse a log in which many rows lack what another row of their order gives.

    Guests' rows lack a user too, but no column fills those.
    """

    def lack(name: str) -> str:
        table = source.origin.name
        return f"{counts[name] / rows:.0%} of the rows of {table} have no {_FIELDS[name]}."

    rows = tally.reasons.total() - tally.reasons["empty_row"]
    least = max(LEAST_ROWS, _NOTABLE_SHARE * rows)
    counts = {name: tally.counts[f"blank {name}"] for name in _FIELDS}
    gaps = [name for name in sorted(counts, key=counts.__getitem__) if least <= counts[name] < rows]
    if not gaps or not source.unused:
        return
    for name in reversed(gaps):
        if column := _likely_order_column(source, sample, name):
            raise InputError(
                f"{lack(name)} Other rows with the same '{column}' have one. If that column is the "
                f"order, --set events.order_col={_for_a_shell(column)} fills them in. If it is "
                "not, --set events.order_col=none."
            )
    if 2 * counts[gaps[-1]] >= rows:
        warn(
            f"{lack(gaps[-1])} If only one row of each order has it, name the order's column with "
            "events.order_col."
        )


def _for_a_shell(text: str) -> str:
    return text if re.fullmatch(r"[\w.,-]+", text) else f"'{text}'"


def _likely_order_column(source: Source, sample: Sampler, name: str) -> str | None:
    """Find the unused column that would fill most of the blanks, at the start of the log."""
    tried = sorted(source.unused, key=lambda each: not _ORDER_NAME.search(each))[:_COLUMNS_TRIED]
    wanted = {f"other {at}": WantedColumn([each], "", False) for at, each in enumerate(tried)}
    try:
        opened = sample({"field": WantedColumn([source.columns[name]], "", False), **wanted})
        counts = opened.scan(_fillable).reduce(Counter.__add__)
    except InputError:  # A column that the job does not use must not stop it.
        return None
    best = max(range(len(tried)), key=lambda at: counts[f"other {at}"])
    is_order = counts[f"other {best}"] > max(counts["blanks"] / 2, LEAST_ROWS - 1)
    return tried[best] if is_order else None


def _fillable(rows: Rows) -> Counter[str]:
    """Count the blanks, and for each column those whose value there goes with just one field."""
    codes = {
        name: id_texts(column[:_ROWS_TRIED]).cast(TEXT).dictionary_encode().indices.fill_null(-1)
        for name, column in rows.items()
        if not pa.types.is_nested(column.type)
    }
    if "field" not in codes:
        return Counter()
    fields = codes.pop("field").to_numpy().astype(np.int64)
    counts = Counter(blanks=int((fields < 0).sum()))
    for name, column in codes.items():
        groups = column.to_numpy().astype(np.int64)
        pairs = np.unique((groups * _ROWS_TRIED + fields)[(groups >= 0) & (fields >= 0)])
        different = np.bincount(pairs // _ROWS_TRIED, minlength=len(groups) + 1)
        counts[name] = int((different[groups[fields < 0]] == 1).sum())
    return counts


def require_single_items(origin: Origin, some_items: pa.Array) -> None:
    is_record = pc.match_substring_regex(some_items, r'^\s*\{\s*"[^"]*"\s*:')
    if 2 * len(some_items.filter(is_record)) > len(some_items):
        raise InputError(
            f"The item ids of {origin.name} are whole JSON records. Name the field that holds the "
            "id, as in --item-col properties.sku. To keep them, --set events.item_separator=none."
        )
    if separator := likely_separator(some_items):
        raise InputError(
            f"The item ids of {origin.name} look like whole baskets, and each would count as one "
            "item. To keep them whole, --set events.item_separator=none. To split them, "
            f"--set events.item_separator={_for_a_shell(separator)}"
        )


def require_listed_types(origin: Origin, tally: Tally, settings: EventSettings) -> None:
    """Refuse a listed type that the log spells in another way, and warn of one that it lacks."""
    absent = [name for name in settings.types if not tally.counts[f"type {type_name(name)}"]]
    mark = "other type "
    seen = sorted(name.removeprefix(mark) for name in tally.counts if name.startswith(mark))
    if not absent:
        return
    for name in absent:
        if alike := near_miss(type_name(name), seen):
            raise InputError(
                f"{origin.name} has no events of the type {name!r}, and those of the type "
                f"{without_emails(alike)[:40]!r} would be dropped. Correct events.types, or take "
                "that type out of it."
            )
    others = ", ".join(repr(without_emails(name)[:40]) for name in seen[:3])
    warn(
        f"{origin.name} has no events of the type {' or '.join(map(repr, absent))}."
        + f" Among those that events.types does not list: {others}." * bool(others)
    )


_UNREAD_TIMES = {
    "serial_dates": ("is a spreadsheet's serial date", "Format that column as dates."),
    "ambiguous_dates": ("may be day-first or month-first", "Give events.date_order."),
    "unread_times": ("cannot be read", "Give their strptime format as events.time_format."),
}


def require_readable_times(origin: Origin, tally: Tally, settings: EventSettings) -> None:
    """Refuse a log in which many times are there and were not read, and warn of a few."""
    rows = tally.reasons.total() - tally.reasons["empty_row"] - tally.reasons["outside_window"]
    unread = +Counter({name: tally.counts[name] for name in _UNREAD_TIMES})
    is_many = unread.total() >= max(_LARGE_SHARE * rows, LEAST_ROWS)
    for name, count in unread.most_common():
        fault, cure = _UNREAD_TIMES[name]
        said = f"{origin.name} has {count:,} rows whose time {fault}. {cure}"
        found = tally.examples.get("unread times") if name == "unread_times" else None
        example = f"\n  For example: {without_emails(found[0])[:60]!r}" if found else ""
        if is_many and OFF not in (settings.time_format, settings.date_order):
            raise InputError(f"{said} To do without them, --set events.time_format=none.{example}")
        warn(said + example, stored=said)
