"""Recall@20 of the published recommendations, beside tuned ALS, and among items with no events."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from common import fill_in, job, markdown
from urnlda.engines.session import job_session

SIZE, TOP, PAIR = 200, 20, ["user_id", "item_id"]
ALS_GRID = list(itertools.product((10, 30, 100, 300), (3, 10, 30)))  # regularisation, confidence


def recall(offered, wanted):
    hits = wanted.merge(offered[PAIR], how="left", indicator=True)
    return (hits._merge == "both").groupby(hits.user_id).mean().mean()


def als(train, regularisation, confidence):
    (users, user_ids), (items, item_ids) = (pd.factorize(train[name]) for name in PAIR)
    has = sparse.csr_matrix((np.ones(len(train), np.float32), (users, items)))
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(SIZE, regularisation, confidence, random_state=0)
        model.fit(has, show_progress=False)
        best = model.recommend(np.arange(len(user_ids)), has, TOP)[0]
    return pd.DataFrame({"user_id": user_ids.repeat(TOP), "item_id": item_ids[best.ravel()]})


def ours(train, edges, folder, *flags):
    folder.mkdir()
    train.to_parquet(folder / "events.parquet", index=False)
    files = [f"--events={folder}/events.parquet", f"--edges={edges}", f"--output={folder}"]
    job("train", *files, f"--topics={SIZE}", "--engine=local", "--run-id=a", *flags)
    return pd.read_parquet(folder / "a/recommendations")


def among_new_items(train, test, edges, work):
    """Hide every event of a tenth of the items, and rank those items alone."""
    hidden = train.item_id.drop_duplicates().sample(frac=0.1, random_state=0)
    hidden.to_frame().to_parquet(work / "new.parquet", index=False)
    both, seen = pd.concat([train, test]), train[~train.item_id.isin(hidden)]
    offered = ours(seen, edges, work / "new", f"--candidates={work}/new.parquet")
    found, chance = recall(offered, both[both.item_id.isin(hidden)]), TOP / len(hidden)
    return f"{found:.3f}, {found / chance:.1f}× a random order"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each data set")
    parser.add_argument("--sets", nargs="+", default=["lastfm", "retail"])
    args, rows = parser.parse_args(), []
    for name in args.sets:
        folder = args.data / name
        train, test = (pd.read_parquet(folder / f"{each}.parquet") for each in ("train", "test"))
        held = train.sample(frac=0.1, random_state=0)
        rest = train.drop(held.index)
        best = max(ALS_GRID, key=lambda settings: recall(als(rest, *settings), held))
        with job_session(), tempfile.TemporaryDirectory() as work:
            published = ours(train, folder / "edges.parquet", Path(work, "all"))
            new = among_new_items(train, test, folder / "edges.parquet", Path(work))
        theirs = f"{recall(als(train, *best), test):.3f} ({best[0]}, {best[1]})"
        rows.append([name, f"{recall(published, test):.3f}", theirs, new])
    header = ["data", "urnlda", "ALS (regularisation, confidence)", "urnlda, among new items"]
    fill_in("results.md", "recommendations", markdown(header, rows))


if __name__ == "__main__":
    main()
