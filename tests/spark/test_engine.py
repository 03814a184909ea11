"""Spark's tables are the local engine's, by every way in and out."""

import contextlib
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa.schema_comparer import assert_schema_equality
from pyspark import RDD

import urnlda
from helpers import assert_same_tables, flags_of, manifest_of, planted, table, tables_of
from urnlda.cli import main
from urnlda.dataflow.files import LocalFiles
from urnlda.engines import spark
from urnlda.engines.hadoop import HadoopFiles
from urnlda.engines.rdds import Executors
from urnlda.gate import input_figures
from urnlda.stored import reader
from urnlda.tables.spec import ID
from urnlda.training import plan, resumable

QUICK = {"model.topics": 4, "training.sweeps": 3}


def options_of(spark):
    return sorted(spark.sql("SET").collect())


@pytest.mark.parametrize(("exchange", "blocks"), [("broadcast", 7), ("partial", 2)])
def test_other_blocks_and_shuffled_rows_give_the_local_engines_tables(
    exchange, blocks, monkeypatch, spark, run, shop, tmp_path, capsys
):
    for name, frame in (("events", shop.events), ("edges", shop.edges)):
        (tmp_path / name).mkdir()
        for part in range(3):
            shuffled = frame.sample(frac=1, random_state=0)[part::3]
            shuffled.to_parquet(tmp_path / name / f"{part}.parquet", index=False)
    flags = [f"--{name}={tmp_path / name}" for name in ("events", "edges", "output")]
    flags += [f"--items={shop.folder}/items.parquet", "--set=training.checkpoint_every=6"]
    flags += [f"--blocks={blocks}", f"--set=training.exchange={exchange}", "--run-id=second"]
    assert spark.conf.get("spark.sql.codegen.wholeStage") == "true"
    before, held = options_of(spark), set(spark.sparkContext._jsc.getPersistentRDDs())
    monkeypatch.setattr(plan, "_CELLS_PER_BLOCK", 700)  # So that there are several blocks of items.
    monkeypatch.setattr("urnlda.recommend.item_neighbours._TOKENS_WORTH_A_COPY", 100)
    assert main(["train", *flags_of(shop.settings), *flags]) == 0

    second = tmp_path / "output/second"
    assert_same_tables(run, second)
    for key in ("input_fingerprint", "metrics", "events", "edges", "figures"):
        assert manifest_of(second)[key] == run.manifest[key]
    assert all(len(pl.read_parquet(second / name)) for name in tables_of(run))
    assert set(spark.sparkContext._jsc.getPersistentRDDs()) <= held
    assert options_of(spark) == before
    assert "Sweep 14/14, log-likelihood" in capsys.readouterr().err


def test_chosen_topics_and_a_learnt_ranking_equal_the_local_engines(spark, timed, tmp_path):
    paths = [f"--{name}={timed.folder}/{name}.parquet" for name in ("events", "items")]
    flags = [*flags_of(timed.settings), "--blocks=3", f"--output={tmp_path}", "--run-id=a"]
    assert main(["train", *paths, *flags]) == 0
    assert_same_tables(timed.run, tmp_path / "a")


def test_spark_dataframes_come_back_with_the_published_columns(
    spark, shop, shop_frames, run, tmp_path
):
    settings = {**shop.settings, "training.engine": "local"}
    ours = urnlda.train(*shop_frames, output=tmp_path / "out [1]", settings=settings)
    assert_same_tables(run, ours)
    ids = {
        "user_id": "bigint",
        "item_id": "int",
        "because_item_id": "int",
        "similar_item_id": "int",
    }
    for name, columns in tables_of(run).items():
        fields = (f"`{name}` {ids[name] if kind == ID else kind}" for name, kind, *_ in columns)
        expected = spark.createDataFrame([], ", ".join(fields))
        assert_schema_equality(getattr(ours, name).schema, expected.schema, ignore_nullable=True)


