"""Long-tailed activity logs with known topics."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from urnlda.kernels.fold_in import ItemRows, TopicArrays
from urnlda.training.in_memory import MemoryModel

_TOKENS_PER_PART = 10_000_000


class Log(NamedTuple):
    """Distinct (user, item) pairs, by user."""

    users: np.ndarray
    items: np.ndarray


class Catalogue:
    """Items of Zipf popularity, each in a few topics, and the more the more popular it is."""

    def __init__(self, items, topics, seed=0, spread=1):
        """With a `spread`, the largest topic is about so many times the size of the smallest."""
        rng = np.random.default_rng(seed)
        self.items, self.topics = items, topics
        popularity = 1 / (np.arange(items) + 30.0) ** 0.95
        homes = 1 + rng.poisson(np.minimum(topics / 4, 0.4 * np.sqrt(popularity / popularity[-1])))
        item = np.repeat(np.arange(items), homes)
        topic = rng.integers(topics, size=len(item))
        share = rng.gamma(0.7, size=len(item)) + 1e-6
        weight = popularity[item] * share / np.bincount(item, share)[item]
        if spread > 1:
            weight *= (np.geomspace(spread, 1, topics) / np.bincount(topic, weight, topics))[topic]
        order = np.argsort(topic, kind="stable")
        self._item, self._ends = item[order], np.cumsum(weight[order])
        self._firsts = np.searchsorted(topic[order], np.arange(topics + 1))
        self._topic_ends = np.concatenate([[0], self._ends])[self._firsts]
        self.shares = np.diff(self._topic_ends) / self._ends[-1]

    def counts(self):
        """(items, topics), sparse, in proportion to the tokens."""
        topic = np.repeat(np.arange(self.topics), np.diff(self._firsts))
        cells = np.diff(self._ends, prepend=0), (self._item, topic)
        return sparse.csr_array(cells, (self.items, self.topics)).astype(np.float32)

    def model(self, tokens):
        """The planted topics, as a model of a log with so many tokens."""
        counts = self.counts() * np.float32(tokens / self._ends[-1])
        rows = ItemRows(
            counts.indptr.astype(np.int64), counts.indices.astype(np.int32), counts.data
        )
        scale, alpha = 1 / counts.sum(axis=0).astype(float), np.full(self.topics, 5 / self.topics)
        arrays = TopicArrays(alpha, scale, 1e-12 + 0 * scale, 0.0)
        return MemoryModel(np.arange(self.items), rows, arrays)

    def phi(self):
        """(topics, items)"""
        phi = self.counts().T.toarray().astype(float)
        return phi / phi.sum(axis=1, keepdims=True)

    def edges(self, degree, first=0, end=None):
        """src and dst, for the items [first, end): each borrows from items of one of its topics."""
        rng, home = np.random.default_rng([1, first]), np.zeros(self.items, int)
        home[self._item] = np.repeat(np.arange(self.topics), np.diff(self._firsts))
        src = np.repeat(np.arange(first, min(end or self.items, self.items)), degree)
        return src, self._item[rng.integers(self._firsts[home[src]], self._firsts[home[src] + 1])]

    def write(self, folder, tokens, mean_length=70, degree=0, every_item=False):
        """`folder`/events and `folder`/edges. With `every_item`, each also gets one random user."""
        parts = -(-tokens // _TOKENS_PER_PART)
        for name in ("events", "edges"):
            Path(folder, name).mkdir(parents=True)

        def write_part(part):
            extra = np.arange(part, self.items if every_item else 0, parts)
            users, items = self.log(tokens // parts - len(extra), part, mean_length)
            users = np.append(users, np.random.default_rng(part).choice(users, len(extra)))
            columns = {"user_id": users * parts + part, "item_id": np.append(items, extra)}
            pq.write_table(pa.table(columns), f"{folder}/events/{part}.parquet")

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(write_part, range(parts)))
        for first in range(0, self.items if degree else 0, 10**6):
            ends = dict(zip(("src", "dst"), self.edges(degree, first, first + 10**6), strict=True))
            pq.write_table(pa.table(ends), f"{folder}/edges/{first}.parquet")

    def log(self, tokens, seed=0, mean_length=70, mass=5):
        """At least `tokens` pairs. A user's interests follow a Dirichlet process of that mass."""
        rng = np.random.default_rng([seed, 0])
        lengths = rng.lognormal(np.log(mean_length) - 0.32, 0.8, int(tokens * 2 / mean_length) + 9)
        user = np.repeat(np.arange(len(lengths)), lengths.astype(int).clip(3, 2000))
        interest = rng.geometric(1 / (1 + mass), len(user)).clip(max=40) - 1
        sizes = np.diff(self._topic_ends)
        interests = rng.choice(self.topics, (len(lengths), 40), p=self.shares)
        topic = interests[user, interest]
        at = self._topic_ends[topic] + rng.random(len(user)) * sizes[topic]
        order = np.argsort(topic.astype(np.uint16), kind="stable")  # So the search stays in cache.
        item = self._item[np.searchsorted(self._ends, at[order]).clip(max=len(self._item) - 1)]
        pairs = np.sort(user[order] * self.items + item)  # `np.unique` would hash, far more slowly.
        user, item = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], self.items)
        end = np.searchsorted(user, user[min(tokens, len(user)) - 1], side="right")
        return Log(user[:end], item[:end])
