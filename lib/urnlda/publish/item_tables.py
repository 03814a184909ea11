"""The tables that describe a model, and `_model/items` itself."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from urnlda.dataflow.blocks import Blocks, Runner, Written
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.keys import owners
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.model.ids import typed_ids
from urnlda.model.item_blocks import (
    SIMILAR_COLUMNS,
    BlockedModel,
    ItemBlocks,
    ModelRows,
    deal_to_ranges,
)
from urnlda.model.rankings import ListedCells, TopLists, ranked
from urnlda.model.rows import as_lists, row_sums
from urnlda.model.stored import MODEL_ITEMS
from urnlda.model.tables import labels, published_table
from urnlda.publish.lineage import Link
from urnlda.topics.names import name_key

_LABEL_ITEMS = 3
_LABEL_WIDTH = 80
_CELLS_PER_PART = 4_000_000


def write_by_item(
    model: BlockedModel, parts: ItemBlocks, similar: Blocks[NeighbourRows], folder: str
) -> None:
    """`_model/items`, whose rows are `parts`, and `item_topics` and `similar_items`."""
    summary, (blocks, bounds) = model.summary, parts
    shared = blocks.runner.share(model.catalogue)
    topic_ids, names = np.array(summary.topic_ids, np.int32), summary.fact_columns

    def tables(
        block: ModelRows, alike: NeighbourRows, own: dict[str, pa.Array]
    ) -> Iterator[Written]:
        catalogue, (starts, topics, counts) = shared.value, summary.published_rows(block.topics)
        keys, tokens = catalogue.keys.take(block.items), catalogue.tokens[block.items]
        ids, row = typed_ids(keys, catalogue.id_type), owners(starts)
        stored = {"item": block.items.astype(np.int32), "item_id": ids, "item_key": keys}
        stored |= {**own, "tokens": tokens, **block.list_columns()}
        stored |= zip(SIMILAR_COLUMNS, as_lists(alike), strict=True)
        weights = {
            "item_id": ids.take(row),
            "topic_id": topic_ids[topics],
            "weight": counts / row_sums(starts, counts),
            "source": labels(("observed", "graph"), (tokens == 0)[row]),
        }
        item_topics = published_table("item_topics", summary.run_id, weights)
        yield {MODEL_ITEMS: pa.table(stored), "item_topics": item_topics}, None
        if summary.recommend.similar:
            row = owners(alike.starts)
            columns = {
                "item_id": ids.take(row),
                "similar_item_id": catalogue.ids().take(alike.items),
                "score": alike.weights.astype(float),
                "rank": (np.arange(len(row)) - alike.starts[row] + 1).astype(np.int32),
            }
            yield {"similar_items": published_table("similar_items", summary.run_id, columns)}, None

    def of_driver(items: Int64Array) -> dict[str, pa.Array]:
        facts = {name: pa.array(model.facts[items, at]) for at, name in enumerate(names)}
        return {"title": model.titles.take(items), **facts}

    columns = blocks.runner.blocks([of_driver(np.arange(*span)) for span in pairwise(bounds)])
    blocks.map(lambda *each: each, similar, columns).write(folder, lambda each: tables(*each))


def write_topic_items(model: BlockedModel, listed: Int64Array, folder: str) -> None:
    """`listed` has the number of items that each topic lists."""
    summary, blocks = model.summary, model.items.blocks
    shared = blocks.runner.share((model.catalogue, model.catalogue.id_ranks()))
    topic_ids, scale = np.array(summary.topic_ids, np.int32), summary.arrays.scale
    parts = max(-(-listed.sum() // _CELLS_PER_PART), min(len(blocks), blocks.runner.cores))
    cuts = np.searchsorted(np.cumsum(listed), np.arange(1, parts) * listed.sum() / parts)
    topic_bounds = np.unique([0, *cuts, len(listed)])

    def by_topic(block: ModelRows) -> Iterator[tuple[int, ListedCells]]:
        if shared.value[0].tokens[block.items[0]]:  # No block has both observed and cold items.
            cells = ListedCells.of(block.topics, block.items.astype(np.int32))
            yield from (
                (to, cells.take(own)) for to, own in deal_to_ranges(cells.topics, topic_bounds)
            )

    def rankings(pieces: Sequence[ListedCells]) -> Iterator[Written]:
        catalogue, id_ranks = shared.value
        cells = ListedCells(
            np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32)
        ).joined(*pieces)
        topics, items, counts = cells.take(
            ranked(cells.topics, cells.counts, id_ranks[cells.items])
        )
        firsts = np.searchsorted(topics, np.arange(len(topic_ids)))
        columns = {
            "topic_id": topic_ids[topics],
            "item_id": catalogue.ids().take(items),
            "probability": (counts.astype(float) + summary.beta) * scale[topics],
            "rank": (np.arange(len(topics)) - firsts[topics] + 1).astype(np.int32),
        }
        yield {"topic_items": published_table("topic_items", summary.run_id, columns)}, None

    blocks.exchange(by_topic, len(topic_bounds) - 1, lambda _, got: list(got)).write(
        folder, rankings
    )


def _labels(lists: TopLists, model: BlockedModel) -> list[str]:
    """Each topic's best items, by title or else by id, with none twice."""

    def label(items: Int64Array) -> str:
        found: dict[str, str] = {}
        for item in items.tolist():
            text = model.titles[item].as_py() or model.catalogue.keys[item].as_py()
            text = " ".join(text[:_LABEL_WIDTH].split())
            found.setdefault(name_key(text), text)
            if len(found) == _LABEL_ITEMS:
                break
        return " · ".join(found.values()) or "(no items)"

    return [label(lists.items[start:end]) for start, end in pairwise(lists.starts)]


def topics_table(model: BlockedModel, lists: TopLists, measured: Mapping[str, Any]) -> pa.Table:
    """`measured` has the columns that the model alone does not give."""
    summary = model.summary
    columns = {
        "topic_id": summary.topic_ids,
        "label": _labels(lists, model),
        "share": summary.share,
        "alpha": summary.alpha,
        "name": summary.names,
        "hidden": ~summary.is_shown,
        **measured,
    }
    return published_table("topics", summary.run_id, columns)


def lineage_table(links: Iterable[Link], run_id: str) -> pa.Table:
    columns = dict(zip(Link._fields, zip(*links, strict=True), strict=True))
    return published_table("topic_lineage", run_id, columns)


def write_small_tables(driver: Runner, folder: str, **tables: pa.Table) -> None:
    driver.blocks([tables]).write(folder, lambda each: [(each, None)])
