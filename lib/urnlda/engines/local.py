"""The engine that is this process alone: Arrow reads, threads compute, and no JVM starts."""

import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from urnlda.dataflow.blocks import Blocks, Result, Runner
from urnlda.dataflow.engine import Catalog, Engine, Frame, LakeFormat, Listing, Machines, Part
from urnlda.dataflow.files import Files, LocalFiles, is_on_a_store
from urnlda.dataflow.frames import MemoryFrame, library_of, reading
from urnlda.dataflow.parquet import read_table
from urnlda.dataflow.row_groups import ParquetFrame
from urnlda.dataflow.threads import Threads
from urnlda.errors import PlatformError


def _needs_spark(what: str) -> PlatformError:
    return PlatformError(f"{what} needs Spark, which this job did not start. Use --engine spark.")


def _local_files(path: str) -> Files:
    if is_on_a_store(path):
        raise _needs_spark(path)
    return LocalFiles()


def read_each(
    runner: Runner, listing: Listing, read: Callable[[Part, IO[bytes]], Iterable[Result]]
) -> Blocks[Result]:
    """Carry out `Engine.scan_files`, for files that the tasks can open themselves."""
    files = runner.files(listing.parts[0].path)

    def opened(part: Part) -> Iterator[Result]:
        with reading(part.path), files.open(part.path) as stream:
            yield from read(part, stream)

    return runner.blocks(listing.parts).flat_map(opened)


def local_frame_reader(files: Callable[[str], Files], like: object) -> Callable[[str], Any]:
    library = library_of(like)
    is_arrow = library != "pandas" and hasattr(like, "__arrow_c_stream__")

    def read(path: str) -> Any:
        table = read_table(files(path), path)
        if library == "polars":
            return importlib.import_module("polars").from_arrow(table)
        return table if is_arrow else table.to_pandas()

    return read


class LocalEngine(Threads, Engine):
    def __init__(self, threads: int, files: Callable[[str], Files] = _local_files) -> None:
        super().__init__(threads, files)
        self.driver = self

    def open_frame(self, frame: object, name: str) -> Frame:
        return MemoryFrame(self, frame, name)

    def open_parquet(self, listing: Listing) -> Frame:
        return ParquetFrame(self, listing)

    def open_table(self, location: str, kind: LakeFormat | None = None) -> Frame:
        raise _needs_spark(f"The {kind.title() if kind else 'catalog'} table {location}")

    def scan_files(
        self, listing: Listing, read: Callable[[Part, IO[bytes]], Iterable[Result]]
    ) -> Blocks[Result]:
        return read_each(self, listing, read)

    def catalog(self, schema: str) -> Catalog:
        raise _needs_spark(f"The schema {schema}")

    def machines(self) -> Machines:
        return Machines()

    def frame_reader(self, like: object) -> Callable[[str], Any]:
        return local_frame_reader(_local_files, like)
