"""Files, folders and frames, whatever their format."""

import bz2
import gzip
import lzma
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reading import read_log, saved
from urnlda import InputError, UrnldaError
from urnlda.cli import main
from urnlda.inputs.faults import Origin
from urnlda.inputs.weights import read_weights

CSV = b"user_id,item_id\nann,mug\nbo,pot\n"
JSON = b'{"user_id": "ann", "item_id": "mug"}\n{"user_id": "bo", "item_id": "pot"}\n'
ROWS = [("ann", "mug", 1.0), ("bo", "pot", 1.0)]


def train(events, output, *flags):
    job = ["train", "--engine=local", "--topics=2", "--sweeps=2", "--run-id=a"]
    return main([*job, f"--events={events}", f"--output={output}", *flags])


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


@pytest.mark.parametrize(
    ("decimal", "comma", "point"), [("point", 1234, 1.234), ("comma", 1.234, 1234)]
)
def test_numbers_are_read_in_any_common_spelling(decimal, comma, point):
    expected = {"3": 3, "2,5": 2.5, "1.234,5": 1234.5, "1,234.5": 1234.5, "1,234,567": 1234567}
    expected |= {"1 234": 1234, "(4)": -4, "4-": -4, "−4": -4, "1e3": 1000}
    expected |= {"1,234": comma, "1.234": point}
    expected |= dict.fromkeys(["NaN", "Infinity", "two", "5d", "", "1e999"], np.nan)

    def read(delimiter):
        numbers, _ = read_weights(pa.array(list(expected)), Origin("", True, delimiter), decimal)
        return dict(zip(expected, numbers, strict=True))

    assert read(";") == pytest.approx(expected, nan_ok=True)
    assert read(",")["1.234"] == 1.234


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
        (b"user_id,item_id,timestamp,weight\n1,2,2024-05-01,lots\n", "unreadable weight"),
        (b"user_id,item_id,timestamp\n1,2,2024-05-01,extra\n", "malformed"),
        (b"user_id,item_id,timestamp\n1," + b"x" * 5000 + b",2024-05-01\n", "more than 4096"),
        (b'user_id,timestamp,item_id\n1,2024-05-01,"a\n2,2024-05-01,b\n', "swallow the rows"),
        (b'user_id,item_id,timestamp,weight\n1,2,2024-05-01,"(1,234)"\n', "csv.decimal"),
        (b"user_id,item_id,timestamp\n1,2,soon\n", "unreadable time"),
        (b"user_id,item_id,timestamp\n1,2,45413\n1,3,45413.75\n", "spreadsheet's serial dates"),
        (b'{"user_id": 1, "item_id": 2, "timestamp": "2024-05-01"}\n{"cut', "malformed"),
        (b'{"user_id": 1, "item_id": "\xe9t", "timestamp": "2024-05-01"}', "csv.encoding"),
        (b'{"user_id": 1, "item_id": {"sku": 2}, "timestamp": 1}', "name a field inside it"),
        (b'[{"user_id": 1, "item_id": 2},\n{"user_id"', "one whole JSON array"),
        (b"PAR1 and then nothing", "Cannot read"),
        (b"PK\3\4", "workbook"),
        (gzip.compress(CSV * 1000)[:-20], "Cannot read"),
        (bz2.compress(CSV * 1000)[:-20], "Cannot read"),
        (zstd(CSV * 1000)[:-5], "Cannot read"),
        (lzma.compress(CSV), "compressed with xz"),
        (pa.compress(CSV, "lz4", asbytes=True), "compressed with lz4"),
        (gzip.compress(gzip.compress(CSV)), "compressed once"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_bad_file_exits_2_and_one_line_names_its_cause(tmp_path, capsys, content, message):
    assert train(saved(tmp_path, content, "events"), tmp_path / "out", "--since=2024-01-01") == 2
    cause, *examples = capsys.readouterr().err.partition("urnlda: ")[2].splitlines()
    assert message in cause
    assert len(examples) <= 3


def test_a_refusal_shows_the_rows_that_cannot_be_read(tmp_path):
    with pytest.raises(InputError, match=r"(?s)1 malformed, 1 unreadable weight.*spare.*lots"):
        read_log(saved(tmp_path, "user_id,item_id,weight\n1,2,lots\n1,2,3,spare"))


def test_unreadable_values_are_counted_and_mixed_spellings_warned_of(tmp_path, caplog):
    rows = [f"{user},7,2024-05-01,1" for user in range(20)] + ["1.0,7,2024-05-01,1", "1,7,soon,1"]
    rows += [f"1,7,2024-05-01,{weight}" for weight in ("NaN", "inf", "two")]
    path = saved(tmp_path, "\n".join(["user_id,item_id,timestamp,weight", *rows]))
    dropped = read_log(path, since="2024-01-01").dropped
    assert dropped == {"unreadable_time": 1, "unreadable_weight": 3}
    assert "For example: '0' and '1.0'" in caplog.text


@pytest.mark.parametrize(
    ("item", "is_rounded"),
    [("4.00638E+12", True), ("4,00638E+12", True), ("4.0064e+12", True), ("1e5", False)],
)
def test_ids_that_a_spreadsheet_rounded_are_warned_of(tmp_path, caplog, item, is_rounded):
    assert read_log(saved(tmp_path, f"user_id;item_id\nann;{item}")).rows == [("ann", item, 1)]
    assert (f"again as text. For example: '{item}'" in caplog.text) == is_rounded


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, zstd])
@pytest.mark.parametrize("content", [CSV, JSON], ids=["csv", "json"])
def test_compressed_text_is_read_whatever_its_name_and_to_its_end(tmp_path, compress, content):
    members = compress(content[:20]) + compress(content[20:])
    assert read_log(saved(tmp_path, members, "events")).rows == ROWS


