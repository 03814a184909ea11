"""Topics and user profiles from activity logs and an item similarity graph."""

import importlib
from typing import TYPE_CHECKING, Any

from urnlda.errors import (
    GateError,
    InputError,
    ModelError,
    OutputError,
    PlatformError,
    SettingsError,
    TemporaryError,
    UrnldaError,
)

if TYPE_CHECKING:
    from urnlda.api import audience, forget, score, train
    from urnlda.serving import load

__all__ = [
    "GateError",
    "InputError",
    "ModelError",
    "OutputError",
    "PlatformError",
    "SettingsError",
    "TemporaryError",
    "UrnldaError",
    "audience",
    "forget",
    "load",
    "score",
    "train",
]

# Imported on first use, so that `load` never imports Spark and `--help` is quick.
_HOMES = {
    **dict.fromkeys(["train", "score", "audience", "forget"], "urnlda.api"),
    "load": "urnlda.serving",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'urnlda' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
