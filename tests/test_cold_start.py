"""The start from clusters, the job's own number of sweeps, and the graph's trial."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import urnlda
from helpers import fit, noise, planted, ring
from urnlda.dataflow.files import LocalFiles
from urnlda.settings import TrainingSettings
from urnlda.training import cold_start, graph_trial, memory, resumable
from urnlda.training.checkpoints import Checkpoints
from urnlda.training.clusters import cluster_users
from urnlda.training.in_memory import Tokens
from urnlda.training.plan import Plan

QUICK = {"model.topics": 8, "recommend.count": 0}


def baskets(sizes, seed):
    """Each user takes 12 of the 30 items of one interest, which has so many users."""
    rng, interest = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    items = rng.random((len(interest), 30)).argsort(axis=1)[:, :12] + 30 * interest[:, None]
    users = np.repeat(np.arange(len(interest)), 12)
    return interest, sparse.csr_array((np.ones(len(users)), (users, items.ravel())))


@pytest.mark.parametrize("seed", range(3))
def test_a_small_interest_gets_a_cluster_beside_one_a_hundred_times_its_size(seed):
    interest, has = baskets([3000, 1000, 100, 30], seed)
    counts = pd.crosstab(cluster_users(has, 8, seed), interest)
    assert (counts.max(axis=1) / counts.sum(axis=1)).min() > 0.95
    assert set(counts.idxmax(axis=1)) == {0, 1, 2, 3}


@pytest.mark.parametrize(("users", "items"), [(1, 1), (3, 2), (2, 50), (200, 1)])
def test_a_log_may_have_fewer_users_or_items_than_clusters(users, items):
    clusters = cluster_users(sparse.csr_array(np.ones((users, items))), 20, 0)
    assert clusters.shape == (users,)
    assert len(set(clusters)) == 1


def test_noise_is_spread_over_all_clusters():
    events = noise(items=300)
    has = sparse.csr_array((np.ones(len(events)), (events.user_id, events.item_id)))
    assert np.bincount(cluster_users(has, 10, 0), minlength=10).min() > has.shape[0] / 30


def events_of(log):
    return pd.DataFrame({"user_id": log.users, "item_id": log.items})


def test_a_large_log_gets_fewer_sweeps_than_a_small_one_unless_they_are_given(tmp_path):
    def sweeps(users, **settings):
        log = events_of(planted(8, users=users, length=20))
        settings = QUICK | {"training": settings}
        run = urnlda.train(
            log, output=tmp_path / f"{users}{len(settings['training'])}", settings=settings
        )
        return run.manifest["metrics"]["sweeps"]

    assert sweeps(300) == 300
    assert 40 <= sweeps(30_000) < 100
    assert sweeps(300, sweeps=5) == 5


SPARSE = events_of(planted(8, 150, users=700, length=14))


def edges_of(names):
    links = ring(8, 150)
    return pd.DataFrame({"src": names[links.src], "dst": names[links.dst]})


def test_a_graph_is_used_only_while_it_helps_and_an_unchanged_one_is_not_tried_again(
    tmp_path, monkeypatch
):
    def night(edges, run_id, **settings):
        trials.reset_mock()
        settings = QUICK | {"gate.enabled": False, "graph": settings}
        run = urnlda.train(
            SPARSE, edges, output=tmp_path, run_id=run_id, warm_start="latest", settings=settings
        )
        return run.manifest["metrics"]["graph_strength"], trials.called

    trials = mock.Mock(wraps=graph_trial.Trials)
    monkeypatch.setattr(graph_trial, "Trials", trials)
    true, shuffled = map(edges_of, (np.arange(1200), np.random.default_rng(0).permutation(1200)))
    strength, _ = night(true, "a")
    assert strength > 0
    assert night(true, "b") == (strength, False)
    assert night(shuffled, "c")[0] < strength
    assert night(shuffled, "d", strength=2) == (None, False)


def test_a_catalogue_gives_a_graph_unless_edges_is_none(tmp_path):
    items = pd.DataFrame(
        {"item_id": range(1200), "genre": [f"kind{n // 150}" for n in range(1200)]}
    )
    made, none = (
        urnlda.train(SPARSE, edges, items, output=tmp_path / str(edges), settings=QUICK).manifest
        for edges in (None, "none")
    )
    assert made["edges"]["made_from"] == ["genre"]
    assert "edges" not in made["inputs"]
    assert "edges" not in none
    assert made["metrics"]["held_out"]["gain"] > none["metrics"]["held_out"]["gain"]


def test_a_catalogue_of_other_items_or_of_ids_alone_gives_none(tmp_path):
    bare = pd.DataFrame({"item_id": range(1200)})
    for at, items in enumerate((bare, bare.assign(item_id=bare.item_id + 5000, genre="a"))):
        run = urnlda.train(SPARSE, None, items, output=tmp_path / str(at), settings=QUICK)
        assert "edges" not in run.manifest


def thin_log(interests=100):
    """Each user has 8 of an interest's 12 items, and 6 items that nobody else has."""
    rng, users = np.random.default_rng(0), np.arange(20 * interests)
    shared = rng.random((len(users), 12)).argsort(axis=1)[:, :8] + 12 * (users % interests)[:, None]
    own = 12 * interests + np.arange(6 * len(users)).reshape(-1, 6)
    return Tokens(np.repeat(users, 14), np.hstack([shared, own]).ravel(), np.ones(28_000, int))


