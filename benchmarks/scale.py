"""Whole jobs on large planted logs: their time, their memory, and the job's own estimate of it."""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from common import EVERY_ITEM, fill_in, machine, markdown
from measure import URNLDA, measured
from planted import Catalogue
from servers import standalone
from urnlda.settings import resolve
from urnlda.training.in_memory import MemoryLog, Tokens
from urnlda.training.sweep_settings import SweepSettings
from urnlda.training.trials import held_out_scores

M = 1_000_000
HEADER = ["", "minutes to read, train, write", "sweeps", "seconds per sweep", "peak GiB"]
HEADER += ["estimate", "driver's peak", "gain"]
NO_LISTS = "--set=recommend.count=0"


def planted(folder, items, topics, tokens, **options):
    """Write a log to `folder`, unless an earlier run has left it there."""
    if not (folder / "whole").exists():
        shutil.rmtree(folder, ignore_errors=True)
        Catalogue(items, topics).write(folder, tokens, **options)
        (folder / "whole").touch()
    return folder


def train(label, log, work, topics, *flags, python=sys.executable, **options):
    """A row under HEADER, and the whole measurement."""
    files = [f"--events={log}/events", f"--output={work}/out", "--run-id=a"]
    sizes = [f"--topics={topics}", EVERY_ITEM]
    run = measured([python, *URNLDA[1:], "train", *files, *sizes, *flags], **options)
    manifest = json.loads((work / "out/a/manifest.json").read_text())
    timings = manifest["timings"]
    print(manifest["stages"], manifest["metrics"]["held_out"], np.diff(run.sweeps[:, 0]).round(1))
    minutes = ", ".join(f"{timings[name] / 60:.1f}" for name in ("read", "train", "write"))
    pace, estimate = np.diff(run.sweeps[:, 0]).mean(), re.search(r"about (\S+) GiB", run.said)[1]
    memory = f"{run.peak:.1f}", estimate, f"{run.driver_peak:.1f}"
    gain = manifest["metrics"]["held_out"]["gain"]
    return [
        label,
        minutes,
        manifest["metrics"]["sweeps"],
        f"{pace:.2f}",
        *memory,
        f"{gain:.2f}",
    ], run


def planted_gains(log, items, topics, sweeps):
    """The gains of the planted topics themselves, and of `sweeps` that start from them."""
    events = pq.read_table(log / "events")
    users, taken = (events[name].to_numpy() for name in ("user_id", "item_id"))
    is_held = np.random.default_rng(0).random(len(users)) < 45_000 / len(users)
    counts = np.bincount(taken[~is_held], minlength=items)
    is_held &= counts[taken] > 0
    known, held = (
        Tokens(users[own], taken[own], np.ones(own.sum(), int)) for own in (~is_held, is_held)
    )
    popular = np.log(counts[held.items] / counts.sum()).mean()
    truth = Catalogue(items, topics).model(len(users))
    settings = SweepSettings.of(resolve({"model.topics": topics, "training.sweeps": sweeps}))
    swept = MemoryLog(known, None).fit(settings, truth).as_model
    return [held_out_scores(known, held, model).mean() - popular for model in (truth, swept)]


def tokens(logs, work, rival=None):
    log = planted(logs / "tokens", M, 2000, 100 * M, every_item=True)
    if rival:
        python = rival / ".venv/bin/python"
        print(train(str(rival), log, work / "rival", 2000, NO_LISTS, python=python)[0])
    row, _ = train("100M tokens, 1M items", log, work, 2000, NO_LISTS)
    own, swept = planted_gains(log, M, 2000, row[2])
    return (
        f"{markdown(HEADER, [row])}\n\nAs many sweeps that start from the planted topics gain "
        f"{swept:.2f}, and the planted topics themselves {own:.2f}."
    )


def largest(logs, work):
    log = planted(logs / "largest", M, 1000, 1000 * M, every_item=True)
    # The output is kept beside the log until the run ends, so that a stopped one can resume.
    row, run = train("1B tokens, 1M items", log, log, 1000, NO_LISTS)
    shutil.rmtree(log / "out")
    resumed = "\n\nThis run went on from a checkpoint." if "Resuming" in run.said else ""
    return markdown(HEADER, [row]) + resumed


def items(logs, work):
    log = planted(logs / "items", 10 * M, 2000, 50 * M, degree=10, every_item=True)
    with standalone(work, "4g") as (master, workers):
        options = f"--master {master} --driver-memory 3g --executor-memory 4g"
        options += " --conf spark.sql.shuffle.partitions=64 pyspark-shell"
        environment = {**os.environ, "PYSPARK_SUBMIT_ARGS": options}
        label = "50M tokens, 10M items, 100M edges"
        flags = f"--edges={log}/edges", "--set=recommend.neighbours=0"
        row, _ = train(label, log, work, 2000, *flags, others=workers, env=environment)
    return markdown(HEADER, [row])


def run_sizes(description, *known):
    cases = {case.__name__: case for case in known}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--logs", type=Path, help="keeps the planted logs, for the next run")
    parser.add_argument("--rival", type=Path, help="another checkout, to run `tokens` first")
    asked = parser.parse_args()
    for name in asked.cases:
        options = {"rival": asked.rival} if name == "tokens" else {}
        with tempfile.TemporaryDirectory() as logs, tempfile.TemporaryDirectory() as work:
            figures = cases[name](asked.logs or Path(logs), Path(work), **options)
            fill_in("sizing.md", name, f"{figures}\n\n{machine()}.")


if __name__ == "__main__":
    run_sizes(__doc__, tokens, largest, items)
