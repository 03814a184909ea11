import itertools
import math
import tomllib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import planted, ring
from urnlda.corpus.numbered import user_block
from urnlda.evaluation import coherence
from urnlda.evaluation.withheld import Measures
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.kernels.shared_users import shared_users
from urnlda.model.top_lists import ListedCells, heads, ranked, top_lists
from urnlda.settings import resolve
from urnlda.stored.summary import Summary
from urnlda.topics.flags import diagnose
from urnlda.tuning.search import SettingsSearch, search_settings
from urnlda.tuning.validation import Scores, Validation


def count_shared(users, items, top):
    return shared_users(user_block(users, items, 1 + items % 2), top)


def test_coherence_follows_its_definitions():
    has = np.random.default_rng(0).random((40, 20)) < 0.3
    top = np.arange(20)[None, ::-1]
    shared = count_shared(*has.nonzero(), top)
    umass, npmi = 0, []
    for earlier, later in itertools.combinations(has.T[::-1], 2):
        both = (earlier & later).mean()
        umass += math.log(((earlier & later).sum() + 1) / earlier.sum())
        npmi.append(
            math.log(both / earlier.mean() / later.mean()) / -math.log(both) if both else -1
        )
    assert coherence.umass(shared, top)[0] == pytest.approx(umass)
    assert coherence.npmi(shared, top, 40)[0] == pytest.approx(np.mean(npmi))
    assert coherence.diversity(np.array([[1, 2, -1], [2, 3, 4]])) == 4 / 5


@pytest.mark.parametrize(
    ("gains", "flags"),
    [(0, [None, "duplicate", "junk", "spare"]), (9, [None, "duplicate", None, None])],
)
def test_noise_is_flagged_unless_it_predicts_withheld_pairs_however_small_it_is(gains, flags):
    # Topics 0 and 1 list items 0 and 1; topic 2's items have no user in common; 3 is tiny.
    topics = np.array([0, 1, 0, 1, 2, 2, 3], np.int32)
    rows = ItemRows(np.array([0, 2, 4, 5, 6, 7]), topics, np.ones(7, np.float32))
    lists = top_lists(
        ListedCells.of(rows), TopicArrays(np.ones(4), np.full(4, 0.5), np.zeros(4), 0.0), 100
    )
    shared = count_shared(np.array([0, 0, 1, 2, 3]), np.arange(5), heads(lists, 20))
    summary = Summary.model_construct(topic_ids=[10, 11, 12, 13], share=[0.5, 0.3, 0.19, 0.01])
    measures = Measures(shared, Counter(), np.array([[gains] * 4, [4] * 4]) * FIXED_POINT)
    found = diagnose(summary, lists, np.array([1, 1, 0.8, 0.2]), measures, 4).columns
    assert found["flag"] == flags
    assert found["nearest_topic_id"] == [11, 10, None, None]
    assert found["npmi"] == [1, 1, -1, None]


def bowl(settings):
    """Fit is best at 200 topics, strength 2 and beta 0.0025. Past 100 topics NPMI collapses."""
    model, strength = settings.model, max(settings.graph.strength, 0.1)
    misses = np.log([model.topics / 200, strength / 2, model.beta / 0.0025, model.alpha_sum / 5])
    return Scores(100 + 10 * (misses**2).sum(), 0.3 if model.topics <= 100 else 0.1, 0.9)


def test_the_search_finds_the_best_fit_and_the_best_readable_fit():
    search = SettingsSearch(bowl, resolve({"tune.trials": 80}), True, map)
    search.explore("fit")
    assert search.best("fit")[:4] == (2, 200, 0.0025, 5)
    assert search.best("readable")[:4] == (2, 100, 0.0025, 5)


def test_the_search_keeps_to_its_budget():
    for budget, most in (({"trials": 9}, 9), ({"minutes": 1e-9}, 2)):
        search = SettingsSearch(bowl, resolve({"tune": budget}), True, map)
        search.explore("readable")
        assert 2 <= len(search.trials) <= most


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_tuning_keeps_a_true_graph_and_drops_a_shuffled_one(is_shuffled):
    log, links = planted(items_each=200, users=400, length=8), ring(items_each=200)
    if is_shuffled:
        names = np.random.default_rng(0).permutation(800)
        links = links._replace(src=names[links.src], dst=names[links.dst])
    validation = Validation(log, np.random.default_rng(0).random(len(log.users)) < 0.2, links)
    settings = resolve(
        {"model": {"topics": 4, "alpha_sum": 1}, "tune": {"trials": 24, "sweeps": 100}}
    )
    tuned = search_settings(validation, settings)
    assert tuned.findings[0].startswith("The graph helped") != is_shuffled
    assert (tuned.settings.graph.strength >= 0.25) != is_shuffled
    assert resolve(tomllib.loads(tuned.as_toml())).shaping() == tuned.settings.shaping()


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 6)), min_size=1), st.integers(1, 4))
def test_each_topics_best_cells_come_by_falling_score_and_then_by_tie(cells, depth):
    topics, scores = np.array(cells).T
    ordered = sorted(range(len(cells)), key=lambda at: (topics[at], -scores[at], at))
    groups = itertools.groupby(ordered, topics.__getitem__)
    expected = [at for _, own in groups for at in list(own)[:depth]]
    assert ranked(topics, scores / 7, np.arange(len(cells)), depth).tolist() == expected
