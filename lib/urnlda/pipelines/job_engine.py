"""The engine for a job, with a folder for its scratch files."""

import functools
import os
import secrets
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from urnlda.dataflow.engine import Engine
from urnlda.dataflow.files import Files, writing
from urnlda.engines.choice import open_engine
from urnlda.errors import PlatformError
from urnlda.publishing.folder import ATTEMPT, SCRATCH, Folder
from urnlda.publishing.retention import remove_dead_scratch
from urnlda.settings import Settings


def own_temporary_folder() -> str:
    """Return a folder that no other user can read or write, since scratch files are unpickled."""
    folder = Path(tempfile.gettempdir(), f"urnlda-scratch-{os.getuid()}")
    with writing(str(folder)):
        folder.mkdir(mode=0o700, exist_ok=True)
        facts = folder.lstat()
        if facts.st_uid != os.getuid() or not stat.S_ISDIR(facts.st_mode) or facts.st_mode & 0o022:
            raise PlatformError(
                f"{folder} is not a folder that only this user can write to, so it cannot hold "
                "scratch files. Remove it, or set TMPDIR to a folder of your own."
            )
        folder.chmod(0o700)
    return str(folder)


@contextmanager
def scratch_folder(
    output: str | None, settings: Settings, files_of: Callable[[str], Files]
) -> Iterator[str]:
    """Make a folder that lasts for one job.

    It is laid out as an attempt, so that a later job removes what a killed one leaves.
    """
    home = settings.training.scratch or output or own_temporary_folder()
    folder, name = Folder(files_of(home), home), f"{SCRATCH}/{secrets.token_hex(4)}"
    with writing(folder.path):
        is_new = not folder.files.exists(folder.path)
        remove_dead_scratch(folder, settings.output)
        folder.write(f"{name}/{ATTEMPT}", {})
    try:
        yield f"{folder.path}/{name}/tables"
    finally:
        folder.remove_attempt(name)
        if is_new and folder.files.keeps_full_folders:
            folder.files.delete_if_empty(folder.path)


@contextmanager
def checkpoint_folder(engine: Engine, home: str | None, job: str) -> Iterator[str]:
    """Make a folder for the checkpoints of a job that publishes nothing."""
    home = home or f"file:{own_temporary_folder()}"
    files = engine.files(home)
    folder = files.absolute(f"{home}/{job}-{secrets.token_hex(4)}")
    try:
        yield folder
    finally:
        files.delete(folder)


def job_engine(
    places: list[Any], settings: Settings, *, owns_session: bool, output: str | None = None
) -> AbstractContextManager[Engine]:
    """Call `open_engine`. `output` is a folder of runs, which may also hold scratch files."""
    scratch = functools.partial(scratch_folder, output, settings)
    return open_engine(places, settings, owns_session=owns_session, scratch=scratch)
