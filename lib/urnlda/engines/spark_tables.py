"""Spark's DataFrames as frames, by the calls that classic and Connect sessions share."""

import functools
import inspect
import operator
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from urnlda.dataflow.blocks import Blocks, Runner
from urnlda.dataflow.engine import ColumnPath, Engine, Frame, SkippedRows, UnwantedTimes
from urnlda.dataflow.frames import MemoryFrame, first_line, library_of
from urnlda.dataflow.outages import is_from_spark, is_passing
from urnlda.engines.spark_errors import own_errors, planning
from urnlda.errors import InputError

_BYTES_PER_ROW = 128  # A chunk of wider rows has fewer of them.

Scan = Callable[[DataFrame], Blocks[pa.Table]]
"""All of a DataFrame's rows, in at least one chunk."""


def literal(path: str) -> str:
    """Escape `path` for Spark's readers, which would take brackets and stars in it as a pattern."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def read_spark_table(spark: SparkSession, location: str, *, is_delta: bool) -> DataFrame:
    """Open a catalog or Delta table.

    Its schema is asked for, since a Connect session looks nothing up until then.
    """
    if not is_delta:
        with planning(f"table:{location}"):
            frame = spark.read.table(location)
            return frame.toDF(*frame.columns)
    try:
        frame = spark.read.format("delta").load(location)
        return frame.toDF(*frame.columns)
    except Exception as error:
        if is_from_spark(error) and not is_passing(error):
            raise InputError(
                f"{location} is a Delta table, which this Spark cannot read. Read as bare "
                "Parquet it would bring back deleted rows. Add the delta-spark package to "
                "Spark, or give the table as table:NAME."
            ) from None
        raise


def arrow_schema(frame: DataFrame, **options: Any) -> pa.Schema:
    if "timezone" in inspect.signature(to_arrow_schema).parameters:  # Earlier Sparks assume it.
        options["timezone"] = "UTC"
    try:
        return to_arrow_schema(frame.schema, **options)
    except TypeError as error:
        raise InputError(f"A column's type cannot be read: {error} Cast it to a string.") from None


def in_chunks(batches: Iterable[pa.RecordBatch], most_rows: int) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        if rows >= most_rows or size >= most_rows * _BYTES_PER_ROW:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
        held.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
    if held:
        yield pa.Table.from_batches(held)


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


def _ranges(outside: UnwantedTimes, kind: T.DataType) -> Sequence[tuple[Column, Column]]:
    if isinstance(kind, T.TimestampType | T.TimestampNTZType | T.DateType):
        return [(F.lit(low).cast(kind), F.lit(high).cast(kind)) for low, high in outside.days]
    by_type: dict[str, Any] = {"int": outside.numbers, "bigint": outside.numbers}
    own = outside.texts if kind == T.StringType() else by_type.get(kind.simpleString(), ())
    return [(F.lit(low), F.lit(high)) for low, high in own]


class SparkFrame(Frame):
    def __init__(self, frame: DataFrame, scan: Scan, *, is_stored: bool = True) -> None:
        """Wrap a DataFrame.

        A caller's own DataFrame may be dear to compute, so it is gone through only once.
        """
        self._schema, self._scan, self._is_stored = frame.schema, scan, is_stored
        # By position, so that nothing in a user's column name is ever parsed.
        self._frame = frame.toDF(*(f"c{place}" for place in range(len(self._schema))))

    def names(self, inside: ColumnPath = ()) -> list[str]:
        kind: Any = self._schema
        for name in inside:
            kind = _inner(kind[name].dataType)
        return list(kind.names) if isinstance(kind, T.StructType) else []

    def _column(self, name: str) -> tuple[Column, T.DataType]:
        return F.col(f"c{self._schema.names.index(name)}"), self._schema[name].dataType

    def skip(self, name: str, outside: UnwantedTimes, ids: Sequence[ColumnPath]) -> SkippedRows:
        column, kind = self._column(name)
        others = [(column < low) | (column >= high) for low, high in _ranges(outside, kind)]
        if not (others and self._is_stored):
            return SkippedRows()
        whole = self._frame
        self._frame = whole.where(column.isNull() | functools.reduce(operator.and_, others))
        with own_errors():
            return SkippedRows(rows=max(whole.count() - self._frame.count(), 0))

    def scan(self, columns: Mapping[str, ColumnPath]) -> Blocks[pa.Table]:
        chosen = [
            _field(*self._column(top), (*rest,)).alias(name)
            for name, (top, *rest) in columns.items()
        ]
        return self._scan(self._frame.select(*chosen))


class SessionEngine(Engine):
    """An engine that has a Spark session, classic or Connect."""

    spark: SparkSession

    @abstractmethod
    def _scan(self, frame: DataFrame) -> Blocks[pa.Table]:
        """Return all of a DataFrame's rows, in at least one chunk."""

    def open_frame(self, frame: Any, name: str) -> Frame:
        if library_of(frame) != "pyspark":
            return MemoryFrame(self, frame, name)
        return SparkFrame(frame, self._scan, is_stored=False)

    def open_table(self, location: str, *, is_delta: bool = False) -> Frame:
        return SparkFrame(read_spark_table(self.spark, location, is_delta=is_delta), self._scan)


def why_unreachable(runner: Runner, path: str) -> str:
    """Say why the tasks cannot reach `path`, or return "" if a task on each core finds it."""
    files = runner.files(path)

    def why_not(_: int) -> str:
        try:
            return "" if files.exists(path) else "it is not there"
        except OSError as error:
            if is_passing(error):
                raise
            return first_line(error)

    return max(runner.blocks(range(runner.cores)).map(why_not).collect())
