"""Opening a stored run, and the one reader of its model, for every job and for `load`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.engine import Engine, Frame, Listing, Part
from urnlda.dataflow.frames import list_lengths, plain, reading
from urnlda.dataflow.parquet import read_table
from urnlda.dataflow.row_groups import ParquetFrame
from urnlda.dataflow.threads import Threads
from urnlda.errors import InputError, ModelError
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import (
    LIST_COLUMNS,
    SIMILAR_COLUMNS,
    ModelBlocks,
    ModelRows,
    join_model_rows,
    partition_by_range,
)
from urnlda.model.item_levels import ItemLevels
from urnlda.model.item_rules import ItemRules
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.documents import MANIFEST, MODEL, MODEL_ITEMS, MODEL_LEVELS, damaged, find_run
from urnlda.stored.manifest import Manifest, is_whole, settings_of
from urnlda.stored.summary import Summary, read_summary
from urnlda.values.ids import id_texts
from urnlda.values.item_lists import rows_from_lists

_DRIVER_BYTES = 512 << 20  # of Parquet
_CELLS_PER_BLOCK = 5_000_000
_MOST_GROUPS = 1 << 30


class StoredRun(NamedTuple):
    path: str
    manifest: Manifest
    summary: Summary

    def inherited_settings(self) -> dict[str, Any]:
        """Return how the model read its events and made its lists, for a job that applies it."""
        summary = self.summary
        return {
            "events": summary.events.model_dump(exclude={"until"}),
            "recommend": summary.recommend.model_dump(),
            "csv": settings_of(self.manifest).csv.model_dump(),
            "topics": summary.model_dump(include={"per_profile", "recent_half_life_days"}),
        }

    @property
    def identity(self) -> str:
        """A text that differs for any other model, even one that replaced it under the same id."""
        return f"{self.summary.run_id} {self.manifest.get('created')}"


def open_run(engine: Engine, run: str, manifest: Manifest | None = None) -> StoredRun:
    """Open a run. `run` may be an output folder too, unless the `manifest` is given."""
    files = engine.files(run)
    with reading(run):
        if manifest is None:
            run, document = find_run(files.read, run)
            if isinstance(gate := document.get("gate"), dict) and gate.get("outcome") == "refused":
                raise ModelError(f"The gate refused {run}, so it has no model. Its page is there.")
            if not is_whole(document):
                raise damaged(f"{run}/{MANIFEST}", "it is not a whole manifest")
            manifest = cast(Manifest, document)
        return StoredRun(run, manifest, read_summary(files.read, run))


def read_model(engine: Engine, run: StoredRun, *, with_neighbours: bool = False) -> BlockedModel:
    """Read a model as blocks of items, which stay in the driver unless the model is large.

    Its topics are as they were trained, before curation merged any.
    """
    lists = LIST_COLUMNS if with_neighbours else LIST_COLUMNS[:2]
    return _read(engine, run.path, run.summary, lists)


def read_whole_model(threads: Threads, run: str, summary: Summary) -> BlockedModel:
    """Read a model as one block in this process, with all that serving needs."""
    return _read(threads, run, summary, LIST_COLUMNS)


def open_table(runner: Engine | Threads, path: str, driver_bytes: int) -> Frame | None:
    """Open a table that urnlda wrote, in the driver unless it is larger. None if it is absent."""
    entries = runner.files(path).entries(path)
    if not (parts := [Part(each.path, each.size, {}) for each in entries if each.is_visible]):
        return None
    listing = Listing(path, [path], parts)
    if isinstance(runner, Engine) and sum(part.size for part in parts) > driver_bytes:
        return runner.open_parquet(listing)
    return ParquetFrame(runner.driver if isinstance(runner, Engine) else runner, listing)


def _read(
    runner: Engine | Threads, run: str, summary: Summary, lists: Sequence[str]
) -> BlockedModel:
    """Read all of it now, so that damage shows before anything is built on it."""
    path = f"{run}/{MODEL_ITEMS}"
    least_blocks = runner.driver.cores if isinstance(runner, Engine) else None
    try:
        with reading(path):
            if not (frame := open_table(runner, path, _DRIVER_BYTES)):
                raise damaged(path, "it has no files")
            stored = _from_frame(frame, path, summary, lists, least_blocks)
    except InputError as error:
        cause = str(error).partition(". Check")[0].replace("Cannot", "cannot")
        raise damaged(path, cause) from None
    if not summary.item_level:
        return stored
    path = f"{run}/{MODEL_LEVELS}"
    try:
        with reading(path):
            rows = read_table(runner.files(run), path)
        levels = ItemLevels(plain(rows["item_key"]), plain(rows["level"]), stored.catalogue.id_type)
    except (InputError, KeyError):
        raise damaged(path, "it cannot be read") from None
    return stored._replace(levels=levels)


def _from_frame(
    frame: Frame, path: str, summary: Summary, lists: Sequence[str], least_blocks: int | None
) -> BlockedModel:
    """Read `_model/items`. With no `least_blocks` it is for serving, which has a single block."""
    similar = SIMILAR_COLUMNS if least_blocks is None and summary.has_similar else ()
    small = ("item", "item_id", "tokens", "title", *similar, *summary.item_columns)
    if missing := {*small, *lists} - set(frame.names()):
        raise damaged(path, f"it has no column '{min(missing)}'")
    chunks = frame.scan({name: (name,) for name in (*small, *lists)}).cached()

    def for_driver(chunk: pa.Table) -> pa.Table:
        _require_in_range(chunk, summary, path)
        sizes = [list_lengths(plain(chunk[name])) for name in lists[::2]]
        return pa.table({**{name: plain(chunk[name]) for name in small}, "cells": sum(sizes)})

    items = pa.concat_tables(chunks.map(for_driver).collect())
    if not np.array_equal(items["item"].to_numpy(), np.arange(summary.items)):
        items = items.sort_by("item")
    if not np.array_equal(items["item"].to_numpy(), np.arange(summary.items)):
        raise damaged(path, f"it has {len(items)} rows for the model's {summary.items} items")
    ids = plain(items["item_id"])
    catalogue = Catalogue(id_texts(ids), ids.type, items["tokens"].to_numpy().copy())
    bounds = _bounds(items["cells"].to_numpy(), catalogue.observed, least_blocks)

    def partition(chunk: pa.Table) -> Iterable[tuple[int, ModelRows]]:
        rows = ModelRows.from_table(chunk)
        if len(bounds) == 2:
            return [(0, rows)]
        return ((to, rows.take(own)) for to, own in partition_by_range(rows.items, bounds))

    blocks = chunks.exchange(
        partition, len(bounds) - 1, lambda _, got: join_model_rows(got)
    ).cached()
    chunks.release()
    titles = plain(items["title"])
    facts = {name: items[name].to_numpy().astype(np.float32) for name in summary.fact_columns}
    model = BlockedModel(summary, catalogue, titles, ModelBlocks(blocks, bounds), facts)
    if summary.rules:
        ruled = {name: plain(items[name]) for name in summary.rules.columns}
        model = model._replace(rules=ItemRules.from_columns(ruled, summary.rules))
    if summary.has_candidates:
        model = model._replace(is_candidate=np.array(items["is_candidate"], bool))
    if similar:
        model = model._replace(similar=rows_from_lists(NeighbourRows, *map(items.column, similar)))
    return model


def _bounds(sizes: Int64Array, observed: int, least_blocks: int | None) -> Int64Array:
    """Cut the items into ranges of about equal size. None has items with and without tokens."""
    if least_blocks is None:
        return np.array([0, len(sizes)])
    work = np.cumsum(sizes)
    count = max(least_blocks, math.ceil(work[-1] / _CELLS_PER_BLOCK))
    cuts = np.searchsorted(work, np.arange(1, count) * work[-1] / count)
    return np.unique([0, *cuts, observed, len(sizes)])


def _require_in_range(table: pa.Table, summary: Summary, path: str) -> None:
    """Check some rows of `_model/items`, since the kernels trust their lists and would crash."""
    limits = {
        ("topics", "counts"): len(summary.trained.alpha),
        ("graph_items", "graph_weights"): summary.items,
        ("cooccurrence_items", "cooccurrence_weights"): summary.items,
        ("similar_items", "similar_weights"): summary.items,
    }
    if summary.rules:
        limits["capped_groups", "capped_groups"] = _MOST_GROUPS if summary.rules.caps else 0
    for (name, paired), limit in limits.items():
        if name in table.column_names:
            numbers, weights = pc.list_flatten(table[name]), pc.list_flatten(table[paired])
            low, high = (each or 0 for each in pc.min_max(numbers).as_py().values())
            is_outside = len(numbers) and (low < 0 or high >= limit)
            if is_outside or numbers.null_count or len(numbers) != len(weights):
                raise damaged(path, f"its {name} do not fit {MODEL}")
