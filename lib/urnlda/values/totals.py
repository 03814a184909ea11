"""What chunks of a table have found, in forms that add up in any order."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from urnlda.dataflow.blocks import add_totals


def added(left: Any, right: Any) -> Any:
    """Add two totals. Dicts add key by key, sets and Arrow arrays unite, and None adds nothing."""
    if left is None or right is None or isinstance(left, Counter):
        return add_totals(left, right)
    if isinstance(left, dict):
        return {key: added(left.get(key), right.get(key)) for key in left | right}
    if isinstance(left, pa.Array):
        return pa.concat_arrays([left, right]).unique()
    return left | right if isinstance(left, set) else left + right


class Totals:
    """The base of a dataclass whose fields are each `added`."""

    def __add__(self, other: Self) -> Self:
        return type(self)(**added(vars(self), vars(other)))


@dataclass
class Groups:
    """A table with one row for each value of its keys, which are the columns not in `ways`."""

    table: pa.Table
    ways: dict[str, str]  # how each other column adds up: "sum", "min" or "max"

    @classmethod
    def of(cls, rows: pa.Table, /, **ways: str) -> Self:
        keys = [name for name in rows.column_names if name not in ways]
        table = rows.group_by(keys, use_threads=False).aggregate(list(ways.items()))
        # Its chunks share their buffers, which a pickle would repeat for each.
        return cls(table.rename_columns([*keys, *ways]).combine_chunks(), ways)

    def __add__(self, other: Self) -> Self:
        return self.of(pa.concat_tables([self.table, other.table]), **self.ways)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column].to_numpy()
