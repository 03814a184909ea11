"""Every sampler and peer on each data set, as the tables and plots of docs/results.md."""

import argparse
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import contenders
from common import DEPTHS, PLOTS, fill_in, markdown

SEEDS = (0, 1, 2)


def ours(sampler="urn", graph=None, **settings):
    dotted = {name.replace("__", "."): value for name, value in settings.items()}
    return "urnlda", {"graph": graph, "training.sampler": sampler, **dotted}


def graph_mh(share=0.1, sampled=5, acceptance="smoothed"):
    options = {"graph__sampled_neighbours": sampled, "graph__acceptance": acceptance}
    return ours("graph-mh", "given", graph__share=share, **options)


def em(alpha, beta):
    priors = {"docConcentration": [1 + alpha], "topicConcentration": 1 + beta}
    return "mllib", {"optimizer": "em", "maxIter": 100, **priors}


MAIN = {
    "**`urn`, graph**": ours(graph="given"),
    "`urn`, no graph": ours(),
    "`urn`, shuffled graph": ours(graph="shuffled"),
    "`urn`, graph, α learnt": ours(graph="given", model__learn_alpha=True),
    "`urn`, graph, α and β learnt": ours(
        graph="given", model__learn_alpha=True, model__learn_beta=True
    ),
    "`urn`, fixed smoothing, λ = 0.1": ours(graph="given", graph__smoothing="fixed"),
    "`graph-mh`, λ = 0.1": graph_mh(),
    "`graph-mh`, λ = 0": graph_mh(0),
    "`ppu`": ours("ppu"),
    "`dirichlet`": ours("dirichlet"),
    "`collapsed`": ours("collapsed"),
    "tomotopy, 1,000 sweeps, α learnt": ("tomotopy", {}),
    "Item popularity": ("popularity", {}),
}
ONLINE = {"optimizer": "online", "maxIter": 100, "subsamplingRate": 0.1, "learningOffset": 10.0}
MLLIB = {
    "EM, α = 0.1, β = 0.01": em(0.1, 0.01),
    "EM, α = 0.5, β = 0.05": em(0.5, 0.05),
    "online, β = 0.05": ("mllib", {**ONLINE, "topicConcentration": 0.05}),
}
SHARES = {f"λ = {share}": graph_mh(share) for share in (0, 0.01, 0.1, 0.5)}
SHARES["λ = 0.1, literal ratio"] = graph_mh(acceptance="literal")
SAMPLED = {
    "no graph": graph_mh(0),
    "1": graph_mh(sampled=1),
    "5": graph_mh(),
    "all": graph_mh(sampled=0),
}
COLUMNS = {
    "perplexity": ("perplexity", ".0f"),
    "rare items": ("rare_perplexity", ",.0f"),
    "recall@20": ("recall_at_20", ".3f"),
    "UMass": ("umass_20", ".0f"),
    "NPMI": ("npmi", ".3f"),
    "diversity": ("diversity", ".2f"),
}


class Runs:
    """Results by data set, contender and seed. They are logged, so that a rerun goes on."""

    def __init__(self, data, log):
        self._data, self._log = data, log
        self._done = dict(map(json.loads, log.read_text().splitlines())) if log.exists() else {}

    def complete(self, wanted, workers):
        """`wanted` holds (data set, contender, seed)."""
        missing = {json.dumps(each): each for each in wanted if json.dumps(each) not in self._done}
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
            keys = {
                pool.submit(contenders.run, self._data / name, kind, seed, options): key
                for key, (name, (kind, options), seed) in missing.items()
            }
            for future in as_completed(keys):
                result = self._done[keys[future]] = future.result()
                with self._log.open("a") as log:
                    print(json.dumps([keys[future], result]), file=log)
                print(keys[future], round(result["perplexity"]), flush=True)

    def values(self, name, contender, score, seeds=SEEDS):
        return np.array([self._done[json.dumps((name, contender, seed))][score] for seed in seeds])


