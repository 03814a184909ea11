"""The errors that a user can fix. Each says what, where and what to do."""

import importlib.util
import re

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(message: str) -> str:
    """Escape every control character but the line break, so that none can act on a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], message)


class UrnldaError(Exception):
    """The base of all errors that urnlda raises on purpose."""

    exit_status = 2
    stored: str | None = None
    """What to keep in a file in the message's place, where that may quote users' data."""

    def __str__(self) -> str:
        return printable(super().__str__())


class SettingsError(UrnldaError):
    """A setting or flag is unknown or impossible."""


class InputError(UrnldaError):
    """An input table is missing, unreadable or of no use."""


class ModelError(UrnldaError):
    """A stored run is missing, incomplete or of a newer format."""


class NewerFormatError(ModelError):
    """A later urnlda wrote the stored run.

    It is not damaged, so it is never passed over or rebuilt.
    """


class OutputError(UrnldaError):
    """The output folder cannot take this run."""


class PlatformError(UrnldaError):
    """This machine or Spark session cannot run the job."""


class GateError(UrnldaError):
    """The run is clearly worse than the previous one, and was not published."""

    exit_status = 3


class TemporaryError(UrnldaError):
    """The same command may succeed later, and will go on from its checkpoint."""

    exit_status = 1


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Refuse to go on without a library that a plain install leaves out."""
    if not importlib.util.find_spec(module):
        raise PlatformError(
            f"{purpose} needs {module}, which is not installed. In a clone of urnlda, run: "
            f'pip install ".[{extra}]"'
        )
