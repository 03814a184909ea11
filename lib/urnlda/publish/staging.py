"""An output folder: runs are built in `_staging`, and appear whole or not at all."""

import json
import logging
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from urnlda.contracts import FORMAT_VERSION
from urnlda.errors import OutputError, SettingsError
from urnlda.model.stored import LATEST, MANIFEST, read_document
from urnlda.spark.files import Files, java_cause
from urnlda.spark.scratch import written

log = logging.getLogger(__name__)

_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+=@-]{0,127}")


def checked_run_id(run_id: str | None) -> str:
    """The id given, or else a new one from the clock."""
    if run_id is None:
        return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"
    if not (isinstance(run_id, str) and _RUN_ID.fullmatch(run_id)) or run_id.lower() == LATEST:
        raise SettingsError(
            f"The run id cannot be {run_id!r}: it names a folder. Use up to 128 letters, digits "
            f"and _ . + = @ -, starting with a letter or digit, and not {LATEST}."
        )
    return run_id


def _encoded(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"


@contextmanager
def writing(path: str) -> Iterator[None]:
    """Blame `path` for the file system's errors."""
    try:
        yield
    except (Py4JJavaError, PySparkException, OSError) as error:
        raise OutputError(
            f"Cannot write to {path!r}: {java_cause(error).rstrip('.')}. "
            "Give --output a path that this user may write to."
        ) from None


class Draft:
    """A run that is being built in `folder`. What is in `work` is never published."""

    def __init__(self, files: Files, attempt: str) -> None:
        self._files, self.folder, self.work = files, f"{attempt}/run", f"{attempt}/work"

    def write_table(self, name: str, frame: DataFrame) -> DataFrame:
        return written(frame, f"{self.folder}/{name}")

    def write_document(self, name: str, document: Mapping[str, Any]) -> None:
        self._files.write(f"{self.folder}/{name}", _encoded(document))


class Output:
    def __init__(self, spark: SparkSession, folder: str, run_id: str) -> None:
        self._files, self.run_id = Files(spark), run_id
        with writing(folder):
            self.folder = self._files.absolute(folder)
        self.run_folder = f"{self.folder}/{run_id}"
        self.staging = f"{self.folder}/_staging/{run_id}"

    def finished(self) -> dict[str, Any] | None:
        """The manifest of this run id, if it has been published."""
        read_document(self._files.read, f"{self.folder}/{LATEST}")  # Fails early if it is damaged.
        manifest = read_document(self._files.read, f"{self.run_folder}/{MANIFEST}")
        if manifest is None and self._files.exists(self.run_folder):
            raise OutputError(
                f"{self.run_folder} exists, and is not a run. Move it, or give another --run-id."
            )
        return manifest

    @contextmanager
    def drafting(self) -> Iterator[Draft]:
        """Each attempt has a folder of its own, and leaves nothing behind."""
        attempt = f"{self.staging}/{secrets.token_hex(4)}"
        with writing(self.folder):
            made = [] if self._files.exists(self.folder) else [self.folder]
            self._files.make_folder(attempt)
        try:
            yield Draft(self._files, attempt)
        finally:
            self._files.delete(attempt)
            for folder in (self.staging, f"{self.folder}/_staging", *made):
                self._files.delete_if_empty(folder)

    def publish(self, draft: Draft, manifest: Mapping[str, Any], *, replace: bool) -> None:
        """Write the manifest, move the run into place, and then point `latest.json` at it."""
        draft.write_document(MANIFEST, manifest)
        if self.finished() and not replace:
            raise OutputError(
                f"Another attempt published {self.run_folder} meanwhile. Use it, or add --replace."
            )
        self._files.swap_in(draft.folder, self.run_folder)
        self.point_latest(manifest)

    def point_latest(self, manifest: Mapping[str, Any], *, is_retry: bool = False) -> None:
        """Move `latest.json` to this run, unless it names a run whose window ends later.

        A retry only finishes a move that was cut short, so it also leaves a younger run alone.
        """
        path = f"{self.folder}/{LATEST}"
        latest, until = read_document(self._files.read, path) or {}, manifest["until"]
        if latest and latest.get("run_id") != self.run_id:
            if until and (latest.get("until") or until) > until:
                log.info("%s stays on %s, whose window ends later.", LATEST, latest["run_id"])
                return
            named = read_document(
                self._files.read, f"{self.folder}/{latest.get('path')}/{MANIFEST}"
            )
            if is_retry and named and named["created"] >= manifest["created"]:
                return
        pointer = {"format_version": FORMAT_VERSION, "run_id": self.run_id, "path": self.run_id}
        self._files.write(path, _encoded({**pointer, "since": manifest["since"], "until": until}))
