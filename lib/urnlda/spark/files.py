"""Paths, through Hadoop's file system API, so that HDFS and object stores work as disks do."""

import re
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession


class Entry(NamedTuple):
    path: str
    name: str
    is_folder: bool
    size: int
    modified: float  # seconds since 1970, by the store's clock

    @property
    def is_visible(self) -> bool:
        """Whether Spark reads it."""
        return not re.match(r"\.|_[^=]*$", self.name)


def literal(path: str) -> str:
    """`path` for Spark's readers, which would take brackets and stars in it as a pattern."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def java_cause(error: BaseException) -> str:
    """The first line of the innermost cause of an error from the JVM."""
    text = str(error)
    causes = re.findall(r"^(?:Caused by)?: (.+)$", text, re.MULTILINE)
    return str((causes[-1] if causes else text).strip().split("\n")[0][:300])


def is_outage(said: str) -> bool:
    """Whether an error speaks of a service that is down or busy, and so is worth a retry."""
    signs = (
        r"(Connect|ConnectTimeout|SocketTimeout|NoRouteToHost|Standby|SafeMode|Retriable)Exception|"
        r"Status Code: (429|5\d\d)|masters are unresponsive"
    )
    return bool(re.search(signs, said))


class Files:
    """The file systems that a Spark session can reach."""

    def __init__(self, spark: SparkSession) -> None:
        self._jvm = cast(Any, spark._jvm)
        self._hadoop = self._jvm.org.apache.hadoop
        self._path_class = self._hadoop.fs.Path
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()

    def _open(self, path: str) -> tuple[Any, Any]:
        target = self._path_class(path)
        system = target.getFileSystem(self._conf)
        # Without its checksum files, the local file system renames in one atomic step.
        return (system.getRaw() if system.getUri().getScheme() == "file" else system), target

    def absolute(self, path: str) -> str:
        system, target = self._open(path)
        qualified = str(system.makeQualified(target).toString())
        is_default = self._open("/")[0].getUri().getScheme() == "file"
        return qualified.removeprefix("file:") if is_default else qualified

    def exists(self, path: str) -> bool:
        system, target = self._open(path)
        return bool(system.exists(target))

    def entries(self, path: str) -> list[Entry]:
        """What a folder holds, by name; the file itself for a file; nothing if it is not there."""
        system, target = self._open(path)
        try:
            return self._described(system.listStatus(target))
        except Py4JJavaError:
            if system.exists(target):
                raise
            return []

    def matches(self, pattern: str) -> list[Entry]:
        system, target = self._open(pattern)
        return self._described(system.globStatus(target) or [])

    @staticmethod
    def _described(statuses: Any) -> list[Entry]:
        found = []
        for status in statuses:
            path = status.getPath().toString()
            facts = status.isDirectory(), status.getLen(), status.getModificationTime() / 1000
            found.append(Entry(path, path.rsplit("/", 1)[-1], *facts))
        return sorted(found)

    def walk(self, entries: list[Entry]) -> Iterator[Entry]:
        """The files among and under `entries` that Spark would read."""
        for entry in entries:
            if entry.is_folder:
                inside = self.entries(entry.path)
                yield from self.walk([e for e in inside if e.is_visible])
            elif entry.size:
                yield entry

    def head(self, path: str, size: int) -> bytes:
        """A file's first bytes, decompressed if its name says so."""
        system, target = self._open(path)
        codec = self._hadoop.io.compress.CompressionCodecFactory(self._conf).getCodec(target)
        stream = system.open(target)
        try:
            return bytes((codec.createInputStream(stream) if codec else stream).readNBytes(size))
        finally:
            stream.close()

    def read(self, path: str) -> bytes | None:
        return self.head(path, 2**31 - 16) if self.exists(path) else None

    def write(self, path: str, content: bytes) -> None:
        """Replace a file, so that a reader sees the old content or the new, never a part."""
        system, target = self._open(path)
        scheme = system.getUri().getScheme()
        # S3 or GCS shows an object only once it is whole, and its rename is a copy.
        renames = scheme in ("file", "hdfs", "viewfs", "webhdfs", "abfs", "abfss")
        draft = self._path_class(target.getParent(), f".{target.getName()}.{uuid.uuid4().hex}")
        try:
            stream = system.create(draft if renames else target, True)
            try:
                stream.write(bytearray(content))
            finally:
                stream.close()
            if scheme == "file":
                self.move(draft.toString(), path)
            elif renames:
                self._overwrite(system, draft, target)
        except (Py4JJavaError, OSError):
            system.delete(draft, False)
            raise

    def write_parquet(self, path: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink)
        self.write(path, sink.getvalue().to_pybytes())

    def _overwrite(self, system: Any, source: Any, target: Any) -> None:
        rename = getattr(self._hadoop.fs, "Options$Rename")
        options = self._jvm.java.lang.reflect.Array.newInstance(rename.OVERWRITE.getClass(), 1)
        options[0] = rename.OVERWRITE
        context = self._hadoop.fs.FileContext.getFileContext(system.getUri(), self._conf)
        context.rename(source, target, options)

    def move(self, source: str, target: str) -> None:
        system, origin = self._open(source)
        if not system.rename(origin, self._path_class(target)):
            raise OSError(f"Could not rename {source} to {target}")

    def copy(self, source: str, target: str) -> None:
        self._hadoop.fs.FileUtil.copy(*self._open(source), *self._open(target), False, self._conf)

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

    def delete(self, path: str) -> None:
        system, target = self._open(path)
        system.delete(target, True)

    def delete_if_empty(self, path: str) -> None:
        system, target = self._open(path)
        try:
            system.delete(target, False)
        except Py4JJavaError:
            return  # Another attempt is using it.
