"""The ranking changes only on evidence, claims only what it has, and gives away no user."""

import pandas as pd
import pytest

import urnlda
from helpers import grocer, noise, table
from urnlda.recommend.ranking.learning import wins
from urnlda.stored.ranker import Trial

SETTINGS = {"model.topics": 6, "training.sweeps": 40, "recommend.allow_repeats": True}


@pytest.mark.parametrize(
    ("lead", "as_newcomer", "as_holder"),
    [(0.03, True, True), (0.002, False, True), (-0.02, False, True), (-0.03, False, False)],
)
def test_only_a_clear_difference_changes_the_method(lead, as_newcomer, as_holder):
    trial = Trial(users=100, learnt=0.3 + lead, fixed=0.3, standard_error=0.012)
    assert (wins(trial), wins(trial, has_won_before=True)) == (as_newcomer, as_holder)


def test_warm_nights_keep_the_trees_and_test_them_weekly(tmp_path):
    events = grocer(days=200)[0].query("item_id // 25 != 5")

    def night(day, **more):
        settings = SETTINGS | {"events.until": f"2024-06-{day}"} | more
        return urnlda.train(
            events, output=tmp_path, run_id=str(day), settings=settings, warm_start="latest"
        )

    runs = [night(20), night(21), night(28), night(29, **{"recommend.neighbours": 10})]
    accounts = [run.manifest["ranking"] for run in runs]
    assert [each["tested_in_run_id"] for each in accounts] == ["20", "20", "28", "29"]
    assert [each["learnt_in_run_id"] for each in accounts] == ["20", "20", "20", "29"]
    active = events[events.timestamp.between("2024-06-20", "2024-06-21")].user_id.unique()
    first, second = (
        run.recommendations.query("user_id not in @active", local_dict={"active": active})
        for run in runs[:2]
    )
    assert len(first.merge(second, on=["user_id", "item_id"])) > 0.9 * len(first)
    own = events.query("user_id == 1 and timestamp < '2024-06-21'")
    served = urnlda.load(runs[1]).recommend(
        own.item_id, timestamps=own.timestamp, allow_repeats=True
    )
    stored = runs[1].recommendations.query("user_id == 1").sort_values("rank")
    assert [each.item_id for each in served] == stored.item_id.tolist()


def test_on_noise_the_held_out_recall_is_that_of_chance(tmp_path):
    events = noise(users=2000, items=2000, length=15)
    ranking = urnlda.train(events, output=tmp_path, settings={"training.sweeps": 100}).manifest[
        "ranking"
    ]
    trial = ranking["recall_at_20"]["new_items"]
    assert ranking["method"] == "fixed"
    assert max(trial["learnt"], trial["fixed"]) < 1.5 * 20 / 2000


def test_a_list_of_new_items_is_said_to_go_by_the_fixed_mix(tmp_path):
    new = pd.DataFrame({"item_id": range(500, 530)})
    new.to_parquet(tmp_path / "new.parquet")
    edges = pd.DataFrame({"src": new.item_id, "dst": range(0, 150, 5)})
    settings = SETTINGS | {"recommend.candidates": tmp_path / "new.parquet"}
    ranking = urnlda.train(grocer()[0], edges, output=tmp_path / "out", settings=settings).manifest[
        "ranking"
    ]
    assert (ranking["method"], "nearly all new items" in ranking["reason"]) == ("fixed", True)


def test_the_model_gives_away_neither_a_users_day_nor_their_basket(tmp_path):
    """Two users each take six items that nobody else does, on different days, one of them twice."""
    days = {1: ["2024-06-11"], 2: ["2024-06-02", "2024-06-29"]}
    secret = [
        (u, 100 * u + 100 + n, pd.Timestamp(d)) for u in days for d in days[u] for n in range(6)
    ]
    events = grocer()[0]
    events = pd.concat([events, pd.DataFrame(secret, columns=events.columns)])
    listed = events[["item_id"]].drop_duplicates()
    run = urnlda.train(events, None, listed, output=tmp_path, settings=SETTINGS)
    items = pd.read_parquet(f"{run.path}/_model/items").query("item_id >= 200")
    assert len(items) == 12
    facts = items.select_dtypes("floating")
    assert "sales_30" in facts
    assert (facts.nunique() == 1).all()
    assert not items.cooccurrence_items.map(len).any()
    similar = table(run, "similar_items").query("item_id >= 200")
    assert (similar.similar_item_id < 200).all()
