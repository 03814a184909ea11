"""Catalog, Delta and Iceberg tables, each held at the version that it has when it is opened."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from urnlda.dataflow.engine import LakeFormat
from urnlda.dataflow.outages import is_from_spark
from urnlda.engines.spark_errors import java_cause, outages_retried, planning
from urnlda.errors import InputError


class Snapshot(NamedTuple):
    """A table's rows, which another job's commit does not change if the table has versions."""

    frame: DataFrame
    version: str | None = None  # as VERSION AS OF takes it
    partitions: DataFrame | None = None  # Iceberg's list of them


def quoted(name: str) -> str:
    """Quote each part of a dotted name for SQL, unless it is quoted already."""
    parts = re.findall(r"`((?:[^`]|``)*)`|([^.`\s]+)", name)
    return ".".join(f"`{inside or plain}`" for inside, plain in parts)


def _first(rows: DataFrame, column: str) -> str | None:
    return next((str(row[column]) for row in rows.collect()), None)


def _delta_version(spark: SparkSession, table: str) -> str | None:
    return _first(spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1"), "version")


def _iceberg_facts(metadata: Callable[[str], DataFrame]) -> tuple[str | None, DataFrame | None]:
    """Return a table's version and partitions, given the reader of its metadata tables."""
    version = _first(metadata("refs").where("name = 'main'"), "snapshot_id")
    listed = metadata("partitions")
    return version, listed.select("partition.*") if "partition" in listed.columns else None


def _provider(spark: SparkSession, table: str) -> str:
    """Name a table's format. A view has none."""
    facts = {row[0]: row[1] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()}
    is_table = facts.get("Type") in ("MANAGED", "EXTERNAL")
    return str(facts.get("Provider")).lower() if is_table else ""


def snapshot_by_name(spark: SparkSession, name: str) -> Snapshot:
    with planning(f"table:{name}"):
        frame, table = spark.read.table(name), quoted(name)
        frame.columns  # noqa: B018 - A Connect session looks nothing up until then.
        provider, version, partitions = _provider(spark, table), None, None
        if provider == "delta":
            version = _delta_version(spark, table)
        elif provider == "iceberg" and spark.catalog.tableExists(f"{table}.refs"):  # Not a branch.
            version, partitions = _iceberg_facts(lambda each: spark.read.table(f"{table}.{each}"))
        if version:
            frame = spark.sql(f"SELECT * FROM {table} VERSION AS OF {version}")
        return Snapshot(frame, version, partitions)


def snapshot_by_path(spark: SparkSession, path: str, kind: LakeFormat) -> Snapshot:
    try:
        with outages_retried(path):
            reader = spark.read.format(kind)
            reader.load(path).columns  # noqa: B018 - As above.
            if kind == "delta":
                table = f"delta.`{path.replace('`', '``')}`"
                version, partitions = _delta_version(spark, table), None
            else:
                version, partitions = _iceberg_facts(lambda each: reader.load(f"{path}#{each}"))
            return Snapshot(reader.option("versionAsOf", version).load(path), version, partitions)
    except Exception as error:
        if not is_from_spark(error):
            raise
        raise InputError(
            f"{path} is a folder of {kind.title()}, which this Spark cannot read: "
            f"{java_cause(error).rstrip('.')}. Read as bare Parquet it would bring back deleted "
            f"rows. Add {kind.title()}'s package to Spark, or give the table as table:NAME."
        ) from None
