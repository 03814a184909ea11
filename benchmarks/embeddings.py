"""`build-graph --from embedding` on a large invented catalogue: time, memory and recall."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from common import fill_in, machine
from measure import URNLDA, measured

WIDTH, LATENT, CLUSTERS, PART = 128, 32, 2000, 100_000


def parts(items):
    """Overlapping clusters of uneven size in a 32-dimensional subspace, with noise in all 128."""
    rng = np.random.default_rng(0)
    centres, mixing = rng.normal(size=(CLUSTERS, LATENT)), rng.normal(size=(LATENT, WIDTH))
    sizes = 1 / (np.arange(CLUSTERS) + 10)
    for first in range(0, items, PART):
        size = min(PART, items - first)
        latent = centres[rng.choice(CLUSTERS, size, p=sizes / sizes.sum())] + 0.7 * rng.normal(
            size=(size, LATENT)
        )
        yield first, (latent @ mixing + rng.normal(size=(size, WIDTH))).astype(np.float32)


def recall(items, edges):
    vectors = np.concatenate([part for _, part in parts(items)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    sample = np.random.default_rng(1).choice(items, 300, replace=False)
    found = pq.read_table(edges, filters=[("src", "in", sample.tolist())]).to_pandas()
    truth = (np.argpartition(-row, 21)[:21] for row in vectors[sample] @ vectors.T)
    return np.mean(
        [
            found.dst[found.src == item].isin(best).sum() / 20
            for item, best in zip(sample, truth, strict=True)
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    items = parser.parse_args().items
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "items").mkdir()
        for first, part in parts(items):
            vectors = pa.FixedSizeListArray.from_arrays(part.ravel(), WIDTH)
            table = pa.table({"item_id": np.arange(first, first + len(part)), "vector": vectors})
            pq.write_table(table, f"{folder}/items/{first}.parquet")
        flags = [f"--items={folder}/items", "--feature-col=vector", f"--output={folder}/edges"]
        run = measured([*URNLDA, "build-graph", "--from=embedding", *flags])
        share = recall(items, f"{folder}/edges")
    text = f"{items:,} items of {WIDTH} dimensions: {run.seconds / 60:.1f} minutes, "
    text += f"{run.peak:.1f} GiB for all processes,\n"
    fill_in(
        "results.md",
        "embeddings",
        f"{text}and {share:.1%} of 300 items' 20 true neighbours. {machine()}.",
    )


if __name__ == "__main__":
    main()
