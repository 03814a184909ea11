"""A run's copies in the schema of `--output-table`, as one partition of each table.

No catalog commits several tables at once. So each table is noted before it is touched, and the
note stays until the run is published. The next attempt first empties what a note lists.
"""

from collections.abc import Callable, Collection, Iterable

from urnlda.dataflow.engine import Catalog
from urnlda.errors import OutputError
from urnlda.publishing.folder import STAGING, Folder
from urnlda.stored.manifest import Manifest
from urnlda.tables.registry import TABLES


def with_user_data(names: Iterable[str]) -> list[str]:
    return [name for name in names if TABLES[name].holds_user_data]


def schemas_with_user_data(run: Manifest) -> dict[str, str]:
    """Return the schema of each catalog table in a run's `user_data`."""
    copies = (each for each in run.get("user_data", ()) if each.startswith("table:"))
    return {each: each.removeprefix("table:").rpartition(".")[0] for each in copies}


class CatalogCopies:
    def __init__(self, catalog: Catalog, schema: str, folder: Folder, run_id: str) -> None:
        self._catalog, self._schema, self._folder, self._run_id = catalog, schema, folder, run_id
        self._note = f"{STAGING}/{run_id}/_copying-{schema}.json"

    def _copied(self, run: Manifest) -> set[str]:
        copies = run.get("catalog_tables", ())
        return {name for name in TABLES if f"{self._schema}.{name}" in copies}

    def _write_note(self, names: Collection[str]) -> None:
        self._folder.write(self._note, {"tables": sorted(names)})

    def make(
        self, run: Manifest, path: str, replaced: Manifest, require_lock: Callable[[], None]
    ) -> Manifest:
        """Give the catalog this run's rows and no others, and return a manifest that lists them."""
        noted = (self._folder.read_if_ours(self._note) or {}).get("tables") or ()
        touched = {name for name in TABLES if name in noted}
        touched |= self._copied(replaced) - {*run["tables"]}
        new = [name for name in run["tables"] if name not in self._copied(run)]
        wanted = [name for name in run["tables"] if name in touched or name in new]
        for name in sorted(touched):
            require_lock()
            self._write_note(touched)
            self._catalog.clear(name, self._run_id)
        for name in wanted:
            require_lock()
            self._write_note({*touched, name})
            try:
                self._catalog.copy(f"{path}/{name}", name, self._run_id)
            except OutputError:  # The table may be someone else's, which must not be emptied.
                self._write_note(touched)
                raise
            touched.add(name)
        require_lock()
        user_data = [f"table:{self._schema}.{name}" for name in with_user_data(new)]
        return run | {
            "catalog_tables": [*run["catalog_tables"], *(f"{self._schema}.{name}" for name in new)],
            "user_data": [*run["user_data"], *user_data],
        }

    def settle(self) -> None:
        """Drop the note, now that the published run agrees with the catalog."""
        self._folder.delete(self._note)
        self._folder.tidy(self._note.rpartition("/")[0])
