"""Two tests on the held-out days: best sellers against the lists, and recent rows against plain."""

import numpy as np

from urnlda.chance import is_beyond_chance
from urnlda.kernels.arrays import Float64Array
from urnlda.kernels.home_rows import RowLists, home_rows
from urnlda.model.item_blocks import ItemFacts
from urnlda.recommend.ranking.holdout_model import HoldoutModel
from urnlda.recommend.ranking.learning import fixed_ranking, list_recalls, paired
from urnlda.recommend.recommender import Recency
from urnlda.stored.ranker import BestSellers, Challenge, SalesFact

_SALES: tuple[SalesFact, ...] = "sales_7", "sales_2"
_ROWS_AND_ITEMS = 3, 8


def _challenge(
    ours: Float64Array, theirs: Float64Array, before: Challenge | None, tries: int = 1
) -> Challenge:
    """Compare each user's recalls. It takes a clear difference to change what was."""
    recall, rival, error = paired(ours, theirs)
    is_won = is_beyond_chance(recall - rival, error, tries=tries)
    if before and before.is_won:
        is_won = not is_beyond_chance(rival - recall, error)
    return Challenge(
        users=len(ours), recall=recall, rival_recall=rival, standard_error=error, is_won=is_won
    )


def try_best_sellers(
    holdout: HoldoutModel,
    facts: ItemFacts,
    of_lists: dict[str, Float64Array],
    before: BestSellers | None,
) -> BestSellers:
    """Try recent best sellers against the recalls that the run's own lists have, for each kind."""
    recommender, users = holdout.recommender, range(len(holdout.users.sizes))

    def recalls(fact: SalesFact, kind: str) -> Float64Array:
        candidates = recommender.candidates.by_sales(facts[fact])
        own = holdout._replace(recommender=recommender._replace(candidates=candidates))
        return list_recalls(own, fixed_ranking(kind).of_best_sellers(), users)

    fact = max(_SALES, key=lambda each: recalls(each, "new_items").sum())
    earlier = before.challenges if before else {}
    challenges = {
        kind: _challenge(recalls(fact, kind), theirs, earlier.get(kind), len(_SALES))
        for kind, theirs in of_lists.items()
    }
    return BestSellers(fact=fact, challenges=challenges)


def try_recent_rows(
    holdout: HoldoutModel, recency: Recency, *, allow_repeats: bool, before: Challenge | None
) -> Challenge:
    """Try rows that follow the recent profile against rows that follow the lasting one."""
    recommender, users, rows = holdout.recommender, holdout.users, holdout.rows
    best, topics = recommender.candidates.arrays, len(recommender.is_shown)
    no_themes, shares = np.full(topics, -1, np.int32), np.full(topics, 1 / topics)
    lists = RowLists(best.starts, best.items, no_themes, shares, len(best.is_allowed))

    def recalls(recent: Float64Array | None) -> Float64Array:
        found = home_rows(
            users.as_of(None),
            (rows.items, rows.topics),
            recommender.topics,
            recommender.cap,
            lists,
            _ROWS_AND_ITEMS,
            allow_repeats,
            recent,
        )
        items = found.items.reshape(len(users.sizes), -1)
        return holdout.recalls(items, range(len(items)), allow_repeats=allow_repeats)

    recent = users.with_lasting_totals(users.recent_amounts(recency))
    return _challenge(recalls(recent), recalls(None), before)
