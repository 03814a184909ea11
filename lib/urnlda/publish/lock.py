"""One publisher at a time in an output folder, on any file system.

Object stores have no atomic create or rename, but they list what has been written. So each
contender writes a ticket and then lists the tickets, and goes ahead only if it is alone.
"""

import logging
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from urnlda.errors import TemporaryError
from urnlda.publish.folder import STAGING, Folder

log = logging.getLogger(__name__)

LOCKS = f"{STAGING}/_locks"
LEASE_SECONDS = 30.0
"""A ticket that has not been written again for this long is a dead driver's."""


def _is_alone(folder: Folder, name: str) -> bool:
    listed = folder.files.entries(f"{folder.path}/{LOCKS}")
    tickets = {each.name: each.modified for each in listed if not each.name.startswith(".")}
    now = tickets.pop(name, None)  # by the store's clock, which all drivers share
    if now is None:
        return False
    dead = [other for other, modified in tickets.items() if now - modified > LEASE_SECONDS]
    for other in dead:
        folder.delete(f"{LOCKS}/{other}")
    return len(dead) == len(tickets)


@contextmanager
def locked(folder: Folder) -> Iterator[Callable[[], None]]:
    """Gives a function that raises if the lock was lost, as it is by a driver that stalls."""
    name = f"{secrets.token_hex(8)}.json"
    ticket, is_released, has_spoken = f"{LOCKS}/{name}", threading.Event(), False

    def is_held() -> bool:
        return folder.files.exists(f"{folder.path}/{ticket}")

    def renew() -> None:
        while not is_released.wait(LEASE_SECONDS / 10) and is_held():
            folder.write(ticket, {})

    def require_held() -> None:
        if not is_held():
            raise TemporaryError(f"This driver stalled, and lost its lock on {folder.path}. Rerun.")

    while True:
        folder.write(ticket, {})
        if _is_alone(folder, name):
            break
        folder.delete(ticket)
        if not has_spoken:
            log.info("Waiting for another attempt to finish publishing, or for its lock to lapse.")
            has_spoken = True
        time.sleep(random.uniform(0.1, 1))
    renewal = threading.Thread(target=renew, daemon=True)
    renewal.start()
    try:
        yield require_held
    finally:
        is_released.set()
        renewal.join()
        folder.delete(ticket)
        folder.tidy(LOCKS)
