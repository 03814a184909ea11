"""Time to MLlib's best held-out perplexity, on the same local Spark and the same vectors."""

import argparse
import contextlib
import multiprocessing
import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml import clustering
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.types import StructType
from scipy import sparse

from common import BETA, PLOTS, Split, by_user, fill_in, machine, markdown
from measure import peak_memory, sweep_clock
from planted import Catalogue
from urnlda import ml
from urnlda.engines.session import job_session

TOKENS, TOPICS, ALPHA = 10_000_000, 100, 0.05
EM = {"optimizer": "em", "docConcentration": [1 + ALPHA], "topicConcentration": 1 + BETA}
ONLINE = {"optimizer": "online", "docConcentration": [ALPHA], "optimizeDocConcentration": False}
ON_REAL = {**ONLINE, "subsamplingRate": 0.1, "learningOffset": 10.0, "topicConcentration": 0.05}
ON_PLANTED = {**ONLINE, "subsamplingRate": 0.05, "learningOffset": 1.0, "topicConcentration": 0.5}
ROOMY = "--driver-memory 10g --conf spark.serializer=org.apache.spark.serializer.KryoSerializer"
HEADER = ["data", "optimiser", "iterations", "seconds in `fit`", "of which sweeping", "M tokens/s"]
HEADER += ["peak GiB", "perplexity"]


class Fit(NamedTuple):
    iterations: int
    seconds: float
    sweeping: float  # `seconds`, less urnlda's reading and writing
    rate: float  # tokens a second
    peak: float  # GiB
    perplexity: float


class Fitter:
    """One optimiser, with a Spark of its own. `options` are MLlib's, or empty for urnlda."""

    def __init__(self, folder, options):
        if options:
            os.environ["PYSPARK_SUBMIT_ARGS"] = f"{ROOMY} pyspark-shell"
        self._stack = contextlib.ExitStack()
        spark = self._stack.enter_context(job_session())
        self._peak = self._stack.enter_context(peak_memory())
        spark.sparkContext.setCheckpointDir(folder)
        reader = spark.read.schema(StructType().add("features", VectorUDT()))
        users = reader.parquet(f"{folder}/users.parquet")
        self._users = users.repartition(spark.sparkContext.defaultParallelism).localCheckpoint()
        self._estimator = (clustering if options else ml).LDA(k=TOPICS, seed=0, **options)
        self._estimator.setMaxIter(2).fit(self._users.limit(200))  # Loads and compiles its code.

    def fit(self, iterations):
        began = time.perf_counter()
        with sweep_clock() as ends:
            model = self._estimator.setMaxIter(iterations).fit(self._users)
        seconds = time.perf_counter() - began
        sweeping = np.diff(ends).mean() * len(ends) if ends else seconds
        return seconds, sweeping, self._peak(), model.topicsMatrix().toArray()


def _start(*arguments):
    global _fitter
    _fitter = Fitter(*arguments)


def _fit(iterations):
    return _fitter.fit(iterations)


def fits(split, folder, options, stops, goal=0):
    """A fresh `fit` for each of `stops`, until one reaches `goal`."""
    done = []
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(_start, (folder, options))
        for iterations in stops:
            seconds, sweeping, peak, phi = pool.apply(_fit, (iterations,))
            # EM's matrix is counts without the prior. The others' have it.
            perplexity = split.perplexity(sparse.csr_array(phi), BETA if options == EM else 0.0)
            tokens = len(split.train.items) * iterations * options.get("subsamplingRate", 1)
            done.append(Fit(iterations, seconds, sweeping, tokens / sweeping, peak, perplexity))
            print(done[-1], flush=True)
            if perplexity <= goal:
                break
    return done


def write_vectors(split, path):
    rows = [
        {"type": 0, "size": split.items, "indices": at, "values": np.ones(len(at))}
        for at in by_user(split.train)
    ]
    lists = [("indices", pa.list_(pa.int32())), ("values", pa.list_(pa.float64()))]
    kind = pa.struct([("type", pa.int8()), ("size", pa.int32()), *lists])
    pq.write_table(pa.table({"features": pa.array(rows, kind)}), path)


def race(split, online, stops, sweeps):
    """Each optimiser's fits, and the best of MLlib's."""
    with tempfile.TemporaryDirectory() as folder:
        write_vectors(split, f"{folder}/users.parquet")
        curves = {
            f"MLlib {name}": fits(split, folder, options, stops)
            for name, options in (("online", online), ("EM", EM))
        }
        best = min((fit for each in curves.values() for fit in each), key=lambda it: it.perplexity)
        return {**curves, "urnlda": fits(split, folder, {}, sweeps, best.perplexity)}, best


def cases(data, tokens):
    for name in ("lastfm", "retail") if data else ():
        yield name, Split.read(data / name), ON_REAL, (30, 100), (10, 25, 50, 100, 200, 400)
    if tokens:
        planted = Split.planted(Catalogue(50_000, TOPICS), tokens)
        yield "planted", planted, ON_PLANTED, (60,), (40, 60, 80, 100, 150, 200)


def row(fit):
    figures = f"{fit.rate / 1e6:.2f}", f"{fit.peak:.1f}", round(fit.perplexity)
    return [fit.iterations, round(fit.seconds), round(fit.sweeping), *figures]


def verdict(label, best, ours):
    if ours.perplexity > best.perplexity:
        return f"- {label}: urnlda did not reach MLlib's best."
    return (
        f"- {label}: urnlda passed MLlib's best {best.seconds / ours.sweeping:.1f}× sooner by its "
        f"sweeps, and {best.seconds / ours.seconds:.1f}× by the whole `fit`."
    )


def compare(data, tokens=TOKENS):
    rows, verdicts = [], []
    figure, grid = plt.subplots(
        1, 2 * bool(data) + bool(tokens), figsize=(10, 3.2), layout="constrained", squeeze=False
    )
    for (label, *case), axes in zip(cases(data, tokens), grid.flat, strict=True):
        curves, best = race(*case)
        for name, each in curves.items():
            rows.append([label, name, *row(min(each, key=lambda fit: fit.perplexity))])
            points = ((fit.sweeping, fit.perplexity) for fit in each)
            axes.plot(*zip(*points, strict=True), marker="o", label=name)
        verdicts.append(verdict(label, best, curves["urnlda"][-1]))
        axes.set(title=label, xlabel="seconds sweeping", ylabel="perplexity", xlim=(0, None))
    grid[0, 0].legend(frameon=False)
    figure.savefig(PLOTS / "mllib.png", dpi=90)
    blocks = markdown(HEADER, rows), "\n".join(verdicts), f"{machine()}."
    fill_in("speed.md", "mllib", "\n\n".join(blocks))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="holds the real data sets")
    parser.add_argument(
        "--tokens", type=int, default=TOKENS, help="of the planted log, or 0 for none"
    )
    compare(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
