"""CSV and its kin, as people and spreadsheets save them."""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.errors import InputError, SettingsError
from urnlda.inputs.source import MALFORMED, UNCLOSED, Source, Wanted, fold, no_column
from urnlda.inputs.values import let
from urnlda.settings import CsvSettings
from urnlda.spark.files import literal

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_SPARE_FIELDS = 8


class Layout(NamedTuple):
    delimiter: str
    newline: str
    header: tuple[str, ...]
    above: tuple[tuple[str, ...], ...]  # titles and notes above the header


def wrong_encoding(name: str, encoding: str, more: str = "") -> InputError:
    return InputError(
        f"{name} is not {encoding} text. Name its encoding, as in --set csv.encoding=windows-1252 "
        f"or --set csv.encoding=UTF-16.{more}"
    )


def java_encoding(spark: SparkSession, name: str) -> str:
    """Java's name for an encoding that Python knows too."""
    charsets = cast(Any, spark._jvm).java.nio.charset.Charset
    with contextlib.suppress(LookupError):
        plain = codecs.lookup(name).name.removesuffix("-sig").replace("_", "-")
        for each in (re.sub(r"-([lb]e)$", r"\1", plain), plain.replace("-", "_")):
            if charsets.isSupported(each):
                return str(charsets.forName(each).name())
    raise SettingsError(f"csv.encoding cannot be {name!r}: name one like UTF-8 or windows-1252.")


def find_layout(text: str, name: str, wanted: Sequence[Wanted], settings: CsvSettings) -> Layout:
    """The header is the first row that holds the most of the wanted columns."""
    # Spark's own guess would glue rows together where only some lines end in CRLF.
    candidates, newline = [], "\r" if re.match(r"[^\n]*?\r(?!\r*\n)", text) else "\n"
    for delimiter in settings.delimiter or _DELIMITERS:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        filled = (tuple(map(str.strip, row)) for row in reader if "".join(row).strip())
        rows = list(itertools.islice(filled, _ROWS_ABOVE_HEADER))
        candidates += [
            Layout(delimiter, newline, row, tuple(rows[:at])) for at, row in enumerate(rows)
        ]
    if not candidates:
        raise InputError(f"{name} is empty. Give a file with a header and at least one row.")

    def missing(layout: Layout) -> list[Wanted]:
        there = {fold(each) for each in layout.header}
        return [each for each in wanted if each.required and not there & set(map(fold, each.names))]

    best = min(
        candidates, key=lambda each: (len(missing(each)), -len(each.header), len(each.above))
    )
    if absent := missing(best):
        if "\ufffd" in "".join(best.header) or "\0" in text:
            raise wrong_encoding(name, settings.encoding)
        raise no_column(name, absent[0], best.header)
    return best


def read_delimited(
    spark: SparkSession,
    name: str,
    layouts: dict[str, Layout],
    root: str | None,
    settings: CsvSettings,
) -> Source:
    """All columns as text. `layouts` has each file's, and `root` is the folder of partitions."""
    groups: dict[Layout, list[str]] = {}
    for path, layout in layouts.items():
        groups.setdefault(layout, []).append(path)
    frames = [_read(spark, paths, layout, root, settings) for layout, paths in groups.items()]
    if len(frames) > 1:
        spelling = {fold(each): each for frame in reversed(frames) for each in frame.columns}
        frames = [frame.toDF(*_respelt(frame.columns, spelling)) for frame in frames]
    whole = functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)
    return Source(whole, name, is_text=True, delimiters="".join(each.delimiter for each in groups))


def _respelt(names: list[str], spelling: dict[str, str]) -> list[str]:
    """`Price` and `Price %` in one file are two columns, so they keep their names."""
    alike = Counter(map(fold, names))
    return [spelling[fold(each)] if alike[fold(each)] == 1 else each for each in names]


def _read(
    spark: SparkSession, paths: list[str], layout: Layout, root: str | None, settings: CsvSettings
) -> DataFrame:
    width = len(layout.header)
    fields = [f"_field{place}" for place in range(width)]
    dialect = {
        "sep": layout.delimiter,
        "escape": '"' if settings.escape == "quote" else "\\",
        "ignoreLeadingWhiteSpace": "true",
        "ignoreTrailingWhiteSpace": "true",
    }
    reader = spark.read.schema(_strings([*fields, MALFORMED])).options(**dialect)
    if root:
        reader = reader.option("basePath", root)
    rows = reader.csv(
        list(map(literal, paths)),
        encoding=java_encoding(spark, settings.encoding),
        multiLine=True,
        lineSep=layout.newline,
        columnNameOfCorruptRecord=MALFORMED,
    )
    # Spark can skip only a first line, so the header and the rows above it go by their content.
    cells = (F.trim(F.coalesce(F.col(each), F.lit(""))) for each in fields)
    line = F.regexp_replace(F.concat_ws("\0", *cells), '^\ufeff"?([^"\0]*)"?|\0+$', "$1")
    first = F.translate(F.trim(F.coalesce(F.col(fields[0]), F.lit(""))), '\ufeff"', "")
    skipped = (*layout.above, layout.header)
    is_heading = first.isin([row[0].replace('"', "") for row in skipped]) & line.isin(
        ["\0".join(row[:width]).rstrip("\0") for row in skipped]
    )
    # Spark marks every row of another length. Only content past the header's end is a fault.
    spare = [f"_spare{place}" for place in range(_SPARE_FIELDS)]
    wide = F.from_csv(F.col(MALFORMED), _strings([*fields, *spare]), dialect)
    overflow = let(wide, lambda row: F.coalesce(*(row[each] for each in spare)))
    if width > 1 and not settings.trust_quotes:
        mark = f"\\x{{{ord(layout.delimiter):x}}}"
        cell, text = f"[^{mark}\\n\\x00]*", F.concat_ws("\0", *fields)
        swallows = text.contains("\n") & text.rlike(
            f"\\n{cell}({mark}{cell}){{{width - 1}}}(\\n|\\x00|$)"
        )
        overflow = F.when(swallows, UNCLOSED).otherwise(overflow)
    partitions = [each for each in rows.columns[width + 1 :] if each not in layout.header]
    names = [each or f"({place + 1})" for place, each in enumerate(layout.header)]
    kept = rows.where(~is_heading).select(*fields, *(rows[each] for each in partitions), overflow)
    return kept.toDF(*names, *partitions, MALFORMED)


def _strings(names: list[str]) -> str:
    return ", ".join(f"{name} string" for name in names)
