"""Ids, names, records and values, as warehouses and streams export them."""

import json
import uuid
from unittest import mock

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import urnlda
from reading import read_log, saved
from urnlda import InputError
from urnlda.cli import main
from urnlda.engines.local import LocalEngine
from urnlda.inputs import delimited, json_lines
from urnlda.inputs.items import read_titles
from urnlda.settings import resolve

UUIDS = [uuid.uuid5(uuid.NAMESPACE_OID, str(number)) for number in range(40)]
RECORDS = [{"user_id": user, "item_id": "a}{b"} for user in range(10)]


def parquet(path, **columns):
    pq.write_table(pa.table(columns), path, store_schema=False)
    return path


def listed(folder, ids, column="user_id"):
    return str(saved(folder, "\n".join([column, *ids]), f"{column}.csv"))


@pytest.mark.parametrize("is_log_binary", [True, False])
@pytest.mark.parametrize(
    ("as_bytes", "as_text"),
    [
        (lambda each: each.bytes, str),
        (lambda each: each.bytes, lambda each: str(each).upper()),
        (lambda each: each.bytes, lambda each: each.hex),
        (lambda each: each.bytes[:8], lambda each: f"0x{each.hex[:16].upper()}"),
        (lambda each: each.bytes[:8], lambda each: f"\\x{each.hex[:16]}"),
        (lambda each: str(each).encode(), str),
        (lambda each: b"%d" % each.time_low, lambda each: str(each.time_low)),
    ],
    ids=["uuid", "capitals", "hex", "0x", "postgres", "uuid as bytes", "digits as bytes"],
)
def test_a_binary_id_matches_its_text_in_a_list(tmp_path, as_bytes, as_text, is_log_binary):
    in_log, in_list = (as_bytes, as_text) if is_log_binary else (as_text, as_bytes)
    ids = list(map(in_log, UUIDS))
    events = parquet(tmp_path / "events.parquet", user_id=ids, item_id=ids)
    users = parquet(tmp_path / "users.parquet", user_id=list(map(in_list, UUIDS[:5])))
    items = parquet(tmp_path / "items.parquet", item_id=list(map(in_list, UUIDS[5:8])))
    log = read_log(events, exclude_users=str(users), exclude_items=str(items))
    assert log.dropped == {"excluded_user": 5, "excluded_item": 3}


def test_a_list_beside_binary_ids_may_name_absent_users_but_not_another_kind(tmp_path):
    ids = [each.bytes for each in UUIDS[:20]]
    events = parquet(tmp_path / "events.parquet", user_id=ids, item_id=ids)
    assert not read_log(events, exclude_users=listed(tmp_path, map(str, UUIDS[20:]))).dropped
    with pytest.raises(InputError, match="of another kind"):
        read_log(events, exclude_users=listed(tmp_path, ["ann@example.com"]))


def test_a_log_of_uuids_trains_with_lists_of_text_and_serves_by_either(tmp_path):
    pairs = [(user, user % 2 * 10 + (user + n) % 10) for user in range(40) for n in range(6)]
    users, items = (
        pa.array([UUIDS[n].bytes for n in ns], pa.uuid()) for ns in zip(*pairs, strict=True)
    )
    events = parquet(tmp_path / "events.parquet", user_id=users, item_id=items)
    titles = [f"{UUIDS[n]},{'Tent' if n < 10 else 'Guitar'} {n}" for n in range(20)]
    edges = saved(tmp_path, f"src,dst\n{UUIDS[30]},{UUIDS[0]}\n", "edges.csv")
    flags = {
        "events": events,
        "items": listed(tmp_path, titles, "item_id,title"),
        "edges": edges,
        "exclude-users": listed(tmp_path, map(str, UUIDS[:4])),
        "output": tmp_path / "out",
    }
    fixed = ["train", "--engine=local", "--topics=2", "--sweeps=10", "--run-id=r"]
    assert main([*fixed, *(f"--{flag}={value}" for flag, value in flags.items())]) == 0
    profiles, topics, item_topics = (
        pd.read_parquet(tmp_path / "out/r" / name)
        for name in ("user_topics", "topics", "item_topics")
    )
    assert set(profiles.user_id) == {each.bytes for each in UUIDS[4:]}
    assert topics.label.str.contains("Tent|Guitar").all()
    assert UUIDS[30].bytes in set(item_topics.item_id)
    model, item = urnlda.load(tmp_path / "out"), UUIDS[0]
    by_bytes = model.recommend([item.bytes])
    assert (
        by_bytes == model.recommend([item]) == model.recommend([str(item)]) != model.recommend([])
    )


