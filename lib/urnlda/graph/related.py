"""Each item's neighbours, in the graph and by shared users, in the model's ranges of items."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from urnlda.corpus.numbered import joined_blocks, sample_of_users
from urnlda.dataflow.blocks import Blocks
from urnlda.graph.matching import Edges, run_starts
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cooccurrence import Shared, shared_user_neighbours
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.kernels.users import UserBlock
from urnlda.model.item_blocks import deal_to_ranges, ranges_of
from urnlda.model.rows import best_of_rows, placed_rows, row_sums, take_rows

LEAST_SHARED_USERS = 2  # A pair that only one user has would put that user's basket in the model.
_MOST_COPIES = 8
_TOKENS_WORTH_A_COPY = 300_000

_Found = tuple[Int64Array, Shared]


def graph_neighbours(
    edges: Blocks[Edges], tokens: Int64Array, bounds: Int64Array, count: int
) -> Blocks[NeighbourRows]:
    """An edge counts both ways, or nothing would lead to an item with no events."""
    shared = edges.runner.share(tokens)

    def both_ways(own: Edges) -> Iterator[tuple[int, Edges]]:
        firsts = run_starts(own.src, own.graph)
        most = np.repeat(
            np.maximum.reduceat(own.weight, firsts), np.diff(firsts, append=len(own.src))
        )
        for src, dst in ((own.src, own.dst), (own.dst, own.src)):
            pull = (own.weight / most) ** 2 * np.sqrt(shared.value[dst].clip(1))
            way = Edges(
                np.zeros(len(src), np.int8), src.astype(np.int32), dst.astype(np.int32), pull
            )
            yield from ((to, way.take(some)) for to, some in deal_to_ranges(src, bounds))

    def best(index: int, pieces: Iterable[Edges]) -> NeighbourRows:
        _, src, dst, pull = Edges.joined(pieces).distinct()
        first, end = bounds[index : index + 2]
        return best_of_rows(NeighbourRows, src - first, dst, pull.clip(1e-300), end - first, count)

    return edges.exchange(both_ways, len(bounds) - 1, best)


def cooccurrence_neighbours(
    users: Blocks[UserBlock],
    tokens: int,
    share: float,
    bounds: Int64Array,
    counts: tuple[int, int],
    least: int,
) -> Blocks[Shared]:
    """As `shared_user_neighbours` finds them, among `share` of the users and their `tokens`.

    `counts` are of each item's neighbours and similar items. Each task gets that whole sample, and
    searches for its share of the items.
    """
    tasks = min(users.runner.cores, _MOST_COPIES, math.ceil(tokens * share / _TOKENS_WORTH_A_COPY))

    def copies(block: UserBlock) -> Iterator[tuple[int, UserBlock]]:
        sample = sample_of_users(block, share, once_each=True)
        return ((task, sample) for task in range(tasks))

    def search(task: int, pieces: Iterable[UserBlock]) -> _Found:
        sample = joined_blocks(pieces)
        wanted = np.arange(task, len(sample.items), tasks)
        found = shared_user_neighbours(sample, wanted, counts[0], least, counts[1])
        return sample.items[wanted].astype(np.int64), found

    def by_range(found: _Found) -> Iterator[tuple[int, _Found]]:
        for to, some in ranges_of(found[0], bounds):
            rows = Shared._make(take_rows(each, some) for each in found[1])
            yield to, (found[0][some] - bounds[to], rows)

    def gather(index: int, pieces: Iterable[_Found]) -> Shared:
        held, size = list(pieces), bounds[index + 1] - bounds[index]
        kinds = ([(places, rows[kind]) for places, rows in held] for kind in range(2))
        return Shared._make(placed_rows(NeighbourRows, each, size) for each in kinds)

    return users.exchange(copies, tasks, search).exchange(by_range, len(bounds) - 1, gather)


def as_shares(rows: NeighbourRows, *, sharpened: bool = False) -> NeighbourRows:
    """Each item's weights sum to 1. If `sharpened`, they are first raised to the fourth power."""
    weights = np.square(np.square(rows.weights.astype(float))) if sharpened else rows.weights
    return rows._replace(weights=(weights / row_sums(rows.starts, weights)).astype(np.float32))
