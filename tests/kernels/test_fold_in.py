import numpy as np
import pytest

from helpers import dense_phi, fit, planted
from urnlda.kernels.fold_in import (
    ROUNDS,
    Histories,
    ItemRows,
    TopicArrays,
    fill_largest,
    histories,
    profiles,
)


@pytest.mark.parametrize(("topics", "cap"), [(7, 100.0), (7, 2.0), (70, 100.0)])
def test_fold_in_equals_dense_em_on_short_and_long_rows(topics, cap):
    fitted = fit(planted(), model__topics=topics, training__sweeps=20)
    rows, amounts = np.array([0, 3, 40, 77, 99]), np.array([1.0, 2.5, 0.25, 4.0, 1.0])
    phi, alpha = dense_phi(fitted)[:, fitted.items[rows]], fitted.fit.alpha
    theta, scaled = np.full(topics, 1 / topics), amounts * min(1, cap / amounts.sum())
    for _ in range(ROUNDS):
        theta = theta * (phi @ (scaled / (theta @ phi))) + alpha
        theta /= theta.sum()
    history = Histories(np.array([0, 5]), rows, amounts)
    found = profiles(history, fitted.rows, fitted.topics.arrays, cap)[0]
    np.testing.assert_allclose(found, theta, rtol=1e-4)


def test_with_many_topics_the_fading_ones_sit_out_and_weights_hardly_move():
    log = planted(topics=200, items_each=10, users=4000)
    fitted = fit(log, model__topics=400, model__beta=0.01, training__sweeps=30)
    some, row_of = log.users < 100, np.argsort(fitted.items)
    users = histories(log.users[some], row_of[log.items[some]], np.ones(some.sum()), 100)
    has, theta = np.zeros((100, 2000)), np.full((100, 400), 1 / 400)
    has[log.users[some], log.items[some]], phi = 1, dense_phi(fitted)
    for _ in range(ROUNDS):
        theta = theta * ((has / (theta @ phi)) @ phi.T) + fitted.fit.alpha
        theta /= theta.sum(axis=1, keepdims=True)
    found = profiles(users, fitted.rows, fitted.topics.arrays, 1e9)
    assert 1e-5 < abs(found - theta).max() < 0.003
    starts, rows, amounts = users
    alone = Histories(
        starts[7:9] - starts[7], *(each[starts[7] : starts[8]] for each in (rows, amounts))
    )
    np.testing.assert_equal(profiles(alone, fitted.rows, fitted.topics.arrays, 1e9)[0], found[7])


def test_ties_go_to_the_earlier_place():
    best = np.empty(3, np.int64)
    assert fill_largest(np.array([1.0, 3.0, 2.0, 3.0, 2.0]), best) == 3
    assert best.tolist() == [1, 3, 2]


@pytest.mark.parametrize("topics", [5, 40, 400])
def test_other_amounts_are_shared_among_the_topics_as_the_profile_shares_the_items(topics):
    rng, items, cap = np.random.default_rng(topics), 30, 12.0
    is_listed = rng.random((items, topics)) < rng.choice([0.03, 0.5], (items, 1))
    counts = (is_listed * rng.exponential(20, is_listed.shape)).astype(np.float32)
    starts = np.append(0, np.cumsum(is_listed.sum(axis=1)))
    rows = ItemRows(starts, np.nonzero(is_listed)[1].astype(np.int32), counts[is_listed])
    scale = 1 / (counts.sum(axis=0, dtype=float) + 1)
    model = TopicArrays(np.full(topics, 1 / topics), scale, 0.01 * scale, 0.01)
    users = Histories(np.array([0, 8, items]), np.arange(items), np.ones(items))
    recent = rng.random(items) * 1.5
    lasting, found = profiles(users, rows, model, cap), profiles(users, rows, model, cap, recent)
    for user, own in enumerate((slice(0, 8), slice(8, items))):
        joint = lasting[user] * (counts[own] + 0.01) * scale
        amounts = recent[own] * min(cap / recent[own].sum(), 1)
        wanted = amounts @ (joint / joint.sum(axis=1, keepdims=True)) + model.alpha
        np.testing.assert_allclose(found[user], wanted / wanted.sum(), rtol=1e-3)
