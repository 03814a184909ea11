"""Frames that Arrow reads: tables in memory, and Parquet files."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.blocks import Blocks, Runner
from urnlda.dataflow.engine import ROWS_PER_CHUNK, ColumnPath, Frame
from urnlda.dataflow.outages import is_passing
from urnlda.dataflow.records import NESTED, as_column, names_at, values_at
from urnlda.errors import InputError
from urnlda.kernels.arrays import Int64Array

SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
}
"""Spark has no unsigned types, and reads each as the narrowest type that holds all its values."""


def first_line(cause: object) -> str:
    line = str(cause).strip().partition("\n")[0][:300].rstrip(".")
    return "".join(filter(str.isprintable, line))


def unreadable(name: str, cause: object) -> InputError:
    return InputError(
        f"Cannot read {name}: {first_line(cause)}. "
        "Check that it is whole, and is Parquet, CSV, JSON lines or table:NAME."
    )


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Blame the file for the errors that are its fault."""
    try:
        yield
    except (OSError, UnicodeError, pa.ArrowException) as error:
        if is_passing(error):
            raise
        raise unreadable(name, error) from None


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or isinstance(kind, pa.LargeListType | pa.FixedSizeListType)


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return one array with no dictionary or view, and with room for any amount of text."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind in (pa.string(), pa.string_view()):
        kind = pa.large_string()
    elif kind in (pa.binary(), pa.binary_view()):
        kind = pa.large_binary()
    if column.type != kind:
        if pa.types.is_dictionary(column.type):
            column = column.cast(pa.dictionary(pa.int64(), kind))
        column = column.cast(kind)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return plain(column.storage) if isinstance(column, pa.ExtensionArray) else column


def list_lengths(column: pa.Array) -> Int64Array:
    return pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)


def field_names(kind: pa.DataType, inside: ColumnPath) -> list[str]:
    while is_list(kind):
        kind = kind.value_type
    fields = list(kind) if pa.types.is_struct(kind) else []
    if not inside:
        return [field.name for field in fields]
    return [name for f in fields if f.name == inside[0] for name in field_names(f.type, inside[1:])]


def field_at(column: pa.Array, path: ColumnPath) -> pa.Array:
    if not path:
        return column
    if is_list(column.type):
        starts = np.append(0, np.cumsum(list_lengths(column)))
        return pa.LargeListArray.from_arrays(starts, field_at(column.flatten(), path))
    if path[0] not in field_names(column.type, ()):
        return pa.nulls(len(column))
    return field_at(pc.struct_field(column, [path[0]]), path[1:])


def library_of(frame: object) -> str:
    """Name the library of a frame, or of a subclass: 'pandas', 'polars', 'pyarrow' or 'pyspark'."""
    homes = [kind.__module__.partition(".")[0] for kind in type(frame).__mro__]
    known = (home for home in homes if home in ("pandas", "polars", "pyarrow", "pyspark"))
    return next(known, homes[0])


class MemoryFrame(Frame):
    """A frame of pandas, polars or Arrow. Only the columns that are used are converted."""

    def __init__(self, runner: Runner, frame: Any, name: str) -> None:
        library = library_of(frame)
        if library == "polars" and hasattr(frame, "collect"):
            frame = frame.collect()
        elif library != "pandas" and library != "polars" and hasattr(frame, "__arrow_c_stream__"):
            frame, library = pa.table(frame), "pyarrow"
        if library not in ("pandas", "polars", "pyarrow") or not hasattr(frame, "columns"):
            raise InputError(
                f"{name} is a {type(frame).__name__}. "
                "Give a path, or a DataFrame of Spark, pandas, polars or Arrow."
            )
        self._runner, self._frame, self._library, self._name = runner, frame, library, name
        self._names = list(map(str, frame.column_names if library == "pyarrow" else frame.columns))

    def _records(self, name: str) -> list[Any] | None:
        """Return a column of Python's own objects, unconverted.

        Arrow would need a type for each unused field too.
        """
        at = self._names.index(name)
        if self._library == "polars" and str(self._frame.dtypes[at]) == "Object":
            return self._frame.to_series(at).to_list()
        if self._library == "pandas" and (values := self._frame.iloc[:, at]).dtype == object:
            firsts = itertools.islice((each for each in values if each is not None), 1000)
            if any(isinstance(each, (*NESTED, UUID)) for each in firsts):
                return values.where(values.notna(), None).tolist()
        return None

    def _column(self, name: str) -> pa.Array:
        at = self._names.index(name)
        if self._library == "pyarrow":
            return self._frame.column(at)
        if self._library == "polars":
            return self._frame.to_series(at).to_arrow()
        values = self._frame.iloc[:, at]
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
            # Such as numbers among text, as a spreadsheet has.
            return as_column(values.astype(object).where(values.notna(), None).tolist())

    def _values(self, path: ColumnPath) -> pa.Array:
        if (records := self._records(path[0])) is not None:
            return as_column(values_at(records, path[1:]))
        return field_at(plain(self._column(path[0])), path[1:])

    def names(self, inside: ColumnPath = ()) -> list[str]:
        if not inside:
            return self._names
        if (records := self._records(inside[0])) is not None:
            return names_at(records, inside[1:])
        with contextlib.suppress(pa.ArrowException):  # Arrow has no such type.
            return field_names(self._column(inside[0]).type, inside[1:])
        return []

    def scan(self, columns: Mapping[str, ColumnPath]) -> Blocks[pa.Table]:
        try:
            rows = pa.table({name: self._values(path) for name, path in columns.items()})
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f"{self._name} has a column that cannot be read: {first_line(error)}. "
                "Cast it to numbers, strings or timestamps."
            ) from None
        firsts = range(0, max(len(rows), 1), ROWS_PER_CHUNK)
        chunks = [rows.slice(first, ROWS_PER_CHUNK) for first in firsts]
        if len(chunks) > 1 and not self._runner.is_driver:  # A slice is pickled with all the rest.
            chunks = [chunk.take(np.arange(len(chunk))) for chunk in chunks]
        return self._runner.blocks(chunks)
