import gzip
from datetime import UTC, datetime

import pandas as pd
import pytest

from urnlda import InputError
from urnlda.corpus.pairs import read_pairs
from urnlda.inputs import values
from urnlda.inputs.events import read_events
from urnlda.model.amounts import event_time, to_micros
from urnlda.settings import resolve

CLEAN = 'user_id,item_id,weight,title\n007,1e5,1.5,"Mug, 6"" tall"\nNA,null,2,"Café\nset"\n'
ROWS = [("007", "1e5", 1.5, 'Mug, 6" tall'), ("NA", "null", 2.0, "Café\nset")]
SEMICOLONS = 'user_id;item_id;weight;title\n007;1e5;1,5;"Mug, 6"" tall"\nNA;null;2;"Café\nset"\n'


def usable(spark, path, settings=None):
    rows = read_events(spark, path, resolve(settings)).rows.collect()
    assert {row.reason for row in rows} <= {None, "empty_row"}
    kept = [row for row in rows if not row.reason]
    return sorted((r.user_id, r.item_id, r.weight, r.title.replace("\r", "")) for r in kept)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t").replace("1,5", "1.5"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN.replace("user_id,item_id", '"user_id","item_id"'),
        CLEAN.replace("user_id,item_id,weight", "User ID, item.id ,WEIGHT"),
        "Sales export,,,\nMade on Monday\n\n" + CLEAN,
        CLEAN.replace('tall"', 'tall",,').replace("title", "title,note"),
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("\n", "\r\n", 1),
        CLEAN.replace('"\n', '"\r\n'),
        CLEAN.replace('"\n', '"\r').replace("title\n", "title\r"),
        CLEAN.replace("\nNA", "\n\n,,,\nNA") + "\n\n",
        '{"user_id": "007", "item_id": "1e5", "weight": 1.5, "title": "Mug, 6\\" tall"}\n'
        '{"user_id": "NA", "item_id": "null", "weight": 2, "title": "Café\\nset"}\n',
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(spark, tmp_path, text):
    path = tmp_path / "ventes d'été [1].txt"
    path.write_bytes(text.encode())
    assert usable(spark, path) == ROWS


def test_partitions_may_be_gzipped_and_order_their_columns_differently(spark, tmp_path):
    for day, text in enumerate(
        [
            'user_id,item_id,weight,title,Tax,Tax %\n007,1e5,1.5,"Mug, 6"" tall",1,2',
            'Title;weight;item_id;user_id\n"Café\nset";2;null;NA',
        ]
    ):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}/part.csv.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "day=0/empty.csv.gz").write_bytes(gzip.compress(b""))
    (tmp_path / "_SUCCESS").write_text("done")
    assert usable(spark, tmp_path) == ROWS


@pytest.mark.parametrize("encoding", ["windows-1252", "latin-1", "UTF-16"])
def test_another_encoding_is_refused_until_it_is_named(spark, scratch, tmp_path, encoding):
    path = tmp_path / "events.csv"
    path.write_bytes(CLEAN.encode(encoding))
    with pytest.raises(InputError, match=r"csv\.encoding"):
        read_pairs(read_events(spark, path, resolve()), resolve(), scratch)
    assert usable(spark, path, {"csv.encoding": encoding}) == ROWS


def test_a_catalog_table_is_read_and_its_name_is_never_sql(spark):
    schema = "user_id string, item_id string, weight double, title string"
    spark.createDataFrame(ROWS, schema).createOrReplaceTempView("sales")
    assert usable(spark, "table:sales") == ROWS
    with pytest.raises(InputError, match="Cannot read table:sales; DROP"):
        usable(spark, "table:sales; DROP VIEW sales")


def test_pandas_nanoseconds_and_float_ids_are_read(spark, tmp_path):
    moment = pd.Series(["2024-03-05 14:30:00"], dtype="datetime64[ns]")
    frame = pd.DataFrame({"user_id": [1], "a`b.c": [17850123.0], "timestamp": moment})
    frame.to_parquet(tmp_path / "events.parquet")
    row = read_events(spark, tmp_path, resolve({"events.item_col": "a`b.c"})).rows.first()
    assert (row.item_id, row.item_key, row.micros) == (17850123.0, "17850123", AFTERNOON)


