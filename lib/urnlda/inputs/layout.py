"""What the head of a delimited file says of its separator and its header."""

import contextlib
import csv
import io
import itertools
import re
import statistics
from collections.abc import Collection, Sequence
from typing import NamedTuple

from urnlda.dataflow.records import fold
from urnlda.errors import InputError
from urnlda.inputs.columns import WantedColumn, WantedColumns, no_column, outer_names
from urnlda.settings import CsvSettings

_DELIMITERS = (",", ";", "\t", "|", "::")
_ROWS_ABOVE_HEADER = 30
_ROWS_SAMPLED = 200
_UNIT_SEPARATOR = "\x1f"
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")
_USUAL_NAMES = {"userid", "itemid", "src", "dst"}


class Layout(NamedTuple):
    delimiter: str
    header: tuple[str, ...]
    skipped_lines: int  # the header, and the titles and notes above it

    @property
    def separator(self) -> str:
        """The delimiter as the one byte that parsers take."""
        return self.delimiter if len(self.delimiter.encode()) == 1 else _UNIT_SEPARATOR


def wrong_encoding(name: str, encoding: str, more: str = "") -> InputError:
    return InputError(
        f"{name} is not {encoding} text. Name its encoding, as in --set csv.encoding=windows-1252 "
        f"or --set csv.encoding=UTF-16.{more}"
    )


def no_rows(name: str) -> InputError:
    return InputError(f"{name} is empty. Give a file with a header and at least one row.")


def _first_rows(text: str, delimiter: str, settings: CsvSettings) -> list[Layout]:
    """Return a layout for each of the first rows, as if it were the header."""
    separator, found = Layout(delimiter, (), 0).separator, []
    reader = csv.reader(
        io.StringIO(text.replace(delimiter, separator)),
        delimiter=separator,
        skipinitialspace=separator != " ",
        quoting=csv.QUOTE_NONE if settings.quote == "none" else csv.QUOTE_MINIMAL,
    )
    with contextlib.suppress(csv.Error):
        filled = (row for row in reader if "".join(row).strip())
        for row in itertools.islice(filled, _ROWS_SAMPLED):
            found.append(Layout(delimiter, tuple(map(str.strip, row)), reader.line_num))
    return found


def _headings(column: WantedColumn) -> set[str]:
    return {fold(each) for name in column.names for each in (name, *outer_names(name))}


def find_layout(
    text: str, name: str, wanted: WantedColumns, partitions: Collection[str], settings: CsvSettings
) -> Layout:
    """Find a file's separator and header.

    The header is the first row that holds the most of the wanted columns. One `csv.delimiter` and
    one `csv.columns` serve all of a job's tables, so a file whose own header is there to be found
    goes by that.
    """
    delimiters = dict.fromkeys(filter(None, (settings.delimiter, *_DELIMITERS)))
    rows = {each: found for each in delimiters if (found := _first_rows(text, each, settings))}
    if not rows:
        raise no_rows(name)
    required = [(each, _headings(each)) for each in wanted.values() if each.required]

    def missing(header: Sequence[str]) -> list[WantedColumn]:
        there = set(map(fold, (*header, *partitions)))
        return [each for each, headings in required if not there & headings]

    def misfit(layout: Layout) -> tuple[int, bool, int, int]:
        is_guessed = layout.delimiter != settings.delimiter
        return len(missing(layout.header)), is_guessed, -len(layout.header), layout.skipped_lines

    tops = (found[:_ROWS_ABOVE_HEADER] for found in rows.values())
    best = min(itertools.chain(*tops), key=misfit)
    absent = missing(best.header)
    if absent and ("\0" in text or ("\ufffd" in "".join(best.header) and not settings.columns)):
        raise wrong_encoding(name, settings.encoding)
    asked = {each for _, headings in required for each in headings}
    if not absent and not _holds_values(best, rows[best.delimiter], asked - _USUAL_NAMES):
        return best
    if settings.columns and not missing(settings.columns):
        return _named_layout(rows, name, asked, settings)
    first = max((found[0] for found in rows.values()), key=lambda each: len(each.header))
    setting = settings.columns_setting
    name_them = f"--set {setting}={'user_id,' * (setting == 'csv.columns')}item_id,…"
    name_them += f" and --set csv.delimiter={first.delimiter}" * (first.delimiter == "::")
    has_no_name = not asked & set(map(fold, best.header))
    if not absent or (has_no_name and _holds_values(first, rows[first.delimiter], None)):
        if settings.columns:
            lacking = missing(settings.columns)[0]
            raise no_column(name, lacking, settings.columns, f" Those are from {setting}.")
        raise InputError(
            f"{name} has no header: its first row holds values, not the names of columns. "
            f"Add a first line with their names, or name them in order with {name_them}."
        )
    hint = f" If it has no header, use {name_them}." * has_no_name
    if len(best.header) == 1:
        hint += " If it has more columns, name their separator with --set csv.delimiter."
    raise no_column(name, absent[0], best.header, hint, may_be_a_row=has_no_name)


def _named_layout(
    rows: dict[str, list[Layout]], name: str, asked: set[str], settings: CsvSettings
) -> Layout:
    """Return the layout that `csv.columns` names.

    Most rows must have them all, since a row may be short or malformed.
    """
    columns = tuple(settings.columns or ())

    def width(delimiter: str) -> int:
        return statistics.mode(
            len(columns) if row[len(columns) - 1 :] and not any(row[len(columns) :]) else len(row)
            for row in (each.header for each in rows[delimiter])
        )

    delimiter = min(
        rows, key=lambda each: (width(each) == 1 < len(columns), width(each) != len(columns))
    )
    first = rows[delimiter][0]
    if width(delimiter) != len(columns) != len(first.header):
        has_open_quote = any("\n" in cell for each in rows[delimiter] for cell in each.header)
        more = " If its quotes are plain text, --set csv.quote=none." * has_open_quote
        raise InputError(
            f"{settings.columns_setting} names {len(columns)} columns, and the rows of {name} "
            f"have {width(delimiter)}. Name them all, or check csv.delimiter.{more}"
        )
    # A file that has a header after all, with some other names, must not gain it as a row.
    pairs = zip(map(fold, first.header), map(fold, columns), strict=False)
    has_header = any(own == given and own in asked for own, given in pairs)
    return Layout(delimiter, columns, first.skipped_lines if has_header else 0)


def _holds_values(row: Layout, rows: list[Layout], among: set[str] | None) -> bool:
    """Tell whether a row is like those below it, in a cell `among` these names, or in any."""
    if row.header == tuple(map(str, range(len(row.header)))):  # pandas numbers unnamed columns.
        return False
    below = [each.header for each in rows if each.skipped_lines > row.skipped_lines]
    is_alike = False
    for at, cell in enumerate(row.header):
        others = {each[at] for each in below if each[at:] and each != row.header} - {""}
        is_number = bool(_NUMBER.fullmatch(cell))
        if cell and not is_number and others and all(map(_NUMBER.fullmatch, others)):
            return False
        if among is None or fold(cell) in among:
            is_alike |= _shape(cell) in map(_shape, others) if others else is_number
    return is_alike


def _shape(cell: str) -> str:
    """Return a cell's shape, which is alike for numbers, times, serial ids, or hashes."""
    return re.sub(r"[0-9a-f-]{16,}|\d+(\.\d+)?", "0", cell)
