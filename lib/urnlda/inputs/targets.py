"""Reading `--targets`: the items that each audience is wanted for."""

import unicodedata
from typing import NamedTuple

import pyarrow as pa

from urnlda.contracts import MAX_AUDIENCES
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.frames import plain
from urnlda.dataflow.records import fold
from urnlda.errors import InputError
from urnlda.inputs.columns import WantedColumn
from urnlda.inputs.faults import Ids, Rows, Tally, describe
from urnlda.inputs.items import open_items, read_items
from urnlda.inputs.sources import Table
from urnlda.kernels.arrays import BoolArray
from urnlda.notices import warn
from urnlda.settings import Settings
from urnlda.values.ids import id_texts
from urnlda.values.totals import Groups


class TargetList(NamedTuple):
    """The distinct pairs of an audience and an item, as text and rising."""

    name: str  # of the table
    audience_keys: pa.Array  # (pairs,)
    item_keys: pa.Array  # (pairs,)
    tally: Tally


def read_targets(engine: Engine, table: Table, settings: Settings) -> TargetList:
    """Read the targets, and refuse a table that has no audience or too many."""
    id_col = settings.audience.id_col
    audience = WantedColumn([id_col], "--set audience.id_col")
    source = open_items(engine, table, "targets", settings, audience_id=audience)
    origin = source.origin

    def limited(pairs: Groups) -> Groups:
        if (count := len(pairs.table["audience"].unique())) > MAX_AUDIENCES:
            raise InputError(
                f"{origin.name} has at least {count:,} audiences in '{id_col}', and a run takes "
                f"{MAX_AUDIENCES:,}. Check audience.id_col, or split the table between runs."
            )
        return pairs

    def of_chunk(rows: Rows, items: Ids, is_usable: BoolArray) -> Groups:
        pairs = pa.table({"audience": id_texts(rows["audience_id"]), "item": items.texts()})
        return limited(Groups.of(pairs.filter(is_usable)))

    chunks, tally = read_items(source, "targets", settings, of_chunk)
    pairs = chunks.reduce(lambda one, other: limited(one + other)).table
    if not len(pairs):
        why = f" Rows dropped: {describe(tally.dropped)}." if tally.dropped else ""
        raise InputError(
            f"{origin.name} has no row with both an item and a value of '{id_col}'.{why} "
            "Give --targets a row for each item of each audience."
        )
    pairs = pairs.sort_by([(name, "ascending") for name in pairs.column_names])
    _warn_of_alike_ids(pairs["audience"].unique().to_pylist(), origin.name)
    return TargetList(origin.name, plain(pairs["audience"]), plain(pairs["item"]), tally)


def _warn_of_alike_ids(ids: list[str], table: str) -> None:
    """Name the first two audiences that may be one, typed in two ways."""
    seen: dict[str, str] = {}
    for each in ids:
        folded = fold(unicodedata.normalize("NFKC", each))
        if not folded.isdigit() and (other := seen.setdefault(folded, each)) != each:
            warn(
                f"In {table}, {other!a} and {each!a} are separate audiences. If they are meant "
                "to be one, spell them the same."
            )
            return
