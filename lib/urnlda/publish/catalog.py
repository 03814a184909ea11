"""A run's tables, copied into a catalog as one partition of each."""

from collections.abc import Mapping

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from urnlda.errors import OutputError


def _quoted(name: str) -> str:
    """The settings let through only letters, digits, _ and -."""
    return ".".join(f"`{part}`" for part in name.split("."))


def require_schema(spark: SparkSession, schema: str) -> None:
    try:
        spark.sql(f"DESCRIBE NAMESPACE {_quoted(schema)}").collect()
    except AnalysisException:
        raise OutputError(
            f"The catalog has no schema {schema}. Create it, or give another --output-table."
        ) from None


def require_untrained(spark: SparkSession, schema: str, run_id: str) -> None:
    """Some users' scores must not take the place of a trained run's tables of all users."""
    table = _quoted(f"{schema}.topics")
    if spark.catalog.tableExists(table):
        topics = spark.table(table)
        if not topics.where(topics["run_id"] == run_id).isEmpty():
            raise OutputError(
                f"{schema} holds the trained run {run_id}, which this would overwrite. "
                "Give `score` another --run-id or --output-table."
            )


def write_to_catalog(schema: str, run_id: str, tables: Mapping[str, DataFrame]) -> None:
    """Replace this run's partitions, and leave the others. `run_id` has been checked."""
    for name, frame in tables.items():
        spark, table = frame.sparkSession, _quoted(f"{schema}.{name}")
        try:
            if not spark.catalog.tableExists(table):
                frame.limit(0).write.partitionBy("run_id").saveAsTable(table)
            if spark.table(table).dtypes != frame.dtypes:
                raise OutputError(
                    f"{schema}.{name} has other columns or types than this run's: "
                    f"{frame.schema.simpleString()}. Give another --output-table."
                )
            # Naming the partition is safe whatever the session's partitionOverwriteMode is.
            insert = f"INSERT OVERWRITE TABLE {table} PARTITION (run_id = '{run_id}')"
            spark.sql(insert + " SELECT * FROM {rows}", rows=frame.drop("run_id"))
        except AnalysisException as error:
            raise OutputError(
                f"Cannot write the table {schema}.{name}: {str(error).splitlines()[0][:300]} "
                "Give another --output-table."
            ) from None
