import numpy as np
import pytest
from scipy import stats

from helpers import assert_drawn_from
from urnlda.graph.matching import Edges
from urnlda.graph.neighbour_rates import item_block, neighbour_rates
from urnlda.kernels import cells
from urnlda.kernels.draws import stream
from urnlda.kernels.urn import WHOLE, NeighbourDraws, draw_balls, draw_from_neighbours

COUNTS = np.array([[16, 0, 0], [0, 6, 3], [1, 0, 0]])
TOTALS = COUNTS.sum(axis=1)


def sparse(dense):
    item, topic = dense.nonzero()
    return cells.Cells(item << 16 | topic, dense[item, topic])


def rates(*edges, smoothing="adaptive"):
    graph, src, dst = (np.array([edge[at] for edge in edges]) for at in range(3))
    weight = np.array([edge[3] for edge in edges], float)
    distinct = Edges(graph, src, dst, weight).distinct()
    return neighbour_rates(distinct, TOTALS, smoothing)


def test_an_item_borrows_by_the_two_step_draw():
    draws = item_block(0, 3, rates((0, 0, 1, 1.0), (0, 0, 2, 3.0))).draws
    drawn = [
        draw_from_neighbours(draws, sparse(COUNTS), 0.5, stream(0, sweep, 1))
        for sweep in range(8000)
    ]
    sizes = np.bincount([len(each) for each in drawn], minlength=20)
    assert_drawn_from(sizes, stats.poisson.pmf(np.arange(20), 0.5 * np.sqrt(16)))
    balls = np.concatenate(drawn)
    assert not cells.items_of(balls).any()
    assert_drawn_from(np.bincount(balls), 1.0 * COUNTS[1] + 3.0 * COUNTS[2])


def test_a_lender_of_many_edges_and_topics_serves_each_at_its_rate():
    rng = np.random.default_rng(0)
    counts, shares = rng.integers(1, 9, 300), rng.random(700).astype(np.float32) + 0.2
    draws = NeighbourDraws(0, np.array([0, 700]), np.arange(700, dtype=np.uint32), shares)
    balls = draw_from_neighbours(draws, sparse(counts[None]), 200.0, stream(0, 1, 1))
    assert_drawn_from(np.bincount(cells.items_of(balls)), shares.astype(float))
    assert_drawn_from(np.bincount(cells.topics_of(balls)), counts)


def test_no_ball_is_lost_when_more_than_the_mean_are_drawn():
    draws = item_block(0, 3, rates((0, 0, 1, 1.0))).draws
    drawn = [
        draw_from_neighbours(draws, sparse(COUNTS), 250.0, stream(0, sweep, 1))
        for sweep in range(400)
    ]
    assert np.mean([len(each) for each in drawn]) == pytest.approx(1000, abs=5)
    assert set(np.concatenate(drawn)) == {1, 2}


def test_of_repeated_edges_the_heaviest_counts():
    once = rates((0, 0, 1, 2.0), (0, 0, 2, 3.0))
    np.testing.assert_equal(
        rates((0, 0, 2, 3.0), (0, 0, 1, 2.0), (0, 0, 1, 0.5), (0, 0, 2, 3.0)), once
    )


def test_mixed_graphs_weigh_the_same_whatever_their_scale():
    mixed = rates((0, 0, 1, 1e9), (1, 0, 2, 1e-9), smoothing="fixed")
    np.testing.assert_allclose(mixed.rate[:2], [TOTALS[1] / 2, TOTALS[2] / 2])


def test_own_balls_are_poisson_and_borrowed_ones_are_added():
    items = 50_000
    counts = cells.Cells(np.arange(items) << 16, np.full(items, 3))
    borrowed = sparse(np.tile([2, 1], (items, 1)))
    balls = draw_balls(counts, borrowed, 0, np.ones(items, np.float32), stream(0, 1, 2))
    np.testing.assert_equal(balls.keys, borrowed.keys)
    own = balls.weights[::2].astype(int) - 2
    assert_drawn_from(np.bincount(own, minlength=30), stats.poisson.pmf(np.arange(30), 3))
    np.testing.assert_allclose(balls.kept[::2] / WHOLE, 1 - own / 3 / (own + 2), atol=1e-5)
    assert (balls.weights[1::2] == 1).all()
    assert (balls.kept[1::2] == WHOLE).all()
