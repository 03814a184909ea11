"""Warm starts: seed the tokens from the last model, let new topics bid for a place, and blend.

A warm run has more topics than it publishes. First come the last model's, then one that starts
with the items that are new or growing fast, and then some that start with random users. Halfway,
the topics of least worth are closed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from urnlda.dataflow.blocks import Blocks
from urnlda.kernels import cells
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT, SUM_UNIT, TOPIC_BITS, Cells
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.phi import CLOSED
from urnlda.kernels.urn import WHOLE, Balls
from urnlda.model.item_blocks import ModelRows
from urnlda.training.step import Phase, Statistics, Step, SweepState
from urnlda.training.sweep_settings import SweepSettings

_SEEDING_SWEEPS = 4
_TOPICS_PER_CHALLENGER = 50
_BACKGROUND_ALPHA = 0.05, 0.6  # the least and the most, of the sum of the others
_BACKGROUND_PULL = 3.0  # Between those, it is so many times the background's share.
_GROWTH = 1.5  # of an item's counts, past which the rest seeds the first new topic
_HANDICAP = 2.0  # of a topic that starts with random users, which may be only another's twin


class Start(NamedTuple):
    """What the sweeps begin from. The counts of `last`, and the seeds, are in the item blocks."""

    last: TopicArrays | None = None
    has_challengers: bool = False
    blended: int = 0  # how many of its topics, from the first, are blended into the result
    fresh: int = 0  # topics that start from their seeds alone. They come after all others.
    pinned: tuple[int, ...] = ()  # the last model's topics that are never closed
    background: int = -1  # as in `Step`
    is_of_sample: bool = False  # whether `last` was fitted to only some of the users

    @property
    def carried(self) -> int:
        return len(self.last.alpha) if self.last else 0

    def width(self, topics: int) -> int:
        """Return how many topics the sweeps have, to end with `topics`."""
        if not (self.last and self.has_challengers):
            return topics
        challengers = 1 + topics // _TOPICS_PER_CHALLENGER
        return max(self.carried, topics - self.fresh) + challengers + self.fresh


def last_counts(items: Int64Array, rows: ItemRows, scale: float = 1.0) -> Cells:
    """Return the last model's `rows`, for this run's `items`, in SUM_UNIT."""
    keys = np.repeat(items, np.diff(rows.starts)) << TOPIC_BITS | rows.topics
    order = np.argsort(keys)
    return Cells(keys[order], np.ceil(rows.counts[order] * (scale * SUM_UNIT)).astype(np.int64))


def first_state(start: Start, settings: SweepSettings) -> SweepState:
    """Return the priors with which the sweeps begin."""
    last = start.last
    alpha = np.full(start.width(settings.topics), settings.alpha_sum / settings.topics)
    if last and settings.alpha_follows_size:
        alpha = settings.alpha_sum * _alpha_by_size(start, 1 / last.scale, len(alpha))
    if last and settings.learn_alpha:
        others = np.arange(start.carried) != start.background
        alpha[: start.carried][others], alpha[start.carried :] = (
            last.alpha[others],
            np.median(last.alpha),
        )
    beta = last.beta if last and settings.learn_beta else settings.beta
    return SweepState(alpha, beta, 0, 0, [])


def _alpha_by_size(start: Start, tokens: Float64Array, width: int) -> Float64Array:
    """Return each topic's part of the sum of α, from the `tokens` of the last model's topics.

    Equal priors pull topics toward equal sizes: a large interest spreads into the topics of small
    ones, and drives them out. A power of 3/4 stops that, and leaves a small topic some pull.
    """
    sizes = np.append(tokens, np.full(width - len(tokens), np.median(tokens)))
    is_real = np.arange(width) != start.background
    pull = _BACKGROUND_PULL * tokens[~is_real[: len(tokens)]].sum() / tokens.sum()
    powers = np.sqrt(sizes * np.sqrt(sizes)) * is_real
    return np.where(is_real, powers / max(powers.sum(), 1e-9), np.clip(pull, *_BACKGROUND_ALPHA))


def phase(number: int, sweeps: int, start: Start) -> Phase:
    """Return the phase of the sweep `number`."""
    if start.last and number <= min(_SEEDING_SWEEPS, sweeps // 4):
        return Phase.SEED
    return Phase.CLOSE if start.has_challengers and number == sweeps // 2 else Phase.SAMPLE


def _item_totals(table: Cells, first: int, items: int) -> Float64Array:
    return np.bincount(cells.items_of(table.keys) - first, table.values, items).astype(np.float64)


def _only(table: Cells, keep: np.ndarray) -> Cells:
    return Cells(table.keys[keep], table.values[keep])


def seed_balls(last: Cells, counts: Cells, first: int, items: int, step: Step) -> Balls:
    """Return the phi of a seeding sweep, for `items` items from `first`."""
    now, before = (_item_totals(each, first, items) for each in (counts, last))
    growth = (now * SUM_UNIT - _GROWTH * before).astype(np.int64)
    grown = np.flatnonzero((growth > 0) & (step.carried < step.topics - step.fresh))
    rising = Cells((grown + first) << TOPIC_BITS | step.carried, growth[grown])
    random = _only(counts, cells.topics_of(counts.keys) > step.carried)
    keys, values = cells.add(cells.add(last, rising), Cells(random.keys, random.values * SUM_UNIT))
    return Balls(keys, (values / SUM_UNIT).astype(np.float32), np.full(len(keys), WHOLE, np.uint16))


def worth(counts: Cells, topics: int) -> Int64Array:
    """Estimate, in fixed point, how much less likely each topic's tokens would be without it."""
    starts = np.flatnonzero(np.diff(cells.items_of(counts.keys), prepend=-1))
    totals = np.repeat(
        np.add.reduceat(counts.values, starts), np.diff(starts, append=len(counts.keys))
    )
    loss = counts.values * np.log(totals / (totals - counts.values + 1))
    return cells.topic_totals(Cells(counts.keys, (loss * FIXED_POINT).astype(np.int64)), topics)