@pytest.mark.parametrize("exchange", ["broadcast", "partial"])
def test_a_resumed_warm_run_equals_the_local_engines(
    spark, run, shop, tmp_path, monkeypatch, exchange
):
    settings = {**shop.settings, "training": {"warm_sweeps": 10, "checkpoint_every": 7}}
    events = shop.folder / "events.parquet"
    common = {"warm_start": run.path, "run_id": "a"}
    local = urnlda.train(
        events, "none", "none", output=tmp_path / "local", settings=settings, **common
    )

    @contextlib.contextmanager
    def stopping(_):
        def watch(sweep, _):
            if sweep == 8:
                raise KeyboardInterrupt

        yield watch

    monkeypatch.setattr(plan, "_CELLS_PER_BLOCK", 700)
    monkeypatch.setattr(reader, "_DRIVER_BYTES", 0)  # The last model stays on the executors.
    settings |= {"training.engine": "spark", "training.exchange": exchange}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(resumable, "watching", stopping)
        patch.setattr(plan, "_TOKENS_WORTH_A_TASK", 100)  # The first attempt had more cores.
        urnlda.train(events, "none", "none", output=tmp_path / "out", settings=settings, **common)
    resumed = urnlda.train(
        events, "none", "none", output=tmp_path / "out", settings=settings, **common
    )
    assert resumed.manifest["resumed_from_sweep"] == 7
    assert_same_tables(local, resumed)


@pytest.mark.parametrize("driver_bytes", [2**30, 0], ids=["shared whole", "by views"])
def test_score_and_evaluate_equal_the_local_engines(
    spark, run, shop, tmp_path, capsys, monkeypatch, driver_bytes
):
    monkeypatch.setattr(reader, "_DRIVER_BYTES", driver_bytes)
    flags = [
        f"--model={run.path}",
        f"--events={shop.folder}/events.parquet",
        "--set=training.blocks=3",
    ]
    assert main(["score", *flags, f"--output={tmp_path}", "--run-id=a"]) == 0
    for name in ("user_topics", "recommendations"):
        pd.testing.assert_frame_equal(
            table(tmp_path / "a", name), table(run, name), check_exact=True
        )
    scores = []
    for engine in ("spark", "local"):
        assert main(["evaluate", *flags, f"--engine={engine}"]) == 0
        scores.append(json.loads(capsys.readouterr().out))
    assert scores[0] == scores[1]


def test_graphs_and_tunings_equal_the_local_engines(spark, shop, tmp_path):
    events, budget = f"--events={shop.folder}/events.parquet", ["--sweeps=4", "--set=tune.trials=6"]
    text = ["--from=text", f"--items={shop.folder}/items.parquet", "--feature-col=title"]
    for engine in ("spark", "local"):
        own, out = f"--engine={engine}", tmp_path / engine
        assert main(["build-graph", "--from=events", events, own, f"--output={out}/events"]) == 0
        assert main(["build-graph", *text, own, f"--output={out}/text"]) == 0
        assert (
            main(["tune", events, f"--edges={out}/text", *budget, own, f"--output={out}/a.toml"])
            == 0
        )
    for name in ("events", "text"):
        assert pd.read_parquet(tmp_path / "spark" / name).equals(
            pd.read_parquet(tmp_path / "local" / name)
        )
    spark_notes, local_notes = (
        (tmp_path / each / "a.toml").read_text().partition("[")[0] for each in ("spark", "local")
    )
    assert spark_notes == local_notes


