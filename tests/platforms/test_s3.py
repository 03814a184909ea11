"""Nights on a real MinIO, through Hadoop's S3 connector."""

import json
import os
import shlex
import subprocess
import sys
import threading

import pyarrow.fs
import pytest

import urnlda
from helpers import assert_same_tables, finish, flags_of, launch, manifest_of, table, wait_for
from servers import LOOPBACK, answering, free_port, kill_tree, minio, spark_options
from urnlda.cli import main
from urnlda.engines.session import job_session

FLAGS = flags_of({"model.topics": 6, "training.sweeps": 12, "training.warm_sweeps": 8})
QUICK = ["--driver-java-options", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"]


@pytest.fixture(scope="module")
def s3(tmp_path_factory, timed):
    with minio(tmp_path_factory.mktemp("s3")) as started:
        started.copy(timed.folder / "events.parquet", "data/log/events.parquet")
        yield started


@pytest.fixture(scope="module")
def spark(s3):
    with pytest.MonkeyPatch.context() as patch:
        options = [*QUICK, *spark_options(s3.conf), "pyspark-shell"]
        patch.setenv("PYSPARK_SUBMIT_ARGS", shlex.join(options))
        patch.setenv("SPARK_LOCAL_IP", LOOPBACK)
        with job_session() as session:
            yield session


def night(day, output, *flags, log="s3a://data/log"):
    window = [f"--since=2024-05-{day}", f"--until=2024-06-{day}", f"--run-id={day}"]
    paths = [f"--events={log}", f"--output={output}", "--warm-start=latest"]
    return ["train", *paths, *window, *FLAGS, *flags]


def driver(s3, words, **conf):
    return launch(*words, spark=[*QUICK, *spark_options(s3.conf | conf)], **s3.environment)


def names_in(s3, key):
    return sorted(each.base_name for each in s3.files.get_file_info(pyarrow.fs.FileSelector(key)))


@pytest.fixture(scope="module")
def local(timed, tmp_path_factory):
    output = tmp_path_factory.mktemp("local")
    for day in (10, 11):
        assert main(night(day, output, "--engine=local", log=timed.folder / "events.parquet")) == 0
    return output


def test_a_short_night_is_written_through_hadoop_and_loaded_through_arrow(
    spark, s3, timed, tmp_path
):
    short, log = ["--sweeps=2", "--blocks=1"], timed.folder / "events.parquet"
    assert main(night(10, "s3a://data/short", *short)) == 0
    assert main(night(10, tmp_path / "near", *short, "--engine=local", log=log)) == 0
    assert_same_tables(tmp_path / "near/10", s3.copy("data/short/10", tmp_path / "far"))
    options = (
        f"endpoint_override={s3.endpoint.removeprefix('http://')}&scheme=http&region=us-east-1"
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3.environment.items():
            patch.setenv(name, value)
        loaded = urnlda.load(f"s3://data/short?{options}")
    assert loaded.recommend([1]) == urnlda.load(tmp_path / "near").recommend([1])


def test_train_a_warm_night_score_and_load_equal_those_on_a_disk(spark, s3, local, tmp_path):
    for day in (10, 11):
        assert main(night(day, "s3a://data/nights")) == 0
        assert_same_tables(local / str(day), s3.copy(f"data/nights/{day}", tmp_path / str(day)))
    assert manifest_of(tmp_path / "11")["warm_start_run_id"] == "10"
    paths = ["--events=s3a://data/log", "--model=s3a://data/nights", "--output=s3a://data/scores"]
    assert main(["score", *paths, "--since=2024-05-11", "--until=2024-06-11", "--run-id=a"]) == 0
    scored = s3.copy("data/scores/a", tmp_path / "a")
    assert table(scored, "recommendations").equals(table(local / "11", "recommendations"))

    script = "import sys, urnlda; print(urnlda.load('s3a://data/nights').recommend([1]))\n"
    script += "assert 'pyspark' not in sys.modules"
    environment = {**os.environ, **s3.environment}
    said = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert said.strip() == str(urnlda.load(local).recommend([1]))


def test_requests_do_not_grow_with_the_runs_that_are_kept_and_retention_deletes(
    spark, s3, monkeypatch
):
    monkeypatch.setattr("urnlda.publishing.lock.RENEWAL_SECONDS", 3600)  # Renewals go by the clock.
    counts, small = [], ["--engine=local", "--set=recommend.count=0"]
    for day in range(10, 22):
        before = s3.requests()
        assert main(night(day, "s3a://data/many", *small)) == 0
        counts.append(s3.requests() - before)
    print("Requests of each night:", counts)
    assert 0 < counts[-1] <= counts[-4]
    assert main(night(22, "s3a://data/many", *small, "--set=output.keep_runs=2")) == 0
    assert names_in(s3, "data/many") == ["21", "22", "_runs.json", "_topic_ids.json", "latest.json"]


def test_a_killed_driver_resumes(spark, s3, local, tmp_path):
    words = night(10, "s3a://data/killed", "--set=training.checkpoint_every=3")
    first = driver(s3, words)
    wait_for(first, "Sweep 10/")
    kill_tree(first)
    assert "latest.json" not in names_in(s3, "data/killed")
    assert main(words) == 0
    assert manifest_of(s3.copy("data/killed/10", tmp_path / "a"))["resumed_from_sweep"] >= 6
    assert_same_tables(local / "10", tmp_path / "a")


def test_two_drivers_at_once_publish_one_whole_run_and_latest_never_goes(
    spark, s3, local, tmp_path
):
    assert main(night(10, "s3a://data/two", "--engine=local")) == 0
    both = [driver(s3, night(11, "s3a://data/two", "--engine=local")) for _ in range(2)]
    files, named = s3.files, set()
    while any(each.poll() is None for each in both):
        with files.open_input_stream("data/two/latest.json") as stream:
            path = json.loads(stream.read())["path"]
        assert files.get_file_info(f"data/two/{path}/manifest.json").is_file
        named.add(path)
        threading.Event().wait(0.02)
    assert named == {"10", "11"}
    assert sorted(each.returncode for each in both) in ([0, 0], [0, 1]), [
        e.stderr.read() for e in both
    ]
    assert_same_tables(local / "11", s3.copy("data/two/11", tmp_path / "a"))


def test_an_outage_is_exit_1_and_a_wrong_key_or_bucket_exit_2(s3):
    words, endpoint = night(10, "s3a://data/never"), "spark.hadoop.fs.s3a.endpoint"
    with answering(503, "SlowDown") as busy, answering(502) as broken:
        for address in (busy, broken, f"{LOOPBACK}:{free_port()}"):
            finish(driver(s3, words, **{endpoint: f"http://{address}"}), 1)
    finish(driver(s3, words, **{"spark.hadoop.fs.s3a.secret.key": "wrong"}), 2)
    finish(driver(s3, night(10, "s3a://absent/out")), 2)
