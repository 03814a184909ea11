"""What the jobs that publish share: a run is published once, whole, however often it is tried."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, NamedTuple, cast

from urnlda.contracts import FORMAT_VERSION
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.files import writing
from urnlda.dataflow.outages import is_disk_full
from urnlda.dataflow.progress import Stages
from urnlda.errors import OutputError, TemporaryError, UrnldaError
from urnlda.notices import kept_warnings, warn
from urnlda.publishing.catalog_copies import CatalogCopies, schemas_with_user_data, with_user_data
from urnlda.publishing.folder import Folder
from urnlda.publishing.lock import locked
from urnlda.publishing.retention import apply_retention
from urnlda.publishing.staging import Staging
from urnlda.settings import Settings
from urnlda.stored.documents import LATEST, MANIFEST, checked_run_id
from urnlda.stored.manifest import Manifest, Outcome, Request, difference, window_of

log = logging.getLogger(__name__)

_PHASES = {
    "read": ("open", "scan_events", "deal_users", "scan_edges"),
    "train": ("try_graph", "choose_topics", "sweeps"),
    "write": ("assemble_model", "learn_ranking", "item_tables", "user_tables", "page"),
}


class Target(NamedTuple):
    """Where a run goes."""

    folder: str
    run_id: str | None = None
    replace: bool = False
    force: bool = False  # past the gate


class PublishedRun(NamedTuple):
    """A published run's folder and manifest."""

    path: str
    manifest: Manifest


