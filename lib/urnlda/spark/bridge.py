"""Between DataFrames and RDDs that hold one record of flat arrays in each partition."""

import functools
import gc
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike
from pyspark import RDD, StorageLevel
from pyspark.serializers import BatchedSerializer, CPickleSerializer
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

Record = TypeVar("Record")
_BATCH_ROWS = 100_000
_OBJECTS_WORTH_FREEZING = 10_000


def column(table: pa.Table, name: str, dtype: DTypeLike) -> Any:
    """A column as a writable array, which is the one kind that kernels are compiled for."""
    return table[name].to_numpy().astype(dtype)


@functools.lru_cache(maxsize=16)
def _partition_keys(spark: SparkSession, count: int) -> list[int]:
    """For each partition, a number that Spark's hash sends there."""
    numbers = spark.range(0, 40 * count, numPartitions=1)
    firsts = numbers.groupBy(F.pmod(F.hash("id"), F.lit(count))).agg(F.min("id"))
    return [key for _, key in sorted(firsts.collect())]


def spread(frame: DataFrame, block: Column, count: int) -> DataFrame:
    """Put the rows of block i, and no others, in partition i."""
    keys = _partition_keys(frame.sparkSession, count)
    return frame.repartition(count, numbers(keys, "bigint")[block.cast("int")])


def numbers(values: list[int] | list[float], kind: str) -> Column:
    """An array constant. As one string, since each element would be a call to the JVM."""
    return F.split(F.lit(",".join(map(str, values))), ",").cast(f"array<{kind}>")


def among(frame: DataFrame, name: str, values: np.ndarray) -> DataFrame:
    """The rows whose column `name` is one of the whole numbers `values`."""
    listed = F.explode(numbers(np.unique(values).tolist(), "bigint")).alias(name)
    return frame.join(
        F.broadcast(frame.sparkSession.range(0, 1, 1, 1).select(listed)), name, "left_semi"
    )


def map_partitions(
    frame: DataFrame, function: Callable[[pa.Table], Iterator[pa.Table]], schema: Any
) -> DataFrame:
    """Apply `function` to each partition that has rows, as one Arrow table."""

    def apply(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if whole := [batch for batch in batches if batch.num_rows]:
            for table in function(pa.Table.from_batches(whole)):
                yield from table.to_batches(_BATCH_ROWS)

    return frame.mapInArrow(apply, schema)


def to_records(frame: DataFrame, build: Callable[[pa.Table], Record]) -> "RDD[Record]":
    """One record for each partition that has rows."""

    def pickled(table: pa.Table) -> Iterator[pa.Table]:
        yield pa.table({"record": pa.array([pickle.dumps(build(table), 5)], pa.binary())})

    records = map_partitions(frame, pickled, "record binary").rdd
    return records.map(lambda row: pickle.loads(row.record))


def to_frame(spark: SparkSession, tables: "RDD[pa.Table]", schema: str) -> DataFrame:
    """The rows of Arrow tables, with no Python work for each row."""

    def pieces(table: pa.Table) -> Iterator[tuple[bytes]]:
        for batch in table.to_batches(_BATCH_ROWS):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield (sink.getvalue().to_pybytes(),)

    def unpacked(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for piece in batch.column(0):
                yield from pa.ipc.open_stream(piece.as_buffer())

    packed = spark.createDataFrame(tables.flatMap(pieces), "piece binary", verifySchema=False)
    return packed.mapInArrow(unpacked, schema)


def list_column(starts: np.ndarray, values: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(starts.astype(np.int32)), pa.array(values))


def persisted(records: "RDD[Record]") -> "RDD[Record]":
    # The JVM's objects are pickles already, and serialising those again would only copy them.
    return records.persist(StorageLevel.MEMORY_AND_DISK_DESER)


def _freeze_libraries() -> None:
    """PySpark collects garbage after every task, and would walk all of numba's objects each time.

    Called as a task begins, when the worker holds little but the code that it has loaded.
    """
    if len(gc.get_objects()) > _OBJECTS_WORTH_FREEZING:  # Frozen ones are not counted.
        gc.collect()
        gc.freeze()


def map_one(source: "RDD[Any]", function: Callable[[int, list[Any]], Record]) -> "RDD[Record]":
    """One record for each partition, from its number and all that it holds, ready for `zip`."""

    def task(index: int, held: Iterable[Any]) -> list[Record]:
        _freeze_libraries()
        # list() drains the iterator, without which Spark discards the Python worker.
        return [function(index, list(held))]

    records = source.mapPartitionsWithIndex(task)
    # With its default batching, `zip` would pass both sides through Python once more.
    return records._reserialize(BatchedSerializer(CPickleSerializer(), 1))


def digest(*columns: Column) -> Column:
    """An aggregate that changes with the rows' content, and not with their order."""
    row = F.xxhash64(*(F.coalesce(each.cast("string"), F.lit("")) for each in columns))
    return F.concat_ws("-", F.count("*"), F.bit_xor(row), F.sum(F.shiftrightunsigned(row, 40)))


def local_frame(
    spark: SparkSession, columns: Mapping[str, Sequence[object]], schema: str | None = None
) -> DataFrame:
    """A small table from the driver, in one partition. With no `schema`, it is all strings."""
    rows = spark.sparkContext.parallelize(list(zip(*columns.values(), strict=True)), 1)
    return spark.createDataFrame(rows, schema or ", ".join(f"{name} string" for name in columns))


def collect_table(frame: DataFrame) -> pa.Table:
    """All the rows, in the driver."""
    if hasattr(frame, "toArrow"):
        return frame.toArrow()
    return pa.Table.from_batches(
        cast(Any, frame)._collect_as_arrow(), to_arrow_schema(frame.schema)
    )  # Spark 3.5
