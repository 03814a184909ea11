import numpy as np
import pytest

from helpers import assert_drawn_from
from urnlda.corpus.numbered import user_block
from urnlda.kernels import phi as table
from urnlda.kernels.cells import count_tokens, no_cells
from urnlda.kernels.draws import stream
from urnlda.kernels.urn import WHOLE, Balls, draw_balls
from urnlda.kernels.users import UserBlock
from urnlda.kernels.z_step import z_step

TOPICS, USERS = 60, 200_000


def draw(cells, held, *, beta=0.05, own_share=0.6):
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
    phi = table.pack([balls], 1, table.smoothing(alpha, beta, totals, 30))
    block = UserBlock(
        np.arange(USERS, dtype=np.uint64),
        np.arange(USERS + 1) * len(held),
        np.zeros(USERS * len(held), np.uint32),
        np.zeros(1, np.uint32),
    )
    z = np.tile(np.array(held, np.uint16), USERS)
    z, _ = z_step(block, z, block.items, phi, stream(0, 1, 3))

    def conditional(old, others):
        counts = np.where(np.arange(TOPICS) == old, weights * kept, weights)
        user = np.bincount(np.array(others, int), minlength=TOPICS) + alpha
        return (counts + beta) / (totals + 30 * beta) * user if cells or beta else user

    return z.reshape(USERS, -1), conditional


MANY = [0, 0, 0, 1, 44, 44, *range(3, 40, 3)]
CELLS = [3, 8, 37, 60]


@pytest.mark.parametrize("cells", CELLS)
@pytest.mark.parametrize("held", [[0], [0, 0, 2, 44], [44, 1], MANY])
def test_a_token_draws_from_its_exact_conditional(cells, held):
    z, conditional = draw(cells, held)
    assert_drawn_from(np.bincount(z[:, 0], minlength=TOPICS), conditional(held[0], held[1:]))


@pytest.mark.parametrize("cells", CELLS)
def test_a_later_token_sees_the_earlier_tokens_new_topic(cells):
    z, conditional = draw(cells, [0, 2, 44])
    first = conditional(0, [2, 44])
    second = np.array([conditional(2, [k, 44]) for k in range(TOPICS)])
    joint = first[:, None] * second / second.sum(axis=1, keepdims=True)
    seen = np.bincount(z[:, 0].astype(int) * TOPICS + z[:, 1], minlength=TOPICS**2)
    assert_drawn_from(seen, joint.ravel())


def test_a_lone_token_gets_no_pull_from_its_own_ball():
    z, conditional = draw(1, [0, 5], own_share=1.0)
    assert_drawn_from(np.bincount(z[:, 0], minlength=TOPICS), conditional(0, [5]))


@pytest.mark.parametrize("beta", [0.05, 0.0])
def test_an_item_with_no_ball_follows_its_user(beta):
    z, conditional = draw(0, [0, 5, 5, 9], beta=beta)
    assert_drawn_from(np.bincount(z[:, 0], minlength=TOPICS), conditional(0, [5, 5, 9]))


def random_sweep(lengths, topics, items=40):
    """A block of users with so many tokens, their topics, and a phi that is drawn from those."""
    rng = np.random.default_rng(topics)
    users = np.repeat(np.arange(len(lengths)), lengths)
    taken = np.concatenate([np.sort(rng.integers(items, size=each)) for each in lengths])
    block = user_block(users, taken, np.ones(len(users), np.int64))
    z = rng.integers(topics, size=len(users)).astype(np.uint16)
    counts = count_tokens(block.rows, z, block.items, topics)
    balls = draw_balls(counts, no_cells(), 0, np.ones(items, np.float32), stream(0, 1, 2))
    smooth = table.smoothing(np.full(topics, 0.5), 0.1, np.full(topics, 50.0), items)
    return block, z, table.pack([balls], items, smooth)


@pytest.mark.parametrize("topics", [1, 8, 9, 300])
@pytest.mark.parametrize("longest", [200, 70_000])
def test_a_users_draws_are_the_same_alone_as_in_a_block(topics, longest):
    block, z, phi = random_sweep([1, 8, longest, 9, 16, 3, 60], topics)
    together, counts = z_step(block, z, block.items, phi, stream(0, 1, 3))
    np.testing.assert_equal(counts, count_tokens(block.rows, together, block.items, topics))
    for user in range(len(block.keys)):
        own = slice(*block.starts[user : user + 2])
        starts = np.array([0, len(z[own])])
        alone = UserBlock(block.keys[user : user + 1], starts, block.rows[own], block.items)
        drawn, _ = z_step(alone, z[own], block.items, phi, stream(0, 1, 3))
        np.testing.assert_equal(drawn, together[own])


def test_a_users_count_in_a_topic_may_pass_sixteen_bits():
    tokens = 65_537
    block = user_block(np.zeros(1, int), np.zeros(1, int), np.array([tokens]))
    smooth = table.smoothing(np.full(50, 0.1), 1.0, np.ones(50), 1)
    z, _ = z_step(
        block, np.zeros(tokens, np.uint16), block.items, table.pack([], 1, smooth), stream(0, 1, 3)
    )
    assert np.mean(z == 0) > 0.99


def test_phi_is_packed_from_pieces_in_any_order_and_lets_go_of_each():
    def balls(*cells):
        keys = np.array([row << 16 | topic for row, topic in cells], np.int64)
        return Balls(keys, (keys % 7 + 1).astype(np.float32), np.zeros(len(keys), np.uint16))

    pieces = [balls((3, 0), (3, 2)), balls(), balls((0, 1), (1, 2))]
    phi = table.pack(pieces, 5, table.smoothing(np.ones(3), 0.1, np.ones(3), 5))
    assert phi.starts.tolist() == [0, 1, 2, 2, 4, 4]
    assert phi.topics.tolist() == [1, 2, 0, 2]
    assert phi.weights.tolist() == [2, 5, 7, 2]
    assert not any(len(each.keys) for each in pieces)
