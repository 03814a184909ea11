"""Columns from Python's dicts and lists, where a field that is not used may hold anything."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from urnlda.dataflow.engine import ColumnPath

_LISTS = (list, tuple, np.ndarray)
NESTED = (dict, *_LISTS)


@lru_cache(maxsize=1 << 14)
def fold(name: str) -> str:
    """Return a column's name without case, spaces and punctuation: 'User ID' is `user_id`."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def merged_names(parts: Iterable[Iterable[str]]) -> list[str]:
    """Return the columns of a table's parts. One that they spell differently is named once."""
    merged: dict[str, list[str]] = {}
    for names in parts:
        own: dict[str, list[str]] = {}
        for name in names:
            own.setdefault(fold(name), []).append(name)
        merged |= {
            key: alike for key, alike in own.items() if len(alike) > len(merged.get(key, ()))
        }
    return list(itertools.chain.from_iterable(merged.values()))


def own_spelling(name: str, names: Iterable[str]) -> str:
    """Return how a part with these columns spells `name`."""
    alike = [each for each in names if isinstance(each, str) and fold(each) == fold(name)]
    return alike[0] if len(alike) == 1 else name


def opened(value: Any) -> Any:
    """Return the record or list that some JSON text holds, and any other value as it is."""
    if isinstance(value, str | bytes):
        with contextlib.suppress(ValueError, TypeError):  # The latter is for half a surrogate.
            if isinstance(parsed := from_json(value), NESTED):
                return parsed
    return value


def _dicts(values: Iterable[Any]) -> Iterator[dict[Any, Any]]:
    for value in values:
        if isinstance(value, dict) or isinstance(value := opened(value), dict):
            yield value
        elif isinstance(value, _LISTS):
            yield from _dicts(value)


def names_at(records: Iterable[Any], inside: ColumnPath) -> list[str]:
    """Return the fields that any record has at a path."""
    layouts = dict.fromkeys(map(tuple, _dicts(values_at(records, inside))))
    return merged_names([name for name in each if isinstance(name, str)] for each in layouts)


def values_at(records: Iterable[Any], path: ColumnPath) -> list[Any]:
    """Return each record's value at a path, or a list where the path leads through one."""
    found = list(records)
    for name in path:
        found = [
            each[name] if isinstance(each, dict) and name in each else _inside(each, name)
            for each in found
        ]
    return found


def _inside(value: Any, name: str) -> Any:
    if isinstance(value := opened(value), dict):
        return value.get(own_spelling(name, value))
    return values_at(value, (name,)) if isinstance(value, _LISTS) else None


def as_column(values: list[Any]) -> pa.Array:
    """Make a column of Python values.

    Values of several types become text, and a dict among them is null.
    """
    kinds = set(map(type, values)) - {type(None)}
    if kinds.intersection(_LISTS):
        lists = [v if isinstance(v, _LISTS) else [v] * (v is not None) for v in values]
        starts = np.cumsum([0, *map(len, lists)])
        flat = list(itertools.chain.from_iterable(lists))
        return pa.LargeListArray.from_arrays(starts, as_column(flat))
    if kinds == {dict}:
        return pa.nulls(len(values), pa.struct([]))
    if UUID not in kinds and (len(kinds) < 2 or not kinds & {str, bytes, bool, dict}):
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    return pa.array(list(map(_as_text, values)), pa.large_string())


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, dict) or (isinstance(value, float) and np.isnan(value)):
        return None
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text.encode(errors="replace").decode()
