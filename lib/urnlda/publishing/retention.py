"""Removing old runs, old failures and dead attempts, and nothing that urnlda did not write."""

import logging
import time

from urnlda.publishing.folder import ATTEMPT, REFUSED, SCRATCH, STAGING, UNFINISHED, Folder
from urnlda.settings import OutputSettings
from urnlda.stored.documents import FAILED, LATEST

log = logging.getLogger(__name__)


def apply_retention(folder: Folder, settings: OutputSettings, run_id: str) -> None:
    """Remove what is too old to keep.

    `run_id` has just been published, and the caller holds the folder's lock.
    """
    latest = folder.read_if_ours(LATEST) or {}
    needed = [run_id, latest.get("run_id")]
    for home in folder.subfolders(STAGING):
        for attempt in folder.subfolders(home):
            record = folder.read_if_ours(f"{attempt}/{ATTEMPT}")
            if not record or attempt == latest.get("path"):
                continue
            if _is_idle(folder, attempt, settings.keep_staging_hours):
                folder.remove_attempt(attempt)
            else:
                needed.append(record.get("previous_run_id"))
    for name in (*folder.subfolders(REFUSED), *folder.subfolders(FAILED)):
        if _is_idle(folder, name, 24 * settings.keep_failures_days):
            folder.remove_failure(name)
    runs = [run.run_id for run in folder.runs()]
    # A backfill removes no run, or each would remove the one before it.
    old = runs[: -settings.keep_runs] if settings.keep_runs and run_id == runs[-1] else []
    # With the lock held, no one else is filling or emptying a folder.
    others = (name for name in folder.subfolders() if name not in runs and name[0] != "_")
    broken = [name for name in others if folder.read_if_ours(f"{name}/{UNFINISHED}")]
    for name in (*old, *broken):
        if name not in needed:
            folder.empty(name)
            folder.delete(f"{name}/{UNFINISHED}")
            folder.tidy(name)
            left = ", but for files that are not urnlda's" if folder.names_in(name) else ""
            log.info("Removed the old run %s%s.", name, left)


def remove_dead_scratch(folder: Folder, settings: OutputSettings) -> None:
    for name in folder.subfolders(SCRATCH):
        if _is_idle(folder, name, settings.keep_staging_hours):
            folder.remove_attempt(name)


def _is_idle(folder: Folder, name: str, hours: float) -> bool:
    files = folder.files.walk(folder.files.entries(f"{folder.path}/{name}"))
    return all(time.time() - each.modified > 3600 * hours for each in files)
