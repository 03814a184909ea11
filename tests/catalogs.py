"""What must hold for a catalog's tables, whatever their format is."""

import functools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

from chispa import assert_df_equality

import urnlda
from helpers import ROOT, assert_same_tables
from urnlda.publishing import lock

QUICK = {"model.topics": 4, "training.sweeps": 2}


def location_of(spark, name):
    return spark.sql(f"DESCRIBE EXTENDED {name}").where("col_name = 'Location'").first()[1]


def assert_copied(spark, name, *runs, where="true"):
    """The catalog's table has the rows of these runs, and no others."""
    frames = (spark.read.parquet(f"{run}/{name.rpartition('.')[2]}") for run in runs)
    both = functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)
    loosely = {"ignore_row_order": True, "ignore_column_order": True, "ignore_nullable": True}
    assert_df_equality(spark.table(name).where(where), both, ignore_metadata=True, **loosely)


def assert_only_the_window_is_opened(spark, timed, folder, name, provider, kind):
    """Damage the months before the window, and train on the table."""
    timed.events.to_parquet(folder / "log.parquet", coerce_timestamps="us")
    log = spark.read.parquet(f"{folder}/log.parquet")
    log = log.selectExpr("*", f"cast(trunc(timestamp, 'month') as {kind}) dt")
    log.write.format(provider).partitionBy("dt").saveAsTable(name)
    place = location_of(spark, name)
    old = list(Path(place.removeprefix("file:")).glob("**/dt=2024-0[34]-01/[!.]*.parquet"))
    assert len(old) == 2
    for file in old:
        file.write_bytes(bytes(file.stat().st_size))
    settings = {**QUICK, "events.since": "2024-05-20", "training.engine": "local"}
    pruning = {**settings, "events.partition_col": "DT"}
    ours = urnlda.train(f"table:{name}", output=folder / "table", settings=pruning)
    assert_same_tables(urnlda.train(timed.events, output=folder / "all", settings=settings), ours)
    account = ours.manifest["events"]
    assert account["folders_skipped"] == 2
    assert account["rows_read"] == (timed.events.timestamp >= "2024-05-01").sum()


def assert_a_kill_in_mid_copy_does_no_harm(spark, run, shop, folder, schema, provider):
    """Publish night `a`, kill night `b` with SIGKILL, retry it on less, and return the tables."""
    settings, output = {"output.table": schema, "training.engine": "local"}, folder / "out"
    first = urnlda.score(shop.events[:100], run, output=output, run_id="a", settings=settings)
    names = first.manifest["catalog_tables"]
    # Spark's own catalog is in this JVM's memory, so the other one is told of its tables.
    tables = (
        f"CREATE TABLE {name} USING {provider} LOCATION '{location_of(spark, name)}'"
        for name in names
    )
    known = [] if provider == "iceberg" else [f"CREATE SCHEMA {schema}", *tables]
    job = ["score", f"--model={run.path}", f"--events={shop.folder}/events.parquet", "--run-id=b"]
    job += [f"--output={output}", f"--output-table={schema}", "--engine=local"]
    one_task = re.sub(r"local\[2", "local[1", os.environ["PYSPARK_SUBMIT_ARGS"])
    killed = subprocess.run(
        [sys.executable, ROOT / "tests/killed_copy.py", json.dumps(known), *job],
        env={**os.environ, "PYSPARK_SUBMIT_ARGS": one_task, "TMPDIR": str(folder)},
        start_new_session=True,
        capture_output=True,
        text=True,
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr[-3000:]
    assert json.loads((output / "latest.json").read_text())["run_id"] == "a"
    for name in names:
        spark.catalog.refreshTable(name)
        assert_copied(spark, name, first.path, where="run_id = 'a'")
    with mock.patch.object(lock, "LEASE_SECONDS", 1):
        second = urnlda.score(shop.events[:300], run, output=output, run_id="b", settings=settings)
    for name in names:
        assert_copied(spark, name, first.path, second.path)
    assert not (output / "_staging").exists()
    return names
