import numpy as np
import pytest

from helpers import assert_drawn_from
from urnlda.kernels import phi as table
from urnlda.kernels.draws import stream
from urnlda.kernels.urn import WHOLE, Balls
from urnlda.kernels.users import UserBlock
from urnlda.kernels.z_step import z_step

TOPICS, USERS = 60, 200_000


def draw(cells, held, *, dense, beta=0.05, own_share=0.6):
    """Sweep many copies of one user, whose tokens are in the topics `held`, all of one item.

    Returns the new topics, and a function that gives a token's exact conditional.
    """
    rng = np.random.default_rng(cells)
    alpha, totals = rng.uniform(0.05, 0.6, TOPICS), rng.uniform(20, 200, TOPICS)
    weights, kept = np.zeros(TOPICS), rng.uniform(0.2, 1, TOPICS)
    weights[:cells], kept[0] = rng.integers(1, 6, cells), 1 - own_share
    weights[0] *= 8
    shares = np.rint(kept[:cells] * WHOLE).astype(np.uint16)
    balls = Balls(np.arange(cells), weights[:cells].astype(np.float32), shares)
    phi, rows = table.unpack(
        table.pack([balls], 1, int(dense), table.smoothing(alpha, beta, totals, 30))
    )
    assert (phi.rows["dense"][0] >= 0) == dense
    block = UserBlock(
        np.arange(USERS, dtype=np.uint64),
        np.arange(USERS + 1) * len(held),
        np.zeros(USERS * len(held), np.uint32),
        np.zeros(1, np.uint32),
    )
    z = z_step(
        block, np.tile(np.array(held, np.uint16), USERS), phi.rows, phi, rows, stream(0, 1, 3)
    )

    def conditional(old, others):
        counts = np.where(np.arange(TOPICS) == old, weights * kept, weights)
        user = np.bincount(np.array(others, int), minlength=TOPICS) + alpha
        return (counts + beta) / (totals + 30 * beta) * user if cells or beta else user

    return z.reshape(USERS, -1), conditional


MANY = [0, 0, 0, 1, 44, 44, *range(3, 40, 3)]
PATHS = [(3, False), (8, False), (37, False), (37, True), (60, True)]


@pytest.mark.parametrize(("cells", "dense"), PATHS)
@pytest.mark.parametrize("held", [[0], [0, 0, 2, 44], [44, 1], MANY])
def test_a_token_draws_from_its_exact_conditional(cells, dense, held):
    z, conditional = draw(cells, held, dense=dense)
    assert_drawn_from(np.bincount(z[:, 0], minlength=TOPICS), conditional(held[0], held[1:]))


@pytest.mark.parametrize(("cells", "dense"), PATHS)
def test_a_later_token_sees_the_earlier_tokens_new_topic(cells, dense):
    z, conditional = draw(cells, [0, 2, 44], dense=dense)
    first = conditional(0, [2, 44])
    second = np.array([conditional(2, [k, 44]) for k in range(TOPICS)])
    joint = first[:, None] * second / second.sum(axis=1, keepdims=True)
    seen = np.bincount(z[:, 0].astype(int) * TOPICS + z[:, 1], minlength=TOPICS**2)
    assert_drawn_from(seen, joint.ravel())


def test_a_lone_token_gets_no_pull_from_its_own_ball():
    z, conditional = draw(1, [0, 5], dense=False, own_share=1.0)
    assert_drawn_from(np.bincount(z[:, 0], minlength=TOPICS), conditional(0, [5]))


@pytest.mark.parametrize("beta", [0.05, 0.0])
def test_an_item_with_no_ball_follows_its_user(beta):
    z, conditional = draw(0, [0, 5, 5, 9], dense=False, beta=beta)
    assert_drawn_from(np.bincount(z[:, 0], minlength=TOPICS), conditional(0, [5, 5, 9]))
