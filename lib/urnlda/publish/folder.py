"""An output folder: its published runs, their order, and `latest.json`."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from urnlda.contracts import TABLES
from urnlda.errors import ModelError, OutputError
from urnlda.model.stored import (
    LATEST,
    MANIFEST,
    MODEL_FOLDER,
    REPORT,
    document_bytes,
    read_document,
)
from urnlda.spark.files import Files, is_outage, java_cause

log = logging.getLogger(__name__)

Document = dict[str, Any]

STAGING, REFUSED = "_staging", "_refused"
UNFINISHED = "_unfinished.json"
"""Marks a run's folder while it is filled or emptied, so that what a crash leaves is known."""
_TOPIC_IDS = "_topic_ids.json"
_OWN_NAMES = {*TABLES, MODEL_FOLDER, REPORT, MANIFEST, UNFINISHED}


@contextmanager
def writing(path: str) -> Iterator[None]:
    """Blame `path` for the file system's errors."""
    try:
        yield
    except (Py4JJavaError, PySparkException, OSError) as error:
        if is_disk_full(error) or is_outage(str(error)):
            raise
        raise OutputError(
            f"Cannot write to {path!r}: {java_cause(error).rstrip('.')}. "
            "Give --output a path that this user may write to."
        ) from None


def is_disk_full(error: BaseException) -> bool:
    signs = ("No space left on device", "Disk quota exceeded", "QuotaExceededException")
    return any(sign in str(error) for sign in signs)


def age_of(manifest: Mapping[str, Any]) -> tuple[str, str]:
    """Sorts runs from the oldest. Both parts are ISO times in UTC, or empty."""
    return manifest["order"], manifest["created"]


class Folder:
    def __init__(self, spark: SparkSession, path: str) -> None:
        self.files = Files(spark)
        with writing(path):
            self.path = self.files.absolute(path)

    def read(self, name: str) -> Document | None:
        return read_document(self.files.read, f"{self.path}/{name}")

    def read_if_ours(self, name: str) -> Document | None:
        try:
            return self.read(name)
        except ModelError as error:
            log.warning("Passing over what cannot be read: %s", error)
            return None

    def write(self, name: str, document: Mapping[str, Any]) -> None:
        self.files.write(f"{self.path}/{name}", document_bytes(document))

    def delete(self, name: str) -> None:
        self.files.delete(f"{self.path}/{name}")

    def tidy(self, name: str) -> None:
        """Delete the folder `name`, and those above it, as far as they are empty."""
        while name:
            self.files.delete_if_empty(f"{self.path}/{name}")
            name = name.rpartition("/")[0]

    def subfolders(self, name: str = "") -> list[str]:
        entries = self.files.entries(f"{self.path}/{name}")
        return [f"{name}/{each.name}".lstrip("/") for each in entries if each.is_folder]

    def names_in(self, name: str) -> set[str]:
        """Less Hadoop's checksums and unfinished files, which start with a dot."""
        entries = self.files.entries(f"{self.path}/{name}")
        return {each.name for each in entries if not each.name.startswith(".")}

    def runs(self) -> list[Document]:
        """The manifests of the published runs, from the oldest. A renamed copy is not one."""
        names = (name for name in self.subfolders() if not name.startswith("_"))
        found = ((name, self.read_if_ours(f"{name}/{MANIFEST}") or {}) for name in names)
        ours = (each for name, each in found if each.get("run_id") == name and "order" in each)
        return sorted(ours, key=age_of)

    def next_topic_id(self) -> int:
        """No run that was ever published here has this id, or a higher one."""
        documents = [self.read(_TOPIC_IDS) or {}, *self.runs()]
        return int(max(each.get("next_topic_id", 0) for each in documents))

    def remember_topic_ids(self, manifest: Mapping[str, Any]) -> None:
        """So that a run's ids stay used when the run is gone."""
        if manifest.get("next_topic_id", 0) > (self.read(_TOPIC_IDS) or {}).get("next_topic_id", 0):
            self.write(_TOPIC_IDS, {"next_topic_id": manifest["next_topic_id"]})

    def empty(self, run_id: str) -> None:
        """Delete what urnlda wrote in a run's folder, and leave UNFINISHED there."""
        self.write(f"{run_id}/{UNFINISHED}", {"run_id": run_id})
        self.remember_topic_ids(self.read(f"{run_id}/{MANIFEST}") or {})
        self.delete(f"{run_id}/{MANIFEST}")
        for name in self.names_in(run_id) & _OWN_NAMES - {UNFINISHED}:
            self.delete(f"{run_id}/{name}")

    def point_latest(self, manifest: Mapping[str, Any], path: str | None = None) -> None:
        """Move `latest.json` to this run, unless it names a newer one."""
        latest, run_id = self.read(LATEST), manifest["run_id"]
        if latest and latest.get("run_id") != run_id:
            named = self.read_if_ours(f"{latest.get('path')}/{MANIFEST}")
            if named and age_of(named) > age_of(manifest):
                log.info("%s stays on %s, which is newer.", LATEST, latest["run_id"])
                return
        window = {end: manifest[end] for end in ("since", "until")}
        self.write(LATEST, {"run_id": run_id, "path": path or run_id, **window})
