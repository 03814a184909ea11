"""`spark-submit.sh`, as a newcomer runs it."""

import os
import shutil
import subprocess
import sys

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


FILLS_THE_HEAP = """
import sys, pyspark, urnlda.cli, urnlda.pipelines.train as job

def read_inputs(*_, **__):
    pyspark.SparkContext._jvm.java.nio.ByteBuffer.allocate(1 << 30)

job.read_inputs = read_inputs
sys.exit(urnlda.cli.main())
"""


def test_a_driver_that_runs_out_of_heap_ends_and_says_what_to_raise(tmp_path):
    command = [sys.executable, "-c", FILLS_THE_HEAP, "train", "--events=a.csv", "--output=out"]
    environment = {**os.environ, "PYSPARK_SUBMIT_ARGS": "--driver-memory 512m pyspark-shell"}
    for name in (
        "SPARK_CONF_DIR",
        "SPARK_SUBMIT_OPTS",
    ):  # Another test's session may have set them.
        environment.pop(name, None)
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].endswith("again with more --driver-memory.")
    assert "Traceback" not in done.stderr
