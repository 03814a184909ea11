"""Ratings and dislikes, and durations as weights."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import urnlda
from feedback_logs import EACH, KINDS, rated
from helpers import assert_same_tables, homes_of, manifest_of
from reading import read_log
from urnlda.errors import InputError, SettingsError
from urnlda.inputs.faults import Origin
from urnlda.inputs.ratings import count_ratings, middle_of_scale
from urnlda.inputs.weights import read_weights
from urnlda.settings import resolve
from urnlda.values.ids import TEXT

SETTINGS = {
    "model.topics": KINDS,
    "training.sweeps": 60,
    "recommend": {"rows": 2, "allow_repeats": True, "graph_weight": 0.3},
}
EVENTS = rated()
HATED = EVENTS.loc[EVENTS.rating < 3, ["user_id", "item_id"]]


def train(events, output, settings=None, **options):
    return urnlda.train(events, output=output, settings=SETTINGS | (settings or {}), **options)


@pytest.fixture(scope="module")
def stars(tmp_path_factory):
    return train(EVENTS, tmp_path_factory.mktemp("stars"))


def test_a_dislike_is_no_reason_and_is_never_offered(stars):
    lists = stars.recommendations
    assert lists.merge(HATED).empty
    assert stars.recommendation_rows.merge(HATED).empty
    reasons = lists[["user_id", "because_item_id"]].dropna().astype(int)
    assert len(reasons) > len(lists) / 2
    assert reasons.rename(columns={"because_item_id": "item_id"}).merge(HATED).empty


def test_the_liked_kind_leads_each_profile(stars):
    first = stars.user_topics.query("rank == 1")
    assert (first.topic_id == np.array(homes_of(stars, EACH))[first.user_id % KINDS]).all()


def test_dislikes_give_no_tokens_and_are_counted(stars):
    account = manifest_of(stars)["events"]
    assert account["rows_dropped"] == account["pairs_dropped"] == {"disliked": len(HATED)}
    assert account["tokens"] == account["rows_kept"] == len(EVENTS) - len(HATED)
    assert account["liked_from"] == 3


def test_an_event_type_of_minus_one_is_a_dislike_whatever_else_the_user_did(stars, tmp_path):
    plays = EVENTS.drop(columns="rating").assign(event="play", weight=1.0)
    events = pd.concat([plays, plays[EVENTS.rating < 3].assign(event="Thumb down", weight=np.nan)])
    run = train(events, tmp_path, {"events.types": {"play": 1, "thumb down": -1}})
    assert_same_tables(run, stars)
    assert manifest_of(run)["events"]["rows_dropped"] == {"disliked": 2 * len(HATED)}
    model, types = urnlda.load(run), ["play", "play", "thumb down"]
    assert model.profile([0, 30, 30], event_types=types) == model.profile([0])
    assert 1 not in [each.item_id for each in model.recommend([0, 1, 1], event_types=types)]


@pytest.mark.parametrize("types", [{"play": 1, "skip": -2}, {"play": 1, "skip": 0}, {"skip": -1}])
def test_types_need_one_to_keep_and_no_other_weight_below_zero(types):
    with pytest.raises(SettingsError, match="dislike"):
        resolve({"events.types": types})


def test_score_and_load_keep_the_models_scale(stars, tmp_path):
    own = EVENTS.query("user_id == 7")
    # Alone, these would make a scale on which four stars are a dislike.
    events = pd.concat([own, own.assign(user_id=8, rating=10)])
    scored = urnlda.score(events, stars, output=tmp_path).recommendations.query("user_id == 7")
    loaded = urnlda.load(stars).recommend(own.item_id, timestamps=own.timestamp, ratings=own.rating)
    wanted = stars.recommendations.query("user_id == 7").item_id.tolist()
    assert scored.item_id.tolist() == [each.item_id for each in loaded] == wanted


@pytest.mark.parametrize(
    ("ratings", "days", "is_liked"),
    [
        ([1, 5], [1, 2], True),
        ([5, 1], [1, 2], False),
        ([5, 1], [1, 1], False),
        ([1, 5], None, False),
        ([1, None], [1, 2], False),
        ([None, None], [1, 2], True),
        ([3, 3], None, True),
    ],
)
def test_the_newest_rating_decides(stars, ratings, days, is_liked):
    model, times = urnlda.load(stars), days and [f"2024-06-0{day}" for day in days]
    found = model.profile([0, 0], ratings=ratings, timestamps=times)
    assert found == model.profile([0] if is_liked else [])


def test_load_refuses_ratings_that_it_cannot_use(stars, run):
    for model, ratings in ((stars, ["good"]), (stars, [4, 5]), (run, [4])):
        with pytest.raises(InputError, match="rating"):
            urnlda.load(model).recommend([0], ratings=ratings)


def test_an_audience_with_buyers_leaves_out_those_who_disliked_the_item(stars, tmp_path):
    targets, settings = (
        pd.DataFrame({"audience_id": [1], "item_id": [0]}),
        {"audience.keep_buyers": True},
    )
    run = urnlda.audience(EVENTS, stars, targets, output=tmp_path, settings=settings)
    assert set(EVENTS.user_id) - set(run.audiences.user_id) == set(
        HATED.query("item_id == 0").user_id
    )


def test_the_first_night_that_reads_ratings_passes_the_gate_and_later_ones_keep_its_scale(tmp_path):
    before = train(EVENTS, tmp_path, run_id="0", settings={"events.rating_col": "none"})
    assert "liked_from" not in manifest_of(before)["events"]
    first = manifest_of(train(EVENTS, tmp_path, run_id="1", warm_start="latest"))
    assert (first["gate"]["outcome"], first["warm_start_run_id"]) == ("passed", "0")
    wider = EVENTS.replace({"rating": {5: 10}})
    assert manifest_of(train(wider, tmp_path, run_id="2"))["events"]["liked_from"] == 3
    with pytest.raises(InputError, match="--rating-col none"):
        train(EVENTS.drop(columns="rating"), tmp_path, run_id="3")
    given = manifest_of(train(EVENTS, tmp_path, {"events.liked_from": 2}, run_id="4"))
    assert given["events"]["rows_dropped"]["disliked"] == (EVENTS.rating == 1).sum()


def test_a_night_that_forgets_to_name_the_column_of_ratings_is_refused(tmp_path):
    events = EVENTS.rename(columns={"rating": "stars"})
    train(events, tmp_path, {"events.rating_col": "stars"}, run_id="0")
    with pytest.raises(InputError, match="--rating-col none"):
        train(events, tmp_path, run_id="1")


def test_a_rating_column_that_is_the_weight_is_no_rating(tmp_path):
    run = train(EVENTS, tmp_path, {"events.weight_col": "rating"})
    assert manifest_of(run)["events"]["rows_dropped"] == {}


def test_an_empty_rating_is_a_plain_event_and_a_word_is_dropped(tmp_path):
    texts = EVENTS.rating.astype(str).mask(EVENTS.rating == 4, "").mask(EVENTS.index == 0, "good")
    EVENTS.drop(columns="rating").assign(Stars=texts).to_csv(tmp_path / "log.csv", index=False)
    run = train(tmp_path / "log.csv", tmp_path / "out", {"events.rating_col": "stars"})
    dropped = manifest_of(run)["events"]["rows_dropped"]
    assert dropped == {"disliked": len(HATED), "unreadable_rating": 1}
    with pytest.raises(InputError, match="--rating-col none"):
        train(EVENTS.assign(rating="PG-13"), tmp_path / "other")


def test_a_row_whose_rating_cannot_be_read_gives_no_token():
    items, ratings = ["mug"] * 9 + ["mug", "pot"], ["5"] * 9 + ["one star"] * 2
    events = pd.DataFrame({"user_id": "ann", "item_id": items, "rating": ratings})
    assert read_log(events, liked_from=3, repeats="count").tokens == {("ann", "mug"): 9}


@pytest.mark.parametrize("name", ["dislike", "Thumbs_Down"])
def test_a_dislike_that_the_types_leave_out_is_not_offered_back(tmp_path, name):
    events = EVENTS.drop(columns="rating").assign(event=np.where(EVENTS.rating < 3, name, "like"))
    run = train(events, tmp_path, {"events.types.like": 1})
    assert manifest_of(run)["events"]["rows_dropped"] == {"disliked": len(HATED)}
    assert run.recommendations.merge(events[events.event == name], on=["user_id", "item_id"]).empty


def test_each_items_average_is_refused_unless_the_column_is_named(tmp_path):
    events = EVENTS.assign(rating=2 + EVENTS.item_id % 30 / 10)
    with pytest.raises(InputError, match="one value for each item"):
        train(events, tmp_path)
    run = train(events, tmp_path, {"events.rating_col": "rating"})
    assert "disliked" in manifest_of(run)["events"]["rows_dropped"]


def test_a_user_with_only_dislikes_gets_other_best_sellers(stars):
    model = urnlda.load(stars)
    best = [each.item_id for each in model.recommend([], count=4)]
    assert [each.item_id for each in model.recommend(best[:1], ratings=[1], count=3)] == best[1:]


def middle(counts):
    ratings = np.array(list(Counter(counts).elements()), float)
    return middle_of_scale(count_ratings(ratings), "rating", Origin("log.csv"))


@pytest.mark.parametrize(
    ("counts", "wanted"),
    [
        (dict.fromkeys(range(1, 6), 50), 3),
        (dict.fromkeys(range(11), 50), 5),
        (dict.fromkeys(np.arange(0.5, 5.5, 0.5), 50), 2.75),
        ({4: 50, 5: 50}, 3),
        ({1: 50}, 1),
        ({0: 900, 1: 50}, 0.5),
        ({-1: 50, 1: 50}, 0),
        ({**dict.fromkeys(range(1, 6), 500), 99: 3, -999: 2}, 3),
        ({**dict.fromkeys(range(1, 6), 100), 10: 1}, 3),
        ({**dict.fromkeys(range(1, 6), 500), 7: 1}, 3),
    ],
)
def test_the_middle_of_a_scale(counts, wanted):
    assert middle(counts) == wanted


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({0: 500, 1: 20, 2: 50, 3: 150, 4: 250, 5: 250}, "not rated"),
        ({plays: 1000 // plays for plays in range(1, 200)}, "--weight-col rating"),
    ],
)
def test_a_column_that_is_no_scale_is_refused(counts, cause):
    with pytest.raises(InputError, match=cause):
        middle(counts)


def test_a_duration_weighs_its_seconds():
    texts = ["00:41:10", "41:10", " 0:41:10.5", "PT41M10S", "1 day, 0:00:01", "1:75", "1:2", "P"]
    found, _ = read_weights(pa.array(texts, TEXT), Origin("log.csv"), None)
    np.testing.assert_array_equal(found, [2470, 2470, 2470.5, 2470, 86401, *[np.nan] * 3])
    found, _ = read_weights(pa.array([timedelta(minutes=2), None]), Origin("log"), None)
    np.testing.assert_array_equal(found, [120, np.nan])


def test_load_takes_durations(run):
    model, durations = urnlda.load(run), ["00:41:10", timedelta(seconds=3), np.timedelta64(2, "m")]
    found = model.profile([0, 30, 60], weights=durations)
    assert found == model.profile([0, 30, 60], weights=[2470, 3, 120]) != model.profile([0, 30, 60])
