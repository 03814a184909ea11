"""Blocks on Spark's executors: RDDs with one record of flat arrays in each partition."""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark import RDD, SparkContext, StorageLevel, cloudpickle
from pyspark.serializers import BatchedSerializer, CPickleSerializer
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from urnlda.dataflow.blocks import (
    FEW,
    Block,
    Blocks,
    Piece,
    Result,
    Runner,
    Shared,
    Split,
    TableRows,
)
from urnlda.dataflow.files import Files, LocalFiles, has_scheme
from urnlda.dataflow.freed_memory import freeze_libraries, give_back_memory
from urnlda.dataflow.parquet import add_parts, write_tables
from urnlda.dataflow.threads import read_block, write_block
from urnlda.engines.broadcasts import Broadcasts, as_stream
from urnlda.engines.hadoop import HadoopFiles
from urnlda.engines.jvm import require_arrow
from urnlda.engines.spark_errors import own_errors
from urnlda.engines.spark_tables import literal

_ROWS_PER_BATCH = 100_000
_MOST_CORES_TO_COME = 256  # maxExecutors is only a ceiling, and some sites set 10,000.
_PIECES_PER_MESSAGE = 8  # A task that zips several sets of blocks carries one of each.
_SMALL_BLOCK_BYTES = 1 << 20  # Every later task of its lineage carries such a block again.


def _cores(context: SparkContext) -> int:
    """Count the cores that the job can have. As it starts, few of them may have registered."""
    options = dict(context.getConf().getAll())
    per_executor = int(options.get("spark.executor.cores", 1))
    asked = int(options.get("spark.executor.instances", 0)) * per_executor
    if options.get("spark.dynamicAllocation.enabled", "").lower() == "true":
        most = int(options.get("spark.dynamicAllocation.maxExecutors", 0))
        least = int(options.get("spark.dynamicAllocation.minExecutors", 0))
        to_come = min(most * per_executor or _MOST_CORES_TO_COME, _MOST_CORES_TO_COME)
        asked = max(asked, least * per_executor, to_come)
    asked = min(asked, int(options.get("spark.cores.max", asked)))
    is_settled = "spark.default.parallelism" in options or _is_one_machine(context)
    return max(context.defaultParallelism, 0 if is_settled else asked)


def _is_one_machine(context: SparkContext) -> bool:
    return str(context.master).partition("[")[0] == "local"


class Executors(Runner):
    is_driver = False

    def __init__(self, spark: SparkSession) -> None:
        self.spark, self.context = spark, spark.sparkContext
        self.cores, self.is_one_machine = _cores(self.context), _is_one_machine(self.context)
        self.held: set[RDD[Any]] = set()
        self._broadcasts: list[Broadcasts[Any]] = []

    def close(self) -> None:
        """Leave nothing behind in the session, which may be a caller's."""
        for records in self.held:
            records.unpersist()
        for shared in self._broadcasts:
            shared.destroy()

    def blocks(self, values: Sequence[Block]) -> Blocks[Block]:
        """Make blocks of values of any size.

        `parallelize` puts a value inside its task, which a cluster must send as one message. So
        large values are sent in pieces, and a shuffle joins those.
        """
        if self.is_one_machine:  # Its tasks are not sent anywhere.
            return self._inside_tasks(values)
        size = self._message_bytes // _PIECES_PER_MESSAGE
        pieces = [
            (number, (first, content[first : first + size]))
            for number, content in enumerate(map(cloudpickle.dumps, values))
            for first in range(0, len(content), size)
        ]
        if all(len(piece) < min(size, _SMALL_BLOCK_BYTES) for _, (_, piece) in pieces):
            return self._inside_tasks(values)
        return self._inside_tasks(pieces).exchange(
            lambda piece: [piece],
            len(values),
            lambda _, own: pickle.load(as_stream(piece for _, piece in sorted(own))),
        )

    def _inside_tasks(self, values: Sequence[Block]) -> "RddBlocks[Block]":
        return RddBlocks(self, self.context.parallelize(list(values), max(len(values), 1)))

    @functools.cached_property
    def _message_bytes(self) -> int:
        return int(self.context.getConf().get("spark.rpc.message.maxSize", "128")) << 20

    def share(self, value: Block) -> Shared[Block]:
        shared = Broadcasts(self.context, value, may_lose_blocks=not self.is_one_machine)
        self._broadcasts = [*(each for each in self._broadcasts if not each.is_destroyed), shared]
        return shared

    def load(self, folder: str, count: int) -> Blocks[bytes]:
        files = self.files(folder)
        if isinstance(files, LocalFiles):
            return self.blocks(range(count)).map(functools.partial(read_block, files, folder))
        rows = self.spark.read.schema("block int, content binary").parquet(literal(folder)).rdd
        return RddBlocks(self, rows).exchange(
            lambda row: [(row.block, bytes(row.content))], count, lambda _, held: b"".join(held)
        )

    @functools.cached_property
    def _hadoop(self) -> HadoopFiles:
        return HadoopFiles(self.spark)

    @functools.cached_property
    def _is_local_by_default(self) -> bool:
        usual = self.context._jsc.hadoopConfiguration().get("fs.defaultFS")
        return str(self.spark.conf.get("fs.defaultFS", usual)).startswith("file:")

    def files(self, path: str) -> Files:
        is_local = path.startswith("file:") if has_scheme(path) else self._is_local_by_default
        return LocalFiles() if is_local else self._hadoop

    def progress(self) -> tuple[int, int]:
        tracker = self.context.statusTracker()
        stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
        return sum(each.numCompletedTasks for each in stages), sum(each.numTasks for each in stages)


