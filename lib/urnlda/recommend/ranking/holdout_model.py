"""A sample of users, cut into known pairs and targets, and a model of the known ones."""

from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import user_block
from urnlda.corpus.sample import Sample
from urnlda.dataflow.threads import Threads
from urnlda.graph.matching import Edges
from urnlda.kernels.arrays import BoolArray, Float64Array, Int64Array, UInt64Array
from urnlda.kernels.best_items import Recommendations
from urnlda.kernels.cooccurrence import shared_user_neighbours
from urnlda.kernels.fold_in import Histories, ItemRows
from urnlda.kernels.keys import mixed
from urnlda.kernels.shortlist import NeighbourRows
from urnlda.model.item_blocks import ItemFacts, ModelRows
from urnlda.model.top_lists import ListedCells
from urnlda.recommend.candidates import CandidateList, ItemStats
from urnlda.recommend.item_neighbours import LEAST_SHARED_USERS, as_shares
from urnlda.recommend.recommender import Ranking, Recommender, UserHistories
from urnlda.settings import MIN_WARM_SWEEPS
from urnlda.stored.blocked_model import BlockedModel
from urnlda.training.in_memory import MemoryFit, MemoryLog, Tokens
from urnlda.training.sweep_settings import SweepSettings
from urnlda.values.item_lists import placed_rows, row_sums

_MOST_USERS, _MOST_PAIRS = 12_000, 400_000  # that a ranking is learnt from, and their known pairs
_SWEEPS = 16

_LEAST_AT_RANDOM, _LEAST_BY_TIME = (200, 500), (40, 200)
"""Users and pairs to foresee. Habit and trend tell so much that few are needed to learn them."""
_LEAST_TO_TEST = 10, 30
"""Fewer still can show that best sellers beat the fixed mix."""
_HELD_OUT = 0.1
_PURPOSE_SPLIT, _PURPOSE_ROUNDING = 1, 2


class HoldoutSplit(NamedTuple):
    known: Sample  # with the amounts, tokens and days that there were at the cut
    targets: Sample  # of the users who have known pairs
    is_repeat: BoolArray  # (targets,) whether the pair is known too
    cut: int | None  # the last known day, or None for a random split
    can_teach: bool  # whether there is enough to learn trees from


def split_sample(sample: Sample, cut: int | None, cap: int, seed: int) -> HoldoutSplit | None:
    """Split a sample by time if that leaves enough to learn from, or else at random.

    If neither does, split it by time for a test alone. Return None if it is too small even so.
    """
    by_time = None if cut is None else _split(sample, cut, cap, seed)
    if by_time and by_time.can_teach:
        return by_time
    at_random = _split(sample, None, cap, seed)
    return at_random if at_random and at_random.can_teach else by_time


def _split(sample: Sample, cut: int | None, cap: int, seed: int) -> HoldoutSplit | None:
    if cut is None:
        is_target = sample.draws(seed, _PURPOSE_SPLIT) < _HELD_OUT
        is_known, told = ~is_target, sample
    else:
        days = sample.days.up_to(cut)
        is_target = days.counts < sample.days.counts
        is_known = ((days.counts > 0) | ~is_target) & (sample.earlier > 0)
        told = sample._replace(amounts=sample.earlier, days=days)
    user = sample.users
    totals = np.bincount(user, told.amounts * is_known)[user]
    is_target &= totals > 0
    thinned = told.amounts * cap / totals.clip(cap)
    tokens = (thinned + sample.draws(seed, _PURPOSE_ROUNDING)).astype(np.int64)
    known = told._replace(tokens=tokens).take(np.flatnonzero(is_known))
    users, pairs = len(np.unique(user[is_target])), min(is_target.sum(), known.tokens.sum())

    def has(least: tuple[int, int]) -> bool:
        return bool(users >= least[0] and pairs >= least[1])

    if not has(_LEAST_TO_TEST):
        return None
    can_teach = has(_LEAST_AT_RANDOM if cut is None else _LEAST_BY_TIME)
    return HoldoutSplit(
        known, sample.take(np.flatnonzero(is_target)), is_known[is_target], cut, can_teach
    )


class HoldoutModel(NamedTuple):
    recommender: Recommender
    rows: ModelRows
    users: UserHistories  # as they were before the targets
    targets: Int64Array  # rising: user << 32 | item
    is_repeat: BoolArray  # (targets,)

    def recommend(
        self, ranking: Ranking, span: range, *, features: bool = False
    ) -> Recommendations:
        recommender, users = (
            self.recommender._replace(ranking=ranking),
            self.users.between(span.start, span.stop),
        )
        return recommender.recommend(users, self.rows, features=features)

    def hits(self, items: np.ndarray, span: range) -> BoolArray:
        """Tell which of (users, any) items each user went on to take."""
        keys = np.array(span)[:, None] << 32 | items
        return np.append(self.targets, -2)[np.searchsorted(self.targets, keys)] == keys

    def recalls(self, items: np.ndarray, span: range, *, allow_repeats: bool) -> Float64Array:
        """Return the recall of (users, any) items, for each user who has something to find."""
        wanted = self.targets[~self.is_repeat | allow_repeats] >> 32
        sizes = np.bincount(wanted, minlength=span.stop)[span.start : span.stop]
        return self.hits(items, span).sum(axis=1)[sizes > 0] / sizes[sizes > 0]


