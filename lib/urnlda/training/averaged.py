"""The sweeps' sums as a model: each item's mean counts, and each topic's normaliser."""

from typing import NamedTuple

import numpy as np

from urnlda.kernels import cells
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.cells import SUM_UNIT
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.phi import CLOSED
from urnlda.model.item_blocks import merged_arrays
from urnlda.training import item_side
from urnlda.training.item_side import Sums
from urnlda.training.step import SweepState


class TopicTotals(NamedTuple):
    arrays: TopicArrays
    share: Float64Array
    listed: Int64Array  # how many items each topic lists
    steadiness: Float64Array  # NaN where there was only one sweep to average

    def reordered(self, order: Int64Array) -> "TopicTotals":
        alpha, scale, floor, beta = self.arrays
        arrays = TopicArrays(alpha[order], scale[order], floor[order], beta)
        return TopicTotals(arrays, self.share[order], self.listed[order], self.steadiness[order])

    def merged(self, into: Int64Array, listed: Int64Array, items: int) -> "TopicTotals":
        """Return the totals as `merged_rows` leaves the topics, with `listed` items each."""
        arrays = merged_arrays(self.arrays, into, (self.listed, listed), items)
        share, steady = (
            np.bincount(into, self.share * each).astype(float) for each in (1, self.steadiness)
        )
        is_alone = np.bincount(into) == 1
        steady = np.where(is_alone, np.bincount(into, self.steadiness), steady / share.clip(1e-300))
        return TopicTotals(arrays, share, listed, steady)


def _mean_counts(values: Int64Array, fit: SweepState) -> Float64Array:
    return values / (SUM_UNIT * fit.samples)


def item_rows(sums: Sums, fit: SweepState) -> tuple[Int64Array, ItemRows]:
    """Return the block's items, and their rows.

    Closed topics are left out, and the rest move up.
    """
    is_open = fit.alpha > CLOSED
    summed = sums.counts.cells
    keep = is_open[cells.topics_of(summed.keys)]
    keys, values = (each[keep] for each in summed)
    items, topics = cells.items_of(keys), (np.cumsum(is_open) - 1)[cells.topics_of(keys)]
    starts = np.append(np.flatnonzero(np.diff(items, prepend=-1)), len(keys))
    counts = _mean_counts(values, fit).astype(np.float32)
    return items[starts[:-1]], ItemRows(starts, topics.astype(np.int32), counts)


def topic_sums(sums: Sums) -> Int64Array:
    """Return a block's (7, topics) sums, to be added up over blocks for `summarise`."""
    topics, summed = len(sums.totals), sums.counts.cells
    listed = np.bincount(cells.topics_of(summed.keys), minlength=topics)
    listed_totals = cells.topic_totals(summed, topics)
    return np.stack([sums.totals, listed_totals, listed, sums.tokens, *sums.products])


def summarise(summed: Int64Array, items: int, fit: SweepState) -> TopicTotals:
    """Turn the `topic_sums` of all blocks into the totals of the topics that are open."""
    is_open = fit.alpha > CLOSED
    totals, listed_totals, listed, tokens = summed[:4, is_open]
    unlisted = items - listed
    # What pruning took is spread over the unlisted items, if there are any.
    pruned = np.where(unlisted > 0, _mean_counts(totals - listed_totals, fit), 0)
    scale = 1 / (_mean_counts(listed_totals, fit) + pruned + fit.beta * items)
    floor = (fit.beta + pruned / np.maximum(unlisted, 1)) * scale
    arrays = TopicArrays(fit.alpha[is_open], scale, floor, fit.beta)
    steady = item_side.cosines(summed[4:, is_open])
    return TopicTotals(
        arrays, tokens / tokens.sum(), listed, steady if fit.samples > 1 else steady * np.nan
    )