class RddBlocks(Blocks[Block]):
    runner: Executors

    def __init__(self, runner: Executors, records: "RDD[Block]", is_cached: bool = False) -> None:
        self.runner, self.records, self._is_cached = runner, records, is_cached

    def __len__(self) -> int:
        return self.records.getNumPartitions()

    def by_partition(
        self, work: Callable[[int, Iterable[Any]], Iterable[Result]], source: Any = None
    ) -> "RddBlocks[Result]":
        is_cluster = not self.runner.is_one_machine  # It may kill an executor for its workers' sum.

        def task(index: int, held: Iterable[Any]) -> Iterator[Result]:
            freeze_libraries()
            yield from work(index, held)
            for _ in held:  # Drain the iterator, or Spark discards this worker.
                pass
            # One core can have ten workers, and Spark keeps them all.
            give_back_memory(always=is_cluster)

        records = (self.records if source is None else source).mapPartitionsWithIndex(task)
        # With its default batching, `zip` would pass both sides through Python once more.
        return RddBlocks(
            self.runner, records._reserialize(BatchedSerializer(CPickleSerializer(), 1))
        )

    def flat_map(self, work: Callable[[Block], Iterable[Result]]) -> "RddBlocks[Result]":
        return self.by_partition(lambda _, held: (each for block in held for each in work(block)))

    def map(self, work: Callable[..., Result], *others: Any) -> "RddBlocks[Result]":
        """Apply `work` to each block.

        Give the last sweep's blocks last, so that they pass through one `zip`. The JVM reads a
        task's lineage by recursion, and with two per sweep it can run out of stack.
        """
        zipped: RDD[Any] = self.records
        depth = len(others)
        for other in others:
            zipped = zipped.zip(other.records)

        def apply(head: Any) -> Result:
            rest = []
            for _ in range(depth):
                head, last = head
                rest.append(last)
            return work(head, *reversed(rest))

        return self.by_partition(lambda _, held: map(apply, held), zipped)

    def followed_by(self, other: Any) -> "RddBlocks[Block]":
        return RddBlocks(self.runner, self.records.union(other.records))

    def enumerated(self) -> "RddBlocks[tuple[int, Block]]":
        return self.by_partition(lambda index, held: ((index, block) for block in held))

    def exchange(
        self,
        split: Split[Block, Piece],
        count: int,
        merge: Callable[[int, Iterable[Piece]], Result],
    ) -> Blocks[Result]:
        partitioned = self.flat_map(split).records.partitionBy(count, int)
        return self.by_partition(
            lambda index, held: [merge(index, (piece for _, piece in held))], partitioned
        )

    def totals(
        self, split: Split[Block, Piece], count: int, add: Callable[[Piece, Piece], Piece]
    ) -> list[Piece]:
        pieces = self.flat_map(split).records
        with own_errors():
            if len(self) <= FEW:
                sums = pieces.reduceByKeyLocally(add)
            else:
                reduced = pieces.reduceByKey(add, count, partitionFunc=int)
                sums = dict(reduced.collect())
                reduced.cleanShuffleDependencies()
        return [sums[number] for number in sorted(sums)]

    def reduce(self, add: Callable[[Block, Block], Block]) -> Block:
        def fold(index: int, held: Iterable[Block]) -> Iterator[tuple[int, Block]]:
            blocks = iter(held)
            for first in blocks:
                yield index % FEW, functools.reduce(add, blocks, first)

        sums = self.by_partition(fold).records
        if len(self) > FEW:
            partitioned = sums.partitionBy(FEW, int)
            sums = self.by_partition(
                lambda at, held: fold(at, (each for _, each in held)), partitioned
            ).records
        with own_errors():
            return functools.reduce(add, (block for _, block in sums.collect()))

    def collect(self) -> list[Block]:
        with own_errors():
            return self.records.collect()

    def cached(self) -> "RddBlocks[Block]":
        # The JVM's objects are pickles already, and serialising those again would only copy them.
        self.runner.held.add(self.records.persist(StorageLevel.MEMORY_AND_DISK_DESER))
        return RddBlocks(self.runner, self.records, is_cached=True)

    def release(self) -> None:
        if self._is_cached and self.records in self.runner.held:
            self.runner.held.remove(self.records.unpersist())

    def drop_shuffles(self) -> None:
        self.records.cleanShuffleDependencies()

    def write(self, folder: str, work: Callable[[Block], Iterable[TableRows]]) -> Any:
        files = self.runner.files(folder)
        if not isinstance(files, LocalFiles):
            return self._write_by_spark(folder, work)
        # Where the tasks can write for themselves, no row has to pass through the JVM.
        return write_tables(self, files, folder, work)

    def _write_by_spark(self, folder: str, work: Callable[[Block], Iterable[TableRows]]) -> Any:
        require_arrow(self.runner.context)
        slices = self.flat_map(work).cached()
        schemas, totals = slices.map(
            lambda each: ({name: _plain_schema(rows) for name, rows in each[0].items()}, each[1])
        ).reduce(add_parts)
        for name, schema in schemas.items():
            pieces = slices.records.flatMap(functools.partial(_streams, name=name, schema=schema))
            packed = self.runner.spark.createDataFrame(pieces, "piece binary", verifySchema=False)
            frame = packed.mapInArrow(_batches, from_arrow_schema(schema))
            frame.write.parquet(f"{folder}/{name}")
        slices.release()
        return totals

    def save(self: "RddBlocks[bytes]", folder: str) -> None:
        files, numbered = self.runner.files(folder), self.enumerated()
        if isinstance(files, LocalFiles):
            numbered.map(functools.partial(write_block, files, folder)).collect()
            return
        frame = self.runner.spark.createDataFrame(
            numbered.records, "block int, content binary", verifySchema=False
        )
        frame.write.mode("overwrite").option("parquet.enable.dictionary", False).parquet(folder)


def _plain_schema(table: pa.Table) -> pa.Schema:
    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind) or kind == pa.large_string():
            return pa.string()
        if pa.types.is_large_list(kind):
            return pa.list_(kind.value_type)
        return pa.binary() if kind == pa.large_binary() else kind

    return pa.schema((field.name, plain(field.type)) for field in table.schema)


def _streams(written: TableRows, name: str, schema: pa.Schema) -> Iterator[tuple[bytes]]:
    rows = written[0].get(name, schema.empty_table())
    for batch in rows.cast(schema).to_batches(_ROWS_PER_BATCH):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, schema) as writer:
            writer.write_batch(batch)
        yield (sink.getvalue().to_pybytes(),)


def _batches(packed: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in packed:
        for piece in batch.column(0):
            yield from pa.ipc.open_stream(piece.as_buffer())
