"""Spark reads the file that was named, with its own reader and the session's settings."""

import contextlib
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality

import urnlda
from helpers import assert_same_tables, flags_of, manifest_of, planted
from urnlda.cli import main
from urnlda.engines import spark as spark_engine
from urnlda.engines.choice import needs_spark
from urnlda.settings import resolve

QUICK = {"model.topics": 4, "training.sweeps": 2}
LOG = planted(users=60)
ROWS = pa.table({"user_id": LOG.users, "item_id": LOG.items})


@contextlib.contextmanager
def session_with(spark, name, value):
    before = spark.conf.get(name, None)
    spark.conf.set(name, value)
    try:
        yield
    finally:
        spark.conf.unset(name) if before is None else spark.conf.set(name, before)


def assert_read_as_locally(events, on_a_disk, folder):
    local, ours = (
        urnlda.train(path, output=folder / each, settings={**QUICK, "training.engine": each})
        for each, path in (("local", on_a_disk), ("spark", events))
    )
    assert_same_tables(local, ours)
    assert ours.manifest["events"] == local.manifest["events"]
    assert ours.manifest["events"]["rows_read"] == len(ROWS)


@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_a_file_uri_is_on_the_disk_whatever_the_default_file_system_is(spark, tmp_path, name):
    """The default one has the same path, with other rows."""
    disk, other = tmp_path / "disk", tmp_path / "other"
    for folder, rows in ((disk, ROWS), (other, ROWS[:300])):
        folder.mkdir()
        pq.write_table(rows, folder / "log.parquet")
        rows.to_pandas().to_csv(folder / "log.csv", index=False)
    site = f"site{uuid.uuid4().hex}"
    with (
        session_with(spark, f"fs.viewfs.mounttable.{site}.link.{disk}", other.as_uri()),
        session_with(spark, "fs.defaultFS", f"viewfs://{site}/"),
    ):
        for root in (f"file://{disk}", disk):
            paths = [f"--events={root}/{name}", f"--output={root}/out", "--run-id=a"]
            assert main(["train", *paths, *flags_of(QUICK)]) == 0
    assert manifest_of(disk / "out/a")["events"]["rows_read"] == len(ROWS)
    assert manifest_of(other / "out/a")["events"]["rows_read"] == 300


def test_dataframes_hold_a_log_and_edges_that_are_on_a_disk(spark, shop, tmp_path, monkeypatch):
    scanned, chunks = [], spark_engine.arrow_chunks
    monkeypatch.setattr(
        spark_engine, "arrow_chunks", lambda on, frame: scanned.append(frame) or chunks(on, frame)
    )
    paths = [f"{shop.folder}/{name}.parquet" for name in ("events", "edges")]
    urnlda.train(*paths, output=tmp_path, settings={**QUICK, "training.engine": "spark"})
    for path in paths:
        (frame,) = (each for each in scanned if each.inputFiles() == [f"file://{path}"])
        assert_df_equality(frame, spark.read.parquet(path).toDF(*frame.columns))


@pytest.mark.parametrize("is_remote", [False, True])
def test_parts_of_other_types_and_columns_are_read_together(mounted, tmp_path, is_remote):
    old = ROWS[:200].cast(pa.schema({"user_id": pa.int32(), "item_id": pa.int16()}))
    old = old.rename_columns(["User ID", "Item_ID"])
    new = ROWS[200:400].append_column("title", pa.repeat("A title", 200))
    keys = pa.array([uuid.UUID(int=each).bytes for each in range(len(ROWS) - 400)], pa.uuid())
    (tmp_path / "log").mkdir()
    for name, rows in enumerate([old, new, ROWS[400:].append_column("event_id", keys)]):
        pq.write_table(rows, tmp_path / f"log/{name}.parquet")
    events = f"{mounted if is_remote else tmp_path}/log"
    assert_read_as_locally(events, tmp_path / "log", tmp_path)


def test_nanoseconds_are_read_in_a_session_that_refuses_them(spark, tmp_path):
    times = pd.date_range("2024-03-01", periods=len(ROWS), freq="h", unit="ns")
    pq.write_table(ROWS.append_column("timestamp", pa.array(times)), path := tmp_path / "a.parquet")
    with session_with(spark, "spark.sql.legacy.parquet.nanosAsLong", "false"):
        assert_read_as_locally(path, path, tmp_path)


def test_a_site_that_ignores_damaged_files_loses_no_rows_in_silence(spark, tmp_path):
    whole = ROWS.to_pandas().to_parquet()
    (tmp_path / "log").mkdir()
    (tmp_path / "log/a.parquet").write_bytes(whole)
    (tmp_path / "log/b.parquet").write_bytes(whole[:4] + b"\xff" * 100 + whole[104:])
    settings = {**QUICK, "training.engine": "spark"}
    with (
        session_with(spark, "spark.sql.files.ignoreCorruptFiles", "true"),
        pytest.raises(urnlda.InputError, match=r"b\.parquet"),
    ):
        urnlda.train(tmp_path / "log", output=tmp_path / "out", settings=settings)


def test_the_sessions_sql_settings_hold_on_the_executors(spark, tmp_path):
    """Only the legacy parser reads a month of one digit, and each task makes its own parser."""
    policy = "spark.sql.legacy.timeParserPolicy"
    text = "concat('2024-', id % 12 + 1, '-15'), if(id < 0, 'yyyy', 'yyyy-MM-dd')"
    columns = "id div 10 user_id", "id % 23 item_id", f"try_to_timestamp({text}) timestamp"
    with session_with(spark, policy, "LEGACY"):
        events = spark.range(600).selectExpr(*columns)
        run = urnlda.train(
            events, output=tmp_path, settings={**QUICK, "events.since": "2024-01-01"}
        )
    assert run.manifest["events"]["rows_kept"] == 600
    assert spark.sparkContext.getLocalProperty(policy) is None


@pytest.mark.parametrize("setting", ["recommend.rules", "topics.curation"])
def test_a_file_of_entries_on_a_store_starts_spark_for_the_local_engine(setting):
    for path, is_needed in (("s3a://bucket/a.toml", True), ("a.toml", False)):
        assert needs_spark([], resolve({"training.engine": "local", setting: path})) == is_needed
