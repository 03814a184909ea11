"""Finding a stored run, and reading its JSON documents."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from urnlda.contracts import FORMAT_VERSION
from urnlda.errors import ModelError, NewerFormatError

ReadBytes = Callable[[str], bytes | None]
"""A file's content, or None if there is no such file."""

LATEST = "latest.json"
MANIFEST = "manifest.json"
MODEL_FOLDER = "_model"
MODEL = f"{MODEL_FOLDER}/model.json"
MODEL_ITEMS = f"{MODEL_FOLDER}/items"
REPORT = "report.html"


def read_document(read: ReadBytes, path: str) -> dict[str, Any] | None:
    """A versioned JSON document, or None if it is not there."""
    content = read(path)
    if content is None:
        return None
    try:
        document: dict[str, Any] = json.loads(content)
        newer = document["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError):
        raise damaged(path, "it is not a whole urnlda document") from None
    if newer:
        raise NewerFormatError(
            f"{path} has format {document['format_version']}, and this urnlda reads up to "
            f"{FORMAT_VERSION}. Upgrade urnlda."
        )
    return document


def document_bytes(document: Mapping[str, Any]) -> bytes:
    """What `read_document` reads: JSON, stamped with the format's version."""
    stamped = {"format_version": FORMAT_VERSION, **document}
    return json.dumps(stamped, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def damaged(path: str, cause: object) -> ModelError:
    return ModelError(
        f"{path} is damaged: {cause}. Restore it, or train again. If it belongs to the previous "
        "run of an output folder, first move that run's folder out of there."
    )


def find_run(read: ReadBytes, folder: str) -> tuple[str, dict[str, Any]]:
    """The folder and manifest of the run at `folder`, or of the latest run under it."""
    folder = folder.rstrip("/")
    if latest := read_document(read, f"{folder}/{LATEST}"):
        if not isinstance(latest.get("path"), str):
            raise damaged(f"{folder}/{LATEST}", "it names no run")
        folder = f"{folder}/{latest['path']}"
    if manifest := read_document(read, f"{folder}/{MANIFEST}"):
        if manifest.get("kind") == "score":
            raise ModelError(
                f"{folder} was written by `score`, and holds no model. Name the run that trained "
                f"it, {manifest.get('model_run_id')}."
            )
        return folder, manifest
    raise ModelError(
        f"There is no finished run at {folder}: it has no {MANIFEST} or {LATEST}. "
        "Name a run's folder, or the folder that was given to --output."
    )
