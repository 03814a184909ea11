"""How well a model completes each user: the chance of the items that were held out."""

import numpy as np

from urnlda.kernels.arrays import Float64Array
from urnlda.kernels.fold_in import (
    Histories,
    ItemRows,
    TopicArrays,
    Workspace,
    fold_in_user,
    workspace,
)
from urnlda.kernels.jit import hot_kernel


def held_out_chances(
    known: Histories, held: Histories, rows: ItemRows, model: TopicArrays, cap: float
) -> Float64Array:
    """(held-out pairs,) p(item | the user's known items)."""
    chances = np.empty(len(held.rows))
    _fill_chances(known, held, rows, model, cap, workspace(known, rows, model), chances)
    return chances


@hot_kernel
def _fill_chances(
    known: Histories,
    held: Histories,
    rows: ItemRows,
    model: TopicArrays,
    cap: float,
    work: Workspace,
    chances: Float64Array,
) -> None:
    for user in range(len(known.starts) - 1):
        if held.starts[user] == held.starts[user + 1]:
            continue
        fold_in_user(known, user, rows, model, cap, work)
        theta, unlisted = work.theta, 0.0
        for k in range(len(theta)):
            unlisted += theta[k] * model.floor[k]
        for pair in range(held.starts[user], held.starts[user + 1]):
            chances[pair], row = unlisted, held.rows[pair]
            for cell in range(rows.starts[row], rows.starts[row + 1]):
                k = rows.topics[cell]
                listed = (rows.counts[cell] + model.beta) * model.scale[k]
                chances[pair] += theta[k] * (listed - model.floor[k])
