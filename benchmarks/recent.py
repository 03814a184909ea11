"""How much better the recent profile foresees a user's next 30 days than the lasting one."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import urnlda
from common import fill_in, markdown

# The topics and the cuts of each log.
LOGS = {"retail": (50, ["2011-08-01", "2011-11-09"]), "films": (20, ["2013-06-15", "2013-07-30"])}


def user_scores(model, phi, past, later):
    """For each profile: the mean log-probability of the later items, and its first topic's part."""
    summary, given = model._summary, model._given
    user = given.user(past.item_id, timestamps=past.timestamp, ratings=past.get("rating"))
    items = given.items(later.item_id.unique(), "item_ids")
    if not len(user.liked.rows) or not len(items := items[items >= 0]):
        return None
    homes, found = (phi[items] * summary.share).argmax(axis=1), []
    for recent in (False, True):
        theta = model._theta(user, recent)
        found += [np.log(phi[items] @ theta).mean(), (homes == theta.argmax()).mean()]
    return found


def measure(events, topics, cut):
    past, end = events[events.timestamp < cut], pd.Timestamp(cut) + pd.Timedelta(days=30)
    later = events[(events.timestamp >= cut) & (events.timestamp < end)]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"model.topics": topics, "training.sweeps": 150, "recommend.count": 0}
        model = urnlda.load(urnlda.train(past, output=folder, settings=settings))
    if "rating" in later:
        later = later[later.rating >= model._summary.events.liked_from]
    phi = np.array([model._chances(row) for row in range(model._summary.items)])
    pasts = dict(list(past.groupby("user_id")))
    scores = (
        user_scores(model, phi, pasts[u], own) for u, own in later.groupby("user_id") if u in pasts
    )
    lasting, first, recent, recent_first = np.array(list(filter(None, scores))).T
    gain = recent - lasting
    return [
        f"{len(gain):,}",
        f"{gain.mean():.3f} ± {gain.std() / len(gain) ** 0.5:.3f}",
        f"{first.mean():.1%}",
        f"{recent_first.mean():.1%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, rows = parser.parse_args().data, []
    for name, (topics, cuts) in LOGS.items():
        events = pd.read_parquet(data / name / "events.parquet")
        events["timestamp"] = events.timestamp.dt.tz_localize(None)
        rows += [[name, cut, *measure(events, topics, cut)] for cut in cuts]
    header = ["log", "cut", "users", "nats gained", "first by `weight`", "first by `recent_weight`"]
    fill_in("results.md", "recent", markdown(header, rows))


if __name__ == "__main__":
    main()
