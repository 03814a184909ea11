"""Spark's errors, told apart: the user's to fix, or worth a retry."""

import contextlib
import re
from collections.abc import Iterator

from urnlda import errors
from urnlda.dataflow.frames import unreadable
from urnlda.dataflow.outages import causes, is_from_spark, is_passing

_BAD_FILE = re.compile(
    r"\w*: (\[(FAILED_READ_FILE|CANNOT_READ_FILE_FOOTER)|Encountered error while reading file|"
    r"Could not read (footer|file)|Parquet column cannot be converted)|"
    r"(ParquetDecoding|Checksum)Exception:"
)
_FILE_NAME = re.compile(
    r"(?:error while reading|footer for|can ?not be converted in|Could not read) file:? ?"
    r"(?:\S*?path=)?([^\s;]+?)[.;]?\s"
)
_FILE_WENT = re.compile(r"\w*FileNotFound\w+:|\w*: \[FAILED_READ_FILE\.FILE_NOT_EXIST")


def java_causes(error: BaseException) -> list[str]:
    """List the first line of each Java cause, from the outermost."""
    return re.findall(r"^(?:Caused by)?: (.+)$", str(error), re.MULTILINE)


def java_cause(error: BaseException) -> str:
    return [str(error), *java_causes(error)][-1].strip().split("\n")[0][:300]


@contextlib.contextmanager
def own_errors() -> Iterator[None]:
    """Raise a task's own error in place of Spark's page about it.

    That is one which the task raised on purpose, or met in a damaged file.
    """
    try:
        yield
    except Exception as error:
        if not is_from_spark(error):
            raise
        said = str(error)
        if ours := re.search(r"^urnlda\.errors\.(\w+): (.*)$", said, re.MULTILINE):
            raise getattr(errors, ours[1])(ours[2]) from None
        found = list(map(str, causes(said)))
        is_retried = is_passing(error) or any(map(_FILE_WENT.match, found))
        if any(map(_BAD_FILE.match, found)) and not is_retried:
            name = re.sub("^file:/*/", "/", max(_FILE_NAME.findall(said) or ["an input"], key=len))
            raise unreadable(name, java_cause(error)) from None
        raise


@contextlib.contextmanager
def outages_retried(name: str) -> Iterator[None]:
    """Raise a TemporaryError if the catalog or the store that holds `name` is down."""
    try:
        yield
    except Exception as error:
        if is_from_spark(error) and is_passing(error):
            raise errors.TemporaryError(
                f"Spark could not reach {name}: {java_cause(error).rstrip('.')}. The catalog or "
                "the store is down or busy. Run the same command again."
            ) from None
        raise


@contextlib.contextmanager
def planning(name: str) -> Iterator[None]:
    """Blame the table `name` if Spark cannot open it."""
    try:
        with outages_retried(name):
            yield
    except Exception as error:
        if not is_from_spark(error):
            raise
        raise unreadable(name, java_cause(error)) from None
