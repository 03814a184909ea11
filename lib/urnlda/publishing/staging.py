"""One attempt at a run: it is built in `_staging`, and appears whole or not at all."""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from urnlda.dataflow.files import is_unfinished, writing
from urnlda.errors import OutputError, TemporaryError, UrnldaError
from urnlda.publishing.folder import (
    ATTEMPT,
    EVIDENCE,
    REFUSED,
    STAGING,
    UNFINISHED,
    Folder,
    RunEntry,
)
from urnlda.stored.documents import FAILED, LATEST, MANIFEST, MODEL_FOLDER, now
from urnlda.stored.manifest import Manifest
from urnlda.values.times import is_in_future

_ATTEMPT_NAME = re.compile(r"(_interim-)?[0-9a-f]{8}|_replaced")
_MOST_EMPTY_END = timedelta(days=31)  # of a window whose end says where its run belongs


def _order(manifest: Manifest, published: Iterable[RunEntry]) -> str:
    """Return a run's place: the end of its window, or else after its events and the earlier runs.

    Neither an end that is far past the events nor a date in the future has a say, since it would
    make every later night a backfill.
    """
    newest, until = manifest["events"]["newest"], manifest["until"]
    ends = [run.order for run in published if not until or run.order <= until]
    if until:
        empty = datetime.fromisoformat(until) - datetime.fromisoformat(newest or until)
        if empty <= _MOST_EMPTY_END and not is_in_future(until, now()):
            return until
    elif newest and not is_in_future(newest, now()):
        ends.append(min(newest, now()))
    return max(ends, default="")


