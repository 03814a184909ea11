import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln

from helpers import ROOT, dense_phi, fit, planted, ring
from urnlda import SettingsError
from urnlda.corpus.tokens import Sizes
from urnlda.dataflow.threads import Threads
from urnlda.graph.matching import Edges
from urnlda.kernels import cells
from urnlda.settings import TrainingSettings, resolve
from urnlda.training.in_memory import MemoryLog, Tokens, fit_in_memory
from urnlda.training.plan import make_plan
from urnlda.training.sweep_settings import SweepSettings

pairs = st.dictionaries(
    st.tuples(st.integers(0, 5), st.integers(0, 7)), st.integers(1, 9), min_size=1
)
edges = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.floats(1e-3, 1e3)), min_size=1)


def test_planted_topics_are_recovered():
    phi = dense_phi(fit(planted(), model__topics=4, model__alpha_sum=1, training__sweeps=100))
    mass = phi.reshape(4, 4, 25).sum(axis=2)
    assert sorted(mass.argmax(axis=1)) == [0, 1, 2, 3]
    assert mass.max(axis=1).min() > 0.95


def test_the_graph_places_an_item_that_the_log_cannot():
    log = planted()
    # Item 100's one user has nothing else, and the graph likens it to topic 0's items.
    lonely = Tokens(
        *(np.append(each, value) for each, value in zip(log, (999, 100, 1), strict=True))
    )
    links = Edges(np.zeros(2, int), np.array([100, 100]), np.array([0, 1]), np.ones(2))

    def share_with_its_neighbours(strength):
        phi = dense_phi(fit(lonely, links, model__topics=4, graph__strength=strength))
        return phi[phi[:, 0].argmax(), 100] / phi[:, 100].sum()

    assert share_with_its_neighbours(0) < 0.45
    assert share_with_its_neighbours(3) > 0.85


@given(pairs, edges, st.integers(1, 40), st.integers(1, 4))
def test_counts_are_conserved_and_topics_sum_to_one(log, graph, topics, blocks):
    tokens = Tokens(*np.array([(*pair, count) for pair, count in log.items()]).T)
    src, dst, weight = np.array(graph).T
    links = Edges(np.zeros(len(src), int), src.astype(int), dst.astype(int), weight)
    settings = resolve({"model.topics": topics, "training": {"sweeps": 6, "blocks": blocks}})
    fitted = fit_in_memory(tokens, links, settings)
    with MemoryLog(tokens, links, blocks=blocks).trainer(SweepSettings.of(settings)) as trainer:
        trainer.train(lambda *_: None)
    counts = cells.join([each.cells for each in trainer.sweeper.counts])
    by_item = np.bincount(cells.items_of(counts.keys), counts.values)
    np.testing.assert_equal(by_item, np.bincount(tokens.items, tokens.counts)[fitted.items])
    np.testing.assert_allclose(dense_phi(fitted).sum(axis=1), 1, rtol=1e-6)
    assert fitted.topics.share.sum() == pytest.approx(1)


def test_a_short_run_on_a_large_log_gets_past_the_best_seller_list():
    log = planted(topics=10, items_each=40, users=30_000, length=20)
    phi = dense_phi(fit(log, model__topics=10, training__sweeps=10))
    # A tenth, for a topic that is no more than the items' popularity.
    assert phi.reshape(10, 10, 40).sum(axis=2).max(axis=1).mean() > 0.3


def test_an_item_in_every_basket_leaves_the_blocks_even():
    users = np.arange(100_000)
    items = np.concatenate([0 * users, 1 + users % 5000])
    log = Tokens(np.tile(users, 2), items, np.repeat([9, 1], len(users)))
    settings = resolve({"model.topics": 100, "training": {"sweeps": 2, "threads": 4}})
    held = MemoryLog(log, None, settings.training.threads)
    with held.trainer(SweepSettings.of(settings)) as trainer:
        trainer.train(lambda *_: None)
    tokens = (len(block.rows) for block in held.user_blocks(4))
    for sizes in (tokens, (len(each.cells.keys) for each in trainer.sweeper.counts)):
        np.testing.assert_allclose((work := np.array(list(sizes))) / work.sum(), 0.25, atol=0.02)


