"""What the page shows: themes, topics, items and totals, and nothing of any user."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from urnlda.model.top_lists import lists_from_blocks
from urnlda.report import moves
from urnlda.report.map import bubbles
from urnlda.report.products import product_data, rounded, shown_items
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.manifest import Manifest
from urnlda.stored.summary import TopicSet

_RANKED_CELLS, _DEPTHS = 40_000, (3, 200)
_TREND_CELLS = 60_000

Row = dict[str, Any]


def _sizes(row: Row) -> Row:
    return {
        "share": round(row["share"], 7),
        "members": row.get("n_members"),
        "revenue": row.get("value_share") and round(row["value_share"], 7),
    }


def _topic(row: Row, manifest: Manifest) -> Row:
    return _sizes(row) | {
        "id": row["topic_id"],
        "name": row.get("name") or row["label"],
        "npmi": rounded(row["npmi"]),
        "steadiness": rounded(row.get("steadiness")),
        "flags": [each for each in (row["flag"], row.get("hidden") and "hidden") if each],
        "why": manifest.get("flag_reasons", {}).get(str(row["topic_id"])),
        "nearest": row["nearest_topic_id"],
        "cosine": rounded(row["nearest_similarity"]),
        "size": row["n_items"],
    }


def _curation(summary: TopicSet) -> Row:
    """Gather what the curation file did to topics, by their ids."""
    return {
        "named": summary.named,
        "parts": summary.parts_by_id,
        "started": [each.topic_id for each in summary.seeded],
        "seeds": {each.topic_id: each.seeds for each in summary.seeded} | summary.seeds,
        "placed": [each for theme in summary.themes for each in theme.placed],
    }


def _add_trends(
    manifest: Manifest, table: pa.Table | None, topics: list[Row], themes: list[Row]
) -> Row:
    """Give each topic and theme its trend and any recent move, and return what the periods are."""
    series, unit = moves.read_series(manifest, table, len(topics)), manifest.get("trend_period", "")
    compared = moves.compared_periods(series, unit)
    newest = slice(-max(_TREND_CELLS // len(topics), 2), None)
    by_theme = series.grouped([theme["topics"] for theme in themes])
    for rows, trends in ((topics, series), (themes, by_theme)):
        moved = moves.recent_moves(trends, compared)
        for at, row in enumerate(rows):
            row |= {"trend": trends.shares[at, newest].round(5).tolist(), "move": moved.get(at)}
    return {
        "period": unit,
        "periods": series.starts[newest],
        "isThin": series.is_thin[newest].tolist(),
        "endsEarly": series.ends_early,
        "compared": [[series.starts[at] for at in span] for span in compared],
    }


def _run_moves(
    previous: Mapping[str, float], rows: list[Row], links: list[Row]
) -> list[int] | None:
    """List the topics whose share really moved since the previous run."""
    if not previous:
        return None
    now, inherited = {row["topic_id"]: row["share"] for row in rows}, defaultdict[int, float](float)
    for link in links:
        if link["change"] == "merged":
            inherited[link["topic_id"]] += previous[str(link["previous_topic_id"])]
        elif link["change"] == "split":
            inherited[link["previous_topic_id"]] -= now[link["topic_id"]]
    moved = moves.moves_between_runs(
        np.array([previous.get(str(each), share) for each, share in now.items()]),
        np.array(list(now.values())),
        np.array([inherited[each] for each in now]),
        np.array([max(row.get("n_members") or 0, row.get("n_users") or 0) for row in rows]),
    )
    return [rows[at]["topic_id"] for at in moved]


def _themes(summary: TopicSet, table: pa.Table | None) -> list[Row]:
    rows = {row["theme_id"]: row for row in table.to_pylist()} if table else {}
    return [
        _sizes(rows[theme.theme_id])
        | {
            "id": theme.theme_id,
            "name": theme.name,
            "isNamed": theme.is_named,
            "topics": np.flatnonzero(summary.theme_of == at).tolist(),
        }
        for at, theme in enumerate(summary.themes)
    ]


def page_data(manifest: Manifest, model: BlockedModel, tables: Mapping[str, pa.Table]) -> Row:
    """Gather what the page shows. A run may lack names, trends or themes."""
    rows, summary = tables["topics"].sort_by("topic_id").to_pylist(), model.summary
    depth, catalogue = int(np.clip(_RANKED_CELLS // len(rows), *_DEPTHS)), model.catalogue
    lists = lists_from_blocks(
        model.items.blocks, summary.arrays, depth, catalogue.tokens > 0, catalogue.id_ranks()
    )
    items = shown_items(model, lists.items)
    places, shape = np.searchsorted(items, lists.items), (len(rows), len(items))
    circles = bubbles(
        sparse.csr_array((lists.probabilities, places, lists.starts), shape, copy=True),
        np.array([max(row["share"], 1e-9) * (row["flag"] != "background") for row in rows]),
        summary.theme_of,
    )
    topics, themes = [_topic(row, manifest) for row in rows], _themes(summary, tables.get("themes"))
    for topic, (start, end) in zip(topics, pairwise(lists.starts), strict=True):
        topic["items"] = places[start:end].tolist()
    for drawn, laid_out in ((topics, circles.topics), (themes, circles.themes)):
        for each, circle in zip(drawn, laid_out.round(4).tolist(), strict=False):
            each["circle"] = circle
    links, previous = tables["topic_lineage"].to_pylist(), manifest.get("previous_shares", {})
    changes = (
        [link["change"], link["topic_id"], link["previous_topic_id"]]
        for link in links
        if link["change"] != "kept"
    )
    return {
        **product_data(model, items, lists),
        **_add_trends(manifest, tables.get("topic_trends"), topics, themes),
        "topics": topics,
        "themes": themes,
        "curation": _curation(summary),
        "changes": sorted(changes, key=str),
        "ended": manifest["ended_topics"]
        | manifest.get("ended_topic_names", {})
        | {str(each.topic_id): each.name for each in summary.ended},
        "successors": {str(each.topic_id): each.successor for each in summary.ended},
        "nextId": manifest["next_topic_id"],
        "edits": manifest.get("edits", []),
        "previousShares": {each: round(share, 7) for each, share in previous.items()},
        "runMoves": _run_moves(previous, rows, links),
        "trace": manifest["metrics"]["log_likelihood_by_sweep"],
    }
