"""Where a job keeps the tables that it uses more than once."""

import itertools

from pyspark.sql import DataFrame

from urnlda.spark.files import literal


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
