"""A loaded model, which answers for one user at a time."""

import functools
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, Unpack

import numpy as np
import pyarrow as pa

from urnlda.dataflow.files import Files, LocalFiles, has_scheme
from urnlda.dataflow.outages import is_passing
from urnlda.dataflow.stores import OpenedStore, arrow_file_system
from urnlda.dataflow.threads import Threads
from urnlda.errors import InputError, ModelError
from urnlda.kernels.arrays import BoolArray, Float64Array
from urnlda.kernels.fold_in import profiles
from urnlda.kernels.reasons import SOURCES
from urnlda.kernels.recent import LEADING_WEIGHT
from urnlda.model.item_blocks import ModelRows
from urnlda.model.top_lists import ListedCells
from urnlda.recommend.candidates import CandidateList, ItemStats
from urnlda.recommend.recommender import Recency, Recommender, UserHistories
from urnlda.recommend.row_maker import RowMaker
from urnlda.serving.call_arguments import ArgumentReader, UserEvents, with_asked
from urnlda.stored.blocked_model import BlockedModel
from urnlda.stored.documents import find_run
from urnlda.stored.reader import read_whole_model
from urnlda.stored.summary import read_summary
from urnlda.values.item_lists import take_rows

_LEAST_SUPPORT = 0.05
_USUAL_ROWS = 3

if TYPE_CHECKING:
    import pandas as pd

_Result = TypeVar("_Result")
_NO_FIELDS = pa.schema([])


class Recommendation(NamedTuple):
    """A recommended item, as a row of `recommendations` holds it."""

    item_id: Any
    score: float
    source: str
    topic_id: int | None
    because_item_id: Any


class Similar(NamedTuple):
    """A similar item, as a row of `similar_items` holds it."""

    item_id: Any
    score: float


class Row(NamedTuple):
    """A row of a home page, as `recommendation_rows` holds it."""

    topic_id: int
    name: str
    item_ids: list[Any]


class Results(list[_Result]):
    """A plain list, which can also become a table with all of its entries' fields."""

    def __init__(self, entries: Iterable[_Result], schema: pa.Schema = _NO_FIELDS) -> None:
        super().__init__(entries)
        self._schema = schema

    def to_arrow(self) -> pa.Table:
        """Return the entries as an Arrow table."""
        columns = {name: [getattr(each, name) for each in self] for name in self._schema.names}
        return pa.table(columns, schema=self._schema)

    def to_pandas(self) -> "pd.DataFrame":
        """Return a DataFrame, in which a missing id does not turn the others into floats."""
        frame: pd.DataFrame = self.to_arrow().to_pandas(integer_object_nulls=True)
        return frame


class PreparedCandidates:
    """The items that one model may offer, as `Model.candidates` returns them."""

    def __init__(self, model: BlockedModel, rows: ModelRows, is_allowed: BoolArray) -> None:
        self._model, self._rows, self._is_allowed = model, rows, is_allowed

    def __len__(self) -> int:
        """Count the items that the model knows and its rules allow."""
        return int(self._is_allowed.sum())

    # Each is made on its first use, so that a model opens quickly.
    @functools.cached_property
    def _for_lists(self) -> CandidateList:
        summary, allowed = self._model.summary, np.flatnonzero(self._is_allowed)
        cells = ListedCells.of(take_rows(self._rows.topics, allowed), allowed)
        stats = ItemStats.of(self._model, self._is_allowed, summary.recommend.novelty)
        return CandidateList.of_cells(cells, stats, summary.arrays, summary.is_shown)

    @functools.cached_property
    def _for_rows(self) -> RowMaker:
        cap = float(self._model.summary.events.max_tokens_per_user)
        return RowMaker.of(self._model, self._is_allowed, cap, self._rows)


