"""Each item's nearest others by their vectors. It needs faiss, of the extra `embeddings`."""

import logging
import math

import faiss
import numpy as np

from urnlda.kernels.arrays import Float32Array
from urnlda.kernels.products import EdgeList

log = logging.getLogger(__name__)
_EXACT_UP_TO = 20_000
_CALIBRATION_QUERIES = 1000
_QUERIES_AT_ONCE = 50_000


def by_embedding(vectors: Float32Array, count: int, recall: float, threads: int) -> EdgeList:
    """Find neighbours by the cosine of `vectors`, which it normalises in place."""
    faiss.omp_set_num_threads(threads)
    faiss.normalize_L2(vectors)
    size, width = vectors.shape
    wanted, order = min(count + 1, size), np.arange(size)
    index = faiss.IndexFlatIP(width)
    if size > _EXACT_UP_TO:
        index = faiss.index_factory(
            width, f"IVF{int(2 * math.sqrt(size))},Flat", faiss.METRIC_INNER_PRODUCT
        )
        index.cp.max_points_per_centroid = 64
        index.train(vectors)
    index.add(vectors)
    if size > _EXACT_UP_TO:
        _calibrate(index, vectors, wanted, recall)
        # Queries from one cell probe the same lists, which then stay in the processor's cache.
        order = np.argsort(index.quantizer.assign(vectors, 1).ravel(), kind="stable")
    weights, found = np.empty((size, wanted), np.float32), np.empty((size, wanted), np.int64)
    for some in np.array_split(order, math.ceil(size / _QUERIES_AT_ONCE)):
        weights[some], found[some] = index.search(vectors[some], wanted)
    is_other = (found != np.arange(size)[:, None]) & (found >= 0) & (weights > 0)
    is_kept = is_other & (is_other.cumsum(axis=1) <= count)  # Each row's weights fall.
    return np.nonzero(is_kept)[0], found[is_kept], weights[is_kept]


def _calibrate(index: faiss.IndexIVF, vectors: Float32Array, wanted: int, recall: float) -> None:
    """Probe more cells until a sample of items finds `recall` of its true neighbours."""
    sample = vectors[
        np.random.default_rng(0).choice(len(vectors), _CALIBRATION_QUERIES, replace=False)
    ]
    least = faiss.knn(sample, vectors, wanted, faiss.METRIC_INNER_PRODUCT)[0][:, -1:]
    while True:
        # By similarity, not by id, since copies of one vector are equally near.
        found = (index.search(sample, wanted)[0][:, 1:] >= least - 1e-5).mean()
        if found >= recall or index.nprobe == index.nlist:
            break
        index.nprobe = min(index.nlist, math.ceil(index.nprobe * 1.4))
    log.info(f"Searching {index.nprobe} of {index.nlist} cells: recall {found:.1%} on a sample.")
