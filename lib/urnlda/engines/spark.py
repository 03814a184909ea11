"""The engine on classic Spark."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, Self, cast

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from urnlda.dataflow.blocks import Blocks, Result
from urnlda.dataflow.engine import Catalog, Engine, Frame, Listing, Machines, Part
from urnlda.dataflow.files import LocalFiles, is_passing
from urnlda.dataflow.frames import MemoryFrame, ParquetFrame, library_of, unreadable
from urnlda.dataflow.threads import Threads
from urnlda.engines.dataframes import SparkFrame, scan_remote_files
from urnlda.engines.hadoop import java_cause, literal
from urnlda.engines.local import local_frame_reader, read_each
from urnlda.engines.rdds import Executors
from urnlda.engines.session import session_of
from urnlda.engines.spark_catalog import SparkCatalog
from urnlda.errors import InputError


@contextlib.contextmanager
def _planning(name: str) -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if is_passing(error):
            raise
        raise unreadable(name, java_cause(error)) from None


class SparkEngine(Executors, Engine):
    def __init__(self, spark: SparkSession, threads: int) -> None:
        super().__init__(spark)
        self.driver = Threads(threads, self.files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.driver:
            self.close()

    def open_frame(self, frame: Any, name: str) -> Frame:
        if library_of(frame) != "pyspark":
            return MemoryFrame(self, frame, name)
        session_of(frame)
        return SparkFrame(self, frame)

    def open_parquet(self, listing: Listing) -> Frame:
        is_local = isinstance(self.files(listing.tops[0]), LocalFiles)
        # Hadoop takes a colon for the end of a scheme.
        if is_local and any(":" in part.path for part in listing.parts):
            return ParquetFrame(self, listing)
        reader = self.spark.read.option("recursiveFileLookup", listing.is_nested)
        scheme, tops = "file:" * is_local, listing.tops
        if listing.is_pruned:
            reader = (
                reader
                if listing.is_nested or tops[1:]
                else reader.option("basePath", scheme + tops[0])
            )
            tops = [part.path for part in listing.parts]
        paths = [scheme + literal(top) for top in tops]
        try:
            with _planning(listing.name):
                return SparkFrame(self, reader.option("mergeSchema", True).parquet(*paths))
        except InputError:
            # Arrow names the part that is damaged, and reads types that Spark cannot merge.
            if is_local:
                return ParquetFrame(self, listing)
            raise

    def open_table(self, location: str, *, is_delta: bool = False) -> Frame:
        if not is_delta:
            with _planning(f"table:{location}"):
                return SparkFrame(self, self.spark.read.table(location))
        try:
            return SparkFrame(self, self.spark.read.format("delta").load(location))
        except Exception as error:
            if isinstance(error, PySparkException) or "delta" in str(error).lower():
                raise InputError(
                    f"{location} is a Delta table, which this Spark cannot read. Read as bare "
                    "Parquet it would bring back deleted rows. Add the delta-spark package to "
                    "Spark, or give the table as table:NAME."
                ) from None
            raise

    def scan_files(
        self, listing: Listing, read: Callable[[Part, IO[bytes]], Iterable[Result]]
    ) -> Blocks[Result]:
        if isinstance(self.files(listing.tops[0]), LocalFiles):
            return read_each(self, listing, read)
        return scan_remote_files(self, listing, read)

    def catalog(self, schema: str) -> Catalog:
        return SparkCatalog(self.spark, schema)

    def machines(self) -> Machines:
        options = self.context.getConf()
        utilities = cast(Any, self.spark._jvm).org.apache.spark.network.util.JavaUtils

        def size(name: str, default: str) -> int:
            return int(utilities.byteStringAsMb(options.get(name, default))) << 20

        cores = int(options.get("spark.executor.cores", "1"))
        return Machines(
            size("spark.driver.memory", "1g"),
            str(self.context.master).partition("[")[0] == "local",
            size("spark.executor.pyspark.memory", "0") / cores,
        )

    def frame_reader(self, like: object) -> Callable[[str], Any]:
        if library_of(like) == "pyspark":
            return lambda path: self.spark.read.parquet(literal(path))
        return local_frame_reader(self.files, like)