def test_odd_columns_are_read_as_the_local_engine_reads_them(mounted, tmp_path):
    log = planted(users=60)
    baskets = [
        [{"item id": Decimal(int(item)), "n": 2} for item in log.items[log.users == user]]
        for user in range(60)
    ]
    kind = pa.list_(pa.struct([("item id", pa.decimal128(38, 10)), ("n", pa.int16())]))
    times = pa.array(pd.date_range("2024-03-01", periods=60, unit="ns"))
    rows = pa.table(
        {
            "a`b.c": np.arange(60, dtype=np.uint32),
            "basket": pa.array(baskets, kind),
            "timestamp": times,
        }
    )
    for day, first in (("1", 0), ("2", 30)):
        (tmp_path / f"log/day={day}").mkdir(parents=True)
        pq.write_table(rows.slice(first, 30), tmp_path / f"log/day={day}/a.parquet")
    columns = {
        "user_col": "a`b.c",
        "item_col": "basket.item id",
        "weight_col": "day",
        "min_users_per_item": 1,
    }
    settings = {
        **QUICK,
        "events": {**columns, "repeats": "count", "half_life_days": 30, "timezone": "Asia/Tokyo"},
    }
    local, ours = (
        urnlda.train(
            f"{root}/log", output=tmp_path / each, settings={**settings, "training.engine": each}
        )
        for each, root in (("local", tmp_path), ("spark", mounted))
    )
    assert_same_tables(local, ours)
    assert ours.manifest["events"] == local.manifest["events"]
    assert ours.manifest["events"]["rows_kept"] == len(log.users)


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_bad_part_is_named_in_one_line_and_is_not_retried(mounted, tmp_path, capsys, is_remote):
    root = mounted if is_remote else tmp_path
    (tmp_path / "log").mkdir()
    log = planted(users=3000)
    for name in ("a", "b"):
        pq.write_table(
            pa.table({"user_id": log.users, "item_id": log.items}), tmp_path / f"log/{name}.parquet"
        )
    whole = (tmp_path / "log/b.parquet").read_bytes()
    for damaged in (whole[:4] + b"\xff" * 300 + whole[304:], whole[:-50], b""):
        (tmp_path / "log/b.parquet").write_bytes(damaged)
        assert main(["train", f"--events={root}/log", f"--output={tmp_path}/out"]) == 2
        (said,) = capsys.readouterr().err.splitlines()
        assert "log/b.parquet" in said


