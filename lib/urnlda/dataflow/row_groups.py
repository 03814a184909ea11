"""Parquet files that the tasks open themselves, a few row groups at a time."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from urnlda.dataflow.blocks import Blocks, Runner
from urnlda.dataflow.engine import (
    ColumnPath,
    Frame,
    Listing,
    Part,
    SkippedRows,
    UnwantedTimes,
    rows_per_chunk,
)
from urnlda.dataflow.files import Files, LocalFiles
from urnlda.dataflow.frames import SIGNED, field_at, field_names, plain, reading
from urnlda.dataflow.parquet import parquet_reader
from urnlda.dataflow.records import fold, merged_names, own_spelling

_REQUESTS_AT_ONCE = 16
_SPARKS_TYPES = {pa.timestamp("ns"): pa.timestamp("ns", "UTC"), **SIGNED}


_Groups = tuple[Part, list[int]]
"""Some row groups of one file."""


class _StoredColumns(NamedTuple):
    """What files of one schema share."""

    stored: pq.ParquetSchema
    kind: pa.StructType
    places: dict[str, int]  # of the stored columns


def _own_path(kind: pa.DataType, path: ColumnPath) -> ColumnPath:
    """Return a path as a file of this type spells it."""
    own: ColumnPath = ()
    for name in path:
        own = (*own, own_spelling(name, field_names(kind, own)))
    return own


def own_paths(kind: pa.DataType, columns: Mapping[str, ColumnPath]) -> dict[str, ColumnPath]:
    return {name: _own_path(kind, path) for name, path in columns.items()}


def float_parts(files: Files, listing: Listing, column: str) -> list[str]:
    """Return the Parquet files in which a column holds floats."""

    def has_floats(part: Part) -> bool:
        with reading(part.path), files.open(part.path) as stream:
            stored = parquet_reader(stream).schema
        leaves = (each for each in stored if fold(each.path) == fold(column))
        return any(each.physical_type in ("FLOAT", "DOUBLE") for each in leaves)

    return [part.path for part in listing.parts if has_floats(part)]


def _stored_ranges(
    outside: UnwantedTimes, layout: _StoredColumns, name: str
) -> Sequence[tuple[Any, Any]]:
    """Return the unwanted ranges as the column's statistics hold times.

    Spark's INT96 times have none.
    """
    place = layout.places.get(name)
    if place is None or layout.stored.column(place).physical_type == "INT96":
        return ()
    kind = layout.kind.field(name).type

    def stored(day: date) -> int:
        if pa.types.is_date(kind):
            return pa.scalar(day).value
        return pa.scalar(datetime(day.year, day.month, day.day), pa.timestamp(kind.unit)).value

    if pa.types.is_date32(kind) or (pa.types.is_timestamp(kind) and kind.unit != "s"):
        return [(stored(low), stored(high)) for low, high in outside.days]
    if kind in (pa.string(), pa.large_string()):
        return [(low.encode(), high.encode()) for low, high in outside.texts]
    return outside.numbers if pa.types.is_signed_integer(kind) else ()


class ParquetFrame(Frame):
    def __init__(self, runner: Runner, listing: Listing) -> None:
        self._runner, self._files = runner, runner.files(listing.parts[0].path)
        self._listing, self._parts, self._layouts = listing, listing.parts, list[_StoredColumns]()
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as waiting:
            each = map if isinstance(self._files, LocalFiles) else waiting.map
            self._footers = list(each(self._footer, self._parts))
        self._layout_of = list(map(self._layout, self._parts, self._footers))
        self._wanted = [list(range(footer.num_row_groups)) for footer in self._footers]

    def _footer(self, part: Part) -> pq.FileMetaData:
        with reading(part.path), self._files.open(part.path) as stream:
            return parquet_reader(stream).metadata

    def _layout(self, part: Part, footer: pq.FileMetaData) -> _StoredColumns:
        stored = footer.schema
        if found := next((each for each in self._layouts if each.stored.equals(stored)), None):
            return found
        with reading(part.path):
            places = {leaf.path: at for at, leaf in enumerate(stored)}
            kind = pa.struct(stored.to_arrow_schema())
        self._layouts.append(_StoredColumns(stored, kind, places))
        return self._layouts[-1]

    def by_schema(self) -> Iterator[tuple[Listing, pa.StructType]]:
        """Return the files of each schema, with their columns."""
        for layout in self._layouts:
            owners = zip(self._parts, self._layout_of, strict=True)
            parts = [part for part, own in owners if own is layout]
            yield self._listing._replace(parts=parts), layout.kind

    def names(self, inside: ColumnPath = ()) -> list[str]:
        kinds = sorted((each.kind for each in self._layouts), key=str)
        found = merged_names(field_names(kind, _own_path(kind, inside)) for kind in kinds)
        return list(dict.fromkeys([*found, *(() if inside else self._parts[0].partitions)]))

    def skip(self, name: str, outside: UnwantedTimes, ids: Sequence[ColumnPath]) -> SkippedRows:
        ranges = {id(each): _stored_ranges(outside, each, name) for each in self._layouts}
        files = rows = nulls = 0
        for footer, layout, wanted in zip(
            self._footers, self._layout_of, self._wanted, strict=True
        ):
            if not (wanted and (own := ranges[id(layout)])):
                continue
            others = [layout.places[path] for path in map(".".join, ids) if path in layout.places]
            for number in wanted.copy():
                group = footer.row_group(number)
                count = _nulls_if_outside(group, layout.places[name], own, others)
                if count is not None:
                    wanted.remove(number)
                    rows, nulls = rows + group.num_rows, nulls + count
            files += not wanted
        return SkippedRows(files, rows, nulls)

    def scan(self, columns: Mapping[str, ColumnPath]) -> Blocks[pa.Table]:
        sizes = [
            (part, number, rows)
            for part, footer, wanted in zip(self._parts, self._footers, self._wanted, strict=True)
            for number in wanted
            if (rows := footer.row_group(number).num_rows)
        ]
        files, most, total = self._files, rows_per_chunk(self._runner), sum(s[2] for s in sizes)
        per_task = min(most, max(math.ceil(total / self._runner.cores), most // 10))
        tasks: dict[int, dict[str, _Groups]] = {}
        before = 0
        for part, number, rows in sizes:
            task = tasks.setdefault(before // per_task, {})
            task.setdefault(part.path, (part, []))[1].append(number)
            before += rows

        def read(share: list[_Groups]) -> Iterator[pa.Table]:
            for part, numbers in share:
                with reading(part.path), files.open(part.path) as stream:
                    yield from read_groups(stream, part, numbers, columns, most)

        shares = [list(each.values()) for each in tasks.values()] or [[(self._parts[0], [])]]
        return self._runner.blocks(shares).flat_map(lambda share: _joined(read(share), most))


def _nulls_if_outside(
    group: pq.RowGroupMetaData, place: int, ranges: Sequence[tuple[Any, Any]], ids: Sequence[int]
) -> int | None:
    """Count the null times of a row group that can be skipped. Return None if it has to be read."""
    times = group.column(place).statistics
    if not (times and times.has_min_max and times.has_null_count):
        return None
    least, most = times.min_raw, times.max_raw
    if not any(low <= least and most < high for low, high in ranges):
        return None
    others = (group.column(at).statistics for at in ids)
    is_sure = not times.null_count or any(each and each.null_count == 0 for each in others)
    return times.null_count if is_sure else None


def _joined(tables: Iterator[pa.Table], most: int) -> Iterator[pa.Table]:
    """Join small files into one chunk, where their columns are alike."""
    for _, alike in itertools.groupby(tables, lambda table: table.schema):
        held: list[pa.Table] = []
        rows = 0
        for table in alike:
            held, rows = [*held, table], rows + len(table)
            if rows >= most // 2:
                yield pa.concat_tables(held)
                held, rows = [], 0
        if held:
            yield pa.concat_tables(held)


def read_groups(
    stream: IO[bytes], part: Part, groups: list[int], columns: Mapping[str, ColumnPath], most: int
) -> Iterator[pa.Table]:
    """Read some row groups of a file, as chunks of up to twice `most` rows."""
    file = parquet_reader(stream)
    columns = own_paths(pa.struct(file.schema_arrow), columns)
    # Parquet puts levels of its own inside each list.
    patterns = (r"(\.[^.]+)*\.".join(map(re.escape, path)) for path in columns.values())
    is_wanted = re.compile(rf"({'|'.join(patterns)})(\.|$)").match
    leaves, types = [leaf for leaf in file.schema if is_wanted(leaf.path)], _SPARKS_TYPES
    if any(leaf.physical_type == "INT96" for leaf in leaves):
        types = types | {pa.timestamp("us"): pa.timestamp("us", "UTC")}
    paths = [leaf.path for leaf in leaves]
    batches = file.iter_batches(2 * most, groups, paths, use_threads=False)
    found = 0
    for batch in batches if groups else [file.schema_arrow.empty_table()]:
        batch.validate(full=True)
        rows, size = dict(zip(batch.schema.names, batch.columns, strict=True)), batch.num_rows
        for name, value in part.partitions.items():
            rows.setdefault(name, pa.repeat(pa.scalar(value, pa.string()), size))
        chosen = {}
        for name, (top, *rest) in columns.items():
            column = field_at(plain(rows[top]), tuple(rest)) if top in rows else pa.nulls(size)
            chosen[name] = column.cast(types[column.type]) if column.type in types else column
        found += size
        yield pa.table(chosen)
    expected = sum(file.metadata.row_group(at).num_rows for at in groups)
    if found != expected:
        raise OSError(f"it gave {found:,} of its {expected:,} rows")
