"""Columns from Python's dicts and lists, where a field that is not used may hold anything."""

import itertools
import json
from typing import Any

import numpy as np
import pyarrow as pa

from urnlda.dataflow.engine import ColumnPath

_MOST_FIELDS = 10_000  # of one record or struct. Past that, its keys are data and not names.
_LISTS = (list, tuple, np.ndarray)
NESTED = (dict, *_LISTS)

Fields = dict[str, "Fields"]


def note_fields(value: Any, fields: Fields, depth: int) -> None:
    """Add the names that `value` has, to `depth`."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name not in fields and len(fields) < _MOST_FIELDS and isinstance(name, str):
                fields[name] = {}
            if depth > 1 and isinstance(inner, NESTED) and name in fields:
                note_fields(inner, fields[name], depth - 1)
    elif isinstance(value, _LISTS):
        for each in value:
            note_fields(each, fields, depth)


def merge_fields(left: Fields, right: Fields) -> Fields:
    return {name: merge_fields(left.get(name, {}), right.get(name, {})) for name in left | right}


def names_inside(fields: Fields, inside: ColumnPath) -> list[str]:
    for name in inside:
        fields = fields.get(name, {})
    return list(fields)


def value_at(record: Any, path: ColumnPath) -> Any:
    """A list, where the path leads through one."""
    for at, name in enumerate(path):
        if isinstance(record, dict):
            record = record.get(name)
        elif isinstance(record, _LISTS):
            return [value_at(each, path[at:]) for each in record]
        else:
            return None
    return record


def as_column(values: list[Any]) -> pa.Array:
    """Values of several types become text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds.intersection(_LISTS):
        lists = [v if isinstance(v, _LISTS) else [v] * (v is not None) for v in values]
        starts = np.cumsum([0, *map(len, lists)])
        flat = list(itertools.chain.from_iterable(lists))
        return pa.LargeListArray.from_arrays(starts, as_column(flat))
    if kinds == {dict}:
        return pa.nulls(len(values), pa.struct([]))
    if len(kinds) < 2 or not kinds & {str, bytes, bool, dict}:
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    return pa.array(list(map(_as_text, values)), pa.large_string())


def _as_text(value: Any) -> str | None:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return None
    text = json.dumps(value, default=str) if isinstance(value, bool | dict) else str(value)
    return text.encode(errors="replace").decode()
