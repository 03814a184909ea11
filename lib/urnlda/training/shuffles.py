"""Sparse counts through `reduceByKey`, keyed by block of items."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD

from urnlda.kernels import cells
from urnlda.kernels.cells import Cells


class Parcel(NamedTuple):
    """`Cells` in the fewest bytes: a third of their size, as a rule."""

    first: int
    gaps: np.ndarray
    values: np.ndarray


def _narrow(values: np.ndarray) -> np.ndarray:
    if values.min(initial=0) < 0:
        return values
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def wrap(table: Cells) -> Parcel:
    first = int(table.keys[0]) if len(table.keys) else 0
    return Parcel(first, _narrow(np.diff(table.keys, prepend=first)), _narrow(table.values))


def unwrap(parcel: Parcel) -> Cells:
    keys = np.cumsum(parcel.gaps, dtype=np.int64)
    keys += parcel.first
    return Cells(keys, parcel.values.astype(np.int64))


def _add(left: Parcel | Cells, right: Parcel | Cells) -> Cells:
    return cells.add(opened(left), opened(right))


def opened(value: Parcel | Cells) -> Cells:
    return unwrap(value) if isinstance(value, Parcel) else value


def reduce_counts(
    source: "RDD[Any]", parcels: Callable[[Any], Sequence[Parcel]], blocks: int
) -> "RDD[tuple[int, Parcel | Cells]]":
    """Add up each record's `parcels`, one for each block. Block i ends in partition i."""
    keyed: RDD[tuple[int, Parcel | Cells]] = source.flatMap(
        lambda record: enumerate(parcels(record))
    )
    return keyed.reduceByKey(_add, blocks, partitionFunc=int)


def total(held: Iterable[tuple[int, Parcel | Cells]]) -> Cells:
    """The counts in one partition of `reduce_counts`."""
    return functools.reduce(cells.add, (opened(value) for _, value in held), cells.no_cells())
