"""Write schemas/, docs/settings.md and docs/api.md. With --check, only say what is stale."""

import inspect
import json
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin

import urnlda
from urnlda import serving
from urnlda.api import Run
from urnlda.settings import Settings, fields
from urnlda.tables.registry import TABLES

ROOT = Path(__file__).parent.parent
INTRODUCTION = """\
# Settings

Give a setting as `--set section.key=value`, in a TOML file named by `--config`
([an example](../conf/example.toml)), or in the `settings` of the Python API. A named flag wins
over `--set`, which wins over the file. `--set section.key=` unsets one that may be unset.

`scripts/generate.py` writes this page from the code.
"""
API_INTRODUCTION = """\
# Python API

This page lists all that is public, beside [`urnlda.ml`](ml.md). `scripts/generate.py` writes it
from the docstrings.
"""
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def allowed(field):
    kinds = [field.annotation, *get_args(field.annotation)]
    words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    limits = [
        f"{sign} {getattr(rule, name):,}"
        for rule in field.metadata
        for name, sign in BOUNDS.items()
        if hasattr(rule, name)
    ]
    return ", ".join([*(f"`{word}`" for word in words), *limits])


def settings_page():
    lines = [INTRODUCTION.rstrip()]
    for section, value in Settings():
        lines += ["", f"## {section}", "", value.__doc__, ""]
        lines += ["| key | default | allowed | meaning |", "| --- | --- | --- | --- |"]
        for name, field in fields():
            if name.startswith(f"{section}."):
                default = "unset" if field.default is None else f"`{json.dumps(field.default)}`"
                meaning = " ".join(field.description.split())
                lines.append(f"| `{name}` | {default} | {allowed(field)} | {meaning} |")
    return "\n".join(lines) + "\n"


def described(name, thing, level):
    """One function, class or property: its signature without the types, and its docstring."""
    shown = name
    if inspect.isfunction(thing):
        own = inspect.signature(thing).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in own if each.name != "self"]
        shown += str(inspect.Signature(bare))
    elif hasattr(thing, "_fields"):
        shown += f"({', '.join(thing._fields)})"
    return [
        "",
        f"{'#' * level} `{name}`",
        "",
        *([f"```python\n{shown}\n```", ""] * (shown != name)),
        inspect.getdoc(thing),
    ]


def api_page():
    lines = [API_INTRODUCTION.rstrip()]
    for name in ("train", "score", "audience", "forget", "load"):
        lines += described(f"urnlda.{name}", getattr(urnlda, name), 2)
    for kind in (
        Run,
        serving.Model,
        serving.Results,
        serving.Recommendation,
        serving.Row,
        serving.Similar,
    ):
        lines += described(kind.__name__, kind, 2)
        for name, member in vars(kind).items():
            if (
                name[0] != "_"
                and (inspect.isfunction(member) or isinstance(member, property))
                and member.__doc__
            ):
                lines += described(f"{kind.__name__}.{name}", member, 3)
    lines += ["", "## Errors", "", "| error | exit status | meaning |", "| --- | --- | --- |"]
    for name in (each for each in urnlda.__all__ if each.endswith("Error")):
        error = getattr(urnlda, name)
        lines.append(f"| `urnlda.{name}` | {error.exit_status} | {inspect.getdoc(error)} |")
    return "\n".join(lines) + "\n"


def main():
    files = {
        f"schemas/{name}.json": json.dumps(spec.schema(), indent=2) + "\n"
        for name, spec in TABLES.items()
    }
    files["docs/settings.md"] = settings_page()
    files["docs/api.md"] = api_page()
    stale = [
        name
        for name, text in files.items()
        if not (ROOT / name).exists() or (ROOT / name).read_text() != text
    ]
    if stale and "--check" in sys.argv:
        sys.exit(f"Stale: {', '.join(stale)}. Run scripts/generate.py.")
    for name in stale:
        (ROOT / name).write_text(files[name])


if __name__ == "__main__":
    main()
