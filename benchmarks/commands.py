"""Whole commands by the wall clock, each straight after its rival, with compiled kernels."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd

from common import EVERY_ITEM, SCRIPT, Split, fill_in, machine, markdown, seconds
from scale import M, planted

TOMOTOPY = Path(__file__).with_name("tomotopy_job.py")
SWEEPS = {"retail": 400, "gowalla": 400, "reviews": 100}
TO_THE_FIT = 20, 30, 40, 60, 80, 100, 150  # urnlda's sweeps, until it fits as well as tomotopy


def _split(folder, work):
    """A file of training pairs, and its split. Of reviews, a fifth of some users' are held out."""
    if (folder / "test.parquet").exists():
        train, test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
    else:
        pairs = pd.read_parquet(folder / "events.parquet")
        test = pairs[pd.factorize(pairs.user_id)[0] % 20 == 0].sample(frac=0.2, random_state=0)
        train = pairs.drop(test.index)
    train.to_parquet(work / "events.parquet", index=False)
    return work / "events.parquet", Split(train, test)


def _theirs(events, split, topics, sweeps):
    output = Path(tempfile.mkdtemp(dir=events.parent), "a")
    taken = seconds(sys.executable, TOMOTOPY, events, output, topics, sweeps)
    return taken, split.perplexity_of_run(output)


def _ours(events, split, topics, sweeps, script=SCRIPT):
    output = Path(tempfile.mkdtemp(dir=events.parent))
    flags = [f"--events={events}", f"--output={output}", "--run-id=a", "--engine=local"]
    flags += [f"--topics={topics}", f"--sweeps={sweeps}", "--set=recommend.count=0", EVERY_ITEM]
    return seconds(script, "train", *flags), split.perplexity_of_run(output / "a")


def local(asked, work):
    rows = []
    for name, sweeps in SWEEPS.items():
        case = *_split(asked.data / name, work), 200, sweeps
        both = _theirs(*case), _ours(*case)
        if asked.rival:
            print(name, asked.rival, _ours(*case, asked.rival / SCRIPT.name), flush=True)
        times, fits = zip(*both, strict=True)
        figures = *(f"{each:.1f}" for each in times), f"{times[0] / times[1]:.1f}×"
        rows.append([f"{name}, {sweeps} sweeps", *figures, *map(round, fits)])
    header = ["log", "tomotopy script, s", "urnlda, s", "ratio", "its perplexity", "urnlda's"]
    return markdown(header, rows)


def fit(asked, work):
    log = _split(asked.data / "reviews", work)
    theirs, goal = _theirs(*log, 100, 200)
    rows = [["tomotopy script", 200, f"{theirs:.1f}", "", round(goal)]]
    for sweeps in TO_THE_FIT:
        taken, reached = _ours(*log, 100, sweeps)
        rows.append(["urnlda", sweeps, f"{taken:.1f}", f"{theirs / taken:.1f}×", round(reached)])
        if reached <= goal:
            break
    return markdown(["", "sweeps", "seconds", "ratio", "perplexity"], rows)


def cold(asked, work):
    """No `--sweeps`, and all default tables. The figures of `--rival` are printed."""
    rows = []
    for name, topics in (("gowalla", 100), ("reviews", 100), ("reviews", "auto")):
        events, split = _split(asked.data / name, work)
        for script in [*([asked.rival / SCRIPT.name] if asked.rival else []), SCRIPT]:
            output = Path(tempfile.mkdtemp(dir=work))
            flags = [f"--events={events}", f"--output={output}", "--run-id=a", "--engine=local"]
            taken = seconds(script, "train", *flags, f"--topics={topics}", EVERY_ITEM)
            manifest = json.loads((output / "a/manifest.json").read_text())
            found = [manifest["metrics"][each] for each in ("topics", "sweeps")]
            row = [f"{name}, `--topics {topics}`", *found, f"{taken:.0f}"]
            row.append(round(split.perplexity_of_run(output / "a")))
            print(script, row, manifest["stages"], flush=True)
        rows.append(row)
    return markdown(["log", "topics", "sweeps", "seconds", "perplexity"], rows)


