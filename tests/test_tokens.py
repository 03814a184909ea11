import math
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reading import read_log, saved
from urnlda import InputError
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.settings import resolve
from urnlda.values.ids import TEXT, exact_places

EVERY_ITEM = resolve({"events.min_users_per_item": 1})

ORDERS = ["user_id", "item_id", "weight"]


def orders(rows, *more):
    return pd.DataFrame(rows, columns=[*ORDERS, *more])


def by_item(log):
    return {item: tokens for (_, item), tokens in log.tokens.items()}


@pytest.mark.parametrize(
    ("repeats", "expected"),
    [
        ("binary", [1] * 10),
        ("log", [1, 1, 1, 1, 1, 2, 3, 4, 17, 57]),
        ("count", [1, 1, 1, 1, 2, 3, 8, 8, 80000, 10_000_000]),
    ],
)
def test_each_rule_turns_a_weight_into_tokens(repeats, expected):
    weights = [0.001, 0.5, 1.0, 1.49, 1.5, 2.5, 7.9, 8.0, 80000.0, 1e17]
    log = read_log(orders([("ann", *each) for each in enumerate(weights)]), repeats=repeats)
    assert [log.tokens["ann", str(item)] for item in range(10)] == expected


@pytest.mark.parametrize(
    ("events", "expected", "dropped"),
    [
        ({}, {"bulk": 1, "part": 1}, {"nets_to_zero_or_less": 5}),
        ({"repeats": "log"}, {"bulk": 17, "part": 3}, {"nets_to_zero_or_less": 5}),
        ({"repeats": "count"}, {"bulk": 80000, "part": 4}, {"nets_to_zero_or_less": 5}),
        (
            {"returns": "ignore"},
            {"bulk": 1, "part": 1, "back": 1, "cents": 1},
            {"return_ignored": 3},
        ),
    ],
)
def test_weights_are_summed_for_each_pair(events, expected, dropped):
    own = [("bulk", 8e4), ("back", 6.0), ("back", -6.0), ("part", 6.0), ("part", -2.0)]
    own += [("cents", 0.1), ("cents", 0.2), ("cents", -0.3)]
    odd = [(None, "a", 1.0), (" ", "a", 1.0), ("bo", None, 1.0)]
    log = read_log(orders([("ann", *order) for order in own] + odd), **events)
    assert by_item(log) == expected
    assert log.dropped == {"no_user": 2, "no_item": 1, **dropped}


@pytest.mark.parametrize(
    ("repeats", "expected"),
    [
        ("binary", {"mug": 4, "pot": 0.5}),
        ("log", {"mug": 12, "pot": 1}),
        ("count", {"mug": 16, "pot": 1}),
    ],
)
def test_a_pairs_tokens_are_multiplied_by_its_heaviest_type(repeats, expected):
    rows = [("mug", "view")] * 3 + [("mug", " Order Done")] + [("pot", "view")] * 2
    rows += [("pot", "ping"), ("banner", "ping"), ("pot", None)]
    frame = pd.DataFrame(rows, columns=["item_id", "action"]).assign(user_id="ann")
    types = {"view": 0.5, "order done": 4}
    log = read_log(frame, event_col="action", types=types, repeats=repeats)
    assert (by_item(log), log.dropped) == (expected, {"other_event_type": 3})


def test_a_type_that_the_log_lacks_is_warned_of(caplog):
    frame = pd.DataFrame({"user_id": 1, "item_id": 2, "event": [1, 2, 3]})
    assert read_log(frame, types={"2": 3, "buy": 5}).tokens == {("1", "2"): 3}
    assert "no events of the type 'buy'." in caplog.text
    assert "does not list: '1', '3'" in caplog.text


def dated(days):
    times = [datetime(2024, 1, day, tzinfo=UTC) for day in days]
    return pd.DataFrame({"user_id": "ann", "item_id": days, "timestamp": times})


def test_the_window_holds_its_start_and_not_its_end():
    log = read_log(dated([1, 2, 3, 4]), since="2024-01-02", until="2024-01-04")
    assert (by_item(log), log.dropped) == ({"2": 1, "3": 1}, {"outside_window": 2})


def test_decay_counts_from_the_windows_end_or_else_the_newest_event():
    assert by_item(read_log(dated([1, 3]), half_life_days=2)) == {"1": 0.5, "3": 1}
    later = read_log(dated([1, 3]), half_life_days=2, until="2024-01-05")
    assert by_item(later) == {"1": 0.25, "3": 0.5}


def test_excluded_items_are_counted(tmp_path):
    frame = orders([("ann", item, 1.0) for item in ("POST", "7", "mug")])
    log = read_log(frame, exclude_items=saved(tmp_path, "item_id\nPOST\n7.0\n"))
    assert (by_item(log), log.dropped) == ({"mug": 1}, {"excluded_item": 2})


def test_a_bot_is_thinned_to_the_cap_and_rare_items_are_dropped(engine):
    rows = [(user, f"i{n}", size) for n in range(40) for user, size in (("bot", 50), (f"u{n}", 1))]
    events = orders([*rows, ("bot", "rare", 1), ("bot", "rare", 1)])
    rules = {"repeats": "count", "max_tokens_per_user": 10, "min_users_per_item": 2}
    inputs = read_inputs(engine, Sources(events), resolve({"events": rules}))
    blocks, account = inputs.corpus.pairs.collect(), inputs.account.events
    by_user = [own.sum() for each in blocks for own in np.split(each.tokens, each.starts[1:-1])]
    assert sorted(by_user) == [1] * 40 + [10]
    assert account["capped_users"] == 1
    assert (account["rows_dropped"], account["pairs_dropped"]) == (
        {"rare_item": 2},
        {"rare_item": 1},
    )


