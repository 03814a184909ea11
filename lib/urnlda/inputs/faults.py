"""Why a row is left out, how many were, and when that stops the job."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.contracts import MAX_ID_LENGTH
from urnlda.errors import InputError
from urnlda.inputs.columns import without_emails
from urnlda.inputs.layout import wrong_encoding
from urnlda.kernels.arrays import BoolArray, Int32Array, UInt64Array
from urnlda.kernels.keys import mixed
from urnlda.notices import warn
from urnlda.settings import CsvSettings
from urnlda.values.ids import (
    TEXT,
    WHOLE_FLOAT,
    common_type,
    hashes,
    id_texts,
    is_binary,
    is_numeric,
    is_past_floats,
)
from urnlda.values.totals import Totals

Rows = dict[str, pa.Array]
"""A chunk's columns, by our names."""
DropReasons = list[tuple[str, BoolArray]]
"""Each with the rows that it holds for. A row is dropped for the first."""

FAULT, RAW = "_fault", "_raw"
"""Columns from a reader of text: why it could not split a row, and that row as it stood."""
KEPT = "kept"
UNCLOSED_QUOTE = (
    "has a quoted field that seems to swallow the rows after it. If its quotes are plain text, "
    "--set csv.quote=none. If Spark wrote it, --set csv.escape=backslash. If a closed field really "
    "holds such lines, --set csv.trust_quotes=true"
)

_EXAMPLES = 3
_UNREADABLE = ("malformed", "unreadable_time", "unreadable_weight", "unreadable_rating")
_UNREADABLE_SHARE = 0.2
_NOT_WANTED = ("outside_window", "empty_row", "other_event_type", "inside_quotes", "excluded_user")
ROUNDED_FLOATS = (
    "has ids that are floats too large to be exact, so they have been rounded. pandas does that "
    "to whole numbers in a column with a gap. Export that column again as integers or text"
)
_FATAL = {
    "rounded_id": ROUNDED_FLOATS,
    "long_id": f"has an id of more than {MAX_ID_LENGTH} characters. Check its quotes",
    "ambiguous_date": "has dates that may be day-first or month-first. Say which, as in "
    "--set events.date_order=day-first",
    "ambiguous_number": "has numbers whose mark may be decimal or may group thousands. Name the "
    "decimal mark, as in --set csv.decimal=point or --set csv.decimal=comma",
}
_SHOWN = (*_UNREADABLE, *_FATAL, "wrong_encoding")
ROUNDED_ID = r"^-?\d(E|[.,]\d+[Ee])\+\d\d\d?$"
_ID_SHAPES = {"whole": r"^-?\d+$", "pointed": WHOLE_FLOAT, "rounded": ROUNDED_ID}
LEAST_ROWS = 10
"""Fewer odd rows than this say nothing of how a table was written."""
_TWO_SPELLINGS = "both with and without '.0', so one id may count as two. Spell them alike"
_ODD_IDS = {
    ("whole", "pointed"): _TWO_SPELLINGS,
    ("rounded",): "with an exponent: a spreadsheet has rounded them, and different ids have "
    "become one. Export that column again as text",
}
_ODD_ID_SHARE = 0.01  # of the rows. Fewer may be what users typed, such as a search for 2.0.


class Origin(NamedTuple):
    """What checking a table's rows needs to know of the table."""

    name: str
    is_text: bool = False  # it was decoded from bytes
    delimiters: str = ""  # if it is CSV


class Ids(NamedTuple):
    values: pa.Array  # the distinct ids, in their own type
    keys: pa.Array  # and as text
    codes: Int32Array  # (rows,) into those, or -1 where the id is missing

    def per_row(self, values: np.ndarray, missing: object = False) -> np.ndarray:
        """Return, for each row, what `values` has for its id."""
        return np.append(values, np.array(missing, values.dtype))[self.codes]

    def hashes(self) -> UInt64Array:
        return self.per_row(hashes(self.keys), 0)

    def texts(self) -> pa.Array:
        """Return each row's id as text, or null."""
        return self.keys.take(pa.array(self.codes, mask=self.codes < 0))

    def distinct(self, is_wanted: BoolArray) -> pa.Array:
        """Return the distinct ids of some rows, as text."""
        rows = np.bincount(self.codes[is_wanted] + 1, minlength=len(self.keys) + 1)
        return self.keys.filter(rows[1:] > 0)


