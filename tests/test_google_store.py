"""Nights on an emulator of Google Cloud Storage, through Arrow's client."""

import functools

import pyarrow.fs
import pytest

import urnlda
from helpers import table
from servers import google_emulator
from urnlda.dataflow import stores
from urnlda.dataflow.parquet import read_table
from urnlda.engines.local import LocalEngine
from urnlda.pipelines.reading import Sources
from urnlda.pipelines.train import train
from urnlda.publishing.attempt import Target
from urnlda.settings import resolve

QUICK = {"model.topics": 4, "training.sweeps": 4, "training.engine": "local"}


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """`gs://data`, which leads to the emulator."""

    def opened(uri):
        options = f"endpoint_override={address}&scheme=http&retry_limit_seconds=2"
        return pyarrow.fs.FileSystem.from_uri(f"{uri.replace('//', '//anonymous@')}?{options}")

    monkeypatch.setattr(stores, "_connected", functools.cache(opened))
    monkeypatch.setattr("urnlda.serving.loaded_model.arrow_file_system", opened)
    with google_emulator(tmp_path) as address:
        yield stores.store_of("gs://data")


def test_nights_on_a_partitioned_log_are_published_loaded_and_retired(bucket, shop, tmp_path):
    for day in range(2):
        bucket.write(f"gs://data/log/day={day}/a.parquet", shop.events[day::2].to_parquet())
    settings = resolve(QUICK, {"output.keep_runs": 1})
    with LocalEngine(2, stores.store_of) as engine:
        for name in "ab":
            train(engine, Sources("gs://data/log"), Target("gs://data/out", name), settings)
    on_disk = urnlda.train(shop.events, output=tmp_path / "out", settings=QUICK)

    assert [each.name for each in bucket.entries("gs://data/out") if each.is_folder] == ["b"]
    published = read_table(bucket, "gs://data/out/b/user_topics")
    assert sorted(published["weight"].to_pylist()) == sorted(table(on_disk, "user_topics").weight)
    ours, theirs = (urnlda.load(each).profile([1]) for each in ("gs://data/out", on_disk))
    assert len(ours) == len(theirs) > 0
