"""A published model, opened on Spark."""

from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

from urnlda.errors import InputError
from urnlda.inputs.source import reading
from urnlda.model.stored import MODEL_ITEMS, damaged, find_run
from urnlda.model.summary import Summary, read_summary
from urnlda.spark.files import Files, literal


class StoredModel(NamedTuple):
    path: str
    manifest: dict[str, Any]
    summary: Summary
    items: DataFrame

    def inherited_settings(self) -> dict[str, Any]:
        """How the model read its events, less what belonged to that run's own input."""
        events = self.summary.events.model_dump(
            exclude={"since", "until", "exclude_items", "title_col"}
        )
        recommend = self.summary.recommend.model_dump(exclude={"candidates"})
        csv = self.manifest.get("settings", {}).get("csv", {})
        return {"events": events, "recommend": recommend, "csv": csv}

    @property
    def identity(self) -> str:
        """Tells it from any other model, even one that replaced it under the same id."""
        return f"{self.summary.run_id} {self.manifest.get('created')}"


def open_model(spark: SparkSession, run: str) -> StoredModel:
    files = Files(spark)
    with reading(run):
        folder, manifest = find_run(files.read, run)
    summary, path = read_summary(files.read, folder), f"{folder}/{MODEL_ITEMS}"
    try:
        with reading(path, planning=True):
            items = spark.read.parquet(literal(path))
            count = items.count()
    except InputError:
        raise damaged(path, "it cannot be read") from None
    if count != summary.items:
        raise damaged(path, f"it has {count} of the model's {summary.items} items")
    return StoredModel(folder, manifest, summary, items)
