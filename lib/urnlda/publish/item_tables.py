"""The tables that describe a model, and `_model/items` itself."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from urnlda.dataflow.blocks import Runner, Written
from urnlda.evaluation import diagnostics
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.keys import owners
from urnlda.model.ids import typed_ids
from urnlda.model.item_blocks import BlockedModel, ModelRows, deal_to_ranges
from urnlda.model.rankings import ListedCells, TopLists, heads, ranked
from urnlda.model.rows import row_sums
from urnlda.model.stored import MODEL_ITEMS
from urnlda.model.tables import labels, published_table
from urnlda.publish.lineage import Link

_LABEL_ITEMS = 3
_LABEL_WIDTH = 80
_CELLS_PER_PART = 4_000_000


def write_item_tables(model: BlockedModel, listed: Int64Array, folder: str) -> None:
    """`listed` has the number of items that each topic lists."""
    summary, (blocks, bounds) = model.summary, model.items
    shared = blocks.runner.share((model.catalogue, model.catalogue.id_ranks()))
    topic_ids, scale = np.array(summary.topic_ids, np.int32), summary.arrays.scale

    def by_item(block: ModelRows, titles: pa.Array) -> Iterator[Written]:
        catalogue, (starts, topics, counts) = shared.value[0], block.topics
        keys, tokens = catalogue.keys.take(block.items), catalogue.tokens[block.items]
        ids, row = typed_ids(keys, catalogue.id_type), owners(starts)
        stored = {"item": block.items.astype(np.int32), "item_id": ids, "item_key": keys}
        stored |= {"title": titles, "tokens": tokens, **block.list_columns()}
        weights = {
            "item_id": ids.take(row),
            "topic_id": topic_ids[topics],
            "weight": counts / row_sums(starts, counts),
            "source": labels(("observed", "graph"), (tokens == 0)[row]),
        }
        item_topics = published_table("item_topics", summary.run_id, weights)
        yield {MODEL_ITEMS: pa.table(stored), "item_topics": item_topics}, None

    titles = [model.titles.take(np.arange(*span)) for span in pairwise(bounds)]
    blocks.map(lambda *both: both, blocks.runner.blocks(titles)).write(
        folder, lambda each: by_item(*each)
    )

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
    """Each topic's best items, by title or else by id."""

    def name(item: int) -> str:
        text = model.titles[item].as_py() or model.catalogue.keys[item].as_py()
        return " ".join(text[:_LABEL_WIDTH].split())

    tops = (
        [name(item) for item in row if item >= 0] for row in heads(lists, _LABEL_ITEMS).tolist()
    )
    return [" · ".join(names) or "(no items)" for names in tops]


def topics_table(
    model: BlockedModel, lists: TopLists, listed: Int64Array, shared: Int64Array, users: int
) -> pa.Table:
    """`shared` is as `diagnostics.diagnose` takes it."""
    summary = model.summary
    columns = {
        "topic_id": summary.topic_ids,
        "label": _labels(lists, model),
        "share": summary.share,
        "alpha": summary.alpha,
        "n_items": listed,
        **diagnostics.diagnose(summary, lists, shared, users),
    }
    return published_table("topics", summary.run_id, columns)


def lineage_table(links: Iterable[Link], run_id: str) -> pa.Table:
    columns = dict(zip(Link._fields, zip(*links, strict=True), strict=True))
    return published_table("topic_lineage", run_id, columns)


def write_small_tables(driver: Runner, folder: str, **tables: pa.Table) -> None:
    driver.blocks([tables]).write(folder, lambda each: [(each, None)])
