"""The scores of `evaluate`: a stored model against popularity, on pairs that are held out."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from urnlda.corpus.numbered import user_block
from urnlda.corpus.pairs import Pairs
from urnlda.dataflow.blocks import Blocks
from urnlda.evaluation import coherence
from urnlda.evaluation.withheld import Measures
from urnlda.kernels.arrays import Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.fold_in import Histories, TopicArrays, histories
from urnlda.kernels.held_out import held_out_chances
from urnlda.kernels.keys import fractions, mixed, owners
from urnlda.kernels.shared_users import shared_users
from urnlda.kernels.shortlist import Mix
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import ModelRows
from urnlda.model.top_lists import heads, lists_from_blocks
from urnlda.recommend.candidates import CandidateList
from urnlda.recommend.recommender import Ranking, Recommender, UserHistories
from urnlda.settings import Settings
from urnlda.stored.blocked_model import BlockedModel
from urnlda.values.ids import hashes
from urnlda.values.pair_sums import AMOUNT_UNIT

_UMASS_DEPTHS = (5, 10, 20, 30)

RARE_TOKENS = 5
CONTENDERS = ("model", "popularity")
_TOPICS_ALONE = Mix(20, 0.0, 0.0, allow_repeats=False, negligible=1e-4)


class Evaluator(NamedTuple):
    """What each block needs of the model, beside its own items' rows."""

    recommender: Recommender
    tokens: Int64Array  # (items,) in training

    @classmethod
    def of(
        cls, topics: TopicArrays, cap: float, tokens: Int64Array, candidates: CandidateList
    ) -> "Evaluator":
        is_shown = np.ones(len(topics.alpha), bool)
        return cls(Recommender(topics, is_shown, cap, candidates, Ranking(_TOPICS_ALONE)), tokens)


def _fixed(values: Float64Array) -> int:
    return int(np.rint(values * FIXED_POINT).astype(np.int64).sum())