def test_a_tasks_own_refusal_reaches_the_user_as_it_is(spark, tmp_path, capsys):
    (tmp_path / "log.jsonl").write_text(
        '{"user_id": 1, "item_id": 2, "x": %s}' % ("[" * 900 + "]" * 900)
    )
    assert main(["train", f"--events={tmp_path}/log.jsonl", f"--output={tmp_path}/out"]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert "nested more than 200 deep" in said


def test_a_colon_in_a_path_is_only_a_character(spark, shop, tmp_path):
    (tmp_path / "at=09:30").mkdir()
    shop.events.to_parquet(tmp_path / "at=09:30/log 09:30.parquet")
    flags = [f"--events={tmp_path}/at=09:30", f"--output={tmp_path}/out:1", "--run-id=a"]
    assert main(["train", *flags, *flags_of(QUICK)]) == 0
    assert manifest_of(tmp_path / "out:1/a")["events"]["rows_read"] == len(shop.events)


def test_a_delta_table_is_never_read_as_bare_parquet(spark, shop, tmp_path, capsys):
    (tmp_path / "sales/_delta_log").mkdir(parents=True)
    shop.events.to_parquet(tmp_path / "sales/a.parquet")
    assert (
        main(["train", f"--events={tmp_path}/sales", f"--output={tmp_path}/out", "--engine=local"])
        == 2
    )
    assert "folder of Delta, which this Spark cannot read" in capsys.readouterr().err


@pytest.mark.parametrize("engine", ["spark", "local"])
def test_paths_go_through_hadoops_file_systems(run, shop, tmp_path, mounted, monkeypatch, engine):
    (tmp_path / "log").mkdir()
    (tmp_path / "log/a.csv.gz").write_bytes(
        gzip.compress(shop.events[:50].to_csv(index=False).encode())
    )
    shop.events[50:].to_csv(tmp_path / "log/b.csv", index=False)
    shop.edges.to_parquet(tmp_path / "edges.parquet")
    monkeypatch.setattr(spark, "_WHOLE_FILE_BYTES", 5000)  # The larger part comes by its lines.
    flags = [*flags_of(QUICK), "--set=training.checkpoint_every=2", "--run-id=a"]
    for root, own, out in ((mounted, engine, "far"), (tmp_path, "local", "near")):
        paths = [f"--events={root}/log", f"--edges={root}/edges.parquet", f"--output={root}/{out}"]
        assert main(["train", *paths, *flags, f"--engine={own}"]) == 0
    assert_same_tables(tmp_path / "near/a", tmp_path / "far/a")
    paths = [f"--events={mounted}/log", f"--model={mounted}/far", f"--output={mounted}/scores"]
    assert main(["score", *paths, "--run-id=b", f"--engine={engine}"]) == 0
    assert table(tmp_path / "scores/b", "user_topics").equals(
        table(tmp_path / "near/a", "user_topics")
    )


def test_a_file_is_never_missing_while_hadoop_overwrites_it(spark, tmp_path, mounted):
    files, is_done = HadoopFiles(spark), threading.Event()
    files.write(f"{mounted}/latest.json", b"0")

    def watch():
        seen = set()
        while not is_done.is_set():
            seen.add(LocalFiles().read(f"{tmp_path}/latest.json"))
        return seen

    with ThreadPoolExecutor() as pool:
        seen = pool.submit(watch)
        for number in range(10):
            files.write(f"{mounted}/latest.json", b"%d" % number)
        is_done.set()
    assert seen.result() <= {b"%d" % number for number in range(10)}
    assert files.read(f"{mounted}/latest.json") == b"9"


def test_a_stored_table_is_read_only_in_its_window(spark, timed, tmp_path):
    events = timed.events.assign(timestamp=timed.events.timestamp.dt.tz_localize("UTC"))
    events.loc[:4, "timestamp"] = None
    events.to_parquet(tmp_path / "log.parquet", coerce_timestamps="us")
    spark.read.parquet(f"{tmp_path}/log.parquet").createOrReplaceTempView("history")
    settings = {**QUICK, "events.since": "2024-06-20", "recommend.count": 0}
    ours = urnlda.train("table:history", output=tmp_path / "a", settings=settings)
    whole = urnlda.train(events, output=tmp_path / "b", settings=settings)
    assert_same_tables(whole, ours)
    account = ours.manifest["events"]
    assert account["rows_dropped"] == whole.manifest["events"]["rows_dropped"]
    assert account["rows_skipped"] == (events.timestamp < "2024-06-19").sum()


def test_the_driver_holds_no_more_of_a_sum_over_many_blocks_than_over_a_few(spark):
    def added_in_the_driver(blocks):
        added = []  # A task has a copy of its own.

        def add(left, right):
            added.append(right)
            return left + right

        assert Executors(spark).blocks(range(blocks)).map(lambda _: 1).reduce(add) == blocks
        return len(added)

    assert added_in_the_driver(40) == added_in_the_driver(4) == 3


def test_what_reaches_the_driver_does_not_follow_the_users_or_the_tokens(
    spark, tmp_path, monkeypatch
):
    collect, sizes = RDD.collect, []

    def measured(records):
        found = collect(records)
        sizes.append(len(cloudpickle.dumps(found)))
        return found

    def largest_result(users):
        events = spark.range(10 * users).selectExpr("id div 10 user_id", "hash(id) % 100 item_id")
        settings = {
            "model.topics": 20,
            "training": {"sweeps": 1, "blocks": 2, "sample_tokens": 2000},
        }
        sizes.clear()
        urnlda.train(events, output=tmp_path / str(users), settings=settings)
        return max(sizes)

    monkeypatch.setattr(RDD, "collect", measured)
    monkeypatch.setattr(input_figures, "_SAMPLED_PAIRS", 2000)
    assert largest_result(40_000) < 1.3 * largest_result(4000)


def test_too_little_address_space_is_refused_before_any_reading(spark, shop, tmp_path, capsys):
    conf = spark.sparkContext._conf.set("spark.executor.pyspark.memory", "512m")
    try:
        assert (
            main(["train", f"--events={shop.folder}/events.parquet", f"--output={tmp_path}"]) == 2
        )
    finally:
        conf._jconf.remove("spark.executor.pyspark.memory")
    (said,) = capsys.readouterr().err.splitlines()
    assert "spark.executor.memoryOverhead" in said


@pytest.mark.parametrize(
    ("least", "most", "cores"), [(0, 10, 40), (0, 10_000, 256), (100, 10_000, 400)]
)
def test_under_dynamic_allocation_the_cores_are_those_that_are_likely_to_come(
    spark, monkeypatch, least, most, cores
):
    options = {"enabled": "true", "minExecutors": str(least), "maxExecutors": str(most)}
    conf = spark.sparkContext.getConf().set("spark.executor.cores", "4")
    conf.setAll([(f"spark.dynamicAllocation.{name}", value) for name, value in options.items()])
    monkeypatch.setattr(spark.sparkContext, "getConf", lambda: conf)
    monkeypatch.setattr(spark.sparkContext, "master", "yarn")
    assert Executors(spark).cores == cores