@pytest.mark.parametrize("topics", [40, 120])  # The users start grouped, and not.
def test_blocks_threads_and_row_order_change_nothing(topics):
    log, links = planted(users=9000, length=20), ring()
    order = np.random.default_rng(0).permutation(len(log.users))
    common = {"model__topics": topics, "training__sweeps": 12}
    one = fit(log, links, training__blocks=1, training__threads=1, **common)
    shuffled = Tokens(*(each[order] for each in log)), Edges(*(each[::-1] for each in links))
    np.testing.assert_equal(fit(*shuffled, training__blocks=7, training__threads=3, **common), one)
    assert not np.array_equal(
        dense_phi(fit(log, links, training__seed=1, **common)), dense_phi(one)
    )


@pytest.mark.parametrize(
    ("items", "edges", "training", "is_partial"),
    [
        (100_000, 0, {}, False),
        (30_000_000, 0, {}, True),
        (100_000, 10**8, {}, True),
        (30_000_000, 0, {"exchange": "broadcast"}, False),
        (30_000_000, 0, {"engine": "local"}, False),
    ],
)
def test_partial_views_are_chosen_by_size(items, edges, training, is_partial):
    sizes = Sizes(np.array([5]), np.array([items]))
    assert (
        make_plan(TrainingSettings(**training), 50, sizes, Threads(2), edges).is_partial
        == is_partial
    )


def test_a_dense_graph_is_cut_into_blocks_that_fit_a_record():
    sizes = Sizes(np.array([5]), np.array([1_000_000]))
    bounds = make_plan(
        TrainingSettings(), 50, sizes, Threads(2), edges=500 * sizes.total_items
    ).bounds
    assert np.diff(bounds).max() * 500 <= 5_000_000


def test_the_log_likelihood_is_that_of_the_collapsed_model():
    log = planted()
    fitted = fit(log, model__topics=1, training__sweeps=1)
    counts, beta = np.bincount(log.items)[fitted.items], 0.01
    smoothing = beta * len(counts)
    exact = (gammaln(counts + beta) - gammaln(beta)).sum()
    exact += gammaln(smoothing) - gammaln(counts.sum() + smoothing)
    assert fitted.fit.trace[0][1] == pytest.approx(exact / counts.sum(), rel=1e-6)


def test_a_plain_processor_with_bounds_checks_gives_the_same_model():
    script = (
        "import hashlib; from helpers import *\n"
        "fitted = fit(planted(users=2000), ring(), model__topics=60, training__sweeps=30)\n"
        "from urnlda.kernels.fold_in import Histories, profiles\n"
        "user = Histories(np.array([0, 100]), np.arange(100), np.ones(100))\n"
        "print(profiles(user, fitted.rows, fitted.topics.arrays, 1e9).tolist())\n"
        "print(hashlib.sha256(dense_phi(fitted)).hexdigest(), fitted.fit.trace)"
    )
    command, options = [sys.executable, "-c", script], {"cwd": ROOT / "tests", "text": True}
    plain = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    assert subprocess.check_output(command, env=plain, **options) == subprocess.check_output(
        command, **options
    )


def test_a_hub_may_borrow_from_and_lend_to_a_million_items():
    items = np.arange(10**6)
    ends = np.stack([items, 0 * items])
    links = Edges(np.zeros(2 * 10**6, int), ends.ravel(), ends[::-1].ravel(), np.ones(2 * 10**6))
    log = Tokens(items // 10, items, np.ones_like(items))
    fitted = fit(log, links, model__topics=2, training__sweeps=2)
    np.testing.assert_allclose(dense_phi(fitted).sum(axis=1), 1, rtol=1e-6)


def test_a_short_run_publishes_no_cell_that_it_saw_only_once_but_an_items_best():
    fitted = fit(planted(), model__topics=30, training__sweeps=10)
    is_alone = np.repeat(np.diff(fitted.rows.starts) == 1, np.diff(fitted.rows.starts))
    assert fitted.rows.counts[~is_alone].min() == pytest.approx(2 / 5)


def test_a_block_past_the_limit_is_refused():
    sizes = Sizes(np.array([1000]), np.array([100_001]))
    with pytest.raises(SettingsError, match=r"limit of 100,000,000 per block\. Raise --blocks"):
        make_plan(TrainingSettings(blocks=1), 50, sizes, Threads(1))
