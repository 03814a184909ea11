"""CSV and its kin, as people and spreadsheets save them.

Arrow splits the rows. It neither tells a quoted field from a bare one nor objects to a stray quote,
so the rows for which that matters are split here: see `_Splitter`.
"""

import codecs
import io
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from urnlda.errors import InputError
from urnlda.inputs.columns import without_emails
from urnlda.inputs.faults import FAULT, RAW, UNCLOSED_QUOTE, as_mask
from urnlda.inputs.layout import Layout, wrong_encoding
from urnlda.inputs.listing import decompressed
from urnlda.settings import CsvSettings
from urnlda.values.ids import TEXT

_CHARACTERS_PER_CHUNK = 32 << 20
_LONGEST_ROW = 16 << 20
_CHARACTERS_SHOWN = 200
_NULLS = ("", r"\N")  # The second is that of Hive, MySQL, PostgreSQL and Snowflake.


def text_of(stream: IO[bytes], settings: CsvSettings) -> io.TextIOWrapper:
    """Decode a file's bytes.

    Bytes that cannot be decoded become U+FFFD, which stops the job if it is in a used column.
    """
    is_utf8 = codecs.lookup(settings.encoding).name == "utf-8"
    encoding = "utf-8-sig" if is_utf8 else settings.encoding
    return io.TextIOWrapper(decompressed(stream), encoding, "replace")


class _Row(NamedTuple):
    text: str  # as it stood, with its line break
    cells: list[str]
    has_stray_quote: bool  # text follows a field's closing quote
    inner_lines: list[str]  # those that begin inside quotes, up to the closing one


