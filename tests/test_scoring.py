"""`score`, recommendations, and the same answers from a loaded model."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import urnlda
from helpers import table
from urnlda.cli import main


def rows_of(frame, user):
    return frame[frame.user_id == user].sort_values("rank")


def test_a_loaded_model_gives_the_published_recommendations(run, shop):
    model, published = urnlda.load(run), table(run, "recommendations")
    for user, events in shop.events.groupby("user_id"):
        rows = rows_of(published, user)
        found = model.recommend(events.item_id, weights=events.weight)
        assert len(rows) == 20
        assert [each[:3] for each in found] == list(
            zip(rows.item_id, rows.score, rows.source, strict=True)
        )
        for name in ("topic_id", "because_item_id"):
            expected = [None if pd.isna(each) else each for each in rows[name]]
            assert [getattr(each, name) for each in found] == expected
        assert not set(rows.item_id) & set(events.item_id)
    assert set(rows_of(published, 999).source) == {"popular"}
    assert set(published.source) == {"topic", "graph", "cooccurrence", "popular"}


def test_an_item_with_only_edges_counts_in_profiles_and_is_recommended(run):
    model = urnlda.load(run)
    assert next(iter(model.profile([500]))) in list(model.profile([0, 1]))[:3]
    assert model.profile([500]) != model.profile([])
    assert model.recommend([0, 1], candidates=[500, 99, "unknown"])[0].item_id == 500
    near, far = (
        {each.item_id: each for each in model.recommend(has, count=100)}[500]
        for has in ([0, 1], [60, 61])
    )
    assert near.source == "graph"
    assert near.score > 10 * far.score


def test_explain_shares_each_item_among_the_topics_by_bayes_rule(run):
    model, items = urnlda.load(run), [0, 1, 2, 3, 75, 76, 77, 78]
    explained = model.explain(items)
    assert list(explained) == list(model.profile(items))
    phi = table(run, "topic_items").set_index(["topic_id", "item_id"]).probability
    chances = {}  # of each item under the whole profile, which every topic must agree on
    for topic, weight in model.profile(items).items():
        shares = [share for _, share in explained[topic]]
        assert shares == sorted(shares, reverse=True)
        for item, share in explained[topic]:
            chances.setdefault(item, []).append(weight * phi[topic, item] / share)
    assert sorted(chances) == items
    assert max(map(len, chances.values())) > 1
    for each in chances.values():
        assert each == pytest.approx([each[0]] * len(each), rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"item_ids": "12"}, "one string"),
        ({"item_ids": b"12"}, "one bytes"),
        ({"item_ids": [b"1", b"2"]}, "type bytes"),
        ({"item_ids": 12}, "is a int"),
        ({"item_ids": None}, "NoneType"),
        ({"item_ids": {1: 5, 2: 1}}, "is a dict"),
        ({"item_ids": pd.DataFrame({"item_id": [1]})}, "is a DataFrame"),
        ({"item_ids": pl.DataFrame({"item_id": [1]})}, "is a DataFrame"),
        ({"item_ids": pa.table({"item_id": [1]})}, "is a Table"),
        ({"item_ids": np.array([[1, 2]])}, "is a ndarray"),
        ({"item_ids": np.array(1)}, "is a ndarray"),
        ({"item_ids": [[1, 2], [3]]}, "flat list"),
        ({"item_ids": [(1, 5.0)]}, "flat list"),
        ({"item_ids": [pd.Series([1, 2])]}, "flat list"),
        ({"item_ids": [range(3)]}, "flat list"),
        ({"item_ids": [{"item_id": 1}]}, "flat list"),
        ({"item_ids": pa.array([[1, 2]])}, "flat list"),
        ({"item_ids": [1], "weights": [[1]]}, "flat list"),
        ({"item_ids": [1], "event_types": ["view"]}, "without events.types"),
        ({"item_ids": [1, 2], "weights": [1]}, "differ in length"),
        ({"item_ids": [1], "weights": [float("nan")]}, "finite"),
        ({"item_ids": [1], "timestamps": ["01/02/2024"]}, "ISO"),
    ],
)
def test_serving_refuses_what_it_would_misread(run, arguments, message):
    model = urnlda.load(run)
    for method in (model.profile, model.recommend, model.explain):
        with pytest.raises(urnlda.InputError, match=message):
            method(**arguments)


def test_serving_takes_any_one_column_of_equal_numbers(run):
    model = urnlda.load(run)
    expected = model.recommend([1, 30])
    assert expected != model.recommend([], weights=[], timestamps=[])
    for make in (tuple, set, iter, np.array, pd.Series, pd.Index, pl.Series, pa.array):
        assert model.recommend(make([1, 30])) == expected
    for ids in (["1", "30"], [1.0, 30.0], [Decimal("1.0000000000"), Decimal("3E+1")]):
        assert model.recommend([*ids, None, pd.NA, float("nan")]) == expected
    with pytest.raises(urnlda.InputError, match="candidates is a DataFrame"):
        model.recommend([1], candidates=pd.DataFrame({"item_id": [2]}))


def assert_served_as_published(run, events, **columns):
    model = urnlda.load(run)
    profiles, offers = table(run, "user_topics"), table(run, "recommendations")
    for user, own in events.groupby("user_id"):
        given = {argument: own[column] for argument, column in columns.items()}
        rows, offered = rows_of(profiles, user), rows_of(offers, user)
        profile = model.profile(own.item_id, **given)
        assert list(profile.items()) == list(zip(rows.topic_id, rows.weight, strict=True))
        assert list(model.explain(own.item_id, **given)) == list(profile)
        found = [each[:2] for each in model.recommend(own.item_id, **given)]
        assert found == list(zip(offered.item_id, offered.score, strict=True))


@pytest.mark.parametrize("repeats", ["binary", "log", "count"])
def test_event_types_weigh_the_same_in_train_score_and_load(shop, tmp_path, repeats):
    rng, events = np.random.default_rng(0), shop.events.query("user_id < 40")
    events = pd.concat([events, events[::3]], ignore_index=True)
    events["kind"] = rng.choice(["view", "Purchase", "scroll"], len(events))
    events["timestamp"] = pd.Timestamp(2024, 3, 1) + pd.to_timedelta(events.index % 30, "D")
    rules = {"event_col": "kind", "types": {"view": 1, "purchase": 4}, "half_life_days": 20}
    settings = {**shop.settings, "events": rules, "events.repeats": repeats}
    run = urnlda.train(events, output=tmp_path / "runs", settings=settings)
    columns = {"weights": "weight", "timestamps": "timestamp", "event_types": "kind"}
    assert_served_as_published(run, events, **columns)
    scored = urnlda.score(events, run, output=tmp_path / "scores")
    pd.testing.assert_frame_equal(table(scored, "user_topics"), table(run, "user_topics"))
    profile = urnlda.load(run).profile
    assert profile([1, 30], event_types=["view", "purchase"]) != profile([1, 30])
    assert profile([1, 30], event_types=["view", "scroll"]) == profile([1])


@pytest.mark.parametrize("returns", ["cancel", "ignore"])
def test_what_a_user_disliked_or_returned_is_never_recommended(shop, tmp_path, returns):
    # Item 0 is a best seller. The last user has nothing else, and so gets the most popular items.
    logs = {1000: [(1, 5), (0, -5)], 1001: [(1, 5), (0, 0)], 1002: [(1, 5), (0, 2), (0, -2)]}
    rows = [(user, *row) for user, log in {**logs, 1003: [(0, -1)]}.items() for row in log]
    theirs = pd.DataFrame(rows, columns=["user_id", "item_id", "weight"])
    settings = {**shop.settings, "events.returns": returns}
    run = urnlda.train(pd.concat([shop.events, theirs]), output=tmp_path / "a", settings=settings)
    model = urnlda.load(run)
    for history in ([1], []):
        assert 0 in [each.item_id for each in model.recommend(history)]
    for each in (run, urnlda.score(theirs, run, output=tmp_path / "b")):
        offered = each.recommendations.query("user_id >= 1000")
        assert len(offered) == 80
        assert 0 not in set(offered.item_id)
    assert_served_as_published(run, theirs, weights="weight")
    again = model.recommend([1, 0], weights=[5, -5], allow_repeats=True, candidates=[0, 1])
    assert [each.item_id for each in again] == [1]


def with_ids_as(kind, events):
    ids = pa.array(events.item_id, pa.int64()).cast(kind)
    return pa.Table.from_pandas(events.drop(columns="item_id")).append_column("item_id", ids)


@pytest.mark.parametrize("kind", [pa.decimal128(38, 10), pa.float64(), pa.int16()], ids=str)
def test_ids_of_another_numeric_type_are_the_same_items(run, shop, tmp_path, kind):
    events = with_ids_as(kind, shop.events)
    scored = urnlda.score(events, run, output=tmp_path / "scores")
    pd.testing.assert_frame_equal(table(scored, "recommendations"), table(run, "recommendations"))
    output = shutil.copytree(Path(run).parent, tmp_path / "out")
    warm = urnlda.train(
        events, shop.edges, "none", output=output, settings=shop.settings, warm_start="latest"
    )
    assert warm.manifest["warm_start_run_id"] == "first"
    assert warm.manifest["metrics"]["topic_changes"]["kept"] >= 10
    assert warm.topic_items.schema.field("item_id").type == kind
    assert urnlda.load(output).recommend([1])[0].source != "popular"


def test_a_model_that_keyed_decimal_ids_by_all_their_zeros_knows_whole_numbers(run, shop, tmp_path):
    """As urnlda 0.1 stored one."""
    output = shutil.copytree(Path(run).parent, tmp_path / "out")
    for path in output.glob("first/_model/items/*.parquet"):
        items = pq.ParquetFile(path).read()
        ids = items["item_id"].cast(pa.decimal128(38, 10))
        keys = pa.array([f"{each}.0000000000" for each in items["item_id"].to_pylist()])
        items = items.drop(["item_id", "item_key"]).append_column("item_id", ids)
        pq.write_table(items.append_column("item_key", keys), path)
    assert urnlda.load(output).recommend([1, 30]) == urnlda.load(run).recommend([1, 30])
    scored = urnlda.score(shop.events, output, output=tmp_path / "scores")
    pd.testing.assert_frame_equal(table(scored, "user_topics"), table(run, "user_topics"))
    warm = urnlda.train(
        shop.events, "none", "none", output=output, settings=shop.settings, warm_start="latest"
    )
    assert warm.manifest["metrics"]["topic_changes"]["kept"] >= 10


def test_score_is_refused_when_the_model_knows_almost_none_of_the_items(run, shop, tmp_path):
    strange = shop.events.assign(item_id=shop.events.item_id + 1000 * (shop.events.index > 50))
    with pytest.raises(urnlda.InputError, match=r"knows the items of only 5\d of"):
        urnlda.score(strange, run, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    urnlda.score(strange, run, output=tmp_path / "out", settings={"gate.min_known_share": 0})
    newcomer = urnlda.score(strange[100:102], run, output=tmp_path / "out")
    assert set(newcomer.user_topics.source) == {"fallback"}


def test_score_gives_some_users_what_train_gave_them(run, shop, tmp_path):
    names = ["user_topics", "user_themes", "topic_members", "recommendations"]
    some = shop.events.query("user_id < 20 or user_id == 999")
    for events in (some[:30], some):
        scored = urnlda.score(events, Path(run).parent, output=tmp_path, run_id="a", replace=True)
    assert (scored.manifest["kind"], scored.manifest["model_run_id"]) == ("score", "first")
    assert scored.manifest["user_data"] == names
    for name in names:
        expected = table(run, name).query("user_id in @some.user_id").reset_index(drop=True)
        pd.testing.assert_frame_equal(table(scored, name), expected, check_exact=True)
    assert urnlda.score(some, run, output=tmp_path, run_id="a").manifest == scored.manifest
    with pytest.raises(urnlda.ModelError, match="holds no model"):
        urnlda.load(tmp_path)


def test_score_counts_unknown_items_and_keeps_to_the_candidates(run, tmp_path):
    (tmp_path / "events.csv").write_text("user_id,item_id\n007,1\n007,2.0\n007,new\nbo,new\n")
    (tmp_path / "stock.csv").write_text("item_id\n1\n3\n4\n60\ngone\n")
    (tmp_path / "recalled.csv").write_text("item_id\n4\n")
    flags = [f"--events={tmp_path}/events.csv", f"--candidates={tmp_path}/stock.csv", "--run-id=a"]
    flags += [f"--model={run.path}", f"--output={tmp_path}", "--set=recommend.allow_repeats=true"]
    assert (
        main(["score", *flags, "--engine=local", f"--exclude-items={tmp_path}/recalled.csv"]) == 0
    )
    manifest = json.loads((tmp_path / "a/manifest.json").read_text())
    assert manifest["events"]["rows_dropped"] == {"unknown_item": 2}
    profiles = table(tmp_path / "a", "user_topics").query("rank == 1")
    assert profiles[["user_id", "n_items", "source"]].values.tolist() == [
        ["007", 2, "model"],
        ["bo", 0, "fallback"],
    ]
    assert list(table(tmp_path / "a", "recommendations").item_id) == [1, 3, 60] * 2


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--output={model}", "one folder holds one kind"),
        ("--output-table=a; DROP SCHEMA b", "letters, digits"),
        ("--model=absent", "no finished run"),
    ],
)
def test_a_wrong_target_exits_2(run, shop, tmp_path, capsys, flag, message):
    flags = [
        f"--model={run.path}",
        f"--events={shop.folder}/events.parquet",
        f"--output={tmp_path}",
        "--engine=local",
    ]
    assert main(["score", *flags, flag.format(model=Path(run.path).parent)]) == 2
    assert message in capsys.readouterr().err


def test_unknown_candidates_stop_a_run_before_its_sweeps(shop, tmp_path, capsys):
    (tmp_path / "stock.csv").write_text("item_id\nSKU-1\n")
    flags = [f"--events={shop.folder}/events.parquet", f"--candidates={tmp_path}/stock.csv"]
    assert main(["train", *flags, f"--output={tmp_path}/out", "--engine=local"]) == 2
    said = capsys.readouterr().err
    assert "ids like 'SKU-1'" in said
    assert "Sweep" not in said
