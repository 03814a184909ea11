"""`spark-submit.sh`, as a newcomer runs it."""

import os
import shutil
import subprocess
import sys
import textwrap

import pyspark
import pytest

from helpers import ROOT, finish, launch


def test_the_demo_runs_on_spark_with_none_of_its_noise(tmp_path):
    options = ["--master", "local[2]", "--driver-java-options", "-Xss2m", "--"]
    command = [ROOT / "spark-submit.sh", *options, "demo", "--sweeps", "30", "--output", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "rolling pin · cake tin · whisk" in done.stdout
    assert "sweeps on Spark, by broadcast" in done.stderr
    ours = (
        "Installing",
        "Events",
        "Edges",
        "  ",
        "On held-out pairs",
        "Choosing",
        "Plan",
        "Sweep",
        "Writing",
        "Published",
        "Saving",
    )
    assert [line for line in done.stderr.splitlines() if not line.startswith(ours)] == []
    assert os.listdir(tmp_path) == ["out"]


def test_without_java_a_job_names_the_command_that_installs_it_and_fetches_nothing(tmp_path):
    command = [sys.executable, "-m", "urnlda", "train", "--events=a.csv", "--output=out"]
    environment = {**os.environ, "JAVA_HOME": str(tmp_path)}
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "Java 17" in done.stderr
    assert " install " in done.stderr
    assert not os.listdir(tmp_path)


@pytest.mark.skipif(pyspark.__version__ >= "4", reason="It is for a Spark that is not .venv's.")
def test_spark_home_brings_its_own_pyspark():
    finish(launch("demo", "--sweeps=2", SPARK_HOME=pyspark.__path__[0], PYTHONPATH=""))


def test_cluster_mode_gets_the_defaults_unless_the_site_has_its_own(tmp_path):
    for name in ("bin", "conf"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/spark-submit").symlink_to(shutil.which("echo"))

    def words():
        own = {"SPARK_HOME": str(tmp_path), "SPARK_CONF_DIR": ""}
        return launch("train", spark=["--deploy-mode", "cluster"], **own).communicate()[0]

    assert words().startswith(f"--properties-file {ROOT}/conf/spark-defaults.conf")
    (tmp_path / "conf/spark-defaults.conf").touch()
    assert words().startswith("--conf spark.driver.maxResultSize=0 --deploy-mode")


TRAINS = """
import contextlib, os, signal, sys, threading, pyspark, urnlda.cli, urnlda.pipelines.train as job

def read_inputs(*_, **__):
    java = pyspark.SparkContext._jvm.java
{mishap}

job.read_inputs = read_inputs
sys.exit(urnlda.cli.main())
"""
FILLS_THE_HEAP = "java.nio.ByteBuffer.allocate(1 << 30)"
# A process that ends with bytes unread resets its connection, where another would close it.
FILLS_THE_HEAP_AND_RESETS_THE_CONNECTION = """
sleep = java.lang.Thread.sleep
socket = pyspark.SparkContext._gateway._gateway_client.get_thread_connection().socket

def fill():
    socket.sendall(b"unread")
    with contextlib.suppress(Exception):
        java.nio.ByteBuffer.allocate(1 << 30)

threading.Timer(1, fill).start()
sleep(60_000)
"""
IS_INTERRUPTED_IN_A_CALL = """
sleep = java.lang.Thread.sleep
threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
sleep(60_000)
"""
OUT_OF_HEAP = "Spark's driver ran out of heap. Run the job again with more --driver-memory."


@pytest.mark.parametrize(
    ("mishap", "status", "cause"),
    [
        (FILLS_THE_HEAP, 1, OUT_OF_HEAP),
        (FILLS_THE_HEAP_AND_RESETS_THE_CONNECTION, 1, OUT_OF_HEAP),
        (IS_INTERRUPTED_IN_A_CALL, 130, "interrupted."),
    ],
    ids=["heap", "reset", "interrupt"],
)
def test_a_job_whose_call_to_the_jvm_breaks_says_why_once(tmp_path, mishap, status, cause):
    program = TRAINS.format(mishap=textwrap.indent(mishap, "    "))
    command = [sys.executable, "-c", program, "train", "--events=a.csv", "--output=out"]
    environment = {**os.environ, "PYSPARK_SUBMIT_ARGS": "--driver-memory 512m pyspark-shell"}
    for name in ("SPARK_CONF_DIR", "SPARK_SUBMIT_OPTS"):  # Another test may have set them.
        environment.pop(name, None)
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status
    assert "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1] == f"urnlda: {cause}"
    assert done.stderr.count(cause) == 1
