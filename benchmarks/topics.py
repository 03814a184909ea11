"""`--topics auto` beside fixed numbers and HDP, on planted logs, and a topic from seeds."""

import itertools
import time

import numpy as np
import pandas as pd
import tomotopy

import urnlda
from common import SCRIPT, Split, by_user, job, machine, markdown, run_cases, seconds
from helpers import dense_phi
from planted import Catalogue
from urnlda.settings import resolve
from urnlda.training.in_memory import MemoryLog, Tokens
from urnlda.training.sweep_settings import SweepSettings

FIGURES = {"perplexity": ".0f", "npmi": ".3f", "diversity": ".2f"}
PLANTED = (120, 1, 5, 1), (10, 100, 0.5, 1), (40, 100, 0.5, 1), (10, 100, 5, 4), (40, 100, 5, 2)
"""The topics, the spread of their sizes, the mass of a user's interests, and the logs to draw."""


def train_words(folder, output, *flags):
    paths = [f"--events={folder}/train.parquet", f"--edges={folder}/edges.parquet"]
    paths += [f"--items={folder}/items.parquet", f"--output={output}", "--run-id=a"]
    return ["train", *paths, "--engine=local", "--set=recommend.count=0", *flags]


def hdp(split):
    began, model = time.perf_counter(), tomotopy.HDPModel(initial_k=50, seed=0)
    for items in by_user(split.train):
        model.add_doc(items.astype(str).tolist())
    model.train(400, workers=2)
    taken, alive = time.perf_counter() - began, list(filter(model.is_live_topic, range(model.k)))
    phi = np.empty((len(alive), split.items))
    phi[:, np.array(model.used_vocabs, int)] = [model.get_topic_word_dist(k) for k in alive]
    return len(alive), split.score_dense(phi), taken


def auto(data, work):
    rows, pages = [], []
    for name in ("lastfm", "retail"):
        split = Split.read(data / name)

        def ours(topics, name=name, split=split):
            output = work / f"{name}-{topics}"
            taken = seconds(SCRIPT, *train_words(data / name, output, f"--topics={topics}"))
            flags = pd.read_parquet(output / "a/topics").flag
            noise = flags.isin(["junk", "spare"]).sum()
            return f"{len(flags)} ({noise})", split.score_run(output / "a"), taken

        cases = {"**`auto`**": ours("auto")}
        found = int(cases["**`auto`**"][0].split()[0])
        cases |= {f"`--topics {count}`": ours(count) for count in sorted({25, 50, 100, 200, found})}
        for label, (count, scores, taken) in {**cases, "tomotopy's HDP": hdp(split)}.items():
            figures = [format(scores[each], style) for each, style in FIGURES.items()]
            rows.append([name, label, count, *figures, f"{taken:.0f}"])
        pages.append(
            f"{(work / f'{name}-auto/a/report.html').stat().st_size / 1e6:.2f} MB for {name}"
        )
    header = ["data", "", "topics (noise)", "perplexity", "NPMI", "diversity", "seconds"]
    return (
        f"{markdown(header, rows)}\n\nWith `auto`, the page is {' and '.join(pages)}. {machine()}."
    )


def _unit_rows(run, items):
    listed = pd.read_parquet(run / "topic_items")
    found = listed.pivot(index="topic_id", columns="item_id", values="probability")
    found = found.reindex(columns=items).fillna(0)
    return found.div(np.linalg.norm(found, axis=1), axis=0)


def _recovered(found, true):
    found = found / np.linalg.norm(found, axis=1, keepdims=True)
    return ((true @ found.T).max(axis=1) / np.linalg.norm(true, axis=1) >= 0.9).mean()


def _from_the_truth(catalogue, log):
    """The topics after 100 sweeps that start from the planted ones: what the log can show."""
    settings = SweepSettings.of(resolve({"model.topics": "auto"}), catalogue.topics)
    held = MemoryLog(Tokens(*log, np.ones(len(log.items), np.int64)), None)
    return dense_phi(held.fit(settings._replace(sweeps=100), catalogue.model(len(log.items))))


