"""The `build-graph` job. The search runs in the driver, on its threads."""

import logging
import math
import re
import secrets
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from urnlda.contracts import FORMAT_VERSION, MAX_GRAPH_ITEMS
from urnlda.corpus.tokens import sample_of_users
from urnlda.errors import InputError, OutputError
from urnlda.graph import neighbours
from urnlda.graph.neighbours import Neighbours
from urnlda.inputs.faults import describe
from urnlda.inputs.features import with_feature
from urnlda.inputs.items import read_items
from urnlda.inputs.source import Wanted
from urnlda.inputs.tables import Table
from urnlda.kernels.arrays import Float32Array
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.publish.folder import writing
from urnlda.settings import Settings
from urnlda.spark.bridge import collect_table, column
from urnlda.spark.files import Files
from urnlda.spark.scratch import Scratch
from urnlda.training.plan import driver_threads

log = logging.getLogger(__name__)

_EDGES_A_FILE = 4_000_000
_PART = re.compile(r"part-\d{5}\.parquet")
_LITTER = re.compile(r"\..+\.crc|\.DS_Store")
_MARKER = "_urnlda_graph.json"


def from_items(
    spark: SparkSession, table: Table, kind: str, name: str, settings: Settings
) -> pa.Table:
    items, size, dropped = read_items(
        spark, table, "items", settings, feature=Wanted([name], "--feature-col")
    )
    _require_room(size)
    rows = collect_table(with_feature(items, kind, name))
    usable = pc.is_valid(rows["feature"]).to_numpy(zero_copy_only=False)
    if not usable.any():
        raise InputError(
            f"No item has usable {kind} in the column '{name}'. Check --feature-col and --from."
        )
    order = pc.sort_indices(rows["item_key"]).to_numpy()
    order = order[usable[order]]
    keys = _roomy(rows["item_key"]).take(order).to_numpy()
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
    ids, features = (_roomy(rows[each]).take(order) for each in ("item_id", "feature"))
    del rows
    count, threads = settings.build.neighbours, driver_threads(settings)
    if kind != "embedding":
        return _edges(ids, neighbours.by_terms(features.to_pylist(), count, threads))
    vectors = _matrix(features, name)
    del features
    return _edges(ids, neighbours.by_embedding(vectors, count, settings.build.recall, threads))


def _roomy(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """With 64-bit offsets, since `take` makes one array, which may pass 2 GiB."""

    def large(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_list(kind):
            return pa.large_list(large(kind.value_type))
        return pa.large_string() if pa.types.is_string(kind) else kind

    return values.cast(large(values.type))


def _require_room(size: int) -> None:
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
    return np.concatenate([chunk.flatten().to_numpy() for chunk in features.chunks]).reshape(
        len(features), -1
    )


def from_events(spark: SparkSession, table: Table, settings: Settings) -> pa.Table:
    corpus = read_inputs(spark, Sources(table), settings, Scratch(None)).corpus
    _require_room(corpus.sizes.total_items)
    pairs = collect_table(sample_of_users(corpus, settings.build.max_tokens, "build.max_tokens"))
    users = np.unique(column(pairs, "user", np.int64), return_inverse=True)[1]
    items, count = column(pairs, "item", np.int64), settings.build.neighbours
    found = neighbours.by_shared_users(users, items, count, driver_threads(settings))
    return _edges(
        collect_table(corpus.catalogue.select("item", "item_id")).sort_by("item")["item_id"], found
    )


def _edges(ids: pa.ChunkedArray, found: Neighbours) -> pa.Table:
    if not len(found.src):
        raise InputError("No two items have anything in common. Check --from and the input.")
    covered = len(np.unique(found.src)) / len(ids)
    log.info(f"Found {len(found.src):,} edges. {covered:.1%} of the items kept have a neighbour.")
    ids = _roomy(ids)
    return pa.table(
        {"src": ids.take(found.src), "dst": ids.take(found.dst), "weight": found.weight}
    )


def require_free(files: Files, path: str) -> None:
    """A graph that this job wrote is replaced, and nothing else is."""
    with writing(path):
        names = {entry.name for entry in files.entries(path) if not _LITTER.fullmatch(entry.name)}
        if names and {each for each in names if not _PART.fullmatch(each)} != {_MARKER}:
            raise OutputError(
                f"{path} holds files that build-graph did not write. Give another --output."
            )


def write_graph(files: Files, edges: pa.Table, path: str) -> None:
    """A folder of Parquet, built beside `path` and then moved there."""
    with writing(path):
        parent, _, name = files.absolute(path).rpartition("/")
        draft = f"{parent}/_{name}-{secrets.token_hex(4)}"
        try:
            for part in range(math.ceil(len(edges) / _EDGES_A_FILE)):
                some = edges.slice(part * _EDGES_A_FILE, _EDGES_A_FILE)
                files.write_parquet(f"{draft}/new/part-{part:05}.parquet", some)
            files.write(f"{draft}/new/{_MARKER}", b'{"format_version": %d}\n' % FORMAT_VERSION)
            require_free(files, path)
            files.swap_in(f"{draft}/new", path)
        finally:
            files.delete(draft)
    log.info("Wrote %s", path)
