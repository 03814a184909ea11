import contextlib
import os
import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import settings

import supermarket
import urnlda
from helpers import grocer, planted, ring
from urnlda.engines.local import LocalEngine

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# After a job that fails, Spark 3 can hand a dead worker to the next (SPARK-54217 and SPARK-47565),
# so there a task gets a second try, as on a cluster.
_MASTER = "local[2,2]" if version("pyspark").startswith("3.") else "local[2]"
# Short jobs on tiny tables: the JVM's optimising compiler only slows them.
_SPARK = (
    f"--master {_MASTER} --driver-java-options '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC "
    "-XX:ReservedCodeCacheSize=256m "
    # No result may depend on the machine's zone or locale, so the tests have odd ones.
    "-Duser.timezone=Pacific/Chatham -Duser.language=de -Duser.country=DE' "
    "--conf spark.sql.shuffle.partitions=2 "
    "--conf spark.sql.catalogImplementation=in-memory "
    "--conf spark.sql.warehouse.dir={} pyspark-shell"
)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from urnlda.engines.session import job_session

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        patch.setenv("PYSPARK_SUBMIT_ARGS", _SPARK.format(tmp_path_factory.mktemp("warehouse")))
        with job_session() as session:
            yield session


@pytest.fixture
def mounted(spark, tmp_path):
    """`tmp_path` as viewfs://site/here, which only Hadoop can reach."""
    name = f"fs.viewfs.mounttable.{tmp_path.name.replace('_', '')}.link./here"
    spark.conf.set(name, tmp_path.as_uri())
    yield f"viewfs://{tmp_path.name.replace('_', '')}/here"
    spark.conf.unset(name)


@pytest.fixture
def engine():
    with LocalEngine(2) as local:
        yield local


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A planted log as Parquet. Item 500 has only edges, and user 999 only a return."""
    folder, log, links = tmp_path_factory.mktemp("shop"), planted(), ring()
    events = pd.DataFrame(
        {"user_id": log.users, "item_id": log.items.astype("int32"), "weight": 1.0}
    )
    events.loc[events.index % 7 == 0, "weight"] = 5.0
    events = pd.concat([events, events.iloc[:1].assign(user_id=999, weight=-1.0)])
    edges = pd.DataFrame({"src": links.src, "dst": links.dst, "weight": links.weight})
    edges = pd.concat([edges, pd.DataFrame({"src": 500, "dst": [0, 1], "weight": 1.0})])
    items = pd.DataFrame(
        {"item_id": range(100), "title": [f"aisle {n // 25} no. {n}" for n in range(100)]}
    )
    for name, frame in (("events", events), ("edges", edges), ("items", items)):
        frame.to_parquet(folder / f"{name}.parquet", index=False)
    settings = {"model.topics": 12, "training.sweeps": 14, "events.repeats": "log"}
    return SimpleNamespace(folder=folder, events=events, edges=edges, settings=settings)


@pytest.fixture(scope="session")
def shop_frames(spark, shop):
    return [
        spark.read.parquet(f"{shop.folder}/{name}.parquet") for name in ("events", "edges", "items")
    ]


@pytest.fixture(scope="session")
def run(shop, tmp_path_factory):
    settings = {**shop.settings, "training.engine": "local", "training.blocks": 1}
    output = tmp_path_factory.mktemp("runs [a b]") / "out [1]"
    paths = (shop.folder / f"{name}.parquet" for name in ("events", "edges", "items"))
    return urnlda.train(*paths, output=output, settings=settings, run_id="first")


@pytest.fixture(scope="session")
def timed(tmp_path_factory):
    """A run with `auto` on a log with times, whose ranking is learnt."""
    folder, (events, items) = tmp_path_factory.mktemp("timed"), grocer()
    events.to_parquet(folder / "events.parquet", index=False)
    items.to_parquet(folder / "items.parquet", index=False)
    settings = {"model.topics": "auto", "training.sweeps": 60, "recommend.allow_repeats": True}
    run = urnlda.train(events, None, items, output=folder / "out", settings=settings, run_id="a")
    return SimpleNamespace(folder=folder, events=events, items=items, settings=settings, run=run)


@pytest.fixture(scope="session")
def first_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("supermarket")
    supermarket.stock_shelves(folder)
    with contextlib.chdir(folder):
        assert supermarket.job("train", "--set=recommend.rows=2", run_id="one") == 0
    return folder


@pytest.fixture
def in_supermarket(first_night, tmp_path, monkeypatch):
    """Work in a folder that has the supermarket's tables, and its first run in `out`."""
    monkeypatch.chdir(shutil.copytree(first_night, tmp_path / "supermarket"))
