"""A trained model in one process, with no JVM."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from urnlda.dataflow.files import has_scheme, is_passing
from urnlda.dataflow.stores import arrow_file_system
from urnlda.errors import InputError, ModelError
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.fold_in import Histories, profiles
from urnlda.kernels.reasons import SOURCES
from urnlda.kernels.recommend import Asked, recommend
from urnlda.kernels.shortlist import Candidates, NeighbourRows, Users
from urnlda.model.amounts import AMOUNT_UNIT, MAX_WEIGHT, PairRows, ages_by_user, pair_amounts
from urnlda.model.catalogue import Catalogue
from urnlda.model.days import PairDays
from urnlda.model.ids import id_text, id_texts, spellings
from urnlda.model.item_blocks import LIST_COLUMNS, SIMILAR_COLUMNS, ModelRows, facts_of
from urnlda.model.ranker import Ranking
from urnlda.model.rankings import (
    ItemStats,
    ListedCells,
    candidate_depth,
    make_candidates,
    top_lists,
)
from urnlda.model.rows import rows_from_lists, take_rows
from urnlda.model.stored import MODEL_ITEMS, damaged, find_run
from urnlda.model.summary import Summary, read_summary, require_in_range
from urnlda.model.times import NO_TIME, read_times, to_micros
from urnlda.settings import resolve, type_name

_LEAST_SUPPORT = 0.05
_NULLS = {"None", "NaT", "nan", "<NA>", ""}

Column = Iterable[Any] | None


class _Recommendation(NamedTuple):
    item_id: Any
    score: float
    source: str
    topic_id: int | None


class Recommendation(_Recommendation):
    """As a row of `recommendations`. It unpacks as four values, without `because_item_id`."""

    because_item_id: Any = None

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, because_item_id={self.because_item_id!r})"


class Similar(NamedTuple):
    """As a row of `similar_items`."""

    item_id: Any
    score: float


@functools.lru_cache(maxsize=64, typed=True)
def _checked(count: int, allow_repeats: bool) -> dict[str, Any]:
    asked = resolve({"recommend": {"count": count, "allow_repeats": allow_repeats}})
    return asked.recommend.model_dump(exclude_unset=True)


def _entries(values: Iterable[Any], name: str, *, may_be_bytes: bool = False) -> list[Any]:
    """One plain value for each event, and never what only looks like that."""
    if isinstance(values, str | bytes | bytearray):
        kind = "string" if isinstance(values, str) else "bytes object"
        raise InputError(f"{name} is the one {kind} {values[:80]!r}. Give a list.")
    shape = getattr(values, "shape", None)
    is_table = hasattr(type(values), "columns") or (isinstance(shape, tuple) and len(shape) != 1)
    if is_table or isinstance(values, Mapping | memoryview) or not isinstance(values, Iterable):
        raise InputError(f"{name} is a {type(values).__name__}. Give a list, or one column.")
    entries = values.to_pylist() if hasattr(values, "to_pylist") else list(values)
    for held in set(map(type, entries)):
        is_text = issubclass(held, str) or (may_be_bytes and issubclass(held, bytes | bytearray))
        if issubclass(held, Iterable) and not is_text:
            raise InputError(
                f"{name} holds values of type {held.__name__}. "
                "Give one user's flat list, with one plain value for each event."
            )
    return entries


class Model:
    """What `urnlda.load` returns. It is safe to share between threads.

    Each method takes one user's events, with one entry for each, and passes over unknown items.
    """

    def __init__(self, summary: Summary, items: pa.Table) -> None:
        """`items` has `_columns`, in any order of rows."""
        self._summary, self._cap = summary, float(summary.events.max_tokens_per_user)
        numbers = items["item"].to_numpy()
        items = items if (np.diff(numbers) > 0).all() else items.take(np.argsort(numbers))
        self._ids, stored = items["item_id"].combine_chunks(), ModelRows.from_table(items)
        self._rows = stored._replace(topics=summary.published_rows(stored.topics))
        self._facts, self._similar = facts_of(items, summary), None
        if summary.format_version > 1:
            self._similar = rows_from_lists(NeighbourRows, *map(items.column, SIMILAR_COLUMNS))
        self._catalogue = Catalogue(id_texts(self._ids), self._ids.type, items["tokens"].to_numpy())
        self._row_of = {key: row for row, key in enumerate(self._catalogue.keys.to_pylist())}

    @property
    def run_id(self) -> str:
        """The run that trained this model."""
        return self._summary.run_id

    @property
    def topic_names(self) -> dict[int, str]:
        """By id. A run of format 1 has none."""
        return self._summary.names_by_id

    def profile(
        self,
        item_ids: Iterable[object],
        *,
        weights: Iterable[float] | None = None,
        timestamps: Iterable[object] | None = None,
        event_types: Iterable[object] | None = None,
    ) -> dict[int, float]:
        """The leading topics, largest first, as `user_topics` would hold them.

        A user with no known item gets the topics' overall shares.
        """
        history = self._user(item_ids, weights, timestamps, event_types)[0].histories
        if not len(history.rows):
            return self._summary.fallback()
        theta = profiles(history, self._rows.topics, self._summary.arrays, self._cap)[0]
        return {self._summary.topic_ids[k]: float(theta[k]) for k in self._summary.leading(theta)}

    def recommend(
        self,
        item_ids: Iterable[object],
        *,
        weights: Iterable[float] | None = None,
        timestamps: Iterable[object] | None = None,
        event_types: Iterable[object] | None = None,
        count: int = 20,
        candidates: Iterable[object] | None = None,
        allow_repeats: bool = False,
    ) -> list[Recommendation]:
        """The best items, from the best, as `recommendations` would hold them."""
        summary = self._summary
        rules = summary.recommend.model_copy(update=_checked(count, allow_repeats))
        if candidates is None:
            allowed = self._all_candidates
        else:
            rows = np.unique(self._find_all(candidates, "candidates"))
            allowed = self._candidates(rows[rows >= 0])
        ranking = Ranking.of(rules, summary.ranker)
        ranking = ranking if candidates is None else ranking.among(allowed)
        user = ranking.timed(*self._user(item_ids, weights, timestamps, event_types))
        how = ranking.mix, ranking.forests, Asked(summary.is_shown, 1)
        best = recommend(user, self._rows, summary.arrays, self._cap, allowed, *how)
        has_topic = summary.gives_topic(best.sources, best.leaders)
        columns = best.items, best.scores, best.sources, best.leaders, has_topic, best.because
        found = []
        for item, score, source, leader, has, because in zip(
            *(each[best.items >= 0].tolist() for each in columns), strict=True
        ):
            topic = summary.topic_ids[leader] if has else None
            found.append(Recommendation(self._ids[item].as_py(), score, SOURCES[source], topic))
            found[-1].because_item_id = self._ids[because].as_py() if because >= 0 else None
        return found

    def similar(self, item_id: object, *, count: int = 20) -> list[Similar]:
        """The items most like this one, as `similar_items` holds them. An unknown one has none."""
        if self._similar is None:
            raise ModelError(
                f"The run {self.run_id} is of format 1, with no similar items. Train again."
            )
        if isinstance(item_id, Iterable) and not isinstance(item_id, str | bytes):
            raise InputError(f"item_id is a {type(item_id).__name__}. Give one id.")
        (row,), (starts, items, scores) = self._find_all([item_id], "item_id"), self._similar
        own = range(*starts[row : row + 2])[: _checked(count, False)["count"]] if row >= 0 else ()
        return [Similar(self._ids[items[at]].as_py(), float(scores[at])) for at in own]

    def explain(
        self,
        item_ids: Iterable[object],
        *,
        weights: Iterable[float] | None = None,
        timestamps: Iterable[object] | None = None,
        event_types: Iterable[object] | None = None,
    ) -> dict[int, list[tuple[Any, float]]]:
        """For each topic of the profile, the user's items that support it, from the strongest.

        Each comes with the share of that item which the topic accounts for, if it is 5% or more.
        """
        history = self._user(item_ids, weights, timestamps, event_types)[0].histories
        if not len(history.rows):
            return {topic_id: [] for topic_id in self._summary.fallback()}
        theta = profiles(history, self._rows.topics, self._summary.arrays, self._cap)[0]
        leading = self._summary.leading(theta)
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
        model, rows = self._summary.arrays, self._rows.topics
        cells = slice(*rows.starts[row : row + 2])
        chances, topics = model.floor.copy(), rows.topics[cells]
        chances[topics] = (rows.counts[cells] + model.beta) * model.scale[topics]
        return chances

    # What only `recommend` needs is made on its first call, so that a model opens quickly.
    @functools.cached_property
    def _id_ranks(self) -> np.ndarray:
        return self._catalogue.id_ranks()

    @functools.cached_property
    def _all_candidates(self) -> Candidates:
        return self._candidates(self._rows.items)

    def _candidates(self, allowed: Int64Array) -> Candidates:
        model, tokens = self._summary.arrays, self._catalogue.tokens
        is_allowed = np.zeros(len(tokens), bool)
        is_allowed[allowed] = True
        cells = ListedCells.of(take_rows(self._rows.topics, allowed), allowed)
        lists = top_lists(cells, model, candidate_depth(model))
        stats = ItemStats(self._id_ranks, tokens, is_allowed, self._facts)
        return make_candidates(lists, stats, model, self._summary.is_shown)

    def _user(
        self, item_ids: Iterable[object], weights: Column, timestamps: Column, event_types: Column
    ) -> tuple[Users, PairDays]:
        rules, rows = self._summary.events, self._find_all(item_ids, "item_ids")
        sizes, micros = self._weights(weights), self._micros(timestamps)
        types = self._types(event_types)
        if any(each is not None and len(each) != len(rows) for each in (sizes, micros, types)):
            raise InputError(
                "item_ids, weights, timestamps and event_types differ in length. Give one of each."
            )
        is_known = np.ones(len(rows), bool) if types is None else types > 0
        is_counted, ages = is_known, None
        if sizes is not None and rules.returns == "ignore":
            is_counted, sizes = is_known & (sizes >= 0), sizes.clip(0)
        if micros is not None and rules.half_life_days:
            end = to_micros(self._summary.end) if self._summary.end else 0
            ages = ages_by_user(micros, is_counted, np.array([0, len(rows)]), end)
        order = np.flatnonzero(is_known & (rows >= 0))
        order = order[np.argsort(rows[order], kind="stable")]
        items, firsts = np.unique(rows[order], return_index=True)
        columns: list[Any] = [
            each if each is None else each[order] for each in (sizes, ages, types)
        ]
        starts = np.append(firsts, len(order))
        amounts = pair_amounts(PairRows(starts, *columns), rules)
        is_taken = (is_counted if sizes is None else sizes > 0)[order]
        days = PairDays.of(
            starts, micros if micros is None else micros[order], is_taken, rules.timezone
        )
        liked, others = items[amounts > 0], items[amounts == 0]
        history = Histories(np.array([0, len(liked)]), liked, amounts[amounts > 0] / AMOUNT_UNIT)
        user = Users.untimed(history)._replace(
            unwanted_starts=np.array([0, len(others)]), unwanted=others
        )
        return user, days.take(np.flatnonzero(amounts))

    def _find_all(self, ids: Iterable[object], name: str) -> Int64Array:
        """Each id's row, or -1."""
        rows, kind = self._row_of, self._ids.type
        is_binary = "binary" in str(kind)
        tried = (spellings(each, kind) for each in _entries(ids, name, may_be_bytes=is_binary))
        return np.array(
            [next((rows[k] for k in keys if k in rows), -1) for keys in tried], np.int64
        )

    @staticmethod
    def _weights(weights: Column) -> Float64Array | None:
        if weights is None:
            return None
        try:
            sizes = np.array(list(map(float, _entries(weights, "weights"))))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Cannot use a weight: {error}. Give a number for each event."
            ) from None
        if len(wrong := sizes[~(abs(sizes) < MAX_WEIGHT)]):
            raise InputError(f"Cannot use the weight {wrong[0]}. Give a finite number.")
        return sizes

    def _micros(self, timestamps: Column) -> Int64Array | None:
        if timestamps is None:
            return None
        given = _entries(timestamps, "timestamps")
        times = read_times(pa.array(list(map(str, given)), pa.large_string()), self._summary.events)
        may_lack = not self._summary.events.half_life_days  # Then `train` keeps such a row too.
        unread = np.flatnonzero(times.micros == NO_TIME)
        if wrong := [at for at in unread if not (may_lack and str(given[at]) in _NULLS)]:
            raise InputError(
                f"Cannot read the timestamp {given[wrong[0]]!r}. "
                "Give a datetime, ISO text or an epoch number."
            )
        return times.micros

    def _types(self, event_types: Column) -> Float64Array | None:
        """Each event's weight by its type, which is 0 for a type that the model leaves out."""
        if event_types is None:
            return None
        if not (known := self._summary.events.type_weights):
            raise InputError("This model was trained without events.types. Leave out event_types.")
        names = (type_name(id_text(each)) for each in _entries(event_types, "event_types"))
        return np.array([known.get(name, 0.0) for name in names])


