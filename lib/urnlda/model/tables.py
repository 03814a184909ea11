"""Columns of arrays as a table of the published contract."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from urnlda.contracts import ID, TABLES

_TYPES = {
    "int": pa.int32(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "string": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}


def labels(names: Sequence[str], chosen: np.ndarray) -> pa.Array:
    """`names[chosen]`, with no copy of the text for each row."""
    return pa.DictionaryArray.from_arrays(chosen.astype(np.int8), list(names))


def published_table(name: str, run_id: str, columns: Mapping[str, Any]) -> pa.Table:
    """The contract's columns, in its order and of its types."""

    def typed(values: Any, kind: str) -> pa.Array:
        return (
            values if kind == ID or isinstance(values, pa.Array) else pa.array(values, _TYPES[kind])
        )

    size = len(next(iter(columns.values())))
    stamped = {**columns, "run_id": labels([run_id], np.zeros(size, np.int8))}
    return pa.table({each.name: typed(stamped[each.name], each.type) for each in TABLES[name]})
