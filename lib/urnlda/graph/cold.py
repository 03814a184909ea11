"""Topics for items that have edges and no tokens."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from urnlda.dataflow.blocks import Blocks
from urnlda.graph.matching import Edges
from urnlda.graph.neighbour_rates import edge_shares
from urnlda.kernels.arrays import Int64Array
from urnlda.kernels.fold_in import ItemRows
from urnlda.kernels.keys import owners
from urnlda.model.item_blocks import ModelBlocks, ModelRows
from urnlda.values.item_lists import best_of_rows, no_rows, row_sums, take_rows

_TOPICS_KEPT = 20
_ITEMS_PER_BLOCK = 200_000


def bounds_with_cold(bounds: Int64Array, items: int) -> Int64Array:
    """Extend `bounds` with ranges for the items past its end."""
    return np.unique([*bounds, *range(bounds[-1], items, _ITEMS_PER_BLOCK), items])


def neighbour_mix(edges: Edges, known: ModelRows, items: Int64Array) -> ItemRows:
    """Give each of `items` one token, shared among topics as its neighbours share theirs."""
    near, columns = np.unique(edges.dst, return_inverse=True)
    starts, topics, counts = take_rows(known.topics, np.searchsorted(known.items, near))
    theirs = sparse.csr_array((counts / row_sums(starts, counts), topics, starts))
    shape = len(items), len(near)
    mixed = sparse.csr_array((edge_shares(edges), (edges.src - items[0], columns)), shape) @ theirs
    return best_of_rows(
        ItemRows, owners(mixed.indptr), mixed.indices, mixed.data, len(items), _TOPICS_KEPT
    )


def with_cold_rows(observed: ModelBlocks, edges: Blocks[Edges], items: int) -> ModelBlocks:
    """Add rows for the items that have edges and no tokens.

    `edges` are in the ranges of `bounds_with_cold`.
    """
    first_cold, bounds = observed.bounds[-1], bounds_with_cold(observed.bounds, items)
    if bounds[-1] == first_cold:
        return observed

    def blank(span: tuple[int, int]) -> ModelRows:
        return ModelRows.of_topics(np.arange(*span), no_rows(ItemRows, span[1] - span[0]))

    def placed(block: ModelRows, beside: tuple[Edges, ModelRows]) -> ModelRows:
        is_cold = block.items[0] >= first_cold
        return block._replace(topics=neighbour_mix(*beside, block.items)) if is_cold else block

    blanks = edges.runner.blocks(list(pairwise(bounds[bounds >= first_cold].tolist()))).map(blank)
    beside = observed.beside(edges, lambda own: np.unique(own.dst[own.src >= first_cold]))
    return ModelBlocks(observed.blocks.followed_by(blanks).map(placed, beside), bounds)