def _columns(summary: Summary) -> list[str]:
    similar = SIMILAR_COLUMNS if summary.format_version > 1 else ()
    return ["item", "item_id", "tokens", *LIST_COLUMNS, *similar, *summary.fact_columns]


def load(run: str | os.PathLike[str]) -> Model:
    """Open a run's model, or that of the latest run in an output folder."""
    location = os.fspath(run)
    if has_scheme(location):
        try:
            files, location = arrow_file_system(location)
        except (pa.ArrowException, OSError) as error:
            if is_passing(error):
                raise
            raise ModelError(
                f"pyarrow cannot open {location}: {error}. Give a local path, such as /dbfs/… or "
                "/Volumes/… on Databricks, or an s3://, gs:// or abfs:// one. hdfs:// needs a JVM."
            ) from None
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
            path,
            columns=_columns(summary),
            filesystem=files,
            partitioning=None,
            page_checksum_verification=True,
        )
        items.validate(full=True)
        require_in_range(items, summary, path)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        if is_passing(error):
            raise
        cause = str(error).partition("\n")[0][:300]
        raise damaged(path, f"it cannot be read ({cause})") from None
    if not np.array_equal(np.sort(items["item"].to_numpy()), np.arange(summary.items)):
        raise damaged(path, f"it has {len(items)} rows for the model's {summary.items} items")
    return Model(summary, items)
