"""Parquet through Spark's own reader, on a disk as on any other store."""

import functools
from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from urnlda.dataflow.blocks import Blocks
from urnlda.dataflow.engine import ColumnPath, Frame, Listing, SkippedRows, UnwantedTimes
from urnlda.dataflow.outages import is_from_spark, is_passing
from urnlda.dataflow.row_groups import ParquetFrame, own_paths
from urnlda.engines.spark_errors import planning
from urnlda.engines.spark_tables import literal

# Whatever the site has set, no file is passed over, and values are read as Arrow reads them.
_OPTIONS = {
    "ignoreCorruptFiles": "false",
    "ignoreMissingFiles": "false",
    "parquet.page.verify-checksum.enabled": "true",
    "datetimeRebaseMode": "CORRECTED",
    "int96RebaseMode": "CORRECTED",
}
# Hadoop's usual view of a disk looks for a checksum file, and fails on a colon in its name. A store
# must not get these: its connector would keep them, and then fail to buffer what it writes.
_OPTIONS_ON_A_DISK = _OPTIONS | {
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}


def read_alike(spark: SparkSession, listing: Listing, *, is_on_a_disk: bool) -> DataFrame | None:
    """Open files of one schema, or return None if Spark lacks one of its types, such as UUID."""
    reader = spark.read.options(**(_OPTIONS_ON_A_DISK if is_on_a_disk else _OPTIONS))
    first = listing.parts[0]
    with planning(listing.name):
        try:
            fields = reader.parquet(literal(first.path)).schema.fields
        except Exception as error:
            if is_passing(error) or not is_from_spark(error):
                raise
            return None
        stored = {field.name for field in fields}
        if of_folders := [name for name in first.partitions if name not in stored]:
            fields = [*fields, *(T.StructField(name, T.StringType()) for name in of_folders)]
            reader = reader.option("basePath", listing.tops[0])
        paths = (literal(part.path) for part in listing.parts)
        return reader.schema(T.StructType(fields)).parquet(*paths)


class FramesBySchema(Frame):
    """Parquet files as a frame for each schema, since Spark cannot merge an int with a bigint."""

    def __init__(
        self, footers: ParquetFrame, open_alike: Callable[[Listing, pa.StructType], Frame]
    ) -> None:
        self._footers = footers
        self._frames = [(open_alike(listing, kind), kind) for listing, kind in footers.by_schema()]

    def names(self, inside: ColumnPath = ()) -> list[str]:
        return self._footers.names(inside)

    def skip(self, name: str, outside: UnwantedTimes, ids: Sequence[ColumnPath]) -> SkippedRows:
        frames = (frame for frame, _ in self._frames if name in frame.names())
        skipped = [frame.skip(name, outside, ids) for frame in frames]
        return SkippedRows(*map(sum, zip(*skipped, strict=True)))

    def scan(self, columns: Mapping[str, ColumnPath]) -> Blocks[pa.Table]:
        scans = (frame.scan(own_paths(kind, columns)) for frame, kind in self._frames)
        return functools.reduce(lambda first, rest: first.followed_by(rest), scans)
