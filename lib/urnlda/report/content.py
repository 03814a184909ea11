"""What the page shows: topics, items and totals, and nothing of any user."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F
from scipy import sparse

from urnlda.kernels.arrays import BoolArray
from urnlda.kernels.fold_in import ItemRows
from urnlda.model.rankings import is_leading
from urnlda.model.summary import Summary
from urnlda.publish.tables import listed_cells
from urnlda.scoring.rankings import thinned

_RANKED_CELLS = 40_000
_SEARCHABLE_ITEMS = 20_000  # the most popular; the rest are found only if a topic lists them
_NAME_BYTES = 2_800_000
_DISTINCTIVE_POWER = 0.8
_LEAST_FOR_TSNE = 8


def shown_cells(items: DataFrame, summary: Summary) -> list[Row]:
    """Each topic's most likely and most distinctive items, and popular items' best topics."""
    depth = int(np.clip(_RANKED_CELLS // len(summary.alpha), 2, 40))
    named = items.where(F.col("tokens") > 0).select(
        "item",
        "tokens",
        "topics",
        "counts",
        F.substring("item_key", 1, 40).alias("key"),
        F.substring(F.coalesce("title", F.lit("")), 1, 100).alias("title"),
        F.array_max("counts").alias("most"),
    )

    def may_be_shown(table: pa.Table, rows: ItemRows) -> BoolArray:
        item, tokens, most = (
            np.repeat(table[name].to_numpy(), np.diff(rows.starts))
            for name in ("item", "tokens", "most")
        )
        lifts = (rows.counts.astype(float) + summary.beta) / tokens**_DISTINCTIVE_POWER
        likely, distinctive = (
            is_leading(rows.topics, each, depth) for each in (rows.counts, lifts)
        )
        return likely | distinctive | ((item < _SEARCHABLE_ITEMS) & (rows.counts == most))

    def rank(power: float) -> Column:
        score = F.col("probability") / F.pow("tokens", F.lit(power))
        return F.row_number().over(Window.partitionBy("position").orderBy(score.desc(), "item"))

    is_home = (F.col("item") < _SEARCHABLE_ITEMS) & (F.col("count") == F.col("most"))
    is_shown = (rank(0) <= depth) | (rank(_DISTINCTIVE_POWER) <= depth // 2) | is_home
    cells = listed_cells(thinned(named, may_be_shown), summary)
    cells = cells.withColumn("is_shown", is_shown).where("is_shown")
    return sorted(
        cells.select("item", "position", "probability", "tokens", "key", "title").collect()
    )


def layout(weights: sparse.csr_array) -> np.ndarray:
    """(topics, 2) in the unit square, with topics that share items near each other."""
    topics = weights.shape[0]
    if topics < _LEAST_FOR_TSNE:
        turns = 2 * np.pi * np.arange(topics) / topics
        return (np.column_stack([np.sin(turns), np.cos(turns)]) + 1) / 2
    from sklearn.manifold import TSNE  # It takes seconds to import.

    perplexity = min(15.0, (topics - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="cosine", init="random", random_state=0, max_iter=500)
    points = tsne.fit_transform(weights.sqrt())
    return (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(1e-9)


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
    manifest: Mapping[str, Any], cells: Sequence[Row], topics: Sequence[Row], links: Sequence[Row]
) -> dict[str, Any]:
    """`topics` are in the order of their ids, and `cells` are from `shown_cells`."""
    numbers, firsts, places = np.unique([cell.item for cell in cells], True, True)
    positions, probabilities = (
        [cell[name] for cell in cells] for name in ("position", "probability")
    )
    weights = sparse.csr_array((probabilities, (positions, places)), (len(topics), len(numbers)))
    points, listed = layout(weights).astype(float).round(4).tolist(), weights.tolil()
    return {
        "names": _shortened([[cells[at].key, cells[at].title] for at in firsts]),
        "tokens": [cells[at].tokens for at in firsts],
        "topics": [
            {
                "id": topic.topic_id,
                "share": round(topic.share, 7),
                "npmi": topic.npmi and round(topic.npmi, 3),
                "flag": topic.flag,
                "nearest": topic.nearest_topic_id,
                "size": topic.n_items,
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
                [link.change, link.topic_id, link.previous_topic_id]
                for link in links
                if link.change != "kept"
            ),
            key=str,
        ),
        "ended": manifest["ended_topics"],
        "trace": manifest["metrics"]["log_likelihood_by_sweep"],
    }
