"""The recipe of docs/clusters.md, on Hadoop's own mini-cluster, with HDFS as the default."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from shutil import which
from types import SimpleNamespace

import psutil
import pytest
from pyspark.find_spark_home import _find_spark_home

from helpers import ROOT, assert_same_tables, finish, flags_of, manifest_of, wait_for
from servers import LOOPBACK, class_path, kill_tree, running, spark_options

QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
JAVA = str(Path(os.environ["JAVA_HOME"], "bin/java")) if "JAVA_HOME" in os.environ else "java"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, shop):
    """The nodes' Python has neither urnlda nor numba, and HDFS has the shop at /log."""
    folder, spark_home = tmp_path_factory.mktemp("yarn"), _find_spark_home()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "bare"], check=True)
    (folder / "conf").mkdir()
    java = [JAVA, *QUICK.split(), "--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp"]
    java += [f"{folder}/conf:{class_path('yarn')}"]
    start = [*java, f"-Dtest.build.data={folder}", Path(__file__).with_name("MiniCluster.java")]
    nodes = {**os.environ, "PATH": f"{folder}/bare/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    nodes["JAVA_HOME"] = os.environ.get("JAVA_HOME") or str(Path(which(JAVA)).resolve().parents[1])
    # What a site's own spark-defaults.conf would say. Each container would otherwise compile anew.
    site = {"spark.yarn.jars": f"local:{spark_home}/jars/*", "spark.ui.enabled": "false"}
    own = {"SPARK_LOCAL_IP": LOOPBACK, "NUMBA_CACHE_DIR": Path.home() / ".cache"}
    for name, value in own.items():
        site[f"spark.executorEnv.{name}"] = site[f"spark.yarn.appMasterEnv.{name}"] = value
    for process in ("driver", "executor", "yarn.am"):
        site[f"spark.{process}.extraJavaOptions"] = QUICK

    def hdfs(*words):
        command = [*java, "org.apache.hadoop.fs.FsShell", *words]
        return subprocess.check_output(command, text=True)

    def submit(mode, *flags):
        page = (ROOT / "docs/clusters.md").read_text()
        recipe = re.search(r"```sh\n(\./spark-submit\.sh --master yarn.*?)```", page, re.DOTALL)[1]
        script, *words = shlex.split(recipe.replace("\\\n", "").replace("cluster", mode))
        named = {flag.partition("=")[0] for flag in flags}
        for flag in named & {*words}:  # A flag is refused if it is given twice.
            del words[words.index(flag) : words.index(flag) + 2]
        return psutil.Popen(
            [script, *spark_options(site), *words, *flags_of(shop.settings), *flags],
            cwd=ROOT,
            env={**os.environ, "HADOOP_CONF_DIR": f"{folder}/conf", "SPARK_LOCAL_IP": LOOPBACK},
            stderr=subprocess.PIPE,
            text=True,
        )

    start.append(folder / "conf")
    with running(start, folder / "cluster.log", "The cluster is up.", nodes) as process:
        hdfs("-put", *shop.folder.glob("*.parquet"), "/")
        hdfs("-mv", "/events.parquet", "/log")
        yield SimpleNamespace(hdfs=hdfs, submit=submit, process=process)


@pytest.fixture(scope="module")
def first_night(cluster):
    finish(cluster.submit("cluster", "--edges=/edges.parquet", "--items=/items.parquet"))


def test_cluster_mode_gives_the_local_tables(cluster, first_night, run, tmp_path):
    cluster.hdfs("-get", "/topics", tmp_path)
    assert json.loads((tmp_path / "topics/latest.json").read_text())["run_id"] == "2024-06-30"
    assert_same_tables(run, tmp_path / "topics/2024-06-30")


def test_a_refused_night_leaves_its_status_in_a_file(cluster, first_night, shop, tmp_path):
    shop.events[:300].to_parquet(tmp_path / "short.parquet")
    cluster.hdfs("-put", tmp_path / "short.parquet", "/")
    inputs = "--events=/short.parquet", "--edges=/edges.parquet", "--items=/items.parquet"
    finish(cluster.submit("cluster", *inputs, "--run-id=2024-07-01"), 1)
    status = json.loads(cluster.hdfs("-cat", "/topics/_failed/2024-07-01/status.json"))
    assert (status["exit_status"], status["retry"]) == (3, False)
    assert json.loads(cluster.hdfs("-cat", "/topics/latest.json"))["run_id"] == "2024-06-30"


def test_client_mode_loses_an_executor_and_reads_a_file_uri_from_the_disk(
    cluster, run, shop, tmp_path
):
    """HDFS has other rows under the very path of the log on the disk."""
    shop.events[:300].to_parquet(tmp_path / "events.parquet")
    cluster.hdfs("-mkdir", "-p", shop.folder)
    cluster.hdfs("-put", tmp_path / "events.parquet", shop.folder)
    flags = [f"--events=file://{shop.folder}/events.parquet", "--output=/client", "--blocks=4"]
    flags += ["--edges=/edges.parquet", "--items=/items.parquet"]
    job = cluster.submit("client", *flags, "--set=training.checkpoint_every=6")
    wait_for(job, "Sweep 10/")
    processes = cluster.process.children(recursive=True)
    executor = "org.apache.spark.executor.YarnCoarseGrainedExecutorBackend"
    lost = next(each for each in processes if executor in each.cmdline())
    pythons = [each.environ()["PYTHONPATH"] for each in lost.children()]
    kill_tree(lost)
    finish(job)
    assert pythons
    assert all("environment" in each for each in pythons)
    cluster.hdfs("-get", "/client/2024-06-30", tmp_path)
    assert manifest_of(tmp_path / "2024-06-30")["events"] == run.manifest["events"]
    assert_same_tables(run, tmp_path / "2024-06-30")