def _fit(
    split: HoldoutSplit, links: Edges | None, settings: SweepSettings, threads: Threads
) -> MemoryFit:
    """Train from clusters. The run's own topics would remember the targets for many sweeps."""
    known = split.known.take(np.flatnonzero(split.known.tokens))
    known_log = MemoryLog(Tokens(known.users, known.items, known.tokens), links, threads.cores)
    sweeps = int(np.clip(settings.sweeps, MIN_WARM_SWEEPS, _SWEEPS))
    return known_log.fit(settings._replace(sweeps=sweeps, sampler="urn", alpha_follows_size=False))


def _graph_as_known(graph: NeighbourRows, known: Int64Array, tokens: Int64Array) -> NeighbourRows:
    """Take the targets out of the edges' weights, which rise with a neighbour's tokens."""
    weights = graph.weights * np.sqrt(known[graph.items].clip(1) / tokens[graph.items].clip(1))
    return graph._replace(weights=(weights / row_sums(graph.starts, weights)).astype(np.float32))


def _cooccurrence(
    split: HoldoutSplit, items: Int64Array, count: int, threads: Threads
) -> NeighbourRows:
    """Find the neighbours by shared users of each of `items`."""
    block = user_block(split.known.users, split.known.items, split.known.tokens > 0)
    wanted = np.flatnonzero(np.isin(block.items, items))

    def search(own: Int64Array) -> tuple[Int64Array, NeighbourRows]:
        found = shared_user_neighbours(block, own, count, LEAST_SHARED_USERS).neighbours
        return np.searchsorted(items, block.items[own]), found

    pieces = threads.map(
        search, [wanted[at :: threads.cores].copy() for at in range(threads.cores)]
    )
    return as_shares(placed_rows(NeighbourRows, list(pieces), len(items)), sharpened=True)


def _some_users(split: HoldoutSplit, seed: int) -> UInt64Array:
    """Draw the keys of enough users who have targets."""
    keys = np.unique(split.targets.keys)
    pairs = len(split.known.keys) / (split.known.users[-1] + 1)
    return np.sort(
        keys[np.argsort(mixed(keys, seed))[: min(_MOST_USERS, int(_MOST_PAIRS / pairs) + 1)]]
    )


def holdout_model(
    split: HoldoutSplit,
    links: Edges | None,
    model: BlockedModel,
    facts: ItemFacts,
    neighbours: int,
    settings: SweepSettings,
    threads: Threads,
) -> HoldoutModel:
    """Train a model on the known pairs of `split`. `facts` are those of the same pairs."""
    fitted = _fit(split, links, settings._replace(topics=len(model.summary.topic_ids)), threads)
    tokens = np.rint(facts["popularity"].astype(float) * model.catalogue.tokens.sum()).astype(
        np.int64
    )
    keys = _some_users(split, settings.seed)
    known = split.known.take(np.flatnonzero(np.isin(split.known.keys, keys)))
    items, row = np.unique(known.items, return_inverse=True)
    fitted_at = np.flatnonzero(np.isin(fitted.items, items))
    own = ModelRows.of_topics(fitted.items, fitted.rows).take(fitted_at)
    rows = ModelRows(
        items,
        placed_rows(ItemRows, [(np.searchsorted(items, own.items), own.topics)], len(items)),
        _graph_as_known(model.items.rows_of(items).graph, tokens, model.catalogue.tokens),
        _cooccurrence(split, items, neighbours, threads),
    )
    starts = np.append(np.searchsorted(known.keys, keys), len(row))
    is_used = np.isin(split.targets.keys, keys)
    targets = (
        np.searchsorted(keys, split.targets.keys[is_used]) << 32 | split.targets.items[is_used]
    )

    arrays, is_shown = fitted.topics.arrays, np.ones(len(fitted.topics.share), bool)
    stats = ItemStats(model.catalogue.id_ranks(), tokens, np.ones(len(tokens), bool), facts)
    candidates = CandidateList.of_cells(
        ListedCells.of(fitted.rows, fitted.items), stats, arrays, is_shown
    )
    cap, fixed = (
        float(model.summary.events.max_tokens_per_user),
        Ranking.fixed(model.summary.recommend),
    )
    users = UserHistories.of_liked(Histories(starts, row, known.amounts), known.days)
    recommender = Recommender(arrays, is_shown, cap, candidates, fixed)
    return HoldoutModel(recommender, rows, users, targets, split.is_repeat[is_used])
