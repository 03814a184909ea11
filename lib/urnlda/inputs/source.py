"""An input table, with what is needed to find its columns and to speak of it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.errors import InputError
from urnlda.spark.files import java_cause

MALFORMED = "_corrupt_record"
"""Spark's name for the text of a line that it could not split into the table's columns."""
UNCLOSED = "\0unclosed"
"""Stands in that column where a quoted field seems to have swallowed the rows after it."""

_BAD_FILE = re.compile(
    "not a Parquet file|read footer|CANNOT_READ_FILE_FOOTER|EOFException|ZipException|"
    "not a gzip file|incorrect (header|data) check|invalid (distance|block|stored|code|bit)|"
    "TextParsingException|ParquetDecodingException|SchemaColumnConvertNotSupported|"
    "CANNOT_MERGE|Failed to merge|No FileSystem for scheme|ClassNotFoundException|"
    "Permission denied|URISyntaxException|Can not create a Path|ChecksumException"
)


class Wanted(NamedTuple):
    """A column to look for."""

    names: Sequence[str]  # the first that is there is taken
    option: str  # how a user names another
    required: bool = True


def optional(given: str | None, usual: Sequence[str | None], option: str) -> Wanted:
    """A column that must be there if the user named it, and else is used if it has a usual name."""
    return Wanted([given] if given else [name for name in usual if name], option, bool(given))


def fold(name: str) -> str:
    """A column's name without case, spaces and punctuation: 'User ID' is `user_id`."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


@dataclass(frozen=True)
class Source:
    frame: DataFrame
    name: str
    is_text: bool = False  # Spark decoded it from bytes
    delimiters: str = ""  # if it is CSV

    def find(self, wanted: Wanted) -> str | None:
        columns = [name for name in self.frame.columns if name != MALFORMED]
        for name in wanted.names:
            alike = [each for each in columns if fold(each) == fold(name)]
            found = [each for each in alike if each == name] or alike
            if len(found) > 1:
                raise InputError(
                    f"{self.name} has several columns that could be '{name}': "
                    f"{', '.join(found)}. Rename all but one."
                )
            if found:
                return found[0]
        if wanted.required:
            raise no_column(self.name, wanted, columns)
        return None

    def select(self, **wanted: Wanted) -> DataFrame:
        """Those of the columns that are there, under our names, and `malformed` or null."""
        names = self.frame.columns
        # By position, so that nothing in a user's column name is ever parsed.
        plain = self.frame.toDF(*(f"c{place}" for place in range(len(names))))
        found = {ours: self.find(column) for ours, column in wanted.items()}
        chosen = [
            F.col(f"c{names.index(name)}").alias(ours) for ours, name in found.items() if name
        ]
        broken = F.lit(None).cast("string")
        if MALFORMED in names:
            broken = F.col(f"c{names.index(MALFORMED)}")
        return plain.select(*chosen, broken.alias("malformed"))


def no_column(table: str, wanted: Wanted, columns: Sequence[str]) -> InputError:
    shown = ", ".join(name[:40] for name in columns[:30]) or "no columns"
    return InputError(
        f"{table} has no column '{wanted.names[0]}'. It has: {shown}. "
        f"Name one with {wanted.option}."
    )


@contextmanager
def reading(name: str, *, planning: bool = False) -> Iterator[None]:
    """Blame the input for the errors that are its fault. A lost executor, say, is not."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if _BAD_FILE.search(str(error)) or (planning and isinstance(error, AnalysisException)):
            raise InputError(
                f"Cannot read {name}: {java_cause(error).rstrip('.')}. "
                "Check that it is whole, and is Parquet, CSV, JSON lines or table:NAME."
            ) from None
        raise
