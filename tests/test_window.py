"""A night reads its window, and accounts for the rest unread."""

import numpy as np
import pandas as pd
import pytest

import urnlda
from helpers import assert_same_tables

SETTINGS = {
    "events.min_users_per_item": 1,
    "model.topics": 4,
    "training.sweeps": 2,
    "recommend.count": 0,
}
WINDOW = {"since": "2024-05-10", "until": "2024-05-20T06:00"}
FORMS = {
    "timestamp": lambda times: times.dt.as_unit("us"),
    "date": lambda times: times.dt.date,
    "text": lambda times: times.dt.strftime("%Y-%m-%d %H:%M:%S"),
    "epoch milliseconds": lambda times: ((times - pd.Timestamp(0)) // pd.Timedelta("1ms")).astype(
        "Int64"
    ),
}


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
@pytest.mark.parametrize("form", FORMS)
def test_skipping_changes_no_table_and_no_count(timed, tmp_path, form, zone):
    events = timed.events.sort_values("timestamp", ignore_index=True)
    events["timestamp"] = FORMS[form](events.timestamp.where(events.index % 500 > 0))
    (tmp_path / "log").mkdir()
    for number, rows in enumerate(np.array_split(events.index, 12)):
        events.loc[rows].to_parquet(tmp_path / f"log/{number}.parquet", row_group_size=100)
    settings = {**SETTINGS, "events": {**WINDOW, "timezone": zone}}
    whole, skipping = (
        urnlda.train(log, output=tmp_path / name, settings=settings)
        for name, log in (("whole", events), ("skipping", tmp_path / "log"))
    )
    assert_same_tables(whole, skipping)
    account = skipping.manifest["events"]
    assert account["files_skipped"] >= 4
    assert account["rows_skipped"] > len(events) / 3
    assert account | {"files_skipped": 0, "rows_skipped": 0} == whole.manifest["events"]
    assert len(account["rows_dropped"]) == 2


def test_the_pages_of_a_file_outside_the_window_are_never_read(timed, tmp_path):
    (tmp_path / "log").mkdir()
    for month, rows in timed.events.groupby(timed.events.timestamp.dt.month):
        rows.to_parquet(tmp_path / f"log/{month}.parquet")
    with (tmp_path / "log/3.parquet").open("r+b") as file:
        file.seek(4)
        file.write(b"\xff" * 300)
    with pytest.raises(urnlda.InputError, match=r"3\.parquet"):
        urnlda.train(tmp_path / "log", output=tmp_path / "out", settings=SETTINGS)
    settings = {**SETTINGS, "events": WINDOW}
    run = urnlda.train(tmp_path / "log", output=tmp_path / "out", settings=settings)
    assert run.manifest["events"]["rows_read"] == len(timed.events)


def test_a_folder_of_a_month_is_read_though_its_date_is_before_the_window(timed, tmp_path):
    months = timed.events.timestamp.dt.strftime("%Y-%m-01")
    timed.events.assign(dt=months).to_parquet(tmp_path / "log", partition_cols=["dt"])
    settings = {**SETTINGS, "events": {**WINDOW, "partition_col": "dt"}}
    account = urnlda.train(tmp_path / "log", output=tmp_path / "out", settings=settings).manifest
    assert account["events"]["rows_kept"] == timed.events.timestamp.between(*WINDOW.values()).sum()
    assert account["events"]["folders_skipped"] == 3
