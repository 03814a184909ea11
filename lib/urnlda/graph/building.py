"""`build-graph`: edges from what a catalogue says of its items, and the folder that they go to."""

import logging
import re
import secrets
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.contracts import FORMAT_VERSION, MAX_GRAPH_ITEMS
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.files import Files, writing
from urnlda.dataflow.parquet import parquet_writer
from urnlda.errors import InputError, OutputError, require_extra
from urnlda.graph.by_terms import by_terms
from urnlda.inputs.columns import WantedColumn
from urnlda.inputs.faults import KEPT, Ids, Rows, describe
from urnlda.inputs.feature_columns import read_features
from urnlda.inputs.items import open_items, read_items
from urnlda.inputs.sources import Table
from urnlda.kernels.arrays import BoolArray, Float32Array
from urnlda.model.catalogue import Catalogue
from urnlda.settings import Settings
from urnlda.values.ids import typed_ids

log = logging.getLogger(__name__)

_EDGES_PER_FILE = 4_000_000
_PART = re.compile(r"part-\d{5}\.parquet")
_LITTER = re.compile(r"\..+\.crc|\.DS_Store")
_MARKER = "_urnlda_graph.json"


def from_items(
    engine: Engine,
    table: Table,
    kind: str,
    names: Sequence[str],
    settings: Settings,
    trained: Catalogue | None = None,
) -> pa.Table:
    """Link items by the columns `names`, read as one: texts and vectors end to end, tags pooled.

    Of equally near neighbours, those with the most tokens in `trained` are taken.
    """
    if kind == "embedding":
        require_extra("faiss", "embeddings", "--from embedding")

    wanted = {
        f"feature {at}": WantedColumn([name], "--feature-col") for at, name in enumerate(names)
    }

    def usable_rows(rows: Rows, ids: Ids, is_usable: BoolArray) -> pa.Table:
        columns = {
            name: rows[ours].filter(is_usable) for name, ours in zip(names, wanted, strict=True)
        }
        keys = ids.keys.take(ids.codes[is_usable])
        return pa.table({"item_key": keys, "feature": read_features(columns, kind)})

    source = open_items(engine, table, "items", settings, **wanted)
    tables, tally = read_items(source, "items", settings, usable_rows)
    require_room(tally.reasons[KEPT])
    rows, name, dropped = pa.concat_tables(tables.collect()), "', '".join(names), tally.dropped
    del tables
    usable = pc.is_valid(rows["feature"]).to_numpy(zero_copy_only=False)
    if not usable.any():
        raise InputError(
            f"No item has usable {kind} in the column '{name}'. Check --feature-col and --from."
        )
    order = pc.sort_indices(rows["item_key"]).to_numpy()
    order = order[usable[order]]
    keys = rows["item_key"].take(order).to_numpy()
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    for at in repeats:
        if rows["feature"][order[at]] != rows["feature"][order[at + 1]]:
            raise InputError(
                f"Two rows of the item {keys[at]!r} differ in '{name}'. Give each item one row."
            )
    order = np.delete(order, repeats)
    left_out = +Counter({**dropped, f"no_{kind}": int((~usable).sum()), "repeated": len(repeats)})
    log.info(f"Items: read {len(order) + left_out.total():,} rows and kept {len(order):,}.")
    if left_out:
        log.info("  Rows dropped in all: %s.", describe(left_out))
    if trained:
        numbers = trained.numbers(rows["item_key"].take(order).combine_chunks())
        order = order[np.argsort(-np.append(trained.tokens, 0)[numbers], kind="stable")]
    ids = typed_ids(rows["item_key"].take(order).combine_chunks(), tally.id_type("item_id"))
    features = rows["feature"].take(order)
    del rows
    count, threads = settings.build.neighbours, engine.driver.cores
    if kind != "embedding":
        return edge_table(ids, *by_terms(features.to_pylist(), count, engine.driver))
    from urnlda.graph.by_embedding import by_embedding

    vectors = _matrix(features, name)
    del features
    return edge_table(ids, *by_embedding(vectors, count, settings.build.recall, threads))


def require_room(size: int) -> None:
    """Refuse a catalogue that has too many items for `build-graph`."""
    if size > MAX_GRAPH_ITEMS:
        raise InputError(
            f"There are {size:,} items, and build-graph holds up to {MAX_GRAPH_ITEMS:,}. "
            "Build a graph for each part of the catalogue, and give train all of them."
        )


def _matrix(features: pa.ChunkedArray, name: str) -> Float32Array:
    widths = pc.unique(pc.list_value_length(features)).to_pylist()
    if len(widths) > 1:
        raise InputError(
            f"The vectors in '{name}' differ in length: {sorted(widths)[:5]}. Give all one length."
        )
    values = np.concatenate([chunk.flatten().to_numpy() for chunk in features.chunks])
    return values.reshape(len(features), -1)


def edge_table(ids: pa.Array, src: np.ndarray, dst: np.ndarray, weight: Float32Array) -> pa.Table:
    if not len(src):
        raise InputError("No two items have anything in common. Check --from and the input.")
    covered = np.count_nonzero(np.bincount(src)) / len(ids)
    log.info(f"Found {len(src):,} edges. {covered:.1%} of the items kept have a neighbour.")
    return pa.table({"src": ids.take(src), "dst": ids.take(dst), "weight": weight})


def require_free(files: Files, path: str) -> None:
    """Refuse a path that holds anything but a graph that this job wrote."""
    with writing(path):
        names = {entry.name for entry in files.entries(path) if not _LITTER.fullmatch(entry.name)}
        if names and {each for each in names if not _PART.fullmatch(each)} != {_MARKER}:
            raise OutputError(
                f"{path} holds files that build-graph did not write. Give another --output."
            )


def write_graph(files: Files, edges: pa.Table, path: str) -> None:
    """Write the edges beside `path`, and then move them there."""
    with writing(path):
        parent, _, name = files.absolute(path).rpartition("/")
        draft = f"{parent}/_{name}-{secrets.token_hex(4)}"
        try:
            for part, first in enumerate(range(0, len(edges), _EDGES_PER_FILE)):
                with (
                    files.create(f"{draft}/new/part-{part:05}.parquet") as sink,
                    parquet_writer(sink, edges.schema) as writer,
                ):
                    writer.write_table(edges.slice(first, _EDGES_PER_FILE))
            files.write(f"{draft}/new/{_MARKER}", b'{"format_version": %d}\n' % FORMAT_VERSION)
            require_free(files, path)
            files.swap_in(f"{draft}/new", path)
        finally:
            files.delete(draft)
    log.info("Wrote %s", path)
