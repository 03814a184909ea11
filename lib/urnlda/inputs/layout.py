"""What the head of a delimited file says of its separator and its header."""

import contextlib
import csv
import io
import itertools
import re
from typing import Any, NamedTuple

from urnlda.errors import InputError
from urnlda.inputs.columns import Wanted, fold, no_column
from urnlda.settings import CsvSettings

_DELIMITERS = (",", ";", "\t", "|", "::")
_ROWS_ABOVE_HEADER = 30
UNIT_SEPARATOR = "\x1f"
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ T-]*")
_NAME_THEM = "--set csv.columns=user_id,item_id,…"


class Layout(NamedTuple):
    delimiter: str
    header: tuple[str, ...]
    skipped_lines: int  # the header, and the titles and notes above it

    @property
    def separator(self) -> str:
        """The delimiter as the one byte that parsers take."""
        return self.delimiter if len(self.delimiter.encode()) == 1 else UNIT_SEPARATOR


def wrong_encoding(name: str, encoding: str, more: str = "") -> InputError:
    return InputError(
        f"{name} is not {encoding} text. Name its encoding, as in --set csv.encoding=windows-1252 "
        f"or --set csv.encoding=UTF-16.{more}"
    )


def split_rows(text: str, separator: str, settings: CsvSettings) -> Any:
    quoting = csv.QUOTE_NONE if settings.quote == "none" else csv.QUOTE_MINIMAL
    return csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, quoting=quoting
    )


def _first_rows(text: str, delimiter: str, settings: CsvSettings) -> list[Layout]:
    """Each as if it were the header."""
    separator, found = Layout(delimiter, (), 0).separator, []
    reader = split_rows(text.replace(delimiter, separator), separator, settings)
    with contextlib.suppress(csv.Error):
        filled = (row for row in reader if "".join(row).strip())
        for row in itertools.islice(filled, _ROWS_ABOVE_HEADER):
            found.append(Layout(delimiter, tuple(map(str.strip, row)), reader.line_num))
    return found


def _missing(header: tuple[str, ...], wanted: list[Wanted], partitions: list[str]) -> list[Wanted]:
    there = set(map(fold, (*header, *partitions)))
    return [each for each in wanted if each.required and not there & set(map(fold, each.names))]


def find_layout(
    text: str, name: str, wanted: list[Wanted], partitions: list[str], settings: CsvSettings
) -> Layout:
    """The header is the first row that holds the most of the wanted columns.

    One `csv.delimiter` and one `csv.columns` serve all of a job's tables, so a file whose own
    header is there to be found goes by that.
    """
    delimiters = dict.fromkeys(filter(None, (settings.delimiter, *_DELIMITERS)))
    rows = {each: _first_rows(text, each, settings) for each in delimiters}

    def fit(layout: Layout) -> tuple[int, bool, int, int]:
        absent = len(_missing(layout.header, wanted, partitions))
        return absent, layout.delimiter != settings.delimiter, -len(layout.header), layout[2]

    best = min(itertools.chain(*rows.values()), key=fit, default=None)
    if best is None:
        raise InputError(f"{name} is empty. Give a file with a header and at least one row.")
    absent = _missing(best.header, wanted, partitions)
    if absent and ("\ufffd" in "".join(best.header) or "\0" in text):
        raise wrong_encoding(name, settings.encoding)
    if not absent and not _is_data(best, rows[best.delimiter], wanted):
        return best
    firsts = [each[0] for each in rows.values() if each]
    if settings.columns and not _missing(columns := tuple(settings.columns), wanted, partitions):
        first = min(firsts, key=lambda each: abs(len(each.header) - len(columns)))
        if len(first.header) < len(columns) or any(first.header[len(columns) :]):
            raise InputError(
                f"csv.columns names {len(columns)} columns, and the first row of {name} has "
                f"{len(first.header)}. Name them all, or check csv.delimiter."
            )
        return Layout(first.delimiter, columns, 0)
    first = max(firsts, key=lambda each: len(each.header))
    if not absent or (best[2] == first[2] and _has_values(first.header)):
        more = f" and --set csv.delimiter={first.delimiter}" * (len(first.delimiter) > 1)
        raise InputError(
            f"{name} has no header: its first row holds values, not the names of columns. "
            f"Name the columns, in order, with {_NAME_THEM}{more}."
        )
    raise no_column(name, absent[0], best.header, f" If it has no header, use {_NAME_THEM}.")


def _has_values(row: tuple[str, ...]) -> bool:
    """pandas numbers the columns that have no name, from 0."""
    is_numbering = row == tuple(map(str, range(len(row))))
    return not is_numbering and any(map(_NUMBER.fullmatch, row))


def _is_data(layout: Layout, rows: list[Layout], wanted: list[Wanted]) -> bool:
    """Whether the names that were asked for are values, which a header would take from the log."""
    usual = {"userid", "itemid", "src", "dst"}
    asked = {fold(name) for each in wanted if each.required for name in each.names} - usual
    places = [at for at, cell in enumerate(layout.header) if fold(cell) in asked]
    below = [each.header for each in rows if each[2] > layout[2] and each.header != layout.header]

    def is_value(at: int) -> bool:
        cell, others = layout.header[at], [row[at] for row in below if len(row) > at]
        shapes = {re.sub(r"\d+", "0", each) for each in (cell, *others)}
        return cell in others or (len(shapes) == 1 and bool(others))

    is_numbering = layout.header == tuple(map(str, range(len(layout.header))))
    return not is_numbering and bool(places) and any(map(is_value, places))
