"""Refusing a job that lacks an input which an earlier run had, and so would lift what it held."""

from collections.abc import Collection, Iterable, Mapping, Sized

from urnlda.errors import InputError
from urnlda.settings import OFF, Settings
from urnlda.stored.manifest import Manifest

_HARM = {
    "exclude-users": "publish the users who were left out",
    "exclude-items": "use the items that were left out",
    "rules": "offer what was banned",
    "curation": "undo its names, merges and hidden topics",
    "candidates": "offer any item",
    "items": "lose its titles, and the rare items that it lists",
    "edges": "lose its graph, and the items that only the graph has",
}


def given_inputs(entries: Mapping[str, Sized | None]) -> dict[str, bool]:
    """Return a manifest's `inputs`, from each input's entries, or None if it is not given."""
    return {flag: len(each) > 0 for flag, each in entries.items() if each is not None}


def turned_off(settings: Settings) -> set[str]:
    """Return the inputs that these settings give as `none`."""
    paths = {
        "exclude-users": settings.events.exclude_users,
        "exclude-items": settings.events.exclude_items,
        "rules": settings.recommend.rules,
        "curation": settings.topics.curation,
        "candidates": settings.recommend.candidates,
    }
    return {flag for flag, path in paths.items() if path == OFF}


def require_inputs(
    given: Mapping[str, bool], spared: Collection[str], earlier: Iterable[Manifest]
) -> None:
    """Refuse a job that lacks an input of an `earlier` run, or has it empty, unless `spared`."""
    for run in earlier:
        had = {flag: each for flag, each in run.get("inputs", {}).items() if flag not in spared}
        lacking = [flag for flag in _HARM if flag in had and flag not in given]
        empty = [flag for flag in _HARM if had.get(flag) and given.get(flag) is False]
        if lapsed := lacking or empty:
            flags, it = " and ".join(f"--{flag}" for flag in lapsed), "them" if lapsed[1:] else "it"
            state = f"this job lacks {it}" if lacking else "this job's is empty"
            raise InputError(
                f"The run {run['run_id']} had {flags}, and {state}, so it would "
                f"{_HARM[lapsed[0]]}. Give {it} again, or give "
                f"{' '.join(f'--{flag} none' for flag in lapsed)} once to do without."
            )


def require_inputs_of_model(
    given: Mapping[str, bool],
    used: Collection[str],
    settings: Settings,
    model: Manifest,
    beside: list[Manifest],
) -> list[str]:
    """Check a job that applies a model, and return the model's inputs that it does without.

    `used` are the inputs that the job takes, and `beside` the runs in its folder. What the user
    did without stays so for as long as the model is the same.
    """
    off, unused = turned_off(settings), _HARM.keys() - used
    require_inputs(given, off | unused, beside)
    for run in beside:
        if run["model_run_id"] == model["run_id"]:
            off |= {*run.get("inputs_waived", ())}
    # A model does not know its excluded items, unless they are variants of one that it knows.
    carried = set() if model["settings"].get("items", {}).get("level_col") else {"exclude-items"}
    require_inputs(given, off | unused | carried, [model])
    return sorted(off & model["inputs"].keys() - given.keys())
