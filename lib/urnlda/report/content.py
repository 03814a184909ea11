"""What the page shows: topics, items and totals, and nothing of any user."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from urnlda.kernels.keys import owners
from urnlda.model.item_blocks import BlockedModel, ModelRows
from urnlda.model.rankings import ListedCells, ranked
from urnlda.publish.manifest import Manifest
from urnlda.report.map import topic_points

_RANKED_CELLS = 40_000
_SEARCHABLE_ITEMS = 20_000  # the most popular; the rest are found only if a topic lists them
_NAME_BYTES = 2_800_000
_DISTINCTIVE_POWER = 0.8


def shown_cells(model: BlockedModel) -> ListedCells:
    """Each topic's most likely and most distinctive items, and popular items' best topics."""
    depth, beta = int(np.clip(_RANKED_CELLS // len(model.summary.alpha), 2, 40)), model.summary.beta
    tokens = model.items.blocks.runner.share(model.catalogue.tokens)

    def shown(cells: ListedCells, is_home: np.ndarray) -> tuple[ListedCells, np.ndarray]:
        lifts = (cells.counts + beta) / tokens.value[cells.items] ** _DISTINCTIVE_POWER
        is_shown = is_home.copy()
        for scores, most in ((cells.counts, depth), (lifts, depth // 2)):
            is_shown[ranked(cells.topics, scores, cells.items, most)] = True
        return cells.take(is_shown), is_home[is_shown]

    def of_block(block: ModelRows) -> tuple[ListedCells, np.ndarray]:
        cells, starts = ListedCells.of(block.topics, block.items), block.topics.starts
        most = np.maximum.reduceat(cells.counts, starts[:-1])[owners(starts)]
        is_home = (cells.items < _SEARCHABLE_ITEMS) & (cells.counts == most)
        is_observed = tokens.value[cells.items] > 0
        return shown(cells.take(is_observed), is_home[is_observed])

    found = model.items.blocks.map(of_block)
    return found.reduce(lambda a, b: shown(a[0].joined(b[0]), np.append(a[1], b[1])))[0]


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


def as_json(value: object) -> str:
    """With no `<`, so that no text can end the script element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def page_data(
    manifest: Manifest, model: BlockedModel, topic_rows: pa.Table, link_rows: pa.Table
) -> dict[str, Any]:
    topics, links = topic_rows.sort_by("topic_id").to_pylist(), link_rows.to_pylist()
    cells, arrays = shown_cells(model), model.summary.arrays
    numbers, places = np.unique(cells.items, return_inverse=True)
    probabilities = (cells.counts.astype(float) + arrays.beta) * arrays.scale[cells.topics]
    weights = sparse.csr_array((probabilities, (cells.topics, places)), (len(topics), len(numbers)))
    points, listed = topic_points(weights).round(4).tolist(), weights.tolil()
    keys, titles = (each.take(numbers).to_pylist() for each in (model.catalogue.keys, model.titles))
    return {
        "names": _shortened(
            [[key[:40], (title or "")[:100]] for key, title in zip(keys, titles, strict=True)]
        ),
        "tokens": model.catalogue.tokens[numbers].tolist(),
        "topics": [
            {
                "id": topic["topic_id"],
                "share": round(topic["share"], 7),
                "npmi": topic["npmi"] and round(topic["npmi"], 3),
                "flag": topic["flag"],
                "nearest": topic["nearest_topic_id"],
                "size": topic["n_items"],
                "point": point,
                "items": items,
                "probabilities": [float(f"{each:.3g}") for each in chances],
            }
            for topic, point, items, chances in zip(
                topics, points, listed.rows, listed.data, strict=True
            )
        ],
        "changes": sorted(
            (
                [link["change"], link["topic_id"], link["previous_topic_id"]]
                for link in links
                if link["change"] != "kept"
            ),
            key=str,
        ),
        "ended": manifest["ended_topics"],
        "trace": manifest["metrics"]["log_likelihood_by_sweep"],
    }
