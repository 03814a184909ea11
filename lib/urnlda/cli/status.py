"""`_failed/<run-id>/status.json`, for a scheduler that cannot see the exit status."""

import argparse
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from urnlda.dataflow.files import Files
from urnlda.dataflow.outages import causes
from urnlda.errors import UrnldaError, printable
from urnlda.stored.documents import FAILED, STATUS, document_bytes, now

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
            path = f"{args.output}/{FAILED}/{args.run_id}/{STATUS}"
            try:
                files(path).write(path, document_bytes(_status(args.run_id, error)))
            except Exception:  # The job's own error matters more.
                log.debug("Could not write %s.", path, exc_info=True)
        raise


def _status(run_id: str, error: Exception) -> dict[str, object]:
    is_ours = isinstance(error, UrnldaError)
    exit_status = error.exit_status if isinstance(error, UrnldaError) else 1
    message = printable(getattr(error, "stored", None) or str(error))
    return {
        "run_id": run_id,
        "time": now(),
        "exit_status": exit_status,
        "retry": exit_status == 1,
        "error": type(error).__name__,
        # Later lines may quote rows of the input, which are users' data.
        "message": message.partition("\n")[0][: None if is_ours else 500],
        "causes": list(dict.fromkeys(each.kind for each in causes(str(error)) if each.kind)),
    }
