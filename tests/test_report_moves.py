"""Which moves of a share the report takes to be real."""

import numpy as np
import pytest

from urnlda.report.moves import Series, compared_periods, moves_between_runs, recent_moves


def weeks(seed, rates):
    """Draw each topic's users in each week, who each bring a basket of about five tokens."""
    rng = np.random.default_rng(seed)
    users = rng.poisson(rates)
    return users + rng.negative_binomial(users.clip(1), 0.2) * (users > 0), users


def moved(tokens, users, ends_early=False):
    activity = tokens.sum(axis=0)
    series = Series(["a date"] * len(activity), activity, ends_early, tokens / activity, users)
    return recent_moves(series, compared_periods(series, "week"))


def test_noise_almost_never_moves():
    assert sum(bool(moved(*weeks(seed, np.full((50, 30), 40)))) for seed in range(200)) <= 10


def test_a_topic_that_doubles_rises_alone():
    rates = np.full((50, 30), 40)
    rates[7, -4:] = 80
    [(topic, (before, after))] = moved(*weeks(0, rates)).items()
    assert topic == 7
    assert after > 1.5 * before


@pytest.mark.parametrize(("last", "ends_early"), [(2, False), (2, True), (900, True)])
def test_a_partial_or_nearly_empty_week_makes_no_riser(last, ends_early):
    tokens, users = weeks(0, np.full((5, 30), 40))
    tokens[:, -1] = users[:, -1] = [last, 0, 0, 0, 0]
    assert moved(tokens, users, ends_early) == {}


@pytest.mark.parametrize(
    ("before", "after", "inherited", "moves"),
    [
        (0.0037, 0.0041, -0.0018, False),  # It split, and is as large as it was.
        (0.0037, 0.0019, -0.0018, False),  # It only split.
        (0.0020, 0.0050, 0.0030, False),  # It only absorbed another.
        (0.0020, 0.0040, 0.0060, False),  # It grew, by less than it absorbed.
        (0.0037, 0.0090, -0.0018, True),
        (0.0037, 0.0010, 0.0, True),
    ],
)
def test_a_move_between_runs_is_the_topics_own(before, after, inherited, moves):
    found = moves_between_runs(*np.array([[before], [after], [inherited], [500]]))
    assert found == ({0: (before, after)} if moves else {})
