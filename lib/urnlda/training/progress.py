"""Progress for the person watching: a bar on a terminal, and plain lines in a log."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from urnlda.training.loop import Watcher

log = logging.getLogger(__name__)
_QUIET_SECONDS = 30


@contextmanager
def watching(sweeps: int) -> Iterator[Watcher]:
    # tqdm draws nothing on a terminal of no size, which is what a scheduler's often is.
    has_screen = sys.stderr.isatty() and min(os.get_terminal_size(sys.stderr.fileno())) > 2
    if not (has_screen and log.isEnabledFor(logging.INFO)):
        yield _Lines(sweeps)
        return
    shape = "Sweep {n}/{total} {bar} {remaining} left{postfix}"
    with tqdm(total=sweeps, bar_format=shape, dynamic_ncols=True) as bar:

        def advance(sweep: int, log_likelihood: float) -> None:
            bar.set_postfix_str(f"log-likelihood {log_likelihood:.4f} a token", refresh=False)
            bar.update(sweep - bar.n)

        yield advance


class _Lines:
    """A line for each tenth of the sweeps, and sooner if they are slow."""

    def __init__(self, sweeps: int) -> None:
        self._sweeps, self._done = sweeps, 0
        self._began = self._spoke = time.monotonic()

    def __call__(self, sweep: int, log_likelihood: float) -> None:
        now, self._done = time.monotonic(), self._done + 1
        log.debug("Swept %d", sweep)
        is_tenth = sweep % max(10, self._sweeps // 10) == 0 or sweep == self._sweeps
        if is_tenth or now - self._spoke > _QUIET_SECONDS:
            self._spoke = now
            left = tqdm.format_interval((now - self._began) / self._done * (self._sweeps - sweep))
            log.info(
                "Sweep %d/%d, log-likelihood %.4f a token, %s left",
                *(sweep, self._sweeps, log_likelihood, left),
            )
