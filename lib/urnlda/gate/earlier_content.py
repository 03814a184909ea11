"""What the gate reads of an earlier run, beside its manifest: its model and some profiles."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.corpus.numbered import is_sampled
from urnlda.dataflow.engine import Engine, Listing, Part
from urnlda.dataflow.frames import plain, reading
from urnlda.dataflow.row_groups import ParquetFrame
from urnlda.errors import InputError, ModelError
from urnlda.gate.run_figures import RunFigures
from urnlda.kernels.arrays import Float64Array, Int64Array, UInt64Array
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.earlier_models import EarlierModel
from urnlda.stored.reader import open_run, read_model
from urnlda.values.ids import hashes, id_texts

_SAMPLED_USERS, _SAMPLED_WEIGHTS = 1000, 5_000_000
_DRIVER_BYTES = 64 << 20  # of Parquet
_COLUMNS = ("user_id", "topic_id", "weight", "n_items")


class Profiles(NamedTuple):
    """The rows of `user_topics` for a sample of the users. Each array is (rows,)."""

    share: float  # of the users
    keys: UInt64Array  # the user's hash
    topic_ids: Int64Array
    weights: Float64Array
    items: Int64Array  # how many the user had


class EarlierContent:
    """Reads each part of an earlier run when it is first asked for. A damaged part is None."""

    def __init__(
        self, engine: Engine, folder: str, share: float, held: EarlierModel | None
    ) -> None:
        """`share` is the most of the users to sample, and `held` a model that has been read."""
        self._engine, self._folder, self._share = engine, folder, share
        self._held = held
        self._other: tuple[str, BlockedModel | None] | None = None
        self._profiles: dict[str, Profiles | None] = {}

    def model(self, run: RunFigures) -> BlockedModel | None:
        if self._held and self._held.summary.run_id == run.run_id:
            return self._held.trained
        if not self._other or self._other[0] != run.run_id:
            self._other = run.run_id, self._read_model(run)
        return self._other[1]

    def profiles(self, run: RunFigures) -> Profiles | None:
        if run.run_id not in self._profiles:
            try:
                self._profiles[run.run_id] = self._read_profiles(run)
            except InputError:
                self._profiles[run.run_id] = None
        return self._profiles[run.run_id]

    def _read_model(self, run: RunFigures) -> BlockedModel | None:
        try:
            stored = open_run(self._engine, f"{self._folder}/{run.run_id}")
            return read_model(self._engine, stored)
        except (InputError, ModelError):
            return None

    def _read_profiles(self, run: RunFigures) -> Profiles | None:
        engine, path = self._engine, f"{self._folder}/{run.run_id}/user_topics"
        most = min(_SAMPLED_USERS, _SAMPLED_WEIGHTS / run.model.topics)
        share = min(self._share, most / max(run.events["users"], 1))

        def sample(chunk: pa.Table) -> list[np.ndarray]:
            users = plain(chunk["user_id"]).dictionary_encode(null_encoding="encode")
            keys, codes = hashes(id_texts(users.dictionary)), users.indices.to_numpy()
            some = np.flatnonzero(is_sampled(keys, share)[codes])
            return [
                keys[codes[some]],
                *(chunk[name].take(some).to_numpy() for name in _COLUMNS[1:]),
            ]

        with reading(path):
            entries = engine.files(path).entries(path)
            parts = [Part(each.path, each.size, {}) for each in entries if each.is_visible]
            if not parts:
                return None
            listing = Listing(path, [path], parts)
            is_small = sum(part.size for part in parts) <= _DRIVER_BYTES
            frame = (
                ParquetFrame(engine.driver, listing) if is_small else engine.open_parquet(listing)
            )
            if not {*_COLUMNS} <= {*frame.names()}:
                return None
            pieces = frame.scan({name: (name,) for name in _COLUMNS}).map(sample).collect()
        columns = [np.concatenate(each) for each in zip(*pieces, strict=True)]
        return Profiles(share, *(each[columns[-1] > 0] for each in columns))