@dataclass
class Tally(Totals):
    """What became of some rows. It is small, and tallies add up in any order."""

    reasons: Counter[str] = field(default_factory=Counter)  # KEPT is one
    counts: Counter[str] = field(default_factory=Counter)  # of anything else
    examples: dict[str, list[str]] = field(default_factory=dict)
    types: dict[str, set[pa.DataType]] = field(default_factory=dict)  # of each column of ids
    digest: int = 0  # of the content

    def __post_init__(self) -> None:
        self.examples = {name: sorted({*own})[:_EXAMPLES] for name, own in self.examples.items()}
        self.digest %= 2**64

    @property
    def dropped(self) -> dict[str, int]:
        return {reason: count for reason, count in sorted(self.reasons.items()) if reason != KEPT}

    def id_type(self, name: str) -> pa.DataType:
        kind = common_type(self.types.get(name, ()))
        # Where only some parts have floats, the long ids of the others must stay exact.
        is_too_narrow = pa.types.is_floating(kind) and self.counts[f"{name} long"]
        return pa.decimal128(38, 10) if is_too_narrow else kind

    def add_to_digest(self, first: UInt64Array, *columns: np.ndarray | None) -> None:
        """Add rows to the digest, given as a hash and further columns of 64 bits."""
        for column in columns:
            first = first if column is None else mixed(first, column)
        self.digest = (self.digest + int(mixed(first, 0).sum())) % 2**64


def as_mask(values: pa.Array) -> BoolArray:
    return values.fill_null(False).to_numpy(zero_copy_only=False)


def require_flat(column: pa.Array, what: str, origin: Origin, cure: str) -> None:
    if pa.types.is_nested(column.type):
        raise InputError(f"In {origin.name}, {what} is a list or a struct. {cure}")


def read_ids(column: pa.Array, name: str, origin: Origin) -> Ids:
    cure = "Give one number or string in each row, or name a field inside it, as in items.item_id."
    require_flat(column, f"the {name.replace('_', ' ')}", origin, cure)
    distinct = (column.cast(TEXT) if column.type == pa.null() else column).dictionary_encode()
    keys, codes = id_texts(distinct.dictionary), distinct.indices.fill_null(-1).to_numpy()
    if keys.null_count:
        codes = np.where(np.append(as_mask(keys.is_valid()), False)[codes], codes, -1)
    return Ids(distinct.dictionary, keys, codes)


def _has_replacement(column: pa.Array) -> BoolArray:
    is_text = column.type == TEXT
    return as_mask(pc.match_substring(column, "\ufffd")) if is_text else np.zeros(len(column), bool)


def _common_reasons(
    rows: Rows, ids: Mapping[str, Ids], origin: Origin, csv: CsvSettings
) -> DropReasons:
    reasons: DropReasons = []
    if origin.is_text:  # Two ids that were wrongly decoded could become one.
        checked = ids if csv.trust_encoding else rows
        reasons.append(("wrong_encoding", np.any([_has_replacement(rows[n]) for n in checked], 0)))
    faults = rows[FAULT].drop_null().unique().to_pylist() if FAULT in rows else []
    reasons += [(name, as_mask(pc.equal(rows[FAULT], name))) for name in faults]
    for each in ids.values():
        if (is_long := as_mask(pc.greater(pc.utf8_length(each.keys), MAX_ID_LENGTH))).any():
            reasons.append(("long_id", each.per_row(is_long)))
        if pa.types.is_floating(each.values.type):
            reasons.append(("rounded_id", each.per_row(is_past_floats(each.values))))
    return reasons


def _shown(rows: Rows, at: int) -> str:
    if RAW in rows and (raw := rows[RAW][at].as_py()):
        return without_emails(str(raw))[:200]
    cells = (column[at] for name, column in rows.items() if not name.startswith("_"))
    return without_emails(" | ".join(str(cell) if cell.is_valid else "" for cell in cells))[:200]


class Verdicts(NamedTuple):
    """For each row, the reason why it is dropped, or KEPT."""

    names: Sequence[str]  # the last is KEPT
    codes: np.ndarray  # (rows,) into those
    tally: Tally

    def is_one_of(self, *names: str) -> BoolArray:
        return np.array([name in names for name in self.names])[self.codes]


