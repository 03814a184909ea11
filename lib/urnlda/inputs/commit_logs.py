"""Folders in which a log says which files count. Each is read by that log, or refused."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import unquote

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
_UNLOADED = re.compile(r"(.*)\d{4}_part_\d+(\..*)?")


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


def _name(path: str) -> str:
    return path.rpartition("/")[2]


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


class _Commits(NamedTuple):
    """What one log says of the files at and under its folder, by their paths."""

    log: str  # as messages name it
    left: set[str]  # those that were found, and do not count
    listed: set[str]  # those that count, whether or not they were found


def committed(
    folders: Folders, path: str, entries: list[Entry]
) -> tuple[list[Entry], dict[str, str]]:
    """Leave out the files that failed, unfinished or overwritten writes have left.

    Also returns the path of each file that is committed, with its log.
    """
    held: dict[str, list[str]] = defaultdict(list, {folder: [] for folder in folders.listed})
    for entry in entries:
        for root in _above(entry.path):
            held[root].append(entry.path)
            if "=" not in _name(root):  # A log speaks for its folder's partitions too.
                break
    readers = _by_sink, _by_databricks, _by_redshift
    found = [each for own in held.items() for read in readers for each in read(folders, *own)]
    left = set[str]().union(*(each.left for each in found))
    kept = [each for each in entries if each.path not in left]
    logs = " and ".join(sorted({each.log for each in found if each.left}))
    if left and not kept:
        raise InputError(
            f"No file of {path} is committed, going by {logs}. Wait for its writer to finish, or "
            "export it again."
        )
    if left:
        warn(f"Left out {len(left):,} files of {path} that are not committed, going by {logs}.")
    return kept, {file: each.log for each in found for file in each.listed}


@contextmanager
def _parsing(log: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{log} says which files to read, and is damaged or of an unknown form. "
            "Export the table again, or give it as a Spark DataFrame."
        ) from None


def _by_addresses(log: str, root: str, paths: list[str], addresses: list[str]) -> _Commits:
    """Hold files against the addresses that they had when written. They may since have moved."""
    names = set(map(_name, addresses))
    depths = (each.removeprefix(root).count("/") for each in paths if _name(each) in names)
    depth = min(depths, default=1)
    listed = {"/".join([root, *each.split("/")[-depth:]]) for each in addresses}
    return _Commits(log, {each for each in paths if _name(each) not in names}, listed)


def _by_sink(folders: Folders, root: str, paths: list[str]) -> Iterator[_Commits]:
    """Read a streaming sink's log. A compacted batch repeats all that came before it."""
    if not (paths and folders.has(root, _SINK_LOG)):
        return
    batches = {
        int(found[1]): each
        for each in folders.entries(f"{root}/{_SINK_LOG}")
        if (found := re.fullmatch(r"(\d+)(\.compact)?", each.name))
    }
    first = max((at for at, each in batches.items() if each.name.endswith("compact")), default=0)
    actions: dict[str, str] = {}
    with _parsing(f"{root}/{_SINK_LOG}"):
        for number in range(first, max(batches, default=-1) + 1):
            _version, *lines = (folders.files.read(batches[number].path) or b"").splitlines()
            actions |= {unquote(file["path"]): file["action"] for file in map(json.loads, lines)}
    added = [address for address, action in actions.items() if action == "add"]
    yield _by_addresses(_SINK_LOG, root, paths, added)


def _by_databricks(folders: Folders, root: str, paths: list[str]) -> Iterator[_Commits]:
    """Leave out the files that a commit removed, or that their own transaction did not commit."""
    own = [each for each in paths if _parent(each) == root]
    transactions = {each: found[1] for each in own if (found := _TRANSACTION.search(_name(each)))}
    known, added, removed = set(), set[str](), set[str]()
    for marker in folders.entries(root) if transactions else folders.listed.get(root, ()):
        if found := re.fullmatch(r"_(started|committed)_(\w+)", marker.name):
            known.add(found[2])
            if found[1] == "committed" and (content := folders.files.read(marker.path)):
                with _parsing(marker.path):
                    commit = json.loads(content)
                    added.update(f"{root}/{name}" for name in commit["added"])
                    removed.update(f"{root}/{name}" for name in commit["removed"])
    failed = {file for file, number in transactions.items() if number in known} - added
    yield _Commits("the _committed_ files", failed | removed.intersection(own), added - removed)


def _by_redshift(folders: Folders, root: str, paths: list[str]) -> Iterator[_Commits]:
    """Leave out the parts beside a manifest that an earlier UNLOAD to the same prefix wrote."""
    by_manifest = defaultdict(list)
    for each in paths:
        if found := _UNLOADED.fullmatch(_name(each)):
            by_manifest[f"{found[1]}manifest"].append(each)
    for name, parts in by_manifest.items():
        if folders.has(root, name):
            with _parsing(f"{root}/{name}"):
                listed = json.loads(folders.files.read(f"{root}/{name}") or b"")["entries"]
                said = _by_addresses("the manifest", root, parts, [each["url"] for each in listed])
            yield said._replace(left={each for each in said.left if _parent(each) == root})
