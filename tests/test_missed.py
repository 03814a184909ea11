"""The search for interests that a fit has missed."""

import numpy as np

from helpers import dense_phi, fit, noise, planted
from urnlda.kernels.keys import owners
from urnlda.topics.auto.missed import with_missed_topics
from urnlda.training.in_memory import Tokens


def as_tokens(users, items):
    users, items = np.unique(np.stack([users, items]), axis=1)
    return Tokens(users, items, np.ones(len(users), np.int64))


def test_a_small_interest_that_the_topics_share_out_starts_a_topic():
    rng, log = np.random.default_rng(0), planted(users=3000, length=20)
    fans = np.repeat(rng.choice(3000, 60, replace=False), 5)
    log = as_tokens(np.append(log.users, fans), np.append(log.items, rng.integers(100, 108, 300)))
    fitted = fit(log, model__topics=4, training__sweeps=100)
    assert dense_phi(fitted)[:, 100:].sum(axis=1).max() < 0.1
    model = with_missed_topics(fitted, log, 10)
    assert len(model.arrays.alpha) == 5
    seeds = model.items[owners(model.rows.starts)[model.rows.topics == 4]]
    assert set(seeds) == set(range(100, 108))


def test_noise_and_a_whole_fit_start_none():
    events = noise(items=300)
    for log in (as_tokens(events.user_id, events.item_id), planted(users=3000, length=20)):
        fitted = fit(log, model__topics=4, training__sweeps=100)
        assert len(with_missed_topics(fitted, log, 10).arrays.alpha) == 4
