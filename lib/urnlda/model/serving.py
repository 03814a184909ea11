"""A trained model in one process, with no JVM."""

import os
import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from urnlda.errors import InputError
from urnlda.kernels.fold_in import Histories, leading_topics
from urnlda.model.amounts import amounts, event_time, spellings, to_micros
from urnlda.model.stored import MODEL_ITEMS, damaged, find_run
from urnlda.model.summary import Summary, item_rows, read_summary


class Model:
    """What `urnlda.load` returns. It is safe to share between threads."""

    def __init__(self, summary: Summary, items: pa.Table) -> None:
        self._summary = summary
        self._rows = item_rows(items)
        self._row_of = {key: row for row, key in enumerate(items["item_key"].to_pylist())}

    @property
    def run_id(self) -> str:
        """The run that trained this model."""
        return self._summary.run_id

    def profile(
        self,
        item_ids: Iterable[object],
        *,
        weights: Iterable[float] | None = None,
        timestamps: Iterable[object] | None = None,
    ) -> dict[int, float]:
        """One user's ten leading topics, largest first, as `user_topics` would hold them.

        Give one entry for each event. Unknown items are passed over, and a user with no known
        item gets the topics' overall shares.
        """
        history = self._history(item_ids, weights, timestamps)
        if not len(history.rows):
            return self._summary.fallback()
        cap = float(self._summary.events.max_tokens_per_user)
        topics, shares = leading_topics(history, self._rows, self._summary.arrays, cap)
        ids = self._summary.topic_ids
        return {ids[k]: share for k, share in zip(topics[0], shares[0].tolist(), strict=True)}

    def _history(
        self,
        item_ids: Iterable[object],
        weights: Iterable[float] | None,
        timestamps: Iterable[object] | None,
    ) -> Histories:
        if isinstance(item_ids, str):
            raise InputError(f"item_ids is the one string {item_ids!r}. Give a list of ids.")
        rows = [self._find(item_id) for item_id in item_ids]
        try:
            sizes = [1.0] * len(rows) if weights is None else list(map(float, weights))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Cannot use a weight: {error}. Give a number for each event."
            ) from None
        ages = [0] * len(rows) if timestamps is None else self._ages(timestamps)
        if not len(rows) == len(sizes) == len(ages):
            raise InputError("item_ids, weights and timestamps differ in length. Give one of each.")
        events = (event for event in zip(rows, sizes, ages, strict=True) if event[0] >= 0)
        tokens = amounts(events, self._summary.events)
        known = sorted(tokens)
        return Histories(
            np.array([0, len(known)]),
            np.array(known, np.int64),
            np.array([tokens[row] for row in known], np.float64),
        )

    def _find(self, item_id: object) -> int:
        return next((self._row_of[key] for key in spellings(item_id) if key in self._row_of), -1)

    def _ages(self, timestamps: Iterable[object]) -> list[int]:
        times = [event_time(value, self._summary.events) for value in timestamps]
        end = max([*times, to_micros(self._summary.end) if self._summary.end else 0])
        return [end - time for time in times]


def load(run: str | os.PathLike[str]) -> Model:
    """Open a run's model, or that of the latest run in an output folder."""
    location = os.fspath(run)
    if re.match(r"\w+:/", location):
        files, location = pa.fs.FileSystem.from_uri(re.sub(r"^s3[an]:", "s3:", location))
    else:
        files, location = pa.fs.LocalFileSystem(), os.path.abspath(location)

    def read(path: str) -> bytes | None:
        if files.get_file_info(path).type != pa.fs.FileType.File:
            return None
        with files.open_input_stream(path) as stream:
            return bytes(stream.read())

    folder, _ = find_run(read, location)
    summary, path = read_summary(read, folder), f"{folder}/{MODEL_ITEMS}"
    try:
        items = pq.read_table(
            path, columns=["item", "item_key", "topics", "counts"], filesystem=files
        )
    except (OSError, pa.ArrowException) as error:
        raise damaged(path, f"it cannot be read ({error})") from None
    if len(items) != summary.items:
        raise damaged(path, f"it has {len(items)} of the model's {summary.items} items")
    return Model(summary, items.sort_by("item"))
