"""The state of the sweeps, saved so that a rerun can go on, and so that Spark's lineage is cut.

Spark's own checkpoints need a setting on the caller's context, and its local ones are lost with
an executor. Arrays on executors are saved as Parquet, and those in the driver as plain files.
"""

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from py4j.protocol import Py4JJavaError
from pyspark import RDD
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from urnlda.errors import ModelError
from urnlda.model.stored import document_bytes, read_document
from urnlda.spark.bridge import map_one, spread
from urnlda.spark.files import Files, literal
from urnlda.training.plan import Plan
from urnlda.training.step import Fit

Arrays = Sequence[np.ndarray]
_COMMIT = "checkpoint.json"


def _encode(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    return buffer.getvalue()


def _decode(content: bytes) -> list[np.ndarray]:
    with np.load(io.BytesIO(content), allow_pickle=False) as saved:
        return [saved[name] for name in saved.files]


class Saved(NamedTuple):
    fit: Fit
    folder: str
    plan: Plan


class Checkpoints:
    """One attempt's. Only a checkpoint with the same `key` is ever taken up."""

    def __init__(self, spark: SparkSession, folder: str, plan: Plan, key: str = "") -> None:
        self._spark, self._folder, self._key, self._files = spark, folder, key, Files(spark)
        self.plan = plan
        self.saved: Saved | None = None

    def adopt(self, folders: Iterable[str]) -> None:
        """Copy the furthest checkpoint of other attempts, which may still be running."""
        places = (entry.path for folder in folders for entry in self._files.entries(folder))
        found = filter(None, map(self._committed, places))
        for saved in sorted(found, key=lambda each: -each.fit.sweeps):
            own = f"{self._folder}/{saved.fit.sweeps}"
            try:
                for entry in self._files.entries(saved.folder):
                    if entry.name != _COMMIT:
                        self._files.copy(entry.path, f"{own}/{entry.name}")
            except Py4JJavaError:
                self._files.delete(own)
                continue
            # Its owner withdraws the commit before it deletes anything else.
            if self._committed(saved.folder):
                # The cluster may have other cores now, and the arrays are cut by the old plan.
                self.saved, self.plan = saved, saved.plan._replace(threads=self.plan.threads)
                self.commit(saved.fit)
                return
            self._files.delete(own)

    def _committed(self, folder: str) -> Saved | None:
        try:
            commit = read_document(self._files.read, f"{folder}/{_COMMIT}")
        except (ModelError, Py4JJavaError):
            return None
        if not commit or commit.get("key") != self._key:
            return None
        fit, plan = Fit(**commit["fit"]), Plan(**commit["plan"])
        trace = [(sweep, value) for sweep, value in fit.trace]
        fit = fit._replace(alpha=np.array(fit.alpha), trace=trace)
        return Saved(fit, folder, plan._replace(bounds=np.array(plan.bounds)))

    def commit(self, fit: Fit) -> None:
        """Mark what was saved after `fit.sweeps` as whole, and delete the earlier checkpoints."""
        commit = {
            "key": self._key,
            "fit": {**fit._asdict(), "alpha": fit.alpha.tolist()},
            "plan": {**self.plan._asdict(), "bounds": self.plan.bounds.tolist()},
        }
        self._files.write(f"{self._folder}/{fit.sweeps}/{_COMMIT}", document_bytes(commit))
        for entry in self._files.entries(self._folder):
            if entry.name != str(fit.sweeps):
                self._files.delete(f"{entry.path}/{_COMMIT}")
                self._files.delete(entry.path)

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

    def save_from_driver(self, sweep: int, name: str, blocks: Iterable[Arrays]) -> None:
        for index, arrays in enumerate(blocks):
            self._files.write(f"{self._folder}/{sweep}/{name}/{index}.npz", _encode(arrays))

    def load_in_driver(self, sweep: int, name: str, count: int) -> list[list[np.ndarray]]:
        paths = (f"{self._folder}/{sweep}/{name}/{index}.npz" for index in range(count))
        return [_decode(self._files.read(path) or b"") for path in paths]