class Attempt:
    """One try at a run. A job writes a draft in `staging` if it `must_build`, and publishes it."""

    def __init__(
        self, engine: Engine, target: Target, kind: str, settings: Settings, warnings: list[str]
    ) -> None:
        self.warnings = warnings
        self.folder = Folder(engine.files(target.folder), target.folder)
        self.staging = Staging(self.folder, checked_run_id(target.run_id))
        self.stage = Stages(engine.driver, engine)
        self.engine, self.target, self.kind, self.settings = engine, target, kind, settings
        self.request = Request()
        with writing(self.folder.path):
            self._was_finished = self.staging.finished()
            self._require_kind()
        self._require_same_catalog()
        self._copies = None
        if schema := settings.output.table:
            catalog = engine.catalog(schema)
            self._copies = CatalogCopies(catalog, schema, self.folder, self.staging.run_id)
            if kind != "train":
                catalog.require_untrained(self.staging.run_id)
        self.result: PublishedRun
        """The run, once this attempt or another has published it."""

    @property
    def must_build(self) -> bool:
        return self.target.replace or not self._was_finished

    def made_from(self, inputs: Request) -> None:
        """Note the run's `request`, once its inputs have been read."""
        since, until = window_of(self.settings)
        self.request = {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "run_id": self.staging.run_id,
            "model_run_id": self.staging.run_id,
            "urnlda_version": version("urnlda"),
            "since": since,
            "until": until,
            "settings": self.settings.model_dump(mode="json"),
            **inputs,
        }
        if snapshots := self.engine.snapshots():
            self.request["snapshots"] = snapshots

    def manifest(self, outcome: Outcome) -> Manifest:
        """Return the manifest that the run would have if it ended now."""
        seconds = self.stage.seconds
        timings = {
            name: round(sum(seconds.get(each, 0) for each in own), 2)
            for name, own in _PHASES.items()
            if seconds.keys() & own
        }
        manifest = {
            **self.request,
            "tables": [],
            "catalog_tables": [],
            "warnings": list(self.warnings),  # `train` gives those that its page has shown.
            **outcome,
            "timings": timings,
            "stages": dict(seconds),
        }
        return cast(Manifest, manifest)

    def runs_to_match(self) -> list[Manifest]:
        """List the runs whose inputs this one needs too: the one it replaces, and the latest."""
        return [each for each in (self._was_finished, self.folder.latest()) if each]

    def _require_kind(self) -> None:
        named, kind = self.folder.latest(), self.kind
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

    def publish(self, outcome: Outcome) -> None:
        """Publish the draft, or find the run published already from the same input and settings."""
        with locked(self.folder) as require_lock:
            if not self.target.replace and (finished := self.staging.finished()):
                published = self._confirm(finished, require_lock)
            else:
                published = self._publish_draft(self.manifest(outcome), require_lock)
            if self._copies:
                self._copies.settle()
        self.result = PublishedRun(self.staging.run_path, published)

    def yields_to_winner(self) -> bool:
        """After a failure, take the result of another attempt that has just published this run.

        The first attempt to publish clears the staging of all, and so makes the others fail.
        """
        winner = self.staging.finished()
        if not winner or winner["created"] == self.staging.created or winner == self._was_finished:
            return False
        if not self.request or difference(winner, self.request):
            return False
        log.info("Another attempt has published %s.", self.staging.run_path)
        self.staging.discard()
        self.result = PublishedRun(self.staging.run_path, winner)
        return True

    def _confirm(self, finished: Manifest, require_lock: Callable[[], None]) -> Manifest:
        path = self.staging.run_path
        if other := difference(finished, self.request):
            raise OutputError(
                f"{path} is already published, from {other}. "
                "Give another --run-id, or add --replace."
            )
        log.info("%s is already published, from this input and settings.", path)
        copied = self._copies.make(finished, path, {}, require_lock) if self._copies else finished
        if copied != finished:
            self.folder.write(f"{self.staging.run_id}/{MANIFEST}", copied)
        require_lock()
        self.staging.settle(copied)
        return copied

    def _publish_draft(self, manifest: Manifest, require_lock: Callable[[], None]) -> Manifest:
        folder, staging = self.folder, self.staging
        staging.require_whole(manifest)
        self._require_kind()
        self._require_free_ids(manifest)
        staging.delete_unfinished_files()
        manifest["user_data"] = with_user_data(manifest["tables"])
        replaced = staging.finished() or {}
        if self._copies:
            manifest = self._copies.make(manifest, staging.draft_path, replaced, require_lock)
        schemas = schemas_with_user_data(replaced)
        if stale := [each for each in schemas if schemas[each] != self.settings.output.table]:
            warn(f"The replaced run's rows are still in {', '.join(stale)}. Drop them.")
            manifest["user_data"] += stale
        manifest = staging.publish(manifest, require_lock)
        is_latest = (folder.read_if_ours(LATEST) or {}).get("run_id") == staging.run_id
        log.info("Published %s%s", staging.run_path, "" if is_latest else ", as a backfill only.")
        try:
            require_lock()
            apply_retention(folder, self.settings.output, staging.run_id)
        except (OSError, UrnldaError) as error:
            warn("Old runs could not be removed: " + str(error).partition("\n")[0])
        return manifest

    def _require_same_catalog(self) -> None:
        """Refuse to replace a run whose copies in a catalog would stay as they are."""
        copies = self._was_finished["catalog_tables"] if self._was_finished else []
        schemas, given = {each.rpartition(".")[0] for each in copies}, self.settings.output.table
        if self.target.replace and schemas and given is None:
            raise OutputError(
                f"{self.staging.run_path} was also written to {min(schemas)}, where its old rows "
                f"would stay. Give --output-table {min(schemas)} again, or --output-table none."
            )

    def _require_free_ids(self, manifest: Mapping[str, Any]) -> None:
        issued = self.folder.next_ids() if self.kind == "train" else {}
        for key, next_id in issued.items():
            if manifest[key] > manifest[key.replace("next", "first_new")] < next_id:
                raise TemporaryError(
                    f"Another run in {self.folder.path} has just taken this one's new topic ids or "
                    "theme ids. Run the same command again."
                )


@contextmanager
def attempt(engine: Engine, target: Target, kind: str, settings: Settings) -> Iterator[Attempt]:
    """Try a run. A failure that a rerun may get past leaves its checkpoint behind."""
    with kept_warnings() as warnings:
        run = Attempt(engine, target, kind, settings, warnings)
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
            if not run.yields_to_winner():
                raise