def test_items_are_numbered_by_frequency_and_then_by_text(engine):
    events = pa.table({"user_id": [1, 1, 1, 2], "item_id": pa.array([9, 10, 5, 5], pa.int32())})
    catalogue = read_inputs(engine, Sources(events), EVERY_ITEM).catalogue
    assert catalogue.ids() == pa.array([5, 10, 9], pa.int32())


def test_a_title_is_the_catalogues_or_else_the_commonest(engine):
    seen = {"1": ["lost"], "2": ["mug", "mug", "damaged", "", "", ""], "3": ["b", "a"], "4": [None]}
    events = orders([("ann", item, 1, title) for item in seen for title in seen[item]], "title")
    sources = Sources(events, items=pa.table({"item_id": ["1.0"], "title": ["tin"]}))
    assert read_inputs(engine, sources, EVERY_ITEM).titles.to_pylist() == ["tin", "mug", "a", None]
    unlisted = read_inputs(engine, sources, resolve(EVERY_ITEM, {"items.title_col": "none"}))
    assert unlisted.titles[0].as_py() == "lost"


def slow_tokens(rows, repeats, half_life):
    """For one pair's (weight, age in days, weight of the type)."""
    if (net := sum(weight for weight, *_ in rows)) <= 0:
        return 0
    rules = {"binary": 1, "log": 1 + math.floor(math.log2(net)), "count": math.floor(net + 0.5)}
    bought = [(weight, 0.5 ** (age / half_life), kind) for weight, age, kind in rows if weight > 0]
    weights, decays, kinds = zip(*bought, strict=True)
    decay = np.average(decays, weights=weights) if repeats == "count" else max(decays)
    return max(rules[repeats], 1) * max(kinds) * decay


event = st.tuples(
    st.sampled_from(["ann", "bo", None]),
    st.sampled_from(["mug", "pot", None]),
    st.sampled_from([-2.0, 0.0, 0.25, 1.0, 7.5]),
    st.integers(1, 9),
    st.sampled_from(["view", "buy", "ping"]),
)


@settings(max_examples=100)
@given(st.lists(event, max_size=25), st.sampled_from(["binary", "log", "count"]), st.booleans())
def test_any_log_gives_the_documented_tokens_and_no_row_is_lost(rows, repeats, decays):
    rows, types = [*rows, ("cy", "jug", 1.0, 1, "view")], {"view": 1, "buy": 2.5}
    frame = orders(rows, "age", "event")
    frame["timestamp"] = pd.Timestamp("2024-01-20") - pd.to_timedelta(frame.age, "D")
    half_life = 3 if decays else None
    log = read_log(
        frame, repeats=repeats, half_life_days=half_life, until="2024-01-20", types=types
    )
    pairs = {}
    for user, item, weight, age, kind in rows:
        if user and item and kind in types:
            pairs.setdefault((user, item), []).append((weight, age, types[kind]))
    expected = +Counter(
        {k: slow_tokens(v, repeats, half_life or math.inf) for k, v in pairs.items()}
    )
    assert log.tokens == pytest.approx(dict(expected), abs=1e-5)
    kept = sum(len(pairs[each]) for each in expected)
    assert log.account["rows_kept"] == kept
    assert log.account["rows_read"] == len(rows) == kept + sum(log.dropped.values())


def account_of(engine, edges):
    events = pa.table({"user_id": [1, 2, 1, 1], "item_id": [1, 1, 2, 3]})
    graph = pd.DataFrame(edges, columns=["src", "dst", "weight"])
    return read_inputs(engine, Sources(events, [graph]), EVERY_ITEM).account.edges


def test_odd_edges_are_ordinary_and_counted(engine):
    edges = [("1.0", "2", 1.0), ("1", "2", 1.0), ("2", "2", 1.0), ("2", "9", 1.0), ("8", "1", 1.0)]
    edges += [("3", None, 1.0), ("3", "1", -1.0), ("3", "1", float("nan"))]
    reasons = ["self_loop", "neighbour_has_no_events", "missing_end"]
    reasons += ["weight_not_positive", "unreadable_weight"]
    assert account_of(engine, edges) == {
        "rows_read": 8,
        "rows_kept": 3,
        "rows_dropped": dict.fromkeys(reasons, 1),
        "rows_from_items_without_events": 1,
        "made_from": [],
        "item_coverage": 1 / 3,
        "token_coverage": 2 / 4,
    }


def test_a_graph_that_matches_no_item_shows_an_id_from_each_side(engine):
    with pytest.raises(InputError, match=r"graph has ids like 'sku-1'.*events have ids like '1'"):
        account_of(engine, [("sku-1", "sku-2", 1)])


def test_an_edge_from_an_id_that_no_item_could_have_is_counted(engine):
    account = account_of(engine, [("5.0", "1", 1), ("gift", "1", 1)])
    assert account["rows_from_items_without_events"] == 1
    assert account["rows_dropped"] == {"id_of_another_type": 1}


IDS = st.none() | st.sampled_from(["", "a", "b", "c", "7", "7.0"])


@settings(max_examples=100)
@given(st.lists(IDS, max_size=4), st.lists(IDS, max_size=30))
def test_an_id_is_found_at_its_first_place_in_a_short_list_as_in_a_long_one(keys, known):
    expected = [known.index(key) if key is not None and key in known else -1 for key in keys]
    assert exact_places(pa.array(keys, TEXT), pa.array(known, TEXT)).tolist() == expected
