"""What must hold for a catalog's tables, whatever their format is."""

import functools
from pathlib import Path

from chispa import assert_df_equality

import urnlda
from helpers import assert_same_tables

QUICK = {"model.topics": 4, "training.sweeps": 2}


def assert_copied(spark, name, *runs):
    """The catalog's table has the rows of these runs, and no others."""
    frames = (spark.read.parquet(f"{run}/{name.rpartition('.')[2]}") for run in runs)
    both = functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)
    loosely = {"ignore_row_order": True, "ignore_column_order": True, "ignore_nullable": True}
    assert_df_equality(spark.table(name), both, ignore_metadata=True, **loosely)


def assert_only_the_window_is_opened(spark, timed, folder, name, provider, kind):
    """Damage the months before the window, and train on the table."""
    timed.events.to_parquet(folder / "log.parquet", coerce_timestamps="us")
    log = spark.read.parquet(f"{folder}/log.parquet")
    log = log.selectExpr("*", f"cast(trunc(timestamp, 'month') as {kind}) dt")
    log.write.format(provider).partitionBy("dt").saveAsTable(name)
    place = spark.sql(f"DESCRIBE EXTENDED {name}").where("col_name = 'Location'").first()[1]
    old = list(Path(place.removeprefix("file:")).glob("**/dt=2024-0[34]-01/[!.]*.parquet"))
    assert len(old) == 2
    for file in old:
        file.write_bytes(bytes(file.stat().st_size))
    settings = {**QUICK, "events.since": "2024-05-20", "training.engine": "local"}
    pruning = {**settings, "events.partition_col": "DT"}
    ours = urnlda.train(f"table:{name}", output=folder / "table", settings=pruning)
    assert_same_tables(urnlda.train(timed.events, output=folder / "all", settings=settings), ours)
    account = ours.manifest["events"]
    assert account["folders_skipped"] == 2
    assert account["rows_read"] == (timed.events.timestamp >= "2024-05-01").sum()
