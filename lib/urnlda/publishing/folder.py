"""An output folder: its published runs, their order, and `latest.json`.

The runs on disk determine `latest.json` and `_topic_ids.json`, so those can be rebuilt.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, cast

from pydantic import TypeAdapter

from urnlda.dataflow.engine import Engine
from urnlda.dataflow.files import Entry, Files, LocalFiles, writing
from urnlda.errors import ModelError, NewerFormatError
from urnlda.notices import warn
from urnlda.stored.documents import (
    FAILED,
    LATEST,
    MANIFEST,
    MODEL,
    MODEL_FOLDER,
    REPORT,
    STATUS,
    document_bytes,
    read_document,
    run_path_in,
)
from urnlda.stored.manifest import MAX_TOPIC_ID, Manifest, Time, is_whole
from urnlda.stored.reader import StoredRun, open_run
from urnlda.stored.summary import read_summary
from urnlda.tables.registry import TABLES

STAGING, REFUSED = "_staging", "_refused"
ATTEMPT = "attempt.json"
UNFINISHED = "_unfinished.json"
"""Marks a run's folder while it is filled or emptied, so that what a crash leaves is known."""
LOCKS = f"{STAGING}/_locks"
SCRATCH = f"{STAGING}/_scratch"
_ISSUED = "_topic_ids.json"
TOPIC_IDS, THEME_IDS = "next_topic_id", "next_theme_id"
"""The keys, there and in a manifest, of the first id of each kind that has not been issued."""
_INDEX = "_runs.json"
"""On a remote store, what orders the runs, so that a night need not fetch every manifest."""
EARLIER_RUNS = "_earlier_runs.json"
"""In a run's folder, the manifests that the gate will need after retention has removed them."""
_RUN_PARTS = (*TABLES, MODEL_FOLDER, REPORT, EARLIER_RUNS)
EVIDENCE = ("topics", "themes", "topic_lineage", REPORT)
"""What is kept of a refused run, none of which is users' data."""
ATTEMPT_PARTS = ("run", "checkpoints", "tables")
_OWN_FILE = re.compile(
    r"_SUCCESS|_(started|committed)_\w+|model\.json|report\.html|_earlier_runs\.json|"
    r"\..+\.(crc|[0-9a-f]{32})"
)


class RunEntry(NamedTuple):
    """What a folder needs to know of each published run. Entries sort from the oldest."""

    order: Time  # the run's place, or empty for the first place
    created: Time
    run_id: str
    next_topic_id: int = 0
    next_theme_id: int = 0

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> "RunEntry":
        return cls(**{key: manifest[key] for key in cls._fields if key in manifest})


