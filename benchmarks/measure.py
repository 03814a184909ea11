"""The time and memory of a command and all its children, and of each sweep that it reports."""

import contextlib
import logging
import re
import subprocess
import sys
import threading
import time
from typing import NamedTuple

import numpy as np
import psutil

_MAIN = """
import logging, sys, urnlda.cli
logging.getLogger("urnlda.dataflow.progress").setLevel(logging.DEBUG)
sys.exit(urnlda.cli.main())
"""
URNLDA = [sys.executable, "-c", _MAIN]
"""The `urnlda` command, with a line for every sweep."""


class Measured(NamedTuple):
    seconds: float
    peak: float  # GiB, resident in all processes at once
    driver_peak: float  # GiB, in the command and the JVM that it starts
    sweeps: np.ndarray  # (sweeps, any) at the end of each: the time, GiB, and what `probe` gave
    said: str


def _children(process):
    """Less a JVM's forks on their way to another program, which share all its memory."""
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.num_threads() > 1 or "python" in child.name():
                yield child


def _resident(processes):
    total = 0
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total / 2**30


@contextlib.contextmanager
def peak_memory():
    """A function that gives the most GiB yet resident in this process and its children."""
    own, samples, done = psutil.Process(), [0], threading.Event()

    def sample():
        while not done.wait(0.5):
            samples.append(_resident([own, *_children(own)]))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield lambda: max(samples)
    finally:
        done.set()


def measured(command, others=(), probe=lambda: 0, **options):
    """`others` are processes whose children also work for the command."""
    process = psutil.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, **options
    )
    began, samples, sweeps, said = time.perf_counter(), [(0, 0)], [], []

    def sample():
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                helpers = [child for each in (process, *others) for child in _children(each)]
                driver = [process, *process.children()[:1]]
                samples.append((_resident([process, *helpers]), _resident(driver)))
            time.sleep(0.25)

    threading.Thread(target=sample, daemon=True).start()
    shown = 0
    for line in process.stderr:
        now = time.perf_counter() - began
        if re.match(r"Swept \d", line):
            sweeps.append((now, samples[-1][0], *np.ravel(probe())))
        else:
            said.append(line)
            (whole, driver), shown = np.max(samples[shown:], axis=0), len(samples) - 1
            print(f"{now:6.0f} s {whole:4.1f} {driver:4.1f} GiB {line}", end="", flush=True)
    if process.wait():
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = time.perf_counter() - began
    return Measured(seconds, *np.max(samples, axis=0), np.array(sweeps), "".join(said))


@contextlib.contextmanager
def sweep_clock():
    """A list of the times at which this process ends a sweep."""
    log, ends = logging.getLogger("urnlda.dataflow.progress"), []

    def note(record):
        if record.msg.startswith("Swept"):
            ends.append(record.created)
        return record.levelno > logging.DEBUG

    log.setLevel(logging.DEBUG)
    log.addFilter(note)
    try:
        yield ends
    finally:
        log.removeFilter(note)
        log.setLevel(logging.NOTSET)
