"""Columns from the fields of JSON records, whether those are a file's or a column's cells.

Only the last record shows which fields there are. So one pass keeps every field that may be
wanted, and the columns are chosen afterwards.
"""

import itertools
from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import pyarrow as pa

from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.frames import plain
from urnlda.dataflow.records import as_column, merged_names, names_at, opened, values_at
from urnlda.inputs.columns import WantedColumns, find_name, no_column, with_fields
from urnlda.inputs.faults import FAULT, RAW, Rows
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
    """What has been taken from a chunk of records."""

    columns: Rows  # by the names that were looked for
    others: Rows  # the columns that the chunk has in any case
    fields: Fields


def extract(
    records: Iterable[Any], table: str, wanted: WantedColumns, defaults: Mapping[str, str | None]
) -> Extract:
    """Take from records each field that may be wanted, and FAULT and RAW for what is no record."""
    values: dict[str, list[Any]] = {name: [] for each in wanted.values() for name in each.names}
    broken: list[str | None] = []
    found, seen, left = {}, list[str](), iter(records)
    while some := list(itertools.islice(left, _RECORDS_HELD)):
        broken += [None if isinstance(each, dict) else str(each).strip() for each in some]
        whole = [each if isinstance(each, dict) else {} for each in some]
        whole = [{**defaults, **each} for each in whole] if defaults else whole
        fields = cache(partial(names_at, whole))
        seen = seen or with_fields(fields)
        for name in values:
            if path := find_name(table, fields, name):
                found[name] = ".".join(path)
            values[name] += values_at(whole, path) if path else [None] * len(whole)
    columns = {name: _compact(as_column(values[name])) for name in found}
    faults = pa.array([None if each is None else "malformed" for each in broken], TEXT)
    others = {FAULT: _compact(faults), RAW: _compact(as_column(broken).cast(TEXT))}
    return Extract(columns, others, Fields(found, seen))


def extract_from_cells(
    chunk: pa.Table, table: str, wanted: WantedColumns, holders: Mapping[str, str]
) -> Extract:
    """Take the wanted fields from columns of JSON text. `holders` has those, by our names."""
    cells = {top: plain(chunk[ours]) for ours, top in holders.items()}
    rows = zip(*(map(opened, each.to_pylist()) for each in cells.values()), strict=True)
    found = extract((dict(zip(cells, row, strict=True)) for row in rows), table, wanted, {})
    others = {name: chunk[name] for name in chunk.column_names}
    return found._replace(others=others | dict.fromkeys(holders, pa.nulls(len(chunk))))


def _compact(column: pa.Array) -> pa.Array:
    return column.dictionary_encode() if column.type in (TEXT, pa.string()) else column


def chosen(
    extracts: Blocks[Extract], table: str, wanted: WantedColumns
) -> tuple[Blocks[pa.Table], dict[str, str], list[str]]:
    """Return the wanted columns' chunks, their spellings, and the names of the records' fields."""
    fields = extracts.map(lambda each: each.fields).reduce(Fields.merged)
    names = {}
    for ours, column in wanted.items():
        if name := next((each for each in column.names if each in fields.found), None):
            names[ours] = name
        elif column.required:
            raise no_column(table, column, fields.names)

    def as_chunk(each: Extract) -> pa.Table:
        absent = pa.nulls(len(next(iter(each.others.values()))))
        own = {ours: plain(each.columns.get(name, absent)) for ours, name in names.items()}
        return pa.table(each.others | own)

    spelt = {ours: fields.found[name] for ours, name in names.items()}
    return extracts.map(as_chunk), spelt, [name for name in fields.names if "." not in name]
