"""Progress for the person watching: a bar on a terminal, and plain lines in a log."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from urnlda.dataflow.blocks import Runner
from urnlda.dataflow.freed_memory import give_back_memory

log = logging.getLogger(__name__)
QUIET_SECONDS = 20.0

_last_sweep = [-QUIET_SECONDS]  # when one last ended

Watcher = Callable[[int, float | None], None]
"""Told each sweep's number, and the log-likelihood per token if that sweep measured it."""


class Stages:
    """A timer of a job's stages, which logs progress while one is long."""

    def __init__(self, *runners: Runner) -> None:
        self.seconds: dict[str, float] = {}
        self._runners = runners

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        """Time a stage. What it has freed goes back to the system as it ends."""
        began, is_over = time.monotonic(), threading.Event()

        def speak() -> None:
            while not is_over.wait(QUIET_SECONDS):
                if time.monotonic() - _last_sweep[0] < QUIET_SECONDS:  # The sweeps speak for it.
                    continue
                counts = (runner.progress() for runner in self._runners)
                tasks = next(
                    (f", {done:,} of {of:,} tasks" for done, of in counts if done < of), ""
                )
                spent = tqdm.format_interval(time.monotonic() - began)
                log.info("  Stage %s: %s so far%s.", name, spent, tasks)

        speaker = threading.Thread(target=speak, daemon=True)
        speaker.start()
        try:
            yield
        finally:
            is_over.set()
            speaker.join()
            give_back_memory()
            self.seconds[name] = round(self.seconds.get(name, 0) + time.monotonic() - began, 2)


@contextmanager
def watching(sweeps: int) -> Iterator[Watcher]:
    """Show the sweeps' progress: as a bar on a terminal, and else as lines in the log."""
    # tqdm draws nothing on a terminal of no size, which is what a scheduler's often is.
    has_screen = sys.stderr.isatty() and min(os.get_terminal_size(sys.stderr.fileno())) > 2
    if not (has_screen and log.isEnabledFor(logging.INFO)):
        yield _Lines(sweeps)
        return
    shape = "Sweep {n}/{total} {bar} {remaining} left{postfix}"
    with tqdm(total=sweeps, bar_format=shape, dynamic_ncols=True) as bar:

        def advance(sweep: int, log_likelihood: float | None) -> None:
            if log_likelihood is not None:
                bar.set_postfix_str(_in_words(log_likelihood), refresh=False)
            bar.update(sweep - bar.n)
            _last_sweep[0] = time.monotonic()

        yield advance


def _in_words(log_likelihood: float) -> str:
    return f"log-likelihood {log_likelihood:.4f} per token"


class _Lines:
    """A line for each tenth of the sweeps, and sooner if they are slow."""

    def __init__(self, sweeps: int) -> None:
        self._sweeps, self._done = sweeps, 0
        self._began = self._spoke = time.monotonic()

    def __call__(self, sweep: int, log_likelihood: float | None) -> None:
        now, self._done = time.monotonic(), self._done + 1
        _last_sweep[0] = now
        log.debug("Swept %d", sweep)
        is_tenth = sweep % max(10, self._sweeps // 10) == 0 or sweep == self._sweeps
        if is_tenth or now - self._spoke > QUIET_SECONDS:
            self._spoke = now
            left = tqdm.format_interval((now - self._began) / self._done * (self._sweeps - sweep))
            fit = "" if log_likelihood is None else f", {_in_words(log_likelihood)}"
            log.info("Sweep %d/%d%s, %s left", sweep, self._sweeps, fit, left)
