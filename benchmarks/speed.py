"""The whole sweep loop against tomotopy's, on one core, on a planted long-tailed log."""

import argparse
import time

import numpy as np

from common import fill_in, machine, markdown, tomotopy_model
from planted import Catalogue
from urnlda.kernels import cells
from urnlda.settings import resolve
from urnlda.training.in_memory import MemoryTrainer, Tokens

ALPHA_SUM, BETA = 5.0, 0.01


def ours(tokens, topics, sweeps):
    """Seconds from the random start to the averaged model, and the topics of a token's item."""
    model = {"topics": topics, "alpha_sum": ALPHA_SUM, "beta": BETA}
    settings = resolve({"model": model, "training": {"sweeps": sweeps, "threads": 1, "blocks": 1}})
    trainer = MemoryTrainer(tokens, None, settings)
    began = time.perf_counter()
    trainer.fit()
    seconds, counts = time.perf_counter() - began, cells.join(trainer.engine.counts)
    items = cells.items_of(counts.keys)
    return seconds, np.average(np.bincount(items), weights=np.bincount(items, counts.values))


def theirs(tokens, topics, sweeps):
    model = tomotopy_model(tokens, k=topics, alpha=ALPHA_SUM / topics, eta=BETA, seed=0)
    model.optim_interval = 0
    model.train(0, workers=1)
    began = time.perf_counter()
    model.train(sweeps, workers=1)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=3_000_000)
    parser.add_argument("--items", type=int, default=50_000)
    parser.add_argument("--sweeps", type=int, default=100)
    args = parser.parse_args()
    rows = []
    for topics in (100, 1000):
        log = Catalogue(args.items, topics).log(args.tokens)
        tokens = Tokens(*log, np.ones(len(log.items), np.int64))
        ours(tokens, topics, 2)  # Loads or compiles the kernels.
        (mine, spread), other = (
            ours(tokens, topics, args.sweeps),
            theirs(tokens, topics, args.sweeps),
        )
        rates = (f"{len(log.items) * args.sweeps / each / 1e6:.2f}" for each in (mine, other))
        rows.append([f"{topics:,}", *rates, f"{other / mine:.1f}×", f"{spread:.0f}"])
        print(*rows[-1], flush=True)
    header = [
        "topics",
        "urnlda, M tokens/s",
        "tomotopy, M tokens/s",
        "ratio",
        "topics of a token's item",
    ]
    method = f"{args.tokens:,} tokens, {args.items:,} items, {args.sweeps} sweeps. {machine()}."
    fill_in("results.md", "speed", f"{markdown(header, rows)}\n\n{method}")


if __name__ == "__main__":
    main()