@pytest.mark.parametrize("first", [CSV, JSON], ids=["csv", "json"])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("b.xz", lzma.compress(CSV), "with xz"), ("b.snappy", b"\0\0", "with snappy")],
    ids=["xz", "snappy"],
)
def test_another_compression_is_refused_in_any_part(tmp_path, first, name, content, message):
    saved(tmp_path, first, "a")
    saved(tmp_path, content, name)
    with pytest.raises(InputError, match=f"{name} is compressed {message}"):
        read_log(tmp_path)


@pytest.mark.parametrize("empty", range(3))
@pytest.mark.parametrize("name", ["part-{}.snappy.parquet", "day={}/data.parquet", "00000{}_0"])
def test_a_part_of_no_bytes_is_refused_by_name(tmp_path, name, empty):
    for part in range(3):
        parquet(tmp_path / name.format(part), user_id=[part], item_id=[1])
    saved(tmp_path, "", "_SUCCESS")
    path = saved(tmp_path, "", name.format(empty))
    with pytest.raises(InputError, match=f"{path} has 0 bytes"):
        read_log(tmp_path)


def test_an_empty_part_of_text_is_refused_unless_its_writer_finished(tmp_path):
    saved(tmp_path, JSON, "part-0.json")
    saved(tmp_path, "", "part-1.json")
    with pytest.raises(InputError, match=r"part-1\.json has 0 bytes"):
        read_log(tmp_path)
    saved(tmp_path, "", "_SUCCESS")
    assert read_log(tmp_path).rows == ROWS


