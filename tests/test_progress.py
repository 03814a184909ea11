import logging
import os
import pty
import sys
import termios
import time
from types import SimpleNamespace

import pytest

from helpers import planted
from urnlda.dataflow import freed_memory, progress
from urnlda.dataflow.progress import Stages, watching
from urnlda.dataflow.threads import Threads
from urnlda.settings import resolve
from urnlda.training.in_memory import fit_in_memory


@pytest.mark.parametrize(("size", "has_bar"), [((24, 100), True), ((0, 0), False)])
def test_a_terminal_gets_a_bar_or_if_it_has_no_size_lines(monkeypatch, caplog, size, has_bar):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, size)
    monkeypatch.setattr(logging.getLogger("urnlda"), "propagate", True)
    caplog.set_level(logging.INFO, "urnlda.dataflow.progress")
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as output:
        monkeypatch.setattr(sys, "stderr", stderr)
        with watching(10) as watch:
            for sweep in range(1, 11):
                watch(sweep, -7.5)
        os.write(terminal, b"end\n")
        shown = b"".join(iter(output.readline, b"end\r\n")).decode()
    for text, expected in ((shown, has_bar), (caplog.text, not has_bar)):
        assert ("Sweep 10/10" in text and "log-likelihood -7.5000" in text) == expected


def test_a_long_stage_is_timed_and_says_how_far_it_is(monkeypatch, caplog):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    caplog.set_level(logging.INFO, "urnlda.dataflow.progress")

    def work(task):
        deadline = time.monotonic() + 10
        while task and "1 of 2 tasks" not in caplog.text and time.monotonic() < deadline:
            time.sleep(0.01)

    threads = Threads(1)
    stage = Stages(threads)
    with stage("user_tables"):
        threads.blocks(range(2)).map(work).collect()
    assert "Stage user_tables: 00:00 so far, 1 of 2 tasks." in caplog.text
    assert stage.seconds["user_tables"] > 0


def test_a_slow_sweeps_line_has_a_log_likelihood_only_if_that_sweep_measured_it(
    monkeypatch, caplog
):
    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    caplog.set_level(logging.INFO, "urnlda.dataflow.progress")
    with watching(12) as watch:
        fit_in_memory(planted(), None, resolve({"model.topics": 4, "training.sweeps": 12}), watch)
    lines = [line for line in caplog.messages if line.startswith("Sweep")]
    assert len(lines) == 12
    assert [at for at, line in enumerate(lines, 1) if "log-likelihood" in line] == [1, 10, 12]


@pytest.mark.parametrize(("peak_gib", "trims"), [(0.5, 0), (2, 1)])
def test_only_a_large_driver_asks_its_allocator_for_what_a_stage_has_freed(
    monkeypatch, peak_gib, trims
):
    calls, usage = [], SimpleNamespace(ru_maxrss=peak_gib * 2**20)
    monkeypatch.setattr(freed_memory.resource, "getrusage", lambda _: usage)
    monkeypatch.setattr(
        freed_memory.ctypes, "CDLL", lambda _: SimpleNamespace(malloc_trim=calls.append)
    )
    with Stages()("sweeps"):
        assert not calls
    assert len(calls) == trims