def test_the_prior_does_not_outweigh_the_topics_of_a_thin_log_unless_it_is_given():
    usual = fit(thin_log(), model__topics=400, training__sweeps=8).fit.beta
    assert usual * 13_200 == pytest.approx(0.2 * 28_000 / 400)
    assert fit(thin_log(), model__topics=400, model__beta=0.01, training__sweeps=8).fit.beta == 0.01
    assert fit(planted(), model__topics=4, training__sweeps=8).fit.beta == 0.01


def test_a_long_tail_gives_its_place_in_the_sample_to_more_users_and_then_follows_them(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(cold_start, "MOST_ITEMS", 20)
    events = events_of(planted(users=2000))
    of_commonest = events.item_id.value_counts()[:20].sum()
    settings = QUICK | {"model.topics": 4, "training.sample_tokens": int(of_commonest) // 2}
    with mock.patch.object(cold_start, "Trials", wraps=cold_start.Trials) as trials:
        run = urnlda.train(events, output=tmp_path, settings=settings)
    sample = trials.call_args.args[0].pairs
    assert set(sample.items) == set(range(20))
    assert sample.users.max() == pytest.approx(1000, rel=0.1)
    listed = run.topic_items.sort_values("probability").groupby("item_id").topic_id.last()
    assert len(listed) == 100
    assert listed.groupby(listed.index // 25).nunique().tolist() == [1] * 4
    assert listed.nunique() == 4


def test_only_a_cold_start_counts_its_sample_in_the_memory_estimate(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_BYTES_PER_SAMPLED", memory.GIB / 10_000)
    events = events_of(planted(users=2000))
    settings = QUICK | {"model.topics": 800, "training.sample_tokens": 5000}
    with mock.patch.object(resumable, "require_memory") as required:
        urnlda.train(events, output=tmp_path, run_id="a", settings=settings)
        urnlda.train(events, output=tmp_path, run_id="b", warm_start="latest", settings=settings)
    cold, warm = (call.args[-1].needs.driver / memory.GIB for call in required.call_args_list)
    assert cold == pytest.approx(2 + memory._BARE_PYTHON / memory.GIB, rel=0.1)
    assert warm < 1.5


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_a_large_log_has_checkpoints_within_its_few_sweeps(tmp_path, engine):
    def interval(tokens, **settings):
        training = TrainingSettings(engine=engine, **settings)
        plan = Plan(1, 1, np.arange(2), is_partial=True, table_bytes=1)
        return Checkpoints(LocalFiles(), str(tmp_path), plan, training, "", None).interval(tokens)

    assert [interval(millions * 10**6) for millions in (20, 50, 100, 1000)] == [40, 20, 10, 10]
    assert interval(10**9, checkpoint_every=30) == 30
