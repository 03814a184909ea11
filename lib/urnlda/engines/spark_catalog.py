"""A run's tables, copied into a catalog as one partition of each."""

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from urnlda.dataflow.engine import Catalog
from urnlda.engines.spark_tables import literal
from urnlda.errors import OutputError


def _quoted(name: str) -> str:
    """Quote a dotted name for SQL. The settings let through only letters, digits, _ and -."""
    return ".".join(f"`{part}`" for part in name.split("."))


class SparkCatalog(Catalog):
    def __init__(self, spark: SparkSession, schema: str) -> None:
        self._spark, self._schema = spark, schema
        try:
            spark.sql(f"DESCRIBE NAMESPACE {_quoted(schema)}").collect()
        except AnalysisException:
            raise OutputError(
                f"The catalog has no schema {schema}. Create it, or give another --output-table."
            ) from None

    def require_untrained(self, run_id: str) -> None:
        table = _quoted(f"{self._schema}.topics")
        if self._spark.catalog.tableExists(table):
            topics = self._spark.table(table)
            if not topics.where(topics["run_id"] == run_id).isEmpty():
                raise OutputError(
                    f"{self._schema} holds the trained run {run_id}, which this would overwrite. "
                    "Give this job another --run-id or --output-table."
                )

    def copy(self, path: str, name: str, run_id: str) -> None:
        """Replace this run's partition, and leave the others. `run_id` has been checked.

        A table that an earlier version made gains the columns that it lacks.
        """
        spark, full_name = self._spark, f"{self._schema}.{name}"
        frame, table = spark.read.parquet(literal(path)), _quoted(full_name)
        try:
            if not spark.catalog.tableExists(table):
                frame.limit(0).write.partitionBy("run_id").saveAsTable(table)
            own, theirs = dict(frame.dtypes), dict(spark.table(table).dtypes)
            if not theirs.items() <= own.items() or "run_id" not in theirs:
                raise OutputError(
                    f"{full_name} has other columns or types than this run's: "
                    f"{frame.schema.simpleString()}. Give another --output-table."
                )
            if new := [f"{_quoted(name)} {own[name]}" for name in own if name not in theirs]:
                spark.sql(f"ALTER TABLE {table} ADD COLUMNS ({', '.join(new)})")
            self._overwrite(table, run_id, frame)
        except AnalysisException as error:
            raise OutputError(
                f"Cannot write the table {full_name}: {str(error).splitlines()[0][:300]} "
                "Give another --output-table."
            ) from None

    def _overwrite(self, table: str, run_id: str, frame: DataFrame) -> None:
        rows = frame.select(*self._spark.table(table).columns).drop("run_id")
        # Naming the partition is safe whatever the session's partitionOverwriteMode is.
        insert = f"INSERT OVERWRITE TABLE {table} PARTITION (run_id = '{run_id}')"
        self._spark.sql(insert + " SELECT * FROM {rows}", rows=rows)

    def has(self, name: str) -> bool:
        return self._spark.catalog.tableExists(_quoted(f"{self._schema}.{name}"))

    def clear(self, name: str, run_id: str) -> None:
        if self.has(name):
            table = _quoted(f"{self._schema}.{name}")
            nothing = self._spark.createDataFrame([], self._spark.table(table).schema)
            self._overwrite(table, run_id, nothing)

    def save_without(self, name: str, run_id: str, users: str, path: str) -> None:
        rows = self._spark.table(_quoted(f"{self._schema}.{name}"))
        unwanted = self._spark.read.parquet(literal(users))
        kept = rows.where(rows["run_id"] == run_id).join(unwanted, "user_id", "left_anti")
        kept.write.mode("overwrite").parquet(path)
