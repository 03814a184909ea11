"""Edges' ends matched to the items that have tokens."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from urnlda.errors import InputError
from urnlda.graph.cold import with_item_ids
from urnlda.inputs.edges import Edges
from urnlda.inputs.faults import describe, first_reason, stop_if_unreadable
from urnlda.inputs.source import reading
from urnlda.inputs.values import other_spelling
from urnlda.settings import CsvSettings
from urnlda.spark.bridge import digest
from urnlda.spark.scratch import Scratch


class Graph(NamedTuple):
    observed: DataFrame
    """graph, src, dst, weight, src_tokens, dst_tokens: both ends have tokens. May repeat."""
    cold: DataFrame
    """graph, src_key, dst, weight: only the lender has tokens. May repeat."""
    rows_read: int
    rows_dropped: dict[str, int]
    observed_rows: int
    cold_rows: int
    covered_items: int
    covered_tokens: int
    fingerprint: str


def with_spellings(catalogue: DataFrame) -> DataFrame:
    """`catalogue` with a `key` for each spelling that names an item: 17850 and 17850.0."""
    others = catalogue.withColumn("key", other_spelling(F.col("item_key"))).dropna(subset="key")
    own = catalogue.withColumn("key", F.col("item_key"))
    return own.unionByName(others.join(own.select("key"), "key", "left_anti"))


def match_ends(rows: DataFrame, names: DataFrame, id_type: str) -> DataFrame:
    """Add each end's item and tokens from `with_spellings`, and the reasons that these give."""
    for end in ("src", "dst"):
        known = names.select("key", "item", "tokens").toDF(f"{end}_key", end, f"{end}_tokens")
        rows = rows.join(known, f"{end}_key", "left")
    # Only the few keys that match no item are kept, and parsed as ids.
    unknown = F.when(F.col("src").isNull(), F.col("src_key"))
    rows = with_item_ids(rows.withColumn("src_key", unknown), id_type)
    unmatched = first_reason(
        ("lender_has_no_events", F.col("dst").isNull()),
        ("self_loop", F.col("src") == F.col("dst")),
        ("id_of_another_type", F.col("src").isNull() & F.col("item_key").isNull()),
    )
    return rows.select(
        "src_key",
        "src",
        "dst",
        "weight",
        "src_tokens",
        "dst_tokens",
        F.coalesce("reason", unmatched).alias("reason"),
    )


def match_graph(
    graphs: Sequence[Edges], catalogue: DataFrame, csv: CsvSettings, scratch: Scratch
) -> Graph:
    names = scratch.keep(with_spellings(catalogue.select("item", "item_key", "tokens")))
    id_type = catalogue.schema["item_id"].dataType.simpleString()
    counts: Counter[str] = Counter()
    frames, digests = [], []
    for number, edges in enumerate(graphs):
        with reading(edges.source.name):
            matched = scratch.keep(match_ends(edges.rows, names, id_type))
        kind = F.coalesce("reason", F.when(F.col("src").isNull(), "cold").otherwise("observed"))
        content = digest(*(F.col(name) for name in ("src_key", "src", "dst", "weight")))
        totals = matched.groupBy(kind).agg(F.count("*"), content, F.count("src")).collect()
        found = {row[0]: row[1] for row in totals}
        stop_if_unreadable(edges.source, edges.rows, found, csv)
        if not (found.keys() & {"observed", "cold"} or any(row[3] for row in totals)):
            raise _no_match(edges, catalogue, found)
        counts.update(found)
        digests += sorted(f"{number} {row[0]} {row[2]}" for row in totals)
        frames.append(matched.where(F.col("reason").isNull()).withColumn("graph", F.lit(number)))
    usable = functools.reduce(DataFrame.unionByName, frames)
    observed = usable.where(F.col("src").isNotNull()).drop("src_key", "reason")
    borrowers = observed.select("src", "src_tokens").distinct()
    items, tokens = borrowers.agg(F.count("*"), F.sum("src_tokens")).collect()[0]
    return Graph(
        observed,
        usable.where(F.col("src").isNull()).select("graph", "src_key", "dst", "weight"),
        counts.total(),
        {reason: n for reason, n in counts.items() if reason not in ("observed", "cold")},
        counts["observed"],
        counts["cold"],
        items,
        tokens or 0,
        ";".join(digests),
    )


def _no_match(edges: Edges, catalogue: DataFrame, counts: dict[str, int]) -> InputError:
    name, edge = edges.source.name, edges.rows.where(F.col("reason").isNull()).first()
    if edge is None:
        return InputError(
            f"{name} has no usable edges ({describe(counts) or 'it has no rows'}). "
            "Check its columns, or leave out --edges."
        )
    item = catalogue.where(F.col("item") == 0).collect()[0]
    return InputError(
        f"No item in {name} is in the events. The graph has ids like {edge.src_key!r}, and the "
        f"events have ids like {item.item_key!r}. Give both the same ids, or check --item-col."
    )
