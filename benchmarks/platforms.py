"""What a platform costs: Spark Connect, a long history, and the network between hosts."""

import os
import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from common import SCRIPT, markdown, seconds
from measure import URNLDA, measured
from network import HUB, bytes_carried, cluster
from planted import Catalogue
from scale import M, planted, run_sizes, train
from servers import connect_server


def environment_for(options=(), **variables):
    submitted = {"PYSPARK_SUBMIT_ARGS": shlex.join([*options, "pyspark-shell"])}
    return {**os.environ, **submitted, **variables}


def connect(logs, work):
    log = planted(logs / "million-users", 50_000, 200, 20 * M, mean_length=22)

    def pace(name, **options):
        flags = "--sweeps=12", "--set=recommend.count=0"
        _, run = train("", log, work / name, 200, *flags, **options)
        return np.diff(run.sweeps[:, 0]).mean()

    classic, largest = pace("classic"), []
    with connect_server(work, {"spark.driver.memory": "4g"}) as (address, server):
        remote = pace("connect", env=environment_for(SPARK_REMOTE=address))
        for worker in server.children(recursive=True):
            status = Path(f"/proc/{worker.pid}/status").read_text()
            largest.append(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024)
    return (
        f"A sweep took {classic:.2f} s on classic Spark and {remote:.2f} s through Connect, "
        f"or {classic / remote:.0%} of its rate.\nThe largest of its Python "
        f"workers peaked at {max(largest) / 1e9:.2f} GB."
    )


def history(logs, work):
    days, (users, items) = 30, Catalogue(20_000, 50).log(M)
    day, first = (
        np.random.default_rng(0).integers(days, size=len(users)),
        np.datetime64("2024-06-01"),
    )
    for length in (1, 10):
        for age in range(days - length * days, days):
            own, folder = day == age % days, work / f"log{length}/day={first + age}"
            times = np.full(own.sum(), first + age, "M8[us]")
            folder.mkdir(parents=True)
            rows = pa.table({"user_id": users[own], "item_id": items[own], "timestamp": times})
            pq.write_table(rows, folder / "part-0.parquet")
    rows, window = [], [f"--since={first}", f"--until={first + days}", "--sweeps=40"]
    for engine in ("local", "spark"):
        for label, flags in (("statistics", []), ("folders", ["--set=events.partition_col=day"])):
            job = SCRIPT, "train", *window, f"--engine={engine}", *flags
            short, long = (
                seconds(*job, f"--events={work}/log{n}", f"--output={work}/{engine}{label}{n}")
                for n in (1, 10)
            )
            rows.append([engine, label, f"{short:.1f}", f"{long:.1f}", f"{long / short:.2f}×"])
    return markdown(["engine", "skipping by", "30 days, s", "300 days, s", "ratio"], rows)


def network(logs, work):
    log, rows = planted(logs / "network", 50_000, 200, 2 * M, degree=10), []
    (work / "hidden").mkdir()
    with cluster(work, work / "hidden") as (options, s3):
        s3.copy(log, "data/log")
        own = environment_for(options, SPARK_LOCAL_IP=HUB, **s3.environment)
        paths = [f"--{name}=s3a://data/log/{name}" for name in ("events", "edges")]
        for exchange in ("broadcast", "partial"):
            flags = [f"--set=training.exchange={exchange}", f"--output=s3a://data/{exchange}"]
            flags += ["--topics=200", "--sweeps=24", "--set=recommend.count=0", "--run-id=a"]
            run = measured([*URNLDA, "train", *paths, *flags], probe=bytes_carried, env=own)
            to_hosts, from_hosts = np.median(np.diff(run.sweeps[12:, 2:], axis=0), axis=0) / 1e6
            rows.append([exchange, f"{to_hosts:.1f}", f"{from_hosts:.1f}"])
    return markdown(["exchange", "MB that the hosts get in a sweep", "MB that they send"], rows)


if __name__ == "__main__":
    run_sizes(__doc__, connect, history, network)
