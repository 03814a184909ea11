"""Rows become blocks of users here, once. Every later step reads these blocks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.dataflow.blocks import Blocks
from urnlda.inputs.events import EventRows, Events, Totals
from urnlda.inputs.faults import Ids
from urnlda.kernels.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt64Array,
)
from urnlda.kernels.keys import group_sums, grouped, grouped_twice, narrow, starts_of
from urnlda.model.amounts import AMOUNT_BITS, AMOUNT_UNIT, PairRows, ages_by_user, pair_amounts
from urnlda.model.days import PairDays, local_days
from urnlda.model.ids import TEXT, hashes
from urnlda.model.times import MICROS_PER_DAY, NO_TIME
from urnlda.settings import EventSettings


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
    tokens: np.ndarray | None = None  # (pairs,) from `tokens.with_tokens`
    is_drawn: BoolArray | None = None  # (pairs,) for the gate, from the same

    @property
    def amounts(self) -> Int64Array:
        """(pairs,) in AMOUNT_UNIT. It is 0 for an item that the user disliked or returned."""
        whole, rest = self.amount_parts
        return whole.astype(np.int64) << AMOUNT_BITS | rest


class Decay(NamedTuple):
    """The moment that ages count from, in microseconds."""

    end: int | None
    is_by_user: bool = False  # for a user with a later event, it is that
    cut: int | None = None  # the last day before those that the ranking is learnt on


class _Piece(NamedTuple):
    """One chunk's rows for one block. Ids are whole numbers where they can be, and else text."""

    users: pa.Array
    items: pa.Array
    is_counted: BoolArray
    weights: Float64Array | None
    micros: Int64Array | None
    type_weights: Float64Array | None


def sum_pairs(events: Events, settings: EventSettings, decay: Decay, count: int) -> Blocks[Pairs]:
    """Deal the rows to `count` blocks by their user, and sum them for each user and item."""
    kinds = [events.totals.tally.id_type(name) for name in ("user_id", "item_id")]

    def deal(chunk: tuple[EventRows, Totals]) -> Iterator[tuple[int, _Piece]]:
        return _dealt(chunk[0], kinds, count)

    return events.chunks.exchange(deal, count, lambda _, got: _summed(got, settings, decay))


def _dealt(rows: EventRows, kinds: list[pa.DataType], count: int) -> Iterator[tuple[int, _Piece]]:
    def compact(ids: Ids, kind: pa.DataType) -> pa.Array:
        return ids.values.cast(kind) if pa.types.is_integer(kind) else ids.keys

    if not len(rows.is_counted):
        return
    users, items = map(compact, (rows.users, rows.items), kinds)
    owner = (hashes(rows.users.keys) % np.uint64(count)).astype(np.int32)
    starts, order = grouped(owner[rows.users.codes], count)
    for block in np.flatnonzero(np.diff(starts)).tolist():
        own = order[starts[block] : starts[block + 1]]
        item = rows.items.codes[own]
        piece = _Piece(
            users.take(rows.users.codes[own]),
            items.take(pa.array(item, mask=item < 0)),
            rows.is_counted[own],
            None if rows.weights is None else rows.weights[own],
            None if rows.micros is None else rows.micros[own],
            None if rows.type_weights is None else rows.type_weights[own],
        )
        yield block, piece


def _by_hash(pieces: tuple[pa.Array, ...]) -> tuple[pa.Array, UInt64Array, Int32Array]:
    """The distinct ids as text, their hashes, and each row's place. A null comes after all."""
    distinct = pa.concat_arrays(pieces).dictionary_encode()
    keys = distinct.dictionary.cast(TEXT)
    hashed = hashes(keys)
    order, place = np.argsort(hashed), np.full(len(keys) + 1, len(keys), np.int32)
    place[order] = np.arange(len(keys))
    return keys.take(order), hashed[order], place[distinct.indices.fill_null(-1).to_numpy()]


def _summed(pieces: Iterable[_Piece], settings: EventSettings, decay: Decay) -> Pairs:
    none = _Piece(pa.array([], TEXT), pa.array([], TEXT), np.zeros(0, bool), None, None, None)
    user_ids, item_ids, *others = zip(*(list(pieces) or [none]), strict=True)
    (user_keys, user_hashes, user), (item_keys, _, item) = _by_hash(user_ids), _by_hash(item_ids)
    starts, order = grouped_twice(user, len(user_keys), item, len(item_keys) + 1)
    item = item[order]
    is_counted, weights, micros, type_weights = (
        None if each[0] is None else np.concatenate(each)[order] for each in others
    )
    assert is_counted is not None
    ages = None
    if micros is not None and decay.end is not None and settings.half_life_days:
        ages = decay.end - micros
        if decay.is_by_user:
            ages = ages_by_user(micros, is_counted, starts, decay.end)

    is_first = np.diff(item, prepend=-1) != 0
    is_first[starts[:-1]] = True
    firsts = np.append(np.flatnonzero(is_first), len(item))
    rows, items = PairRows(firsts, weights, ages, type_weights), item[firsts[:-1]]
    amounts, has_item = pair_amounts(rows, settings), items < len(item_keys)
    is_taken = is_counted if weights is None else weights > 0
    earlier = _earlier_amounts(rows, micros, settings, decay)
    return Pairs(
        user_keys,
        user_hashes,
        item_keys,
        starts_of(group_sums(has_item, np.searchsorted(firsts, starts))),
        items[has_item],
        narrow(group_sums(is_counted, firsts)[has_item]),
        (narrow(amounts[has_item] >> AMOUNT_BITS), narrow(amounts[has_item] & AMOUNT_UNIT - 1)),
        PairDays.of(firsts, micros, is_taken, settings.timezone).take(np.flatnonzero(has_item)),
        None if earlier is None else earlier[has_item],
    )


def _earlier_amounts(
    rows: PairRows, micros: Int64Array | None, settings: EventSettings, decay: Decay
) -> Float32Array | None:
    """What came after the cut must not show in an amount, or the ranking would learn to read it."""
    is_plain = settings.repeats == "binary" and not (settings.half_life_days or settings.types)
    if micros is None or decay.cut is None or is_plain:
        return None
    days = local_days(np.where(micros == NO_TIME, 0, micros), settings.timezone)
    weights = np.where(days <= decay.cut, 1.0 if rows.weights is None else rows.weights, 0.0)
    ages = None if rows.ages is None else (decay.cut + 1) * MICROS_PER_DAY - micros
    amounts = pair_amounts(rows._replace(weights=weights, ages=ages), settings)
    return (amounts / AMOUNT_UNIT).astype(np.float32)
