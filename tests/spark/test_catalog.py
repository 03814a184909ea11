"""Tables that are read from a catalog, and written to one."""

import json
import os
import shlex
import socket
import subprocess
import sys

import pandas as pd
import pytest
from pyspark.errors import AnalysisException

import urnlda
from catalogs import (
    QUICK,
    assert_a_kill_in_mid_copy_does_no_harm,
    assert_copied,
    assert_only_the_window_is_opened,
)
from helpers import ROOT, table
from servers import LOOPBACK, spark_options
from urnlda.cli import main
from urnlda.engines.spark_catalog import SparkCatalog


def test_a_catalog_table_is_read_and_its_name_is_never_sql(
    spark, run, shop_frames, tmp_path, capsys
):
    shop_frames[0].createOrReplaceTempView("sales")
    job = ["score", f"--model={run.path}", f"--output={tmp_path}", "--run-id=a", "--engine=local"]
    assert main([*job, "--events=table:sales; DROP VIEW sales"]) == 2
    assert "Cannot read table:sales; DROP" in capsys.readouterr().err
    assert main([*job, "--events=table:sales"]) == 0
    assert table(tmp_path / "a", "user_topics").equals(table(run, "user_topics"))


def test_each_run_id_has_one_partition_of_each_table(spark, run, shop, tmp_path):
    spark.sql("CREATE SCHEMA scored")
    some, settings = shop.events.query("user_id < 20"), {"output.table": "spark_catalog.scored"}
    for run_id, events in (("a", some[:30]), ("b", some), ("a", some[:3])):
        scored = urnlda.score(
            events, run, output=tmp_path, run_id=run_id, replace=True, settings=settings
        )
    assert "table:spark_catalog.scored.user_topics" in scored.manifest["user_data"]
    for name in ("user_topics", "recommendations"):
        assert_copied(spark, f"scored.{name}", tmp_path / "a", tmp_path / "b")


def test_a_schema_that_is_not_there_exits_2(spark, run, shop, tmp_path, capsys):
    flags = [
        f"--model={run.path}",
        f"--events={shop.folder}/events.parquet",
        f"--output={tmp_path}",
    ]
    assert main(["score", *flags, "--output-table=absent"]) == 2
    assert "no schema absent" in capsys.readouterr().err


def test_scores_do_not_overwrite_a_trained_run(spark, run, shop_frames, tmp_path):
    spark.sql("CREATE SCHEMA trained")
    spark.createDataFrame([("first",)], ["run_id"]).write.saveAsTable("trained.topics")
    settings = {"output.table": "trained"}
    with pytest.raises(urnlda.OutputError, match="holds the trained run first"):
        urnlda.score(shop_frames[0], run, output=tmp_path, run_id="first", settings=settings)


def test_a_table_of_format_1_gains_the_new_columns_and_keeps_its_rows(spark, tmp_path):
    stored = ROOT / "tests/format-1"
    spark.sql("CREATE SCHEMA upgraded")
    old = spark.read.parquet(f"{stored}/runs/one/recommendations")
    old.write.partitionBy("run_id").saveAsTable("upgraded.recommendations")
    settings = {"output.table": "upgraded"}
    new = urnlda.score(stored / "events.csv", stored / "runs", output=tmp_path, settings=settings)
    assert new.recommendations.because_item_id.count()
    assert_copied(spark, "upgraded.recommendations", stored / "runs/one", new.path)


def partitions_of(spark, name):
    return dict(spark.table(name).groupBy("run_id").count().collect())


def test_a_replacement_leaves_no_old_rows_in_the_catalog(spark, run, shop, tmp_path):
    spark.sql("CREATE SCHEMA replaced")
    options, settings = {"output": tmp_path, "run_id": "a"}, {"output.table": "replaced"}
    urnlda.score(shop.events, run, settings=settings, **options)
    with pytest.raises(urnlda.OutputError, match="Give --output-table replaced again"):
        urnlda.score(shop.events, run, replace=True, **options)
    urnlda.score(
        shop.events, run, replace=True, settings=settings | {"recommend.count": 0}, **options
    )
    assert partitions_of(spark, "replaced.recommendations") == {}


