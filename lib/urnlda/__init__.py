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


def __getattr__(name: str) -> Any:
    """Import a job on first use, so that `load` never imports Spark and `--help` is quick."""
    if name not in __all__:
        raise AttributeError(f"module 'urnlda' has no attribute {name!r}")
    home = "urnlda.serving" if name == "load" else "urnlda.api"
    return getattr(importlib.import_module(home), name)
