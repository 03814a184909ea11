"""JSON records: a record to a line, end to end, or in an array."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from pydantic_core import from_json

from urnlda.contracts import MAX_JSON_DEPTH
from urnlda.errors import InputError
from urnlda.inputs.delimited import text_of
from urnlda.settings import CsvSettings

_RECORDS_PER_CHUNK = 200_000
_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[\s,\ufeff]*")  # Files that were joined may each bring a byte-order mark.
_NEXT_RECORD = re.compile(r"(?<=\})\s*(?=\{)|\Z")  # Within a record, a comma would stand there.


def is_json(head: str) -> bool:
    """Tell whether a file is JSON, by its first line or else its second.

    The first may be cut or be a comment.
    """
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]|\s*\[\s*\]\s*$|.*\n\{ ?"[^\t\n]*\}(\n|$)', head))


def _values(text: str, name: str, line: int) -> list[Any]:
    """Parse the values that stand end to end in some text. A broken one is left as its text."""
    try:
        return [from_json(text)]
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InputError(
                f"The JSON at line {line:,} of {name} is nested more than {MAX_JSON_DEPTH} deep, "
                "which is the limit. Leave that field out of the export."
            ) from None
    values, end = [], 0
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        try:  # It also takes half of a surrogate pair, as cut text leaves.
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict | list):
            end = next(_NEXT_RECORD.finditer(text, start + 1)).end()
            value = text[start:end]
        values.append(value)
    return values


def _records(stream: IO[bytes], name: str, settings: CsvSettings) -> Iterator[Any]:
    text, is_first = text_of(stream, settings), True
    for number, line in enumerate(text, 1):
        if line.isspace():
            continue
        values = _values(line, name, number)
        if is_first and str in map(type, values) and re.match(r"\s*(\[|\{\s*$)", line):
            values = _values(line + text.read(), name, number)
            if str in map(type, values):
                raise InputError(
                    f"{name} is neither one whole JSON array nor a series of whole records. "
                    "Export it again as JSON lines, as `jq -c` writes them."
                )
        is_first = False
        for value in values:
            if isinstance(value, list):
                yield from value
            else:
                yield value


def read_records(stream: IO[bytes], name: str, settings: CsvSettings) -> Iterator[Iterator[Any]]:
    """Yield a file's records in at least one chunk. Each must be used up before the next."""
    records = _records(stream, name, settings)
    yield itertools.islice(records, _RECORDS_PER_CHUNK)
    for first in records:
        yield itertools.chain([first], itertools.islice(records, _RECORDS_PER_CHUNK - 1))