def test_forget_reaches_every_partition_and_loses_no_row_to_a_kill(
    spark, run, shop, tmp_path, monkeypatch
):
    spark.sql("CREATE SCHEMA forgotten")
    settings = {"output.table": "forgotten", "output.keep_runs": 1}
    for run_id in "ab":  # The first is then in the catalog alone.
        urnlda.score(shop.events, run, output=tmp_path, run_id=run_id, settings=settings)
    leavers, before = pd.DataFrame({"user_id": ["3", "4"]}), table(tmp_path / "b", "user_topics")

    def killed_while_overwriting(catalog, path, name, run_id):
        catalog.clear(name, run_id)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SparkCatalog, "copy", killed_while_overwriting)
        with pytest.raises(KeyboardInterrupt):
            urnlda.forget(leavers, output=tmp_path)
    assert urnlda.forget(leavers, output=tmp_path)["table:forgotten.recommendations"] == 80
    assert partitions_of(spark, "forgotten.user_topics") == dict.fromkeys("ab", len(before) - 20)
    for name in ("user_topics", "user_themes", "topic_members", "recommendations"):
        assert spark.table(f"forgotten.{name}").where("user_id in (3, 4)").isEmpty()
    assert not (tmp_path / "_staging").exists()


@pytest.mark.parametrize("kind", ["date", "string"])
def test_a_tables_old_partitions_are_never_opened(spark, timed, tmp_path, kind):
    assert_only_the_window_is_opened(spark, timed, tmp_path, f"by_{kind}", "parquet", kind)
    settings = {"events.since": "2024-06-01", "events.partition_col": "day"}
    with pytest.raises(urnlda.InputError, match=r"no column 'day'.*events\.partition_col"):
        urnlda.train(f"table:by_{kind}", output=tmp_path / "none", settings=settings)


def test_a_metastore_that_is_down_is_worth_a_retry(shop, tmp_path):
    script = "import sys; from urnlda.cli import main; from urnlda.engines.session import *\n"
    script += "with job_session(needs_catalog=True, is_small=True):\n"
    script += "    for words in eval(sys.argv[1]): print(main(words))"
    reads, writes = "--events=table:sales", f"--events={shop.folder}/events.parquet"
    jobs = [
        ["train", reads, f"--output={tmp_path}/out", "--run-id=reads"],
        ["train", writes, "--output-table=shop", f"--output={tmp_path}/out", "--run-id=writes"],
    ]
    with socket.socket() as metastore:  # It has the port, and does not listen.
        metastore.bind((LOOPBACK, 0))
        hive = {"uris": "thrift://{}:{}".format(*metastore.getsockname()), "connect.retries": 1}
        hive["client.connect.retry.delay"] = 0
        conf = spark_options({f"spark.hadoop.hive.metastore.{k}": v for k, v in hive.items()})
        own = {"PYSPARK_SUBMIT_ARGS": shlex.join([*conf, "pyspark-shell"])}
        done = subprocess.run(
            [sys.executable, "-c", script, repr(jobs)],
            env={**os.environ, **own, "SPARK_LOCAL_IP": LOOPBACK},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.stdout.split() == ["1", "1"], done.stderr
    assert done.stderr.count("Run the same command again.") == 2
    assert json.loads((tmp_path / "out/_failed/writes/status.json").read_text())["retry"]


def test_a_metastore_that_goes_down_before_the_copy_costs_no_sweeps(
    spark, shop, tmp_path, monkeypatch
):
    def down(*_):  # These are Spark's words for the metastore of the test above.
        raise AnalysisException(
            "org.apache.hadoop.hive.ql.metadata.HiveException: java.lang.RuntimeException: Unable "
            "to instantiate org.apache.hadoop.hive.ql.metadata.SessionHiveMetaStoreClient"
        )

    spark.sql("CREATE SCHEMA outage")
    settings = QUICK | {"training.sweeps": 14, "training.checkpoint_every": 5}
    options = {"output": tmp_path, "run_id": "a", "settings": settings | {"output.table": "outage"}}
    for method in ("table", "sql"):  # It fails at the copy, and then as the retry begins.
        with monkeypatch.context() as patch:
            patch.setattr(type(spark), method, down)
            with pytest.raises(urnlda.TemporaryError, match="could not reach the catalog"):
                urnlda.train(shop.events, **options)
        assert not (tmp_path / "latest.json").exists()
    retried = urnlda.train(shop.events, **options)
    assert retried.manifest["resumed_from_sweep"]
    assert_copied(spark, "outage.user_topics", retried.path)


def test_a_kill_in_mid_copy_leaves_no_rows_for_the_retry_to_commit(spark, run, shop, tmp_path):
    spark.sql("CREATE SCHEMA killed")
    assert_a_kill_in_mid_copy_does_no_harm(spark, run, shop, tmp_path, "killed", "parquet")
