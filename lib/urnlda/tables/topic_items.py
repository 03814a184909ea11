"""The `topic_items` table, for which the model's cells are regrouped by topic."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from urnlda.dataflow.blocks import TableRows
from urnlda.kernels.arrays import Int32Array, Int64Array
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import ModelRows, partition_by_range
from urnlda.model.top_lists import ListedCells, ranked
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.summary import Summary
from urnlda.tables.spec import ITEM_ID, TOPIC_ID, Column, ColumnValues, table, tables_from

_CELLS_PER_PART = 4_000_000


class TopicCells(NamedTuple):
    """All the cells of some topics."""

    cells: ListedCells
    summary: Summary
    catalogue: Catalogue
    id_ranks: Int32Array


@table(
    "topic_items",
    TOPIC_ID,
    ITEM_ID,
    Column(
        "probability",
        "double",
        "p(item | topic). What a topic leaves unlisted is spread evenly over its unlisted "
        "training items.",
    ),
    Column("rank", "int", "From 1, by falling probability, then by item_id."),
)
def topic_items(source: TopicCells) -> ColumnValues:
    cells, summary, catalogue, id_ranks = source
    topics, items, counts = cells.take(ranked(cells.topics, cells.counts, id_ranks[cells.items]))
    firsts = np.searchsorted(topics, np.arange(len(summary.topic_ids)))
    return {
        "topic_id": np.array(summary.topic_ids, np.int32)[topics],
        "item_id": catalogue.ids().take(items),
        "probability": (counts.astype(float) + summary.beta) * summary.arrays.scale[topics],
        "rank": (np.arange(len(topics)) - firsts[topics] + 1).astype(np.int32),
    }


def write_topic_items(model: BlockedModel, listed: Int64Array, folder: str) -> set[str]:
    """Write the table, and return its name. `listed` counts the items that each topic lists."""
    summary, blocks = model.summary, model.items.blocks
    shared = blocks.runner.share((model.catalogue, model.catalogue.id_ranks()))
    parts = max(-(-listed.sum() // _CELLS_PER_PART), min(len(blocks), blocks.runner.cores))
    cuts = np.searchsorted(np.cumsum(listed), np.arange(1, parts) * listed.sum() / parts)
    topic_bounds = np.unique([0, *cuts, len(listed)])

    def by_topic(block: ModelRows) -> Iterator[tuple[int, ListedCells]]:
        if shared.value[0].tokens[block.items[0]]:  # No block has both observed and cold items.
            cells = ListedCells.of(block.topics, block.items.astype(np.int32))
            yield from (
                (to, cells.take(own)) for to, own in partition_by_range(cells.topics, topic_bounds)
            )

    def rows(pieces: Sequence[ListedCells]) -> list[TableRows]:
        none = ListedCells(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))
        source = TopicCells(none.joined(*pieces), summary, *shared.value)
        return [(tables_from([topic_items], source, summary.run_id), None)]

    blocks.exchange(by_topic, len(topic_bounds) - 1, lambda _, got: list(got)).write(folder, rows)
    return {topic_items.name}
