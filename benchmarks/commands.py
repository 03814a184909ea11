"""Whole commands by the wall clock, each straight after its rival, with compiled kernels."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from common import SCRIPT, fill_in, machine, markdown, seconds
from scale import M, planted

ROOT = Path(__file__).parent.parent
RELEASE = "a61bc9e"
"""urnlda 0.1, whose job was Spark SQL around the same sampler."""
LOGS = {"retail/train.parquet": 400, "gowalla/train.parquet": 400, "reviews/events.parquet": 100}


def row(name, theirs, ours):
    print(name, f"{theirs:.1f} {ours:.1f}", flush=True)
    return [name, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}×"]


def local(asked, work):
    ours, rows = SCRIPT, []
    seconds(ours, "demo", "--engine=local")  # Compiles.
    for number, (name, sweeps) in enumerate(LOGS.items()):
        events, out = asked.data / name, work / str(number)
        theirs = seconds(
            sys.executable, ROOT / "benchmarks/tomotopy_job.py", events, f"{out}t", 200, sweeps
        )
        flags = ["--topics=200", f"--sweeps={sweeps}", "--engine=local", "--set=recommend.count=0"]
        own = seconds(ours, "train", f"--events={events}", f"--output={out}", *flags)
        rows.append(row(f"{name.partition('/')[0]}, {sweeps} sweeps", theirs, own))
    return markdown(["log", "tomotopy script, s", "urnlda, s", "ratio"], rows)


def spark(asked, work):
    release, retail = asked.release or work / "release", asked.data / "retail"
    if not release.exists():
        subprocess.run(["git", "clone", "--quiet", ROOT, release], check=True)
        subprocess.run(["git", "-C", release, "checkout", "--quiet", RELEASE], check=True)
    log = planted((asked.logs or work) / "million-users", 50_000, 200, 20 * M, mean_length=22)
    columns = ["--user-col=CustomerID", "--item-col=StockCode", "--weight-col=Quantity"]
    shop = [f"--events={retail}/raw.csv.gz", *columns, "--title-col=Description"]
    jobs = {
        "`demo`": ["demo"],
        "The README's retail command, at 50 topics": [
            "train",
            *shop,
            f"--edges={retail}/edges.parquet",
            "--topics=50",
        ],
        "1M users, 20M events, 200 topics, 80 sweeps": [
            "train",
            f"--events={log}/events",
            "--topics=200",
            "--sweeps=80",
        ],
    }
    scripts = [each / "spark-submit.sh" for each in (release, ROOT)]
    for script in scripts:
        seconds(script, "demo", "--sweeps=2")  # Installs, compiles, and archives the JVM's classes.
    rows = [
        row(
            name,
            *(
                seconds(each, *job, f"--output={work}/{number}-{at}")
                for at, each in enumerate(scripts)
            ),
        )
        for number, (name, job) in enumerate(jobs.items())
    ]
    return markdown(["command", "urnlda 0.1, s", "urnlda, s", "ratio"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each data set")
    parser.add_argument("--only", choices=["local", "spark"])
    parser.add_argument("--logs", type=Path, help="keeps the planted log, for the next run")
    parser.add_argument("--release", type=Path, help=f"keeps the checkout of {RELEASE}")
    asked = parser.parse_args()
    for case in (local, spark):
        if asked.only in (None, case.__name__):
            with tempfile.TemporaryDirectory() as work:
                fill_in("speed.md", case.__name__, f"{case(asked, Path(work))}\n\n{machine()}.")


if __name__ == "__main__":
    main()
