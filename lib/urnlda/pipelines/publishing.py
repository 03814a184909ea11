"""What `train` and `score` share: a run is published once, whole, however often it is attempted."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import NamedTuple

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from urnlda.contracts import FORMAT_VERSION, USER_TABLES
from urnlda.errors import OutputError, TemporaryError, UrnldaError
from urnlda.model.stored import LATEST, MANIFEST
from urnlda.publish.catalog import require_schema, require_untrained, write_to_catalog
from urnlda.publish.folder import Document, Folder, is_disk_full
from urnlda.publish.lock import locked
from urnlda.publish.retention import apply_retention
from urnlda.publish.run import Run
from urnlda.publish.run_ids import checked_run_id
from urnlda.publish.staging import Attempt
from urnlda.settings import Settings, resolve
from urnlda.spark.files import literal
from urnlda.spark.session import require_rdds

log = logging.getLogger(__name__)


class Target(NamedTuple):
    """Where a run goes."""

    folder: str
    run_id: str | None = None
    replace: bool = False
    force: bool = False  # past the gate


Build = Callable[[], None]
Prepare = Callable[[Attempt, Document], Build]
"""Reads the input and enters it in the manifest. What it returns writes the draft."""


@contextmanager
def timed(manifest: Document, name: str) -> Iterator[None]:
    began = time.monotonic()
    yield
    manifest["timings"][name] = round(time.monotonic() - began, 2)


def publish_run(
    spark: SparkSession, target: Target, kind: str, settings: Settings, prepare: Prepare
) -> Run:
    require_rdds(spark)
    attempt = Attempt(Folder(spark, target.folder), checked_run_id(target.run_id))
    manifest, finished = _blank_manifest(attempt.run_id, kind, settings), attempt.finished()
    _require_kind(attempt.folder, kind)
    if settings.output.table:
        require_schema(spark, settings.output.table)
        if kind == "score":
            require_untrained(spark, settings.output.table, attempt.run_id)
    try:
        with attempt.running():
            with timed(manifest, "read"):
                build = prepare(attempt, manifest)
            if target.replace or not finished:
                build()
            manifest = _publish(spark, attempt, manifest, settings, replace=target.replace)
    except Exception as error:
        if isinstance(error, UrnldaError) and not isinstance(error, TemporaryError):
            raise
        if is_disk_full(error):
            raise TemporaryError(
                f"A disk is full: that of {attempt.folder.path}, or Spark's scratch space. "
                "Free some room, and run the same command again."
            ) from None
        # The first attempt to publish clears the staging of all, and so makes the others fail.
        winner = attempt.finished()
        if winner in (None, finished) or _difference(winner, manifest):
            raise
        log.info("Another attempt has published %s.", attempt.run_path)
        attempt.discard()
        manifest = winner
    return Run(spark, attempt.run_path, manifest)


def _blank_manifest(run_id: str, kind: str, settings: Settings) -> Document:
    events = settings.events
    since, until = (at and events.instant(at).isoformat() for at in (events.since, events.until))
    return {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "run_id": run_id,
        "model_run_id": run_id,
        "urnlda_version": version("urnlda"),
        "since": since,
        "until": until,
        "settings": settings.model_dump(mode="json"),
        "input_fingerprint": None,
        "tables": [],
        "catalog_tables": [],
        "timings": {},
    }


def _require_kind(folder: Folder, kind: str) -> None:
    latest = folder.read(LATEST)
    named = latest and folder.read_if_ours(f"{latest.get('path')}/{MANIFEST}")
    if named and named.get("kind") != kind:
        raise OutputError(
            f"{folder.path} holds runs of `{named.get('kind')}`, and one folder holds one kind. "
            f"Give `{kind}` an --output of its own."
        )


def _difference(finished: Document, wanted: Document) -> str | None:
    def asked(manifest: Document) -> object:
        return resolve(manifest["settings"]).shaping(), manifest.get("warm_start")

    if asked(finished) != asked(wanted):
        return "other settings"
    return "other input" if finished["input_fingerprint"] != wanted["input_fingerprint"] else None


def _publish(
    spark: SparkSession, attempt: Attempt, manifest: Document, settings: Settings, *, replace: bool
) -> Document:
    folder = attempt.folder
    with locked(folder) as require_lock:
        if not replace and (finished := attempt.finished()):
            if other := _difference(finished, manifest):
                raise OutputError(
                    f"{attempt.run_path} is already published, from {other}. "
                    "Give another --run-id, or add --replace."
                )
            log.info("%s is already published, from this input and settings.", attempt.run_path)
            if _copy_to_catalog(spark, attempt.run_path, finished, settings.output.table):
                folder.write(f"{attempt.run_id}/{MANIFEST}", finished)
            attempt.settle(finished)
            return finished
        attempt.require_whole(manifest)
        _require_kind(folder, manifest["kind"])
        first_id = manifest.get("first_new_topic_id", 0)
        if manifest.get("next_topic_id", 0) > first_id < folder.next_topic_id():
            raise TemporaryError(
                f"Another run in {folder.path} has just taken this one's new topic ids. "
                "Run the same command again."
            )
        manifest["user_data"] = [name for name in manifest["tables"] if name in USER_TABLES]
        _copy_to_catalog(spark, attempt.draft_path, manifest, settings.output.table)
        _note_stale_copies(attempt.finished() or {}, manifest)
        attempt.publish(manifest, require_lock)
        log.info("Published %s", attempt.run_path)
        try:
            apply_retention(folder, settings.output, attempt.run_id)
        except (Py4JJavaError, OSError, UrnldaError) as error:
            log.warning("Old runs could not be removed: %s", str(error).partition("\n")[0])
    return manifest


def _copy_to_catalog(
    spark: SparkSession, path: str, manifest: Document, schema: str | None
) -> bool:
    """Whether there was anything to copy."""
    names = [
        each for each in manifest["tables"] if f"{schema}.{each}" not in manifest["catalog_tables"]
    ]
    if not (schema and names):
        return False
    frames = {name: spark.read.parquet(literal(f"{path}/{name}")) for name in names}
    write_to_catalog(schema, manifest["run_id"], frames)
    manifest["catalog_tables"] += [f"{schema}.{name}" for name in names]
    manifest["user_data"] += [f"table:{schema}.{name}" for name in names if name in USER_TABLES]
    return True


def _note_stale_copies(replaced: Document, manifest: Document) -> None:
    """What the replaced run put in a catalog stays there unless this one wrote over it."""
    copies = (each for each in replaced.get("user_data", ()) if each.startswith("table:"))
    if stale := [each for each in copies if each not in manifest["user_data"]]:
        log.warning("The replaced run's rows are still in %s. Drop them.", ", ".join(stale))
        manifest["user_data"] += stale
