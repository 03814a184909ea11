"""The jobs themselves on each data set, as a user runs them, scored on the test split."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from common import FOLD_IN_ALPHA, fill_in, job, markdown
from urnlda.settings import resolve


def shuffled(edges, path):
    """The same graph, with its items renamed at random."""
    frame = pd.read_parquet(edges)
    ids = np.unique(frame[["src", "dst"]])
    names = dict(zip(ids, np.random.default_rng(0).permutation(ids), strict=True))
    frame.assign(src=frame.src.map(names), dst=frame.dst.map(names)).to_parquet(path)
    return path


def measure(folder, output, graph, objective):
    """One row: `objective` is that of `tune`, or None for the default settings."""
    inputs = [f"--events={folder}/train.parquet", *([f"--edges={graph}"] if graph else [])]
    config = Path(f"{output}.toml")
    if not objective:
        config.write_text("")
    elif not config.exists():
        began = time.process_time()
        print(job("tune", *inputs, f"--set=tune.objective={objective}", f"--output={config}"))
        minutes = f"# CPU minutes: {(time.process_time() - began) / 60:.0f}"
        config.write_text(config.read_text() + minutes)
    minutes = config.read_text().partition("CPU minutes: ")[2]
    job(
        "train", *inputs, f"--config={config}", "--engine=local", f"--output={output}", "--run-id=a"
    )
    held = [f"--held-out={folder}/test.parquet", f"--set=evaluate.alpha={FOLD_IN_ALPHA}"]
    scores = json.loads(job("evaluate", f"--model={output}", inputs[0], *held))
    Path(f"{output}.json").write_text(json.dumps(scores))
    used = json.loads((output / "a/manifest.json").read_text())["metrics"]
    if used["graph_strength"] is None:  # No trial chose it.
        used["graph_strength"] = resolve(config).graph.strength if graph else 0
    names = "topics", "graph_strength", "alpha_sum", "beta", "sweeps"
    settings = ", ".join(f"{used[name]:.4g}" for name in names)
    figures = (("perplexity", ".0f"), ("umass", ".0f"), ("npmi", ".3f"), ("diversity", ".2f"))
    return [settings, *(format(scores[name], style) for name, style in figures), minutes]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each data set")
    parser.add_argument(
        "--sets", nargs="+", default=["lastfm", "retail"], help="the first gets the placebo"
    )
    parser.add_argument("--keep", type=Path, help="keep the runs here, and reuse its tunings")
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        work = args.keep or Path(temporary)
        work.mkdir(exist_ok=True)
        for name in args.sets:
            folder = args.data / name
            graphs = {"given": folder / "edges.parquet", "none": None}
            cases = [("given", None), ("none", None), ("given", "fit")]
            if name == args.sets[0]:
                graphs |= {
                    "text": work / "text",
                    "shuffled": shuffled(graphs["given"], work / "shuffled"),
                }
                text = ["--from=text", f"--items={folder}/items.parquet", "--feature-col=text"]
                job("build-graph", *text, f"--output={graphs['text']}")
                cases += [("text", None), ("none", "fit"), ("shuffled", "fit")]
            for graph, objective in cases:
                row = measure(
                    folder, work / f"{name}-{graph}-{objective}", graphs[graph], objective
                )
                rows.append([name, graph, f"`tune`, {objective}" if objective else "default", *row])
                print(*rows[-1], flush=True)
    header = [
        "data",
        "graph",
        "settings",
        "topics, μ, Σα, β, sweeps",
        "perplexity",
        "UMass",
        "NPMI",
    ]
    fill_in("results.md", "jobs", markdown([*header, "diversity", "CPU minutes to tune"], rows))


if __name__ == "__main__":
    main()
