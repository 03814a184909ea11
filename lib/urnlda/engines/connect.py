"""The engines on Spark Connect. They cache nothing in Spark, and change none of its settings."""

import contextlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import IO, Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.dataflow.blocks import Blocks, Result
from urnlda.dataflow.engine import (
    Catalog,
    Engine,
    Frame,
    Listing,
    Machines,
    Part,
    ScratchFolder,
    rows_per_chunk,
)
from urnlda.dataflow.files import Files, LocalFiles, is_on_a_store
from urnlda.dataflow.frames import MemoryFrame, first_line, library_of
from urnlda.dataflow.freed_memory import freeze_libraries
from urnlda.dataflow.outages import is_from_spark, is_passing
from urnlda.dataflow.parquet import read_table
from urnlda.dataflow.row_groups import ParquetFrame
from urnlda.dataflow.stores import store_of
from urnlda.dataflow.threads import Threads, driver_threads
from urnlda.engines.local import LocalEngine, local_frame_reader, read_each
from urnlda.engines.scratch import PackedValue, Scratch, ScratchRunner
from urnlda.engines.spark_catalog import SparkCatalog
from urnlda.engines.spark_errors import own_errors
from urnlda.engines.spark_tables import (
    SessionEngine,
    arrow_schema,
    in_chunks,
    literal,
    why_unreachable,
)
from urnlda.errors import PlatformError
from urnlda.settings import Settings

_IN_THE_CLIENT = "--engine local (training.engine) to sweep in the client"


def _files(path: str) -> Files:
    return store_of(path) if is_on_a_store(path) else LocalFiles()


class _Session(SessionEngine):
    """What both engines ask of the server."""

    scratch: Scratch

    def _scan(self, frame: DataFrame) -> Blocks[pa.Table]:
        with own_errors():
            rows = frame.toArrow()
        columns = {name: (name,) for name in rows.column_names}
        return MemoryFrame(self, rows, "A DataFrame").scan(columns)

    def catalog(self, schema: str) -> Catalog:
        catalog, path = SparkCatalog(self.spark, schema), self.scratch.new_path()
        self.scratch.files.write(path, b"")
        try:
            self.spark.read.text(literal(path)).collect()
        except Exception as error:
            if is_passing(error) or not is_from_spark(error):
                raise
            raise PlatformError(
                f"--output-table is copied from the run's files, and Spark cannot read {path}: "
                f"{first_line(error)}. Give --output a path that the client and Spark both reach."
            ) from None
        return catalog

    def frame_reader(self, like: object) -> Callable[[str], Any]:
        if library_of(like) != "pyspark":
            return local_frame_reader(_files, like)

        def read(path: str) -> DataFrame:
            try:
                frame = self.spark.read.parquet(literal(path))
                return frame.toDF(*frame.columns)
            except AnalysisException:  # The run is on the client's own disk.
                return self.spark.createDataFrame(read_table(_files(path), path))

        return read


class ClientEngine(_Session, LocalEngine):
    """The engine that computes in the client.

    The server only hands over the rows of tables and DataFrames, and needs no urnlda.
    """

    def __init__(self, spark: SparkSession, scratch: Scratch, threads: int) -> None:
        LocalEngine.__init__(self, threads, _files)
        self.spark, self.scratch = spark, scratch


class ServerEngine(_Session, ScratchRunner):
    """The engine that computes on the server. Each task is one call of a `mapInArrow` function."""

    task_bytes = 1 << 30  # What serverless gives a function.

    def __init__(self, spark: SparkSession, scratch: Scratch, driver: Threads) -> None:
        self.spark, self.scratch, self.driver = spark, scratch, driver
        self._done = self._asked = 0
        self._require_urnlda()
        parts = spark.range(100_000).select(F.spark_partition_id().alias("part"))
        self.cores = parts.agg(F.max("part")).collect()[0][0] + 1
        self.require_reach(scratch.folder.rpartition("/")[0], "--output (or training.scratch)")

    def _require_urnlda(self) -> None:
        def installed(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            from importlib.metadata import version

            return (pa.record_batch({"version": [version("urnlda")]}) for _ in batches)

        try:
            theirs = self.spark.range(0, 1, 1, 1).mapInArrow(installed, "version string")
            found = f"it has urnlda {theirs.collect()[0][0]}"
        except Exception as error:
            if is_passing(error):
                raise
            causes = [line for line in str(error).splitlines() if "Error: " in line]
            found = first_line(causes[-1] if causes else error)
        if found != f"it has urnlda {version('urnlda')}":
            raise PlatformError(
                f"The Spark Connect server cannot run urnlda {version('urnlda')}: {found}. Install "
                f"that in its Python, of this client's minor version, or use {_IN_THE_CLIENT}."
            )

    def require_reach(self, path: str, what: str) -> None:
        if cause := why_unreachable(self, path):
            raise PlatformError(
                f"The Spark Connect server's Python cannot reach {path}: {cause}. Put {what} on a "
                f"mounted disk or an object store that both it and the client reach, or use "
                f"{_IN_THE_CLIENT}."
            )

    def _mapped(
        self, frame: DataFrame, work: Callable[[Iterable[pa.RecordBatch]], Iterable[Any]]
    ) -> Iterator[Any]:
        """Return what `work` makes of each partition. It has to be small."""

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            freeze_libraries()
            for result in work(batches):
                yield pa.record_batch({"result": [pickle.dumps(result)]})

        with own_errors():
            for row in frame.mapInArrow(task, "result binary").toLocalIterator():
                self._done += 1
                yield pickle.loads(row[0])

    def launch(
        self, count: int, task: Callable[[int], PackedValue[Any]]
    ) -> Iterable[PackedValue[Any]]:
        self._done, self._asked = 0, count
        return self._mapped(
            self.spark.range(0, count, 1, max(count, 1)),
            lambda batches: (task(at) for batch in batches for at in batch[0].to_pylist()),
        )

    def _scan(self, frame: DataFrame) -> Blocks[pa.Table]:
        scratch, rows, none = self.scratch, rows_per_chunk(self), arrow_schema(frame).empty_table()
        chunks = self._mapped(
            frame, lambda batches: (PackedValue(scratch, each) for each in in_chunks(batches, rows))
        )
        return self.unpacked(list(chunks) or [PackedValue(scratch, none)])

    def files(self, path: str) -> Files:
        return _files(path)

    def progress(self) -> tuple[int, int]:
        return self._done, self._asked

    def open_parquet(self, listing: Listing) -> Frame:
        self.require_reach(listing.parts[0].path, "the inputs")
        return ParquetFrame(self, listing)

    def scan_files(
        self, listing: Listing, read: Callable[[Part, IO[bytes]], Iterable[Result]]
    ) -> Blocks[Result]:
        self.require_reach(listing.parts[0].path, "the inputs")
        return read_each(self, listing, read)

    def machines(self) -> Machines:
        return Machines(is_one_machine=False)


@contextlib.contextmanager
def connect_engine(
    spark: SparkSession, settings: Settings, scratch_folder: ScratchFolder
) -> Iterator[Engine]:
    threads = driver_threads(settings.training)
    with scratch_folder(_files) as folder:
        scratch = Scratch(_files(folder), folder)
        if settings.training.engine == "local":
            with ClientEngine(spark, scratch, threads) as client:
                yield client
        else:
            with Threads(threads, _files) as driver:
                yield ServerEngine(spark, scratch, driver)
