"""Sparse counts as they travel between processes."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from urnlda.kernels import cells
from urnlda.kernels.cells import Cells
from urnlda.kernels.keys import narrow, starts_of

_FEW_TERMS, _MOST_TERMS = 4, 64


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


def _unpacked(held: Cells | PackedCounts) -> Cells:
    return held if isinstance(held, Cells) else unpack_counts(held)


def _as_runs(terms: list[Cells | PackedCounts]) -> cells.Runs:
    packed = (pack_counts(each) if isinstance(each, Cells) else each for each in terms)
    firsts, gaps, values = zip(*packed, strict=True)
    none = np.empty(0, np.uint32)  # So that the kernel is compiled for few types.
    starts = starts_of(np.array(list(map(len, gaps))))
    joined = (np.concatenate([none, *each]) for each in (gaps, values))
    return cells.Runs(starts, np.array(firsts, np.int64), *joined)


class Counts:
    """`Cells` that are packed when they are pickled, and unpacked only while they are used.

    A sum keeps its terms apart until it has many. Adding each of many small tables to one large
    one would copy the large one every time.
    """

    def __init__(self, *terms: Cells | PackedCounts) -> None:
        self._terms = terms

    def __reduce__(self) -> Any:
        return Counts, self.packed()._terms

    def packed(self) -> "Counts":
        is_packed = len(self._terms) == 1 and isinstance(self._terms[0], PackedCounts)
        return self if is_packed else Counts(pack_counts(self.cells))

    def summed(self) -> "Counts":
        return self if len(self._terms) == 1 else Counts(self.cells)

    @property
    def cells(self) -> Cells:
        terms = [each for each in self._terms if len(each.values)]
        if len(terms) > _FEW_TERMS:
            return cells.add_runs(_as_runs(terms))
        return functools.reduce(cells.add, map(_unpacked, reversed(terms)), cells.no_cells())

    def __add__(self, other: "Counts") -> "Counts":
        both = Counts(*self._terms, *other._terms)
        return both.packed() if len(both._terms) > _MOST_TERMS else both


def total(pieces: Iterable[Counts]) -> Counts:
    return functools.reduce(Counts.__add__, pieces, Counts())
