"""What the benchmarks share: a data set's split, one way to score any model, and the machine."""

import argparse
import contextlib
import io
import os
import platform
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from urnlda import cli
from urnlda.corpus.numbered import user_block
from urnlda.evaluation import coherence
from urnlda.evaluation.model_scores import Evaluator, completion_scores, score_block
from urnlda.graph.matching import Edges
from urnlda.kernels.fold_in import ItemRows, TopicArrays, histories
from urnlda.kernels.held_out import held_out_chances
from urnlda.kernels.shared_users import shared_users
from urnlda.model.item_blocks import ModelRows
from urnlda.model.top_lists import ListedCells, heads, top_lists
from urnlda.recommend.candidates import CandidateList, ItemStats
from urnlda.training.in_memory import Tokens

FOLD_IN_ALPHA = 0.1
BETA = 0.01
EVERY_ITEM = "--set=events.min_users_per_item=1"
"""The peers are given every item, and a split is scored on every item."""
SCRIPT = Path(__file__).parent.parent / "spark-submit.sh"
PLOTS = Path(__file__).parent.parent / "docs" / "plots"
DEPTHS = (5, 10, 20, 30)
NO_EDGES = pd.DataFrame(columns=["src", "dst", "weight"])


def machine():
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.processor()}, {os.cpu_count()} cores"


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def fill_in(page, name, text):
    """Replace what stands between `<!-- name -->` and `<!-- end -->` in a page of docs/."""
    path = Path(__file__).parent.parent / "docs" / page
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    assert pattern.search(path.read_text()), f"{page} has no block {name!r}"
    path.write_text(pattern.sub(lambda found: f"{found[1]}{text}\n{found[2]}", path.read_text()))
    print(f"\n{name}\n{text}", flush=True)


def job(*words, expect=0):
    """Run a job in this process, and return what it printed."""
    words = [*words, EVERY_ITEM] if words[0] in ("train", "tune") else words
    with contextlib.redirect_stdout(io.StringIO()) as said:
        if (status := cli.main([str(word) for word in words])) != expect:
            raise SystemExit(f"{words[0]} exited with {status}")
    return said.getvalue()


def seconds(*command):
    """By the wall clock."""
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - began


def by_user(tokens):
    """Each user's items, from tokens that are ordered by user."""
    return np.split(tokens.items, np.flatnonzero(np.diff(tokens.users)) + 1)


def tomotopy_model(tokens, **options):
    """An untrained model of the same tokens, which must be ordered by user."""
    import tomotopy

    model = tomotopy.LDAModel(**options)
    for items in by_user(tokens):
        model.add_doc(items.astype(str).tolist())
    return model


