"""The `forget` job."""

import functools
import logging
from collections import Counter

from urnlda.dataflow.engine import Engine
from urnlda.dataflow.files import is_unfinished, writing
from urnlda.dataflow.frames import library_of
from urnlda.engines.choice import needs_spark
from urnlda.errors import InputError, OutputError
from urnlda.inputs.items import read_user_keys
from urnlda.inputs.sources import Table
from urnlda.pipelines.job_engine import job_engine
from urnlda.publishing import erasure
from urnlda.publishing.erasure import CatalogTable, UserRows
from urnlda.publishing.folder import STAGING, Folder
from urnlda.publishing.lock import locked
from urnlda.settings import Settings, SettingsLike, resolve
from urnlda.stored.manifest import settings_of

log = logging.getLogger(__name__)


def forget(
    users: Table, output: str, layers: list[SettingsLike], *, owns_session: bool
) -> dict[str, int]:
    """Remove the users from every run in `output`, and return the rows removed, by table.

    Spark is started only if the paths, the folder's catalog tables or the settings call for it.
    """
    settings = resolve({"training.engine": "local"}, *layers)
    given = {settings.output.table} if settings.output.table else set()
    with job_engine([users, output], settings, owns_session=owns_session, output=output) as engine:
        schemas = given | erasure.schemas_of(Folder(engine.files(output), output))
        if not schemas or library_of(users) == "pyspark" or needs_spark([users, output], settings):
            return _forget(engine, users, output, schemas, settings)
    settings = resolve(settings, {"output.table": min(schemas)})
    with job_engine([users, output], settings, owns_session=owns_session, output=output) as engine:
        return _forget(engine, users, output, schemas, settings)


def _forget(
    engine: Engine, users: Table, output: str, schemas: set[str], settings: Settings
) -> dict[str, int]:
    folder = Folder(engine.files(output), output)
    if not (folder.runs() or erasure.table_files(folder) or STAGING in folder.subfolders()):
        raise OutputError(
            f"{folder.path} holds no runs. Give the --output of the job that wrote them."
        )
    latest = folder.latest()
    inherited = {"events.user_col": settings_of(latest).events.user_col} if latest else None
    if not len(listed := read_user_keys(engine, users, "users", resolve(inherited, settings))):
        raise InputError("--users lists no one. Give it a row for each user to remove.")
    tables = _catalog_tables(engine, schemas)

    with writing(folder.path), locked(folder) as require_lock:
        for table in tables:
            table.finish_overwriting(folder)
        files = erasure.table_files(folder)
        whole = engine.driver.blocks([each for each in files if not is_unfinished(each)])
        in_files = whole.map(lambda file: erasure.find_in_file(folder, file, listed)).collect()
        in_tables = [table.find(engine, listed) for table in tables]
        if everywhere := [*in_files, *in_tables]:
            matches = functools.reduce(UserRows.__add__, everywhere).matches
            matches.require_same_spelling(listed, "--users", folder.path)

        require_lock()
        if attempts := erasure.erase_attempts(folder):
            log.info(f"Deleted the files of {attempts:,} attempts that were never published.")
        for file in filter(is_unfinished, files):
            folder.files.delete(file.path)
        rows = {path: count for found in in_files for path, count in found.rows.items()}
        changed = engine.driver.blocks(list(rows))
        changed.map(lambda path: erasure.erase_from_file(folder, path, listed)).collect()
        removed = Counter[str]()
        for path, count in rows.items():
            removed[path.removeprefix(f"{folder.path}/").rpartition("/")[0]] += count
        for table, found in zip(tables, in_tables, strict=True):
            require_lock()
            table.erase(folder, found)
            removed[f"table:{table.full_name}"] = found.rows.total()
    return dict(sorted((+removed).items()))


def _catalog_tables(engine: Engine, schemas: set[str]) -> list[CatalogTable]:
    tables = []
    for schema in sorted(schemas):
        resolve({"output.table": schema})  # It was read from a file, and is put into SQL.
        catalog = engine.catalog(schema)
        tables += [
            CatalogTable(catalog, schema, name) for name in erasure.USER_TABLES if catalog.has(name)
        ]
    return tables
