"""Spark reads a shop's own export as the local engine reads the clean log."""

import subprocess
import sys

import pyspark
import pytest

import urnlda
from exports import as_baskets, in_parts, on_first_rows, order_lines
from helpers import assert_same_tables, flags_of, manifest_of
from servers import connect_server
from urnlda.cli import main

QUICK = {"model.topics": 5, "training.sweeps": 2}
READING = {
    "events.order_col": "Name",
    "events.item_separator": "|",
    "events.time_format": "%Y-%m-%d at %H:%M:%S",
}
# A process of its own, since a Connect session changes what pyspark's functions are.
CONNECT = """
import sys
import urnlda.dataflow.engine
from pyspark.sql import SparkSession

address, events, output, settings = sys.argv[1:]
frame = SparkSession.builder.remote(address).getOrCreate().read.parquet(events)
urnlda.dataflow.engine.ROWS_PER_CHUNK = 100
urnlda.train(frame, output=output, settings=eval(settings), run_id="r")
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Return an export whose orders have two baskets, its settings, and the clean log's run."""
    folder, lines = tmp_path_factory.mktemp("export"), order_lines()
    halves = as_baskets(lines.assign(Name=lines.Name + (lines.index % 2).astype(str)), "|".join)
    halves = halves.assign(
        Name=halves.Name.str[:-1], timestamp=halves.timestamp.str.replace(" ", " at ")
    )
    (folder / "users.csv").write_text("user_id\nu7\n")
    local = {**QUICK, "training.engine": "local"}
    run = urnlda.train(lines[lines.user_id != "u7"], output=folder, settings=local, run_id="r")
    settings = {**QUICK, **READING, "events.exclude_users": str(folder / "users.csv")}
    return on_first_rows(halves), settings, run


def test_orders_that_span_files_give_the_clean_logs_tables(spark, exported, tmp_path, monkeypatch):
    export, settings, run = exported
    monkeypatch.setattr("urnlda.dataflow.engine.ROWS_PER_CHUNK", 100)
    flags = [f"--events={in_parts(export, tmp_path / 'log', 'csv')}", f"--output={tmp_path}/out"]
    assert main(["train", *flags, *flags_of(settings), "--run-id=r"]) == 0
    assert_same_tables(run, tmp_path / "out/r")
    account = manifest_of(tmp_path / "out/r")["events"]
    assert (account["rows_filled_from_order"], account["baskets_split"]) == (120, 240)
    assert account["rows_dropped"] == {"excluded_user": 8}


def test_the_order_column_of_a_dataframe_is_suggested(spark, tmp_path):
    folder = in_parts(on_first_rows(order_lines()), tmp_path / "log", "parquet", 1)
    with pytest.raises(urnlda.InputError, match=r"events\.order_col=Name"):
        urnlda.train(
            spark.read.parquet(str(folder)),
            output=tmp_path,
            settings={"events.since": "2024-01-01"},
        )


@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3.5 ships no Connect server.")
def test_connect_gives_the_clean_logs_tables(exported, tmp_path):
    export, settings, run = exported
    quick = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    with connect_server(tmp_path, quick) as (address, _):
        words = address, in_parts(export, tmp_path / "log", "parquet"), tmp_path, repr(settings)
        subprocess.run([sys.executable, "-c", CONNECT, *words], check=True)
    assert_same_tables(run, tmp_path / "r")
