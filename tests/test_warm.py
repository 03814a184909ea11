import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import dense_phi, planted
from urnlda.kernels.fold_in import TopicArrays
from urnlda.model.top_lists import ListedCells, top_lists
from urnlda.settings import resolve
from urnlda.stored.earlier_models import EarlierModel
from urnlda.stored.reader import open_run, read_model
from urnlda.topics.initial_topics import count_warm_sweeps, warm_blend
from urnlda.topics.lineage import IdentifiedTopics, carry_ids, trace
from urnlda.training.in_memory import MemoryLog, Tokens, fit_in_memory
from urnlda.training.sweep_settings import SweepSettings
from urnlda.training.warm import Start


def trained(log, topics, last=None, seed=0, warm_sweeps=None):
    model = {"topics": topics, "alpha_sum": 1}
    training = {"sweeps": 200, "seed": seed, "warm_sweeps": warm_sweeps}
    settings = resolve({"model": model, "training": training})
    if not last:
        return fit_in_memory(log, None, settings)
    sweeps = SweepSettings.of(settings)._replace(sweeps=settings.training.sweeps_when_warm)
    start = Start(last.topics.arrays, has_challengers=True, blended=len(last.topics.share))
    return MemoryLog(log, None).fit(sweeps, last.as_model, start)


def aisles(fitted):
    """For each topic, the aisle of 25 items that it is about."""
    return (dense_phi(fitted).argmax(axis=1) // 25).tolist()


def test_a_warm_start_keeps_topics_in_place_with_a_fifth_of_the_sweeps():
    first = trained(planted(), 4)
    second = trained(planted(seed=1), 4, first, seed=1)
    assert (aisles(second), second.fit.sweeps) == (aisles(first), 40)
    np.testing.assert_allclose(dense_phi(second).sum(axis=1), 1, rtol=1e-6)


@pytest.mark.parametrize("topics", [3, 6])
def test_a_warm_start_may_change_the_number_of_topics(topics):
    found = aisles(trained(planted(), topics, trained(planted(), 4)))
    assert (len(found), len(set(found))) == (topics, min(topics, 4))


@pytest.mark.parametrize("sweeps", [24, 40])
def test_after_many_warm_starts_a_new_interest_gets_a_topic(sweeps):
    log, last = planted(users=1000), None
    for seed in range(10):
        last = trained(log, 6, last, seed)
    rng = np.random.default_rng(0)
    items = np.concatenate([100 + rng.choice(25, 8, replace=False) for _ in range(60)])
    new = np.repeat(np.arange(60), 8), items, np.ones_like(items)
    grown = Tokens(*map(np.append, log, new))
    assert dense_phi(trained(grown, 6, last, warm_sweeps=sweeps))[:, 100:].sum(axis=1).max() > 0.9


def lists(*topics):
    """Each topic lists its items, the first with the most weight."""
    cells = [
        (k, item, 1 + 0.01 / (at + 1))
        for k, its in enumerate(topics)
        for at, item in enumerate(its)
    ]
    k, items, counts = (np.array(column) for column in zip(*cells, strict=True))
    ones = np.ones(len(topics))
    return top_lists(ListedCells(k, items, counts), TopicArrays(ones, ones, 0 * ones, 0.0), 100)


def follow(now, before, next_id, *others):
    ids = carry_ids(now, [before, *others], {}, next_id, 0.5)
    return ids, trace(IdentifiedTopics(now, ids.tolist()), before, {}, 0.5)


def test_lineage_tells_kept_born_split_merged_and_retired():
    before = IdentifiedTopics(
        lists([0, 1], [2, 3, 4, 5, 6], [7, 8, 9], [10, 11], [12]), [3, 4, 5, 6, 7]
    )
    now = lists([20], [2, 3, 4], [5, 6], [7, 8, 9, 10, 11], [1, 0])
    ids, links = follow(now, before, 50)
    assert ids.tolist() == [50, 4, 51, 5, 3]
    assert {(link.change, link.topic_id, link.previous_topic_id) for link in links} == {
        ("kept", 3, 3),
        ("kept", 4, 4),
        ("kept", 5, 5),
        ("born", 50, None),
        ("split", 51, 4),
        ("merged", 5, 6),
        ("retired", None, 7),
    }


def test_comparing_topics_leaves_their_lists_as_they_were():
    now = lists([5, 1, 3])
    follow(now, IdentifiedTopics(lists([3, 5]), [0]), 1)
    np.testing.assert_equal(now, lists([5, 1, 3]))


def test_a_replacement_gives_its_new_topics_the_ids_that_they_had():
    before, replaced = IdentifiedTopics(lists([0]), [0]), IdentifiedTopics(lists([0], [1]), [0, 9])
    assert follow(lists([1], [2], [0]), before, 10, replaced)[0].tolist() == [9, 10, 0]


topics = st.lists(st.sets(st.integers(0, 8), min_size=1), min_size=1, max_size=6)


@given(topics, topics)
def test_every_topic_of_both_runs_has_a_link_and_no_id_is_used_twice(now, before):
    old = list(range(len(before)))
    ids, links = follow(lists(*now), IdentifiedTopics(lists(*before), old), 100)
    assert len(set(ids)) == len(now)
    assert {link.topic_id for link in links} - {None} == set(ids)
    assert {link.previous_topic_id for link in links} - {None} == set(old)
    assert {link.topic_id for link in links if link.change == "kept"} == set(ids) & set(old)


@pytest.mark.parametrize(
    ("tokens", "growth", "given", "sweeps"),
    [
        (1e6, 1.01, {}, 80),
        (4e6, 1.0, {}, 40),
        (1e8, 1.01, {}, 16),
        (1e8, 1.08, {}, 59),
        (1e8, 0.5, {}, 80),
        (1e8, 1.01, {"model.topics": 5}, 80),
        (1e8, 1.01, {"training.sweeps": 400}, 80),
        (1e8, 1.01, {"training.warm_sweeps": 9}, 9),
    ],
)
def test_warm_sweeps_follow_the_logs_size_and_change(engine, run, tokens, growth, given, sweeps):
    start, before = earlier_model(engine, run, tokens)
    settings = resolve({"model.topics": len(start.summary.topic_ids)}, given)
    assert count_warm_sweeps(settings, (before * growth).astype(np.int64), start) == sweeps


@pytest.mark.parametrize(
    ("growth", "given", "is_alike", "blend"),
    [
        (1.0, {}, True, 0.98),
        (1.01, {}, True, 0.9),
        (1.05, {}, True, 0.8),
        (1.0, {}, False, 0.8),
        (1.0, {"training.warm_blend": 0.8}, True, 0.8),
    ],
)
def test_a_model_moves_less_where_the_log_has_hardly_changed(
    engine, run, growth, given, is_alike, blend
):
    start, before = earlier_model(engine, run, 1e6)
    start, now = start._replace(has_same_settings=is_alike), (before * growth).astype(np.int64)
    assert warm_blend(resolve(given), now, start) == pytest.approx(blend, abs=0.002)


def earlier_model(engine, run, tokens):
    stored = open_run(engine, run.path)
    model = read_model(engine, stored)
    before = np.full(stored.summary.items, tokens // stored.summary.items, np.int64)
    model = model._replace(catalogue=model.catalogue._replace(tokens=before))
    return EarlierModel(model, np.arange(len(before)), 1.0, "", False, False), before
