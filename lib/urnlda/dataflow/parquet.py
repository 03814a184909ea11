"""Folders of Parquet, written so that Spark, pandas, polars and DuckDB all read the same types."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from urnlda.dataflow.blocks import Block, Blocks, TableRows, add_totals
from urnlda.dataflow.files import Files
from urnlda.errors import PlatformError

SUCCESS = "_SUCCESS"


def parquet_writer(sink: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    repeats = [
        field.name
        for field in schema
        if not (pa.types.is_floating(field.type) or field.name in ("user_id", "item_key"))
    ]
    return pq.ParquetWriter(
        sink,
        schema,
        use_dictionary=repeats,
        write_statistics=[name for name in schema.names if name.endswith("_id")],
        store_schema=False,  # Else a column of a few repeated texts would come back as categories.
        write_page_checksum=True,
    )


def parquet_reader(source: IO[bytes]) -> pq.ParquetFile:
    """Open a Parquet file. Every read goes through here, and then passes `use_threads=False`.

    A thread of Arrow's that still holds Python's bytes when the interpreter exits aborts the
    process, so nothing is read ahead.
    """
    return pq.ParquetFile(
        source,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # As nanoseconds, the year 9999 would wrap around.
    )


def write_tables(
    blocks: Blocks[Block], files: Files, folder: str, work: Callable[[Block], Iterable[TableRows]]
) -> Any:
    """Carry out `Blocks.write`, where every task can reach `files`."""
    parts = blocks.enumerated().map(lambda each: _write_part(files, folder, each[0], work(each[1])))
    written, totals = parts.reduce(add_parts)
    for name in {name for name, _ in written}:
        found = {(name, entry.name) for entry in files.entries(f"{folder}/{name}")}
        if any(each[0] == name for each in written - found):
            raise PlatformError(
                f"A task wrote to a {folder} that the driver does not see. Put --output on HDFS, "
                "an object store or a disk that every host has mounted."
            )
        files.write(f"{folder}/{name}/{SUCCESS}", b"")  # For the readers that wait for it.
    return totals


def _write_part(
    files: Files, folder: str, part: int, slices: Iterable[TableRows]
) -> tuple[set[tuple[str, str]], Any]:
    """Write one file for each table. A task that is run again replaces its own.

    Returns each table's name with its file's, and the sum of the totals.
    """
    writers: dict[str, pq.ParquetWriter] = {}
    summed, file = None, f"part-{part:05}.parquet"
    with ExitStack() as opened:
        for tables, totals in slices:
            summed = add_totals(summed, totals)
            for name, table in tables.items():
                if name not in writers:
                    sink = opened.enter_context(files.create(f"{folder}/{name}/{file}"))
                    writers[name] = opened.enter_context(parquet_writer(sink, table.schema))
                writers[name].write_table(table)
    return {(name, file) for name in writers}, summed


def add_parts(left: tuple[Any, Any], right: tuple[Any, Any]) -> tuple[Any, Any]:
    """Add two results of writing, each a set or dict of what was written, and totals."""
    return left[0] | right[0], add_totals(left[1], right[1])


def read_table(files: Files, folder: str) -> pa.Table:
    """Read all of a table that urnlda wrote, in the driver."""

    def part(path: str) -> pa.Table:
        with files.open(path) as stream:
            return parquet_reader(stream).read(use_threads=False)

    parts = [part(entry.path) for entry in files.entries(folder) if entry.is_visible]
    if not parts:
        raise FileNotFoundError("it has no files")
    return pa.concat_tables(parts)