def spark(asked, work):
    retail = asked.data / "retail"
    columns = ["--user-col=CustomerID", "--item-col=StockCode", "--weight-col=Quantity"]
    shop = [f"--events={retail}/raw.csv.gz", *columns, "--title-col=Description"]
    seconds(SCRIPT, "demo", "--sweeps=2")  # Archives the JVM's classes.
    demo = seconds(SCRIPT, "demo", f"--output={work}/demo")
    own = seconds(SCRIPT, "train", *shop, f"--edges={retail}/edges.parquet", f"--output={work}/a")
    return f"`demo` takes {demo:.0f} s, and the README's command on retail {own:.0f} s."


def _first_night(log, script, folder):
    """Train on 99% of the events, unless an earlier run has left that in `folder`."""
    if not (folder / "latest.json").exists():
        events = folder.with_suffix(".parquet")
        pd.read_parquet(log / "events").sample(frac=0.99, random_state=0).to_parquet(events)
        flags = [f"--events={events}", f"--output={folder}", "--topics=200", "--sweeps=200"]
        seconds(script, "train", *flags, "--engine=local")
    return folder


def _million_users(logs):
    return planted(logs / "million-users", 50_000, 200, 20 * M, mean_length=22)


def _on_spark(script, output, flags):
    """The seconds, the stages and the metrics of a run at 200 topics."""
    seconds(script, "demo", "--sweeps=2")  # Compiles, and archives the JVM's classes.
    taken = seconds(script, "train", *flags, "--topics=200", "--run-id=b")
    manifest = json.loads(Path(output, "b/manifest.json").read_text())
    stages, metrics = manifest["stages"], manifest["metrics"]
    print(script, f"{taken:.0f} s", metrics["held_out"], stages, flush=True)
    return taken, stages, metrics


def night(asked, work):
    """With `--rival`, that checkout trains the first night, and then both run the second."""
    logs = asked.logs or work
    log = _million_users(logs)
    scripts = [*([asked.rival / SCRIPT.name] if asked.rival else []), SCRIPT]
    first = _first_night(log, scripts[0], logs / "first-night")
    for script in scripts:
        output = shutil.copytree(first, tempfile.mkdtemp(dir=work), dirs_exist_ok=True)
        flags = [f"--events={log}/events", f"--output={output}", "--warm-start=latest"]
        taken, stages, metrics = _on_spark(script, output, flags)
    return (
        f"It takes {taken:.0f} s. Its {metrics['sweeps']} sweeps are {stages['sweeps']:.0f} s of "
        f"that, and the users' tables {stages['user_tables']:.0f} s."
    )


def million(asked, work):
    """A cold run of the log that `night` has. The figures of `--rival` are printed."""
    for script in [*([asked.rival / SCRIPT.name] if asked.rival else []), SCRIPT]:
        output = tempfile.mkdtemp(dir=work)
        flags = [f"--events={_million_users(asked.logs or work)}/events", f"--output={output}"]
        taken, stages, metrics = _on_spark(script, output, flags)
    return (
        f"It takes {taken:.0f} s. Finding the first topics is {stages['choose_topics']:.0f} s of "
        f"that, and its {metrics['sweeps']} sweeps {stages['sweeps']:.0f} s."
    )


def main():
    cases = {case.__name__: case for case in (local, fit, cold, spark, million, night)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each data set")
    parser.add_argument("--only", nargs="+", choices=cases)
    parser.add_argument("--logs", type=Path, help="keeps the planted log, for the next run")
    parser.add_argument("--rival", type=Path, help="another checkout, to time beside this one")
    asked = parser.parse_args()
    seconds(SCRIPT, "demo", "--engine=local")  # Compiles.
    for name in asked.only or cases:
        with tempfile.TemporaryDirectory() as work:
            fill_in("speed.md", name, f"{cases[name](asked, Path(work))}\n\n{machine()}.")


if __name__ == "__main__":
    main()
