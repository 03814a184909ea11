"""Finding the columns that a job wants among those that a table has."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from urnlda.dataflow.engine import ColumnPath
from urnlda.dataflow.records import fold
from urnlda.errors import InputError

Names = Callable[[ColumnPath], list[str]]
"""As `Frame.names`."""
_EMAIL = re.compile(r"[\w.+%'-]{1,64}@[\w-]+(\.[\w-]+)*")


class WantedColumn(NamedTuple):
    """A column to look for."""

    names: Sequence[str]  # the first that is there is taken
    option: str  # how a user names another
    required: bool = True


WantedColumns = Mapping[str, WantedColumn]
"""By our names for them."""


def optional(given: str | None, usual: Sequence[str | None], option: str) -> WantedColumn:
    """Describe a column that is required only if the user named it.

    Otherwise it is used if it has a usual name, unless `none` or an empty name turns it off.
    """
    names = usual if given is None else [given]
    return WantedColumn([name for name in names if name], option, bool(given))


def find_name(table: str, names: Names, name: str, inside: ColumnPath = ()) -> ColumnPath | None:
    """Find that very name, or else a path into a struct, or else a name that is spelt alike."""
    columns = names(inside)
    found = [each for each in columns if each == name]
    for dot in () if found else re.finditer(r"\.", name):
        for top in (each for each in columns if fold(each) == fold(name[: dot.start()])):
            if path := find_name(table, names, name[dot.end() :], (*inside, top)):
                return path
    found = found or [each for each in columns if fold(each) == fold(name)]
    if len(found) > 1:
        raise InputError(
            f"{table} has several columns that could be '{name}': {', '.join(found)}. "
            "Rename all but one."
        )
    return (*inside, found[0]) if found else None


def outer_names(name: str) -> list[str]:
    """Return the columns that a path may lead into: `a.b` and `a` for `a.b.c`."""
    return [name[: dot.start()] for dot in re.finditer(r"\.", name)][::-1]


def find(table: str, names: Names, wanted: WantedColumn) -> ColumnPath | None:
    """Return the path of the wanted column, or None if the table lacks it.

    A path that was asked for may end early, at a column that may hold JSON: see `leads_into_text`.
    """
    whole = (find_name(table, names, name) for name in wanted.names)
    outer = (
        path
        for name in wanted.names
        for top in outer_names(name)
        if wanted.required and (path := find_name(table, names, top)) and not names(path)
    )
    return next(filter(None, whole), None) or next(outer, None)


def leads_into_text(wanted: WantedColumn, found: str) -> bool:
    """Tell whether `find` followed a wanted path only as far as the column `found`."""
    return fold(found) not in map(fold, wanted.names)


def with_fields(names: Names) -> list[str]:
    """List a table's columns, and then the fields inside them."""
    tops = names(())
    return [*tops, *(f"{top}.{field}" for top in tops[:30] for field in names((top,)))]


def find_all(table: str, names: Names, wanted: WantedColumns) -> dict[str, ColumnPath]:
    found = {ours: find(table, names, column) for ours, column in wanted.items()}
    for ours, column in wanted.items():
        if column.required and not found[ours]:
            raise no_column(table, column, with_fields(names))
    return {ours: path for ours, path in found.items() if path}


def without_emails(text: str) -> str:
    """Return some of the input's text, fit to be quoted in a message."""
    return _EMAIL.sub("<email>", text)


def no_column(
    table: str,
    wanted: WantedColumn,
    columns: Sequence[str],
    more: str = "",
    *,
    may_be_a_row: bool = False,
) -> InputError:
    """Return the error for a missing column, which lists the columns that the table has.

    Names that `may_be_a_row` are printed and not stored. With an email address they surely are one.
    """
    lack = f"{table} has no column '{wanted.names[0]}'."
    cure = f"Name one with {wanted.option}.{more}"
    if any(map(_EMAIL.search, columns)):
        return InputError(f"{lack} Its columns' names seem to be data, and are not shown. {cure}")
    shown = ", ".join(name[:40].replace("\n", "\\n") for name in columns[:30]) or "no columns"
    error = InputError(f"{lack} It has: {shown}. {cure}")
    error.stored = f"{lack} {cure}" if may_be_a_row else None
    return error
