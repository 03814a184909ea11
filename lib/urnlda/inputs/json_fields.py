"""Columns from the fields of JSON records, whether those are a file's or a column's cells.

Only the last record shows which fields there are. So one pass keeps every field that may be
wanted, and the columns are chosen afterwards.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import pyarrow as pa

from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.frames import plain
from urnlda.dataflow.records import as_column, merged_names, names_at, opened, values_at
from urnlda.inputs.columns import WantedColumn, find_name, no_column, with_fields
from urnlda.inputs.faults import FAULT, RAW
from urnlda.values.ids import TEXT

_RECORDS_HELD = 500
_MOST_NAMES = 1000  # Past that, a record's keys are data and not names.


class Fields(NamedTuple):
    """What some records have. Fields add up in any order."""

    found: dict[str, str]  # how they spell each name that was looked for
    names: list[str]  # those of the first records, with the fields inside them, for messages

    def merged(self, other: "Fields") -> "Fields":
        pairs = sorted([*self.found.items(), *other.found.items()])
        names = merged_names(sorted([self.names, other.names]))
        return Fields(dict(pairs), names[:_MOST_NAMES])


class Extract(NamedTuple):
    """A chunk's columns, by the names that were looked for."""

    columns: pa.Table
    fields: Fields


def extract(
    records: Iterable[Any], table: str, names: Sequence[str], defaults: Mapping[str, str | None]
) -> Extract:
    """Take from records the fields of these names, and FAULT and RAW for what is no record."""
    values: dict[str, list[Any]] = {name: [] for name in names}
    broken: list[str | None] = []
    found, seen, left = {}, list[str](), iter(records)
    while some := list(itertools.islice(left, _RECORDS_HELD)):
        broken += [None if isinstance(each, dict) else str(each).strip() for each in some]
        whole = [each if isinstance(each, dict) else {} for each in some]
        whole = [{**defaults, **each} for each in whole] if defaults else whole
        fields = cache(partial(names_at, whole))
        seen = seen or with_fields(fields)
        for name in names:
            if path := find_name(table, fields, name):
                found[name] = ".".join(path)
            values[name] += values_at(whole, path) if path else [None] * len(whole)
    columns = {name: _compact(as_column(values[name])) for name in found}
    faults = pa.array([None if each is None else "malformed" for each in broken], TEXT)
    columns |= {FAULT: _compact(faults), RAW: _compact(as_column(broken).cast(TEXT))}
    return Extract(pa.table(columns), Fields(found, seen))


def _compact(column: pa.Array) -> pa.Array:
    return column.dictionary_encode() if column.type in (TEXT, pa.string()) else column


def _column(chunk: pa.Table, name: str) -> pa.Array:
    return plain(chunk[name]) if name in chunk.column_names else pa.nulls(len(chunk))


def chosen(
    extracts: Blocks[Extract], table: str, wanted: Mapping[str, WantedColumn]
) -> tuple[Blocks[pa.Table], dict[str, str], list[str]]:
    """Return the wanted columns' chunks, their spellings, and the names of the records' fields."""
    fields = extracts.map(lambda each: each.fields).reduce(Fields.merged)
    names = {}
    for ours, column in wanted.items():
        if name := next((each for each in column.names if each in fields.found), None):
            names[ours] = name
        elif column.required:
            raise no_column(table, column, fields.names)
    kept = names | {FAULT: FAULT, RAW: RAW}
    chunks = extracts.map(
        lambda each: pa.table({ours: _column(each.columns, name) for ours, name in kept.items()})
    )
    spelt = {ours: fields.found[name] for ours, name in names.items()}
    return chunks, spelt, [name for name in fields.names if "." not in name]


def from_cells(
    chunks: Blocks[pa.Table],
    table: str,
    inner: Mapping[str, tuple[str, str]],
    wanted: Mapping[str, WantedColumn],
) -> tuple[Blocks[pa.Table], Callable[[], None]]:
    """Replace columns of JSON text by a field of each cell, and say how to free the result.

    `inner` has, by our name for a column, the table's name for it and the field's.
    """

    def replaced(chunk: pa.Table) -> Extract:
        fields = Fields({}, [])
        for top in sorted({top for top, _ in inner.values()}):
            names = {ours: f"{top}.{rest}" for ours, (own, rest) in inner.items() if own == top}
            cells = plain(chunk[next(iter(names))]).to_pylist()
            records = ({top: opened(cell)} for cell in cells)
            found = extract(records, table, sorted(set(names.values())), {})
            fields = fields.merged(found.fields)
            for ours, name in names.items():
                place = chunk.column_names.index(ours)
                chunk = chunk.set_column(place, ours, _column(found.columns, name))
        return Extract(chunk, fields)

    extracts = chunks.map(replaced).cached()
    fields = extracts.map(lambda each: each.fields).reduce(Fields.merged)
    for ours, path in inner.items():
        if ".".join(path) not in fields.found:
            raise no_column(table, wanted[ours], fields.names)
    return extracts.map(lambda each: each.columns), extracts.release
