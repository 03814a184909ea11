"""What a ranking knows of each item: how much it sells, how lately, and how often again."""

from collections.abc import Iterator, Sequence

import numpy as np

from urnlda.corpus.pairs import Pairs
from urnlda.corpus.tokens import Corpus
from urnlda.kernels.arrays import Float32Array, Float64Array, Int64Array
from urnlda.kernels.cells import FIXED_POINT
from urnlda.kernels.keys import owners
from urnlda.model.item_blocks import ItemFacts
from urnlda.stored.earlier_models import EarlierModel
from urnlda.stored.ranker import FACTS

_HALF_LIVES = (2, 7, 30, 90)  # days
_OLDEST = 2000  # days, past which nothing is left
_DECAYS = np.array(
    [
        [round(FIXED_POINT * 0.5 ** (age / days)) for age in range(_OLDEST + 1)]
        for days in _HALF_LIVES
    ]
)
_LEAST = 0.5  # of a sale, for an item that has none
_DOUBT = 3.0  # sales, or users
_PRIOR = 0.02  # of an item's popularity, which orders those that have no recent sales
_LEAST_USERS_FOR_TIMES = 5
_CHANCE = 0.35  # the standard deviation of the root of an item's decayed sales
_KEPT_DAILY, _MOST_STEADY_DAYS = 0.97, 7

_ItemSums = tuple[Int64Array, Int64Array]
"""Some items, and (days, sums, items) whole numbers."""


def _shares(counts: np.ndarray) -> Float32Array:
    return (counts.clip(_LEAST) / counts.sum()).astype(np.float32)


def untimed_facts(tokens: np.ndarray) -> ItemFacts:
    """Return the facts of a log that has no times."""
    return {"popularity": _shares(tokens)}


def _sums(pairs: Pairs, day: int, *, is_last: bool) -> Int64Array:
    """Return (sums, the block's items): users, those who came again, and the decayed sales."""
    days, is_liked = pairs.days if is_last else pairs.days.up_to(day), pairs.amounts > 0
    is_known = is_liked & ((days.counts > 0) | (pairs.days.counts == 0))
    pair, ages = owners(days.starts), (day - days.days).clip(0, _OLDEST)
    items, ages = pairs.items[pair[is_liked[pair]]], ages[is_liked[pair]]
    size = len(pairs.item_keys)
    users = [
        np.bincount(pairs.items, own, size) for own in (is_known, is_liked & (days.counts > 1))
    ]
    return np.array([*users, *(np.bincount(items, each[ages], size) for each in _DECAYS)], np.int64)


def _added(left: _ItemSums, right: _ItemSums) -> _ItemSums:
    items = np.union1d(left[0], right[0])
    summed = np.zeros((*left[1].shape[:2], len(items)), np.int64)
    for own, values in (left, right):
        summed[..., np.searchsorted(items, own)] += values
    return items, summed


def _totals(corpus: Corpus, days: Sequence[int], items: int) -> Iterator[Float64Array]:
    """Give `_sums` for all items, at the end of each of `days`. The last takes in all events."""
    catalogue = corpus.pairs.runner.share(corpus.catalogue)

    def of_block(pairs: Pairs) -> _ItemSums:
        numbers = catalogue.value.numbers(pairs.item_keys)
        sums = np.array([_sums(pairs, day, is_last=day == days[-1]) for day in days])
        return numbers[numbers >= 0], sums[..., numbers >= 0]

    known, sums = corpus.pairs.map(of_block).reduce(_added)
    for own in sums:
        dense = np.zeros((len(own), items))
        dense[:, known] = own
        dense[2:] /= FIXED_POINT
        yield dense


def recent_sales(corpus: Corpus, last_day: int, items: int) -> Float64Array:
    """Return each item's sales, halved for every week of their age. No model may keep these."""
    return next(_totals(corpus, [last_day], items))[2 + _HALF_LIVES.index(7)]


def _facts(sums: Float64Array) -> ItemFacts:
    """Turn sums into facts that give away no user's day.

    A decayed sum of one sale is that sale's date, and items with equal dates are one basket. So an
    item with few users has no times, and no sum goes below one sale.
    """
    users, is_told = sums[0], sums[0] >= _LEAST_USERS_FOR_TIMES
    again, totals = sums[1] * is_told, sums[2:].sum(axis=1).clip(1)
    sales = np.where(is_told, sums[2:], 0).clip(1)
    shares = sales / totals[:, None] + _PRIOR * users / users.sum().clip(1)
    expected = (sales[3] * totals[1] / totals[3]).clip(1)
    trend = (sales[1] + _DOUBT) / (expected + _DOUBT)
    columns = _shares(users), *shares[:3], trend, again / (users + _DOUBT)
    return {name: each.astype(np.float32) for name, each in zip(FACTS, columns, strict=True)}


def _steadied(sums: Float64Array, last_day: int, earlier: EarlierModel | None) -> ItemFacts:
    """Return the facts, but stay near the earlier run's where an item's sales are within chance.

    Trees turn a small change into another order, and a day's sales are mostly noise.
    """
    facts, ranker = _facts(sums), earlier.summary.ranker if earlier else None
    if not (earlier and ranker and ranker.last_day and ranker.facts == list(facts)):
        return facts
    if not 0 <= (days := last_day - ranker.last_day) <= _MOST_STEADY_DAYS:
        return facts
    theirs = np.flatnonzero(earlier.numbers >= 0)
    theirs = theirs[sums[0, earlier.numbers[theirs]] >= _LEAST_USERS_FOR_TIMES]
    ours, before = earlier.numbers[theirs], earlier.trained.facts
    roots = np.sqrt(np.array([facts["sales_7"][ours], before["sales_7"][theirs]]) * sums[3].sum())
    kept = _CHANCE / abs(roots[0] - roots[1]).clip(_CHANCE) * _KEPT_DAILY**days
    for name in FACTS[1:]:
        facts[name][ours] += kept * (before[name][theirs] - facts[name][ours])
    return facts


def timed_facts(
    corpus: Corpus, cut: int, last_day: int, items: int, earlier: EarlierModel | None
) -> tuple[ItemFacts, ItemFacts]:
    """Return the facts as they stood at the end of the day `cut`, and as they stand now."""
    then, now = _totals(corpus, [cut, last_day], items)
    return _facts(then), _steadied(now, last_day, earlier)
