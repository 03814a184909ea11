"""Spark chooses the local engine's audiences."""

import pandas as pd

import urnlda
from helpers import table
from urnlda.audiences import best_users
from urnlda.stored import reader


def test_spark_gives_the_local_engines_audiences(spark, run, shop, tmp_path, monkeypatch):
    events, targets = shop.folder / "events.parquet", tmp_path / "targets.parquet"
    pd.DataFrame({"audience_id": [7, 7, 8, 9], "item_id": [1, 30, 60, 500]}).to_parquet(targets)
    local = urnlda.audience(events, run, targets, size=20, output=tmp_path / "local")
    monkeypatch.setattr(best_users, "_ROWS_PER_TASK", 30)  # So that the shuffle has two parts.
    monkeypatch.setattr(reader, "_DRIVER_BYTES", 0)  # The model stays on the executors.
    frames = [spark.read.parquet(str(path)) for path in (events, targets)]
    settings = {"training.blocks": 3}
    other = urnlda.audience(
        frames[0], run, frames[1], size=20, output=tmp_path / "spark", settings=settings
    )
    assert other.audiences.count() == 60
    pd.testing.assert_frame_equal(
        *(table(n, "audiences") for n in (local, other)), check_exact=True
    )