def score_table(runs, name, rows, seeds=SEEDS):
    lines = []
    for label, contender in rows.items():
        values = {
            score: runs.values(name, contender, score, seeds) for score, _ in COLUMNS.values()
        }
        cells = [format(values[score].mean(), style) for score, style in COLUMNS.values()]
        if len(seeds) > 1:
            cells[0] += f" ± {values['perplexity'].std(ddof=1):.0f}"
        lines.append([label, *cells])
    return markdown([name, *COLUMNS], lines)


def coherence_table(runs, names):
    lines = []
    for name in names:
        for label, pair in (
            ("`urn`", (ours(), ours(graph="given"))),
            ("`graph-mh`", (graph_mh(0), graph_mh())),
        ):
            means = (
                [runs.values(name, each, f"umass_{n}").mean() for each in pair] for n in DEPTHS
            )
            lines.append(
                [name, label, *(f"{a:.1f} → {b:.1f} ({1 - b / a:+.1%})" for a, b in means)]
            )
    return markdown(["data", "sampler", *(f"{n} items" for n in DEPTHS)], lines)


def plot_traces(runs, panels, file):
    """A row of two plots, by sweep and by second, for each (title, data set, contenders)."""
    figure, axes = plt.subplots(
        len(panels),
        2,
        figsize=(9, 3 * len(panels)),
        squeeze=False,
        sharey="row",
        layout="constrained",
    )
    for (by_sweep, by_second), (title, name, rows) in zip(axes, panels, strict=True):
        for label, contender in rows.items():
            sweep, second, value = runs.values(name, contender, "trace", [0])[0, 2:].T
            by_sweep.plot(sweep, value, label=label)
            by_second.plot(second, value)
        by_sweep.set(title=title, xlabel="sweep", ylabel="log-likelihood per token")
        by_second.set(xlabel="CPU seconds", xscale="log")
        by_sweep.legend(frameon=False)
    figure.savefig(PLOTS / file, dpi=90)


def compare_mllib(runs, names):
    """MLlib's settings are picked on the test split, which can only favour it."""
    runs.complete([(name, each, 0) for name in names for each in MLLIB.values()], 2)
    best = {
        name: min(MLLIB, key=lambda label: runs.values(name, MLLIB[label], "perplexity", [0]))
        for name in names
    }
    runs.complete([(name, MLLIB[best[name]], seed) for name in names for seed in SEEDS], 2)
    tables = (
        score_table(runs, name, {f"MLlib, {best[name]}": MLLIB[best[name]]}) for name in names
    )
    fill_in("results.md", "mllib", "\n\n".join(tables))


def compare_samplers(runs, names):
    first = names[0]
    wanted = [(name, each, seed) for name in names for each in MAIN.values() for seed in SEEDS]
    runs.complete(
        [*wanted, *((first, each, 0) for each in (*SHARES.values(), *SAMPLED.values()))], 2
    )
    fill_in("results.md", "samplers", "\n\n".join(score_table(runs, name, MAIN) for name in names))
    fill_in("results.md", "coherence", coherence_table(runs, names))
    fill_in("results.md", "shares", score_table(runs, first, SHARES, [0]))
    fill_in("results.md", "sampled", score_table(runs, first, SAMPLED, [0]))
    PLOTS.mkdir(exist_ok=True)
    samplers = {name: ours(name) for name in ("urn", "ppu", "dirichlet", "collapsed")}
    plot_traces(runs, [(name, name, samplers) for name in names], "convergence.png")
    plot_traces(runs, [(f"{first}: sampled neighbours", first, SAMPLED)], "neighbours.png")


def main():
    parts = {"samplers": compare_samplers, "mllib": compare_mllib}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each data set")
    parser.add_argument("--only", choices=parts)
    parser.add_argument(
        "--sets", nargs="+", default=["lastfm", "retail"], help="the first gets the ablations"
    )
    parser.add_argument(
        "--log", type=Path, default=Path("out/quality.jsonl"), help="delete it to start again"
    )
    args = parser.parse_args()
    args.log.parent.mkdir(exist_ok=True)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in [args.only] if args.only else parts:
        parts[name](Runs(args.data, args.log), args.sets)


if __name__ == "__main__":
    main()
