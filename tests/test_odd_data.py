"""Data that is odd but legal, from the events to the tables."""

import json
import uuid

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import urnlda
from helpers import assert_same_tables, table
from urnlda.corpus.blocks import user_blocks
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.settings import resolve

QUICK = {"training.sweeps": 4, "training.engine": "local"}


def assert_finite_and_normalised(run):
    events = run.manifest["events"]
    assert events["rows_read"] == events["rows_kept"] + sum(events["rows_dropped"].values())
    assert table(run, "topics").share.sum() == pytest.approx(1)
    np.testing.assert_allclose(table(run, "item_topics").groupby("item_id").weight.sum(), 1)
    for name, group, value in (
        ("user_topics", "user_id", "weight"),
        ("topic_items", "topic_id", "probability"),
    ):
        rows = table(run, name)
        assert rows[value].between(0, 1 + 1e-6).all()
        assert (rows.groupby(group)[value].sum() <= 1 + 1e-6).all()
    assert np.isfinite(table(run, "recommendations").score).all()


def test_one_user_with_one_item_and_more_topics_than_tokens(spark, tmp_path):
    events = spark.createDataFrame([("ann", "mug")], "user_id string, item_id string")
    tiny = urnlda.train(events, output=tmp_path, settings={"model.topics": 3, "training.sweeps": 2})
    assert table(tiny, "user_topics").weight.sum() == pytest.approx(1)
    np.testing.assert_allclose(table(tiny, "topic_items").probability, 1, rtol=1e-6)


def test_a_bot_a_hub_huge_counts_and_users_with_one_event(spark, tmp_path):
    bot = spark.range(10**6).selectExpr("-1L user_id", "id % 3000 item_id", "1L weight")
    single = spark.range(500).selectExpr("id", "id % 50", "if(id = 7, 10000000000, 1)")
    hub = spark.range(1, 10**6 + 1).selectExpr("0L src", "id dst")
    chosen = {**QUICK, "events.repeats": "count"}
    run = urnlda.train(bot.union(single), hub, output=tmp_path, settings=chosen)
    assert_finite_and_normalised(run)
    events = run.manifest["events"]
    assert (events["capped_users"], events["tokens"]) == (2, 2 * 5000 + 499)
    assert run.manifest["edges"]["rows_dropped"] == {"lender_has_no_events": 10**6 - 2999}
    assert table(run, "user_topics").user_id.nunique() == 501


def test_neither_a_huge_user_nor_an_item_in_every_basket_fills_one_block(spark, scratch):
    usual = spark.range(40_000).selectExpr("id % 8000 user_id", "id % 997 item_id")
    bag = spark.range(8000).selectExpr("id", "-1L")
    bot = spark.range(100_000).selectExpr("-1L", "id")
    corpus = read_inputs(spark, Sources(usual.union(bag).union(bot)), resolve(), scratch).corpus
    sizes = user_blocks(corpus.tokens, 4).map(lambda block: len(block.rows)).collect()
    assert max(sizes) < 1.4 * np.mean(sizes)


ids = st.sampled_from([None, "a", "b", "007", "NA"])
rows = st.lists(
    st.tuples(ids, ids, st.sampled_from([-1.0, 0.0, 0.5, 3.0])), min_size=8, max_size=15
)


@settings(max_examples=2)
@given(rows, rows)
def test_any_small_log_and_graph_give_sound_tables_in_any_order(
    spark, tmp_path_factory, log, graph
):
    output = tmp_path_factory.mktemp("any")

    def train(order):
        events = spark.createDataFrame(
            [*log, ("z", "a", 1.0)][::order], "user_id string, item_id string, weight double"
        )
        edges = spark.createDataFrame(
            [*graph, ("z", "a", 1.0)][::order], "src string, dst string, weight double"
        )
        return urnlda.train(events, edges, output=output / uuid.uuid4().hex, settings=QUICK)

    run = train(1)
    assert_finite_and_normalised(run)
    if len(set(log)) > 1:
        assert_same_tables(run, train(-1))


def test_a_run_that_cannot_fit_stops_before_its_first_sweep(shop_frames, tmp_path):
    with pytest.raises(urnlda.SettingsError, match=r"needs about .* training\.exchange=partial"):
        urnlda.train(shop_frames[0], output=tmp_path, settings={"training.memory_gib": 0.5})
    assert not list(tmp_path.iterdir())


def test_paths_go_through_hadoops_file_systems(spark, shop, tmp_path):
    mounted = spark.newSession()
    for name, folder in (("in", shop.folder), ("out", tmp_path)):
        mounted.conf.set(f"fs.viewfs.mounttable.site.link./{name}", folder.as_uri())
    events = mounted.read.parquet("viewfs://site/in/events.parquet")
    chosen = {**QUICK, "training.checkpoint_every": 3}
    run = urnlda.train(events, output="viewfs://site/out/runs", settings=chosen, run_id="a")
    urnlda.score(events, run, output="viewfs://site/out/scores", run_id="b")
    assert json.loads((tmp_path / "scores/latest.json").read_text())["run_id"] == "b"
    assert table(tmp_path / "runs/a", "user_topics").equals(
        table(tmp_path / "scores/b", "user_topics")
    )
