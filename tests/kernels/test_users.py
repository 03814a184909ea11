import numpy as np
import pytest

from helpers import assert_drawn_from
from urnlda.corpus.numbered import user_block
from urnlda.kernels.draws import stream
from urnlda.kernels.users import group_alike

UNMOVED = 999


def grouped(baskets, topics, seed=0):
    """Each user's topic."""
    users = np.repeat(np.arange(len(baskets)), [len(each) for each in baskets])
    block = user_block(users, np.concatenate(baskets), np.ones_like(users))
    z = np.full(len(users), UNMOVED, np.uint16)
    group_alike(block, z, topics, stream(seed, 0, 5))
    np.testing.assert_equal(z, z[block.starts[users]])
    return z[block.starts[:-1]]


def test_three_in_four_of_the_users_with_one_basket_start_together():
    topics = grouped([[20, 30, 40]] * 4000, 500)
    assert len(set(topics) - {UNMOVED}) == 1
    assert (topics == UNMOVED).mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_an_item_in_every_basket_does_not_draw_its_users_to_one_topic(seed):
    topics = grouped([[0, 100 + user] for user in range(4000)], 8, seed)
    assert_drawn_from(np.bincount(topics[topics != UNMOVED]), np.ones(8))