def judge_rows(
    rows: Rows, ids: Mapping[str, Ids], reasons: DropReasons, origin: Origin, csv: CsvSettings
) -> Verdicts:
    """Find each row's first reason, of those that every table shares and then of `reasons`."""
    reasons = [*_common_reasons(rows, ids, origin, csv), *reasons]
    names = [*(name for name, _ in reasons), KEPT]
    codes = np.full(len(reasons[0][1]), len(reasons), np.uint8)
    for code in reversed(range(len(reasons))):
        codes[reasons[code][1]] = code
    tally = Tally(types={name: {rows[name].type} for name in ids if len(ids[name].keys)})
    for code, count in enumerate(np.bincount(codes).tolist()):
        tally.reasons += Counter({names[code]: count})
        if count and names[code] in _SHOWN:
            places = np.flatnonzero(codes == code)[:_EXAMPLES].tolist()
            tally.examples[names[code]] = [_shown(rows, at) for at in places]
    for name, each in ids.items():
        if is_numeric(each.values.type) and is_past_floats(each.values).any():
            tally.counts[f"{name} long"] = 1
        for shape, pattern in _ID_SHAPES.items() if each.values.type == TEXT else ():
            if (is_alike := as_mask(pc.match_substring_regex(each.keys, pattern))).any():
                tally.examples[f"{name} {shape}"] = [pc.min(each.keys.filter(is_alike)).as_py()]
                tally.counts[f"{name} {shape}"] = int(each.per_row(is_alike).sum())
    return Verdicts(names, codes, tally)


def stop_if_unreadable(
    origin: Origin, tally: Tally, csv: CsvSettings, *, needs_sound_ids: bool = False
) -> None:
    """Stop the job if too much is unreadable, or else warn of what is odd about the ids.

    With `needs_sound_ids`, many ids that would join two users or split one also stop it.
    """

    def examples(*reasons: str) -> str:
        found = [row for reason in reasons for row in tally.examples.get(reason, ())]
        return " For example:" * bool(found) + "".join(f"\n  {row!r}" for row in found[:_EXAMPLES])

    counts = tally.reasons
    if "wrong_encoding" in counts:
        more = " If it really has U+FFFD outside its ids, --set csv.trust_encoding=true."
        raise wrong_encoding(origin.name, csv.encoding, more + examples("wrong_encoding"))
    for reason, message in _FATAL.items():
        if reason in counts:
            raise InputError(f"{origin.name} {message}.{examples(reason)}")
    for name, kinds in tally.types.items():
        if len(set(map(is_binary, kinds))) > 1:
            raise InputError(
                f"{origin.name} has {name.removesuffix('_id')} ids that are binary in only some "
                "files, so one id would count as two. Give that column one type."
            )
    unreadable = {reason: counts[reason] for reason in _UNREADABLE if reason in counts}
    considered = sum(rows for reason, rows in counts.items() if reason not in _NOT_WANTED)
    if sum(unreadable.values()) > _UNREADABLE_SHARE * considered:
        fix = "Check the columns' names, and csv.delimiter."
        if 2 * tally.counts["serial_dates"] > sum(unreadable.values()):
            fix = "Its times are a spreadsheet's serial dates: format that column as dates."
        elif 2 * counts["unreadable_weight"] > sum(unreadable.values()):
            fix = "Check the column of weights. If the events need none, give --weight-col none."
        elif 2 * counts["unreadable_rating"] > sum(unreadable.values()):
            fix = (
                "Ratings must be numbers. If these are not the users' own, give --rating-col none."
            )
        elif 2 * counts["unreadable_time"] > sum(unreadable.values()):
            fix = "Check --time-col, or give the times' strptime format as events.time_format."
            if tally.counts["blank time"] > tally.counts["unread_times"]:
                fix = "If only one row of each order has a time, give events.order_col."
        raise InputError(
            f"Too many of the {considered:,} rows of {origin.name} cannot be read "
            f"({describe(unreadable)}). {fix}{examples(*unreadable)}"
        )
    _report_odd_ids(origin, tally, _ODD_ID_SHARE * counts.total() if needs_sound_ids else math.inf)
    if lines := counts["inside_quotes"]:
        warn(
            f"{origin.name} has {lines:,} lines that look like rows, and are inside quotes. "
            "If they are rows, --set csv.quote=none."
        )


def _report_odd_ids(origin: Origin, tally: Tally, most_rows: float) -> None:
    for name, (shapes, fault) in itertools.product(tally.types, _ODD_IDS.items()):
        if not (rows := min(tally.counts[f"{name} {each}"] for each in shapes)):
            continue
        said = f"{origin.name} has {name.removesuffix('_id')} ids {fault}."
        shown = " and ".join(repr(tally.examples[f"{name} {each}"][0]) for each in shapes)
        if rows >= max(most_rows, LEAST_ROWS):
            raise InputError(
                f"{said} If they are right, --set events.trust_ids=true.\n  For example: {shown}"
            )
        warn(f"{said} For example: {shown}.", stored=said)


def describe(counts: Mapping[str, int]) -> str:
    """Describe dropped rows, as in '135,080 no user, 12 outside window'."""
    ordered = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in ordered)
