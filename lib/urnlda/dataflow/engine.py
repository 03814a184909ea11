"""An engine only moves data. All that is done to the data is a plain function of arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import IO, Any, Literal, NamedTuple

import pyarrow as pa

from urnlda.dataflow.blocks import Blocks, Result, Runner
from urnlda.dataflow.files import Files
from urnlda.dataflow.threads import Threads

ROWS_PER_CHUNK = 2_000_000
_BYTES_TO_CHECK_A_ROW = 2000  # with room to spare

ColumnPath = tuple[str, ...]
"""A column's name, and then those of the fields that lead into it."""

LakeFormat = Literal["delta", "iceberg"]

ScratchFolder = Callable[[Callable[[str], Files]], AbstractContextManager[str]]
"""Given an engine's file systems, it makes a folder that lasts as long as the engine."""


def rows_per_chunk(runner: Runner) -> int:
    return int(min(ROWS_PER_CHUNK, runner.task_bytes / _BYTES_TO_CHECK_A_ROW))


class Part(NamedTuple):
    """One file of a table."""

    path: str
    size: int
    partitions: dict[str, str | None]  # the values in the names of its folders


class Listing(NamedTuple):
    """The files that a path stands for."""

    name: str  # as the user gave it
    tops: Sequence[str]  # the files and folders that it matched
    parts: Sequence[Part]


class UnwantedTimes(NamedTuple):
    """Times that are not wanted, as ranges that lack their ends, in each form that times take."""

    days: Sequence[tuple[date, date]]
    numbers: Sequence[tuple[int, int]]
    texts: Sequence[tuple[str, str]]


class SkippedRows(NamedTuple):
    """What a scan passes over."""

    files: int = 0
    rows: int = 0
    null_times: int = 0  # among those rows


class Frame(ABC):
    """A table that has typed columns."""

    @abstractmethod
    def names(self, inside: ColumnPath = ()) -> list[str]:
        """Return the columns, or the fields of one of them."""

    def skip(self, name: str, outside: UnwantedTimes, ids: Sequence[ColumnPath]) -> SkippedRows:
        """Make `scan` leave out, where it can, the rows whose column `name` is `outside`.

        A null there is skipped only where one of `ids` shows that its row is not empty.
        """
        return SkippedRows()

    def skip_partitions(self, name: str, unwanted: Callable[[list[str]], list[str]]) -> None:
        """Make `scan` leave out, where it can, some partitions unread and uncounted.

        `unwanted` is given all the values of the column `name`, and returns those to leave out.
        """
        return

    @abstractmethod
    def scan(self, columns: Mapping[str, ColumnPath]) -> Blocks[pa.Table]:
        """Read chunks of about ROWS_PER_CHUNK rows, with these columns under these names.

        A field inside a list comes as a list. A column that a part lacks is null there.
        """


class Catalog(ABC):
    """A schema that gets a copy of each table, partitioned by run."""

    @abstractmethod
    def require_untrained(self, run_id: str) -> None:
        """Refuse a run id under which the catalog has a trained run.

        Some users' scores must not take the place of a trained run's tables of all users.
        """

    @abstractmethod
    def copy(self, path: str, name: str, run_id: str) -> None: ...

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def clear(self, name: str, run_id: str) -> None:
        """Leave a run's partition of a table empty.

        Do this before a copy that follows a killed one. In a plain Parquet table, the next write
        commits the files of the killed one's tasks along with its own.
        """

    @abstractmethod
    def save_without(self, name: str, run_id: str, users: str, path: str) -> None:
        """Write a run's partition to `path`, less the users in the Parquet file `users`."""


class Machines(NamedTuple):
    """What a run has to fit into, beside the driver's machine. Sizes are in bytes."""

    driver_heap: int | None = None  # None if there is no JVM
    is_one_machine: bool = True
    python_per_core: float = 0  # 0 if there is no limit


class Engine(Runner):
    """A runner of blocks that can also open a job's tables."""

    driver: Threads
    """The driver's own threads, which reach the same files."""

    @abstractmethod
    def open_frame(self, frame: object, name: str) -> Frame:
        """Open a DataFrame of any library."""

    @abstractmethod
    def open_parquet(self, listing: Listing) -> Frame: ...

    @abstractmethod
    def open_table(self, location: str, kind: LakeFormat | None = None) -> Frame:
        """Open a catalog's table by its name, or a table of this `kind` by its path.

        A table that has versions is at the same one for as long as the engine lasts.
        """

    def snapshots(self) -> dict[str, str]:
        """Return the version of each such table that has been opened."""
        return {}

    @abstractmethod
    def scan_files(
        self, listing: Listing, read: Callable[[Part, IO[bytes]], Iterable[Result]]
    ) -> Blocks[Result]:
        """Return what `read` makes of each file's bytes."""

    def require_reach(self, path: str, what: str) -> None:
        """Refuse a path that the driver has and the tasks lack. `what` is how users name it."""

    @abstractmethod
    def catalog(self, schema: str) -> Catalog: ...

    @abstractmethod
    def machines(self) -> Machines: ...

    @abstractmethod
    def frame_reader(self, like: object) -> Callable[[str], Any]:
        """Return a function that reads a folder of Parquet.

        It gives the kind of DataFrame that `like` is, or else pandas.
        """
