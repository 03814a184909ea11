"""Delta and Iceberg from their makers' jars, as inputs and as --output-table."""

import shlex
import sys
import uuid

import pandas as pd
import pytest

import urnlda
from catalogs import (
    QUICK,
    assert_a_kill_in_mid_copy_does_no_harm,
    assert_copied,
    assert_only_the_window_is_opened,
    location_of,
)
from helpers import ROOT, assert_same_tables, flags_of, manifest_of, table
from servers import LOOPBACK, class_path, spark_options
from urnlda.cli import main
from urnlda.engines.session import job_session
from urnlda.engines.spark import SparkEngine

CATALOGS = {"delta": "spark_catalog", "iceberg": "ice"}
IN_THE_DRIVER = {**QUICK, "training.engine": "local"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    conf = {
        "spark.driver.extraClassPath": class_path("lakehouse"),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": folder / "iceberg",
        "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.default_iceberg.type": "hadoop",
        "spark.sql.catalog.default_iceberg.warehouse": folder / "unused",
        "spark.sql.catalogImplementation": "in-memory",
        "spark.sql.warehouse.dir": folder / "delta",
        "spark.sql.shuffle.partitions": 2,
        "spark.databricks.delta.snapshotPartitions": 1,
    }
    with pytest.MonkeyPatch.context() as patch:
        options = ["--master", "local[2,2]", *spark_options(conf), "pyspark-shell"]
        patch.setenv("PYSPARK_SUBMIT_ARGS", shlex.join(options))
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", LOOPBACK)
        with job_session() as session:
            yield session


@pytest.fixture(params=list(CATALOGS))
def kind(request, spark):
    spark.conf.set("spark.sql.sources.default", request.param)
    return request.param


@pytest.fixture
def schema(spark, kind):
    name = f"{CATALOGS[kind]}.s{uuid.uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {name}")
    return name


@pytest.fixture
def sales(spark, schema, kind, shop):
    """A table whose deletes and updates leave the old files in use, and only mark their rows."""
    marks = {
        "delta": {"delta.enableDeletionVectors": "true"},
        "iceberg": {f"write.{each}.mode": "merge-on-read" for each in ("delete", "update")},
    }
    events = spark.read.parquet(f"{shop.folder}/events.parquet")
    writer = events.writeTo(f"{schema}.sales").using(kind)
    for name, value in marks[kind].items():
        writer = writer.tableProperty(name, value)
    writer.create()
    return f"{schema}.sales"


def version_of(spark, name, kind):
    if kind == "delta":
        return str(spark.sql(f"DESCRIBE HISTORY {name}").first().version)
    return str(spark.table(f"{name}.history").orderBy("made_current_at").tail(1)[0].snapshot_id)


def test_a_short_night(spark, kind, schema, sales, shop, tmp_path):
    spark.sql(f"DELETE FROM {sales} WHERE user_id < 20")
    flags = [f"--events=table:{sales}", f"--output={tmp_path}", "--run-id=a", *flags_of(QUICK)]
    assert main(["train", *flags, f"--output-table={schema}", "--blocks=1"]) == 0
    left = shop.events.query("user_id >= 20")
    assert_same_tables(urnlda.train(left, output=tmp_path / "b", settings=QUICK), tmp_path / "a")
    manifest = manifest_of(tmp_path / "a")
    assert manifest["snapshots"] == {f"table:{sales}": version_of(spark, sales, kind)}
    for name in manifest["catalog_tables"]:
        assert_copied(spark, name, tmp_path / "a")
    assert version_of(spark, f"{schema}.user_topics", kind)


