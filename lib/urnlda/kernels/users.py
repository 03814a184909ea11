"""A block of users' tokens, their first topics, and what their topics say about alpha."""

import math
from typing import NamedTuple

import numpy as np

from urnlda.kernels.arrays import Float64Array, Int64Array, UInt16Array, UInt32Array, UInt64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.draws import below, derive
from urnlda.kernels.jit import kernel


class UserBlock(NamedTuple):
    """Some users' tokens, user after user, and within a user by item."""

    keys: UInt64Array  # (users,) hash of each user's id, which seeds that user's draws
    starts: Int64Array  # (users + 1,) where each user's tokens begin
    rows: UInt32Array  # (tokens,) each token's place in `items`
    items: UInt32Array  # (distinct items,) rising


@kernel
def random_topics(block: UserBlock, topics: int, key: np.uint64) -> UInt16Array:
    """Start each user in one random topic, and one more for every 128 tokens.

    A random topic for every token ends no better, and makes the first sweeps dense.
    """
    z = np.empty(len(block.rows), np.uint16)
    for user in range(len(block.keys)):
        bits, start = derive(key, block.keys[user]), block.starts[user]
        start_topics = 1 + (block.starts[user + 1] - start) // 128
        for token in range(start, block.starts[user + 1]):
            z[token] = below(derive(bits, (token - start) % start_topics), topics)
    return z


@kernel
def user_statistics(
    block: UserBlock, z: UInt16Array, alpha: Float64Array
) -> tuple[Int64Array, int, int]:
    """Compute a block's sums for `training.step.UserStatistics`."""
    sums, total_pull, all_log_p = np.zeros(len(alpha), np.int64), 0, 0
    held = np.zeros(len(alpha), np.int64)
    total = 0.0
    for value in alpha:
        total += value
    for user in range(len(block.keys)):
        start, end = block.starts[user], block.starts[user + 1]
        fresh, log_p, p = 0.0, 0.0, 1.0
        for token in range(start, end):
            topic = z[token]
            weight, per_token = held[topic] + alpha[topic], 1 / (token - start + total)
            sums[topic] += int(alpha[topic] / weight * FIXED_POINT)
            fresh += total * per_token
            p *= weight * per_token
            if p < 1e-200:  # One logarithm serves many tokens.
                log_p, p = log_p + math.log(p), 1.0
            held[topic] += 1
        for token in range(start, end):
            held[z[token]] = 0
        total_pull += int(fresh * FIXED_POINT)
        all_log_p += int((log_p + math.log(p)) * FIXED_POINT)
    return sums, total_pull, all_log_p
