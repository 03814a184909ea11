"""The tables with rows for each item, and `_model/items` itself. Each task writes a block."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.dataflow.blocks import Blocks, TableRows
from urnlda.kernels.keys import owners
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import SIMILAR_COLUMNS, ModelBlocks, ModelRows
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.documents import MODEL_ITEMS
from urnlda.stored.summary import Summary
from urnlda.tables.spec import (
    ID,
    ITEM_ID,
    TOPIC_ID,
    Column,
    ColumnValues,
    labels,
    table,
    tables_from,
)
from urnlda.values.ids import typed_ids
from urnlda.values.item_lists import as_lists, row_sums


class ItemSlice(NamedTuple):
    """A block of items."""

    rows: ModelRows  # with the topics as they were trained
    ids: pa.Array
    similar: NeighbourRows
    summary: Summary
    catalogue: Catalogue


@table(
    "item_topics",
    ITEM_ID,
    TOPIC_ID,
    Column("weight", "double", "p(topic | item). An item's weights sum to 1."),
    Column("source", "string", "'observed', or 'graph' for an item with edges and no tokens."),
)
def item_topics(items: ItemSlice) -> ColumnValues:
    starts, topics, counts = items.summary.published_rows(items.rows.topics)
    row, tokens = owners(starts), items.catalogue.tokens[items.rows.items]
    return {
        "item_id": items.ids.take(row),
        "topic_id": np.array(items.summary.topic_ids, np.int32)[topics],
        "weight": counts / row_sums(starts, counts),
        "source": labels(("observed", "graph"), (tokens == 0)[row]),
    }


@table(
    "similar_items",
    ITEM_ID,
    Column("similar_item_id", ID, "Another item, with the same users, edges or topic."),
    Column("score", "double", "How far they share users beyond chance, plus the graph's say."),
    Column("rank", "int", "From 1, by falling score, then by similar_item_id."),
)
def similar_items(items: ItemSlice) -> ColumnValues | None:
    if not items.summary.recommend.similar:
        return None
    similar, row = items.similar, owners(items.similar.starts)
    return {
        "item_id": items.ids.take(row),
        "similar_item_id": items.catalogue.ids().take(similar.items),
        "score": similar.weights.astype(float),
        "rank": (np.arange(len(row)) - similar.starts[row] + 1).astype(np.int32),
    }


ITEM_TABLES = (item_topics, similar_items)


def write_item_tables(
    model: BlockedModel, trained_rows: ModelBlocks, similar: Blocks[NeighbourRows], folder: str
) -> set[str]:
    """Write ITEM_TABLES and `_model/items`, and return the tables' names."""
    summary, (blocks, bounds) = model.summary, trained_rows
    shared = blocks.runner.share(model.catalogue)

    def tables(block: ModelRows, alike: NeighbourRows, own: dict[str, pa.Array]) -> list[TableRows]:
        catalogue = shared.value
        keys, tokens = catalogue.keys.take(block.items), catalogue.tokens[block.items]
        ids = typed_ids(keys, catalogue.id_type)
        stored = {"item": block.items.astype(np.int32), "item_id": ids, "item_key": keys}
        stored |= {**own, "tokens": tokens, **block.list_columns()}
        stored |= zip(SIMILAR_COLUMNS, as_lists(alike), strict=True)
        found = tables_from(
            ITEM_TABLES, ItemSlice(block, ids, alike, summary, catalogue), summary.run_id
        )
        return [({MODEL_ITEMS: pa.table(stored), **found}, Counter(found.keys()))]

    def held_by_driver(first: int, end: int) -> dict[str, pa.Array]:
        items, held = np.arange(first, end), {**model.facts, "is_candidate": model.is_candidate}
        own = {name: pa.array(each[items]) for name, each in held.items() if each is not None}
        ruled = model.rules.columns(first, end) if model.rules else {}
        return {"title": model.titles.take(items), **own, **ruled}

    columns = blocks.runner.blocks([held_by_driver(*span) for span in pairwise(bounds)])
    joined = blocks.map(lambda *each: each, similar, columns)
    return set(joined.write(folder, lambda each: tables(*each)))
