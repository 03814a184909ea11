"""`_failed/<run-id>/status.json`, for a scheduler that cannot see the exit status."""

from datetime import UTC, datetime

from urnlda.dataflow.outages import causes
from urnlda.errors import UrnldaError, printable
from urnlda.stored.documents import document_bytes

FAILED, STATUS = "_failed", "status.json"


def status_path(output: str, run_id: str) -> str:
    return f"{output}/{FAILED}/{run_id}/{STATUS}"


def status_bytes(run_id: str, error: BaseException) -> bytes:
    is_ours = isinstance(error, UrnldaError)
    exit_status = error.exit_status if isinstance(error, UrnldaError) else 1
    message = printable(getattr(error, "stored", None) or str(error))
    return document_bytes(
        {
            "run_id": run_id,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "exit_status": exit_status,
            "retry": exit_status == 1,
            "error": type(error).__name__,
            # Later lines may quote rows of the input, which are users' data.
            "message": message.partition("\n")[0][: None if is_ours else 500],
            "causes": list(dict.fromkeys(each.kind for each in causes(str(error)) if each.kind)),
        }
    )
