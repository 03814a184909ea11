"""The items that the page holds, with their titles and their topics."""

import json
from bisect import bisect_right
from itertools import pairwise
from typing import Any

import numpy as np

from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.keys import owners, starts_of
from urnlda.model.item_blocks import ModelRows
from urnlda.model.top_lists import TopLists
from urnlda.stored.blocked_model import BlockedModel
from urnlda.values.item_lists import best_cells, take_rows

_MOST_ITEMS, _MOST_COLD = 30_000, 10_000  # beside those that a topic lists
_HOME_CELLS = 200_000  # of all items, beside those that a topic lists
_NAME_BYTES = 2_800_000


def as_json(value: object) -> str:
    """Return JSON with no `<`, so that no text can end the script element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")


def shown_items(model: BlockedModel, listed: Int64Array) -> Int64Array:
    """Choose the items to show: the most popular, and then those that only the graph has."""
    observed, items = model.catalogue.observed, len(model.catalogue.tokens)
    cold = min(items - observed, max(_MOST_COLD, _MOST_ITEMS - observed))
    return np.unique(
        [*listed, *range(min(observed, _MOST_ITEMS - cold)), *range(observed, observed + cold)]
    )


def _in_turn(cells: list[tuple[int, float]]) -> list[float]:
    return [each for number, count in cells for each in (number, rounded(count) or 0)]


def _homes(model: BlockedModel, items: Int64Array, lists: TopLists) -> list[list[float]]:
    """List each item's topics from the heaviest, as their places and their counts in turn.

    If the page has no room for all, the longest rows are cut, but keep the cells of `lists`. Each
    row begins with the number of topics that it lost, and their count together.
    """
    blocks, size = model.items.blocks, len(model.summary.topic_ids)
    shared = blocks.runner.share((items, lists.items * size + owners(lists.starts)))

    def shown(block: ModelRows) -> np.ndarray:
        return np.flatnonzero(np.isin(block.items, shared.value[0]))

    lengths = np.concatenate(
        blocks.map(lambda each: np.diff(each.topics.starts)[shown(each)]).collect()
    )
    most = bisect_right(range(1, size + 1), _HOME_CELLS, key=lambda n: lengths.clip(max=n).sum())

    def homes(block: ModelRows) -> list[list[float]]:
        own = shown(block)
        starts, topics, counts = take_rows(block.topics, own)
        row = owners(starts)
        _, order = best_cells(row, topics, counts, len(own), size)
        topics, counts = topics[order], counts[order]
        is_listed = np.isin(block.items[own][row].astype(np.int64) * size + topics, shared.value[1])
        is_kept = is_listed | (np.arange(len(row)) - starts[row] < most)
        lost = np.bincount(row[~is_kept], minlength=len(own))
        lost_counts = np.bincount(row[~is_kept], counts[~is_kept], len(own))
        cells = [*zip(topics[is_kept].tolist(), counts[is_kept].tolist(), strict=True)]
        spans = pairwise(starts_of(np.diff(starts) - lost).tolist())
        return [
            _in_turn([first, *cells[start:end]])
            for first, (start, end) in zip(
                zip(lost.tolist(), lost_counts, strict=True), spans, strict=True
            )
        ]

    return [row for rows in blocks.map(homes).collect() for row in rows]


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


def product_data(model: BlockedModel, items: Int64Array, lists: TopLists) -> dict[str, Any]:
    """Gather each item's id, title, tokens and topics."""
    catalogue = model.catalogue
    keys, titles = (each.take(items).to_pylist() for each in (catalogue.keys, model.titles))
    names = [[key[:100], (title or "")[:100]] for key, title in zip(keys, titles, strict=True)]
    return {
        "names": _shortened(names),
        "tokens": catalogue.tokens[items].tolist(),
        "homes": _homes(model, items, lists),
        "beta": model.summary.beta,
        "scales": model.summary.scale,
        "catalogue": len(catalogue.tokens),
    }