AFTERNOON = to_micros(datetime(2024, 3, 5, 14, 30, tzinfo=UTC))
MIDNIGHT = to_micros(datetime(2024, 3, 5, tzinfo=UTC))
TIMES = {
    AFTERNOON: "2024-03-05 14:30:00|2024-03-05T14:30:00Z|2024-03-05T16:30:00.000+02:00|"
    "2024-03-05 14:30|"
    "2024-03-05T09:30-0500|2024/3/5 14:30|20240305T143000|20240305143000|"
    "202403051430|5 Mar 2024 14:30|"
    "March 5, 2024 2:30 PM|Tue, 05 Mar 2024 14:30:00 GMT|05/03/2024 02:30:00 pm|5.3.24 14:30|"
    "2024-03-05 14:30:00 UTC|1709649000|1709649000.0|1709649000000|1709649000000000000|1.709649E9",
    MIDNIGHT: "2024-03-05|20240305|20240305.0|05-Mar-24|5/3/2024|5/3/2024 12:00 AM",
    to_micros(datetime(1999, 12, 31, tzinfo=UTC)): "31/12/99",
    None: "soon|2024|45356|2024-13-05|14:30|now|05032024|2024-06-01 14:30:00 BST",
}


def test_times_do_not_depend_on_their_spelling_or_the_sessions_zone(spark):
    expected = {text: micros for micros, texts in TIMES.items() for text in texts.split("|")}
    other = spark.newSession()
    other.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    frame = other.createDataFrame([(text,) for text in expected], "time string")
    read = values.with_micros(frame, "time", resolve({"events.date_order": "day-first"}).events)
    assert dict(read.collect()) == expected


def test_times_follow_the_stated_zone_and_order(spark):
    frame = spark.createDataFrame([("3/5/2024 9:30",), ("2024-03-05T14:30:00Z",)], "time string")
    events = resolve(
        {"events": {"timezone": "America/New_York", "date_order": "month-first"}}
    ).events
    assert [row.micros for row in values.with_micros(frame, "time", events).collect()] == [
        AFTERNOON
    ] * 2


@pytest.mark.parametrize(
    ("decimal", "comma", "point"), [("point", 1234, 1.234), ("comma", 1.234, 1234)]
)
def test_numbers_are_read_in_any_common_spelling(spark, decimal, comma, point):
    expected = {"3": 3, "2,5": 2.5, "1.234,5": 1234.5, "1,234.5": 1234.5, "1,234,567": 1234567}
    expected |= {
        "1 234": 1234,
        "(4)": -4,
        "4-": -4,
        "−4": -4,
        "1e3": 1000,
        "1,234": comma,
        "1.234": point,
    }
    expected |= dict.fromkeys(["NaN", "Infinity", "two", "5d", ""])
    frame = spark.createDataFrame([(text,) for text in expected], "weight string")
    assert dict(values.with_number(frame, "weight", decimal, ";").collect()) == expected
    assert dict(values.with_number(frame, "weight", decimal, ",").collect())["1.234"] == 1.234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"user_id,item_id,timestamp\n", "has no usable rows: it has none"),
        (b"user_id,item_id,timestamp\n,a,2024-05-01\n", "1 no user"),
        (
            b"CustomerID,item_id\n1,2\n",
            "no column 'user_id'. It has: CustomerID, item_id. Name one with --user-col",
        ),
        (b"user_id,item_id\n1,2\n", "needs times"),
        (b"user_id,User ID,item_id,Item Id,item_id\n1,2,3,4,5\n", "several columns"),
        (b"user_id,item_id,timestamp\n1,2,01/02/2024\n", "events.date_order"),
        (b'user_id,item_id,timestamp,weight\n1,2,2024-05-01,"1,234"\n', "csv.decimal"),
        (
            b"user_id,item_id,timestamp,weight\n1,2,2024-05-01,lots\n",
            r"(?s)unreadable weight.*lots",
        ),
        (b"user_id,item_id,timestamp\n1,2,2024-05-01,extra\n", "malformed"),
        (b"user_id,item_id,timestamp\n1," + b"x" * 5000 + b",2024-05-01\n", "more than 4096"),
        (b'user_id,timestamp,item_id\n1,2024-05-01,"a\n2,2024-05-01,b\n', "swallow the rows"),
        (b'user_id,item_id,timestamp,weight\n1,2,2024-05-01,"(1,234)"\n', "csv.decimal"),
        (b"user_id,item_id,timestamp\n1,2,soon\n", r"(?s)unreadable time.*soon"),
        (b'{"user_id": 1, "item_id": 2, "timestamp": "2024-05-01"}\n{"cut', r"(?s)malformed.*cut"),
        (b'{"user_id": 1, "item_id": 2, "timestamp": "2024-05-01"}\n{"\xe9t": 1}', "csv.encoding"),
        (b"PAR1 and then nothing", "Cannot read"),
        (b"PK\3\4", "workbook"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(spark, scratch, tmp_path, content, message):
    (tmp_path / "events").write_bytes(content)
    settings = resolve({"events.since": "2024-01-01"})
    with pytest.raises(InputError, match=message):
        read_pairs(read_events(spark, tmp_path / "events", settings), settings, scratch)


def test_a_delta_table_is_never_read_as_bare_parquet(spark, tmp_path):
    sales = tmp_path / "sales"
    (sales / "_delta_log").mkdir(parents=True)
    (sales / "day=1").mkdir()
    pd.DataFrame({"user_id": [1], "item_id": [2]}).to_parquet(sales / "day=1/0-a.parquet")
    for path in (tmp_path, sales, sales / "day=1", sales / "*/*.parquet"):
        with pytest.raises(InputError, match="Delta table"):
            read_events(spark, path, resolve())


@pytest.mark.parametrize("pattern", ["", "*"])
@pytest.mark.parametrize("folders", [("", "2024"), ("", "day=1"), ("y=1/m=1", "y=2/m=1")])
def test_no_part_is_missed_whatever_the_folders(spark, tmp_path, pattern, folders):
    (tmp_path / "._SUCCESS.crc").write_text("crc")
    for user, folder in enumerate(folders):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"user_id": [user], "item_id": [2]}).to_parquet(
            tmp_path / folder / "a.parquet"
        )
    rows = read_events(spark, tmp_path / pattern, resolve()).rows.collect()
    assert sorted(row.user_id for row in rows) == [0, 1]


