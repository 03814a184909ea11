"""What `train` and `score` share: a run is published once, whole, however often it is attempted."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from urnlda.contracts import TABLES, USER_TABLES
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.files import is_disk_full
from urnlda.dataflow.progress import Stages
from urnlda.errors import OutputError, TemporaryError, UrnldaError
from urnlda.model.stored import MANIFEST
from urnlda.publish.folder import Folder, writing
from urnlda.publish.lock import locked
from urnlda.publish.manifest import Manifest, blank_manifest, settings_of
from urnlda.publish.retention import apply_retention
from urnlda.publish.run_ids import checked_run_id
from urnlda.publish.staging import Staging
from urnlda.settings import Settings

log = logging.getLogger(__name__)

FINGERPRINT_MARK = "rows-"
"""Begins a fingerprint of the rows. urnlda 0.1 hashed Spark's pairs, which cannot be repeated."""
_WEIGHTS = ("graph_weight", "cooccurrence_weight")
_PHASES = ("read", "train", "write")


class Target(NamedTuple):
    """Where a run goes."""

    folder: str
    run_id: str | None = None
    replace: bool = False
    force: bool = False  # past the gate


class Published(NamedTuple):
    path: str
    manifest: Manifest


class Attempt:
    """A job fills in `manifest`, writes a draft in `staging` if it `must_build`, and publishes."""

    def __init__(self, engine: Engine, target: Target, kind: str, settings: Settings) -> None:
        self.folder = Folder(engine.files(target.folder), target.folder)
        self.staging = Staging(self.folder, checked_run_id(target.run_id))
        self.manifest = blank_manifest(self.staging.run_id, kind, settings)
        self.stage = Stages(engine.driver, engine)
        self.engine, self.target, self.settings = engine, target, settings
        with writing(self.folder.path):
            self.was_finished = self.staging.finished()
            self._require_kind()
        self._catalog = engine.catalog(settings.output.table) if settings.output.table else None
        if self._catalog and kind == "score":
            self._catalog.require_untrained(self.staging.run_id)

    @property
    def must_build(self) -> bool:
        return self.target.replace or not self.was_finished

    @property
    def result(self) -> Published:
        return Published(self.staging.run_path, self.manifest)

    def record(self, part: Manifest) -> None:
        self.manifest.update(part)

    def note_timings(self) -> None:
        seconds = self.stage.seconds
        self.manifest["timings"] = {name: seconds[name] for name in _PHASES if name in seconds}
        self.manifest["stages"] = {name: seconds[name] for name in seconds if name not in _PHASES}

    def _require_kind(self) -> None:
        named, kind = self.folder.latest(), self.manifest["kind"]
        if named and named["kind"] != kind:
            raise OutputError(
                f"{self.folder.path} holds runs of `{named['kind']}`, and one folder holds one "
                f"kind. Give `{kind}` an --output of its own."
            )

    def repair_folder(self) -> None:
        if self.folder.needs_repair():
            with writing(self.folder.path), locked(self.folder):
                self.folder.repair()
            self._require_kind()

    def publish(self) -> None:
        """Or find that this run id is published already, from the same input and settings."""
        with locked(self.folder) as require_lock:
            if not self.target.replace and (finished := self.staging.finished()):
                self._confirm(finished, require_lock)
            else:
                self._publish_draft(require_lock)

    def _confirm(self, finished: Manifest, require_lock: Callable[[], None]) -> None:
        path = self.staging.run_path
        if other := difference(finished, self.manifest):
            raise OutputError(
                f"{path} is already published, from {other}. "
                "Give another --run-id, or add --replace."
            )
        log.info("%s is already published, from this input and settings.", path)
        self.manifest = finished
        if self._copy_to_catalog(path, require_lock):
            self.folder.write(f"{self.staging.run_id}/{MANIFEST}", finished)
        require_lock()
        self.staging.settle(finished)

    def _publish_draft(self, require_lock: Callable[[], None]) -> None:
        folder, staging, manifest = self.folder, self.staging, self.manifest
        staging.require_whole(manifest)
        self._require_kind()
        first_id = manifest.get("first_new_topic_id", 0)
        if manifest.get("next_topic_id", 0) > first_id < folder.next_topic_id():
            raise TemporaryError(
                f"Another run in {folder.path} has just taken this one's new topic ids. "
                "Run the same command again."
            )
        manifest["user_data"] = [name for name in manifest["tables"] if name in USER_TABLES]
        self.note_timings()
        self._copy_to_catalog(staging.draft_path, require_lock)
        _note_stale_copies(staging.finished() or {}, manifest)
        staging.publish(manifest, require_lock)
        log.info("Published %s", staging.run_path)
        try:
            require_lock()
            apply_retention(folder, self.settings.output, staging.run_id)
        except (OSError, UrnldaError) as error:
            log.warning("Old runs could not be removed: %s", str(error).partition("\n")[0])

    def _copy_to_catalog(self, path: str, require_lock: Callable[[], None]) -> bool:
        """Whether there was anything to copy."""
        manifest, schema = self.manifest, self.settings.output.table
        names = [n for n in manifest["tables"] if f"{schema}.{n}" not in manifest["catalog_tables"]]
        if not (self._catalog and names):
            return False
        for name in names:
            require_lock()
            self._catalog.copy(f"{path}/{name}", name, manifest["run_id"])
        require_lock()
        manifest["catalog_tables"] += [f"{schema}.{name}" for name in names]
        manifest["user_data"] += [f"table:{schema}.{name}" for name in names if name in USER_TABLES]
        return True


