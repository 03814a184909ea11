"""How many blocks the users are cut into, when `--blocks` is not given."""

import functools
import operator

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from urnlda.dataflow.threads import Threads
from urnlda.pipelines.reading import Sources, read_inputs
from urnlda.settings import TrainingSettings, resolve
from urnlda.training import plan
from urnlda.values.ids import TEXT, IdSample

M = 1_000_000


@settings(max_examples=15)
@given(st.integers(0, 200_000), st.integers(1, 5))
def test_distinct_ids_are_estimated_alike_however_the_log_is_cut(count, chunks):
    ids = pa.array(np.arange(count)).cast(TEXT)
    overlapping = [IdSample.of(ids[first * count // chunks :]) for first in range(chunks)]
    estimate = functools.reduce(operator.add, overlapping).distinct()
    assert estimate == IdSample.of(ids).distinct() == pytest.approx(count, rel=0.05)


@pytest.mark.parametrize(
    ("items", "training", "blocks"),
    [
        (M, {}, 8),
        (5 * M, {}, 14),
        (10 * M, {}, 26),
        (40 * M, {}, 26),
        (10 * M, {"blocks": 8}, 8),
        (10 * M, {"engine": "local", "threads": 2}, 8),
    ],
)
def test_a_larger_catalogue_gets_smaller_blocks_on_spark(items, training, blocks):
    assert plan.count_user_blocks(TrainingSettings(**training), 50 * M, items, Threads(2)) == blocks


@pytest.mark.parametrize("kind", [pa.int64(), pa.string()])
@pytest.mark.parametrize(("items", "blocks"), [(100, 3), (300, 9)])
def test_the_blocks_follow_the_items_of_the_log(engine, monkeypatch, kind, items, blocks):
    monkeypatch.setattr(plan, "_TOKENS_PER_BLOCK", 900)
    monkeypatch.setattr(plan, "_LEAST_TOKENS_PER_BLOCK", 1)
    monkeypatch.setattr(plan, "_MANY_ITEMS", 100)
    rows = np.arange(2700)
    events = pa.table({"user_id": rows // 10, "item_id": pa.array(rows % items).cast(kind)})
    assert len(read_inputs(engine, Sources(events), resolve()).corpus.pairs) == blocks
