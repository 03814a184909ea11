"""How well a model completes each user: the chance of the items that were held out."""

import numpy as np

from urnlda.kernels.arrays import Float64Array
from urnlda.kernels.fold_in import Histories, ItemRows, TopicArrays, fold_in
from urnlda.kernels.jit import kernel


@kernel
def held_out_chances(
    known: Histories, held: Histories, rows: ItemRows, model: TopicArrays, cap: float
) -> Float64Array:
    """(held-out pairs,) p(item | the user's known items)."""
    chances = np.empty(len(held.rows))
    for user in range(len(known.starts) - 1):
        if held.starts[user] == held.starts[user + 1]:
            continue
        theta = fold_in(known, user, rows, model, cap)
        unlisted = (theta * model.floor).sum()
        for pair in range(held.starts[user], held.starts[user + 1]):
            chances[pair], row = unlisted, held.rows[pair]
            for cell in range(rows.starts[row], rows.starts[row + 1]):
                k = rows.topics[cell]
                listed = (rows.counts[cell] + model.beta) * model.scale[k]
                chances[pair] += theta[k] * (listed - model.floor[k])
    return chances
