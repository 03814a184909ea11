"""The lists that `backtest` compares: the model's, best sellers and buy-it-again."""

from typing import NamedTuple

import numpy as np

from urnlda.corpus.numbered import NumberedPairs, number_pairs
from urnlda.corpus.pairs import Pairs
from urnlda.corpus.tokens import Corpus
from urnlda.dataflow.blocks import Blocks
from urnlda.evaluation.future import TOP_SELLERS, LaterItems, Outcome, best_sellers, buy_it_again
from urnlda.kernels.arrays import BoolArray, Int64Array
from urnlda.kernels.features import HABIT_HALF_LIFE
from urnlda.kernels.keys import owners
from urnlda.model.catalogue import Catalogue
from urnlda.model.item_blocks import ModelRows
from urnlda.recommend.candidates import CandidateList
from urnlda.recommend.ranking.item_facts import recent_sales
from urnlda.recommend.recommender import Recommender, UserHistories
from urnlda.stored.blocked_model import BlockedModel
from urnlda.values.ids import exact_places

_ALLOWS_REPEATS = {"all_items": True, "new_items": False}


class _Contenders(NamedTuple):
    recommenders: dict[str, Recommender]  # by the kind of list
    catalogue: Catalogue
    is_allowed: BoolArray
    best_sellers: Int64Array  # the allowed items, by their recent sales
    is_top_seller: BoolArray  # (items,) whether it is among those with the most tokens
    last_day: int


def list_outcomes(
    model: BlockedModel, corpus: Corpus, is_allowed: BoolArray, last_day: int, future: Blocks[Pairs]
) -> dict[str, Outcome]:
    """Score each kind of list against `future`, whose users are partitioned as the corpus's."""
    summary, catalogue = model.summary, model.catalogue
    candidates = CandidateList.of_model(model, is_allowed, summary.recommend.novelty)
    recommenders = {
        kind: Recommender.of(
            summary, candidates, summary.recommend.model_copy(update={"allow_repeats": allows})
        )
        for kind, allows in _ALLOWS_REPEATS.items()
    }
    sales = recent_sales(corpus, last_day, len(is_allowed))
    order = np.lexsort((catalogue.id_ranks(), -sales))
    is_top = np.zeros(len(order), bool)
    is_top[np.lexsort((catalogue.id_ranks(), -catalogue.tokens))[:TOP_SELLERS]] = True
    shared = corpus.pairs.runner.share(
        _Contenders(recommenders, catalogue, is_allowed, order[is_allowed[order]], is_top, last_day)
    )
    numbered = corpus.pairs.map(lambda block: number_pairs(block, shared.value.catalogue))
    found = model.items.beside(numbered, lambda block: block.items).map(
        lambda beside, later: _block_outcomes(beside[0], beside[1], later, shared.value), future
    )
    return found.reduce(lambda a, b: {kind: a[kind] + b[kind] for kind in a})


def _later_items(
    past: Pairs, later: Pairs, catalogue: Catalogue, *, allow_repeats: bool
) -> LaterItems:
    """Gather what was taken after the cut, by the users who had an item before it."""
    had, count = past.amounts > 0, len(past.user_keys)
    past_user = owners(past.starts).astype(np.int64)
    user = exact_places(later.user_keys, past.user_keys)[owners(later.starts)]
    is_seen = np.append(np.bincount(past_user[had], minlength=count) > 0, False)
    keep = (later.amounts > 0) & is_seen[user]
    if not allow_repeats:
        own = user << 32 | exact_places(later.item_keys, past.item_keys)[later.items]
        keep &= ~np.isin(own, past_user << 32 | past.items)
    keys = user[keep] << 32 | catalogue.numbers(later.item_keys)[later.items[keep]]
    return LaterItems(keys[keys >= 0], np.bincount(user[keep], minlength=count))


def _block_outcomes(
    block: NumberedPairs, rows: ModelRows, later: Pairs, contenders: _Contenders
) -> dict[str, Outcome]:
    users = UserHistories.of_block(block, rows)
    count, order = len(block.pairs.user_keys), contenders.best_sellers
    own = owners(users.liked.starts).astype(np.int64) << 32 | rows.items[users.liked.rows]
    met = owners(block.starts).astype(np.int64) << 32 | block.items[block.rows]
    decays = 0.5 ** ((contenders.last_day - users.days.days).clip(0) / HABIT_HALF_LIFE)
    habits = np.bincount(owners(users.days.starts), decays, len(own))
    found = {}
    for kind, allow_repeats in _ALLOWS_REPEATS.items():
        lists: dict[str, np.ndarray] = {
            "urnlda": contenders.recommenders[kind].recommend(users, rows).items,
            "best_sellers": best_sellers(order, met[:0] if allow_repeats else met, count),
        }
        if allow_repeats:
            may = contenders.is_allowed[own & 0xFFFFFFFF]
            lists["buy_it_again"] = buy_it_again(own[may], habits[may], order, count)
        wanted = _later_items(block.pairs, later, contenders.catalogue, allow_repeats=allow_repeats)
        found[kind] = Outcome.of(lists, wanted, contenders.is_top_seller)
    return found
