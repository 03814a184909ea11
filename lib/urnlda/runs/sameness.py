"""Whether a published run is the very one that an attempt was asked for."""

from typing import Any

from urnlda.runs.manifest import Manifest, settings_of

FINGERPRINT_MARK = "rows-"
"""Begins a fingerprint of the rows. urnlda 0.1 hashed Spark's pairs, which cannot be repeated."""


def difference(finished: Manifest, wanted: Manifest) -> str | None:
    """Say what keeps a published run from being the wanted one, or return None if nothing does."""

    def asked(manifest: Manifest) -> object:
        settings = settings_of(manifest)
        shaping = settings.shaping()
        for section, key in (name.split(".") for name in finished.get("perhaps_unset", ())):
            if shaping[section][key] is None:
                shaping[section][key] = finished["settings"][section][key]
        if manifest.get("kind") == "audience":  # The targets go by their content.
            shaping["audience"] = settings.audience.model_dump(exclude={"id_col"})
        return shaping, manifest.get("warm_start")

    if asked(finished) != asked(wanted):
        return "other settings"
    if finished.get("curation") != wanted.get("curation"):
        return "another curation"
    if finished["input_fingerprint"].startswith(FINGERPRINT_MARK) or "events" not in wanted:
        is_same = finished["input_fingerprint"] == wanted.get("input_fingerprint")
    else:
        is_same = _totals(finished, wanted) == _totals(wanted, wanted)
    return None if is_same else "other input"


def _totals(manifest: Manifest, wanted: Manifest) -> list[Any]:
    """List the totals that stand in for a fingerprint, less any that rounding tokens can move."""
    names, tonight = ["rows_kept"], wanted["events"]
    if not settings_of(wanted).events.half_life_days:
        names += ["users"] if tonight.get("capped_users") else ["users", "items", "tokens"]
    edges = manifest["edges"]["rows_read"] if "edges" in manifest else None
    return [*map(manifest["events"].get, names), edges, manifest["model_run_id"]]
