"""What the gate reads of an earlier run, beside its manifest: its model and some profiles."""

import functools
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from urnlda.corpus.numbered import is_sampled
from urnlda.dataflow.engine import Engine
from urnlda.dataflow.frames import plain, reading
from urnlda.errors import InputError, ModelError
from urnlda.gate.run_figures import RunFigures
from urnlda.kernels.arrays import Float64Array, Int64Array, UInt64Array
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.earlier_models import EarlierModel
from urnlda.stored.reader import open_run, open_table, read_model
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
        self._model = functools.lru_cache(1)(self._read_model)  # One, since it may be large.
        self._profiles = functools.cache(self._read_profiles)

    def model(self, run: RunFigures) -> BlockedModel | None:
        if self._held and self._held.summary.run_id == run.run_id:
            return self._held.trained
        return self._model(f"{self._folder}/{run.run_id}")

    def profiles(self, run: RunFigures) -> Profiles | None:
        most = min(_SAMPLED_USERS, _SAMPLED_WEIGHTS / run.model.topics)
        share = min(self._share, most / max(run.events["users"], 1))
        return self._profiles(f"{self._folder}/{run.run_id}/user_topics", share)

    def _read_model(self, path: str) -> BlockedModel | None:
        with suppress(InputError, ModelError):
            return read_model(self._engine, open_run(self._engine, path))
        return None

    def _read_profiles(self, path: str, share: float) -> Profiles | None:
        def sample(chunk: pa.Table) -> list[np.ndarray]:
            users = plain(chunk["user_id"]).dictionary_encode(null_encoding="encode")
            keys, codes = hashes(id_texts(users.dictionary)), users.indices.to_numpy()
            some = np.flatnonzero(is_sampled(keys, share)[codes])
            values = (chunk[name].take(some).to_numpy() for name in _COLUMNS[1:])
            return [keys[codes[some]], *values]

        with suppress(InputError), reading(path):
            frame = open_table(self._engine, path, _DRIVER_BYTES)
            if frame and {*_COLUMNS} <= {*frame.names()}:
                pieces = frame.scan({name: (name,) for name in _COLUMNS}).map(sample).collect()
                columns = [np.concatenate(each) for each in zip(*pieces, strict=True)]
                return Profiles(share, *(each[columns[-1] > 0] for each in columns))
        return None
