"""A second, small model that has not seen the targets, and the users that it is tried on."""

from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import user_block
from urnlda.dataflow.threads import Threads
from urnlda.graph.matching import Edges
from urnlda.graph.related import LEAST_SHARED_USERS, as_shares
from urnlda.kernels.arrays import BoolArray, Float32Array, Int64Array
from urnlda.kernels.cooccurrence import shared_user_neighbours
from urnlda.kernels.fold_in import Histories, ItemRows, TopicArrays
from urnlda.kernels.keys import mixed
from urnlda.kernels.recommend import Asked, Recommendations, recommend
from urnlda.kernels.shortlist import Candidates, NeighbourRows, Users
from urnlda.model.days import PairDays
from urnlda.model.item_blocks import BlockedModel, ModelRows
from urnlda.model.ranker import Ranking, some_users
from urnlda.model.rankings import (
    ItemStats,
    ListedCells,
    candidate_depth,
    make_candidates,
    top_lists,
)
from urnlda.model.rows import placed_rows
from urnlda.ranking.split import Split
from urnlda.settings import MIN_WARM_SWEEPS, Settings, resolve
from urnlda.training.in_memory import Fitted, Last, MemoryTrainer, Tokens
from urnlda.training.warm import Start

_MOST_USERS = 12_000
_SWEEPS = 40


class Rehearsal(NamedTuple):
    users: Users
    days: PairDays
    targets: Int64Array  # rising: user << 32 | item
    is_repeat: BoolArray  # (targets,)
    rows: ModelRows
    arrays: TopicArrays
    cap: float
    candidates: Candidates
    is_shown: BoolArray

    def recommend(
        self, ranking: Ranking, span: range, *, features: bool = False
    ) -> Recommendations:
        users = some_users(ranking.timed(self.users, self.days), span.start, span.stop)
        how = ranking.mix, ranking.forests, Asked(self.is_shown, 1, features=features)
        return recommend(users, self.rows, self.arrays, self.cap, self.candidates, *how)

    def hits(self, items: np.ndarray, span: range) -> BoolArray:
        """Of (users, any) items, which each user went on to take."""
        keys = np.array(span)[:, None] << 32 | items
        return np.append(self.targets, -2)[np.searchsorted(self.targets, keys)] == keys


def _refit(
    split: Split, links: Edges | None, model: BlockedModel, rows: ModelRows, settings: Settings
) -> Fitted:
    """From the run's own topics. The sweeps keep those, and forget the single pairs."""
    summary, known = model.summary, split.known.take(np.flatnonzero(split.known.tokens))
    share = np.float32(known.tokens.sum() / model.catalogue.tokens.sum())
    last = Last(rows.items, rows.topics._replace(counts=rows.topics.counts * share), summary.arrays)
    ids, sweeps = summary.topic_ids, np.clip(settings.training.sweeps, MIN_WARM_SWEEPS, _SWEEPS)
    own = {"model.topics": len(ids), "training.sweeps": int(sweeps), "training.sampler": "urn"}
    start = Start(
        summary.arrays,
        background=ids.index(summary.background) if summary.background is not None else -1,
    )
    tokens = Tokens(known.users, known.items, known.tokens)
    own_settings = resolve(settings, own, {"training.blocks": None})
    return MemoryTrainer(tokens, links, own_settings, last, start).fit()


def _cooccurrence(split: Split, items: Int64Array, count: int, threads: Threads) -> NeighbourRows:
    """A row for each of `items`."""
    block = user_block(split.known.users, split.known.items, split.known.tokens > 0)
    wanted = np.flatnonzero(np.isin(block.items, items))

    def search(own: Int64Array) -> tuple[Int64Array, NeighbourRows]:
        found = shared_user_neighbours(block, own, count, LEAST_SHARED_USERS).neighbours
        return np.searchsorted(items, block.items[own]), found

    pieces = threads.map(
        search, [wanted[at :: threads.cores].copy() for at in range(threads.cores)]
    )
    return as_shares(placed_rows(NeighbourRows, list(pieces), len(items)), sharpened=True)


def rehearse(
    split: Split,
    links: Edges | None,
    model: BlockedModel,
    facts: Float32Array,
    neighbours: int,
    settings: Settings,
    threads: Threads,
) -> Rehearsal:
    """`facts` are as of the cut."""
    stored = model.items.rows_of(np.unique(split.known.items))
    fitted = _refit(split, links, model, stored, settings)
    keys = np.unique(split.targets.keys)
    keys = np.sort(keys[np.argsort(mixed(keys, settings.training.seed))[:_MOST_USERS]])
    known = split.known.take(np.flatnonzero(np.isin(split.known.keys, keys)))
    items, row = np.unique(known.items, return_inverse=True)
    fitted_at = np.flatnonzero(np.isin(fitted.items, items))
    own = ModelRows.of_topics(fitted.items, fitted.rows).take(fitted_at)
    rows = ModelRows(
        items,
        placed_rows(ItemRows, [(np.searchsorted(items, own.items), own.topics)], len(items)),
        stored.take(np.searchsorted(stored.items, items)).graph,
        _cooccurrence(split, items, neighbours, threads),
    )
    starts = np.append(np.searchsorted(known.keys, keys), len(row))
    is_used = np.isin(split.targets.keys, keys)
    targets = (
        np.searchsorted(keys, split.targets.keys[is_used]) << 32 | split.targets.items[is_used]
    )

    arrays, is_shown = fitted.topics.arrays, model.summary.is_shown
    lists = top_lists(ListedCells.of(fitted.rows, fitted.items), arrays, candidate_depth(arrays))
    tokens = np.rint(facts[:, 0].astype(float) * model.catalogue.tokens.sum()).astype(np.int64)
    stats = ItemStats(model.catalogue.id_ranks(), tokens, np.ones(len(tokens), bool), facts)
    return Rehearsal(
        Users.untimed(Histories(starts, row, known.amounts)),
        known.days,
        targets,
        split.is_repeat[is_used],
        rows,
        arrays,
        float(settings.events.max_tokens_per_user),
        make_candidates(lists, stats, arrays, is_shown),
        is_shown,
    )
