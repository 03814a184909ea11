"""Blocks' arrays, saved as Parquet. Reading them back is what cuts Spark's lineage.

Spark's own checkpoints need a setting on the caller's context, and its local ones are lost with
an executor.
"""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pyspark import RDD
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from urnlda.spark.bridge import map_one, spread
from urnlda.spark.files import Files, literal

Arrays = Sequence[np.ndarray]


def _encode(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    return buffer.getvalue()


def _decode(content: bytes) -> list[np.ndarray]:
    with np.load(io.BytesIO(content), allow_pickle=False) as saved:
        return [saved[name] for name in saved.files]


class Checkpoints:
    def __init__(self, spark: SparkSession, folder: str) -> None:
        self._spark, self._folder, self._files = spark, folder, Files(spark)

    def save(
        self, sweep: int, name: str, records: "RDD[Any]", arrays: Callable[[Any], Arrays]
    ) -> None:
        """`records` has one in each partition."""
        rows = records.mapPartitionsWithIndex(
            lambda index, held: [(index, _encode(arrays(record))) for record in held]
        )
        frame = self._spark.createDataFrame(rows, "block int, arrays binary", verifySchema=False)
        writer = frame.write.mode("overwrite").option("parquet.enable.dictionary", False)
        writer.parquet(f"{self._folder}/{sweep}/{name}")

    def load(self, sweep: int, name: str, count: int, build: Callable[..., Any]) -> "RDD[Any]":
        reader = self._spark.read.schema("block int, arrays binary")
        frame = reader.parquet(literal(f"{self._folder}/{sweep}/{name}"))
        rows = spread(frame, F.col("block"), count).rdd
        return map_one(rows, lambda _, held: build(*_decode(held[0].arrays)))

    def keep_only(self, sweep: int) -> None:
        for entry in self._files.entries(self._folder):
            if entry.name != str(sweep):
                self._files.delete(entry.path)
