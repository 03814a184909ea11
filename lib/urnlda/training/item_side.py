"""What a block of items does in a sweep, wherever it runs."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from urnlda.graph.neighbour_rates import ItemBlock
from urnlda.kernels import cells
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT, SUM_UNIT, Cells
from urnlda.kernels.urn import Balls, ball_totals, draw_from_neighbours
from urnlda.training import warm
from urnlda.training.packed import Counts, PackedCounts, pack_counts
from urnlda.training.samplers import Evidence, sampler_of
from urnlda.training.step import ItemStatistics, Phase, Purpose, Step

MANY_BLOCKS = 8  # The sums of so large a model are kept packed, since they are most of its memory.

_UNIT = 16
"""Mean counts are multiplied as whole multiples of 1 / _UNIT, so that blocks add exactly."""
_NEGLIGIBLE = 0.1  # tokens


class Sums(NamedTuple):
    """Own and borrowed counts, added up over the averaged sweeps."""

    counts: Counts
    totals: Int64Array  # (topics,) pruned cells included
    tokens: Int64Array  # (topics,) own counts alone, and not in SUM_UNIT
    early: Counts  # `counts` as they were halfway, until the end
    products: Int64Array  # as `half_products`, at the end

    def arrays(self) -> list[np.ndarray]:
        packed = (*pack_counts(self.counts.cells), *pack_counts(self.early.cells))
        return [*map(np.asarray, packed), self.totals, self.tokens, self.products]

    @classmethod
    def of(cls, *arrays: np.ndarray) -> "Sums":
        """Rebuild the sums, as the reverse of `arrays`."""
        counts, early = (
            Counts(PackedCounts(int(first), gaps, values))
            for first, gaps, values in (arrays[:3], arrays[3:6])
        )
        totals, tokens, products = arrays[6:]
        return cls(counts, totals, tokens, early, products)


class ItemDraws(NamedTuple):
    """What a block of items has drawn in one sweep, and its sums so far."""

    balls: Balls
    totals: Int64Array  # (topics,) of `balls`, in fixed point
    sums: Sums
    statistics: ItemStatistics | None


def no_sums(topics: int) -> Sums:
    none = np.zeros(topics, np.int64)
    return Sums(Counts(), none, none, Counts(), np.zeros((3, 0), np.int64))


def draw_for_neighbours(block: ItemBlock, counts: Cells, step: Step) -> list[Cells]:
    """Draw the balls that each block of items takes from its neighbours in this block."""
    drawn = cells.no_cells()
    if len(block.draws.rates) and step.settings.graph_use.strength and step.phase != Phase.SEED:
        key = step.key(Purpose.NEIGHBOURS)
        keys = draw_from_neighbours(block.draws, counts, step.settings.graph_use.strength, key)
        drawn = cells.tally(keys, step.topics)
    return cells.split(drawn, step.bounds)


def draw_items(
    block: ItemBlock, counts: Cells, borrowed: Cells, sums: Sums, step: Step
) -> ItemDraws:
    """Draw a block's rows of phi for one sweep."""
    graph_use = step.settings.graph_use
    given_up = graph_use.strength if graph_use.smoothing == "fixed" else 0.0
    own = np.where(block.borrows, np.float32(1 - given_up), np.float32(1))
    evidence = sampler_of(step).evidence(Evidence(counts, borrowed, block.draws.first, own), step)
    if step.phase == Phase.SEED:
        last = cells.add(block.last, Cells(block.seeds.keys, block.seeds.values * SUM_UNIT))
        balls = warm.seed_balls(last, counts, block.draws.first, len(own), step)
    else:  # Seeds draw tokens to their topic, and are no part of the published model.
        seeded = evidence._replace(borrowed=cells.add(evidence.borrowed, block.seeds))
        balls = sampler_of(step).draw(seeded, step)
    if step.background >= 0:  # With no balls, it takes the tokens that fit no other topic.
        is_kept = cells.topics_of(balls.keys) != step.background
        balls = Balls._make(each[is_kept] for each in balls)
    if step.is_averaged:
        sums = _average(sums, evidence, block.last, step)
    statistics = item_statistics(counts, step) if step.is_measured else None
    return ItemDraws(balls, ball_totals(balls, step.topics), sums, statistics)