def _planted_once(catalogue, mass, folder):
    """The topics that `auto` finds, the share that it recovers, and that share from the truth."""
    log, true = catalogue.log(1_000_000, mass=mass), catalogue.phi()
    events = pd.DataFrame({"user_id": log.users, "item_id": log.items})
    settings = {"model.topics": "auto", "recommend": {"count": 0, "neighbours": 0}}
    urnlda.train(events, output=folder, run_id="a", settings=settings)
    found = _unit_rows(folder / "a", range(catalogue.items)).to_numpy()
    best = _from_the_truth(catalogue, log)
    return len(found), _recovered(found, true), _recovered(best, true[:, : best.shape[1]])


def planted(data, work):
    rows = []
    for count, spread, mass, draws in PLANTED:
        catalogues = (Catalogue(10_000, count, seed, spread) for seed in range(draws))
        runs = [
            _planted_once(each, mass, work / f"{len(rows)}-{at}")
            for at, each in enumerate(catalogues)
        ]
        found, *shares = np.mean(runs, axis=0)
        sizes = "about equal" if spread == 1 else f"1 to {spread}"
        rows.append([count, sizes, "many" if mass > 1 else "a few", draws, f"{found:.0f}"])
        rows[-1] += [f"{each:.0%}" for each in shares]
        print(rows[-1], runs, flush=True)
    header = ["planted", "sizes", "a user's interests", "logs", "found", "recovered"]
    return markdown([*header, "from the truth"], rows)


def _found_again(run, other, items):
    """The shares of a run's activity whose topics another has, at three cosines."""
    topics = pd.read_parquet(run / "topics").set_index("topic_id").query("flag != 'background'")
    best = (_unit_rows(run, items) @ _unit_rows(other, items).T).max(axis=1)[topics.index]
    return [np.average(best >= least, weights=topics.share) for least in (0.7, 0.8, 0.9)]


def again(data, work):
    found = []
    for name in ("lastfm", "retail"):
        runs = [work / f"{name}-{seed}/a" for seed in range(4)]
        for seed, run in enumerate(runs):
            job(*train_words(data / name, run.parent, "--topics=auto", f"--seed={seed}"))
        items = pd.read_parquet(data / name / "train.parquet").item_id.unique()
        shares = np.array([_found_again(*both, items) for both in itertools.permutations(runs, 2)])
        found.append([name, *(f"{each.mean():.0%} (least {each.min():.0%})" for each in shares.T)])
    return markdown(["found again, at a cosine of", "0.7", "0.8", "0.9"], found)


def seeds(data, work):
    folder, shares = data / "retail", []
    items = pd.read_parquet(folder / "items.parquet")
    sold = items[items.item_id.isin(pd.read_parquet(folder / "train.parquet").item_id)]
    umbrellas = sold.item_id[sold.title.str.contains("UMBRELLA")]
    for draw in range(3):
        given, file = umbrellas.sample(frac=0.25, random_state=draw), work / f"{draw}.toml"
        file.write_text(f"[[topic]]\nname = 'Umbrellas'\nseeds = {list(given)}")
        for topics in ("auto", 50):
            output = work / f"{draw}-{topics}"
            job(*train_words(folder, output, f"--topics={topics}", f"--curation={file}"))
            own = pd.read_parquet(output / "a/topics").query("name == 'Umbrellas'")[["topic_id"]]
            top = pd.read_parquet(output / "a/topic_items").merge(own).query("rank <= 30").item_id
            shares.append(f"{umbrellas.drop(given.index).isin(top).mean():.0%}")
    return (
        f"Seeded with {len(given)} of retail's {len(umbrellas)} umbrellas, a topic's top 30 had "
        f"{', '.join(shares[::2])} of the others\nwith `auto`, and {', '.join(shares[1::2])} at 50 "
        "topics, in three draws of the seeds."
    )


if __name__ == "__main__":
    run_cases(__doc__, "results.md", auto, planted, again, seeds)
