"""A run's tables, copied into a catalog as one partition of each."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from urnlda.dataflow.engine import Catalog
from urnlda.engines.snapshots import quoted
from urnlda.engines.spark_errors import java_cause, outages_retried
from urnlda.engines.spark_tables import literal
from urnlda.errors import OutputError


@contextmanager
def _errors_told_apart() -> Iterator[None]:
    """Tell an outage from a refusal. Spark raises an AnalysisException for both."""
    try:
        with outages_retried("the catalog of --output-table"):
            yield
    except AnalysisException as error:
        raise OutputError(
            f"The catalog refused: {java_cause(error).rstrip('.')}. Give another --output-table."
        ) from None


class SparkCatalog(Catalog):
    @_errors_told_apart()
    def __init__(self, spark: SparkSession, schema: str) -> None:
        self._spark, self._schema = spark, schema
        try:
            spark.sql(f"DESCRIBE NAMESPACE {quoted(schema)}").collect()
        except AnalysisException as error:
            if "SCHEMA_NOT_FOUND" not in str(error):
                raise
            raise OutputError(
                f"The catalog has no schema {schema}. Create it, or give another --output-table."
            ) from None

    @_errors_told_apart()
    def require_untrained(self, run_id: str) -> None:
        table = quoted(f"{self._schema}.topics")
        if self._spark.catalog.tableExists(table):
            topics = self._spark.table(table)
            if not topics.where(topics["run_id"] == run_id).isEmpty():
                raise OutputError(
                    f"{self._schema} holds the trained run {run_id}, which this would overwrite. "
                    "Give this job another --run-id or --output-table."
                )

    @_errors_told_apart()
    def copy(self, path: str, name: str, run_id: str) -> None:
        """Replace this run's partition, and leave the others. `run_id` has been checked.

        A table that an earlier version made gains the columns that it lacks.
        """
        spark, full_name = self._spark, f"{self._schema}.{name}"
        frame, table = spark.read.parquet(literal(path)), quoted(full_name)
        if not spark.catalog.tableExists(table):
            frame.limit(0).write.partitionBy("run_id").saveAsTable(table)
        own, theirs = dict(frame.dtypes), dict(spark.table(table).dtypes)
        if not theirs.items() <= own.items() or "run_id" not in theirs:
            raise OutputError(
                f"{full_name} has other columns or types than this run's: "
                f"{frame.schema.simpleString()}. Give another --output-table."
            )
        if new := [f"{quoted(name)} {own[name]}" for name in own if name not in theirs]:
            spark.sql(f"ALTER TABLE {table} ADD COLUMNS ({', '.join(new)})")
        self._overwrite(table, run_id, frame)

    def _overwrite(self, table: str, run_id: str, frame: DataFrame) -> None:
        rows = frame.select(*self._spark.table(table).columns).drop("run_id")
        # Naming the partition is safe whatever the session's partitionOverwriteMode is.
        insert = f"INSERT OVERWRITE TABLE {table} PARTITION (run_id = '{run_id}')"
        self._spark.sql(insert + " SELECT * FROM {rows}", rows=rows)

    @_errors_told_apart()
    def has(self, name: str) -> bool:
        return self._spark.catalog.tableExists(quoted(f"{self._schema}.{name}"))

    @_errors_told_apart()
    def clear(self, name: str, run_id: str) -> None:
        if self.has(name):
            table = quoted(f"{self._schema}.{name}")
            nothing = self._spark.createDataFrame([], self._spark.table(table).schema)
            self._overwrite(table, run_id, nothing)

    @_errors_told_apart()
    def save_without(self, name: str, run_id: str, users: str, path: str) -> None:
        rows = self._spark.table(quoted(f"{self._schema}.{name}"))
        unwanted = self._spark.read.parquet(literal(users))
        kept = rows.where(rows["run_id"] == run_id).join(unwanted, "user_id", "left_anti")
        kept.write.mode("overwrite").parquet(path)