def test_ids_that_are_binary_in_only_some_parts_are_refused(tmp_path):
    parquet(tmp_path / "a.parquet", user_id=[UUIDS[0].bytes], item_id=[1])
    parquet(tmp_path / "b.parquet", user_id=[str(UUIDS[0])], item_id=[2])
    with pytest.raises(InputError, match="user ids that are binary in only some files"):
        read_log(tmp_path)


@pytest.mark.parametrize(("kind", "number"), [(pa.float64(), 2**53), (pa.float32(), 2**24)])
def test_ids_that_floats_have_rounded_are_refused_by_the_name_of_their_part(tmp_path, kind, number):
    parquet(tmp_path / "a.parquet", user_id=[number + 1], item_id=[1])
    parquet(tmp_path / "b.parquet", user_id=pa.array([number - 1.0], kind), item_id=[1])
    assert [row[0] for row in read_log(tmp_path).rows] == [str(number - 1), str(number + 1)]
    parquet(tmp_path / "b.parquet", user_id=pa.array([number + 1.0, None], kind), item_id=[1, 1])
    with pytest.raises(InputError, match=r"b\.parquet has ids that are floats too large"):
        read_log(tmp_path)
    with pytest.raises(InputError, match="floats too large"):
        read_log(tmp_path / "a.parquet", exclude_users=str(tmp_path / "b.parquet"))


def test_long_ids_are_written_exactly_beside_a_part_of_short_floats(tmp_path):
    (tmp_path / "log").mkdir()
    users, items = [2**60 + user for user in range(20) for _ in range(3)], [1, 2, 3] * 20
    parquet(tmp_path / "log/a.parquet", user_id=users, item_id=items)
    parquet(tmp_path / "log/b.parquet", user_id=[7.0], item_id=[1])
    flags = [f"--events={tmp_path}/log", f"--output={tmp_path}/out", "--run-id=r"]
    assert main(["train", "--engine=local", "--topics=2", "--sweeps=5", *flags]) == 0
    assert set(map(int, pd.read_parquet(tmp_path / "out/r/user_topics").user_id)) == {7, *users}


@pytest.mark.parametrize("form", ["parquet", "json", "one json"])
def test_parts_may_spell_their_columns_differently(tmp_path, form):
    spellings = [("User_ID", "P", "SKU"), ("user_id", "p", "sku"), ("userId", "p", "Sku")]
    for at, (user, top, item) in enumerate(spellings):
        record = {user: at, top: {item: at}}
        if form == "parquet":
            pq.write_table(pa.Table.from_pylist([record]), tmp_path / f"{at}.parquet")
        else:
            with (tmp_path / f"{at * (form == 'json')}.json").open("a") as file:
                print(json.dumps(record), file=file)
    assert read_log(tmp_path, item_col="p.sku").rows == [(n, n, 1) for n in "012"]


@pytest.mark.parametrize("gap", ["", " ", ",", ",\n", "\n\ufeff"])
@pytest.mark.parametrize("indent", [None, 2])
def test_json_records_may_stand_end_to_end(tmp_path, gap, indent):
    log = read_log(saved(tmp_path, gap.join(json.dumps(each, indent=indent) for each in RECORDS)))
    assert (log.rows, log.dropped) == ([(str(user), "a}{b", 1) for user in range(10)], {})


def test_a_broken_record_among_joined_ones_costs_only_itself(tmp_path):
    good = "".join(map(json.dumps, RECORDS))
    log = read_log(saved(tmp_path, good + '{"user_id": oops}' + good + '{"user_'))
    assert (len(log.rows), log.dropped) == (20, {"malformed": 2})


def test_each_json_record_is_parsed_once(tmp_path):
    path = saved(tmp_path, "\n".join(map(json.dumps, RECORDS)))
    with mock.patch.object(json_lines, "from_json", wraps=json_lines.from_json) as parser:
        assert len(read_log(path).rows) == parser.call_count == len(RECORDS)


