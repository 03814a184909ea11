"""The `urnlda` command."""

import logging
import os
import sys
from collections.abc import Sequence

from urnlda.cli.arguments import build_parser, check_together, settings_layers
from urnlda.cli.status import failure_recorded
from urnlda.dataflow.files import LocalFiles, has_scheme
from urnlda.dataflow.outages import is_passing
from urnlda.errors import UrnldaError, printable
from urnlda.settings import resolve


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def main(argv: Sequence[str] | None = None) -> int:
    """Run one job, and return its exit status."""
    log, handler = logging.getLogger("urnlda"), logging.StreamHandler(sys.stderr)
    level = log.level
    handler.setFormatter(_Printable())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        args = build_parser().parse_args(argv)
        check_together(args)
        # A wrong setting should not wait for Spark, unless only Spark can write the status file.
        output = getattr(args, "output", None) or ""
        is_remote = "PYSPARK_GATEWAY_PORT" in os.environ or has_scheme(output)
        if not (is_remote and getattr(args, "run_id", None)):
            with failure_recorded(args, lambda _: LocalFiles()):
                # A job that reads a model inherits its event types, which are not known yet.
                unknown = {"events.event_col": None} if hasattr(args, "model") else None
                resolve(*settings_layers(args), unknown)
        from urnlda.cli.jobs import run_job

        run_job(args)
    except UrnldaError as error:
        log.error("urnlda: %s", error)
        return error.exit_status
    except OSError as error:
        if not is_passing(error):
            raise
        log.error(
            "urnlda: The store or this machine is down or busy: %s. Run the same command again.",
            printable(str(error).partition("\n")[0][:300].rstrip(".")),
        )
        return 1
    except KeyboardInterrupt:
        log.error("urnlda: interrupted.")
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return 0
