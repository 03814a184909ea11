"""Folders in which a log says which files count. Each is read by that log, or refused."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from urnlda.dataflow.files import Entry, Files
from urnlda.dataflow.outages import is_passing
from urnlda.errors import InputError
from urnlda.notices import warn

DELTA_LOG = "_delta_log"
_SINK_LOG = "_spark_metadata"
_AS_A_TABLE = "Give it as table:NAME, or as a Spark DataFrame."
_TABLE_LOGS = {
    DELTA_LOG: ("Delta", "", "Name the folder of one whole table."),
    ".hoodie": ("Hudi", "", _AS_A_TABLE),
    "metadata": ("Iceberg", r".*\.metadata\.json(\.gz)?", _AS_A_TABLE),
    "snapshot": ("Paimon", r"snapshot-\d+", _AS_A_TABLE),
}
"""By the log's folder: the format, a file that it must hold to be a log, and the way on."""
_TRANSACTION = re.compile(r"-tid-(\d+)-")


class Folders:
    """A file system's folders, of which none is listed twice."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.listed: dict[str, list[Entry]] = {}

    def entries(self, folder: str) -> list[Entry]:
        if folder not in self.listed:
            self.listed[folder] = self.files.entries(folder)
        return self.listed[folder]

    def has(self, folder: str, name: str) -> bool:
        if folder in self.listed:
            return any(each.name == name for each in self.listed[folder])
        try:
            return self.files.exists(f"{folder}/{name}")
        except OSError as error:  # A user may be let into a folder, and not into those above it.
            if is_passing(error):
                raise
            return False


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _above(path: str) -> Iterator[str]:
    """Yield the folders that hold a path, from the nearest up to its bucket or its top folder."""
    while (path := _parent(path)) and not path.endswith((":", ":/", "://")):
        yield path


def refuse_tables(folders: Folders, path: str, entries: list[Entry]) -> None:
    """Refuse Parquet files that belong to a table whose log only Spark can read."""
    held = (each.path for each in entries if each.name.endswith(".parquet"))
    for root in sorted({folder for file in held for folder in _above(file)}):
        for name, (kind, mark, cure) in _TABLE_LOGS.items():
            if folders.has(root, name) and (
                not mark
                or any(re.fullmatch(mark, e.name) for e in folders.entries(f"{root}/{name}"))
            ):
                raise InputError(
                    f"{path} has files of the {kind} table {root}. Read as bare Parquet they "
                    f"would bring back deleted rows. {cure}"
                )


def committed(folders: Folders, path: str, entries: list[Entry]) -> list[Entry]:
    """Leave out the files that failed, unfinished or overwritten writes have left."""
    by_folder = defaultdict(list)
    for entry in entries:
        by_folder[_parent(entry.path)].append(entry.name)
    sinks: dict[str, set[str]] = {}
    left: dict[str, str] = {}  # each file's log
    for folder, names in by_folder.items():
        found = _left_by_databricks(folders, folder, names)
        found |= _left_by_redshift(folders.files, folder, names)
        if log := _sink_log(folders, folder):
            if log not in sinks:
                sinks[log] = _added_by_sink(folders, log)
            found |= dict.fromkeys(set(names) - sinks[log], _SINK_LOG)
        left |= {f"{folder}/{name}": log for name, log in found.items()}
    kept = [each for each in entries if each.path not in left]
    logs = " and ".join(sorted(set(left.values())))
    if left and not kept:
        raise InputError(
            f"No file of {path} is committed, going by {logs}. Wait for its writer to finish, or "
            "export it again."
        )
    if left:
        warn(f"Left out {len(left):,} files of {path} that are not committed, going by {logs}.")
    return kept


@contextmanager
def _parsing(log: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{log} says which files to read, and is damaged or of an unknown form. "
            "Export the table again, or give it as a Spark DataFrame."
        ) from None


def _sink_log(folders: Folders, folder: str) -> str | None:
    """Find the log of the streaming sink that this folder is, or is a partition of."""
    for root in _above(f"{folder}/"):
        if folders.has(root, _SINK_LOG):
            return f"{root}/{_SINK_LOG}"
        if "=" not in root.rpartition("/")[2]:
            break
    return None


def _added_by_sink(folders: Folders, log: str) -> set[str]:
    """Return the names of a sink's files. They are unique, and hold where it has been moved to.

    A compacted batch repeats all that came before it.
    """
    batches = {
        int(found[1]): each
        for each in folders.entries(log)
        if (found := re.fullmatch(r"(\d+)(\.compact)?", each.name))
    }
    first = max((at for at, each in batches.items() if each.name.endswith("compact")), default=0)
    actions = {}
    with _parsing(log):
        for number in range(first, max(batches, default=-1) + 1):
            _version, *lines = (folders.files.read(batches[number].path) or b"").splitlines()
            for file in map(json.loads, lines):
                actions[file["path"].rpartition("/")[2]] = file["action"]
    return {name for name, action in actions.items() if action == "add"}


def _left_by_databricks(folders: Folders, folder: str, names: list[str]) -> dict[str, str]:
    """Find the files that a commit removed, or that their own transaction did not commit."""
    transactions = {name: found[1] for name in names if (found := _TRANSACTION.search(name))}
    known, added, removed = set(), set(), set()
    for marker in folders.entries(folder) if transactions else folders.listed.get(folder, ()):
        if found := re.fullmatch(r"_(started|committed)_(\w+)", marker.name):
            known.add(found[2])
            if found[1] == "committed" and (content := folders.files.read(marker.path)):
                with _parsing(marker.path):
                    commit = json.loads(content)
                    added.update(commit["added"])
                    removed.update(commit["removed"])
    failed = {name for name, number in transactions.items() if number in known} - added
    return dict.fromkeys(failed | removed.intersection(names), "the _committed_ files")


def _left_by_redshift(files: Files, folder: str, names: list[str]) -> dict[str, str]:
    """Find the parts of an earlier UNLOAD to the same prefix, which the manifest does not list."""
    left: dict[str, str] = {}
    for manifest in (name for name in names if name.endswith("manifest")):
        prefix = re.escape(manifest.removesuffix("manifest"))
        parts = {name for name in names if re.fullmatch(rf"{prefix}\d+_part_\d+(\..*)?", name)}
        if parts:
            with _parsing(f"{folder}/{manifest}"):
                listed = json.loads(files.read(f"{folder}/{manifest}") or b"")["entries"]
                stale = parts - {each["url"].rpartition("/")[2] for each in listed}
            left |= dict.fromkeys(stale, "the manifest")
    return left
