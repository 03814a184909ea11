"""Learn a ranking on each half of the held-out users, and try it on the other half."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from urnlda.chance import is_beyond_chance
from urnlda.dataflow.threads import Threads
from urnlda.kernels.arrays import Float64Array
from urnlda.kernels.best_items import Forests
from urnlda.kernels.features import FEATURE_ROW, FEATURES
from urnlda.kernels.keys import fractions, mixed
from urnlda.recommend.ranking.boosting import Examples, learn_forest, mean_forest
from urnlda.recommend.ranking.holdout_model import HoldoutModel
from urnlda.recommend.recommender import SHORTLIST, Ranking
from urnlda.settings import RecommendSettings
from urnlda.stored.ranker import Trial

_USERS_AT_ONCE = 500
_EXAMPLES = 120_000  # of each half and kind, that were not taken
_LENGTH = 20
KINDS = "new_items", "all_items"


def fixed_ranking(kind: str) -> Ranking:
    """Return the fixed mix for lists of `new_items` or of `all_items`."""
    return Ranking.fixed(RecommendSettings(count=_LENGTH, allow_repeats=kind == "all_items"))


def _examples(holdout: HoldoutModel, users: range, cut: int | None) -> list[Examples]:
    """Gather the examples of new items, and those of items that the users already have."""
    ranking = fixed_ranking("new_items" if cut is None else "all_items").learnt(None, cut)
    sizes = holdout.users.sizes[users.start : users.stop]
    shares = [
        min(_EXAMPLES / n, 1) for n in (SHORTLIST * len(users), sizes.clip(max=SHORTLIST).sum())
    ]
    pieces: list[list[tuple[np.ndarray, np.ndarray]]] = [[], []]
    for first in users[::_USERS_AT_ONCE]:
        span = range(first, min(first + _USERS_AT_ONCE, users.stop))
        found = holdout.recommend(ranking, span, features=True)
        items, is_taken = found.shortlists, holdout.hits(found.shortlists, span)
        keys = (np.array(span)[:, None] << 32 | items).ravel()
        draws = fractions(mixed(keys.view(np.uint64), 0)).reshape(items.shape)
        is_own = found.features[:, FEATURE_ROW.days_taken] > 0
        for kind, share in enumerate(shares):
            user, at = np.nonzero((items >= 0) & (is_own == kind) & (is_taken | (draws < share)))
            pieces[kind].append((found.features[user, :, at], is_taken[user, at]))
    return [
        Examples._make((*map(np.concatenate, zip(*own, strict=True)), share))
        for own, share in zip(pieces, shares, strict=True)
    ]


def list_recalls(holdout: HoldoutModel, ranking: Ranking, users: range) -> Float64Array:
    items = holdout.recommend(ranking, users).items
    return holdout.recalls(items, users, allow_repeats=ranking.mix.allow_repeats)


class LearntTrees(NamedTuple):
    """New trees, and how they did."""

    inputs: list[str]
    forests: Forests
    trials: dict[str, Trial]  # against the fixed mix, by the kind of list
    beats_earlier: bool  # whether they clearly did better than the earlier trees, or there are none
    recalls: dict[str, Float64Array]  # (rankings, users): these, the fixed mix, any earlier trees


def paired(ours: Float64Array, theirs: Float64Array) -> tuple[float, float, float]:
    """Return the means of the same users' recalls, and the standard error of their difference."""
    if not len(ours):  # As where users only ever take the same items again.
        return 0.0, 0.0, 0.0
    error = float((ours - theirs).std()) / math.sqrt(len(ours))
    return round(float(ours.mean()), 6), round(float(theirs.mean()), 6), round(error, 6)


def _trial(ours: Float64Array, theirs: Float64Array) -> Trial:
    learnt, fixed, error = paired(ours, theirs)
    return Trial(users=len(ours), learnt=learnt, fixed=fixed, standard_error=error)


def wins(trial: Trial, *, has_won_before: bool = False) -> bool:
    """Tell whether trees are to be used. It takes a clear difference to change what was."""
    lead, error = trial.learnt - trial.fixed, trial.standard_error
    return not is_beyond_chance(-lead, error) if has_won_before else is_beyond_chance(lead, error)


def learn(
    holdout: HoldoutModel,
    facts: Iterable[str],
    cut: int | None,
    earlier: Forests | None,
    threads: Threads,
) -> LearntTrees:
    """Learn trees from `holdout`, and try them against the fixed mix and the `earlier` trees.

    `cut` is None after a random split, which can teach nothing of repeats.
    """
    count, inputs = len(holdout.users.sizes), [*FEATURES, *facts]
    halves = range(count // 2), range(count // 2, count)

    def learn_on(users: range) -> Forests:
        new, own = _examples(holdout, users, cut)
        forest = learn_forest(new, inputs)
        return Forests(forest, forest if cut is None else learn_forest(own, inputs))

    learnt = list(threads.map(learn_on, halves))

    def recalls(kind: str) -> Float64Array:
        """Return (rankings, users): the new trees, the fixed mix, and any earlier trees."""
        fixed = fixed_ranking(kind)
        rivals = [fixed, fixed.learnt(earlier, cut)] if earlier else [fixed]

        def compare(users: range, forests: Forests) -> Float64Array:
            rankings = fixed.learnt(forests, cut), *rivals
            return np.array([list_recalls(holdout, each, users) for each in rankings])

        return np.hstack(list(threads.map(compare, halves, reversed(learnt))))

    found = {kind: recalls(kind) for kind in (KINDS[:1] if cut is None else KINDS)}
    trials = {kind: _trial(own[0], own[1]) for kind, own in found.items()}
    is_better = not earlier or any(wins(_trial(own[0], own[2])) for own in found.values())
    forests = Forests._make(map(mean_forest, zip(*learnt, strict=True)))
    return LearntTrees(inputs, forests, trials, is_better, found)