@pytest.mark.parametrize(
    ("setting", "text", "title"),
    [
        ({"delimiter": "~"}, "user_id~item_id~title\n1~2~a,b", "a,b"),
        ({"escape": "backslash"}, 'user_id,item_id,title\n1,2,"6\\", tall"', '6", tall'),
        ({"trust_quotes": True}, 'user_id,item_id,title\n1,2,"a\nb,c,d"', "a\nb,c,d"),
        ({"trust_encoding": True}, "user_id,item_id,title\n1,2,caf\ufffd", "caf\ufffd"),
    ],
)
def test_a_setting_settles_what_a_file_leaves_open(spark, tmp_path, setting, text, title):
    (tmp_path / "events.csv").write_bytes(text.encode())
    assert usable(spark, tmp_path, {"csv": setting}) == [("1", "2", 1.0, title)]


def test_unreadable_values_are_counted_and_mixed_spellings_warned_of(
    spark, scratch, tmp_path, caplog
):
    rows = [f"{user},7,2024-05-01,1" for user in range(20)] + ["1.0,7,2024-05-01,1", "1,7,soon,1"]
    rows += [f"1,7,2024-05-01,{weight}" for weight in ("NaN", "inf", "two")]
    (tmp_path / "events.csv").write_text("\n".join(["user_id,item_id,timestamp,weight", *rows]))
    settings = resolve({"events.since": "2024-01-01"})
    pairs = read_pairs(read_events(spark, tmp_path, settings), settings, scratch)
    assert pairs.rows_dropped == {"unreadable_time": 1, "unreadable_weight": 3}
    assert "user ids like both '0' and '1.0'" in caplog.text


def test_a_date_that_became_a_float_is_still_a_date(spark):
    frame = spark.createDataFrame([(20240305.0,)], "time double")
    assert values.with_micros(frame, "time", resolve().events).first().micros == MIDNIGHT
    assert event_time(20240305.0, resolve().events) == MIDNIGHT


def test_serving_reads_times_as_training_does():
    for value in (202403051430, 1709649000, 1709649000000.0, "2024-03-05T15:30+01:00"):
        assert event_time(value, resolve().events) == AFTERNOON
    assert event_time(20240305, resolve().events) == MIDNIGHT
