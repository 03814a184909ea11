"""The head of each topic's ranking of items, and what it offers to users."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from urnlda.kernels.arrays import BoolArray, Float64Array, Int32Array, Int64Array
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.recommend import Mix, Offer
from urnlda.settings import RecommendSettings

_CELLS_OFFERED = 4_000_000
_POPULAR_OFFERED = 50_000
_NEGLIGIBLE = 0.02
_SWAY_POWER = 0.2  # A rare item says more of a user than a best seller does.


class TopLists(NamedTuple):
    """The head of each topic's ranking."""

    starts: Int64Array  # (topics + 1,)
    places: Int64Array  # (cells,) into `items`
    probabilities: Float64Array  # (cells,) falling within a topic
    items: Int64Array  # (distinct items,) rising


class Shelf(NamedTuple):
    """Each of (items,), by the model's numbers."""

    id_ranks: Int64Array
    tokens: Int64Array
    is_allowed: BoolArray


def top_lists(
    topics: Int64Array, items: Int64Array, counts: Float64Array, model: TopicArrays, depth: int
) -> TopLists:
    order = np.lexsort((items, -counts, topics))
    firsts = np.searchsorted(topics[order], np.arange(len(model.alpha)))
    order = order[np.arange(len(order)) - firsts[topics[order]] < depth]
    distinct, places = np.unique(items[order], return_inverse=True)
    starts = np.searchsorted(topics[order], np.arange(len(model.alpha) + 1))
    return TopLists(
        starts, places, (counts[order] + model.beta) * model.scale[topics[order]], distinct
    )


def lists_from_rows(
    rows: ItemRows, model: TopicArrays, depth: int, items: Int64Array | None = None
) -> TopLists:
    """`items` names the rows. By default, their numbers do."""
    items = np.repeat(
        np.arange(len(rows.starts) - 1) if items is None else items, np.diff(rows.starts)
    )
    return top_lists(
        rows.topics.astype(np.int64), items, rows.counts.astype(np.float64), model, depth
    )


def is_leading(topics: Int32Array, scores: np.ndarray, depth: int) -> BoolArray:
    """Whether each cell is among the `depth` of its topic with the highest scores, or ties."""
    # The bits of a positive float sort as it does, so one plain sort does for all topics.
    keys = topics.astype(np.int64) << 32 | scores.astype(np.float32).view(np.uint32)
    ends = np.cumsum(np.bincount(topics))
    is_kept: BoolArray = keys >= np.sort(keys)[(ends - depth).clip(0)][topics]
    return is_kept


def heads(lists: TopLists, depth: int) -> Int64Array:
    """(topics, depth) each topic's best items, and -1 where it has no more."""
    cells = lists.starts[:-1, None] + np.arange(depth)
    is_listed = cells < lists.starts[1:, None]
    return np.where(is_listed, lists.items[lists.places[np.where(is_listed, cells, 0)]], -1)


def unit_rows(lists: TopLists, items: Int64Array) -> sparse.csr_array:
    """(topics, len(items)) the lists at length 1. `items` rises, and has all of theirs."""
    columns = np.searchsorted(items, lists.items)[lists.places]
    shape = len(lists.starts) - 1, len(items)
    # A copy, since scipy sorts each row in place.
    rows = sparse.csr_array((lists.probabilities, columns, lists.starts), shape, copy=True)
    return sparse.diags_array(1 / np.sqrt(rows.power(2).sum(axis=1)).clip(1e-300)) @ rows


def reordered(lists: TopLists, order: Int64Array) -> TopLists:
    """The lists of the topics `order`."""
    cells = np.concatenate([np.arange(lists.starts[k], lists.starts[k + 1]) for k in order])
    starts = np.append(0, np.cumsum(np.diff(lists.starts)[order]))
    return TopLists(starts, lists.places[cells], lists.probabilities[cells], lists.items)


def offer_depth(model: TopicArrays) -> int:
    return _CELLS_OFFERED // len(model.alpha)


def _most_popular(shelf: Shelf) -> Int64Array:
    """Of the allowed items. Only those that can place are sorted, to spare the driver's memory."""
    least = min(np.sort(shelf.tokens[shelf.is_allowed])[-_POPULAR_OFFERED:], default=0)
    some = np.flatnonzero(shelf.is_allowed & (shelf.tokens >= least))
    return some[np.lexsort((shelf.id_ranks[some], -shelf.tokens[some]))[:_POPULAR_OFFERED]]


def make_offer(lists: TopLists, shelf: Shelf, model: TopicArrays) -> Offer:
    """`lists` are of the allowed items, to `offer_depth`."""
    popular = _most_popular(shelf)
    return Offer(
        lists.starts,
        lists.items[lists.places].astype(np.int32),
        (lists.probabilities - np.repeat(model.floor, np.diff(lists.starts))).astype(np.float32),
        shelf.is_allowed,
        shelf.id_ranks.astype(np.int32),
        (shelf.tokens.clip(1) ** -_SWAY_POWER).astype(np.float32),
        popular.astype(np.int32),
        shelf.tokens[popular] / shelf.tokens.sum(),
    )


def mix_of(settings: RecommendSettings) -> Mix:
    weights = float(settings.graph_weight), float(settings.cooccurrence_weight)
    return Mix(settings.count, *weights, settings.allow_repeats, _NEGLIGIBLE)
