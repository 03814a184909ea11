import numpy as np
import pytest

from helpers import dense_phi, fit, planted, ring
from urnlda.corpus.numbered import user_block
from urnlda.kernels.cooccurrence import shared_user_neighbours
from urnlda.kernels.fold_in import histories, profiles
from urnlda.kernels.reasons import SOURCES
from urnlda.kernels.recommend import recommend
from urnlda.kernels.shortlist import Mix, NeighbourRows, Users
from urnlda.model.item_blocks import ModelRows
from urnlda.model.ranker import Ranking
from urnlda.model.rankings import ItemStats, ListedCells, make_candidates, top_lists
from urnlda.settings import resolve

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
    stats = ItemStats(ITEMS, ITEMS * 3, ITEMS % 7 > 0)
    candidates = make_candidates(top_lists(ListedCells.of(fitted.rows), model, 100), stats, model)
    disliked = rng.integers(20, size=30)
    mix = Mix(10, 0.3, 0.5, allow_repeats, 0.0)
    found = recommend(
        Users.untimed(users)._replace(unwanted_starts=np.arange(31), unwanted=disliked),
        ModelRows(ITEMS, fitted.rows, graph, shared),
        model,
        1e9,
        candidates,
        mix,
    )
    for user, has in enumerate(owned):
        theta = profiles(users, fitted.rows, model, 1e9)[user, :, None]
        by_topic = theta * gains
        discount = stats.tokens[has].clip(1) ** -0.2
        near = [np.average(each[has], 0, discount) for each in (0.3 * by_graph, 0.5 * by_users)]
        parts = np.array([by_topic.sum(0), *near])
        is_open = (
            stats.is_allowed & (allow_repeats | ~np.isin(ITEMS, has)) & (disliked[user] != ITEMS)
        )
        scores = np.sqrt(parts.clip(0)).sum(axis=0) ** 2 * is_open
        best = np.argsort(-scores)[:10]
        np.testing.assert_equal(found.items[user], best)
        np.testing.assert_allclose(found.scores[user], scores[best], rtol=1e-4)
        sources = np.where(np.isin(best, has), SOURCES.index("repeat"), parts[:, best].argmax(0))
        np.testing.assert_equal(found.sources[user], sources)
        joint = theta * dense_phi(fitted)[:, fitted.items[has]]
        adds = {  # (the user's items, the list)
            "topic": (joint / joint.sum(axis=0)).T @ gains[:, best],
            "graph": discount[:, None] * by_graph[has][:, best],
            "cooccurrence": discount[:, None] * by_users[has][:, best],
            "repeat": has[:, None] == best,
        }
        because = [has[adds[SOURCES[each]][:, at].argmax()] for at, each in enumerate(sources)]
        np.testing.assert_equal(found.because[user], because)
        led = sources == SOURCES.index("topic")
        np.testing.assert_equal(found.leaders[user][led], by_topic[:, best[led]].argmax(axis=0))


@pytest.mark.parametrize("allowed", [0.0, 0.1, 0.9])
def test_the_most_popular_allowed_items_are_offered_with_ties_in_the_order_of_their_ids(allowed):
    fitted, rng, size = fit(planted(), model__topics=2), np.random.default_rng(0), 80_000
    stats = ItemStats(rng.permutation(size), rng.integers(9, size=size), rng.random(size) < allowed)
    model = fitted.topics.arrays
    candidates = make_candidates(top_lists(ListedCells.of(fitted.rows), model, 0), stats, model)
    order = np.lexsort((stats.id_ranks, -stats.tokens))
    np.testing.assert_equal(candidates.popular, order[stats.is_allowed[order]][:50_000])


def test_items_cooccur_only_where_two_users_have_both():
    has = np.array([[1, 1, 1, 0], [1, 1, 0, 1], [1, 0, 1, 0], [1, 1, 0, 0]])
    block = user_block(*has.nonzero(), np.ones(has.sum(), int))
    starts, items, weights = shared_user_neighbours(block, np.array([0, 3]), 5, 2).neighbours
    assert (starts.tolist(), items.tolist()) == ([0, 2, 2], [1, 2])
    three, two = 3**-0.5, 2**-0.5  # what a user with so many items counts for
    pull = np.array([(three + three + two) / 3**0.3, (three + two) / 2**0.3])
    np.testing.assert_allclose(weights, pull, rtol=1e-5)


def test_at_the_real_cut_off_lists_end_early_and_nearly_all_of_the_best_items_stay():
    log = planted(topics=8, items_each=400, users=4000, length=40)
    fitted = fit(log, model__topics=16, training__sweeps=40)
    model, size, some = fitted.topics.arrays, len(fitted.items), log.users < 200
    row_of = np.zeros(3200, int)
    row_of[fitted.items] = np.arange(size)
    known = histories(log.users[some], row_of[log.items[some]], np.ones(some.sum()), 200)
    stats = ItemStats(np.arange(size), np.ones(size, int), np.ones(size, bool))
    candidates = make_candidates(top_lists(ListedCells.of(fitted.rows), model, size), stats, model)
    users, mix = Users.untimed(known), Ranking.fixed(resolve().recommend).mix
    cut, whole = (
        recommend(
            users, ModelRows.of_topics(np.arange(size), fitted.rows), model, 1e9, candidates, each
        )
        for each in (mix, mix._replace(negligible=0.0))
    )
    stayed = [len(set(one) & set(other)) for one, other in zip(cut.items, whole.items, strict=True)]
    assert min(stayed) >= 18
    assert (cut.scores < whole.scores).any()
    np.testing.assert_allclose(cut.scores, whole.scores, rtol=0.1)
