"""A plain install has no pyspark or faiss, and a service can compile ahead and follow runs."""

import runpy
import shutil
import subprocess
import sys
import time

import urnlda
from helpers import ROOT

WITHOUT_EXTRAS = """
import sys
sys.modules.update(pyspark=None, py4j=None, faiss=None)
from urnlda.cli import main
print(*(main(job.split()) for job in sys.argv[1:]), file=sys.stderr)
"""
COMPILED_AHEAD = """
import gc, sys
import pandas as pd
import urnlda
from urnlda.cli import main

def compiled():
    kernels = [each for each in gc.get_objects() if type(each).__name__ == "CPUDispatcher"]
    return {(each.__name__, kind) for each in kernels for kind in each.signatures}

assert main(["compile"]) == 0
before = compiled()
for folder in sys.argv[1:]:
    model = urnlda.load(folder)
    items = pd.read_parquet(f"{folder}/{model.run_id}/item_topics").item_id
    for own in (items[:300], items[:1], []):
        for method in (model.profile, model.themes, model.explain, model.recommend, model.rows):
            method(own), method(own, timestamps=["2024-06-01"] * len(own))
        model.recommend(own, candidates=items[:50], allow_repeats=True)
assert compiled() == before, compiled() - before
"""


def python(code, *arguments, folder):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=folder,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stderr


def test_without_the_extras_jobs_run_locally_and_those_that_need_one_say_which(tmp_path):
    graph = "build-graph --items out/_shop/items.parquet --feature-col title --output graph --from"
    jobs = "demo --output out", f"{graph} text", f"{graph} embedding", "demo --engine spark"
    said = python(WITHOUT_EXTRAS, *jobs, folder=tmp_path)
    assert said.endswith("0 0 2 2\n")
    assert 'pip install ".[embeddings]"' in said
    assert 'pip install ".[spark]"' in said


def test_after_the_compile_job_a_model_compiles_nothing(timed, tmp_path):
    python(COMPILED_AHEAD, timed.folder / "out", ROOT / "tests/format-3/runs", folder=tmp_path)


def test_the_example_service_picks_up_the_next_run(timed, tmp_path):
    output = shutil.copytree(timed.folder / "out", tmp_path / "out")
    latest = runpy.run_path(ROOT / "conf/serving_example.py")["LatestModel"](str(output), 0.05)
    assert latest.current.run_id == "a"
    urnlda.train(
        timed.events, None, timed.items, output=output, settings=timed.settings, run_id="b"
    )
    for _ in range(1200):
        if latest.current.run_id == "b":
            break
        time.sleep(0.05)
    latest.close()
    assert latest.current.run_id == "b"