def _average(sums: Sums, evidence: Evidence, last: Cells, step: Step) -> Sums:
    counts, borrowed, first, own = evidence
    units = np.rint(own * SUM_UNIT).astype(np.int64)
    kept = counts.values * (
        units[cells.items_of(counts.keys) - first] if own.min() < 1 else SUM_UNIT
    )
    sample = cells.add(Cells(counts.keys, kept), Cells(borrowed.keys, borrowed.values * SUM_UNIT))
    summed = cells.add(sums.counts.cells, sample)
    totals = sums.totals + cells.topic_totals(sample, step.topics)
    early, products, is_last = sums.early, sums.products, step.number == step.settings.sweeps
    if step.is_halfway:
        early = Counts(first_half(summed, step)).packed()
    if is_last:
        early, products = Counts(), half_products(summed, early.cells, last, step)
    if is_last and step.blended:
        totals -= cells.topic_totals(summed, step.topics)
        summed = warm.blend(summed, last, first, len(own), step)
        totals += cells.topic_totals(summed, step.topics)
    if step.floor:
        summed = cells.prune(summed, int(np.ceil(step.floor * SUM_UNIT)))
    kept_sums = Counts(summed).packed() if len(step.bounds) > MANY_BLOCKS else Counts(summed)
    tokens = sums.tokens + cells.topic_totals(counts, step.topics)
    return Sums(kept_sums, totals, tokens, early, products)


def item_statistics(counts: Cells, step: Step) -> ItemStatistics:
    values, times = np.unique(counts.values, return_counts=True)
    beta = step.beta
    terms = [
        beta * (digamma(values + beta) - digamma(beta)),
        gammaln(values + beta) - gammaln(beta),
    ]
    beta_pull, log_p = (np.rint(np.array(terms) * FIXED_POINT).astype(np.int64) @ times).tolist()
    worth = warm.worth(counts, step.topics) if step.carried else np.zeros(0, np.int64)
    return ItemStatistics(cells.topic_totals(counts, step.topics), worth, beta_pull, log_p)


def first_half(summed: Cells, step: Step) -> Cells:
    """Return what is kept of the sums halfway.

    The least cells are most of them, and have little say.
    """
    is_kept = summed.values >= _NEGLIGIBLE * SUM_UNIT * step.samples
    return Cells(summed.keys[is_kept], summed.values[is_kept])


def half_products(summed: Cells, early: Cells, last: Cells, step: Step) -> Int64Array:
    """Return the halves' product and each one's square, as (3, topics), to add up over blocks.

    A warm run is too short for noise to wander, so there the last model is the first half.
    """
    half, topics = step.samples // 2, cells.topics_of(summed.keys)

    def aligned(table: Cells) -> Int64Array:
        return cells.add(Cells(summed.keys, 0 * summed.values), _within(table, summed)).values

    before = aligned(early)
    later = (summed.values - before).clip(0) * _UNIT // (SUM_UNIT * (step.samples - half))
    before = before * _UNIT // (SUM_UNIT * max(half, 1))
    if step.blended:
        before = np.where(topics < step.blended, aligned(last) * _UNIT // SUM_UNIT, before)
    terms = before * later, before * before, later * later
    return np.stack([cells.topic_totals(Cells(summed.keys, each), step.topics) for each in terms])


def _within(table: Cells, others: Cells) -> Cells:
    at = np.searchsorted(others.keys, table.keys)
    is_shared = np.append(others.keys, -1)[at] == table.keys
    return Cells(table.keys[is_shared], table.values[is_shared])


def cosines(summed: Int64Array) -> Float64Array:
    """Return each topic's cosine between the halves, from `half_products`.

    It is 0 for a topic that was empty in either half.
    """
    shared, before, later = summed.astype(float)
    return (shared / np.sqrt(before * later).clip(1)).clip(max=1)
