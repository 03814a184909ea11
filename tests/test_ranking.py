"""The learnt ranking, repeats, reasons and similar items."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import urnlda
from helpers import table
from urnlda.kernels.features import FEATURES
from urnlda.kernels.forest import DEPTH, sum_trees
from urnlda.recommend.ranking import learning
from urnlda.recommend.ranking.boosting import Examples, learn_forest
from urnlda.stored.ranker import Ranker, Trees


def log_odds(forest, features):
    sums = np.empty(len(features) + 16, np.float32)
    sum_trees(forest, np.pad(features.T, ((0, 0), (0, 16))).ravel(), 0, len(features), sums)
    return sums[: len(features)]


def examples(seed, effect):
    rng = np.random.default_rng(seed)
    features = rng.random((30_000, 3), np.float32)
    features[:, 1] = features[:, 1] > 0.9
    truth = effect * (np.sin(5 * features[:, 0]) + features[:, 1] * features[:, 2]) - 3
    return features, rng.logistic(size=len(truth)) < truth


@pytest.mark.parametrize("effect", [0, 2])
def test_the_trees_predict_as_well_as_scikit_learns_on_signal_and_on_noise(effect):
    (features, is_taken), (new, is_new_taken) = examples(0, effect), examples(1, effect)
    ours = log_odds(learn_forest(Examples(features, is_taken, 1), ["a", "b", "c"]), new)
    learner = HistGradientBoostingClassifier(max_iter=60, max_depth=DEPTH, early_stopping=False)
    theirs = learner.fit(features, is_taken).decision_function(new)
    losses = [
        np.logaddexp(0, np.where(is_new_taken, -each, each)).mean() for each in (ours, theirs)
    ]
    assert losses[0] < 1.01 * losses[1]


def test_more_of_a_sources_score_never_lowers_the_log_odds():
    features, is_taken = examples(0, 2)
    forest = learn_forest(Examples(features, is_taken, 1), ["topic", "b", "c"])
    more = features + np.float32([0.2, 0, 0])
    assert (log_odds(forest, more) - log_odds(forest, features)).min() > -1e-5
    free = learn_forest(Examples(features, is_taken, 1), ["a", "b", "c"])
    assert (log_odds(free, more) - log_odds(free, features)).min() < -1


def test_a_log_with_times_is_ranked_as_learnt_from_its_newest_days(timed):
    ranking = timed.run.manifest["ranking"]
    assert (ranking["method"], ranking["split"]) == ("learnt", "time")
    for trial in ranking["recall_at_20"].values():
        assert trial["learnt"] > trial["fixed"]


def test_one_list_leads_with_the_habit_and_holds_new_items_too(timed):
    habits = timed.events.groupby("user_id").item_id.agg(lambda items: items.mode()[0])
    offers = timed.run.recommendations
    assert (
        offers.query("rank == 1").set_index("user_id").item_id.sort_index() == habits
    ).mean() > 0.9
    assert (offers.source != "repeat").mean() > 0.5


def test_a_reason_is_one_of_the_users_own_items(timed, run, shop):
    for offers, events in (
        (timed.run.recommendations, timed.events),
        (run.recommendations, shop.events),
    ):
        had = pd.MultiIndex.from_frame(events[["user_id", "item_id"]])
        is_own, has_reason = (
            pd.MultiIndex.from_frame(offers[["user_id", name]]).isin(had)
            for name in ("item_id", "because_item_id")
        )
        assert (is_own == (offers.source == "repeat")).all()
        assert (has_reason == (offers.source != "popular")).all()
        assert (offers.because_item_id == offers.item_id)[is_own].all()


def test_load_and_score_equal_the_table_given_the_same_timestamps(timed, tmp_path):
    model, offers = urnlda.load(timed.run), table(timed.run, "recommendations")
    for user, own in timed.events.query("user_id < 60").groupby("user_id"):
        found = model.recommend(own.item_id, timestamps=own.timestamp)
        rows = offers[offers.user_id == user].sort_values("rank")
        assert [each[:3] for each in found] == list(
            zip(rows.item_id, rows.score, rows.source, strict=True)
        )
        assert not {
            each.item_id for each in model.recommend(own.item_id, allow_repeats=False)
        } & set(own.item_id)
    scored = urnlda.score(timed.events, timed.run, output=tmp_path)
    pd.testing.assert_frame_equal(table(scored, "recommendations"), offers, check_exact=True)


@pytest.mark.parametrize(
    ("users", "settings", "reason"),
    [(30, {}, "too small"), (700, {"recommend.graph_weight": 0.3}, "they were given")],
)
def test_fixed_weights_are_used_and_owned_up_to(timed, tmp_path, users, settings, reason):
    events, quick = timed.events.query("user_id < @users"), {"training.sweeps": 10}
    run = urnlda.train(events, output=tmp_path, settings=quick | settings)
    assert run.manifest["ranking"]["method"] == "fixed"
    assert reason in run.manifest["ranking"]["reason"]


def test_trees_that_would_read_past_their_inputs_are_refused(timed, tmp_path):
    path = shutil.copytree(timed.run.path, tmp_path / "run") / "_model/model.json"
    stored = json.loads(path.read_text())
    stored["ranker"]["new"]["features"][0] = 99
    path.write_text(json.dumps(stored))
    with pytest.raises(urnlda.ModelError, match="damaged"):
        urnlda.load(tmp_path / "run")


def test_similar_items_keep_to_the_aisle_though_everyone_buys_bananas(timed):
    similar = timed.run.similar_items.query("item_id < 150 and rank <= 10")
    assert similar.item_id.nunique() == 150
    assert (similar.item_id // 25 == similar.similar_item_id // 25).mean() > 0.98
    assert 150 not in set(similar.similar_item_id)


def test_a_new_item_has_similar_ones_and_load_gives_the_tables(run):
    model, similar = urnlda.load(run), run.similar_items.sort_values("rank")
    for item, rows in similar.groupby("item_id"):
        assert model.similar(item) == list(zip(rows.similar_item_id, rows.score, strict=True))
        assert item not in set(rows.similar_item_id)
    assert {each.item_id for each in model.similar("500", count=2)} == {0, 1}
    assert model.similar("unknown") == []


def test_a_few_users_who_only_buy_again_are_ranked_by_habit(tmp_path):
    rng = np.random.default_rng(0)
    own, user = rng.random((80, 200)).argsort()[:, :12], np.repeat(np.arange(80), 60)
    place = np.where(
        np.arange(len(user)) % 60 < 12, np.arange(len(user)) % 60, rng.integers(3, size=len(user))
    )
    days = np.where(place < 3, rng.integers(120, size=len(user)), 0)
    rows = {
        "user_id": user,
        "item_id": own[user, place],
        "timestamp": np.datetime64("2024") + days.astype("m8[D]"),
    }
    settings = {"recommend": {"allow_repeats": True, "count": 3}, "training.sweeps": 10}
    offers = urnlda.train(pd.DataFrame(rows), output=tmp_path, settings=settings).recommendations
    assert (offers.item_id.to_numpy()[:, None] == own[offers.user_id, :3]).any(axis=1).mean() > 0.95


def test_a_model_reads_dates_in_the_order_that_it_was_trained_on_and_takes_nulls(timed, tmp_path):
    times = timed.events.timestamp.where(timed.events.index % 50 > 0)
    events = timed.events.assign(timestamp=times.dt.strftime("%d/%m/%Y"))
    run = urnlda.train(events, output=tmp_path, settings={**timed.settings, "model.topics": 6})
    model, offers = urnlda.load(run), run.recommendations.sort_values("rank")
    for user, own in events.query("user_id < 20").groupby("user_id"):
        found = model.recommend(own.item_id, timestamps=own.timestamp, allow_repeats=True)
        assert [each.score for each in found] == list(offers.score[offers.user_id == user])


def test_a_candidate_list_of_new_items_goes_by_the_fixed_mix(timed, tmp_path):
    edges = pd.DataFrame({"src": range(500, 506), "dst": range(0, 150, 25)})
    runs = (
        urnlda.train(
            timed.events, edges, output=tmp_path / name, settings={"model.topics": 6, **own}
        )
        for name, own in (("learnt", {}), ("fixed", {"recommend.graph_weight": 0.3}))
    )
    learnt, fixed = map(urnlda.load, runs)
    assert learnt.recommend([25]) != fixed.recommend([25])
    lists = [each.recommend([25], candidates=edges.src) for each in (learnt, fixed)]
    assert lists[0] == lists[1]


def test_trees_that_do_no_better_give_way_to_the_fixed_mix(timed, tmp_path, monkeypatch):
    def backwards(*arguments, learn=learning.learn_forest):
        forest = learn(*arguments)
        return forest._replace(leaves=-forest.leaves)

    monkeypatch.setattr(learning, "learn_forest", backwards)
    run = urnlda.train(
        timed.events, output=tmp_path / "a", settings={"model.topics": 6, "training.sweeps": 20}
    )
    ranking = run.manifest["ranking"]
    assert (ranking["method"], ranking["reason"]) == (
        "fixed",
        "the learnt ranking did no better on held-out users",
    )
    fixed = urnlda.score(
        timed.events, run, output=tmp_path / "b", settings={"recommend.graph_weight": 0.3}
    )
    pd.testing.assert_frame_equal(table(run, "recommendations"), table(fixed, "recommendations"))


def test_stored_trees_find_their_features_by_name_among_more_of_them():
    trees = Trees(features=[0, 1, 2] * 5, thresholds=[0.0] * 15, leaves=[0.0] * 16)
    ranker = Ranker(
        inputs=["habit", "popularity", "graph"],
        last_day=None,
        new=trees,
        repeats=trees,
        without_repeats=True,
        with_repeats=True,
    )
    rows = [FEATURES.index("habit"), len(FEATURES), FEATURES.index("graph")]
    assert ranker.forests.new.features.tolist() == [rows * 5]
