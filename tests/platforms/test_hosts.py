"""A master and two workers on hosts of their own, with only MinIO between them."""

import pytest

from helpers import assert_same_tables, finish, flags_of, launch, wait_for
from network import HUB, bytes_carried, cluster, plug


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, shop):
    with cluster(tmp_path_factory.mktemp("hosts"), tmp_path_factory.getbasetemp()) as (options, s3):
        shop.edges.to_csv(shop.folder / "edges.csv", index=False)
        s3.copy(shop.folder, "data/shop")
        yield options, s3


@pytest.fixture
def train(hosts, shop):
    def start(output, *flags, events="s3a://data/shop/events.parquet"):
        paths = [f"--events={events}", "--items=s3a://data/shop/items.parquet"]
        words = [*paths, *flags_of(shop.settings), "--blocks=4", f"--output={output}", "--run-id=a"]
        own = {"SPARK_LOCAL_IP": HUB, **hosts[1].environment}
        return launch("train", *words, *flags, spark=hosts[0], **own)

    return start


@pytest.mark.parametrize(("exchange", "graph"), [("broadcast", "parquet"), ("partial", "csv")])
def test_both_exchanges_give_the_local_tables_though_a_host_is_cut_off(
    hosts, train, run, tmp_path, exchange, graph
):
    key, before = f"data/{exchange}", bytes_carried()
    flags = [f"--set=training.exchange={exchange}", "--set=training.checkpoint_every=6"]
    job = train(f"s3a://{key}", *flags, f"--edges=s3a://data/shop/edges.{graph}")
    wait_for(job, "Sweep 10/")
    plug(1, is_in=False)
    try:
        finish(job)
    finally:
        plug(1, is_in=True)
    assert bytes_carried()[0] > before[0] + 100_000
    assert_same_tables(run, hosts[1].copy(f"{key}/a", tmp_path / "a"))


def test_a_path_that_only_the_driver_has_is_refused_before_any_reading(train, shop, tmp_path):
    on_the_disk = {"events": shop.folder / "events.parquet"}
    for output, inputs in ((tmp_path, {}), ("s3a://data/never", on_the_disk)):
        said = finish(train(output, **inputs), 2)
        assert "executors cannot reach" in said
        assert "Events:" not in said
