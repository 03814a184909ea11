"""A sparse items x topics table of whole numbers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import Int64Array, UInt16Array, UInt32Array
from urnlda.kernels.jit import hot_kernel, kernel

TOPIC_BITS = 16
TOPIC_MASK = (1 << TOPIC_BITS) - 1
FIXED_POINT = 1 << 20
"""Fractions are summed as whole multiples of 1 / FIXED_POINT, so that order cannot matter."""
SUM_UNIT = 1 << 10
"""What one token adds to the sums of the averaged sweeps, in one of them."""


class Cells(NamedTuple):
    """The non-zero cells, by item and then by topic."""

    keys: Int64Array  # (cells,) item << TOPIC_BITS | topic, rising
    values: Int64Array  # (cells,)


def no_cells() -> Cells:
    return Cells(np.empty(0, np.int64), np.empty(0, np.int64))


def items_of(keys: Int64Array) -> Int64Array:
    return keys >> TOPIC_BITS


def topics_of(keys: Int64Array) -> Int64Array:
    return keys & TOPIC_MASK


def row_starts(keys: Int64Array, items: Int64Array) -> Int64Array:
    """Where each of the rising `items` begins, or would begin, in `keys`."""
    return np.searchsorted(keys, items << TOPIC_BITS)


def split(cells: Cells, bounds: Int64Array) -> list[Cells]:
    """One table for each range of items [bounds[i], bounds[i + 1])."""
    at = row_starts(cells.keys, bounds)
    return [Cells(cells.keys[a:b], cells.values[a:b]) for a, b in pairwise(at)]


def join(pieces: Sequence[Cells]) -> Cells:
    """The reverse of `split`."""
    return Cells(*(np.concatenate(column) for column in zip(*pieces, strict=True)))


def add(left: Cells, right: Cells) -> Cells:
    """The sum of two tables."""
    if not len(left.keys) or not len(right.keys):
        return left if len(left.keys) else right
    keys, values = (np.empty(len(left.keys) + len(right.keys), np.int64) for _ in range(2))
    size = _merge(left, right, keys, values)
    return Cells(keys[:size], values[:size])


@hot_kernel
def _merge(left: Cells, right: Cells, keys: Int64Array, values: Int64Array) -> int:
    i = j = size = np.uint64(0)
    while i < len(left.keys) and j < len(right.keys):
        # No branch on which side is next: it would be mispredicted half the time.
        from_left, from_right = left.keys[i] <= right.keys[j], right.keys[j] <= left.keys[i]
        keys[size] = min(left.keys[i], right.keys[j])
        values[size] = left.values[i] * from_left + right.values[j] * from_right
        i += np.uint64(from_left)
        j += np.uint64(from_right)
        size += np.uint64(1)
    rest, first = (left, np.int64(i)) if i < len(left.keys) else (right, np.int64(j))
    end = np.int64(size)
    for at in range(first, len(rest.keys)):
        keys[end], values[end] = rest.keys[at], rest.values[at]
        end += 1
    return int(end)


@kernel
def prune(cells: Cells, floor: int) -> Cells:
    """The cells that reach `floor`, and each item's largest, so that no item is left with none."""
    keys, values = np.empty_like(cells.keys), np.empty_like(cells.values)
    size = at = 0
    while at < len(keys):
        item, largest, before = cells.keys[at] >> TOPIC_BITS, at, size
        while at < len(keys) and cells.keys[at] >> TOPIC_BITS == item:
            keys[size], values[size] = cells.keys[at], cells.values[at]
            size += cells.values[at] >= floor
            largest = at if cells.values[at] > cells.values[largest] else largest
            at += 1
        if size == before:
            keys[size], values[size] = cells.keys[largest], cells.values[largest]
            size += 1
    return Cells(keys[:size].copy(), values[:size].copy())


@kernel
def topic_totals(cells: Cells, topics: int) -> Int64Array:
    totals = np.zeros(topics, np.int64)
    for at in range(len(cells.keys)):
        totals[cells.keys[at] & TOPIC_MASK] += cells.values[at]
    return totals


def tally(keys: Int64Array) -> Cells:
    """How often each key occurs."""
    keys, counts = np.unique(keys, return_counts=True)
    return Cells(keys, counts)


def count_tokens(rows: UInt32Array, z: UInt16Array, items: UInt32Array, topics: int) -> Cells:
    """n, for tokens of the items `items[rows]`, where `items` rises."""
    bits = (topics - 1).bit_length()
    # numpy sorts with vector instructions, and 32-bit keys twice as fast as 64-bit ones.
    narrow = len(items) << bits <= 1 << 32
    packed = np.left_shift(rows, bits, dtype=np.uint32 if narrow else np.int64)
    packed |= z
    packed.sort()
    size = np.count_nonzero(packed[1:] != packed[:-1]) + (len(packed) > 0)
    cells = Cells(np.empty(size, np.int64), np.empty(size, np.int64))
    _runs(packed, bits, items, cells)
    return cells


@hot_kernel
def _runs(packed: UInt32Array | Int64Array, bits: int, items: UInt32Array, out: Cells) -> None:
    run = np.uint64(0)
    for at in range(len(packed)):
        run += np.uint64(at > 0 and packed[at] != packed[at - 1])
        out.keys[run], out.values[run] = packed[at], at + 1
    before = 0
    for at in range(len(out.keys)):
        key, end = out.keys[at], out.values[at]
        out.keys[at] = (np.int64(items[key >> bits]) << TOPIC_BITS) | (key & ((1 << bits) - 1))
        out.values[at], before = end - before, end


@kernel
def select_rows(keys: Int64Array, items: UInt32Array, first: int) -> tuple[Int64Array, Int64Array]:
    """The rising `items`' cells: their places, and keys that number those items from `first`."""
    places, renumbered = np.empty_like(keys), np.empty_like(keys)
    size = row = 0
    for at in range(len(keys)):
        item = keys[at] >> TOPIC_BITS
        while row < len(items) and items[row] < item:
            row += 1
        if row < len(items) and items[row] == item:
            places[size] = at
            renumbered[size] = ((first + row) << TOPIC_BITS) | (keys[at] & TOPIC_MASK)
            size += 1
    return places[:size].copy(), renumbered[:size].copy()
