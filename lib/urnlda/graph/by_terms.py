"""Each item's nearest others by their words or tags, with no step over all pairs."""

import itertools
from collections import defaultdict

import numpy as np
from scipy import sparse

from urnlda.dataflow.threads import Threads
from urnlda.kernels.keys import starts_of
from urnlda.kernels.products import EdgeList, SparseRows, best_products
from urnlda.values.item_lists import row_sums
from urnlda.values.words import folded_words

_ITEMS_PER_TERM = 2000


def _heaviest(rows: sparse.csr_array, count: int) -> sparse.csr_array:
    """Keep each row's `count` largest entries. Without this, one common term makes all pairs."""
    for row in np.flatnonzero(np.diff(rows.indptr) > count):
        values = rows.data[rows.indptr[row] : rows.indptr[row + 1]]
        values[np.argsort(-values, kind="stable")[count:]] = 0
    rows.eliminate_zeros()
    return rows


def by_terms(documents: list[str] | list[list[str]], count: int, threads: Threads) -> EdgeList:
    """Find neighbours by the cosine of TF-IDF: of the words of texts, or of whole tags."""
    numbers = defaultdict[str, int](itertools.count().__next__)
    rows = [
        [numbers[term] for term in (folded_words(each) if isinstance(each, str) else each)]
        for each in documents
    ]
    cells = np.fromiter(itertools.chain.from_iterable(rows), np.int32)
    shape, starts = (len(rows), len(numbers)), starts_of(np.array(list(map(len, rows))))
    terms = sparse.csr_array((np.ones(len(cells)), cells, starts), shape)
    terms.sum_duplicates()
    rarity = 1 + np.log((1 + len(rows)) / (1 + np.bincount(terms.indices)))
    terms.data = (1 + np.log(terms.data)) * rarity[terms.indices]
    terms.data /= np.sqrt(row_sums(terms.indptr.astype(np.int64), terms.data**2))

    def arrays(matrix: sparse.csr_array) -> SparseRows:
        starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        return starts, columns, matrix.data.astype(np.float32)

    left, right = arrays(terms), arrays(_heaviest(terms.T.tocsr(), _ITEMS_PER_TERM))
    bounds = np.linspace(0, len(rows), 4 * threads.cores + 1).astype(int).tolist()
    found = threads.map(
        lambda span: best_products(left, right, span[0], span[1], count), itertools.pairwise(bounds)
    )
    src, dst, weight = map(np.concatenate, zip(*found, strict=True))
    return src, dst, weight
