"""Recent interests, and lists for items that go stale."""

import json

import numpy as np
import pandas as pd
import pytest

import urnlda
from feedback_logs import CHANGERS, EACH, KINDS, changed_taste, drifting, news
from helpers import homes_of, manifest_of, noise, table
from urnlda.cli import main
from urnlda.errors import InputError

SETTINGS = {"model.topics": KINDS, "training.sweeps": 60, "topics.themes": 3}
EVENTS = changed_taste()


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    settings = SETTINGS | {"topics.per_profile": 1}
    return urnlda.train(EVENTS, output=tmp_path_factory.mktemp("year"), settings=settings)


def leaders(profiles, weight):
    return profiles.loc[profiles.groupby("user_id")[weight].idxmax()].topic_id.to_numpy()


def test_weight_leads_with_the_old_kind_and_recent_weight_with_the_new(year):
    homes, users, profiles = np.array(homes_of(year, EACH)), np.arange(600), year.user_topics
    assert (leaders(profiles, "weight") == homes[users % KINDS]).all()
    is_right = leaders(profiles, "recent_weight") == homes[(users + (users < CHANGERS)) % KINDS]
    assert is_right[:CHANGERS].mean() > 0.97
    assert is_right[CHANGERS:].all()


def test_only_a_topic_that_leads_recently_gets_a_further_row(year):
    further = year.user_topics.query("rank > 1")
    assert set(further["rank"]) == {2}
    assert further.user_id.max() < CHANGERS


def test_last_seen_is_the_users_last_day_in_the_topic(year):
    topics = np.array(homes_of(year, EACH))[EVENTS.item_id // EACH]
    last = EVENTS.groupby(["user_id", topics]).timestamp.max().dt.date
    found = year.user_topics.set_index(["user_id", "topic_id"]).last_seen
    assert found.tolist() == last[found.index].tolist()


def test_score_and_load_give_the_runs_recent_weights(year, tmp_path):
    scored = urnlda.score(EVENTS.query("user_id < 20"), year, output=tmp_path)
    for name in ("user_topics", "user_themes"):
        pd.testing.assert_frame_equal(table(scored, name), table(year, name).query("user_id < 20"))
    model, own = urnlda.load(year), EVENTS.query("user_id == 3")
    for method, rows in ((model.profile, year.user_topics), (model.themes, year.user_themes)):
        rows = rows.query("user_id == 3").sort_values("recent_weight", ascending=False)
        found = method(own.item_id, timestamps=own.timestamp, recent=True)
        assert list(found) == rows.iloc[:, 1].tolist()
        assert list(found.values()) == pytest.approx(rows.recent_weight.tolist())
    with pytest.raises(InputError, match="timestamps"):
        model.profile(own.item_id, recent=True)


def test_a_long_half_life_gives_the_lasting_profile(year, tmp_path):
    settings = {"topics.recent_half_life_days": 1e9}
    found = urnlda.score(EVENTS, year, output=tmp_path, settings=settings).user_topics
    assert found.recent_weight.tolist() == pytest.approx(found.weight.tolist(), abs=1e-3)


def test_a_wrong_date_does_not_wipe_out_the_rest(year):
    model, items = urnlda.load(year), [0, 1, 2, 30]
    found = model.profile(items, timestamps=["2025-04-01"] * 3 + ["2099-01-01"], recent=True)
    assert next(iter(found)) == homes_of(year, EACH)[0]


def test_without_times_the_recent_columns_are_null(year, tmp_path):
    run = urnlda.score(EVENTS.drop(columns="timestamp"), year, output=tmp_path)
    assert run.user_topics[["recent_weight", "last_seen"]].isna().all(axis=None)
    assert run.user_themes.recent_weight.isna().all()


def test_a_user_with_no_time_or_no_known_item_has_one_profile(year, tmp_path):
    events = pd.DataFrame(
        {"user_id": [1, 2, 3], "item_id": [0, 999, 0], "timestamp": [None, *["2025-01-01"] * 2]}
    )
    found = table(urnlda.score(events, year, output=tmp_path), "user_topics")
    assert found.recent_weight.tolist() == pytest.approx(found.weight.tolist(), abs=1e-3)
    assert found.last_seen.isna().tolist() == [True, True, False]


def test_rows_follow_recent_interests_where_those_foresee_more(tmp_path):
    events = drifting()
    run = urnlda.train(events, output=tmp_path, settings=SETTINGS | {"recommend.rows": 1})
    assert manifest_of(run)["ranking"]["recent_rows"]["is_won"]
    first = table(run, "recommendation_rows").groupby("user_id").topic_id.first()
    assert (first == leaders(run.user_topics, "recent_weight")).mean() > 0.95
    assert (first == leaders(run.user_topics, "weight")).mean() < 0.5
    own = events.query("user_id == 0")
    assert urnlda.load(run).rows(own.item_id, timestamps=own.timestamp)[0].topic_id == first[0]


def test_on_noise_neither_recent_rows_nor_best_sellers_win(tmp_path):
    ranking = manifest_of(urnlda.train(noise(), output=tmp_path, settings=SETTINGS))["ranking"]
    assert not any(
        each["is_won"] for each in (ranking["recent_rows"], *ranking["best_sellers"].values())
    )


def test_lists_stay_personal_where_tastes_last(year):
    assert manifest_of(year)["ranking"]["method"] != "best_sellers"


@pytest.mark.parametrize("users", [36, 150])
def test_where_items_go_stale_the_lists_are_no_worse_than_best_sellers(users, tmp_path, capsys):
    news(users).to_parquet(tmp_path / "log.parquet")
    words = [
        "--cut",
        "2024-06-28",
        "--days",
        "1",
        "--topics",
        "6",
        "--sweeps",
        "30",
        "--engine",
        "local",
    ]
    assert main(["backtest", f"--events={tmp_path}/log.parquet", *words]) == 0
    found = json.loads(capsys.readouterr().out)["new_items"]
    assert found["urnlda"]["recall_at_20"] >= found["best_sellers"]["recall_at_20"] > 0.05


def test_best_sellers_hold_in_score_and_load_and_on_a_warm_night(tmp_path):
    events, options = news(), {"output": tmp_path / "out", "settings": SETTINGS}
    urnlda.train(events[events.timestamp < "2024-06-29"], run_id="a", **options)
    run = urnlda.train(events, run_id="b", warm_start="latest", **options)
    ranking, lists = manifest_of(run)["ranking"], run.recommendations
    assert (ranking["method"], ranking["tested_in_run_id"]) == ("best_sellers", "a")
    assert (lists.item_id // 15).median() >= 55
    assert lists.merge(events).empty
    scored = urnlda.score(events, run, output=tmp_path / "scores")
    pd.testing.assert_frame_equal(*(table(each, "recommendations") for each in (scored, run)))
    loaded = urnlda.load(run).recommend(events.query("user_id == 0").item_id)
    assert [each.item_id for each in loaded] == lists.query("user_id == 0").item_id.tolist()
