"""Folders of Parquet, written so that Spark, pandas, polars and DuckDB all read the same types."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from urnlda.dataflow.blocks import Block, Blocks, Written, add_totals
from urnlda.dataflow.files import Files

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


def write_tables(
    blocks: Blocks[Block], files: Files, folder: str, work: Callable[[Block], Iterable[Written]]
) -> Any:
    """`Blocks.write`, where every task can reach `files`."""
    parts = blocks.enumerated().map(lambda each: _write_part(files, folder, each[0], work(each[1])))
    names, totals = parts.reduce(add_parts)
    for name in names:  # As Spark does, for the readers that wait for it.
        files.write(f"{folder}/{name}/{SUCCESS}", b"")
    return totals


def _write_part(
    files: Files, folder: str, part: int, slices: Iterable[Written]
) -> tuple[set[str], Any]:
    """One file for each table. A task that is run again replaces its own.

    Returns the tables' names, and the sum of the totals.
    """
    writers: dict[str, pq.ParquetWriter] = {}
    summed = None
    with ExitStack() as opened:
        for tables, totals in slices:
            summed = add_totals(summed, totals)
            for name, table in tables.items():
                if name not in writers:
                    path = f"{folder}/{name}/part-{part:05}.parquet"
                    sink = opened.enter_context(files.create(path))
                    writers[name] = opened.enter_context(parquet_writer(sink, table.schema))
                writers[name].write_table(table)
    return set(writers), summed


def add_parts(left: tuple[Any, Any], right: tuple[Any, Any]) -> tuple[Any, Any]:
    """Each is a set or dict of tables' names, and totals."""
    return left[0] | right[0], add_totals(left[1], right[1])


def read_table(files: Files, folder: str) -> pa.Table:
    """All of a table that urnlda wrote, in the driver."""

    def part(path: str) -> pa.Table:
        with files.open(path) as stream:
            return pq.ParquetFile(stream, page_checksum_verification=True).read(use_threads=False)

    parts = [part(entry.path) for entry in files.entries(folder) if entry.is_visible]
    if not parts:
        raise FileNotFoundError("it has no files")
    return pa.concat_tables(parts)
