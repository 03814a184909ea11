"""One sweep's phi, laid out for the z step."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from urnlda.kernels.alias import alias_table
from urnlda.kernels.arrays import Float32Array, Float64Array, Int64Array, UInt16Array, UInt32Array
from urnlda.kernels.cells import TOPIC_BITS, TOPIC_MASK
from urnlda.kernels.jit import hot_kernel
from urnlda.kernels.keys import starts_of
from urnlda.kernels.urn import Balls, no_balls

Mapper = Callable[..., Iterable[Any]]
"""`map`, or a thread pool's."""

CLOSED = 1e-20
"""The alpha of a topic that no token may draw. Not zero, whose logarithm would be taken."""


class Smoothing(NamedTuple):
    """What the z step knows of each topic: phi[k,w] = (weight + beta) * scale[k]."""

    alpha: Float32Array  # (topics,)
    scale: Float32Array  # (topics,)
    beta: np.float32
    prior_mass: np.float32  # the sum of beta * scale * alpha
    prior_alias: UInt32Array  # (topics,) draws in proportion to scale * alpha


class Phi(NamedTuple):
    """The items' cells end to end, which is what a sweep broadcasts."""

    starts: Int64Array  # (rows + 1,)
    topics: UInt16Array  # (cells,)
    weights: Float32Array  # (cells,)
    kept: UInt16Array  # (cells,) as in `Balls`
    smoothing: Smoothing


def smoothing(alpha: Float64Array, beta: float, totals: Float64Array, items: int) -> Smoothing:
    """Work out what the z step needs of each topic.

    `totals` are the topics' weights over all `items`.
    """
    normaliser = totals + beta * items
    is_open = (normaliser > 0) & (alpha > CLOSED)
    scale = np.divide(1, normaliser, out=np.zeros(len(alpha)), where=is_open)
    prior = scale * alpha
    return Smoothing(
        alpha.astype(np.float32),
        scale.astype(np.float32),
        np.float32(beta),
        np.float32(beta * prior.sum()),
        alias_table(prior if prior.any() else alpha),
    )


def pack(pieces: list[Balls], rows: int, smooth: Smoothing, mapper: Mapper = map) -> Phi:
    """Join `pieces`, which cover separate ranges of rows.

    Each is dropped from the list once it is copied, so that a large phi is never held twice.
    """
    pieces.sort(key=lambda each: each.keys[:1].tolist())
    firsts = starts_of(np.array([len(each.keys) for each in pieces], np.int64))
    size = firsts[-1]
    columns = np.empty(size, np.uint16), np.empty(size, np.float32), np.empty(size, np.uint16)
    phi = Phi(np.zeros(rows + 1, np.int64), *columns, smooth)

    def move(at: int) -> None:
        _copy_cells(pieces[at], firsts[at], phi)
        pieces[at] = no_balls()

    list(mapper(move, range(len(pieces))))
    np.maximum.accumulate(phi.starts, out=phi.starts)  # Fills in the rows with no cells.
    return phi


@hot_kernel
def _copy_cells(balls: Balls, first: int, phi: Phi) -> None:
    for at in range(len(balls.keys)):
        cell = np.uint64(first + at)
        phi.starts[np.uint64((balls.keys[at] >> TOPIC_BITS) + 1)] = first + at + 1
        phi.topics[cell] = balls.keys[at] & TOPIC_MASK
        phi.weights[cell], phi.kept[cell] = balls.weights[at], balls.kept[at]
