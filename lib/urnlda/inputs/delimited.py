"""CSV and its kin, as people and spreadsheets save them. Arrow splits the rows."""

import codecs
import csv
import functools
import io
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from urnlda.errors import InputError
from urnlda.inputs.faults import FAULT, RAW, UNCLOSED_QUOTE
from urnlda.inputs.layout import Layout, split_rows, wrong_encoding
from urnlda.inputs.listing import decompressed
from urnlda.model.ids import TEXT
from urnlda.settings import CsvSettings

_CHARACTERS_PER_CHUNK = 32 << 20
_LONGEST_FIELD = 16 << 20
_MOST_EXTENSIONS = 30
_END = "\x1d"  # A row of this follows each chunk. It comes out whole only if no quote is open.
_GUARD = "\x1e"  # stands between a quote and the spaces inside it, which so are not trimmed


def text_of(stream: IO[bytes], settings: CsvSettings) -> io.TextIOWrapper:
    """Bytes that cannot be decoded become U+FFFD, which stops the job if it is in a used column."""
    is_utf8 = codecs.lookup(settings.encoding).name == "utf-8"
    encoding = "utf-8-sig" if is_utf8 else settings.encoding
    return io.TextIOWrapper(decompressed(stream), encoding, "replace")


def read_delimited(
    stream: IO[bytes], name: str, layout: Layout, places: Mapping[str, int], settings: CsvSettings
) -> Iterator[pa.Table]:
    """The columns at `places`, all as text, and FAULT and RAW."""
    text = text_of(stream, settings)
    try:
        for _ in range(layout.skipped_lines):
            text.readline()
        chunk: str | None = None
        while chunk is None or chunk:
            chunk = text.read(_CHARACTERS_PER_CHUNK) + text.readline()
            yield _checked(
                _closed_chunk(chunk, text, name, layout, settings), layout, places, settings
            )
            chunk = chunk if len(chunk) >= _CHARACTERS_PER_CHUNK else ""
    except UnicodeError:
        raise wrong_encoding(name, settings.encoding) from None


def _closed_chunk(
    chunk: str, text: IO[str], name: str, layout: Layout, settings: CsvSettings
) -> pa.Table:
    """The chunk's rows, with as many more lines as it takes to end outside quotes."""
    for _ in range(_MOST_EXTENSIONS):
        if (rows := _parsed(chunk, layout, settings)) is not None:
            return rows
        more: list[str] = []
        size = 0
        while size < _LONGEST_FIELD and (line := text.readline()):
            more.append(line)
            size += len(line)
            if line.count('"') % 2:
                break
        else:
            break
        chunk += "".join(more)
    raise InputError(f"{name} {UNCLOSED_QUOTE}.")


def _plain_dialect(chunk: str, layout: Layout, settings: CsvSettings) -> str:
    """As Arrow reads it: one byte between fields, doubled quotes, and no spaces before those."""
    chunk, mark = chunk.replace(layout.delimiter, layout.separator), re.escape(layout.separator)
    if settings.quote == "none":
        return chunk
    if settings.escape == "backslash":
        chunk = re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", chunk)
    if ' "' in chunk or '" ' in chunk:
        quoted = rf'(?<![^{mark}\n]) *"((?:[^"]|"")*+)" *(?![^{mark}\n])'
        chunk = re.sub(quoted, rf'"{_GUARD}\1{_GUARD}"', chunk)
    return chunk


def _parsed(chunk: str, layout: Layout, settings: CsvSettings) -> pa.Table | None:
    """A column for each of the header's, and RAW for rows with more. None if a quote is open."""
    width, separator, odd = len(layout.header), layout.separator, []
    names = list(map(str, range(width)))

    def set_aside(row: Any) -> str:
        odd.append(row.text)
        return "skip"

    content = (
        f"{_plain_dialect(chunk, layout, settings)}\n{_END}{separator * (width - 1)}\n".encode()
    )
    rows = pa.csv.read_csv(
        pa.BufferReader(content),
        pa.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
        pa.csv.ParseOptions(
            delimiter=separator,
            quote_char=settings.quote != "none" and '"',
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
    if not len(rows) or rows[0][-1].as_py() != _END:
        return None
    rows = rows.slice(0, len(rows) - 1).append_column(RAW, pa.nulls(len(rows) - 1, TEXT))
    if odd:  # A short row is filled up, and a long one is a fault only if it has content to spare.
        fitted = [_fitted(line, width, separator, settings) for line in odd]
        columns = [pa.array(column, TEXT) for column in zip(*fitted, strict=True)]
        rows = pa.concat_tables([rows, pa.table(columns, rows.column_names)])
    return rows


def _fitted(line: str, width: int, separator: str, settings: CsvSettings) -> list[str | None]:
    try:
        cells = next(split_rows(line, separator, settings), [])
    except csv.Error:
        return [*[""] * width, line]
    has_more = "".join(cells[width:]).strip(f" \t{_GUARD}")
    return [*cells[:width], *[""] * (width - len(cells)), line if has_more else None]


def _swallowed_lines(rows: pa.Table, layout: Layout) -> np.ndarray:
    """For each row, how many of the lines inside its quotes look like whole rows."""
    width, mark = len(layout.header), layout.separator
    has_lines = functools.reduce(
        pc.or_, (pc.match_substring(column, "\n").fill_null(False) for column in rows.columns)
    )
    counts, places = np.zeros(len(rows), np.int64), np.flatnonzero(has_lines.to_numpy())
    for at, row in zip(places, rows.take(places).to_pylist(), strict=True):
        raw = row.pop(RAW)
        lines = [line.count(mark) + 1 for line in (raw or mark.join(row.values())).split("\n")]
        inner = [line.count(mark) + 1 for cell in row.values() for line in cell.split("\n")[1:]]
        # The last line may also end its row after the quote, if the first line was a row too.
        whole = lines[1:].count(width) if lines[0] >= width else 0
        counts[at] = len(lines) - 1 if raw else max(inner.count(width), whole)
    return counts


def _checked(
    rows: pa.Table, layout: Layout, places: Mapping[str, int], settings: CsvSettings
) -> pa.Table:
    def cells(at: int) -> pa.ChunkedArray:
        trimmed = pc.replace_substring(pc.utf8_trim(rows[at], " \t"), _GUARD, "")
        if layout.separator != layout.delimiter:
            trimmed = pc.replace_substring(trimmed, layout.separator, layout.delimiter)
        return trimmed

    columns = {name: cells(at) for name, at in places.items()}
    is_header = np.full(len(rows), bool(layout.skipped_lines))
    for name, at in places.items():  # Exports that were joined end to end each bring their own.
        named = pc.utf8_ltrim(columns[name], "\ufeff")
        is_header &= pc.equal(named, layout.header[at]).to_numpy()
    swallowed = (
        _swallowed_lines(rows, layout) if settings.quote != "none" else np.zeros(len(rows), int)
    )
    faults = {
        "unclosed_quote": (swallowed > 0) & (not settings.trust_quotes),
        "malformed": rows[RAW].is_valid().to_numpy(),
        "repeated_header": is_header,
    }
    first = np.select(list(faults.values()), range(len(faults)), len(faults))
    found = {name: pc.if_else(pc.equal(each, ""), None, each) for name, each in columns.items()}
    table = pa.table({**found, FAULT: pa.array([*faults, None], TEXT).take(first), RAW: rows[RAW]})
    if settings.trust_quotes and (lines := int(swallowed.sum())):
        counted = pa.table({FAULT: pa.repeat(pa.scalar("inside_quotes", TEXT), lines)})
        table = pa.concat_tables([table, counted], promote_options="default")
    return table