class _Splitter:
    """A row splitter, for text whose separator is one character and whose last line is ended."""

    def __init__(
        self, name: str, layout: Layout, places: Mapping[str, int], settings: CsvSettings
    ) -> None:
        self._name, self._layout, self._places = name, layout, places
        self._trusts_quotes = settings.trust_quotes
        self.separator, self.width = layout.separator, len(layout.header)
        self.has_quotes = settings.quote != "none"
        self._has_backslashes = settings.escape == "backslash"
        mark, escape = re.escape(self.separator), r"\\" * self._has_backslashes
        spaces = " \t".replace(self.separator, "")
        inside = r'(?:[^"\\]++|""|\\.)*+' if self._has_backslashes else '(?:[^"]++|"")*+'
        self._field = re.compile(
            rf'[{spaces}]*+(?P<whole>(?:"(?P<inside>{inside})"|(?!"))(?P<bare>[^{mark}\n]*))'
            rf"(?P<end>[{mark}\n])",
            re.DOTALL,
        )
        tight = rf'"(?![ \t])(?:[^"\n{escape}]++|"")*+(?<![ \t])"'
        simple = rf'(?:{tight}|(?![{spaces}]*")[^{mark}\n]*+)'
        self.simple_rows = re.compile(rf'(?:[^"]*\n|{simple}(?:{mark}{simple})*+\n)*+')
        """Rows of one line each, which Arrow reads rightly once each field is trimmed."""
        no_quote = f'(?![{spaces}]*")' * self.has_quotes
        escaped = rf"{no_quote}(?:[^\\{mark}\n]++|\\.)*+"
        self._escaped_field = re.compile(rf"({escaped})[{mark}\n]", re.DOTALL)
        self._escaped_row = re.compile(
            rf"^(?=[^\n]*\\[{mark}\n])(?:{escaped}{mark}){{{max(self.width - 1, 0)}}}{escaped}\n",
            re.DOTALL | re.MULTILINE,
        )
        self._escape = re.compile(rf"\\([\\{mark}\n])")

    def without_escaped_rows(self, lines: str, rows: list[_Row]) -> str:
        """Move to `rows` those with a backslash before a separator or a line break in a value.

        A backslash may also just end a value. So it is an escape only where that makes one whole
        row. Unless `csv.escape` says so, its lines must also not be whole rows as they stand.
        """

        def moved(found: re.Match[str]) -> str:
            own = found[0][:-1].split("\n")
            widths = {line.count(self.separator) + 1 for line in own if line}
            if widths == {self.width} and not self._has_backslashes:
                return found[0]
            fields = self._escaped_field.findall(found[0])
            cells = [self._escape.sub(r"\1", each).strip(" \t") for each in fields]
            rows.append(_Row(found[0], cells, False, []))
            return ""

        has_escapes = f"\\{self.separator}" in lines or "\\\n" in lines
        return self._escaped_row.sub(moved, lines) if has_escapes else lines

    def row_at(self, text: str, start: int = 0) -> _Row | None:
        """Split the row at `start`, or return None if the text ends inside quotes."""
        cells: list[str] = []
        inner_lines: list[str] = []
        has_stray_quote, end = False, start
        while field := self._field.match(text, end):
            inside, end = field["inside"], field.end()
            if inside is None or field["bare"].strip(" \t"):  # "Heroes" live keeps its quotes.
                cells.append(field["whole"].rstrip(" \t"))
                has_stray_quote |= inside is not None
            elif self._has_backslashes:
                cells.append(re.sub(r'\\(["\\])|"(")', r"\1\2", inside))
            else:
                cells.append(inside.replace('""', '"'))
            if inside and "\n" in inside:
                inner_lines += inside.split("\n")[1:]
            if field["end"] == "\n":
                return _Row(text[start:end], cells, has_stray_quote, inner_lines)
        return None

    def is_long(self, row: _Row) -> bool:
        return any(row.cells[self.width :])

    def swallowed_lines(self, row: _Row) -> int:
        """Count the lines inside a row's quotes that look like rows of their own."""
        if not row.inner_lines:
            return 0
        mark, (first, *later) = self.separator, row.text[:-1].split("\n")
        if row.has_stray_quote or self.is_long(row) or len(row.cells) < self.width:
            suspects = [line for line in row.inner_lines if mark in line]
            if suspects or first.count(mark) + 1 >= self.width:
                return sum(mark in line or self.width == 1 for line in later)

        def rows_among(lines: list[str]) -> int:
            return sum(
                line.rstrip(mark).count(mark) < self.width <= line.count(mark) + 1 for line in lines
            )

        # The last line may end its row after the quote, if the first line was a row too.
        return max(rows_among(row.inner_lines), rows_among([first]) and rows_among(later))

    def unclosed(self, text: str) -> InputError:
        text = text.replace(self.separator, self._layout.delimiter)
        shown = without_emails(text[: 2 * _CHARACTERS_SHOWN])[:_CHARACTERS_SHOWN]
        return InputError(f"{self._name} {UNCLOSED_QUOTE}. It begins:\n  {shown!r}")

    def sorted_out(self, chunk: str) -> tuple[str, list[_Row], str]:
        """Sort rows into those for Arrow, the others, and a last one with an open quote."""
        others: list[_Row] = []
        if not self.has_quotes or '"' not in chunk:
            return self.without_escaped_rows(chunk, others), others, ""
        simple, at = [], 0
        while found := self.simple_rows.match(chunk, at):
            simple.append(self.without_escaped_rows(found[0], others))
            at = found.end()
            if not (row := self.row_at(chunk, at)):
                break
            others.append(row)
            at += len(row.text)
        return "".join(simple), others, chunk[at:]

    def by_arrow(self, text: str, width: int) -> Iterator[pa.Table]:
        """Return the rows that have `width` fields, and then those of each other width."""
        uneven: dict[int, list[str]] = {}

        def set_aside(row: Any) -> str:
            uneven.setdefault(row.actual_columns, []).append(row.text)
            return "skip"

        content, names = f"\n{text}\n".encode(), list(map(str, range(width)))
        used = [names[at] for at in {0, *self._places.values()} if at < width]
        rows = pa.csv.read_csv(
            pa.BufferReader(content),
            pa.csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            pa.csv.ParseOptions(
                delimiter=self.separator,
                quote_char=self.has_quotes and '"',
                invalid_row_handler=set_aside,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT),
                include_columns=names if width > self.width else used,
                check_utf8=False,
            ),
        )
        columns = {
            name: pc.utf8_trim(rows[names[at]], " \t") if at < width else pa.nulls(len(rows), TEXT)
            for name, at in self._places.items()
        }
        if spare := rows.columns[self.width :]:
            excess = pc.binary_join_element_wise(*spare, pa.scalar("", TEXT))
            is_long = pc.not_equal(pc.utf8_trim(excess, " \t"), "")
            whole = pc.binary_join_element_wise(*rows.columns, pa.scalar(self.separator, TEXT))
            columns[RAW] = pc.if_else(is_long, whole, None)
            columns[FAULT] = pc.if_else(is_long, pa.scalar("malformed", TEXT), None)
        yield pa.table(columns)
        for other, lines in uneven.items():
            yield from self.by_arrow("\n".join(lines), other)

    def from_rows(self, rows: list[_Row]) -> pa.Table:
        """Make a table of rows that were split here.

        A short row is filled up. Each line that trusted quotes swallow is a row with a fault.
        """
        faults, swallowed = [], 0
        for row in rows:
            lines = self.swallowed_lines(row)
            if lines and (row.has_stray_quote or not self._trusts_quotes):
                raise self.unclosed(row.text)
            faults.append("malformed" if self.is_long(row) else None)
            swallowed += lines
        columns: dict[str, list[str | None]] = {
            ours: [row.cells[at] if at < len(row.cells) else None for row in rows]
            for ours, at in self._places.items()
        }
        columns[RAW] = [fault and row.text[:-1] for row, fault in zip(rows, faults, strict=True)]
        filled = {ours: [*cells, *[None] * swallowed] for ours, cells in columns.items()}
        filled[FAULT] = [*faults, *["inside_quotes"] * swallowed]
        return pa.table({ours: pa.array(cells, TEXT) for ours, cells in filled.items()})


