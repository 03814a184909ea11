"""Rows become blocks of users here, once. Every later step reads these blocks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.dataflow.blocks import Blocks
from urnlda.inputs.events import EventRows, Events
from urnlda.inputs.faults import Ids
from urnlda.kernels.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt64Array,
)
from urnlda.kernels.keys import grouped, grouped_twice, narrow
from urnlda.settings import EventSettings, Settings
from urnlda.stored.summary import Summary
from urnlda.values.days import PairDays
from urnlda.values.ids import TEXT, hashes
from urnlda.values.pair_sums import AMOUNT_BITS, AMOUNT_UNIT, Decay, EventColumns, sum_events
from urnlda.values.times import to_micros


class Pairs(NamedTuple):
    """Some users, and each item in their logs. Both are in the order of their hashes."""

    user_keys: pa.Array  # (users,) each id's text
    user_hashes: UInt64Array  # (users,)
    item_keys: pa.Array  # (distinct items,)
    starts: Int64Array  # (users + 1,) where each user's pairs begin
    items: Int32Array  # (pairs,) into `item_keys`
    rows: np.ndarray  # (pairs,) how many rows were counted
    amount_parts: tuple[np.ndarray, np.ndarray]  # `amounts`, as whole tokens and the rest
    days: PairDays
    earlier: Float32Array | None  # (pairs,) the amounts as of `Decay.cut`, unless all are 1
    values: Float64Array | None  # (pairs,) revenue
    is_disliked: BoolArray  # (pairs,)
    tokens: np.ndarray | None = None  # (pairs,) from `tokens.with_tokens`
    is_drawn: BoolArray | None = None  # (pairs,) for the gate, from the same

    @property
    def amounts(self) -> Int64Array:
        """(pairs,) in AMOUNT_UNIT. It is 0 for an item that the user disliked or returned."""
        whole, rest = self.amount_parts
        return whole.astype(np.int64) << AMOUNT_BITS | rest


class _EventPiece(NamedTuple):
    """One chunk's rows for one block. Ids are whole numbers where they can be, and else text."""

    users: pa.Array
    items: pa.Array
    events: EventColumns


def sum_pairs(events: Events, decay: Decay, count: int) -> Blocks[Pairs]:
    """Partition the rows into `count` blocks by user, and sum them for each user and item."""
    kinds = [events.totals.tally.id_type(name) for name in ("user_id", "item_id")]
    settings = events.as_read
    return events.chunks.exchange(
        lambda chunk: _partitioned(chunk[0], kinds, count),
        count,
        lambda _, got: _summed(got, settings, decay),
    )


def _partitioned(
    rows: EventRows, kinds: list[pa.DataType], count: int
) -> Iterator[tuple[int, _EventPiece]]:
    def compact(ids: Ids, kind: pa.DataType) -> pa.Array:
        return ids.values.cast(kind) if pa.types.is_integer(kind) else ids.keys

    if not len(rows.users.codes):
        return
    users, items = map(compact, (rows.users, rows.items), kinds)
    owner = (hashes(rows.users.keys) % np.uint64(count)).astype(np.int32)
    starts, order = grouped(owner[rows.users.codes], count)
    for block in np.flatnonzero(np.diff(starts)).tolist():
        own = order[starts[block] : starts[block + 1]]
        user, item = rows.users.codes[own], rows.items.codes[own]
        item = pa.array(item, mask=item < 0)
        yield block, _EventPiece(users.take(user), items.take(item), rows.columns.take(own))


def _by_hash(pieces: tuple[pa.Array, ...]) -> tuple[pa.Array, UInt64Array, Int32Array]:
    """Return the distinct ids as text, their hashes, and each row's place.

    A null comes after all.
    """
    distinct = pa.concat_arrays(pieces).dictionary_encode()
    keys = distinct.dictionary.cast(TEXT)
    hashed = hashes(keys)
    order, place = np.argsort(hashed), np.full(len(keys) + 1, len(keys), np.int32)
    place[order] = np.arange(len(keys))
    return keys.take(order), hashed[order], place[distinct.indices.fill_null(-1).to_numpy()]


def _summed(pieces: Iterable[_EventPiece], settings: EventSettings, decay: Decay) -> Pairs:
    no_ids, no_events = pa.array([], TEXT), EventColumns(np.zeros(0, bool), None, None, None)
    user_ids, item_ids, parts = zip(
        *(list(pieces) or [_EventPiece(no_ids, no_ids, no_events)]), strict=True
    )
    (user_keys, user_hashes, user), (item_keys, _, item) = _by_hash(user_ids), _by_hash(item_ids)
    starts, order = grouped_twice(user, len(user_keys), item, len(item_keys) + 1)
    item[item == len(item_keys)] = -1
    events = EventColumns._make(
        None if each[0] is None else np.concatenate(each)[order]
        for each in zip(*parts, strict=True)
    )
    sums = sum_events(starts, item[order], events, settings, decay)._asdict()
    amounts, sums["rows"] = sums.pop("amounts"), narrow(sums["rows"])
    amount_parts = narrow(amounts >> AMOUNT_BITS), narrow(amounts & AMOUNT_UNIT - 1)
    return Pairs(user_keys, user_hashes, item_keys, amount_parts=amount_parts, **sums)


def decay_of(events: Events, settings: Settings, model: Summary | None = None) -> Decay:
    """Choose the moment that ages count from. With a `model`, no user's rows age another's."""
    if until := settings.events.until:
        return Decay(to_micros(settings.events.instant(until)))
    if model and model.end:
        return Decay(to_micros(model.end), is_by_user=True)
    return Decay(events.totals.timeline.end())
