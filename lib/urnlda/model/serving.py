"""A trained model in one process, with no JVM."""

import functools
import os
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet as pq

from urnlda.errors import InputError
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.fold_in import LEADING, Histories, ItemRows, fold_in, largest
from urnlda.kernels.recommend import SOURCES, NeighbourRows, Offer, advise
from urnlda.model.amounts import amounts, event_time, spellings, to_micros
from urnlda.model.rankings import Shelf, lists_from_rows, make_offer, mix_of, offer_depth
from urnlda.model.stored import MODEL_ITEMS, damaged, find_run
from urnlda.model.summary import NEIGHBOUR_COLUMNS, Summary, item_rows, neighbour_rows, read_summary
from urnlda.settings import resolve

_COLUMNS = ("item", "item_id", "item_key", "tokens", "topics", "counts", *NEIGHBOUR_COLUMNS)
_LEAST_SUPPORT = 0.05


class Recommendation(NamedTuple):
    """As a row of `recommendations`."""

    item_id: Any
    score: float
    source: str
    topic_id: int | None


class Model:
    """What `urnlda.load` returns. It is safe to share between threads.

    Each method takes one user's events, with one entry for each, and passes over unknown items.
    """

    def __init__(self, summary: Summary, items: pa.Table) -> None:
        """`items` has `_COLUMNS`, in any order of rows."""
        self._summary, self._cap = summary, float(summary.events.max_tokens_per_user)
        self._order = np.argsort(items["item"].to_numpy())
        self._ids = items["item_id"].take(self._order)
        self._tokens = items["tokens"].to_numpy()[self._order]
        self._rows = item_rows(items.select(["topics", "counts"]).take(self._order))
        self._stored_neighbours = items.select(NEIGHBOUR_COLUMNS)
        keys = items["item_key"].take(self._order).to_numpy()
        self._row_of = dict(zip(keys, range(len(keys)), strict=True))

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
        """The ten leading topics, largest first, as `user_topics` would hold them.

        A user with no known item gets the topics' overall shares.
        """
        history = self._history(item_ids, weights, timestamps)
        if not len(history.rows):
            return self._summary.fallback()
        theta = fold_in(history, 0, self._rows, self._summary.arrays, self._cap)
        return {self._summary.topic_ids[k]: float(theta[k]) for k in largest(theta, LEADING)}

    def recommend(
        self,
        item_ids: Iterable[object],
        *,
        weights: Iterable[float] | None = None,
        timestamps: Iterable[object] | None = None,
        count: int = 20,
        candidates: Iterable[object] | None = None,
        allow_repeats: bool = False,
    ) -> list[Recommendation]:
        """The best items, from the best, as `recommendations` would hold them."""
        asked = {"count": count, "allow_repeats": allow_repeats}
        mix = mix_of(resolve({"recommend": self._summary.recommend.model_dump() | asked}).recommend)
        if candidates is None:
            offer = self._whole_offer
        else:
            allowed = np.unique(np.array(self._find_all(candidates, "candidates"), np.int64))
            offer = self._offer(allowed[allowed >= 0])
        history, model = self._history(item_ids, weights, timestamps), self._summary.arrays
        known = history, self._numbers, self._rows, self._neighbours, model, self._cap
        best = (each[0].tolist() for each in advise(*known, offer, mix)[2:])
        return [
            Recommendation(
                self._ids[item].as_py(),
                score,
                SOURCES[source],
                self._summary.topic_ids[leader] if SOURCES[source] == "topic" else None,
            )
            for item, score, source, leader in zip(*best, strict=True)
            if item >= 0
        ]

    def explain(
        self,
        item_ids: Iterable[object],
        *,
        weights: Iterable[float] | None = None,
        timestamps: Iterable[object] | None = None,
    ) -> dict[int, list[tuple[Any, float]]]:
        """For each topic of the profile, the user's items that support it, from the strongest.

        Each comes with the share of that item which the topic accounts for, if it is 5% or more.
        """
        history = self._history(item_ids, weights, timestamps)
        if not len(history.rows):
            return {topic_id: [] for topic_id in self._summary.fallback()}
        theta = fold_in(history, 0, self._rows, self._summary.arrays, self._cap)
        leading = largest(theta, LEADING)
        joints = (theta * self._chances(row) for row in history.rows)
        shares = np.array([joint[leading] / joint.sum() for joint in joints]).T
        ids = self._ids.take(history.rows).to_pylist()
        return {
            self._summary.topic_ids[k]: [
                (ids[at], float(share[at]))
                for at in np.argsort(-share * history.amounts, kind="stable")
                if share[at] >= _LEAST_SUPPORT
            ]
            for k, share in zip(leading, shares, strict=True)
        }

    def _chances(self, row: int) -> Float64Array:
        """(topics,) p(item | topic)"""
        model, cells = self._summary.arrays, slice(*self._rows.starts[row : row + 2])
        chances, topics = model.floor.copy(), self._rows.topics[cells]
        chances[topics] = (self._rows.counts[cells] + model.beta) * model.scale[topics]
        return chances

    # What only `recommend` needs is made on its first call, so that a model opens quickly.
    @functools.cached_property
    def _neighbours(self) -> tuple[NeighbourRows, NeighbourRows]:
        return neighbour_rows(self._stored_neighbours.take(self._order))

    @functools.cached_property
    def _numbers(self) -> Int64Array:
        return np.arange(len(self._tokens))

    @functools.cached_property
    def _id_ranks(self) -> Int64Array:
        return np.argsort(pc.sort_indices(self._ids).to_numpy())

    @functools.cached_property
    def _whole_offer(self) -> Offer:
        return self._offer(self._numbers)

    def _offer(self, allowed: Int64Array) -> Offer:
        model, (starts, topics, counts) = self._summary.arrays, self._rows
        lengths = starts[allowed + 1] - starts[allowed]
        firsts = np.append(0, np.cumsum(lengths))
        cells = np.repeat(starts[allowed] - firsts[:-1], lengths) + np.arange(firsts[-1])
        rows = ItemRows(firsts, topics[cells], counts[cells])
        is_allowed = np.zeros(len(self._tokens), bool)
        is_allowed[allowed] = True
        lists = lists_from_rows(rows, model, offer_depth(model), allowed)
        return make_offer(lists, Shelf(self._id_ranks, self._tokens, is_allowed), model)

    def _history(
        self,
        item_ids: Iterable[object],
        weights: Iterable[float] | None,
        timestamps: Iterable[object] | None,
    ) -> Histories:
        rows = self._find_all(item_ids, "item_ids")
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

    def _find_all(self, ids: Iterable[object], name: str) -> list[int]:
        """Each id's row, or -1."""
        if isinstance(ids, str):
            raise InputError(f"{name} is the one string {ids!r}. Give a list of ids.")
        rows = self._row_of
        return [next((rows[key] for key in spellings(each) if key in rows), -1) for each in ids]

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
        items = pq.read_table(path, columns=list(_COLUMNS), filesystem=files)
    except (OSError, pa.ArrowException) as error:
        raise damaged(path, f"it cannot be read ({error})") from None
    if len(items) != summary.items:
        raise damaged(path, f"it has {len(items)} of the model's {summary.items} items")
    return Model(summary, items)
