"""Taking some users' rows out of an output folder and its catalog tables.

Each file and each partition is replaced whole, so a job that is killed can simply be repeated.
"""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from urnlda.dataflow.engine import Catalog, Engine
from urnlda.dataflow.files import Entry, is_unfinished
from urnlda.dataflow.frames import plain, reading
from urnlda.dataflow.parquet import parquet_reader, parquet_writer
from urnlda.inputs.exclusions import ListMatches
from urnlda.inputs.faults import Ids, Origin, read_ids
from urnlda.kernels.arrays import BoolArray
from urnlda.publishing.catalog_copies import schemas_with_user_data
from urnlda.publishing.folder import ATTEMPT_PARTS, STAGING, Folder
from urnlda.stored.documents import LATEST, checked_run_id
from urnlda.tables.registry import TABLES
from urnlda.values.ids import is_listed

USER_TABLES = [name for name, spec in TABLES.items() if spec.holds_user_data]
_HELD = f"{STAGING}/_forget"
"""Holds a partition's other rows while it is overwritten."""
_WHOLE = "_whole.json"


@dataclass
class UserRows:
    """The listed users' rows in some tables. It adds up in any order."""

    rows: Counter[str]  # by the path of a file, or by a partition's run id
    ids: list[pa.Array]  # as those tables have them
    matches: ListMatches

    @classmethod
    def of(cls, users: pa.ChunkedArray, places: pa.Array | str, listed: pa.Array) -> "UserRows":
        ids, is_listed_user = _listed(users, listed)
        is_wanted = ids.per_row(is_listed_user)
        if isinstance(places, str):
            rows = +Counter({places: int(is_wanted.sum())})
        else:
            rows = Counter(places.filter(is_wanted).to_pylist())
        matches = ListMatches.of(ids.keys.drop_null(), ids.values.type, listed)
        return cls(rows, [ids.values.filter(is_listed_user)], matches)

    def __add__(self, other: "UserRows") -> "UserRows":
        return UserRows(self.rows + other.rows, self.ids + other.ids, self.matches + other.matches)


def _listed(users: pa.ChunkedArray, listed: pa.Array) -> tuple[Ids, BoolArray]:
    ids = read_ids(plain(users), "user_id", Origin("a table of users"))
    return ids, is_listed(ids.keys, listed, ids.values.type)


def table_files(folder: Folder) -> list[Entry]:
    """List the files of every table of users, in whole runs and in what is left of others."""
    pointed = (folder.read_if_ours(LATEST) or {}).get("path")
    copies = [each for each in _attempts(folder) if each == pointed]
    runs = [name for name in folder.subfolders() if not name.startswith("_")]
    paths = (f"{folder.path}/{run}/{name}" for run in (*runs, *copies) for name in USER_TABLES)
    files = (file for path in paths for file in folder.files_under(path))
    return [each for each in files if is_unfinished(each) or folder.is_parquet(each)]


def find_in_file(folder: Folder, file: Entry, listed: pa.Array) -> UserRows:
    with reading(file.path), folder.files.open(file.path) as stream:
        users = parquet_reader(stream).read(["user_id"], use_threads=False)
    column = users.column(0) if users.num_columns else pa.chunked_array([], pa.string())
    return UserRows.of(column, file.path, listed)


def erase_from_file(folder: Folder, path: str, listed: pa.Array) -> None:
    with folder.files.create(path) as sink, folder.files.open(path) as stream:
        source = parquet_reader(stream)
        with parquet_writer(sink, source.schema_arrow) as writer:
            for group in range(source.num_row_groups):
                rows = source.read_row_group(group, use_threads=False)
                ids, is_listed_user = _listed(rows["user_id"], listed)
                writer.write_table(rows.filter(~ids.per_row(is_listed_user)))


def _attempts(folder: Folder) -> list[str]:
    homes = (each for each in folder.subfolders(STAGING) if each != _HELD)
    return [each for home in homes for each in folder.subfolders(home)]


def erase_attempts(folder: Folder) -> int:
    """Delete unpublished tables, checkpoints and scratch files, and count their attempts.

    A job that is still running then fails, and its retry reads the events again.
    """
    pointed, count = (folder.read_if_ours(LATEST) or {}).get("path"), 0
    for name in _attempts(folder):
        if name != pointed and not name.endswith("/_replaced"):  # That one is only a model.
            for part in ATTEMPT_PARTS:
                folder.delete(f"{name}/{part}")
            folder.remove_attempt(name)
            count += 1
    return count


class CatalogTable(NamedTuple):
    """A table of users in a catalog."""

    catalog: Catalog
    schema: str
    name: str

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}"

    def finish_overwriting(self, folder: Folder, *, after_kill: bool = True) -> None:
        """Put back each partition whose rows are held, and then delete all that is held."""
        home = f"{_HELD}/{self.full_name}"
        for held in folder.subfolders(home):
            if _WHOLE in folder.names_in(held):
                run_id = checked_run_id(held.rpartition("/")[2])
                if after_kill:
                    self.catalog.clear(self.name, run_id)
                self.catalog.copy(f"{folder.path}/{held}/rows", self.name, run_id)
                folder.delete(f"{held}/{_WHOLE}")
        folder.delete(home)
        folder.tidy(_HELD)

    def find(self, engine: Engine, listed: pa.Array) -> UserRows:
        columns = {name: (name,) for name in ("user_id", "run_id")}
        chunks = engine.open_table(self.full_name).scan(columns)
        found = chunks.map(lambda rows: UserRows.of(rows["user_id"], plain(rows["run_id"]), listed))
        return found.reduce(UserRows.__add__)

    def erase(self, folder: Folder, found: UserRows) -> None:
        """Overwrite each partition that has the users, since few catalogs can delete rows."""
        for run_id in map(checked_run_id, sorted(found.rows)):
            held = f"{_HELD}/{self.full_name}/{run_id}"
            users = f"{folder.path}/{held}/users.parquet"
            with folder.files.create(users) as stream:
                ids = pa.concat_arrays([each for each in found.ids if len(each)]).unique()
                pq.write_table(pa.table({"user_id": ids}), stream)
            self.catalog.save_without(self.name, run_id, users, f"{folder.path}/{held}/rows")
            folder.write(f"{held}/{_WHOLE}", {})
            self.finish_overwriting(folder, after_kill=False)


def schemas_of(folder: Folder) -> set[str]:
    """Return the schemas that the folder's runs were also written to."""
    manifests = filter(None, (folder.readable_manifest(run.run_id) for run in folder.runs()))
    return {schema for run in manifests for schema in schemas_with_user_data(run).values()}
