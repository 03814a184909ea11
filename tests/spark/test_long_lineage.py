"""The fewest checkpoints that the settings allow, where Spark's lineage is at its longest."""

import pytest

import urnlda
from helpers import assert_same_tables


@pytest.fixture(scope="module")
def train(shop, shop_frames, tmp_path_factory):
    def trained(choice):
        longest = {"training.sweeps": 60, "training.checkpoint_every": 100}
        settings = {**shop.settings, **longest, **choice}
        return urnlda.train(*shop_frames, output=tmp_path_factory.mktemp("long"), settings=settings)

    return trained


@pytest.fixture(scope="module")
def local(train):
    return train({"training.engine": "local"})


@pytest.mark.parametrize("exchange", ["broadcast", "partial"])
def test_the_longest_lineage_ends_with_the_local_engines_tables(exchange, train, local):
    assert_same_tables(local, train({"training.exchange": exchange}).path)
