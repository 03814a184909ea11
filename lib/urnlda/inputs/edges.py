"""The similarity graph, with its ends matched to the items that have tokens."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from urnlda.dataflow.engine import Engine
from urnlda.inputs.columns import WantedColumn, optional
from urnlda.inputs.faults import KEPT, Origin, Rows, Tally, as_mask, judge_rows, read_ids
from urnlda.inputs.levels import at_level
from urnlda.inputs.sources import Source, Table, open_source
from urnlda.inputs.weights import read_weights
from urnlda.kernels.arrays import Float64Array, Int32Array
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_levels import ItemLevels
from urnlda.settings import Settings
from urnlda.values.ids import TEXT, exact_places, id_texts, respelt, typed_ids


class EdgeRows(NamedTuple):
    """A chunk's usable edges. They may repeat."""

    src: Int32Array  # (edges,) the item, or -1 - its place in `cold_keys`
    dst: Int32Array  # (edges,)
    weight: Float64Array  # (edges,)
    cold_keys: pa.Array  # the ids that have edges and no tokens


def open_edges(engine: Engine, table: Table, settings: Settings) -> Source:
    wanted = {
        "src": WantedColumn([settings.graph.src_col], "--set graph.src_col"),
        "dst": WantedColumn([settings.graph.dst_col], "--set graph.dst_col"),
        "weight": optional(settings.graph.weight_col, ["weight"], "--set graph.weight_col"),
    }
    return open_source(engine, table, "edges", wanted, settings.csv)


def _as_new_ids(keys: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert texts to ids of the events' type, with null where no such id has that text."""
    texts = respelt(keys, kind)
    again = id_texts(typed_ids(texts, kind)) if kind != TEXT else texts
    return pc.if_else(pc.equal(again, texts), again, None)


def check_edges(
    rows: Rows, origin: Origin, catalogue: Catalogue, levels: ItemLevels | None, settings: Settings
) -> tuple[EdgeRows, Tally]:
    ids = {name: read_ids(rows[name], name, origin) for name in ("src", "dst")}
    src_ids, dst_ids = (at_level(each, levels) for each in ids.values())
    no_src, no_dst = src_ids.codes < 0, dst_ids.codes < 0
    reasons = [("empty_row", no_src & no_dst), ("missing_end", no_src | no_dst)]
    weight = np.ones(len(no_src))
    if "weight" in rows:
        weight, weight_reasons = read_weights(rows["weight"], origin, settings.csv.decimal)
        reasons += weight_reasons
    numbers = catalogue.numbers(src_ids.keys)
    unknown = np.flatnonzero(numbers < 0)
    new_keys = _as_new_ids(src_ids.keys.take(unknown), catalogue.id_type)
    is_foreign = np.zeros(len(numbers), bool)
    is_foreign[unknown] = as_mask(new_keys.is_null())
    numbers[unknown] = -1 - np.arange(len(unknown))
    src, dst = src_ids.per_row(numbers, -1), dst_ids.per_row(catalogue.numbers(dst_ids.keys), -1)
    is_same = src_ids.per_row(exact_places(src_ids.keys, dst_ids.keys), -1) == dst_ids.codes
    reasons += [
        ("weight_not_positive", weight <= 0),
        ("self_loop", is_same),
        ("neighbour_has_no_events", dst < 0),
        ("self_loop", src == dst),
        ("id_of_another_type", src_ids.per_row(is_foreign)),
    ]
    verdicts = judge_rows(rows, ids, reasons, origin, settings.csv)
    kept, tally = verdicts.is_one_of(KEPT), verdicts.tally
    tally.counts += Counter(matched=(src >= 0).sum(), cold=int((kept & (src < 0)).sum()))
    sound = np.flatnonzero(verdicts.is_one_of("neighbour_has_no_events", "id_of_another_type"))
    if len(sound):
        tally.examples["unmatched"] = [src_ids.keys[src_ids.codes[sound[0]]].as_py()]
    tally.add_to_digest(src_ids.hashes()[kept], dst_ids.hashes()[kept], weight[kept])
    src, dst = src[kept].astype(np.int32), dst[kept].astype(np.int32)
    used, place = np.unique(-1 - src[src < 0], return_inverse=True)
    src[src < 0] = -1 - place
    return EdgeRows(src, dst, weight[kept], new_keys.take(used)), tally
