"""Spark's DataFrames as frames, by the calls that classic and Connect sessions share."""

import functools
import inspect
import operator
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from urnlda.dataflow.blocks import Blocks, Runner
from urnlda.dataflow.engine import ColumnPath, Engine, Frame, LakeFormat, SkippedRows, UnwantedTimes
from urnlda.dataflow.frames import MemoryFrame, first_line, library_of
from urnlda.dataflow.outages import is_passing
from urnlda.engines.snapshots import Snapshot, snapshot_by_name, snapshot_by_path
from urnlda.engines.spark_errors import own_errors
from urnlda.errors import InputError

_BYTES_PER_ROW = 128  # A chunk of wider rows has fewer of them.

Scan = Callable[[DataFrame], Blocks[pa.Table]]
"""All of a DataFrame's rows, in at least one chunk."""


def literal(path: str) -> str:
    """Escape `path` for Spark's readers, which would take brackets and stars in it as a pattern."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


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
    if not isinstance(kind, T.StructType) or path[0] not in kind.names:
        return F.lit(None)
    return _field(column.getField(path[0]), kind[path[0]].dataType, path[1:])


def _ranges(outside: UnwantedTimes, kind: T.DataType) -> Sequence[tuple[Column, Column]]:
    if isinstance(kind, T.TimestampType | T.TimestampNTZType | T.DateType):
        return [(F.lit(low).cast(kind), F.lit(high).cast(kind)) for low, high in outside.days]
    by_type: dict[str, Any] = {"int": outside.numbers, "bigint": outside.numbers}
    own = outside.texts if kind == T.StringType() else by_type.get(kind.simpleString(), ())
    return [(F.lit(low), F.lit(high)) for low, high in own]


class SparkFrame(Frame):
    def __init__(
        self,
        frame: DataFrame,
        scan: Scan,
        *,
        is_stored: bool = True,
        partitions: DataFrame | None = None,
    ) -> None:
        """Wrap a DataFrame.

        A caller's own DataFrame may be dear to compute, so it is gone through only once.
        `partitions` is the table's own list of them, if it keeps one.
        """
        self._schema, self._scan, self._is_stored = frame.schema, scan, is_stored
        self._listed = partitions
        # By position, so that nothing in a user's column name is ever parsed.
        self._frame = frame.toDF(*(f"c{place}" for place in range(len(self._schema))))

    def names(self, inside: ColumnPath = ()) -> list[str]:
        kind: Any = self._schema
        for name in inside:
            kind = _inner(kind[name].dataType)
        return list(kind.names) if isinstance(kind, T.StructType) else []

    def _column(self, name: str) -> tuple[Column, T.DataType]:
        if name not in self._schema.names:
            return F.lit(None), T.NullType()
        return F.col(f"c{self._schema.names.index(name)}"), self._schema[name].dataType

    def _partitions(self, name: str) -> list[str]:
        """List a column's values. If the table's list or folders have them, no file is opened."""
        paths = map(unquote, self._frame.inputFiles())
        folders = [re.search(f"/{re.escape(name)}=([^/]*)/", path) for path in paths]
        if folders and all(folders):
            return sorted({unquote(each[1]) for each in folders if each})
        source, column = self._frame, self._column(name)[0]
        if self._listed is not None and name in self._listed.columns:
            source, column = self._listed, self._listed[self._listed.columns.index(name)]
        values = source.select(column.cast("string")).distinct().dropna()
        return sorted(row[0] for row in values.collect())

    def skip_partitions(self, name: str, unwanted: Callable[[list[str]], list[str]]) -> None:
        column, kind = self._column(name)
        with own_errors():
            values = [F.lit(each).cast(kind) for each in unwanted(self._partitions(name))]
        if values:
            self._frame = self._frame.where(column.isNull() | ~column.isin(values))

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

    @functools.cached_property
    def _opened(self) -> dict[str, Snapshot]:
        return {}

    def open_table(self, location: str, kind: LakeFormat | None = None) -> Frame:
        name = location if kind else f"table:{location}"
        if name not in self._opened:
            self._opened[name] = (
                snapshot_by_path(self.spark, location, kind)
                if kind
                else snapshot_by_name(self.spark, location)
            )
        opened = self._opened[name]
        return SparkFrame(opened.frame, self._scan, partitions=opened.partitions)

    def snapshots(self) -> dict[str, str]:
        return {name: each.version for name, each in self._opened.items() if each.version}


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
