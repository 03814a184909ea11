"""Spark reads dislikes and times as the local engine does."""

import pytest

import urnlda
from feedback_logs import changed_taste, news, rated
from helpers import assert_same_tables

SETTINGS = {"model.topics": 6, "training.sweeps": 8, "recommend.rows": 2}


@pytest.mark.parametrize("log", [rated, changed_taste, news])
def test_spark_gives_the_local_engines_tables(log, spark, tmp_path):
    path = tmp_path / "events.parquet"
    log().to_parquet(path, index=False, coerce_timestamps="us")
    local = urnlda.train(path, output=tmp_path / "local", settings=SETTINGS)
    frame, settings = spark.read.parquet(str(path)), SETTINGS | {"training.blocks": 3}
    assert_same_tables(urnlda.train(frame, output=tmp_path / "spark", settings=settings), local)
