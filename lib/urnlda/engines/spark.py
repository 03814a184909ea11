"""The engine on classic Spark."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, Any, Self, cast

import pyarrow as pa
from pyspark import RDD
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.dataflow.blocks import Blocks, Result
from urnlda.dataflow.engine import (
    ROWS_PER_CHUNK,
    Catalog,
    ColumnPath,
    Frame,
    Listing,
    Machines,
    Part,
    rows_per_chunk,
)
from urnlda.dataflow.files import LocalFiles
from urnlda.dataflow.frames import library_of, reading
from urnlda.dataflow.row_groups import ParquetFrame, read_groups
from urnlda.dataflow.threads import Threads
from urnlda.engines.broadcasts import as_stream
from urnlda.engines.jvm import has_arrow, require_arrow
from urnlda.engines.local import local_frame_reader, read_each
from urnlda.engines.rdds import Executors, RddBlocks
from urnlda.engines.spark_catalog import SparkCatalog
from urnlda.engines.spark_parquet import FramesBySchema, read_alike
from urnlda.engines.spark_tables import (
    SessionEngine,
    SparkFrame,
    arrow_schema,
    in_chunks,
    literal,
    why_unreachable,
)
from urnlda.errors import PlatformError

_ADDRESS_SPACE = 1200 << 20  # that a worker's libraries and threads map, and do not fill

_WHOLE_FILE_BYTES = 256 << 20


def arrow_chunks(runner: Executors, frame: DataFrame) -> RddBlocks[pa.Table]:
    """Return each partition's rows, in at least one chunk.

    The JVM hands its Arrow batches straight to the RDD's worker. The public way, `mapInArrow`,
    passes them through a second pool of workers, and takes three times as long.
    """
    require_arrow(runner.context)
    is_large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes")
    schema = arrow_schema(frame, **({"prefers_large_types": True} if is_large == "true" else {}))

    def chunks(_: int, held: Iterable[bytes]) -> Iterator[pa.Table]:
        read = (pa.ipc.read_record_batch(pa.py_buffer(message), schema) for message in held)
        found = in_chunks(read, ROWS_PER_CHUNK)
        yield next(found, schema.empty_table())
        yield from found

    batches: RDD[bytes] = RDD(
        frame._jdf.toArrowBatchRdd().toJavaRDD(), runner.context, NoOpSerializer()
    )
    if not batches.getNumPartitions():
        return RddBlocks(runner, runner.context.parallelize([schema.empty_table()], 1))
    return RddBlocks(runner, batches).by_partition(chunks)


def scan_remote_files(
    runner: Executors, listing: Listing, read: Callable[[Part, IO[bytes]], Iterable[Result]]
) -> Blocks[Result]:
    """Scan the files of a remote store.

    Only the JVM has the store's connector, so it fetches the bytes for the tasks to parse.
    """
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


class _FetchedParquet(ParquetFrame):
    """Parquet files on a remote store, which the JVM fetches whole for Arrow to decode."""

    def __init__(self, runner: Executors, listing: Listing) -> None:
        super().__init__(runner, listing)
        self._executors = runner

    def scan(self, columns: Mapping[str, ColumnPath]) -> Blocks[pa.Table]:
        paths, most = (part.path for part in self._parts), rows_per_chunk(self._runner)
        groups = dict(zip(paths, self._wanted, strict=True))

        def read(part: Part, stream: IO[bytes]) -> Iterator[pa.Table]:
            whole = io.BytesIO(stream.read().removesuffix(b"\n"))  # A large file comes by lines.
            return read_groups(whole, part, groups[part.path], columns, most)

        return scan_remote_files(self._executors, self._listing, read)


class SparkEngine(Executors, SessionEngine):
    def __init__(self, spark: SparkSession, threads: int) -> None:
        super().__init__(spark)
        self._python_per_core()  # So that too little is refused before any reading.
        self.driver = Threads(threads, self.files)
        self._callers_properties: dict[str, Any] = {}

    def _scan(self, frame: DataFrame) -> Blocks[pa.Table]:
        # Tasks find the session's SQL settings among their job's properties. Spark puts them there
        # for a DataFrame's actions, but not for an RDD's.
        for name, value in frame.sparkSession.sql("SET").collect():
            if name.startswith("spark.sql."):
                self._callers_properties.setdefault(name, self.context.getLocalProperty(name))
                self.context.setLocalProperty(name, value)
        return arrow_chunks(self, frame)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.driver:
            self.close()
            for name, value in self._callers_properties.items():
                self.context.setLocalProperty(name, value)

    def require_reach(self, path: str, what: str) -> None:
        if not isinstance(self.files(path), LocalFiles):
            require_arrow(self.context)
        elif not self.is_one_machine and why_unreachable(self, path):
            raise PlatformError(
                f"Spark's executors cannot reach {path}, which is on the driver's own disk. Put "
                f"{what} on HDFS, an object store or a disk that every host has mounted."
            )

    def open_parquet(self, listing: Listing) -> Frame:
        self.require_reach(listing.parts[0].path, "the inputs")
        return FramesBySchema(ParquetFrame(self.driver, listing), self._open_alike)

    def _open_alike(self, listing: Listing, columns: pa.StructType) -> Frame:
        """Open files of one schema. Arrow decodes those that Spark cannot, or would misread."""
        has_duration = any(pa.types.is_duration(each.type) for each in columns)
        is_on_a_disk = isinstance(self.files(listing.tops[0]), LocalFiles)
        if has_arrow(self.context) and not has_duration:
            frame = read_alike(self.spark, listing, is_on_a_disk=is_on_a_disk)
            if frame is not None:
                return SparkFrame(frame, self._scan)
        return ParquetFrame(self, listing) if is_on_a_disk else _FetchedParquet(self, listing)

    def scan_files(
        self, listing: Listing, read: Callable[[Part, IO[bytes]], Iterable[Result]]
    ) -> Blocks[Result]:
        self.require_reach(listing.parts[0].path, "the inputs")
        if isinstance(self.files(listing.tops[0]), LocalFiles):
            return read_each(self, listing, read)
        return scan_remote_files(self, listing, read)

    def catalog(self, schema: str) -> Catalog:
        return SparkCatalog(self.spark, schema)

    def _bytes(self, option: str, default: str) -> int:
        utilities = cast(Any, self.spark._jvm).org.apache.spark.network.util.JavaUtils
        return int(utilities.byteStringAsMb(self.context.getConf().get(option, default))) << 20

    def _python_per_core(self) -> float:
        """Return what a worker may fill, or 0 if there is no limit."""
        cores = int(self.context.getConf().get("spark.executor.cores", "1"))
        limit = self._bytes("spark.executor.pyspark.memory", "0") / cores
        if 0 < limit <= _ADDRESS_SPACE:
            raise PlatformError(
                f"spark.executor.pyspark.memory leaves each core's Python {limit / 2**30:.1f} GiB "
                f"of address space, and its libraries alone take {_ADDRESS_SPACE / 2**30:.1f}. "
                "Leave that option out, and give the memory as spark.executor.memoryOverhead."
            )
        return limit and limit - _ADDRESS_SPACE

    def machines(self) -> Machines:
        heap = self._bytes("spark.driver.memory", "1g")
        return Machines(heap, self.is_one_machine, self._python_per_core())

    def frame_reader(self, like: object) -> Callable[[str], Any]:
        if library_of(like) == "pyspark":
            return lambda path: self.spark.read.parquet(literal(path))
        return local_frame_reader(self.files, like)
