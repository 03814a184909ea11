"""Warnings about a log that is not read as it was meant. Each names the setting that cures it."""

import logging
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from urnlda.errors import InputError
from urnlda.inputs.baskets import likely_separator
from urnlda.inputs.columns import Wanted, without_emails
from urnlda.inputs.faults import Origin, Rows, Tally
from urnlda.inputs.sources import Source
from urnlda.settings import EventSettings, type_name
from urnlda.values.ids import TEXT, id_texts

log = logging.getLogger(__name__)

Sampler = Callable[[dict[str, Wanted]], Source]
"""Opens the start of the log again, with other columns."""

_FIELDS = {"user_id": "user", "time": "time", "type": "event type"}
_LEAST_BLANKS, _BLANK_SHARE_TO_LOOK, _BLANK_SHARE_TO_WARN = 10, 0.1, 0.5
_ORDER_NAME = re.compile(r"order|invoice|transaction|receipt|basket|checkout|^name$|^id$", re.I)
_COLUMNS_TRIED, _ROWS_TRIED = 8, 50_000


def warn_of_blanks(source: Source, sample: Sampler, tally: Tally) -> None:
    """Warn where many rows lack what another row of their order may give.

    Guests' rows lack a user too, so a minority is only warned of if some column would fill them.
    """

    def lack(name: str) -> str:
        table = source.origin.name
        return f"{counts[name] / rows:.0%} of the rows of {table} have no {_FIELDS[name]}."

    rows = tally.reasons.total() - tally.reasons["empty_row"]
    least = max(_LEAST_BLANKS, _BLANK_SHARE_TO_LOOK * rows)
    counts = {name: tally.counts[f"blank {name}"] for name in _FIELDS}
    gaps = sorted(
        (name for name in _FIELDS if least <= counts[name] < rows), key=counts.__getitem__
    )
    if not gaps or not source.unused or "order" in source.columns:
        return
    for name in reversed(gaps):
        if column := _likely_order_column(source, sample, name):
            log.warning(
                f"{lack(name)} Other rows with the same '{column}' have one. If that column is the "
                f"order, --set events.order_col={_for_a_shell(column)} fills them in."
            )
            return
    if counts[gaps[-1]] >= _BLANK_SHARE_TO_WARN * rows:
        log.warning(
            f"{lack(gaps[-1])} If only one row of each order has it, name the order's column with "
            "events.order_col."
        )


def _for_a_shell(text: str) -> str:
    return text if re.fullmatch(r"[\w.,-]+", text) else f"'{text}'"


def _likely_order_column(source: Source, sample: Sampler, name: str) -> str | None:
    """Find the unused column that would fill most of the blanks, at the start of the log."""
    tried = sorted(source.unused, key=lambda each: not _ORDER_NAME.search(each))[:_COLUMNS_TRIED]
    wanted = {f"other {at}": Wanted([each], "", False) for at, each in enumerate(tried)}
    try:
        opened = sample({"field": Wanted([source.columns[name]], "", False), **wanted})
        counts = opened.scan(_fillable).reduce(Counter.__add__)
    except InputError:  # A column that the job does not use must not stop it.
        return None
    best = max(range(len(tried)), key=lambda at: counts[f"other {at}"])
    return tried[best] if counts[f"other {best}"] > counts["blanks"] / 2 else None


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


def warn_of_baskets(origin: Origin, some_items: pa.Array) -> None:
    if separator := likely_separator(some_items):
        log.warning(
            f"The item ids of {origin.name} look like whole baskets, and each counts as one item. "
            f"To split them, --set events.item_separator={_for_a_shell(separator)}"
        )


def warn_of_absent_types(origin: Origin, tally: Tally, settings: EventSettings) -> None:
    if absent := [name for name in settings.types if not tally.counts[f"type {type_name(name)}"]]:
        seen = tally.examples.get("other types", [])[:3]
        others = ", ".join(repr(without_emails(name)[:40]) for name in seen)
        log.warning(
            f"{origin.name} has no events of the type {' or '.join(map(repr, absent))}."
            + f" Among those that events.types does not list: {others}." * bool(others)
        )


def warn_of_times(origin: Origin, tally: Tally) -> None:
    """Warn of each kind of time that is there, and was not read."""
    if tally.counts["serial_dates"]:
        log.warning(
            f"{origin.name} has times that look like a spreadsheet's serial dates, and are not "
            "read. Format that column as dates."
        )
    if tally.counts["ambiguous_dates"]:
        log.warning(
            f"{origin.name} has dates that may be day-first or month-first, so those rows count as "
            "having no time. Give events.date_order."
        )
    if unread := tally.counts["unread_times"]:
        said = f"{origin.name} has {unread:,} rows whose time cannot be read"
        cure = "Give their strptime format as events.time_format."
        example = without_emails(tally.examples["unread times"][0])[:60]
        log.warning(f"{said}, such as {example!r}. {cure}", extra={"stored": f"{said}. {cure}"})
