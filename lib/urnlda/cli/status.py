"""The status file of a job that failed."""

import argparse
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from urnlda.dataflow.files import Files
from urnlda.publishing.failures import status_bytes, status_path

log = logging.getLogger(__name__)


@contextmanager
def failure_recorded(args: argparse.Namespace, files: Callable[[str], Files]) -> Iterator[None]:
    """Write a status file if the job fails.

    Only a run that was given an id gets a file, since no one could find that of another.
    """
    try:
        yield
    except Exception as error:
        if getattr(args, "run_id", None) and args.output:
            path = status_path(args.output, args.run_id)
            try:
                files(path).write(path, status_bytes(args.run_id, error))
            except Exception:  # The job's own error matters more.
                log.debug("Could not write %s.", path, exc_info=True)
        raise
