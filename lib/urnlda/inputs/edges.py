"""The similarity graph, with a reason on each row that cannot be used."""

from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from urnlda.inputs.events import with_weight
from urnlda.inputs.faults import first_reason, id_faults, shown
from urnlda.inputs.source import Source, Wanted, optional
from urnlda.inputs.tables import Table, open_table
from urnlda.inputs.values import id_text
from urnlda.settings import Settings


class Edges(NamedTuple):
    source: Source
    rows: DataFrame
    """src_key, dst_key, weight, reason, shown"""


def read_edges(spark: SparkSession, table: Table, settings: Settings) -> Edges:
    wanted = {
        "src": Wanted([settings.graph.src_col], "--set graph.src_col"),
        "dst": Wanted([settings.graph.dst_col], "--set graph.dst_col"),
        "weight": optional(settings.graph.weight_col, ["weight"], "--set graph.weight_col"),
    }
    source = open_table(spark, table, "edges", list(wanted.values()), settings.csv)
    given = source.select(**wanted)
    keys = {f"{end}_key": id_text(given, end, source.name) for end in ("src", "dst")}
    rows, weight_reasons = with_weight(
        given.withColumns({"shown": shown(given), **keys}), source, settings
    )
    no_src, no_dst = F.col("src_key").isNull(), F.col("dst_key").isNull()
    reason = first_reason(
        *id_faults(source, settings.csv, *keys),
        ("empty_row", no_src & no_dst),
        ("missing_end", no_src | no_dst),
        *weight_reasons,
        ("weight_not_positive", F.col("number") <= 0),
        ("self_loop", F.col("src_key") == F.col("dst_key")),
    )
    weight = F.col("number").alias("weight")
    return Edges(source, rows.select(*keys, weight, reason.alias("reason"), "shown"))
