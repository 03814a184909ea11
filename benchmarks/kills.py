"""Kill a nightly run's driver at random moments, and run the same command again."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from common import EVERY_ITEM, fill_in, job
from helpers import assert_same_tables
from nightly import DAY, flags, read_shop
from servers import kill_tree

STAGES = ["reading"] * 3 + ["sweeping"] * 7 + ["writing"] * 4 + ["publishing"] * 6
BEGINS = {"reading": "Events:", "sweeping": "Sweep ", "writing": "Writing the", "publishing": None}


def attempt(command, output, stage=None, delay=0):
    """Kill it `delay` seconds into `stage`. If it ends first, return how long each stage took."""
    log, times = output.with_suffix(".log"), {}
    with log.open("w") as said:
        options = {"stderr": said, "stdout": subprocess.DEVNULL}
        process = psutil.Popen([sys.executable, "-m", "urnlda", *command], **options)
    while process.poll() is None:
        text, now = log.read_text(), time.monotonic()
        for name, sign in {**BEGINS, "done": "Published"}.items():
            if sign in text if sign else (output / "_staging/_locks").exists():
                times.setdefault(name, now)
        if now >= times.get(stage, now + 1) + delay:
            kill_tree(process)
            return None
        time.sleep(0.002)
    if process.returncode:
        raise SystemExit(log.read_text())
    following = zip(BEGINS, [*BEGINS, "done"][1:], strict=True)
    return {name: times[after] - times[name] for name, after in following}


def main():
    events, edges, first = read_shop(__doc__)
    rng, resumed, named = random.Random(0), 0, Counter()
    with tempfile.TemporaryDirectory() as temporary:
        before, night = Path(temporary, "before"), str((first + DAY).date())
        job(*flags(events, edges, before, first))

        def fresh(name):
            output = shutil.copytree(before, Path(temporary, name))
            command = flags(events, edges, output, first + DAY)
            return [*command, "--set=training.checkpoint_every=10", EVERY_ITEM], output

        command, undisturbed = fresh("undisturbed")
        lasts = attempt(command, undisturbed)
        for number, stage in enumerate(STAGES):
            engine = ["--engine=spark"] if stage == "sweeping" and number % 2 else []
            for tries in itertools.count():
                command, output = fresh(f"killed-{number}-{tries}")
                command += engine
                if not attempt(command, output, stage, rng.uniform(0, lasts[stage])):
                    break
            latest = json.loads((output / "latest.json").read_text())
            assert (output / latest["path"] / "manifest.json").exists()
            assert_same_tables(undisturbed / latest["run_id"], output / latest["path"])
            named[latest["run_id"] == night] += 1
            job(*command)
            assert_same_tables(undisturbed / night, output / night)
            manifest = json.loads((output / night / "manifest.json").read_text())
            resumed += bool(manifest["resumed_from_sweep"])
            print(number, stage, latest["run_id"], manifest["resumed_from_sweep"], flush=True)
    moments = ", ".join(f"{count} while {stage}" for stage, count in Counter(STAGES).items())
    fill_in(
        "results.md",
        "kills",
        f"{len(STAGES)} kills: {moments}.\nEach time `latest.json` named a whole run (the new one "
        f"{named[True]} times), and the rerun's tables equalled an\nundisturbed run's. {resumed} "
        "reruns went on from a checkpoint.",
    )


if __name__ == "__main__":
    main()