@pytest.mark.parametrize("by", ["name", "path"])
def test_a_run_sees_one_snapshot_while_another_job_writes(
    spark, kind, sales, shop, tmp_path, monkeypatch, by
):
    spark.sql(f"DELETE FROM {sales} WHERE user_id < 20")
    spark.sql(f"UPDATE {sales} SET item_id = 7 WHERE item_id = 8")
    version, scan = version_of(spark, sales, kind), SparkEngine._scan

    def after_two_commits(engine, frame):
        spark.sql(f"INSERT INTO {sales} VALUES (5000, 1, 1)")
        spark.sql(f"DELETE FROM {sales} WHERE user_id BETWEEN 20 AND 99")
        return scan(engine, frame)

    monkeypatch.setattr(SparkEngine, "_scan", after_two_commits)
    events = f"table:{sales}" if by == "name" else location_of(spark, sales)
    ours = urnlda.train(events, output=tmp_path / "a", settings=IN_THE_DRIVER)
    then = shop.events.query("user_id >= 20").replace({"item_id": {8: 7}})
    assert_same_tables(urnlda.train(then, output=tmp_path / "b", settings=QUICK), ours)
    assert [*ours.manifest["snapshots"].values()] == [version] != [version_of(spark, sales, kind)]


@pytest.mark.parametrize("kind", ["iceberg"], indirect=True)
def test_an_iceberg_branch_is_read_by_its_name(spark, sales, shop, tmp_path):
    spark.sql(f"ALTER TABLE {sales} CREATE BRANCH audit")
    spark.sql(f"DELETE FROM {sales} WHERE user_id < 20")
    ours = urnlda.train(f"table:{sales}.branch_audit", output=tmp_path, settings=IN_THE_DRIVER)
    assert ours.manifest["events"]["rows_read"] == len(shop.events)


def test_old_partitions_are_never_opened(spark, kind, schema, timed, tmp_path):
    assert_only_the_window_is_opened(spark, timed, tmp_path, f"{schema}.sales", kind, "date")


def test_replace_and_retention_leave_each_run_its_own_rows(spark, schema, run, shop, tmp_path):
    settings = {"output.table": schema, "output.keep_runs": 1, "training.engine": "local"}
    options = {"output": tmp_path / "out", "replace": True, "settings": settings}
    urnlda.score(shop.events[:300], run, run_id="a", **options)
    urnlda.score(shop.events[100:200], run, run_id="a", **options)
    kept = urnlda.score(shop.events[100:200], run, run_id="a", output=tmp_path / "kept")
    last = urnlda.score(shop.events[:50], run, run_id="b", **options)
    assert not (tmp_path / "out/a").exists()
    for name in ("user_topics", "recommendations"):
        assert_copied(spark, f"{schema}.{name}", kept.path, last.path)


def test_a_table_of_an_earlier_release_gains_the_new_columns(spark, schema, tmp_path):
    stored, name = ROOT / "tests/format-1", f"{schema}.recommendations"
    old = spark.read.parquet(f"{stored}/runs/one/recommendations")
    old.write.partitionBy("run_id").saveAsTable(name)
    settings = {"output.table": schema, "training.engine": "local"}
    new = urnlda.score(stored / "events.csv", stored / "runs", output=tmp_path, settings=settings)
    assert "because_item_id" not in old.columns
    assert_copied(spark, name, stored / "runs/one", new.path)


def test_a_kill_in_mid_copy_publishes_nothing_and_forget_reaches_what_the_retry_wrote(
    spark, kind, schema, run, shop, tmp_path
):
    copies = assert_a_kill_in_mid_copy_does_no_harm(spark, run, shop, tmp_path, schema, kind)
    output = tmp_path / "out"
    assert {3, 4} <= {*table(output / "b", "user_topics").user_id}
    removed = urnlda.forget(pd.DataFrame({"user_id": [3, 4]}), output=output)
    in_runs = removed["a/recommendations"] + removed["b/recommendations"]
    assert removed[f"table:{schema}.recommendations"] == in_runs > 0
    for name in copies:
        assert spark.table(name).where("user_id in (3, 4)").isEmpty()
        assert_copied(spark, name, output / "a", output / "b")
