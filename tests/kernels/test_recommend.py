import numpy as np
import pytest

from helpers import dense_phi, fit, planted, ring
from urnlda.corpus.numbered import user_block
from urnlda.kernels.best_items import best_items
from urnlda.kernels.cooccurrence import shared_user_neighbours
from urnlda.kernels.features import FEATURES
from urnlda.kernels.fold_in import histories, profiles
from urnlda.kernels.reasons import SOURCES
from urnlda.kernels.shortlist import Mix, NeighbourRows, Users
from urnlda.model.item_blocks import ModelRows
from urnlda.model.top_lists import ListedCells, top_lists
from urnlda.recommend.candidates import CandidateList, ItemStats
from urnlda.recommend.recommender import Ranking, Recommender, UserHistories
from urnlda.settings import resolve
from urnlda.values.days import PairDays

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
    candidates = CandidateList.of_lists(
        top_lists(ListedCells.of(fitted.rows), model, 100), stats, model
    ).arrays
    disliked = rng.integers(20, size=30)
    mix = Mix(10, 0.3, 0.5, allow_repeats, 0.0)
    found = best_items(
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
    candidates = CandidateList.of_lists(
        top_lists(ListedCells.of(fitted.rows), model, 0), stats, model
    ).arrays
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
    candidates = CandidateList.of_lists(
        top_lists(ListedCells.of(fitted.rows), model, size), stats, model
    ).arrays
    users, mix = Users.untimed(known), Ranking.fixed(resolve().recommend).mix
    cut, whole = (
        best_items(
            users, ModelRows.of_topics(np.arange(size), fitted.rows), model, 1e9, candidates, each
        )
        for each in (mix, mix._replace(negligible=0.0))
    )
    stayed = [len(set(one) & set(other)) for one, other in zip(cut.items, whole.items, strict=True)]
    assert min(stayed) >= 18
    assert (cut.scores < whole.scores).any()
    np.testing.assert_allclose(cut.scores, whole.scores, rtol=0.1)


def plain_features(has, amounts, ages, offered, by_topic, by_graph, by_users, stats):
    """Each feature of the items `offered` to one user, from dense arrays."""
    size, since = (
        amounts * stats.tokens[has].clip(1) ** -0.2,
        np.array([min(each) for each in ages]),
    )
    trust, lately = np.sqrt(4 / 200), size * 0.5 ** (since / 30)
    walks = by_users[has] ** (3 / 8) / (by_users[has] ** (3 / 8)).sum(axis=1, keepdims=True)
    closes = 0.5 * trust * (size / size.sum())[:, None] * by_users[has]
    popularity, is_new = stats.facts["popularity"], ~np.isin(offered, has)
    of_items = {
        "topic": by_topic,
        "graph": 0.3 * size / size.sum() @ by_graph[has],
        "close": closes.sum(axis=0),
        "walk": 0.5 * trust * size / size.sum() @ walks,
        "recent_walk": trust * lately / lately.sum() @ walks,
        "supporters": (by_users[has] > 0).mean(axis=0),
        "best_close": closes.max(axis=0),
        "popularity": popularity,
    }
    found = {name: values[offered] for name, values in of_items.items()}
    mix = np.sqrt([found["topic"], found["graph"], 0.5 * found["close"] + found["walk"]]).sum(
        axis=0
    )
    for name in ("topic", "close", "walk", "mix"):
        values = found.get(name, mix)
        found[f"{name}_of_best"] = values / values[is_new].max()
    for name in ("topic", "walk"):
        found[f"{name}_lift"] = found[name] / popularity[offered]
    days = np.array(list(map(len, ages)))
    of_own = {
        "habit": [(0.5 ** (each / 90)).sum() for each in ages],
        "recent_habit": [(0.5 ** (each / 20)).sum() for each in ages],
        "days_taken": days,
        "days_since": since,
        "overdue": (since + 1) * (days - 1) / np.array([np.ptp(each) + 1 for each in ages]),
        "amount": amounts,
    }
    found |= {name: (offered[:, None] == has) @ np.array(values) for name, values in of_own.items()}
    return found | {
        "user_items": len(has),
        "user_popularity": np.sqrt(popularity[has]).mean(),
        "user_idle_days": since.min(),
        "user_repeat_share": (days > 1).mean(),
    }


def test_each_feature_is_what_dense_arrays_give():
    fitted, rng = fit(planted(), ring(), model__topics=6), np.random.default_rng(0)
    model, facts = (
        fitted.topics.arrays,
        {"popularity": rng.dirichlet(np.ones(100)).astype(np.float32)},
    )
    gains = dense_phi(fitted)[:, fitted.items] - model.floor[:, None]
    (graph, by_graph), (shared, by_users) = random_neighbours(rng), random_neighbours(rng)
    stats, rows = (
        ItemStats(ITEMS, ITEMS * 3, ITEMS >= 0, facts),
        ModelRows(ITEMS, fitted.rows, graph, shared),
    )
    candidates = CandidateList.of_cells(ListedCells.of(fitted.rows), stats, model, np.ones(6, bool))
    ranking = Ranking(Mix(10, 0.3, 0.5, True, 0.0, shortlist=30), last_day=100)
    recommender = Recommender(model, np.ones(6, bool), 1e9, candidates, ranking)
    for _ in range(20):
        has, amounts = np.sort(rng.permutation(100)[:5]), rng.uniform(0.5, 3, 5)
        days = [np.sort(rng.permutation(100)[:count]) for count in rng.integers(1, 4, 5)]
        known = histories(np.zeros(5, int), has, amounts, 1)
        timed = PairDays(np.array(list(map(len, days))), np.concatenate(days).astype(np.int32))
        found = recommender.recommend(UserHistories.of_liked(known, timed), rows, features=True)
        by_topic = (profiles(known, fitted.rows, model, 1e9)[0] @ gains).clip(0)
        offered, ages = found.shortlists[0, :35], [100 - each for each in days]
        expected = plain_features(has, amounts, ages, offered, by_topic, by_graph, by_users, stats)
        assert set(offered[30:]) == set(has)
        for name, values in zip((*FEATURES, *facts), found.features[0, :, :35], strict=True):
            np.testing.assert_allclose(values, expected[name], rtol=2e-3, atol=1e-6, err_msg=name)
