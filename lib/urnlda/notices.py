"""Warnings, which are logged and also kept for the manifest and the page of the run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)
_MOST_KEPT = 50
_kept = ContextVar[list[str] | None]("warnings", default=None)


def warn(text: str, *, stored: str | None = None) -> None:
    """Log a warning and keep it. If it can name a user, `stored` is kept in its place."""
    log.warning("%s", text)
    kept = _kept.get()
    text = (stored or text).strip().encode(errors="replace").decode()  # A path may be no Unicode.
    if kept is not None and text not in kept and len(kept) < _MOST_KEPT:
        kept.append(text)


@contextmanager
def kept_warnings() -> Iterator[list[str]]:
    """Give a list that grows by each different warning of this thread, whatever is logged."""
    texts: list[str] = []
    token = _kept.set(texts)
    try:
        yield texts
    finally:
        _kept.reset(token)
