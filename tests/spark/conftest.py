from types import SimpleNamespace

import pandas as pd
import pytest

import urnlda
from helpers import planted, ring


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
def run(shop, shop_frames, tmp_path_factory):
    settings = {**shop.settings, "training.engine": "local", "training.blocks": 1}
    output = tmp_path_factory.mktemp("runs [a b]") / "out [1]"
    return urnlda.train(*shop_frames, output=output, settings=settings, run_id="first")
