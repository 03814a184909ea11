"""What follows training: scoring a million users, a loaded model's answers, and a large page."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

import urnlda
from browser import chromium
from common import fill_in, job, machine
from planted import Catalogue
from scale import sweep_seconds
from urnlda.engines.session import job_session


def trained(work, topics, sweeps):
    """A model of 3M tokens, whose items have titles of ordinary length."""
    catalogue = Catalogue(50_000, topics)
    catalogue.write(work, 3_000_000, degree=10)
    titles = (f"{item},Hand-finished article number {item} in blue\n" for item in range(50_000))
    (work / "items.csv").write_text("item_id,title\n" + "".join(titles))
    files = [f"--{name}={work}/{name}" for name in ("events", "edges", "output")]
    sizes = [f"--topics={topics}", f"--sweeps={sweeps}", "--engine=local", "--run-id=a"]
    job("train", *files, f"--items={work}/items.csv", *sizes, "--set=recommend.count=0")
    return catalogue, work / "output/a"


def milliseconds(work, arguments):
    times = []
    for each in arguments:
        began = time.perf_counter()
        work(each)
        times.append(time.perf_counter() - began)
    return 1000 * np.median(times)


def answers(run, catalogue):
    users, items = catalogue.log(200_000, seed=9)
    baskets = [items[users == user] for user in np.flatnonzero(np.bincount(users) >= 50)[:300]]
    rng, model = np.random.default_rng(0), urnlda.load(run)
    baskets = [rng.choice(each, 50, replace=False).tolist() for each in baskets]
    calls = (model.profile, model.recommend, model.explain)
    each = ", ".join(f"`{call.__name__}` {milliseconds(call, baskets):.1f}" for call in calls)
    opening = milliseconds(urnlda.load, [run] * 3)
    return f"- At 1,000 topics, `load` takes {opening:.0f} ms. For 50 items, in ms: {each}."


def scoring(run, catalogue, work):
    catalogue.write(work, 20_000_000, mean_length=22)
    sweep = sweep_seconds(work, work / "sweeps", catalogue.topics, 50)
    files = [f"--model={run}", f"--events={work}/events", f"--output={work}/out"]
    job("score", *files, "--run-id=a", "--set=recommend.count=20")
    manifest = json.loads((work / "out/a/manifest.json").read_text())
    read, write = (manifest["timings"][name] for name in ("read", "write"))
    return (
        f"- `score` for {manifest['metrics']['profiles']:,} users (20M events) at 1,000 topics: "
        f"{read:.0f} s to read the log, then\n  {write:.0f} s to score and write both tables. "
        f"That is {read / sweep:.0f} and {write / sweep:.0f} Spark sweeps over the same users."
    )


def page(run):
    with chromium() as browser:
        tab, began = browser.new_page(), time.perf_counter()
        tab.goto((run / "report.html").as_uri())
        tab.wait_for_selector("#map .point")
        tab.fill("#search", "number 7 ")
        tab.wait_for_selector("#items .match")
        seconds = time.perf_counter() - began
    size = (run / "report.html").stat().st_size / 1e6
    return f"- The page for 2,000 topics is {size:.1f} MB. It draws and answers in {seconds:.1f} s."


def main():
    with job_session(), tempfile.TemporaryDirectory() as work:
        catalogue, run = trained(Path(work, "model"), 1000, 200)
        lines = [answers(run, catalogue), scoring(run, catalogue, Path(work, "users"))]
        lines.append(page(trained(Path(work, "page"), 2000, 100)[1]))
    fill_in("speed.md", "serving", "\n".join([*lines, "", f"{machine()}."]))


if __name__ == "__main__":
    main()
