"""Small logs with known topics, and ways to compare results."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from urnlda.graph.matching import Edges
from urnlda.settings import resolve
from urnlda.training.in_memory import MemoryTrainer, Tokens

ROOT = Path(__file__).parent.parent


def planted(topics=4, items_each=25, users=300, length=12, seed=0):
    """Each user keeps to one or two topics. Item i belongs to topic i // items_each."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), length)
    topic = rng.integers(topics, size=(users, 2))[user, rng.integers(2, size=len(user))]
    appeal = 1 / np.arange(2, items_each + 2)
    item = topic * items_each + rng.choice(items_each, len(user), p=appeal / appeal.sum())
    user, item = np.unique(np.stack([user, item]), axis=1)
    return Tokens(user, item, np.ones(len(user), np.int64))


def ring(topics=4, items_each=25):
    """Each item borrows from the next three of its topic."""
    src = np.repeat(np.arange(topics * items_each), 3)
    step = np.tile([1, 2, 3], topics * items_each)
    dst = src - src % items_each + (src + step) % items_each
    return Edges(np.zeros_like(src), src, dst, 1 / step)


def fit(tokens, links=None, **settings):
    dotted = {name.replace("__", "."): value for name, value in settings.items()}
    return MemoryTrainer(tokens, links, resolve(dotted)).fit()


def dense_phi(fitted):
    """(topics, items), by the items' own numbers."""
    rows, model = fitted.rows, fitted.topics.arrays
    phi = np.zeros((len(model.alpha), fitted.items.max() + 1))
    phi[:, fitted.items] = model.floor[:, None]
    items = np.repeat(fitted.items, np.diff(rows.starts))
    phi[rows.topics, items] = (rows.counts.astype(float) + model.beta) * model.scale[rows.topics]
    return phi


def assert_drawn_from(observed, weights):
    """A chi-squared test, with the rarest outcomes pooled."""
    observed = np.asarray(observed, float)
    expected = np.asarray(weights, float) / np.sum(weights) * observed.sum()
    assert not observed[expected == 0].any()
    rare = expected < 10
    observed = np.append(observed[~rare], observed[rare].sum())
    expected = np.append(expected[~rare], expected[rare].sum())
    assert stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue > 1e-4


def table(run, name):
    """A published table, in a fixed order and without its run id."""
    frame = pd.read_parquet(Path(run) / name).drop(columns="run_id")
    return frame.sort_values(list(frame.columns[:2])).reset_index(drop=True)


def assert_same_tables(one, other):
    names = [each.name for each in Path(one).iterdir() if each.is_dir() and each.name[0] != "_"]
    assert len(names) >= 4
    for name in names:
        pd.testing.assert_frame_equal(table(one, name), table(other, name), check_exact=True)
