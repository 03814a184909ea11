"""The commands through Spark Connect, from a client that has no Java."""

import json
import os
import subprocess
import sys

import pytest

from helpers import assert_same_tables, finish, flags_of, launch, manifest_of, table, wait_for
from servers import LOOPBACK, connect_server, free_port, kill_tree, minio

QUICK = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("s3")) as started:
        yield started


@pytest.fixture(scope="module")
def job(tmp_path_factory, s3):
    with connect_server(tmp_path_factory.mktemp("connect"), QUICK, **s3.environment) as (
        address,
        _,
    ):
        own = {"SPARK_REMOTE": address, "JAVA_HOME": os.devnull, **s3.environment}
        yield lambda *words, **others: launch(*words, **own | others)


def train_flags(folder, shop, output):
    paths = [f"--{name}={folder}/{name}.parquet" for name in ("events", "edges", "items")]
    return ["train", *paths, *flags_of(shop.settings), f"--output={output}", "--run-id=a"]


@pytest.mark.parametrize(
    "flags",
    [["--blocks=6"], ["--blocks=2", "--set=training.exchange=partial"], ["--engine=local"]],
    ids=["broadcast", "partial", "client"],
)
def test_each_way_of_sweeping_gives_the_local_tables(job, run, shop, tmp_path, flags):
    finish(job(*train_flags(shop.folder, shop, tmp_path), *flags))
    assert_same_tables(run, tmp_path / "a")
    assert sorted(os.listdir(tmp_path)) == ["_topic_ids.json", "a", "latest.json"]


def test_a_killed_client_resumes_with_only_a_store_between_it_and_the_server(
    job, s3, run, shop, tmp_path
):
    s3.copy(shop.folder, "data/shop")
    flags = [*train_flags("s3://data/shop", shop, "s3a://data/out"), "--blocks=2"]
    first = job(*flags, "--set=training.checkpoint_every=4")
    wait_for(first, "Sweep 10/")
    kill_tree(first)
    assert "Resuming from the checkpoint" in finish(job(*flags))
    assert_same_tables(run, s3.copy("data/out/a", tmp_path / "a"))


def test_the_other_jobs_answer_as_the_local_engine_does(job, timed, tmp_path):
    timed.events.to_csv(tmp_path / "log.csv", index=False)
    events, model = f"--events={tmp_path}/log.csv", f"--model={timed.run.path}"
    typed = f"--events={timed.folder}/events.parquet"
    finish(job("score", typed, model, f"--output={tmp_path}/scores", "--run-id=a"))
    scored = table(tmp_path / "scores/a", "recommendations")
    assert scored.equals(table(timed.run, "recommendations"))
    for words in (
        ("evaluate", events, model),
        ("backtest", events, "--cut=2024-06-10", "--sweeps=3", "--topics=6"),
    ):
        started = job(*words), launch(*words, "--engine=local")
        assert len({json.dumps(json.loads(each.communicate()[0])) for each in started}) == 1
    finish(job("build-graph", "--from=events", events, f"--output={tmp_path}/graph"))
    finish(job("demo", "--sweeps=2", f"--output={tmp_path}/demo", "--run-id=a"))
    assert manifest_of(tmp_path / "demo/a")["events"]["users"] == 1500


@pytest.mark.parametrize("engine", ["spark", "local"])
def test_a_catalog_is_written_and_read(job, run, shop, tmp_path, engine):
    flags = [f"--model={run.path}", f"--engine={engine}", "--output-table=default"]
    for name, events in (("a", f"{shop.folder}/events.parquet"), ("b", "table:recommendations")):
        own = f"--events={events}", f"--output={tmp_path}", f"--run-id={name}"
        finish(job("score", *own, *flags[: 3 if name == "a" else 2]))
    assert manifest_of(tmp_path / "b")["events"]["rows_read"] == len(run.recommendations)


def test_what_cannot_work_is_refused_with_its_cure(job, run, shop, tmp_path):
    flags = train_flags(shop.folder, shop, tmp_path / "out")
    rest = [each for each in flags if not each.startswith("--events=")]
    assert "needs Hadoop" in finish(job(*rest, "--events=hdfs:///log"), 2)
    assert "Cannot read table:absent" in finish(job(*rest, "--events=table:absent"), 2)
    nowhere = f"sc://{LOOPBACK}:{free_port()}"
    assert "did not answer" in finish(job(*flags, SPARK_REMOTE=nowhere), 1)

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    with connect_server(tmp_path, QUICK, PYSPARK_PYTHON=f"{tmp_path}/bare/bin/python") as (bare, _):
        said = finish(job(*flags, SPARK_REMOTE=bare), 2)
        assert "--engine local" in said
        assert "Events" not in said
        finish(job(*flags, "--engine=local", "--output-table=default", SPARK_REMOTE=bare))
    assert_same_tables(run, tmp_path / "out/a")
