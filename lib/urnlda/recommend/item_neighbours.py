"""Each item's neighbours, in the graph and by shared users, in the model's ranges of items."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import joined_blocks, sample_of_users, sample_share, training_blocks
from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.blocks import Blocks
from urnlda.graph.matching import Edges, run_starts
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cooccurrence import ItemNeighbours, shared_user_neighbours
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.kernels.users import UserBlock
from urnlda.model.item_blocks import ModelBlocks, partition_by_range, ranges_of
from urnlda.settings import RecommendSettings
from urnlda.values.item_lists import best_of_rows, no_rows, placed_rows, row_sums, take_rows

LEAST_SHARED_USERS = 2  # A pair that only one user has would put that user's basket in the model.
_MOST_COPIES = 8
_TOKENS_WORTH_A_COPY = 300_000

_Found = tuple[Int64Array, ItemNeighbours]


def graph_neighbours(
    edges: Blocks[Edges], tokens: Int64Array, bounds: Int64Array, count: int
) -> Blocks[NeighbourRows]:
    """Find each item's neighbours in the graph.

    An edge counts both ways, or nothing would lead to an item with no events.
    """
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
            yield from ((to, way.take(some)) for to, some in partition_by_range(src, bounds))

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
) -> Blocks[ItemNeighbours]:
    """Run `shared_user_neighbours` on `share` of the users and their `tokens`.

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
            rows = ItemNeighbours._make(take_rows(each, some) for each in found[1])
            yield to, (found[0][some] - bounds[to], rows)

    def gather(index: int, pieces: Iterable[_Found]) -> ItemNeighbours:
        held, size = list(pieces), bounds[index + 1] - bounds[index]
        kinds = ([(places, rows[kind]) for places, rows in held] for kind in range(2))
        return ItemNeighbours._make(placed_rows(NeighbourRows, each, size) for each in kinds)

    return users.exchange(copies, tasks, search).exchange(by_range, len(bounds) - 1, gather)


def as_shares(rows: NeighbourRows, *, sharpened: bool = False) -> NeighbourRows:
    """Scale each item's weights to sum to 1.

    If `sharpened`, they are first raised to the fourth power.
    """
    weights = np.square(np.square(rows.weights.astype(float))) if sharpened else rows.weights
    return rows._replace(weights=(weights / row_sums(rows.starts, weights)).astype(np.float32))


class LinkedItems(NamedTuple):
    """The model's rows, once each item has its neighbours."""

    rows: ModelBlocks  # with both kinds of neighbours
    alike_by_users: Blocks[NeighbourRows]  # from which `similar_items` starts


def with_neighbours(
    items: ModelBlocks,
    corpus: Corpus,
    tokens: Int64Array,
    edges: Blocks[Edges] | None,
    settings: RecommendSettings,
    *,
    is_learnt: bool,
) -> LinkedItems:
    """Give each item its neighbours by shared users and in the graph. `tokens` are by item."""
    (blocks, bounds), total = items, corpus.sizes.total_tokens
    alike = blocks.runner.blocks([no_rows(NeighbourRows, size) for size in np.diff(bounds)])
    if settings.neighbours:
        share = sample_share(total, settings.max_tokens, "recommend.max_tokens")
        count = settings.cooccurrence_count(corpus.sizes.total_items, total, is_learnt=is_learnt)
        users = training_blocks(corpus, with_withheld=True)  # The gate scores topics alone.
        found = cooccurrence_neighbours(
            users, total, share, bounds, (count, 2 * settings.similar), LEAST_SHARED_USERS
        )
        found = found.on(blocks.runner).cached()
        alike = found.map(lambda each: each.similar)
        blocks = blocks.map(
            lambda b, rows: b._replace(cooccurrence=as_shares(rows.neighbours, sharpened=True)),
            found,
        )
    if settings.neighbours and edges is not None:
        near = graph_neighbours(edges, tokens, bounds, settings.neighbours)
        blocks = blocks.map(lambda block, rows: block._replace(graph=rows), near)
    return LinkedItems(ModelBlocks(blocks.cached(), bounds), alike)
