import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from helpers import assert_drawn_from
from urnlda.kernels.alias import alias_table, draw_alias
from urnlda.kernels.draws import derive, poisson, stream

KEY = stream(1, 2, 3)


@numba.njit
def poisson_draws(key, mean, count):
    return np.array([poisson(derive(key, i), mean) for i in range(count)])


@numba.njit
def alias_draws(key, table, count):
    return np.array([draw_alias(table, 0, len(table), derive(key, i)) for i in range(count)])


@pytest.mark.parametrize("mean", [0.03, 0.9, 1.0, 2.0, 7.5, 10.5, 32.0, 33.0, 800.0])
def test_poisson_draws_follow_their_distribution(mean):
    outcomes = np.arange(int(mean * 3) + 60)
    seen = np.bincount(poisson_draws(KEY, mean, 300_000), minlength=len(outcomes))
    assert_drawn_from(seen, stats.poisson.pmf(outcomes, mean))


def test_poisson_holds_past_two_to_the_31():
    draws = poisson_draws(KEY, 5e9, 20_000)
    assert stats.kstest((draws - 5e9) / np.sqrt(5e9), "norm").pvalue > 1e-3


def test_poisson_of_zero_is_zero():
    assert not poisson_draws(KEY, 0.0, 1000).any()


def test_alias_draws_follow_their_weights():
    weights = np.random.default_rng(0).gamma(0.3, size=50)
    weights[7] = 0
    seen = np.bincount(alias_draws(KEY, alias_table(weights), 500_000), minlength=50)
    assert_drawn_from(seen, weights)


@given(st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=80))
def test_an_alias_table_holds_each_outcomes_share(weights):
    table = alias_table(np.array(weights))
    stay = (table >> 16) / 65535
    shares = (stay + np.bincount(table & 0xFFFF, 1 - stay, len(table))) / len(table)
    np.testing.assert_allclose(shares, np.array(weights) / sum(weights), atol=1e-5)


def test_streams_differ_by_seed_sweep_and_purpose():
    assert len({stream(a, b, c) for a in range(3) for b in range(3) for c in range(3)}) == 27
