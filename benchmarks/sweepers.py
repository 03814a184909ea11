"""Each sampler on one core, with the same fixed priors, stopped after each of STOPS sweeps."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

import numpy as np
from scipy import sparse

from common import BETA, by_user, tomotopy_model
from urnlda.settings import resolve
from urnlda.training.in_memory import MemoryLog
from urnlda.training.sweep_settings import SweepSettings

STOPS = (10, 25, 50, 100)


class Stop(NamedTuple):
    seconds: float
    counts: sparse.csr_array  # (items, topics)
    peak: float  # GiB


def _peak(process="self"):
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20


def settings_of(topics, sweeps):
    given = {"model.topics": topics, "model.beta": BETA, "training.sweeps": sweeps}
    return SweepSettings.of(resolve(given))


def timed_fit(tokens, links, topics, sweeps, threads=1):
    """Seconds from the tokens to the averaged model, and the model."""
    settings = settings_of(topics, sweeps)
    held = MemoryLog(tokens, links, threads, threads)
    held.user_blocks(threads)
    began = time.perf_counter()
    fitted = held.fit(settings)
    return time.perf_counter() - began, fitted


def urnlda(tokens, topics, stops=STOPS):
    """A run averages its later half, so each stop is a run of its own."""
    timed_fit(tokens, None, topics, 2)  # Loads or compiles the kernels.
    for sweeps in stops:
        seconds, fitted = timed_fit(tokens, None, topics, sweeps)
        starts, columns, counts = fitted.rows
        rows = sparse.csr_array((counts, columns, starts), (len(fitted.items), topics))
        yield Stop(seconds, rows[np.argsort(fitted.items)], _peak())


def tomotopy(tokens, topics):
    model, seconds = tomotopy_model(tokens, k=topics, alpha=5 / topics, eta=BETA, seed=0), 0
    model.optim_interval = 0
    model.train(0, workers=1)
    order = np.argsort(np.array(model.used_vocabs, int))
    for sweeps in np.diff(STOPS, prepend=0):
        began = time.perf_counter()
        model.train(int(sweeps), workers=1)
        seconds += time.perf_counter() - began
        lists = (model.get_topic_word_dist(k, normalize=False)[order] for k in range(topics))
        counts = sparse.vstack([sparse.csr_array(np.rint(each - BETA)[None]) for each in lists])
        yield Stop(seconds, counts.T.tocsr(), _peak())


def mallet(tokens, topics):
    home, seconds = Path(shutil.which("mallet")).resolve().parent.parent, 0
    with tempfile.TemporaryDirectory() as folder:
        users, listed = Path(folder, "users"), Path(folder, "counts")
        users.write_text("\n".join(" ".join(map(str, each)) for each in by_user(tokens)))
        # Not lib/*: the package also holds hidden files that are named like jars.
        classes = ":".join(map(str, [home / "class", *home.glob("lib/[!.]*.jar")]))
        command = ["java", "-Xmx2g", "-cp", classes]
        command += [Path(__file__).with_name("MalletRun.java"), users, str(topics), listed]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as java:
            for sweeps in np.diff(STOPS, prepend=0):
                print(sweeps, file=java.stdin)
                seconds += float(java.stdout.readline())
                lines = (line.split()[1:] for line in listed.read_text().splitlines())
                cells = [(item, *cell.split(":")) for item, *rest in lines for cell in rest]
                items, columns, counts = np.array(cells, int).T
                table = sparse.csr_array((counts, (items, columns)), (items.max() + 1, topics))
                yield Stop(seconds, table, _peak(java.pid))


def run(name, *arguments):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    return list(globals()[name.lower()](*arguments))