class Staging:
    """An attempt's staging folder.

    Each attempt has a folder of its own, so two at once cannot mix files.
    """

    def __init__(self, folder: Folder, run_id: str) -> None:
        self.folder, self.run_id = folder, run_id
        self.created: str | None = None  # when this attempt began to publish
        self._home = f"{STAGING}/{run_id}"
        self._name = f"{self._home}/{secrets.token_hex(4)}"
        self.run_path = f"{folder.path}/{run_id}"
        self.record_path = f"{folder.path}/{self._name}/{ATTEMPT}"
        self.draft_path = f"{folder.path}/{self._name}/run"
        self.checkpoints = f"{folder.path}/{self._name}/checkpoints"
        self.replaced_path = f"{folder.path}/{self._home}/_replaced"
        """Has the model that this run id had, from when its folder is emptied until it is whole."""

    def finished(self) -> Manifest | None:
        """Return the manifest of this run id, if it has been published and that is still whole."""
        folder, run_id = self.folder, self.run_id
        names, manifest = folder.names_in(run_id), folder.manifest(run_id)
        is_ours = manifest or UNFINISHED in names or {MANIFEST, "user_topics"} <= names
        if names and not (is_ours or folder.stand_in(run_id, [])):
            raise OutputError(
                f"{self.run_path} exists, and is not a run. Move it, or give another --run-id."
            )
        return manifest

    @contextmanager
    def running(self) -> Iterator[None]:
        """Clean up when the attempt ends.

        After a failure that a rerun may get past, the checkpoint stays. Else nothing does.
        """
        folder = self.folder
        with writing(folder.path):
            is_new = not folder.files.exists(folder.path)
            folder.write(f"{self._name}/{ATTEMPT}", {"started": now()})
        may_go_on = False
        try:
            yield
        except BaseException as error:
            may_go_on = isinstance(error, TemporaryError) or not isinstance(error, UrnldaError)
            raise
        finally:
            self.discard(keep_checkpoint=may_go_on)
            if is_new and folder.files.keeps_full_folders:
                folder.files.delete_if_empty(folder.path)

    def discard(self, *, keep_checkpoint: bool = False) -> None:
        self.folder.delete(f"{self._name}/run" if keep_checkpoint else self._name)
        self.folder.tidy(self._home)

    def require_whole(self, manifest: Manifest) -> None:
        """Raise if this attempt's staging has been cleared.

        An attempt that publishes this run id clears the staging of all the others.
        """
        has_record = ATTEMPT in self.folder.names_in(self._name)
        if not (has_record and set(manifest["tables"]) <= self._drafted()):
            raise TemporaryError(
                f"Another attempt at {self.run_path} has cleared this one's files. "
                "Run the same command again."
            )

    def delete_unfinished_files(self) -> None:
        """Delete what killed tasks were writing, which would else be published with the draft."""
        for entry in self.folder.files_under(self.draft_path):
            if is_unfinished(entry):
                self.folder.files.delete(entry.path)

    def _drafted(self) -> set[str]:
        return self.folder.names_in(f"{self._name}/run")

    def other_checkpoints(self) -> list[str]:
        others = (each for each in self.folder.subfolders(self._home) if each != self._name)
        return [f"{self.folder.path}/{each}/checkpoints" for each in others]

    def previous_run(self, until: str | None) -> str | None:
        """Name the newest published run not after this one, as its first attempt chose it."""
        runs = [run for run in self.folder.runs() if run.run_id != self.run_id]
        earlier = [run.run_id for run in runs if until is None or run.order <= until]
        attempts = (f"{each}/{ATTEMPT}" for each in self.folder.subfolders(self._home))
        choices = (
            self.folder.readable_manifest(self.run_id),
            *map(self.folder.read_if_ours, attempts),
        )
        chosen: str | None = earlier[-1] if earlier else None
        for choice in filter(None, choices):
            is_there = choice.get("previous_run_id", "") in (None, *earlier)
            if is_there and choice.get("until", "") == until:
                chosen = choice["previous_run_id"]
                break
        record = {"started": now(), "until": until, "previous_run_id": chosen}
        self.folder.write(f"{self._name}/{ATTEMPT}", record)
        return chosen

    def write_document(self, name: str, document: Mapping[str, Any]) -> None:
        self.folder.write(f"{self._name}/run/{name}", document)

    def publish(self, manifest: Manifest, require_lock: Callable[[], None]) -> Manifest:
        """Move the draft into place, write and return its manifest, and then move `latest.json`."""
        folder, run_id = self.folder, self.run_id
        self.created = created = now()
        manifest = manifest | {"created": created, "order": _order(manifest, folder.runs())}
        old = self.finished()
        if MODEL_FOLDER in folder.names_in(run_id) and (old or folder.stand_in(run_id, [])):
            self._set_aside(f"{self._home}/_replaced", self.run_path, {MODEL_FOLDER}, old or {})
        if (folder.read_if_ours(LATEST) or {}).get("run_id") == run_id:
            # Readers need a whole run while this one's folder is emptied and filled.
            interim = f"{self._home}/_interim-{secrets.token_hex(4)}"
            self._set_aside(interim, self.draft_path, self._drafted(), manifest)
            require_lock()
            folder.point_latest(manifest, interim)
        require_lock()
        folder.empty(run_id)
        for name in self._drafted():
            require_lock()
            folder.move_in(f"{self.draft_path}/{name}", f"{run_id}/{name}")
        require_lock()
        folder.write(f"{run_id}/{MANIFEST}", manifest)
        require_lock()
        self.settle(manifest)
        return manifest

    def _set_aside(self, name: str, source: str, parts: set[str], manifest: Manifest) -> None:
        """Copy part of a run. The record lets retention remove a copy that was cut short."""
        self.folder.remove_attempt(name)
        self.folder.write(f"{name}/{ATTEMPT}", {"started": now()})
        for part in parts:
            self.folder.files.copy(f"{source}/{part}", f"{self.folder.path}/{name}/{part}")
        self.folder.write(f"{name}/{MANIFEST}", manifest)

    def settle(self, manifest: Manifest) -> None:
        """Do all that follows the manifest. A retry does it again, in case that was cut short."""
        folder, run_id = self.folder, self.run_id
        folder.delete(f"{run_id}/{UNFINISHED}")
        folder.index_runs()
        folder.remember_ids(manifest)
        folder.point_latest(manifest)
        for name in folder.subfolders(self._home):
            if _ATTEMPT_NAME.fullmatch(name.rpartition("/")[2]):
                folder.remove_attempt(name)
        for top in (REFUSED, FAILED):
            folder.remove_failure(f"{top}/{run_id}")

    def keep_evidence(self, manifest: Manifest) -> str:
        """Keep what shows why the run was refused, and give its path."""
        folder, name = self.folder, f"{REFUSED}/{self.run_id}"
        with writing(f"{folder.path}/{name}"):
            folder.remove_failure(name)
            folder.write(f"{name}/{MANIFEST}", {**manifest, "created": now()})
            for each in self._drafted().intersection(EVIDENCE):
                folder.move_in(f"{self.draft_path}/{each}", f"{name}/{each}")
        return f"{folder.path}/{name}"
