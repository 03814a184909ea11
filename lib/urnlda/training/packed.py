"""Sparse counts as they travel between processes."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from urnlda.kernels import cells
from urnlda.kernels.cells import Cells
from urnlda.kernels.keys import narrow


class PackedCounts(NamedTuple):
    """`Cells` in the fewest bytes: a third of their size, as a rule."""

    first: int
    gaps: np.ndarray
    values: np.ndarray


def pack_counts(table: Cells) -> PackedCounts:
    first = int(table.keys[0]) if len(table.keys) else 0
    return PackedCounts(first, narrow(np.diff(table.keys, prepend=first)), narrow(table.values))


def unpack_counts(packed: PackedCounts) -> Cells:
    keys = np.cumsum(packed.gaps, dtype=np.int64)
    keys += packed.first
    return Cells(keys, packed.values.astype(np.int64))


class Counts:
    """`Cells` that are packed when they are pickled, and unpacked only if they are used."""

    def __init__(self, held: Cells | PackedCounts) -> None:
        self._held = held

    def __reduce__(self) -> Any:
        held = self._held
        return Counts, (held if isinstance(held, PackedCounts) else pack_counts(held),)

    @property
    def cells(self) -> Cells:
        return self._held if isinstance(self._held, Cells) else unpack_counts(self._held)

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(cells.add(self.cells, other.cells))


def total(pieces: Iterable[Counts]) -> Counts:
    return functools.reduce(Counts.__add__, pieces, Counts(cells.no_cells()))