class Split:
    """Training and test pairs (user_id, item_id), and edges. Test pairs of new ids are left out."""

    @classmethod
    def read(cls, folder):
        names = ("train", "test", "edges")
        return cls(*(pd.read_parquet(Path(folder) / f"{name}.parquet") for name in names))

    @classmethod
    def planted(cls, catalogue, tokens, degree=0):
        """A fifth of the first 3,000 users' pairs are held out."""
        log = pd.DataFrame(dict(zip(("user_id", "item_id"), catalogue.log(tokens), strict=True)))
        test = log[log.user_id < 3000].sample(frac=0.2, random_state=0)
        src, dst = catalogue.edges(degree)
        return cls(log.drop(test.index), test, pd.DataFrame({"src": src, "dst": dst, "weight": 1}))

    def __init__(self, train, test, edges=NO_EDGES):
        users, items = (pd.Index(sorted(train[name].unique())) for name in ("user_id", "item_id"))
        self.users, self.items, self.item_ids = len(users), len(items), items
        test = test[test.user_id.isin(users) & test.item_id.isin(items)]

        def tokens(pairs):
            user, item = users.get_indexer(pairs.user_id), items.get_indexer(pairs.item_id)
            order = np.lexsort((item, user))
            return Tokens(user[order], item[order], np.ones(len(user), np.int64))

        self.train, self.test = tokens(train), tokens(test)
        src, dst = items.get_indexer(edges.src), items.get_indexer(edges.dst)
        known = (src >= 0) & (dst >= 0)
        weights = edges.weight.to_numpy(float)[known]
        self.links = Edges(np.zeros(known.sum(), np.int64), src[known], dst[known], weights)

    def shuffled_links(self):
        """The same graph, with its items renamed at random."""
        names = np.random.default_rng(0).permutation(self.items)
        return self.links._replace(src=names[self.links.src], dst=names[self.links.dst])

    def perplexity(self, counts, beta=BETA):
        """Of sparse (items, topics) counts, with users folded in at an alpha of 5 / topics."""
        items, topics = counts.shape
        scale = 1 / (counts.sum(axis=0).astype(float) + beta * items)
        model = TopicArrays(np.full(topics, 5 / topics), scale, beta * scale, beta)
        cells = counts.indices.astype(np.int32), counts.data.astype(np.float32)
        rows = ItemRows(counts.indptr.astype(np.int64), *cells)
        chances = held_out_chances(*self._histories(np.arange(items)), rows, model, 1e18)
        return float(np.exp(-np.log(chances).mean()))

    def _histories(self, row_of):
        return (
            histories(each.users, row_of[each.items], each.counts.astype(float), self.users)
            for each in (self.train, self.test)
        )

    def _phi_of_run(self, run):
        """The (topics, items) probabilities in a run's `topic_items`."""
        listed = pd.read_parquet(Path(run) / "topic_items").astype({"item_id": str})
        phi = listed.pivot(index="item_id", columns="topic_id", values="probability")
        phi = phi.reindex(self.item_ids.astype(str))
        rest = (1 - phi.sum()).clip(lower=1e-12) / phi.isna().sum().clip(lower=1)
        return phi.fillna(rest).to_numpy().T

    def _as_model(self, phi):
        topics, ones = len(phi), np.ones(len(phi))
        cells = np.tile(np.arange(topics, dtype=np.int32), self.items)
        counts = (phi / phi.sum(axis=1, keepdims=True)).T.ravel().astype(np.float32).clip(1e-30)
        rows = ItemRows(np.arange(self.items + 1) * topics, cells, counts)
        return rows, TopicArrays(FOLD_IN_ALPHA * ones, ones, 0 * ones, 0.0)

    def perplexity_of_run(self, run):
        model = self._as_model(self._phi_of_run(run))
        chances = held_out_chances(*self._histories(np.arange(self.items)), *model, 1e18)
        return float(np.exp(-np.log(chances).mean()))

    def score_run(self, run):
        return self.score_dense(self._phi_of_run(run))

    def score_dense(self, phi):
        """A peer's (topics, items) probabilities."""
        return self.score(np.arange(self.items), *self._as_model(phi))

    def score(self, items, rows, model):
        """As `urnlda evaluate` does, with one alpha for every model. `items` names the rows."""
        model = model._replace(alpha=np.full(len(model.alpha), FOLD_IN_ALPHA))
        row_of = np.argsort(items)
        known, held = self._histories(row_of)
        lists, numbers = top_lists(ListedCells.of(rows), model, 3000), np.arange(self.items)
        tokens = np.bincount(known.rows)
        candidates = CandidateList.of_lists(lists, ItemStats(numbers, tokens, tokens > 0), model)
        evaluator = Evaluator.of(model, 1e18, tokens, candidates)
        sums = score_block(known, held, ModelRows.of_topics(numbers, rows), evaluator)
        top, (users, items, counts) = heads(lists, coherence.DEPTH), self.train
        shared = shared_users(user_block(users, row_of[items], counts), top)
        return {
            **completion_scores(sums, "model"),
            **{f"umass_{n}": coherence.mean(coherence.umass(shared, top, n)) for n in DEPTHS},
            "npmi": coherence.mean(coherence.npmi(shared, top, self.users)),
            "diversity": coherence.diversity(top),
        }


def run_cases(description, page, *cases):
    """Each case takes the data's folder and a scratch one, and gives its figures for `page`."""
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds a folder for each data set")
    parser.add_argument("--only", choices=by_name)
    asked = parser.parse_args()
    job("demo", "--engine=local")  # Compiles.
    for name in [asked.only] if asked.only else by_name:
        with tempfile.TemporaryDirectory() as work:
            fill_in(page, name, by_name[name](asked.data, Path(work)))