class Model:
    """A trained model, as `urnlda.load` returns it. It is safe to share between threads.

    Each method takes one user's events, with one entry for each, and passes over unknown items.
    Beside `item_ids`, the `events` may have `weights`, `timestamps`, `event_types` and `ratings`.
    Each argument is a flat list or a single column: a DataFrame, a mapping, a nested list, a string
    or bytes raises `InputError`. Equal numbers are one id, whatever their type.
    """

    def __init__(self, stored: BlockedModel) -> None:
        model, self._similar = stored.published(), stored.similar
        self._model, self._summary, self._given = model, model.summary, ArgumentReader(model)
        (self._rows,), self._ids = model.items.blocks.collect(), model.catalogue.ids()
        self._own_candidates = PreparedCandidates(model, self._rows, model.own_allowed)

    @property
    def run_id(self) -> str:
        """The run that trained this model."""
        return self._summary.run_id

    @property
    def topic_names(self) -> dict[int, str]:
        """The topics' names, by id."""
        return self._summary.names_by_id

    @property
    def theme_names(self) -> dict[int, str]:
        """Each theme's name, by id."""
        return {each.theme_id: each.name for each in self._summary.themes}

    def themes(
        self, item_ids: Iterable[object], *, recent: bool = False, **events: Unpack[UserEvents]
    ) -> dict[int, float]:
        """Return the user's weight for each theme, largest first, as in `user_themes`.

        With `recent`, they are its `recent_weight`.
        """
        summary = self._summary
        user = self._given.user(item_ids, recent, **events)
        theta = self._theta(user, recent) if len(user.liked.rows) else np.array(summary.share)
        sums = summary.theme_sums(theta, is_profile=True)
        return {summary.themes[at].theme_id: float(sums[at]) for at in summary.leading_themes(sums)}

    def profile(
        self, item_ids: Iterable[object], *, recent: bool = False, **events: Unpack[UserEvents]
    ) -> dict[int, float]:
        """Return the leading topics, largest first, as `user_topics` would hold them.

        A user with no known item gets the topics' overall shares. With `recent`, the weights are
        `recent_weight`, and a topic that leads only recently is there too.
        """
        summary = self._summary
        user = self._given.user(item_ids, recent, **events)
        if not len(user.liked.rows):
            return summary.fallback(summary.per_profile)
        theta = self._theta(user)
        topics = summary.leading(theta, summary.per_profile)
        if recent:
            theta = self._theta(user, recent)
            ordered = summary.leading(theta, len(theta))
            least = min(LEADING_WEIGHT, theta[ordered[0]])
            topics = ordered[np.isin(ordered, topics) | (theta[ordered] >= least)]
        return {summary.topic_ids[k]: float(theta[k]) for k in topics}

    def candidates(self, item_ids: Iterable[object] | None = None) -> PreparedCandidates:
        """Prepare a list of candidates once, for many calls. With no ids, it has every item.

        The rules still hold.
        """
        is_allowed = self._model.allowed(None)
        if item_ids is not None:
            rows = self._given.items(item_ids, "candidates")
            is_allowed &= np.bincount(rows[rows >= 0], minlength=len(is_allowed)) > 0
        return PreparedCandidates(self._model, self._rows, is_allowed)

    def recommend(
        self,
        item_ids: Iterable[object],
        *,
        count: int = 20,
        candidates: Iterable[object] | PreparedCandidates | None = None,
        allow_repeats: bool | None = None,
        **events: Unpack[UserEvents],
    ) -> Results[Recommendation]:
        """Return the best items, from the best, as `recommendations` would hold them.

        `candidates` and `allow_repeats` are by default those of the model's own run.
        """
        summary = self._summary
        settings = with_asked(summary.recommend, count=count, allow_repeats=allow_repeats)
        recommender = Recommender.of(summary, self._prepared(candidates)._for_lists, settings)
        user = self._given.user(item_ids, **events)
        best = recommender.recommend(user, self._rows)
        has_topic = summary.gives_topic(best.leaders)
        columns = best.items, best.scores, best.sources, best.leaders, has_topic, best.because
        found = Results[Recommendation]((), self._list_schema)
        for item, score, source, leader, has, because in zip(
            *(each[best.items >= 0].tolist() for each in columns), strict=True
        ):
            topic = summary.topic_ids[leader] if has else None
            reason = self._ids[because].as_py() if because >= 0 else None
            found.append(
                Recommendation(self._ids[item].as_py(), score, SOURCES[source], topic, reason)
            )
        return found

    def rows(
        self,
        item_ids: Iterable[object],
        *,
        rows: int | None = None,
        row_items: int | None = None,
        candidates: Iterable[object] | PreparedCandidates | None = None,
        allow_repeats: bool | None = None,
        **events: Unpack[UserEvents],
    ) -> Results[Row]:
        """Return the rows of the user's home page, as `recommendation_rows` would hold them.

        What is not given is as in the model's own run. If that made no rows, there are 3.
        """
        summary, usual = self._summary, self._summary.recommend
        settings = with_asked(
            usual,
            rows=usual.rows or _USUAL_ROWS if rows is None else rows,
            row_items=row_items,
            allow_repeats=allow_repeats,
        )
        user = self._given.user(item_ids, **events)
        has_times = events.get("timestamps") is not None
        recent = user.recent_amounts(Recency.of(summary)) if has_times else None
        topics, items = self._prepared(candidates)._for_rows.rows(
            user, self._rows, settings, recent
        )
        ids, names = [summary.topic_ids[k] for k in topics[topics >= 0]], summary.names_by_id
        found = (
            Row(each, names.get(each, f"Topic {each}"), self._ids.take(own[own >= 0]).to_pylist())
            for each, own in zip(ids, items[0], strict=False)
        )
        types = pa.int32(), pa.string(), pa.list_(self._ids.type)
        return Results(found, pa.schema(zip(Row._fields, types, strict=True)))

    def similar(self, item_id: object, *, count: int = 20) -> Results[Similar]:
        """Return the items most like this one, as `similar_items` holds them.

        An unknown one has none.
        """
        if self._similar is None:
            raise ModelError(
                f"The run {self.run_id} was stored without similar items. Train again."
            )
        if isinstance(item_id, Iterable) and not isinstance(item_id, str | bytes):
            raise InputError(f"item_id is a {type(item_id).__name__}. Give one id.")
        (row,), (starts, items, scores) = self._given.items([item_id], "item_id"), self._similar
        most = with_asked(self._summary.recommend, count=count).count
        own = range(*starts[row : row + 2])[:most] if row >= 0 else ()
        found = (Similar(self._ids[items[at]].as_py(), float(scores[at])) for at in own)
        return Results(found, pa.schema({"item_id": self._ids.type, "score": pa.float64()}))

    def explain(
        self, item_ids: Iterable[object], **events: Unpack[UserEvents]
    ) -> dict[int, list[tuple[Any, float]]]:
        """Return, for each topic of the profile, the user's items that support it, strongest first.

        Each comes with the share of that item which the topic accounts for, if it is 5% or more.
        The items that the rules keep private are left out.
        """
        summary, user = self._summary, self._given.user(item_ids, **events)
        if not len((history := user.liked).rows):
            return {topic_id: [] for topic_id in summary.fallback(summary.per_profile)}
        theta = self._theta(user)
        leading = summary.leading(theta, summary.per_profile)
        joints = (theta * self._chances(row) for row in history.rows)
        shares = np.array([joint[leading] / joint.sum() for joint in joints]).T
        ids = self._ids.take(history.rows).to_pylist()
        if rules := self._model.rules:
            shares[:, rules.is_private[history.rows]] = 0
        return {
            summary.topic_ids[k]: [
                (ids[at], float(share[at]))
                for at in np.argsort(-share * history.amounts, kind="stable")
                if share[at] >= _LEAST_SUPPORT
            ]
            for k, share in zip(leading, shares, strict=True)
        }

    def _theta(self, user: UserHistories, recent: bool = False) -> Float64Array:
        summary = self._summary
        amounts = user.recent_amounts(Recency.of(summary)) if recent else None
        cap = float(summary.events.max_tokens_per_user)
        return profiles(user.liked, self._rows.topics, summary.arrays, cap, amounts)[0]

    def _chances(self, row: int) -> Float64Array:
        """Return p(item | topic) for each topic."""
        model, rows = self._summary.arrays, self._rows.topics
        cells = slice(*rows.starts[row : row + 2])
        chances, topics = model.floor.copy(), rows.topics[cells]
        chances[topics] = (rows.counts[cells] + model.beta) * model.scale[topics]
        return chances

    def _prepared(self, given: Iterable[object] | PreparedCandidates | None) -> PreparedCandidates:
        if not isinstance(given, PreparedCandidates):
            return self._own_candidates if given is None else self.candidates(given)
        if given._model is not self._model:
            raise InputError(
                "These candidates were prepared by another model. Call candidates() on this one."
            )
        return given

    @functools.cached_property
    def _list_schema(self) -> pa.Schema:
        types = self._ids.type, pa.float64(), pa.string(), pa.int32(), self._ids.type
        return pa.schema(zip(Recommendation._fields, types, strict=True))