def score_block(
    known: Histories, held: Histories, rows: ModelRows, evaluator: Evaluator
) -> Counter[str]:
    """Return a block's sums in fixed point, to be added over blocks for `completion_scores`."""
    recommender, all_tokens = evaluator
    chances = held_out_chances(known, held, rows.topics, recommender.topics, recommender.cap)
    tokens = all_tokens[rows.items[held.rows]]
    sums: Counter[str] = Counter()
    for kind, amounts in (("all", held.amounts), ("rare", held.amounts * (tokens <= RARE_TOKENS))):
        sums[f"{kind} tokens"] = _fixed(amounts)
        for name, chance in zip(CONTENDERS, (chances, tokens / all_tokens.sum()), strict=True):
            sums[f"{name} {kind}"] = _fixed(-np.log(chance) * amounts)
    has_held = np.diff(held.starts) > 0
    sums["users"] = int(has_held.sum())
    sums["users with no known item"] = int((has_held & (np.diff(known.starts) == 0)).sum())

    def pairs(users: Histories) -> Int64Array:
        return owners(users.starts).astype(np.int64) << 32 | rows.items[users.rows]

    wanted, count = np.setdiff1d(pairs(held), pairs(known)), len(has_held)
    sizes = np.bincount(wanted >> 32, minlength=count)
    sums["recall users"] = FIXED_POINT * int(np.count_nonzero(sizes))
    users, candidates = UserHistories.of_liked(known), recommender.candidates
    # With no topic's list, all that is left to recommend is what is popular.
    popular = candidates._replace(
        arrays=candidates.arrays._replace(starts=0 * candidates.arrays.starts)
    )
    for name, allowed in zip(CONTENDERS, (candidates, popular), strict=True):
        best = recommender._replace(candidates=allowed).recommend(users, rows).items
        hits = np.isin(np.arange(count)[:, None] << 32 | best, wanted).sum(axis=1)
        sums[f"{name} recall"] = int((FIXED_POINT * hits // sizes.clip(1)).sum())
    return sums


def completion_scores(sums: Counter[str], name: str) -> dict[str, Any]:
    """Return the scores of one of CONTENDERS.

    A score is None where nothing was there to measure.
    """

    def perplexity(kind: str) -> float | None:
        tokens = sums[f"{kind} tokens"]
        return float(np.exp(sums[f"{name} {kind}"] / tokens)) if tokens else None

    users = sums["recall users"]
    return {
        "log_likelihood": -sums[f"{name} all"] / FIXED_POINT,
        "perplexity": perplexity("all"),
        "rare_perplexity": perplexity("rare"),
        "recall_at_20": sums[f"{name} recall"] / users if users else None,
    }


class SplitPairs(NamedTuple):
    """A block's pairs whose item the model trained on. Each array is (pairs,)."""

    users: np.ndarray  # hashes
    items: Int64Array
    amounts: np.ndarray
    is_held: np.ndarray
    counts: Counter[str]


def split_pairs(logs: Sequence[Pairs], trained: Catalogue, settings: Settings) -> SplitPairs:
    columns, counts = [], Counter[str]()
    for number, pairs in enumerate(logs):
        users = pairs.user_hashes[owners(pairs.starts)]
        items = trained.numbers(pairs.item_keys)[pairs.items]
        is_held = np.full(len(users), number > 0)
        if len(logs) == 1:
            seeded = mixed(users, settings.training.seed)
            draws = mixed(seeded, hashes(pairs.item_keys)[pairs.items])
            is_held = fractions(draws) < settings.evaluate.held_out
        amounts = pairs.amounts / AMOUNT_UNIT
        for kind, own in (("history", ~is_held & (amounts > 0)), ("held", is_held & (amounts > 0))):
            counts[kind] += int((own & (items >= 0)).sum())
            counts[f"{kind} unseen"] += int((own & (items < 0)).sum())
        is_usable = (amounts > 0) & (items >= 0)
        columns.append([each[is_usable] for each in (users, items, amounts, is_held)])
    users, items, amounts, is_held = map(np.concatenate, zip(*columns, strict=True))
    return SplitPairs(users, items, amounts, is_held, counts)


def model_scores(
    model: BlockedModel, splits: Blocks[SplitPairs], settings: Settings
) -> tuple[dict[str, dict[str, Any]], Counter[str]]:
    arrays, tokens, topics = model.summary.arrays, model.catalogue.tokens, len(model.summary.alpha)
    if settings.evaluate.alpha:
        arrays = arrays._replace(alpha=np.full(topics, settings.evaluate.alpha))
    lists = lists_from_blocks(
        model.items.blocks, arrays, coherence.DEPTH, tokens > 0, model.catalogue.id_ranks()
    )
    places = np.arange(coherence.DEPTH)  # Items are numbered from the most popular.
    top = np.vstack(
        [heads(lists, coherence.DEPTH), np.where(places < model.catalogue.observed, places, -1)]
    )
    cap = float(settings.events.max_tokens_per_user)
    candidates = CandidateList.of_model(model._replace(rules=None), tokens > 0)
    evaluator = splits.runner.share(Evaluator.of(arrays, cap, tokens, candidates))

    def measure(beside: tuple[SplitPairs, ModelRows]) -> Measures:
        (users, items, amounts, is_held, _), rows = beside
        distinct, user = np.unique(users, return_inverse=True)
        known, held = (
            histories(
                user[own], np.searchsorted(rows.items, items[own]), amounts[own], len(distinct)
            )
            for own in (~is_held, is_held)
        )
        history = user_block(user, items, ~is_held)
        sums = score_block(known, held, rows, evaluator.value)
        return Measures(shared_users(history, top), sums + Counter(with_history=len(history.keys)))

    found = (
        model.items.beside(splits, lambda split: np.unique(split.items))
        .map(measure)
        .reduce(Measures.__add__)
    )
    # The baseline is a model whose topics are all the one list of popular items.
    parts, sums = (np.arange(topics), np.full(topics, topics)), found.sums
    return {
        name: {
            **completion_scores(sums, name),
            **_coherence(found.shared[part], top[part], sums["with_history"]),
        }
        for name, part in zip(CONTENDERS, parts, strict=True)
    }, sums


def _coherence(shared: Int64Array, top: Int64Array, users: int) -> dict[str, Any]:
    umass = {
        str(depth): coherence.mean(coherence.umass(shared, top, depth)) for depth in _UMASS_DEPTHS
    }
    return {
        "umass": umass[str(coherence.TOP)],
        "umass_at": umass,
        "npmi": coherence.mean(coherence.npmi(shared, top, users)),
        "diversity": coherence.diversity(top),
    }
