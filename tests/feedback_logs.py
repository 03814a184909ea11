"""Invented logs of ratings, of tastes that change, and of stories that go stale."""

import numpy as np
import pandas as pd

KINDS, EACH, START = 6, 25, pd.Timestamp(2024, 5, 1)
CHANGERS = 200
"""The users below this take up the next kind in the last month."""


def _events(rng, kinds, draws, first_day, days):
    """Each user's distinct items of one kind. Item i is of the kind i // EACH."""
    user, appeal = np.repeat(np.arange(len(kinds)), draws), 1 / np.arange(2, EACH + 2)
    item = kinds[user] * EACH + rng.choice(EACH, len(user), p=appeal / appeal.sum())
    times = START + pd.to_timedelta(first_day + rng.uniform(0, days, len(user)), "D").floor("s")
    events = pd.DataFrame({"user_id": user, "item_id": item, "timestamp": times})
    return events.drop_duplicates(["user_id", "item_id"])


def rated(users=600):
    """Each user gives one kind four or five stars, and another one or two."""
    rng, good = np.random.default_rng(0), np.arange(users) % KINDS
    bad = (good + rng.integers(1, KINDS, users)) % KINDS
    liked, hated = (_events(rng, kinds, 8, 0, 60) for kinds in (good, bad))
    liked["rating"], hated["rating"] = (
        rng.integers(4, 6, len(liked)),
        rng.integers(1, 3, len(hated)),
    )
    return pd.concat([liked, hated], ignore_index=True)


def changed_taste(users=600):
    rng, old = np.random.default_rng(0), np.arange(users) % KINDS
    new = (old + (np.arange(users) < CHANGERS)) % KINDS
    early = [_events(rng, old, 8, 0, 300) for _ in range(3)]
    return pd.concat([*early, _events(rng, new, 6, 335, 30)], ignore_index=True)


def drifting(users=300):
    """Every user moves on to the next kind three times, the last of them two months ago."""
    rng, first = np.random.default_rng(0), np.random.default_rng(1).integers(KINDS, size=users)
    spells = [(0, 12, 0, 100), (1, 12, 100, 100), (2, 12, 200, 100), (3, 8, 300, 60)]
    return pd.concat(_events(rng, (first + step) % KINDS, *rest) for step, *rest in spells)


def news(users=36, days=60, seed=0):
    """Fifteen stories appear each day, and are read for about two days."""
    rng, appeal = np.random.default_rng(seed), 1 / np.arange(1, 16)
    user, day = (each.ravel() for each in np.mgrid[:users, :days, :3][:2])
    born = (day - rng.exponential(1 / 0.7, len(day)).astype(int)).clip(0)
    item = born * 15 + rng.choice(15, len(day), p=appeal / appeal.sum())
    times = START + pd.to_timedelta(day + rng.random(len(day)), "D").floor("s")
    return pd.DataFrame({"user_id": user, "item_id": item, "timestamp": times})