def _files_at(location: str) -> tuple[Files, str]:
    """Return the file system that `location` is on, and the path inside it."""
    if not has_scheme(location):
        return LocalFiles(), os.path.abspath(location)
    try:
        system, path = arrow_file_system(location)
    except (pa.ArrowException, OSError) as error:
        if is_passing(error):
            raise
        raise ModelError(
            f"pyarrow cannot open {location}: {error}. Give a local path, such as /dbfs/… or "
            "/Volumes/… on Databricks, or an s3://, gs:// or abfs:// one. hdfs:// needs a JVM."
        ) from None
    return OpenedStore(system), path


def load(run: str | os.PathLike[str]) -> Model:
    """Open a run's model, or that of the latest run in an output folder."""
    path = os.fspath(run) if isinstance(run, str | os.PathLike) else run
    if not isinstance(path, str) or not path or "\0" in path:
        raise ModelError(f"Cannot load {run!r:.80}. Give the folder of a run, or of all runs.")
    files, location = _files_at(path)

    def read(path: str) -> bytes | None:
        with suppress(IsADirectoryError):
            return files.read(path)
        return None

    folder, _ = find_run(read, location)
    with Threads(pa.cpu_count(), lambda _: files) as threads:
        return Model(read_whole_model(threads, folder, read_summary(read, folder)))