def read_delimited(
    stream: IO[bytes], name: str, layout: Layout, places: Mapping[str, int], settings: CsvSettings
) -> Iterator[pa.Table]:
    """Read the columns at `places`, all as text, and FAULT and RAW. The rows' order is not kept."""
    text, splitter = text_of(stream, settings), _Splitter(name, layout, places, settings)

    def lines(size: int) -> str:
        found = text.read(size) + text.readline()
        while found.endswith("\\\n") and (line := text.readline()):
            found += line
        found = found.replace(layout.delimiter, layout.separator)
        return found if found.endswith("\n") or not found else found + "\n"

    try:
        for _ in range(layout.skipped_lines):
            text.readline()
        chunk = lines(_CHARACTERS_PER_CHUNK) or "\n"
        while chunk:
            simple, others, rest = splitter.sorted_out(chunk)
            more = lines(_CHARACTERS_PER_CHUNK)
            if rest and (not more or len(rest) > _LONGEST_ROW):
                raise splitter.unclosed(rest)
            tables = [*splitter.by_arrow(simple, splitter.width), splitter.from_rows(others)]
            yield _finished(pa.concat_tables(tables, promote_options="default"), layout, places)
            chunk = rest + more
    except UnicodeError:
        raise wrong_encoding(name, settings.encoding) from None


def _finished(rows: pa.Table, layout: Layout, places: Mapping[str, int]) -> pa.Table:
    """Make empty fields and those of a warehouse's NULL null, and drop repeated headers.

    Exports that were joined end to end each bring their own.
    """
    columns = {name: rows[name].combine_chunks() for name in rows.column_names}
    if layout.separator != layout.delimiter:
        for name in (*places, RAW):
            columns[name] = pc.replace_substring(columns[name], layout.separator, layout.delimiter)
    nulls = pa.array(_NULLS, TEXT)
    headers = np.arange(len(rows) if layout.skipped_lines else 0)
    for name, at in places.items():
        cells = columns[name] if len(headers) == len(rows) else columns[name].take(headers)
        is_named = pc.equal(pc.utf8_trim(cells, '\ufeff"'), layout.header[at].strip('"'))
        headers = headers[as_mask(is_named)]
        columns[name] = pc.if_else(pc.is_in(columns[name], nulls), None, columns[name])
    if len(headers):
        is_header = np.isin(np.arange(len(rows)), headers)
        columns[FAULT] = pc.if_else(is_header, pa.scalar("repeated_header", TEXT), columns[FAULT])
    return pa.table(columns)
