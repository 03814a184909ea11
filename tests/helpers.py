"""Small logs with known topics, and ways to compare results."""

import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy import stats

from urnlda.graph.matching import Edges
from urnlda.settings import resolve
from urnlda.tables.registry import TABLES
from urnlda.training.in_memory import Tokens, fit_in_memory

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
    return fit_in_memory(tokens, links, resolve(dotted))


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


def tables_of(run):
    """The columns of each table that the run has."""
    return {name: TABLES[name].columns for name in manifest_of(run)["tables"]}


def manifest_of(run):
    return json.loads(Path(run, "manifest.json").read_text())


def flags_of(settings):
    return [f"--set={name}={value}" for name, value in settings.items()]


AISLES = "bakery", "camping", "garden", "coffee", "painting", "puppy"


def grocer(users=700, days=120, seed=0):
    """Events and items. Users keep to two aisles of 25, and buy their first item again and again.

    Item 150 is in half of all histories, and the last aisle is bought only in the last month.
    """
    rng, log = np.random.default_rng(seed), planted(len(AISLES), users=users, length=20, seed=seed)
    order = rng.permutation(len(log.users))
    habits = np.repeat(order[np.unique(log.users[order], return_index=True)[1]], 6)
    pairs, everyone = np.append(order, habits), np.arange(0, users, 2)
    items = np.append(log.items[pairs], np.full(len(everyone), 150))
    ages = rng.uniform(0, np.where(items // 25 == len(AISLES) - 1, 30, days))
    events = {
        "user_id": np.append(log.users[pairs], everyone),
        "item_id": items,
        "timestamp": pd.Timestamp(2024, 7, 1) - pd.to_timedelta(ages, "D").ceil("s"),
    }
    titles = [f"{AISLES[n // 25].upper()} NO.{n}" for n in range(150)]
    return pd.DataFrame(events), pd.DataFrame(
        {"item_id": range(151), "title": [*titles, "BANANAS"]}
    )


def uneven(topics=8, users=3000, items_each=30, seed=0):
    """Events whose interests differ in size a hundredfold. Item i belongs to i // items_each."""
    rng, sizes = np.random.default_rng(seed), np.arange(1.0, topics + 1) ** -math.log(100, topics)
    user = np.repeat(np.arange(users), 12)
    topic = rng.choice(topics, (users, 2), p=sizes / sizes.sum())[
        user, rng.integers(2, size=len(user))
    ]
    appeal = 1 / np.arange(5, items_each + 5)
    item = topic * items_each + rng.choice(items_each, len(user), p=appeal / appeal.sum())
    return pd.DataFrame({"user_id": user, "item_id": item}).drop_duplicates()


def noise(users=1500, items=2000, length=15, seed=0):
    """Events in which nothing tells of anything else."""
    rng, user = np.random.default_rng(seed), np.repeat(np.arange(users), length)
    days = np.datetime64("2024-01-01") + rng.integers(140, size=len(user)).astype("m8[D]")
    return pd.DataFrame(
        {"user_id": user, "item_id": rng.integers(items, size=len(user)), "timestamp": days}
    )


def homes_of(run, items_each):
    """For each planted interest, the topic that has most of its items."""
    homes = table(run, "item_topics")
    sums = homes.groupby([homes.item_id // items_each, "topic_id"]).weight.sum()
    return [topic for _, topic in sums.groupby(level=0).idxmax()]


def aisle_topics(run):
    """For each aisle, the topic that has most of its items."""
    homes = table(run, "item_topics").query("source == 'observed'").astype({"item_id": int})
    homes = homes[homes.item_id < 150]
    sums = homes.groupby([homes.item_id // 25, "topic_id"]).weight.sum()
    return [topic for _, topic in sums.groupby(level=0).idxmax()]


def launch(*words, spark=(), **environment):
    """Start `spark-submit.sh`. `spark` are Spark's options."""
    command = [ROOT / "spark-submit.sh", *([*spark, "--"] if spark else []), *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen(command, env={**os.environ, **environment}, **pipes)


def finish(job, status=0):
    """What it said on stderr."""
    said = job.communicate()[1]
    assert job.returncode == status, said[-3000:]
    return said


def wait_for(job, words):
    said = []
    for line in job.stderr:
        if line.startswith(words):
            return
        said.append(line)
    raise AssertionError("".join(said)[-3000:])


def note_loading(folder, name, value):
    """Stands in a pickle for `value`, and adds a dot to this process's file for each loading."""
    with Path(folder, f"{name}-{os.getpid()}").open("a") as file:
        file.write(".")
    return value
