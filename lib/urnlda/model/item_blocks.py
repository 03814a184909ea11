"""A model's large part, in ranges of items, and the rows of it that a block of users needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from urnlda.dataflow.blocks import Block, Blocks
from urnlda.kernels.arrays import Float32Array, Float64Array, Int64Array
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.keys import grouped, starts_of
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.values.item_lists import as_lists, join_rows, no_rows, rows_from_lists, take_rows

LIST_COLUMNS = (
    *("topics", "counts"),
    *("graph_items", "graph_weights"),
    *("cooccurrence_items", "cooccurrence_weights"),
)
"""Of `_model/items`, two for each field of `ModelRows` after the first."""
SIMILAR_COLUMNS = "similar_items", "similar_weights"


ItemFacts = Mapping[str, Float32Array]
"""What a learnt ranking knows of each item, by name. Popularity comes first."""

NO_FACTS: ItemFacts = {}


class ModelRows(NamedTuple):
    """What a model has for some items."""

    items: Int64Array  # (rows,) rising
    topics: ItemRows
    graph: NeighbourRows
    cooccurrence: NeighbourRows

    @classmethod
    def of_topics(cls, items: Int64Array, topics: ItemRows) -> "ModelRows":
        return cls(items, topics, *(no_rows(NeighbourRows, len(items)) for _ in range(2)))

    @classmethod
    def from_table(cls, table: pa.Table) -> "ModelRows":
        """Read rows from the columns `item` and LIST_COLUMNS, or the first two of those.

        The items stay in their order.
        """
        items = table["item"].to_numpy().astype(np.int64)
        topics, counts, *others = (
            table[name] for name in LIST_COLUMNS if name in table.column_names
        )
        rows = rows_from_lists(ItemRows, topics, counts)
        if not others:
            return cls.of_topics(items, rows)
        return cls(
            items, rows, *(rows_from_lists(NeighbourRows, *others[at : at + 2]) for at in (0, 2))
        )

    def list_columns(self) -> dict[str, pa.Array]:
        lists = *as_lists(self.topics), *as_lists(self.graph), *as_lists(self.cooccurrence)
        return dict(zip(LIST_COLUMNS, lists, strict=True))

    def take(self, chosen: np.ndarray) -> "ModelRows":
        return ModelRows(
            self.items[chosen],
            take_rows(self.topics, chosen),
            take_rows(self.graph, chosen),
            take_rows(self.cooccurrence, chosen),
        )

    def without_neighbours(self) -> "ModelRows":
        return ModelRows.of_topics(self.items, self.topics)


def join_model_rows(pieces: Iterable[ModelRows]) -> ModelRows:
    """Join the rows from pieces of separate items, in any order."""
    none = ModelRows.of_topics(np.empty(0, np.int64), no_rows(ItemRows, 0))
    held = sorted((each for each in pieces if len(each.items)), key=lambda each: each.items[0])
    items, *lists = zip(*(held or [none]), strict=True)
    joined = ModelRows(np.concatenate(items), *map(join_rows, lists))
    is_sorted = (np.diff(joined.items) > 0).all()
    return joined if is_sorted else joined.take(np.argsort(joined.items))


def ranges_of(items: np.ndarray, bounds: Int64Array) -> Iterator[tuple[int, Int64Array]]:
    """Give the number of each range that has any of the rising `items`, and their places."""
    at = np.searchsorted(items, bounds)
    return ((n, np.arange(at[n], at[n + 1])) for n in np.flatnonzero(np.diff(at)).tolist())


def partition_by_range(items: np.ndarray, bounds: Int64Array) -> Iterator[tuple[int, np.ndarray]]:
    """Partition items in any order by range, as `ranges_of` does for rising ones."""
    starts, order = grouped(np.searchsorted(bounds, items, "right") - 1, len(bounds) - 1)
    return ((n, order[starts[n] : starts[n + 1]]) for n in np.flatnonzero(np.diff(starts)).tolist())


class ModelBlocks(NamedTuple):
    """A model's rows, in blocks of items.

    Block i has a row for each item from `bounds[i]` up to `bounds[i + 1]`.
    """

    blocks: Blocks[ModelRows]
    bounds: Int64Array

    def without_neighbours(self) -> "ModelBlocks":
        return self._replace(blocks=self.blocks.map(ModelRows.without_neighbours))

    def merged(self, into: Sequence[int]) -> "ModelBlocks":
        """Merge topic k into the topic `into[k]`. With nothing in `into`, no topic is merged."""
        if not len(into):
            return self
        merged = self.blocks.map(lambda b: b._replace(topics=merged_rows(b.topics, np.array(into))))
        return self._replace(blocks=merged.cached())

    def rows_of(self, items: Int64Array) -> ModelRows:
        """Collect the rows of some items in the driver."""
        wanted = self.blocks.runner.share(items)
        own = self.blocks.map(lambda b: b.take(np.flatnonzero(np.isin(b.items, wanted.value))))
        return join_model_rows(own.collect())

    def beside(
        self, others: Blocks[Block], needed: Callable[[Block], np.ndarray]
    ) -> Blocks[tuple[Block, ModelRows]]:
        """Pair each of `others` with rows for at least the rising items that it has `needed`.

        A model in the driver is shared whole. A larger one sends each block its own rows alone.
        """
        if self.blocks.runner.is_driver or others.runner.is_driver:
            whole = others.runner.share(join_model_rows(self.blocks.collect()))
            return others.map(lambda block: (block, whole.value))
        bounds = self.bounds

        def ask(numbered: tuple[int, Block]) -> Iterator[tuple[int, tuple[int, np.ndarray]]]:
            items = needed(numbered[1]).astype(np.int64)
            for to, some in ranges_of(items, bounds):
                yield to, (numbered[0], (items[some] - bounds[to]).astype(np.int32))

        def answer(
            held: tuple[ModelRows, list[tuple[int, np.ndarray]]],
        ) -> Iterator[tuple[int, ModelRows]]:
            return ((asker, held[0].take(rows)) for asker, rows in held[1])

        asked = others.enumerated().exchange(ask, len(self.blocks), lambda _, got: list(got))
        views = self.blocks.map(lambda *both: both, asked).exchange(
            answer, len(others), lambda _, got: join_model_rows(got)
        )
        return others.map(lambda *both: both, views)


def merged_rows(rows: ItemRows, into: Int64Array) -> ItemRows:
    """Merge topic k into the topic `into[k]`, or leave it out if that is -1."""
    topics, shape = into[rows.topics], (len(rows.starts) - 1, int(into.max(initial=0)) + 1)
    is_kept = topics >= 0
    cells = rows.counts[is_kept], topics[is_kept], starts_of(is_kept)[rows.starts]
    table = sparse.csr_array(cells, shape)
    table.sum_duplicates()
    return ItemRows(table.indptr.astype(np.int64), table.indices.astype(np.int32), table.data)


def merged_arrays(
    model: TopicArrays, into: Int64Array, listed: tuple[Int64Array, Int64Array], items: int
) -> TopicArrays:
    """Merge the topics' arrays.

    `listed` has the number of items that each topic lists, before and after.
    """

    def summed(values: Float64Array) -> Float64Array:
        return np.bincount(into, values).astype(float)

    tokens = summed(1 / model.scale - model.beta * items)
    pruned = summed((model.floor / model.scale - model.beta) * (items - listed[0]))
    unlisted = items - listed[1]
    scale = 1 / (tokens - pruned * (unlisted == 0) + model.beta * items)
    floor = (model.beta + pruned / unlisted.clip(1)) * scale
    is_alone = np.bincount(into) == 1  # Those stay as they are, to the last bit.
    scale, floor = np.where(is_alone, (summed(model.scale), summed(model.floor)), (scale, floor))
    # A sum of priors would put light users in the audience of a topic that they never took.
    alpha = np.zeros(len(scale))
    np.maximum.at(alpha, into, model.alpha)
    return TopicArrays(alpha, scale, floor, model.beta)