def close_weakest(fit: SweepState, statistics: Statistics, step: Step, start: Start) -> SweepState:
    """Close the topics of least worth, to leave as many as the run publishes."""
    bids = statistics.items.worth.astype(np.float64)
    bids[step.carried + 1 :] /= _HANDICAP
    bids[[*start.pinned, *range(step.topics - start.fresh, step.topics)]] = np.inf
    alpha = fit.alpha.copy()
    alpha[np.argsort(-bids, kind="stable")[step.settings.topics :]] = CLOSED
    return fit._replace(alpha=alpha)


def blend(summed: Cells, last: Cells, first: int, items: int, step: Step) -> Cells:
    """Mix `last` into the carried topics, scaled to what each item has in them now.

    New topics and new items have nothing to be mixed with, and stay as they are.
    """
    topics = cells.topics_of(last.keys)
    last = _only(last, (step.alpha[topics] > CLOSED) & (topics < step.blended))
    is_carried = cells.topics_of(summed.keys) < step.blended
    now, before = (_item_totals(each, first, items) for each in (_only(summed, is_carried), last))
    share = np.where(before > 0, step.settings.warm_blend, 0)
    kept = summed.values * (1 - share[cells.items_of(summed.keys) - first] * is_carried)
    given = last.values * (share * now / before.clip(1))[cells.items_of(last.keys) - first]
    mixed = cells.add(
        Cells(summed.keys, np.ceil(kept).astype(np.int64)),
        Cells(last.keys, given.astype(np.int64)),
    )
    return _only(mixed, mixed.values > 0)


class EarlierCounts(NamedTuple):
    """The counts of a model that a warm start begins from."""

    blocks: Blocks[ModelRows]
    numbers: Int64Array  # (its items,) this run's number for each, or -1
    into: Int64Array  # (its topics,) this run's position for each, or -1
    scale: float = 1.0


class InitialState(NamedTuple):
    settings: SweepSettings
    start: Start = Start()
    counts: Sequence[EarlierCounts] = ()  # They add up to the model `start.last`.
    seeds: Cells = cells.no_cells()  # balls that stand in the urn in every sweep
    sampled_tokens: int = 0  # that the driver held for a cold start
