"""A published model, opened as blocks."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from urnlda.dataflow.engine import Engine, Listing, Part
from urnlda.dataflow.frames import list_lengths, plain, reading
from urnlda.dataflow.row_groups import ParquetFrame
from urnlda.errors import InputError, ModelError
from urnlda.model.catalogue import Catalogue
from urnlda.model.ids import id_texts
from urnlda.model.item_blocks import (
    LIST_COLUMNS,
    BlockedModel,
    ItemBlocks,
    ModelRows,
    deal_to_ranges,
    facts_of,
    join_model_rows,
)
from urnlda.model.stored import MANIFEST, MODEL_ITEMS, damaged, find_run
from urnlda.model.summary import Summary, read_summary, require_in_range
from urnlda.publish.manifest import Manifest, is_whole, settings_of

_DRIVER_BYTES = 512 << 20  # of Parquet
_CELLS_PER_BLOCK = 5_000_000
_OF_CATALOGUE = ("item", "item_id", "title", "tokens")


class StoredRun(NamedTuple):
    path: str
    manifest: Manifest
    summary: Summary

    def inherited_settings(self) -> dict[str, Any]:
        """How the model read its events, less what belonged to that run's own input."""
        own = {"since", "until", "exclude_items", "title_col", "partition_col"}
        events = self.summary.events.model_dump(exclude=own)
        recommend = self.summary.recommend.model_dump(exclude={"candidates"})
        csv = settings_of(self.manifest).csv.model_dump()
        topics = {"per_profile": self.summary.per_profile}
        return {"events": events, "recommend": recommend, "csv": csv, "topics": topics}

    @property
    def identity(self) -> str:
        """Tells it from any other model, even one that replaced it under the same id."""
        return f"{self.summary.run_id} {self.manifest.get('created')}"


def open_run(engine: Engine, run: str, manifest: Manifest | None = None) -> StoredRun:
    """`run` may also be an output folder, unless its `manifest` is known already."""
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


def read_model(engine: Engine, run: StoredRun, *, with_neighbours: bool) -> BlockedModel:
    model = read_parts(engine, run, with_neighbours=with_neighbours)
    return model._replace(items=model.items.published(model.summary))


def read_parts(engine: Engine, run: StoredRun, *, with_neighbours: bool = False) -> BlockedModel:
    """With the topics as they were trained, before curation merged any.

    All of it is read now, so that damage shows before anything is built on it.
    """
    path = f"{run.path}/{MODEL_ITEMS}"
    lists = LIST_COLUMNS if with_neighbours else LIST_COLUMNS[:2]
    try:
        with reading(path):
            return _read_items(engine, path, run.summary, lists)
    except InputError as error:
        cause = str(error).partition(". Check")[0].replace("Cannot", "cannot")
        raise damaged(path, cause) from None


def _read_items(
    engine: Engine, path: str, summary: Summary, lists: tuple[str, ...]
) -> BlockedModel:
    entries = [each for each in engine.files(path).entries(path) if each.is_visible]
    if not entries:
        raise damaged(path, "it has no files")
    listing = Listing(path, [path], [Part(each.path, each.size, {}) for each in entries], False)
    is_small = sum(each.size for each in entries) <= _DRIVER_BYTES
    frame = ParquetFrame(engine.driver, listing) if is_small else engine.open_parquet(listing)
    small = *_OF_CATALOGUE, *summary.fact_columns
    if missing := {*small, *lists} - set(frame.names()):
        raise damaged(path, f"it has no column '{min(missing)}'")
    chunks = frame.scan({name: (name,) for name in (*small, *lists)}).cached()

    def of_catalogue(chunk: pa.Table) -> pa.Table:
        cells = [list_lengths(plain(chunk[name])) for name in lists[::2]]
        return pa.table({**{name: plain(chunk[name]) for name in small}, "cells": sum(cells)})

    items = pa.concat_tables(chunks.map(of_catalogue).collect()).sort_by("item")
    if not np.array_equal(items["item"].to_numpy(), np.arange(summary.items)):
        raise damaged(path, f"it has {len(items)} rows for the model's {summary.items} items")
    ids, work = plain(items["item_id"]), np.cumsum(items["cells"].to_numpy())
    catalogue = Catalogue(id_texts(ids), ids.type, items["tokens"].to_numpy().copy())
    count = max(engine.driver.cores, math.ceil(work[-1] / _CELLS_PER_BLOCK))
    cuts = np.searchsorted(work, np.arange(1, count) * work[-1] / count)
    bounds = np.unique([0, *cuts, catalogue.observed, summary.items])

    def deal(chunk: pa.Table) -> Iterator[tuple[int, ModelRows]]:
        require_in_range(chunk, summary, path)
        rows = ModelRows.from_table(chunk)
        return ((to, rows.take(own)) for to, own in deal_to_ranges(rows.items, bounds))

    blocks = chunks.exchange(deal, len(bounds) - 1, lambda _, got: join_model_rows(got)).cached()
    chunks.release()
    titles, facts = plain(items["title"]), facts_of(items, summary)
    return BlockedModel(summary, catalogue, titles, ItemBlocks(blocks, bounds), facts)
