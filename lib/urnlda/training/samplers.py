"""What differs between samplers: how phi is drawn, and how tokens draw from it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from urnlda.graph.neighbour_rates import ItemBlock
from urnlda.kernels import cells, graph_mh
from urnlda.kernels import phi as table
from urnlda.kernels.arrays import Float32Array, Int64Array, UInt16Array, UInt32Array
from urnlda.kernels.cells import FIXED_POINT, Cells
from urnlda.kernels.collapsed import collapsed_step
from urnlda.kernels.phi import Mapper
from urnlda.kernels.priors import dirichlet_weights, prior_balls
from urnlda.kernels.urn import WHOLE, Balls, draw_balls, no_balls
from urnlda.kernels.users import UserBlock
from urnlda.kernels.z_step import z_step
from urnlda.training.packed import Counts
from urnlda.training.step import Phase, Purpose, Step

Resampled = tuple[UInt16Array, Cells]
"""A block's tokens' topics, and their counts by item and topic."""


class Evidence(NamedTuple):
    """What a block of items has to draw from."""

    counts: Cells
    borrowed: Cells
    first: int
    own: Float32Array  # (items,) the share of its counts that each item keeps


class PhiInputs(NamedTuple):
    """What a sweep's table is made of. A partial view has only the first three."""

    balls: list[Balls]  # which packing uses up
    totals: Int64Array  # (topics,) over all items, in fixed point
    view: UInt32Array | None  # the items whose rows these are, or None for all
    counts: Sequence[Counts] = ()
    blocks: Sequence[ItemBlock] = ()


class Sampler:
    def evidence(self, offered: Evidence, step: Step) -> Evidence:
        """Return the part of what is offered that goes into phi, and into the published model."""
        return offered

    def draw(self, evidence: Evidence, step: Step) -> Balls:
        """Draw the weights of a block of items."""
        return no_balls()

    def pack(self, inputs: PhiInputs, step: Step, mapper: Mapper) -> Any:
        """Return the table that users draw from."""
        return None

    def resample(self, block: UserBlock, z: UInt16Array, packed: Any, step: Step) -> Resampled:
        """Draw new topics for a block's tokens, and count them."""
        raise NotImplementedError


def with_counts(block: UserBlock, z: UInt16Array, step: Step) -> Resampled:
    return z, cells.count_tokens(block.rows, z, block.items, step.topics)


class Urn(Sampler):
    """Poisson balls from the counts alone. Beta is added in the z step, and never sampled."""

    samples_beta = False

    def draw(self, evidence: Evidence, step: Step) -> Balls:
        return draw_balls(*evidence, step.key(Purpose.BALLS))

    def pack(self, inputs: PhiInputs, step: Step, mapper: Mapper) -> Any:
        beta = 0.0 if self.samples_beta else step.beta
        smoothing = table.smoothing(step.alpha, beta, inputs.totals / FIXED_POINT, step.items)
        rows = step.items if inputs.view is None else len(inputs.view)
        return table.pack(inputs.balls, rows, smoothing, mapper)

    def resample(self, block: UserBlock, z: UInt16Array, packed: Any, step: Step) -> Resampled:
        is_view = len(packed.starts) - 1 == len(block.items)
        rows = np.arange(len(block.items), dtype=np.uint32) if is_view else block.items
        return z_step(block, z, rows, packed, step.key(Purpose.TOPICS))


class PolyaUrn(Urn):
    """Poisson(n + beta), as Poisson(n) plus a sparse Poisson(beta). A token leaves nothing out."""

    samples_beta = True

    def draw(self, evidence: Evidence, step: Step) -> Balls:
        span = evidence.first, evidence.first + len(evidence.own)
        keys = prior_balls(*span, step.topics, step.beta, step.key(Purpose.PRIOR))
        prior = cells.tally(keys, step.topics)
        balls = super().draw(evidence._replace(borrowed=prior), step)
        balls.kept.fill(WHOLE)
        return balls


class Dirichlet(Urn):
    samples_beta = True

    def draw(self, evidence: Evidence, step: Step) -> Balls:
        span = evidence.first, evidence.first + len(evidence.own)
        return dirichlet_weights(
            evidence.counts, *span, step.topics, step.beta, step.key(Purpose.BALLS)
        )


class Collapsed(Sampler):
    def resample(self, block: UserBlock, z: UInt16Array, packed: Any, step: Step) -> Resampled:
        z = collapsed_step(block, z, step.alpha, step.beta, step.key(Purpose.TOPICS))
        return with_counts(block, z, step)


class GraphSampler(Sampler):
    def evidence(self, offered: Evidence, step: Step) -> Evidence:
        if self._rules(step).is_literal:  # Its stationary distribution is plain LDA's.
            return offered._replace(borrowed=cells.no_cells(), own=np.ones_like(offered.own))
        return offered

    def pack(self, inputs: PhiInputs, step: Step, mapper: Mapper) -> Any:
        counts = cells.join([each.cells for each in inputs.counts])
        graph = similarity(inputs.blocks, counts, step.settings.graph_use.strength)
        return graph_mh.build_proposals(counts, graph, self._rules(step))

    def resample(self, block: UserBlock, z: UInt16Array, packed: Any, step: Step) -> Resampled:
        z = graph_mh.graph_mh_step(block, z, packed, self._rules(step), step.key(Purpose.TOPICS))
        return with_counts(block, z, step)

    @staticmethod
    def _rules(step: Step) -> graph_mh.Rules:
        graph = step.settings.graph
        return graph_mh.Rules(
            step.alpha, step.beta, graph.sampled_neighbours, graph.acceptance == "literal"
        )


def similarity(blocks: Sequence[ItemBlock], counts: Cells, share: float) -> graph_mh.Similarity:
    """Build S from the neighbour draws of fixed smoothing, whose rates are G[w,v] * N[v]."""
    tokens = np.bincount(cells.items_of(counts.keys), counts.values)
    columns = [
        sparse.csc_array((draws.rates, draws.borrowers, draws.starts), (len(tokens), len(borrows)))
        for draws, borrows, *_ in blocks
    ]
    own = 1 - share * np.concatenate([block.borrows for block in blocks])
    rows = (
        sparse.hstack(columns) @ sparse.diags_array(share / tokens) + sparse.diags_array(own)
    ).tocsr()
    rows.sort_indices()
    return graph_mh.Similarity(
        rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
    )


_SAMPLERS = {
    "urn": Urn(),
    "ppu": PolyaUrn(),
    "dirichlet": Dirichlet(),
    "graph-mh": GraphSampler(),
    "collapsed": Collapsed(),
}


def sampler_of(step: Step) -> Sampler:
    return _SAMPLERS[step.settings.sampler if step.phase == Phase.SAMPLE else "urn"]
