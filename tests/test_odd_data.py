"""Data that is odd but legal, from the events to the tables."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import urnlda
from helpers import assert_same_tables, table
from urnlda.corpus.numbered import training_blocks
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.settings import resolve

QUICK = {
    "events.min_users_per_item": 1,
    "events.trust_ids": True,
    "training.sweeps": 4,
    "model.topics": 3,
}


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


def test_one_user_with_one_item_and_more_topics_than_tokens(tmp_path):
    events = pd.DataFrame({"user_id": ["ann"], "item_id": ["mug"]})
    tiny = urnlda.train(events, output=tmp_path, settings=QUICK)
    assert table(tiny, "user_topics").weight.sum() == pytest.approx(1)
    np.testing.assert_allclose(table(tiny, "topic_items").probability, 1, rtol=1e-6)


def test_a_bot_a_hub_huge_counts_and_users_with_one_event(tmp_path):
    many, few = np.arange(10**6), np.arange(500)
    bot = pd.DataFrame({"user_id": -1, "item_id": many % 3000, "weight": 1})
    single = pd.DataFrame({"user_id": few, "item_id": few % 50, "weight": 1})
    single.loc[7, "weight"] = 10**10
    hub, chosen = pd.DataFrame({"src": 0, "dst": many + 1}), {**QUICK, "events.repeats": "count"}
    run = urnlda.train(pd.concat([bot, single]), hub, output=tmp_path, settings=chosen)
    assert_finite_and_normalised(run)
    events = run.manifest["events"]
    assert (events["capped_users"], events["tokens"]) == (2, 2 * 5000 + 499)
    assert run.manifest["edges"]["rows_dropped"] == {"neighbour_has_no_events": 10**6 - 2999}
    assert table(run, "user_topics").user_id.nunique() == 501


def test_neither_a_huge_user_nor_an_item_in_every_basket_fills_one_block(engine):
    usual = pd.DataFrame({"user_id": np.arange(40_000) % 8000, "item_id": np.arange(40_000) % 997})
    bag = pd.DataFrame({"user_id": range(8000), "item_id": -1})
    bot = pd.DataFrame({"user_id": -1, "item_id": range(100_000)})
    inputs = read_inputs(
        engine, Sources(pd.concat([usual, bag, bot])), resolve(QUICK), user_blocks=4
    )
    sizes = training_blocks(inputs.corpus).map(lambda block: len(block.rows)).collect()
    assert len(sizes) == 4
    assert max(sizes) < 1.4 * np.mean(sizes)


@pytest.mark.parametrize("returns", ["cancel", "ignore"])
def test_what_a_user_disliked_or_returned_is_not_offered_to_them(tmp_path, returns):
    rows = [("ann", "mug", 5), ("ann", "pot", -5), ("ann", "jug", 1), ("ann", "jug", -1)]
    rows += [("ann", "cup", 0), *(("bo", item, 5) for item in ("mug", "pot", "jug", "cup", "tin"))]
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "weight"])
    run = urnlda.train(events, output=tmp_path, settings={**QUICK, "events.returns": returns})
    assert run.recommendations.query("user_id == 'ann'").item_id.tolist() == ["tin"]


def test_decimal_ids_give_the_tables_of_whole_numbers_and_keep_their_type(shop, tmp_path):
    whole = pa.Table.from_pandas(shop.events)
    decimals = whole.set_column(1, "item_id", whole["item_id"].cast(pa.decimal128(38, 10)))
    one, other = (
        table(urnlda.train(each, shop.edges, output=tmp_path / name, settings=QUICK), "item_topics")
        for name, each in (("whole", whole), ("decimal", decimals))
    )
    assert isinstance(other.item_id[0], Decimal)
    pd.testing.assert_frame_equal(other.astype({"item_id": "int32"}), one)


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([2**64 - 1, 2**64 - 2], pa.uint64()),
        pa.array([Decimal("1.5"), Decimal(10**20)], pa.decimal128(38, 10)),
        pa.array([0.1, 1e15]),
        pa.array([b"\xff\0", b"ab"], pa.binary(2)),
        pa.array([date(2024, 1, 1), date(2024, 1, 2)]),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_of_any_type_come_out_as_they_went_in(tmp_path, ids):
    pq.write_table(pa.table({"user_id": ids, "item_id": ids}), tmp_path / "events.parquet")
    run = urnlda.train(tmp_path / "events.parquet", output=tmp_path / "out", settings=QUICK)
    assert set(run.user_topics.user_id) == set(run.item_topics.item_id) == set(ids.to_pylist())


ids = st.sampled_from([None, "a", "b", "007", "NA"])
rows = st.lists(st.tuples(ids, ids, st.sampled_from([-1.0, 0.0, 0.5, 3.0])), max_size=15)


@settings(max_examples=20)
@given(rows, rows, st.sampled_from(["binary", "log", "count"]), st.randoms(use_true_random=False))
def test_any_small_log_and_graph_give_sound_tables_in_any_order_and_blocks(
    tmp_path_factory, log, graph, repeats, random
):
    log, graph = [*log, *(("z", item, 1.0) for item in "abcde")], [*graph, ("z", "a", 1.0)]

    def train(blocks):
        events = pd.DataFrame(
            random.sample(log, len(log)), columns=["user_id", "item_id", "weight"]
        )
        edges = pd.DataFrame(random.sample(graph, len(graph)), columns=["src", "dst", "weight"])
        chosen = {**QUICK, "events.repeats": repeats, "training.blocks": blocks}
        chosen["events.max_tokens_per_user"] = 2  # Thinning goes by the order of a user's pairs.
        return urnlda.train(events, edges, output=tmp_path_factory.mktemp("any"), settings=chosen)

    run = train(1)
    assert_finite_and_normalised(run)
    assert_same_tables(run, train(3))


def test_a_run_that_cannot_fit_stops_before_its_first_sweep(shop, tmp_path):
    with pytest.raises(urnlda.SettingsError, match=r"needs about .* training\.exchange=partial"):
        urnlda.train(shop.events, output=tmp_path, settings={"training.memory_gib": 0.01})
    assert not list(tmp_path.iterdir())
