"""What a block of items does in a sweep, wherever it runs."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from urnlda.graph.loans import ItemBlock
from urnlda.kernels import cells
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.cells import FIXED_POINT, SUM_UNIT, Cells
from urnlda.kernels.urn import Balls, ball_totals, lend
from urnlda.training import warm
from urnlda.training.packed import Counts, PackedCounts, pack_counts
from urnlda.training.samplers import Evidence, sampler_of
from urnlda.training.step import ItemStatistics, Phase, Purpose, Step

_MANY_BLOCKS = 8  # The sums of so large a model are kept packed, since they are most of its memory.


class Sums(NamedTuple):
    """Own and borrowed counts, added up over the averaged sweeps."""

    counts: Counts
    totals: Int64Array  # (topics,) pruned cells included
    tokens: Int64Array  # (topics,) own counts alone, and not in SUM_UNIT

    def arrays(self) -> list[np.ndarray]:
        first, gaps, values = pack_counts(self.counts.cells)
        return [np.array(first), gaps, values, self.totals, self.tokens]

    @classmethod
    def of(cls, first: np.ndarray, gaps: np.ndarray, *rest: np.ndarray) -> "Sums":
        """The reverse of `arrays`."""
        return cls(Counts(PackedCounts(int(first), gaps, rest[0])), *rest[1:])


class Drawn(NamedTuple):
    balls: Balls
    totals: Int64Array  # (topics,) of `balls`, in fixed point
    sums: Sums
    statistics: ItemStatistics | None


def no_sums(topics: int) -> Sums:
    return Sums(Counts(), np.zeros(topics, np.int64), np.zeros(topics, np.int64))


def lend_balls(block: ItemBlock, counts: Cells, step: Step) -> list[Cells]:
    """The balls that this block lends to each block of items."""
    lent = cells.no_cells()
    if len(block.loans.rates) and step.settings.lending.strength and step.phase != Phase.SEED:
        key = step.key(Purpose.LEND)
        keys = lend(block.loans, counts, step.settings.lending.strength, key)
        lent = cells.tally(keys, step.topics)
    return cells.split(lent, step.bounds)


def draw_items(block: ItemBlock, counts: Cells, borrowed: Cells, sums: Sums, step: Step) -> Drawn:
    lending = step.settings.lending
    given_up = lending.strength if lending.smoothing == "fixed" else 0.0
    own = np.where(block.borrows, np.float32(1 - given_up), np.float32(1))
    evidence = sampler_of(step).evidence(Evidence(counts, borrowed, block.loans.first, own), step)
    if step.phase == Phase.SEED:
        balls = warm.seed_balls(block.last, counts, block.loans.first, len(own), step)
    else:
        balls = sampler_of(step).draw(evidence, step)
    if step.is_averaged:
        sums = _average(sums, evidence, block.last, step)
    statistics = item_statistics(counts, step) if step.is_measured else None
    return Drawn(balls, ball_totals(balls, step.topics), sums, statistics)


def _average(sums: Sums, evidence: Evidence, last: Cells, step: Step) -> Sums:
    counts, borrowed, first, own = evidence
    units = np.rint(own * SUM_UNIT).astype(np.int64)
    kept = counts.values * (
        units[cells.items_of(counts.keys) - first] if own.min() < 1 else SUM_UNIT
    )
    sample = cells.add(Cells(counts.keys, kept), Cells(borrowed.keys, borrowed.values * SUM_UNIT))
    summed = cells.add(sums.counts.cells, sample)
    totals = sums.totals + cells.topic_totals(sample, step.topics)
    if step.carried and step.number == step.settings.training.sweeps:
        totals -= cells.topic_totals(summed, step.topics)
        summed = warm.blend(summed, last, first, len(own), step)
        totals += cells.topic_totals(summed, step.topics)
    if step.floor:
        summed = cells.prune(summed, int(np.ceil(step.floor * SUM_UNIT)))
    kept_sums = Counts(summed).packed() if len(step.bounds) > _MANY_BLOCKS else Counts(summed)
    return Sums(kept_sums, totals, sums.tokens + cells.topic_totals(counts, step.topics))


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
