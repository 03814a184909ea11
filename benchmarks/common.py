"""What the benchmarks share: a data set's split, one way to score any model, and the machine."""

import os
import platform
import re
from pathlib import Path

import numpy as np
import pandas as pd

from urnlda.evaluation import coherence
from urnlda.evaluation.completion import Judge, completion_scores, score_block
from urnlda.kernels.fold_in import ItemRows, TopicArrays, histories
from urnlda.kernels.recommend import no_neighbours
from urnlda.model.rankings import Shelf, heads, lists_from_rows, make_offer
from urnlda.scoring.histories import Block
from urnlda.training.in_memory import Links, Tokens

FOLD_IN_ALPHA = 0.1
DEPTHS = (5, 10, 20, 30)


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
    path.write_text(pattern.sub(lambda found: f"{found[1]}{text}\n{found[2]}", path.read_text()))
    print(f"\n{name}\n{text}", flush=True)


def tomotopy_model(tokens, **options):
    """An untrained model of the same tokens, which must be ordered by user."""
    import tomotopy

    model = tomotopy.LDAModel(**options)
    for items in np.split(tokens.items.astype(str), np.flatnonzero(np.diff(tokens.users)) + 1):
        model.add_doc(items.tolist())
    return model


class Split:
    """A folder of train.parquet and test.parquet (user_id, item_id), and edges.parquet."""

    def __init__(self, folder):
        train, test, edges = (
            pd.read_parquet(Path(folder) / f"{name}.parquet") for name in ("train", "test", "edges")
        )
        users, items = (pd.Index(sorted(train[name].unique())) for name in ("user_id", "item_id"))
        self.users, self.items = len(users), len(items)

        def tokens(pairs):
            user, item = users.get_indexer(pairs.user_id), items.get_indexer(pairs.item_id)
            order = np.lexsort((item, user))
            return Tokens(user[order], item[order], np.ones(len(user), np.int64))

        self.train, self.test = tokens(train), tokens(test)
        src, dst = items.get_indexer(edges.src), items.get_indexer(edges.dst)
        known = (src >= 0) & (dst >= 0)
        weights = edges.weight.to_numpy(float)[known]
        self.links = Links(np.zeros(known.sum(), np.int64), src[known], dst[known], weights)

    def shuffled_links(self):
        """The same graph, with its items renamed at random."""
        names = np.random.default_rng(0).permutation(self.items)
        return self.links._replace(src=names[self.links.src], dst=names[self.links.dst])

    def score_dense(self, phi):
        """A peer's (topics, items) probabilities."""
        topics, ones = len(phi), np.ones(len(phi))
        cells = np.tile(np.arange(topics, dtype=np.int32), self.items)
        counts = (phi / phi.sum(axis=1, keepdims=True)).T.ravel().astype(np.float32).clip(1e-30)
        rows = ItemRows(np.arange(self.items + 1) * topics, cells, counts)
        return self.score(np.arange(self.items), rows, TopicArrays(ones, ones, 0 * ones, 0.0))

    def score(self, items, rows, model):
        """As `urnlda evaluate` does, with one alpha for every model. `items` names the rows."""
        model, row_of = (
            model._replace(alpha=np.full(len(model.alpha), FOLD_IN_ALPHA)),
            np.argsort(items),
        )
        known, held = (
            histories(each.users, row_of[each.items], each.counts.astype(float), self.users)
            for each in (self.train, self.test)
        )
        lists, numbers = lists_from_rows(rows, model, 3000), np.arange(self.items)
        tokens, alone = np.bincount(known.rows), (no_neighbours(self.items),) * 2
        offer = make_offer(lists, Shelf(numbers, tokens, tokens > 0), model)
        block = Block(None, known, held, numbers, tokens, rows, alone)
        sums = score_block(block, Judge(model, 1e18, len(known.rows), offer))
        top = heads(lists, coherence.DEPTH)
        shared = coherence.shared_users(self.train.users, row_of[self.train.items], top)
        return {
            **completion_scores(sums, "model"),
            **{f"umass_{n}": coherence.mean(coherence.umass(shared, top, n)) for n in DEPTHS},
            "npmi": coherence.mean(coherence.npmi(shared, top, self.users)),
            "diversity": coherence.diversity(top),
        }
