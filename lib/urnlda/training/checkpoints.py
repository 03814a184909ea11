"""The state of the sweeps, saved so that a rerun can go on, and so that Spark's lineage is cut.

Spark's own checkpoints need a setting on the caller's context, and its local ones are lost with
an executor.
"""

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from urnlda.dataflow.blocks import Blocks, Runner
from urnlda.dataflow.files import Files, LocalFiles
from urnlda.dataflow.outages import is_passing
from urnlda.errors import ModelError
from urnlda.settings import USUAL_CHECKPOINT_EVERY, TrainingSettings
from urnlda.stored.documents import document_bytes, read_document
from urnlda.training.plan import Plan
from urnlda.training.step import SweepState

Arrays = Sequence[np.ndarray]
_COMMIT = "checkpoint.json"
# A large log gets few sweeps in all, and a kill should not cost all of them.
_MOST_LOST, _LEAST_APART = 1_000_000_000, 10  # tokens swept, sweeps
_LONGEST_LINEAGE = 50  # sweeps. Reading a task of about 100 can overflow an executor's stack.
_KEPT_BROADCASTS = 4 << 30  # bytes. Each stays on the driver's disk until the next checkpoint.
# Every task carries its lineage, and a small sweep spends more on that than on a checkpoint.
_SHORT_LINEAGE, _SMALL_LOG = 10, 2_000_000  # sweeps, tokens


def _encode(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    return buffer.getvalue()


def _decode(content: bytes) -> list[np.ndarray]:
    with np.load(io.BytesIO(content), allow_pickle=False) as saved:
        return [saved[name] for name in saved.files]


def layout_settings(training: TrainingSettings) -> dict[str, Any]:
    """Return the settings that decide how a checkpoint's arrays are cut."""
    return training.model_dump(include={"engine", "exchange", "blocks", "sampler", "shards"})


class SavedCheckpoint(NamedTuple):
    """A checkpoint's loop state, folder and plan."""

    fit: SweepState
    folder: str
    plan: Plan


class Checkpoints:
    """One attempt's checkpoints. Only a checkpoint with the same `key` is ever taken up."""

    def __init__(
        self,
        files: Files,
        folder: str,
        plan: Plan,
        training: TrainingSettings,
        key: str,
        through: Runner | None,
    ) -> None:
        """Open the checkpoints.

        `through` writes and reads the files, where the blocks' own runner cannot reach them.
        """
        self._files, self._folder, self._training, self._key = files, folder, training, key
        self.plan, self._through = plan, through
        self.saved: SavedCheckpoint | None = None

    def interval(self, tokens: int) -> int:
        """Return the number of sweeps between two checkpoints."""
        training = self._training
        usual = min(max(_MOST_LOST // max(tokens, 1), _LEAST_APART), USUAL_CHECKPOINT_EVERY)
        every = training.checkpoint_every or usual
        if training.engine == "local":
            return every
        is_quick = isinstance(self._files, LocalFiles) and tokens < _SMALL_LOG
        limits = [
            _SHORT_LINEAGE if is_quick and not training.checkpoint_every else _LONGEST_LINEAGE
        ]
        if not self.plan.is_partial:
            limits.append(max(1, _KEPT_BROADCASTS // self.plan.table_bytes))
        return min(every, *limits)

    def adopt(self, folders: Iterable[str]) -> None:
        """Copy the furthest checkpoint of other attempts, which may still be running."""
        places = (entry.path for folder in folders for entry in self._files.entries(folder))
        found = filter(None, map(self._committed, places))
        for saved in sorted(found, key=lambda each: -each.fit.sweeps):
            own = f"{self._folder}/{saved.fit.sweeps}"
            try:
                for entry in self._files.entries(saved.folder):
                    if entry.name != _COMMIT:
                        self._files.copy(entry.path, f"{own}/{entry.name}")
            except OSError as error:
                if is_passing(error):
                    raise
                self._files.delete(own)
                continue
            # Its owner withdraws the commit before it deletes anything else.
            if self._committed(saved.folder):
                self.saved, self.plan = saved, saved.plan._replace(threads=self.plan.threads)
                self.commit(saved.fit)
                return
            self._files.delete(own)

    def _committed(self, folder: str) -> SavedCheckpoint | None:
        commit = _commit_in(self._files, folder)
        if commit.get("key") != self._key or commit["plan"]["user_blocks"] != self.plan.user_blocks:
            return None
        fit, plan = SweepState(**commit["fit"]), Plan(**commit["plan"])
        trace = [(sweep, value) for sweep, value in fit.trace]
        fit = fit._replace(alpha=np.array(fit.alpha), trace=trace)
        return SavedCheckpoint(fit, folder, plan._replace(bounds=np.array(plan.bounds)))

    def commit(self, fit: SweepState) -> None:
        """Mark what was saved after `fit.sweeps` as whole, and delete the earlier checkpoints."""
        commit = {
            "key": self._key,
            "training": layout_settings(self._training),
            "fit": {**fit._asdict(), "alpha": fit.alpha.tolist()},
            "plan": {**self.plan._asdict(), "bounds": self.plan.bounds.tolist()},
        }
        self._files.write(f"{self._folder}/{fit.sweeps}/{_COMMIT}", document_bytes(commit))
        for entry in self._files.entries(self._folder):
            if entry.name != str(fit.sweeps):
                self._files.delete(f"{entry.path}/{_COMMIT}")
                self._files.delete(entry.path)

    def save(
        self, sweep: int, name: str, blocks: Blocks[Any], arrays: Callable[[Any], Arrays]
    ) -> None:
        encoded = blocks.map(lambda block: _encode(arrays(block)))
        encoded.on(self._through or blocks.runner).save(f"{self._folder}/{sweep}/{name}")

    def load(
        self, sweep: int, name: str, runner: Runner, count: int, build: Callable[..., Any]
    ) -> Blocks[Any]:
        saved = (self._through or runner).load(f"{self._folder}/{sweep}/{name}", count).on(runner)
        return saved.map(lambda content: build(*_decode(content)))


def _commit_in(files: Files, folder: str) -> dict[str, Any]:
    try:
        return read_document(files.read, f"{folder}/{_COMMIT}") or {}
    except (ModelError, OSError) as error:
        if is_passing(error):  # Starting afresh would throw away hours of sweeps.
            raise
        return {}


def saved_user_blocks(files: Files, folders: Iterable[str], training: TrainingSettings) -> int:
    """Return the blocks of users that an earlier attempt like this had, or 0 if there was none.

    The cluster may have other cores now, and a checkpoint's arrays are cut as they were then.
    """
    places = (entry.path for folder in folders for entry in files.entries(folder))
    commits = [each for place in places if (each := _commit_in(files, place))]
    alike = (each for each in commits if each.get("training") == layout_settings(training))
    furthest = max(alike, key=lambda each: each["fit"]["sweeps"], default=None)
    return furthest["plan"]["user_blocks"] if furthest else 0
