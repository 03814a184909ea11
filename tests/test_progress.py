import logging
import os
import pty
import sys
import termios
import time

import pytest

from urnlda.dataflow import progress
from urnlda.dataflow.progress import Stages, watching
from urnlda.dataflow.threads import Threads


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
