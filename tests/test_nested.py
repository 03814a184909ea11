"""JSON, and fields inside structs and lists."""

import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reading import read_log, saved
from urnlda import InputError
from urnlda.contracts import MAX_JSON_DEPTH
from urnlda.inputs import json_fields, json_lines

ORDERS = [
    {"who": {"id": "ann"}, "items": [{"sku": 1, "n": 2, "name": "Mug"}, {"sku": 2, "n": 3}]},
    {"who": {"id": "bo"}, "items": [{"sku": None, "n": 1}, {"sku": 1, "n": 4}]},
    {"who": {"id": "cy"}, "items": []},
    {"who": {"id": "di"}, "items": None},
    {"who": None, "items": [{"sku": 1, "n": 1}]},
]


def as_lines(folder, records):
    return saved(folder, "\n".join(map(json.dumps, records)), "events.jsonl")


def as_parquet(folder, records):
    pq.write_table(pa.Table.from_pylist(records), folder / "events.parquet")
    return folder / "events.parquet"


FORMS = {
    "lines": as_lines,
    "array": lambda folder, records: saved(folder, json.dumps(records, indent=2)),
    "arrays": lambda folder, records: as_lines(folder, [records[:1], records[1:]]),
    "parquet": as_parquet,
    "arrow": lambda _, records: pa.Table.from_pylist(records),
    "pandas": lambda _, records: pd.DataFrame(records),
    "pandas from parquet": lambda folder, records: pd.read_parquet(as_parquet(folder, records)),
    "polars": lambda _, records: pl.from_arrow(pa.Table.from_pylist(records)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_item_of_an_array_is_a_row(tmp_path, form):
    names = {"user_col": "Who.ID", "item_col": "items.sku", "weight_col": "items.n"}
    log = read_log(FORMS[form](tmp_path, ORDERS), title_col="items.name", **names)
    assert log.rows == [("ann", "1", 2), ("ann", "2", 3), ("bo", "1", 4)]
    assert (log.titles, log.dropped) == ({"1": "Mug"}, {"no_item": 3, "no_user": 1})


@pytest.mark.parametrize("form", FORMS)
def test_a_missing_column_is_answered_with_the_fields_that_are_there(tmp_path, form):
    with pytest.raises(InputError, match=r"It has: who, items, who\.id, items\.\w+"):
        read_log(FORMS[form](tmp_path, ORDERS))


@pytest.mark.parametrize("form", FORMS)
def test_a_column_of_that_very_name_wins_over_a_path(tmp_path, form):
    records = [{"user_id": 1, "p": {"sku": "inner"}, "p.sku": ["mug", "pot"]}] * 2
    log = read_log(FORMS[form](tmp_path, records), item_col="p.sku")
    assert log.tokens == {("1", "mug"): 1, ("1", "pot"): 1}


@pytest.mark.parametrize("form", ["lines", "array", "pandas"])
def test_a_field_that_is_not_used_may_hold_anything(tmp_path, form):
    odd = [1, "one", [1, "one"], {"a": {}}, None, 10**30, float("nan"), "\ud83d"]
    records = [{"user_id": 1, "x": each, "p": {"sku": 7, "x": each, "X": 1}} for each in odd]
    assert read_log(FORMS[form](tmp_path, records), item_col="p.sku").rows == [("1", "7", 1)] * 8


def test_bytes_of_another_encoding_in_a_field_that_is_not_used_do_no_harm(tmp_path):
    assert read_log(saved(tmp_path, b'{"user_id": 1, "item_id": 2, "\xe9t\xe9": "\xe9"}')).rows


def test_parts_may_have_different_fields(tmp_path):
    for part, fields in enumerate([{"sku": "mug", "x": 1}, {"x": "one"}, {"sku": "pot"}]):
        table = pa.Table.from_pylist([{"user_id": 1, "p": fields}])
        pq.write_table(table, tmp_path / f"{part}.parquet")
    log = read_log(tmp_path, item_col="p.sku")
    assert (log.rows, log.dropped) == ([("1", "mug", 1), ("1", "pot", 1)], {"no_item": 1})


@pytest.mark.parametrize("chunk", [1, 2, 100])
def test_types_and_fields_may_change_along_a_file(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(json_lines, "_RECORDS_PER_CHUNK", chunk)
    monkeypatch.setattr(json_fields, "_RECORDS_HELD", chunk)
    records = [{"user_id": 1, "item_id": item} for item in (7, "7", 2**64 + 1, None, [7, 8])]
    log = read_log(as_lines(tmp_path, [*records, {**records[0], "title": "Mug"}]), repeats="count")
    assert log.tokens == {("1", "7"): 4, ("1", "8"): 1, ("1", str(2**64 + 1)): 1}
    assert (log.titles, log.dropped) == ({"7": "Mug"}, {"no_item": 1})


@pytest.mark.parametrize("first", ['id": 2}\n', "# exported on Monday\n"])
def test_broken_lines_are_counted_even_the_first(tmp_path, first):
    good = '{"user_id": 1, "item_id": 2}\n'
    log = read_log(saved(tmp_path, first + good * 20 + '7\n\n{"user_id": 1, "it'))
    assert (len(log.rows), log.dropped) == (20, {"malformed": 3})


def test_one_list_or_object_among_plain_values_costs_only_its_row(tmp_path):
    good = {"user_id": 1, "item_id": 2, "weight": 3, "timestamp": "2024-03-01", "title": "Mug"}
    odd = [{"user_id": [1, 2]}, {"user_id": {}}, {"weight": []}, {"timestamp": []}]
    records = [*[good] * 20, *(good | each for each in [*odd, {"title": ["a", "b"]}])]
    log = read_log(as_lines(tmp_path, records), since="2024-01-01")
    assert (log.rows, log.titles) == ([("1", "2", 3)] * 21, {"2": "Mug"})
    reasons = ("malformed", "no_user", "unreadable_weight", "unreadable_time")
    assert log.dropped == dict.fromkeys(reasons, 1)


def test_lists_of_different_lengths_are_malformed(tmp_path):
    records = [{"user_id": 1, "item_id": [1, 2], "weight": [3, 4]}] * 9
    log = read_log(as_lines(tmp_path, [*records, {**records[0], "weight": [3]}]))
    assert (len(log.rows), log.dropped) == (18, {"malformed": 2})


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting_is_read_up_to_its_limit_and_refused_past_it(tmp_path, opening, closing):
    def nested(depth):
        inner = f"{opening * (depth - 1)}1{closing * (depth - 1)}"
        lines = (f'{{"user_id": 1, "item_id": 2, "x": {each}}}' for each in (1, inner))
        return saved(tmp_path, "\n".join(lines))

    assert len(read_log(nested(MAX_JSON_DEPTH)).rows) == 2
    for depth in (MAX_JSON_DEPTH + 1, 100_000):
        with pytest.raises(InputError, match=f"line 2 of .* more than {MAX_JSON_DEPTH} deep"):
            read_log(nested(depth))
