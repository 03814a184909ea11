"""One publisher at a time in an output folder, on any file system.

Object stores have no atomic create or rename, but they list what has been written. So each
contender writes a ticket and then lists the tickets, and goes ahead only if it is alone.

A ticket is written once. Its holder shows that it is alive by new files beside it, so a ticket that
was revoked stays so, and one that holds is never missing while a store overwrites it.
"""

import itertools
import logging
import random
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from urnlda.errors import TemporaryError
from urnlda.publishing.folder import LOCKS, Folder

log = logging.getLogger(__name__)

LEASE_SECONDS = 30.0
"""A ticket with no sign of life for this long is a dead driver's."""
RENEWAL_SECONDS = LEASE_SECONDS / 10
_OWN_FILE = re.compile(r"[0-9a-f]+\.(json|\d+)")


def _is_alone(folder: Folder, own: str) -> bool:
    entries = folder.files.entries(f"{folder.path}/{LOCKS}")
    listed = [each for each in entries if _OWN_FILE.fullmatch(each.name)]
    tickets = {each.name: each.modified for each in listed if each.name.endswith(".json")}
    now = tickets.pop(own, None)  # by the store's clock, which all drivers share
    if now is None:
        return False
    is_alone = True
    for other in {each.name.partition(".")[0] for each in listed} - {own.partition(".")[0]}:
        theirs = [each for each in listed if each.name.startswith(f"{other}.")]
        if any(now - each.modified <= LEASE_SECONDS for each in theirs):
            is_alone &= f"{other}.json" not in tickets
        else:
            for each in theirs:
                folder.delete(f"{LOCKS}/{each.name}")
    return is_alone


@contextmanager
def locked(folder: Folder) -> Iterator[Callable[[], None]]:
    """Hold the lock, and yield a function that raises if it was lost.

    A driver that stalls loses it.
    """
    is_released, has_spoken = threading.Event(), False
    while True:
        name = secrets.token_hex(8)
        ticket = f"{LOCKS}/{name}.json"
        folder.write(ticket, {})
        if _is_alone(folder, f"{name}.json"):
            break
        folder.delete(ticket)
        if not has_spoken:
            log.info("Waiting for another attempt to finish publishing, or for its lock to lapse.")
            has_spoken = True
        time.sleep(random.uniform(0.1, 1))

    def renew() -> None:
        for beat in itertools.count():
            is_over = is_released.wait(RENEWAL_SECONDS)
            with suppress(OSError):  # The next one may get through.
                if not is_over:
                    folder.write(f"{LOCKS}/{name}.{beat}", {})
                if beat:
                    folder.delete(f"{LOCKS}/{name}.{beat - 1}")
            if is_over:
                return

    def require_held() -> None:
        if not folder.files.exists(f"{folder.path}/{ticket}"):
            raise TemporaryError(f"This driver stalled, and lost its lock on {folder.path}. Rerun.")

    renewal = threading.Thread(target=renew, daemon=True)
    renewal.start()
    try:
        yield require_held
    finally:
        is_released.set()
        renewal.join()
        folder.delete(ticket)
        folder.tidy(LOCKS)