@pytest.mark.parametrize("has_checksums", [False, True])
def test_damage_anywhere_in_a_parquet_file_is_one_line_or_no_harm(tmp_path, has_checksums):
    rng, path = np.random.default_rng(0), tmp_path / "events.parquet"
    table = pa.table({"user_id": np.arange(400), "item_id": rng.integers(50, size=400).astype(str)})
    pq.write_table(table, path, write_page_checksum=has_checksums, row_group_size=200)
    whole, rows, refusals = path.read_bytes(), read_log(path).rows, []
    for at in range(4, len(whole), len(whole) // 120):
        path.write_bytes(whole[:at] + rng.bytes(12) + whole[at + 12 :])
        try:
            log = read_log(path)
        except InputError as error:
            refusals.append(str(error))
        else:
            assert log.rows == rows if has_checksums else log.account["rows_read"] == len(rows)
    assert len(refusals) > 20
    assert all(str(path) in each and "\n" not in each for each in refusals)


@pytest.mark.parametrize("name", ["2024-06-30T02:00:00/log", "at=02:00/log", "log:1", "s3:log"])
def test_a_colon_in_a_path_is_a_plain_character(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    parquet(tmp_path / f"{name}.parquet", user_id=["ann", "bo"], item_id=["mug", "pot"])
    saved(tmp_path, CSV, f"{name}.csv")
    for path in (f"{name}.parquet", f"{name}.c*", tmp_path / f"{name}.csv"):
        assert read_log(path).rows == ROWS


def test_a_delta_table_is_never_read_as_bare_parquet(tmp_path):
    sales = tmp_path / "sales"
    (sales / "_delta_log").mkdir(parents=True)
    parquet(sales / "day=1/0-a.parquet", user_id=[1], item_id=[2])
    for path in (tmp_path, sales, sales / "day=1", sales / "*/*.parquet"):
        with pytest.raises(UrnldaError, match="Delta table"):
            read_log(path)


@pytest.mark.parametrize("pattern", ["", "*"])
@pytest.mark.parametrize("folders", [("", "2024"), ("", "day=1"), ("y=1/m=1", "y=2/m=1")])
def test_no_part_is_missed_whatever_the_folders(tmp_path, pattern, folders):
    saved(tmp_path, "crc", "._SUCCESS.crc")
    for user, folder in enumerate(folders):
        parquet(tmp_path / folder / "a.parquet", user_id=[user], item_id=[2])
    assert read_log(tmp_path / pattern).rows == [("0", "2", 1), ("1", "2", 1)]


def test_every_row_group_and_every_slice_of_a_frame_is_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr("urnlda.dataflow.engine.ROWS_PER_CHUNK", 7)
    table = pa.table({"user_id": range(100), "item_id": ["mug"] * 100})
    for size in (3, 40):
        pq.write_table(table, tmp_path / f"{size}.parquet", row_group_size=size)
    for source in (table, *tmp_path.iterdir()):
        assert read_log(source).rows == sorted((str(user), "mug", 1) for user in range(100))


def test_a_part_with_no_rows_adds_none(tmp_path, capsys):
    parquet(tmp_path / "log/a.parquet", user_id=pa.array([], pa.string()), item_id=[])
    assert train(tmp_path / "log", tmp_path / "out") == 2
    assert "has no usable rows: it has none" in capsys.readouterr().err
    parquet(tmp_path / "log/b.parquet", user_id=["ann", "bo"], item_id=["mug", "pot"])
    assert read_log(tmp_path / "log").rows == ROWS


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_uuid_objects_are_their_usual_text(frame):
    user = uuid.UUID(int=7)
    assert read_log(frame({"user_id": [user], "item_id": [1]})).rows == [(str(user), "1", 1)]


def test_equal_numbers_are_one_id_whatever_their_type(tmp_path):
    ids = [
        pa.array([1001], pa.int32()),
        pa.array([1001], pa.uint64()),
        pa.array([1001.0]),
        pa.array([Decimal(1001), Decimal("2.50")], pa.decimal128(38, 10)),
        pa.array([2.5], pa.float32()),
    ]
    for part, each in enumerate(ids):
        parquet(tmp_path / f"{part}.parquet", user_id=each, item_id=each)
    tokens = read_log(tmp_path, repeats="count").tokens
    assert tokens == {("1001", "1001"): 4, ("2.5", "2.5"): 2}


def test_float_ids_and_a_name_with_a_dot_are_read(tmp_path):
    parquet(tmp_path / "events.parquet", user_id=[1, 2], **{"a`b.c": [17850123.0, np.nan]})
    log = read_log(tmp_path, item_col="a`b.c")
    assert (log.rows, log.dropped) == ([("1", "17850123", 1)], {"no_item": 1})


def test_frames_of_each_library_are_read_with_their_own_types():
    columns = {"user_id": ["ann", "bo", None], "item_id": ["mug", "pot", "mug"]}
    kinds = [pd.DataFrame(columns).astype(kind) for kind in (object, "category", "string[pyarrow]")]
    kinds += [pl.DataFrame(columns).cast(kind) for kind in (pl.String, pl.Categorical)]
    for frame in (*kinds, pl.LazyFrame(columns), pa.table(columns), pa.record_batch(columns)):
        log = read_log(frame)
        assert (log.rows, log.dropped) == (ROWS, {"no_user": 1})


def test_a_spreadsheets_numbers_among_text_are_ids_and_unused_columns_may_hold_anything():
    frame = pd.DataFrame({"user_id": 1, "item_id": [85123, "85123A", np.nan], "note": object()})
    assert read_log(frame).rows == [("1", "85123", 1), ("1", "85123A", 1)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([("ann", "mug")], "is a list"),
        (pd.DataFrame({"user": [1], "odd": [1j]}), "no column 'user_id'"),
        (pa.table({"user_id": [1], "item_id": [1], "weight": [b"\xff"]}), "weight is .*binary"),
        (pa.table({"user_id": [{"id": 1}], "item_id": [1]}), "the user id is a list or a struct"),
    ],
    ids=["list", "complex", "binary", "nested"],
)
def test_a_frame_of_no_use_is_refused_with_its_cause(table, message):
    with pytest.raises(InputError, match=message):
        read_log(table)


@pytest.mark.parametrize("is_parquet", [False, True])
def test_folders_outside_the_window_are_not_read(tmp_path, is_parquet):
    for day in range(1, 16):
        frame = pd.DataFrame({"user_id": [day], "item_id": 1, "timestamp": f"2024-03-{day:02}"})
        content = frame.to_parquet() if is_parquet else frame.to_csv(index=False)
        saved(
            tmp_path,
            content if 5 < day < 11 or day == 15 else "",
            f"dt=2024-03-{day:02}/shop=1/part-0",
        )
    window = {"since": "2024-03-07", "until": "2024-03-10"}
    for time_col in (None, "dt"):
        log = read_log(tmp_path, partition_col="dt", time_col=time_col, **window)
        assert [user for user, *_ in log.rows] == ["7", "8", "9"]
        assert (log.account["folders_skipped"], log.dropped) == (10, {"outside_window": 2})
    with pytest.raises(InputError, match=r"no folders like day=.*events\.partition_col"):
        read_log(tmp_path, partition_col="day", **window)
    with pytest.raises(InputError, match="has no folder in the window"):
        read_log(tmp_path, partition_col="dt", until="2020-01-01")


def test_a_table_that_is_read_with_no_window_needs_no_partitions(tmp_path):
    assert read_log(saved(tmp_path, CSV), partition_col="dt").rows == ROWS


@pytest.mark.parametrize("value", ["2024-03", "2024", "2024030818", "2024-W10", "03-08-2024"])
def test_a_folder_that_is_not_named_for_one_day_is_read(tmp_path, value):
    saved(tmp_path, "user_id,item_id,timestamp\n1,2,2024-03-08", f"dt={value}/a.csv")
    assert read_log(tmp_path, partition_col="dt", since="2024-03-08", until="2024-03-09").rows


def test_the_column_of_titles_is_named_and_can_be_turned_off(tmp_path, capsys):
    path = saved(tmp_path, "user_id,item_id,Title\nann,mug,Mrs\nbo,mug,Mrs\n")
    assert train(path, tmp_path / "on") == 0
    said = capsys.readouterr()
    assert "column 'Title' of the events. --title-col none turns that off" in said.err
    assert "Mrs" in said.out
    assert train(path, tmp_path / "off", "--title-col=none") == 0
    said = capsys.readouterr()
    assert "Titles" not in said.err
    assert "There are no titles" in said.err
    assert "Mrs" not in said.out
