import logging
import os
import pty
import sys
import termios

import pytest

from urnlda.training.progress import watching


@pytest.mark.parametrize(("size", "has_bar"), [((24, 100), True), ((0, 0), False)])
def test_a_terminal_gets_a_bar_or_if_it_has_no_size_lines(monkeypatch, caplog, size, has_bar):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, size)
    monkeypatch.setattr(logging.getLogger("urnlda"), "propagate", True)
    caplog.set_level(logging.INFO, "urnlda.training.progress")
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as output:
        monkeypatch.setattr(sys, "stderr", stderr)
        with watching(10) as watch:
            for sweep in range(1, 11):
                watch(sweep, -7.5)
        os.write(terminal, b"end\n")
        shown = b"".join(iter(output.readline, b"end\r\n")).decode()
    for text, expected in ((shown, has_bar), (caplog.text, not has_bar)):
        assert ("Sweep 10/10" in text and "log-likelihood -7.5000" in text) == expected
