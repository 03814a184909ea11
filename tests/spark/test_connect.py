"""A real Spark Connect server. `tests/platforms.sh connect` has the rest."""

import subprocess
import sys

import pyspark
import pytest

from helpers import assert_same_tables, table
from servers import connect_server

# A process of its own, since a Connect session changes what pyspark's functions are.
SERVERLESS = """
import sys
import urnlda
from pyspark.sql import SparkSession

address, shop, output, settings = sys.argv[1:]
spark = SparkSession.builder.remote(address).getOrCreate()
frames = [spark.read.parquet(f"{shop}/{name}.parquet") for name in ("events", "edges", "items")]
for name in ("cache", "persist", "checkpoint", "localCheckpoint"):
    setattr(type(frames[0]), name, None)
type(spark.conf).set = None
run = urnlda.train(*frames, output=f"{output}/runs", settings=eval(settings), run_id="a")
in_client = {"training.engine": "local"}
scored = urnlda.score(frames[0], run, output=f"{output}/scores", settings=in_client, run_id="a")
assert type(run.topics) is type(scored.user_topics) is type(frames[0])
print(run.topics.count())
"""


@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3.5 ships no Connect server.")
def test_train_and_score_give_the_same_tables_within_the_limits_of_serverless(run, shop, tmp_path):
    quick = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    with connect_server(tmp_path, quick) as (address, _):
        words = address, shop.folder, tmp_path, repr({**shop.settings, "training.blocks": 2})
        said = subprocess.check_output([sys.executable, "-c", SERVERLESS, *words], text=True)
    assert said == "12\n"
    assert_same_tables(run, tmp_path / "runs/a")
    assert table(tmp_path / "scores/a", "recommendations").equals(table(run, "recommendations"))
    assert not list(tmp_path.glob("*/_staging"))
