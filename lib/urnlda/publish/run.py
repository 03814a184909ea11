"""A published run, as its caller sees it."""

from typing import Any

from pyspark.sql import DataFrame, SparkSession

from urnlda.errors import ModelError
from urnlda.spark.files import literal


class Run:
    """`path` is the run's folder, and `manifest` the content of its `manifest.json`."""

    def __init__(self, spark: SparkSession, path: str, manifest: dict[str, Any]) -> None:
        self._spark, self.path, self.manifest = spark, path, manifest

    def __repr__(self) -> str:
        return f"Run({self.path!r})"

    def __fspath__(self) -> str:
        return self.path

    def _table(self, name: str) -> DataFrame:
        if name not in self.manifest["tables"]:
            has = ", ".join(self.manifest["tables"])
            raise ModelError(f"The run at {self.path} has no table {name}. It has: {has}.")
        return self._spark.read.parquet(literal(f"{self.path}/{name}"))

    @property
    def run_id(self) -> str:
        return str(self.manifest["run_id"])

    @property
    def user_topics(self) -> DataFrame:
        return self._table("user_topics")

    @property
    def topic_items(self) -> DataFrame:
        return self._table("topic_items")

    @property
    def item_topics(self) -> DataFrame:
        return self._table("item_topics")

    @property
    def topics(self) -> DataFrame:
        return self._table("topics")

    @property
    def recommendations(self) -> DataFrame:
        return self._table("recommendations")

    @property
    def topic_lineage(self) -> DataFrame:
        return self._table("topic_lineage")
