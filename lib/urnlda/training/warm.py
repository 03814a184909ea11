"""Warm starts: seed the tokens from the last model, let new topics bid for a place, and blend.

A warm run has more topics than it publishes. First come the last model's, then one that starts
with the items that are new or growing fast, and then some that start with random users. Halfway,
the topics of least worth are closed.
"""

import numpy as np

from urnlda.kernels import cells
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT, SUM_UNIT, TOPIC_BITS, Cells
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.phi import CLOSED
from urnlda.kernels.urn import WHOLE, Balls
from urnlda.settings import MIN_WARM_SWEEPS, ModelSettings, Settings, resolve
from urnlda.training.step import Fit, Phase, Statistics, Step

_SEEDING_SWEEPS = 4
_TOPICS_PER_CHALLENGER = 50
_GROWTH = 1.5  # of an item's counts, past which the rest seeds the first new topic
_HANDICAP = 2.0  # of a topic that starts with random users, which may be only another's twin


def shortened(settings: Settings) -> Settings:
    """`settings` with the sweeps of a warm run."""
    training = settings.training
    sweeps = training.warm_sweeps or max(MIN_WARM_SWEEPS, training.sweeps // 5)
    return resolve(settings, {"training.sweeps": sweeps})


def last_counts(items: Int64Array, rows: ItemRows) -> Cells:
    """The last model's `rows`, for this run's `items`, in SUM_UNIT."""
    keys = np.repeat(items, np.diff(rows.starts)) << TOPIC_BITS | rows.topics
    order = np.argsort(keys)
    return Cells(keys[order], np.ceil(rows.counts[order] * SUM_UNIT).astype(np.int64))


def opening(cold: Fit, last: TopicArrays, model: ModelSettings) -> Fit:
    carried = len(last.alpha)
    width = max(carried, model.topics) + 1 + model.topics // _TOPICS_PER_CHALLENGER
    alpha = np.full(width, cold.alpha[0])
    if model.learn_alpha:
        alpha[:carried], alpha[carried:] = last.alpha, np.median(last.alpha)
    return cold._replace(alpha=alpha, beta=last.beta if model.learn_beta else cold.beta)


def phase(number: int, sweeps: int, carried: int) -> Phase:
    if carried and number <= min(_SEEDING_SWEEPS, sweeps // 4):
        return Phase.SEED
    return Phase.CLOSE if carried and number == sweeps // 2 else Phase.SAMPLE


def _item_totals(table: Cells, first: int, items: int) -> Float64Array:
    return np.bincount(cells.items_of(table.keys) - first, table.values, items).astype(np.float64)


def _only(table: Cells, keep: np.ndarray) -> Cells:
    return Cells(table.keys[keep], table.values[keep])


def seed_balls(last: Cells, counts: Cells, first: int, items: int, step: Step) -> Balls:
    """The phi of a seeding sweep, for `items` items from `first`."""
    now, before = (_item_totals(each, first, items) for each in (counts, last))
    growth = (now * SUM_UNIT - _GROWTH * before).astype(np.int64)
    grown = np.flatnonzero(growth > 0)
    rising = Cells((grown + first) << TOPIC_BITS | step.carried, growth[grown])
    random = _only(counts, cells.topics_of(counts.keys) > step.carried)
    keys, values = cells.add(cells.add(last, rising), Cells(random.keys, random.values * SUM_UNIT))
    return Balls(keys, (values / SUM_UNIT).astype(np.float32), np.full(len(keys), WHOLE, np.uint16))


def worth(counts: Cells, topics: int) -> Int64Array:
    """(topics,) in fixed point: about how much less likely a topic's tokens would be without it."""
    starts = np.flatnonzero(np.diff(cells.items_of(counts.keys), prepend=-1))
    totals = np.repeat(
        np.add.reduceat(counts.values, starts), np.diff(starts, append=len(counts.keys))
    )
    loss = counts.values * np.log(totals / (totals - counts.values + 1))
    return cells.topic_totals(Cells(counts.keys, (loss * FIXED_POINT).astype(np.int64)), topics)


def close_weakest(fit: Fit, statistics: Statistics, step: Step) -> Fit:
    bids = statistics.items.worth.astype(np.float64)
    bids[step.carried + 1 :] /= _HANDICAP
    alpha = fit.alpha.copy()
    alpha[np.argsort(-bids, kind="stable")[step.settings.model.topics :]] = CLOSED
    return fit._replace(alpha=alpha)


def blend(summed: Cells, last: Cells, first: int, items: int, step: Step) -> Cells:
    """Mix `last` into the carried topics, scaled to what each item has in them now.

    New topics and new items have nothing to be mixed with, and stay as they are.
    """
    last = _only(last, step.alpha[cells.topics_of(last.keys)] > CLOSED)
    is_carried = cells.topics_of(summed.keys) < step.carried
    now, before = (_item_totals(each, first, items) for each in (_only(summed, is_carried), last))
    share = np.where(before > 0, step.settings.training.warm_blend, 0)
    kept = summed.values * (1 - share[cells.items_of(summed.keys) - first] * is_carried)
    given = last.values * (share * now / before.clip(1))[cells.items_of(last.keys) - first]
    mixed = cells.add(
        Cells(summed.keys, np.ceil(kept).astype(np.int64)),
        Cells(last.keys, given.astype(np.int64)),
    )
    return _only(mixed, mixed.values > 0)
