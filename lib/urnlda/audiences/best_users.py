"""Each audience's best users, chosen in the tasks and gathered by a shuffle on the audience."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.dataflow.blocks import Block, Blocks
from urnlda.kernels.arrays import BoolArray, Float64Array
from urnlda.kernels.keys import grouped

_ROWS_PER_TASK = 2_000_000
_ORDER = [("audience", "ascending"), ("score", "descending"), ("user_id", "ascending")]


class Contestants(NamedTuple):
    """Some users' scores. A user whose score is negative is not chosen."""

    ids: pa.Array  # (users,)
    scores: Float64Array  # (users, audiences)
    marks: BoolArray | None = None  # (users, audiences) which come back as the column `mark`


class Quota(NamedTuple):
    """How many users are wanted."""

    audiences: int
    size: int  # of each, and no more than there are users
    user_type: pa.DataType

    def no_rows(self) -> pa.Table:
        kinds = {"audience": pa.int32(), "score": pa.float64(), "user_id": self.user_type}
        return pa.schema({**kinds, "mark": pa.bool_()}).empty_table()


def best_users(
    blocks: Blocks[Block], scored: Callable[[Block], Iterable[Contestants]], quota: Quota
) -> Blocks[pa.Table]:
    """Return blocks of `audience, score, user_id, mark`, by audience and from its best user."""
    count = min(math.ceil(quota.audiences * quota.size / _ROWS_PER_TASK), quota.audiences)

    def split(block: Block) -> Iterator[tuple[int, pa.Table]]:
        for rows in _finalists(scored(block), quota):
            starts, order = grouped(rows["audience"].to_numpy() % np.int32(count), count)
            for to in np.flatnonzero(np.diff(starts)).tolist():
                yield to, rows.take(order[starts[to] : starts[to + 1]])

    def merge(_: int, pieces: Iterable[pa.Table]) -> pa.Table:
        held = quota.no_rows()
        for piece in pieces:
            held = pa.concat_tables([held, piece])
            if len(held) > 2 * (_ROWS_PER_TASK + quota.size):
                held = _best(held, quota.size)
        return _best(held, quota.size)

    return blocks.exchange(split, count, merge)


def ranks(rows: pa.Table) -> np.ndarray:
    """Return the rank from 1, within its audience, of each row that `best_users` gave."""
    audience = rows["audience"].to_numpy()
    return np.arange(1, len(audience) + 1) - np.searchsorted(audience, audience)


def _best(rows: pa.Table, size: int) -> pa.Table:
    rows = rows.combine_chunks().sort_by(_ORDER)
    return rows.filter(pa.array(ranks(rows) <= size))


def _finalists(slices: Iterable[Contestants], quota: Quota) -> Iterator[pa.Table]:
    """Give the rows of one block that may be among the best, and never hold many of them."""
    held, size = quota.no_rows(), quota.size
    least = np.zeros(quota.audiences)  # `size` users of this block are known to reach it
    for ids, scores, marks in slices:
        if len(ids) > size:
            least = np.maximum(least, np.partition(scores, -size, axis=0)[-size])
        user, audience = np.nonzero(scores >= least)
        marked = np.zeros(len(user), bool) if marks is None else marks[user, audience]
        columns = [audience.astype(np.int32), scores[user, audience], ids.take(user), marked]
        held = pa.concat_tables([held, pa.table(columns, held.schema.names)])
        if len(held) > _ROWS_PER_TASK:
            held = _best(held, size)
            last = held.filter(pa.array(ranks(held) == size))
            np.maximum.at(least, last["audience"].to_numpy(), last["score"].to_numpy())
            if len(held) > _ROWS_PER_TASK // 2:
                yield held
                held = quota.no_rows()
    yield _best(held, size)
