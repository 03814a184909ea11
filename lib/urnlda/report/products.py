"""The items that the page holds, with their titles and their topics."""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.keys import owners
from urnlda.model.item_blocks import ModelRows
from urnlda.stored.blocked_model import BlockedModel
from urnlda.values.item_lists import best_cells, row_sums

_MOST_ITEMS, _MOST_COLD = 30_000, 10_000  # beside those that a topic lists
_HOME_CELLS, _HOMES = 120_000, (4, 30)  # of all items, and of one
_LEAST_THOUSANDTHS = 10
_NAME_BYTES = 2_800_000


def as_json(value: object) -> str:
    """Return JSON with no `<`, so that no text can end the script element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def shown_items(model: BlockedModel, listed: Int64Array) -> Int64Array:
    """Choose the items to show: the most popular, and then those that only the graph has."""
    observed, items = model.catalogue.observed, len(model.catalogue.tokens)
    cold = min(items - observed, max(_MOST_COLD, _MOST_ITEMS - observed))
    return np.unique(
        [*listed, *range(min(observed, _MOST_ITEMS - cold)), *range(observed, observed + cold)]
    )


def _homes(model: BlockedModel, items: Int64Array) -> list[list[int]]:
    """List each item's leading topics, as their places and their weights in thousandths in turn."""
    wanted = model.items.blocks.runner.share(items)
    most = int(np.clip(_HOME_CELLS // len(items), *_HOMES))

    def leading(block: ModelRows) -> list[list[int]]:
        starts, topics, counts = block.take(
            np.flatnonzero(np.isin(block.items, wanted.value))
        ).topics
        weights = counts / row_sums(starts, counts)
        starts, best = best_cells(owners(starts), topics, weights, len(starts) - 1, most)
        cells = np.column_stack([topics[best], np.rint(1000 * weights[best])]).astype(int).tolist()
        rows = (cells[start:end] for start, end in pairwise(starts.tolist()))
        return [
            [n for cell in row if cell[1] >= _LEAST_THOUSANDTHS or cell is row[0] for n in cell]
            for row in rows
        ]

    return [row for rows in model.items.blocks.map(leading).collect() for row in rows]


def _shortened(names: list[list[str]]) -> list[list[str]]:
    """Cut ids and titles until they fit the page, in whatever script they are."""
    width = 100
    while width > 4 and len(as_json(names).encode()) > _NAME_BYTES:
        width = width * 3 // 4
        names = [
            [text if len(text) <= width else f"{text[: width - 1]}…" for text in pair]
            for pair in names
        ]
    return names


def product_data(model: BlockedModel, items: Int64Array) -> dict[str, Any]:
    """Gather each item's id, title, tokens and topics."""
    catalogue = model.catalogue
    keys, titles = (each.take(items).to_pylist() for each in (catalogue.keys, model.titles))
    names = [[key[:100], (title or "")[:100]] for key, title in zip(keys, titles, strict=True)]
    return {
        "names": _shortened(names),
        "tokens": catalogue.tokens[items].tolist(),
        "homes": _homes(model, items),
        "catalogue": len(catalogue.tokens),
        "allTokens": int(catalogue.tokens.sum()),
    }