class Folder:
    def __init__(self, files: Files, path: str) -> None:
        self.files, self._warned = files, set[str]()
        self._is_whole: dict[str, bool] = {}  # by content, since a night lists the runs often
        with writing(path):
            self.path = files.absolute(path)

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warn(text)

    def read_if_ours(self, name: str) -> dict[str, Any] | None:
        """Read a document that urnlda wrote, or return None if it is not there or is damaged."""
        try:
            return read_document(self.files.read, f"{self.path}/{name}")
        except NewerFormatError:
            if name in (LATEST, _ISSUED):
                raise
            self._warn_once(f"Passing over {self.path}/{name}, which a later urnlda wrote.")
        except (ModelError, IsADirectoryError):
            self._warn_once(f"Passing over {self.path}/{name}, which cannot be read.")
        return None

    def manifest(self, name: str) -> Manifest | None:
        """Return the manifest of the run in the folder `name`, if it is whole."""
        try:
            document = read_document(self.files.read, f"{self.path}/{name}/{MANIFEST}")
        except NewerFormatError:
            raise
        except (ModelError, IsADirectoryError):
            document = {}
        if (key := repr(document)) not in self._is_whole:
            self._is_whole[key] = document is None or is_whole(document)
        if not self._is_whole[key]:
            self._warn_once(f"Passing over {self.path}/{name}/{MANIFEST}, which cannot be read.")
            return None
        return cast(Manifest | None, document)

    def stand_in(self, name: str, others: Sequence[RunEntry]) -> RunEntry | None:
        """Make a run's entry from its model, where its manifest is lost, so its topics go on."""
        stored = self.files.entries(f"{self.path}/{name}/{MODEL}")
        if not stored or UNFINISHED in self.names_in(name):
            return None
        try:
            summary = read_summary(self.files.read, f"{self.path}/{name}")
        except ModelError:
            return None
        created = datetime.fromtimestamp(stored[0].modified, UTC).isoformat(timespec="milliseconds")
        until = summary.events.until and summary.events.instant(summary.events.until).isoformat()
        order = until or max(["", *(each.order for each in others if each.created <= created)])
        next_topic_id = max(summary.topic_ids) + 1
        return RunEntry(order, created, summary.run_id, next_topic_id, summary.next_theme_id)

    def write(self, name: str, document: Mapping[str, Any]) -> None:
        self.files.write(f"{self.path}/{name}", document_bytes(document))

    def delete(self, name: str) -> None:
        self.files.delete(f"{self.path}/{name}")

    def tidy(self, name: str) -> None:
        """Delete the folder `name`, and those above it, as far as they are empty."""
        # All drivers write in these, so they go only where a full folder is sure to be spared.
        spared = () if self.files.keeps_full_folders else (STAGING, LOCKS, SCRATCH)
        while name and name not in spared:
            self.files.delete_if_empty(f"{self.path}/{name}")
            name = name.rpartition("/")[0]

    def subfolders(self, name: str = "") -> list[str]:
        entries = self.files.entries(f"{self.path}/{name}")
        return [f"{name}/{each.name}".lstrip("/") for each in entries if each.is_folder]

    def names_in(self, name: str) -> set[str]:
        """List the names in a folder.

        Hadoop's checksums and unfinished files, which start with a dot, are left out.
        """
        entries = self.files.entries(f"{self.path}/{name}")
        return {each.name for each in entries if not each.name.startswith(".")}

    def runs(self) -> list[RunEntry]:
        """List the published runs, from the oldest. A renamed copy is not one."""
        found: dict[str, RunEntry | None] = {}
        indexed = self._indexed()
        for name in (each for each in self.subfolders() if not each.startswith("_")):
            try:
                found[name] = indexed.get(name) or self._entry(name)
            except NewerFormatError:
                self._warn_once(f"Passing over {self.path}/{name}, which a later urnlda wrote.")
        whole = [each for each in found.values() if each]
        runs = {name: each or self.stand_in(name, whole) for name, each in found.items()}
        return sorted(run for name, run in runs.items() if run and run.run_id == name)

    def _entry(self, name: str) -> RunEntry | None:
        return RunEntry.of(manifest) if (manifest := self.manifest(name)) else None

    def readable_manifest(self, run_id: str) -> Manifest | None:
        """Return the manifest of one of `runs`, unless it is damaged or of a later format."""
        with suppress(NewerFormatError):
            return self.manifest(run_id)
        return None

    def open(self, engine: Engine, run_id: str) -> StoredRun:
        """Open one of `runs`. Its manifest is empty if that is damaged."""
        return open_run(engine, f"{self.path}/{run_id}", self.readable_manifest(run_id) or {})

    def _indexed(self) -> dict[str, RunEntry]:
        if not isinstance(self.files, LocalFiles):
            with suppress(ValueError, TypeError):
                runs = (self.read_if_ours(_INDEX) or {}).get("runs")
                return {
                    run.run_id: run for run in TypeAdapter(list[RunEntry]).validate_python(runs)
                }
        return {}

    def index_runs(self, runs: Iterable[RunEntry] | None = None) -> None:
        """Write the index of the runs.

        The caller holds the folder's lock. A run that the index lacks is still found.
        """
        if not isinstance(self.files, LocalFiles):
            listed = self.runs() if runs is None else runs
            self.write(_INDEX, {"runs": [run._asdict() for run in listed]})

    def _stored_ids(self) -> dict[str, int]:
        stored = self.read_if_ours(_ISSUED) or {}
        ids = {key: stored.get(key) for key in (TOPIC_IDS, THEME_IDS)}
        return {
            key: each if type(each) is int and 0 <= each <= MAX_TOPIC_ID else 0
            for key, each in ids.items()
        }

    def next_ids(self) -> dict[str, int]:
        """Return the first topic id and theme id above all that were ever published here."""
        runs = [each._asdict() for each in self.runs()]
        stored = self._stored_ids().items()
        return {key: max([each, *(run.get(key, 0) for run in runs)]) for key, each in stored}

    def _has_new_ids(self, run: Mapping[str, Any]) -> bool:
        return any(run.get(key, 0) > each for key, each in self._stored_ids().items())

    def remember_ids(self, run: Mapping[str, Any]) -> None:
        """Record a run's topic and theme ids, so that they stay used when the run is gone."""
        if self._has_new_ids(run):
            self.write(
                _ISSUED, {key: max(each, run.get(key, 0)) for key, each in self.next_ids().items()}
            )

    def files_under(self, path: str) -> list[Entry]:
        """List every file at or under an absolute path, the hidden ones too."""
        entries = self.files.entries(path)
        folders = [each for each in entries if each.is_folder and not each.is_link]
        inside = [file for each in folders for file in self.files_under(each.path)]
        return sorted([*{*entries} - {*folders}, *inside])

    def is_parquet(self, file: Entry) -> bool:
        if file.name.endswith(".parquet") or file.is_folder:
            return not file.is_folder
        with suppress(FileNotFoundError), self.files.open(file.path) as stream:
            return stream.read(4) == b"PAR1"
        return False

    def _delete_own_files(self, entry: Entry) -> None:
        """Delete a part of a run, but for any files of other kinds that someone has put in it.

        Parquet in a table's folder is that table to every reader, whoever wrote or renamed it.
        """
        files = self.files_under(entry.path) if entry.is_folder else [entry]
        own = [each for each in files if _OWN_FILE.fullmatch(each.name) or self.is_parquet(each)]
        for each in [entry] if len(own) == len(files) else own:
            self.files.delete(each.path)

    def _delete_parts(self, name: str, parts: Collection[str] = _RUN_PARTS) -> None:
        """Delete a run's parts, and the checksums and half-written files beside them."""
        for entry in self.files.entries(f"{self.path}/{name}"):
            if entry.name in parts or (entry.name.startswith(".") and not entry.is_folder):
                self._delete_own_files(entry)

    def remove_attempt(self, name: str) -> None:
        """Delete what urnlda wrote in an attempt's folder, or in a copy that it set aside."""
        if ATTEMPT in self.names_in(name):
            for part in (*ATTEMPT_PARTS, MANIFEST):
                self.delete(f"{name}/{part}")
            self._delete_parts(name)
            self.delete(f"{name}/{ATTEMPT}")  # Last, as it makes the folder ours.
        self.tidy(name)

    def remove_failure(self, name: str) -> None:
        """Delete a refused run's evidence, or a status file, if urnlda wrote it."""
        marker, parts = (STATUS, ()) if name.startswith(f"{FAILED}/") else (MANIFEST, EVIDENCE)
        if self.read_if_ours(f"{name}/{marker}"):
            self._delete_parts(name, parts)
            self.delete(f"{name}/{marker}")
            self.tidy(name)

    def empty(self, run_id: str) -> None:
        """Delete what urnlda wrote in a run's folder, and leave UNFINISHED there."""
        run = self._entry(run_id) or self.stand_in(run_id, [])
        if (indexed := self._indexed()).pop(run_id, None):
            self.index_runs(indexed.values())
        self.write(f"{run_id}/{UNFINISHED}", {"run_id": run_id})
        self.remember_ids(run._asdict() if run else {})
        self.delete(f"{run_id}/{MANIFEST}")
        self._delete_parts(run_id)

    def move_in(self, source: str, name: str) -> None:
        """Move a draft's part to `name`, where someone else's files may have kept a folder."""
        target = f"{self.path}/{name}"
        if all(each.path == target for each in self.files.entries(target)):
            self.files.move(source, target)
            return
        for each in self.files.entries(source):
            self.move_in(each.path, f"{name}/{each.name}")

    def latest(self) -> Manifest | None:
        """Return the manifest of the run that `latest.json` names, if both are whole."""
        pointer = self.read_if_ours(LATEST) or {}
        path = run_path_in(pointer)
        manifest = self.manifest(path) if path else None
        return manifest if manifest and manifest["run_id"] == pointer["run_id"] else None

    def _newest_whole(self) -> Manifest | None:
        manifests = (self.readable_manifest(run.run_id) for run in reversed(self.runs()))
        return next(filter(None, manifests), None)

    def needs_repair(self) -> bool:
        latest = self.latest()
        if latest is None:
            return self._newest_whole() is not None
        return self._has_new_ids(latest)

    def repair(self) -> None:
        """Rebuild the pointers from the runs. The caller holds the folder's lock."""
        if not self.latest() and (newest := self._newest_whole()):
            warn(f"{LATEST} named no whole run. It now names {newest['run_id']}.")
            self.point_latest(newest)
        self.remember_ids(self.next_ids())

    def point_latest(self, manifest: Manifest, path: str | None = None) -> None:
        """Move `latest.json` to this run, unless another is newer."""
        pointed = self.latest()
        rival = pointed or self._newest_whole()
        if (
            rival
            and rival["run_id"] != manifest["run_id"]
            and RunEntry.of(rival)[:2] > RunEntry.of(manifest)[:2]
        ):
            self._warn_once(
                f"{LATEST} stays on {rival['run_id']}, whose window ends later, at "
                f"{rival['order'][:10]}. Readers will not get {manifest['run_id']}. If that date "
                f"is wrong, move {rival['run_id']} out of {self.path} and repeat this command."
            )
            if pointed:
                return
            manifest, path = rival, None
        window = {"since": manifest["since"], "until": manifest["until"]}
        pointer = {"run_id": manifest["run_id"], "path": path or manifest["run_id"], **window}
        if not pointer.items() <= (self.read_if_ours(LATEST) or {}).items():
            self.write(LATEST, pointer)
