"""First-time buyers that an audience reaches on retail, beside the most active users and ALS."""

import functools
import itertools
from unittest import mock

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import urnlda
from common import machine, markdown, run_cases
from urnlda.audiences.scores import AudienceScorer

DAYS, SIZE, TARGETS = 28, 400, 200
CUTS = (4, 3, 2, 1)  # in spans of DAYS before the log's end. All choices are made before the last.
ALS_GRID = list(itertools.product((32, 128), (30, 100, 300), (3, 10)))
BASELINE = "The most active, with a half-life of 60 days"


class Cut:
    """The log before a day, its best sellers, and who first bought them in the days from it."""

    def __init__(self, events, spans):
        self.day = events.timestamp.max().normalize() + pd.Timedelta(days=1 - DAYS * spans)
        events = events.assign(age=(self.day - events.timestamp.dt.normalize()).dt.days - 1)
        self.past = past = events[events.age >= 0]
        self.users, self.items = (pd.Index(np.unique(past[n])) for n in ("user_id", "item_id"))
        sales = past[past.age < DAYS].groupby("item_id").user_id.nunique()
        self.targets = sales.nlargest(TARGETS).index
        self.columns, self.has = self.items.get_indexer(self.targets), self.matrix(past)
        self.is_open = self.has[:, self.columns].toarray() == 0
        later = self.matrix(events[events.age.between(-DAYS, -1)])
        self.buys = self.is_open & (later[:, self.columns].toarray() > 0)

    def matrix(self, rows):
        user, item = self.users.get_indexer(rows.user_id), self.items.get_indexer(rows.item_id)
        known, shape = (user >= 0) & (item >= 0), (len(self.users), len(self.items))
        ones = np.ones(known.sum(), np.float32)
        return sparse.csr_matrix((ones, (user[known], item[known])), shape).sign()

    def found(self, scores):
        best = np.argsort(-np.where(self.is_open, scores, -np.inf), axis=0, kind="stable")[:SIZE]
        return int(np.take_along_axis(self.buys, best, axis=0).sum())

    def activities(self, half_life):
        """By rows, by an item's days, and by distinct items at their newest day."""
        newest = self.past.sort_values("age")
        pair = ["user_id", "item_id"]
        for rows in (newest, newest.drop_duplicates([*pair, "age"]), newest.drop_duplicates(pair)):
            yield (0.5 ** (rows.age / half_life)).groupby(rows.user_id).sum().to_numpy()[:, None]

    def most_active(self, half_life):
        """The baseline is given the best of its three forms, in hindsight."""
        return max(map(self.found, self.activities(half_life)))

    def als(self, factors, regularisation, confidence):
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors, regularisation, confidence, random_state=0)
            model.fit(self.has, show_progress=False)
        return model.user_factors @ model.item_factors[self.columns].T

    def ours(self, folder, model, output):
        targets = pd.DataFrame({"audience_id": range(TARGETS), "item_id": self.targets})
        window = {"events.until": str(self.day.date())}
        chosen = urnlda.audience(
            folder / "events.parquet", model, targets, size=SIZE, output=output, settings=window
        ).audiences
        return int(self.buys[self.users.get_indexer(chosen.user_id), chosen.audience_id].sum())


def _tuned(cuts, scores, grid):
    """Choose a setting on the earlier cuts, and give its buyers at every cut."""
    best = max(grid, key=lambda each: sum(cut.found(scores(cut, *each)) for cut in cuts[:-1]))
    return best, [cut.found(scores(cut, *best)) for cut in cuts]


def audiences(data, work):
    folder = data / "retail"
    tables = [folder / f"{name}.parquet" for name in ("events", "edges", "items")]
    cuts = [Cut(pd.read_parquet(tables[0]), spans) for spans in CUTS]
    rows = {
        BASELINE: [cut.most_active(60) for cut in cuts],
        "The most active, with a half-life of 365 days": [cut.most_active(365) for cut in cuts],
    }
    als = functools.cache(Cut.als)
    activity = functools.cache(lambda cut, half_life: [*cut.activities(half_life)][-1])

    def als_by_activity(cut, half_life, power, *settings):
        return als(cut, *settings).clip(1e-6) * activity(cut, half_life) ** power

    best, rows["ALS"] = _tuned(cuts, als, ALS_GRID)
    grid = [
        (days, power, *each)
        for days in (60, 180, 365)
        for power in (0.25, 0.5, 1)
        for each in ALS_GRID
    ]
    mixed, rows["ALS times activity"] = _tuned(cuts, als_by_activity, grid)
    plain, whole = rows["urnlda without the topic term"], rows["**urnlda**"] = [], []
    for cut in cuts:
        day = str(cut.day.date())
        if not (model := work / day).exists():
            urnlda.train(*tables, output=model, settings={"events.until": day})
        whole.append(cut.ours(folder, model, work / "audiences"))
        with mock.patch.object(AudienceScorer, "_topic_lifts", _no_lift):
            plain.append(cut.ours(folder, model, work / "audiences"))
    lines = [
        [name, *(f"{n:,} ({n / usual:.2f}×)" for n, usual in zip(own, rows[BASELINE], strict=True))]
        for name, own in rows.items()
    ]
    days = [str(cut.day.date()) for cut in cuts]
    return (
        f"{markdown(['chosen by', *days[:-1], f'{days[-1]} (held out)'], lines)}\n\n"
        f"ALS has factors, regularisation and confidence of {best}. Times activity it has "
        f"{mixed[2:]}, with a half-life of {mixed[0]} days and activity to the power {mixed[1]}. "
        f"Measured on {machine()}."
    )


def _no_lift(scorer, users, rows):
    return np.ones((len(users.sizes), len(scorer.audiences.ids)))


if __name__ == "__main__":
    run_cases(__doc__, "results.md", audiences)
