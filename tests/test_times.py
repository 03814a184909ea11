from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reading import read_log, saved
from urnlda import InputError
from urnlda.inputs.timeline import Timeline
from urnlda.settings import EventSettings
from urnlda.values.times import MICROS_PER_DAY, NO_TIME, read_times, to_micros

AFTERNOON = to_micros(datetime(2024, 3, 5, 14, 30, tzinfo=UTC))
MIDNIGHT = to_micros(datetime(2024, 3, 5, tzinfo=UTC))
TIMES = {
    AFTERNOON: "2024-03-05 14:30:00|2024-03-05T14:30:00Z|2024-03-05T16:30:00.000+02:00|"
    "2024-03-05 14:30|2024-03-05T09:30-0500|2024/3/5 14:30|20240305T143000|20240305143000|"
    "202403051430|5 Mar 2024 14:30|March 5, 2024 2:30 PM|Tue, 05 Mar 2024 14:30:00 GMT|"
    "05/03/2024 02:30:00 pm|5.3.24 14:30|2024-03-05 14:30:00 UTC|1709649000|1709649000.0|"
    "1709649000000|1709649000000000000|1.709649E9|2024-03-05T14:30:00.000000001Z",
    MIDNIGHT: "2024-03-05|20240305|20240305.0|05-Mar-24|5/3/2024|5/3/2024 12:00 AM",
    to_micros(datetime(1999, 12, 31, tzinfo=UTC)): "31/12/99",
    NO_TIME: "soon|2024|45356|2024-13-05|14:30|now|05032024|2024-06-01 14:30:00 BST|",
}


def micros_of(values, **settings):
    return read_times(pa.array(values), EventSettings(**settings)).micros.tolist()


def test_a_time_depends_neither_on_its_spelling_nor_on_the_rest_of_its_column():
    expected = {text: micros for micros, texts in TIMES.items() for text in texts.split("|")}
    together = micros_of(list(expected), date_order="day-first")
    assert dict(zip(expected, together, strict=True)) == expected
    assert {text: micros_of([text], date_order="day-first")[0] for text in expected} == expected


def test_times_follow_the_stated_zone_and_order():
    zoned = {"timezone": "America/New_York", "date_order": "month-first"}
    assert micros_of(["3/5/2024 9:30", "2024-03-05T14:30:00Z"], **zoned) == [AFTERNOON] * 2
    assert micros_of([datetime(2024, 3, 5, 9, 30)], **zoned) == [AFTERNOON]


def test_numbers_are_dates_or_epoch_times_by_their_digits():
    for value in (202403051430, 1709649000, 1709649000000.0, 1709649000000000):
        assert micros_of([value, None]) == [AFTERNOON, NO_TIME]
    assert micros_of([20240305]) == micros_of([20240305.0]) == [MIDNIGHT]


SPELLINGS = ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%Y%m%d%H%M%S"]


@given(
    st.lists(st.datetimes(datetime(1971, 1, 1), datetime(2060, 1, 1)), min_size=1),
    st.sampled_from(SPELLINGS),
)
def test_any_time_is_read_as_it_was_written(moments, spelling):
    expected = [to_micros(each.replace(microsecond=0, tzinfo=UTC)) for each in moments]
    texts = [each.strftime(spelling) for each in moments]
    assert micros_of(texts, date_order="day-first") == expected


def test_parquets_nanoseconds_are_utc(tmp_path):
    moment = pd.Series(["2024-03-05 14:30:00"], dtype="datetime64[ns]")
    pd.DataFrame({"user_id": 1, "item_id": 2, "timestamp": moment}).to_parquet(tmp_path / "log")
    assert read_log(tmp_path, timezone="Asia/Tokyo").micros == [AFTERNOON]


def test_sparks_own_timestamps_are_utc_in_any_year(tmp_path):
    moments = [datetime(2024, 3, 5, 14, 30), datetime(3000, 1, 1)]
    table = pa.table({"user_id": [1, 2], "item_id": [1, 2], "timestamp": moments})
    pq.write_table(table, tmp_path / "log", use_deprecated_int96_timestamps=True)
    expected = [to_micros(each.replace(tzinfo=UTC)) for each in moments]
    assert read_log(tmp_path, timezone="Asia/Tokyo").micros == expected


def dated(folder, *dates):
    """A file for each, so that no chunk sees another's."""
    for part, date in enumerate(dates):
        saved(folder, f"user_id,item_id,timestamp\n{part},mug,{date}", f"{part}.csv")
    return folder


@pytest.mark.parametrize("dates", [("05/03/2024", "25/02/2024"), ("3-5-24", "2-25-24 09:00")])
def test_one_date_anywhere_in_the_column_settles_its_order(tmp_path, dates):
    log = read_log(dated(tmp_path, *dates), since="2024-03-01")
    assert (log.micros, log.dropped) == ([MIDNIGHT], {"outside_window": 1})


@pytest.mark.parametrize("others", [["04/04/2024", "2024-03-25"], ["25/02/2024", "02/25/2024"]])
def test_a_column_that_reads_both_ways_is_refused_where_times_are_needed(tmp_path, others):
    path = dated(tmp_path, "05/03/2024", *others)
    with pytest.raises(InputError, match=r"events\.date_order"):
        read_log(path, since="2024-01-01")
    assert len(read_log(path).rows) == 3


def test_serial_dates_are_warned_of_where_times_are_not_needed(tmp_path, caplog):
    assert len(read_log(dated(tmp_path, "45356.6")).rows) == 1
    assert "a spreadsheet's serial date" in caplog.text


@pytest.mark.parametrize(
    ("strays", "days"), [(1, 6600), (9, 30), (200, 6600), (1, 2_000_000)], ids=str
)
def test_a_few_rows_from_the_future_do_not_set_the_end_of_time(caplog, strays, days):
    last = datetime(2024, 3, 5, tzinfo=UTC)
    times = [last - timedelta(hours=hours) for hours in range(2000)]
    times += [last + timedelta(days + stray) for stray in range(strays)]
    table = pa.table({"user_id": range(len(times)), "item_id": [1] * len(times), "at": times})
    log = read_log(table, time_col="at", half_life_days=30)
    assert (log.tokens["0", "1"], log.tokens["720", "1"], log.tokens["2000", "1"]) == (1, 0.5, 1)
    assert (log.account["newest"], log.account["rows_past_newest"]) == (last.isoformat(), strays)
    assert "Rows dated far past the rest" in caplog.text


@pytest.mark.parametrize(
    "days",
    [[0], [0, 900], range(0, 3000, 30), [*[0] * 5000, 1], [*[0] * 700, *[900] * 300]],
    ids=["one", "two", "monthly", "a day just begun", "reopened"],
)
def test_a_log_with_no_stray_rows_ends_at_its_newest(days):
    micros = np.array(days) * MICROS_PER_DAY
    assert (Timeline.of(micros[::2]) + Timeline.of(micros[1::2])).end() == micros.max()
