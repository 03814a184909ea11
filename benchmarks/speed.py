"""The sweep loop beside its peers', and what a second core and a graph do to it."""

import argparse
import multiprocessing
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import sweepers
from common import PLOTS, Split, fill_in, machine, markdown
from planted import Catalogue
from sweepers import STOPS, timed_fit
from urnlda.training.in_memory import MemoryLog

ITEMS, NAMES = 50_000, ("urnlda", "tomotopy", "MALLET")
ROUNDS = 3
FURTHER = (150, 200, 300, 400)  # sweeps that urnlda may go on to, since its own are cheaper


def on_one_core(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(sweepers.run, arguments)


def race(split, topics, axes):
    """A row for each sampler. The goal is the worse of the peers' last perplexities."""
    stops, curves = {}, {}
    for name in NAMES:
        stops[name] = on_one_core(name, split.train, topics)
        curves[name] = [(each.seconds, split.perplexity(each.counts)) for each in stops[name]]
        print(name, curves[name], flush=True)
    goal, last = max(curves[name][-1][1] for name in NAMES[1:]), len(STOPS) - 1
    for sweeps in FURTHER:
        if curves["urnlda"][-1][1] > goal:
            (stop,) = on_one_core("urnlda", split.train, topics, [sweeps])
            curves["urnlda"].append((stop.seconds, split.perplexity(stop.counts)))
    for name in NAMES:
        axes.plot(*zip(*curves[name], strict=True), marker="o", label=name)
        seconds, perplexity = curves[name][last]
        reached = next((f"{at:.1f}" for at, value in curves[name] if value <= goal), "never")
        rate, ratio = (
            len(split.train.items) * STOPS[-1] / seconds,
            seconds / curves["urnlda"][last][0],
        )
        peak = stops[name][-1].peak
        yield [
            name,
            f"{rate / 1e6:.2f}",
            f"{ratio:.1f}×",
            f"{peak:.1f}",
            round(perplexity),
            reached,
        ]


def spread(block, z):
    """The mean number of topics that a token's item has, and that its user has."""
    users = np.repeat(np.arange(len(block.keys)), np.diff(block.starts))
    owners = (each.astype(np.int64) for each in (block.rows, users))
    return [np.bincount(np.unique(each << 16 | z) >> 16)[each].mean() for each in owners]


def last_topics(tokens, topics):
    """All users as one block, and their tokens' topics after the last sweep."""
    held, states = MemoryLog(tokens, None, 1, 1), {}
    settings = sweepers.settings_of(topics, STOPS[-1])
    with held.trainer(settings, held.clusters(settings)) as trainer:
        trainer.train(lambda *_: states.update(last=trainer.sweeper.state.collect()[0]))
    return held.user_blocks(1)[0], states["last"].z


def own_figures(split, topics, links):
    timed_fit(split.train, links, topics, 2)
    rounds = []
    for _ in range(ROUNDS):
        two = timed_fit(split.train, None, topics, STOPS[-1], threads=2)[0]
        alone = timed_fit(split.train, None, topics, STOPS[-1])[0]
        linked = timed_fit(split.train, links, topics, STOPS[-1])[0]
        rounds.append((alone, alone / two, alone / linked))
    print(np.round(rounds, 2).tolist(), flush=True)
    alone, with_two, with_graph = np.median(rounds, axis=0)
    block, z = last_topics(split.train, topics)
    nanoseconds = alone / len(split.train.items) / STOPS[-1] * 1e9
    return [
        *(f"{each:.0f}" for each in spread(block, z)),
        f"{nanoseconds:.0f}",
        f"{with_two:.2f}×",
        f"{with_graph:.0%}",
    ]


def cases(data, tokens):
    for name in ("lastfm", "retail") if data else ():
        split = Split.read(data / name)
        yield f"{name}, 100", split, 100, split.links
    for topics in (100, 1000):
        catalogue = Catalogue(ITEMS, topics)
        split = Split.planted(catalogue, tokens, degree=50)
        yield f"planted, {topics:,}", split, topics, split.links


def peers(data, tokens):
    if not shutil.which("mallet"):
        raise SystemExit("MALLET is not on the PATH. conda-forge has it, as `mallet`.")
    figure, grid = plt.subplots(1 + bool(data), 2, figsize=(9, 6), layout="constrained")
    rows = []
    for (label, split, topics, _), axes in zip(cases(data, tokens), grid.flat, strict=True):
        rows += [[label, *row] for row in race(split, topics, axes)]
        axes.set(title=f"{label} topics", xlabel="seconds", ylabel="perplexity", xlim=(0, None))
        axes.legend(frameon=False)
    PLOTS.mkdir(exist_ok=True)
    figure.savefig(PLOTS / "race.png", dpi=90)
    header = ["data, topics", "sampler", "M tokens/s", "time over ours", "peak GiB", "perplexity"]
    table = markdown([*header, "seconds to the goal"], rows)
    fill_in("speed.md", "peers", f"{table}\n\n{machine()}.")


def own(data, tokens):
    rows = [[label, *own_figures(*case)] for label, *case in cases(data, tokens)]
    header = ["data, topics", "topics per item", "topics per user", "ns per token"]
    table = markdown([*header, "two cores", "rate with a graph"], rows)
    fill_in("speed.md", "own", f"{table}\n\n{machine()}.")


def main():
    parts = {"peers": peers, "own": own}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="holds the real data sets")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--tokens", type=int, default=3_000_000, help="of each planted log")
    asked = parser.parse_args()
    for name in [asked.only] if asked.only else parts:
        parts[name](asked.data, asked.tokens)


if __name__ == "__main__":
    main()
