"""File systems, as far as a job needs them. Every failure is an OSError."""

import contextlib
import glob
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from urnlda.dataflow.outages import is_passing
from urnlda.errors import OutputError


def has_scheme(path: str) -> bool:
    """Tell whether `path` names a file system: `s3a://bucket/log` does, `09:30.csv` does not."""
    return bool(re.match(r"[A-Za-z][\w+.-]*:/", path)) and not os.path.exists(path.split("/")[0])


def is_on_a_store(path: str) -> bool:
    """Tell whether `path` names a file system other than this machine's."""
    return has_scheme(path) and not path.startswith("file:")


class Entry(NamedTuple):
    path: str
    name: str
    is_folder: bool
    size: int
    modified: float  # seconds since 1970, by the store's clock
    is_link: bool = False

    @property
    def is_visible(self) -> bool:
        """Whether the entry is visible by Spark's rule, which every engine follows."""
        return not re.match(r"\.|_[^=]*$", self.name)


def is_unfinished(entry: Entry) -> bool:
    """Tell whether this is a file that `Files.create` began, or the checksum of one."""
    return bool(re.fullmatch(r"\..+\.[0-9a-f]{32}(\.crc)?", entry.name))


class Files(ABC):
    keeps_full_folders = True
    """Whether `delete_if_empty` spares a folder that another process fills at that moment."""

    @abstractmethod
    def absolute(self, path: str) -> str: ...

    @abstractmethod
    def exists(self, path: str) -> bool: ...

    @abstractmethod
    def entries(self, path: str) -> list[Entry]:
        """List what a folder holds, by name.

        A file gives itself, and a missing path gives nothing.
        """

    @abstractmethod
    def matches(self, pattern: str) -> list[Entry]:
        """Return the file or folder of that very name, or else the visible matches of the glob."""

    @abstractmethod
    def open(self, path: str) -> IO[bytes]: ...

    @abstractmethod
    def create(self, path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        """Replace a file, so that a reader sees the old content or the new, never a part."""

    @abstractmethod
    def move(self, source: str, target: str) -> None: ...

    @abstractmethod
    def copy(self, source: str, target: str) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None: ...

    @abstractmethod
    def delete_if_empty(self, path: str) -> None: ...

    def walk(self, entries: list[Entry]) -> Iterator[Entry]:
        """Return the visible files among and under `entries`."""
        for entry in entries:
            if entry.is_folder:
                yield from self.walk([e for e in self.entries(entry.path) if e.is_visible])
            else:
                yield entry

    def read(self, path: str) -> bytes | None:
        try:
            with self.open(path) as stream:
                return stream.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, path: str, content: bytes) -> None:
        with self.create(path) as stream:
            stream.write(content)

    def swap_in(self, source: str, target: str) -> None:
        """Move `source` to `target`. What was there is deleted only once that has succeeded."""
        if not self.exists(target):
            self.move(source, target)
            return
        parent, _, name = self.absolute(target).rpartition("/")
        old = f"{parent}/_{name}-replaced-{uuid.uuid4().hex[:8]}"
        self.move(target, old)
        try:
            self.move(source, target)
        except BaseException:
            self.delete(target)
            self.move(old, target)
            raise
        self.delete(old)


def _local(path: str) -> Path:
    return Path(re.sub(r"^file:(//(localhost)?)?(?=/)", "", path))


def _spelt_like(given: str, path: Path) -> str:
    """Make `path` absolute, and keep a `file:`, without which Hadoop would look elsewhere."""
    return "file://" * given.startswith("file:/") + os.path.abspath(path)


def alternatives(pattern: str) -> list[str]:
    """Expand `{a,b}`, which Hadoop's globs have and Python's lack."""
    found = re.search(r"\{([^{}]*)\}", pattern)
    if not found:
        return [pattern]
    spelt = (pattern[: found.start()] + one + pattern[found.end() :] for one in found[1].split(","))
    return [each for one in spelt for each in alternatives(one)]


class LocalFiles(Files):
    def absolute(self, path: str) -> str:
        if not path:
            raise OSError("The path is empty")
        return _spelt_like(path, _local(path))

    def exists(self, path: str) -> bool:
        return _local(path).exists()

    def entries(self, path: str) -> list[Entry]:
        try:
            return self._described(path, list(_local(path).iterdir()))
        except NotADirectoryError:
            return self._described(path, [_local(path)])
        except FileNotFoundError:
            return []

    def matches(self, pattern: str) -> list[Entry]:
        if not pattern or self.exists(pattern):
            return self._described(pattern, [_local(pattern)] if pattern else [])
        found = {path for each in alternatives(str(_local(pattern))) for path in glob.glob(each)}
        return [e for e in self._described(pattern, list(map(Path, found))) if e.is_visible]

    @staticmethod
    def _described(given: str, paths: list[Path]) -> list[Entry]:
        found = []
        for path in map(Path, map(os.path.abspath, paths)):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # It has just gone.
                facts = path.stat() if path.exists() else path.lstat()
                found.append(
                    Entry(
                        _spelt_like(given, path),
                        path.name,
                        path.is_dir(),
                        facts.st_size,
                        facts.st_mtime,
                        path.is_symlink(),
                    )
                )
        return sorted(found)

    def open(self, path: str) -> IO[bytes]:
        return _local(path).open("rb")

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[IO[bytes]]:
        target = _local(path)
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
        try:
            with self._opened_new(draft) as stream:
                yield stream
            # Hadoop would hold the new content against the checksum of a file that it wrote.
            target.with_name(f".{target.name}.crc").unlink(missing_ok=True)
            draft.replace(target)
        except BaseException:
            with contextlib.suppress(OSError):
                draft.unlink()
            raise

    @staticmethod
    def _opened_new(path: Path) -> IO[bytes]:
        for _ in range(5):  # Another attempt may remove a folder while it is still empty.
            with contextlib.suppress(FileNotFoundError):
                path.parent.mkdir(parents=True, exist_ok=True)
                return path.open("wb")
        return path.open("wb")

    def move(self, source: str, target: str) -> None:
        _local(target).parent.mkdir(parents=True, exist_ok=True)
        _local(source).rename(_local(target))

    def copy(self, source: str, target: str) -> None:
        _local(target).parent.mkdir(parents=True, exist_ok=True)
        copier = shutil.copytree if _local(source).is_dir() else shutil.copyfile
        copier(_local(source), _local(target))

    def delete(self, path: str) -> None:
        target = _local(path)
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target, ignore_errors=True)  # Another attempt may be deleting it too.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            (shutil.rmtree if target.is_dir() and not target.is_symlink() else os.unlink)(target)

    def delete_if_empty(self, path: str) -> None:
        with contextlib.suppress(OSError):
            _local(path).rmdir()


@contextmanager
def writing(path: str) -> Iterator[None]:
    """Turn the file system's errors into an OutputError that names `path`."""
    try:
        yield
    except OSError as error:
        if is_passing(error):
            raise
        cause = (error.strerror or str(error)).partition("\n")[0].rstrip(".")
        if isinstance(error, IsADirectoryError) and error.filename2:
            raise OutputError(f"{error.filename2} is a folder, and not a file. Move it.") from None
        raise OutputError(
            f"Cannot write to {path!r}: {cause}. Give --output a path that this user may write to."
        ) from None
