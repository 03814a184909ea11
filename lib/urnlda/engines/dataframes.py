"""Spark's DataFrames, scanned as chunks of Arrow."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any, cast

import pyarrow as pa
from pyspark import RDD
from pyspark.serializers import NoOpSerializer
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from urnlda.dataflow.blocks import Blocks, Result
from urnlda.dataflow.engine import ROWS_PER_CHUNK, ColumnPath, Frame, Listing, Part
from urnlda.dataflow.frames import reading
from urnlda.engines.broadcasts import as_stream
from urnlda.engines.hadoop import literal
from urnlda.engines.rdds import Executors, RddBlocks
from urnlda.errors import InputError

_BYTES_PER_CHUNK = 256 << 20
_WHOLE_FILE_BYTES = 256 << 20


def _inner(kind: T.DataType) -> T.DataType:
    return _inner(kind.elementType) if isinstance(kind, T.ArrayType) else kind


def _field(column: Column, kind: T.DataType, path: ColumnPath) -> Column:
    if not path:
        if type(kind).__name__ == "VectorUDT":
            from pyspark.ml.functions import vector_to_array

            return F.when(column.isNotNull(), vector_to_array(column))
        return column
    if isinstance(kind, T.ArrayType):
        return F.transform(column, lambda each: _field(each, kind.elementType, path))
    return _field(column.getField(path[0]), cast(T.StructType, kind)[path[0]].dataType, path[1:])


def arrow_chunks(runner: Executors, frame: DataFrame) -> RddBlocks[pa.Table]:
    """Each partition's rows, in at least one chunk.

    The JVM hands its Arrow batches straight to the RDD's worker. `mapInArrow` would start a second
    pool of workers only to pass them on.
    """
    try:
        is_large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes")
        large = {"prefers_large_types": True} if is_large == "true" else {}
        schema = to_arrow_schema(frame.schema, **cast(Any, large))
    except TypeError as error:
        raise InputError(f"A column's type cannot be read: {error} Cast it to a string.") from None

    def chunks(_: int, held: Iterable[bytes]) -> Iterator[pa.Table]:
        batches: list[pa.RecordBatch] = []
        rows = size = 0
        for message in held:
            if rows >= ROWS_PER_CHUNK or size >= _BYTES_PER_CHUNK:
                yield pa.Table.from_batches(batches, schema)
                batches, rows, size = [], 0, 0
            batches.append(pa.ipc.read_record_batch(pa.py_buffer(message), schema))
            rows, size = rows + len(batches[-1]), size + len(message)
        yield pa.Table.from_batches(batches, schema)

    batches: RDD[bytes] = RDD(
        frame._jdf.toArrowBatchRdd().toJavaRDD(), runner.context, NoOpSerializer()
    )
    if not batches.getNumPartitions():
        return RddBlocks(runner, runner.context.parallelize([schema.empty_table()], 1))
    return RddBlocks(runner, batches).by_partition(chunks)


class SparkFrame(Frame):
    def __init__(self, runner: Executors, frame: DataFrame) -> None:
        self._runner, self._frame = runner, frame

    def names(self, inside: ColumnPath = ()) -> list[str]:
        kind: Any = self._frame.schema
        for name in inside:
            kind = _inner(kind[name].dataType)
        return list(kind.names) if isinstance(kind, T.StructType) else []

    def scan(self, columns: Mapping[str, ColumnPath]) -> Blocks[pa.Table]:
        schema = self._frame.schema
        # By position, so that nothing in a user's column name is ever parsed.
        numbered = self._frame.toDF(*(f"c{place}" for place in range(len(schema))))
        chosen = [
            _field(F.col(f"c{schema.names.index(top)}"), schema[top].dataType, (*rest,)).alias(name)
            for name, (top, *rest) in columns.items()
        ]
        return arrow_chunks(self._runner, numbered.select(*chosen))


def scan_remote_files(
    runner: Executors, listing: Listing, read: Callable[[Part, IO[bytes]], Iterable[Result]]
) -> Blocks[Result]:
    """Only the JVM has the store's connector, so it fetches the bytes for the tasks to parse."""
    spark, small = runner.spark, {p.path: p for p in listing.parts if p.size < _WHOLE_FILE_BYTES}

    def whole(row: Any) -> Iterator[Result]:
        with reading(row.path):
            yield from read(small[row.path], as_stream([row.content]))

    def by_lines(part: Part) -> "RDD[Result]":
        def joined(_: int, chunks: Iterable[pa.Table]) -> Iterator[Result]:
            pieces = (b"\n".join([*chunk.column(0).to_pylist(), b""]) for chunk in chunks)
            with reading(part.path):
                yield from read(part, as_stream(pieces))

        lines = spark.read.text(literal(part.path), lineSep="\n").coalesce(1)
        raw = lines.select(F.col("value").cast("binary"))
        return arrow_chunks(runner, raw).by_partition(joined).records

    found = [by_lines(part) for part in listing.parts if part.path not in small]
    if small:
        files = spark.read.format("binaryFile").load(list(map(literal, small)))
        found.append(RddBlocks(runner, files.select("path", "content").rdd).flat_map(whole).records)
    return RddBlocks(runner, runner.context.union(found))
