"""Time to MLlib's best held-out perplexity, on the same Spark session and the same vectors."""

import argparse
import tempfile
import time

import numpy as np
from pyspark.ml import clustering
from pyspark.ml.linalg import SparseVector
from scipy import sparse

from common import BETA, Split, by_user, fill_in, machine, markdown
from measure import sweep_clock
from planted import Catalogue
from urnlda import ml
from urnlda.spark.session import job_session

TOPICS, ALPHA = 100, 0.05
ONLINE = {"optimizer": "online", "docConcentration": [ALPHA], "topicConcentration": BETA}
ONLINE |= {"optimizeDocConcentration": False, "learningOffset": 1.0}
EM = {"optimizer": "em", "docConcentration": [1 + ALPHA], "topicConcentration": 1 + BETA}
THEIRS = {
    "online, 60 batches of 5%": {**ONLINE, "maxIter": 60, "subsamplingRate": 0.05},
    "EM, 30 iterations": {**EM, "maxIter": 30},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=10_000_000)
    split, rows = Split.planted(Catalogue(50_000, TOPICS), parser.parse_args().tokens), []
    with job_session() as spark, tempfile.TemporaryDirectory() as folder:
        spark.sparkContext.setCheckpointDir(folder)
        vectors = [
            (SparseVector(split.items, at, np.ones(len(at))),) for at in by_user(split.train)
        ]
        users = spark.createDataFrame(vectors, ["features"]).localCheckpoint()

        def fit(label, estimator):
            began = time.perf_counter()
            with sweep_clock() as ends:
                model = estimator.fit(users)
            seconds, phi = time.perf_counter() - began, model.topicsMatrix().toArray()
            is_em = estimator.getOptimizer() == "em"  # Its matrix is counts, without the prior.
            perplexity = split.perplexity(sparse.csr_array(phi), BETA if is_em else 0.0)
            sweeping = (ends[-1] - ends[0]) * len(ends) / (len(ends) - 1) if ends else seconds
            rate = len(split.train.items) * estimator.getMaxIter() / sweeping / 1e6
            rate *= 1 if ends or is_em else estimator.getSubsamplingRate()
            rows.append([label, round(seconds), round(sweeping), f"{rate:.2f}", round(perplexity)])
            print(rows[-1], flush=True)
            return perplexity, seconds, sweeping

        ml.LDA(k=TOPICS, maxIter=2).fit(users.limit(1000))  # Loads or compiles the kernels.
        best, theirs, _ = min(
            fit(f"MLlib, {label}", clustering.LDA(k=TOPICS, seed=0, **options))
            for label, options in THEIRS.items()
        )
        for sweeps in (20, 30, 45, 70, 100, 200):
            ours = fit(f"urnlda, {sweeps} sweeps", ml.LDA(k=TOPICS, maxIter=sweeps))
            if ours[0] <= best:
                break
    header = ["", "seconds in `fit`", "of which sweeping", "M tokens/s", "perplexity"]
    verdict = "urnlda did not reach MLlib's best perplexity."
    if ours[0] <= best:
        verdict = f"urnlda passed MLlib's best {theirs / ours[2]:.1f}× sooner by its sweeps, and "
        verdict += f"{theirs / ours[1]:.1f}× sooner by the whole `fit`."
    fill_in("speed.md", "mllib", f"{markdown(header, rows)}\n\n{verdict}\n{machine()}.")


if __name__ == "__main__":
    main()
