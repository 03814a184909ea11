"""Where a job keeps the tables that it uses more than once."""

import itertools
from collections.abc import Iterable

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from urnlda.spark.files import Files, literal


def written(frame: DataFrame, path: str) -> DataFrame:
    """Write Parquet, and return it as read back."""
    frame.write.parquet(path)
    return frame.sparkSession.read.schema(frame.schema).parquet(literal(path))


class Scratch:
    """Keeps tables as Parquet in `folder`. With no folder, it keeps them on the executors.

    `persist` would leave each table's plan inside every later one, and Spark then spends minutes
    describing plans to itself. Parquet also outlives an executor, and tells the planner its size.
    """

    def __init__(self, folder: str | None) -> None:
        self._folder, self._numbers = folder, itertools.count()

    def keep(self, frame: DataFrame) -> DataFrame:
        if self._folder is None:
            return frame.localCheckpoint()
        return written(frame, f"{self._folder}/{next(self._numbers)}")

    def receive(self, spark: SparkSession, tables: Iterable[pa.Table], schema: str) -> DataFrame:
        """Keep the driver's tables, a file for each, so that the JVM never holds them all."""
        assert self._folder is not None
        path, files = f"{self._folder}/{next(self._numbers)}", Files(spark)
        for number, table in enumerate(tables):
            files.write_parquet(f"{path}/{number}.parquet", table)
        return spark.read.schema(schema).parquet(literal(path))
