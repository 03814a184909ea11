from datetime import UTC, datetime

import pytest
from chispa import assert_df_equality
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from urnlda import InputError
from urnlda.corpus.pairs import given_pairs, read_pairs
from urnlda.corpus.titles import commonest_titles, with_titles
from urnlda.corpus.tokens import build_corpus
from urnlda.graph.matching import match_graph
from urnlda.inputs.edges import read_edges
from urnlda.inputs.events import read_events
from urnlda.model.amounts import AMOUNT_UNIT, amounts
from urnlda.settings import resolve
from urnlda.spark.scratch import Scratch

ORDERS = "user_id string, item_id string, weight double"


def pairs_of(frame, **events):
    chosen = resolve({"events": events})
    return read_pairs(read_events(frame.sparkSession, frame, chosen), chosen, Scratch(None))


def corpus_of(frame, **events):
    return build_corpus(
        pairs_of(frame, **events).frame, resolve({"events": events}).events, Scratch(None)
    )


def assert_amounts(pairs, expected):
    tokens = (F.col("amount") / AMOUNT_UNIT).alias("tokens")
    found = pairs.frame.where("reason is null").select("item_id", tokens)
    wanted = found.sparkSession.createDataFrame(expected.items(), "item_id string, tokens double")
    assert_df_equality(found, wanted, ignore_row_order=True, ignore_nullable=True)


@pytest.mark.parametrize("repeats", ["binary", "log", "count"])
def test_counts_that_need_no_summing_give_the_pairs_of_a_log(spark, repeats):
    counts = [0.001, 0.5, 1.0, 1.49, 1.5, 2.5, 7.9, 8.0, 80000.0, 1e17]
    rows = [(user, str(item), count) for user in "ab" for item, count in enumerate(counts)]
    frame, chosen = spark.createDataFrame(rows, ORDERS), resolve({"events.repeats": repeats})
    taken = given_pairs(read_events(spark, frame, chosen), chosen, Scratch(None))
    summed = pairs_of(frame, repeats=repeats)
    assert sorted(taken.frame.collect()) == sorted(summed.frame.collect())
    assert taken[1:-1] == summed[1:-1]


@pytest.mark.parametrize(
    ("events", "expected", "dropped"),
    [
        ({}, {"bulk": 1.0, "part": 1.0}, {"nets_to_zero_or_less": 5}),
        ({"repeats": "log"}, {"bulk": 17.0, "part": 3.0}, {"nets_to_zero_or_less": 5}),
        ({"repeats": "count"}, {"bulk": 80000.0, "part": 4.0}, {"nets_to_zero_or_less": 5}),
        (
            {"returns": "ignore"},
            {"bulk": 1.0, "part": 1.0, "back": 1.0, "cents": 1.0},
            {"return_ignored": 3},
        ),
    ],
)
def test_weights_are_summed_for_each_pair(spark, events, expected, dropped):
    orders = [("bulk", 8e4), ("back", 6.0), ("back", -6.0), ("part", 6.0), ("part", -2.0)]
    orders += [("cents", 0.1), ("cents", 0.2), ("cents", -0.3)]
    rows = [("ann", *order) for order in orders] + [
        (None, "a", 1.0),
        (" ", "a", 1.0),
        ("bo", None, 1.0),
    ]
    pairs = pairs_of(spark.createDataFrame(rows, ORDERS), **events)
    assert_amounts(pairs, expected)
    assert pairs.rows_dropped == {"no_user": 2, "no_item": 1, **dropped}


def dated(spark, days):
    rows = [("ann", f"day {day}", datetime(2024, 1, day, tzinfo=UTC)) for day in days]
    return spark.createDataFrame(rows, "user_id string, item_id string, timestamp timestamp")


def test_the_window_holds_its_start_and_not_its_end(spark):
    pairs = pairs_of(dated(spark, [1, 2, 3, 4]), since="2024-01-02", until="2024-01-04")
    assert_amounts(pairs, {"day 2": 1.0, "day 3": 1.0})
    assert pairs.rows_dropped == {"outside_window": 2}


def test_decay_counts_from_the_windows_end_or_else_the_newest_event(spark):
    events = dated(spark, [1, 3])
    assert_amounts(pairs_of(events, half_life_days=2), {"day 1": 0.5, "day 3": 1.0})
    assert_amounts(
        pairs_of(events, half_life_days=2, until="2024-01-05"), {"day 1": 0.25, "day 3": 0.5}
    )


def test_excluded_items_are_counted(spark, tmp_path):
    (tmp_path / "fees.csv").write_text("item_id\nPOST\n7.0\n")
    rows = [("ann", item, 1.0) for item in ("POST", "7", "mug")]
    pairs = pairs_of(spark.createDataFrame(rows, ORDERS), exclude_items=tmp_path / "fees.csv")
    assert_amounts(pairs, {"mug": 1.0})
    assert pairs.rows_dropped == {"excluded_item": 2}


