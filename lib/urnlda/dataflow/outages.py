"""Which failures are the machine's or a service's, so that the same command may succeed later.

Messages quote paths and rows, so no word is ever searched for in one. An error is judged by its
type or number, and else by what stands where its client puts the class or the status code.
"""

import errno
import re
from typing import NamedTuple

_FULL = {errno.ENOSPC, errno.EDQUOT}
_OF_MACHINE = _FULL | {
    *(errno.EIO, errno.ENOMEM, errno.ESTALE, errno.EMFILE, errno.ENFILE, errno.EAGAIN),
    *(errno.ETIMEDOUT, errno.ECONNREFUSED, errno.ECONNRESET, errno.ECONNABORTED, errno.ENOTCONN),
    *(errno.EPIPE, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH),
}

# Each of Arrow's clients has a form for the store's answer, and some answers that are refusals.
# Any other answer is an outage, since a needless retry costs less than a lost night.
_ARROWS_ANSWERS = {
    r"(?:When [^\n]*?: )?AWS Error (\w+(?: \(HTTP status \d+\))?) during \w+ operation": (
        r"ACCESS_DENIED|(NO_SUCH|INVALID|MISSING|MALFORMED|BUCKET|OBJECT)_|\w*SIGN|\w+_NOT_FOUND|"
        r"UNRECOGNIZED_CLIENT|VALIDATION|OPT_IN_REQUIRED|\w+ \(HTTP status (3|4(?!08|09|29|99))"
    ),
    r"google::cloud::Status\((\w+)": (
        r"PERMISSION_DENIED|UNAUTHENTICATED|NOT_FOUND|INVALID_ARGUMENT|FAILED_PRECONDITION|"
        r"ALREADY_EXISTS|OUT_OF_RANGE|UNIMPLEMENTED"
    ),
    r"[^\n]*? Azure Error: (\[\w*\] \d*)": r"\[\w*\] (3|4(?!08|12|29))",
    r"Unknown error: Check for Hierarchical Namespace support on '' failed: (\w+)": (
        r"\w*AuthenticationException"
    ),
}

_CLASS = r"[\w.$]*(?:Exception|Error)(?=[:()]|$)"
_CAUSE = re.compile(rf"^(?:Caused by: |: |\()?((?:{_CLASS}(?:: |\(|\):? )?)*)(.*)$", re.MULTILINE)
_BUSY = r"(408|429|5\d\d)\b"
_OUTAGE = re.compile(
    # These classes mean an outage, whatever their message is.
    r"\w*(Connect|Socket|Timeout|NoRouteToHost|UnknownHost|NoHttpResponse|NoResponse|Standby|"
    r"ConnectionClosed|SafeMode|Retriable|ServiceUnavailable|Throttled|Status500)Exception:|"
    r"\w*MemoryError:|"
    # Hadoop's connectors for S3, Google and Azure.
    rf"\w*(S3|AmazonService)Exception: [^(]*\(Service: [\w ]+[;,] Status Code: "
    rf"({_BUSY}|400; Error Code: RequestTimeout)|"
    rf"\w*(Response|Storage)Exception: ({_BUSY}|The server (is busy|encountered))|"
    rf"(Abfs\w+)?: (Operation failed: \"[^\"]*\", |Status code: )({_BUSY}|-1\b)|"
    r"(IOException|NativeIoException): (Connection (reset|timed out)|Broken pipe)|"
    # A Hive metastore. Spark keeps the first words of its client's error, and drops the cause.
    r"(TTransport|RuntimeMeta|CommitStateUnknown)Exception:|"
    r"(Hive|Runtime)Exception: Unable to instantiate [\w.]*MetaStoreClient|"
    # Spark Connect, and other services that speak gRPC.
    r"\w*: (\[RETRIES_EXCEEDED\]|\s+status = StatusCode\.(UNAVAILABLE|DEADLINE_EXCEEDED))|"
    r"StatusRuntimeException: (UNAVAILABLE|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED)"
)
_NO_ROOM = re.compile(
    r"\w*QuotaExceededException:|(IO|FileNotFound|FileSystem)Exception: (.*(: | \())?"
    r"(No space left on device|Disk quota exceeded)\)?$"
)


class Cause(NamedTuple):
    """One line of a Java or Python trace."""

    kind: str  # the class without its package, or "" if the line names none
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"

    @property
    def number(self) -> int | None:
        """The errno of an OSError that a Python worker raised."""
        found = re.match(r"\[Errno (\d+)\]", self.message)
        return int(found[1]) if found and self.kind else None


def causes(trace: str) -> list[Cause]:
    """List the errors in a trace, from the outermost. Only the start of a line can name one."""
    return [
        Cause(name.rpartition(".")[2], message)
        for names, message in _CAUSE.findall(trace)
        for name in re.findall(_CLASS, names) or [""]
    ]


def is_from_spark(error: BaseException) -> bool:
    """Tell whether an error is Spark's.

    It goes by name, since a Spark Connect client may have no py4j.
    """
    return type(error).__module__.startswith(("pyspark.", "py4j."))


def _trace(error: BaseException) -> str:
    """Return the text of an error that only relays another program's, and else nothing."""
    is_relayed = type(error) is OSError and error.errno is None
    return str(error) if is_relayed or is_from_spark(error) else ""


def _is_stores_outage(said: str) -> bool:
    said = re.sub(r"(?<= )'.*?'(?=[ :.]|$)", "''", said)  # Arrow quotes its paths.
    for form, refusals in _ARROWS_ANSWERS.items():
        if answer := re.match(form, said):
            return not re.match(refusals, answer[1])
    return False


def is_outage(trace: str) -> bool:
    """Tell whether a trace shows a machine or a service that is down or busy."""
    return any(
        each.number in _OF_MACHINE
        or _OUTAGE.match(str(each))
        or (each.kind in ("", "OSError") and _is_stores_outage(each.message))
        for each in causes(trace)
    )


def is_disk_full(error: BaseException) -> bool:
    return getattr(error, "errno", None) in _FULL or any(
        each.number in _FULL or _NO_ROOM.match(str(each)) for each in causes(_trace(error))
    )


def is_passing(error: BaseException) -> bool:
    """Tell whether the machine or the store failed, so that the file is not to blame."""
    return (
        isinstance(error, MemoryError | ConnectionError | TimeoutError)
        or getattr(error, "errno", None) in _OF_MACHINE
        or is_disk_full(error)
        or is_outage(_trace(error))
    )
