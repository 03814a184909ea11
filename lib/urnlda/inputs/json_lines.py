"""JSON, a record to a line or as one array. A field that is not used may hold anything."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from urnlda.contracts import MAX_JSON_DEPTH
from urnlda.dataflow.engine import ColumnPath
from urnlda.errors import InputError
from urnlda.inputs.delimited import text_of
from urnlda.inputs.faults import FAULT, RAW
from urnlda.model.ids import TEXT
from urnlda.settings import CsvSettings

_RECORDS_PER_CHUNK = 200_000
_MOST_FIELDS = 10_000  # of one record or struct. Past that, its keys are data and not names.

Fields = dict[str, "Fields"]


def is_json(head: str) -> bool:
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]', head))


def _parsed(text: str, where: str) -> Any:
    """The text itself if it is broken."""
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InputError(
                f"{where} is nested more than {MAX_JSON_DEPTH} deep, which is the limit. "
                "Leave that field out of the export."
            ) from None
    try:
        return json.loads(text)  # It also takes half of a surrogate pair, as cut text leaves.
    except (ValueError, RecursionError):
        return text


def _records(stream: IO[bytes], name: str, settings: CsvSettings) -> Iterator[Any]:
    text = text_of(stream, settings)
    lines = ((number, line) for number, line in enumerate(text, 1) if not line.isspace())
    for number, line in lines:
        if line.lstrip().startswith("["):
            whole = _parsed(line + text.read(), name)
            if not isinstance(whole, list):
                raise InputError(f"{name} is not one whole JSON array. Export it again.")
            yield from whole
            return
        for number, each in itertools.chain([(number, line)], lines):  # noqa: B020
            yield _parsed(each, f"Line {number:,} of {name}")


def _note_fields(value: Any, fields: Fields, depth: int) -> None:
    if isinstance(value, list):
        for each in value:
            _note_fields(each, fields, depth)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name not in fields and len(fields) < _MOST_FIELDS:
                fields[name] = {}
            if depth > 1 and isinstance(inner, dict | list) and name in fields:
                _note_fields(inner, fields[name], depth - 1)


def read_fields(stream: IO[bytes], name: str, depth: int, settings: CsvSettings) -> Fields:
    """The names that any record has, to `depth`."""
    fields: Fields = {}
    for record in _records(stream, name, settings):
        _note_fields(record, fields, depth)
    return fields


def merge_fields(left: Fields, right: Fields) -> Fields:
    return {name: merge_fields(left.get(name, {}), right.get(name, {})) for name in left | right}


def _value(record: Any, path: ColumnPath) -> Any:
    for at, name in enumerate(path):
        if isinstance(record, list):
            return [_value(each, path[at:]) for each in record]
        record = record.get(name) if isinstance(record, dict) else None
    return record


def _column(values: list[Any]) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if list in kinds:
        lists = [each if isinstance(each, list) else [each] * (each is not None) for each in values]
        starts = np.cumsum([0, *map(len, lists)])
        return pa.LargeListArray.from_arrays(starts, _column(list(itertools.chain(*lists))))
    if kinds == {dict}:
        return pa.nulls(len(values), pa.struct([]))
    if len(kinds) < 2 or kinds == {int, float}:
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    texts = (each if isinstance(each, str | None) else json.dumps(each) for each in values)
    return pa.array([each and each.encode(errors="replace").decode() for each in texts], TEXT)


def read_json(
    stream: IO[bytes], name: str, columns: Mapping[str, ColumnPath], settings: CsvSettings
) -> Iterator[pa.Table]:
    records, size = _records(stream, name, settings), _RECORDS_PER_CHUNK
    while size == _RECORDS_PER_CHUNK:
        rows = [
            (None, *(_value(record, path) for path in columns.values()))
            if isinstance(record, dict)
            else (str(record).strip(), *[None] * len(columns))
            for record in itertools.islice(records, _RECORDS_PER_CHUNK)
        ]
        size = len(rows)
        broken, *values = (
            (list(each) for each in zip(*rows, strict=True)) if rows else [[]] * (len(columns) + 1)
        )
        faults = pa.array([None if each is None else "malformed" for each in broken], TEXT)
        found = dict(zip(columns, map(_column, values), strict=True))
        yield pa.table({**found, FAULT: faults, RAW: pa.array(broken, TEXT)})
