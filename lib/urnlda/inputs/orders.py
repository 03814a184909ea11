"""The rows of one order share the user, time and event type that any of them gives."""

import math
import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.engine import rows_per_chunk
from urnlda.inputs.baskets import lists_as_rows
from urnlda.inputs.faults import FAULT, Origin, Rows, as_mask, read_ids
from urnlda.inputs.sources import Source
from urnlda.kernels.arrays import BoolArray, Int64Array
from urnlda.kernels.keys import grouped
from urnlda.settings import EventSettings
from urnlda.values.ids import TEXT, common_type, hashes, id_texts, typed_ids
from urnlda.values.times import NO_TIME, is_blank, read_times

FILLED, IN_CONFLICT = "_filled", "_in_conflict"
"""Columns that mark each row that took a value, and one row of each order whose rows disagree."""

_SHARED = ("user_id", "time", "type")
_NO_RANK = np.iinfo(np.int64).max


@contextmanager
def with_orders_filled(source: Source, settings: EventSettings) -> Iterator[Source]:
    """Shuffle the rows by order, and fill each one's blanks from the other rows of its order.

    The chunks are to be read before the context ends. A log with no order column is left as it is.
    """
    if "order" not in source.columns:
        yield source
        return
    origin = source.origin
    chunks = source.scan(lambda rows: _keyed(lists_as_rows(rows), origin)).cached()
    count = math.ceil(chunks.map(len).reduce(operator.add) / rows_per_chunk(chunks.runner))
    if count:
        blocks = chunks.exchange(
            lambda chunk: _by_order(chunk, count), count, lambda _, got: _filled(got, settings)
        )
        source = source._replace(chunks=blocks.flat_map(iter))
    yield source
    chunks.release()


def _keyed(rows: Rows, origin: Origin) -> pa.Table:
    """Put each order's id as text. A row with a fault belongs to no order."""
    for name in rows.keys() & {"user_id", "type"}:  # This refuses a struct.
        read_ids(rows[name][:0], name, origin)
    orders = read_ids(rows["order"], "order", origin).texts()
    if FAULT in rows:
        orders = pc.if_else(rows[FAULT].is_valid(), None, orders)
    return pa.table(rows | {"order": orders})


def _by_order(chunk: pa.Table, count: int) -> Iterator[tuple[int, pa.Table]]:
    keys = chunk["order"].combine_chunks()
    spread = np.where(as_mask(keys.is_valid()), hashes(keys), np.arange(len(keys), dtype=np.uint64))
    starts, order = grouped(spread % np.uint64(count), count)
    for block in np.flatnonzero(np.diff(starts)).tolist():
        yield block, chunk.take(order[starts[block] : starts[block + 1]])


def _filled(pieces: Iterable[pa.Table], settings: EventSettings) -> list[pa.Table]:
    """Fill the blanks in some whole orders. Pieces whose columns differ in type stay apart."""
    alike: dict[pa.Schema, list[pa.Table]] = {}
    for piece in pieces:
        alike.setdefault(piece.schema, []).append(piece)
    if not (tables := [pa.concat_tables(each) for each in alike.values()]):
        return []
    distinct = _joined(tables, "order").dictionary_encode()
    count = len(distinct.dictionary)
    orders = distinct.indices.fill_null(count).to_numpy()
    is_filled, in_conflict, shared = np.zeros(len(orders), bool), np.zeros(len(orders), bool), {}
    conflicts = np.zeros(count + 1, bool)
    for name in (each for each in _SHARED if each in tables[0].column_names):
        cells = _joined(tables, name)
        ranks = np.where(orders < count, _ranks(cells, name, settings), _NO_RANK)
        givers, disagrees = _givers(orders, ranks, count + 1)
        takes = is_blank(cells) & (givers[orders] >= 0)
        shared[name] = cells.take(np.where(takes, givers[orders], np.arange(len(orders))))
        is_filled |= takes
        conflicts |= disagrees
    in_conflict[np.unique(orders, return_index=True)[1][conflicts[: orders.max() + 1]]] = True
    shared |= {FILLED: pa.array(is_filled), IN_CONFLICT: pa.array(in_conflict)}
    filled, start = [], 0
    for table in tables:
        own = {name: cells.slice(start, len(table)) for name, cells in shared.items()}
        filled.append(pa.table({name: table[name] for name in table.column_names} | own))
        start += len(table)
    return filled


def _joined(tables: list[pa.Table], name: str) -> pa.Array:
    """Return one column of all the tables, in a type that holds the values of each."""
    parts = [table[name].combine_chunks() for table in tables]
    kinds = {part.type for part in parts} - {pa.null()}
    if any(map(pa.types.is_nested, kinds)):  # A struct is no time.
        return pa.nulls(sum(map(len, parts)), TEXT)
    kind = common_type(kinds)
    return pa.concat_arrays(
        [part if part.type == kind else typed_ids(id_texts(part), kind) for part in parts]
    )


def _ranks(cells: pa.Array, name: str, settings: EventSettings) -> Int64Array:
    """Number the values, times from the earliest and others by their text."""
    if name == "time":
        micros = read_times(cells, settings).micros
        return np.where(micros == NO_TIME, _NO_RANK, micros)
    distinct = cells.dictionary_encode(null_encoding="encode")
    texts = id_texts(distinct.dictionary)
    if name == "type":
        texts = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    ranks = pc.rank(texts, tiebreaker="dense").to_numpy().astype(np.int64)
    return np.where(as_mask(texts.is_valid()), ranks, _NO_RANK)[distinct.indices.to_numpy()]


def _givers(orders: np.ndarray, ranks: Int64Array, count: int) -> tuple[Int64Array, BoolArray]:
    """Return for each order a row of its lowest rank, or -1, and whether it has another rank."""
    lowest, givers, disagrees = np.full(count, _NO_RANK), np.full(count, -1), np.zeros(count, bool)
    np.minimum.at(lowest, orders, ranks)
    is_given, is_lowest = ranks != _NO_RANK, ranks == lowest[orders]
    givers[orders[is_given & is_lowest]] = np.flatnonzero(is_given & is_lowest)
    disagrees[orders[is_given & ~is_lowest]] = True
    return givers, disagrees
