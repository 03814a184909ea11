"""The `urnlda` command."""

import logging
import sys
from collections.abc import Sequence

from urnlda.cli.arguments import build_parser, check_together, settings_layers
from urnlda.errors import UrnldaError
from urnlda.settings import resolve


def main(argv: Sequence[str] | None = None) -> int:
    """Run one job, and return its exit status."""
    log, handler = logging.getLogger("urnlda"), logging.StreamHandler(sys.stderr)
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        args = build_parser().parse_args(argv)
        check_together(args)
        layers = settings_layers(args)
        resolve(*layers)  # A wrong setting should not wait for Spark to start.
        from urnlda.cli.jobs import run_job

        run_job(args, layers)
    except UrnldaError as error:
        log.error("urnlda: %s", error)
        return error.exit_status
    except KeyboardInterrupt:
        log.error("urnlda: interrupted.")
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
    return 0