@contextmanager
def attempt(engine: Engine, target: Target, kind: str, settings: Settings) -> Iterator[Attempt]:
    run = Attempt(engine, target, kind, settings)
    try:
        with run.staging.running():
            if settings.training.engine == "spark":
                engine.require_reach(run.staging.record_path, "--output")
            run.repair_folder()
            yield run
    except Exception as error:
        if isinstance(error, UrnldaError) and not isinstance(error, TemporaryError):
            raise
        if is_disk_full(error):
            raise TemporaryError(
                f"A disk is full: that of {run.folder.path}, or Spark's scratch space. "
                "Free some room, and run the same command again."
            ) from None
        # The first attempt to publish clears the staging of all, and so makes the others fail.
        winner = run.staging.finished()
        is_own = winner and winner["created"] == run.manifest.get("created")
        if not winner or is_own or winner == run.was_finished or difference(winner, run.manifest):
            raise
        log.info("Another attempt has published %s.", run.staging.run_path)
        run.staging.discard()
        run.manifest = winner


def table_names(kind: str, settings: Settings, *, has_times: bool = False) -> list[str]:
    """What a run of this kind publishes."""
    own = settings.recommend
    is_wanted = {
        "recommendations": own.count,
        "similar_items": own.similar,
        "topic_trends": has_times,
    }
    return [
        name for name in (TABLES if kind == "train" else USER_TABLES) if is_wanted.get(name, True)
    ]


def difference(finished: Manifest, wanted: Manifest) -> str | None:
    """What keeps a published run from being the one that is wanted."""

    def asked(manifest: Manifest) -> object:
        settings = settings_of(manifest)
        shaping = settings.shaping()
        if finished["format_version"] == 1:  # It wrote the fixed mix out, given or not.
            shaping["recommend"].update(zip(_WEIGHTS, settings.recommend.weights, strict=True))
        return shaping, manifest.get("warm_start")

    if asked(finished) != asked(wanted):
        return "other settings"
    if finished.get("curation") != wanted.get("curation"):
        return "another curation"
    if finished["input_fingerprint"].startswith(FINGERPRINT_MARK) or "events" not in wanted:
        is_same = finished["input_fingerprint"] == wanted.get("input_fingerprint")
    else:
        is_same = _totals(finished, wanted) == _totals(wanted, wanted)
    return None if is_same else "other input"


def _totals(manifest: Manifest, wanted: Manifest) -> list[Any]:
    """In place of a fingerprint. They leave out what depends on how tokens were rounded."""
    names, tonight = ["rows_kept"], wanted["events"]
    if not settings_of(wanted).events.half_life_days:
        names += ["users"] if tonight.get("capped_users") else ["users", "items", "tokens"]
    edges = manifest["edges"]["rows_read"] if "edges" in manifest else None
    return [*map(manifest["events"].get, names), edges, manifest["model_run_id"]]


def _note_stale_copies(replaced: Manifest, manifest: Manifest) -> None:
    """What the replaced run put in a catalog stays there unless this one wrote over it."""
    copies = (each for each in replaced.get("user_data", ()) if each.startswith("table:"))
    if stale := [each for each in copies if each not in manifest["user_data"]]:
        log.warning("The replaced run's rows are still in %s. Drop them.", ", ".join(stale))
        manifest["user_data"] += stale
