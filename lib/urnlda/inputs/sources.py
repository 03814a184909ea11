"""A path, a catalog table or a DataFrame, opened as chunks of the columns that a job wants."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa

from urnlda.dataflow.blocks import Blocks, Result
from urnlda.dataflow.engine import Engine, Frame, Listing, Part, SkippedRows, UnwantedTimes
from urnlda.dataflow.files import Files
from urnlda.dataflow.frames import first_line, plain, reading
from urnlda.dataflow.row_groups import float_parts
from urnlda.errors import InputError
from urnlda.inputs import json_fields, json_lines
from urnlda.inputs.columns import WantedColumn, WantedColumns, find, find_all, leads_into_text
from urnlda.inputs.delimited import read_delimited
from urnlda.inputs.faults import Origin, Rows
from urnlda.inputs.layout import Layout, find_layout, no_rows, wrong_encoding
from urnlda.inputs.listing import (
    Pruner,
    decompressed,
    is_parquet,
    lake_format,
    list_parts,
    require_text,
)
from urnlda.settings import CsvSettings
from urnlda.values.ids import TEXT

Table = Any
"""A path, `table:NAME`, or a DataFrame of Spark, pandas, polars or Arrow."""
_HEAD_BYTES = 65_536
_SAMPLE_BYTES = 256 << 10


class Source(NamedTuple):
    """An opened table, as chunks of the columns that a job wants."""

    origin: Origin
    columns: dict[str, str]  # by our names, those that it has, as it spells them
    chunks: Blocks[pa.Table]
    skipped: SkippedRows = SkippedRows()
    unused: Sequence[str] = ()  # its other columns
    release: Callable[[], object] = tuple  # frees what was kept so as to parse it only once
    float_parts: Callable[[str], Sequence[str]] = lambda _: ()  # the files where a column is floats

    def scan(self, work: Callable[[Rows], Result]) -> Blocks[Result]:
        name, columns = self.origin.name, list(self.columns)

        def checked(chunk: pa.Table) -> Result:
            with reading(name):
                chunk.validate(full=True)
            try:
                return work({each: plain(chunk[each]) for each in chunk.column_names})
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                kinds = ", ".join(f"{ours} is {chunk[ours].type}" for ours in columns)
                raise InputError(
                    f"Cannot use the columns of {name} ({kinds}): {first_line(error)}. "
                    "Cast them to numbers, strings or timestamps."
                ) from None

        return self.chunks.map(checked)


def open_source(
    engine: Engine,
    table: Table,
    role: str,
    wanted: WantedColumns,
    settings: CsvSettings,
    pruner: Pruner | None = None,
    *,
    is_sample: bool = False,
) -> Source:
    """Open a table.

    `role` is what the table is for. Nothing is read through until the chunks are. A sample
    leaves out what is easily left out: every file but the first, and most of a CSV file.
    """
    pruner = pruner or Pruner()
    if not isinstance(table, str | os.PathLike):
        frame = engine.open_frame(table, f"The table of {role}")
        return _from_frame(frame, f"The {role} DataFrame", wanted, None)
    path = os.fspath(table)
    if path.startswith("table:"):
        return _from_table(engine.open_table(path.removeprefix("table:")), path, wanted, pruner)
    files = engine.files(path)
    with reading(path):
        if not (tops := files.matches(path)):
            raise InputError(
                f"There are no {role} at {path}: no such file or folder. Check the path."
            )
        if kind := lake_format(files, tops):
            return _from_table(engine.open_table(tops[0].path, kind), path, wanted, pruner)
        listing = list_parts(files, path, tops, pruner)
        if is_sample:
            listing = listing._replace(parts=listing.parts[:1])
        is_text = not is_parquet(files, listing)
    if not is_text:
        source = _from_frame(engine.open_parquet(listing), path, wanted, pruner.outside)
        return source._replace(float_parts=partial(float_parts, files, listing))
    return _from_text(engine, listing, wanted, settings, is_sample)


def _with_inner_fields(source: Source, wanted: WantedColumns) -> Source:
    """Replace each column of JSON text that a wanted path leads into by that field of its cells."""
    tops = {ours: top for ours, top in source.columns.items() if leads_into_text(wanted[ours], top)}
    if not tops:
        return source
    name, inner = source.origin.name, {ours: wanted[ours] for ours in tops}
    extract = partial(json_fields.extract_from_cells, table=name, wanted=inner, holders=tops)
    extracts = source.chunks.map(extract).cached()
    chunks, spelt, _ = json_fields.chosen(extracts, name, inner)
    return source._replace(columns=source.columns | spelt, chunks=chunks, release=extracts.release)


def _unused(names: Iterable[str], columns: dict[str, str]) -> list[str]:
    used = {each for name in columns.values() for each in (name, name.partition(".")[0])}
    return [name for name in names if name and name not in used]


def _from_table(frame: Frame, name: str, wanted: WantedColumns, pruner: Pruner) -> Source:
    if pruner.column:
        dates = {"dates": WantedColumn([pruner.column], "--set events.partition_col")}
        frame.skip_partitions(find_all(name, frame.names, dates)["dates"][0], pruner.unwanted)
    return _from_frame(frame, name, wanted, pruner.outside)


def _from_frame(
    frame: Frame, name: str, wanted: WantedColumns, outside: UnwantedTimes | None
) -> Source:
    columns, skipped = find_all(name, frame.names, wanted), SkippedRows()
    time = columns.get("time", ())
    if outside and len(time) == 1 and not leads_into_text(wanted["time"], time[0]):
        skipped = frame.skip(time[0], outside, [columns["user_id"], columns["item_id"]])
    spelt = {ours: ".".join(path) for ours, path in columns.items()}
    unused = _unused(frame.names(()), spelt)
    source = Source(Origin(name), spelt, frame.scan(columns), skipped, unused)
    return _with_inner_fields(source, wanted)


def _head(files: Files, part: Part, settings: CsvSettings) -> str:
    with reading(part.path), files.open(part.path) as stream:
        head = decompressed(stream).read(_HEAD_BYTES)
    require_text(part, head)
    text = head.decode(settings.encoding, "replace").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _from_text(
    engine: Engine, listing: Listing, wanted: WantedColumns, settings: CsvSettings, is_sample: bool
) -> Source:
    files = engine.files(listing.tops[0])
    layouts: dict[str, Layout] = {}
    json_parts: list[Part] = []
    for part in listing.parts:
        head = _head(files, part, settings)
        name = listing.name if len(listing.parts) == 1 else part.path
        if json_lines.is_json(head):
            json_parts.append(part)
        elif "\0" in head and json_lines.is_json(head.replace("\0", "").lstrip("\ufffd")):
            raise wrong_encoding(name, settings.encoding)
        elif head.strip() and not json_parts:  # Gzip has a size even with no rows.
            layouts[part.path] = find_layout(head, name, wanted, part.partitions, settings)
    if json_parts and layouts:
        raise InputError(
            f"{json_parts[0].path} is JSON, and {next(iter(layouts))} is CSV. Give one kind."
        )
    if json_parts:
        return _from_json(engine, listing, wanted, settings)
    if not layouts:
        raise no_rows(listing.name)
    listing = listing._replace(parts=[part for part in listing.parts if part.path in layouts])
    found = {
        part.path: _flat_columns(listing.name, layouts[part.path].header, part, wanted)
        for part in listing.parts
    }
    columns = {ours: name for each in found.values() for ours, name in each.items()}

    def read(part: Part, stream: IO[bytes]) -> Iterator[pa.Table]:
        layout, own = layouts[part.path], found[part.path]
        places = {
            ours: layout.header.index(name) for ours, name in own.items() if name in layout.header
        }
        if is_sample:
            stream = io.BytesIO(b"".join(decompressed(stream).readlines(_SAMPLE_BYTES)))
        for chunk in read_delimited(stream, part.path, layout, places, settings):
            for ours in columns.keys() - places:
                value = pa.scalar(part.partitions.get(own.get(ours, "")), TEXT)
                chunk = chunk.append_column(ours, pa.repeat(value, len(chunk)))
            yield chunk

    origin = Origin(listing.name, True, "".join({each.delimiter for each in layouts.values()}))
    unused = _unused(layouts[listing.parts[0].path].header, columns)
    source = Source(origin, columns, engine.scan_files(listing, read), unused=unused)
    return _with_inner_fields(source, wanted)


def _flat_columns(
    table: str, header: tuple[str, ...], part: Part, wanted: WantedColumns
) -> dict[str, str]:
    names = [*header, *(each for each in part.partitions if each not in header)]
    found = {
        ours: find(table, lambda inside: [] if inside else names, column)
        for ours, column in wanted.items()
    }
    return {ours: path[0] for ours, path in found.items() if path}


def _from_json(
    engine: Engine, listing: Listing, wanted: WantedColumns, settings: CsvSettings
) -> Source:
    def read(part: Part, stream: IO[bytes]) -> Iterator[json_fields.Extract]:
        for records in json_lines.read_records(stream, part.path, settings):
            yield json_fields.extract(records, part.path, wanted, part.partitions)

    extracts = engine.scan_files(listing, read).cached()
    chunks, columns, others = json_fields.chosen(extracts, listing.name, wanted)
    origin, unused = Origin(listing.name, True), _unused(others, columns)
    return Source(origin, columns, chunks, unused=unused, release=extracts.release)