@pytest.mark.parametrize("form", ["parquet", "csv", "json", "frame"])
def test_a_path_leads_into_a_column_of_json_text(tmp_path, form):
    cells = [{"sku": f"s{n}", "cart": {"n": n + 1}, "at": "2024-05-01"} for n in range(9)]
    table = pd.DataFrame({"user_id": 1, "Properties": [*map(json.dumps, cells), "{cut", None]})
    if form != "frame":
        options = {"orient": "records", "lines": True} if form == "json" else {}
        getattr(table, f"to_{form}")(tmp_path / "events", index=False, **options)
        table = tmp_path / "events"
    names = {"item_col": "properties.sku", "weight_col": "properties.cart.n"}
    log = read_log(table, **names)
    assert (log.rows, log.dropped) == ([("1", f"s{n}", n + 1) for n in range(9)], {"no_item": 2})
    assert len(read_log(table, **names, time_col="properties.at", since="2024-01-01").rows) == 9
    with pytest.raises(InputError, match=r"no column 'properties\.when'.*Properties\.at"):
        read_log(table, **names, time_col="properties.when")
    with pytest.raises(InputError, match="whole JSON records"):
        read_log(table, item_col="properties")


def test_a_warehouses_null_is_no_user_item_title_or_time(tmp_path, caplog):
    rows = [r"ann,mug,\N,\N", r"bo,mug,\N,\N", r"cy,mug,Mug,\N", r"\N,mug,Mug,\N", r"di,\N,\N,\N"]
    log = read_log(saved(tmp_path, "\n".join(["user_id,item_id,title,timestamp", *rows])))
    assert (log.titles, log.dropped) == ({"mug": "Mug"}, {"no_user": 1, "no_item": 1})
    assert "cannot be read" not in caplog.text


@given(
    st.lists(st.text("a\t\n\\", max_size=4), min_size=1, max_size=6),
    st.sampled_from([1, 10_000]),
)
def test_a_backslash_keeps_a_delimiter_or_a_line_break_in_its_value(
    tmp_path_factory, searches, chunk
):
    escapes = str.maketrans({each: f"\\{each}" for each in "\t\n\\"})
    lines = [f"{at}\tq{each.translate(escapes)}\tsku{at}\n" for at, each in enumerate(searches)]
    path = saved(tmp_path_factory.mktemp("hits"), "".join(["user_id\tsearch\titem_id\n", *lines]))
    with mock.patch.object(delimited, "_CHARACTERS_PER_CHUNK", chunk):
        log = read_log(path, {"csv.escape": "backslash"})
    assert (log.rows, log.dropped) == ([(str(n), f"sku{n}", 1) for n in range(len(lines))], {})


def test_with_no_setting_a_backslash_is_an_escape_only_where_that_mends_a_row(tmp_path):
    text = "user_id,item_id,title\n1,C:\\,D:\\\n2,mug,Mug\\, tall\n4,jar,Jam\\\njar\n3,pot,E:\\\n"
    assert read_log(saved(tmp_path, text)).titles == {
        "C:\\": "D:\\",
        "mug": "Mug, tall",
        "jar": "Jam jar",
        "pot": "E:\\",
    }


@pytest.mark.parametrize("space", ["\u202f", "\u00a0"])
def test_any_space_may_stand_before_pm(space):
    times = [f"Mar 1, 2025, 1:02:03{each}PM UTC" for each in (" ", space)]
    log = read_log(pd.DataFrame({"user_id": 1, "item_id": 2, "timestamp": times}))
    assert log.micros == [pd.Timestamp("2025-03-01T13:02:03Z").value // 1000] * 2


def test_ids_with_spaces_between_them_are_refused_until_split_and_words_are_not():
    def log_of(word):
        cells = [" ".join(word(user + n) for n in range(3)) for user in range(20)]
        return pd.DataFrame({"user_id": range(20), "item_id": cells})

    with pytest.raises(InputError, match="item_separator=' '"):
        read_log(log_of("N{}".format))
    assert len(read_log(log_of("N{}".format), item_separator=" ").rows) == 60
    assert len(read_log(log_of(lambda n: chr(97 + n) * 3)).rows) == 20


def test_a_catalogue_with_no_header_has_its_own_setting_beside_such_a_log(tmp_path):
    path, of_log = (
        saved(tmp_path, "N1\thome\tMug\nN2\thome\tPot\n"),
        {"csv.columns": "user_id,item_id"},
    )
    with LocalEngine(1) as engine:
        with pytest.raises(InputError, match=r"--set items\.columns=item_id,"):
            read_titles(engine, path, resolve(of_log))
        found = read_titles(engine, path, resolve(of_log, {"items.columns": "item_id,aisle,title"}))
    assert found.titles.texts.to_pylist() == ["Mug", "Pot"]
