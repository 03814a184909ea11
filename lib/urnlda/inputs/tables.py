"""Open a path, a catalog table or a DataFrame as a `Source`."""

import itertools
import os
import re
from collections.abc import Collection, Sequence

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from urnlda.errors import InputError
from urnlda.inputs.delimited import find_layout, java_encoding, read_delimited
from urnlda.inputs.source import Source, Wanted, reading
from urnlda.settings import CsvSettings
from urnlda.spark.files import Files, literal

Table = DataFrame | str | os.PathLike[str]
_HEAD_BYTES = 65_536


def open_table(
    spark: SparkSession, table: Table, role: str, wanted: Sequence[Wanted], settings: CsvSettings
) -> Source:
    """`role` is what the table is for, and `wanted` tells a text file's header from its title."""
    if isinstance(table, DataFrame):
        return Source(table, f"The {role} DataFrame")
    if not isinstance(table, str | os.PathLike):
        raise InputError(
            f"The {role} are a {type(table).__name__}. Give a Spark DataFrame or a path."
        )
    path = os.fspath(table)
    with reading(path, planning=True):
        if path.startswith("table:"):
            return Source(spark.read.table(path.removeprefix("table:")), path)
        return _open_path(spark, path, role, wanted, settings)


def _open_path(
    spark: SparkSession, path: str, role: str, wanted: Sequence[Wanted], settings: CsvSettings
) -> Source:
    files = Files(spark)
    tops = files.matches(literal(path)) or [each for each in files.matches(path) if each.is_visible]
    if not tops:
        raise InputError(f"There are no {role} at {path}: no such file or folder. Check the path.")
    if delta := _delta_root(files, [top.path for top in tops]):
        return _open_delta(spark, path, delta, is_whole=[delta] == [top.path for top in tops])
    found = {top.path: list(files.walk([top])) for top in tops}
    parts = [part for each in found.values() for part in each]
    if not parts:
        raise InputError(f"{path} is empty. Give Parquet, CSV or JSON lines with at least one row.")
    if hidden := [part.name for part in parts if part.name[0] in "._"]:
        raise InputError(f"Spark skips {hidden[0]}, as it starts with '{hidden[0][0]}'. Rename it.")
    inside = {
        (top, *part.path.removeprefix(top).split("/")[1:-1]) for top in found for part in found[top]
    }
    below = {"/".join(each[:end]) for each in inside for end in range(2, len(each) + 1)}
    if delta := _delta_root(files, below):
        return _open_delta(spark, path, delta, is_whole=False)
    # Spark finds every file only in one even tree of partitions, unless it is told to look.
    trees = {tuple(name.partition("=")[0] for name in each[1:]) for each in inside}
    is_plain = any("=" not in name for each in inside for name in each[1:])
    is_nested = is_plain or len(trees) > 1 or (len(tops) > 1 and any(trees))
    # A gzipped part with no rows still has a size.
    heads = ((part.path, files.head(part.path, _HEAD_BYTES)) for part in parts)
    filled = ((name, head) for name, head in heads if head.strip())
    name, first = next(filled, (parts[0].path, b""))
    paths = [literal(top.path) for top in tops]
    reader = spark.read.option("recursiveFileLookup", is_nested)
    if first.startswith(b"PAR1"):
        return Source(reader.option("mergeSchema", True).parquet(*paths), path)
    if first.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"ORC", b"Obj\1")):
        raise InputError(
            f"{path} is a workbook, an archive or another binary format. Save it as Parquet, CSV "
            "or JSON lines. A gzip file's name must end in .gz."
        )
    encoding = java_encoding(spark, settings.encoding)
    text = _decode(first, settings.encoding)
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        is_array = text.lstrip().startswith("[")
        if not is_array and encoding.startswith(("UTF-16", "UTF-32")):
            raise InputError(f"Spark cannot split {path} into lines of JSON. Save it as UTF-8.")
        if encoding != "UTF-8":
            reader = reader.option("encoding", encoding).option("lineSep", "\n")
        return Source(reader.json(paths, multiLine=is_array), path, is_text=True)
    layouts = {
        part: find_layout(
            _decode(head, settings.encoding),
            path if len(parts) == 1 else part.removeprefix("file:"),
            wanted,
            settings,
        )
        for part, head in itertools.chain([(name, first)], filled)
    }
    root = tops[0].path if len(tops) == 1 and tops[0].is_folder and not is_nested else None
    return read_delimited(spark, path, layouts, root, settings)


def _decode(head: bytes, encoding: str) -> str:
    return head.decode(encoding, "replace").removeprefix("\ufeff")


def _delta_root(files: Files, paths: Collection[str]) -> str | None:
    """A Delta table that one of `paths` is, or is a partition or a file of."""
    folders = set(paths)
    for path in paths:
        while "=" in (path := path.rpartition("/")[0]).rpartition("/")[2]:
            folders.add(path)
        folders.add(path)
    return next((each for each in sorted(folders) if files.exists(f"{each}/_delta_log")), None)


def _open_delta(spark: SparkSession, path: str, root: str, *, is_whole: bool) -> Source:
    why = "Read as bare Parquet it would bring back deleted rows."
    if not is_whole:
        raise InputError(f"{path} is not just the Delta table {root}. {why} Name one whole table.")
    try:
        return Source(spark.read.format("delta").load(root), path)
    except Exception as error:
        if isinstance(error, PySparkException) or "delta" in str(error).lower():
            raise InputError(
                f"{path} is a Delta table, which this Spark cannot read. {why} Add the delta-spark "
                "package to Spark, or give the table as table:NAME."
            ) from None
        raise