def test_a_bot_is_thinned_to_the_cap_and_rare_items_are_dropped(spark):
    rows = [
        (user, f"i{n}", size) for n in range(40) for user, size in (("bot", 50.0), (f"u{n}", 1.0))
    ]
    events = spark.createDataFrame([*rows, ("bot", "rare", 1.0), ("bot", "rare", 1.0)], ORDERS)
    corpus = corpus_of(events, repeats="count", max_tokens_per_user=10, min_users_per_item=2)
    by_user = corpus.tokens.groupBy("user").sum("tokens").collect()
    assert sorted(row[1] for row in by_user) == [1] * 40 + [10]
    assert (corpus.capped_users, corpus.rare_rows, corpus.rare_pairs) == (1, 2, 1)


def test_items_are_numbered_by_frequency_and_then_by_text(spark):
    events = spark.createDataFrame([(1, 9), (1, 10), (1, 5), (2, 5)], "user_id int, item_id int")
    expected = spark.createDataFrame([(0, 5), (1, 10), (2, 9)], "item int, item_id int")
    numbered = corpus_of(events).catalogue.select("item", "item_id")
    assert_df_equality(numbered, expected, ignore_row_order=True, ignore_nullable=True)


def test_a_title_is_the_catalogues_or_else_the_commonest(spark):
    schema = "item_key string, title string"
    seen = [
        ("1", "lost"),
        ("2", "mug"),
        ("2", "mug"),
        ("2", "damaged"),
        ("2", ""),
        ("3", "b"),
        ("3", "a"),
    ]
    sources = [
        commonest_titles(spark.createDataFrame(rows, schema)) for rows in ([("1.0", "tin")], seen)
    ]
    items = spark.createDataFrame([("1",), ("2",), ("3",), ("4",)], "item_key string")
    expected = spark.createDataFrame([("1", "tin"), ("2", "mug"), ("3", "a"), ("4", None)], schema)
    assert_df_equality(with_titles(items, sources), expected, ignore_row_order=True)


order = st.tuples(
    st.sampled_from("abc"), st.sampled_from([-2.0, 0.0, 0.25, 1.0, 7.5]), st.integers(0, 9)
)


@settings(max_examples=6)
@given(st.lists(order, max_size=12), st.sampled_from(["binary", "log", "count"]), st.booleans())
def test_spark_and_serving_agree_on_amounts_and_no_row_is_lost(spark, orders, repeats, decays):
    orders, day = [*orders, ("z", 1.0, 0)], 86_400
    events = {"repeats": repeats, "half_life_days": 3 if decays else None}
    rows = [("ann", item, weight, 1_700_000_000 - age * day) for item, weight, age in orders]
    pairs = pairs_of(spark.createDataFrame(rows, f"{ORDERS}, timestamp bigint"), **events)
    ages = [(item, weight, age * day * 10**6) for item, weight, age in orders]
    expected = amounts(ages, resolve({"events": events}).events)
    assert_amounts(pairs, expected)
    kept = sum(item in expected for item, *_ in orders)
    assert pairs.rows_read == len(rows) == kept + sum(pairs.rows_dropped.values())


def graph_of(spark, edges, schema):
    events = spark.createDataFrame([(1, 1), (2, 1), (1, 2), (1, 3)], "user_id int, item_id int")
    read = read_edges(spark, spark.createDataFrame(edges, schema), resolve())
    return match_graph([read], corpus_of(events).catalogue, resolve().csv, Scratch(None))


def test_odd_edges_are_ordinary_and_counted(spark):
    edges = [("1.0", "2", 1.0), ("1", "2", 1.0), ("2", "2", 1.0), ("2", "9", 1.0), ("8", "1", 1.0)]
    edges += [("3", None, 1.0), ("3", "1", -1.0), ("3", "1", float("nan"))]
    graph = graph_of(spark, edges, "src string, dst string, weight double")
    reasons = (
        "self_loop",
        "lender_has_no_events",
        "missing_end",
        "weight_not_positive",
        "unreadable_weight",
    )
    assert graph.rows_dropped == dict.fromkeys(reasons, 1)
    assert (graph.rows_read, graph.observed_rows, graph.cold_rows) == (8, 2, 1)
    assert (graph.covered_items, graph.covered_tokens) == (1, 2)


def test_a_graph_that_matches_no_item_shows_an_id_from_each_side(spark):
    with pytest.raises(InputError, match=r"graph has ids like 'sku-1'.*events have ids like '1'"):
        graph_of(spark, [("sku-1", "sku-2")], "src string, dst string")


def test_an_edge_from_an_id_that_no_item_could_have_is_counted(spark):
    events = spark.createDataFrame([("ann", 1)], "user_id string, item_id int")
    edges = spark.createDataFrame([("2.0", "1"), ("gift", "1")], "src string, dst string")
    read = read_edges(spark, edges, resolve())
    graph = match_graph([read], corpus_of(events).catalogue, resolve().csv, Scratch(None))
    assert (graph.cold_rows, graph.rows_dropped) == (1, {"id_of_another_type": 1})
