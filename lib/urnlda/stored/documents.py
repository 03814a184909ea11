"""Finding a stored run, and reading its JSON documents."""

import json
import re
import secrets
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any

from urnlda.contracts import FORMAT_VERSION
from urnlda.errors import ModelError, NewerFormatError, SettingsError
from urnlda.stored.upgrade import upgraded

ReadBytes = Callable[[str], bytes | None]
"""A file's content, or None if there is no such file."""

LATEST = "latest.json"
MANIFEST = "manifest.json"
MODEL_FOLDER = "_model"
MODEL = f"{MODEL_FOLDER}/model.json"
MODEL_ITEMS = f"{MODEL_FOLDER}/items"
MODEL_LEVELS = f"{MODEL_FOLDER}/levels"
FAILED, STATUS = "_failed", "status.json"
REPORT = "report.html"
RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+=@-]{0,127}")
_SECONDS_TO_WAIT = (0.1, 0.2, 0.4, 0.8, 1.5)

_RESTORE = (
    "Restore it, or train again. If it belongs to the previous run of an output folder, first "
    "move that run's folder out of there."
)
_NAME_THE_RUN = "Name a run's own folder. The next `train` into this one rebuilds the file."


def read_document(read: ReadBytes, path: str, advice: str = _RESTORE) -> dict[str, Any] | None:
    """Read a JSON document of any format as one of today's, or return None if it is not there."""
    content = read(path)
    if content is None:
        return None
    try:
        document: dict[str, Any] = json.loads(content, parse_constant=int)  # JSON has no NaN.
        if document["format_version"] <= FORMAT_VERSION:
            return upgraded(document)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise damaged(path, "it is not a whole urnlda document", advice) from None
    raise NewerFormatError(
        f"{path} has format {document['format_version']}, and this urnlda reads up to "
        f"{FORMAT_VERSION}. Upgrade urnlda."
    )


def document_bytes(document: Mapping[str, Any]) -> bytes:
    """Return what `read_document` reads: JSON, stamped with the format's version."""
    stamped = {"format_version": FORMAT_VERSION, **document}
    return json.dumps(stamped, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def damaged(path: str, cause: object, advice: str = _RESTORE) -> ModelError:
    """Return the error for a damaged file."""
    return ModelError(f"{path} is damaged: {cause}. {advice}")


def run_path_in(pointer: Mapping[str, Any]) -> str | None:
    """Follow `latest.json` to its run's folder, or to a copy while that is replaced."""
    run_id, path = pointer.get("run_id"), pointer.get("path")
    if not (isinstance(run_id, str) and isinstance(path, str) and RUN_ID.fullmatch(run_id)):
        return None
    is_copy = re.fullmatch(rf"_staging/{re.escape(run_id)}/[\w-]+", path)
    return path if path == run_id or is_copy else None


def _once_filled(read: ReadBytes, path: str) -> bytes | None:
    """Read a file, and try again while it is empty, as on Azure it is while it is replaced."""
    for seconds in _SECONDS_TO_WAIT:
        if (content := read(path)) != b"":
            return content
        time.sleep(seconds)
    return read(path)


def find_run(read: ReadBytes, folder: str) -> tuple[str, dict[str, Any]]:
    """Return the folder and manifest of the run at `folder`, or of the latest run under it."""
    folder = folder.rstrip("/")
    if latest := read_document(partial(_once_filled, read), f"{folder}/{LATEST}", _NAME_THE_RUN):
        if not (path := run_path_in(latest)):
            raise damaged(f"{folder}/{LATEST}", "it names no run", _NAME_THE_RUN)
        folder = f"{folder}/{path}"
    if manifest := read_document(read, f"{folder}/{MANIFEST}"):
        if (kind := manifest.get("kind")) in ("score", "audience"):
            raise ModelError(
                f"{folder} was written by `{kind}`, and holds no model. Name the run that trained "
                f"it, {manifest.get('model_run_id')}."
            )
        return folder, manifest
    raise ModelError(
        f"There is no finished run at {folder}: it has no {MANIFEST} or {LATEST}. "
        "Name a run's folder, or the folder that was given to --output."
    )


def checked_run_id(run_id: str | None) -> str:
    """Return the id given, or else a new one from the clock."""
    if run_id is None:
        return f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"
    if not (isinstance(run_id, str) and RUN_ID.fullmatch(run_id)) or run_id.lower() == LATEST:
        raise SettingsError(
            f"The run id cannot be {run_id!r}: it names a folder. Use up to 128 letters, digits "
            f"and _ . + = @ -, starting with a letter or digit, and not {LATEST}."
        )
    return run_id
