"""`score`, recommendations, and the same answers from a loaded model."""

import json
from pathlib import Path

import pandas as pd
import pytest

import urnlda
from helpers import table
from urnlda.cli import main


def rows_of(frame, user):
    return frame[frame.user_id == user].sort_values("rank")


def test_a_loaded_model_gives_the_published_recommendations(run, shop):
    model, published = urnlda.load(run), table(run, "recommendations")
    for user, events in shop.events.groupby("user_id"):
        rows, found = (
            rows_of(published, user),
            model.recommend(events.item_id, weights=events.weight),
        )
        assert len(rows) == 20
        assert [each[:3] for each in found] == list(
            zip(rows.item_id, rows.score, rows.source, strict=True)
        )
        assert [each.topic_id for each in found if each.source == "topic"] == list(
            rows.topic_id.dropna()
        )
        assert not set(rows.item_id) & set(events.item_id[events.weight > 0])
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
        ({"item_ids": [1, 2], "weights": [1]}, "differ in length"),
        ({"item_ids": [1], "weights": [float("nan")]}, "finite"),
        ({"item_ids": [1], "timestamps": ["01/02/2024"]}, "ISO"),
    ],
)
def test_serving_refuses_what_it_would_misread(run, arguments, message):
    with pytest.raises(urnlda.InputError, match=message):
        urnlda.load(run).profile(**arguments)


def test_score_gives_some_users_what_train_gave_them_and_fills_the_catalog(
    spark, run, shop, tmp_path
):
    spark.sql("CREATE SCHEMA scored")
    some = shop.events.query("user_id < 20 or user_id == 999")
    for run_id, events in (("a", some[:30]), ("b", some), ("a", some[:3])):
        scored = urnlda.score(
            spark.createDataFrame(events),
            Path(run.path).parent,
            output=tmp_path,
            run_id=run_id,
            replace=True,
            settings={"output.table": "spark_catalog.scored"},
        )
    assert (scored.manifest["kind"], scored.manifest["model_run_id"]) == ("score", "first")
    assert "table:spark_catalog.scored.user_topics" in scored.manifest["user_data"]
    for name in ("user_topics", "recommendations"):
        expected = table(run, name).query("user_id in @some.user_id").reset_index(drop=True)
        pd.testing.assert_frame_equal(table(tmp_path / "b", name), expected, check_exact=True)
        partitions = spark.table(f"scored.{name}").groupBy("run_id").count().collect()
        assert dict(partitions) == {"a": len(table(scored, name)), "b": len(expected)}
    with pytest.raises(urnlda.ModelError, match="holds no model"):
        urnlda.load(tmp_path)


def test_score_counts_unknown_items_and_keeps_to_the_candidates(spark, run, tmp_path):
    (tmp_path / "events.csv").write_text("user_id,item_id\n007,1\n007,2.0\n007,new\nbo,new\n")
    (tmp_path / "stock.csv").write_text("item_id\n1\n3\n4\n60\ngone\n")
    (tmp_path / "recalled.csv").write_text("item_id\n4\n")
    flags = [f"--events={tmp_path}/events.csv", f"--candidates={tmp_path}/stock.csv", "--run-id=a"]
    flags += [f"--model={run.path}", f"--output={tmp_path}", "--set=recommend.allow_repeats=true"]
    assert main(["score", *flags, f"--exclude-items={tmp_path}/recalled.csv"]) == 0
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
        ("--output-table=absent", "no schema absent"),
        ("--output-table=a; DROP SCHEMA b", "letters, digits"),
        ("--model=absent", "no finished run"),
    ],
)
def test_a_wrong_target_exits_2(spark, run, shop, tmp_path, capsys, flag, message):
    flags = [
        f"--model={run.path}",
        f"--events={shop.folder}/events.parquet",
        f"--output={tmp_path}",
    ]
    assert main(["score", *flags, flag.format(model=Path(run.path).parent)]) == 2
    assert message in capsys.readouterr().err


def test_scores_do_not_overwrite_a_trained_run_in_the_catalog(spark, run, shop_frames, tmp_path):
    spark.sql("CREATE SCHEMA trained")
    run.topics.write.saveAsTable("trained.topics")
    settings = {"output.table": "trained"}
    with pytest.raises(urnlda.OutputError, match="holds the trained run first"):
        urnlda.score(shop_frames[0], run, output=tmp_path, run_id="first", settings=settings)


def test_unknown_candidates_stop_a_run_before_its_sweeps(spark, shop, tmp_path, capsys):
    (tmp_path / "stock.csv").write_text("item_id\nSKU-1\n")
    flags = [f"--events={shop.folder}/events.parquet", f"--candidates={tmp_path}/stock.csv"]
    assert main(["train", *flags, f"--output={tmp_path}/out"]) == 2
    said = capsys.readouterr().err
    assert "ids like 'SKU-1'" in said
    assert "Sweep" not in said
