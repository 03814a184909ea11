import numpy as np
import pytest

from helpers import dense_phi, fit, planted, ring
from urnlda.corpus.blocks import user_block
from urnlda.kernels.cooccurrence import shared_user_neighbours
from urnlda.kernels.fold_in import fold_in, histories
from urnlda.kernels.recommend import SOURCES, Mix, NeighbourRows, advise
from urnlda.model.rankings import Shelf, lists_from_rows, make_offer

ITEMS = np.arange(100)


def random_neighbours(rng):
    """As rows and as a matrix."""
    others, weights = rng.random((100, 100)).argsort()[:, :4], rng.dirichlet(np.ones(4), 100)
    dense = np.zeros((100, 100))
    np.put_along_axis(dense, others, weights, axis=1)
    flat = others.ravel().astype(np.int32), weights.ravel().astype(np.float32)
    return NeighbourRows(np.arange(101) * 4, *flat), dense


@pytest.mark.parametrize("allow_repeats", [False, True])
def test_the_best_items_and_their_reasons_are_those_of_the_dense_product(allow_repeats):
    fitted, rng = fit(planted(), ring(), model__topics=6), np.random.default_rng(0)
    model = fitted.topics.arrays
    gains = dense_phi(fitted)[:, fitted.items] - model.floor[:, None]
    (graph, by_graph), (shared, by_users) = random_neighbours(rng), random_neighbours(rng)
    owned = rng.random((30, 100)).argsort()[:, :5]
    users = histories(np.repeat(np.arange(30), 5), owned.ravel(), np.ones(150), 30)
    shelf = Shelf(ITEMS, ITEMS * 3, ITEMS % 7 > 0)
    offer = make_offer(lists_from_rows(fitted.rows, model, 100), shelf, model)
    mix = Mix(10, 0.3, 0.5, allow_repeats, 0.0)
    advice = advise(users, ITEMS, fitted.rows, (graph, shared), model, 1e9, offer, mix)
    for user, has in enumerate(owned):
        by_topic = fold_in(users, user, fitted.rows, model, 1e9)[:, None] * gains
        sway = shelf.tokens[has].clip(1) ** -0.2
        near = [np.average(each[has], 0, sway) for each in (0.3 * by_graph, 0.5 * by_users)]
        parts = np.array([by_topic.sum(0), *near])
        is_open = shelf.is_allowed & (allow_repeats | ~np.isin(ITEMS, has))
        scores = np.sqrt(parts.clip(0)).sum(axis=0) ** 2 * is_open
        best = np.argsort(-scores)[:10]
        np.testing.assert_equal(advice.items[user], best)
        np.testing.assert_allclose(advice.scores[user], scores[best], rtol=1e-4)
        np.testing.assert_equal(advice.sources[user], parts[:, best].argmax(axis=0))
        led = advice.sources[user] == SOURCES.index("topic")
        np.testing.assert_equal(advice.leaders[user][led], by_topic[:, best[led]].argmax(axis=0))


@pytest.mark.parametrize("allowed", [0.0, 0.1, 0.9])
def test_the_most_popular_allowed_items_are_offered_with_ties_in_the_order_of_their_ids(allowed):
    fitted, rng, size = fit(planted(), model__topics=2), np.random.default_rng(0), 80_000
    shelf = Shelf(rng.permutation(size), rng.integers(9, size=size), rng.random(size) < allowed)
    model = fitted.topics.arrays
    offer = make_offer(lists_from_rows(fitted.rows, model, 0), shelf, model)
    order = np.lexsort((shelf.id_ranks, -shelf.tokens))
    np.testing.assert_equal(offer.popular, order[shelf.is_allowed[order]][:50_000])


def test_items_cooccur_only_where_two_users_have_both():
    has = np.array([[1, 1, 1, 0], [1, 1, 0, 1], [1, 0, 1, 0], [1, 1, 0, 0]])
    block = user_block(*has.nonzero(), np.ones(has.sum(), int))
    starts, items, weights = shared_user_neighbours(block, np.array([0, 3]), 5)
    assert (starts.tolist(), items.tolist()) == ([0, 2, 2], [1, 2])
    three, two = 3**-0.5, 2**-0.5  # what a user with so many items counts for
    pull = np.array([(three + three + two) / 3**0.3, (three + two) / 2**0.3]) ** 4
    np.testing.assert_allclose(weights, pull / pull.sum(), rtol=1e-5)
