"""What a caller gives to a loaded model: one user's events, some ids, or a count."""

import functools
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from numbers import Number
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from urnlda.errors import InputError, SettingsError
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.recommend.recommender import UserHistories
from urnlda.settings import RecommendSettings, resolve, type_name
from urnlda.stored.blocked_model import BlockedModel
from urnlda.values.durations import seconds_of
from urnlda.values.ids import id_text, is_binary, spellings
from urnlda.values.pair_sums import MAX_WEIGHT, Decay, EventColumns, sum_events
from urnlda.values.times import NO_TIME, read_times, to_micros

_NULLS = {"None", "NaT", "nan", "<NA>", ""}

EventValues = Iterable[Any] | None


class UserEvents(TypedDict, total=False):
    """What a caller may say of each of a user's events, beside its item."""

    weights: Iterable[float] | None
    timestamps: Iterable[object] | None
    event_types: Iterable[object] | None
    ratings: Iterable[float | None] | None


def with_asked(settings: RecommendSettings, **asked: object) -> RecommendSettings:
    """Put a call's arguments in the place of the model's settings of the same names.

    An argument that is None leaves its setting as it is.
    """
    asked = {name: value for name, value in asked.items() if value is not None}
    for name, value in asked.items():
        if not isinstance(value, Number | np.generic | str) or isinstance(value, complex):
            raise SettingsError(f"{name} cannot be {value!r:.80}. Give one plain value.")
    return settings.model_copy(update=_checked(**asked))


@functools.lru_cache(maxsize=256, typed=True)
def _checked(**asked: object) -> dict[str, Any]:
    return resolve({"recommend": asked}).recommend.model_dump(include={*asked})


def _entries(values: Iterable[Any], name: str, *, may_be_bytes: bool = False) -> list[Any]:
    """Return one plain value for each event, and never what only looks like that."""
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


def _weight(value: Any) -> float:
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    seconds = seconds_of(str(value)) if isinstance(value, str | timedelta) else None
    return float(value) if seconds is None else seconds


def _rating(value: Any) -> float:
    return np.nan if str(value) in _NULLS else float(value)


def _numbers(given: Iterable[Any], what: str, read: Callable[[Any], float], form: str) -> Any:
    try:
        return np.array(list(map(read, _entries(given, f"{what}s"))))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot use a {what}: {error}. Give {form} for each event.") from None


class ArgumentReader:
    """Reads ids and events as the model's own run did."""

    def __init__(self, model: BlockedModel) -> None:
        self._summary, self._id_type = model.summary, model.catalogue.id_type
        self._items = np.arange(model.summary.items)
        self._row_of = {key: row for row, key in enumerate(model.catalogue.keys.to_pylist())}
        if levels := model.levels:  # The events' ids lead to the rows of their values.
            rows = model.catalogue.numbers(levels.values).tolist()
            self._row_of |= zip(levels.keys.to_pylist(), rows, strict=True)

    def user(
        self,
        item_ids: Iterable[object],
        recent: bool = False,
        /,
        weights: EventValues = None,
        timestamps: EventValues = None,
        event_types: EventValues = None,
        ratings: EventValues = None,
    ) -> UserHistories:
        if recent and timestamps is None:
            raise InputError("recent=True needs the events' times. Give timestamps too.")
        rules, rows = self._summary.events, self.items(item_ids, "item_ids")
        sizes, micros = self._weights(weights), self._micros(timestamps)
        types, stars = self._types(event_types), self._ratings(ratings)
        if any(
            each is not None and len(each) != len(rows) for each in (sizes, micros, types, stars)
        ):
            raise InputError(
                "item_ids, weights, timestamps, event_types and ratings differ in length. "
                "Give one of each."
            )
        is_counted = np.ones(len(rows), bool) if types is None else types != 0
        rows[~is_counted] = -1
        if sizes is not None and rules.returns == "ignore":
            is_counted, sizes = is_counted & (sizes >= 0), sizes.clip(0)
        order, end = np.argsort(rows, kind="stable"), self._summary.end
        events = EventColumns(is_counted, sizes, micros, types, ratings=stars).take(order)
        decay = Decay(to_micros(end) if end else 0, is_by_user=True)
        pairs = sum_events(np.array([0, len(rows)]), rows[order], events, rules, decay)
        return UserHistories.of_pairs(
            pairs.starts, pairs.items, self._items, pairs.amounts, pairs.days
        )

    def items(self, ids: Iterable[object], name: str) -> Int64Array:
        """Return each id's row, or -1."""
        rows, kind = self._row_of, self._id_type
        tried = (
            spellings(each, kind) for each in _entries(ids, name, may_be_bytes=is_binary(kind))
        )
        return np.array(
            [next((rows[k] for k in keys if k in rows), -1) for keys in tried], np.int64
        )

    @staticmethod
    def _weights(weights: EventValues) -> Float64Array | None:
        if weights is None:
            return None
        sizes = _numbers(weights, "weight", _weight, "a number")
        if len(wrong := sizes[~(abs(sizes) < MAX_WEIGHT)]):
            raise InputError(f"Cannot use the weight {wrong[0]}. Give a finite number.")
        return sizes

    def _ratings(self, ratings: EventValues) -> Float64Array | None:
        if ratings is None:
            return None
        if self._summary.events.liked_from is None:
            raise InputError(
                "This model was trained without ratings. Leave them out, or train with "
                "events.liked_from."
            )
        return _numbers(ratings, "rating", _rating, "a number or None")

    def _micros(self, timestamps: EventValues) -> Int64Array | None:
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

    def _types(self, event_types: EventValues) -> Float64Array | None:
        """Return each event's weight by its type, or 0 for a type that the model leaves out."""
        if event_types is None:
            return None
        if not (events := self._summary.events).types:
            raise InputError("This model was trained without events.types. Leave out event_types.")
        names = (type_name(id_text(each)) for each in _entries(event_types, "event_types"))
        return np.array(events.weights_of_types(names))
