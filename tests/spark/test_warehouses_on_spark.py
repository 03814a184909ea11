"""Spark reads warehouses' and streams' exports as the local engine does."""

import json
import uuid

import pandas as pd
import pytest

import urnlda
from exports import order_lines
from helpers import assert_same_tables

QUICK = {"model.topics": 3, "training.sweeps": 2}


def train(events, output, engine, **settings):
    chosen = {**QUICK, "training.engine": engine, "events": settings}
    return urnlda.train(events, output=output, settings=chosen, run_id="r")


@pytest.fixture(scope="module")
def lines():
    return order_lines()[["user_id", "item_id"]]


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_a_real_streaming_sink_is_read_by_its_log(spark, lines, tmp_path, engine):
    source, sink = tmp_path / "source", tmp_path / "sink"
    source.mkdir()
    for at in range(3):
        lines[at::3].assign(at=f"1 May {at}:00").to_parquet(source / f"{at}.parquet", index=False)
    reader = spark.readStream.schema(spark.read.parquet(str(source)).schema)
    writer = (
        reader.option("maxFilesPerTrigger", 1).parquet(str(source)).writeStream.partitionBy("at")
    )
    spark.conf.set("spark.sql.streaming.fileSink.log.compactInterval", 2)
    options = {"checkpointLocation": str(tmp_path / "checkpoint")}
    writer.trigger(availableNow=True).start(str(sink), "parquet", **options).awaitTermination()
    spark.conf.unset("spark.sql.streaming.fileSink.log.compactInterval")
    assert (sink / "_spark_metadata/1.compact").exists()
    part = min(sink.glob("at=*/*.parquet"))
    lines.assign(user_id="failed").to_parquet(part.with_name("part-failed.parquet"), index=False)
    train(sink, tmp_path / "out", engine)
    assert_same_tables(train(lines, tmp_path / "clean", "local"), tmp_path / "out/r")
    part.unlink()
    for path in (sink, f"file://{sink}/*/*.parquet"):
        with pytest.raises(urnlda.InputError, match=f"{part.name} is missing"):
            train(path, tmp_path / "other", engine)


def test_joined_json_gives_the_clean_logs_tables(spark, lines, tmp_path):
    (tmp_path / "log").write_text("".join(map(json.dumps, lines.to_dict("records"))))
    train(tmp_path / "log", tmp_path / "out", "spark")
    assert_same_tables(train(lines, tmp_path / "clean", "local"), tmp_path / "out/r")


def test_binary_ids_json_cells_and_respelt_columns_give_the_clean_logs_tables(
    spark, lines, tmp_path
):
    users = lines.user_id.map(lambda user: uuid.uuid5(uuid.NAMESPACE_OID, user))
    lines = lines.assign(user_id=[each.bytes for each in users])
    cells = [json.dumps({"sku": item}) for item in lines.item_id]
    export = pd.DataFrame({"user_id": lines.user_id, "properties": cells})
    (tmp_path / "log").mkdir()
    export[::2].to_parquet(tmp_path / "log/a.parquet", index=False)
    export[1::2].rename(columns=str.title).to_parquet(tmp_path / "log/b.parquet", index=False)
    (tmp_path / "log/old_$folder$").touch()
    (tmp_path / "users.csv").write_text(f"user_id\n{users[0]}\n")
    reading = {"item_col": "properties.sku", "exclude_users": str(tmp_path / "users.csv")}
    train(tmp_path / "log", tmp_path / "out", "spark", **reading)
    clean = train(lines[users != users[0]], tmp_path / "clean", "local")
    assert_same_tables(clean, tmp_path / "out/r")
