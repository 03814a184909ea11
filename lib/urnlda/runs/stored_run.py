"""A published run, opened by its folder."""

from typing import Any, NamedTuple, cast

from urnlda.dataflow.engine import Engine
from urnlda.dataflow.frames import reading
from urnlda.errors import ModelError
from urnlda.model.stored import MANIFEST, damaged, find_run
from urnlda.model.summary import Summary, read_summary
from urnlda.runs.manifest import Manifest, is_whole, settings_of


class StoredRun(NamedTuple):
    path: str
    manifest: Manifest
    summary: Summary

    def inherited_settings(self) -> dict[str, Any]:
        """Return how the model read its events and made its lists, for a job that applies it."""
        summary = self.summary
        return {
            "events": summary.events.model_dump(exclude={"until"}),
            "recommend": summary.recommend.model_dump(),
            "csv": settings_of(self.manifest).csv.model_dump(),
            "topics": {"per_profile": summary.per_profile},
        }

    @property
    def identity(self) -> str:
        """A text that differs for any other model, even one that replaced it under the same id."""
        return f"{self.summary.run_id} {self.manifest.get('created')}"


def open_run(engine: Engine, run: str, manifest: Manifest | None = None) -> StoredRun:
    """Open a run. `run` may be an output folder too, unless the `manifest` is given."""
    files = engine.files(run)
    with reading(run):
        if manifest is None:
            run, document = find_run(files.read, run)
            if isinstance(gate := document.get("gate"), dict) and gate.get("outcome") == "refused":
                raise ModelError(f"The gate refused {run}, so it has no model. Its page is there.")
            if not is_whole(document):
                raise damaged(f"{run}/{MANIFEST}", "it is not a whole manifest")
            manifest = cast(Manifest, document)
        return StoredRun(run, manifest, read_summary(files.read, run))
